"""Baselines, reviews, reports and exports appear whole or not at all, and never harm their source."""

import json
import os
import re
import shutil
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np
import pyarrow.parquet as pq
import pytest

import imagerecords
from full_disk import full_disk
from helpers import cli, lay, photo
from imagerecords import DataError, UsageError
from imagerecords.api import check
from imagerecords.api.extraction import extract
from imagerecords.checks import baseline
from imagerecords.checks.batch import Batch
from imagerecords.dataset.vectors import Embeddings
from imagerecords.interop.export import export
from imagerecords.options import Options
from imagerecords.runners.progress import Progress
from imagerecords.storage import Location


class When(Progress):
    """Does something as a stage starts."""

    def __init__(self, stage, action):
        super().__init__()
        self._awaited, self._action = stage, action

    def start(self, stage, total):
        if stage == self._awaited:
            self._action()


def contents(root):
    return {str(file.relative_to(root)): file.read_bytes() for file in root.rglob("*") if file.is_file()}


@pytest.fixture
def images(tmp_path):
    return lay(
        tmp_path / "in", {f"{c}/{n}.jpg": photo((c, n // 2)) for c in ("cat", "dog") for n in range(8)}
    )


@pytest.fixture
def out(images, tmp_path):
    imagerecords.convert(images, tmp_path / "out", compression="gzip")
    return tmp_path / "out"


@pytest.fixture
def two_baselines(out):
    new = Batch.of_dataset(out).as_baseline()
    return replace(new, profile=replace(new.profile, counts=[1, 2]), thumbnails=new.thumbnails[:1]), new


def test_a_full_disk_keeps_all_of_the_old_baseline(out, two_baselines, tmp_path):
    baseline.save(Location.of(folder := tmp_path / "baseline"), two_baselines[0], b"old")
    before, room = contents(folder), (folder / baseline.PROFILE).stat().st_size + 100
    with pytest.raises(DataError, match=r"no room left for .*baseline/sample\.parquet"), full_disk(room):
        imagerecords.check(out, save_baseline=folder)
    assert contents(folder) == before


@pytest.mark.parametrize("renames", [1, 2])
@pytest.mark.parametrize("over", ["nothing", "baseline", "baseline without hashes"])
def test_a_stopped_saving_is_never_read_and_can_be_repeated(
    two_baselines, tmp_path, monkeypatch, renames, over
):
    (old, new), folder, rename, done = two_baselines, Location.of(tmp_path / "baseline"), os.replace, []
    if over != "nothing":
        baseline.save(folder, old, b"old")
    if over == "baseline without hashes":
        sample, profile = (folder / baseline.SAMPLE).path, folder / baseline.PROFILE
        pq.write_table(pq.read_table(sample).replace_schema_metadata(), sample)
        profile.write_bytes(re.sub(rb' *"sample_sha256.*\n', b"", profile.read_bytes()))
        assert baseline.read(folder).thumbnails == old.thumbnails

    def stopping(*paths):
        if len(done) == renames:
            raise KeyboardInterrupt
        done.append(rename(*paths))

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(os, "replace", stopping)
        baseline.save(folder, new, b"stopped")
    with pytest.raises((DataError, UsageError), match=r"save it again|Save one"):
        baseline.read(folder)
    baseline.save(folder, new, b"new")
    assert (baseline.read(folder).thumbnails, baseline.read_schema(folder)) == (new.thumbnails, b"new")


@pytest.mark.parametrize("damaged", [baseline.PROFILE, baseline.SAMPLE])
@pytest.mark.parametrize(("schema", "expected"), [(b"old", b"new"), (b"edited", b"edited"), (b"", b"new")])
def test_a_damaged_baseline_is_saved_again_and_only_an_edited_schema_stays(
    two_baselines, tmp_path, damaged, schema, expected
):
    baseline.save(folder := Location.of(tmp_path / "baseline"), two_baselines[0], b"old")
    lay(tmp_path / "baseline", {damaged: b"", baseline.SCHEMA: schema})
    baseline.save(folder, two_baselines[1], b"new")
    assert (baseline.read(folder).profile.counts, baseline.read_schema(folder)) == ([8, 8], expected)


def test_writers_of_one_baseline_take_turns(two_baselines, tmp_path):
    folder = Location.of(tmp_path / "baseline")

    def save_and_read(number):
        is_edited = baseline.save(folder, two_baselines[number % 2], b"%d" % number)
        return is_edited or not baseline.read(folder).thumbnails

    with ThreadPoolExecutor(4) as threads:
        assert not any(threads.map(save_and_read, range(40)))


def test_a_baseline_and_the_exports_name_no_folder_of_this_machine(out, tmp_path):
    batch = Batch.of_dataset(out)
    seen = Embeddings(
        backbone=f"{tmp_path}/models/small",
        digest="0",
        vectors=np.ones((1, 4), np.float16),
        places=np.zeros(len(batch.catalog), int),
    )
    baseline.save(Location.of(tmp_path / "baseline"), replace(batch, embeddings=seen).as_baseline(), b"")
    assert json.loads((tmp_path / "baseline/baseline.json").read_text())["backbone"]["name"] == "small"
    before = contents(out)
    export(out, "tfds")
    export(out, "index")
    extract(out, tmp_path / "back", Options(), Progress())
    added = [content for name, content in contents(out).items() if name not in before]
    written = [*added, *contents(tmp_path / "back").values(), *contents(tmp_path / "baseline").values()]
    assert not any(os.fsencode(tmp_path) in content for content in written)


def test_a_decision_that_is_saved_during_a_check_is_kept(images, tmp_path):
    imagerecords.check(images, review=(review := tmp_path / "review.csv"))
    decided = review.read_bytes().replace(b",,\r\n", b",,yes\r\n", 1)
    with pytest.raises(UsageError, match="holds decisions"):
        check.run(images, {}, None, review, When("Listing files", lambda: review.write_bytes(decided)))
    assert review.read_bytes() == decided


@pytest.mark.parametrize(("flag", "name"), [("report", "report.html"), ("review", "review.csv")])
def test_a_full_disk_leaves_no_part_of_a_report_or_review(out, tmp_path, flag, name):
    with pytest.raises(DataError, match=f"no room left for .*pages/{name}"), full_disk(200):
        imagerecords.check(out, **{flag: tmp_path / "pages" / name})
    assert contents(tmp_path / "pages") == {}


@pytest.mark.parametrize("to", ["tfds", "index"])
def test_a_full_disk_leaves_no_side_file(out, to):
    before = contents(out)
    with pytest.raises(DataError, match=f"no room left for {out}/"), full_disk(3000):
        export(out, to)
    assert contents(out) == before


@pytest.mark.parametrize("exists", [False, True])
def test_an_export_of_images_appears_at_its_end_and_keeps_a_second_one_out(out, tmp_path, exists):
    into = tmp_path / "back"
    if exists:
        into.mkdir()

    def intrude():
        with pytest.raises(UsageError, match="Another run is writing"):
            extract(out, into, Options(), Progress())

    def fill_the_disk():
        raise OSError(28, "No space left on device", "a.jpg")

    with pytest.raises(DataError, match=r"no room left for a\.jpg"):
        extract(out, into, Options(), When("Writing", fill_the_disk))
    assert (into.exists(), contents(into)) == (exists, {})
    assert extract(out, into, Options(), When("Writing", intrude)).images == len(list(into.rglob("*.jpg")))
    assert sorted(os.listdir(tmp_path)) == ["back", "in", "out"]
    assert not list(into.glob(".*"))


def test_nothing_is_written_where_it_would_harm_its_source(images, out, tmp_path):
    (tmp_path / "link.html").symlink_to(images / "cat/0.jpg")
    shutil.copytree(out / "Split-train", tmp_path / "records")
    before = contents(tmp_path)
    for source, asked in (
        (out, {"report": out / "Split-train/report.html"}),
        (images, {"report": out / "Split-train/report.html"}),
        (out, {"review": out / "reviews/review.csv"}),
        (out, {"save_baseline": out / "baseline"}),
        (out / "Split-train", {"save_baseline": out / "baseline"}),
        (images, {"report": tmp_path / "link.html"}),
        (images, {"review": images / "metadata.csv"}),
    ):
        with pytest.raises(UsageError, match=r"is a dataset|would overwrite|would be taken"):
            imagerecords.check(source, **asked)
    for source, into in (
        (out, out),
        (out / "Split-train", out),
        (tmp_path / "records", tmp_path / "records"),
    ):
        with pytest.raises(UsageError, match="outside it"):
            extract(source, into / "back", Options(), Progress())
    assert cli("show", out, "--grid", out / "Split-train/grid.png").returncode == 2
    assert contents(tmp_path) == before


def test_a_new_folder_for_the_report_is_not_taken_for_a_class(images):
    assert imagerecords.check(images, report=images / "pages/report.html").dataset.class_names == [
        "cat",
        "dog",
    ]
