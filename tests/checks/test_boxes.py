"""Twin and odd boxes, wrong classes of boxes, and corrections of single objects."""

import csv
import io
import time
from types import SimpleNamespace

import numpy as np
import pytest
from PIL import Image, ImageDraw

import imagerecords
from annotated import coco, pictures
from helpers import encode, lay, written
from imagerecords.checks import boxes
from imagerecords.dataset import catalog
from imagerecords.dataset.features import EDGES
from imagerecords.errors import DataError, UsageError
from imagerecords.report import overlays

SIZE = 300, 200
USUAL = [("cat", 20, 20, 60, 60), ("dog", 100, 100, 150, 140)]
DECISIONS = {
    ("twin_boxes", "x=21 y=21 w=40 h=40"): {"drop": "TRUE"},
    ("odd_boxes", "x=70 y=20 w=160 h=160"): {"new_label": "Dog"},
}


def lay_out(tmp_path, **more):
    truth = {f"{n}.jpg": USUAL for n in range(12)} | {f"{name}.jpg": each for name, each in more.items()}
    return lay(tmp_path / "in", pictures(truth, size=SIZE) | {"coco.json": coco(truth, size=SIZE)})


def decide(review, decisions, **dialect):
    """Fills in the rows whose finding and box are named, and turns the table upside down."""
    rows = list(csv.DictReader(io.StringIO(review.read_text("utf-8-sig"))))
    with review.open("w", newline="") as file:
        writer = csv.DictWriter(file, rows[0], **dialect)
        writer.writeheader()
        writer.writerows(row | decisions.get((row["finding"], row["box"]), {}) for row in reversed(rows))


def twins_among(corners):
    cells = {"label_ids": [np.arange(len(corners))], "is_crowd": [[0] * len(corners)]}
    cells |= {"width": [9], "height": [9]} | {edge: [corners[:, at]] for at, edge in enumerate(EDGES)}
    found = next(boxes.find(catalog.complete(catalog.partial(cells)), SimpleNamespace(options={})), None)
    return {box.place for box in found.boxes[0]} if found else set()


def test_the_search_for_twins_finds_what_trying_all_pairs_does():
    random = np.random.default_rng(0)
    sides = np.tile(np.exp(random.uniform(-6, -1.5, (400, 2))), (2, 2))
    corners = np.tile(random.uniform(0.1, 0.7, (400, 2)), (2, 2)) + sides * (0, 0, 1, 1)
    corners = (corners + sides * random.uniform(-0.08, 0.08, sides.shape)).astype(np.float32).astype(float)
    low, high = corners[:, :2], corners[:, 2:]
    shared = (np.minimum(high[:, None], high) - np.maximum(low[:, None], low)).clip(0).prod(axis=2)
    areas = (high - low).prod(axis=1)
    expected = np.flatnonzero(np.tril(shared / (areas[:, None] + areas - shared) >= 0.8, -1).any(axis=1))
    assert 100 < len(expected) < 400 and twins_among(corners) == set(expected)


def test_very_many_boxes_in_a_column_or_on_one_spot_take_little_time():
    many, start = 20_000, time.process_time()
    tops = np.arange(many) / many
    assert not twins_among(np.column_stack([0 * tops, tops, 0 * tops + 0.5, tops + 1 / many]))
    assert len(twins_among(np.tile([0.1, 0.1, 0.5, 0.5], (many, 1)))) == many - 1
    assert time.process_time() - start < 10


@pytest.mark.parametrize("options", [{}, {"size": "128x128", "resize": "pad"}])
def test_twins_and_odd_boxes_are_found_but_not_repeats_or_boxes_that_the_edge_cuts(tmp_path, options):
    images = lay_out(
        tmp_path,
        same=[*USUAL, ("cat", 21, 21, 61, 61)],
        other=[*USUAL, ("dog", 20, 20, 60, 60)],
        repeat=[*USUAL, USUAL[0]],
        huge=[("cat", 20, 20, 180, 180)],
        thin=[("dog", 100, 100, 110, 140)],
        cut=[("cat", 100, 0, 140, 10), ("dog", 290, 50, 300, 90)],
    )
    found = imagerecords.check(images, **options).findings
    assert found["twin_boxes"].cases == [["images/other.jpg"], ["images/same.jpg"]]
    assert [box.label for box in found["twin_boxes"].boxes[0]] == ["dog", "cat"]
    assert found["odd_boxes"].cases == [["images/thin.jpg"], ["images/huge.jpg"]]
    assert found["repeated_boxes"].boxes[0][0].object.startswith("box3-")
    info = imagerecords.convert(images, tmp_path / "out", drop="twin_boxes,odd_boxes", **options)
    assert info.summary.written == 14


@pytest.fixture
def reviewed(tmp_path):
    empty = ("cat", 5, 5, 5, 5)
    images = lay_out(tmp_path, a=[empty, *USUAL, ("cat", 21, 21, 61, 61), ("cat", 70, 20, 230, 180)])
    imagerecords.check(images, review=tmp_path / "review.csv")
    decide(tmp_path / "review.csv", DECISIONS, delimiter=";")
    return images, tmp_path / "review.csv"


@pytest.mark.parametrize("task", ["detection", "instances"])
def test_corrections_change_single_objects_at_any_size_and_move_no_image(reviewed, tmp_path, task):
    images, review = reviewed
    options = {"size": "64x64", "resize": "pad", "stratify": True, "task": task}
    imagerecords.convert(images, tmp_path / "plain", **options)
    info = imagerecords.convert(images, tmp_path / "out", corrections=review, **options)
    assert written(tmp_path / "out", "label_ids")["images/a.jpg"] == [0, 1, 1]
    assert written(tmp_path / "out", "object_numbers")["images/a.jpg"] == [2, 3, 5]
    assert written(tmp_path / "out", "split") == written(tmp_path / "plain", "split")
    assert info.summary.reading.endswith("2 corrections") and "differs" not in str(info.summary.warnings)


def test_the_review_of_a_dataset_corrects_that_dataset(reviewed, tmp_path):
    dataset, review = tmp_path / "dataset", tmp_path / "of-dataset.csv"
    imagerecords.convert(reviewed[0], dataset)
    imagerecords.check(dataset, review=review)
    decide(review, DECISIONS)
    imagerecords.convert(dataset, tmp_path / "out", corrections=review)
    assert written(tmp_path / "out", "label_ids")["images/a.jpg"] == [0, 1, 1]


def test_a_second_round_names_the_same_objects_and_wins(reviewed, tmp_path):
    images, review = reviewed
    second = tmp_path / "second.csv"
    for _ in range(2):  # An untouched review may be replaced.
        imagerecords.check(images, corrections=review, review=second)
    decide(second, {("odd_boxes", "x=70 y=20 w=160 h=160"): {"new_label": "horse"}})
    info = imagerecords.convert(images, tmp_path / "out", corrections=[review, second])
    assert (info.class_names, info.class_counts) == (["cat", "dog", "horse"], [13, 13, 1])


def test_a_correction_is_refused_once_its_annotation_has_changed(reviewed, tmp_path):
    images, review = reviewed
    lay_out(tmp_path, a=[*USUAL, ("cat", 21, 21, 61, 61), ("cat", 70, 20, 230, 180), USUAL[1]])
    with pytest.raises(DataError, match="have changed since the review"):
        imagerecords.convert(images, tmp_path / "out", corrections=review)


@pytest.mark.parametrize(
    ("old", "new", "options", "message"),
    [
        (";object;", ";notes;", {}, "without its column object"),
        (";box4-", ";4-", {}, "no name that a review gives"),
        ("", "", {"task": "segmentation"}, "the task is segmentation"),
    ],
)
def test_a_row_about_an_object_never_drops_its_image(reviewed, tmp_path, old, new, options, message):
    images, review = reviewed
    review.write_text(review.read_text().replace(old, new))
    with pytest.raises(DataError, match=message):
        imagerecords.convert(images, tmp_path / "out", corrections=review, **options)


def test_a_class_that_is_typed_over_an_objects_is_not_lost(tmp_path):
    images, review = lay_out(tmp_path, a=[("cat", 70, 20, 230, 180)]), tmp_path / "review.csv"
    imagerecords.check(images, review=review)
    decide(review, {("odd_boxes", "x=70 y=20 w=160 h=160"): {"label": "dog"}})
    with pytest.raises(UsageError, match="column label differs"):
        imagerecords.check(images, review=review)
    assert "label of 1 object" in str(imagerecords.check(images, corrections=review).dataset.summary.warnings)


@pytest.mark.parametrize("box", [(0.5, 0.5, 0.6, 0.65), (0.9, 0.85, 1, 1), (0, 0, 1, 1)])
def test_a_close_up_shows_its_box_large(box):
    image = Image.new("RGB", SIZE)
    image.paste("white", [round(edge) for edge in np.multiply(box, SIZE * 2)])
    close, (moved,) = overlays.close_up(image, [box], 256)
    inside = close.crop([round(edge) for edge in np.multiply(moved, close.size * 2)])
    assert max(inside.size) > 150 and np.mean(inside) > 240
    assert overlays.marked(close, [moved], [0]).size == close.size


@pytest.mark.slow
def test_a_box_is_judged_by_its_crop_until_a_reviewer_has_decided(tmp_path, tiny_backbone):
    truth, files = {}, {}
    for n in range(24):
        image = Image.effect_noise(SIZE, 30).convert("RGB")
        truth[f"{n}.png"] = [("red", 20 + n, 20, 80 + n, 80), ("blue", 150, 60 + n, 210, 120 + n)]
        for name, *box in truth[f"{n}.png"]:
            ImageDraw.Draw(image).ellipse(box, name)
        files[f"{n}.png"] = encode(image, "PNG")
    # These five would outvote the rest, if an image were evidence for its own boxes.
    truth["3.png"] += [("red", 150 + at, 63, 210, 123) for at in range(5)]
    images, review = lay(tmp_path / "in", files | {"coco.json": coco(truth, size=SIZE)}), tmp_path / "r.csv"
    options = {"embed": True, "backbone": tiny_backbone, "cache_dir": tmp_path / "cache"}
    imagerecords.convert(images, tmp_path / "out", **options)
    found = imagerecords.check(tmp_path / "out", review=review).findings["wrong_labels"]
    assert (found.cases, found.suggested_labels, len(found.boxes[0])) == ([["3.png"]], ["blue"], 5)
    assert "and 4 more in this image" in (tmp_path / "out/report.html").read_text()

    decide(review, {("wrong_labels", "x=150 y=63 w=60 h=60"): {"new_label": "red"}})
    assert (
        len(imagerecords.check(images, corrections=review, **options).findings["wrong_labels"].boxes[0]) == 4
    )
