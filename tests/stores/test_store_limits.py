"""Objects with an encoding, and the copies, listings and open files that grow with a dataset."""

import gzip
import json
import os
import random
from types import SimpleNamespace
from urllib.parse import quote

import pytest

import imagerecords
from helpers import lay, photo, shard_bytes
from imagerecords.errors import StoreError
from imagerecords.storage import Location, bucket, location, requests
from imagerecords.storage.bucket import Bucket
from imagerecords.storage.gcs import GcsBucket

pytestmark = pytest.mark.slow

on_gs = pytest.mark.parametrize("store", ["gs"], indirect=True)


def put_encoded(store, folder, files, **metadata):
    """Stores the files packed, with `Content-Encoding: gzip`."""
    uri = store.put(folder, {path: gzip.compress(data) for path, data in files.items()})
    body = json.dumps({"contentEncoding": "gzip"} | metadata).encode()
    for path in files:
        key = quote(f"{store.prefix}{folder}/{path}", safe="")
        store.server.request("PATCH", f"/storage/v1/b/bucket/o/{key}", body, "application/json")
    return uri


@on_gs
@pytest.mark.parametrize("metadata", [{}, {"cacheControl": "no-transform"}], ids=["unpacked", "packed"])
def test_objects_with_a_gzip_encoding_are_read_as_the_files_they_were(store, tmp_path, metadata):
    files = {f"{i}.jpg": photo(i) for i in range(6)}
    files["labels.csv"] = b"path,label\n" + b"".join(b"%d.jpg,c%d\n" % (i, i % 2) for i in range(6))
    images, local = put_encoded(store, "in", files, **metadata), lay(tmp_path / "in", files)
    imagerecords.convert(images, store.uri("out"), labels=f"{images}/labels.csv", max_bad=0)
    imagerecords.convert(local, tmp_path / "expected", labels=local / "labels.csv")
    assert store.shard_bytes("out") == shard_bytes(tmp_path / "expected")

    # Packing shrinks the first, and lengthens the second.
    files = {"text": b"0123456789" * 20_000, "noise": random.Random(0).randbytes(1000)}
    folder = Location.of(put_encoded(store, "other", files, **metadata))
    for name, data in files.items():
        file = folder / name
        assert file.read_bytes() == file.read_bytes(file.stat().size) == b"".join(file.blocks()) == data
        assert file.open_ranges().read_at(len(data), 903) == data[903:]


@on_gs
def test_an_unpacked_object_that_is_cut_short_is_fetched_again(store):
    data, cuts = b"0123456789" * 2000, ["cut", None]
    file = Location.of(put_encoded(store, "in", {"a": data})) / "a"
    store.proxy.fault = lambda r: cuts.pop() if cuts and r.path.endswith("in/a") and r.is_download else None
    assert file.read_bytes() == data
    assert not cuts


@on_gs
def test_a_gzip_file_without_that_encoding_stays_packed(store):
    data = gzip.compress(b"text")
    assert (Location.of(store.put("in", {"a": data})) / "a").read_bytes(len(data)) == data


@on_gs
def test_objects_that_are_open_for_ranges_hold_no_downloads(store):
    data = random.Random(0).randbytes(4 << 20)
    file = Location.of(store.put("in", {"a": data})) / "a"
    file.open_ranges()
    before = len(os.listdir("/dev/fd"))
    opened = [file.open_ranges() for _ in range(20)]
    assert len(os.listdir("/dev/fd")) - before < 10
    assert [each.read_at(5, at) for at, each in enumerate(opened)] == [data[at : at + 5] for at in range(20)]


@on_gs
@pytest.mark.parametrize("is_replaced", [False, True])
def test_ranges_come_from_one_version_of_an_object_whichever_client_reads_them(
    store, monkeypatch, is_replaced
):
    monkeypatch.setattr(GcsBucket, "CLIENT_REQUESTS_PER_CORE", 0)  # So each request gets a new client.
    location._connect.cache_clear()
    direct = location._connect("gs", "bucket", f"http://127.0.0.1:{store.server.port}", None)
    store.put("in", {"a": b"old bytes"})
    file = Bucket.open_ranges(direct, f"bucket/{store.prefix}in/a")
    if is_replaced:
        store.put("in", {"a": b"new bytes"})
        with pytest.raises(FileNotFoundError):
            file.read_at(3, 0)
    else:
        assert file.read_at(3, 0) == b"old"


def test_a_copy_may_stay_silent_for_longer_than_other_requests(s3, monkeypatch):
    monkeypatch.setattr(bucket, "_SILENCE_SECONDS", 1)
    monkeypatch.setenv("IMAGERECORDS_RETRY_SECONDS", "0")
    folder = Location.of(s3.put("in", {"a": b"shard"}))
    s3.proxy.stall_seconds = 4
    s3.proxy.fault = lambda r: "stall" if r.method == "PUT" and r.path.endswith("in/b") else None
    (folder / "a").move_to(folder / "b")
    assert s3.get("in/b") == b"shard"


def test_a_page_of_a_listing_is_repeated_without_starting_again(store, monkeypatch):
    monkeypatch.setattr(requests, "patience", lambda: 0)  # So only the client itself repeats anything.
    folder, faults = Location.of(store.put("in", {"a": b"1"})), ["busy"] * 3
    store.proxy.fault = lambda r: faults.pop() if faults and "prefix=" in r.query else None
    assert [child.name for child in folder.children()] == ["a"]
    assert not faults


@pytest.mark.parametrize(("seconds", "most", "tries"), [(600, float("inf"), 5), (600, 3, 2), (12, 60, 6)])
def test_a_long_operation_is_repeated_more_than_once(monkeypatch, seconds, most, tries):
    starts = []
    clock = SimpleNamespace(monotonic=lambda: 1 + seconds * len(starts), sleep=lambda _: None)
    monkeypatch.setattr(requests, "time", clock)

    def request():
        starts.append(None)
        raise OSError("the connection broke")

    with pytest.raises(StoreError, match="the connection broke"):
        requests.Requests("gs", "bucket", None).send("list", "bucket/a", request, most)
    assert len(starts) == tries
