"""Each tool's export is read as that tool means it."""

import base64
import csv
import datetime
import io
import json
import re
from pathlib import Path

import openpyxl
import pytest

from imagerecords import DataError, UsageError
from imagerecords.labels.formats.choice import FORMATS
from imagerecords.options.labels import LABEL_FORMATS

TRUTH = {"a.jpg": "oak", "b.jpg": "elm", "c.jpg": "oak"}
IMAGES = list(TRUTH)
ML_USE = "aiplatform.googleapis.com/ml_use"


def as_csv(*rows):
    csv.writer(text := io.StringIO()).writerows(rows)
    return text.getvalue()


def as_lines(rows):
    return "".join(json.dumps(row) + "\n" for row in rows)


def label_sets(result):
    names = result.labels.class_names
    return {path: {names[each] for each in ids} for path, ids in result.column("label_ids").items()}


def test_every_reader_has_a_name_in_the_flag():
    assert {"xlsx", *FORMATS} == set(LABEL_FORMATS)


def test_the_manuals_table_has_every_format():
    manual = (Path(__file__).parents[2] / "docs/inputs.md").read_text()
    assert set(re.findall(r"(?m)^\| [^|]+ \| `([a-z-]+)` \|.*`imagerecords convert ", manual)) == set(
        LABEL_FORMATS
    )


def annotation(*choices, control="tree", **more):
    result = {
        "from_name": control,
        "to_name": "photo",
        "type": "choices",
        "value": {"choices": list(choices)},
    }
    return {"id": 7, "completed_by": 1, "result": [result], **more}


def task(address, *annotations, **data):
    guess = [annotation("wrong")]
    return {
        "id": 1,
        "data": {"photo": address, **data},
        "annotations": list(annotations),
        "predictions": guess,
    }


def studio(form, answers):
    """The export of {address: choices}, as Label Studio's converter writes each form."""
    if form == "json":
        return json.dumps([task(address, annotation(*choices)) for address, choices in answers.items()])
    rows = [
        {
            "photo": address,
            "id": n,
            "tree": {"choices": each} if each[1:] else each[0],
            "annotator": 1,
            "annotation_id": n,
        }
        for n, (address, each) in enumerate(answers.items(), 1)
    ]
    if form == "min":
        return json.dumps(rows).replace("/", "\\/")
    cells = [[json.dumps(v) if isinstance(v, dict) else v for _, v in sorted(row.items())] for row in rows]
    return as_csv(sorted(rows[0]), *cells)


FORMS = pytest.mark.parametrize("form", ["json", "min", "csv"])


@FORMS
@pytest.mark.parametrize(
    ("address", "file"),
    [
        ("/data/upload/3/5e1f09ab-{}.jpg", "{}.jpg"),
        ("/data/upload/3/5e1f09ab-{}.jpg", "5e1f09ab-{}.jpg"),
        ("http://localhost:8080/data/upload/3/5e1f09ab-my_{}_1.jpg", "my {} (1).jpg"),
        ("/data/upload/3/5e1f09ab-%C3%A9{}.jpg", "é{}.jpg"),
        ("/data/local-files/?d=home%5Ctrees%5Cx%20{}+.jpg", "trees/x {}+.jpg"),
        ("https://example.invalid/trees/{}%20x.jpg?X-Amz-Signature=a/b.c", "{} x.jpg"),
        ("s3://bucket/trees/{}.jpg", "{}.jpg"),
    ],
)
def test_label_studios_addresses_lead_to_the_images(scanned, form, address, file):
    """The tasks' ids name the numbered images too, in another order."""
    truth = {"3": "oak", "1": "elm", "2": "ash"}
    export = studio(form, {address.format(name): [label] for name, label in truth.items()})
    result = scanned([file.format(name) for name in truth], {"export": export}, labels="export")
    assert result.column("label") == {file.format(name): label for name, label in truth.items()}


def test_label_studios_signed_addresses(scanned):
    uri = {path: base64.urlsafe_b64encode(f"gs://b/{path}".encode()).decode() for path in TRUTH}
    export = studio(
        "json", {f"/tasks/1/presign/?fileuri={uri[path]}": [tree] for path, tree in TRUTH.items()}
    )
    assert scanned(IMAGES, {"in/project-3.json": export}).column("label") == TRUTH


@FORMS
def test_label_studios_several_choices(scanned, form):
    answers = {"a.jpg": ["oak", "red, dry"], "b.jpg": ["elm"], "c.jpg": ["None"]}
    export = studio(form, {f"/data/upload/1/0000abcd-{path}": each for path, each in answers.items()})
    result = scanned(IMAGES, {"export": export}, labels="export")
    assert label_sets(result) == {path: set(each) for path, each in answers.items()}


@pytest.mark.parametrize("asked", [None, "multilabel"])
def test_label_studios_cancelled_missing_and_disagreeing_annotations(scanned, asked):
    tasks = [
        task("a.jpg", annotation("elm", was_cancelled=True), annotation("oak"), annotation("oak")),
        task("b.jpg", annotation("elm"), annotation("oak")),
        task("c.jpg", annotation("elm"), annotation("ash", ground_truth=True)),
        task("d.jpg", annotation("elm", was_cancelled=True)),
        task("e.jpg"),
    ]
    result = scanned(
        [f"{name}.jpg" for name in "abcde"], {"p.json": json.dumps(tasks)}, labels="p.json", task=asked
    )
    assert label_sets(result) == {"a.jpg": {"oak"}, "c.jpg": {"ash"}}
    assert result.reasons == {"b.jpg": "conflicting_rows", "d.jpg": "no_row", "e.jpg": "no_row"}
    assert result.labels.class_names == ["ash", "oak"]


def test_label_studios_several_controls_are_asked_about(scanned):
    def both(tree):
        return {"id": 1, "result": annotation(tree)["result"] + annotation("dry", control="soil")["result"]}

    tasks = [task(path, both(tree), tree="a guess", plot=path[0]) for path, tree in TRUTH.items()]
    with pytest.raises(DataError, match=r"'tree', 'soil' could each be the label. .* --label-column"):
        scanned(IMAGES, {"p.json": json.dumps(tasks)}, labels="p.json")
    result = scanned([], labels="p.json", label_column="tree", keep_column="soil", group_by="plot")
    assert (result.column("label"), result.rows["b.jpg"]["meta/soil"], result.rows["b.jpg"]["group"]) == (
        TRUTH,
        "dry",
        "b",
    )


BOXES = {
    "studio": json.dumps(
        [task("a.jpg", {"result": [{"from_name": "box", "value": {"x": 1, "rectanglelabels": ["oak"]}}]})]
    ),
    "vertex": "TRAIN,gs://b/a.jpg,oak,0.1,0.1,,,0.5,0.5,,\n",
    "vertex lines": as_lines(
        [{"imageGcsUri": "gs://b/a.jpg", "boundingBoxAnnotations": [{"displayName": "oak"}]}]
    ),
    "fiftyone": json.dumps(
        {"classes": ["oak"], "labels": {"a": [{"label": 0, "bounding_box": [0, 0, 1, 1]}]}}
    ),
    "cvat": '<annotations><image name="a.jpg"><box label="oak"/></image></annotations>',
}


@pytest.mark.parametrize("tool", BOXES)
def test_boxes_never_pass_for_labels(scanned, tool):
    with pytest.raises(DataError, match=r"boxes or other shapes.*--task unlabelled"):
        scanned(["a.jpg"], {"export": BOXES[tool]}, labels="export", task="classification")
    assert scanned([], task="unlabelled").column("label_ids") == {"a.jpg": None}


@pytest.mark.parametrize("form", ["csv", "jsonl"])
def test_vertex_with_splits_and_several_labels(scanned, form):
    rows = [
        ("TRAIN", "a.jpg", ["oak"]),
        ("validation", "b.jpg", ["elm", "oak"]),
        ("test", "c.jpg", ["elm"]),
        ("", "d.jpg", ["elm"]),
    ]
    export = as_csv(*([use or "UNASSIGNED", f"gs://b/x/{path}", *trees] for use, path, trees in rows))
    if form == "jsonl":
        export = as_lines(
            {
                "imageGcsUri": f"gs://b/x/{path}",
                "classificationAnnotations": [{"displayName": tree} for tree in trees],
                "dataItemResourceLabels": {ML_USE: use} if use else {},
            }
            for use, path, trees in rows
        )
    result = scanned([*IMAGES, "d.jpg"], {"import": export}, labels="import")
    assert label_sets(result) == {path: set(trees) for _, path, trees in rows}
    assert list(result.column("split").values()) == ["train", "eval", "test", "train"]
    assert "assigns 1 image to no split" in result.warnings


@pytest.mark.parametrize(
    "flags",
    [{"label_column": 3}, {"label_column": 3, "path_column": "2"}, {"keep_column": "4"}, {"group_by": "4"}],
)
def test_vertex_keeps_its_splits_when_columns_are_named(scanned, flags):
    uses = ["TRAIN", "UNASSIGNED", "TEST"]
    rows = ((use, f"gs://b/{p}", TRUTH[p], f"p{p[0]}") for use, p in zip(uses, TRUTH, strict=True))
    result = scanned(IMAGES, {"i.csv": as_csv(*rows)}, labels="i.csv", **flags)
    assert result.column("label") == TRUTH
    assert list(result.column("split").values()) == ["train", "train", "test"]
    assert "assigns 1 image to no split" in result.warnings


@pytest.mark.parametrize(("uses", "splits"), [(["training", "", "test"], ["train", "test"]), ([""] * 3, [])])
def test_vertex_lines_keep_their_splits_when_a_column_is_named(scanned, uses, splits):
    rows = (
        {"imageGcsUri": f"gs://b/{p}", "tree": TRUTH[p], "dataItemResourceLabels": {ML_USE: use}}
        for use, p in zip(uses, TRUTH, strict=True)
    )
    result = scanned(IMAGES, {"i.jsonl": as_lines(rows)}, labels="i.jsonl", label_column="tree")
    assert (result.column("label"), result.labels.given_splits) == (TRUTH, splits)


def test_vertex_with_one_label_and_no_split_and_by_hand(scanned):
    rows = (
        {"imageGcsUri": f"gs://b/{p}", "classificationAnnotation": {"displayName": t}}
        for p, t in TRUTH.items()
    )
    files = {"i.jsonl": as_lines(rows), "i.csv": as_csv(*((f"gs://b/{p}", "x", t) for p, t in TRUTH.items()))}
    result = scanned(IMAGES, files, labels="i.jsonl")
    assert (result.column("label"), result.labels.given_splits) == (TRUTH, [])
    assert scanned([], labels="i.csv", label_column=3).column("label") == TRUTH


@pytest.mark.parametrize(
    ("classes", "target"),
    [
        (["oak", "ash", "elm"], ["oak", "ash", "elm"].index),
        (["oak", "ash", "elm"], lambda tree: {"label": ["oak", "ash", "elm"].index(tree), "confidence": 0.9}),
        (["oak", "ash", "elm"], lambda tree: f"{['oak', 'ash', 'elm'].index(tree)}.0"),
        (["oak", "ash", "elm"], str),
        (None, str),
    ],
)
def test_fiftyone_with_splits_whose_names_recur(scanned, classes, target):
    swapped = {"a.jpg": "elm", "b.jpg": "oak", "c.jpg": "elm"}
    by_split = {"train": TRUTH, "validation": swapped, "test": dict.fromkeys(TRUTH)}
    files = {
        f"in/{split}/labels.json": json.dumps(
            {"classes": classes, "labels": {p[:-4]: t and target(t) for p, t in trees.items()}}
        )
        for split, trees in by_split.items()
    }
    result = scanned([f"{split}/data/{path}" for split in by_split for path in TRUTH], files)
    assert result.column("label") == {
        f"{s}/data/{p}": t for s, trees in by_split.items() for p, t in trees.items()
    }
    assert (result.labels.class_names, result.labels.given_splits) == (
        classes or ["elm", "oak"],
        ["train", "eval", "test"],
    )


def test_fiftyones_ids_are_not_its_numbered_classes(scanned):
    export = {"classes": ["7", "0", "1"], "labels": {"1": [0, 1], "2": [2]}}
    result = scanned(["data/1.jpg", "data/2.jpg"], {"in/labels.json": json.dumps(export)})
    assert label_sets(result) == {"data/1.jpg": {"7", "0"}, "data/2.jpg": {"1"}}
    with pytest.raises(DataError, match="gives '2' the class '3'"):
        scanned([], {"in/labels.json": json.dumps(export | {"labels": {"2": 3}})})


def cvat(*images):
    elements = "".join(
        f'<image name="{name}" subset="{subset}">'
        + "".join(
            f'<tag label="{tag}"><attribute name="age">{len(name + subset)}</attribute></tag>' for tag in tags
        )
        + "</image>"
        for name, subset, tags in images
    )
    return f'<?xml version="1.0" encoding="utf-8"?>\n<annotations>{elements}</annotations>'


def test_cvats_tags_in_a_project(scanned):
    images = [
        ("a.jpg", "Train", ["oak"]),
        ("a.jpg", "Validation", ["elm"]),
        ("b.jpg", "default", ["elm"]),
        ("c.jpg", "Train", []),
    ]
    paths = [f"images/{subset}/{name}" for name, subset, _ in images]
    result = scanned(paths, {"in/annotations.xml": cvat(*images)})
    assert [(result.rows[p]["label"], result.rows[p]["split"]) for p in paths[:3]] == [
        ("oak", "train"),
        ("elm", "eval"),
        ("elm", "train"),
    ]
    assert result.reasons[paths[3]] == "no_row"
    assert scanned([], label_column="age", task="regression").rows[paths[1]]["target"] == 15


def test_cvats_entities_are_not_expanded(scanned):
    export = '<!DOCTYPE a [<!ENTITY e "oak">]><annotations><image><tag label="&e;"/></image></annotations>'
    with pytest.raises(DataError, match="entities, which are never expanded"):
        scanned(["a.jpg"], {"t.xml": export}, labels="t.xml")


def test_two_tools_exports_are_a_doubt_that_the_flag_settles(scanned):
    files = {"in/annotations.xml": cvat(("a.jpg", "", ["oak"])), "in/labels.json": '{"labels": {"a": "elm"}}'}
    with pytest.raises(DataError, match=r"(?s)(?=.*--label-format fiftyone).*--label-format cvat"):
        scanned(["data/a.jpg"], files)
    assert scanned([], label_format="cvat").column("label") == {"data/a.jpg": "oak"}
    assert scanned([], label_format="fiftyone").column("label") == {"data/a.jpg": "elm"}
    with pytest.raises(UsageError, match="is vertex, and no file of --labels is in that format"):
        scanned([], labels="labels.json", label_format="vertex")


@pytest.mark.parametrize("classes", [None, "names.txt", ["oak", "ash", "elm"]])
def test_caffes_numbers_are_places_in_the_file_of_names(scanned, classes):
    files = {
        "in/train.txt": "a.jpg 0\nb.jpg 2\nc.jpg 0\n",
        "names.txt" if classes else "in/synsets.txt": "oak\nash\nelm\n",
    }
    result = scanned(IMAGES, files, labels="train.txt", classes=classes)
    assert (result.column("label"), result.labels.class_names) == (TRUTH, ["oak", "ash", "elm"])
    assert scanned([], labels="train.txt", label_format="table").labels.class_names == ["0", "2"]


def test_caffes_lists_with_several_numbers_or_from_one(scanned):
    several = scanned(
        IMAGES, {"t.txt": "a.jpg 0 1\nb.jpg 1\nc.jpg 0\n"}, labels="t.txt", classes=["oak", "elm"]
    )
    assert label_sets(several) == {"a.jpg": {"oak", "elm"}, "b.jpg": {"elm"}, "c.jpg": {"oak"}}
    with pytest.raises(DataError, match="count from 1, put a name for 0 first"):
        scanned([], {"t.txt": "a.jpg 1\nb.jpg 2\nc.jpg 1\n"}, labels="t.txt", classes=["oak", "elm"])
    assert scanned([], labels="t.txt", classes=["none", "oak", "elm"]).column("label") == TRUTH
    assert (
        "No image in t.txt has the number 0"
        in scanned([], labels="t.txt", classes=["oak", "elm", "ash"]).warnings
    )


def test_open_images_absent_classes_and_names(scanned):
    rows = [
        ("a", "/m/1", 1),
        ("a", "/m/2", 0),
        ("b", "/m/2", "1.0"),
        ("b", "/m/3", 1),
        ("c", "/m/1", 0),
        ("d", "/m/1", 1),
        ("d", "/m/1", 0),
        ("elsewhere", "/m/1", 1),
    ]
    files = {
        "val.csv": as_csv(
            ("ImageID", "Source", "LabelName", "Confidence"), *((i, "verification", m, c) for i, m, c in rows)
        ),
        "class-descriptions.csv": "LabelName,DisplayName\n/m/1,Oak\n/m/2,Ash\n/m/3,Ash\n",
    }
    result = scanned([*IMAGES, "d.jpg"], files, labels="val.csv")
    assert label_sets(result) == {"a.jpg": {"/m/1"}, "b.jpg": {"/m/2", "/m/3"}, "c.jpg": set()}
    assert (result.reasons, result.warnings) == (
        {"d.jpg": "conflicting_rows"},
        "val.csv also labels 1 image not found here.",
    )
    named = label_sets(scanned([], labels=["val.csv", "class-descriptions.csv"]))
    assert named == {"a.jpg": {"Oak"}, "b.jpg": {"Ash (/m/2)", "Ash (/m/3)"}, "c.jpg": set()}


def workbook(sheets, number_format="General", merge=None):
    book = openpyxl.Workbook()
    book.remove(book.active)
    for title, rows in sheets.items():
        sheet = book.create_sheet(title)
        for row in rows:
            sheet.append(row)
        for cell in sheet["B"]:
            cell.number_format = number_format
    if merge:
        sheet.merge_cells(merge)
    book.save(file := io.BytesIO())
    return file.getvalue()


def test_a_workbooks_one_sheet_that_names_images_below_its_title(scanned):
    rows = [
        ["Trees of 2024"],
        [],
        [None, "photo", "tree"],
        [None, "1.jpg", "oak"],
        [None, "2.jpg", None],
        [None, "3.jpg", "elm"],
    ]
    file = workbook({"Counts": [["oak", 2], ["elm", 1]], "Trees": rows}, merge="C4:C5")
    result = scanned(["1.jpg", "2.jpg", "3.jpg"], {"t.xlsx": file}, labels="t.xlsx")
    assert result.column("label") == {"1.jpg": "oak", "2.jpg": "oak", "3.jpg": "elm"}
    with pytest.raises(DataError, match=r"Several sheets of t\.xlsx name the images: 'A', 'B'"):
        scanned([], {"t.xlsx": workbook({"A": rows[:4], "B": rows[2::3]})}, labels="t.xlsx")
    apart = {"a.xlsx": workbook({"A": rows[:4]}), "b.xlsx": workbook({"B": rows[2::3]})}
    assert scanned([], apart, labels=list(apart)).column("label") == {"1.jpg": "oak", "3.jpg": "elm"}
    with pytest.raises(DataError, match="damaged workbook"):
        scanned([], {"t.xlsx": file[:-100]}, labels="t.xlsx")


@pytest.mark.parametrize(
    ("value", "number_format", "shown"),
    [
        (7, "General", "7"),
        (0.1 + 0.2, "General", "0.3"),
        (123456789012, "General", "123456789012"),
        (7, "000", "007"),
        (1.1, "0.00", "1.10"),
        (-2.5, "0", "-3"),
        (1234.5, "#,##0.0#_);[Red](#,##0.0#)", "1234.5"),
        (0.125, "0.0%", "12.5%"),
        (12, '"plot "0000', "plot 0012"),
        (0.00012, "0.00E+00", "0.00012"),
        (True, "General", "TRUE"),
        (datetime.date(2024, 3, 1), "mm-dd-yy", "2024-03-01"),
        (datetime.date(2024, 3, 1), r"dd\.mm\.yyyy", "01.03.2024"),
        (datetime.date(2024, 3, 1), "[$-409]d-mmm;@", "1-Mar"),
        (datetime.datetime(2024, 3, 1, 15, 4), "yy/m/d h:mm AM/PM", "24/3/1 3:04 PM"),
        (datetime.time(0, 4, 5), "mm:ss", "04:05"),
    ],
)
def test_a_workbooks_numbers_and_dates_are_as_they_are_shown(scanned, value, number_format, shown):
    file = workbook({"T": [["photo", "label"], ["a.jpg", value], ["b.jpg", "oak"]]}, number_format)
    assert scanned(IMAGES[:2], {"t.xlsx": file}, labels="t.xlsx").rows["a.jpg"]["label"] == shown


def test_the_summary_shows_a_reading_and_warns_of_a_split_that_lost_its_images(scanned):
    images = [f"train/{tree}/{i}.jpg" for tree in ("oak", "elm") for i in range(3)]
    result = scanned(images, {"t.csv": "file,label\ntrain/elm/1.jpg,elm\n"}, labels="t.csv")
    assert result.labels.description.endswith("(train/elm/1.jpg → elm)")
    assert "The split 'train' keeps only 1 of its 6 images" in result.warnings
