"""Phone rotations, scientific TIFFs, wide raw types, and trusting the header."""

import io

import numpy as np
import pillow_heif
import pytest
import tifffile
from PIL import Image

from helpers import card, difference, encode, photo
from imagerecords.images.prepare import prepare
from imagerecords.options.image import ImageOptions
from imagerecords.reasons import Rejection

pillow_heif.register_heif_opener()


def raw(data, **options):
    stored = prepare(data, ImageOptions(encoding="raw", **options))
    return np.frombuffer(stored.data, stored.dtype).reshape(stored.height, stored.width, stored.channels)


def tiff(values, **options):
    file = io.BytesIO()
    tifffile.imwrite(file, values, **options)
    return file.getvalue()


@pytest.mark.parametrize("format", ["HEIF", "AVIF", "TIFF"])
@pytest.mark.parametrize(
    ("orientation", "stored_as"), [(6, Image.Transpose.ROTATE_90), (2, Image.Transpose.FLIP_LEFT_RIGHT)]
)
def test_a_turned_image_is_turned_back_once(format, orientation, stored_as):
    exif = Image.Exif()
    exif[0x0112] = orientation
    quality = {} if format == "TIFF" else {"quality": 95}
    data = encode(card(96, 64).transpose(stored_as), format, exif=exif.tobytes(), **quality)
    assert difference(raw(data), card(96, 64)) < 5


def test_the_no_data_value_does_not_set_the_range():
    data = tiff(np.array([[-9999, 100, 300]], np.int16), extratags=[(42113, "s", 0, "-9999")])
    assert raw(data, channels=1).ravel().tolist() == [0, 0, 255]


def test_premultiplied_alpha_is_not_applied_twice():
    data = tiff(
        np.full((2, 2, 4), (100, 0, 0, 128), np.uint8), photometric="rgb", extrasamples=["assocalpha"]
    )
    assert difference(raw(data)[0, 0], (227, 127, 127)) <= 1


@pytest.mark.parametrize(("dtype", "white"), [("uint16", 65535), ("float16", 255), ("float64", 255)])
def test_wide_types_keep_the_steps_of_16_bits(dtype, white):
    values = np.array([[0, 300, 65535]], np.uint16)
    pixels = raw(encode(Image.fromarray(values), "PNG"), dtype=dtype, channels=1)
    np.testing.assert_allclose(pixels.ravel(), values[0] / 65535 * white, rtol=1e-3)


def test_header_inspection_trusts_the_pixels_but_still_turns_images_upright():
    hollow = photo(0, (400, 300))[:3000] + b"\xff\xd9"
    assert prepare(hollow, ImageOptions(inspect="header")).data is hollow
    with pytest.raises(Rejection):
        prepare(hollow, ImageOptions())
    exif = Image.Exif()
    exif[0x0112] = 6
    turned = prepare(encode(card(60, 40), "JPEG", exif=exif), ImageOptions(inspect="header"))
    assert (turned.height, turned.width) == (60, 40)
