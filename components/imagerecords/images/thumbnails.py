"""Decodes what records hold without TensorFlow: raw values, reduced images and thumbnails."""

import io
import math
import struct
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from PIL import Image, JpegImagePlugin, PngImagePlugin

from imagerecords.images import colour, depth, metadata
from imagerecords.images.types import Pixels, has_alpha

_MOST_PIXELS = 180_000_000  # Pillow itself refuses at about this many.
_LEAST_SHARE = 0.6  # A JPEG is decoded at the smallest scale that gives this much of the side asked for.
_BEHIND_ALPHA = (255, 255, 255)
UNDECODABLE = (OSError, ValueError, SyntaxError, IndexError, struct.error, Image.DecompressionBombError)
_MODES = {1: "L", 2: "LA", 3: "RGB", 4: "RGBA"}


class Raw(NamedTuple):
    """The layout of raw pixels, or of a PNG that holds values and no image."""

    shape: tuple[int, int, int]
    dtype: str
    value_range: Sequence[float] | None = None
    """Without it, values that are not uint8 are scaled as those of a TIFF would be."""
    alpha: bool = False
    channels_first: bool = False
    """Whether the bytes hold one channel after the other. `shape` has the channels last even so."""
    is_png: bool = False


def thumbnail(data: bytes, side: int, raw: Raw | None = None) -> Image.Image | None:
    """Returns an RGB image of at most `side` pixels each way, or None if the bytes make no image."""
    try:
        if raw:
            step = max(1, max(raw.shape[:2]) // (4 * side))
            pixels = depth.viewable(raw_values(data, raw)[::step, ::step], raw.value_range, alpha=raw.alpha)
            image = Image.fromarray(pixels[..., 0] if pixels.shape[2] == 1 else pixels)
        else:
            image = _decode_for_viewing(data, side)
    except UNDECODABLE:
        return None
    image.thumbnail((side, side), Image.Resampling.BILINEAR)
    return to_rgb(np.atleast_3d(np.asarray(image)))


def to_rgb(pixels: Pixels) -> Image.Image:
    """Returns 8-bit pixels as an RGB image, with any transparency laid over white."""
    pixels = colour.flatten(pixels, _BEHIND_ALPHA) if has_alpha(pixels) else pixels
    return Image.fromarray(colour.to_colour(pixels))


def reduced_values(data: bytes, least_side: int, channels: int, raw: Raw | None) -> Pixels:
    """Returns a record's values as `load` gives them, but shrinks an image that is far above `least_side`."""
    if raw:
        step = max(1, min(raw.shape[:2]) // (2 * least_side))
        return raw_values(data, raw)[::step, ::step]
    image = _open(data)
    image.draft(None, (least_side, least_side))
    image = image if image.mode == _MODES[channels] else image.convert(_MODES[channels])
    step = min(image.size) // (2 * least_side)
    values: Pixels = np.atleast_3d(np.asarray(image.reduce(step) if step > 1 else image))
    return values


def _decode_for_viewing(data: bytes, side: int) -> Image.Image:
    image = _open(data)
    if image.width * image.height > _MOST_PIXELS:
        raise ValueError("too many pixels")
    scale = _LEAST_SHARE * side / max(image.size)
    image.draft(None, (math.ceil(image.width * scale), math.ceil(image.height * scale)))
    image.load()
    if image.mode.startswith("I"):
        return Image.fromarray(depth.to_uint8(np.asarray(image).astype(np.uint16)))
    if image.has_transparency_data:
        return image.convert("RGBA")
    return image if image.mode in ("L", "RGB") else image.convert("RGB")


def _open(data: bytes) -> Image.Image:
    """Opens a format that TensorFlow decodes. `Image.open` would print a warning about a large photo."""
    if data.startswith(b"\xff\xd8"):
        return JpegImagePlugin.JpegImageFile(io.BytesIO(data))
    if data.startswith(b"\x89PNG"):
        return PngImagePlugin.PngImageFile(io.BytesIO(metadata.strip(data)))  # Pillow fails on long notes.
    return Image.open(io.BytesIO(data), formats=("GIF", "BMP"))


def raw_values(data: bytes, raw: Raw) -> Pixels:
    """Returns the values as height × width × channels. It raises a ValueError if they are damaged."""
    if raw.is_png:
        import imagecodecs

        try:
            values: Pixels = imagecodecs.png_decode(data)
        except imagecodecs.PngError as problem:
            raise ValueError(problem) from None
    else:
        values = np.frombuffer(data, np.dtype(raw.dtype).newbyteorder("<"))
    return (values.reshape(raw.shape[2], -1).T if raw.channels_first else values).reshape(raw.shape)


def enlarge(image: Image.Image, side: int) -> Image.Image:
    """Returns a small image at the largest whole multiple of its size that fits, unsmoothed."""
    if (factor := side // max(image.size)) > 1:
        return image.resize((factor * image.width, factor * image.height), Image.Resampling.NEAREST)
    return image
