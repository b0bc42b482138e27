"""Trainer, Evaluator and Pusher, run by the real LocalDagRunner."""

import json
import random
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import tensorflow as tf

from helpers import lay
from imagerecords import DataError, UsageError
from imagerecords.options import Options
from imagerecords.options.declaration import build
from imagerecords.pipeline.workspace import write_digits
from imagerecords.tfx import trainer
from imagerecords.training import user_code
from imagerecords.training.settings import TrainOptions, check_training
from training_rig import tinted_photo, train

pytestmark = pytest.mark.slow

CLIENT = """
import json, pathlib, sys
import tensorflow as tf

model = tf.saved_model.load(sys.argv[1])
files = sorted(pathlib.Path(sys.argv[2]).glob("*/*.png"))
answer = model.signatures["serving_default"](images=tf.constant([file.read_bytes() for file in files]))
assert "imagerecords" not in sys.modules
print(json.dumps([[f.parent.name, name.decode()] for f, name in zip(files, answer["class_name"].numpy())]))
"""

OWN_MODEL = """
import tf_keras as keras
import imagerecords
from imagerecords.pipeline.training import export_model

def run_fn(fn_args):
    batches = imagerecords.input_fn(fn_args.train_files, batch_size=32, value_range=(0, 1), epochs=1)
    model = keras.Sequential([keras.Input((8, 8, 3)), keras.layers.Flatten(), keras.layers.Dense(10)])
    model.compile(keras.optimizers.Adam(0.02), keras.losses.CategoricalCrossentropy(from_logits=True))
    model.fit(batches, epochs=2, verbose=0)
    export_model(model, fn_args, value_range=(0, 1), from_logits=True)
"""

ANSWERS_NAN = """
import keras
from imagerecords.pipeline.training import export_model

def run_fn(fn_args):
    last = keras.layers.Dense(1, bias_initializer=keras.initializers.Constant(float("nan")))
    model = keras.Sequential([keras.Input((4, 4, 3)), keras.layers.Flatten(), last])
    export_model(model, fn_args, value_range=(0, 1))
"""


@pytest.fixture(scope="module")
def digits(tmp_path_factory):
    folder = tmp_path_factory.mktemp("training") / "digits"
    write_digits(folder)
    return folder


@pytest.fixture(scope="module")
def trained(digits):
    return train(digits, digits.parent / "root")


def test_the_digits_reach_95_percent_and_are_pushed(trained):
    outcome = trained.outcome
    assert min(outcome.metrics["eval"]["accuracy"], outcome.metrics["eval"]["balanced_accuracy"]) >= 0.95
    assert outcome.blessed
    assert Path(outcome.pushed_to).parent == trained.root / "serving"
    assert f"pushed to {outcome.pushed_to}" in outcome.describe()


def test_a_new_process_classifies_the_source_pngs(trained, digits):
    command = [sys.executable, "-c", CLIENT, trained.outcome.pushed_to, digits]
    answers = json.loads(subprocess.run(command, capture_output=True, check=True).stdout)
    assert len(answers) == 1797
    assert sum(truth == answer for truth, answer in answers) >= 0.95 * 1797


def test_a_rerun_trains_nothing_and_pushes_only_what_is_missing(trained, digits):
    again = train(digits, trained.root)
    assert {"Trainer", "Evaluator"} <= again.cached
    assert again.outcome == trained.outcome

    shutil.move(trained.root / "serving", trained.root / "moved")
    assert Path(train(digits, trained.root).outcome.pushed_to, "saved_model.pb").exists()
    shutil.copytree(trained.root / "moved", trained.root / "serving", dirs_exist_ok=True)


def test_a_model_of_shuffled_labels_is_not_pushed_even_with_no_least_accuracy(digits, tmp_path):
    files = sorted(digits.glob("*/*.png"))
    labels = random.Random(0).choices(["common", "rare"], [9, 1], k=len(files))
    lay(
        tmp_path / "in",
        {f"{c}/{file.name}": file.read_bytes() for c, file in zip(labels, files, strict=True)},
    )
    outcome = train(tmp_path / "in", tmp_path / "root", min_accuracy=0, epochs=5).outcome
    assert (outcome.blessed, outcome.pushed_to) == (False, None)
    assert "not pushed:\n  Blind guessing" in outcome.describe()
    assert not (tmp_path / "root/serving").exists()


def test_an_own_model_trains_on_renamed_one_hot_raw_records_and_again_when_edited(digits, tmp_path):
    conversion = {"key": {"image": "x", "label": "y"}, "label_encoding": "one-hot", "encoding": "raw"}
    file = lay(tmp_path, {"my model.py": OWN_MODEL}) / "my model.py"
    first = train(digits, tmp_path / "root", conversion, run_fn=file, push_to=tmp_path / "out")
    assert first.outcome.metrics["eval"]["accuracy"] > 0.8
    assert Path(first.outcome.pushed_to).parent == tmp_path / "out"

    file.write_text(OWN_MODEL.replace("Adam(0.02)", "Adam(0.0)"))
    second = train(digits, tmp_path / "root", conversion, run_fn=file, push_to=tmp_path / "out")
    assert second.cached == {"ImageExampleGen"}
    assert "is below --min-accuracy, 50.0%" in second.outcome.describe()
    assert list((tmp_path / "out").iterdir()) == [Path(first.outcome.pushed_to)]


def test_the_built_in_model_takes_photos_of_mixed_sizes_and_one_hot_labels(tmp_path, capfd):
    tints = {"ant": "red", "bée": "blue"}
    files = {f"{c}/{n}.jpg": tinted_photo(tints[c], n, (70 + n, 130 - n)) for c in tints for n in range(40)}
    conversion = {"label_encoding": "one-hot"}
    run = train(lay(tmp_path / "in", files), tmp_path / "root", conversion, epochs=6)
    assert run.outcome.metrics["eval"]["accuracy"] == 1
    assert run.outcome.blessed

    # Each epoch has a line, and a point for TensorBoard.
    said = capfd.readouterr().err
    assert all(f"Train, epoch {n} of 6: accuracy" in said for n in range(1, 7))
    (log,) = Path(run.artifacts["model_run"], "train").glob("events.out.tfevents.*")
    events = tf.compat.v1.train.summary_iterator(str(log))
    losses = [(event.step, value) for event in events for value in event.summary.value if value.tag == "loss"]
    assert [step for step, _ in losses] == list(range(1, 7))
    assert losses[0][1].metadata.plugin_data.plugin_name == "scalars"


def test_a_model_that_answers_nan_is_refused(tmp_path):
    files = {f"{n}.jpg": tinted_photo("red", n, (16, 16)) for n in range(30)}
    files["metadata.csv"] = "\n".join(["file_name,weight", *(f"{n}.jpg,{n}.5" for n in range(30))])
    file = lay(tmp_path, {"broken.py": ANSWERS_NAN}) / "broken.py"
    with pytest.raises(DataError, match="answers NaN"):
        train(lay(tmp_path / "in", files), tmp_path / "root", {"task": "regression"}, run_fn=file)


def test_one_class_and_a_run_fn_that_saves_nothing_are_refused(digits, tmp_path):
    lay(tmp_path, {"idle.py": "def run_fn(fn_args): pass"})
    with pytest.raises(UsageError, match="export_model"):
        train(digits, tmp_path / "root", run_fn=tmp_path / "idle.py")
    lay(tmp_path / "in", [f"ant/{n}.jpg" for n in range(30)])
    with pytest.raises(DataError, match="fewer than two classes"):
        train(tmp_path / "in", tmp_path / "root", {"layout": "classes"})


@pytest.mark.parametrize(
    ("settings", "conversion", "message"),
    [
        ({"epochs": 3}, {}, "Add --train"),
        ({"train": True}, {"task": "unlabelled"}, "built-in models need labels"),
        ({"train": True, "run_fn": "absent.py"}, {}, "There is no file absent.py"),
        ({"train": True, "run_fn": "absent.run_fn"}, {}, "cannot import absent.run_fn"),
        ({"train": True, "min_accuracy": 95}, {}, "0.9 or 90%"),
    ],
)
def test_bad_settings_are_refused_up_front(settings, conversion, message):
    with pytest.raises(UsageError, match=message):
        check_training(build(TrainOptions, settings), Options.from_mapping(conversion))


def test_the_fingerprint_covers_the_modules_that_a_model_imports(tmp_path):
    lay(
        tmp_path,
        {"model.py": "import os, net", "net.py": "from parts.a import b", "parts/a.py": "", "z.py": ""},
    )
    found = user_code.source_files(str(tmp_path / "model.py"))
    assert [file.name for file in found] == ["model.py", "net.py", "a.py"]


def test_the_fingerprint_covers_our_own_code_that_shapes_a_model():
    covered = {f"{folder.name}/{file.name}" for folder in trainer._OWN_CODE for file in folder.glob("*.py")}
    assert {"training/model.py", "reader/decoding.py", "embedding/backbone.py"} <= covered


def test_hundreds_of_quick_epochs_print_few_lines(tmp_path, capfd, monkeypatch):
    from types import SimpleNamespace

    from imagerecords.training import epochs

    clock = SimpleNamespace(now=0)
    monkeypatch.setattr(epochs, "time", SimpleNamespace(monotonic=lambda: clock.now))
    log = epochs.epoch_log(SimpleNamespace(model_run_dir=str(tmp_path)))
    log.set_params({"epochs": 200})
    for epoch in range(200):
        clock.now = 60 * (epoch >= 99)
        log.on_epoch_end(epoch, {"loss": 1})
    printed = re.findall(r"epoch (\d+) of 200", capfd.readouterr().err)
    assert list(map(int, printed)) == [*range(1, 11), 100, 200]
