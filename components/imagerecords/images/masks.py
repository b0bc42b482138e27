"""Reads mask files for the values that they hold, with none of an image's repairs, and writes masks."""

import re
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import xxhash
from numpy.typing import NDArray

from imagerecords import limits
from imagerecords.images import formats
from imagerecords.images.geometry import Geometry
from imagerecords.images.prepare import decoder
from imagerecords.images.types import DecodedImage, Note, Pixels, has_alpha
from imagerecords.options.image import ImageOptions
from imagerecords.reasons import Reason, Rejection

IGNORE = 255
"""The id of a pixel that has no class."""

_MOST_COLOURS = 1 << 16
# Three planes of an array whose values all lie below this are slices of ids, and no colours.
_DARKEST_COLOUR = 64
_PNG_TABLES = re.compile(b"PLTE|tRNS")
_FOR_A_VOLUME = "if they are a volume's slices, give --frame"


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
    first_page_id: int | None
    """With a page for each class: 0 if every pixel is on just one, and else 1, with 0 as the background."""
    checksum: int

    def map(self, byte_of: Callable[[Value], int]) -> Pixels:
        """Returns the mask with a byte in the place of each value."""
        return np.array(list(map(byte_of, self.values))).astype(np.uint8)[self.places]


def read(data: bytes, max_pixels: int, frame: int | str | None = None) -> MaskFile:
    """Decodes a mask, or the frame of it that --frame names. It raises a Rejection if the file is unfit."""
    image = _decode(data, ImageOptions(values="stored", max_pixels=max_pixels, frame=frame))
    palette = image.palette
    if frame is None and Note.FIRST_FRAME in image.notes:
        raise Rejection(Reason.UNSUPPORTED_PIXELS, f"it has several frames; {_FOR_A_VOLUME}")
    pixels, is_colour, first_page_id = _as_whole_numbers(image), False, None
    if _has_class_pages(image, pixels):
        (pixels, first_page_id), palette = _from_pages(pixels), None
    else:
        pixels, is_colour = _from_channels(pixels)
    numbers, places, counts = _distinct(pixels)
    if palette:
        values = [Value(n, int.from_bytes(palette[3 * n : 3 * n + 3], "big")) for n in numbers]
    else:
        values = [of_colour(n) if is_colour and n >= 0 else Value(max(n, -1), None) for n in numbers]
    size = (len(places), len(places[0]))
    upright = Geometry(size, size, size, image.orientation, size).upright(places)
    return MaskFile(upright, values, counts, image.lossy, first_page_id, xxhash.xxh3_64_intdigest(data))


def _decode(data: bytes, options: ImageOptions) -> DecodedImage:
    """Returns the values as they are stored, with any palette."""
    from imagerecords.images.decoders import pillow, tiff

    if (format := formats.sniff(data)) is None:
        raise Rejection(Reason.UNKNOWN_CONTENT, "it is in none of the formats of images")
    if format == "tiff":
        return tiff.read(data, options, as_stored=True)
    # The decoder of PNG would replace the indices of a palette, and a value that is marked as transparent.
    if format in ("gif", "bmp") or (format == "png" and _PNG_TABLES.search(data, 0, data.find(b"IDAT"))):
        return pillow.read(data, options, as_stored=True)
    if format == "dicom":
        from imagerecords.images.decoders import dicom

        return dicom.read(data, options, as_stored=True)  # A mask may have its scan's rescale.
    image = decoder(format)(data, options)
    assert isinstance(image, DecodedImage)  # No file is passed through where values are kept.
    return image


def _as_whole_numbers(image: DecodedImage) -> Pixels:
    """Returns the pixels, with -1 for NaN and for any negative number."""
    pixels = image.pixels
    if pixels.dtype == bool:  # A file of 1 bit has the same values in every format of images.
        return pixels * np.uint8(255 if image.format == "tiff" and pixels.shape[2] == 1 else 1)
    if pixels.dtype in (np.uint8, np.uint16):
        return pixels
    pixels = np.where(pixels >= 0, pixels, np.int8(-1))
    if not ((pixels < 1 << 16).all() and (pixels % 1 == 0).all()):
        raise Rejection(Reason.UNSUPPORTED_PIXELS, "its values are not whole numbers from 0 to 65,535")
    return pixels.astype(np.int32)


def _has_class_pages(image: DecodedImage, pixels: Pixels) -> bool:
    """Tells whether the planes of a TIFF or an array stand for classes, and not for colours."""
    planes = pixels.shape[2]
    if planes == 1 or image.format not in ("tiff", "npy") or not image.bands:
        return False
    is_array = image.format == "npy" and planes in (3, 4)
    if not (is_array or {"red", "alpha"} & set(image.bands)):
        return True
    if planes == 3 and pixels.any() and (pixels == pixels[..., :1]).all():
        return False  # It is grey, saved as colour.
    return bool(pixels.max() < (_DARKEST_COLOUR if is_array else 2))


def _from_pages(pages: Pixels) -> tuple[Pixels, int]:
    """Returns the id of the last page that each pixel is on, and the id of the first page."""
    count, is_on, is_missing = pages.shape[2], pages > 0, (pages < 0).any(axis=2)
    if (top := pages.max()) not in (-1, 0, 1, 255, 65535) or (is_on & (pages != top)).any():
        detail = f"its {count} pages are not all of 0 and 1, as those of classes are; {_FOR_A_VOLUME}"
        raise Rejection(Reason.UNSUPPORTED_PIXELS, detail)
    times = np.count_nonzero(is_on, axis=2)
    first = 0 if ((times == 1) | is_missing).all() else 1
    ids = np.where(times > 0, first + count - 1 - is_on[..., ::-1].argmax(axis=2), 0)
    return np.where(is_missing, -1, ids), first


def _from_channels(pixels: Pixels) -> tuple[Pixels, bool]:
    """Returns a number for each pixel, and whether it is a colour."""
    colour = pixels[..., : 3 if pixels.shape[2] >= 3 else 1]
    if has_alpha(pixels) and (alpha := pixels[..., -1]).min() < 255:
        if not colour[alpha > 0].any():  # All is black, so the mask is in the alpha.
            return alpha, False
        colour = colour * (alpha > 0)[..., None]
    if (colour[..., 1:] == colour[..., :1]).all():
        return colour[..., 0], False
    red, green, blue = np.moveaxis(colour >> 8 if colour.max() > 255 else colour, 2, 0).astype(np.int32)
    return red << 16 | green << 8 | blue, True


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
    return read(data, limits.MASK_PIXELS).map(lambda value: value.number or 0)
