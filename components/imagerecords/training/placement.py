"""Moves a model's boxes and masks back through the resizes that an image went through."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from imagerecords.dataset import catalog
from imagerecords.images.geometry import Geometry, Size
from imagerecords.images.masks import IGNORE
from imagerecords.images.types import Pixels
from imagerecords.options.image import ImageOptions
from imagerecords.serving import ModelFacts

Points = NDArray[np.float64]


def stored_by(table: pa.Table, rows: catalog.Rows, options: ImageOptions) -> Iterator[Geometry]:
    """Yields how each upright source became its stored image. An early catalog knows only the latter."""
    names = ("source_height", "source_width", "height", "width", "orientation", "aspect")
    for *sizes, turn, aspect in zip(*(catalog.cells(table, name, rows) for name in names), strict=True):
        height, width = sizes[:2] if sizes[0] else sizes[2:]
        yield Geometry.plan((height, width), turn or 1, options, aspect or 1).from_upright()


def answered_mask(mask: Pixels, size: Size, facts: ModelFacts, *before: Geometry) -> Pixels:
    """Lays a model's mask on the upright image of this size that it was given, or on that image's source."""
    assert facts.to_input
    stored = Geometry.plan(size, 1, facts.image)
    fit = replace(facts.image, size=facts.to_input.size, resize=facts.to_input.resize)
    return mask_on_source(mask, [*before, stored, Geometry.plan(stored.canvas, 1, fit)])


def mask_on_source(mask: Pixels, steps: Sequence[Geometry]) -> Pixels:
    """Returns the mask of the last step's canvas at the first one's source. What was cropped is IGNORE."""
    places, is_cut = [], []
    for axis in (0, 1):
        centres = np.arange(steps[0].source[axis]) + 0.5
        is_seen = np.ones(len(centres), bool)
        for step in steps:
            scale, shift = _scale_and_shift(step, axis)
            centres = centres * scale + shift
            is_seen &= (centres >= 0) & (centres <= step.canvas[axis])
        side = mask.shape[axis]
        places.append((centres * side / steps[-1].canvas[axis]).astype(np.intp).clip(0, side - 1))
        is_cut.append(~is_seen)
    moved = mask.take(places[0], 0).take(places[1], 1)
    moved[is_cut[0]] = moved[:, is_cut[1]] = IGNORE
    return moved


def boxes_on_source(boxes: Points, step: Geometry) -> Points:
    """Moves xyxy from pixels of the canvas to those of an upright source. What lies on padding is cut off."""
    scales, shifts = np.array([_scale_and_shift(step, axis) for axis in (1, 0, 1, 0)]).T
    return np.asarray(np.clip((boxes - shifts) / scales, 0, step.source[::-1] * 2))


def _scale_and_shift(step: Geometry, axis: int) -> tuple[float, float]:
    scale = step.scaled[axis] / step.crop[axis]
    padding, cropped = (step.canvas[axis] - step.scaled[axis]) // 2, (step.source[axis] - step.crop[axis]) / 2
    return scale, padding - cropped * scale
