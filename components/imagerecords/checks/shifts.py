"""Measures images, and tells whether they have shifted: by much, and by more than chance.

docs/drift.md defines each measure.
"""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Annotated, NamedTuple

import msgspec
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray
from PIL import Image

from imagerecords.checks.model import Figure
from imagerecords.dataset import catalog
from imagerecords.dataset.stored_images import StoredImages, records_at

# Two samples of this size show a shift of a seventh of the images.
_DECODED = 500
# Focus is judged at about the size at which models see images.
_SIDE = 256
_COLOUR_PIXELS = 8192
_CHANNELS = ("red", "green", "blue")
_SAMPLED = (
    *("sharpness", "colourfulness", "warmth", "tint"),
    *(f"{channel}_{figure}" for figure in ("mean", "std") for channel in _CHANNELS),
)


def measure(table: pa.Table, rows: catalog.Rows, images: StoredImages) -> pa.Table:
    """Measures these shuffled rows. Focus and colour take decoding, so past a sample they are null."""
    known = table.select(["brightness", "shadows", "highlights", "source_height", "source_width"]).take(rows)
    brightness, shadows, highlights, height, width = (each.cast(pa.float32()) for each in known.columns)
    sampled = np.full((len(rows), len(_SAMPLED)), np.nan, np.float32)
    for place, found in enumerate(images.map_images(_of_pixels, records_at(table, rows[:_DECODED]), _SIDE)):
        sampled[place] = found or np.nan
    return pa.table(
        {
            "brightness": brightness,
            "contrast": pc.subtract(highlights, shadows),
            **{
                name: pa.array(each, from_pandas=True) for name, each in zip(_SAMPLED, sampled.T, strict=True)
            },
            "source_height": height,
            "source_width": width,
            "source_size": pc.sqrt(pc.multiply(height, width)),
            "aspect_ratio": pc.divide(width, height),
            "source_format": table["source_format"].take(rows).cast(pa.string()),
        }
    )


def _of_pixels(image: Image.Image) -> list[float]:
    step = max(1, int((image.width * image.height / _COLOUR_PIXELS) ** 0.5))
    planes = np.ascontiguousarray(np.asarray(image)[::step, ::step].reshape(-1, 3).T, np.float32)
    red, green, blue = planes
    # This is the colourfulness of Hasler and Süsstrunk.
    opposed = np.array([red - green, (red + green) / 2 - blue])
    colourfulness = np.linalg.norm(opposed.std(axis=1)) + 0.3 * np.linalg.norm(opposed.mean(axis=1))
    means = planes.mean(axis=1)
    casts = means[0] - means[2], means[1] - (means[0] + means[2]) / 2
    return [_sharpness(image), float(colourfulness), *casts, *means, *planes.std(axis=1)]


def _sharpness(image: Image.Image) -> float:
    """Returns the Laplacian's spread as a percentage of the image's, so that exposure does not count."""
    scale = min(1, _SIDE / min(image.size))
    size = round(image.width * scale), round(image.height * scale)
    grey = np.asarray(image.convert("L").resize(size, Image.Resampling.BILINEAR), np.float32)
    if min(grey.shape) < 3 or not (spread := grey.std()):
        return 0
    around = grey[:-2, 1:-1] + grey[2:, 1:-1] + grey[1:-1, :-2] + grey[1:-1, 2:]
    return float(100 * (around - 4 * grey[1:-1, 1:-1]).std() / spread)


_QUANTILES = 50
LARGE = 0.2
"""A shift is large if it takes at least this share of the images."""
# One clean batch in a thousand is stopped by mistake, by any of the measures or the format.
_RISK = 0.001 / 9
_Quantile = Annotated[float, msgspec.Meta(ge=-1e9, le=1e9)]


@dataclass(frozen=True)
class Distribution:
    count: Annotated[int, msgspec.Meta(ge=1, le=2**63 - 1)]
    quantiles: Annotated[list[_Quantile], msgspec.Meta(min_length=_QUANTILES, max_length=_QUANTILES)]
    """The middle value of each fiftieth of the images."""


class _Measure(NamedTuple):
    title: str
    lower: str
    higher: str
    levels: float = 0
    factor: float = 1
    """A value has changed noticeably if it exceeds another times `factor`, plus `levels`."""


MEASURES = {
    "brightness": _Measure("brightness", "darker", "brighter", levels=10),
    "contrast": _Measure("contrast", "flatter", "harsher", levels=15),
    "sharpness": _Measure("sharpness", "blurrier", "sharper or noisier", levels=1, factor=1.25),
    "colourfulness": _Measure("colourfulness", "greyer", "more colourful", levels=8),
    "warmth": _Measure("red less blue", "bluer", "redder", levels=5),
    "tint": _Measure("green less the others", "pinker", "greener", levels=5),
    "source_size": _Measure("side in pixels", "smaller", "larger", factor=1.25),
    "aspect_ratio": _Measure("width over height", "taller", "wider", factor=1.25),
}
# Where only some images have moved, the median may not have.
_PLACES = {
    "median": 25,
    "lower quartile of": 12,
    "upper quartile of": 37,
    "lowest tenth of": 4,
    "top tenth of": 45,
}


def distributions(measured: pa.Table) -> dict[str, Distribution]:
    found = {}
    for name in MEASURES:
        if len(values := np.sort(measured[name].drop_null().to_numpy())):
            middles = values[(2 * np.arange(_QUANTILES) + 1) * len(values) // (2 * _QUANTILES)]
            found[name] = Distribution(len(values), [round(float(each), 2) for each in middles])
    return found


class Shift(NamedTuple):
    figure: Figure
    words: str


def measure_shifts(before: Mapping[str, Distribution], after: Mapping[str, Distribution]) -> list[Shift]:
    """Returns how far each measure has moved, in the direction in which it has moved most."""
    return [
        max(
            _both_ways(name, before[name], after[name]),
            key=lambda way: (way.figure.is_over, way.figure.value),
        )
        for name in MEASURES
        if name in before and name in after
    ]


def describe_shifts(shifts: Sequence[Shift]) -> list[str]:
    """Describes the shifts that are over their limits."""
    found = {figure.measure: words for figure, words in shifts if figure.is_over}
    # Whatever takes the light or the colour out of an image also takes its cast.
    explained = ("warmth", "tint") if found.keys() & {"brightness", "colourfulness"} else ()
    return [words for name, words in found.items() if name not in explained]


def measure_format_shift(before: Mapping[str, int], after: Mapping[str, int]) -> list[Shift]:
    sizes = sum(before.values()), sum(after.values())
    if not all(sizes):
        return []
    shares = {name: (before.get(name, 0) / sizes[0], after.get(name, 0) / sizes[1]) for name in after}
    name, (was, now) = max(shares.items(), key=lambda each: each[1][1] - each[1][0])
    figure = Figure.share("pictures", now - was, min(1, max(LARGE, by_chance(*sizes))), "source_format")
    return [Shift(figure, f"in another format: {name.upper()} from {was:.0%} to {now:.0%}")]


def by_chance(one: int, other: int) -> float:
    """Returns the Kolmogorov-Smirnov distance that two samples of these sizes seldom reach by chance."""
    return math.sqrt(-math.log(_RISK / 2) / 2 * (1 / one + 1 / other))


def _both_ways(name: str, before: Distribution, after: Distribution) -> Iterator[Shift]:
    measure, was, now = MEASURES[name], np.sort(before.quantiles), np.sort(after.quantiles)
    medians = [float(side[_PLACES["median"]]) for side in (was, now)]
    for word, low, high in ((measure.lower, now, was), (measure.higher, was, now)):
        noticeably = low * measure.factor + measure.levels
        moved = _distance(noticeably, high)
        # Images that have moved only a little also count against chance.
        chance = by_chance(before.count, after.count) - (_distance(low, high) - moved)
        figure = Figure.share("pictures", moved, min(1, max(LARGE - 1 / _QUANTILES, chance)), name)
        gaps = {place: high[at] - noticeably[at] for place, at in _PLACES.items()}
        where = "median" if gaps["median"] > 0 else max(gaps, key=gaps.__getitem__)
        ends = " to ".join(_figure(side[_PLACES[where]], measure) for side in (was, now))
        yield Shift(replace(figure, medians=medians), f"{word}: {where} {measure.title} {ends}")


def _distance(low: NDArray[np.float64], high: NDArray[np.float64]) -> float:
    """Returns by how much the share of `low` that is at or under some value can exceed that of `high`."""
    return float(
        (np.searchsorted(low, low, "right") - np.searchsorted(high, low, "right")).max() / _QUANTILES
    )


def _figure(value: float, measure: _Measure) -> str:
    return f"{value:.2f}" if abs(value) < 10 and not measure.levels else f"{round(value):,}"
