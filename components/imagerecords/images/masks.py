"""Reads mask files for the values that they hold, with none of an image's repairs, and writes masks."""

import io
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from imagerecords import limits
from imagerecords.images import formats
from imagerecords.images.decoders.base import codec
from imagerecords.images.geometry import ORIENTATION_TAG, Geometry, valid_orientation
from imagerecords.images.types import Pixels
from imagerecords.reasons import Reason, Rejection

IGNORE = 255
"""The id of a pixel that has no class."""

_FORMATS = ("png", "jpeg", "gif", "bmp", "tiff", "webp")
_MOST_COLOURS = 1 << 16


class Value(NamedTuple):
    """What some pixels hold: a grey level, a colour, or an index with its colour in the palette."""

    number: int | None
    colour: int | None
    """As 0xRRGGBB."""

    def __str__(self) -> str:
        return f"#{self.colour:06x}" if self.number is None else str(self.number)


NO_DATA = Value(-1, None)


def of_colour(colour: int) -> Value:
    """Returns a grey as its level, so that it is one value in grey masks and in those of colour."""
    return Value(None, colour) if colour % 0x010101 else Value(colour & 0xFF, None)


class MaskFile(NamedTuple):
    places: Pixels
    """Each pixel's place among `values`, upright."""
    values: list[Value]
    counts: NDArray[np.int64]
    """The pixels of each value."""
    is_lossy: bool


def read(data: bytes, max_pixels: int) -> MaskFile:
    """Decodes a mask. It raises a Rejection if the file is unfit."""
    if (format := formats.sniff(data)) not in _FORMATS:
        raise Rejection(Reason.UNKNOWN_CONTENT, "it is no PNG, JPEG, GIF, BMP, TIFF or WebP")
    pixels, palette, orientation = _decode(data, format, max_pixels)
    is_colour = False
    if pixels.ndim == 3:
        pixels, is_colour = _as_numbers(pixels)
    elif pixels.dtype != np.uint8:
        pixels = np.where(pixels >= 0, pixels, np.int8(-1))  # Neither NaN nor a negative number is a class.
        if not ((pixels < 1 << 16) & (pixels % 1 == 0)).all():
            raise Rejection(Reason.UNSUPPORTED_PIXELS, "its values are not whole numbers from 0 to 65,535")
    numbers, places, counts = _distinct(pixels)
    if palette:
        values = [Value(n, int.from_bytes(palette[3 * n : 3 * n + 3], "big")) for n in numbers]
    else:
        values = [of_colour(n) if is_colour else Value(n, None) for n in numbers]
    size = (len(places), len(places[0]))
    is_lossy = format == "jpeg" or (format == "webp" and b"VP8 " in data[:64])
    return MaskFile(Geometry(size, size, size, orientation, size).upright(places), values, counts, is_lossy)


def _decode(data: bytes, format: str, max_pixels: int) -> tuple[Pixels, bytes | None, int]:
    """Returns the values as they are stored, any palette, and the orientation."""
    import tifffile
    from PIL import Image

    if format == "tiff":  # Pillow reads few of the types that NumPy and GDAL write.
        with codec(format), tifffile.TiffFile(io.BytesIO(data)) as file:
            page = file.pages.first
            if page.samplesperpixel == page.imagedepth == 1 and page.dtype not in (np.uint8, bool):
                limits.check_source(page.imagelength, page.imagewidth, max_pixels)
                return page.asarray(), None, valid_orientation(page.tags.valueof(ORIENTATION_TAG))
    with codec(format):
        image = Image.open(io.BytesIO(data), formats=[format.upper()])
    limits.check_source(image.height, image.width, max_pixels)
    with codec(format):
        image.load()
        orientation = valid_orientation(image.getexif().get(ORIENTATION_TAG))
        palette = bytes(image.getpalette() or ()).ljust(768, b"\0") if image.mode == "P" else None
        plain = {"1": "L", "LA": "RGBA", "PA": "RGBA", "CMYK": "RGB", "YCbCr": "RGB"}.get(image.mode)
        return np.asarray(image.convert(plain) if plain else image), palette, orientation


def _as_numbers(pixels: Pixels) -> tuple[Pixels, bool]:
    """Returns a number for each pixel of several channels, and whether it is a colour."""
    colour = pixels[..., :3]
    if pixels.shape[2] == 4 and (alpha := pixels[..., 3]).min() < 255:
        if not colour[alpha > 0].any():  # All is black, so the mask is in the alpha.
            return alpha, False
        colour = colour * (alpha > 0)[..., None]
    red, green, blue = np.moveaxis(colour, 2, 0)
    if (red == green).all() and (red == blue).all():
        return red, False
    return red.astype(np.int32) << 16 | green.astype(np.int32) << 8 | blue, True


def _distinct(pixels: Pixels) -> tuple[list[int], Pixels, NDArray[np.int64]]:
    """Returns the distinct values, each pixel's place among them, and their counts."""
    flat = pixels.ravel()
    # A mask is mostly long runs, so this is many times quicker than sorting its pixels.
    starts = np.flatnonzero(np.concatenate([[True], flat[1:] != flat[:-1]]))
    lengths = np.diff(starts, append=len(flat))
    numbers, places = np.unique(flat[starts], return_inverse=True)
    if len(numbers) > _MOST_COLOURS:
        raise Rejection(Reason.UNSUPPORTED_PIXELS, f"it has {len(numbers):,} colours, as a photo does")
    counts = np.bincount(places, lengths).astype(np.int64)
    return list(map(int, numbers)), places.astype(np.uint16).repeat(lengths).reshape(pixels.shape), counts


def encode(ids: Pixels) -> bytes:
    """Returns an 8-bit grey PNG. TensorFlow would scale the values of any other kind."""
    import imagecodecs

    pixels = ids.ravel().reshape(ids.shape)  # The encoder refuses odd strides.
    png = imagecodecs.PNG
    return bytes(imagecodecs.png_encode(pixels, level=1, strategy=png.STRATEGY.RLE, filter=png.FILTER.NONE))


def decode(data: bytes) -> Pixels:
    """Returns the ids in a record's mask. It raises a Rejection if that is damaged."""
    mask = read(data, limits.MASK_PIXELS)
    return np.array([value.number or 0 for value in mask.values]).astype(np.uint8)[mask.places]
