"""The Pusher's copy of a model to a disk, which a server may be watching."""

import errno
import os

import pytest

from helpers import lay
from imagerecords.storage import Location
from imagerecords.tfx import pusher

pytestmark = pytest.mark.slow

MODEL = {"saved_model.pb": b"graph", "fingerprint.pb": b"1", "variables/variables.index": b"weights"}


@pytest.fixture
def push(tmp_path):
    model = Location.of(lay(tmp_path / "model", MODEL))
    return lambda: pusher.push(model, Location.of(tmp_path / "serving"))


def files(folder):
    return {str(each.relative_to(folder)): each.read_bytes() for each in folder.rglob("*") if each.is_file()}


def test_a_numbered_folder_appears_only_when_it_is_whole(push, tmp_path, monkeypatch):
    copy_file, seen = pusher.copy_file, []

    def watched(source, target):
        copy_file(source, target)
        seen.append(list(tmp_path.glob("serving/[0-9]*")))

    monkeypatch.setattr(pusher, "copy_file", watched)
    version = push()
    assert seen == [[], [], []]
    assert files(tmp_path / "serving") == {f"{version.name}/{name}": data for name, data in MODEL.items()}


def test_a_mount_that_cannot_rename_folders_gets_a_copy(push, tmp_path, monkeypatch):
    def refuse(*_):
        raise OSError(errno.ENOTSUP, "Operation not supported")

    monkeypatch.setattr(os, "rename", refuse)
    version = push()
    assert files(tmp_path / "serving") == {f"{version.name}/{name}": data for name, data in MODEL.items()}
