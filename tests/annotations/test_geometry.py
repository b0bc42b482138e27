"""Boxes and masks stay on their pixels, through every turn and resize, in the writer and both readers."""

import io

import numpy as np
import pytest
from PIL import Image, ImageOps

import imagerecords
from annotated import HEIGHT, WIDTH, coco, extent, patch, pictures, png, turned, voc
from helpers import encode

MODES = ["stretch", "crop", "pad", "shorter"]
BOX = (24, 6, 44, 22)
MARKED = Image.fromarray(patch((255, 0, 0), BOX))


def red(image):
    image = np.asarray(image)
    return extent((image[..., 0] > 127) & (image[..., 1] < 127))


def upright(orientation):
    return ImageOps.exif_transpose(Image.open(io.BytesIO(turned(MARKED, orientation, "PNG"))))


def assert_on_the_mark(image, found):
    np.testing.assert_allclose(found["boxes"], [red(image)], atol=1.01)
    assert found["masks"].shape == (1, *image.shape[:2])
    np.testing.assert_allclose(extent(found["masks"][0]), red(image), atol=1)


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("coordinates", ["upright", "stored"])
def test_the_writer_moves_them_with_the_pixels(converted, mode, coordinates):
    truth = {
        f"{n}.png": [("cat", *(BOX if coordinates == "stored" else map(int, red(upright(n)))))]
        for n in range(1, 9)
    }
    files = {f"{n}.png": turned(MARKED, n, "PNG") for n in range(1, 9)} | {"coco.json": coco(truth)}
    options = {
        "size": "54x66",
        "resize": mode,
        "encoding": "png",
        "coordinates": coordinates,
        "split": "train=1",
    }
    found = imagerecords.records(converted(files, task="instances", **options).out, "train")
    assert len(found) == 8
    for image, objects in found:
        assert_on_the_mark(image, objects)


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.slow
def test_the_readers_move_them_with_the_pixels(converted, mode):
    files = {"1.png": encode(MARKED, "PNG"), "coco.json": coco({"1.png": [("cat", *BOX)]})}
    out = converted(files, task="instances", split="train=1").out
    for size in ((54, 66), (31, 23)):
        (loaded,) = imagerecords.load(out, "train", size=size, resize=mode).as_numpy_iterator()
        (read,) = imagerecords.records(out, "train", size=size, resize=mode)
        assert_on_the_mark(*loaded)
        np.testing.assert_allclose(read[1]["boxes"], loaded[1]["boxes"], atol=1e-4)
        np.testing.assert_array_equal(read[1]["masks"], loaded[1]["masks"], strict=True)


@pytest.mark.parametrize("mode", MODES)
def test_a_mask_of_classes_is_resized_alike_by_all_three(converted, mode):
    ids = np.random.default_rng(0).integers(0, 5, (HEIGHT, WIDTH), np.uint8)
    out = converted(pictures(["1.jpg"]) | {"masks/1.png": png(ids)}, split="train=1").out
    read = [
        next(iter(each(out, "train", size=(31, 23), resize=mode)))[1]
        for each in (imagerecords.load, imagerecords.records)
    ]
    (expected,) = converted({}, split="train=1", size="31x23", resize=mode).masks()
    np.testing.assert_array_equal(read, [expected[..., None]] * 2)
    assert (255 in expected) == (mode == "pad")


@pytest.mark.parametrize("is_upright", [True, False])
def test_a_mask_lies_on_a_turned_photo_whichever_way_it_was_saved(converted, is_upright):
    mask = (upright(6) if is_upright else MARKED).getchannel("R")
    files = {"images/1.jpg": turned(MARKED, 6), "masks/1.png": encode(mask, "PNG")}
    assert extent(converted(files).masks()[0]) == red(upright(6))


def test_a_box_that_fits_only_the_stored_photo_is_taken_so(converted):
    dataset = converted({"1.jpg": turned(MARKED, 6), "1.xml": voc([("cat", 50, 5, 70, 15)])})
    assert (
        dataset.boxes == {"1.jpg": [("cat", 25, 50, 35, 70)]} and "before its EXIF turn" in dataset.warnings
    )


def test_a_box_that_fits_both_ways_earns_a_warning_that_the_flag_ends(converted):
    box = ("cat", 5, 5, 30, 15)
    dataset = converted({"1.jpg": turned(MARKED, 6), "1.xml": voc([box])})
    assert dataset.boxes == {"1.jpg": [box]} and "--coordinates stored" in dataset.warnings
    dataset = converted({}, coordinates="stored")
    assert dataset.boxes == {"1.jpg": [("cat", 25, 5, 35, 30)]} and "EXIF" not in dataset.warnings


def test_boxes_of_images_that_were_shrunk_later_are_scaled(converted):
    dataset = converted(pictures(["1.jpg"]) | {"1.xml": voc([("cat", 200, 100, 600, 300)], (800, 400))})
    assert dataset.boxes == {"1.jpg": [("cat", 20, 10, 60, 30)]} and "scaled" in dataset.warnings


def test_an_object_that_a_crop_cuts_off_is_dropped_with_all_that_it_has(converted):
    files = pictures(["1.jpg"]) | {
        "coco.json": coco({"1.jpg": [("cat", 0, 0, 15, 15), ("dog", 10, 10, 40, 30)]})
    }
    out = converted(files, task="instances", split="train=1").out
    ((extras, loaded),) = imagerecords.load(out, "train", size=(40, 40), resize="crop", features=["text"])
    assert extras["text"].numpy().tolist() == [b"dog"]
    for found in (loaded, imagerecords.records(out, "train", size=(40, 40), resize="crop")[0][1]):
        assert (np.asarray(found["boxes"]).tolist(), list(found["labels"]), len(found["masks"])) == (
            [[0, 10, 20, 30]],
            [1],
            1,
        )
    dataset = converted({}, size="40x40", resize="crop")
    assert dataset.boxes == {"1.jpg": [("dog", 0, 10, 20, 30)]} and "cut off 1 box" in dataset.warnings
