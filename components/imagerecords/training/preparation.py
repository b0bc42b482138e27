"""Prepares a file or a record as the model's training images were, in the graph.

TensorFlow ignores the orientation, depth and gamma of a JPEG or PNG, so their headers are read here too.
"""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import tensorflow as tf

from imagerecords.dataset.features import STANDARD
from imagerecords.dataset.manifest import ImageInfo
from imagerecords.images import encoding, measures
from imagerecords.images.decoders.png import GAMMA_TOLERANCE, SRGB_GAMMA
from imagerecords.images.depth import SENSOR_BITS
from imagerecords.images.geometry import EXIF_MARK, ORIENTATION_TAG
from imagerecords.options.image import DEFAULT_QUALITY, ImageOptions
from imagerecords.reader import decoding, resizing
from imagerecords.reader.options import ReadOptions
from imagerecords.training.data import TrainingSet
from imagerecords.wording import count

_PNG_SIGNATURE = b"\x89PNG"
_APP1, _START_OF_SCAN, _END_OF_IMAGE = 0xE1, 0xDA, 0xD9
_WINDOW = 1024  # The next marker is sought in this many bytes at a time.
_ENTRY_BYTES = 12
_BYTES_BY_TYPE = (0, 1, 0, 2, 4, 0, 0, 0, 2, 4, 0)  # Of EXIF's integers. All later types are as the last.
_PNG_FIRST_CHUNK, _PNG_SIZE_AT, _PNG_BITS = 8, 16, 24
_CHUNKS = (b"eXIf", b"gAMA", b"sRGB", b"iCCP", b"PLTE", b"IDAT")


def from_record(record: tf.Tensor, data: TrainingSet, reading: ReadOptions) -> tf.Tensor:
    image = replace(data.image, height=None, width=None)
    roles = ("image", "height", "width") if image.encoding == "raw" else ("image",)
    return decoding.decode_record(_parse(record, data, roles), image, reading, ours=False)


def from_file(file: tf.Tensor, data: TrainingSet, reading: ReadOptions) -> tf.Tensor:
    """Applies the conversion's steps to a JPEG or PNG, and then the reader's."""
    image = replace(data.image, height=None, width=None)
    if not data.options.takes_values:
        return decoding.rescale(_from_viewed_image(file, image, data.options, reading), image, reading)

    def from_values() -> tf.Tensor:
        stored = _from_values(file, image, data.options)
        return decoding.rescale(resizing.resize_image(stored, image, reading), image, reading)

    return tf.cond(
        _is_record(file), lambda: from_record(file, replace(data, features=STANDARD), reading), from_values
    )


def way_to_record(record: tf.Tensor, data: TrainingSet, reading: ReadOptions) -> tf.Tensor:
    """Returns the scale and offset that take the model's pixels to the record's, and the record's size."""
    return _way_back(tf.stack(list(_parse(record, data, ("height", "width")).values())), [reading])


def way_to_file(file: tf.Tensor, data: TrainingSet, reading: ReadOptions) -> tf.Tensor:
    """Returns the same for a JPEG or PNG, as it is when upright."""

    def upright(size: tf.Tensor, orientation: tf.Tensor) -> tf.Tensor:
        return _way_back(tf.where(orientation >= 5, size[::-1], size), [data.options, reading])

    def png() -> tf.Tensor:
        size = tf.io.decode_raw(tf.strings.substr(file, _PNG_SIZE_AT, 8), tf.int32, little_endian=False)
        return upright(tf.ensure_shape(size, [2])[::-1], _png_header(file).orientation)

    def jpeg() -> tf.Tensor:
        return upright(tf.image.extract_jpeg_shape(file)[:2], jpeg_orientation(file))

    return tf.cond(
        _is_record(file),
        lambda: way_to_record(file, replace(data, features=STANDARD), reading),
        lambda: tf.cond(tf.io.is_jpeg(file), jpeg, png),
    )


def _is_record(file: tf.Tensor) -> tf.Tensor:
    return tf.equal(tf.strings.substr(file, 0, 1), b"\n")  # This is the tag of an Example's features.


def _parse(record: tf.Tensor, data: TrainingSet, roles: Sequence[str]) -> dict[str, tf.Tensor]:
    types = {data.features[role].key: tf.string if role == "image" else tf.int64 for role in roles}
    parsed = tf.io.parse_single_example(record, {key: tf.io.FixedLenFeature([], types[key]) for key in types})
    return {role: parsed[data.features[role].key] for role in roles}


def _way_back(source: tf.Tensor, steps: Sequence[ImageOptions | ReadOptions]) -> tf.Tensor:
    size = source = tf.cast(source, tf.float64)
    scale, offset = tf.ones_like(size), tf.zeros_like(size)
    for step in steps:
        if step.size:
            _, crop, scaled, start = resizing.GraphGeometry.plan(size, step.size, step.resize)
            size = tf.constant(step.size, tf.float64) if step.resize == "pad" else scaled
            offset += scale * (start - (size - scaled) // 2 * crop / scaled)
            scale *= crop / scaled
    return tf.stack([scale, offset, source])


def _from_values(file: tf.Tensor, image: ImageInfo, options: ImageOptions) -> tf.Tensor:
    """Returns the values in a file as `--values stored`, `--window` and `--bands` would store them."""

    def jpeg() -> tuple[tf.Tensor, tf.Tensor]:
        values = tf.cast(tf.io.decode_jpeg(file, dct_method="INTEGER_ACCURATE"), tf.float32)
        return _turn_upright(values, jpeg_orientation(file)), tf.constant(False)

    def png() -> tuple[tf.Tensor, tf.Tensor]:
        with tf.control_dependencies([_assert_png(file)]):
            header = _png_header(file)
            is_deep = tf.equal(header.bits, 16)
            values = tf.cond(
                is_deep,
                lambda: tf.cast(tf.io.decode_png(file, dtype=tf.uint16), tf.float32),
                lambda: tf.cast(tf.io.decode_png(file), tf.float32),
            )
        return _turn_upright(values, header.orientation), is_deep

    values, is_deep = tf.cond(tf.io.is_jpeg(file), jpeg, png)
    values = tf.gather(values, [number - 1 for number in options.bands], axis=2) if options.bands else values
    bands = tf.shape(values)[2]
    if not options.keeps_values:
        low, high = _deep_window(values, options)
        black, white = options.fixed_window or (tf.where(is_deep, low, 0.0), tf.where(is_deep, high, 255.0))
        colour = tf.gather(values, tf.where(bands >= 3, [0, 1, 2], 0), axis=2)
        colour = tf.clip_by_value((colour - black) / (white - black), 0, 1) * 255
        alpha = tf.where(bands % 2 == 0, values[..., -1:] / tf.where(is_deep, 257.0, 1.0), 255.0)
        shown = tf.cast(tf.round(tf.concat([colour, alpha], axis=2)), tf.uint8)
        shown = shown if image.channels == 4 else _flatten_alpha(shown, options.fill)
        return _as_stored(shown, image, options)
    # As in a conversion, a file must have the set's own type, unless that was chosen.
    fits = tf.equal(bands, image.channels)
    if options.dtype == "uint8" and image.dtype in ("uint8", "uint16"):
        fits &= tf.equal(is_deep, image.dtype == "uint16")
    refusal = f"This model takes {count(image.channels, 'band')} of {image.dtype}."
    with tf.control_dependencies([tf.debugging.Assert(fits, [refusal])]):
        values = tf.ensure_shape(tf.cast(values, tf.as_dtype(image.dtype)), (None, None, image.channels))
    plain = replace(image, value_range=[0, 255 if image.dtype == "uint8" else 65535], alpha=False)
    return resizing.resize_image(values, plain, replace(_resizing(options), background=(0, 0, 0)))


def _assert_png(file: tf.Tensor) -> tf.Operation:
    return tf.debugging.Assert(
        tf.equal(tf.strings.substr(file, 0, len(_PNG_SIGNATURE)), _PNG_SIGNATURE),
        ["This model takes JPEG and PNG. imagerecords.serving.ImagePreparer converts other formats."],
    )


def _deep_window(values: tf.Tensor, options: ImageOptions) -> tuple[float, float | tf.Tensor]:
    """Returns black and white for 16 bits: those of the training set, or else by the file's own depth."""
    if options.deep_window:
        return options.deep_window
    whites = tf.constant([2.0**bits - 1 for bits in SENSOR_BITS])
    return 0.0, tf.reduce_min(tf.where(whites >= tf.reduce_max(values), whites, 65535.0))


def _from_viewed_image(
    file: tf.Tensor, image: ImageInfo, options: ImageOptions, reading: ReadOptions
) -> tf.Tensor:
    keeps_jpeg = image.encoding in ("original", "jpeg") and image.channels != 4

    def as_read(pixels: tf.Tensor, as_jpeg: bool) -> tf.Tensor:
        stored = _as_stored(pixels, image, options)
        if not as_jpeg:
            return resizing.resize_image(stored, image, reading)
        quality = options.quality or DEFAULT_QUALITY
        encode = partial(tf.io.encode_jpeg, stored, "", quality)
        encoded = tf.cond(
            tf.convert_to_tensor(encoding.halves_colour(quality, tf.reduce_min(tf.shape(stored)[:2]))),
            partial(encode, chroma_downsampling=True),
            partial(encode, chroma_downsampling=False),
        )
        # The reader shrinks a JPEG while it decodes, which gives other pixels than shrinking afterwards.
        return decoding.decode(encoded, image, reading)

    def jpeg() -> tf.Tensor:
        orientation = jpeg_orientation(file)

        def converted() -> tf.Tensor:
            pixels = _turn_upright(_decode_for_conversion(file, orientation, image, options), orientation)
            opaque = tf.pad(pixels, [(0, 0), (0, 0), (0, 1)], constant_values=255)
            return as_read(opaque if image.channels == 4 else pixels, keeps_jpeg)

        if not keeps_jpeg:
            return converted()
        unchanged = tf.equal(orientation, 1)
        if options.size:
            unchanged &= tf.reduce_all(tf.equal(tf.image.extract_jpeg_shape(file)[:2], options.size))
        return tf.cond(unchanged, lambda: decoding.decode(file, image, reading), converted)

    def png() -> tf.Tensor:
        with tf.control_dependencies([_assert_png(file)]):
            pixels = _png_as_viewed(file, options)
        shown = pixels if image.channels == 4 else _flatten_alpha(pixels, options.fill)
        return as_read(shown, image.encoding == "jpeg")

    return tf.cond(tf.io.is_jpeg(file), jpeg, png)


def _decode_for_conversion(
    file: tf.Tensor, orientation: tf.Tensor, image: ImageInfo, options: ImageOptions
) -> tf.Tensor:
    """Decodes a JPEG at the reduced scale that a conversion takes, and gives it the stored size."""

    def decoded(reduction: int = 1) -> tf.Tensor:
        return tf.io.decode_jpeg(file, 3, reduction, dct_method="INTEGER_ACCURATE")

    if options.size is None or options.filter == "nearest" or options.channels == 4:
        return decoded()
    source = tf.image.extract_jpeg_shape(file)[:2]
    has_detail = tf.strings.length(file) > tf.reduce_prod(source) // 8 * measures.BITS_A_PIXEL_WITH_DETAIL
    spare = tf.reduce_min(source) // tf.where(has_detail, measures.LEAST_SIDE // 2, measures.LEAST_SIDE)
    most = tf.reduce_sum(tf.cast(spare >= decoding.REDUCTIONS[1:], tf.int32))

    def resized(size: tuple[int, int]) -> tf.Tensor:
        geometry = resizing.GraphGeometry.plan(source, size, options.resize)
        choice = tf.minimum(most, decoding.reduction_for(geometry, ReadOptions()))
        pixels, reduction = decoding.at_reduction(choice, decoded), tf.gather(decoding.REDUCTIONS, choice)
        colour = replace(image, value_range=[0, 255], alpha=False)
        return resizing.resize_image(
            pixels, colour, replace(_resizing(options), size=size), source, reduction
        )

    height, width = options.size
    return tf.cond(orientation >= 5, lambda: resized((width, height)), lambda: resized((height, width)))


def _png_as_viewed(file: tf.Tensor, options: ImageOptions) -> tf.Tensor:
    """Returns upright RGBA of 8 bits, with the scaling rule and the gamma applied as in a conversion."""
    header = _png_header(file)

    def shallow() -> tuple[tf.Tensor, tf.Tensor]:
        colour, alpha = tf.split(tf.io.decode_png(file, 4), [3, 1], axis=2)
        # To a file without alpha TensorFlow adds the highest value of its depth, such as 1 for 1 bit.
        is_added = tf.reduce_all(tf.equal(alpha, tf.cast(2**header.bits - 1, tf.uint8)))
        return tf.cast(colour, tf.float32), tf.where(is_added, 255.0, tf.cast(alpha, tf.float32))

    def deep() -> tuple[tf.Tensor, tf.Tensor]:
        colour, alpha = tf.split(tf.cast(tf.io.decode_png(file, 4, tf.uint16), tf.float32), [3, 1], axis=2)
        black, white = _deep_window(colour, options)
        return tf.clip_by_value((colour - black) * (255 / (white - black)), 0, 255), alpha / 257

    colour, alpha = tf.cond(tf.equal(header.bits, 16), deep, shallow)
    power = SRGB_GAMMA / tf.cast(header.gamma, tf.float32)
    shown = tf.cond(abs(power - 1) > GAMMA_TOLERANCE, lambda: (colour / 255) ** power * 255, lambda: colour)
    return _turn_upright(tf.cast(tf.round(tf.concat([shown, alpha], axis=2)), tf.uint8), header.orientation)


def _flatten_alpha(pixels: tf.Tensor, background: tuple[int, int, int]) -> tf.Tensor:
    colour, alpha = tf.split(tf.cast(pixels, tf.float32), [3, 1], axis=2)
    flat = (colour * alpha + tf.constant(background, tf.float32) * (255 - alpha)) / 255
    return tf.saturate_cast(tf.round(flat), tf.uint8)


def _as_stored(pixels: tf.Tensor, image: ImageInfo, options: ImageOptions) -> tf.Tensor:
    """Converts RGB or RGBA to the dataset's size, channels and dtype."""
    pixels = tf.ensure_shape(pixels, (None, None, max(3, image.channels)))
    colour = replace(image, value_range=[0, 255], alpha=image.channels == 4)
    levels = tf.cast(resizing.resize_image(pixels, colour, _resizing(options)), tf.float32)
    if image.channels == 1:
        levels = tf.round(tf.reduce_sum(levels * resizing.LUMA, axis=-1, keepdims=True))
    return tf.cast(levels * (options.white / 255), tf.as_dtype(image.dtype))


def _resizing(options: ImageOptions) -> ReadOptions:
    """Returns what makes the reader resize as the conversion did."""
    return ReadOptions(
        size=options.size, resize=options.resize, filter=options.filter, background=options.fill
    )


def _turn_upright(pixels: tf.Tensor, orientation: tf.Tensor) -> tf.Tensor:
    def among(*orientations: int) -> tf.Tensor:
        return tf.reduce_any(tf.equal(orientation, orientations))

    transposed = tf.cond(orientation >= 5, lambda: tf.transpose(pixels, (1, 0, 2)), lambda: pixels)
    return tf.reverse(transposed, tf.boolean_mask([0, 1], [among(3, 4, 7, 8), among(2, 3, 6, 7)]))


class _Bytes:
    """A string that can be read at any place, or at many at once. Past its end it holds zeros."""

    def __init__(self, text: tf.Tensor) -> None:
        self._text = text
        self._values = tf.io.decode_raw(tf.strings.join([text, b"\0"]), tf.uint8)
        self.size = tf.size(self._values, tf.int64) - 1

    def run(self, start: Any, length: int) -> tf.Tensor:
        places = tf.cast(start, tf.int64)[..., tf.newaxis] + tf.range(length, dtype=tf.int64)
        return tf.cast(tf.gather(self._values, tf.minimum(places, self.size)), tf.int64)

    def number(self, start: Any, length: int, big_endian: Any = True) -> tf.Tensor:
        weights = tf.constant([256**place for place in range(length)], tf.int64)
        return tf.reduce_sum(self.run(start, length) * tf.where(big_endian, weights[::-1], weights), axis=-1)

    def holds(self, start: Any, text: bytes) -> tf.Tensor:
        return tf.reduce_all(tf.equal(self.run(start, len(text)), list(text)))

    def part(self, start: tf.Tensor, length: tf.Tensor) -> "_Bytes":
        return _Bytes(tf.strings.substr(self._text, tf.minimum(start, self.size), tf.maximum(length, 0)))


def jpeg_orientation(file: tf.Tensor) -> tf.Tensor:
    """Returns the EXIF orientation, from 1 to 8. Like a conversion, it passes over fill and stray bytes."""
    data = _Bytes(file)

    def is_exif(at: tf.Tensor) -> tf.Tensor:
        return data.holds(at, bytes([0xFF, _APP1])) & data.holds(at + 4, EXIF_MARK)

    def step(at: tf.Tensor, _: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        window = data.run(at, _WINDOW + 1)
        kinds = window[1:]
        opens_segment = ((kinds > 1) & (kinds < 0xD0)) | ((kinds > 0xD8) & (kinds < 0xFF))
        offsets = tf.where(tf.equal(window[:-1], 0xFF) & opens_segment)
        start, found = at + tf.minimum(tf.reduce_min(offsets), _WINDOW), tf.size(offsets) > 0
        ends_header = tf.reduce_any(tf.equal(data.run(start + 1, 1), [_START_OF_SCAN, _END_OF_IMAGE]))
        done = found & (ends_header | is_exif(start))
        return tf.where(found & ~done, start + 2 + tf.maximum(data.number(start + 2, 2), 2), start), done

    segment, _ = tf.while_loop(
        lambda at, done: ~done & (at < data.size), step, (tf.constant(2, tf.int64), tf.constant(False))
    )
    length = data.number(segment + 2, 2) - 2 - len(EXIF_MARK)
    exif = data.part(segment + 4 + len(EXIF_MARK), length)
    return tf.where(is_exif(segment), _orientation(exif), 1)


class _PngHeader(NamedTuple):
    bits: tf.Tensor
    orientation: tf.Tensor
    gamma: tf.Tensor
    """In PNG's own unit. It is that of sRGB where the file states none that counts."""


def _png_header(file: tf.Tensor) -> _PngHeader:
    data = _Bytes(file)
    names = tf.constant([int.from_bytes(name, "big") for name in _CHUNKS], tf.int64)

    def step(at: tf.Tensor, firsts: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        here = tf.where(tf.equal(data.number(at + 4, 4), names), at, data.size)
        return at + 12 + data.number(at, 4), tf.minimum(firsts, here)

    _, firsts = tf.while_loop(
        lambda at, _: (at < data.size) & ~data.holds(at + 4, b"IEND"),
        step,
        (tf.constant(_PNG_FIRST_CHUNK, tf.int64), tf.fill([len(_CHUNKS)], data.size)),
    )
    exif, gamma, srgb, profile, palette, pixels = tf.unstack(firsts)
    stated = data.number(gamma + 8, 4)
    in_place = (gamma < tf.minimum(palette, pixels)) & tf.equal(tf.minimum(srgb, profile), data.size)
    counts = in_place & (stated >= 1000) & (stated <= 1_000_000)
    return _PngHeader(
        bits=data.number(_PNG_BITS, 1),
        orientation=_orientation(data.part(exif + 8, data.number(exif, 4))),
        gamma=tf.where(counts, stated, SRGB_GAMMA),
    )


def _orientation(exif: _Bytes) -> tf.Tensor:
    """Returns the orientation, as `images.geometry.exif_orientation` does outside the graph."""
    big_endian = exif.holds(0, b"MM")
    directory = exif.number(4, 4, big_endian)
    entries = directory + 2 + _ENTRY_BYTES * tf.range(exif.number(directory, 2, big_endian))
    kinds = tf.minimum(exif.number(entries + 2, 2, big_endian), len(_BYTES_BY_TYPE) - 1)
    lengths = tf.gather(tf.constant(_BYTES_BY_TYPE, tf.int64), kinds)
    byte, short, long = (exif.number(entries + 8, length, big_endian) for length in (1, 2, 4))
    values = tf.where(tf.equal(lengths, 1), byte, tf.where(tf.equal(lengths, 2), short, long))
    is_tag = tf.equal(exif.number(entries, 2, big_endian), ORIENTATION_TAG) & (lengths > 0)
    first = tf.reduce_sum(tf.boolean_mask(values, is_tag & (entries + 8 + lengths <= exif.size))[:1])
    is_valid = (big_endian | exif.holds(0, b"II")) & (first >= 1) & (first <= 8)
    return tf.cast(tf.where(is_valid, first, 1), tf.int32)
