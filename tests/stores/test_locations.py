"""Names in a store, and what is said when one cannot be reached."""

import os
import random
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

import imagerecords
from helpers import cli
from imagerecords.storage import Location, prefetch

pytestmark = pytest.mark.slow


@pytest.mark.parametrize(
    ("given", "uri", "path", "parent"),
    [
        ("s3://b/a/c/", "s3://b/a/c", "b/a/c", "s3://b/a"),
        ("S3://b//a", "s3://b/a", "b/a", "s3://b"),
        ("gs://b/", "gs://b", "b", "gs://b"),
        ("gs://b/a%20+#?*", "gs://b/a%20+#?*", "b/a%20+#?*", "gs://b"),
        ("hdfs://node:8020/a/", "hdfs://node:8020/a", "/a", "hdfs://node:8020"),
        ("hdfs:///a", "hdfs://default/a", "/a", "hdfs://default"),
        ("file:///a/b/", "/a/b", "/a/b", "/a"),
    ],
)
def test_spellings(given, uri, path, parent):
    location = Location.of(given)
    assert (location.uri, location.path, location.parent.uri) == (uri, path, parent)


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ("minio://b/a", "use s3:// and set AWS_ENDPOINT_URL"),
        ("s3://", "name of a bucket"),
        ("s3://user:hunter2@b/a", "name of a bucket"),
        (Path("s3://b/a"), "as text: s3://b/a"),
    ],
)
def test_a_wrong_address_is_refused(given, message):
    with pytest.raises(imagerecords.UsageError, match=message) as refusal:
        Location.of(given)
    assert "hunter2" not in str(refusal.value)


def test_prefetching_fills_its_budget_of_bytes_and_no_more(monkeypatch):
    sizes = [prefetch.BYTES // 4] * 10 + [2 * prefetch.BYTES] + [1] * 10
    sent = []

    class Counting(ThreadPoolExecutor):
        def submit(self, request, number):
            sent.append(number)
            return super().submit(request, number)

    monkeypatch.setattr(prefetch, "ThreadPoolExecutor", Counting)
    answers = prefetch.ahead(int, range(len(sizes)), sizes.__getitem__)
    under_way = {number: len(sent) - number for number in answers}
    assert list(under_way) == list(range(len(sizes)))
    assert list(under_way.values()) == [*[4] * 7, 3, 2, 1, 1, *range(10, 0, -1)]


def test_prefetched_requests_wait_for_their_answers_together():
    together = threading.Barrier(prefetch.REQUESTS, timeout=30)
    arrivals = prefetch.ahead(lambda _: together.wait(), range(prefetch.REQUESTS))
    assert sorted(arrivals) == list(range(prefetch.REQUESTS))


def test_a_large_object_is_written_moved_and_read_in_parts(store):
    data = random.Random(0).randbytes(21 << 20)
    first, second = Location.of(store.uri("a")), Location.of(store.uri("b"))
    first.write_bytes(data)
    first.move_to(second)
    assert not first.exists()
    assert store.get("b") == data
    cuts = ["cut"]
    store.proxy.fault = lambda r: cuts.pop() if cuts and store.downloads(f"{store.prefix}b") else None
    store.proxy.requests.clear()
    assert b"".join(second.blocks()) == data
    assert not cuts
    with second.open_input() as file:
        for offset, length in [(0, 5), (7, 70_000), (9 << 20, 3), (100, 1 << 20), (len(data) - 4, 10)]:
            file.seek(offset)
            assert file.read(length) == data[offset : offset + length]


def test_a_write_that_fails_leaves_no_object(s3):
    with pytest.raises(ZeroDivisionError), Location.of(s3.uri("a/half")).open_output() as file:
        file.write(b"half")
        raise ZeroDivisionError
    assert s3.keys("a") == []


def test_a_missing_bucket_or_folder_is_named(store, tmp_path):
    scheme = store.server.scheme
    with pytest.raises(imagerecords.UsageError, match=f"There is no bucket {scheme}://nope at http"):
        imagerecords.convert(f"{scheme}://nope/images", tmp_path / "out")
    with pytest.raises(imagerecords.UsageError, match=f"There is no folder {store.uri('nope')}"):
        imagerecords.convert(store.uri("nope"), tmp_path / "out")


@pytest.mark.parametrize("variable", ["AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY"])
def test_bad_credentials_are_named(s3, variable):
    done = cli("verify", s3.uri("out"), env=os.environ | {variable: "wrong"})
    assert done.returncode == 2
    assert "was refused" in done.stderr
    assert "Check the credentials" in done.stderr


@pytest.mark.parametrize("scheme", ["s3", "gs"])
def test_an_endpoint_that_does_not_answer_is_named(scheme):
    done = cli("verify", f"{scheme}://bucket/out", env=os.environ | {"IMAGERECORDS_RETRY_SECONDS": "0"})
    assert done.returncode == 1
    assert f"No usable answer about {scheme}://bucket at {os.environ['AWS_ENDPOINT_URL']}" in done.stderr


@pytest.mark.parametrize("root", ["s3://bucket/root", "minio://bucket/root", "gs://bucket/root"])
def test_run_refuses_a_root_in_a_store(root):
    done = cli("run", "--root", root)
    assert done.returncode == 2
    assert "Give --root a local or mounted folder" in done.stderr
    assert "Starting TFX" not in done.stderr
