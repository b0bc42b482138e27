"""The reader's resizing and scaling, held against the writer's."""

import numpy as np
import pytest
import tensorflow as tf
from PIL import Image

import imagerecords
from helpers import card, difference, encode, lay, photo
from imagerecords import UsageError
from imagerecords.dataset.manifest import ImageInfo
from imagerecords.images.geometry import Geometry
from imagerecords.options.image import ImageOptions
from imagerecords.reader import decoding
from imagerecords.reader.options import ReadOptions
from imagerecords.reader.resizing import GraphGeometry, resize_image


def resize(pixels, size, mode):
    image = ImageInfo(
        encoding="raw", height=None, width=None, channels=pixels.shape[2], dtype="uint8", value_range=[0, 255]
    )
    return resize_image(pixels, image, ReadOptions(size=size, resize=mode))


def by_label(out, **options):
    read = imagerecords.load(out, "train", **options).as_numpy_iterator()
    return [image for image, _ in sorted(read, key=lambda pair: pair[1])]


@pytest.fixture(scope="module")
def originals(tmp_path_factory):
    folder = tmp_path_factory.mktemp("originals")
    clear = card(50, 70).convert("RGBA")
    clear.paste((255, 0, 255, 0), (0, 0, 21, 70))
    files = {
        "train/0/large.jpg": photo(0, (803, 501)),
        "train/1/tall.png": encode(card(45, 100), "PNG"),
        "train/2/small.jpg": photo(1, (17, 11)),
        "train/3/clear.png": encode(clear, "PNG"),
    }
    imagerecords.convert(lay(folder / "images", files), folder / "out", workers=1)
    return folder


@pytest.mark.parametrize(
    "options",
    [
        {"resize": "stretch", "filter": "lanczos"},
        {"resize": "crop", "filter": "bicubic"},
        {"resize": "crop", "filter": "nearest"},
        {"resize": "pad", "background": "#102030"},
        {"resize": "shorter"},
    ],
    ids=str,
)
def test_it_resizes_as_the_writer_does(originals, tmp_path, options):
    imagerecords.convert(originals / "images", tmp_path, size=(24, 32), encoding="raw", workers=1, **options)
    pairs = list(zip(by_label(originals / "out", size=(24, 32), **options), by_label(tmp_path), strict=True))
    # The last was laid over its background when it was converted.
    assert max(difference(read, written) for read, written in pairs[:3]) < 1


@pytest.mark.parametrize("channels", [1, 4])
def test_grey_and_alpha_are_padded_as_the_writer_pads(originals, tmp_path, channels):
    padded = {"size": (24, 32), "resize": "pad"}
    for name, options in (("whole", {}), ("padded", padded)):
        imagerecords.convert(
            originals / "images", tmp_path / name, channels=channels, encoding="raw", workers=1, **options
        )
    for read, written in zip(
        by_label(tmp_path / "whole", **padded), by_label(tmp_path / "padded"), strict=True
    ):
        assert difference(read, written) < 1


def test_a_large_jpeg_is_decoded_smaller_but_never_below_the_target(originals, monkeypatch):
    monkeypatch.setattr(decoding, "resize_image", lambda pixels, *_: pixels)
    assert by_label(originals / "out", size=(24, 32))[0].shape == (63, 101, 3)
    assert by_label(originals / "out", size=(300, 32))[0].shape == (501, 803, 3)


@pytest.mark.parametrize("size", [(24, 32), (224, 224), (300, 32), (700, 700)])
def test_the_fast_filter_stays_close_and_does_not_alias(tmp_path, size):
    stripes = Image.fromarray(np.tile(np.uint8([0, 255]), (501, 400)))
    files = {
        "train/0/photo.jpg": photo(0, (803, 501)),
        "train/1/stripes.jpg": encode(stripes, "JPEG", quality=95),
    }
    imagerecords.convert(lay(tmp_path / "in", files), tmp_path / "out", workers=1)
    fast, exact = (by_label(tmp_path / "out", size=size, filter=each) for each in ("fast", "bilinear"))
    assert difference(fast[0], exact[0]) < 2
    assert size[1] > 400 or difference(fast[1], np.full_like(fast[1], 128)) < 5


def test_resize_works_in_a_graph_on_an_image_of_unknown_size():
    signature = [tf.TensorSpec((None, None, 3), tf.uint8)]
    crop = tf.function(lambda pixels: resize(pixels, (20, 20), mode="crop"), input_signature=signature)
    expected = card().resize((20, 20), Image.Resampling.BILINEAR, box=(10, 0, 50, 40))

    assert crop.get_concrete_function().output_shapes == (20, 20, 3)
    assert difference(crop(np.asarray(card())), expected) < 0.5


@pytest.mark.parametrize(
    ("dtype", "stored"), [("uint8", (0, 255)), ("uint16", (0, 4095)), ("float64", (-4, 4))]
)
@pytest.mark.parametrize("batch_size", [None, 2])
def test_a_range_is_scaled_from_the_stored_one(tmp_path, dtype, stored, batch_size):
    image = np.array([stored] * 5, dtype)
    imagerecords.write_arrays(
        [image, image], [0, 0], tmp_path, value_range=stored, split="train=1", workers=1
    )
    read, _ = next(iter(imagerecords.load(tmp_path, "train", value_range=(-1, 1), batch_size=batch_size)))

    assert read.dtype == tf.float32
    assert np.unique(read.numpy().reshape(-1, 2), axis=0).tolist() == [[-1, 1]]


def test_what_cannot_be_done_is_refused(originals, tmp_path):
    imagerecords.write_arrays(np.ones((2, 5, 6)), [0, 0], tmp_path, split="train=1", workers=1)
    for options in ({"value_range": (0, 1)}, {"size": (8, 8), "resize": "pad"}):
        with pytest.raises(UsageError, match="does not state the range"):
            imagerecords.load(tmp_path, "train", **options)
    with pytest.raises(UsageError, match="cannot be batched"):
        imagerecords.load(originals / "out", "train", size=(8, 8), resize="shorter", batch_size=2)
    with pytest.raises(UsageError, match="needs a size"):
        imagerecords.load(tmp_path, "train", resize="crop")
    shorter = imagerecords.load(tmp_path, "train", size=(10, 10), resize="shorter", batch_size=2)
    assert shorter.element_spec[0].shape == next(iter(shorter))[0].shape == (2, 10, 12, 1)


@pytest.mark.parametrize("mode", ["stretch", "crop", "pad", "shorter"])
@pytest.mark.parametrize("size", [(1, 1), (10, 10), (7, 30), (64, 48)])
def test_the_graph_plans_the_sizes_that_the_writer_does(mode, size):
    # Among these are sides that scale to a half, which both must round alike, and to less than a pixel.
    for source in [(1, 1), (1, 90), (5, 20), (20, 7), (4, 5), (10, 10), (333, 500), (97, 13)]:
        expected = Geometry.plan(source, 1, ImageOptions(size=size, resize=mode))
        planned = GraphGeometry.plan(tf.constant(source), size, mode)

        for part in ("source", "crop", "scaled", "shrinkage"):
            assert np.array_equal(getattr(planned, part), getattr(expected, part)), (source, part)
        assert resize(tf.zeros((*source, 1), tf.uint8), size, mode=mode).shape[:2] == expected.canvas
