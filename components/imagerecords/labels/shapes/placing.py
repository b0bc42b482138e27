"""Moves each object from where it was annotated to where it lies on the stored image, and notes its flaws."""

from collections.abc import Collection, Mapping
from enum import Enum
from typing import NamedTuple

import msgspec

from imagerecords.images.geometry import Box, Geometry, Size
from imagerecords.labels.shapes.model import Annotation, Object, Point, Runs

# Tools round, and count from 0 or from 1, so this much over the edge means nothing.
_ROUNDING = 1.0
SMALLEST_SIDE = 4


class Flaw(str, Enum):
    """What is wrong with an image's annotation. The values are in the format, and most name a finding."""

    CLIPPED = "clipped_boxes"
    EMPTY = "empty_boxes"
    REPEATED = "repeated_boxes"
    SMALL = "small_boxes"
    WRONG_SIZE = "wrong_sizes"
    UNANNOTATED = "unannotated"
    STRAY_VALUES = "stray_mask_values"
    CROPPED_AWAY = "cropped_away"
    NO_OUTLINE = "no_outline"
    SCALED = "scaled_to_picture"
    ANNOTATED_AS_STORED = "drawn_as_stored"
    TURN_IN_DOUBT = "turn_in_doubt"


FLAW_BITS = {Flaw.CLIPPED: 1, Flaw.SMALL: 2, Flaw.REPEATED: 4}
"""The flaws that an object may have and still be kept, as the catalog's `object_flaws` has them."""

Changes = Mapping[int, str | None]
"""The class that corrections give an object, or None to drop it, by its number."""


class Frame(NamedTuple):
    """The image as an annotation saw it."""

    geometry: Geometry
    scale: Point
    """Takes the annotation's x and y to pixels of the geometry's source."""
    flaws: tuple[Flaw, ...]


class Placed(NamedTuple):
    given: Object
    box: Box
    """In fractions of the stored image."""
    area: float
    number: int
    """Its place in the annotation, from 1."""
    flaw_bits: int


def frames(
    annotations: Mapping[int, Annotation],
    geometries: Mapping[int, Geometry],
    mask_sizes: Mapping[int, Size],
    coordinates: str | None,
) -> dict[int, Frame]:
    """Returns the frame of each image that has a geometry."""
    found = {
        image: _frame(annotations[image], geometry, mask_sizes.get(image), coordinates)
        for image, geometry in geometries.items()
    }
    if not coordinates and any(Flaw.ANNOTATED_AS_STORED in frame.flaws for frame in found.values()):
        for image, frame in found.items():
            if frame.geometry.orientation != geometries[image].orientation and annotations[image].objects:
                found[image] = frame._replace(flaws=tuple({*frame.flaws, Flaw.TURN_IN_DOUBT}))
    resized = {
        image: size
        for image, frame in found.items()
        if Flaw.WRONG_SIZE in frame.flaws and not annotations[image].in_fractions
        if (size := annotations[image].size) and min(size) > 0
    }
    # The images were resized after they were annotated, if the boxes fit only the size that is stated.
    fit_stated = all(_fits(annotations[image].objects, size) for image, size in resized.items())
    if fit_stated and not all(_fits(annotations[i].objects, found[i].geometry.source) for i in resized):
        for image, (height, width) in resized.items():
            geometry, _, flaws = found[image]
            scale = geometry.source[1] / width, geometry.source[0] / height
            found[image] = Frame(geometry, scale, (*flaws, Flaw.SCALED))
    return found


def _frame(
    annotation: Annotation, stored: Geometry, mask_size: Size | None, coordinates: str | None
) -> Frame:
    geometry, upright, flaws = stored, stored.from_upright(), []
    coordinates = coordinates or ("stored" if annotation.is_on_stored else None)
    if stored.orientation != 1 and coordinates != "stored":
        suits_stored, suits_upright = (_suits(annotation, mask_size, g.source) for g in (stored, upright))
        if suits_stored and not (suits_upright or coordinates):
            flaws.append(Flaw.ANNOTATED_AS_STORED)
        else:
            geometry = upright
            is_doubtful = annotation.size == stored.source != upright.source and annotation.objects
            flaws += [Flaw.TURN_IN_DOUBT] if is_doubtful and not coordinates else []
    height, width = geometry.source
    is_misstated = annotation.size not in (None, stored.source, upright.source)
    if is_misstated or mask_size not in (None, geometry.source):
        flaws.append(Flaw.WRONG_SIZE)
    return Frame(geometry, (width, height) if annotation.in_fractions else (1, 1), tuple(flaws))


def _suits(annotation: Annotation, mask_size: Size | None, size: Size) -> bool:
    masks_fit = all(has_shape(each, size) for each in covering_sizes(annotation, mask_size))
    return masks_fit and (annotation.in_fractions or _fits(annotation.objects, size))


def covering_sizes(annotation: Annotation, mask_size: Size | None) -> set[Size]:
    """Returns the sizes of the bitmaps that are meant to cover the whole image."""
    regions = (region for each in annotation.objects for region in each.regions)
    sizes = {each.size for each in regions if isinstance(each, Runs) and each.corner is None}
    return sizes | {mask_size} if mask_size else sizes


def has_shape(size: Size, other: Size) -> bool:
    """Tells whether one size is the other, scaled and rounded."""
    return min(size) > 0 and abs(size[0] * other[1] - size[1] * other[0]) <= max(*size, *other)


def _fits(objects: Collection[Object], size: Size) -> bool:
    return all(each.box[2] <= size[1] + _ROUNDING and each.box[3] <= size[0] + _ROUNDING for each in objects)


def place(objects: Collection[Object], frame: Frame, changes: Changes) -> tuple[list[Placed], list[Flaw]]:
    """Returns the objects that have some area left, and a flaw for each time that one applies."""
    geometry, (across, down) = frame.geometry, frame.scale
    (height, width), (rows, columns) = geometry.source, geometry.canvas
    placed, flaws, seen = [], [], set()
    for number, each in enumerate(objects, 1):
        if number in changes:
            if (name := changes[number]) is None:
                continue
            each = msgspec.structs.replace(each, name=name)
        left, top, right, bottom = each.box
        scaled = left, top, right, bottom = left * across, top * down, right * across, bottom * down
        if min(right, width) <= max(left, 0) or min(bottom, height) <= max(top, 0):
            flaws.append(Flaw.EMPTY)
            continue
        box = geometry.box(scaled)
        wide, high = (box[2] - box[0]) * columns, (box[3] - box[1]) * rows
        if min(box[2] - box[0], box[3] - box[1]) < 1e-6:  # Its edges would be one 32-bit float.
            flaws.append(Flaw.EMPTY if geometry.crop == geometry.source else Flaw.CROPPED_AWAY)
            continue
        before = len(flaws)
        if max(-left, -top, right - width, bottom - height) > _ROUNDING:
            flaws.append(Flaw.CLIPPED)
        if min(wide, high) < SMALLEST_SIDE:
            flaws.append(Flaw.SMALL)
        if (each.name, each.box) in seen:
            flaws.append(Flaw.REPEATED)
        seen.add((each.name, each.box))
        area = wide * high
        if each.area:  # A stated area is that of the outline, and shrinks as its box does.
            area = min(area, each.area * across * down * area / ((right - left) * (bottom - top)))
        bits = sum(FLAW_BITS[flaw] for flaw in flaws[before:]) if len(flaws) > before else 0
        placed.append(Placed(each, box, area, number, bits))
    return placed, flaws
