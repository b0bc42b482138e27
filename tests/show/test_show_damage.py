"""A damaged file is shown as far as it goes, with the place where it goes wrong."""

import gzip
from pathlib import Path

import pytest

import imagerecords
from helpers import lay, photo
from imagerecords.show import overview
from showing import serialize, show, shown, write

RECORDS = [serialize({"image": photo(0), "label": 1})] * 100
FRAME = len(RECORDS[0]) + 16


def places(found):
    return [(Path(each["file"]).name, each["record"], each["byte"]) for each in found["damage"]]


def flip(path, place):
    data = bytearray(Path(path).read_bytes())
    data[place] ^= 1
    Path(path).write_bytes(data)


@pytest.mark.parametrize("within", [0, 100], ids=["length", "data"])
@pytest.mark.parametrize("record", [3, 90])
def test_a_changed_byte(record, within):
    flip(write("a", RECORDS), (record - 1) * FRAME + within)
    found = shown("a", status=1)
    assert (found["num_examples"], places(found)) == (record - 1, [("a", record, (record - 1) * FRAME)])
    text = show("a", "--grid", "a.png", status=1)
    assert "JPEG 40×32" in text
    assert f"damaged at record {record}, byte {(record - 1) * FRAME:,}" in text
    assert Path("a.png").exists()


def test_a_fault_in_a_compressed_stream_is_blamed_on_its_own_record():
    path = write("a", RECORDS[:5])
    path.write_bytes(gzip.compress(path.read_bytes(), 0))
    flip(path, 3 * FRAME + 100)
    assert places(shown("a", status=1)) == [("a", 4, 3 * FRAME)]


def test_the_other_files_are_shown_beside_those_that_are_cut_garbled_or_missing():
    first, second, _ = (write(f"set/train-{n}-of-4", RECORDS[:5]) for n in range(3))
    write("set/test-0-of-1", RECORDS[:2])
    flip(first, 0)
    second.write_bytes(second.read_bytes()[:-1])
    found = shown("set", status=1)
    assert places(found) == [
        ("train-0-of-4", 1, 0),
        ("train-*-of-4", None, None),
        (second.name, 5, 4 * FRAME),
    ]
    assert [(each["num_examples"], each["damaged"]) for each in found["splits"]] == [(9, True), (2, False)]
    assert shown("set", "--split", "test")["damage"] == []
    assert len(imagerecords.load("set", "test")) == 2


def test_files_without_records():
    assert "not a TFRecord file" in show(lay(".", ["a.jpg"]) / "a.jpg", "--grid", "a.png", status=1)
    assert "no records" in show(write("a", []), status=1)


@pytest.mark.parametrize("large", [False, True])
def test_our_shards_are_held_to_the_manifest(monkeypatch, large):
    monkeypatch.setattr(overview, "DISK_BYTES", 0 if large else overview.DISK_BYTES)
    names = [f"train/{name}/{n}.jpg" for name in "ab" for n in range(2)]
    imagerecords.convert(lay("in", names), "out", shard_size="1KiB", workers=1)
    gone, emptied, *_ = sorted(Path("out/Split-train").iterdir())
    gone.unlink()
    emptied.write_bytes(b"")
    found = shown("out", status=1)
    assert (found["num_examples"], places(found)) == (2, [(gone.name, None, None), (emptied.name, 1, 0)])


def test_large_files_are_read_in_full_only_when_asked(monkeypatch):
    monkeypatch.setattr(overview, "DISK_BYTES", 0)
    flip(write("set/train.tfrecord", RECORDS), -100)
    write("set/test.tfrecord", RECORDS, "GZIP")
    found = shown("set")
    assert ([each["num_examples"] for each in found["splits"]], found["checked"]) == ([100, None], False)
    assert "--all counts and checks" in show("set")
    assert [each["num_examples"] for each in shown("set", "--all", status=1)["splits"]] == [99, 100]
