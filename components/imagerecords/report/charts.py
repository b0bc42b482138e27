"""The data report's charts of classes, targets, boxes, masks, splits and sizes, divided by split."""

import math
from collections.abc import Callable, Sequence
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from imagerecords.checks.audit import Audit
from imagerecords.dataset import catalog
from imagerecords.dataset.features import EDGES
from imagerecords.labels import types
from imagerecords.labels.types import LABEL_TYPES
from imagerecords.report.rendering import short_name
from imagerecords.wording import count

COLOURS = 6  # report.css has this many for series.
_THINNEST = 0.6  # At this width in percent, one image among a million still shows.
_LARGEST_CLASSES, _SMALLEST_CLASSES = 14, 6
_SPLITS = 12
_BINS = 10
_EXACT_SIZES = 6
# COCO calls an object small below 32, and large from 96.
_SIDES = (0, 4, 8, 16, 32, 96, 256)
_CROWDS = (0, 1, 2, 3, 5, 10, 20, 50, 100)
MAP_SIDE = 16


class WrittenImages:
    """The images that are in the dataset, as arrays to count and to choose from.

    Each split is a series, with a colour of its own. Where colours run out, the last splits share one.
    """

    def __init__(self, audit: Audit) -> None:
        self.info, self.catalog = audit.info, audit.catalog
        names = list(audit.info.splits)
        self.rows = catalog.live_rows(audit.catalog)
        places = pc.index_in(audit.catalog["split"], value_set=pa.array(names, pa.string()))
        self.splits: NDArray[np.int32] = pc.fill_null(places, 0).to_numpy()[self.rows]
        self.series = np.minimum(self.splits, COLOURS - 1)
        self.series_names = series_names(names)
        by_split = [split.class_counts for split in audit.info.splits.values()]
        shape = len(names), len(audit.info.class_names)
        self.class_counts = np.array(by_split, np.int64).reshape(shape).T  # A row is a class.

    def numbers(self, column: str) -> NDArray[np.float64]:
        """Returns a column of the catalog, with NaN for null."""
        return np.asarray(self.catalog[column].to_numpy()[self.rows], np.float64)

    def items(self, column: str) -> tuple[NDArray[np.int64], NDArray[Any]]:
        """Returns the values in a column of lists, after the place among `rows` that each comes from."""
        lists = self.catalog[column].take(self.rows)
        lengths = pc.fill_null(pc.list_value_length(lists), 0).to_numpy()
        return np.repeat(np.arange(len(self.rows)), lengths), pc.list_flatten(lists).to_numpy()

    def tally(
        self, bins: NDArray[Any], size: int, owners: NDArray[Any], weights: NDArray[Any] | None = None
    ) -> NDArray[np.int64]:
        """Counts things by bin and series. `owners` picks the image of each from among `rows`."""
        width = len(self.series_names)
        counts = np.bincount(bins * width + self.series[owners], weights, size * width)
        return counts.astype(np.int64).reshape(size, width)


def series_names(splits: list[str]) -> list[str]:
    rest = [f"{len(splits) - COLOURS + 1:,} other splits"]
    return splits if len(splits) <= COLOURS else splits[: COLOURS - 1] + rest


class Bar(NamedTuple):
    label: str
    total: int
    segments: list[tuple[int, int, str, str]]
    """Each is a series, its number, and its start and width in percent."""


class Chart(NamedTuple):
    id: str
    title: str
    note: str
    bars: list[Bar]
    gap_before: int | None = None
    """The index of the first bar after those that were left out."""

    @property
    def height(self) -> int:
        return len(self.bars)


def bars(labels: Sequence[str], counts: NDArray[Any]) -> list[Bar]:
    """Lays out a bar for each label. `counts` has a row for each label, and a column for each series."""
    shares = 100 * counts / max(1, counts.sum(axis=1).max(initial=0))
    widths = np.where(counts > 0, np.maximum(shares, _THINNEST), 0)
    widths *= 100 / max(100, widths.sum(axis=1).max(initial=0))
    starts = widths.cumsum(axis=1) - widths
    laid_out = []
    for label, numbers, start, width in zip(labels, counts.tolist(), starts, widths, strict=True):
        segments = [(at, n, f"{start[at]:.2f}%", f"{width[at]:.2f}%") for at, n in enumerate(numbers) if n]
        laid_out.append(Bar(label, sum(numbers), segments))
    return laid_out


def all_charts(written: WrittenImages, *, has_splits: bool) -> list[Chart]:
    """Returns the charts that have something to show."""
    of_labels = LABEL_CHARTS[type(LABEL_TYPES[written.info.task])](written)
    charts = (*of_labels, _split_chart(written) if has_splits else None, _size_chart(written))
    return [chart for chart in charts if chart and chart.bars]


def _class_chart(written: WrittenImages, remark: str = "") -> Chart | None:
    names, by_split = written.info.class_names, written.class_counts
    if not names or not by_split.size:
        return None
    counts = np.add.reduceat(by_split, np.arange(len(written.series_names)), axis=1)
    totals = counts.sum(axis=1)
    order = np.argsort(-totals, kind="stable")
    unit = LABEL_TYPES[written.info.task].unit
    note = f"{unit.capitalize()}s per class, from {totals.min():,} to {totals.max():,}."
    if totals.min() == totals.max():
        note = f"{count(int(totals[0]), unit)} per class."
    note += remark
    gap = None
    if (hidden := len(names) - _LARGEST_CLASSES - _SMALLEST_CLASSES) > 0:
        order, gap = np.concatenate([order[:_LARGEST_CLASSES], order[-_SMALLEST_CLASSES:]]), _LARGEST_CLASSES
        note += f" Not shown: {count(hidden, 'class', 'classes')} between the largest and the smallest."
    return Chart("classes", "Classes", note, bars([names[at] for at in order], counts[order]), gap)


def _split_chart(written: WrittenImages) -> Chart:
    splits = list(written.info.splits.items())
    has_labels = any(split.labelled for _, split in splits)
    labels, counts = [], np.zeros((min(len(splits), _SPLITS), len(written.series_names)), np.int64)
    for place, (name, split) in enumerate(splits[:_SPLITS]):
        lacks_labels = has_labels and split.num_examples and not split.labelled
        labels.append(f"{short_name(name)} (unlabelled)" if lacks_labels else name)
        counts[place, min(place, COLOURS - 1)] = split.num_examples
    note = "Images per split."
    if len(splits) > _SPLITS:
        note += f" Not shown: {count(len(splits) - _SPLITS, 'more split')}."
    return Chart("splits", "Splits", note, bars(labels, counts))


def _size_chart(written: WrittenImages) -> Chart | None:
    both = written.numbers("source_width"), written.numbers("source_height")
    known = (both[0] > 0) & (both[1] > 0)
    if not known.any():
        return None
    widths, heights = (sides[known].astype(np.int64) for sides in both)
    sizes = widths << 32 | heights
    distinct = np.unique(sizes)
    if len(distinct) <= _EXACT_SIZES:
        labels = [f"{size >> 32:,} × {size & 0xFFFFFFFF:,}" for size in distinct.tolist()]
        note, bins = "Width × height in pixels.", np.searchsorted(distinct, sizes)
    else:
        sides = np.minimum(widths, heights)
        edges = _side_edges(int(sides.min()), int(sides.max()))
        labels = [f"{low:,} to {high - 1:,}" for low, high in pairwise(edges)]
        note = f"The shorter side in pixels, from {sides.min():,} to {sides.max():,}."
        bins = np.searchsorted(edges, sides, side="right") - 1
    return Chart("sizes", "Source sizes", note, bars(labels, written.tally(bins, len(labels), known)))


def _side_edges(least: int, most: int) -> list[int]:
    """Returns powers of two, and the points midway between them if there is room."""
    powers = [1 << power for power in range(least.bit_length() - 1, most.bit_length() + 1)]
    edges = sorted({*powers, *(power * 3 // 2 for power in powers if len(powers) <= 4)})
    first, last = np.searchsorted(edges, [least, most], side="right")
    return edges[first - 1 : last + 1]


def _target_chart(written: WrittenImages) -> Chart | None:
    targets = written.numbers("target")
    known = np.isfinite(targets)
    if not known.any():
        return None
    targets = targets[known]
    distinct = np.unique(targets)
    if len(distinct) <= _BINS:
        labels, bins = [f"{value:,.12g}" for value in distinct], np.searchsorted(distinct, targets)
    else:
        edges = _round_edges(distinct[0], distinct[-1])
        labels = [f"{low:,.12g} to {high:,.12g}" for low, high in pairwise(edges)]
        bins = np.searchsorted(edges[1:-1], targets, side="right")
    note = f"Images by target, from {distinct[0]:,.7g} to {distinct[-1]:,.7g}."
    return Chart("targets", "Targets", note, bars(labels, written.tally(bins, len(labels), known)))


def _round_edges(least: float, most: float) -> list[float]:
    """Returns edges that are multiples of 1, 2 or 5 times a power of ten."""
    rough = max(most / _BINS - least / _BINS, 1e-10 * abs(most), 1e-300)
    power = 10.0 ** math.floor(math.log10(rough))
    step = next(factor * power for factor in (1, 2, 5, 10) if factor * power >= rough)
    first = math.floor(least / step)
    return [float(f"{at * step:.12g}") for at in range(first, max(math.ceil(most / step), first + 1) + 1)]


def _object_charts(written: WrittenImages) -> list[Chart | None]:
    owners, left, top, right, bottom = _boxes(written)
    areas = (right - left) * (bottom - top) * (written.numbers("width") * written.numbers("height"))[owners]
    labelled = np.array([split.labelled for split in written.info.splits.values()], bool)[written.splits]
    crowds = np.bincount(owners, minlength=len(written.rows))[labelled]
    by_size = _histogram(np.sqrt(areas), _SIDES, owners, written)
    by_number = _histogram(crowds, _CROWDS, labelled, written)
    note = "The side of a square of the box's area, in stored pixels."
    return [
        _class_chart(written),
        Chart("object-sizes", "Object sizes", note, by_size),
        Chart("crowds", "Objects in an image", "Images by their number of objects.", by_number),
    ]


def _histogram(
    values: NDArray[Any], starts: Sequence[int], owners: NDArray[Any], written: WrittenImages
) -> list[Bar]:
    """Counts values in the ranges that begin at `starts`, without the empty ones at either end."""
    if not len(values):
        return []
    labels = [str(low) if high == low + 1 else f"{low} to {high - 1}" for low, high in pairwise(starts)]
    bins = np.searchsorted(starts, values, side="right") - 1
    counts = written.tally(bins, len(starts), owners)
    return bars([*labels, f"{starts[-1]} and more"], counts)[bins.min() : bins.max() + 1]


def _mask_charts(written: WrittenImages) -> list[Chart | None]:
    names, (owners, pixels) = written.info.class_names, written.items("mask_pixels")
    ids = np.arange(len(owners)) - np.searchsorted(owners, owners)
    counts = written.tally(ids, len(names), owners, pixels)
    largest = np.argsort(-counts.sum(axis=1), kind="stable")[:20]
    which = f", for the {len(largest)} largest" if len(largest) < len(names) else ""
    by_class = bars([names[at] for at in largest], counts[largest])
    return [
        _class_chart(written, " An image counts for each class in its mask."),
        Chart("pixels", "Pixels", f"Stored pixels per class{which}.", by_class),
    ]


def position_map(written: WrittenImages) -> list[tuple[int, int, int, str]]:
    """Returns the column, row, count and opacity of each cell that holds the middle of a box."""
    _, left, top, right, bottom = _boxes(written)
    counts = np.histogram2d((left + right) / 2, (top + bottom) / 2, MAP_SIDE, [(0, 1), (0, 1)])[0]
    cells = np.argwhere(counts).tolist()
    return [(x, y, int(counts[x, y]), f"{counts[x, y] / counts.max():.2f}") for x, y in cells]


def _boxes(written: WrittenImages) -> list[NDArray[Any]]:
    """Returns each object's image, as its place among the written ones, and then its four edges."""
    owners, edges = zip(*map(written.items, EDGES), strict=True)
    return [owners[0], *edges]


LABEL_CHARTS: dict[type[types.LabelType], Callable[[WrittenImages], Sequence[Chart | None]]] = {
    types.SingleClass: lambda written: [_class_chart(written)],
    types.MultiLabel: lambda written: [_class_chart(written, " An image counts for each of its classes.")],
    types.Target: lambda written: [_target_chart(written)],
    types.NoLabel: lambda written: [],
    types.Boxes: _object_charts,
    types.Instances: _object_charts,
    types.Segmentation: _mask_charts,
}
