"""Which pixels a mask or an outline covers."""

import numpy as np
import pytest
from PIL import Image, ImageDraw

from annotated import (
    HEIGHT,
    WIDTH,
    coco,
    cvat,
    extent,
    labelme,
    outline,
    patch,
    pictures,
    png,
    studio,
)
from helpers import encode
from imagerecords.images.geometry import Geometry
from imagerecords.labels.shapes import model, regions
from imagerecords.options.image import ImageOptions

ONE = pictures(["1.jpg"], "")


def test_a_palette_mask_is_its_indices(converted):
    """tensorflow/tensorflow#28256"""
    dataset = converted(pictures(["1.jpg"]) | {"masks/1.png": png(patch(15), [0] * 45 + [192, 128, 128])})
    np.testing.assert_array_equal(dataset.masks(), [patch(15)])


def test_resizing_invents_no_class(converted):
    """milesial/Pytorch-UNet#311"""
    dataset = converted(pictures(["1.jpg"]) | {"masks/1.png": png(patch(2, (27, 7, 53, 29)))}, size="20x40")
    assert np.unique(dataset.masks()).tolist() == [0, 2]


def test_a_binary_mask_saved_as_jpeg_is_cut_in_two(converted):
    """mantasu/glasses-detector#23"""
    ImageDraw.Draw(disc := Image.new("L", (WIDTH, HEIGHT))).ellipse((25, 5, 55, 35), 255)
    dataset = converted(pictures(["1.jpg"]) | {"masks/1.jpg": encode(disc, "JPEG")})
    np.testing.assert_array_equal(dataset.masks(), [np.asarray(disc) // 255])
    assert "JPEG" in dataset.warnings


CORNERS = np.reshape(outline(2.6, 2.6, 7.6, 7.6), (4, 2))
FRACTIONS = CORNERS / (WIDTH, HEIGHT)
SQUARES = {
    "coco.json": coco({"1.jpg": [("cat", 2.6, 2.6, 7.6, 7.6)]}),
    "1.json": labelme([{"label": "cat", "points": CORNERS.tolist()}]),
    "1.txt": " ".join(map(str, [0, *FRACTIONS.ravel()])),
    "annotations.xml": cvat({"1.jpg": '<polygon label="cat" points="2.6,2.6;7.6,2.6;7.6,7.6;2.6,7.6"/>'}),
    "export.json": studio(
        {"1.jpg": [{"points": (100 * FRACTIONS).tolist(), "polygonlabels": ["cat"]}]}, "polygonlabels"
    ),
}


@pytest.mark.parametrize("name", SQUARES)
def test_corners_are_not_cut_to_whole_pixels(converted, name):
    """roboflow/supervision#2593"""
    (mask,) = converted(ONE | {name: SQUARES[name]}, task="instances").masks()
    assert (extent(mask), mask.sum()) == ((3, 3, 8, 8), 25)


@pytest.mark.parametrize("resize", ["stretch", "crop", "pad"])
@pytest.mark.parametrize("orientation", [1, 6])
def test_a_mask_that_is_looked_up_at_the_stored_size_is_the_whole_one_shrunk(resize, orientation):
    random, size = np.random.default_rng(0), (301, 417)
    whole = Geometry.plan(size, 1, ImageOptions())
    small = Geometry.plan(size, orientation, ImageOptions(size=(40, 56), resize=resize))
    outline = model.polygon(random.uniform(-20, 420, (9, 2)).tolist())
    for region in (outline, regions.from_bitmap(random.random(size) < 0.4)):
        expected = small.mask(regions.bitmap(region, whole, (1, 1)), 0)
        assert expected.any() and np.array_equal(regions.bitmap(region, small, (1, 1)), expected)
