"""TFDV's statistics as one page, which loads nothing and runs no script."""

from collections.abc import Iterator, Mapping, Sequence
from html import escape
from typing import Any

from imagerecords.storage import Location, PathLike
from imagerecords.wording import printable

PAGE_FILE = "statistics.html"

_WIDTH, _HEIGHT = 240, 28
_MAX_BARS = 30
_HEAD = """<!doctype html>
<html lang="en"><meta charset="utf-8"><meta name="viewport" content="width=device-width">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">
<title>Statistics</title>
<style>
body { font: 15px system-ui, sans-serif; margin: 2rem; }
table { border-collapse: collapse; }
th, td { border-bottom: 1px solid #ddd; padding: .3rem 1.2rem .3rem 0; text-align: left; }
svg { display: block; fill: #3b6ea5; background: #f3f5f8; }
</style>
<h1>Statistics</h1>
<p>A feature's charts share their horizontal axis, so that its splits can be compared.
Point at a bar for its count.
<table><tr><th>Feature<th>Split<th>Records<th>Values<th>Distribution"""

# A bar is its left and right ends as shares of the axis, its count, and its name.
_Bar = tuple[float, float, float, str]


def render(by_split: Mapping[str, Any], *, source: PathLike | Location = "") -> str:
    """Returns a table with a row for each feature in each split's DatasetFeatureStatisticsList."""
    features: dict[str, dict[str, Any]] = {}
    for split, statistics in by_split.items():
        for feature in (feature for part in statistics.datasets for feature in part.features):
            features.setdefault("/".join(feature.path.step), {})[split] = feature
    rows = [row for name in sorted(features) for row in _rows(name, features[name])]
    return "\n".join([_HEAD, *rows, "</table>", ""])


def _rows(name: str, by_split: Mapping[str, Any]) -> Iterator[str]:
    for split, feature in by_split.items():
        records = getattr(feature, feature.WhichOneof("stats")).common_stats.num_non_missing
        cells = "".join(f"<td>{_safe(cell)}" for cell in (name, split, f"{records:,}", _values(feature)))
        bars = _number_bars if feature.HasField("num_stats") else _text_bars
        yield f"<tr>{cells}<td>{_chart(list(bars(feature, list(by_split.values()))))}"


def _values(feature: Any) -> str:
    if feature.HasField("num_stats"):
        numbers = feature.num_stats
        return f"{numbers.min:g} to {numbers.max:g}, mean {numbers.mean:.4g}, median {numbers.median:g}"
    texts = feature.string_stats
    if not texts.top_values:
        return f"{texts.avg_length or feature.bytes_stats.avg_num_bytes:,.0f} bytes on average"
    commonest = ", ".join(f"{each.value!r} ({each.frequency:,.0f})" for each in texts.top_values[:5])
    return f"{texts.unique:,} distinct: {commonest}"


def _number_bars(feature: Any, in_all_splits: Sequence[Any]) -> Iterator[_Bar]:
    ends = [end for each in in_all_splits for b in _buckets(each) for end in (b.low_value, b.high_value)]
    low = min(ends, default=0)
    extent = max(ends, default=0) - low
    for bucket in _buckets(feature):
        start, end = bucket.low_value, bucket.high_value
        left, right = ((start - low) / extent, (end - low) / extent) if extent else (0, 1)
        yield left, right, bucket.sample_count, f"{start:g} to {end:g}"


def _buckets(feature: Any) -> list[Any]:
    """Returns the buckets of the histogram of equal widths, without any that reach to infinity."""
    even = (each for each in feature.num_stats.histograms if each.type == each.STANDARD)
    return [b for each in even for b in each.buckets if b.high_value - b.low_value < float("inf")]


def _text_bars(feature: Any, in_all_splits: Sequence[Any]) -> Iterator[_Bar]:
    ranked = (bucket.label for each in in_all_splits for bucket in each.string_stats.rank_histogram.buckets)
    labels = list(dict.fromkeys(ranked))[:_MAX_BARS]
    counts = {bucket.label: bucket.sample_count for bucket in feature.string_stats.rank_histogram.buckets}
    for place, label in enumerate(labels):
        yield place / len(labels), (place + 1) / len(labels), counts.get(label, 0), label


def _chart(bars: Sequence[_Bar]) -> str:
    tallest = max((count for _, _, count, _ in bars), default=0)
    if not tallest:
        return ""
    shapes = []
    for left, right, count, name in bars:
        width, height = max((right - left) * _WIDTH - 1, 2), count / tallest * _HEIGHT
        shapes.append(
            f'<rect x="{min(left * _WIDTH, _WIDTH - width):.1f}" y="{_HEIGHT - height:.1f}" '
            f'width="{width:.1f}" height="{height:.1f}"><title>{_safe(name)}: {count:,.0f}</title></rect>'
        )
    return f'<svg width="{_WIDTH}" height="{_HEIGHT}" role="img">{"".join(shapes)}</svg>'


def _safe(text: str) -> str:
    return escape(printable(text))
