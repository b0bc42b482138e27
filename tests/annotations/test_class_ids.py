"""The ids of classes and of images, as detectors need them."""

import pytest
from google.protobuf import descriptor_pb2, text_format

from annotated import (
    coco,
    exports,
    pictures,
    voc_files,
)

ONE = pictures(["1.jpg"], "")
CAT = [("cat", 28, 8, 52, 28)]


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


def test_a_source_id_is_a_number_that_is_unique_and_stays(converted):
    """tensorflow/models#11114"""

    def ids(files):
        return {name: int(each["image/source_id"][0]) for name, each in converted(files).records.items()}

    first, grown = ids(pictures() | exports()["voc"]), ids(pictures(["0.jpg"]) | voc_files({"0.jpg": []}))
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
