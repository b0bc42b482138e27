"""NumPy's own files. Nothing in one is ever unpickled."""

import io

import numpy as np
from numpy.lib import recfunctions

from imagerecords import limits
from imagerecords.images.decoders.base import check_size, codec, frame_index
from imagerecords.images.types import DecodedImage, Note, Pixels, noted, numbered_bands
from imagerecords.options.image import ImageOptions
from imagerecords.reasons import Reason, Rejection

_HEADER_BYTES = 1 << 18  # A header may name thousands of bands.
_MOST_COLOUR_BANDS = 4


def read(data: bytes, options: ImageOptions) -> DecodedImage:
    values, names = values_and_names(data)
    if values.ndim == 4 and len(values) == 1:
        values = values[0]
    if values.dtype.kind not in "buif" or values.itemsize > 8 or values.ndim not in (2, 3) or not values.size:
        holds = f"it holds {values.dtype.name} in the shape {values.shape}"
        raise Rejection(Reason.UNSUPPORTED_PIXELS, f"{holds}; save one image of real numbers a file")
    values = values if names and values.ndim == 3 else bands_last(values)
    if is_volume := options.frame is not None and not names and values.shape[2] > _MOST_COLOUR_BANDS:
        values = values[..., [frame_index(values.shape[2], options)]]
    height, width, bands = values.shape
    check_size(height, width, 1, options)
    limits.check_bands(height, width, bands, options.max_pixels)
    names = names if len(names) == bands else numbered_bands(bands)
    values = values.astype(values.dtype.newbyteorder("="), copy=False)
    return DecodedImage(values, "npy", notes=noted(Note.FIRST_FRAME, is_volume), bands=names)


def values_and_names(data: bytes) -> tuple[Pixels, tuple[str, ...]]:
    """Returns the array, and the names of its bands if it has a field for each, as Earth Engine's do."""
    with codec("npy"):
        array = np.load(io.BytesIO(data), max_header_size=_HEADER_BYTES)  # type: ignore[call-arg, unused-ignore]
        names = array.dtype.names or ()
        return recfunctions.structured_to_unstructured(array) if names else array, names


def bands_last(values: Pixels) -> Pixels:
    """Finds the bands on the first axis or the last. They are beside a square, or else the shortest side."""
    if values.ndim == 2:
        return values[..., np.newaxis]
    first, middle, last = values.shape
    is_narrow_colour = last <= _MOST_COLOUR_BANDS < first  # 99×3×3 is no stack of tiny squares.
    if first == middle or (middle == last and is_narrow_colour) or last < min(first, middle):
        return values
    if middle == last or first < min(middle, last):
        return np.moveaxis(values, 0, 2)
    detail = f"its shape, {values.shape}, does not show which side is the bands; save it with them last"
    raise Rejection(Reason.UNSUPPORTED_PIXELS, detail)


def with_named_bands(values: Pixels, names: tuple[str, ...]) -> bytes:
    """Returns a file that `read` takes for just these values and bands, whatever its shape."""
    fields = np.dtype([(name, values.dtype) for name in names])
    np.save(file := io.BytesIO(), np.ascontiguousarray(values).view(fields)[..., 0])
    return file.getvalue()
