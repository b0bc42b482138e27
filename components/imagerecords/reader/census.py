"""Reads a foreign file through once, so that what would stop a pass half-way is found at the call."""

import math
from array import array
from collections.abc import Collection, Hashable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import tensorflow as tf
from google.protobuf.message import DecodeError

from imagerecords.dataset.features import EDGES, OBJECT_MASKS, OF_OBJECTS
from imagerecords.dataset.foreign.layout import SIDES, Layout, box_fault, is_encoded
from imagerecords.dataset.foreign.record_file import RecordFile
from imagerecords.errors import DataError
from imagerecords.labels.types import LABEL_TYPES
from imagerecords.reader.guards import fingerprints

_CHUNK_BYTES = 4 << 20
_UNDECODABLE = "holds an image that is damaged, or that TensorFlow cannot decode"
_CLASS_NAME = "image/class/text"
# A whole JPEG, PNG or GIF has its end mark within this much of its last byte.
_TAIL_BYTES = 1024
_END_MARKS = {b"\xff\xd8": b"\xff\xd9", b"\x89P": b"IEND", b"GI": b"\0;"}


def _numbers() -> "array[int]":
    return array("q")


@dataclass
class Census:
    """What one file holds. The arrays have a number for each record."""

    lengths: "array[int]" = field(default_factory=_numbers)
    fingerprints: "array[int]" = field(default_factory=_numbers)
    labels: "array[int]" = field(default_factory=_numbers)
    """Equal for records with the same label."""
    class_names: dict[int, set[bytes]] = field(default_factory=dict)
    """The names that are stored with each class id."""
    traits: dict[Hashable, int] = field(default_factory=dict)
    """Each way in which records here meet or miss the layout, with the number of the first that does."""
    has_seams: bool = False
    """Whether the file is several compressed streams, end to end."""

    @classmethod
    def of(cls, file: RecordFile, layout: Layout, extras: Collection[str]) -> "Census":
        census = cls()
        chunk: list[bytes] = []
        chunk_bytes = 0
        for number, record in enumerate(file.records(lambda: setattr(census, "has_seams", True)), 1):
            try:
                census._add(number, _Features(record), layout, extras)
            except (DecodeError, tf.errors.InvalidArgumentError) as problem:
                what = "is no tf.train.Example" if isinstance(problem, DecodeError) else _UNDECODABLE
                raise DataError(
                    f"Record {number:,} of {file.location} {what}. Write the file again, or leave it out."
                ) from None
            census.lengths.append(len(record))
            chunk.append(record)
            chunk_bytes += len(record)
            if chunk_bytes >= _CHUNK_BYTES:
                census.fingerprints.extend(fingerprints(chunk).numpy())
                chunk, chunk_bytes = [], 0
        census.fingerprints.extend(fingerprints(chunk).numpy() if chunk else ())
        return census

    def _add(self, number: int, features: "_Features", layout: Layout, extras: Collection[str]) -> None:
        for trait in _traits(features, layout, extras):
            self.traits.setdefault(trait, number)
        if layout.label:
            label = features.values(layout.label.key)
            self.labels.append(hash(tuple(label)))
            has_boxes = LABEL_TYPES[layout.task].has_boxes
            names = features.values(OF_OBJECTS["text"].key if has_boxes else _CLASS_NAME)
            if layout.label.type == "int64" and len(label) == len(names) and (has_boxes or len(label) == 1):
                for class_id, name in zip(label, names, strict=True):
                    self.class_names.setdefault(class_id, set()).add(name)


class _Features:
    """A record, parsed by protobuf, which is many times faster than our own parser."""

    def __init__(self, record: bytes) -> None:
        self._features: Mapping[str, Any] = tf.train.Example.FromString(record).features.feature

    def kind(self, key: str) -> str | None:
        return self._features[key].WhichOneof("kind") if key in self._features else None

    def values(self, key: str) -> list[Any]:
        kind = self.kind(key)
        return getattr(self._features[key], kind).value[:] if kind else []


def _traits(features: _Features, layout: Layout, extras: Collection[str]) -> Iterator[Hashable]:
    """Yields the record's feature types and lengths. Records with the same traits have the same layout."""
    for name in extras:
        known = layout.features.get(name)
        key = known.key if known else name
        yield key, features.kind(key), len(features.values(key)) == (known.length if known else 1)
    if LABEL_TYPES[layout.task].has_boxes:
        roles = {role: layout.features[role] for role in (*EDGES, "label", "mask") if role in layout.features}
        are_typed = all(features.kind(each.key) in (None, f"{each.type}_list") for each in roles.values())
        objects = {role: features.values(each.key) for role, each in roles.items()}
        yield (
            "boxes",
            are_typed
            and (box_fault(objects), 0 in objects["label"], bool(features.values(OBJECT_MASKS.key))),
        )
    elif label := layout.label:
        values = features.values(label.key)
        flags = (set(values) <= {0, 1}, values.count(1) == 1) if len(values) > 1 else None
        yield "label", features.kind(label.key), len(values) == label.length, flags
    images = features.values(layout.features["image"].key)
    if len(images) != 1 or not isinstance(images[0], bytes):
        yield "no image"
    elif layout.image.encoding == "raw":
        yield "raw", _fits(len(images[0]), features, layout)
    else:
        yield "file", is_encoded(images[0])
        if is_encoded(images[0]) and _is_doubtful(images[0]):
            tf.io.decode_image(images[0], 3, expand_animations=False)


def _fits(length: int, features: _Features, layout: Layout) -> bool:
    image = layout.image
    given = (image.height, image.width, image.channels)
    if layout.shape:
        stated = features.values(layout.shape.feature.key)
        if len(stated) != layout.shape.feature.length:
            return False
        height, width, channels = layout.shape.sides(stated)
        rows = [[height], [width], [image.channels if channels is None else channels]]
    else:
        keys = [layout.features.get(side) for side in SIDES]
        rows = [features.values(key.key) if key else [side] for key, side in zip(keys, given, strict=True)]
    if any(len(row) != 1 or not isinstance(row[0], int) for row in rows):
        return False
    sides = [row[0] for row in rows]
    agree = all(wanted in (None, side) for wanted, side in zip(given, sides, strict=True))
    return agree and length == math.prod(sides) * np.dtype(image.dtype).itemsize


def _is_doubtful(data: bytes) -> bool:
    """Says whether an image file is cut short or unusual, since decoding them all would take too long."""
    if data.startswith(b"BM"):
        return data[28:29] not in (b"\x08", b"\x18", b"\x20") or any(data[30:34])
    return _END_MARKS[data[:2]] not in data[-_TAIL_BYTES:]
