"""Decodes other people's image files to any channels, where TensorFlow's decoders refuse or misread some."""

from collections.abc import Callable

import tensorflow as tf

_CMYK = 4
_OPAQUE = 255


def jpeg(encoded: tf.Tensor, channels: int, decoded: Callable[[int], tf.Tensor]) -> tf.Tensor:
    """Returns a JPEG's pixels. `decoded` gives them with 1 or 3 channels."""
    if channels != 1:
        return _from_colour(decoded(3), channels)
    is_cmyk = tf.image.extract_jpeg_shape(encoded)[2] == _CMYK
    return tf.cond(is_cmyk, lambda: _from_colour(decoded(3), 1), lambda: decoded(1))


def other(encoded: tf.Tensor, channels: int) -> tf.Tensor:
    """Returns the pixels of a PNG, a BMP, or the first frame of a GIF."""
    start = tf.strings.substr(encoded, 0, 2)

    def not_png() -> tf.Tensor:
        return tf.cond(
            start == b"BM",
            lambda: _bitmap(encoded, channels),
            lambda: _from_colour(_decoded(encoded, 3), channels),
        )

    pixels = tf.cond(start == b"\x89P", lambda: _png(encoded, channels), not_png)
    return tf.ensure_shape(pixels, (None, None, channels))


def _decoded(encoded: tf.Tensor, channels: int) -> tf.Tensor:
    return tf.io.decode_image(encoded, channels, expand_animations=False)


def _from_colour(pixels: tf.Tensor, channels: int) -> tf.Tensor:
    if channels == 1:
        return tf.image.rgb_to_grayscale(pixels)
    return pixels if channels == 3 else tf.pad(pixels, [[0, 0], [0, 0], [0, 1]], constant_values=_OPAQUE)


def _number(encoded: tf.Tensor, start: int, dtype: tf.DType) -> tf.Tensor:
    return tf.cast(tf.io.decode_raw(tf.strings.substr(encoded, start, dtype.size), dtype)[0], tf.int32)


def _png(encoded: tf.Tensor, channels: int) -> tf.Tensor:
    pixels = _decoded(encoded, channels)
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
        return _from_colour(tf.gather(colours, tf.cast(_decoded(encoded, 3)[..., 0], tf.int32)), channels)

    def direct() -> tf.Tensor:
        return _decoded(encoded, 4) if channels == 4 else _from_colour(_decoded(encoded, 3), channels)

    return tf.cond(_number(encoded, 28, tf.int16) == 8, from_palette, direct)
