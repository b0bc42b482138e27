"""A row labels the image that its file name gives, whatever else happens to name an image."""

import json
import random
import shutil
from pathlib import Path

import pytest

from imagerecords import DataError
from imagerecords.labels.index import ImageIndex
from imagerecords.labels.matching import Matcher

NUMBERED = [f"{number}.png" for number in range(6)]
TRUTH = {"3.png": "oak", "0.png": "elm", "4.png": "elm", "1.png": "oak"}


def csv(*rows, separator=","):
    return "".join(separator.join(map(str, row)) + "\n" for row in rows)


def test_other_columns_never_change_which_image_a_row_labels(scanned):
    rng = random.Random(7)
    images = [f"{number}.png" for number in range(1, 13)] + ["oak.png"]
    scanned(dict.fromkeys(images, b""), task="unlabelled")
    others = {
        "": lambda rows: range(rows),
        "id": lambda rows: range(1, rows + 1),
        "image_id": lambda rows: rng.sample(range(1, 13), rows),
        "age": lambda rows: rng.choices(range(1, 13), k=rows),
        "is_old": lambda rows: rng.choices([0, 1], k=rows),
        "near": lambda rows: rng.choices(["oak", "elm"], k=rows),
    }
    for _ in range(150):
        rows = rng.randint(1, 12)
        names = [f"{n}.{rng.choice(['png', 'png', 'jpg'])}" for n in rng.sample(range(1, 20), rows)]
        labels = [str(label) for label in rng.choices(range(1, 5), k=rows)]
        columns = [(rng.choice(["file", "shot"]), names), ("label", labels)]
        columns += [(key, list(others[key](rows))) for key in rng.sample(list(others), rng.randint(1, 4))]
        rng.shuffle(columns)
        columns.sort(key=lambda column: bool(column[0]))  # Only the first may lack a heading.
        header, cells = (
            [key for key, _ in columns],
            list(zip(*(values for _, values in columns), strict=True)),
        )
        text, label_column = rng.choice(
            [
                (csv(header, *cells, separator=rng.choice(",;\t")), "label"),
                (csv(*cells), header.index("label") + 1),
                (json.dumps([dict(zip(header, row, strict=True)) for row in cells]), "label"),
                (json.dumps(dict(columns)), "label"),
            ]
        )
        named = dict(zip(names, labels, strict=True))
        expected = {name: label for name, label in named.items() if name in images}
        try:
            found = scanned([], {"t": text}, labels="t", label_column=label_column).column("label")
        except DataError:
            found = {}
        # Where no name fits, all are tried without their suffix.
        saved_again = {name.replace("jpg", "png"): label for name, label in named.items()}
        by_stem = {name: saved_again[name] for name in images if name in saved_again}
        assert found in (expected, expected or by_stem), text


@pytest.mark.parametrize(
    ("header", "name"),
    [
        ("id,shot,label", "/upload/9f-{}.png"),
        ("id,shot,label", "https://host.example/{}.jpg?size=2"),
        ("id,shot,label", "IMG_{}"),
        ("id,file_name,label", "tree{}"),
    ],
)
def test_a_counter_never_stands_in_for_names_that_fit_no_image(scanned, header, name):
    rows = [(row, name.format(path[0]), label) for row, (path, label) in enumerate(TRUTH.items())]
    with pytest.raises(DataError, match="looks like file names") as refusal:
        scanned(NUMBERED, {"t": csv([header], *rows)}, labels="t")
    assert name.format(3) in str(refusal.value)
    by_counter = scanned([], labels="t", path_column=1).column("label")
    assert by_counter == {f"{row}.png": label for row, _, label in rows}


@pytest.mark.parametrize("name", ["{}.jpg", "{}.dcm"])
def test_names_of_which_none_fits_are_tried_without_their_suffix(scanned, name):
    rows = [(row, name.format(path[0]), label) for row, (path, label) in enumerate(TRUTH.items())]
    assert scanned(NUMBERED, {"t": csv([",file,label"], *rows)}, labels="t").column("label") == TRUTH


def test_an_id_that_repeats_the_names_may_stand_in(scanned):
    rows = [(path[0], f"{path[0]}.jpg", label) for path, label in TRUTH.items()]
    assert scanned(NUMBERED, {"t": csv(["id,file,label"], *rows)}, labels="t").column("label") == TRUTH


@pytest.mark.parametrize("header", [",id,label", "id,image,label", "index,number,label"])
def test_among_bare_numbers_the_counter_yields(scanned, header):
    rows = [(row, path[0], label) for row, (path, label) in enumerate((TRUTH | {"9": "elm"}).items())]
    assert scanned(NUMBERED, {"t": csv([header], *rows)}, labels="t").column("label") == TRUTH


@pytest.mark.parametrize(
    ("text", "column", "expected"),
    [
        ("0,5,oak\n1,77,elm\n2,88,elm\n", 2, {"5.png": "oak"}),
        ("file,like,label\n1.png,2.png,oak\n7.png,3.png,elm\n", "file", {"1.png": "oak"}),
        ("id,mask,label\nash,4.png,oak\n", "id", {"ash.png": "oak"}),
    ],
)
def test_a_column_does_not_win_by_naming_more_images(scanned, text, column, expected):
    options = {"labels": "t", "label_column": 3}
    with pytest.raises(DataError, match=r"could each name the images\. Give --path-column"):
        scanned([*NUMBERED, "ash.png"], {"t": text}, **options)
    assert scanned([], path_column=column, **options).column("label") == expected


@pytest.mark.parametrize("options", [{}, {"label_column": "digit"}])
def test_classes_never_stand_in_for_ids_that_fit_no_image(scanned, options):
    with pytest.raises(DataError, match=r"could each name the images|names any of the images"):
        scanned(NUMBERED, {"t": "id,digit\np,0\nq,1\nr,0\ns,1\n"}, labels="t", **options)


def test_a_last_column_without_a_heading_moves_no_heading(scanned):
    with pytest.raises(DataError, match="name the extra column"):
        scanned(NUMBERED, {"t": "shot,label,\n1.png,oak,old\n"}, labels="t")
    assert scanned([], {"t": "shot,label,x\n1.png,oak,old\n"}, labels="t").column("label") == {"1.png": "oak"}


def test_a_space_after_a_header_is_no_heading(scanned):
    result = scanned(NUMBERED, {"t": "oak elm \n1.png -1  1\n2.png  1 -1\n"}, labels="t")
    assert result.column("label") == {"1.png": "elm", "2.png": "oak"}


@pytest.mark.parametrize("header", ["", "scan,grade\n", "name,id\n"])
def test_numbers_never_stand_in_for_words_that_fit_no_image(scanned, header):
    with pytest.raises(DataError, match="could each name the images"):
        scanned(NUMBERED, {"t": header + "s7,0\ns8,1\ns9,2\n"}, labels="t")
    assert scanned([], labels="t", path_column=2).column("label")["0.png"] == "s7"


def test_labels_never_stand_in_for_the_path(scanned):
    with pytest.raises(DataError, match="names any of the images"):
        scanned(NUMBERED, {"t": "tree,label\nleft,0\nright,1\n"}, labels="t")


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("file,oak,elm\n1.png,1,1\n", {"1.png": [0, 1]}),
        ("file,digit\n0.png,0\n1.png,1\n2.png,2\n", {"0.png": [0], "1.png": [1], "2.png": [2]}),
        ('{"0": ["4.png"], "1": ["5.png"], "2": ["3.png"]}', {"4.png": [0], "5.png": [1], "3.png": [2]}),
        ('{"5.png": [2, 3, 4]}', {"5.png": [0, 1, 2]}),
    ],
)
def test_labels_that_name_images_by_chance_stay_labels(scanned, text, expected):
    assert scanned(NUMBERED, {"t": text}, labels="t").column("label_ids") == expected


@pytest.mark.parametrize("headers", [([["id,file"]], [["id,label"]]), ([], [])])
def test_the_ids_that_join_two_tables_name_no_images(scanned, headers):
    files = {
        "f": csv(*headers[0], *enumerate(TRUTH)),
        "l": csv(*headers[1], *enumerate(TRUTH.values())),
    }
    assert scanned(NUMBERED, files, labels=["f", "l"]).column("label") == TRUTH


def test_the_reading_names_the_path_column(scanned):
    result = scanned(NUMBERED, {"t": csv(["shot,kind"], *TRUTH.items())}, labels="t")
    assert "column 'kind' of t, by the paths in column 'shot' (0.png → elm)" in result.labels.description


def labelled(result):
    return {path: label for path, label in result.column("label").items() if label}


@pytest.mark.parametrize(
    ("name", "in_test", "train", "test"),
    [
        ("t.csv", 2, "train", "test"),
        ("Training_set.csv", 4, "train", "test"),
        ("t.csv", 3, "train_images", "test_images"),
    ],
)
def test_a_table_whose_names_recur_is_about_one_folder(scanned, name, in_test, train, test):
    images = [f"{train}/{path}" for path in TRUTH] + [f"{test}/{path}" for path in list(TRUTH)[:in_test]]
    result = scanned(images, {name: csv(*TRUTH.items())}, labels=name)
    assert labelled(result) == {f"{train}/{path}": label for path, label in TRUTH.items()}


@pytest.mark.parametrize("absent", [[], ["train/images/3.png"], ["train/images/3.png", "test/images/0.png"]])
def test_a_table_that_fits_two_folders_is_refused_until_it_is_moved(scanned, absent):
    images = [f"{split}/images/{path}" for split in ("train", "test") for path in TRUTH]
    images = [image for image in images if image not in absent]
    with pytest.raises(DataError, match="move it into that folder"):
        scanned(images, {"t.csv": csv(*TRUTH.items())}, labels="t.csv")
    shutil.move("t.csv", "in/train")
    result = scanned([], labels="in/train/t.csv")
    assert result.column("label") == {i: TRUTH[Path(i).name] if "train" in i else None for i in images}


def test_a_table_that_gives_a_name_once_for_each_folder_needs_whole_paths(scanned):
    rows = {f"train/{path}": label for path, label in TRUTH.items()} | {"test/3.png": "elm"}
    with pytest.raises(DataError, match="each row's path in full"):
        scanned(list(rows), {"t": csv(*((Path(path).name, c) for path, c in rows.items()))}, labels="t")
    assert scanned([], {"t": csv(*rows.items())}, labels="t").column("label") == rows


@pytest.mark.parametrize("cell", ["x.png", "/old/{}/x.png"])
def test_rows_that_share_a_name_cost_linear_work(scanned, monkeypatch, cell):
    size, shared, weighed = 200, [], []
    find, live = ImageIndex.find, Matcher._live

    def counting_find(self, cell, folder):
        shared.append(match := find(self, cell, folder))
        return match

    monkeypatch.setattr(ImageIndex, "find", counting_find)
    monkeypatch.setattr(Matcher, "_live", lambda self, images: weighed.extend(images) or live(self, images))
    images = {f"p{n}/x.png": str(n).encode() for n in range(size)} | {"y.png": b""}
    text = csv(("y.png", "oak"), *((cell.format(n), "oak") for n in range(size)))
    assert "ambiguous_row" in scanned(images, {"t": text}, labels="t").reasons.values()
    copied = {id(match.images): len(match.images) for match in shared if match}
    assert len(weighed) <= 2 * size
    assert sum(copied.values()) <= 10 * size
