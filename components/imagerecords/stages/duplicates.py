"""Finds the sets of identical and near-duplicate images, and leaves out those that would mislead."""

from collections.abc import Iterable, Iterator
from itertools import chain, combinations

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from imagerecords.dataset import catalog
from imagerecords.labels.types import LabelType
from imagerecords.options import split_names
from imagerecords.options.splits import NONE
from imagerecords.reasons import Reason

Hashes = NDArray[np.uint64]
Places = NDArray[np.int64]

# How many bits may differ. Duplicates of real photos stay within these, as docs/checking.md shows.
COARSE_BITS, FINE_BITS = 4, 7

# Cut into this many parts, two near hashes agree in at least two. Each part takes every sixth bit.
_PARTS = COARSE_BITS + 2
_MASKS = [sum(1 << bit for bit in range(part, 64, _PARTS)) for part in range(_PARTS)]
# In a crowd that agrees in both parts, each hash meets only this many others, which bounds the work.
_MOST_COMPARED = 32
_SCATTER = np.uint64(0x9E3779B97F4A7C15)
_HALF = np.uint64(32)
_BITS_SET = np.unpackbits(np.arange(256, dtype=np.uint8)[:, None], axis=1).sum(axis=1, dtype=np.uint8)
_ADD_BYTES = np.uint64(0x0101010101010101)


def near_pairs(coarse: Hashes, fine: Hashes) -> Iterator[tuple[Places, Places]]:
    """Yields batches of near hashes, without comparing all with all. A pair may come more than once."""
    order = np.lexsort((fine, coarse))
    coarse, fine = coarse[order], fine[order]
    is_repeat = np.zeros(len(order), bool)
    is_repeat[1:] = (coarse[1:] == coarse[:-1]) & (fine[1:] == fine[:-1])
    yield order[is_repeat], order[np.flatnonzero(is_repeat) - 1]
    order, coarse, fine = order[~is_repeat], coarse[~is_repeat], fine[~is_repeat]
    for first, second in combinations(_MASKS, 2):
        for one, other in _sharing(coarse & np.uint64(first | second)):
            near = distance(coarse[one], coarse[other]) <= COARSE_BITS
            one, other = one[near], other[near]
            near = distance(fine[one], fine[other]) <= FINE_BITS
            yield order[one[near]], order[other[near]]


def distance(one: Hashes, other: Hashes) -> Hashes:
    by_byte: Hashes = _BITS_SET.take((one ^ other).view(np.uint8)).view(np.uint64)
    return by_byte * _ADD_BYTES >> np.uint64(56)


def _sharing(keys: Hashes) -> Iterator[tuple[Places, Places]]:
    """Yields the pairs of places with equal keys. A key and its place sort as one, alike on every CPU."""
    packed = np.sort(keys * _SCATTER >> _HALF << _HALF | np.arange(len(keys), dtype=np.uint64))
    buckets, places = packed >> _HALF, packed.astype(np.uint32).astype(np.int64)
    starts = np.arange(len(keys))
    for step in range(1, _MOST_COMPARED + 1):
        starts = starts[: starts.searchsorted(len(keys) - step)]
        starts = starts[buckets[starts] == buckets[starts + step]]
        if not len(starts):
            return
        yield places[starts], places[starts + step]


def with_duplicate_sets(table: pa.Table) -> pa.Table:
    """Gives each live row that has a duplicate the number of the first row of its set, as `copy_set`."""
    rows = catalog.live_rows(table)
    images = table.select(["sha256", "coarse_hash", "fine_hash"]).take(rows)
    hashed = catalog.where(images["coarse_hash"].is_valid())
    near = near_pairs(*(images[name].take(hashed).to_numpy() for name in ("coarse_hash", "fine_hash")))
    identical = np.arange(len(rows)), catalog.first_alike(images["sha256"])
    first = connected(len(rows), chain([identical], ((hashed[one], hashed[other]) for one, other in near)))
    has_duplicate = np.bincount(first)[first] > 1
    return catalog.update(
        table, rows[has_duplicate], catalog.partial({"copy_set": rows[first[has_duplicate]]})
    )


def with_more_duplicates(table: pa.Table, one: Places, other: Places) -> pa.Table:
    """Joins the sets of these pairs of rows, which were found to be copies by other means."""
    in_sets = catalog.where(table["copy_set"].is_valid())
    known = in_sets, table["copy_set"].take(in_sets).to_numpy().astype(np.int64)
    first = connected(len(table), [known, (one, other)])
    rows = np.flatnonzero(np.bincount(first)[first] > 1)
    return catalog.update(table, rows, catalog.partial({"copy_set": first[rows]}))


def connected(size: int, pairs: Iterable[tuple[Places, Places]]) -> Places:
    """Returns, for each place, the first one that a chain of pairs leads to."""
    first = np.arange(size)
    for one, other in pairs:
        while (apart := first[one] != first[other]).any():
            one, other = first[one[apart]], first[other[apart]]
            np.minimum.at(first, np.maximum(one, other), np.minimum(one, other))
            while ((further := first[first]) != first).any():
                first = further
    return first


def settle_copies(table: pa.Table, label_type: LabelType, dedupe: str | None) -> pa.Table:
    """Rejects identical files with different labels, and leaves out the copies that are not wanted."""
    if dedupe == NONE:
        return table
    return _drop_surplus(_reject_conflicts(table, label_type) if label_type.is_labelled else table, dedupe)


def _reject_conflicts(table: pa.Table, label_type: LabelType) -> pa.Table:
    has_both = pc.and_(table["copy_set"].is_valid(), table[label_type.column].is_valid())
    rows = catalog.where(pc.and_(has_both, table["reason"].is_null()))
    files = catalog.first_alike(table["sha256"].take(rows))
    labels = catalog.first_alike(label_type.comparison_key(table.select([label_type.column]).take(rows)))
    differs = labels != labels[files]
    odd_one = np.full(len(rows), -1)
    odd_one[files[differs]] = np.flatnonzero(differs)
    conflicting = odd_one[files] >= 0
    others = rows[np.where(differs, files, odd_one[files])[conflicting]]
    details = [
        f"it is identical to {path}, whose label differs" for path in catalog.cells(table, "path", others)
    ]
    return catalog.left_out(table, rows[conflicting], Reason.CONFLICTING_COPIES, details)


def _drop_surplus(table: pa.Table, dedupe: str | None) -> pa.Table:
    """Keeps the copy in the latest given split, so that eval and test stay whole; then the largest.

    Without `dedupe`, a copy goes only if it is in train, and an identical file is in another split.
    """
    rows = catalog.where(pc.and_(table["copy_set"].is_valid(), table["reason"].is_null()))
    members = table.select(["path", "split", "sha256", "copy_set", "source_height", "source_width", "size"])
    members = members.take(rows)
    splits = pa.array(split_names.in_order(catalog.tally(members["split"])), catalog.TEXT)
    merits = {
        "split": pc.index_in(members["split"], value_set=splits),
        "pixels": pc.multiply(members["source_height"].cast(pa.int64()), members["source_width"]),
        "size": members["size"],
    }
    keys = [*((name, "descending") for name in merits), ("path", "ascending")]
    best_first = pc.sort_indices(pa.table(merits | {"path": members["path"]}), sort_keys=keys).to_numpy()
    rows, members = rows[best_first], members.take(best_first)
    kept = catalog.first_alike(members["copy_set" if dedupe == "near" else "sha256"])
    in_train = pc.fill_null(pc.equal(members["split"], split_names.TRAIN), False).to_numpy()
    surplus = np.flatnonzero(kept != np.arange(len(rows)) if dedupe else in_train & ~in_train[kept])
    kept_paths = catalog.column(members.select(["path"]).take(kept[surplus]), "path")
    details = [f"a copy of {path}, which is kept" for path in kept_paths]
    return catalog.left_out(table, rows[surplus], Reason.DUPLICATE, details)
