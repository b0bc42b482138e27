"""From findings to a cleaner dataset: `--review`, `--corrections` and `--drop`."""

import csv
import io
import re

import openpyxl
import pytest
from PIL import Image, ImageEnhance

import imagerecords
from annotated import exports, herd, pictures
from helpers import catalog, encode, lay, photo, shard_bytes, written
from imagerecords import DataError, UsageError
from imagerecords.checks.model import KINDS
from imagerecords.options.findings import DROPPABLE
from planting import jpeg, scene

PETS = [f"{pet}/{number}.jpg" for pet in ("cat", "dog") for number in range(20)]


def rows_of(file):
    return list(csv.DictReader(io.StringIO(file.read_text(encoding="utf-8-sig"), newline="")))


@pytest.fixture
def convert(tmp_path):
    """Converts the pets, or other files, with a table of corrections."""

    def converted(table, files=PETS, **options):
        lay(tmp_path, {"fixes.csv": table})
        images = lay(tmp_path / "in", files)
        return imagerecords.convert(images, tmp_path / "out", corrections=tmp_path / "fixes.csv", **options)

    return converted


def test_the_review_has_a_row_for_each_finding_on_each_image(tmp_path):
    files = {f"train/{path}": photo(path) for path in PETS} | {"val/dog/twin.jpg": photo("cat/1.jpg")}
    imagerecords.check(
        lay(tmp_path / "in", files | {"val/cat/cut.jpg": b""}), review=tmp_path / "review.csv", dedupe="none"
    )

    rows = rows_of(tmp_path / "review.csv")
    assert ",".join(rows[0]) == "path,finding,label,suggested_label,other_path,score,new_label,drop"
    twins = [("train/cat/1.jpg", "cat", "val/dog/twin.jpg"), ("val/dog/twin.jpg", "dog", "train/cat/1.jpg")]
    assert [(row["finding"], row["path"], row["label"], row["other_path"]) for row in rows] == [
        *((finding, *twin) for finding in ("leaks", "conflicting_labels") for twin in twins),
        ("rejected", "val/cat/cut.jpg", "cat", ""),
        *(("exact_duplicates", *twin) for twin in twins),
    ]


@pytest.mark.parametrize("keeps_marks", [True, False])
@pytest.mark.parametrize(("encoding", "separator"), [("utf-8-sig", ","), ("cp1252", ";"), ("utf-16", "\t")])
def test_awkward_names_stay_text_and_survive_a_spreadsheet(tmp_path, keeps_marks, encoding, separator):
    classes = ["=SUM(A1)", "+café", "@b", "-1", "007", "1-2", "true", "'tis", 'a, "b"']
    files = {f"{name}/{number}.jpg": photo(name) for name in classes for number in range(2)}
    images, review = lay(tmp_path / "in", files), tmp_path / "review.csv"
    imagerecords.check(images, review=review, layout="classes")
    rows = rows_of(review)
    cells = [row[column] for row in rows for column in ("path", "label", "other_path")]
    assert len(rows) == len(files)
    assert not [cell for cell in cells if re.match(r"[=+@-]|007$|1-2$|true$", cell)]

    labels = {row["path"]: row["label"] for row in rows}
    wanted = dict(zip(labels, [*labels.values()][2:] + [*labels.values()][:2], strict=True))
    with review.open("w", encoding=encoding, newline="") as file:
        table = csv.writer(file, delimiter=separator)
        table.writerow(rows[0])
        for row in rows:
            cells = (row | {"new_label": wanted[row["path"]]}).values()
            table.writerow(cell if keeps_marks else cell.removeprefix("'") for cell in cells)
    imagerecords.convert(images, tmp_path / "out", corrections=review, layout="classes")

    unmarked = {path.removeprefix("'"): label.removeprefix("'") for path, label in wanted.items()}
    assert written(tmp_path / "out", "label") == unmarked


def test_a_workbook_with_numbers_and_ticks_is_read(tmp_path):
    book = openpyxl.Workbook()
    for row in (["Path", "New label", "Drop"], ["007/1.jpg", 12, False], ["012/2.jpg", None, True]):
        book.active.append(row)
    book.save(tmp_path / "fixes.xlsx")
    images = lay(tmp_path / "in", [f"{name}/{number}.jpg" for name in ("007", "012") for number in (1, 2)])
    imagerecords.convert(images, tmp_path / "out", corrections=tmp_path / "fixes.xlsx")
    assert written(tmp_path / "out", "label") == {"007/1.jpg": "012", "007/2.jpg": "007", "012/1.jpg": "012"}


def test_a_review_with_decisions_in_it_is_never_overwritten(tmp_path):
    images, review = (
        lay(tmp_path / "in", {"a/1.jpg": photo(1), "b/2.jpg": photo(1), "b/9.jpg": photo(9)}),
        tmp_path / "review.csv",
    )
    for _ in range(2):
        imagerecords.check(images, review=review)
    review.write_bytes(filled := review.read_bytes().replace(b",,\r\n", b",,yes\r\n", 1))
    with pytest.raises(UsageError, match="holds decisions"):
        imagerecords.check(images, review=review, corrections=review)
    assert review.read_bytes() == filled


@pytest.mark.parametrize("name", ["a/1.jpg", "=a/1.jpg"])
def test_a_review_whose_labels_were_typed_over_is_never_overwritten(tmp_path, name):
    images, review = (
        lay(tmp_path / "in", {name: photo(1), "b/2.jpg": photo(1), "b/9.jpg": photo(9)}),
        tmp_path / "review.csv",
    )
    imagerecords.check(images, review=review)
    review.write_bytes(typed := re.sub(rb",('=)?a,", b",b,", review.read_bytes(), count=1))
    with pytest.raises(UsageError, match=r"differs from the label of 1 image: .*a/1\.jpg.*new_label"):
        imagerecords.check(images, review=review)
    assert review.read_bytes() == typed


def test_a_review_is_replaced_after_a_spreadsheet_a_correction_or_a_removal(tmp_path):
    files = {"007/1.jpg": photo(1), "b/2.jpg": photo(1), "b/3.jpg": photo(1), "b/9.jpg": photo(9)}
    images, review = lay(tmp_path / "in", files), tmp_path / "review.csv"
    imagerecords.check(images, review=review)
    review.write_bytes(review.read_bytes().replace(b",'007,", b",7,"))
    (images / "b/3.jpg").unlink()
    lay(tmp_path, {"fixes.csv": "path,new_label\nb/2.jpg,007\n"})
    imagerecords.check(images, review=review, corrections=tmp_path / "fixes.csv")
    assert {row["path"]: row["label"] for row in rows_of(review)} == {"007/1.jpg": "'007", "b/2.jpg": "'007"}


def test_the_catalog_records_each_correction_and_the_sources_stay(convert, tmp_path):
    info = convert("path,new_label,drop\ncat/1.jpg,Dog,\ncat/1.jpg,,\ndog/2.jpg,,x\ndog/3.jpg,,no\n")
    rows = catalog(tmp_path / "out")

    def facts(path):
        return tuple(rows[path][name] for name in ("status", "reason", "label", "correction", "label_before"))

    assert facts("cat/1.jpg") == ("written", None, "dog", "relabel", "cat")
    assert facts("dog/2.jpg") == ("ignored", "dropped", "dog", "drop", None)
    assert facts("dog/3.jpg") == ("written", None, "dog", None, None)
    assert (info.class_counts, info.summary.reading) == ([19, 20], "class folders, then 2 corrections")
    assert (tmp_path / "in/dog/2.jpg").read_bytes() == photo("dog/2.jpg")


@pytest.mark.parametrize(
    "options",
    [{}, {"stratify": True}, {"stratify": True, "dedupe": "exact"}, {"group_by": "near-duplicates"}],
    ids=str,
)
def test_no_correction_moves_an_image_between_splits(convert, tmp_path, options):
    files = {path: photo(path) for path in PETS}
    files |= {
        f"cat/copy{n}.png": encode(Image.open(io.BytesIO(files[f"cat/{n}.jpg"])), "PNG") for n in range(9)
    }
    files |= {f"dog/twin{n}.jpg": files[f"dog/{n}.jpg"] for n in range(5)}
    imagerecords.convert(lay(tmp_path / "in", files), tmp_path / "plain", **options)
    table = [
        f"cat/{n}.jpg,,yes\ndog/{n}.jpg,,yes\ncat/1{n}.jpg,{'bird' if n % 2 else 'dog'}," for n in range(9)
    ]
    info = convert("\n".join(["path,new_label,drop", *table]), files, **options)

    before, after = (written(tmp_path / name, "split") for name in ("plain", "out"))
    assert len(both := before.keys() & after.keys()) > 25
    assert {path: after[path] for path in both} == {path: before[path] for path in both}
    assert info.class_names == ["cat", "dog", "bird"]
    assert "The corrections add 1 class: 'bird'." in info.summary.warnings


def test_a_later_table_wins_and_a_rerun_sees_an_edit(tmp_path):
    lay(tmp_path, {"1.csv": "path,drop\ncat/1.jpg,1\ncat/2.jpg,1", "2.csv": "path,new_label\ncat/1.jpg,dog"})
    images, tables = lay(tmp_path / "in", PETS), [tmp_path / "1.csv", tmp_path / "2.csv"]
    imagerecords.convert(images, tmp_path / "out", corrections=tables[0])
    for out in ("out", "fresh"):
        imagerecords.convert(images, tmp_path / out, corrections=tables)

    labels = written(tmp_path / "out", "label")
    assert (labels["cat/1.jpg"], "cat/2.jpg" in labels) == ("dog", False)
    assert shard_bytes(tmp_path / "out") == shard_bytes(tmp_path / "fresh")


def test_a_correction_settles_what_was_rejected(convert, tmp_path):
    labels = "file,label,site\n1.jpg,cat,x\n2.jpg,,y\n3.jpg,dog,x\n4.jpg,dog,x\ngone.jpg,cat,x\n5.jpg,cat,x"
    files = {f"{n}.jpg": photo(n) for n in (1, 2, 3, 5)} | {"4.jpg": b"", "labels.csv": labels}
    table = "path,new_label,drop\n2.jpg,dog,\n4.jpg,,yes\ngone.jpg,,yes"
    info = convert(table, files, labels="labels.csv", keep_column="site", max_bad=0, stratify=True)

    assert written(tmp_path / "out", "label") == {
        "1.jpg": "cat",
        "2.jpg": "dog",
        "3.jpg": "dog",
        "5.jpg": "cat",
    }
    assert written(tmp_path / "out", "meta/site")["2.jpg"] == "y"
    assert (info.summary.rejected, info.summary.ignored["dropped"]) == ({}, 2)


@pytest.mark.parametrize(
    ("cell", "ids"),
    [("b|c", [1, 2]), ("c; a", [0, 2]), ("a b", [0, 1]), ("\"['c']\"", [2]), ("[]", []), ("none", [])],
)
def test_several_labels_can_be_typed_as_people_do(convert, tmp_path, cell, ids):
    labels = {"1.jpg": ["a"], "2.jpg": ["a", "b"], "3.jpg": ["c"]}
    convert(f"path,new_label\n2.jpg,{cell}\n", list(labels), labels=labels)
    assert written(tmp_path / "out", "label_ids")["2.jpg"] == ids
    assert written(tmp_path / "out", "label_before")["2.jpg"] == "a|b"


def test_a_target_is_corrected(convert, tmp_path):
    convert(
        "path;new_label\n1.jpg;-2,5\n", ["1.jpg", "2.jpg"], labels={"1.jpg": 1, "2.jpg": 2}, task="regression"
    )
    assert written(tmp_path / "out", "target") == {"1.jpg": -2.5, "2.jpg": 2}


def test_an_image_with_boxes_can_be_dropped_but_not_relabelled(convert, tmp_path):
    truth = herd(6)
    files = pictures(truth) | exports(truth)["coco"]
    first = next(iter(pictures(truth)))
    assert convert(f"path,drop\n{first},yes", files).summary.written == 5
    with pytest.raises(DataError, match="can only be dropped"):
        convert(f"path,new_label\n{first},cat", files)


@pytest.mark.parametrize(
    ("table", "message"),
    [
        ("path,label\ncat/1.jpg,dog", "need one column called path, and new_label or drop"),
        ("cat/1.jpg,dog", "has no header"),
        (
            "path,new_label\ncat/1.jpg,dogs",
            "line 2, gives the label 'dogs', which is no class. Did you mean 'dog'",
        ),
        ("path,new_label\ncat/1.jpg,dgo", "Did you mean 'dog'"),
        ("path,new_label\ncat/1.jpg,?", "which is no class"),
        ("path,new_label\ncat/1.jpg,02-Jan", "made a date of it"),
        ("path,new_label\ncat/1.jpg,cat|dog", "an image takes one"),
        *(
            (f"path,new_label\ncat/1.jpg,{word}", "belongs under drop")
            for word in ("yes", "y", "1", "unsure", "dog?")
        ),
        ("path,new_label\ncat/1.jpg,cat and bird", "Did you mean 'cat'"),
        (
            "path,new_lable,drop\ncat/1.jpg,dog,",
            "has a column 'new_lable'. If it holds decisions, call it new_label",
        ),
        ("path,new_label,dropped\ncat/1.jpg,dog,", "call it drop"),
        (
            "path,new_label\ncat/1.jpg,dog\ncat/1.jpg,cat",
            "line 2, gives 'cat/1.jpg' the label 'dog', and line 3",
        ),
        ("path,drop\ncat/1.jpg,maybe", "has 'maybe' under drop"),
        ("path,drop\n1.jpg,yes", "fits 'cat/1.jpg', 'dog/1.jpg'"),
        ("path,drop\nbird/1.jpg,yes", "1 path that no image has"),
    ],
)
def test_a_table_in_doubt_is_refused(convert, tmp_path, table, message):
    with pytest.raises(DataError, match=re.escape(message)):
        convert(table)
    assert not (tmp_path / "out").exists()


def test_a_new_class_that_is_named_like_another_can_be_listed(convert, tmp_path):
    info = convert("path,new_label\ncat/1.jpg,dogs", classes=["cat", "dog", "dogs"])
    assert info.class_counts == [19, 20, 1]


def test_rows_that_change_nothing_are_told_of(convert):
    table = "path,drop\ncat/1.jpg,y\ncat/2.jpg,y\ncat/99.jpg,y\ncat/3.jpg,y"
    (warning,) = convert(table, exclude="cat/3.jpg").summary.warnings
    assert warning.endswith("names 1 path that no image has: 'cat/99.jpg'. Those rows change nothing.")
    assert "corrects nothing" in convert("path,drop\ncat/1.jpg,").summary.warnings[0]


@pytest.mark.parametrize(
    ("path", "dropped"),
    [
        ("{root}/train/cat/1.jpg", ["train/cat/1.jpg"]),
        ("C:\\pets\\train\\cat\\1.jpg", ["train/cat/1.jpg"]),
        ("in/train/cat/1.jpg", ["train/cat/1.jpg"]),
        ("cat/1.jpg", ["train/cat/1.jpg"]),
        ("{root}/val/cat/1.jpg", []),
        ("{root}/old/train/cat/1.jpg", []),
        ("C:\\pets\\val\\cat\\1.jpg", []),
        ("old/train/cat/1.jpg", []),
    ],
)
def test_the_path_of_a_file_that_is_gone_never_hits_another(convert, tmp_path, path, dropped):
    files = [f"train/{each}" for each in PETS]
    convert(f"Path,Drop?\ntrain/dog/5.jpg,no\n{path.format(root=tmp_path / 'in')},ja", files)
    assert sorted(set(files) - written(tmp_path / "out", "path").keys()) == dropped


def test_no_keeps_an_image_from_an_earlier_table_and_from_drop(tmp_path):
    lay(
        tmp_path,
        {
            "1.csv": "path,drop\ncat/1.jpg,yes\ncat/2.jpg,yes",
            "2.csv": "path,drop\ncat/1.jpg,no\ndog/b.jpg,no",
        },
    )
    images = lay(tmp_path / "in", {path: photo(path) for path in PETS} | {"dog/b.jpg": photo("cat/3.jpg")})
    tables = [tmp_path / "1.csv", tmp_path / "2.csv"]
    imagerecords.convert(images, tmp_path / "out", corrections=tables, drop="conflicting_labels")
    assert {*PETS, "dog/b.jpg"} - written(tmp_path / "out", "path").keys() == {"cat/2.jpg", "cat/3.jpg"}


def test_new_classes_get_their_ids_whatever_the_order_of_the_rows(convert):
    assert convert("path,newlabel\ncat/1.jpg,wasp\ncat/2.jpg,fly").class_names == [
        "cat",
        "dog",
        "fly",
        "wasp",
    ]


def test_a_label_that_was_typed_over_earns_a_warning(convert):
    table = (
        "path,finding,label,new_label,drop\ncat/1.jpg,dark,cat,,y\ncat/2.jpg,dark,dog,,\ncat/3.jpg,dark,cat,,"
    )
    (warning,) = convert(table).summary.warnings
    assert re.search(r"differs from the label of 1 image, first at .*line 3\. .*under new_label", warning)


def test_a_review_among_the_images_is_not_taken_for_labels(tmp_path):
    images = lay(tmp_path / "in", {path: photo(path[-6:]) + path.encode() for path in PETS})
    imagerecords.check(images, review=images / "review.csv")
    assert not [each for each in imagerecords.check(images).dataset.summary.warnings if "review" in each]


def test_drop_comes_before_dedupe_chooses(tmp_path):
    good = scene(0)
    files = {f"{'ab'[seed % 2]}/{seed}.jpg": jpeg(scene(seed)) for seed in range(8)}
    files["a/black.jpg"] = jpeg(ImageEnhance.Brightness(good.resize((800, 600))).enhance(0.15))
    images = lay(tmp_path / "in", files)
    imagerecords.convert(images, tmp_path / "plain", dedupe="near")
    info = imagerecords.convert(images, tmp_path / "out", dedupe="near", drop="dark,blurry")

    assert written(tmp_path / "plain", "path").keys() & {"a/0.jpg", "a/black.jpg"} == {"a/black.jpg"}
    assert written(tmp_path / "out", "path").keys() == files.keys() - {"a/black.jpg"}
    assert catalog(tmp_path / "out")["a/black.jpg"]["detail"] == "--drop dark leaves it out"
    assert info.summary.ignored == {"flagged": 1}


def test_dropping_leaks_keeps_eval_whole_and_dropping_conflicts_keeps_neither(tmp_path):
    files = {f"{split}/{path}": photo((split, path)) for split in ("train", "val") for path in PETS}
    files |= {"train/cat/leak.jpg": files["val/cat/1.jpg"], "train/dog/odd.jpg": files["train/cat/2.jpg"]}
    info = imagerecords.convert(
        lay(tmp_path / "in", files), tmp_path / "out", drop=["leaks", "conflicting-labels"]
    )

    gone = files.keys() - written(tmp_path / "out", "path").keys()
    assert gone == {"train/cat/leak.jpg", "train/dog/odd.jpg", "train/cat/2.jpg"}
    assert info.summary.findings == {}


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"drop": "drak"}, "Did you mean 'dark'"),
        ({"drop": "near_duplicates"}, "--dedupe near"),
        ({"drop": "outliers"}, "Add --embed"),
        ({"fail_on": "wrong_labels"}, "Add --embed"),
        ({"drop": "dark", "inspect": "header"}, "needs the pixels"),
        ({"backbone": "timm/resnet18.a1_in1k"}, "Give --embed too"),
        ({"review": "review.xlsx"}, "ends in .csv"),
    ],
)
def test_a_call_that_could_do_nothing_is_refused(tmp_path, monkeypatch, options, message):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(UsageError, match=message):
        imagerecords.check(lay(tmp_path / "in", PETS[:1]), **options)


def test_every_finding_about_images_but_the_duplicates_and_the_unfamiliar_can_be_dropped():
    of_images = {name for name, kind in KINDS.items() if kind.counts == "image"}
    assert of_images - set(DROPPABLE) == {"exact_duplicates", "near_duplicates", "unfamiliar"}
    assert set(DROPPABLE) <= of_images
