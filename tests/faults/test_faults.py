"""What goes wrong during a run costs as little as it can, and says what it was."""

import os
import resource
import subprocess
import sys

import pytest
from PIL import Image

import imagerecords
from faulty_sources import FaultySource
from helpers import catalog, cli, encode, lay, photo, shard_bytes, written
from imagerecords.api import conversion
from imagerecords.options import Options
from imagerecords.runners.progress import Progress
from imagerecords.stages.job import Job
from imagerecords.stages.output import Output
from imagerecords.storage import Location

pytestmark = pytest.mark.slow

PETS = [f"{name}/{i}.jpg" for name in ("cat", "dog") for i in range(20)]


class At(Progress):
    """Does something as a stage starts, the first few times."""

    def __init__(self, activity, action, times=1):
        self.activity, self.action, self.times = activity, action, times

    def start(self, activity, total):
        if activity == self.activity and self.times:
            self.times -= 1
            self.action()


@pytest.fixture
def images(tmp_path):
    return lay(tmp_path / "in", PETS)


@pytest.mark.pool
def test_a_file_that_crashes_or_hangs_a_worker_costs_only_itself(images, tmp_path):
    source = FaultySource(str(lay(images, ["cat/1 crash.jpg", "dog/1 hang.jpg"])))
    output = Output(Location.of(tmp_path / "out"))
    with output.claim():
        info = conversion.run_job(
            Job(source=source, output=output, options=Options.from_mapping({"file_timeout": 3}))
        )
    assert (info.summary.written, info.summary.rejected) == (40, {"crashed": 1, "timed_out": 1})
    (warning,) = info.summary.warnings
    assert "cat/1 crash.jpg: it crashed the worker that read it (Segmentation fault" in warning
    assert "dog/1 hang.jpg: it took more than 3 seconds" in warning


@pytest.mark.skipif(sys.platform != "linux", reason="needs /proc")
@pytest.mark.pool
def test_a_worker_that_is_killed_between_files_costs_nothing(images, tmp_path):
    def children():
        with open(f"/proc/self/task/{os.getpid()}/children") as file:
            return set(file.read().split())

    others = children()  # Such as the servers that other tests share.

    def kill_workers():
        workers = children() - others
        assert workers
        for pid in workers:
            os.kill(int(pid), 9)

    conversion.run(images, tmp_path / "out", Options(), progress=At("Writing", kill_workers))
    assert len(written(tmp_path / "out", "path")) == 40


@pytest.mark.skipif(sys.platform != "linux", reason="needs /proc")
def test_an_unreadable_file_is_rejected_by_name(images, tmp_path):
    (images / "cat/eio.jpg").symlink_to("/proc/self/mem")  # Fails to read, even for root.
    done = cli("convert", images, tmp_path / "out")
    assert done.returncode == 0
    assert "cat/eio.jpg: it cannot be read: Input/output error" in done.stderr


@pytest.mark.parametrize("stage", ["Checking", "Writing"])
def test_files_that_change_or_vanish_are_taken_as_they_end_up(images, tmp_path, stage):
    def meddle():
        lay(images, {"cat/0.jpg": photo("new"), "cat/1.jpg": photo(1, (400, 300))[:2000]})
        (images / "cat/2.jpg").unlink()

    info = conversion.run(images, tmp_path / "out", Options(), progress=At(stage, meddle))
    rows = catalog(tmp_path / "out")
    assert [rows[f"cat/{i}.jpg"]["reason"] for i in range(3)] == [None, "damaged", "unreadable"]
    assert "cat/2.jpg: it vanished" in info.summary.warnings[-1]
    assert stage == "Checking" or "Checked 3 files again" in info.summary.warnings[0]
    imagerecords.convert(images, tmp_path / "fresh")
    assert shard_bytes(tmp_path / "out") == shard_bytes(tmp_path / "fresh")


def test_a_file_that_keeps_changing_ends_the_run(images, tmp_path):
    meddler = At("Writing", lambda: lay(images, {"cat/0.jpg": photo(os.urandom(4))}), times=9)
    with pytest.raises(imagerecords.DataError, match=r"keep changing during the run: 'cat/0\.jpg'"):
        conversion.run(images, tmp_path / "out", Options(), progress=meddler)


def test_a_second_run_on_one_out_is_refused_and_the_first_is_unharmed(images, tmp_path):
    second = []
    intrude = At("Writing", lambda: second.append(cli("convert", images, tmp_path / "out", "--size", "8x8")))
    assert conversion.run(images, tmp_path / "out", Options(), progress=intrude).image.height == 32
    assert second[0].returncode == 2
    assert "Another run is writing" in second[0].stderr
    assert cli("verify", tmp_path / "out").returncode == 0


def assert_a_full_disk_loses_nothing(images, out, make_room, **limits):
    before = shard_bytes(out)
    done = cli("convert", images, out, "--encoding", "raw", **limits)
    assert done.returncode == 1
    assert "no room left" in done.stderr
    assert shard_bytes(out) == before
    assert cli("verify", out).returncode == 0
    make_room()
    assert cli("convert", images, out, "--encoding", "raw").returncode == 0


def test_a_limit_on_file_size(images, tmp_path):
    def limit():
        resource.setrlimit(resource.RLIMIT_FSIZE, (100_000, 100_000))

    imagerecords.convert(images, tmp_path / "out")
    assert_a_full_disk_loses_nothing(images, tmp_path / "out", lambda: None, preexec_fn=limit)


def test_a_full_disk(images, tmp_path):
    (disk := tmp_path / "disk").mkdir()
    if subprocess.run(["mount", "-t", "tmpfs", "-o", "size=320k", "tmpfs", disk], check=False).returncode:
        pytest.skip("mounting a small disk needs root on Linux")
    try:
        imagerecords.convert(images, disk / "out")
        grow = ["mount", "-o", "remount,size=2m", disk]
        assert_a_full_disk_loses_nothing(images, disk / "out", lambda: subprocess.run(grow, check=True))
    finally:
        subprocess.run(["umount", disk], check=True)


@pytest.mark.pool
def test_images_too_large_to_share_memory_take_turns_and_come_out_the_same(images, tmp_path):
    sides = (300, 400, 2000)
    lay(images, {f"cat/{side}.bmp": encode(Image.new("RGB", (side, side), "red"), "BMP") for side in sides})
    for name, memory in (("tight", "4MiB"), ("ample", None)):
        info = imagerecords.convert(images, tmp_path / name, workers=4, memory=memory, max_pixels=1_000_000)
        assert (info.summary.written, info.summary.rejected) == (42, {"too_many_pixels": 1})
    assert (tmp_path / "tight/catalog.parquet").read_bytes() == (
        tmp_path / "ample/catalog.parquet"
    ).read_bytes()


OUT_OF_MEMORY = """
import re, resource, sys
from imagerecords import DataError, check, convert

images, out, table = sys.argv[1:]
used = int(re.search(r"VmData:\\s+(\\d+)", open("/proc/self/status").read())[1]) << 10
resource.setrlimit(resource.RLIMIT_DATA, (used + (100 << 20),) * 2)
for run in (lambda: convert(images, out, labels=table), lambda: check(images, labels=table)):
    try:
        run()
    except DataError as problem:
        print(problem)
"""


@pytest.mark.skipif(sys.platform != "linux", reason="needs /proc")
def test_running_out_of_memory_is_a_data_error(images, tmp_path):
    imagerecords.convert(images, tmp_path / "out")
    before, table = shard_bytes(tmp_path / "out"), lay(tmp_path, {"big.csv": "file,label\n"}) / "big.csv"
    os.truncate(table, 200 << 20)
    command = [sys.executable, "-c", OUT_OF_MEMORY, images, tmp_path / "out", table]
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    assert done.stdout.count("not enough memory") == 2, done.stdout + done.stderr
    assert shard_bytes(tmp_path / "out") == before
