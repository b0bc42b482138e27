"""`augment=`: a random crop, flips and colour changes, as a pure function of a few random numbers."""

import functools
import math
from dataclasses import replace

import tensorflow as tf

from imagerecords.dataset.manifest import ImageInfo
from imagerecords.reader import decoding, resizing
from imagerecords.reader.options import ReadOptions
from imagerecords.reader.resizing import GraphGeometry

RANDOM_NUMBERS = 9
"""An example takes so many numbers from 0 to 1: four for its crop, two for flips, and three for colour."""

_MOST_STRETCH = 4 / 3


def sample_crop(source_size: tf.Tensor, randoms: tf.Tensor, options: ReadOptions) -> GraphGeometry:
    """Returns a crop of whole pixels, whose shape is near that of the size which it is to fill."""
    source, wanted = tf.cast(source_size, tf.float64), tf.constant(options.size, tf.float64)
    randoms, least = tf.cast(randoms, tf.float64), options.augment["crop"]
    stretch = tf.exp((2 * randoms[1] - 1) * math.log(_MOST_STRETCH))
    shape = wanted * tf.stack([1, stretch])
    area = tf.reduce_prod(source) * (least + (1 - least) * randoms[0])
    # Of a long image, the largest crop of that shape is smaller than the area that was sampled.
    scale = tf.minimum(tf.sqrt(area / tf.reduce_prod(shape)), tf.reduce_min(source / shape))
    crop = tf.clip_by_value(tf.round(shape * scale), 1, source)
    return GraphGeometry(source, crop, wanted, tf.floor((source - crop + 1) * randoms[2:4]))


def decode_crop(
    encoded: tf.Tensor, randoms: tf.Tensor, image: ImageInfo, options: ReadOptions
) -> tuple[tf.Tensor, GraphGeometry]:
    """Returns a random crop of one of our own grey or RGB files. Of a JPEG, only the crop is decoded."""

    def whole() -> tuple[tf.Tensor, GraphGeometry]:
        return crop(decoding.decode(encoded, image, ReadOptions(), ours=True), randoms, image, options)

    def jpeg() -> tuple[tf.Tensor, GraphGeometry]:
        sampled = sample_crop(tf.image.extract_jpeg_shape(encoded)[:2], randoms, options)
        choice = decoding.reduction_for(sampled, options)
        step = tf.cast(tf.gather(decoding.REDUCTIONS, choice), tf.float64)
        # The window counts reduced pixels, so the crop moves to their edges, and the boxes with it.
        start, extent = tf.floor(sampled.start / step), tf.floor(sampled.crop / step)
        window = tf.cast(tf.concat([start, extent], 0), tf.int32)
        decode = functools.partial(
            tf.io.decode_and_crop_jpeg, encoded, window, image.channels, dct_method="INTEGER_ACCURATE"
        )
        pixels = decoding.at_reduction(choice, lambda reduction: decode(ratio=reduction))
        geometry = sampled._replace(start=start * step, crop=extent * step)
        return _resize_crop(tf.ensure_shape(pixels, (None, None, image.channels)), image, options), geometry

    pixels, geometry = tf.cond(tf.io.is_jpeg(encoded), jpeg, whole)
    return pixels, geometry


def crop(
    pixels: tf.Tensor, randoms: tf.Tensor, image: ImageInfo, options: ReadOptions
) -> tuple[tf.Tensor, GraphGeometry]:
    geometry = sample_crop(tf.shape(pixels)[:2], randoms, options)
    start, end = (tf.cast(each, tf.int32) for each in (geometry.start, geometry.start + geometry.crop))
    return _resize_crop(pixels[start[0] : end[0], start[1] : end[1]], image, options), geometry


def _resize_crop(pixels: tf.Tensor, image: ImageInfo, options: ReadOptions) -> tf.Tensor:
    def filtered() -> tf.Tensor:
        return resizing.resize_image(pixels, image, replace(options, resize="stretch"))

    is_by_graph = options.filter == "fast" or (options.filter == "bilinear" and options.graph_only)
    if is_by_graph and pixels.dtype == tf.uint8 and not image.alpha:
        return decoding.interpolate_if_near(pixels, options, filtered)
    return filtered()


def sample_flips(randoms: tf.Tensor, options: ReadOptions) -> tf.Tensor:
    """Returns whether to turn the image upside down, and whether to mirror it."""
    return randoms[4:6] < [options.augment.get("flip_vertical", 0), options.augment.get("flip", 0)]


def flip(values: tf.Tensor, axes: tf.Tensor, first_axis: int = 0) -> tf.Tensor:
    turned = tf.reverse(values, tf.cast(tf.where(axes)[:, 0], tf.int32) + first_axis)
    return tf.ensure_shape(turned, values.shape)


def recolour(pixels: tf.Tensor, randoms: tf.Tensor, image: ImageInfo, strength: float) -> tf.Tensor:
    """Changes brightness, contrast and saturation, each by a factor of up to 1 ± `strength`."""
    assert image.value_range is not None
    black, white = image.value_range
    brightness, contrast, saturation = tf.unstack(1 + strength * (2 * randoms[6:9] - 1))
    channels = image.channels - bool(image.alpha)
    colours = pixels[..., :channels] if image.alpha else pixels
    values = tf.reshape(tf.cast(colours, tf.float32), (-1, channels))
    mixing = tf.eye(channels)
    if channels == 3:
        mixing = saturation * mixing + (1 - saturation) * tf.constant(resizing.LUMA)[:, tf.newaxis]
    # The three are linear, so one product does them all. The last half rounds.
    middle = tf.reduce_mean(values[::61])
    offset = brightness * (1 - contrast) * middle + (1 - brightness) * black + 0.5 * pixels.dtype.is_integer
    changed = tf.clip_by_value(values @ (brightness * contrast * mixing) + offset, black, white)
    result = tf.reshape(tf.cast(changed, pixels.dtype), (*tf.unstack(tf.shape(pixels)[:2]), channels))
    return tf.ensure_shape(tf.concat([result, pixels[..., -1:]], 2) if image.alpha else result, pixels.shape)
