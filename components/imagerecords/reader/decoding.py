"""Decodes stored bytes to pixels of the size and range that were asked for."""

import functools
from collections.abc import Callable, Mapping
from typing import Any

import tensorflow as tf

from imagerecords.dataset.features import TENSOR_DTYPES, Feature
from imagerecords.dataset.manifest import ImageInfo
from imagerecords.reader.options import ReadOptions
from imagerecords.reader.resizing import GraphGeometry, resize_image

REDUCTIONS = (1, 2, 4, 8)
# A JPEG decoder shrinks with a box filter. As in the writer, leaving this much to the real one hides that.
_LEFT_TO_THE_FILTER = 1.5
# The filter "fast" takes the scale nearest to the size instead, and interpolates what is left.
_NEAREST_SCALE = 0.7
# Interpolating reads two pixels each way, so it would skip some if it shrank by more than this.
_MOST_TO_INTERPOLATE = 2

_CMYK = 4
_OPAQUE = 255


def feature_spec(feature: Feature, default: Any = None) -> tf.io.FixedLenFeature | tf.io.RaggedFeature:
    dtype = tf.as_dtype(TENSOR_DTYPES[feature.type])
    if feature.length is None:
        return tf.io.RaggedFeature(dtype, row_splits_dtype=tf.int64)
    return tf.io.FixedLenFeature([] if feature.length == 1 else [feature.length], dtype, default)


def decode_record(
    record: Mapping[str, tf.Tensor],
    image: ImageInfo,
    options: ReadOptions,
    *,
    ours: bool = True,
    channels_first: bool = False,
) -> tf.Tensor:
    """Decodes one record's image, however it is stored, and resizes and rescales it as the options ask.

    Args:
        record: The parsed "image", and the "height" and "width" of raw pixels if `image` leaves those open.
        ours: Whether a conversion wrote the record. Other people's files may need slower decoders.
    """
    if image.encoding == "raw":
        pixels = resize_image(decode_raw(record, image, channels_first), image, options)
    else:
        pixels = decode(record["image"], image, options, ours=ours)
    return rescale(pixels, image, options)


def decode(encoded: tf.Tensor, image: ImageInfo, options: ReadOptions, *, ours: bool = False) -> tf.Tensor:
    """Returns the image that a viewer shows, grey expanded, with as much of its shape as is known."""
    shape = (image.height, image.width, image.channels)
    if image.holds_values:
        values = tf.io.decode_png(encoded, image.channels, tf.as_dtype(image.dtype))
        return resize_image(tf.ensure_shape(values, shape), image, options)

    def jpeg(reduction: int = 1) -> tf.Tensor:
        def decoded(channels: int) -> tf.Tensor:
            # TensorFlow's default is a faster, rougher transform, whose pixels differ from other decoders'.
            return tf.io.decode_jpeg(encoded, channels, reduction, dct_method="INTEGER_ACCURATE")

        return decoded(image.channels) if ours else _foreign_jpeg(encoded, image.channels, decoded)

    def other() -> tf.Tensor:
        return _decode_any(encoded, image.channels) if ours else _foreign_other(encoded, image.channels)

    size = options.size
    if size is None or size == shape[:2] or options.filter == "nearest":
        # The operation for JPEG decodes PNG too, and our own records hold no third format.
        pixels = jpeg() if ours else tf.cond(tf.io.is_jpeg(encoded), jpeg, other)
        return resize_image(tf.ensure_shape(pixels, shape), image, options)

    def reduced_jpeg() -> tf.Tensor:
        source_size = tf.image.extract_jpeg_shape(encoded)[:2]
        choice = reduction_for(GraphGeometry.plan(source_size, size, options.resize), options)
        pixels = at_reduction(choice, jpeg)

        def filtered() -> tf.Tensor:
            return resize_image(pixels, image, options, source_size, tf.gather(REDUCTIONS, choice))

        is_fast = (options.filter, options.resize) == ("fast", "stretch")
        return interpolate_if_near(pixels, options, filtered) if is_fast else filtered()

    return tf.cond(
        tf.io.is_jpeg(encoded),
        reduced_jpeg,
        lambda: resize_image(tf.ensure_shape(other(), shape), image, options),
    )


def reduction_for(geometry: GraphGeometry, options: ReadOptions) -> tf.Tensor:
    """Returns the place among REDUCTIONS of the smallest scale at which a JPEG may be decoded."""
    least = {"fast": _NEAREST_SCALE, "nearest": float("inf")}.get(options.filter, _LEFT_TO_THE_FILTER)
    return tf.reduce_sum(tf.cast(geometry.shrinkage / least >= REDUCTIONS[1:], tf.int32))


def at_reduction(choice: tf.Tensor, decoded: Callable[[int], tf.Tensor]) -> tf.Tensor:
    """Calls `decoded` with the chosen scale. Transform's analyzers cannot follow a `tf.switch_case`."""
    cases = [(tf.equal(choice, at), functools.partial(decoded, each)) for at, each in enumerate(REDUCTIONS)]
    return tf.case(cases[:-1], default=cases[-1][1])


def interpolate_if_near(
    pixels: tf.Tensor, options: ReadOptions, filtered: Callable[[], tf.Tensor]
) -> tf.Tensor:
    """Stretches bytes to the size by plain interpolation where that will do, and else calls `filtered`.

    To enlarge, it is the same filter as "bilinear", and much quicker than the graph's other operation.
    """

    def interpolated() -> tf.Tensor:
        # Given bytes, the operation would convert each pixel every time it is used, which takes longer.
        images = tf.expand_dims(tf.cast(pixels, tf.float32), 0)
        values = tf.raw_ops.ResizeBilinear(images=images, size=options.size, half_pixel_centers=True)
        return tf.squeeze(tf.cast(values + 0.5, tf.uint8), 0)

    reach = tf.constant(options.size) * (_MOST_TO_INTERPOLATE if options.filter == "fast" else 1)
    return tf.cond(tf.reduce_all(tf.shape(pixels)[:2] <= reach), interpolated, filtered)


def decode_raw(record: Mapping[str, tf.Tensor], image: ImageInfo, channels_first: bool) -> tf.Tensor:
    """Returns the stored values, bit for bit, of one record or of a batch of records of one size."""
    data, dtype = record["image"], tf.as_dtype(image.dtype)
    if data.dtype != tf.string:  # Transform stores a list of numbers.
        values, data = data, data[..., 0]
    elif signed := {tf.uint32: tf.int32, tf.uint64: tf.int64}.get(dtype):
        values = tf.bitcast(tf.io.decode_raw(data, signed), dtype)  # It lacks the wide unsigned types.
    else:
        values = tf.io.decode_raw(data, dtype)
    batch = tf.unstack(tf.shape(data, tf.int64))
    if channels_first:
        values = tf.linalg.matrix_transpose(tf.reshape(values, (*batch, image.channels, -1)))
    shape = (*batch, image.height or record["height"], image.width or record["width"], image.channels)
    pixels = tf.reshape(values, shape)
    return tf.ensure_shape(pixels, (*data.shape, image.height, image.width, image.channels))


def rescale(pixels: tf.Tensor, image: ImageInfo, options: ReadOptions) -> tf.Tensor:
    """Returns float32 in the range that was asked for, and normalized if that was asked for."""
    if options.value_range is not None and image.value_range is not None:
        (black, white), (low, high) = image.value_range, options.value_range
        values = tf.cast(pixels, tf.float64 if pixels.dtype.size > 4 else tf.float32)
        # Dividing takes white to exactly `high`, which multiplying by a reciprocal would not.
        values = (values - black if black else values) / (white - black)
        pixels = tf.cast(values if (low, high) == (0, 1) else values * (high - low) + low, tf.float32)
        if image.bands:  # Kept values may lie outside their window, and a map may have gaps.
            pixels = tf.where(tf.math.is_nan(pixels), low, tf.clip_by_value(pixels, low, high))
    if not isinstance(options.normalize, tuple):
        return pixels
    means, stds = (tf.constant(each, tf.float32) for each in options.normalize)
    return (tf.cast(pixels, tf.float32) - means) / stds


def _foreign_jpeg(encoded: tf.Tensor, channels: int, decoded: Callable[[int], tf.Tensor]) -> tf.Tensor:
    """Returns any channels of a JPEG, which TensorFlow may refuse. `decoded` gives it with 1 or 3."""
    if channels != 1:
        return _from_colour(decoded(3), channels)
    is_cmyk = tf.image.extract_jpeg_shape(encoded)[2] == _CMYK
    return tf.cond(is_cmyk, lambda: _from_colour(decoded(3), 1), lambda: decoded(1))


def _foreign_other(encoded: tf.Tensor, channels: int) -> tf.Tensor:
    """Returns any channels of a PNG, a BMP or a GIF's first frame, which TensorFlow may misread."""
    start = tf.strings.substr(encoded, 0, 2)

    def gif() -> tf.Tensor:
        return _from_colour(_decode_any(encoded, 3), channels)

    def not_png() -> tf.Tensor:
        return tf.cond(start == b"BM", lambda: _bitmap(encoded, channels), gif)

    pixels = tf.cond(start == b"\x89P", lambda: _png(encoded, channels), not_png)
    return tf.ensure_shape(pixels, (None, None, channels))


def _decode_any(encoded: tf.Tensor, channels: int) -> tf.Tensor:
    return tf.io.decode_image(encoded, channels, expand_animations=False)


def _from_colour(pixels: tf.Tensor, channels: int) -> tf.Tensor:
    if channels == 1:
        return tf.image.rgb_to_grayscale(pixels)
    return pixels if channels == 3 else tf.pad(pixels, [[0, 0], [0, 0], [0, 1]], constant_values=_OPAQUE)


def _number(encoded: tf.Tensor, start: int, dtype: tf.DType) -> tf.Tensor:
    return tf.cast(tf.io.decode_raw(tf.strings.substr(encoded, start, dtype.size), dtype)[0], tf.int32)


def _png(encoded: tf.Tensor, channels: int) -> tf.Tensor:
    pixels = _decode_any(encoded, channels)
    if channels != 4:
        return pixels
    # TensorFlow gives an opaque image of 1, 2 or 4 bits an alpha of 1, 3 or 15.
    bits = _number(encoded, 24, tf.uint8)
    is_unscaled = (bits < 8) & tf.reduce_all(tf.cast(pixels[..., 3], tf.int32) == 2**bits - 1)
    return tf.cond(is_unscaled, lambda: _from_colour(pixels[..., :3], 4), lambda: pixels)


def _bitmap(encoded: tf.Tensor, channels: int) -> tf.Tensor:
    def from_palette() -> tf.Tensor:
        # TensorFlow takes the places in the palette for grey levels.
        start = 14 + _number(encoded, 14, tf.int32)
        palette = tf.io.decode_raw(tf.strings.substr(encoded, start, 1024), tf.uint8, fixed_length=1024)
        colours = tf.reshape(palette, (256, 4))[:, 2::-1]
        return _from_colour(tf.gather(colours, tf.cast(_decode_any(encoded, 3)[..., 0], tf.int32)), channels)

    def direct() -> tf.Tensor:
        return _decode_any(encoded, 4) if channels == 4 else _from_colour(_decode_any(encoded, 3), channels)

    return tf.cond(_number(encoded, 28, tf.int16) == 8, from_palette, direct)
