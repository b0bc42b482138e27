"""Records whose fields, lengths or descriptions are false."""

import gzip
import struct

import pytest

from fuzz.reference_example import parsed, serialized
from helpers import lay
from imagerecords import DataError, UsageError
from imagerecords.dataset import tfrecord
from imagerecords.dataset.example import parse_example
from imagerecords.dataset.foreign.hints import Hints
from imagerecords.dataset.foreign.inference import infer_layout
from imagerecords.dataset.foreign.sample import Sample
from imagerecords.dataset.tfrecord import RecordFile
from imagerecords.storage import Location


def field(number, *contents):
    return bytes([number << 3 | 2, len(content := b"".join(contents))]) + content


KEY, ONE, TWO = field(1, b"k"), field(3, b"\x08\x01"), field(3, b"\x08\x02")


@pytest.mark.parametrize(
    ("entries", "expected"),
    [
        ([field(1, b"old") + KEY + field(2, ONE)], {"k": ("int64", [1])}),
        ([KEY + field(2, ONE, TWO) + field(2, ONE)], {"k": ("int64", [1, 2, 1])}),
        ([KEY + field(2, ONE, field(2), TWO)], {"k": ("int64", [2])}),
        ([KEY + field(2, ONE), KEY], {}),
        ([KEY + field(2, ONE, b"\x08\x07")], {"k": ("int64", [1])}),
        ([KEY + field(2, field(3, b"\x0d\1\2\3\4"))], {"k": ("int64", [])}),
        ([KEY + field(2, field(2, b"\x08\x01"))], {"k": ("float", [])}),
    ],
)
def test_repeated_and_mistyped_fields_read_as_in_protobuf(entries, expected):
    record = field(1, *(field(1, entry) for entry in entries))
    assert parse_example(record) == parsed(record) == expected


def record_file(folder, data):
    return RecordFile.at(Location.of(lay(folder, {"records": data}) / "records"))


@pytest.mark.parametrize("length", [2**40, 2**64 - 1])
def test_a_false_length_in_a_compressed_file_sets_no_memory_aside(tmp_path, length):
    header = tfrecord.frame(struct.pack("<Q", length))[tfrecord.HEADER_BYTES :]
    with pytest.raises(DataError, match=r"record 1, byte 0 .*cut short"):
        record_file(tmp_path, gzip.compress(header + b"data")).count()


@pytest.mark.parametrize(
    ("changes", "error", "message"),
    [
        ({"dtype": [b"(2,u1"]}, UsageError, "Give dtype="),
        ({"dtype": [b"01u1,"]}, UsageError, "Give dtype="),
        ({"height": [-1], "depth": [-1]}, DataError, "a size of -1×2×-1"),
    ],
)
def test_raw_pixels_with_a_senseless_description(tmp_path, changes, error, message):
    sound = {"image": [b"\xff\0"], "height": [1], "width": [2], "depth": [1], "dtype": [b"uint8"]}
    file = record_file(tmp_path, tfrecord.frame(serialized(sound | changes)))
    with pytest.raises(error, match=message):
        infer_layout(Sample.of([file]), Hints()).require()
