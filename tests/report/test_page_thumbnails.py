"""Small images of every kind of record."""

import io
import random
import warnings

import numpy as np
import pytest
from PIL import Image

from helpers import card, difference, encode
from imagerecords.images.thumbnails import Raw, thumbnail


@pytest.mark.parametrize("format", ["JPEG", "PNG", "GIF", "BMP"])
def test_a_file_is_made_small_and_keeps_its_look(format):
    small = thumbnail(encode(card(1200, 800), format), 150)

    assert (small.mode, small.size) == ("RGB", (150, 100))
    assert difference(small, card(150, 100)) < 4


@pytest.mark.parametrize("mode", ["1", "L", "LA", "P", "RGBA", "CMYK"])
def test_every_mode_becomes_rgb_and_is_never_enlarged(mode):
    picture = card().convert(mode)
    small = thumbnail(encode(picture, "JPEG" if mode == "CMYK" else "PNG"), 100)
    assert difference(small, picture.convert("RGB")) < 6


def test_sixteen_bits_are_scaled_and_what_is_transparent_is_white():
    deep = Image.fromarray(np.full((4, 4), 0x8080, np.uint16))
    assert thumbnail(encode(deep, "PNG"), 9).getpixel((0, 0)) == (128, 128, 128)
    assert thumbnail(encode(Image.new("RGBA", (4, 4)), "PNG"), 9).getpixel((0, 0)) == (255, 255, 255)


@pytest.mark.parametrize(("size", "expected"), [((4000, 1), (50, 1)), ((1, 4000), (1, 50)), ((1, 1), (1, 1))])
def test_a_sliver_keeps_a_pixel(size, expected):
    assert thumbnail(encode(Image.new("RGB", size), "JPEG"), 50).size == expected


@pytest.mark.parametrize("bands", [1, 2, 3, 4, 13])
@pytest.mark.parametrize(
    "dtype", ["bool", "uint8", "int8", "uint16", "int32", "uint64", "float16", "float64"]
)
def test_raw_values_of_any_type_run_from_dark_to_light(dtype, bands):
    values = np.zeros((6, 8, bands), dtype)
    values[:, 4:] = high = 1 if dtype == "bool" else 100
    if bands in (2, 4):
        values[..., -1] = np.iinfo(dtype).max if np.dtype(dtype).kind in "iu" else high

    for value_range in (None, (0, high)):
        small = thumbnail(values.tobytes(), 50, Raw(values.shape, dtype, value_range, alpha=bands in (2, 4)))
        assert small.size == (8, 6)
        assert max(small.getpixel((0, 0))) < 20
        assert min(small.getpixel((7, 0))) >= 100


def test_bytes_that_make_no_picture_give_none():
    jpeg = encode(card(), "JPEG")
    assert [thumbnail(data, 50) for data in (b"", b"text", jpeg[:100], b"\x89PNG")] == [None] * 4
    assert thumbnail(bytes(5), 50, Raw((2, 2, 1), "uint8")) is None
    assert thumbnail(b"", 50, Raw((0, 2, 1), "float32")) is None


def test_a_large_photo_prints_no_warning(monkeypatch):
    data = encode(card(), "JPEG")
    monkeypatch.setattr(Image, "MAX_IMAGE_PIXELS", 2000)
    with pytest.warns(Image.DecompressionBombWarning):
        Image.open(io.BytesIO(data))
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        assert thumbnail(data, 60).size == (60, 40)


@pytest.mark.parametrize("format", ["JPEG", "PNG"])
def test_a_damaged_file_gives_what_pillow_can_decode_and_else_none(format):
    chance, whole = random.Random(0), encode(card(24, 16), format)
    decoded = []
    for _ in range(200):
        data = bytearray(whole[: chance.randrange(len(whole) // 2, 2 * len(whole))])
        data[chance.randrange(len(data))] = chance.randrange(256)
        try:
            expected = Image.open(io.BytesIO(data)).convert("RGB")
        except (OSError, SyntaxError, ValueError, Image.DecompressionBombError):
            assert thumbnail(bytes(data), 2000) is None
        else:
            decoded.append(expected)
            expected.thumbnail((2000, 2000), Image.Resampling.BILINEAR)
            assert thumbnail(bytes(data), 2000).size == expected.size
    assert 0 < len(decoded) < 200
