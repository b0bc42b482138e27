"""A cell is read for what it is, or refused; and what a reading passes over is named."""

import json
import math

import pyarrow as pa
import pytest

from imagerecords import DataError

FOUR = ["a.jpg", "b.jpg", "c.jpg", "d.jpg"]


@pytest.fixture
def table(scanned):
    """Scans a.jpg to d.jpg with a table that has these columns after the paths."""

    def scan(columns, between=",", **options):
        rows = [["file", *columns], *zip(FOUR, *columns.values(), strict=False)]
        text = "".join(between.join('"{}"'.format(c.replace('"', '""')) for c in row) + "\n" for row in rows)
        return scanned(dict.fromkeys(FOUR, b""), {"t.csv": text}, labels="t.csv", **options)

    return scan


def values(result, name):
    return list(result.column(name).values())


HOT = [(0, 0, 1), (1, 0, 1), (0, 0, 0), (0, 1, 0)]
HOT_IDS = [[2], [0, 2], [], [1]]


@pytest.mark.parametrize(
    "spelling",
    [
        "[{}, {}, {}]",
        "({}, {}, {})",
        "{},{},{}",
        "{} {} {}",
        "{}|{}|{}",
        "[{}. {}.\n {}.]",
        "['{}', '{}', '{}']",
        "array([{}.0, {}.0, {}.0], dtype=float32)",
        "[np.int64({}), np.int64({}), np.int64({})]",
    ],
)
def test_a_vector_in_any_spelling(table, spelling):
    columns = {"label": [spelling.format(*row) for row in HOT]}
    for options in ({}, {"label_separator": ","}, {"classes": ["oak", "elm", "ash"]}):
        result = table(columns, **options)
        assert values(result, "label_ids") == HOT_IDS
        assert result.labels.class_names == options.get("classes", ["0", "1", "2"])


def test_strings_of_bits_are_refused_until_they_are_called_vectors_or_codes(table):
    columns = {"label": ["".join(map(str, row)) for row in HOT]}
    with pytest.raises(DataError, match="vectors or the codes of classes"):
        table(columns)
    assert values(table(columns, classes=["oak", "elm", "ash"]), "label_ids") == HOT_IDS
    assert values(table(columns, task="multilabel"), "label_ids") == HOT_IDS
    assert values(table(columns, task="classification"), "label_ids") == [[1], [3], [0], [2]]


@pytest.mark.parametrize("kind", [int, float, bool])
def test_vectors_that_are_lists(scanned, kind):
    columns = {"file": FOUR, "label": [list(map(kind, row)) for row in HOT]}
    assert values(scanned(FOUR, {"t": json.dumps(columns)}, labels="t"), "label_ids") == HOT_IDS
    assert values(scanned(FOUR, labels=pa.table(columns)), "label_ids") == HOT_IDS


def test_a_vector_of_rs_truth_values(table):
    assert values(table({"label": ["c(T, F)", "c(T, T)"]}), "label_ids") == [[0], [0, 1]]


def test_one_hot_vectors_give_plain_classes(table, scanned):
    assert values(table({"y": ["[0, 1]", "[1, 0]"]}, classes=["oak", "elm"]), "label") == ["elm", "oak"]
    headerless = scanned([], {"t": "a.jpg 0 1\nb.jpg 1 0\n"}, labels="t", classes=["oak", "elm"])
    assert values(headerless, "label") == ["elm", "oak"]
    with pytest.raises(DataError, match="vectors of 2 values, but --classes lists 3"):
        table({"y": ["[0, 1]", "[1, 0]"]}, classes=["oak", "elm", "ash"])


@pytest.mark.parametrize(
    ("cells", "classes"),
    [
        (["[0]", "[0, 1]", "[1]"], ["0", "1"]),
        (["[0, 1]", "[1, 2]"], ["0", "1", "2"]),
        (["10", "11"], ["10", "11"]),
        (["0,0", "1,0"], ["0,0", "1,0"]),
        (["000", "001"], ["000", "001"]),
        (["['oak' 'elm']", "['ash']"], ["ash", "elm", "oak"]),
        (["('oak', 'elm')", "ash"], ["ash", "elm", "oak"]),
        (["None", "mild", "Nan"], ["Nan", "None", "mild"]),
        (["0.50", "0.25"], ["0.25", "0.5"]),
        (["1.2", "1.10"], ["1.10", "1.2"]),
    ],
)
def test_what_only_resembles_a_vector_or_a_gap(table, cells, classes):
    result = table({"label": cells})
    assert (result.labels.class_names, result.warnings) == (classes, "")


@pytest.mark.parametrize(
    ("cells", "message"),
    [
        (["[1, 0, 0]", "[0, 1]"], r"'\[0, 1\]' is not 3 values"),
        (["[0.9, 0.1]", "[0.2, 0.8]"], "look like vectors"),
        (["[1 0 0 ... 0 0 0]"], "look like vectors"),
        (["1,0,-1,0", "0,0,1,1"], "look like vectors"),
        (["[0, 1]", "[0, 1]"], "one-hot vector or the classes"),
        (["oak", '{"choices": ["oak", "elm"]}'], "JSON object"),
        (["[{'name': 'oak'}]"], "JSON object"),
        (["oak\nelm", "oak"], "line break"),
    ],
)
def test_a_label_in_doubt_is_refused(table, cells, message):
    with pytest.raises(DataError, match=message):
        table({"label": cells})


def test_the_ways_out_of_a_label_in_doubt(table):
    alike = {"label": ["[0, 1]", "[0, 1]"]}
    assert values(table(alike, classes=["oak", "elm"]), "label") == ["elm", "elm"]
    assert values(table({"label": ["oak\nelm", "oak"]}, task="classification"), "label") == [
        "oak\nelm",
        "oak",
    ]
    assert values(table({"label": ["oak|elm", "oak"]}, label_separator="|"), "label_ids") == [[0, 1], [1]]


@pytest.mark.parametrize("odd", [{"name": "elm"}, [{"name": "elm"}], [["elm", "ash"]]])
def test_an_object_in_json_is_no_label(scanned, odd):
    rows = [{"file": "a.jpg", "label": "oak"}, {"file": "b.jpg", "label": odd}]
    with pytest.raises(DataError, match="JSON object"):
        scanned(FOUR, {"t": json.dumps(rows)}, labels="t")


@pytest.mark.parametrize(
    "text",
    [
        'file,label\na.jpg,"oak\nb.jpg,elm\nc.jpg,ash"\nd.jpg,oak\n',
        'file,label,note\na.jpg,oak,"tall\nb.jpg,elm,12"\nc.jpg,ash,\n',
        'file;label\n"a;oak\nb";elm\nc;ash\n',
        'a.jpg\t"oak\nb.jpg\telm"\nc.jpg\tash\n',
    ],
)
def test_a_stray_quote_swallows_no_rows(scanned, text):
    with pytest.raises(DataError, match="quote that is not closed"):
        scanned(FOUR, {"t": text}, labels="t", task="classification")


@pytest.mark.parametrize(
    ("marker", "others"),
    [
        *((marker, ["oak", "elm"]) for marker in ("#N/A", "#DIV/0!", "#NAME?", "nan", "<NA>", "\\N")),
        *((marker, ["0", "1.0"]) for marker in ("NA", "null", "None", "-", "?")),
        ("NA", ["[1, 0]", "[0, 1]"]),
        ("oak|#REF!", ["oak", "elm"]),
    ],
)
def test_a_missing_value_is_no_class(table, marker, others):
    result = table({"label": [marker, *others]}, **({"label_separator": "|"} if "|" in marker else {}))
    assert (len(result.labels.class_names), result.reasons["a.jpg"]) == (2, "no_label")
    assert repr(marker) in result.warnings
    assert repr(marker) in result.rows["a.jpg"]["detail"]


def test_a_marker_can_be_a_class(table):
    assert values(table({"label": ["nan", "roti"]}, classes=["nan", "roti"]), "label") == ["nan", "roti"]
    assert values(table({"label": ["NA", "EU"]}), "label") == ["NA", "EU"]
    with pytest.raises(DataError, match=r"'NA' could be a class.*--classes"):
        table({"label": ["NA", "cat"]})


def test_a_missing_value_is_no_split_and_no_group(table):
    columns = {
        "y": list("xxxx"),
        "split": ["train", "train", "train", "NA"],
        "who": ["p1", "NA", "#N/A", "p2"],
    }
    result = table(columns, group_by="who")
    assert (result.reasons, values(result, "group")) == ({"d.jpg": "no_split"}, ["p1", None, None])
    assert "give no split" in result.warnings
    assert "give no group" in result.warnings


def test_groups_that_differ_only_in_case_are_one(table):
    result = table({"y": list("xxx"), "who": ["P1", "p1", "p2"]}, group_by="who")
    assert values(result, "group") == ["P1", "P1", "p2"]
    assert "differ only in case" in result.warnings


def test_codes_that_are_equal_as_numbers_stay_apart(table, scanned):
    codes = ["1.1", "1.10", "1.2"]
    result = table({"y": codes, "g": codes, "k": codes}, group_by="g", keep_column="k")
    assert [values(result, name) for name in ("label", "group", "meta/k")] == [codes] * 3
    files = {"f": "id,file\n1.1,a.jpg\n1.10,b.jpg\n", "l": "id,label\n1.10,elm\n1.1,oak\n"}
    assert values(scanned([], files, labels=["f", "l"]), "label") == ["oak", "elm"]


def test_a_point_in_a_table_with_semicolons_may_mark_thousands(table):
    for task in ("regression", "classification"):
        with pytest.raises(DataError, match=r"'1\.200' could mark decimals or thousands"):
            table({"kg": ["1.200", "950"]}, ";", task=task)
    assert values(table({"kg": ["1.200", "950"]}, task="regression"), "target") == [1.2, 950]
    assert values(table({"kg": ["1.200", "0.950"]}, ";", task="regression"), "target") == [1.2, 0.95]
    kept = table({"y": ["x", "x"], "kg": ["1.200", "950"]}, ";", keep_column="kg")
    assert (values(kept, "meta/kg"), "'1.200'" in kept.warnings) == (["1.200", "950"], True)


@pytest.mark.parametrize(
    ("cells", "stored", "named"),
    [
        (["987654321.0", "987654322.0"], [987654321, 987654322], None),
        (["9.87654321e8", "9.87654322e8"], [987654321, 987654322], None),
        (["987654321.0", ""], ["987654321.0", ""], "'987654321.0'"),
        (["1700000000.25", "1700000001.5"], ["1700000000.25", "1700000001.5"], "'1700000001.5'"),
        (["7.0", "3e10"], [7.0, 3e10], None),
        (["987654321", ""], ["987654321", ""], "'987654321'"),
        (["01234", "99999"], ["01234", "99999"], None),
        (["1", "1", "tbd", "soon"], ["1", "1", "tbd", "soon"], "'tbd'"),
        (["41", "39", "4O"], ["41", "39", "4O"], "'4O'"),
    ],
)
def test_a_kept_column_loses_nothing(table, cells, stored, named):
    result = table({"y": list("xxxx"), "k": cells}, keep_column="k")
    assert list(map(repr, values(result, "meta/k"))) == list(map(repr, stored))
    assert named in result.warnings if named else not result.warnings


def test_an_error_among_kept_numbers_is_a_gap(table):
    number, gap = values(table({"y": ["x", "x"], "k": ["1.5", "#N/A"]}, keep_column="k"), "meta/k")
    assert (number, math.isnan(gap)) == (1.5, True)


TREES = ["elm/a.jpg", "elm/b.jpg", "oak/c.jpg", "oak/d.jpg"]


@pytest.mark.parametrize(
    "notes",
    [
        {"text": ["bark", "leaf", "bark", "root"]},
        {"license": ["CC0", "CC-BY", "CC0", "CC0"], "author": list("pqpq")},
        {"use": ["CC0", "CC0", "CC BY 4.0", "CC BY 4.0"]},
        {"en": [f"a tree on day {day}" for day in range(4)]},
    ],
)
def test_captions_and_licences_yield_to_class_folders(scanned, notes):
    text = "\n".join(map(json.dumps, pa.table({"file_name": TREES, **notes}).to_pylist()))
    result, first = scanned(TREES, {"in/metadata.jsonl": text}), next(iter(notes))
    assert values(result, "label") == ["elm", "elm", "oak", "oak"]
    assert f"from the class folders, not from {first!r}" in result.warnings
    assert values(scanned([], label_column=first), "label") == notes[first]


@pytest.mark.parametrize(
    ("labels", "warning"),
    [
        (["elm", "oak", "oak", "oak"], "elm/b.jpg is 'oak'; with the class folders, it is 'elm'"),
        (["oak", "oak", "elm", "elm"], "disagree on 4 images"),
        (["old", "young", "old", "young"], "disagree on 4 images"),
        (["Elm", "Elm", "Oak", "Oak"], None),
        (["0", "0", "1", "1"], None),
    ],
)
def test_class_folders_that_disagree_with_the_table_are_named(scanned, labels, warning):
    text = "file_name,kind\n" + "".join(f"{p},{label}\n" for p, label in zip(TREES, labels, strict=True))
    result = scanned(TREES, {"in/metadata.csv": text})
    assert values(result, "label") == labels
    assert warning in result.warnings if warning else not result.warnings
    assert values(scanned([], layout="classes"), "label") == ["elm", "elm", "oak", "oak"]


def test_a_column_that_qualifies_the_labels_is_named(table):
    assert "'Confidence' may qualify" in table({"label": ["x", "y"], "Confidence": ["1", "0.4"]}).warnings
    for heading, cells in (("Confidence", ["1", "0"]), ("rejected", ["no", "yes"])):
        assert values(table({"label": ["x", "y"], heading: cells}), "label") == ["x"]
    assert not table({"label": ["x", "y"], "Confidence": ["1", "1"]}).warnings


def test_a_row_that_any_of_several_columns_denies_is_left_out(table):
    columns = {"label": list("xyzx"), "verified": list("1011"), "rejected": list("0010")}
    assert values(table(columns), "label") == ["x", "x"]


def test_folders_of_other_names_are_no_rival_to_a_table_that_was_asked_for(scanned):
    assert not scanned(TREES, labels=dict(zip(TREES, "xyxy", strict=True))).warnings
    assert "disagree on 2" in scanned([], labels=dict.fromkeys(TREES, "oak")).warnings


def test_a_second_column_of_labels_that_disagrees_is_named(table):
    columns = {"label": list("xyxy"), "class_id": list("0101"), "fixed_label": ["x", "x", "", "y"]}
    assert table(columns).labels.warnings == [
        "The input can be read in two ways, which disagree on 1 image. With labels from column 'label' of "
        "t.csv, by the paths in column 'file', b.jpg is 'y'; with the unused column 'fixed_label' of t.csv, "
        "it is 'x'. "
        "For its labels, give --label-column 4."
    ]
    chosen = table(columns, label_column=4)
    assert (values(chosen, "label"), chosen.warnings) == (["x", "x", "y"], "")


@pytest.mark.parametrize("options", [{}, {"label_column": 2}])
def test_a_table_that_disagrees_with_the_pattern_is_named(table, options):
    result = table({"label": list("abcc")}, path_pattern=r"(?P<label>\w)\.", **options)
    assert values(result, "label") == list("abcd")
    assert "it is 'c'. For its labels, give --label-column 2, and no (?P<label>" in result.warnings
