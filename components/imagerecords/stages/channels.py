"""Each channel's mean and standard deviation in each split, from a seeded sample of its images."""

from dataclasses import replace

import numpy as np
import pyarrow as pa

from imagerecords.dataset import catalog
from imagerecords.dataset.manifest import DatasetInfo, SplitInfo
from imagerecords.dataset.stored_images import StoredImages, decoding_cost, records_at
from imagerecords.images.types import Pixels
from imagerecords.stages.cache import Previous
from imagerecords.stages.plan import Plan

# With this many photos, a mean is within about 1% of the range.
_MOST_PER_SPLIT = 256
# All splits share this much decoding, which is about half a second of one core.
_BUDGET = 40 << 20
_LEAST_SIDE = 96
_PIXELS = 4096


def add_channel_statistics(
    info: DatasetInfo, plan: Plan, images: StoredImages, previous: Previous | None
) -> DatasetInfo:
    """Adds them to each split. One whose shards are those of the previous dataset keeps its figures."""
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
