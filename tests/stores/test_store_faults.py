"""A network's faults are never blamed on a file, and never leave half a dataset that looks whole."""

import random
import subprocess
import sys

import pytest

import imagerecords
from helpers import lay, photo, shard_bytes
from imagerecords.dataset.opening import verify_dataset
from imagerecords.stages.output import Output
from imagerecords.storage import Location

pytestmark = pytest.mark.slow

PETS = {f"{name}/{i}.jpg": photo((name, i)) for name in ("cat", "dog") for i in range(15)}


@pytest.mark.pool
def test_requests_that_fail_now_and_then_change_nothing(store, tmp_path):
    images, rng, faults = store.put("in", PETS), random.Random(0), []
    # The client of Cloud Storage waits a second after each fault.
    share = 0.3 if store.server.scheme == "s3" else 0.04

    def fault(request):
        if rng.random() < (0.3 if request.path.endswith(".jpg") else share):
            faults.append(rng.choice(["busy", "reset", "cut"]))
            return faults[-1]

    store.proxy.fault = fault
    imagerecords.convert(images, store.uri("out"), workers=1, max_bad=0)
    assert set(faults) == {"busy", "reset", "cut"}
    imagerecords.convert(lay(tmp_path / "in", PETS), tmp_path / "expected", workers=1)
    assert store.shard_bytes("out") == shard_bytes(tmp_path / "expected")


MANY_READS = """
import os, sys
from imagerecords.storage import Location, prefetch

os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[:2])  # The client's pool grows with the cores.
file = Location.of(sys.argv[1])
ranges = file.open_ranges()
read = {
    "whole": lambda at: file.read_bytes(2560)[at : at + 100],
    "ranges": lambda at: ranges.read_at(100, at),
    "blocks": lambda at: b"".join(file.blocks())[at : at + 100],
}[sys.argv[2]]
sys.stdout.buffer.write(b"".join(prefetch.each(read, range(64), remote=True)))
"""


@pytest.mark.skipif(sys.platform != "linux", reason="Only Linux lets a process choose its cores.")
@pytest.mark.parametrize("store", ["gs"], indirect=True)
@pytest.mark.parametrize("way", ["whole", "ranges", "blocks"])
def test_many_downloads_that_break_at_once_do_not_crash_the_process(store, way):
    data, faults = bytes(range(256)) * 10, [*["cut"] * 32, None]
    uri = f"{store.put('in', {'a': data})}/a"
    store.proxy.delay = 0.1
    store.proxy.fault = lambda r: faults.pop() if faults and r.is_download else None
    done = subprocess.run([sys.executable, "-c", MANY_READS, uri, way], capture_output=True, check=False)
    assert done.returncode == 0, done.stderr.decode()
    assert done.stdout == b"".join(data[at : at + 100] for at in range(64))
    assert not faults


@pytest.mark.parametrize(
    ("store", "kind"), [("s3", "busy"), ("s3", "cut"), ("gs", "cut")], indirect=["store"]
)
def test_an_object_that_never_arrives_ends_the_run_and_is_no_reject(store, tmp_path, monkeypatch, kind):
    monkeypatch.setenv("IMAGERECORDS_RETRY_SECONDS", "0.2")
    images = store.put("in", PETS)
    store.proxy.fault = lambda r: kind if r.method == "GET" and r.path.endswith("dog/3.jpg") else None
    with pytest.raises(imagerecords.DataError, match=f"No usable answer about {images}/dog/3.jpg"):
        imagerecords.convert(images, tmp_path / "out", workers=1, max_bad="100%")


def test_credentials_that_expire_end_the_run_and_are_no_reject(store, tmp_path):
    images = store.put("in", PETS)
    store.proxy.fault = lambda r: "forbidden" if r.path.endswith("dog/3.jpg") else None
    with pytest.raises(imagerecords.UsageError, match=f"Access to {images}/dog/3.jpg at .* was refused"):
        imagerecords.convert(images, tmp_path / "out", workers=1, max_bad="100%")


def test_a_run_that_lost_the_store_resumes_without_fetching_again(s3, monkeypatch):
    monkeypatch.setenv("IMAGERECORDS_RETRY_SECONDS", "0")
    images = s3.put("in", PETS)
    s3.proxy.fault = lambda r: "busy" if "/scratch/" in r.path and r.method in ("PUT", "POST") else None
    with pytest.raises(imagerecords.DataError, match="No usable answer"):
        imagerecords.convert(images, s3.uri("out"), size="32x32")
    s3.proxy.fault = lambda _: None
    assert imagerecords.convert(images, s3.uri("out"), size="32x32").summary.written == len(PETS)
    assert len(s3.downloads(".jpg")) == len(PETS)


@pytest.mark.pool
def test_a_slow_answer_is_not_a_file_that_timed_out(s3, tmp_path):
    s3.proxy.stall_seconds = 4
    s3.proxy.fault = lambda r: "stall" if r.method == "GET" and r.path.endswith("dog/3.jpg") else None
    imagerecords.convert(s3.put("in", PETS), tmp_path / "out", workers=1, file_timeout=3, max_bad=0)
    assert len(s3.downloads("dog/3.jpg")) == 1


def test_an_object_that_vanishes_is_rejected_by_name(store, tmp_path):
    images, left = store.put("in", PETS), ["in/dog/3.jpg"]
    store.proxy.fault = lambda r: store.delete(left.pop()) if left and r.path.endswith(left[0]) else None
    summary = imagerecords.convert(images, tmp_path / "out", workers=1).summary
    assert summary.rejected == {"unreadable": 1}
    assert "dog/3.jpg: it vanished" in summary.warnings[-1]


def test_before_every_request_out_is_the_old_dataset_the_new_one_or_unfinished(store, tmp_path):
    """So a kill at any moment leaves one of these."""
    images, out = lay(tmp_path / "in", PETS), store.uri("out")
    imagerecords.convert(images, out, workers=1, split="train=2,test=1", shard_size="16KiB")
    seen = []

    def state():
        keys = store.keys("out")
        if "dataset.json" not in keys:
            return "unfinished" if ".imagerecords-work/owner" in keys else "lost"
        return {key: store.get(f"out/{key}") for key in keys if not key.startswith(".")}

    def look(request):
        if request.method not in ("GET", "HEAD") and [now := state()] != seen[-1:]:
            seen.append(now)

    old = state()
    store.proxy.fault = look
    imagerecords.convert(images, out, workers=1)
    assert seen == [old, "unfinished", state()]


def test_a_commit_that_was_cut_off_is_unfinished_until_the_same_command_runs(s3, tmp_path, monkeypatch):
    monkeypatch.setenv("IMAGERECORDS_RETRY_SECONDS", "0")
    images, out = lay(tmp_path / "in", PETS), s3.uri("out")
    s3.proxy.fault = lambda r: "reset" if r.method == "PUT" and "Split-eval" in r.path else None
    with pytest.raises(imagerecords.DataError, match="No usable answer"):
        imagerecords.convert(images, out, workers=1)
    with pytest.raises(imagerecords.DataError, match="unfinished"):
        verify_dataset(out)
    s3.proxy.fault = lambda _: None
    imagerecords.convert(images, out, workers=1)
    assert not verify_dataset(out).problems


def test_two_runs_on_one_out_do_not_mix(s3, tmp_path, monkeypatch):
    images, out = lay(tmp_path / "in", PETS), s3.uri("out")
    first = Output(Location.of(out))
    with pytest.raises(imagerecords.UsageError, match="has taken over"), first.claim():
        with pytest.raises(imagerecords.UsageError, match="Another run is writing"):
            imagerecords.convert(images, out)
        monkeypatch.setenv("IMAGERECORDS_LOCAL_DIR", str(tmp_path / "another machine"))
        imagerecords.convert(images, out, workers=1)
        first.confirm_claim()
    assert not verify_dataset(out).problems
