"""OUT is ours or it is left alone, and a failed run loses nothing."""

import json
import os
import shutil
import subprocess
import sys
import tempfile
from itertools import count

import pytest

import imagerecords
from helpers import cli, lay, shard_bytes
from imagerecords.storage import Location

PETS = [f"{name}/{i}.jpg" for name in ("cat", "dog") for i in range(15)]


@pytest.fixture
def images(tmp_path):
    return lay(tmp_path / "in", PETS)


@pytest.fixture
def out(images, tmp_path):
    imagerecords.convert(images, tmp_path / "out", shard_size="8KiB")
    return tmp_path / "out"


@pytest.mark.parametrize(
    "name", ["thesis.tex", "dataset.json", "catalog.parquet", "report.html", "Split-train/mine.txt"]
)
def test_a_strangers_folder_is_refused(images, tmp_path, name):
    out = lay(tmp_path / "out", {name: "{}"})
    with pytest.raises(imagerecords.UsageError, match="did not write"):
        imagerecords.convert(images, out)
    assert [path.read_text() for path in out.rglob("*") if path.is_file()] == ["{}"]


def test_a_strangers_file_in_our_dataset_is_refused(images, out):
    with pytest.raises(imagerecords.UsageError, match="Split-train"):
        imagerecords.convert(images, lay(out, {"Split-train/notes.txt": "mine"}))


def test_a_new_dataset_leaves_nothing_of_the_old(images, out):
    imagerecords.convert(images, out, split="train=1,test=1", compression="gzip")
    assert list(shard_bytes(out)) == [f"Split-{s}/data-00000-of-00001.tfrecord.gz" for s in ("test", "train")]


def test_a_failed_run_keeps_the_old_dataset(images, out):
    before = shard_bytes(out)
    with pytest.raises(imagerecords.DataError):
        imagerecords.convert(lay(images, {"cat/bad.jpg": b""}), out, max_bad=0)
    assert shard_bytes(out) == before
    assert cli("verify", out).returncode == 0


def files_in(out):
    paths = [path for path in out.rglob("*") if ".imagerecords-work" not in path.parts]
    return {path: path.is_file() and path.read_bytes() for path in paths}


@pytest.mark.parametrize(
    ("folder", "message"),
    [("", "Cannot write to"), ("Split-train", "Cannot write to"), ("index", "Cannot replace")],
)
@pytest.mark.slow
def test_an_unwritable_folder_costs_nothing(images, out, folder, message):
    assert cli("export", out, "--to", "index").returncode == 0
    before = files_in(out)
    # Root may write anywhere, unless it gives that right up.
    as_a_user = ["setpriv", "--bounding-set=-dac_override"] if os.geteuid() == 0 else []
    command = [*as_a_user, sys.executable, "-m", "imagerecords", "convert", images, out]
    (out / folder).chmod(0o555)
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    (out / folder).chmod(0o755)
    assert done.returncode == 1
    assert f"Error: {message} {out / folder}" in done.stderr
    assert files_in(out) == before
    assert subprocess.run(command, capture_output=True, check=False).returncode == 0


def test_a_commit_that_fails_at_any_step_puts_the_old_dataset_back(images, out, monkeypatch):
    before, move = files_in(out), Location.move_to

    def failing(file, target):
        if next(moves) == step:
            raise PermissionError(1, "Operation not permitted")
        move(file, target)

    monkeypatch.setattr(Location, "move_to", failing)
    for step in count():  # noqa: B007
        moves = count()
        try:
            imagerecords.convert(images, out, split="train=1,test=1")
            break
        except imagerecords.DataError as problem:
            assert "is as it was" in str(problem)
            assert files_in(out) == before
    assert step > 10
    assert sorted(path.name for path in out.glob("Split-*")) == ["Split-test", "Split-train"]


def test_a_split_folder_on_another_disk_costs_nothing(images, out):
    if not os.path.isdir("/dev/shm") or os.stat("/dev/shm").st_dev == out.stat().st_dev:
        pytest.skip("needs a second file system")
    with tempfile.TemporaryDirectory(dir="/dev/shm") as elsewhere:
        (out / "Split-train").symlink_to(shutil.move(out / "Split-train", elsewhere))
        with pytest.raises(imagerecords.DataError, match="another file system"):
            imagerecords.convert(images, out)
        assert cli("verify", out).returncode == 0


def test_verify_names_every_faulty_file(out):
    flipped, cut, gone = sorted(out.glob("Split-train/*"))[:3]
    flipped.write_bytes(flipped.read_bytes().replace(b"image/width", b"image/wIdth"))
    cut.write_bytes(cut.read_bytes()[:-1])
    gone.rename(out / "Split-train/stray")
    done = cli("verify", out, "--json")
    assert done.returncode == 1
    names = {flipped.name, cut.name, gone.name, "stray"}
    assert set(json.loads(done.stdout)["problems"]) == {f"Split-train/{name}" for name in names}


@pytest.mark.parametrize(
    ("manifest", "message"),
    [('{"format_version": 99}', "Upgrade imagerecords"), ("{", "is damaged"), ("[]", "is damaged")],
)
def test_a_manifest_that_cannot_be_read_says_why(out, manifest, message):
    with pytest.raises(imagerecords.DataError, match=message):
        imagerecords.info(lay(out, {"dataset.json": manifest}))
