"""What every tool's annotations are read into, in the coordinates in which they were made."""

import math
from array import array
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from typing import Any

import msgspec
import numpy as np
import xxhash
from numpy.typing import NDArray

from imagerecords.errors import DataError
from imagerecords.images.geometry import Box, Size
from imagerecords.labels.cells import clean, is_yes
from imagerecords.labels.files import Broken, File

Point = tuple[float, float]

IGNORED_CLASS = "__ignore__"
"""LabelMe's name for what has no class."""

_LARGEST_NUMBER = 1e9
_ELLIPSE_CORNERS = 120


class Polygon(msgspec.Struct, frozen=True, tag=True):
    corners: bytes
    """x and y in turn, as doubles."""

    @property
    def points(self) -> NDArray[np.float64]:
        return np.frombuffer(self.corners).reshape(-1, 2)


class Runs(msgspec.Struct, frozen=True, tag=True):
    """A bitmap in COCO's compressed run-length encoding."""

    size: Size
    counts: bytes
    corner: tuple[int, int] | None = None
    """Its top and left in the image. Without one, it covers the image."""


class InMask(msgspec.Struct, frozen=True, tag=True):
    """The pixels that have this number in the annotation's mask file."""

    number: int


Region = Polygon | Runs | InMask


class Object(msgspec.Struct, gc=False):
    name: str
    box: Box
    regions: Sequence[Region] = ()
    """Its mask is their union. An object that has none is just its box."""
    area: float | None = None
    is_crowd: bool = False
    difficult: bool = False


class Annotation(msgspec.Struct, gc=False):
    objects: list[Object]
    """From back to front."""
    size: Size | None = None
    """The image's, as the annotation states it."""
    in_fractions: bool = False
    mask: File | None = None
    is_on_stored: bool = False
    """Whether it is known to lie on the image before any EXIF turn, as TensorFlow decodes that."""
    object_names: Sequence[str] = ()
    """What a review of the dataset that it was read from calls its objects."""


def annotation_key(objects: Sequence[Object]) -> int:
    """Returns a digest of the classes and boxes of an image's objects, in their order."""
    edges = array("d", [edge for each in objects for edge in each.box]).tobytes()
    return xxhash.xxh32_intdigest(edges + "\0".join([each.name for each in objects]).encode(errors="replace"))


def number(value: Any, what: str) -> float:
    """Returns a coordinate, which may be written as text, and with a decimal comma."""
    try:
        found = float(value.replace(",", ".") if isinstance(value, str) else value)
    except (TypeError, ValueError, OverflowError):
        found = math.nan
    if not abs(found) <= _LARGEST_NUMBER or isinstance(value, bool):
        raise Broken(f"it has no {what}" if value in (None, "") else f"its {what} {value!r:.40} is no number")
    return found


def numbers(given: Mapping[str, Any], *keys: str) -> list[float]:
    return [number(given.get(key), key) for key in keys]


def points(pairs: Iterable[Sequence[Any]]) -> list[Point]:
    return [(number(x, "x"), number(y, "y")) for x, y in pairs]


def class_name(value: Any) -> str:
    if not isinstance(value, str | int | float) or not (name := clean(str(value))):
        raise Broken("it has no class")
    return name


def stated_size(height: Any, width: Any) -> Size | None:
    try:
        return round(number(height, "height")), round(number(width, "width"))
    except Broken:
        return None


def is_set(flag: Any) -> bool:
    return is_yes(str(flag).strip())


def box_from(values: Any, box_format: str) -> Box:
    """Returns the edges of a box that is given as four numbers, in one of Keras' formats."""
    if not isinstance(values, list | tuple) or len(values) != 4:
        raise Broken("its bbox is not four numbers")
    x, y, across, down = (number(value, "bbox") for value in values)
    if "yx" in box_format and not box_format.endswith("xyxy"):
        x, y, across, down = y, x, down, across
    if "center" in box_format:
        x, y = x - across / 2, y - down / 2
    right, bottom = (x + across, y + down) if box_format.endswith(("wh", "hw")) else (across, down)
    if x > right or y > bottom:  # That is what numbers in another order look like.
        raise Broken(f"its box ends before it starts, from ({x:g}, {y:g}) to ({right:g}, {bottom:g})")
    return x, y, right, bottom


def infer_box_format(boxes: Iterable[Any], origin: str) -> str:
    """Returns xywh if the numbers rule out two corners, and else asks. Public sets use both."""
    example = None
    for values in boxes:
        with suppress(Broken, TypeError, ValueError):
            x, y, across, down = example = [number(value, "bbox") for value in values]
            if max(example) > 1.5 and (across < x or down < y):
                return "xywh"
    if example is None:
        return "xywh"
    raise DataError(
        f"The boxes in {origin}, such as {', '.join(f'{each:g}' for each in example)}, could be two corners, "
        "or a corner and a size. Give --box-format xyxy or xywh; for fractions, rel_xyxy, "
        "rel_xywh or rel_center_xywh."
    )


def turned(shape: Object, degrees: Any) -> Object:
    """Turns a box about its centre. CVAT gives it as it was before, in each of its exports."""
    if shape.regions or not (angle := number(degrees or 0, "rotation")):
        return shape
    left, top, right, bottom = shape.box
    outline = rotate(corners(shape.box), angle, ((left + right) / 2, (top + bottom) / 2))
    return msgspec.structs.replace(shape, box=bounds(outline), regions=[polygon(outline)])


def bounds(points: Sequence[Point]) -> Box:
    across, down = zip(*points, strict=True)
    return min(across), min(down), max(across), max(down)


def corners(box: Box) -> list[Point]:
    left, top, right, bottom = box
    return [(left, top), (right, top), (right, bottom), (left, bottom)]


def ellipse(centre: Point, radii: Point) -> list[Point]:
    # A multiple of four corners puts one at each end of each axis, so that the box is exact.
    angles = (math.tau * step / _ELLIPSE_CORNERS for step in range(_ELLIPSE_CORNERS))
    return [(centre[0] + radii[0] * math.cos(a), centre[1] + radii[1] * math.sin(a)) for a in angles]


def rotate(points: Sequence[Point], degrees: float, about: Point) -> list[Point]:
    """Turns points clockwise, as the image is seen."""
    cos, sin = math.cos(math.radians(degrees)), math.sin(math.radians(degrees))
    offsets = ((x - about[0], y - about[1]) for x, y in points)
    return [(about[0] + x * cos - y * sin, about[1] + x * sin + y * cos) for x, y in offsets]


def polygon(points: Sequence[Point]) -> Polygon:
    if len(points) < 3:
        raise Broken("its polygon has fewer than three corners")
    return Polygon(array("d", [value for point in points for value in point]).tobytes())


def from_outline(name: str, points: Sequence[Point]) -> Object:
    region = polygon(points)
    return Object(name, bounds(points), [region])


def regions_of(shape: Object) -> Sequence[Region]:
    """Returns what an object's mask is made of, which is its box if it has no outline."""
    return shape.regions or [polygon(corners(shape.box))]


def join_parts(parts: Sequence[Object]) -> Object:
    """Returns one object of several shapes."""
    if len(parts) == 1:
        return parts[0]
    regions = [region for part in parts for region in regions_of(part)]
    box = bounds([corner for part in parts for corner in corners(part.box)])
    return msgspec.structs.replace(parts[0], box=box, regions=regions)
