"""Selects records without a manifest, other people's or Transform's, and finds how best to read them.

Each file is read through once, so that what would stop a pass half-way is found at the call.
"""

import math
from array import array
from collections.abc import Collection, Hashable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import replace
from functools import partial
from itertools import islice
from typing import Any

import numpy as np
import tensorflow as tf
import xxhash
from google.protobuf import text_format
from google.protobuf.message import DecodeError

from imagerecords.dataset import tfrecord
from imagerecords.dataset.example import parse_example
from imagerecords.dataset.features import OBJECT_MASKS, OF_OBJECTS, STANDARD
from imagerecords.dataset.foreign.files import find
from imagerecords.dataset.foreign.hints import Hints
from imagerecords.dataset.foreign.inference import (
    Inference,
    decoded_layout,
    infer_layout,
    is_encoded,
    is_grey_png,
    why_only_convert_reads,
)
from imagerecords.dataset.foreign.sample import Sample
from imagerecords.dataset.layout import SIDES, Layout, box_fault
from imagerecords.dataset.names import split_folder
from imagerecords.dataset.tfrecord import RecordFile
from imagerecords.errors import DataError, UsageError
from imagerecords.options.split_names import TRAIN
from imagerecords.reader import shard_cache
from imagerecords.reader.graph import fingerprints
from imagerecords.reader.options import ReadOptions, check
from imagerecords.reader.selection import SelectedShards, Shard, disagreement
from imagerecords.reader.shard_cache import fetch_copies
from imagerecords.storage import Location, local_cache
from imagerecords.wording import byte_size

_CHUNK_BYTES = 4 << 20
_UNDECODABLE = "holds an image that is damaged, or that TensorFlow cannot decode"
# A whole JPEG, PNG or GIF has its end mark within this much of its last byte.
_TAIL_BYTES = 1024
_END_MARKS = {b"\xff\xd8": b"\xff\xd9", b"\x89P": b"IEND", b"GI": b"\0;"}

# Python does most of a census, so more threads would only hold more memory.
_FILES_AT_ONCE = 4
_MOST_CLASSES = 100_000

_SCHEMA = "transformed_metadata/schema.pbtxt"
_BYTES_A_VALUE = 4


class _Census:
    """What one file holds. The arrays have a number for each record."""

    def __init__(self, file: RecordFile, copy: Location, layout: Layout, extras: Collection[str]) -> None:
        """Reads the file at `copy`, which is where the local folder has it, or else its own place."""
        self.location, self.copy = file.location, replace(file, location=copy)
        self.lengths, self.fingerprints = array("q"), array("q")
        self.labels = array("q")
        """Equal for records with the same label."""
        self.class_names: dict[int, set[bytes]] = {}
        """The names that are stored with each class id."""
        self.only_names: set[bytes] = set()
        """The names of boxes that have no ids."""
        self.traits: dict[Hashable, int] = {}
        """Each way in which records here meet or miss the layout, with the number of the first that does."""
        self.has_seams = False
        """Whether the file is several compressed streams, end to end."""
        try:
            self._read(layout, extras)
        except DataError as problem:  # It must name the user's file, and not its local copy.
            raise type(problem)(str(problem).replace(str(copy), str(self.location))) from None

    def _read(self, layout: Layout, extras: Collection[str]) -> None:
        chunk: list[bytes] = []
        chunk_bytes = 0
        for number, record in enumerate(self.copy.records(lambda: setattr(self, "has_seams", True)), 1):
            try:
                self._add(number, _Features(record), layout, extras)
            except (DecodeError, tf.errors.InvalidArgumentError) as problem:
                what = "is no tf.train.Example" if isinstance(problem, DecodeError) else _UNDECODABLE
                place = f"Record {number:,} of {self.copy.location}"
                raise DataError(f"{place} {what}. Write the file again, or leave it out.") from None
            self.lengths.append(len(record))
            chunk.append(record)
            chunk_bytes += len(record)
            if chunk_bytes >= _CHUNK_BYTES:
                self.fingerprints.extend(fingerprints(chunk).numpy())
                chunk, chunk_bytes = [], 0
        self.fingerprints.extend(fingerprints(chunk).numpy() if chunk else ())

    def _add(self, number: int, features: "_Features", layout: Layout, extras: Collection[str]) -> None:
        for trait in _traits(features, layout, extras):
            self.traits.setdefault(trait, number)
        if layout.label:
            label = features.values(layout.label.key)
            self.labels.append(hash(tuple(label)))
            of_objects = layout.has_boxes
            names = features.values((OF_OBJECTS if of_objects else STANDARD)["text"].key)
            if layout.has_only_names:
                self.only_names.update(names)
            if layout.label.type == "int64" and len(label) == len(names) and (of_objects or len(label) == 1):
                for class_id, name in zip(label, names, strict=True):
                    self.class_names.setdefault(class_id, set()).add(name)

    def shard(self) -> Shard:
        framed = np.array(self.lengths, np.int64) + tfrecord.FRAME_BYTES
        offsets = np.cumsum(framed) - framed
        return Shard(
            **vars(self.copy), num_examples=len(framed), plain_bytes=int(framed.sum()), offsets=offsets
        )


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
    if layout.has_boxes:
        roles = {role: layout.features[role] for role in layout.annotation_roles}
        are_typed = all(features.kind(each.key) in (None, f"{each.type}_list") for each in roles.values())
        objects = {role: layout.pick(role, features.values(each.key)) for role, each in roles.items()}
        has_masks = bool(features.values(OBJECT_MASKS.key))
        yield "boxes", are_typed and (box_fault(objects), 0 in objects["label"], has_masks)
    elif label := layout.label:
        values = features.values(label.key)
        flags = (set(values) <= {0, 1}, values.count(1) == 1) if len(values) > 1 else None
        if layout.annotation_roles:
            yield "mask", all(isinstance(data, bytes) and is_grey_png(data) for data in values)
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
    return agree and min(sides) > 0 and length == math.prod(sides) * np.dtype(image.dtype).itemsize


def _is_doubtful(data: bytes) -> bool:
    """Says whether an image file is cut short or unusual, since decoding them all would take too long."""
    if data.startswith(b"BM"):
        return data[28:29] not in (b"\x08", b"\x18", b"\x20") or any(data[30:34])
    return _END_MARKS[data[:2]] not in data[-_TAIL_BYTES:]


def select_foreign(
    found: Sequence[RecordFile],
    inferred: Inference,
    options: ReadOptions,
    *,
    shuffle_by_default: bool,
    other_splits: Sequence[RecordFile],
) -> SelectedShards:
    """Selects the files. `other_splits` are read too, so that all number the classes of boxes alike."""
    layout, places = inferred.require(), fetch_copies(found)
    with ThreadPoolExecutor(_FILES_AT_ONCE) as threads:
        censuses = list(threads.map(partial(_Census, layout=layout, extras=options.features), found, places))
    _refuse_mixed_ids(censuses)
    layout = _refine_layout(layout, inferred.sample, inferred.hints, censuses)
    class_names = list(layout.listed_names)
    if layout.has_only_names:
        names = set(_labels_in(other_splits, layout)).union(*(census.only_names for census in censuses))
        class_names = sorted(name.decode(errors="replace") for name in names)
    elif layout.first_object_id and 0 in _labels_in(other_splits, layout):
        layout = replace(layout, first_object_id=0)
    selection = SelectedShards(
        folders=tuple(file.location for file in found),
        shards=tuple(census.shard() for census in censuses),
        class_names=class_names or _names_of_objects(layout, censuses),
        by_name=layout.has_only_names,
        shuffle_by_default=shuffle_by_default,
        fingerprints=np.sort(np.concatenate([census.fingerprints for census in censuses])),
        **vars(layout),
    )
    check(selection, options)  # No copy is made for a call that is refused.
    scatter = selection.shuffles(options.shuffle) and _is_poorly_mixed(selection, censuses, options)
    # TensorFlow may stop where one compressed stream follows another, and cannot start in the middle of any.
    unfit = [each for each in censuses if each.has_seams or (scatter and each.copy.compression != "none")]
    if unfit:
        _decompress(unfit, selection)
    return replace(selection, shards=tuple(census.shard() for census in censuses), scatter=scatter)


def _labels_in(files: Sequence[RecordFile], layout: Layout) -> Iterator[Any]:
    """Yields the class of each box, as it is stored. Damage in another split does not matter."""
    for file in files:
        with suppress(DataError, DecodeError):
            for record in file.records():
                yield from _Features(record).values(layout.features["label"].key)


def _refine_layout(layout: Layout, sample: Sample, hints: Hints, censuses: Sequence[_Census]) -> Layout:
    """Returns the layout of the sample together with one record of every trait in the files."""
    keys = {"image": layout.features["image"].key, "label": layout.label.key if layout.label else None}
    if layout.annotation_roles:  # Naming the key of their classes or masks would make that a plain label.
        del keys["label"]
    hints = replace(hints, key={**hints.key, **keys})
    seen: set[Hashable] = set()
    unlabelled = None
    for census in censuses:
        numbers = {number for trait, number in census.traits.items() if trait not in seen}
        seen.update(census.traits)
        for number, record in enumerate(islice(census.copy.records(), max(numbers, default=0)), 1):
            if number not in numbers:
                continue
            place = f"Record {number:,} of {census.location}"
            try:
                sample = replace(sample, examples=[*sample.examples, parse_example(record)])
                layout = infer_layout(sample, hints).require()
            except (DataError, UsageError, ValueError) as problem:
                kind = UsageError if isinstance(problem, UsageError) else DataError
                raise kind(f"{place} is unlike the first ones. {problem}") from None
            if layout.label and layout.label.key not in sample.examples[-1]:
                unlabelled = unlabelled or place
    if unlabelled and layout.label and layout.label.length:
        raise DataError(
            f"{unlabelled} has no label {layout.label.key!r}. Leave the file out, or give "
            "key={'label': None} for images alone."
        )
    if why := why_only_convert_reads(layout, sample):
        raise DataError(f"{why} Give key={{'label': None}} for images alone.")
    return layout


def _names_of_objects(layout: Layout, censuses: Sequence[_Census]) -> list[str]:
    """Returns the class names stored with the ids of boxes. An id that no box has is its own name."""
    pairs = {(at, name) for census in censuses for at, names in census.class_names.items() for name in names}
    names = {class_id: name.decode(errors="replace") for class_id, name in pairs}
    if not layout.has_boxes or not names or len(names) < len(pairs) or max(names) > _MOST_CLASSES:
        return []
    return [names.get(at, str(at)) for at in range(layout.first_object_id, max(names) + 1)]


def _refuse_mixed_ids(censuses: Sequence[_Census]) -> None:
    """Refuses files that each give an id one class name, but not the same."""
    if any(len(names) > 1 for census in censuses for names in census.class_names.values()):
        return  # The names are finer than the classes.
    classes = {
        census.location: {at: name.decode(errors="replace") for at, [name] in census.class_names.items()}
        for census in censuses
    }
    if problem := disagreement(classes):
        way_out = "Read them apart, or give key={'label': None} and features=['image/class/text']."
        raise DataError(f"{problem} {way_out}")


def _is_poorly_mixed(selection: SelectedShards, censuses: Sequence[_Census], options: ReadOptions) -> bool:
    """Says whether the labels come in runs, which the shuffle buffer or a worker's share would keep."""
    if selection.num_examples <= selection.buffer_length and not options.input_context:
        return False
    if not selection.labelled:  # Nothing tells, so they are scattered where that needs no copy.
        return all(shard.compression == "none" for shard in selection.shards)
    labels = np.concatenate([census.labels for census in censuses])
    shares = np.unique(labels, return_counts=True)[1] / len(labels)
    changes_by_chance = (len(labels) - 1) * (1 - np.square(shares).sum())
    return bool(np.count_nonzero(labels[1:] != labels[:-1]) < changes_by_chance / 2)


def _decompress(censuses: Sequence[_Census], selection: SelectedShards) -> None:
    """Gives each file a plain copy in the local folder."""
    folder = shard_cache.folder()
    paths = [folder / xxhash.xxh3_128_hexdigest(census.fingerprints.tobytes()) for census in censuses]
    sizes = {path.name: census.shard().plain_bytes for path, census in zip(paths, censuses, strict=True)}
    if not shard_cache.reserve(sizes, past_the_limit=True):  # There is no other way to read them.
        raise DataError(
            f"{selection} must be decompressed into {folder}, to be shuffled well or because of joined "
            f"streams. That needs {byte_size(sum(sizes.values()))}, and the disk has no room for it. Free "
            f"some space, or set {local_cache.VARIABLE} to a larger disk."
        )
    for path, census in zip(paths, censuses, strict=True):
        plain = RecordFile(Location.of(path), "none", sizes[path.name])
        if plain.location.stat().size != plain.num_bytes:
            with shard_cache.writing(path) as target:
                for record in census.copy.records():
                    target.writelines(tfrecord.framed(record))
        census.copy = plain


def select_decoded(folders: Sequence[Location], hints: Hints) -> SelectedShards | None:
    """Selects split folders of Transform's output, if it decoded the pixels to lists of numbers."""
    found = find([folder.uri for folder in folders])
    layout = decoded_layout(Sample.of(found), hints, partial(_stated_shape, folders[0].parent))
    if layout is None:
        return None
    record_bytes = (layout.features["image"].length or 0) * _BYTES_A_VALUE
    shards = tuple(
        Shard(**vars(file), num_examples=records, plain_bytes=records * record_bytes)
        for file, records in zip(found, map(RecordFile.count, found), strict=True)
    )
    is_train = folders[0].name == split_folder(TRAIN)
    return SelectedShards(
        folders=tuple(folders), shards=shards, class_names=[], shuffle_by_default=is_train, **vars(layout)
    )


def _stated_shape(examples: Location, key: str) -> list[int]:
    """Returns a feature's shape from the same execution's transform_graph, where runners put that."""
    graphs = (examples.parent.parent / "transform_graph" / examples.name, examples.parent / "transform_graph")
    for file in (graph / _SCHEMA for graph in graphs):
        if file.exists():
            from tensorflow_metadata.proto.v0 import schema_pb2  # Whatever ran Transform has it.

            schema = text_format.Parse(file.read_bytes(), schema_pb2.Schema())
            return [dim.size for each in schema.feature if each.name == key for dim in each.shape.dim]
    return []
