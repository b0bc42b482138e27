"""Cells and class names that are hard to parse."""

import json

import pytest

import imagerecords
from helpers import lay, photo
from imagerecords import DataError
from imagerecords.labels.cells import to_cell, written_list


def test_lists_within_lists_do_not_grow():
    nested = "[" * 60 + '"a"' + "]" * 60
    assert to_cell(json.loads(nested)) == (nested[1:-1].replace('"', "'"),)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    ("cell", "labels"),
    [
        (r"['\ud800']", (r"\ud800",)),
        (r"['e\u0301', '\xe9']", ("é",)),
        (r"['a\d']", (r"a\d",)),
        pytest.param(f"[0x{'f' * 5000}]", None, id="huge"),
    ],
)
def test_a_written_list_is_cleaned_like_any_cell(cell, labels):
    assert written_list(cell) == labels


def test_a_pinned_class_with_half_a_character(tmp_path):
    lay(tmp_path, {"in/a/1.jpg": photo(1), "classes.json": r'["a", "\ud800"]'})
    with pytest.raises(DataError, match="half of a character"):
        imagerecords.convert(tmp_path / "in", tmp_path / "out", classes=tmp_path / "classes.json")
