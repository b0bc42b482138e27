"""A broken annotation costs its object or its image, and is named with its place."""

import json

import pytest

from annotated import PETS, coco, cvat, exports, herd, labelme, pictures, studio, voc, voc_files, yolo
from imagerecords import DataError

ONE = pictures(["1.jpg"])
CAT = [("cat", 28, 8, 52, 28)]
RECTANGLE = {"label": "cat", "points": [[28, 8], [52, 28]], "shape_type": "rectangle"}
REGION = {"x": 35, "y": 20, "width": 30, "height": 50, "rectanglelabels": ["cat"]}
NAMES = {"obj.names": "cat\n"}


def coco_with(**faults):
    given = json.loads(coco({"1.jpg": CAT * 2}))
    given["annotations"][1] |= faults
    return {"coco.json": json.dumps(given)}


@pytest.mark.parametrize(
    ("files", "place", "cause"),
    [
        ({"1.xml": voc([*CAT, ("cat", 1, "abc", 5, 5)])}, "1.xml:4", "its ymin 'abc' is no number"),
        ({"1.xml": voc([("cat", 9, 1, 5, 5), *CAT])}, "1.xml:3", "ends before it starts"),
        ({"1.xml": voc([*CAT, ("", 1, 1, 5, 5)])}, "1.xml:4", "no class"),
        (
            NAMES | {"labels/1.txt": yolo(CAT) + "\n4 0.5 0.5 0.1 0.1"},
            "labels/1.txt:3",
            "class 4 is not one of the 1 in obj.names",
        ),
        (NAMES | {"labels/1.txt": yolo(CAT) + "0 40 20 10 10"}, "labels/1.txt:2", "not fractions"),
        (NAMES | {"labels/1.txt": yolo(CAT) + "0 0.5 0.5"}, "labels/1.txt:2", "3 values"),
        (NAMES | {"labels/1.txt": yolo(CAT) + "0 nan 0.5 0.1 0.1"}, "labels/1.txt:2", "no number"),
        (coco_with(category_id=99), "coco.json: annotation 2", "category_id 99"),
        (coco_with(image_id=99, id=5), "coco.json: annotation 2 (id 5)", "image_id 99"),
        (coco_with(bbox=[1, 2, float("nan"), 4]), "coco.json: annotation 2", "bbox"),
        (
            coco_with(bbox=[], segmentation={"size": [40, 80], "counts": [5, 5]}),
            "coco.json: annotation 2",
            "do not add up",
        ),
        (
            coco_with(bbox=[], segmentation={"size": [10**6] * 2, "counts": [10**12]}),
            "coco.json: annotation 2",
            "may have",
        ),
        (
            {"images/1.json": labelme([RECTANGLE, {"label": "cat", "points": [[1, 1]]}])},
            "images/1.json: shape 2",
            "three corners",
        ),
        (
            {
                "a.xml": cvat(
                    {"1.jpg": '<box label="cat" xtl="28" ytl="8" xbr="52" ybr="28"/>\n<box label="cat"/>'}
                )
            },
            "a.xml:4",
            "no xtl",
        ),
        (
            {"a.json": studio({"1.jpg": [REGION, REGION | {"x": None}]})},
            "a.json: annotation 1, region 2",
            "no x",
        ),
        ({"1.xml": voc(CAT), "2.xml": voc(CAT)}, "2.xml", "its image '2' is not there"),
    ],
)
def test_a_broken_object_is_named_and_the_rest_is_kept(converted, files, place, cause):
    dataset = converted(ONE | files, max_bad=1)
    assert dataset.boxes == {"1.jpg": CAT}
    assert list(dataset.rejected) == [place] and cause in dataset.rejected[place][1]
    with pytest.raises(DataError, match="--max-bad"):
        converted({}, max_bad=0)


ENTITIES = '<!DOCTYPE a [<!ENTITY pet "cat">]>\n' + voc([("&pet;", 1, 1, 5, 5)])


@pytest.mark.parametrize(
    ("text", "cause"), [(voc(CAT)[:-30], "line 3"), ("", "not XML"), (ENTITIES, "never expanded")]
)
def test_a_file_that_cannot_be_read_costs_its_image(converted, text, cause):
    dataset = converted(pictures() | voc_files() | {"Annotations/2.xml": text}, max_bad=1)
    reason, detail = dataset.rejected["images/2.jpg"]
    assert reason == "bad_annotation" and "Annotations/2.xml" in detail and cause in detail
    assert sorted(dataset.boxes) == ["1.jpg", "3.jpg"]


@pytest.mark.parametrize("tool", ["coco", "cvat", "label-studio"])
def test_a_cut_file_of_the_whole_set_ends_the_run(converted, tool):
    ((name, text),) = exports()[tool].items()
    with pytest.raises(DataError, match=f"{name}.*line"):
        converted(pictures() | {name: text[:-9]})


def test_an_annotation_that_fits_two_images_is_given_to_neither(converted):
    files = pictures(["1.jpg", "1.png", "2.jpg"]) | voc_files({"1.jpg": CAT, "2.jpg": CAT})
    assert "fits several images" in converted(files, max_bad=1).rejected["Annotations/1.xml"][1]


def test_the_annotation_of_an_excluded_image_is_no_fault(converted):
    dataset = converted(pictures() | voc_files(), exclude=["2.jpg"], max_bad=0)
    assert dataset.boxes == {name: PETS[name] for name in ("1.jpg", "3.jpg")}


def test_fractions_where_pixels_belong_are_refused(converted):
    truth = {name: [("cat", 0.1, 0.1, 0.5, 0.5)] for name in herd(3)}
    with pytest.raises(DataError, match="may be fractions"):
        converted(pictures(truth) | voc_files(truth))


def test_a_task_with_two_images_is_converted_one_at_a_time(converted):
    (task,) = json.loads(studio({"1.jpg": [REGION, REGION | {"rectanglelabels": ["dog"]}]}))
    task["data"]["after"] = "/data/upload/7/2.jpg"
    task["annotations"][0]["result"][1]["from_name"] = "later"
    files = pictures(["1.jpg", "2.jpg"]) | {"export.json": json.dumps([task])}
    with pytest.raises(DataError, match="several images, in 'image', 'after'"):
        converted(files)
    dataset = converted(files, task="detection", path_column="after", label_column="later")
    assert dataset.boxes == {"2.jpg": [("dog", 28, 8, 52, 28)]}


def test_a_task_with_a_list_of_images_is_refused(converted):
    (task,) = json.loads(studio({"1.jpg": [REGION]}))
    task["data"] = {"pages": ["/data/upload/7/1.jpg"]}
    with pytest.raises(DataError, match="a list of images, in 'pages'"):
        converted(ONE | {"export.json": json.dumps([task])})
