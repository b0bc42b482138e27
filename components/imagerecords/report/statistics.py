"""TFDV's statistics as one page, which loads nothing and runs no script."""

import math
import re
from collections import Counter
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from imagerecords.report import charts
from imagerecords.report.rendering import render_template, short_name
from imagerecords.storage import Location, PathLike
from imagerecords.wording import count

PAGE_FILE = "statistics.html"

_MOST_BARS = 30
# In percent of the chart. A rare value still shows.
_THINNEST, _LOWEST, _GAP = 1.5, 3, 0.6
# A feature goes under the first title whose pattern is in its key.
_GROUPS = {
    "Labels": r"label|target|/class/(?!encoded|format)|/object/",
    "Images": r"^picture/|(height|width|channels)$",
    "Other features": "",
}


class _Bin(NamedTuple):
    """A bar of a histogram, in percent of the chart."""

    start: float
    width: float
    height: float
    title: str


class _SplitValues(NamedTuple):
    name: str
    series: int
    summary: str
    bins: list[_Bin]
    tallest: int


class _FeatureCard(NamedTuple):
    key: str
    splits: list[_SplitValues]
    ticks: list[str]
    """The start, middle and end of the histograms' horizontal axis."""
    bars: list[charts.Bar]
    """The commonest values of a feature of text."""


def render(by_split: Mapping[str, Any], *, source: PathLike | Location | None = None) -> str:
    """Returns a page with a card for each feature in the splits' DatasetFeatureStatisticsLists."""
    features: dict[str, dict[str, Any]] = {}
    for split, statistics in by_split.items():
        for feature in (feature for part in statistics.datasets for feature in part.features):
            features.setdefault("/".join(feature.path.step), {})[split] = feature
    series = {split: min(at, charts.COLOURS - 1) for at, split in enumerate(by_split)}
    groups: dict[str, list[_FeatureCard]] = {title: [] for title in _GROUPS}
    cards = [_card(key, features[key], series) for key in sorted(features)]
    for card in sorted(cards, key=lambda card: not card.ticks):  # Cards of one height share a line.
        groups[next(title for title, keys in _GROUPS.items() if re.search(keys, card.key))].append(card)
    records = [
        (short_name(split), count(max((part.num_examples for part in each.datasets), default=0), "record"))
        for split, each in by_split.items()
    ]
    legend = charts.series_names(list(by_split))
    return render_template(PAGE_FILE, source, groups=groups, records=records, legend=legend)


def _card(key: str, by_split: Mapping[str, Any], series: Mapping[str, int]) -> _FeatureCard:
    ends = [end for each in by_split.values() for b in _buckets(each) for end in (b.low_value, b.high_value)]
    low, high = min(ends, default=0), max(ends, default=0)
    splits = []
    for split, feature in by_split.items():
        buckets = _buckets(feature) if high > low else []  # One value needs no chart.
        tallest = max((bucket.sample_count for bucket in buckets), default=0)
        bins = [_bin(bucket, low, high, tallest) for bucket in buckets if tallest]
        splits.append(_SplitValues(split, series[split], _summarise(feature), bins, round(tallest)))
    ticks = [_number(tick) for tick in (low, (low + high) / 2, high) if high > low]
    return _FeatureCard(key, splits, ticks, _text_bars(by_split, series))


def _summarise(feature: Any) -> str:
    records = count(getattr(feature, feature.WhichOneof("stats")).common_stats.num_non_missing, "record")
    numbers, texts = feature.num_stats, feature.string_stats
    if feature.HasField("num_stats"):
        least, most, mean, median = map(_number, (numbers.min, numbers.max, numbers.mean, numbers.median))
        spread = f"{least} to {most}, mean {mean}, median {median}"
        return f"{records}: {f'always {least}' if numbers.min == numbers.max else spread}"
    if texts.top_values:
        return f"{records}: {count(texts.unique, 'distinct value')}"
    return f"{records}: {texts.avg_length or feature.bytes_stats.avg_num_bytes:,.0f} bytes on average"


def _number(value: float) -> str:
    return f"{value:,.0f}" if 1e3 <= abs(value) < 1e10 else f"{value:.4g}"


def _buckets(feature: Any) -> list[Any]:
    """Returns the buckets of the histogram of equal widths, without any that reach to infinity."""
    even = (each for each in feature.num_stats.histograms if each.type == each.STANDARD)
    return [b for each in even for b in each.buckets if math.isfinite(b.high_value - b.low_value)]


def _bin(bucket: Any, low: float, high: float, tallest: float) -> _Bin:
    left, right = (100 * (end - low) / (high - low) for end in (bucket.low_value, bucket.high_value))
    width = max(right - left - _GAP, _THINNEST)
    height = max(100 * bucket.sample_count / tallest, _LOWEST if round(bucket.sample_count) else 0)
    title = f"{bucket.low_value:g} to {bucket.high_value:g}: {bucket.sample_count:,.0f}"
    return _Bin(round(min(left, 100 - width), 2), round(width, 2), round(height, 2), title)


def _text_bars(by_split: Mapping[str, Any], series: Mapping[str, int]) -> list[charts.Bar]:
    counts: list[Counter[str]] = [Counter() for _ in range(charts.COLOURS)]
    for split, feature in by_split.items():
        for bucket in feature.string_stats.rank_histogram.buckets:
            counts[series[split]][bucket.label] += round(bucket.sample_count)
    labels = [label for label, _ in sum(counts, Counter[str]()).most_common(_MOST_BARS)]
    table = np.array([[each[label] for each in counts] for label in labels])
    return charts.bars(labels, table) if labels else []
