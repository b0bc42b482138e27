"""Turns polygons and run-length encodings into bitmaps, and back, through pycocotools."""

import math
import warnings
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from imagerecords import limits
from imagerecords.images.geometry import Box, Geometry, Size
from imagerecords.images.types import Pixels
from imagerecords.labels.files import Broken
from imagerecords.labels.shapes.model import Object, Point, Polygon, Region, Runs

# pycocotools needs memory for the length of each edge, so corners are kept within this many images.
_FARTHEST = 8
# Where a mask shrinks this much, looking up its stored pixels is quicker than filling all of the source's.
_SHRINKAGE_TO_SAMPLE = 4


def _coco() -> Any:
    from pycocotools import mask

    return mask


def checked_size(height: float, width: float) -> Size:
    if min(height, width) < 1 or height * width > limits.MASK_PIXELS:
        raise Broken(f"its mask is {width:g}×{height:g}, and may have {limits.MASK_PIXELS:,} pixels")
    return round(height), round(width)


def from_counts(size: Size, counts: str | Sequence[int]) -> Runs:
    """Takes either kind of COCO's run-length encoding. pycocotools trusts that the runs fill the mask."""
    lengths = _run_lengths(counts.encode(errors="replace")).tolist() if isinstance(counts, str) else counts
    if min(lengths, default=0) < 0 or sum(lengths) != size[0] * size[1]:
        raise Broken(f"the runs of its mask do not add up to {size[1]}×{size[0]} pixels")
    return Runs(size, _coco().frPyObjects({"size": size, "counts": list(lengths)}, *size)["counts"])


def _run_lengths(counts: bytes) -> NDArray[np.int64]:
    """Unpacks COCO's text, in which a number is groups of five bits, added to the number before the last."""
    groups = np.frombuffer(counts, np.uint8).astype(np.int64) - 48
    ends = np.flatnonzero(groups & 0x20 == 0)
    sizes = np.diff(ends, prepend=-1)
    if not len(ends) or groups.min() < 0 or groups.max() > 63 or sizes.max() > 7:
        return np.array([-1])
    starts = ends - sizes + 1
    shifts = 5 * (np.arange(ends[-1] + 1) - starts.repeat(sizes))
    lengths: NDArray[np.int64] = np.add.reduceat((groups[: len(shifts)] & 0x1F) << shifts, starts)
    lengths -= (groups[ends] >> 4 & 1) << 5 * sizes
    lengths[1::2], lengths[2::2] = lengths[1::2].cumsum(), lengths[2::2].cumsum()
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


def bitmap(region: Region, geometry: Geometry, scale: Point) -> Pixels:
    """Returns 0s and 1s that cover the stored image. `scale` takes x and y to pixels of its source."""
    size = geometry.source
    if isinstance(region, Polygon):
        corners = region.points * scale
        corners = corners.clip(-_FARTHEST * max(size), _FARTHEST * max(size))
        region = Runs(size, _coco().frPyObjects([corners.ravel().tolist()], *size)[0]["counts"])
    assert isinstance(region, Runs)
    rows, columns = geometry.nearest_places(region.size)
    shrinks = math.prod(region.size) > _SHRINKAGE_TO_SAMPLE * len(rows) * len(columns)
    if region.corner is None and shrinks and np.diff(columns).all():
        # The runs go down the columns, and every second one is inside.
        places = (columns[:, None] * region.size[0] + rows).ravel()
        lengths = np.diff(np.searchsorted(places, _run_lengths(region.counts).cumsum()), prepend=0)
        inside = (np.arange(len(lengths)) % 2).astype(np.uint8).repeat(lengths)
        return geometry.place_mask(inside.reshape(len(columns), len(rows)).T, 0)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", DeprecationWarning)  # It calls NumPy 2 in an older way.
        pixels = _coco().decode({"size": region.size, "counts": region.counts})
    if region.corner is None:
        return geometry.mask(pixels, 0)
    whole = np.zeros((max(1, round(size[0] / scale[1])), max(1, round(size[1] / scale[0]))), np.uint8)
    top, left = region.corner
    pixels = pixels[max(0, -top) :, max(0, -left) :]
    window = whole[max(0, top) :, max(0, left) :][: pixels.shape[0], : pixels.shape[1]]
    window[:] = pixels[: window.shape[0], : window.shape[1]]
    return geometry.mask(whole, 0)
