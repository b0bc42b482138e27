"""Turns polygons and run-length encodings into bitmaps, and back, through pycocotools."""

import warnings
from collections.abc import Sequence
from typing import Any

import numpy as np

from imagerecords import limits
from imagerecords.images.geometry import Box, Size
from imagerecords.images.types import Pixels
from imagerecords.labels.files import Broken
from imagerecords.labels.shapes.model import Object, Point, Polygon, Region, Runs

# pycocotools needs memory for the length of each edge, so corners are kept within this many images.
_FARTHEST = 8


def _coco() -> Any:
    from pycocotools import mask

    return mask


def checked_size(height: float, width: float) -> Size:
    if min(height, width) < 1 or height * width > limits.MASK_PIXELS:
        raise Broken(f"its mask is {width:g}×{height:g}, and may have {limits.MASK_PIXELS:,} pixels")
    return round(height), round(width)


def from_counts(size: Size, counts: str | Sequence[int]) -> Runs:
    """Takes either kind of COCO's run-length encoding. pycocotools trusts that the runs fill the mask."""
    lengths = _run_lengths(counts) if isinstance(counts, str) else counts
    if min(lengths, default=0) < 0 or sum(lengths) != size[0] * size[1]:
        raise Broken(f"the runs of its mask do not add up to {size[1]}×{size[0]} pixels")
    return Runs(size, _coco().frPyObjects({"size": size, "counts": list(lengths)}, *size)["counts"])


def _run_lengths(text: str) -> list[int]:
    lengths: list[int] = []
    value = shift = 0
    for group in (ord(character) - 48 for character in text):
        if not 0 <= group < 64 or shift > 30:
            return [-1]
        value, shift = value | (group & 0x1F) << shift, shift + 5
        if not group & 0x20:
            value -= (1 << shift) if group & 0x10 else 0
            lengths.append(value + lengths[-2] if len(lengths) > 2 else value)
            value = shift = 0
    return lengths


def from_bitmap(bitmap: Pixels, corner: tuple[int, int] | None = None) -> Runs:
    height, width = bitmap.shape
    return Runs((height, width), _coco().encode(np.asfortranarray(bitmap, np.uint8))["counts"], corner)


def box_of(runs: Runs) -> Box:
    left, top, width, height = _coco().toBbox({"size": runs.size, "counts": runs.counts}).tolist()
    down, across = runs.corner or (0, 0)
    return across + left, down + top, across + left + width, down + top + height


def from_pixels(name: str, bitmap: Pixels, corner: tuple[int, int] | None = None) -> Object:
    runs = from_bitmap(bitmap, corner)
    return Object(name, box_of(runs), [runs])


def from_whole_bitmap(name: str, bitmap: Pixels) -> Object:
    """Returns the object in a bitmap that covers the image, with its box in fractions."""
    runs = from_bitmap(bitmap)
    (left, top, right, bottom), (height, width) = box_of(runs), runs.size
    return Object(name, (left / width, top / height, right / width, bottom / height), [runs])


def bitmap(region: Region, size: Size, scale: Point) -> Pixels:
    """Returns 0s and 1s that cover an image of this size. `scale` takes x and y to its pixels."""
    if isinstance(region, Polygon):
        corners = region.points * scale
        corners = corners.clip(-_FARTHEST * max(size), _FARTHEST * max(size))
        return _decoded(_coco().frPyObjects([corners.ravel().tolist()], *size)[0])
    assert isinstance(region, Runs)
    pixels = _decoded({"size": region.size, "counts": region.counts})
    if region.corner is None:
        return pixels
    whole = np.zeros((max(1, round(size[0] / scale[1])), max(1, round(size[1] / scale[0]))), np.uint8)
    top, left = region.corner
    pixels = pixels[max(0, -top) :, max(0, -left) :]
    window = whole[max(0, top) :, max(0, left) :][: pixels.shape[0], : pixels.shape[1]]
    window[:] = pixels[: window.shape[0], : window.shape[1]]
    return whole


def _decoded(runs: dict[str, Any]) -> Pixels:
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", DeprecationWarning)  # It calls NumPy 2 in an older way.
        return np.asarray(_coco().decode(runs))
