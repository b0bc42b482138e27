"""Draws a record's boxes and masks on its thumbnail."""

import math
from collections.abc import Iterable, Sequence
from contextlib import suppress

import numpy as np
from PIL import Image, ImageColor, ImageDraw, ImageFont

from imagerecords.dataset.example import encode_example, parse_example
from imagerecords.images import masks
from imagerecords.images.geometry import Box
from imagerecords.images.thumbnails import enlarge
from imagerecords.images.types import Pixels
from imagerecords.labels.label_type import Overlay
from imagerecords.reasons import Rejection

# These are bright, since they must show on any photo.
_COLOURS = (
    *("#ff2d55", "#00c8ff", "#ffd500", "#2ee66b", "#c257ff"),
    *("#ff8a00", "#3d6bff", "#ff7ad9", "#a8e600", "#00e0c0"),
    *("#b3541e", "#9ad0ff", "#fff29a", "#0a8a4a", "#7030c0"),
    *("#ffc0a0", "#203a90", "#a01860", "#708000", "#008090"),
)
_IGNORED_COLOUR = "#808080"
_TINT = 0.45
_MOST_NAMED = 8
# A close-up shows this many times its box's longer side, and at least this share of the image.
_CONTEXT, _LEAST_SHOWN = 1.6, 0.06
_DIMMED, _RING = 0.55, 16


def colour_of(class_id: int) -> str:
    return _COLOURS[class_id % len(_COLOURS)]


def legend(names: Sequence[str], ids: Iterable[int], *, of_masks: bool) -> list[tuple[str, str]]:
    """Returns the name and the colour of these classes. In a mask, the first class is not tinted."""
    colours = [(names[each], colour_of(each)) for each in ids if each or not of_masks]
    return [*colours, ("no class (255)", _IGNORED_COLOUR)] if of_masks else colours


def masks_in(feature: bytes) -> list[bytes]:
    """Returns the masks in a record's encoded feature, which is empty if it has none."""
    return [mask for each in parse_example(encode_example([feature])).values() for mask in each.values]


def drawn(image: Image.Image, overlay: Overlay, side: int) -> Image.Image:
    """Returns the image with the overlay. A small one is first enlarged, or the lines would hide it."""
    image = enlarge(image, side)
    pixels = np.array(image)
    with suppress(Rejection):  # Foreign records may hold anything.
        for class_id, mask in zip(overlay.ids, overlay.object_masks, strict=False):
            _tint(pixels, _resize_mask(mask, image) > 0, colour_of(class_id))
        if overlay.class_mask:
            ids = _resize_mask(overlay.class_mask, image)
            for class_id in filter(None, np.unique(ids).tolist()):
                colour = _IGNORED_COLOUR if class_id == masks.IGNORE else colour_of(class_id)
                _tint(pixels, ids == class_id, colour)
    image = Image.fromarray(pixels)
    pen, (width, height) = ImageDraw.Draw(image), image.size
    names = overlay.names if len(overlay.boxes) <= _MOST_NAMED else ()
    for place, (box, class_id) in enumerate(zip(overlay.boxes, overlay.ids, strict=False)):
        if not all(map(math.isfinite, box)):
            continue
        left, right = sorted(min(max(x * width, 0), width - 1) for x in box[::2])
        top, bottom = sorted(min(max(y * height, 0), height - 1) for y in box[1::2])
        colour = colour_of(class_id)
        pen.rectangle((left, top, right, bottom), outline=colour, width=2)
        # Pillow's own font has little more than ASCII, and any other would differ between machines.
        if names[place:] and (name := names[place][:20]).isascii() and name.isprintable():
            font = ImageFont.load_default(11)
            x, y = min(left, width - font.getlength(name) - 4), max(top - 13, 0)
            is_light = np.dot(ImageColor.getrgb(colour), (0.3, 0.6, 0.1)) > 110
            pen.rectangle((x, y, x + font.getlength(name) + 4, y + 13), colour)
            pen.text((x + 2, y), name, "black" if is_light else "white", font)
    return image


def close_up_share(box: Box) -> float:
    """Returns about how much of an image's side the close-up of a box shows."""
    return min(max(_CONTEXT * (box[2] - box[0]), _CONTEXT * (box[3] - box[1]), _LEAST_SHOWN), 1)


def close_up(image: Image.Image, boxes: Sequence[Box], side: int) -> tuple[Image.Image, list[Box]]:
    """Returns the surroundings of the first box at this size, and where the boxes lie in that."""
    size, pixels = np.array(image.size), np.array(boxes).reshape(-1, 2, 2) * image.size
    extent = np.minimum(max(_CONTEXT * np.ptp(pixels[0], axis=0).max(), _LEAST_SHOWN * size.max()), size)
    corner = np.clip(pixels[0].mean(axis=0) - extent / 2, 0, size - extent)
    width, height = np.ceil(extent * side / extent.max()).astype(int).tolist()
    (left, top), (right, bottom) = corner, np.minimum(corner + extent, size)
    image = image.resize((width, height), Image.Resampling.BICUBIC, (left, top, right, bottom))
    return image, list(map(tuple, ((pixels - corner) / extent).reshape(-1, 4).tolist()))


def marked(image: Image.Image, boxes: Sequence[Box], ids: Sequence[int]) -> Image.Image:
    """Returns the image with these boxes in bold, and all that is outside them dimmed."""
    edges = (np.array(boxes) * (image.size * 2)).round().astype(int).tolist()
    result = image.point(lambda value: value * _DIMMED)
    for box in edges:
        result.paste(image.crop(box), box[:2])
    pen = ImageDraw.Draw(result)
    for left, top, right, bottom in edges:
        pen.rectangle((left - 3, top - 3, right + 2, bottom + 2), outline="white", width=4)
        if max(right - left, bottom - top) < _RING:
            pen.ellipse((left - _RING, top - _RING, right + _RING, bottom + _RING), outline="white", width=2)
    for (left, top, right, bottom), class_id in zip(edges, ids, strict=True):
        pen.rectangle((left - 2, top - 2, right + 1, bottom + 1), outline=colour_of(class_id), width=2)
    return result


def _resize_mask(mask: bytes, image: Image.Image) -> Pixels:
    return np.asarray(Image.fromarray(masks.decode(mask)).resize(image.size, Image.Resampling.NEAREST))


def _tint(pixels: Pixels, where: Pixels, colour: str) -> None:
    pixels[where] = (1 - _TINT) * pixels[where] + _TINT * np.array(ImageColor.getrgb(colour))
