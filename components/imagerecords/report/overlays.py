"""Draws a record's boxes and masks on its thumbnail."""

import math
from contextlib import suppress

import numpy as np
from PIL import Image, ImageColor, ImageDraw, ImageFont

from imagerecords.images import masks
from imagerecords.images.thumbnails import enlarge
from imagerecords.images.types import Pixels
from imagerecords.labels.types.base import Overlay
from imagerecords.reasons import Rejection

# These are bright, since they must show on any photo.
_COLOURS = (
    *("#ff2d55", "#00c8ff", "#ffd500", "#2ee66b", "#c257ff"),
    *("#ff8a00", "#3d6bff", "#ff7ad9", "#a8e600", "#00e0c0"),
    *("#b3541e", "#9ad0ff", "#fff29a", "#0a8a4a", "#7030c0"),
    *("#ffc0a0", "#203a90", "#a01860", "#708000", "#008090"),
)
IGNORED_COLOUR = "#808080"
_TINT = 0.45
_MOST_NAMED = 8


def colour_of(class_id: int) -> str:
    return _COLOURS[class_id % len(_COLOURS)]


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
                colour = IGNORED_COLOUR if class_id == masks.IGNORE else colour_of(class_id)
                _tint(pixels, ids == class_id, colour)
    image = Image.fromarray(pixels)
    pen, (width, height) = ImageDraw.Draw(image), image.size
    names = overlay.names if len(overlay.boxes) <= _MOST_NAMED else ()
    for place, (box, class_id) in enumerate(zip(overlay.boxes, overlay.ids, strict=False)):
        if not all(map(math.isfinite, box)):
            continue
        left, right = sorted(min(max(x * width, 0), width - 1) for x in box[::2])
        top, bottom = sorted(min(max(y * height, 0), height - 1) for y in box[1::2])
        pen.rectangle((left, top, right, bottom), outline=colour_of(class_id), width=2)
        # Pillow's own font has little more than ASCII, and any other would differ between machines.
        if names[place:] and (name := names[place][:20]).isascii() and name.isprintable():
            font = ImageFont.load_default(11)
            corner = min(left, width - font.getlength(name) - 4), max(top - 13, 0)
            pen.rectangle(
                (*corner, corner[0] + font.getlength(name) + 4, corner[1] + 13), colour_of(class_id)
            )
            pen.text((corner[0] + 2, corner[1]), name, _ink_on(colour_of(class_id)), font)
    return image


def _resize_mask(mask: bytes, image: Image.Image) -> Pixels:
    return np.asarray(Image.fromarray(masks.decode(mask)).resize(image.size, Image.Resampling.NEAREST))


def _tint(pixels: Pixels, where: Pixels, colour: str) -> None:
    pixels[where] = (1 - _TINT) * pixels[where] + _TINT * np.array(ImageColor.getrgb(colour))


def _ink_on(colour: str) -> str:
    return "black" if np.dot(ImageColor.getrgb(colour), (0.3, 0.6, 0.1)) > 110 else "white"
