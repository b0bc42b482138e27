"""The findings on annotations, and the images that the report and `show` draw."""

import base64
import html
import io
import re

import numpy as np
import pytest
from PIL import Image

import imagerecords
from annotated import coco, extent, pictures, voc, voc_files
from helpers import encode
from imagerecords.cli.summary import left_out
from showing import show

GREY = encode(Image.new("RGB", (400, 200), "grey"), "PNG")


def coloured(picture):
    return np.ptp(np.asarray(picture.convert("RGB")), axis=2) > 60


def test_each_flaw_is_a_finding_on_its_image(converted):
    fine = ("cat", 10, 10, 40, 30)
    truth = {
        "fine.jpg": [fine],
        "clipped_boxes.jpg": [("cat", 60, 10, 82, 30)],
        "empty_boxes.jpg": [fine, ("cat", 5, 5, 5, 20)],
        "repeated_boxes.jpg": [fine, fine],
        "small_boxes.jpg": [("cat", 10, 10, 16, 30)],
    }
    files = pictures([*truth, "wrong_sizes.jpg"]) | voc_files(truth)
    dataset = converted(
        files | {"Annotations/wrong_sizes.xml": voc([fine], (64, 48))}, size="20x40", split="train=1"
    )
    page = (dataset.out / "report.html").read_text()
    expected = {name[:-4] for name in [*truth, "wrong_sizes.jpg"]} - {"fine"}
    for checked in (imagerecords.check(dataset.out), imagerecords.check(dataset.images, size="20x40")):
        assert expected <= checked.findings.keys()
        for name in expected:
            found = checked.findings[name]
            assert found.count == 1 and f"images/{name}.jpg" in repr(found.cases) and f"{name}.jpg" in page
    assert "small_boxes" not in imagerecords.check(dataset.images).findings


def test_an_image_without_a_yolo_file_is_a_finding(converted):
    dataset = converted(pictures(["1.jpg", "2.jpg"]) | {"labels/1.txt": "0 0.5 0.5 0.4 0.4"})
    assert "images/2.jpg" in repr(imagerecords.check(dataset.out).findings["unannotated"].cases)


@pytest.mark.parametrize("task", ["detection", "instances", "segmentation"])
def test_the_report_and_the_grid_draw_on_the_object(converted, tmp_path, task):
    name = "<i>{{cat}}"
    files = {"1.png": GREY, "coco.json": coco({"1.png": [(name, 100, 80, 300, 180)]}, size=(400, 200))}
    out = converted(files, task=task, split="train=1").out
    page = (out / "report.html").read_text()
    assert html.escape(name) in page and name not in page
    assert ("Positions" in page) == ("Object sizes" in page) == (task != "segmentation")
    tile = Image.open(io.BytesIO(base64.b64decode(re.search(r"data:image/\w+;base64,([\w+/=]+)", page)[1])))
    show(out, "--grid", tmp_path / "grid.png")
    grid = Image.open(tmp_path / "grid.png").convert("RGB")
    grid = grid.crop(extent(np.pad((np.asarray(grid) == 128).all(axis=2)[:200], ((0, 1), (0, 0)))))
    for picture in (tile, grid):
        left, _, right, bottom = np.divide(extent(coloured(picture)), picture.size * 2)
        assert (left, right, bottom) == pytest.approx((0.25, 0.75, 0.9), abs=0.03)
        assert coloured(picture)[int(0.7 * picture.height), picture.width // 2] == (task != "detection")


def test_annotations_that_were_read_are_not_called_ignored(converted):
    truth = {"1.jpg": [("cat", 10, 10, 40, 30)]}
    dataset = converted(pictures(truth) | voc_files(truth), split="train=1")
    assert left_out(imagerecords.info(dataset.out).summary) == [("Besides", "1 annotation or mask file")]
    assert "Ignored files" not in (dataset.out / "report.html").read_text()
