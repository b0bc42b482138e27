"""Manifests, baselines and models' options that are damaged, or were saved by an editor."""

import json

import pytest

import imagerecords
from fuzz.seeds.json_files import BASELINES, MANIFEST
from helpers import lay
from imagerecords import DataError
from imagerecords.checks.baseline import read_profile
from imagerecords.serving import OPTIONS_FILE, ImagePreparer
from imagerecords.storage import Location


def train(**changes):
    return {"splits": {"train": MANIFEST["splits"]["train"] | changes}}


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"class_names": "ab"}, r"Expected `array`.*\$.class_names`"),
        ({"class_names": ["a", None]}, r"Expected `str`.*class_names\[1\]"),
        ({"class_names": ["a", "\ud800"]}, r"hex escape \(byte \d+"),
        ({"options": {"seed": float("nan")}}, r"invalid character \(byte \d+"),
        ({"summary": {}}, r"missing required field `reading`.*\$.summary"),
        ({"features": {"image": {"key": "k", "type": "text"}}}, r"'text'.*\$.features.*\.type"),
        (train(num_examples=-1), r">= 0.*\$.splits.*\.num_examples"),
        (train(num_examples=2**63), r"<= 9223372036854775807.*\.num_examples"),
        (train(num_examples=10**400), r"\$.splits.*\.num_examples"),
        (train(class_counts=[7]), "one count for each class"),
    ],
)
def test_a_damaged_manifest_names_the_place(tmp_path, changes, message):
    with pytest.raises(DataError, match=f"is damaged.*{message}"):
        imagerecords.info(lay(tmp_path, {"dataset.json": json.dumps(MANIFEST | changes)}))


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_manifest_is_read_as_an_editor_saved_it(tmp_path, encoding):
    dataset = imagerecords.info(lay(tmp_path, {"dataset.json": json.dumps(MANIFEST).encode(encoding)}))
    assert repr(dataset.image.value_range) == "[0, 255]"


def test_a_manifest_may_have_keys_of_a_later_release(tmp_path):
    later = json.dumps(MANIFEST | train(later=1) | {"later": 2})
    assert imagerecords.info(lay(tmp_path, {"dataset.json": later})).splits["train"].class_counts == [3, 4]


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"counts": [0.5, 4]}, r"Expected `int`.*counts\[0\]"),
        ({"counts": [10**12, 4]}, "counts more than"),
        ({"class_names": [[], "b"]}, r"Expected `str`.*class_names\[0\]"),
        ({"task": "other"}, "task must be one of"),
        ({"task": "multilabel", "num_labelled": 0}, "more images than num_labelled"),
        ({"task": "regression", "class_names": [], "counts": [7]}, "needs target_edges"),
    ],
)
def test_a_damaged_baseline_says_what_is_wrong(tmp_path, changes, message):
    with pytest.raises(DataError, match=f"is damaged.*{message}"):
        read_profile(Location.of(lay(tmp_path, {"baseline.json": json.dumps(BASELINES[0] | changes)})))


@pytest.mark.parametrize("text", ["", "[]", "{}", '{"options": 1}', '{"options": {"size": 0}}', "[" * 9999])
def test_damaged_options_of_a_model(tmp_path, text):
    with pytest.raises(DataError, match=r"imagerecords.json is damaged"):
        ImagePreparer(lay(tmp_path, {OPTIONS_FILE: text}))
