"""The writer's resize modes in a graph: by its own resizer or, where no Python runs, by TensorFlow's."""

from collections.abc import Sequence
from typing import NamedTuple

import tensorflow as tf

from imagerecords.images import resizing
from imagerecords.images.geometry import Geometry
from imagerecords.images.types import Pixels
from imagerecords.reader.python_steps import call_python

_KERNELS = {"bilinear": "triangle", "fast": "triangle", "bicubic": "keyscubic", "lanczos": "lanczos3"}
LUMA = (0.299, 0.587, 0.114)
# In a process that lacks the function, TensorFlow's error quotes this name, and nothing else of ours.
_PYTHON_STEP = "to_read_in_another_process_give_load_graph_only_True"


class GraphGeometry(NamedTuple):
    """The twin of `images.geometry.Geometry` for an upright image. Each size is a height and a width."""

    source: tf.Tensor
    crop: tf.Tensor
    scaled: tf.Tensor
    start: tf.Tensor
    """Where the crop starts in the source."""

    @classmethod
    def plan(cls, source_size: tf.Tensor, size: tuple[int, int], mode: str) -> "GraphGeometry":
        source, wanted = tf.cast(source_size, tf.float64), tf.constant(size, tf.float64)
        corner = tf.zeros_like(source)
        if mode == "stretch":
            return cls(source, source, wanted, corner)
        scale = {"pad": tf.reduce_min, "crop": tf.reduce_max, "shorter": tf.reduce_max}[mode](wanted / source)
        if mode == "crop":
            crop = tf.minimum(source, wanted / scale)
            return cls(source, crop, wanted, (source - crop) / 2)
        return cls(source, source, tf.maximum(tf.round(source * scale), 1), corner)

    @classmethod
    def of(cls, source_size: tf.Tensor, size: tuple[int, int] | None, mode: str) -> "GraphGeometry":
        """Does what `plan` does, or with no size leaves the image as it is."""
        source = tf.cast(source_size, tf.float64)
        return cls.plan(source, size, mode) if size else cls(source, source, source, tf.zeros_like(source))

    @property
    def shrinkage(self) -> tf.Tensor:
        return tf.reduce_min(self.crop / self.scaled)

    def boxes(self, boxes: tf.Tensor, canvas: tf.Tensor) -> tf.Tensor:
        """Moves N×4 boxes, x first, from fractions of the source to fractions of the canvas."""
        source, crop, scaled, start, whole = (
            tf.tile(tf.cast(each, tf.float64)[::-1], [2]) for each in (*self, canvas)
        )
        within = tf.clip_by_value((tf.cast(boxes, tf.float64) * source - start) / crop, 0, 1)
        return ((whole - scaled) // 2 + within * scaled) / whole

    def mask(self, ids: tf.Tensor, canvas: tf.Tensor, fill: int) -> tf.Tensor:
        """Moves an H×W×1 mask of any size that covers the source."""
        step = tf.cast(tf.shape(ids)[:2], tf.float64) / self.source

        def moved() -> tf.Tensor:
            picked = _pick(ids, self.scaled, self.start * step, self.crop * step)
            return tf.pad(picked, _margins(picked, canvas), constant_values=fill)

        is_in_place = tf.reduce_all(
            (tf.shape(ids)[:2] == canvas) & (self.scaled == self.source) & (self.crop == self.source)
        )
        return tf.cond(is_in_place, lambda: ids, moved)


def resize(
    pixels: tf.Tensor,
    size: tuple[int, int],
    *,
    mode: str = "stretch",
    filter: str = "bilinear",
    background: Sequence[int] = (255, 255, 255),
    value_range: Sequence[float] | None = (0, 255),
    alpha: bool = False,
    source_size: tf.Tensor | None = None,
    reduction: tf.Tensor | int = 1,
    graph_only: bool = True,
) -> tf.Tensor:
    """Resizes one H×W×C image as `convert` does, in the same dtype. C must be known statically.

    Args:
        background: The colour that pads, as red, green and blue from 0 to 255.
        value_range: The values of black and white. None means mere numbers: they are not clipped, and
            cannot be padded.
        alpha: Whether the last channel is transparency. Otherwise each channel is resized by itself.
        source_size: The image's full height and width, if it was decoded `reduction` times smaller.
        graph_only: Whether to do without the writer's resizer, which is quicker but needs this process.
    """
    if tuple(pixels.shape[:2]) == tuple(size):
        return pixels

    def changed() -> tf.Tensor:
        full_size = tf.shape(pixels)[:2] if source_size is None else source_size
        source, crop, scaled, corner = GraphGeometry.plan(full_size, size, mode)
        step = tf.cast(reduction, tf.float64)
        start, extent = corner / step, crop / step
        if filter == "nearest":
            result = _pick(pixels, scaled, start, extent)
        elif not graph_only and _is_8_bit_grey_or_colour(pixels, value_range) and filter != "fast":
            sizes = tf.stack([source, crop, scaled])
            result = call_python(_resample, [pixels, sizes, filter, reduction], tf.uint8, _PYTHON_STEP)
            result.set_shape((None, None, pixels.shape[2]))
        else:
            result = _convolve(pixels, scaled, start, extent, _KERNELS[filter], value_range, alpha)
        return _pad(result, size, background, value_range, alpha) if mode == "pad" else result

    resized = tf.cond(tf.reduce_all(tf.shape(pixels)[:2] == size), lambda: pixels, changed)
    return tf.ensure_shape(resized, (*((None, None) if mode == "shorter" else size), pixels.shape[2]))


def _is_8_bit_grey_or_colour(pixels: tf.Tensor, value_range: Sequence[float] | None) -> bool:
    return pixels.dtype == tf.uint8 and pixels.shape[2] in (1, 3) and tuple(value_range or ()) == (0, 255)


def _resample(pixels: Pixels, sizes: Pixels, filter: bytes, reduction: int) -> Pixels:
    source, crop, scaled = sizes.tolist()
    size = int(scaled[0]), int(scaled[1])
    geometry = Geometry(tuple(source), tuple(crop), size, 1, size)
    return resizing.resample(pixels, geometry, filter.decode(), int(reduction))


def _pick(pixels: tf.Tensor, scaled: tf.Tensor, start: tf.Tensor, extent: tf.Tensor) -> tf.Tensor:
    for axis in (0, 1):
        centres = tf.range(scaled[axis], dtype=tf.float64) + 0.5
        places = tf.cast(start[axis] + centres * (extent[axis] / scaled[axis]), tf.int32)
        # Whole rows are copied at once, and columns byte by byte, so the columns are turned into rows.
        pixels = tf.transpose(tf.gather(pixels, tf.minimum(places, tf.shape(pixels)[0] - 1)), (1, 0, 2))
    return pixels


def _convolve(
    pixels: tf.Tensor,
    scaled: tf.Tensor,
    start: tf.Tensor,
    extent: tf.Tensor,
    kernel: str,
    value_range: Sequence[float] | None,
    has_alpha: bool,
) -> tf.Tensor:
    def resample(values: tf.Tensor, axes: Sequence[bool] = (True, True)) -> tf.Tensor:
        resampled = tf.raw_ops.ScaleAndTranslate(
            images=values[tf.newaxis],
            size=tf.where(axes, tf.cast(scaled, tf.int32), tf.shape(values)[:2]),
            scale=tf.where(axes, tf.cast(scaled / extent, tf.float32), 1),
            translation=tf.where(axes, tf.cast(-start * scaled / extent, tf.float32), 0),
            kernel_type=kernel,
        )
        return tf.squeeze(resampled, 0)

    if value_range and has_alpha:
        # Colour is weighted by alpha, so that invisible pixels do not bleed into visible ones.
        colour, alpha = tf.split(tf.cast(pixels, tf.float32) - value_range[0], [-1, 1], axis=2)
        cover = resample(alpha)
        values = tf.concat([tf.math.divide_no_nan(resample(colour * alpha), cover), cover], 2)
        values += value_range[0]
    elif _is_8_bit_grey_or_colour(pixels, value_range):
        # The writer's resizer rounds between its two passes.
        values = resample(tf.saturate_cast(resample(pixels, (True, False)) + 0.5, tf.uint8), (False, True))
    else:
        values = resample(tf.cast(pixels, tf.float32))
    if value_range and kernel != "triangle":  # Every other kernel can overshoot.
        values = tf.clip_by_value(values, *value_range)
    if pixels.dtype == tf.uint8 and value_range:
        return tf.cast(values + 0.5, tf.uint8)
    return _stored(values, pixels.dtype)


def _stored(values: tf.Tensor, dtype: tf.DType) -> tf.Tensor:
    if dtype == tf.bool:
        return values >= 0.5
    return tf.saturate_cast(tf.round(values), dtype) if dtype.is_integer else tf.cast(values, dtype)


def _pad(
    pixels: tf.Tensor,
    size: tuple[int, int],
    background: Sequence[int],
    value_range: Sequence[float] | None,
    has_alpha: bool,
) -> tf.Tensor:
    if value_range is None:
        raise ValueError("Padding needs the values of black and white.")
    black, white = value_range
    grey = sum(weight * level for weight, level in zip(LUMA, background, strict=True))
    by_channels: dict[int, list[float]] = (
        {2: [grey, 0], 4: [*background, 0]} if has_alpha else {3: [*background]}
    )
    levels = by_channels.get(pixels.shape[2], [grey])
    fill = _stored(tf.constant([black + (white - black) * level / 255 for level in levels]), pixels.dtype)
    margins = _margins(pixels, size)
    inside = tf.pad(tf.ones(tf.shape(pixels[..., :1]), tf.bool), margins)
    return tf.where(inside, tf.pad(pixels, margins), fill)


def _margins(pixels: tf.Tensor, size: tuple[int, int] | tf.Tensor) -> tf.Tensor:
    spare = size - tf.shape(pixels)[:2]
    return tf.pad(tf.stack([spare // 2, spare - spare // 2], axis=1), [[0, 1], [0, 0]])
