"""Reads, in the graph, the orientation, depth and gamma of a JPEG or PNG, which TensorFlow ignores."""

from typing import Any, NamedTuple

import tensorflow as tf

from imagerecords.images.decoders.png_chunks import SRGB_GAMMA
from imagerecords.images.geometry import EXIF_MARK, ORIENTATION_TAG

_APP1, _START_OF_SCAN, _END_OF_IMAGE = 0xE1, 0xDA, 0xD9
_WINDOW = 1024  # The next marker is sought in this many bytes at a time.
_ENTRY_BYTES = 12
_BYTES_BY_TYPE = (0, 1, 0, 2, 4, 0, 0, 0, 2, 4, 0)  # Of EXIF's integers. All later types are as the last.
_PNG_BITS, _PNG_FIRST_CHUNK = 24, 8
_CHUNKS = (b"eXIf", b"gAMA", b"sRGB", b"iCCP", b"PLTE", b"IDAT")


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


class PngHeader(NamedTuple):
    bits: tf.Tensor
    orientation: tf.Tensor
    gamma: tf.Tensor
    """In PNG's own unit. It is that of sRGB where the file states none that counts."""


def png_header(file: tf.Tensor) -> PngHeader:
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
    return PngHeader(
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
