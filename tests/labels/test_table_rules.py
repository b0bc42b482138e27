"""Which column and which image a table means, and what becomes of rows that fit none."""

import math

import pytest

import imagerecords
from helpers import examples, lay, photo
from imagerecords import DataError, UsageError
from imagerecords.options import Options
from imagerecords.stages.fingerprint import fingerprint

FOUR = ["a.jpg", "b.jpg", "c.jpg", "d.jpg"]


@pytest.fixture
def table(scanned):
    """Scans a.jpg to d.jpg with a table that has these cells after each path."""

    def scan(header, *cells, **options):
        text = f"file,{header}\n" + "".join(
            f"{path},{cell}\n" for path, cell in zip(FOUR, cells, strict=False)
        )
        return scanned(FOUR, {"t.csv": text}, labels="t.csv", **options)

    return scan


def test_rows_and_files_without_a_partner_are_accounted_for(scanned):
    text = "id,kind\ngone,x\na,x\nb,\nc,x\nc,y\n,x\n"
    assert scanned(FOUR, {"t.csv": text}, labels="t.csv").reasons == {
        "gone": "missing_file",
        "t.csv, row 7": "missing_file",
        "b.jpg": "no_label",
        "c.jpg": "conflicting_rows",
        "d.jpg": "no_row",
    }


def test_a_missing_first_row_is_no_header(scanned):
    assert scanned(["a.jpg"], {"t": "gone.jpg y\na.jpg x\n"}, labels="t").reasons == {
        "gone.jpg": "missing_file"
    }


def test_several_matches_are_one_only_if_their_bytes_are_equal(scanned):
    images = {"p/a.jpg": photo(1), "q/a.jpg": photo(1), "p/b.jpg": photo(2), "q/b.jpg": photo(3)}
    result = scanned(images, labels={"a.jpg": "x", "b.jpg": "y"})
    assert result.column("label") == {"p/a.jpg": "x"}
    assert (result.reasons["q/a.jpg"], result.reasons["b.jpg"]) == ("duplicate", "ambiguous_row")


def test_a_row_about_another_folder_takes_no_image(scanned):
    result = scanned(["train/1.jpg", "train/2.jpg"], labels={"test/1.jpg": "x", "train/2.jpg": "y"})
    assert result.reasons == {"test/1.jpg": "missing_file", "train/1.jpg": "no_row"}


def test_rows_of_excluded_files_are_not_rejected(scanned):
    result = scanned(
        ["a.jpg", "b.jpg", "old/c.jpg"], labels=dict.fromkeys("abc", "x"), exclude=["b.jpg", "old"]
    )
    assert result.reasons == {"b.jpg": "excluded", "old/": "excluded"}


def test_a_tie_for_the_path_column_is_refused(scanned):
    with pytest.raises(DataError, match=r"'before' and 'after'.*--path-column"):
        scanned(FOUR, {"t": "before,after,label\na.jpg,b.jpg,x\nc.jpg,d.jpg,y\n"}, labels="t")
    assert scanned([], labels="t", path_column="after").column("label") == {"b.jpg": "x", "d.jpg": "y"}


def test_numbers_in_other_columns_do_not_pass_for_paths(scanned):
    text = ",file,label\n0,2.jpg,1\n1,1.jpg,0\n2,0.jpg,1\n"
    result = scanned(["0.jpg", "1.jpg", "2.jpg"], {"t": text}, labels="t")
    assert result.column("label") == {"0.jpg": "1", "1.jpg": "0", "2.jpg": "1"}


def test_labels_that_are_numbers_are_compared_as_numbers(table):
    assert table("n", "10", "2.0", "02", "1e1").labels.class_names == ["2", "10"]


def test_a_tables_numbers_meet_padded_folders(scanned):
    result = scanned(["train/00/1.jpg", "train/07/2.jpg", "test/3.jpg"], labels={"3.jpg": 7})
    assert (result.labels.class_names, result.rows["test/3.jpg"]["label_ids"]) == (["00", "07"], [1])


def test_a_wrong_column_name_lists_the_columns(table):
    with pytest.raises(UsageError, match=r"(?s)Did you mean 'kind'.*2  kind: 'x'"):
        table("kind", "x", label_column="knid")


@pytest.mark.parametrize(
    "cells", [["a|b", "a"], ["a;b", "c"], ['"a,b"', '"b,c"', '"a,c"'], ["a b", "a", "b"]]
)
def test_labels_that_look_like_lists_are_refused(table, cells):
    with pytest.raises(DataError, match="--label-separator"):
        table("tags", *cells)
    assert len(table("tags", *cells, task="classification").labels.class_names) == len(cells)


def test_names_with_commas_and_spaces_are_no_lists(table):
    assert table("kind", '"tench, Tinca"', "big cat", "big dog", "dog").labels.type.task == "classification"


def test_every_way_to_give_several_labels(table, scanned):
    results = [
        table("tags", "y; x", "", "y", label_separator=";"),
        table("tags", "\"['y', 'x']\"", "[]", "['y']"),
        table("x,y", "True,1.0", "False,0.0", "False,1.0"),
        scanned(FOUR, labels={"a.jpg": ["x", "y"], "b.jpg": [], "c.jpg": {"y"}}),
        scanned(FOUR, {"t": "file,tag\na,x\na,y\nb,\nc,y\n"}, labels="t", task="multilabel"),
    ]
    for result in results:
        assert result.labels.type.task == "multilabel"
        assert result.column("label_ids") == {"a.jpg": [0, 1], "b.jpg": [], "c.jpg": [1]}


def test_yes_no_columns_can_be_picked(table):
    result = table("z,age,y", "1,50,0", "1,61,1", label_column=["z", "y"])
    assert (result.labels.class_names, result.rows["a.jpg"]["label_ids"]) == (["z", "y"], [0])
    with pytest.raises(DataError, match="must hold 0/1"):
        table("z,y", "1,0", "1,-1", label_column=["z", "y"])


def test_regression_rejects_what_is_no_number(table):
    result = table("kg", "1.5", "-2e1", "NaN", "1e99", task="regression")
    assert result.column("target") == {"a.jpg": 1.5, "b.jpg": -20}
    assert set(result.reasons.values()) == {"bad_label"}


def test_a_decimal_comma_is_taken_only_if_it_is_certain(table):
    assert table("kg", '"1,5"', '"2,250"', task="regression").column("target") == {
        "a.jpg": 1.5,
        "b.jpg": 2.25,
    }
    for cells in (['"2,250"', "3"], ['"1,5"', "2.250"]):
        with pytest.raises(DataError, match="decimals or thousands"):
            table("kg", *cells, task="regression")


def test_a_split_column_gives_splits_and_empty_labels_an_unlabelled_one(table):
    result = table("Split,kind", "Train,x", "validation,x", "test,", ",x")
    assert result.column("split") == {"a.jpg": "train", "b.jpg": "eval", "c.jpg": "test"}
    assert (result.rows["c.jpg"]["label_ids"], result.reasons) == (None, {"d.jpg": "no_split"})


def test_an_image_in_two_lists_is_rejected(scanned):
    files = {"1.txt": "x/a\nx/b\n", "2.txt": "x/b\ny/c\n"}
    result = scanned(["x/a.jpg", "x/b.jpg", "y/c.jpg", "y/d.jpg"], files, split_from="train=1.txt,test=2.txt")
    assert result.reasons == {"x/b.jpg": "conflicting_rows", "y/d.jpg": "no_split"}


def test_tables_are_stacked_and_joined_on_an_id(scanned):
    files = {
        "kinds": "kind_id,kind\n1,x\n9,y\n",
        "first": "file,kind_id\n1.jpg,9\n2.jpg,1\n",
        "second": "Kind_ID,FILE\n9,3.jpg\n",
    }
    result = scanned(["1.jpg", "2.jpg", "3.jpg"], files, labels=list(files))
    assert result.column("label") == {"1.jpg": "y", "2.jpg": "x", "3.jpg": "y"}


def test_a_list_of_classes_is_not_joined_on_the_ids_of_images(scanned):
    files = {"images": "".join(f"{i} p{i}.jpg\n" for i in range(1, 9)), "classes": "1 x\n2 y\n"}
    with pytest.raises(DataError, match="shares no id"):
        scanned([f"p{i}.jpg" for i in range(1, 9)], files, labels=["images", "classes"])


def test_kept_columns_and_targets_reach_the_records(tmp_path):
    text = "file,kg,n,x,zip,note\na.jpg,1.5,-3,0.25,01234,hi\nb.jpg,2,4,,99999,\n"
    lay(tmp_path, {"t.csv": text})
    options = {"labels": tmp_path / "t.csv", "task": "regression", "keep_column": ["n", "x", "zip", "note"]}
    imagerecords.convert(lay(tmp_path / "in", FOUR), tmp_path / "out", **options)
    a, b = sorted(examples(tmp_path / "out"), key=lambda record: record["image/filename"])
    keys = ["image/target", *(f"image/meta/{name}" for name in options["keep_column"])]
    assert [a[key] for key in keys] == [[1.5], [-3], [0.25], [b"01234"], [b"hi"]]
    assert math.isnan(b["image/meta/x"][0])
    assert "image/class/label" not in a


@pytest.mark.parametrize(("encoding", "stored"), [("index", [[0, 1], []]), ("one-hot", [[1, 1], [0, 0]])])
def test_several_labels_reach_the_records(tmp_path, encoding, stored):
    options = {"labels": {"a": ["x", "y"], "b": []}, "label_encoding": encoding, "key": "label=y"}
    imagerecords.convert(lay(tmp_path / "in", FOUR), tmp_path / "out", **options)
    records = sorted(examples(tmp_path / "out"), key=lambda record: record["image/filename"])
    assert [record["y"] for record in records] == stored
    assert [record["image/class/text"] for record in records] == [[b"x", b"y"], []]


@pytest.mark.parametrize("name", ["t.csv", "in/metadata.csv"])
def test_the_fingerprint_notices_an_edited_table(tmp_path, name):
    images = lay(tmp_path / "in", FOUR)
    options = Options.from_mapping({"labels": tmp_path / "t.csv"})
    before = fingerprint(lay(tmp_path, {name: "a.jpg,x"}) / images, options)
    assert fingerprint(lay(tmp_path, {name: "a.jpg,other"}) / images, options) != before


def test_a_later_table_of_corrections_finds_the_classes_that_an_earlier_one_added(scanned):
    files = {
        "1.csv": "path,new_label\noak/a.jpg,yew\noak/b.jpg,birch\n",
        "2.csv": "path,new_label\nelm/c.jpg,yew\n",
    }
    result = scanned(["oak/a.jpg", "oak/b.jpg", "elm/c.jpg", "elm/d.jpg"], files, corrections=list(files))
    assert result.labels.class_names == ["elm", "oak", "birch", "yew"]
    assert result.column("label") == {
        "oak/a.jpg": "yew",
        "oak/b.jpg": "birch",
        "elm/c.jpg": "yew",
        "elm/d.jpg": "elm",
    }


@pytest.mark.parametrize(
    ("other", "typed", "meant"),
    [("elm", "a", "'a"), ("elm", "'a", "'a"), ("a", "a", "a"), ("a", "'a", "'a"), ("a", "''a", "'a")],
)
def test_a_correction_finds_a_class_whose_apostrophe_a_spreadsheet_took(scanned, other, typed, meant):
    files = {"fix.csv": f'path,new_label\n"oak/3.jpg","{typed}"\n'}
    result = scanned(["'a/1.jpg", f"{other}/2.jpg", "oak/3.jpg"], files, corrections="fix.csv")
    assert result.column("label")["oak/3.jpg"] == meant
    assert result.labels.class_names == ["'a", other, "oak"]
