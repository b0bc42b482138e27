"""The writer's resize modes in a graph: by its own resizer or, where no Python runs, by TensorFlow's."""

from collections.abc import Sequence
from typing import NamedTuple

import tensorflow as tf

from imagerecords.dataset.manifest import ImageInfo
from imagerecords.images import resizing
from imagerecords.images.geometry import Geometry
from imagerecords.images.types import Pixels
from imagerecords.reader.graph import call_python
from imagerecords.reader.options import ReadOptions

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
    def plan(cls, source_size: tf.Tensor, size: tuple[int, int] | None, mode: str) -> "GraphGeometry":
        source = tf.cast(source_size, tf.float64)
        wanted, corner = tf.constant(size, tf.float64) if size else source, tf.zeros_like(source)
        if mode == "stretch":
            return cls(source, source, wanted, corner)
        scale = (tf.reduce_min if mode == "pad" else tf.reduce_max)(wanted / source)
        if mode == "crop":
            crop = tf.minimum(source, wanted / scale)
            return cls(source, crop, wanted, (source - crop) / 2)
        return cls(source, source, tf.maximum(tf.round(source * scale), 1), corner)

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


def resize_image(
    pixels: tf.Tensor,
    image: ImageInfo,
    options: ReadOptions,
    source_size: tf.Tensor | None = None,
    reduction: tf.Tensor | int = 1,
) -> tf.Tensor:
    """Resizes one H×W×C image as `convert` does, in the same dtype. C must be known statically.

    `source_size` is the image's full height and width, if it was decoded `reduction` times smaller.
    """
    size, filter = options.size, options.filter
    if size is None or tuple(pixels.shape[:2]) == size:
        return pixels

    def changed() -> tf.Tensor:
        full_size = tf.shape(pixels)[:2] if source_size is None else source_size
        source, crop, scaled, corner = GraphGeometry.plan(full_size, size, options.resize)
        step = tf.cast(reduction, tf.float64)
        start, extent = corner / step, crop / step
        if filter == "nearest":
            result = _pick(pixels, scaled, start, extent)
        elif options.graph_only is False and _is_8_bit_grey_or_colour(pixels, image) and filter != "fast":
            sizes = tf.stack([source, crop, scaled])
            result = call_python(_resample, [pixels, sizes, filter, reduction], tf.uint8, _PYTHON_STEP)
            result.set_shape((None, None, pixels.shape[2]))
        else:
            result = _convolve(pixels, scaled, start, extent, _KERNELS[filter], image)
        return _pad(result, size, options.background, image) if options.resize == "pad" else result

    resized = tf.cond(tf.reduce_all(tf.shape(pixels)[:2] == size), lambda: pixels, changed)
    if options.resize != "shorter":
        return tf.ensure_shape(resized, (*size, pixels.shape[2]))
    if not (image.height and image.width):
        return tf.ensure_shape(resized, (None, None, pixels.shape[2]))
    scale = max(size[0] / image.height, size[1] / image.width)
    return tf.ensure_shape(
        resized, (round(image.height * scale), round(image.width * scale), pixels.shape[2])
    )


def _is_8_bit_grey_or_colour(pixels: tf.Tensor, image: ImageInfo) -> bool:
    return (
        pixels.dtype == tf.uint8 and pixels.shape[2] in (1, 3) and tuple(image.value_range or ()) == (0, 255)
    )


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
    pixels: tf.Tensor, scaled: tf.Tensor, start: tf.Tensor, extent: tf.Tensor, kernel: str, image: ImageInfo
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

    value_range = image.value_range  # Without one, they are mere numbers, and are not clipped.
    if value_range and image.alpha:
        # Colour is weighted by alpha, so that invisible pixels do not bleed into visible ones.
        colour, alpha = tf.split(tf.cast(pixels, tf.float32) - value_range[0], [-1, 1], axis=2)
        cover = resample(alpha)
        values = tf.concat([tf.math.divide_no_nan(resample(colour * alpha), cover), cover], 2)
        values += value_range[0]
    elif _is_8_bit_grey_or_colour(pixels, image):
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


def _pad(pixels: tf.Tensor, size: tuple[int, int], background: Sequence[int], image: ImageInfo) -> tf.Tensor:
    if image.value_range is None:
        raise ValueError("Padding needs the values of black and white.")
    black, white = image.value_range
    grey = sum(weight * level for weight, level in zip(LUMA, background, strict=True))
    with_alpha: dict[int, Sequence[float]] = {2: [grey, 0], 4: [*background, 0]}
    levels = (with_alpha if image.alpha else {3: background}).get(pixels.shape[2], [grey])
    fill = _stored(tf.constant([black + (white - black) * level / 255 for level in levels]), pixels.dtype)
    margins = _margins(pixels, size)
    inside = tf.pad(tf.ones(tf.shape(pixels[..., :1]), tf.bool), margins)
    return tf.where(inside, tf.pad(pixels, margins), fill)


def _margins(pixels: tf.Tensor, size: tuple[int, int] | tf.Tensor) -> tf.Tensor:
    spare = size - tf.shape(pixels)[:2]
    return tf.pad(tf.stack([spare // 2, spare - spare // 2], axis=1), [[0, 1], [0, 0]])
