"""Option values and YAML that cannot be built or stored."""

import pytest

from helpers import lay
from imagerecords import UsageError
from imagerecords.options import Options
from imagerecords.options.config import read_config


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("seed: !!int x", "!!tag"),
        ("seed: !!float ''", "!!tag"),
        ("stratify: !!bool x", "!!tag"),
        ("seed: !!timestamp x", "!!tag"),
        ("seed: !!set x", "expected a mapping"),
        (r'seed: "\UFFFFFFFF"', "escape"),
    ],
)
def test_yaml_that_cannot_be_built(tmp_path, text, message):
    with pytest.raises(UsageError, match=message):
        read_config(lay(tmp_path, {"c.yaml": text}) / "c.yaml")


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({"split": "train=1e999999999"}, "a share above 0"),
        ({"split": "train=1e-9_999"}, "a share above 0"),
        ({"exclude": "caf\udce9"}, "not valid UTF-8"),
        ({"key": "image=\udce9"}, "not valid UTF-8"),
        ({"classes": "\udce9.txt"}, "not valid UTF-8"),
    ],
)
def test_option_values_that_could_not_be_stored(given, message):
    with pytest.raises(UsageError, match=message):
        Options.from_mapping(given)


@pytest.mark.parametrize("text", ["0", "100%", "2.5%", "0.0000001%", "9007199254740993", "9" * 400])
def test_an_allowance_reaches_the_workers_exactly(text):
    assert Options.from_mapping({"max_bad": text}).to_mapping() == {"max_bad": text}
