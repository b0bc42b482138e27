"""Describes what the stages have made, for the manifest."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from imagerecords.dataset import catalog
from imagerecords.dataset.manifest import DatasetInfo, FoldInfo, ImageInfo, ShardInfo, SplitInfo, Summary
from imagerecords.dataset.stored_images import StoredImages, decoding_cost, records_at
from imagerecords.images.types import WARNINGS, Note, Pixels, numbered_bands
from imagerecords.labels.files import stored_options
from imagerecords.labels.read import LabelSummary
from imagerecords.options.image import ImageOptions
from imagerecords.options.split_names import EVAL, TRAIN
from imagerecords.reasons import Reason, Status
from imagerecords.stages.cache import Previous
from imagerecords.stages.groups import hide_ids
from imagerecords.stages.job import Job
from imagerecords.stages.plan import Plan
from imagerecords.stages.rejects import name_rejects
from imagerecords.stages.write import WrittenShard
from imagerecords.version import __version__
from imagerecords.wording import count, some

# With this many photos, a mean is within about 1% of the range.
_MOST_PER_SPLIT = 256
# All splits share this much decoding, which is about half a second of one core.
_BUDGET = 40 << 20
_LEAST_SIDE = 96
_PIXELS = 4096


def describe(
    plan: Plan, shards: Sequence[WrittenShard], labels: LabelSummary, job: Job
) -> tuple[DatasetInfo, pa.Table]:
    """Returns the manifest, and the catalog but for its places in the shards. A check has no shards."""
    options, table = job.options, catalog.with_status(plan.catalog)
    infos = {each.info.path: each.info for each in shards}
    splits = {}
    for split, planned in plan.shards.items():
        own = [infos[each.path] for each in planned if shards]
        splits[split] = _split_info(table, split, own, labels, options.splits.folds)
    info = DatasetInfo(
        written_by=f"imagerecords {__version__}",
        task=labels.type.task,
        class_names=labels.class_names,
        image=image_info(table, job),
        compression=options.records.compression,
        label_encoding=options.records.label_encoding,
        features=plan.layout.features,
        splits=splits,
        options=stored_options(options, job.inputs),
        summary=_summary(table, labels, plan, options.image),
        split_rule=plan.split_rule,
        inputs=job.input_folders or list(job.spans),
    )
    return info, hide_ids(table, labels.grouping, job.decoder)


def _split_info(
    table: pa.Table, split: str, shards: list[ShardInfo], labels: LabelSummary, folds: int | None
) -> SplitInfo:
    kind = labels.type
    is_own = pc.and_(table["reason"].is_null(), pc.equal(table["split"], split))
    rows = table.select([kind.column, "fold"]).filter(is_own)

    def class_counts(part: pa.Table) -> list[int]:
        return kind.class_counts(part, len(labels.class_names))

    parts = [
        rows.filter(pc.equal(rows["fold"], fold)) for fold in range(folds or 0) if split in (TRAIN, EVAL)
    ]
    return SplitInfo(
        num_examples=len(rows),
        labelled=kind.is_labelled_split(rows),
        class_counts=class_counts(rows),
        shards=shards,
        folds=[FoldInfo(num_examples=len(each), class_counts=class_counts(each)) for each in parts] or None,
    )


def image_info(table: pa.Table, job: Job) -> ImageInfo:
    def shared(name: str) -> int | None:
        values = table[name].filter(table["reason"].is_null()).unique()
        return int(values[0].as_py()) if len(values) == 1 else None

    channels, dtype, value_range, alpha = job.decoder.stored_values(job.options.image)
    bands = None
    if job.options.image.keeps_values:
        kept = table.select(["dtype", "bands"]).take(catalog.live_rows(table))
        names, dtype, alpha = set(catalog.column(kept, "bands")), kept["dtype"][0].as_py(), False
        bands = list(names.pop() if len(names) == 1 else numbered_bands(len(names.pop())))
        channels, value_range = len(bands), list(job.decoder.kept_range or ()) or None
    return ImageInfo(
        encoding=job.options.image.encoding,
        height=shared("height"),
        width=shared("width"),
        channels=channels,
        dtype=dtype,
        value_range=value_range,
        alpha=alpha,
        bands=bands,
    )


def _summary(table: pa.Table, labels: LabelSummary, plan: Plan, image: ImageOptions) -> Summary:
    reasons = catalog.tally(table["reason"])
    rejected = {reason: n for reason, n in reasons.items() if Reason(reason).status is Status.REJECTED}
    warnings = labels.warnings + plan.warnings + _image_warnings(table, image)
    if rejected:
        warnings.append(f"Rejected {count(sum(rejected.values()), 'file')}:\n{name_rejects(table)}")
    return Summary(
        reading=labels.description,
        written=table["reason"].null_count,
        rejected=rejected,
        ignored={reason: n for reason, n in reasons.items() if reason not in rejected},
        notes=catalog.tally(pc.list_flatten(table["notes"].filter(table["reason"].is_null()))),
        warnings=warnings,
        grouped=plan.grouped,
    )


def _image_warnings(table: pa.Table, image: ImageOptions) -> list[str]:
    settled = {Note.VALUES_STRETCHED: image.deep_window, Note.ALPHA_IN_DOUBT: image.background}
    found = (
        (warning, table["path"].take(catalog.noted_rows(table, note)))
        for note, warning in WARNINGS.items()
        if not settled.get(note)
    )
    return [
        warning.format(files=f"{count(len(files), 'image')} ({some(files.to_pylist(), 3)})")
        for warning, files in found
        if len(files)
    ]


def add_channel_statistics(
    info: DatasetInfo, plan: Plan, images: StoredImages, previous: Previous | None
) -> DatasetInfo:
    """Adds each channel's mean and standard deviation, from a sample. An unchanged split keeps its own."""
    earlier = previous.info.splits if previous else {}
    splits = dict(info.splits)
    for name, split in info.splits.items():
        if (old := earlier.get(name)) and old.channel_means and old.shards == split.shards:
            splits[name] = replace(split, channel_means=old.channel_means, channel_stds=old.channel_stds)
        elif split.num_examples:
            # Records are in a seeded, random order, so the first are a fair sample.
            first = np.concatenate([shard.rows[:_MOST_PER_SPLIT] for shard in plan.shards[name]])
            share = (split.num_examples / info.summary.written + 1 / len(splits)) / 2
            sample = _sample_within(share * _BUDGET, plan.catalog, first[:_MOST_PER_SPLIT])
            splits[name] = _measure(split, sample, images)
    return replace(info, splits=splits)


def _sample_within(budget: float, table: pa.Table, rows: catalog.Rows) -> pa.Table:
    """Returns as many records as the budget pays for. A split gets one, unless that is over all of it."""
    records = records_at(table, rows)
    costs = np.cumsum([decoding_cost(entry) for entry in records.to_pylist()])
    return records[: max(int(np.searchsorted(costs, budget)), int(costs[0] <= _BUDGET))]


def _measure(split: SplitInfo, sample: pa.Table, images: StoredImages) -> SplitInfo:
    moments = [each for each in images.map_values(_moments, sample, _LEAST_SIDE) if each is not None]
    if not moments:
        return split
    means, variances = np.stack(moments, axis=1)
    mean, variance = _finite_moments(means.T)
    spreads = np.sqrt(_finite_moments(variances.T)[0] + variance)
    return replace(split, channel_means=_round(mean), channel_stds=_round(spreads))


def _moments(values: Pixels) -> Pixels:
    """Returns each channel's mean and variance. Every image weighs the same, as it does once resized."""
    step = max(1, int((values.shape[0] * values.shape[1] / _PIXELS) ** 0.5))
    some = values[::step, ::step].reshape(-1, values.shape[2]).T
    return _finite_moments(np.ascontiguousarray(np.abs(some) if some.dtype.kind == "c" else some, np.float64))


def _finite_moments(lines: Pixels) -> Pixels:
    """Returns each line's mean and variance, passing over gaps such as NaN. A line of only gaps gets NaN."""
    is_finite = np.isfinite(lines)
    counts = is_finite.sum(axis=1)
    with np.errstate(all="ignore"):
        means = lines.sum(axis=1, where=is_finite) / counts
        return np.array([means, np.square(lines - means[:, None]).sum(axis=1, where=is_finite) / counts])


def _round(values: Pixels) -> list[float]:
    return [float(f"{value:.5g}") for value in np.where(np.isfinite(values), values, 0)]
