"""Brings values of any type to the whole range of uint8 or uint16, and from there to the stored type."""

import functools
from collections.abc import Sequence
from typing import Any

import numpy as np

from imagerecords.images.types import Pixels, Scale, has_alpha
from imagerecords.options.image import EACH, ImageOptions

# What sensors and scanners put into 16-bit files without saying so.
SENSOR_BITS = (8, 10, 12, 14)
SENSOR_WHITES = tuple((1 << bits) - 1 for bits in (*SENSOR_BITS, 16))

_BY_ITSELF = ImageOptions(window=EACH)


def bits_of(values: Pixels) -> int:
    return 1 if values.dtype == bool else 8 * values.itemsize


def up_to(values: Pixels, white: int) -> Pixels:
    """Scales unsigned values whose white is known, and at most 65535."""
    kind = np.uint8 if white <= 255 else np.uint16
    if white in (255, 65535):
        return values.astype(kind, copy=False)
    return np.asarray(_levels(white, kind)[np.minimum(values, white)])


@functools.lru_cache(maxsize=16)
def _levels(white: int, kind: type[np.integer[Any]]) -> Pixels:
    """Returns what each value up to `white` becomes in the whole range of a type."""
    return np.asarray(np.linspace(0, np.iinfo(kind).max, white + 1).round(), kind)


def from_type(values: Pixels, bits: int) -> Pixels:
    """Scales by the type alone, for amounts such as alpha and ink, which are never stretched."""
    if values.dtype.kind in "bu" and bits <= 16:
        return up_to(values.astype(np.uint8) if values.dtype == bool else values, (1 << bits) - 1)
    return between(values, 0, 1 if values.dtype.kind == "f" else np.iinfo(values.dtype).max)


def normalise(values: Pixels, bits: int, options: ImageOptions) -> tuple[Pixels, Scale | None]:
    """Scales a file's values for a viewer. `bits` is what the file claims, and below 16 it is believed."""
    if values.dtype.kind in "bu" and bits < 16:
        return from_type(values, bits), None
    colour = values[..., :-1] if has_alpha(values) else values
    found = extremes(colour)
    if options.window == EACH and is_faint(found):
        levels = found
    else:
        levels = options.deep_window or tuple(range_of_set(values.dtype.name, found))
    scaled = colour if values.dtype == np.uint16 and levels == (0, 65535) else between(colour, *levels)
    if has_alpha(values):
        scaled = np.concatenate([scaled, from_type(values[..., -1:], bits)], axis=2)
    is_black = not any(found) and not levels[0]  # That fits any scale.
    return scaled, Scale(levels, found) if found and not is_black else None


def range_of_set(dtype: str, found: Sequence[float]) -> list[float]:
    """Returns black and white for these extremes. uint16 takes a sensor's range, which seldom changes."""
    if dtype in ("bool", "uint8") or not found:
        return [0, 255 if dtype == "uint8" else 1]
    lowest, highest = found
    if dtype == "uint16":
        return [0, next(white for white in SENSOR_WHITES if highest <= white)]
    if highest == lowest == 0 or (dtype.startswith("float") and lowest >= 0 and highest <= 1):
        return [0, 1]
    return [lowest - 1, highest + 1] if lowest == highest else [lowest, highest]


def is_faint(found: Sequence[float]) -> bool:
    """Tells whether floats with these extremes would look black on a scale from 0 to 1."""
    return bool(found) and 0 <= found[0] < found[1] < 1 / 16


def extremes(values: Pixels) -> tuple[float, ...]:
    """Returns the lowest value and the highest, or nothing if all are missing."""
    known = values[is_known(values)] if values.dtype.kind == "f" else values
    return (float(known.min()), float(known.max())) if known.size else ()


def without_missing(values: Pixels, missing: float | None) -> Pixels:
    """Makes NaN of the value that marks missing data in a map, such as -9999, so that it sets no range."""
    if values.dtype.kind not in "if" or missing is None:
        return values
    return np.where(values == missing, np.float32("nan"), values)


def to_uint8(pixels: Pixels) -> Pixels:
    return pixels if pixels.dtype == np.uint8 else np.asarray(_levels(65535, np.uint8)[pixels])


def viewable(values: Pixels, value_range: Sequence[float] | None, *, alpha: bool) -> Pixels:
    """Turns any array into uint8 pixels for display. Without alpha, it keeps three bands, or else one."""
    if not alpha:
        values = values[..., : 3 if values.shape[2] >= 3 else 1]
    values = np.abs(values) if values.dtype.kind == "c" else values
    if value_range is None:
        return to_uint8(normalise(values, bits_of(values), _BY_ITSELF)[0])
    black, white = value_range
    is_plain = values.dtype == np.uint8 and (black, white) == (0, 255)
    return values if is_plain else to_uint8(between(values, black, white))


def rounded_to(values: Pixels, dtype: str) -> Pixels:
    """Casts values that were worked out in floats back to their type."""
    if dtype == "bool":
        return values >= 0.5
    if np.dtype(dtype).kind in "iu":
        limits = np.iinfo(dtype)
        # As a float, the largest 64-bit number rounds up and out of its type.
        highest = min(limits.max, int(np.nextafter(limits.max + 1.0, 0)))
        values = values.astype(np.float64).round().clip(float(limits.min), float(highest))
    return values.astype(dtype)


def to_dtype(pixels: Pixels, dtype: str) -> Pixels:
    """Casts to a little-endian type. Floats run from 0 to 255, and keep the finer steps of 16 bits."""
    if dtype == "uint8":
        return to_uint8(pixels)
    kind = np.dtype(dtype).newbyteorder("<")
    if dtype == "uint16":
        return (pixels.astype(np.uint16) * (257 if pixels.dtype == np.uint8 else 1)).astype(kind)
    return (pixels if pixels.dtype == np.uint8 else pixels / 257).astype(kind)


def is_known(values: Pixels) -> Pixels:
    """Tells data from the gaps that maps mark with NaN, or with about the largest float32."""
    return np.abs(values) < min(1e38, float(np.finfo(values.dtype).max))


def between(values: Pixels, black: float, white: float) -> Pixels:
    """Maps black and white to the ends of uint16, and clips the rest. Missing values become black."""
    scaled = np.empty(values.shape, np.uint16)
    rows = max(1, (1 << 16) // values[0].size)  # In bands, since float64 takes much room.
    for top in range(0, len(values), rows):
        band = values[top : top + rows].astype(np.float64)
        band[~is_known(band)] = black
        band -= black
        band *= 65535 / ((white - black) or 1)
        scaled[top : top + rows] = band.clip(0, 65535, out=band).round(out=band)
    return scaled
