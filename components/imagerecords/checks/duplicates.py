"""Finds sets of duplicates, and those among them that span splits or differ in label."""

from collections.abc import Iterator

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from imagerecords.checks.model import DatasetFinding
from imagerecords.dataset import catalog
from imagerecords.dataset.catalog import Rows
from imagerecords.dataset.manifest import DatasetInfo
from imagerecords.labels.types import LABEL_TYPES, LabelType
from imagerecords.options import split_names
from imagerecords.reasons import Reason
from imagerecords.wording import count


def find(table: pa.Table, info: DatasetInfo) -> Iterator[DatasetFinding]:
    is_written = table["reason"].is_null()
    duplicated = catalog.where(pc.and_(is_written, table["copy_set"].is_valid()))
    yield from _leaks(table, duplicated, catalog.where(pc.and_(is_written, table["group"].is_valid())))
    yield from _conflicts(table, info, LABEL_TYPES[info.task])
    digests = table["sha256"].take(duplicated)
    identical = _mixed_sets(duplicated, digests, pa.chunked_array([duplicated]))
    yield from _duplicates("exact_duplicates", identical, "Identical to another file")
    distinct = duplicated[np.unique(catalog.first_alike(digests))]
    alike = _mixed_sets(distinct, table["copy_set"].take(distinct), pa.chunked_array([distinct]))
    yield from _duplicates("near_duplicates", alike, "Another file holds the same image")


def _duplicates(kind: str, sets: pa.ListArray, what: str) -> Iterator[DatasetFinding]:
    """Yields a finding if there are any sets. One image of each is the original, and is not counted."""
    if surplus := len(sets.values) - len(sets):
        message = f"{what}: {count(surplus, 'image')}, in {count(len(sets), 'set')} of copies."
        yield DatasetFinding(kind, message, surplus, sets)


def _leaks(table: pa.Table, duplicated: Rows, grouped: Rows) -> Iterator[DatasetFinding]:
    """Yields the sets that span splits. It counts the images outside the first split of their set."""
    sentences, cases, leaked = [], [], []
    for rows, column, members, unit in (
        (duplicated, "copy_set", "copies", "image"),
        (grouped, "group", "members", "group"),
    ):
        if len(sets := _mixed_sets(rows, table[column].take(rows), table["split"].take(rows))):
            example = _first_pair(table, sets)
            sentences.append(f"{members} of {count(len(sets), unit)} are in more than one, such as {example}")
            cases.append(sets)
            leaked.append(outside_one_split(table, sets, np.minimum))
    if cases:
        message = f"The splits leak: {'; and '.join(sentences)}."
        images = len(np.unique(np.concatenate(leaked)))
        yield DatasetFinding("leaks", message, images, pa.concat_arrays(cases))


def outside_one_split(table: pa.Table, sets: pa.ListArray, pick: np.ufunc) -> Rows:
    """Returns the members of each set that are not in its first split, or with `np.maximum` its last."""
    splits = table["split"].take(sets.values)
    ranks = pc.index_in(splits, value_set=pa.array(split_names.in_order(catalog.tally(splits)))).to_numpy()
    starts = sets.offsets.to_numpy()
    picked = pick.reduceat(ranks, starts[:-1]).repeat(np.diff(starts))
    return np.asarray(sets.values.to_numpy()[ranks != picked])


def _conflicts(table: pa.Table, info: DatasetInfo, label_type: LabelType) -> Iterator[DatasetFinding]:
    """Yields the sets whose labels differ. Copies that were left out count, and may be the right ones."""
    copies = pa.array([Reason.DUPLICATE.value, Reason.CONFLICTING_COPIES.value], catalog.TEXT)
    counts = pc.or_(table["reason"].is_null(), pc.is_in(table["reason"], value_set=copies))
    has_both = pc.and_(table["copy_set"].is_valid(), table[label_type.column].is_valid())
    rows = catalog.where(pc.and_(counts, has_both))
    labels = label_type.comparison_key(table.select([label_type.column]).take(rows))
    sets = _mixed_sets(rows, table[label_type.copy_column].take(rows), labels)
    if images := len(sets.values):
        left_out = catalog.tally(table["reason"].take(sets.values))
        deduped = info.options.get("dedupe") and Reason.DUPLICATE.value in left_out
        doubt = ", of which --dedupe may have kept the wrong one" if deduped else ""
        message = (
            f"Copies have different labels: {count(images, 'image')} in {count(len(sets), 'set')}, such as "
            f"{_first_pair(table, sets)}{doubt}."
        )
        yield DatasetFinding("conflicting_labels", message, images, sets)


def _mixed_sets(rows: Rows, sets: pa.ChunkedArray, values: pa.ChunkedArray) -> pa.ListArray:
    """Returns the sets whose values differ, largest first. Each starts with a row for each value."""
    set_ids = catalog.first_alike(sets)
    is_repeat = np.ones(len(rows), bool)
    is_repeat[np.unique(set_ids * len(rows) + catalog.first_alike(values), return_index=True)[1]] = False
    members = np.flatnonzero(np.bincount(set_ids[~is_repeat], minlength=len(rows))[set_ids] > 1)
    set_ids = set_ids[members]
    order = np.lexsort((is_repeat[members], set_ids, -np.bincount(set_ids)[set_ids]))
    starts = np.flatnonzero(np.diff(set_ids[order], prepend=-1, append=-1)) if len(members) else [0]
    return pa.ListArray.from_arrays(pa.array(starts, pa.int32()), pa.array(rows[members[order]]))


def _first_pair(table: pa.Table, sets: pa.ListArray) -> str:
    return " and ".join(map(repr, table["path"].take(sets.values[:2]).to_pylist()))
