"""Anyone's TFRecords: framing, compression, Examples, and the layout that is inferred from them.

The first byte says how the rest becomes a file, and picks the hints.
"""

import gzip
import struct
import zlib
from collections.abc import Iterator
from tempfile import TemporaryDirectory

import google_crc32c

from fuzz import reference_example
from fuzz.reference_example import serialized
from imagerecords.dataset import tfrecord
from imagerecords.dataset.example import parse_example
from imagerecords.dataset.foreign.hints import Hints
from imagerecords.dataset.foreign.inference import infer_layout
from imagerecords.dataset.foreign.sample import Sample
from imagerecords.dataset.tfrecord import RecordFile
from imagerecords.errors import DataError, UsageError
from imagerecords.storage import Location

_BETWEEN = b"||"
TOKENS = [_BETWEEN, *b"height width depth label dtype uint8 float32 >u2 ,i4 (2,)u1 GIF89a BM".split()]

_AS_IT_IS, _FRAMED, _FALSE_LENGTH = range(3)
_PACKINGS = (bytes, gzip.compress, zlib.compress)
_HINTS = (
    Hints(),
    Hints(shape=(None, None, 1), dtype="uint8", num_classes=3),
    Hints(key={"image": "image", "label": "y"}, shape=(1, 2, 1)),
)


def seeds() -> Iterator[bytes]:
    raw = {"image": [b"\xff\0"], "height": [1], "width": [2]}
    encoded = serialized({"image/encoded": [b"\xff\xd8\xff"], "image/class/label": [-1]})
    cases = [
        (0, encoded),
        (0, serialized(raw | {"depth": [1], "dtype": [b"uint8"], "label": [0.0, 1.0]})),
        (1, serialized(raw | {"labels": [0, 2]}) + _BETWEEN + serialized(raw | {"labels": [300]})),
        (2, serialized({"image": [bytes(8)], "dtype": [b"float32"], "y": [0.5]})),
    ]
    for packing, pack in enumerate(_PACKINGS):
        yield _choice(_AS_IT_IS, 0, 0) + pack(tfrecord.frame(encoded)) * 2
        yield _choice(_FALSE_LENGTH, packing, 0) + tfrecord.frame(encoded)
        yield from (_choice(_FRAMED, packing, hints) + records for hints, records in cases)


def _choice(framing: int, packing: int, hints: int) -> bytes:
    return bytes([framing + 3 * packing + 9 * hints])


def run(data: bytes) -> bool:
    choice, content = sum(data[:1]), data[1:]
    framing, pack, hints = choice % 3, _PACKINGS[choice // 3 % 3], _HINTS[choice // 9 % 3]
    records = content.split(_BETWEEN) if framing == _FRAMED else None
    if records is not None:
        for record in records:
            _compare_with_protobuf(record)
        content = b"".join(map(tfrecord.frame, records))
    elif framing == _FALSE_LENGTH:
        content = _header(content[:8]) + content[tfrecord.HEADER_BYTES :]
    with TemporaryDirectory() as folder:
        location = Location.of(folder) / "records"
        location.write_bytes(pack(content))
        file = RecordFile.at(location)
        if records is not None:
            assert file and list(file.records()) == records and file.count() == len(records)
        try:
            if file is None:
                return False
            assert file.count() == len(list(file.records()))
            image = infer_layout(Sample.of([file]), hints).require().image
        except (DataError, UsageError):
            return False
    assert image.channels > 0
    return True


def _header(length: bytes) -> bytes:
    crc = google_crc32c.value(length)
    return length + struct.pack("<I", ((crc >> 15 | crc << 17) + 0xA282EAD8) & 0xFFFFFFFF)


def _compare_with_protobuf(record: bytes) -> None:
    """Whatever protobuf reads, we read the same, unless it holds a group, which no writer makes."""
    expected = reference_example.parsed(record)
    try:
        found = {key: (each.type, each.values) for key, each in parse_example(record).items()}
    except ValueError as problem:
        assert expected is None or "unknown kind" in str(problem)
        return
    # As text, in which NaN equals itself.
    assert expected is None or repr(sorted(found.items())) == repr(sorted(expected.items()))
