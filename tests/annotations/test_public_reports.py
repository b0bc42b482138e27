"""Faults that people have reported of other converters, each on the smallest input that shows it."""

import numpy as np
import pytest
from google.protobuf import descriptor_pb2, text_format
from PIL import Image, ImageDraw

import imagerecords
from annotated import (
    HEIGHT,
    PETS,
    WIDTH,
    coco,
    cvat,
    exports,
    extent,
    labelme,
    outline,
    patch,
    pictures,
    png,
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


@pytest.mark.parametrize("dummy", ["pets", "cat"])
def test_roboflow_s_dummy_is_no_class_and_an_unused_class_is_one(converted, dummy):
    """roboflow/rf-detr#1303"""
    categories = [{"id": 0, "name": dummy, "supercategory": "none"}]
    categories += [{"id": n, "name": name, "supercategory": dummy} for n, name in ((1, "ant"), (2, "cat"))]
    dataset = converted(ONE | {"_annotations.coco.json": coco({"1.jpg": CAT}, categories)})
    assert (dataset.info.class_names, dataset.boxes) == (["ant", "cat"], {"1.jpg": CAT})


def test_a_category_of_id_0_keeps_its_name(converted):
    """open-edge-platform/datumaro#733"""
    categories = [{"id": 0, "name": "cat"}, {"id": 1, "name": "dog"}]
    assert converted(ONE | {"result.json": coco({"1.jpg": CAT}, categories)}).boxes == {"1.jpg": CAT}


def test_the_order_of_categories_does_not_decide_the_ids(converted):
    """open-mmlab/mmdetection#1732"""
    listed = [{"id": 1, "name": "cat"}, {"id": 2, "name": "dog"}]
    files = pictures(["1.jpg"], "train/") | pictures(["2.jpg"], "valid/")
    files |= {
        "train/coco.json": coco({"1.jpg": CAT}, listed),
        "valid/coco.json": coco({"2.jpg": CAT}, listed[::-1]),
    }
    assert [each["image/object/class/label"] for each in converted(files).records.values()] == [[1], [1]]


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


def test_a_source_id_is_a_number_that_is_unique_and_stays(converted):
    """tensorflow/models#11114"""

    def ids(files):
        return {name: int(each["image/source_id"][0]) for name, each in converted(files).records.items()}

    first, grown = ids(pictures() | exports()["voc"]), ids(pictures(["0.jpg"]))
    assert first.items() < grown.items() and len(set(grown.values())) == 4 and max(grown.values()) < 2**63


def test_the_label_map_counts_from_1_and_the_image_is_inside(converted):
    """cvat-ai/cvat#866"""
    name = 'a "b" \\ é'
    dataset = converted(ONE | {"coco.json": coco({"1.jpg": [(name, 28, 8, 52, 28)]})})
    # This message has a repeated field of a name and a number, as a label map has.
    text = (
        (dataset.out / "label_map.pbtxt").read_text().replace("item {", "value {").replace("id:", "number:")
    )
    items = text_format.Parse(text, descriptor_pb2.EnumDescriptorProto()).value
    assert [(each.number, each.name) for each in items] == [(1, name)]
    record = dataset.records["1.jpg"]
    assert (record["image/object/class/label"], record["image/encoded"]) == ([1], [ONE["1.jpg"]])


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
