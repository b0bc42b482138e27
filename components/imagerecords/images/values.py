"""What becomes of a file's own values: some bands are chosen, and then kept or shown through a window."""

import numpy as np

from imagerecords import limits
from imagerecords.images import depth, encoding, resizing
from imagerecords.images.geometry import Geometry
from imagerecords.images.measures import grey_thumbnail
from imagerecords.images.types import COLOUR_BANDS, DecodedImage, Note, Pixels, Scale, StoredImage, noted
from imagerecords.options.image import ImageOptions
from imagerecords.reasons import Reason, Rejection
from imagerecords.wording import count

_MOST_IN_A_PICTURE = 4


def with_chosen_bands(image: DecodedImage, options: ImageOptions) -> DecodedImage:
    names = image.bands or COLOUR_BANDS[image.pixels.shape[2]]
    if not options.bands:
        return image._replace(bands=names)
    if max(options.bands) > len(names):
        detail = f"it has {count(len(names), 'band')}, and --bands names band {max(options.bands)}"
        raise Rejection(Reason.OTHER_KIND, detail)
    places = [number - 1 for number in options.bands]
    return image._replace(
        pixels=image.pixels[..., places], bands=tuple(names[at] for at in places), profile=None
    )


def as_picture(image: DecodedImage, options: ImageOptions) -> DecodedImage:
    """Scales to the range of uint8 or uint16. A band is alpha only if the file says so."""
    values, bands = image.pixels, len(image.bands)
    if bands > _MOST_IN_A_PICTURE:
        detail = (
            f"it has {bands} bands, and an image has at most 4; give --values stored, or --bands, or for a "
            "volume --frame"
        )
        raise Rejection(Reason.UNSUPPORTED_PIXELS, detail)
    has_alpha = bands in (2, 4) and image.bands[-1] == "alpha"
    used = 3 if bands >= 3 else 1
    colour = depth.without_missing(values[..., :used], image.missing)
    scale: Scale | None
    if window := options.fixed_window or image.window:
        pixels, scale = depth.between(colour, *window), image.scale
    else:
        pixels, scale = depth.normalise(colour, _bits(colour), options)
    pixels = ~pixels if image.low_is_white else pixels
    if image.padding is not None:
        pixels[image.padding] = 0
    if has_alpha:
        alpha = depth.from_type(values[..., -1:], _bits(values))
        pixels = np.concatenate([pixels, depth.to_dtype(alpha, pixels.dtype.name)], axis=2)
    notes = noted(Note.WINDOWED, bool(window)) + noted(Note.BAND_DROPPED, pixels.shape[2] < bands)
    return image._replace(pixels=pixels, bands=(), notes=image.notes + notes, scale=scale)


def _bits(values: Pixels) -> int:
    return 1 if values.dtype == bool else 8 * values.itemsize


def as_stored(image: DecodedImage, options: ImageOptions) -> StoredImage:
    """Keeps the values. They are only turned upright, and resized if that is asked for."""
    values = _in_type(image.pixels, options.dtype)
    geometry = Geometry.plan((image.height, image.width), image.orientation, options)
    bands, dtype = len(image.bands), values.dtype.name
    limits.check_values(*geometry.canvas, bands, values.itemsize)
    if options.encoding == "png" and (dtype not in ("uint8", "uint16") or bands not in (1, 3, 4)):
        detail = f"TensorFlow reads no PNG with {count(bands, 'band')} of {dtype}; give --encoding raw"
        raise Rejection(Reason.UNSUPPORTED_PIXELS, detail)
    measured = depth.without_missing(values, image.missing)
    lowest, highest = depth.extremes(measured if image.padding is None else measured[~image.padding]) or (
        None,
        None,
    )
    thumbnail = grey_thumbnail(geometry.upright(depth.viewable(measured, options.fixed_window, alpha=False)))
    if geometry.resamples and options.filter == "nearest":
        values = geometry.nearest(values)
    elif geometry.resamples:
        values = depth.rounded_to(resizing.resample_bands(values, geometry, options.filter), dtype)
    values = geometry.upright(values)
    if values.shape[:2] != geometry.canvas:
        values = geometry.pad(values, np.zeros(bands, dtype))
    values = values.astype(values.dtype.newbyteorder("<"), copy=False).ravel().reshape(values.shape)
    notes = noted(Note.TURNED_UPRIGHT, image.orientation != 1) + noted(Note.RESIZED, geometry.changes_size)
    return StoredImage(
        encoding.png(values) if options.encoding == "png" else values.tobytes(),
        options.encoding,
        *geometry.canvas,
        bands,
        image.format,
        *geometry.source,
        image.notes + notes + noted(Note.LOW_IS_WHITE, image.low_is_white),
        dtype,
        thumbnail,
        orientation=image.orientation,
        bands=image.bands,
        lowest=lowest,
        highest=highest,
    )


def _in_type(values: Pixels, dtype: str) -> Pixels:
    """Casts to the type of `--dtype`, whose default asks for nothing, unless that would change a value."""
    if dtype in ("uint8", values.dtype.name):
        return values
    with np.errstate(all="ignore"):
        cast = values.astype(dtype)
    if not np.array_equal(cast, values, equal_nan=True):
        raise Rejection(
            Reason.OTHER_KIND, f"{dtype} cannot hold its {values.dtype.name} values; give --dtype float64"
        )
    return cast
