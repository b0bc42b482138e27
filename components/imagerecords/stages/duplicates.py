"""Finds the sets of identical and near-duplicate images, and leaves out those that would mislead."""

from collections.abc import Iterator
from itertools import chain, combinations

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from imagerecords.dataset import catalog
from imagerecords.images.measures import DETAIL_CELLS, HASHES
from imagerecords.labels.types import LabelType
from imagerecords.options import split_names
from imagerecords.options.splits import NONE
from imagerecords.reasons import Reason

Hashes = NDArray[np.uint64]
Places = NDArray[np.int64]

# How many bits may differ. Duplicates of real photos stay within these, as docs/checking.md shows.
COARSE_BITS, FINE_BITS = 4, 7
# The share of clear details in which copies may contradict each other, and among images that look alike.
_CONTRADICTED, _CONTRADICTED_IN_A_CROWD = 0.035, 0.003
# With fewer pixels a side, details are single pixels, which any resizing changes.
_FEWEST_PIXELS = 48
_DETAIL_WORDS = DETAIL_CELLS**2 // 64
_PAIRS_AT_ONCE = 1 << 15

# Cut into this many parts, two near hashes agree in at least two. Each part takes every sixth bit.
_PARTS = COARSE_BITS + 2
_MASKS = [sum(1 << bit for bit in range(part, 64, _PARTS)) for part in range(_PARTS)]
# In a crowd that agrees in both parts, each hash meets only this many others, which bounds the work.
_MOST_COMPARED = 32
_SCATTER = np.uint64(0x9E3779B97F4A7C15)
_HALF = np.uint64(32)
_BITS_SET = np.unpackbits(np.arange(256, dtype=np.uint8)[:, None], axis=1).sum(axis=1, dtype=np.uint8)
_ADD_BYTES = np.uint64(0x0101010101010101)


def near_pairs(coarse: Hashes, fine: Hashes, details: Hashes) -> Iterator[tuple[Places, Places]]:
    """Yields batches of near hashes, without comparing all with all. A pair may come more than once."""
    order = np.lexsort((details[:, _DETAIL_WORDS // 2], fine, coarse))
    coarse, fine = coarse[order], fine[order]
    for turn, (first, second) in enumerate(combinations(_MASKS, 2)):
        # Each turn lines up a crowd by other details, so that copies come to lie close in one of them.
        word, shift = details[:, 1 + turn % (_DETAIL_WORDS - 2)], np.uint64(turn // (_DETAIL_WORDS - 2) * 20)
        for one, other in _sharing(coarse & np.uint64(first | second), word[order] << shift):
            near = hamming_distance(coarse[one], coarse[other]) <= COARSE_BITS
            one, other = one[near], other[near]
            near = hamming_distance(fine[one], fine[other]) <= FINE_BITS
            yield order[one[near]], order[other[near]]


def copy_pairs(images: pa.Table) -> Iterator[tuple[Places, Places]]:
    """Yields the pairs whose hashes are near, and whose details agree.

    An image that is near two others with different details is in a crowd, and gets a stricter threshold.
    """
    packed = images["detail_hash"].combine_chunks().buffers()[-1]
    details = np.frombuffer(packed, np.uint64, len(images) * 2 * _DETAIL_WORDS).reshape(len(images), -1)
    sides = (images[name].to_numpy() for name in ("source_height", "source_width"))
    is_small = np.minimum(*sides) < _FEWEST_PIXELS
    # While first_unlike >= last_unlike, an image has at most one such neighbour.
    first_unlike, last_unlike, doubtful = np.full(len(images), len(images)), np.full(len(images), -1), []
    for ones, others in near_pairs(images["coarse_hash"].to_numpy(), images["fine_hash"].to_numpy(), details):
        for start in range(0, len(ones), _PAIRS_AT_ONCE):
            pairs = np.stack([each[start : start + _PAIRS_AT_ONCE] for each in (ones, others)])
            share = _contradicted(details[pairs[0]], details[pairs[1]])
            is_sure, is_unlike = share <= _CONTRADICTED_IN_A_CROWD, share > _CONTRADICTED
            yield pairs[0, is_sure], pairs[1, is_sure]
            np.minimum.at(first_unlike, pairs[:, is_unlike], pairs[::-1, is_unlike])
            np.maximum.at(last_unlike, pairs[:, is_unlike], pairs[::-1, is_unlike])
            may_be = ~is_sure & (~is_unlike | is_small[pairs].any(axis=0))
            doubtful.append(pairs[:, may_be & (first_unlike[pairs] >= last_unlike[pairs]).all(axis=0)])
    for pairs in doubtful:
        one, other = pairs[:, (first_unlike[pairs] >= last_unlike[pairs]).all(axis=0)]
        yield one, other


def _contradicted(one: Hashes, other: Hashes) -> NDArray[np.float64]:
    """Returns the share of either image's clear details that have the opposite sign in the other."""
    differ = np.tile(one[:, :_DETAIL_WORDS] ^ other[:, :_DETAIL_WORDS], 2)
    clear = np.hstack([one[:, _DETAIL_WORDS:], other[:, _DETAIL_WORDS:]])
    contradicted, total = (
        hamming_distance(each, np.uint64(0)).sum(axis=1) for each in (clear & differ, clear)
    )
    return np.asarray(contradicted / np.maximum(total, 1))


def hamming_distance(one: Hashes, other: Hashes | np.uint64) -> Hashes:
    by_byte: Hashes = _BITS_SET.take((one ^ other).view(np.uint8)).view(np.uint64)
    return by_byte * _ADD_BYTES >> np.uint64(56)


def _sharing(keys: Hashes, within_crowds: Hashes) -> Iterator[tuple[Places, Places]]:
    """Yields the pairs of places with equal keys. A key and its place sort as one, alike on every CPU."""
    packed = np.sort(keys * _SCATTER >> _HALF << _HALF | np.arange(len(keys), dtype=np.uint64))
    buckets, places = packed >> _HALF, packed.astype(np.uint32).astype(np.int64)
    is_long = buckets[_MOST_COMPARED:] == buckets[:-_MOST_COMPARED]
    crowded = np.flatnonzero(np.isin(buckets, buckets[_MOST_COMPARED:][is_long]))
    places[crowded] = places[crowded][np.lexsort((within_crowds[places[crowded]], buckets[crowded]))]
    starts = np.arange(len(keys))
    for step in range(1, _MOST_COMPARED + 1):
        starts = starts[: starts.searchsorted(len(keys) - step)]
        starts = starts[buckets[starts] == buckets[starts + step]]
        if not len(starts):
            return
        yield places[starts], places[starts + step]


def find_copy_sets(table: pa.Table) -> pa.Table:
    """Gives each live row that has a duplicate the number of the first row of its set, as `copy_set`."""
    rows = catalog.live_rows(table)
    images = table.select(["sha256", "source_height", "source_width", *HASHES]).take(rows)
    originals, own = catalog.first_alike(images["sha256"]), np.arange(len(rows))
    hashed = np.flatnonzero(images["coarse_hash"].is_valid().to_numpy() & (originals == own))
    near = copy_pairs(images.take(hashed)) if len(hashed) else ()
    first = catalog.connected(len(rows), chain([(own, originals)], ((hashed[a], hashed[b]) for a, b in near)))
    has_duplicate = np.bincount(first)[first] > 1
    return catalog.update(table, rows[has_duplicate], {"copy_set": rows[first[has_duplicate]]})


def join_copy_sets(table: pa.Table, one: Places, other: Places) -> pa.Table:
    """Joins the sets of these pairs of rows, which were found to be copies by other means."""
    in_sets = catalog.where(table["copy_set"].is_valid())
    known = in_sets, table["copy_set"].take(in_sets).to_numpy().astype(np.int64)
    first = catalog.connected(len(table), [known, (one, other)])
    rows = np.flatnonzero(np.bincount(first)[first] > 1)
    return catalog.update(table, rows, {"copy_set": first[rows]})


def resolve_copies(table: pa.Table, label_type: LabelType, dedupe: str | None) -> pa.Table:
    """Rejects identical files with different labels, and leaves out the copies that are not wanted."""
    if dedupe == NONE:
        return table
    return _drop_surplus(_reject_conflicts(table, label_type), dedupe)


def _reject_conflicts(table: pa.Table, label_type: LabelType) -> pa.Table:
    has_both = pc.and_(table["copy_set"].is_valid(), table[label_type.column].is_valid())
    rows = catalog.live_rows(table, has_both)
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
    return catalog.leave_out(table, rows[conflicting], Reason.CONFLICTING_COPIES, details)


def _drop_surplus(table: pa.Table, dedupe: str | None) -> pa.Table:
    """Keeps the copy in the latest given split, so that eval and test stay whole; then the largest.

    Without `dedupe`, a copy goes only if it is in train, and an identical file is in another split.
    """
    rows = catalog.live_rows(table, table["copy_set"].is_valid())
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
    return catalog.leave_out(table, rows[surplus], Reason.DUPLICATE, details)
