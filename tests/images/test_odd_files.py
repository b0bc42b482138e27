"""Images at the edge of their formats: one pixel thin, or with chunks that libpng complains of."""

import io
import itertools
import zlib

import numpy as np
import pytest
import tensorflow as tf
import tifffile
from PIL import Image, ImageOps

from imagerecords.images.prepare import prepare
from imagerecords.images.thumbnails import reduced_values, thumbnail
from imagerecords.images.types import Note
from imagerecords.options.image import ImageOptions
from imagerecords.reasons import Rejection
from images.specimens import chunk, png, scene


@pytest.mark.parametrize("encoding", ["png", "jpeg", "raw"])
@pytest.mark.parametrize("mode", ["L", "RGB"])
@pytest.mark.parametrize("size", [(1, 17), (17, 1), (1, 1)])
def test_an_image_one_pixel_thin_is_turned_every_way(size, mode, encoding):
    picture = Image.linear_gradient("L").rotate(45 * (size[0] > 1)).resize(size).convert(mode)
    for orientation, resized in itertools.product(range(1, 9), (None, (3, 2))):
        picture.save(file := io.BytesIO(), "TIFF", tiffinfo={274: orientation})
        stored = prepare(file.getvalue(), ImageOptions(encoding=encoding, size=resized))
        picture.getexif()[274] = orientation
        upright = np.asarray(ImageOps.exif_transpose(picture).convert("L"), int)
        assert (stored.height, stored.width) == (resized or upright.shape)
        if encoding != "raw" and not resized:
            assert np.abs(np.asarray(Image.open(io.BytesIO(stored.data)).convert("L")) - upright).max() < 8


@pytest.mark.parametrize(
    ("name", "body"),
    [
        *((name, b"") for name in (b"abcd", b"ABCD", b"sRGB", b"pHYs", b"bKGD", b"sBIT")),
        *((name, bytes(26)) for name in (b"fcTL", b"fdAT")),
        (b"zTXt", b"key\0\5\5ab"),
        (b"eXIf", b"MM"),
    ],
)
def test_a_chunk_that_libpng_complains_of_is_left_out(name, body):
    pixels = np.zeros((2, 2, 3), np.uint8)
    stored = prepare(png(pixels, before=chunk(name, body)), ImageOptions())
    assert (stored.data, stored.notes) == (png(pixels), (Note.REPAIRED,))


@pytest.mark.parametrize(
    ("name", "body"),
    [
        *((name, b"") for name in (b"hIST", b"tIME", b"tEXt", b"oFFs")),
        *((name, b"key\0\5\5ab") for name in (b"iTXt", b"sPLT", b"pCAL")),
        (b"iTXt", b"key\0\1\0\0\0not deflated"),
        (b"zTXt", b"key\0\0not deflated"),
        (b"sCAL", b"\x010\x001"),
    ],
)
def test_malformed_metadata_is_cut_and_stops_no_decoder_if_kept(name, body):
    pixels = scene(2, 2)
    data = png(pixels, before=chunk(name, body))
    stored = prepare(data, ImageOptions())
    assert (stored.data, stored.notes) == (png(pixels), (Note.METADATA_CUT,))
    kept = prepare(data, ImageOptions(keep_metadata=True)).data
    assert np.array_equal(tf.io.decode_png(kept), pixels)
    assert np.array_equal(Image.open(io.BytesIO(kept)), pixels)


@pytest.mark.parametrize(
    ("name", "body"),
    [
        (b"iTXt", b"XML:com.adobe.xmp\0\0\0\0\0<x/>"),
        (b"iTXt", b"key\0\1\0en\0key\0" + zlib.compress(b"text")),
        (b"zTXt", b"key\0\0" + zlib.compress(b"text")),
        (b"sPLT", b"key\0\x08" + bytes(12)),
        (b"sCAL", b"\x010.5\x001e-3"),
        (b"pCAL", b"key\0" + bytes(7) + b"\xff\0\2metre\0-1\x002.5"),
    ],
)
def test_a_sound_chunk_of_text_is_kept_when_asked(name, body):
    data = png(np.zeros((2, 2, 3), np.uint8), before=chunk(name, body))
    assert prepare(data, ImageOptions(keep_metadata=True)).data is data
    assert name not in prepare(data, ImageOptions()).data


def test_the_values_of_a_tiff_with_layers_are_those_of_a_frame():
    volume = np.arange(5 * 16 * 16, dtype=np.uint16).reshape(5, 16, 16)
    tifffile.imwrite(
        file := io.BytesIO(), volume, volumetric=True, tile=(16, 16, 16), photometric="minisblack"
    )
    stored = prepare(file.getvalue(), ImageOptions(values="stored"))
    assert (stored.data, stored.notes) == (volume[0].tobytes(), (Note.FIRST_FRAME,))


def test_a_rejection_holds_no_address_in_memory():
    np.save(file := io.BytesIO(), np.zeros((2, 2)))
    with pytest.raises(Rejection, match="damaged") as rejection:
        prepare(file.getvalue().replace(b"False", b"Fxlse"), ImageOptions())
    assert "0x" not in rejection.value.detail


@pytest.mark.parametrize(("name", "head"), [(b"zTXt", b"key\0\0"), (b"iTXt", b"key\0\1\0\0\0")])
def test_a_record_with_a_long_note_is_shown_and_measured(name, head):
    pixels = scene(4, 4)
    data = png(pixels, before=chunk(name, head + zlib.compress(bytes(9_000_000))))
    kept = prepare(data, ImageOptions(keep_metadata=True)).data
    assert np.array_equal(thumbnail(kept, 4), pixels)
    assert np.array_equal(reduced_values(kept, 4, 3, None), pixels)
