"""Which models the Pusher holds back, and which images the Evaluator counts."""

import io
import json
import re
import shutil
from pathlib import Path

import pytest
from PIL import Image, ImageOps

from helpers import encode, lay, photo
from imagerecords.checks.batch import Batch
from imagerecords.pipeline import create_pipeline
from imagerecords.serving import OPTIONS_FILE, SAVED_MODEL
from imagerecords.storage import Location
from imagerecords.tfx.pusher import compare_models
from imagerecords.training.card import CARD_FILE, ModelCard
from training_rig import command, train

pytestmark = pytest.mark.slow

CLASSES = ["red", "green", "blue"]

STRONGEST_CHANNEL = """
import keras
from imagerecords.pipeline.training import export_model

def run_fn(fn_args):
    layers = [keras.Input((4, 4, 3)), keras.layers.GlobalAveragePooling2D(), keras.layers.Softmax()]
    export_model(keras.Sequential(layers), fn_args, value_range=(0, 1))
"""


def tinted(name, number, compression):
    grey = ImageOps.autocontrast(Image.open(io.BytesIO(photo((name, number), (64, 64)))).convert("L"))
    bands = [Image.new("L", grey.size, 255) if each == name else grey for each in CLASSES]
    return encode(Image.merge("RGB", bands), "PNG", compress_level=compression)


def split(folder, numbers, classes=CLASSES, compression=6):
    return {f"{folder}/{name}/{n}.png": tinted(name, n, compression) for name in classes for n in numbers}


def run(folder, files, **settings):
    code = lay(folder, {"own.py": STRONGEST_CHANNEL}) / "own.py"
    return train(lay(folder / "in", files), folder, {"classes": CLASSES}, run_fn=code, **settings)


def report(done):
    return Path(done.artifacts["decision"], "model.html").read_text()


@pytest.fixture(scope="module")
def served(tmp_path_factory):
    """Two eval images of each class are training images that were saved again."""
    files = split("train", range(6)) | split("val", range(4, 12), compression=0)
    return run(tmp_path_factory.mktemp("served"), files)


def test_eval_images_with_a_near_copy_in_train_are_not_counted(served):
    assert (served.outcome.metrics["eval"]["eval_images"], served.outcome.left_out) == (18, {"eval": 6})
    said = "Left out of the score: 6 eval images with a near copy in train."
    assert said in served.outcome.describe()
    assert said in Path(served.artifacts["evaluation"], "model.html").read_text()


def test_the_card_has_the_data_and_the_scores_but_no_folder_or_image(served):
    text = Path(served.outcome.pushed_to, CARD_FILE).read_text()
    card = json.loads(text)
    assert card["scores"] == served.outcome.metrics and card["training"]["run_fn"] == "own.py"
    assert [each["images"] for each in card["datasets"]] == [{"train": 18, "eval": 24}]
    assert served.root.name not in text and ".png" not in text
    assert "The model was pushed" in report(served) and "no model before it" in report(served)
    assert not list(Path(served.artifacts["pushed_model"]).rglob("*.html"))


def test_evaluate_agrees_with_the_evaluator(served):
    for images in served.artifacts["examples"], served.root / "in":
        done = command("evaluate", served.root / "serving", images, "--json")
        assert json.loads(done.stdout)["metrics"] == pytest.approx(served.outcome.metrics["eval"], abs=1e-3)


def test_evaluate_refuses_the_images_that_trained_the_model_unless_asked(served, tmp_path):
    files = sorted((served.root / "in").rglob("*.png"))
    lay(tmp_path, {f"{file.parent.name}/{n}.png": file.read_bytes() for n, file in enumerate(files)})
    done = command("evaluate", served.root / "serving", tmp_path)
    assert done.returncode == 1 and "was trained on most of these images" in done.stderr
    assert (
        "42 train images" in command("evaluate", served.root / "serving", tmp_path, "--split", "train").stdout
    )


def test_a_model_with_nothing_left_to_score_is_pushed_only_when_allowed(tmp_path):
    files = split("train", range(6)) | split("val", range(6), compression=0)
    held = run(tmp_path, files)
    assert not held.outcome.pushed_to and "every eval image has a near copy" in held.outcome.describe()
    page = Path(held.artifacts["evaluation"], "model.html").read_text()
    assert "Not good enough to push" in page and "18 eval images" in page
    assert "The model was not pushed" in report(held) and "every eval image has a near copy" in report(held)
    allowed = run(tmp_path, {}, allow_worse=True)
    assert allowed.outcome.pushed_to and "only by --allow-worse" in report(allowed)


def test_a_class_that_is_listed_but_had_no_training_image_holds_a_model_back(served, tmp_path):
    shutil.copytree(served.root / "serving", tmp_path / "serving")
    # The Pusher would take an equal model for the one that is served.
    next(tmp_path.glob("serving/*/fingerprint.pb")).unlink()
    files = split("train", range(6), CLASSES[1:]) | split("val", range(6, 14), CLASSES[1:])
    held = run(tmp_path, files).outcome
    assert held.metrics["eval"]["accuracy"] == 1 and not held.pushed_to
    assert "was trained on: 'red'" in held.describe() and "--allow-worse" in held.describe()
    allowed = run(tmp_path, {}, allow_worse=True)
    pushed = allowed.outcome
    assert re.search(r"green +8 +100.0% +100.0% +0\n", pushed.describe()) and "Old against new" in report(
        allowed
    )
    assert ModelCard.read(Location.of(pushed.pushed_to)).comparison.classes == pushed.classes
    assert "has 100.0% averaged over the classes, against 100.0%" in pushed.describe()
    assert ModelCard.read(Location.of(pushed.pushed_to)).class_counts == {"red": 0, "green": 6, "blue": 6}


@pytest.mark.parametrize(
    ("changes", "red", "doubt"),
    [
        ({}, 1, None),
        ({CARD_FILE: None}, 1, None),
        ({CARD_FILE: None}, 0, "lists: 'red'"),
        ({CARD_FILE: '{"task": "classification", "class_counts": {"red": 0}}'}, 0, None),
        ({CARD_FILE: '{"task": "regression", "class_counts": {}}'}, 1, "is for regression"),
        ({CARD_FILE: "{"}, 1, "cannot be loaded"),
        ({CARD_FILE: None, OPTIONS_FILE: None}, 1, "cannot be loaded"),
        ({SAVED_MODEL: "cut"}, 1, "cannot be loaded"),
        ({OPTIONS_FILE: '{"class_names": [], "options": {"window": [0, 9]}}'}, 1, "takes other values"),
    ],
)
def test_what_the_served_model_says_of_itself_decides(served, tmp_path, changes, red, doubt):
    pushed = shutil.copytree(served.outcome.pushed_to, tmp_path / "1")
    for name, content in changes.items():
        (pushed / name).write_text(content) if content else (pushed / name).unlink()
    model, answers = Location.of(tmp_path / "new"), Location.of(served.artifacts["evaluation"])
    ModelCard("classification", {"red": red, "green": 1, "blue": 1}).write(model)
    batch = Batch.of_dataset(served.artifacts["examples"])
    result = compare_models(model, Location.of(pushed), batch, answers)
    assert [doubt in each for each in result.doubts] == ([True] if doubt else [])
    assert str(tmp_path) not in repr(result)


def test_the_sample_digits_have_a_serving_folder_of_their_own(tmp_path):
    root = lay(tmp_path / "root", {"sample-digits/0/0.jpg": photo(0)})
    for images, name in ((None, "sample-serving"), (lay(tmp_path / "in", ["a/1.jpg"]), "serving")):
        pusher = create_pipeline(images, root=root, train=True).components[-1]
        assert f'"{root / name}"' in pusher.exec_properties["settings"]
