"""Selects records without a manifest: checks them all, and finds how TensorFlow can best read them."""

from collections.abc import Collection, Hashable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from itertools import islice

import numpy as np
import xxhash

from imagerecords.dataset import tfrecord
from imagerecords.dataset.example import parse_example
from imagerecords.dataset.foreign.hints import Hints, as_keyword
from imagerecords.dataset.foreign.layout import Layout, infer_layout
from imagerecords.dataset.foreign.record_file import RecordFile
from imagerecords.dataset.foreign.sample import Sample
from imagerecords.errors import DataError, UsageError
from imagerecords.labels.types import LABEL_TYPES
from imagerecords.reader import copies
from imagerecords.reader.census import Census
from imagerecords.reader.options import ReadOptions, check
from imagerecords.reader.remote import ShardFile, fetch_copies
from imagerecords.reader.selection import SelectedShards, Shard
from imagerecords.storage import Location, local_cache
from imagerecords.wording import byte_size

# Python does most of a census, so more threads would only hold more memory.
_FILES_AT_ONCE = 4
_MOST_CLASSES = 100_000
_FRAME_BYTES = tfrecord.HEADER_BYTES + tfrecord.FOOTER_BYTES


def select_foreign(
    found: Sequence[RecordFile],
    layout: Layout,
    sample: Sample,
    hints: Hints,
    options: ReadOptions,
    *,
    shuffle_by_default: bool,
) -> SelectedShards:
    places = fetch_copies([ShardFile(location=file.location, num_bytes=file.num_bytes) for file in found])
    local = [replace(file, location=place) for file, place in zip(found, places, strict=True)]

    def census_of(file: RecordFile, copy: RecordFile) -> Census:
        try:
            return Census.of(copy, layout, options.features)
        except DataError as problem:  # It must name the user's file, and not its local copy.
            raise type(problem)(str(problem).replace(str(copy.location), str(file.location))) from None

    with ThreadPoolExecutor(_FILES_AT_ONCE) as threads:
        censuses = list(threads.map(census_of, found, local))
    _refuse_mixed_ids(found, censuses)
    layout = _refine_layout(layout, sample, hints, list(zip(found, local, censuses, strict=True)))
    selection = SelectedShards(
        folders=tuple(file.location for file in found),
        shards=tuple(map(_shard, local, censuses)),
        class_names=_names_of_objects(layout, censuses),
        shuffle_by_default=shuffle_by_default,
        fingerprints=np.sort(np.concatenate([census.fingerprints for census in censuses])),
        **vars(layout),
    )
    check(selection, options)  # No copy is made for a call that is refused.
    scatter = selection.shuffles(options.shuffle) and _is_poorly_mixed(selection, censuses, options)
    # TensorFlow may stop where one compressed stream follows another, and cannot start in the middle of any.
    inflate = {
        number
        for number, (file, census) in enumerate(zip(local, censuses, strict=True))
        if (scatter and file.compression != "none") or census.has_seams
    }
    return replace(selection, shards=_with_plain_copies(selection, censuses, inflate), scatter=scatter)


def _shard(file: RecordFile, census: Census) -> Shard:
    framed = np.array(census.lengths, np.int64) + _FRAME_BYTES
    return Shard(
        location=file.location,
        num_bytes=file.num_bytes,
        compression=file.compression,
        num_examples=len(framed),
        plain_bytes=int(framed.sum()),
        offsets=np.cumsum(framed) - framed,
    )


def _refine_layout(
    layout: Layout, sample: Sample, hints: Hints, files: Sequence[tuple[RecordFile, RecordFile, Census]]
) -> Layout:
    """Returns the layout of the sample together with one record of every trait in the files."""
    keys = {"image": layout.features["image"].key, "label": layout.label.key if layout.label else None}
    if LABEL_TYPES[layout.task].has_boxes:  # Naming the key of their classes would make those the label.
        del keys["label"]
    hints = replace(hints, key={**hints.key, **keys})
    seen: set[Hashable] = set()
    unlabelled = None
    for file, copy, census in files:
        numbers = {number for trait, number in census.traits.items() if trait not in seen}
        seen.update(census.traits)
        for number, record in enumerate(islice(copy.records(), max(numbers, default=0)), 1):
            if number not in numbers:
                continue
            place = f"Record {number:,} of {file.location}"
            try:
                sample = replace(sample, examples=[*sample.examples, parse_example(record)])
                layout = infer_layout(sample, hints).require(as_keyword)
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
    return layout


def _names_of_objects(layout: Layout, censuses: Sequence[Census]) -> list[str]:
    """Returns the class names stored with the ids of boxes. An id that no box has is its own name."""
    pairs = {(at, name) for census in censuses for at, names in census.class_names.items() for name in names}
    names = {class_id: name.decode(errors="replace") for class_id, name in pairs}
    if (
        not LABEL_TYPES[layout.task].has_boxes
        or not names
        or len(names) < len(pairs)
        or max(names) > _MOST_CLASSES
    ):
        return []
    return [names.get(at, str(at)) for at in range(layout.first_object_id, max(names) + 1)]


def _refuse_mixed_ids(found: Sequence[RecordFile], censuses: Sequence[Census]) -> None:
    """Refuses files that each give an id one class name, but not the same."""
    first: dict[int, tuple[RecordFile, bytes]] = {}
    if any(len(names) > 1 for census in censuses for names in census.class_names.values()):
        return  # The names are finer than the classes.
    for file, census in zip(found, censuses, strict=True):
        for class_id, [name] in census.class_names.items():
            other, known = first.setdefault(class_id, (file, name))
            if name != known:
                raise DataError(
                    f"{other.location} and {file.location} have different classes: id {class_id} is "
                    f"{known.decode(errors='replace')!r} in one and {name.decode(errors='replace')!r} in the "
                    "other. Read them apart, or give key={'label': None} and features=['image/class/text']."
                )


def _is_poorly_mixed(selection: SelectedShards, censuses: Sequence[Census], options: ReadOptions) -> bool:
    """Says whether the labels come in runs, which the shuffle buffer or a worker's share would keep."""
    if selection.num_examples <= selection.buffer_length and not options.input_context:
        return False
    if not selection.labelled:  # Nothing tells, so they are scattered where that needs no copy.
        return all(shard.compression == "none" for shard in selection.shards)
    labels = np.concatenate([census.labels for census in censuses])
    shares = np.unique(labels, return_counts=True)[1] / len(labels)
    changes_by_chance = (len(labels) - 1) * (1 - np.square(shares).sum())
    return bool(np.count_nonzero(labels[1:] != labels[:-1]) < changes_by_chance / 2)


def _with_plain_copies(
    selection: SelectedShards, censuses: Sequence[Census], numbers: Collection[int]
) -> tuple[Shard, ...]:
    """Returns the shards, with those of these numbers decompressed into the local folder."""
    shards = list(selection.shards)
    if not numbers:
        return selection.shards
    folder = copies.folder()
    paths = {n: folder / xxhash.xxh3_128_hexdigest(censuses[n].fingerprints.tobytes()) for n in numbers}
    sizes = {path.name: shards[number].plain_bytes for number, path in paths.items()}
    if not copies.reserve(sizes, past_the_limit=True):  # There is no other way to read them.
        raise DataError(
            f"{selection} must be decompressed into {folder}, to be shuffled well or because of joined "
            f"streams. That needs {byte_size(sum(sizes.values()))}, and the disk has no room for it. Free "
            f"some space, or set {local_cache.VARIABLE} to a larger disk."
        )
    for number, path in paths.items():
        shard, copy = shards[number], Location.of(path)
        if copy.stat().size != shard.plain_bytes:
            with copies.writing(path) as target:
                for record in RecordFile(shard.location, shard.compression, shard.num_bytes).records():
                    target.writelines(tfrecord.framed(record))
        shards[number] = replace(shard, location=copy, compression="none", num_bytes=shard.plain_bytes)
    return tuple(shards)
