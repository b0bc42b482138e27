"""Models of boxes and masks: how they are exported, and the built-in heads."""

import json
from types import SimpleNamespace

import keras
import numpy as np
import pytest
import tensorflow as tf
from PIL import Image

import imagerecords
from annotated import squares
from helpers import encode, lay
from imagerecords import UsageError
from imagerecords.training import dense_heads
from imagerecords.training.export import export_model
from imagerecords.training.portable import convert_model
from training_rig import command

pytestmark = pytest.mark.slow

SIZE = (48, 64)


def finder_of_red():
    """A detector that gives the extent of the red pixels, and one row of padding."""

    def answers(images):
        is_red = keras.ops.cast(images[..., 0] - images[..., 2] > 128, "float32")
        columns, rows = keras.ops.max(is_red, 1), keras.ops.max(is_red, 2)
        starts = [keras.ops.cast(keras.ops.argmax(each, 1), "float32") for each in (columns, rows)]
        ends = [start + keras.ops.sum(each, 1) for start, each in zip(starts, (columns, rows), strict=True)]
        boxes = keras.ops.repeat(keras.ops.stack([*starts, *ends], 1)[:, None], 2, 1)
        ones = keras.ops.ones_like(boxes[..., 0])
        return {"boxes": boxes, "labels": ones * np.float32([0, -1]), "scores": ones}

    images = keras.Input((*SIZE, 3))
    return keras.Model(images, keras.layers.Lambda(answers)(images))


def exported(home, model, conversion, task="detection", **reading):
    imagerecords.convert(
        lay(home / "in", squares(4)), home / "out", split="train=1", task=task, workers=1, **conversion
    )
    fn_args = SimpleNamespace(
        train_files=[f"{home}/out/Split-train/*"], serving_model_dir=str(home / "model")
    )
    export_model(model, fn_args, value_range=(0, 255), **reading)
    return tf.saved_model.load(fn_args.serving_model_dir)


@pytest.mark.parametrize(
    ("conversion", "resize"),
    [
        ({}, "stretch"),
        ({"size": "100x160", "resize": "pad"}, "crop"),
        ({"size": "90x90", "resize": "shorter"}, "pad"),
    ],
)
def test_boxes_are_in_pixels_of_the_upright_file(tmp_path, conversion, resize):
    model = exported(tmp_path, finder_of_red(), conversion, resize=resize)
    image, box = Image.new("RGB", (240, 300), "blue"), (40, 100, 150, 220)
    image.paste("red", box)
    (tags := Image.Exif())[0x0112] = 6
    files = [encode(image, "PNG"), encode(image.rotate(90, expand=True), "JPEG", exif=tags)]
    answer = model.signatures["serving_default"](images=tf.constant(files))
    assert np.abs(answer["boxes"][:, 0] - box).max() <= image.height / SIZE[0]  # One of the model's pixels.
    assert (answer["labels"][0].numpy().tolist(), answer["scores"][0].numpy().tolist()) == ([0, -1], [1, 0])
    assert answer["boxes"][:, 1].numpy().tolist() == [[-1] * 4] * 2


@pytest.mark.parametrize(
    ("task", "said"), [("detection", "dict of boxes"), ("segmentation", "for each pixel")]
)
def test_a_classifier_is_refused_for_boxes_and_masks(tmp_path, task, said):
    model = keras.Sequential([keras.Input((*SIZE, 3)), keras.layers.Flatten(), keras.layers.Dense(2)])
    with pytest.raises(UsageError, match=said):
        exported(tmp_path, model, {}, task)


@pytest.mark.parametrize(("task", "metric"), [("detection", "map50"), ("segmentation", "mean_iou")])
def test_one_command_trains_scores_and_pushes_a_head(tmp_path, tiny_backbone, monkeypatch, task, metric):
    monkeypatch.setattr(dense_heads, "_CACHE_BYTES", 1 << 20)  # Most feature maps are then computed again.
    images, root = lay(tmp_path / "in", squares(80)), tmp_path / "root"
    flags = "--task", task, "--backbone", tiny_backbone, "--epochs", 25, "--root", root, "--workers", 1
    done = command("run", images, "--train", "--pretrained", "--require-blessing", *flags)
    assert done.returncode == 0, done.stderr
    scored = command("evaluate", root / "serving", lay(tmp_path / "new", squares(12, seed=1)), "--json")
    assert json.loads(scored.stdout)["metrics"][metric] > 0.7
    for to in ("onnx", "litert"):
        assert convert_model(root / "serving", to, tmp_path / to).largest_difference < 1e-3


@pytest.mark.parametrize("flags", [[], ["--fine-tune"]])
def test_boxes_need_pretrained(tmp_path, flags):
    done = command("run", tmp_path, "--train", "--task", "detection", "--root", tmp_path / "root", *flags)
    assert done.returncode == 2 and "Give --pretrained without --fine-tune" in done.stderr
