"""`imagerecords evaluate`, with models that answer by an image's colour."""

import csv
import json
import shutil
from pathlib import Path

import pytest
import tensorflow as tf

import imagerecords
from helpers import lay
from imagerecords.checks.batch import Batch
from imagerecords.serving import OPTIONS_FILE
from imagerecords.storage import Location
from imagerecords.training.card import DatasetEntry, ModelCard
from training_rig import command, tinted_photo

pytestmark = pytest.mark.slow


def save(folder, classes, channels, task="classification", **options):
    """Saves a model whose score for each class is the mean of one channel."""

    @tf.function(input_signature=[tf.TensorSpec([None], tf.string)])
    def answer(images):
        def means(file):
            return tf.reduce_mean(tf.cast(tf.io.decode_image(file, 3), tf.float32), (0, 1)) / 255

        return {
            "scores": tf.gather(tf.map_fn(means, images, fn_output_signature=tf.float32), channels, axis=1)
        }

    tf.saved_model.save(tf.Module(), str(folder), {"serving_default": answer})
    return lay(folder, {OPTIONS_FILE: json.dumps({"class_names": classes, "options": options, "task": task})})


def photos(colours=("red", "blue"), folder=""):
    return {
        f"{folder}{name}/{n}.jpg": tinted_photo(name, (folder, n), (32, 32))
        for name in colours
        for n in range(10)
    }


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    return save(tmp_path_factory.mktemp("model"), ["red", "lime", "blue"], [0, 1, 2])


def scores(*args):
    done = command("evaluate", *args, "--json")
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)


def test_a_mistake_is_counted_shown_and_corrected(model, tmp_path):
    images = lay(
        tmp_path / "in", photos() | {"red/odd.jpg": tinted_photo("lime", 0, (32, 32)), "red/cut.jpg": b"x"}
    )
    page, review = tmp_path / "model.html", tmp_path / "review.csv"
    found = scores(model, images, "--report", page, "--review", review)
    assert found["metrics"]["accuracy"] == pytest.approx(20 / 21) and "1 rejected file" in found["notes"][0]
    assert page.read_text().count("<figure") == 1 and str(tmp_path) not in page.read_text()
    header, row = csv.reader(review.read_text("utf-8-sig").splitlines())
    assert row[:4] == ["red/odd.jpg", "mistake", "red", "lime"]
    review.write_text(f"{','.join(header)}\n{','.join(row[:-1])},yes\n")
    assert "would overwrite" in command("evaluate", model, images, "--review", review).stderr
    assert scores(model, images, "--corrections", review)["metrics"]["accuracy"] == 1


def test_classes_are_matched_by_name(model, tmp_path):
    found = scores(model, lay(tmp_path / "some", photos(["red", "navy"])))
    assert {name: each["accuracy"] for name, each in found["classes"].items()} == {"navy": 0, "red": 1}
    assert "does not know 'navy'" in found["notes"][0]
    others = lay(tmp_path / "none", photos(["maroon", "navy"]))
    assert "--rename-classes" in command("evaluate", model, others).stderr
    assert scores(model, others, "--rename-classes", "maroon=red,navy=blue")["metrics"]["accuracy"] == 1


def test_train_is_left_out_unless_it_is_asked_for(model, tmp_path):
    images = lay(tmp_path / "in", photos(folder="val/") | photos(folder="test/"))
    assert scores(model, images)["metrics"]["eval_images"] == 40
    imagerecords.convert(lay(images, photos(folder="train/")), tmp_path / "out")
    for each in images, tmp_path / "out":
        assert scores(model, each)["splits"] == ["eval", "test"]
        assert scores(model, each, "--split", "val")["metrics"]["eval_images"] == 20
    assert scores(model, tmp_path / "out/Split-train")["splits"] == ["train"]


def test_the_folder_that_trained_a_model_is_split_as_it_was(model, tmp_path):
    images, own = lay(tmp_path / "in", photos()), shutil.copytree(model, tmp_path / "model")
    dataset = imagerecords.convert(images, tmp_path / "out", split="train=1,eval=1", split_seed=3)
    entry = DatasetEntry.of(Batch.of_dataset(tmp_path / "out"))
    ModelCard("classification", {"red": 5, "blue": 5}, [entry]).write(Location.of(own))
    found = scores(own, images)
    assert (
        found["splits"] == ["eval"] and found["metrics"]["eval_images"] == dataset.splits["eval"].num_examples
    )


def test_two_models_are_compared_each_on_images_of_its_own_size(model, tmp_path):
    """The worse one takes blue for a class that the images lack."""
    worse = save(tmp_path / "worse", ["sky", "red", "blue"], [2, 0, 1], size=[8, 8])
    images, page = lay(tmp_path / "in", photos()), tmp_path / "model.html"
    said = command("evaluate", worse, images, "--against", model, "--report", page).stdout
    assert "blue       10  100.0%    0.0%  -100.0" in said and "clearly worse" in said
    assert "Clearly worse" in page.read_text() and "100.0% → 50.0%" in page.read_text()
    comparison = scores(model, images, "--against", worse)["comparison"]
    assert not comparison["doubts"] and comparison["old_metrics"]["accuracy"] == 0.5


@pytest.mark.parametrize(
    ("task", "classes", "labels", "metric", "best"),
    [
        ("multilabel", ["red", "blue"], {"red": "red", "blue": "blue"}, "f1", 1),
        ("regression", [], {"red": 1, "blue": 0}, "mean_absolute_error", 0),
    ],
)
def test_a_table_is_read_for_the_models_task(tmp_path, task, classes, labels, metric, best):
    model, files = save(tmp_path / "model", classes, [0, 2] if classes else [0], task), photos()
    rows = "".join(f"{Path(path).name[0]}{path[0]}.jpg,{labels[Path(path).parent.name]}\n" for path in files)
    images = lay(
        tmp_path / "in", {f"{Path(path).name[0]}{path[0]}.jpg": data for path, data in files.items()}
    )
    table = lay(tmp_path, {"labels.csv": "path,label\n" + rows}) / "labels.csv"
    outputs = "--report", tmp_path / "model.html", "--review", tmp_path / "review.csv"
    found = scores(model, images, "--labels", table, "--against", model, *outputs)
    assert found["metrics"][metric] == pytest.approx(best, abs=0.2)
    assert found["comparison"]["old_metrics"] == found["metrics"]
