"""The feature in which raw records state all their sides at once, such as `shape` or `image/shape`."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from imagerecords.dataset.features import Feature
from imagerecords.dataset.foreign.hints import Answer, Hints
from imagerecords.dataset.foreign.sample import Sample

_MOST_COLOUR_CHANNELS = 4


@dataclass(frozen=True)
class ShapeFeature:
    feature: Feature
    channels_first: bool

    def sides(self, stated: Sequence[Any]) -> tuple[Any, Any, Any]:
        """Returns the height, width and channels, given the feature's values. Two values give no channels."""
        first, second, third = (*stated, None)[:3]
        return (second, third, first) if self.channels_first else (first, second, third)


def shape_keys(sample: Sample, image_key: str) -> list[str]:
    """Returns the keys that are named as a shape, and fit the length of each record's image."""
    if sample.features[image_key].type != "bytes":  # Transform stores a list of numbers.
        return []
    lengths = [len(data) for [data] in sample.rows(image_key)]
    return [
        key
        for key in sample.named(["shape"])
        if (sample.features[key].type, len(sample.rows(key))) == ("int64", len(lengths))
        and sample.features[key].length in (2, 3)
        and all(
            min(row) > 0 and not length % math.prod(row)
            for row, length in zip(sample.rows(key), lengths, strict=True)
        )
    ]


def shape_feature(sample: Sample, image_key: str, hints: Hints) -> ShapeFeature | None:
    """Returns the raw image's shape feature, if there is just one, and asks if its order is in doubt."""
    keys = shape_keys(sample, image_key)
    if len(keys) > 1:  # A mask's shape may fit the image's length too.
        keys = [key for key in keys if key.lower().startswith(("im", "shape"))]
    if len(keys) != 1 or "height" in hints.key or "width" in hints.key:
        return None
    feature, rows = sample.features[keys[0]], sample.rows(keys[0])
    last, first = ShapeFeature(feature, channels_first=False), ShapeFeature(feature, channels_first=True)
    if feature.length == 2:
        return last
    fitting = [order for order in (last, first) if _fits(order, rows, hints)]
    if len(fitting) < 2:
        return (*fitting, last)[0]
    if all(one == two for one, two, _ in rows):
        return last
    if all(two == three for _, two, three in rows):
        return first
    one, _, three = rows[0]
    if min(one, three) <= _MOST_COLOUR_CHANNELS:
        return last if three <= _MOST_COLOUR_CHANNELS else first
    if hints.shape:
        return last
    raise sample.question(
        f"{feature.key!r} is {one}x{rows[0][1]}x{three}, and the channels could come first or last.",
        "Give {} if they come first, or else {}.",
        *(Answer("shape", (None, None, channels)) for channels in (one, three)),
        topic="image",
    )


def _fits(order: ShapeFeature, rows: list[list[int]], hints: Hints) -> bool:
    """Says whether this order gives all records the same channels, and the sides that the caller gave."""
    shapes = [order.sides(row) for row in rows]
    wanted = hints.shape or (None, None, shapes[0][2])
    return all(given in (None, side) for shape in shapes for given, side in zip(wanted, shape, strict=True))
