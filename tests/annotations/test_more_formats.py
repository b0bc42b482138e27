"""The same boxes from each further tool, from tables of every shape, and out to other tools and back."""

import io
import json
import random
import re
import zipfile

import numpy as np
import openpyxl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import tensorflow as tf

import imagerecords
from annotated import HEIGHT, PETS, WIDTH, Converted, coco, herd, patch, pictures, png, voc, voc_files, yolo
from helpers import cli, lay, photo, written
from imagerecords import DataError, limits

FILLED = {name: boxes for name, boxes in PETS.items() if boxes}
ROWS = [(path, name, x, y, r - x, b - y) for path, boxes in PETS.items() for name, x, y, r, b in boxes]


def each_image(shape):
    return {path: [shape(*row[1:]) for row in ROWS if row[0] == path] for path in PETS}


def lines(header, row):
    return "\n".join([*filter(None, [header]), *(",".join(map(str, row(*each))) for each in ROWS)])


def fractions(x, y, across, down):
    return [x / WIDTH, y / HEIGHT, across / WIDTH, down / HEIGHT]


def via():
    regions = each_image(
        lambda name, x, y, w, h: {
            "shape_attributes": {"name": "rect", "x": x, "y": y, "width": w, "height": h},
            "region_attributes": {"pet": {name: True}},
        }
    )
    images = {f"{path}-1": {"filename": path, "regions": each or None} for path, each in regions.items()}
    return {"_via_settings": {}, "_via_img_metadata": images}


def create_ml():
    shapes = each_image(
        lambda name, x, y, w, h: {
            "label": name,
            "coordinates": {"x": x + w / 2, "y": y + h / 2, "width": w, "height": h},
        }
    )
    return [{"image": path, "annotations": each or None} for path, each in shapes.items()]


def vertex():
    def box(name, x, y, w, h):
        edges = zip(("xMin", "yMin", "xMax", "yMax"), fractions(x, y, x + w, y + h), strict=True)
        return {"displayName": name, **dict(edges)}

    rows = ({"imageGcsUri": f"gs://b/{p}", "boundingBoxAnnotations": e} for p, e in each_image(box).items())
    return "\n".join(map(json.dumps, rows))


def hugging_face():
    objects = each_image(lambda name, *box: {"category": name, "bbox": box})
    return "\n".join(json.dumps({"file_name": f"images/{p}", "objects": e}) for p, e in objects.items())


def fiftyone():
    shapes = each_image(lambda name, *box: {"label": int(name == "dog"), "bounding_box": fractions(*box)})
    return {"classes": ["cat", "dog"], "labels": {path[0]: each for path, each in shapes.items()}}


TABLE = {"labels": "t.csv"}
SETS = {
    "via": ({"project.json": json.dumps(via())}, {}),
    "create-ml": ({"images/a.json": json.dumps(create_ml())}, {}),
    "vertex": ({"import.jsonl": vertex()}, {}),
    "hugging-face": ({"metadata.jsonl": hugging_face()}, {}),
    "fiftyone": ({"labels.json": json.dumps(fiftyone())}, {}),
    "size": ({"t.csv": lines("file,class,x,y,w,h", lambda *row: row)}, TABLE),
    "centre": (
        {
            "t.csv": lines(
                "file,class,cx,cy,width,height", lambda p, n, x, y, w, h: (p, n, x + w / 2, y + h / 2, w, h)
            )
        },
        TABLE,
    ),
    "one cell": ({"t.csv": lines("file,bbox,class", lambda p, n, *box: (p, f'"{list(box)}"', n))}, TABLE),
    "beside the image's size": (
        {
            "t.csv": lines(
                "file,class,x,y,w,h,width,height,source", lambda *row: (*row, WIDTH, HEIGHT, "farm")
            )
        },
        TABLE,
    ),
    "as NumPy prints it": (
        {
            "t.csv": lines(
                "file,bbox,pet,source",
                lambda p, n, *box: (p, '"[{}]"'.format(", ".join(f"np.int64({e})" for e in box)), n, "farm"),
            )
        },
        TABLE,
    ),
    "tracked": (
        {"classes.txt": "cat\ndog"}
        | {f"labels/{path[0]}.txt": yolo(boxes).replace("\n", " 0.8 7\n") for path, boxes in PETS.items()},
        {},
    ),
    "no header": (
        {"t.csv": lines("", lambda p, n, x, y, w, h: (p, y, x, y + h, x + w, n))},
        TABLE | {"box_format": "yxyx"},
    ),
}


@pytest.mark.parametrize("name", SETS)
def test_each_gives_the_same_boxes(converted, name):
    files, options = SETS[name]
    assert converted(pictures() | files, **options).boxes == PETS


@pytest.mark.parametrize(
    ("row", "said"), [("0.8,0.8,0.2,0.3", "rel_center_xywh"), ("900,900,256,256", "--task classification")]
)
def test_x_and_y_that_may_be_no_corner_are_refused(converted, row, said):
    names = [f"{n}.jpg" for n in range(8)]
    table = "file,label,x,y,width,height\n" + "".join(f"{name},a,{row}\n" for name in names)
    with pytest.raises(DataError, match=said):
        converted(pictures(names) | {"t.csv": table}, labels="t.csv")


def test_folders_of_patients_masks_are_no_classes(converted):
    masks = {f"masks/p{n}/{n}.png": png(patch(255)) for n in (1, 2)}
    assert converted(pictures(FILLED) | masks).info.class_names == ["background", "foreground"]


def test_kaggles_runs_are_masks_and_their_gaps_are_empty_images(converted):
    table = f"ImageId,ClassId,EncodedPixels\n1.jpg,rust,{HEIGHT + 3} 2 {2 * HEIGHT + 3} 2\n2.jpg,rust,\n"
    dataset = converted(pictures(FILLED) | {"t.csv": table}, labels="t.csv")
    assert np.array_equal(dataset.masks()[0], patch(1, (1, 2, 3, 4))) and not dataset.masks("2.jpg")[0].any()
    assert converted({}, labels="t.csv", task="instances").boxes["1.jpg"] == [("rust", 1, 2, 3, 4)]


def test_a_folder_for_each_class_gives_one_image_several_masks(converted):
    dent, rust = patch(255, (2, 2, 9, 9)), patch(255)
    dataset = converted(pictures(["1.jpg"]) | {"masks/dent/1.png": png(dent), "masks/rust/1.png": png(rust)})
    assert dataset.info.class_names == ["background", "dent", "rust"]
    assert np.array_equal(dataset.masks()[0], dent // 255 + 2 * (rust // 255))


def test_kaggles_image_and_class_in_one_cell(converted):
    table = f"Image_Label,EncodedPixels\n1.jpg_Fish,{HEIGHT + 3} 2\n1.jpg_Sugar,\n2.jpg_Sugar,1 1\n"
    boxes = converted(pictures(FILLED) | {"t.csv": table}, labels="t.csv", task="instances").boxes
    assert boxes == {"1.jpg": [("Fish", 1, 2, 2, 4)], "2.jpg": [("Sugar", 0, 0, 1, 1)]}


def test_the_last_word_of_a_masks_name_is_its_class(converted):
    dent, rust = patch(255, (2, 2, 9, 9)), patch(255)
    dataset = converted(pictures(["1.jpg"]) | {"masks/1_dent.png": png(dent), "masks/1_rust.png": png(rust)})
    assert dataset.info.class_names == ["background", "dent", "rust"]
    assert np.array_equal(dataset.masks()[0], dent // 255 + 2 * (rust // 255))


def test_a_folder_for_each_image_holds_a_mask_for_each_object(converted):
    boxes = {"ab": [(2, 2, 9, 9), (20, 5, 30, 15)], "cd": [(1, 1, 5, 5)]}
    files = {f"{name}/images/{name}.jpg": photo(name, (WIDTH, HEIGHT)) for name in boxes}
    files |= {
        f"{n}/masks/f{box[0]}e{n[0]}.png": png(patch(255, box)) for n, own in boxes.items() for box in own
    }
    assert np.array_equal(converted(files).masks("ab.jpg")[0], sum(patch(1, box) for box in boxes["ab"]))
    found = converted({}, task="instances", replace=True).boxes
    assert {name[:2]: sorted(each[1:] for each in own) for name, own in found.items()} == boxes


def test_a_table_names_the_mask_of_each_image(converted):
    rows = [{"file_name": f"{n}.jpg", "mask_file_name": f"{3 - n}b.png"} for n in (1, 2)]
    files = {f"{n}b.png": png(patch(n)) for n in (1, 2)} | {
        "metadata.jsonl": "\n".join(map(json.dumps, rows))
    }
    dataset = converted(pictures(FILLED, folder="") | files)
    assert np.array_equal(dataset.masks()[0], patch(2)) and len(dataset.records) == 2


def test_masks_may_be_arrays(converted):
    np.save(file := io.BytesIO(), patch(2, dtype=np.int64))
    dataset = converted(pictures(["1.jpg"]) | {"masks/1.npy": file.getvalue()})
    assert np.array_equal(dataset.masks()[0], patch(2))


def test_the_patients_in_cocos_images_stay_in_one_split(converted):
    content = json.loads(coco(boxes := herd(40)))
    for at, image in enumerate(content["images"]):
        image["patient_id"] = f"p{at // 4}"
    dataset = converted(pictures(boxes) | {"coco.json": json.dumps(content)})
    splits = written(dataset.out, "split")
    sides = {
        (each["patient_id"], splits["images/" + each["file_name"].rpartition("/")[2]])
        for each in content["images"]
    }
    assert len(sides) == 10 and len(set(splits.values())) == 2


def test_an_export_that_contradicts_the_class_folders_is_refused(converted):
    files = {f"{pet}/{pet}{n}.jpg": photo(f"{pet}{n}") for pet in ("cat", "dog") for n in range(3)}
    files |= {path.replace(".jpg", ".cls"): "old" if "0" in path else "young" for path in files}
    with pytest.raises(DataError, match="--label-format webdataset for that, or --layout classes"):
        converted(files)
    assert converted({}, label_format="webdataset").info.class_names == ["old", "young"]
    assert converted({}, layout="classes", replace=True).info.class_names == ["cat", "dog"]


def test_two_ids_of_one_name_stay_apart_until_they_are_renamed(converted):
    files = pictures() | {"coco.json": coco().replace('"dog"', '"cat"')}
    assert converted(files).info.class_names == ["cat (1)", "cat (4)"]
    assert converted({}, rename_classes={"cat (1)": "cat", "cat (4)": "cat"}).info.class_counts == [3]


def test_a_class_of_boxes_that_was_typed_in_two_cases_is_refused(converted):
    files = pictures() | voc_files() | {"Annotations/3.xml": voc([("Dog", 1, 1, 9, 9)])}
    with pytest.raises(DataError, match="--rename-classes dog=Dog"):
        converted(files)
    assert converted({}, rename_classes="dog=Dog").info.class_counts == [3, 1]


def test_parquet_has_masks_and_boxes_with_their_names(tmp_path):
    def file(name, about=None, **columns):
        images = [{"bytes": photo(n, (WIDTH, HEIGHT)), "path": f"{n}.jpg"} for n in (1, 2)]
        stated = about and {"huggingface": json.dumps({"info": {"features": about}})}
        pq.write_table(pa.table({"image": images, **columns}, metadata=stated), data := io.BytesIO())
        return Converted(tmp_path / name, {"rows.parquet": data.getvalue()})

    masks = file("masks", annotation=[{"bytes": png(patch(n)), "path": None} for n in (1, 2)])
    assert np.array_equal(masks.masks("2.jpg")[0], patch(2))
    about = {"objects": {"feature": {"category": {"_type": "ClassLabel", "names": ["cat", "dog"]}}}}
    objects = [{"bbox": [[40, 16, 36, 20]], "category": [1]}, {"bbox": [], "category": []}]
    assert file("boxes", about, objects=objects).boxes == {"1.jpg": [("dog", 40, 16, 76, 36)], "2.jpg": []}


def test_the_boxes_of_tfds_get_the_names_beside_them(converted, tmp_path):
    example = tf.train.Example()
    features = example.features.feature
    features["image"].bytes_list.value.append(photo(1, (WIDTH, HEIGHT)))
    features["image/filename"].bytes_list.value.append(b"1.jpg")
    features["objects/bbox"].float_list.value.extend([0.1, 0.1, 0.6, 0.4])
    features["objects/label"].int64_list.value.append(1)
    folder = lay(tmp_path / "in", {"objects-label.labels.txt": "cat\ndog\n"})
    with tf.io.TFRecordWriter(str(folder / "pets-train.tfrecord-00000-of-00001")) as writer:
        writer.write(example.SerializeToString())
    dataset = converted({})
    assert (dataset.info.class_names, dataset.boxes) == (["cat", "dog"], {"1.jpg": [("dog", 8, 4, 32, 24)]})


def test_arrays_of_many_images_are_read_and_never_unpickled(tmp_path):
    pixels, folder = np.random.default_rng(0).integers(0, 255, (6, 9, 9, 3), np.uint8), tmp_path / "in"
    folder.mkdir()
    for split, rows in (("train", slice(4)), ("val", slice(4, 6))):
        np.save(folder / f"X_{split}.npy", pixels[rows])
        np.save(folder / f"y_{split}.npy", np.array([[0], [2]] * 3)[rows])
    dataset = imagerecords.convert(folder, tmp_path / "out")
    assert dataset.class_counts == [3, 0, 3] and written(tmp_path / "out", "split")["eval/000001"] == "eval"
    np.savez(tmp_path / "a.npz", images=pixels, labels=np.array([{}] * 6))
    with pytest.raises(DataError, match="no plain arrays"):
        imagerecords.convert(tmp_path / "a.npz", tmp_path / "other")


@pytest.mark.parametrize("tool", ["coco", "yolo", "voc"])
def test_generated_boxes_go_out_and_come_back(tmp_path, tool):
    chance = random.Random(7)
    names = ["zebra", "no", "007", "a: b", "<é & ü>", "#1", "unused"]

    def box():
        left, top = (round(chance.uniform(0, side - 9), 2) for side in (WIDTH, HEIGHT))
        return chance.choice(names[:-1]), left, top, left + chance.randint(1, 9), top + chance.randint(1, 9)

    truth = {f"img {n}.v2.jpg": [box() for _ in range(chance.randrange(4))] for n in range(30)}
    categories = [{"id": number, "name": name} for number, name in enumerate(names, 5)]
    files = pictures(truth) | {"a.json": coco(truth, categories, attributes={"difficult": True})}
    made = Converted(tmp_path, files, split="train=2,eval=1,test=1")
    cli("export", made.out, "--to", tool, "--into", tmp_path / "again/in")
    again = Converted(tmp_path / "again", {})
    assert (again.boxes, again.info.class_names) == (made.boxes, names)
    assert sorted(written(again.out, "split").values()) == sorted(written(made.out, "split").values())
    flags = {flag for each in again.records.values() for flag in each["image/object/difficult"]}
    assert flags == {int(tool != "yolo")}


def test_groups_and_a_split_of_any_name_come_back_with_the_boxes(tmp_path):
    truth = herd(24)
    options = {"split": "train=1,holdout=1", "path_pattern": r"(?P<group>\d)\.jpg"}
    made = Converted(tmp_path, pictures(truth) | {"a.json": coco(truth)}, **options)
    cli("export", made.out, "--to", "coco", "--into", tmp_path / "again/in")
    again = Converted(tmp_path / "again", {})
    assert again.boxes == made.boxes
    for column in ("split", "group"):
        assert sorted(written(again.out, column).values()) == sorted(written(made.out, column).values())


def test_an_export_that_would_lose_the_masks_is_refused(converted, tmp_path):
    made = converted(pictures() | {"a.json": coco()}, task="instances")
    done = cli("export", made.out, "--to", "voc", "--into", tmp_path / "voc")
    assert "--task detection for the boxes alone" in done.stderr and not (tmp_path / "voc").exists()
    assert (
        cli("export", made.out, "--to", "voc", "--into", tmp_path / "voc", "--task", "detection").returncode
        == 0
    )


def test_a_stray_id_of_yolo_makes_no_classes(converted):
    dataset = converted(pictures(["1.jpg"]) | {"labels/1.txt": "1 .5 .5 .2 .2\n99999 .5 .5 .2 .2\n"})
    assert dataset.info.class_names == ["0", "1"] and "99999" in dataset.rejected["labels/1.txt:2"][1]


@pytest.mark.parametrize("blank", ["\f", "\v", "\u3000"])
def test_a_line_of_any_white_space_is_blank(converted, blank):
    dataset = converted(pictures(["1.jpg"]) | {"labels/1.txt": f"0 .5 .5 .2 .2\n{blank}\n"})
    assert len(dataset.boxes["1.jpg"]) == 1 and not dataset.rejected


@pytest.mark.parametrize(
    ("limit", "said"), [("OBJECTS_IN_AN_IMAGE", "tiles"), ("CLASSES_OF_OBJECTS", "2 classes")]
)
def test_annotations_past_a_limit_are_refused(converted, monkeypatch, limit, said):
    monkeypatch.setattr(limits, limit, 1)
    with pytest.raises(DataError, match=said):
        converted(pictures() | {"a.json": coco()})


def test_each_of_many_broken_objects_is_named_by_its_line(converted):
    broken = voc([PETS["2.jpg"][0]] + [("cat", 9, 9, 1, 1)] * 3000)
    dataset = converted(pictures() | voc_files() | {"Annotations/2.xml": broken}, max_bad=3000)
    assert dataset.rejected.keys() == {f"Annotations/2.xml:{line}" for line in range(4, 3004)}


def test_a_workbook_with_a_whole_column_merged_is_refused(converted):
    book = openpyxl.Workbook()
    book.active.append(["1.jpg", "cat"])
    book.active.merge_cells("B1:B2")
    book.save(small := io.BytesIO())
    with zipfile.ZipFile(small) as given, zipfile.ZipFile(large := io.BytesIO(), "w") as changed:
        for name in given.namelist():
            changed.writestr(name, re.sub(b"B1:B2", b"B1:B1048576", given.read(name)))
    with pytest.raises(DataError, match="merged cells"):
        converted(pictures() | {"t.xlsx": large.getvalue()}, labels="t.xlsx")
