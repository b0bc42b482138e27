"""Pixels to the bytes of a record."""

import simplejpeg

from imagerecords import limits
from imagerecords.images import colour, depth
from imagerecords.images.types import Pixels
from imagerecords.options.image import DEFAULT_QUALITY, ImageOptions
from imagerecords.reasons import Reason, Rejection

_FULL_COLOUR_QUALITY = 95
# In an image this small, halving the colour's resolution shows, and saves next to nothing.
_FULL_COLOUR_SIDE = 128
_PNG_LEVEL = 3  # Higher levels take several times as long, for a few percent.


def stored_format(lossy: bool, pixels: Pixels, options: ImageOptions) -> str:
    jpeg_holds_it = max(pixels.shape[:2]) <= limits.JPEG_SIDE
    if options.encoding == "original":
        return "jpeg" if lossy and jpeg_holds_it and options.channels != 4 else "png"
    if options.encoding == "jpeg" and not jpeg_holds_it:
        detail = f"no side of a JPEG is over {limits.JPEG_SIDE:,} pixels; use --size or --encoding png"
        raise Rejection(Reason.TOO_LARGE, detail)
    return options.encoding


def encode(pixels: Pixels, format: str, options: ImageOptions) -> tuple[bytes, int]:
    """Returns the bytes, and how many channels they hold. Grey stays grey, except in raw pixels."""
    if format == "raw":
        pixels = pixels if options.channels == 1 else colour.to_colour(pixels)
        return depth.to_dtype(pixels, options.dtype).tobytes(), pixels.shape[2]
    # `ascontiguousarray` would leave any stride on a side of one pixel, and the encoders refuse odd ones.
    pixels = depth.to_uint8(pixels).ravel().reshape(pixels.shape)
    data = _jpeg(pixels, options.quality or DEFAULT_QUALITY) if format == "jpeg" else png(pixels)
    return data, pixels.shape[2]


def _jpeg(pixels: Pixels, quality: int) -> bytes:
    if pixels.shape[2] == 1:
        return bytes(simplejpeg.encode_jpeg(pixels, quality, "GRAY", "Gray", fastdct=False))
    sampling = "420" if halves_colour(quality, min(pixels.shape[:2])) else "444"
    return bytes(simplejpeg.encode_jpeg(pixels, quality, "RGB", sampling, fastdct=False))


def halves_colour(quality: int, shorter_side: int) -> bool:
    return quality < _FULL_COLOUR_QUALITY and shorter_side >= _FULL_COLOUR_SIDE


def png(pixels: Pixels) -> bytes:
    import imagecodecs

    return bytes(imagecodecs.png_encode(pixels[..., 0] if pixels.shape[2] == 1 else pixels, level=_PNG_LEVEL))
