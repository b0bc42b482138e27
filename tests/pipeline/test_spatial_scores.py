"""Detectors and segmenters are scored, compared and called. The models find red and blue by their colour."""

import io
import json
from types import SimpleNamespace

import keras
import numpy as np
import pytest
import tensorflow as tf
from PIL import Image
from tfx.types import standard_artifacts

import imagerecords
from helpers import lay
from imagerecords.checks.batch import Batch
from imagerecords.storage import Location
from imagerecords.tfx.evaluator import EvaluatorExecutor
from imagerecords.training.comparison import compare_models
from imagerecords.training.export import export_model
from imagerecords.training.outcome import Evaluation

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
    return lay(folder, files | {"classes.txt": names})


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
