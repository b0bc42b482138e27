"""Shell completion."""

import os
import re
import sys

import pytest
from click.shell_completion import ShellComplete

from building import run
from helpers import lay
from imagerecords.cli import main
from imagerecords.options import OPTION_GROUPS
from imagerecords.options.declaration import declared, flag
from shells import COMPLETIONS, FILES, after_tab

pytestmark = pytest.mark.slow


def offered(*words):
    items = ShellComplete(main, {}, "imagerecords", "").get_completions(list(words), "")
    return [each.value if each.type == "plain" else f"<{each.type}>" for each in items]


def test_tab_in_bash(tmp_path):
    completions = COMPLETIONS | {"convert --cache-dir cac": "convert --cache-dir cache/"}
    assert after_tab("bash", completions, lay(tmp_path, FILES)) == list(completions.values())


@pytest.mark.parametrize(
    ("words", "values"),
    [
        ("convert --channels", ["1", "3", "4"]),
        ("convert --group-by", ["near-duplicates", "none"]),
        ("convert --quality", []),
        ("convert --max-bad", []),
        ("convert --config", ["<file>"]),
        ("check --report", ["<file>"]),
        ("show a.tfrecord", ["<file>"]),
        ("run --root", ["<dir>"]),
        ("run --check", []),
        ("run --run-fn", ["<file>"]),
        ("submit --name", []),
    ],
)
def test_what_a_value_is_offered(words, values):
    assert offered(*words.split()) == values


def test_every_declared_choice_is_offered_and_every_offer_is_accepted():
    with_choices = set()
    for name, declaration in (each for group in OPTION_GROUPS for each in declared(group).items()):
        if declaration.metavar:
            words = [word for word in offered("convert", flag(name)) if not word.startswith("<")]
            for word in words:
                declaration.parse(word)
            try:
                declaration.parse("nonsense")
            except ValueError as problem:
                if re.fullmatch(r"give one of \S+(, \S+)+", str(problem)):
                    assert str(problem) == f"give one of {', '.join(words)}"
                    with_choices.add(name)
    assert {"dtype", "encoding", "task"} < with_choices


def test_completing_imports_nothing_heavy():
    asked = {
        "_IMAGERECORDS_COMPLETE": "bash_complete",
        "COMP_WORDS": "imagerecords run --task u",
        "COMP_CWORD": "3",
    }
    program = (
        "import atexit, sys; atexit.register(lambda: print(*sys.modules)); "
        "from imagerecords.cli import main; main(prog_name='imagerecords')"
    )
    answer, *modules = run(sys.executable, "-c", program, env=os.environ | asked).split()
    assert answer == "plain,unlabelled"
    assert "click" in modules
    assert not {"numpy", "pyarrow", "tensorflow", "tfx", "PIL"} & set(modules)
