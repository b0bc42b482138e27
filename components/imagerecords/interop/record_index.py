"""Finds each record in its shard from the catalog, and reads any of them by its number."""

import bisect
import functools
import operator
import os
import shlex
import struct
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import accumulate
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import xxhash
from numpy.typing import NDArray

from imagerecords.dataset import catalog, names, tfrecord
from imagerecords.dataset.example import Example, parse_example
from imagerecords.dataset.exports import Exports
from imagerecords.dataset.features import EDGES, FIRST_OBJECT_ID
from imagerecords.dataset.manifest import ShardInfo
from imagerecords.dataset.opening import Dataset
from imagerecords.errors import DataError, UsageError
from imagerecords.storage import Location, prefetch

_NUMBERS = ["record_offset", "record_length", "checksum"]
_OPEN_FILES = 128
_IF_REPLACED = (
    "If the dataset was replaced or converted anew, call records() again. If not, the file is damaged."
)
_ODD = 0x9E3779B97F4A7C15
_ALL_BITS = 2**64 - 1


@dataclass(frozen=True, eq=False)
class ShardIndex:
    """Where one shard's records lie, in their order."""

    shard: ShardInfo
    bounds: NDArray[np.int64]
    """Where each framed record starts in the uncompressed stream, and then where the last one ends."""
    checksums: NDArray[np.uint64]
    """The checksum of each record's image, mixed with that of its label if that was asked for."""

    @property
    def plain_bytes(self) -> int:
        return int(self.bounds[-1])


def read_indexes(dataset: Dataset, shards: Sequence[ShardInfo], label: str | None = None) -> list[ShardIndex]:
    """Returns each shard's index, after checking that files, manifest and catalog agree.

    `label` is a column of the catalog, to mix into the checksums.
    """
    dataset.check_sizes(shards)
    table = dataset.catalog(["store", *_NUMBERS, *([label] if label else [])])
    paths = [shard.path for shard in shards]
    table = table.filter(pc.is_in(table["store"], value_set=pa.array(paths, catalog.TEXT))).drop_null()
    offsets, lengths, checksums = (table[name].to_numpy() for name in _NUMBERS)
    if label:
        checksums = checksums ^ _label_checksums(table[label].combine_chunks())
    found = []
    for shard, rows in zip(shards, catalog.rows_by_shard(table, paths), strict=True):
        index = ShardIndex(shard, np.concatenate([[0], np.cumsum(lengths[rows])]), checksums[rows])
        fills_shard = dataset.info.compression != "none" or index.plain_bytes == shard.num_bytes
        if not fills_shard or len(rows) != shard.num_examples or (index.bounds[:-1] != offsets[rows]).any():
            raise DataError(
                f"{dataset.root / names.CATALOG} does not describe {shard.path}, so the two are from "
                "different conversions. Restore the dataset, or convert the images again."
            )
        found.append(index)
    return found


class RecordReader:
    """Reads and checks any record of a split, in any thread or process. It holds 16 bytes a record."""

    def __init__(self, dataset: Dataset, split: str) -> None:
        info, shards = dataset.info, dataset.shards(split)
        roles = info.features if info.splits[split].labelled else {}
        self._label = roles.get("label") or roles.get("target")
        self._is_target, self._first_id = "target" in roles, FIRST_OBJECT_ID if EDGES[0] in roles else 0
        column = ("target" if self._is_target else "label_ids") if self._label else None
        self._indexes = read_indexes(dataset, shards, column)
        self._firsts = [0, *accumulate(shard.num_examples for shard in shards)]
        self._image_key = info.features["image"].key
        paths, self._compression = [shard.path for shard in shards], info.compression
        self._way_out = f"{_IF_REPLACED} Restore it, or convert the images again."
        if not info.has_random_access:
            paths, self._compression = _plain_copies(dataset.root, paths), "none"
            self._way_out = f"{_IF_REPLACED} Delete it, and export again."
        self._files = [dataset.root / path for path in paths]

    def read(self, number: int) -> Example:
        shard = bisect.bisect_right(self._firsts, number) - 1
        index, row, file = self._indexes[shard], number - self._firsts[shard], self._files[shard]
        start, end = index.bounds[row : row + 2].tolist()
        try:
            opened = self._open(file, os.getpid())
            framed = tfrecord.read_range(opened.read_at, self._compression, start, end - start)
        except OSError as problem:
            raise DataError(f"Cannot read {file} ({problem}). {self._way_out}") from None
        record = framed[tfrecord.HEADER_BYTES : -tfrecord.FOOTER_BYTES]
        if tfrecord.is_footer(framed[-tfrecord.FOOTER_BYTES :], record):
            example = parse_example(record)
            # A sound record may still be another conversion's, even with the same image.
            if self._checksum(example) == int(index.checksums[row]):
                return example
        raise DataError(f"Record {row:,} of {file} fails its checksum. {self._way_out}")

    def _checksum(self, example: Example) -> int | None:
        """Returns what the index has for the record's row, or None if the record is malformed."""
        if not (image := example.get(self._image_key)):
            return None
        checksum = xxhash.xxh3_64_intdigest(image.values[0])
        if (label := self._label) is None:
            return checksum
        stored = example.get(label.key)
        if stored is None or stored.type != label.type or label.length not in (None, len(stored.values)):
            return None
        if self._is_target:
            return checksum ^ int.from_bytes(struct.pack("<f", stored.values[0]), "little")
        ids = np.flatnonzero(stored.values).tolist() if label.type == "float" else stored.values
        return functools.reduce(operator.xor, (_scramble(each - self._first_id) for each in ids), checksum)

    @functools.cached_property
    def _open(self) -> Callable[[Location, int], pa.NativeFile]:
        """Keeps files open by process id, since a forked worker must not use its parent's connections."""
        return functools.lru_cache(_OPEN_FILES)(lambda file, _: file.open_ranges())

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "_open"}


def _label_checksums(labels: pa.Array) -> NDArray[np.uint64]:
    """Returns a checksum for each list of class ids, or for each target."""
    if not pa.types.is_list(labels.type):
        return np.asarray(labels.to_numpy().astype(np.float32).view(np.uint32), np.uint64)
    sums = np.zeros(len(labels), np.uint64)
    ids = labels.flatten().to_numpy().astype(np.uint64)
    np.bitwise_xor.at(sums, labels.value_parent_indices().to_numpy(), _scramble(ids))
    return sums


def _scramble(ids: Any) -> Any:
    """Spreads an id, or an array of them, over 64 bits, so that different sets have different checksums."""
    spread = (ids + 1) * _ODD & _ALL_BITS
    return (spread ^ spread >> 32) * _ODD & _ALL_BITS


def _plain_copies(root: Location, shards: list[str]) -> list[str]:
    copies = [names.exported_path(names.PLAIN_COPIES, shard) for shard in shards]
    if not all(prefetch.each(Exports.read(root).has, copies, remote=root.is_remote)):
        raise UsageError(
            f"The raw records in {root} are compressed, so they can only be read in order. Make a plain copy "
            f"with `imagerecords export {shlex.quote(str(root))} --to index`, or convert with "
            "--compression none."
        )
    return copies
