"""The seams hold: what the manual says is enough to add a kind of label, or an image format, is enough."""

import ast
import inspect
from pathlib import Path

import pytest

import imagerecords
from imagerecords.images import formats, prepare
from imagerecords.labels.types import LABEL_TYPES
from imagerecords.options import labels

PACKAGE = Path(imagerecords.__file__).parent
CONSTANTS = {
    name for name, value in vars(labels).items() if value in (*labels.TASKS, labels.ANNOTATION_TASKS)
}
KINDS = {base.__name__ for kind in LABEL_TYPES.values() for base in type(kind).__mro__} - {"ABC", "object"}


def names_a_task(node):
    if isinstance(node, ast.Constant):
        return node.value in labels.TASKS
    return getattr(node, "id", getattr(node, "attr", None)) in CONSTANTS


def test_every_task_has_its_label_type():
    assert tuple(LABEL_TYPES) == labels.TASKS


def branches_on_the_task(node):
    """Tells a comparison with a task's name or a list of them, and a test for a kind of label."""
    if isinstance(node, ast.Call) and getattr(node.func, "id", None) in ("isinstance", "issubclass"):
        return any(
            getattr(each, "id", getattr(each, "attr", None)) in KINDS for each in ast.walk(node.args[1])
        )
    return isinstance(node, ast.Compare | ast.MatchValue) and any(map(names_a_task, ast.walk(node)))


def test_only_what_decides_the_task_branches_on_it():
    branching = {
        file.relative_to(PACKAGE).as_posix()
        for file in PACKAGE.rglob("*.py")
        if any(map(branches_on_the_task, ast.walk(ast.parse(file.read_text()))))
    }
    assert {file for file in branching if not file.startswith("labels/")} == {"options/labels.py"}


@pytest.mark.parametrize(
    "code", ['task == "detection"', "task in ANNOTATION_TASKS", "isinstance(kind, types.Boxes | None)"]
)
def test_each_way_to_branch_on_the_task_is_seen(code):
    assert any(map(branches_on_the_task, ast.walk(ast.parse(code))))


@pytest.mark.parametrize("kind", LABEL_TYPES.values(), ids=LABEL_TYPES)
def test_a_label_type_offers_no_boolean_to_branch_on(kind):
    assert [name for name, value in inspect.getmembers(kind) if isinstance(value, bool)] == []


def test_every_format_has_a_decoder_and_suffixes_of_its_own():
    assert all(callable(prepare.decoder(name)) for name in formats.FORMATS)
    suffixes = [suffix for each in formats.FORMATS.values() for suffix in each.suffixes.split()]
    assert len(suffixes) == len(formats.SUFFIXES - formats.UNSUPPORTED_SUFFIXES)
