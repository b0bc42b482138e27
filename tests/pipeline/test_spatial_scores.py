"""Detectors and segmenters are scored, compared and called. The models find red and blue by their colour."""

import csv
import io
import json
from dataclasses import replace
from types import SimpleNamespace

import keras
import numpy as np
import pytest
import tensorflow as tf
from PIL import Image
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval
from tfx.types import standard_artifacts

import imagerecords
from helpers import lay
from imagerecords.checks.batch import Batch
from imagerecords.dataset import catalog
from imagerecords.images.geometry import Geometry
from imagerecords.options.image import ImageOptions
from imagerecords.runners.progress import Progress
from imagerecords.storage import Location
from imagerecords.tfx.evaluator import EvaluatorExecutor
from imagerecords.tfx.pusher import compare_models
from imagerecords.training import evaluation, prediction
from imagerecords.training.export import export_model
from imagerecords.training.model_report import Headline, render
from imagerecords.training.outcome import Evaluation, ModelComparison
from imagerecords.training.placement import mask_on_source
from imagerecords.training.scored import Scored, records_of, scorer_for

pytestmark = pytest.mark.slow

SIDE, WIDTH, HEIGHT = 64, 128, 96
COLOURS = {"blue": (0, 0, 255), "red": (255, 0, 0)}


def png(pixels):
    Image.fromarray(pixels).save(file := io.BytesIO(), "PNG")
    return file.getvalue()


def scene(number):
    """Returns an image with a blue box on the left and a red one on the right, its mask, and its boxes."""
    random = np.random.default_rng(number)
    pixels, mask, boxes = np.zeros((HEIGHT, WIDTH, 3), np.uint8), np.zeros((HEIGHT, WIDTH), np.uint8), []
    for at, colour in enumerate(COLOURS.values()):
        x, y, width, height = (2 * random.integers((0, 0, 10, 10), (16, 30, 16, 18))).tolist()
        x += 64 * at
        pixels[y : y + height, x : x + width], mask[y : y + height, x : x + width] = colour, at + 1
        boxes.append([x, y, width, height])
    return pixels, mask, boxes


def coco(numbers):
    boxes = [(n, at, box) for n in numbers for at, box in enumerate(scene(n)[2], 1)]
    return {
        "info": {},
        "images": [{"id": n, "file_name": f"{n}.png", "width": WIDTH, "height": HEIGHT} for n in numbers],
        "categories": [{"id": at, "name": name} for at, name in enumerate(COLOURS, 1)],
        "annotations": [
            {"id": 2 * n + at, "image_id": n, "category_id": at, "bbox": box, "area": 1, "iscrowd": 0}
            for n, at, box in boxes
        ],
    }


def box_folder(folder, labels):
    files = {each["file_name"]: png(scene(each["id"])[0]) for each in labels["images"]}
    return lay(folder, files | {"annotations.json": json.dumps(labels)})


def mask_folder(folder, numbers, names="background\nblue\nred\n", ids=(0, 1, 2)):
    files = {f"images/{n}.png": png(scene(n)[0]) for n in numbers}
    files |= {f"masks/{n}.png": png(np.array(ids, np.uint8)[scene(n)[1]]) for n in numbers}
    return lay(folder, files | {"class_names.txt": names})


def class_scores(images):
    red, green, blue = tf.unstack(images, axis=-1)
    return tf.stack([0 * red + 127, blue - green, red - green], axis=-1)


def find_boxes(images):
    found = class_scores(images)[..., 1:] > 127
    across, down = (tf.cast(tf.reduce_any(found, axis), tf.int32) for axis in (1, 2))
    starts = [tf.argmax(each, 1) for each in (across, down)]
    ends = [SIDE - tf.argmax(each[:, ::-1], 1) for each in (across, down)]
    boxes = tf.cast(tf.stack([*starts, *ends], axis=-1), tf.float32)
    ones = tf.ones_like(boxes[..., 0])
    return {"boxes": boxes, "labels": tf.cast(ones * [0, 1], tf.int32), "scores": ones * [0.9, 0.8]}


def export(answer, dataset, folder, **reading):
    images = keras.Input((SIDE, SIDE, 3))
    layer = type("Answer", (keras.layers.Layer,), {"call": lambda self, batch: answer(batch)})()
    served = folder / "Format-Serving"
    args = SimpleNamespace(train_files=[f"{dataset}/Split-train/*"], serving_model_dir=str(served))
    export_model(keras.Model(images, layer(images)), args, value_range=(0, 255), **reading)
    return served


def run_evaluator(dataset, model, folder, **settings):
    def artifact(kind, path):
        (made := kind()).uri = str(path)
        path.mkdir(exist_ok=True, parents=True)
        return [made]

    kinds = standard_artifacts
    EvaluatorExecutor().Do(
        {"examples": artifact(kinds.Examples, dataset), "model": artifact(kinds.Model, model.parent)},
        {
            "evaluation": artifact(kinds.ModelEvaluation, folder),
            "blessing": artifact(kinds.ModelBlessing, folder / "blessing"),
        },
        {"settings": json.dumps(settings)},
    )
    return Evaluation.read(Location.of(folder))


def prepare(folder, images, answer, blind, **options):
    imagerecords.convert(images, folder / "data", split="train=1,eval=1", **options)
    good, bad = (
        export(each, folder / "data", folder / name, resize="pad")
        for name, each in (("good", answer), ("bad", blind))
    )
    return SimpleNamespace(images=images, data=folder / "data", good=good, bad=bad)


@pytest.fixture(scope="module")
def boxes(tmp_path_factory):
    def constant(images):
        return find_boxes(0 * images + scene(0)[0][:SIDE, ::2])

    folder = tmp_path_factory.mktemp("boxes")
    images = box_folder(folder / "in", coco(range(24)))
    return prepare(folder, images, find_boxes, constant, size="96x96", resize="pad")


@pytest.fixture(scope="module")
def masks(tmp_path_factory):
    folder = tmp_path_factory.mktemp("masks")
    images = mask_folder(folder / "in", range(24))
    return prepare(folder, images, class_scores, lambda each: class_scores(0 * each), compression="gzip")


@pytest.mark.parametrize(("task", "metric"), [("boxes", "map50"), ("masks", "mean_iou")])
def test_a_model_that_looks_is_blessed_and_a_constant_one_is_neither_blessed_nor_as_good(
    task, metric, request, tmp_path
):
    made = request.getfixturevalue(task)
    good = run_evaluator(made.data, made.good, tmp_path / "good")
    assert good.metrics["eval"][metric] > 0.95 and not good.objections
    assert (tmp_path / "good/blessing/BLESSED").exists()
    bad = run_evaluator(made.data, made.bad, tmp_path / "bad", min_accuracy=0)
    assert "Blind guessing would do as well 100.0%" in bad.objections[0]
    assert (tmp_path / "bad/model.html").read_text().count("<img") == 16
    model, pushed, answers = map(Location.of, (made.bad, made.good, tmp_path / "bad"))
    comparison = compare_models(model, pushed, Batch.of_dataset(made.data), answers)
    assert "clearly worse" in comparison.doubts[-1]
    assert comparison.old_metrics == pytest.approx(good.metrics["eval"])


def evaluate(model, images, corrections=None, **asked):
    settings = {"corrections": corrections} if corrections else {}
    return evaluation.evaluate(str(model), str(images), settings, Progress(), **asked)


def predict(model, images, output):
    return prediction.predict(
        str(model), str(images), None, output and str(output), Progress(), all_scores=False
    )


def test_map_is_what_pycocotools_makes_of_the_results_and_the_review_finds_the_missing_box(boxes, tmp_path):
    labels = coco(range(30, 40))
    missing = labels["annotations"].pop(1)
    labels["annotations"][2] |= {"iscrowd": 1, "bbox": [64, 0, 64, 96]}
    labels["annotations"][3]["bbox"][2] += 6
    images, review = box_folder(tmp_path / "in", labels), tmp_path / "review.csv"
    for _ in range(2):  # It may replace its own file.
        predict(boxes.good, images, tmp_path / "results.json")
    truth = COCO(images / "annotations.json")
    theirs = COCOeval(truth, truth.loadRes(str(tmp_path / "results.json")), "bbox")
    theirs.evaluate(), theirs.accumulate(), theirs.summarize()
    found = evaluate(boxes.good, images, review=str(review))
    assert [found.metrics["map"], found.metrics["map50"]] == pytest.approx(theirs.stats[:2], abs=0.005)
    assert found.classes["red"]["ap50"] < found.classes["blue"]["ap50"] == pytest.approx(1)
    (row,) = csv.DictReader(review.read_text("utf-8-sig").splitlines())
    assert (row["path"], row["finding"], row["suggested_label"]) == ("30.png", "missing_box", "red")
    assert [int(each[2:]) for each in row["box"].split()] == pytest.approx(missing["bbox"], abs=2)
    for drop, images_left in (("", 10), ("yes", 9)):
        review.write_text(f"{','.join(row)}\n{','.join((row | {'drop': drop}).values())}\n")
        assert evaluate(boxes.good, images, corrections=str(review)).metrics["eval_images"] == images_left


def test_boxes_are_in_pixels_of_the_upright_source(boxes, tmp_path, capsys):
    pixels, _, expected = scene(50)
    (exif := Image.Exif())[0x0112] = 6
    Image.fromarray(np.rot90(pixels)).save(tmp_path / "turned.jpg", quality=98, exif=exif)
    predict(boxes.good, tmp_path / "turned.jpg", None)
    results = json.loads(capsys.readouterr().out)
    assert [(each["image_id"], each["category_name"]) for each in results] == [
        ("turned.jpg", name) for name in COLOURS
    ]
    assert np.abs(np.array([each["bbox"] for each in results]) - expected).max() <= 3


def test_classes_are_matched_by_name(masks, tmp_path):
    images = mask_folder(tmp_path / "in", range(30, 36), "background\nred\nblue\n", (0, 2, 1))
    found = evaluate(masks.good, images, against=str(masks.bad), report=str(tmp_path / "model.html"))
    assert list(found.classes) == ["background", "red", "blue"] and found.metrics["mean_iou"] > 0.95
    assert [each.old for each in found.comparison.classes if each.name != "background"] == [0, 0]


def test_ignored_pixels_count_for_nothing(masks, tmp_path):
    found = evaluate(masks.good, mask_folder(tmp_path / "in", range(30, 36), ids=(0, 1, 255)))
    assert found.metrics["mean_iou"] == pytest.approx(1) and "red" not in found.classes


def test_masks_are_written_at_the_size_of_their_images(masks, tmp_path):
    pixels, mask, _ = scene(50)
    images = lay(
        tmp_path / "in", {"a/x.png": png(pixels), "y.png": png(pixels), "y.tif": png(pixels), "cut.png": b"x"}
    )
    for _ in range(2):
        assert predict(masks.good, images, tmp_path / "out").failed == ["cut.png"]
    rows = list(csv.DictReader((tmp_path / "out/predictions.csv").read_text().splitlines()))
    assert [row["mask"] for row in rows] == ["a/x.png", "", "y.png.png", "y.tif.png"]
    assert np.array_equal(Image.open(tmp_path / "out/a/x.png"), mask)


def test_what_a_model_crops_away_has_no_class():
    step = Geometry.plan((4, 8), 1, ImageOptions(size=(2, 2), resize="crop"))
    assert mask_on_source(np.uint8([[1, 2], [3, 4]]), [step])[0].tolist() == [255, 255, 1, 1, 2, 2, 255, 255]


def test_predict_replaces_no_labels(boxes, masks, tmp_path):
    for made, output, message in [
        (boxes, boxes.images / "annotations.json", "would overwrite"),
        (boxes, tmp_path / "answers.csv", "ends in .json"),
        (masks, None, "Give --output a folder"),
        (masks, masks.images / "new", "a folder outside"),
        (masks, boxes.images, "an empty folder"),
    ]:
        with pytest.raises(imagerecords.UsageError, match=message):
            predict(made.good, made.images, output)


def test_an_empty_answer_scores_nothing():
    scorer, label = scorer_for("detection"), np.float32([0, 0, 0.5, 0.5, 0, 0])
    labels, scores = scorer.stack([label, label[:0]]), scorer.stack([label[:0]] * 2)
    assert scorer.metrics(labels, scores) == scorer.metrics(scores, labels) == {"map50": 0, "map": 0}
    assert scorer.p_value(labels, scores) == 1 and scorer.mistakes(labels, scores)[0].tolist() == [0]


def test_slices_of_images_with_any_number_of_boxes(boxes, tmp_path):
    labels = coco(range(24))
    labels["annotations"] = [each for each in labels["annotations"] if each["id"] % 6 > 2]
    table = "file,site\n" + "".join(f"{n}.png,{'ab'[n % 3 > 0]}\n" for n in range(24))
    images = lay(box_folder(tmp_path / "in", labels), {"sites.csv": table})
    imagerecords.convert(
        images,
        tmp_path / "data",
        split="train=1,eval=2",
        labels=[images / "annotations.json", images / "sites.csv"],
        keep_column="site",
    )
    found = run_evaluator(tmp_path / "data", boxes.good, tmp_path / "out", slice_by=["site"])
    sites = found.slices["eval"]["site"]
    assert sites["a"]["map50"] == 0 and sites["b"]["map50"] > found.metrics["eval"]["map50"] > 0


def test_masks_are_read_from_shards_without_random_access(masks):
    batch = Batch.of_dataset(masks.data)
    rows, streamed = (
        catalog.live_rows(batch.catalog),
        replace(batch, images=replace(batch.images, blobs=replace(batch.images.blobs, is_deflated=True))),
    )
    ours, theirs = ([record("mask") for record in records_of(each, rows)] for each in (streamed, batch))
    assert ours == theirs


def test_the_worst_images_are_shown_from_shards_without_random_access(tmp_path):
    labels = coco(range(4))
    labels["annotations"] = labels["annotations"][2:]
    for each in labels["annotations"]:
        x, y, width, height = each["bbox"]
        each["segmentation"] = [[x, y, x + width, y, x, y + height]]
    imagerecords.convert(
        box_folder(tmp_path / "in", labels), tmp_path / "out", task="instances", split="eval=1"
    )
    batch = Batch.of_dataset(tmp_path / "out")
    rows, answer = catalog.live_rows(batch.catalog), np.float32([0, 0, 0.1, 0.1, 0, 0.9])
    pages = []
    for each in (
        batch,
        replace(batch, images=replace(batch.images, blobs=replace(batch.images.blobs, is_deflated=True))),
    ):
        scored = Scored.of(each, "eval", rows, [answer] * len(rows))
        result = Evaluation(task="instances", metrics={"eval": scored.metrics}, objections=[])
        pages.append(render(each, [scored], result, Headline.of_evaluation(result), ModelComparison()))
    assert pages[0] == pages[1] and pages[0].count(b"<img") == 8
