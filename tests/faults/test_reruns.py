"""A resumed or incremental run gives the bytes of a fresh one, and does only what is new."""

import os
import shutil
import time
from pathlib import Path

import pytest

import imagerecords
from helpers import cli, lay, photo, shard_bytes
from imagerecords.api import conversion as job
from imagerecords.options import Options
from imagerecords.runners.progress import Progress
from imagerecords.sources.base import wait_for_tick
from imagerecords.stages import cache
from imagerecords.stages.fingerprint import fingerprint

PETS = {f"{name}/{i}.jpg": photo((name, i), (500, 400)) for name in ("cat", "dog") for i in range(15)}


class Totals(Progress):
    def __init__(self):
        self.of = {}

    def start(self, activity, total):
        if total is not None:
            self.of[activity] = self.of.get(activity, 0) + total


def convert(images, out, **options):
    """How many images were checked and written."""
    totals = Totals()
    job.run(images, out, Options.from_mapping({"shard_size": "200KiB"} | options), progress=totals)
    return totals.of.get("Checking", 0), totals.of.get("Writing", 0)


def assert_like_a_fresh_run(images, out, **options):
    fresh = out.with_name("fresh")
    shutil.rmtree(fresh, ignore_errors=True)
    convert(images, fresh, **options)
    assert shard_bytes(out) == shard_bytes(fresh)
    assert sorted(os.listdir(out)) == sorted(os.listdir(fresh))
    for name in ("dataset.json", "catalog.parquet", "report.html"):
        assert (out / name).read_bytes() == (fresh / name).read_bytes()


@pytest.fixture
def images(tmp_path):
    return lay(tmp_path / "in", PETS)


@pytest.mark.parametrize(
    "options", [{}, {"size": "300x300", "compression": "gzip"}, {"encoding": "raw", "size": "99x99"}]
)
def test_only_new_and_changed_files_are_checked(images, tmp_path, options):
    out = tmp_path / "out"
    assert convert(images, out, **options) == (30, 30)
    assert convert(images, out, **options) == (0, 0)
    assert_like_a_fresh_run(images, out, **options)
    lay(images, {"fox/0.jpg": photo(1), "cat/0.jpg": photo(2)})
    (images / "dog/0.jpg").unlink()
    assert convert(images, out, **options) == (2, 30)
    assert_like_a_fresh_run(images, out, **options)


@pytest.mark.parametrize(
    ("change", "checked"),
    [
        ({"seed": 1}, 0),
        ({"compression": "none"}, 0),
        ({"label_encoding": "one-hot"}, 0),
        ({"classes": ["dog", "cat"]}, 0),
        ({"labels": {path: path[:3] for path in PETS} | {"cat/0.jpg": "dog"}}, 0),
        ({"size": "20x20"}, 30),
    ],
)
def test_only_options_for_images_need_a_new_check(images, tmp_path, change, checked):
    convert(images, tmp_path / "out", compression="zlib")
    options = {"compression": "zlib"} | change
    assert convert(images, tmp_path / "out", **options)[0] == checked
    assert_like_a_fresh_run(images, tmp_path / "out", **options)


def test_deflated_raw_records_are_made_again(images, tmp_path):
    options = {"encoding": "raw", "size": "9x9", "compression": "gzip"}
    convert(images, tmp_path / "out", **options)
    assert convert(images, tmp_path / "out", seed=1, **options) == (30, 30)


def test_a_file_is_noticed_though_it_keeps_its_size_and_time(images, tmp_path):
    path = lay(images, {"cat/x.jpg": photo(1).ljust(5000, b" ")}) / "cat/x.jpg"
    convert(images, tmp_path / "out", size="9x9")
    before = path.stat()
    path.write_bytes(photo(2).ljust(5000, b" "))
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert convert(images, tmp_path / "out", size="9x9")[0] == 1


def lay_twins(root, modified):
    """Two classes, whose one file each has the same name, size and times."""
    files = [root / name / "0.jpg" for name in ("ant", "bee")]
    for _ in range(100):
        shutil.rmtree(root, ignore_errors=True)
        lay(root, {file: photo(file.parent.name).ljust(5000, b" ") for file in files})
        for file in files:
            os.utime(file, (modified, modified))
        if len({file.stat().st_ctime_ns for file in files}) == 1:
            return root
    pytest.skip("this file system gives every change a time of its own")


@pytest.mark.parametrize("modified", [10**9, 2**32 - 1])
@pytest.mark.parametrize("swapped", ["", "0.jpg"])
def test_files_and_folders_that_trade_places_are_noticed(tmp_path, swapped, modified):
    images = lay_twins(tmp_path / "in", modified)
    convert(images, tmp_path / "out")
    before = fingerprint(images, Options())
    one, other, aside = images / "ant" / swapped, images / "bee" / swapped, tmp_path / "aside"
    for old, new in ((one, aside), (other, one), (aside, other)):
        old.rename(new)
    assert fingerprint(images, Options()) != before
    assert convert(images, tmp_path / "out")[0] == 2
    assert_like_a_fresh_run(images, tmp_path / "out")


def test_a_tar_overwritten_in_the_middle_is_noticed(tmp_path):
    images = lay(tmp_path / "in", {f"{i % 2}/{i}.jpg": photo(i).ljust(40_000, b" ") for i in range(8)})
    archive = Path(shutil.make_archive(tmp_path / "pets", "tar", images))
    convert(archive, tmp_path / "out")
    before, status = fingerprint(archive, Options()), archive.stat()
    archive.write_bytes(archive.read_bytes().replace(photo(6).ljust(5000, b" "), photo(9).ljust(5000, b" ")))
    os.utime(archive, ns=(status.st_atime_ns, status.st_mtime_ns))
    assert fingerprint(archive, Options()) != before
    assert convert(archive, tmp_path / "out")[0] == 1
    assert_like_a_fresh_run(archive, tmp_path / "out")


def test_files_that_are_only_linked_touched_or_copied_are_not_decoded_again(images, tmp_path):
    convert(images, tmp_path / "out", size="9x9")
    os.link(images / "cat/0.jpg", tmp_path / "link")
    os.utime(images / "cat/1.jpg")
    os.replace(shutil.copy(images / "cat/2.jpg", tmp_path / "copy"), images / "cat/2.jpg")
    assert convert(images, tmp_path / "out", size="9x9") == (0, 0)
    assert_like_a_fresh_run(images, tmp_path / "out", size="9x9")


def test_a_file_on_a_coarse_clock_is_read_only_once_its_second_is_over():
    second = int(time.time())
    wait_for_tick(second * 10**9, coarsest_seconds=1)
    assert time.time() >= second + 1


def test_other_decoding_code_checks_everything_again(images, tmp_path, monkeypatch):
    convert(images, tmp_path / "out")
    code = shutil.copytree(Path(cache.formats.__file__).parent, tmp_path / "code")
    monkeypatch.setattr(cache.formats, "__file__", str(code / "formats.py"))
    monkeypatch.setattr(cache, "decoding_version", cache.decoding_version.__wrapped__)
    assert convert(images, tmp_path / "out")[0] == 0
    lay(code, {"decoders/tiff.py": "# corrected"})
    assert convert(images, tmp_path / "out")[0] == 30


@pytest.mark.parametrize("damage", [lambda data: data[:9000] + b"?" + data[9001:], lambda data: data[:100]])
def test_a_rerun_mends_a_damaged_shard(images, tmp_path, damage):
    convert(images, tmp_path / "out")
    shard = min((tmp_path / "out/Split-train").iterdir())
    shard.write_bytes(damage(shard.read_bytes()))
    assert cli("verify", tmp_path / "out").returncode == 1
    convert(images, tmp_path / "out")
    assert_like_a_fresh_run(images, tmp_path / "out")


def test_a_failed_run_resumes(images, tmp_path):
    lay(images, {"dog/z.jpg": b""})
    with pytest.raises(imagerecords.DataError):
        convert(images, tmp_path / "out", max_bad=0, workers=1, size="9x9")
    with pytest.raises(imagerecords.DataError, match="unfinished"):
        imagerecords.info(tmp_path / "out")
    assert convert(images, tmp_path / "out", size="9x9")[0] == 1
    assert_like_a_fresh_run(images, tmp_path / "out", size="9x9")


def test_a_cache_folder_serves_any_out_and_survives_damage(images, tmp_path):
    options = {"cache_dir": tmp_path / "cache", "size": "20x20"}
    assert [convert(images, tmp_path / name, **options)[0] for name in "12"] == [30, 0]
    assert len(list(tmp_path.glob("cache/*/*.facts"))) == 1
    for pattern in ("*.spool", "*.facts"):
        for file in tmp_path.glob(f"cache/*/{pattern}"):
            file.write_bytes(file.read_bytes()[:50])
        assert convert(images, tmp_path / pattern[2:], **options)[0] == 30
        assert_like_a_fresh_run(images, tmp_path / pattern[2:], size="20x20")


@pytest.mark.parametrize("format", ["zip", "gztar"])
def test_an_archive_is_checked_once(images, tmp_path, format):
    archive = shutil.make_archive(tmp_path / "pets", format, images)
    assert [convert(archive, tmp_path / "out", seed=seed) for seed in (0, 1)] == [(30, 30), (0, 30)]
    assert_like_a_fresh_run(archive, tmp_path / "out", seed=1)


def test_a_rerun_keeps_the_report_unless_it_is_cut_missing_or_outdated(images, tmp_path):
    out = tmp_path / "out"
    report = out / "report.html"
    convert(images, out)
    page = report.read_bytes()
    report.write_bytes(marked := page.replace(b"<main", b"<!-- kept --><main"))
    convert(images, out)
    assert report.read_bytes() == marked != page
    for spoil in (lambda: report.write_bytes(page[:-20]), report.unlink):
        spoil()
        convert(images, out)
        assert report.read_bytes() == page
    assert convert(lay(images, {"notes.txt": b"changes no shard"}), out) == (0, 0)
    assert report.read_bytes() != page
    assert_like_a_fresh_run(images, out)


@pytest.mark.parametrize(
    "fewer",
    [
        {"exclude": ["dog"], "layout": "classes"},
        {"exclude": ["1*.jpg"]},
        {"labels": {"cat/0.jpg": "a", "dog/0.jpg": "b"}},
    ],
)
def test_a_run_on_fewer_files_leaves_the_others_in_the_cache(images, tmp_path, fewer):
    options = {"cache_dir": tmp_path / "cache", "size": "20x20"}
    convert(images, tmp_path / "all", **options)
    assert convert(images, tmp_path / "fewer", **options, **fewer)[0] == 0
    assert convert(images, tmp_path / "again", **options) == (0, 30)


def test_runs_that_overlap_keep_each_others_images(images, tmp_path):
    options = {"cache_dir": tmp_path / "cache", "size": "20x20"}

    class Overtaken(Totals):
        def start(self, activity, total):
            super().start(activity, total)
            if activity == "Writing":
                lay(images, {path: photo((path, "new")) for path in PETS})
                convert(images, tmp_path / "second", **options)

    job.run(images, tmp_path / "first", Options.from_mapping(options), progress=(totals := Overtaken()))
    assert totals.of == {"Checking": 30, "Writing": 30}


def test_a_cache_folder_drops_what_has_changed_or_gone(images, tmp_path):
    options = {"cache_dir": tmp_path / "cache", "encoding": "raw"}
    for round in range(3):
        shutil.rmtree(images)
        lay(images, {f"{name}/{round // 2}.jpg": photo((name, round)) for name in ("cat", "dog")})
        convert(images, tmp_path / "out", size="10x10", replace=True, **options)
        assert sum(file.stat().st_size for file in tmp_path.glob("cache/*/*.spool")) == 2 * 300
        (folder,) = tmp_path.glob("cache/imagerecords-*")
        os.utime(lay(folder, {"killed.lease": ""}) / "killed.lease", (0, 0))


@pytest.mark.parametrize("place", ["link/Split-train/cache", "out/.imagerecords-work/cache", "in"])
def test_a_cache_folder_that_would_spoil_the_next_run_is_refused_at_once(images, tmp_path, place):
    (tmp_path / "link").symlink_to("out")
    with pytest.raises(imagerecords.UsageError, match="--cache-dir"):
        convert(images, tmp_path / "out", cache_dir=tmp_path / place)
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize("place", ["out", "out/cache", "out/a/b", "out/.cache", "in/cache"])
def test_a_cache_folder_near_the_data_works_every_time(images, tmp_path, place):
    options = {"cache_dir": tmp_path / place, "size": "9x9"}
    before = fingerprint(images, Options.from_mapping(options))
    assert [convert(images, tmp_path / "out", **options)[0] for _ in range(2)] == [30, 0]
    assert fingerprint(images, Options.from_mapping(options)) == before
    assert convert(images, tmp_path / "other", **options) == (0, 30)
    assert cli("verify", tmp_path / "out").returncode == 0


def test_a_cache_folder_in_out_outlasts_a_run_without_it_and_hides_no_stranger(images, tmp_path):
    out, options = tmp_path / "out", {"cache_dir": tmp_path / "out/cache", "size": "9x9"}
    convert(images, out, **options)
    convert(images, out, size="8x8")
    assert convert(images, out, **options) == (0, 30)
    with pytest.raises(imagerecords.UsageError, match="did not write"):
        convert(images, lay(out, {"cache/thesis.tex": "mine"}), **options)
