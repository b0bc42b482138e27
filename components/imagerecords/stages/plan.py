"""The plan stage: fixes each image's split, its place in the order, and its shard. It reads no image."""

import math
import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from fractions import Fraction
from itertools import compress

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import xxhash
from numpy.typing import NDArray

from imagerecords.dataset import catalog, names
from imagerecords.errors import DataError, UsageError
from imagerecords.labels.correcting import apply_drops
from imagerecords.labels.read import LabelSummary
from imagerecords.options import Options, split_names
from imagerecords.options.split_names import EVAL, TRAIN
from imagerecords.options.splits import NUMBERED_GROUP
from imagerecords.reasons import Reason
from imagerecords.stages import splits
from imagerecords.stages.duplicates import resolve_copies
from imagerecords.stages.job import Job
from imagerecords.stages.records import RecordLayout
from imagerecords.stages.rejects import check_losses, check_some_are_left
from imagerecords.stages.replacing import check_moves, describe_draw, earlier_splits
from imagerecords.wording import count, some

_SMALLEST_SHARD = 64 << 20
_LARGEST_SHARD = 1 << 30
# Shards stay small until there are this many, which is enough to read and write in parallel.
_ENOUGH_SHARDS = 128


@dataclass(frozen=True)
class ShardPlan:
    path: str
    rows: NDArray[np.int64]
    """In the order of the records."""


@dataclass(frozen=True, kw_only=True)
class Plan:
    catalog: pa.Table
    layout: RecordLayout
    shards: dict[str, list[ShardPlan]]
    """By split; an empty split has none."""
    warnings: list[str] = field(default_factory=list)
    grouped: list[str] = field(default_factory=list)
    """What was kept together where splits or folds were assigned, in words."""
    split_rule: str | None = None
    draw: str | None = None
    """How splits were drawn, which the next conversion into OUT must know to keep them."""


def plan(
    table: pa.Table,
    labels: LabelSummary,
    job: Job,
    find_flagged: Callable[[Plan], Mapping[str, catalog.Rows]],
) -> Plan:
    """Plans a catalog that has its sets of duplicates.

    Splits are assigned as if nothing were corrected or dropped, so that neither moves an image.
    `find_flagged` gets a draft that still has every copy, and returns the rows that `--drop` leaves out.
    """
    options = job.options
    if job.span_folders and labels.given_splits:
        table = _split_loose_spans(table, labels, job)
    if options.splits.resplit:
        table, labels = _pool_splits(table, labels)
    shares = _shares_to_assign(labels, job)
    assigned, moved = _assign_splits(table, shares, labels, job) if shares else (None, [])
    given = set(labels.given_splits)
    chosen = split_names.in_order(given - {TRAIN} | set(shares) if shares else given)
    table = apply_drops(table)
    layout = RecordLayout.of(labels.type, labels.class_names, table.schema, options)
    if options.splits.drop:
        check_some_are_left(table)
        drafted = _apply_splits(table, assigned)[0] if shares else table
        draft = Plan(catalog=drafted, layout=layout, shards={split: [] for split in chosen})
        table = _drop_flagged(table, find_flagged(draft), labels.kept)
    before, table = table, resolve_copies(table, labels.type, options.splits.dedupe)
    check_losses(before, table, labels, options)
    if shares:
        table, rows = _apply_splits(table, assigned)
        _refuse_lopsided_groups(table, rows, list(shares), labels, job)
    if options.splits.folds:
        table = _assign_folds(table, options.splits.folds, labels, job)
    sizes = layout.size_bounds(table)
    shards = {split: _shards(table, split, sizes, options) for split in chosen}
    total = count(table["reason"].null_count, "image")
    warnings = [
        f"The split {split!r} is empty: it got none of the {total}. Add images, or change --split."
        for split in shards
        if not shards[split]
    ]
    if warnings and job.for_training:
        raise DataError(" ".join(warnings))
    return Plan(
        catalog=table,
        layout=layout,
        shards=shards,
        warnings=warnings + moved,
        draw=describe_draw(shares, options.splits, labels.grouping) if shares else None,
        grouped=_describe_links(table, labels, options) if shares or options.splits.folds else [],
        split_rule=_split_rule(table, shares, labels, options.splits.split_seed) if shares else None,
    )


def check_plannable(table: pa.Table, labels: LabelSummary, job: Job) -> None:
    """Refuses after the scan what `plan` would refuse only after hours of inspection."""
    _shares_to_assign(labels, job)
    RecordLayout.of(labels.type, labels.class_names, table.schema, job.options)


def _shares_to_assign(labels: LabelSummary, job: Job) -> Mapping[str, Fraction] | None:
    """Returns the shares that divide all images, or only train if splits are given. None divides nothing."""
    given, shares = labels.given_splits, job.options.splits.split
    if job.options.splits.resplit:
        return shares or splits.DEFAULT_SHARES
    if given and shares and TRAIN not in given:
        raise UsageError(f"--split divides train, but the input gives only {some(given)}. Leave --split out.")
    if not given or (job.for_training and TRAIN in given and EVAL not in given):
        return shares or splits.DEFAULT_SHARES
    if job.options.splits.stratify and not shares:
        raise UsageError(f"--stratify has nothing to divide, as the input gives {some(given)}. Add --split.")
    return shares


def _split_loose_spans(table: pa.Table, labels: LabelSummary, job: Job) -> pa.Table:
    """Divides the spans that give no splits among spans that do. An image follows its copies and group."""
    rows = catalog.live_rows(table)
    if not table["split"].take(rows).null_count:
        return table
    keys, given = _keys(table, rows, job), list(catalog.cells(table, "split", rows))
    sides = {key: split for key, split in zip(reversed(keys), reversed(given), strict=True) if split}
    shares = {TRAIN: Fraction(1)} if _shares_to_assign(labels, job) else splits.DEFAULT_SHARES
    drawn = np.array(list(shares))[splits.by_threshold(keys, shares, job.options.splits.split_seed)].tolist()
    filled = [split or sides.get(key, own) for split, key, own in zip(given, keys, drawn, strict=True)]
    return catalog.update(table, rows, {"split": filled})


def _pool_splits(table: pa.Table, labels: LabelSummary) -> tuple[pa.Table, LabelSummary]:
    """Moves every labelled image into train. Unlabelled ones keep their split."""
    is_in = table["reason"].is_null()
    rows = catalog.where(pc.and_(is_in, labels.type.has_label(table)))
    table = catalog.update(table, rows, {"split": [TRAIN] * len(rows)})
    given = split_names.in_order(catalog.tally(table["split"].filter(is_in)))
    return table, replace(labels, given_splits=given)


def _assign_folds(table: pa.Table, folds: int, labels: LabelSummary, job: Job) -> pa.Table:
    is_dealt = pc.is_in(table["split"], value_set=pa.array([TRAIN, EVAL], catalog.TEXT))
    rows = catalog.live_rows(table, is_dealt)
    keys = _keys(table, rows, job, for_folds=True)
    strata = labels.type.strata(table.select([labels.type.column]).take(rows))
    shares = {str(fold): Fraction(1) for fold in range(folds)}
    dealt = splits.stratified(keys, strata, shares, job.options.splits.split_seed, are_folds=True)
    if len(np.unique(dealt)) < folds:
        units = count(len(set(keys)), "group or image", "groups or images")
        raise DataError(f"Train and eval have {units}, which do not fill {folds} folds. Give fewer --folds.")
    return catalog.update(table, rows, {"fold": dealt})


def _drop_flagged(table: pa.Table, flagged: Mapping[str, catalog.Rows], kept: frozenset[int]) -> pa.Table:
    for name, rows in flagged.items():
        rows = np.setdiff1d(np.intersect1d(rows, catalog.live_rows(table)), list(kept))
        table = catalog.leave_out(table, rows, Reason.FLAGGED, [f"--drop {name} leaves it out"] * len(rows))
    return table


def _assign_splits(
    table: pa.Table, shares: Mapping[str, Fraction], labels: LabelSummary, job: Job
) -> tuple[pa.Array, list[str]]:
    """Returns the split of each row that is to be divided, and null for the others; and any warning."""
    undivided = pc.fill_null(pc.equal(table["split"], TRAIN), True)
    rows = catalog.live_rows(table, undivided)
    keys = _keys(table, rows, job)
    held = earlier_splits(table, rows, keys, shares, labels.grouping, job)
    sides = splits.keep_sides(keys, splits.by_threshold(keys, shares, job.options.splits.split_seed), held)
    warnings = check_moves(table, rows, held, sides)
    if job.options.splits.stratify:
        exact = _stratify(table, rows, keys, shares, labels, job)
        sides = np.fromiter(map(exact.get, keys, sides), np.int64)
    places = np.full(len(table), -1)
    places[rows] = sides
    return pa.array(list(shares), catalog.TEXT).take(pa.array(places, mask=places < 0)), warnings


def _apply_splits(table: pa.Table, assigned: pa.Array) -> tuple[pa.Table, catalog.Rows]:
    """Gives the rows that are still live their assigned splits, and returns those rows too."""
    rows = catalog.live_rows(table, assigned.is_valid())
    return catalog.update(table, rows, pa.table({"split": assigned.take(rows)})), rows


def _keys(table: pa.Table, rows: catalog.Rows, job: Job, *, for_folds: bool = False) -> Sequence[bytes]:
    """Returns a key for each row, which is equal for images that stay together."""
    images, is_grouped = table.select(splits.LINK_COLUMNS).take(rows), not job.options.splits.is_ungrouped
    # No finding looks across folds, and they need not hold as the set grows, so copies always stay together.
    links = splits.links(images, joins_copies=for_folds or is_grouped, joins_variants=is_grouped)
    spans = None if for_folds else splits.span_places(images["path"], job.span_folders)
    return splits.split_keys(list(catalog.cells(table, "sha256", rows)), links, spans)


def _describe_links(table: pa.Table, labels: LabelSummary, options: Options) -> list[str]:
    if options.splits.is_ungrouped:
        return []
    images = table.select(splits.LINK_COLUMNS).take(catalog.live_rows(table))
    links, lines = splits.links(images, joins_copies=True, joins_variants=True), []
    for name, column in links.items():
        sizes = pc.value_counts(column.drop_null()).field("counts").to_numpy()
        if len(sizes := sizes[sizes > (name != "group")]):
            what = {
                "group": f"{count(len(sizes), 'group')}, by {labels.grouping and labels.grouping.origin}",
                "copies": f"{count(len(sizes), 'set')} of copies",
                "variants": f"Roboflow's variants of {count(len(sizes), 'original')}",
            }[name]
            lines.append(f"{what} ({count(int(sizes.sum()), 'image')})")
    return lines


def _refuse_lopsided_groups(
    table: pa.Table, rows: catalog.Rows, names: Sequence[str], labels: LabelSummary, job: Job
) -> None:
    """Refuses splits in which groups that nobody asked for leave a split empty, or train without a class."""
    is_asked = job.options.splits.group_by or (labels.grouping and not labels.grouping.is_automatic)
    assigned = table.select(["split", labels.type.column]).take(rows)
    if is_asked or not labels.type.is_labelled_split(assigned):
        return
    lacks = [
        f"the split {name!r} would be empty" for name in names if name not in catalog.tally(assigned["split"])
    ]
    if TRAIN in names:
        everywhere, in_train = (
            labels.type.class_counts(each, len(labels.class_names))
            for each in (assigned, assigned.filter(pc.equal(assigned["split"], TRAIN)))
        )
        counts = zip(labels.class_names, everywhere, in_train, strict=True)
        lacks += [
            f"train would lack {name!r}"
            for name, n, own in counts
            if n >= splits.TOO_MANY_FOR_CHANCE and not own
        ]
    if not lacks or len(rows) < splits.TOO_MANY_FOR_CHANCE:
        return
    files = len(table["sha256"].take(rows).unique())
    if len(set(_keys(table, rows, job))) <= files // 2:
        raise DataError(
            f"Each of these stays in one split: {'; '.join(_describe_links(table, labels, job.options))}. "
            f"Then {lacks[0]}. Give another --split-seed, or other shares in --split. If "
            "they need not stay together, give --group-by another column, or --group-by none."
        )


def _split_rule(
    table: pa.Table, shares: Mapping[str, Fraction], labels: LabelSummary, seed: int
) -> str | None:
    """Describes how splits were assigned, if the split of every group follows from its id alone."""
    if not labels.grouping:
        return None
    images = table.select(["group", "split"]).take(catalog.live_rows(table)).drop_null()
    pairs = set(zip(*(catalog.column(images, name) for name in images.column_names), strict=True))
    keys = [splits.group_key(group.encode()) for group, _ in pairs]
    own = [list(shares)[each] for each in splits.by_threshold(keys, shares, seed)]
    if own != [split for _, split in pairs] or any(re.match(NUMBERED_GROUP, each) for each, _ in pairs):
        return None
    parts = ",".join(f"{name}={share / sum(shares.values())}" for name, share in shares.items())
    return f"{parts} by {labels.grouping.origin}, with the seed {seed}"


def _stratify(
    table: pa.Table,
    rows: catalog.Rows,
    keys: Sequence[bytes],
    shares: Mapping[str, Fraction],
    labels: LabelSummary,
    job: Job,
) -> dict[bytes, int]:
    """Returns the split of each key, in exact shares of what would be written without any correction.

    Spans are divided one by one, so that a new span moves no image of an old one.
    """
    options = job.options
    table = catalog.update(table, *labels.uncorrected) if labels.uncorrected else table
    table = resolve_copies(table, labels.type, options.splits.dedupe)
    is_counted = table["reason"].take(rows).is_null().to_numpy()
    spans = splits.span_places(table["path"].take(rows), job.span_folders)
    exact: dict[bytes, int] = {}
    for span in np.unique(spans[is_counted]):
        is_own = is_counted & (spans == span)
        strata = labels.type.strata(table.select([labels.type.column]).take(rows[is_own]))
        counted = list(compress(keys, is_own))
        dealt = splits.stratified(counted, strata, shares, options.splits.split_seed)
        exact = dict(zip(counted, dealt, strict=True)) | exact
    return exact


def _shards(table: pa.Table, split: str, sizes: NDArray[np.int64], options: Options) -> list[ShardPlan]:
    rows = catalog.live_rows(table, pc.equal(table["split"], split))
    rows = rows[seeded_order(catalog.cells(table, "path", rows), options.splits.seed)]
    if options.splits.folds:  # A reader then finds a fold by counting.
        rows = rows[np.argsort(table["fold"].take(rows).fill_null(0).to_numpy(), kind="stable")]
    bounds = shard_bounds(sizes[rows], options.records.shard_size)
    return [
        ShardPlan(names.shard_path(split, index, len(bounds), options.records.compression), rows[bound])
        for index, bound in enumerate(bounds)
    ]


def seeded_order(paths: Iterable[str], seed: int) -> NDArray[np.int64]:
    """Returns a shuffle that depends on the paths and the seed, and not on the order they came in."""
    keys = (xxhash.xxh3_64_intdigest(path.encode(), seed) for path in paths)
    return np.argsort(np.fromiter(keys, np.uint64), kind="stable")


def shard_bounds(record_sizes: NDArray[np.int64], limit: int | None) -> list[slice]:
    """Cuts the records into runs. Only a single record may be over the limit."""
    if not len(record_sizes):
        return []
    ends = np.cumsum(record_sizes)
    if limit is None:
        total = int(ends[-1])
        shards = max(min(total // _SMALLEST_SHARD, _ENOUGH_SHARDS), math.ceil(total / _LARGEST_SHARD))
        limit = total // shards + int(record_sizes.max())
    bounds, start = [], 0
    while start < len(ends):
        before = int(ends[start - 1]) if start else 0
        end = max(start + 1, int(np.searchsorted(ends, before + limit, side="right")))
        bounds.append(slice(start, end))
        start = end
    return bounds
