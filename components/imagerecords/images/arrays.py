"""Arrays as images: their checks, and storing them exactly or as images."""

import math
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from imagerecords import limits
from imagerecords.errors import DataError, UsageError
from imagerecords.images import depth
from imagerecords.images.decoders.base import check_size
from imagerecords.images.measures import grey_thumbnail
from imagerecords.images.prepare import FileDecoder, render, store
from imagerecords.images.types import DecodedImage, StoredImage, numbered_bands
from imagerecords.options.image import ImageOptions
from imagerecords.sources.base import Entry
from imagerecords.sources.packed import ArraySource

ValueRange = tuple[float, float]

_USUAL_CHANNELS = (1, 3, 4)
_OWN_RANGES = {"uint8": (0.0, 255.0), "bool": (0.0, 1.0)}
_ROUNDING = 1e-4  # Of the range: arithmetic on floats may end a hair outside it.


def parse_range(given: Any) -> ValueRange | None:
    if given is None:
        return None
    with suppress(TypeError, ValueError):
        black, white = map(float, given)
        if not isinstance(given, str) and black < white and math.isfinite(white - black):
            return black, white
    raise UsageError(f"value_range cannot be {given!r:.100}: give black and a higher white, such as (0, 1).")


def refuse_a_lone_image(images: Any) -> None:
    shape = tuple(getattr(images, "shape", ()))
    if len(shape) == 3 and shape[2] in _USUAL_CHANNELS and shape[1] > 4:
        raise UsageError(
            f"images has the shape {shape}, which looks like a single image. Give [image] for one, or "
            f"images[..., None] for {shape[0]:,} grey images that are this narrow."
        )


def states_alpha(image: Any) -> bool:
    """Tells whether the image says that it has alpha. One of Pillow's can, and a bare array cannot."""
    return getattr(image, "mode", None) in ("LA", "RGBA")


def as_pixels(image: Any, index: int) -> NDArray[Any]:
    """Returns the image as a little-endian array of height × width × channels."""
    if getattr(image, "mode", None) in ("P", "PA", "CMYK", "YCbCr", "HSV", "LAB"):
        raise UsageError(f"Image {index} has Pillow's mode {image.mode}. Give image.convert('RGB').")
    try:
        pixels = np.asarray(image)
    except (ValueError, TypeError) as problem:
        raise UsageError(f"Image {index} cannot be made an array: {problem}") from None
    if pixels.dtype.kind not in "buifc" or pixels.dtype.char in "gG":
        raise UsageError(
            f"Image {index} is a {type(image).__name__} of {pixels.dtype.name}. Give arrays of a number type "
            "that TensorFlow has, such as uint8 or float32; for files, use imagerecords.convert."
        )
    shape = pixels.shape
    if pixels.ndim not in (2, 3) or not pixels.size:
        advice = "Give images one by one, not in batches." if pixels.ndim > 3 else "Reshape flattened images."
        raise UsageError(f"Image {index} has the shape {shape}, not HxW or HxWxC with pixels in it. {advice}")
    if pixels.ndim == 3 and shape[0] in _USUAL_CHANNELS and shape[2] > 4:
        raise UsageError(
            f"Image {index} has the shape {shape}, which looks channels-first. Put the channels last, with "
            "np.moveaxis(images, -3, -1)."
        )
    return np.asarray(np.atleast_3d(pixels), pixels.dtype.newbyteorder("<"))


@dataclass(frozen=True, kw_only=True)
class ArrayDecoder(FileDecoder):
    """Makes images of the entries of an ArraySource. The first sets the type and channels of the rest."""

    dtype: str
    channels: int | None
    """None if each image is brought to the channels that were asked for."""
    value_range: ValueRange | None
    exact: bool
    alpha: bool
    """Whether arrays that are stored exactly are known to end in alpha. If not, every channel is a band."""

    @classmethod
    def of(
        cls, first: NDArray[Any], given: ValueRange | None, changes: list[str], *, alpha: bool
    ) -> "ArrayDecoder":
        """Takes the rules from the first array. `changes` names the options that make an image of each."""
        dtype = first.dtype.name
        value_range = given or _OWN_RANGES.get(dtype)
        if first.dtype.kind == "c" and (changes or given):
            raise UsageError("Complex arrays can only be stored as they are, and have no value_range.")
        if changes and value_range is None:
            raise UsageError(
                f"{changes[0]}= needs to know which {dtype} values are black and white. Give value_range, "
                f"such as (0, 1) or (0, 255), or leave {changes[0]}= out to store the arrays exactly."
            )
        channels = None if "channels" in changes else first.shape[2]
        return cls(dtype=dtype, channels=channels, value_range=value_range, exact=not changes, alpha=alpha)

    def check(self, pixels: NDArray[Any], index: int) -> NDArray[Any]:
        if pixels.dtype.name != self.dtype:
            raise UsageError(
                f"Image {index} is {pixels.dtype.name}, but image 0 is {self.dtype}. A dataset has one "
                "type: cast them with astype."
            )
        if self.channels not in (None, pixels.shape[2]):
            raise UsageError(
                f"Image {index} has {pixels.shape[2]} channels, but image 0 has {self.channels}. Give "
                "channels=1, 3 or 4 to make them alike."
            )
        if not self.exact and pixels.shape[2] > 4:
            raise UsageError(
                f"Image {index} has {pixels.shape[2]} channels, so it can only be stored as it is."
            )
        if not self.exact and pixels.dtype.kind == "f" and np.isnan(pixels).any():
            raise DataError(
                f"Image {index} holds NaN, which has no shade. Replace it, as with np.nan_to_num."
            )
        if self.value_range and self.value_range != _OWN_RANGES.get(self.dtype):
            _check_range(pixels, self.value_range, index)
        return pixels

    def prepare(self, entry: Entry, data: bytes, options: ImageOptions) -> StoredImage:
        height, width, channels = shape = ArraySource.shape_of(entry)
        pixels = np.frombuffer(data, np.dtype(self.dtype).newbyteorder("<")).reshape(shape)
        limits.check_source(height, width, options.max_pixels)
        if options.takes_values:
            return store(DecodedImage(pixels, "array", bands=numbered_bands(channels)), options)
        if self.value_range and not self.exact:
            check_size(height, width, 1, options)
            return render(DecodedImage(_as_shades(pixels, self.value_range, options), "array"), options)
        limits.check_stored(height, width, channels, pixels.itemsize)
        thumbnail = grey_thumbnail(depth.viewable(pixels, self.value_range, alpha=self.alpha))
        return StoredImage(
            data, "raw", *shape, "array", height, width, (), self.dtype, thumbnail, is_verbatim=True
        )

    def stored_values(self, options: ImageOptions) -> tuple[int, str, list[float] | None, bool]:
        if not self.exact or self.channels is None or options.takes_values:
            return super().stored_values(options)
        value_range = None if self.value_range is None else list(self.value_range)
        return self.channels, self.dtype, value_range, self.alpha


def _as_shades(pixels: NDArray[Any], value_range: ValueRange, options: ImageOptions) -> NDArray[Any]:
    """Scales to 8 bits, or to 16 where the stored type can keep the finer steps."""
    if pixels.dtype == np.uint8 and value_range == (0, 255):
        return pixels
    black, white = value_range
    kind = np.uint8 if options.dtype == "uint8" else np.uint16
    shades = (pixels.astype(np.float64) - black) / (white - black)
    return np.asarray((shades.clip(0, 1) * np.iinfo(kind).max).round(), kind)


def _check_range(pixels: NDArray[Any], value_range: ValueRange, index: int) -> None:
    black, white = value_range
    lowest, highest = float(np.fmin.reduce(pixels, axis=None)), float(np.fmax.reduce(pixels, axis=None))
    if max(black - lowest, highest - white) > (white - black) * _ROUNDING:
        raise DataError(
            f"Image {index} runs from {lowest:g} to {highest:g}, outside value_range=({black:g}, {white:g}). "
            "Give the range that the images have, or bring them into it with np.clip."
        )
