"""Where a box lies: on turned photos, over the edge, and as each tool states it."""

import numpy as np
import pytest

import imagerecords
from annotated import (
    HEIGHT,
    PETS,
    WIDTH,
    coco,
    exports,
    outline,
    patch,
    pictures,
    studio,
    turned,
    voc,
    yolo,
)
from helpers import card, encode

ONE = pictures(["1.jpg"], "")
CAT = [("cat", 28, 8, 52, 28)]
SIDEWAYS = {"1.jpg": turned(card(40, 20), 6)}


def test_a_box_drawn_upright_is_divided_by_the_upright_size(converted):
    """tensorflow/models#5474"""
    record = converted(SIDEWAYS | {"1.xml": voc([("cat", 2, 2, 18, 38)], (20, 40))}).records["1.jpg"]
    assert (record["image/width"], record["image/height"]) == ([20], [40])
    assert record["image/object/bbox/ymax"] == [pytest.approx(0.95)]


def test_the_stored_size_of_a_turned_photo_does_not_clip_its_box_away(converted):
    """HumanSignal/label-studio#6608"""
    truth = {"1.jpg": [("cat", 2, 25, 12, 35)]}
    dataset = converted(SIDEWAYS | {"result.json": coco(truth, size=(40, 20))})
    assert dataset.boxes == truth and "upright" in dataset.warnings


def test_a_stated_size_of_0_gives_way_to_the_real_one(converted):
    """HumanSignal/labelImg#309"""
    dataset = converted({"1.jpg": encode(card(WIDTH, HEIGHT), "PNG"), "1.xml": voc(CAT, (0, 0))})
    assert dataset.boxes == {"1.jpg": CAT} and dataset.info.summary.findings["wrong_sizes"] == 1


def test_a_part_s_box_is_not_the_object_s(converted):
    """rykov8/ssd_keras#124"""
    part = voc([("foot", 1, 1, 5, 5)]).splitlines()[2].replace("object>", "part>")
    assert converted(ONE | {"1.xml": voc(CAT, inside=part)}).boxes == {"1.jpg": CAT}


def test_voc_has_floats(converted):
    """Tony607/voc2coco#5"""
    dataset = converted(ONE | {"1.xml": voc([("cat", 28, 8.70000076293945, 52, 28)])})
    assert dataset.boxes == {"1.jpg": [("cat", 28, 8.7, 52, 28)]}


def test_a_ring_of_four_numbers_costs_only_that_ring(converted):
    """cocodataset/cocoapi#159"""
    rings = [[35, 20, 35, 28], outline(28, 8, 52, 28)]
    dataset = converted(ONE | {"coco.json": coco({"1.jpg": CAT}, segmentation=rings)}, task="instances")
    np.testing.assert_array_equal(dataset.masks(), [patch()])
    assert list(dataset.rejected) == ["coco.json: annotation 1"]


def test_label_studio_turns_a_box_in_pixels_about_its_corner(converted):
    """HumanSignal/label-studio#2293"""
    box = {"x": 20, "y": 20, "width": 30, "height": 20, "rotation": 90, "rectanglelabels": ["cat"]}
    files = pictures(["1.jpg"], size=(1000, 500)) | {
        "export.json": studio({"1.jpg": [box]}, size=(1000, 500))
    }
    assert converted(files).boxes == {"1.jpg": [("cat", 100, 100, 200, 400)]}


def test_an_upload_s_prefix_is_no_part_of_its_name(converted):
    """HumanSignal/label-studio#5438"""
    export = exports({"1.jpg": CAT})["label-studio"]
    assert "-1.jpg" in export["project-7.json"] and converted(ONE | export).boxes == {"1.jpg": CAT}


def test_a_box_just_over_the_edge_is_clipped_without_a_word(converted):
    """google/automl#99"""
    dataset = converted(ONE | {"coco.json": coco({"1.jpg": [("cat", 70, 0, 80.4, 10)]})})
    assert dataset.boxes == {"1.jpg": [("cat", 70, 0, 80, 10)]}
    assert not dataset.info.summary.findings.get("clipped_boxes")


def test_a_corner_well_outside_costs_neither_box(converted):
    """ultralytics/ultralytics#13924"""
    dataset = converted(ONE | {"classes.txt": "cat", "1.txt": yolo([*CAT, ("cat", 60, 5, 83.2, 20)])})
    assert dataset.boxes == {"1.jpg": [*CAT, ("cat", 60, 5, 80, 20)]}
    assert dataset.info.summary.findings["clipped_boxes"] == 1


def test_an_image_with_no_box_is_kept_and_checked(converted):
    """cleanlab/cleanlab#1234"""
    out = converted(pictures() | exports()["coco"], split="train=1").out
    for read in (imagerecords.load, imagerecords.records):
        assert sorted(tuple(found["boxes"].shape) for _, found in read(out, "train")) == [
            (0, 4),
            (1, 4),
            (2, 4),
        ]
    assert imagerecords.check(out).dataset.splits["train"].num_examples == len(PETS)
