"""Each labelling tool's export gives the objects that were drawn."""

import base64
import json

import numpy as np
import pytest

from annotated import (
    HEIGHT,
    PETS,
    WIDTH,
    coco,
    cvat,
    exports,
    extent,
    labelme,
    patch,
    pictures,
    png,
    studio,
    voc,
    voc_files,
    yolo,
)
from helpers import catalog, lay, photo, written
from imagerecords import DataError, UsageError

ONE = pictures(["1.jpg"])
CAT = [("cat", 28, 8, 52, 28)]
CVAT_BOX = '<box label="cat" xtl="28" ytl="8" xbr="52" ybr="28"/>'


def splits(dataset):
    return {path.rpartition("/")[2]: split for path, split in written(dataset.out, "split").items()}


@pytest.mark.parametrize("tool", exports())
def test_every_tool_gives_the_same_boxes(converted, tool):
    dataset = converted(pictures() | exports()[tool])
    assert (dataset.info.task, dataset.info.class_names, dataset.boxes) == ("detection", ["cat", "dog"], PETS)
    assert {catalog(dataset.out)[path]["reason"] for path in exports()[tool]} == {"annotation"}
    assert (dataset.info.format_version, dataset.info.class_counts) == (2, [1, 2])


@pytest.mark.parametrize("tool", exports())
@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_files_that_windows_saved_give_the_same(converted, tool, encoding):
    saved = {path: text.replace("\n", "\r\n").encode(encoding) for path, text in exports()[tool].items()}
    assert converted(pictures() | saved).boxes == PETS


@pytest.mark.parametrize("tool", exports())
def test_annotations_may_lie_outside_the_images(converted, tool, tmp_path):
    assert converted(pictures(), labels=lay(tmp_path / "elsewhere", exports()[tool])).boxes == PETS


@pytest.mark.parametrize(
    "table",
    [
        "filename,width,height,class,xmin,ymin,xmax,ymax\n1.jpg,80,40,cat,28,8,52,28\n",
        "filename,cell_type,xmin,xmax,ymin,ymax\n1.jpg,cat,28,52,8,28\n",
        "ImageID,Source,LabelName,Confidence,XMin,XMax,YMin,YMax\n1,xclick,/m/01yrx,1,0.35,0.65,0.2,0.7\n",
        "ImageID;LabelName;XMin;XMax;YMin;YMax\n1;cat;0,35;0,65;0,2;0,7\n",
    ],
)
def test_a_table_goes_by_its_header(converted, table):
    files = ONE | {"boxes.csv": table, "class-descriptions-boxable.csv": "/m/01yrx,cat\n"}
    assert converted(files, labels=["boxes.csv", "class-descriptions-boxable.csv"]).boxes == {"1.jpg": CAT}


def test_two_tools_are_refused_until_one_is_named(converted):
    files = pictures() | exports()["coco"] | voc_files({"1.jpg": CAT})
    with pytest.raises(DataError, match=r"(?s)several tools.*--label-format coco.*--label-format voc"):
        converted(files)
    assert converted({}, label_format="coco").boxes == PETS
    assert converted({}, label_format="voc").boxes == {"1.jpg": CAT}


def test_class_folders_stay_classes_only_where_their_boxes_repeat_them(converted):
    files = pictures(["1.jpg"], "tabby/") | pictures(["2.jpg"], "manx/")
    dataset = converted(
        files
        | {f"{name}/{n}.xml": voc([(name.title(), *CAT[0][1:])]) for name, n in (("tabby", 1), ("manx", 2))}
    )
    assert dataset.info.class_names == ["manx", "tabby"] and "--task detection" in dataset.warnings
    with pytest.raises(DataError, match=r"(?s)two ways.*--task detection.*--task classification"):
        converted({"tabby/1.xml": voc(CAT), "manx/2.xml": voc(CAT)})
    assert converted({}, task="classification").info.class_names == ["manx", "tabby"]
    assert converted({}, task="detection").boxes == {"1.jpg": CAT, "2.jpg": CAT}


def test_a_task_that_the_files_cannot_serve_is_refused(converted):
    with pytest.raises(DataError, match="Found no boxes or masks"):
        converted(pictures(), task="detection")
    with pytest.raises(DataError, match=r"needs outlines.*--task detection"):
        converted(voc_files(), task="instances")
    with pytest.raises(UsageError, match="one-hot"):
        converted({}, label_encoding="one-hot")


def test_coco_looks_in_the_folder_that_its_file_is_named_for(converted):
    files = pictures(["1.jpg"], "train2017/") | pictures(["1.jpg"], "val2017/")
    files |= {
        "annotations/instances_train2017.json": coco({"1.jpg": CAT}),
        "annotations/instances_val2017.json": coco({"1.jpg": PETS["2.jpg"]}),
        "annotations/captions_val2017.json": coco({"1.jpg": []}),
    }
    rows = catalog(converted(files).out)
    found = [
        (rows[f"{folder}/1.jpg"]["split"], rows[f"{folder}/1.jpg"]["label_ids"])
        for folder in ("train2017", "val2017")
    ]
    assert found == [("train", [0]), ("eval", [1])]


def test_an_image_that_coco_does_not_list_is_not_taken_for_an_empty_one(converted):
    dataset = converted(pictures([*PETS, "4.jpg"]) | exports()["coco"])
    assert dataset.boxes == PETS and "'images/4.jpg'" in dataset.warnings


@pytest.mark.parametrize("is_text", [False, True])
@pytest.mark.parametrize("crowd", [0, 1])
def test_coco_s_runs_go_by_their_type_and_not_by_iscrowd(converted, is_text, crowd):
    from pycocotools import mask

    counts = [28 * HEIGHT + 8, *[20, 20] * 23, 20, 12 + 28 * HEIGHT]
    runs = {
        "size": [HEIGHT, WIDTH],
        "counts": mask.encode(np.asfortranarray(patch()))["counts"].decode() if is_text else counts,
    }
    dataset = converted(
        ONE | {"coco.json": coco({"1.jpg": CAT}, segmentation=runs, iscrowd=crowd)}, task="instances"
    )
    np.testing.assert_array_equal(dataset.masks(), [patch()])
    record = dataset.records["1.jpg"]
    assert (record["image/object/is_crowd"], record["image/object/area"]) == ([crowd], [480])


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
def test_the_rings_of_a_polygon_are_joined_as_pycocotools_joins_them(converted):
    from pycocotools import mask

    rings = [[3.2, 4.7, 40.1, 9.9, 20.5, 35.3], [30, 5, 70.6, 2.2, 61, 38.8, 33, 30]]
    dataset = converted(ONE | {"coco.json": coco({"1.jpg": CAT}, segmentation=rings)}, task="instances")
    np.testing.assert_array_equal(
        dataset.masks(), [mask.decode(mask.merge(mask.frPyObjects(rings, HEIGHT, WIDTH)))]
    )


def test_outlines_become_classes_with_the_later_in_front(converted):
    truth = {"1.jpg": [("dog", 10, 10, 40, 30), *CAT]}
    dataset = converted(ONE | {"coco.json": coco(truth)}, task="segmentation")
    assert dataset.info.class_names == ["background", "cat", "dog"]
    np.testing.assert_array_equal(dataset.masks(), [np.where(patch(), 1, patch(2, (10, 10, 40, 30)))])


def test_voc_s_image_sets_give_the_splits(converted):
    lists = {"train": "1\n", "val": "2\n", "test": "3\n", "trainval": "1\n2\n", "cat_train": "1  1\n2 -1\n"}
    files = pictures(folder="JPEGImages/") | {
        f"ImageSets/Main/{name}.txt": text for name, text in lists.items()
    }
    assert splits(converted(files | voc_files())) == {"1.jpg": "train", "2.jpg": "eval", "3.jpg": "test"}


def test_voc_keeps_difficult_and_takes_instances_from_its_masks(converted):
    files = pictures(["1.jpg"], "JPEGImages/") | {
        "Annotations/1.xml": voc(PETS["1.jpg"], inside="<difficult>1</difficult>"),
        "SegmentationObject/1.png": png(patch(2, (40, 16, 70, 30)) + patch(1, (8, 4, 32, 24)), range(9)),
    }
    dataset = converted(files, task="instances")
    assert dataset.records["1.jpg"]["image/object/difficult"] == [1, 1]
    assert list(map(extent, dataset.masks())) == [(8, 4, 32, 24), (40, 16, 70, 30)]


def test_a_data_yaml_gives_splits_and_nothing_in_it_is_run(converted, tmp_path):
    code = f"open({str(tmp_path / 'ran')!r}, 'w')"
    files = pictures(["1.jpg"], "train/images/") | pictures(["2.jpg"], "valid/images/")
    files |= {"train/labels/1.txt": yolo(CAT), "valid/labels/2.txt": yolo(PETS["2.jpg"])}
    files["data.yaml"] = (
        f"train: ../train/images\nval: /content/pets/valid/images\nnames: [no, 007]\ndownload: |\n  {code}\n"
        f"extra: !!python/object/apply:exec [{json.dumps(code)}]\n"
    )
    dataset = converted(files)
    assert (dataset.info.class_names, splits(dataset)) == (["no", "007"], {"1.jpg": "train", "2.jpg": "eval"})
    assert not (tmp_path / "ran").exists()


def test_a_val_that_is_train_counts_as_not_given(converted):
    dataset = converted(
        pictures() | exports()["ultralytics"] | {"data.yaml": "train: images\nval: images\nnames: [cat, dog]"}
    )
    assert list(dataset.info.splits) == ["train"] and "counts as not given" in dataset.warnings


def test_darknet_s_lists_give_splits_though_their_paths_are_stale(converted):
    files = pictures(folder="obj/") | {f"obj/{name[0]}.txt": yolo(boxes) for name, boxes in PETS.items()}
    files |= {"obj.names": "cat\ndog\n", "obj.data": "classes = 2\ntrain = data/a.txt\nvalid = data/b.txt\n"}
    files |= {"a.txt": "data/obj/1.jpg\ndata/obj/3.jpg\n", "b.txt": "C:\\darknet\\data\\obj\\2.jpg\n"}
    assert splits(converted(files)) == {"1.jpg": "train", "2.jpg": "eval", "3.jpg": "train"}


@pytest.mark.parametrize(
    ("data", "has_splits"),
    [
        ("\tclasses=2\r\n  train\t=  data/a.txt  \r\n\r\n valid=b.txt\r\n", True),
        ("classes = 2\ntest =\ntrain = a.txt\nvalid = b.txt\n", True),
        ("classes = 2\n" + "\n" * 300_000 + "#\nvalid = b.txt\ntrain = a.txt" + " " * 300_000 + "\n", True),
        ("classes = 2\n# train = a.txt\npretrain = a.txt\n#valid = b.txt\n", False),
        ("\n" * 60_000 + "subclasses = 2\ntrain = a.txt\nvalid = b.txt\n", False),
    ],
    ids=["spaces", "an empty key", "long blanks", "other keys", "another program's"],
)
def test_obj_data_is_read_line_by_line(converted, data, has_splits):
    files = pictures(folder="obj/") | {f"obj/{name[0]}.txt": yolo(boxes) for name, boxes in PETS.items()}
    files |= {"obj.names": "cat\ndog\n", "obj.data": data, "a.txt": "1.jpg\n3.jpg\n", "b.txt": "2.jpg\n"}
    dataset = converted(files)
    assert ("the annotations' splits" in dataset.info.summary.reading) == has_splits
    if has_splits:
        assert splits(dataset) == {"1.jpg": "train", "2.jpg": "eval", "3.jpg": "train"}


def test_yolo_without_names_has_numbers_until_classes_names_them(converted):
    dataset = converted(ONE | {"labels/1.txt": yolo(PETS["2.jpg"])})
    assert dataset.info.class_names == ["0", "1"] and "--classes" in dataset.warnings
    assert converted({}, classes=["cat", "dog"]).boxes == {"1.jpg": PETS["2.jpg"]}


def test_an_image_without_a_label_file_is_kept_and_named(converted):
    dataset = converted(pictures([*PETS, "4.jpg"]) | exports()["darknet"])
    assert dataset.boxes == PETS | {"4.jpg": []} and "'images/4.jpg'" in dataset.warnings
    assert dataset.info.summary.findings["unannotated"] == 1


def test_labelme_s_shapes_and_groups(converted):
    brush = base64.b64encode(png(np.full((3, 5), 255, np.uint8))).decode()
    shapes = [
        {"label": "cat", "points": [[2, 2], [10, 2], [10, 10], [2, 10]], "group_id": 1},
        {"label": "cat", "points": [[20, 2], [30, 10]], "shape_type": "rectangle", "group_id": 1},
        {"label": "ball", "points": [[50, 20], [56, 28]], "shape_type": "circle"},
        {"label": "spot", "points": [[70, 30], [74, 32]], "shape_type": "mask", "mask": brush},
    ]
    dataset = converted(ONE | {"images/1.json": labelme(shapes)}, task="instances")
    assert dataset.boxes["1.jpg"] == [
        ("cat", 2, 2, 30, 10),
        ("ball", 40, 10, 60, 30),
        ("spot", 70, 30, 75, 33),
    ]
    assert [each.sum() for each in dataset.masks()] == [144, pytest.approx(314, abs=6), 15]


def test_labelme_s_copy_of_an_image_serves_only_where_the_file_is_missing(converted):
    shapes = [{"label": "cat", "points": [[28, 8], [52, 28]], "shape_type": "rectangle"}]
    copy = photo("copy", (WIDTH, HEIGHT))
    embedded = {"imageData": base64.b64encode(copy).decode()}
    files = ONE | {f"images/{n}.json": labelme(shapes, f"..\\gone\\{n}.jpg", **embedded) for n in (1, 2)}
    found = {name: record["image/encoded"] for name, record in converted(files).records.items()}
    assert found == {"1.jpg": [ONE["images/1.jpg"]], "2.json": [copy]}


def test_cvat_turns_a_box_about_its_middle_and_runs_along_rows(converted):
    shapes = """<box label="cat" xtl="30" ytl="15" xbr="50" ybr="25" rotation="90"/>
    <mask label="dog" rle="0, 4, 2" left="10" top="5" width="3" height="2"/>
    <ellipse label="ball" cx="65" cy="20" rx="10" ry="5"/>"""
    dataset = converted(ONE | {"annotations.xml": cvat({"1.jpg": shapes})}, task="instances")
    assert dataset.boxes["1.jpg"] == [
        ("cat", 35, 10, 45, 30),
        ("dog", 10, 5, 13, 7),
        ("ball", 55, 15, 75, 25),
    ]
    assert dataset.masks()[1][5:7, 10:13].tolist() == [[1, 1, 1], [1, 0, 0]]


def test_a_brush_of_label_studio(converted):
    """Its stream is a length, a word size and four sizes of a count, and then runs over RGBA."""
    values = patch(255).repeat(4)
    starts = np.flatnonzero(np.diff(values, prepend=1))
    runs = zip(values[starts], np.diff(starts, append=len(values)), strict=True)
    bits = (
        f"{len(values):032b}{7:05b}"
        + "1111" * 4
        + "".join(f"100{n - 1:016b}{value:08b}" for value, n in runs)
    )
    brush = {"format": "rle", "rle": np.packbits(list(map(int, bits))).tolist(), "brushlabels": ["cat"]}
    dataset = converted(ONE | {"export.json": studio({"1.jpg": [brush]}, "brushlabels")}, task="instances")
    assert dataset.boxes == {"1.jpg": CAT}
    np.testing.assert_array_equal(dataset.masks(), [patch()])


def test_label_studio_s_predictions_and_cancelled_work_are_no_labels(converted):
    tasks = json.loads(exports()["label-studio"]["project-7.json"])
    tasks[2]["predictions"] = tasks[0]["annotations"]
    tasks[1]["annotations"].append(tasks[0]["annotations"][0] | {"was_cancelled": True})
    assert converted(pictures() | {"export.json": json.dumps(tasks)}).boxes == PETS


@pytest.mark.parametrize(
    ("files", "said"),
    [
        ({"coco.json": coco({"1.jpg": CAT}, keypoints=[30, 10, 2], num_keypoints=1)}, "1 skeleton"),
        ({"1.xml": voc(CAT, inside="<part><name>paw</name></part>")}, "1 part"),
        (
            {"data.yaml": "names: [cat]\nkpt_shape: [1, 2]", "labels/1.txt": yolo(CAT).strip() + " 0.5 0.5"},
            "1 skeleton",
        ),
        (
            {"a.xml": cvat({"1.jpg": CVAT_BOX + "<polyline/><polyline/><points/>"})},
            "2 lines, 1 point",
        ),
    ],
)
def test_shapes_that_are_not_stored_are_counted(converted, files, said):
    dataset = converted(ONE | files)
    assert dataset.boxes == {"1.jpg": CAT} and f"passed over: {said}." in dataset.warnings


def test_roboflows_tables_of_boxes_are_read_as_they_were_downloaded(converted):
    header = "filename,width,height,class,xmin,ymin,xmax,ymax\n"
    dataset = converted(
        pictures(["1.jpg"], "train/")
        | pictures(["2.jpg"], "valid/")
        | {
            "train/_annotations.csv": header + "1.jpg,80,40,cat,28,8,52,28\n",
            "valid/_annotations.csv": header + "2.jpg,80,40,dog,1,2,30,20\n",
        }
    )
    assert dataset.boxes == {"1.jpg": [("cat", 28, 8, 52, 28)], "2.jpg": [("dog", 1, 2, 30, 20)]}
    assert list(dataset.info.splits) == ["train", "eval"]


@pytest.mark.parametrize("ending", ["\r\n", "\r"])
def test_a_data_yaml_names_the_classes_whatever_its_line_endings(converted, ending):
    files = exports()["ultralytics"]
    files["data.yaml"] = files["data.yaml"].replace("\n", ending)
    assert converted(pictures() | files).info.class_names == ["cat", "dog"]


def test_label_studio_s_notes_beside_yolo_files_are_no_coco(converted):
    notes = json.dumps({"categories": [{"id": 0, "name": "cat"}], "info": {"year": 2024}})
    files = {"classes.txt": "cat\n", "labels/1.txt": yolo(CAT), "notes.json": notes}
    assert converted(pictures(["1.jpg"]) | files).boxes == {"1.jpg": CAT}


def test_the_years_of_a_vocdevkit_are_no_classes(converted):
    files = {}
    for year in ("2007", "2012"):
        files |= pictures([f"{year}.jpg"], f"VOC{year}/JPEGImages/")
        files |= voc_files({f"{year}.jpg": CAT}, f"VOC{year}/Annotations/")
    assert converted(files).boxes == {"2007.jpg": CAT, "2012.jpg": CAT}


def test_polygons_of_one_length_may_be_keypoints(converted):
    line = "0 0.5 0.5 0.4 0.4 0.45 0.6 0.6 0.55 0.5 0.4"
    with pytest.raises(DataError, match="kpt_shape"):
        converted(pictures(["1.jpg"]) | {"labels/1.txt": f"{line}\n{line}\n"})
    outlined = converted({}, label_format="yolo").boxes["1.jpg"][0]
    assert (
        outlined
        == ("0", 32, 16, 48, 24)
        == converted({"labels/1.txt": f"{line}\n{line} 0.5 0.5\n"}).boxes["1.jpg"][0]
    )
    posed = converted({"labels/1.txt": line, "data.yaml": "names: [a]\nkpt_shape: [3, 2]"})
    assert posed.boxes == {"1.jpg": [("a", 24, 12, 56, 28)]}


def test_splits_that_were_not_taken_are_pointed_out(converted):
    files = pictures(["1.jpg"], "Task1_Training_Input/") | voc_files({"1.jpg": CAT})
    assert "own splits" not in converted(files).warnings
    more = pictures(["2.jpg"], "Task1_Validation_Input/") | {"lists/test.txt": "2 1 1\n"}
    assert "own splits may be in 'lists/test.txt', 'Task1_Validation_Input'" in converted(more).warnings
