"""`--pretrained` and `--fine-tune` for each task, which models are pushed, and `predict`."""

import csv
import io
import json
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
import tensorflow as tf
from PIL import Image

from annotated import SETS
from helpers import cli, encode, lay, photo, written
from imagerecords import DataError, UsageError, convert, load
from imagerecords.checks.batch import Batch
from imagerecords.embedding import vectors
from imagerecords.runners.progress import Progress
from imagerecords.storage import Location
from imagerecords.training import inference, prediction, pretrained
from imagerecords.training.card import ModelCard
from imagerecords.training.data import FITTED, describe_training_set, training_rows, without_held_out
from imagerecords.training.model import head_for
from scans import dicom
from training_rig import command, train

pytestmark = pytest.mark.slow

COLOURS = {"red": (200, 40, 40), "green": (40, 200, 40), "=blue": (40, 40, 200)}

ALWAYS_THE_FIRST_TWO = """
import keras, numpy as np
from imagerecords.pipeline.training import export_model

def run_fn(fn_args):
    last = keras.layers.Dense(3, "softmax", use_bias=False)
    model = keras.Sequential([keras.Input((4, 4, 3)), keras.layers.GlobalAveragePooling2D(), last])
    last.set_weights([np.array([[0, 0, 0], [0, 9, 0], [9, 0, 0]])])  # It never says "red".
    export_model(model, fn_args, value_range=(0, 1))
"""

DETECTOR = """
import tensorflow as tf, imagerecords

def run_fn(fn_args):
    batches = imagerecords.input_fn(fn_args.train_files, batch_size=4, size=(8, 8), augment=True, epochs=1)
    model = tf.Module()
    model.boxes = tf.Variable(sum(int((found["labels"] >= 0).numpy().sum()) for _, found in batches))
    tf.saved_model.save(model, fn_args.serving_model_dir)
"""


def tinted(colour, seed, format="JPEG"):
    grain = np.random.default_rng(seed).normal(colour, 20, (32, 32, 3))
    return encode(Image.fromarray(grain.clip(0, 255).astype(np.uint8)), format)


def table(done):
    assert done.returncode == 0, done.stderr
    return {row.pop("path"): row for row in csv.DictReader(io.StringIO(done.stdout))}


@pytest.fixture(scope="module")
def images(tmp_path_factory):
    rows = [(f"{n}.jpg", list(COLOURS)[n % 3], ["north", "<south>"][n % 2]) for n in range(120)]
    files = {name: tinted(COLOURS[label], n) for n, (name, label, _) in enumerate(rows)}
    files["metadata.csv"] = "\n".join(["file_name,label,site", *map(",".join, rows)])
    return lay(tmp_path_factory.mktemp("pretrained") / "in", files)


@pytest.fixture(scope="module")
def first(images, tiny_backbone):
    root = images.parent / "root"
    flags = ["--split", "train=0.5,eval=0.3,test=0.2", "--slice-by", "site", "--label-column", "label"]
    flags += ["--train", "--pretrained", "--backbone", tiny_backbone, "--json"]
    done = cli("run", images, "--root", root, *flags)
    assert done.returncode == 0, done.stderr
    return SimpleNamespace(**json.loads(done.stdout), serving=root / "serving")


def test_a_head_is_trained_scored_on_both_splits_and_pushed(first):
    assert {split: each["accuracy"] for split, each in first.training["metrics"].items()} == {
        "eval": 1,
        "test": 1,
    }
    assert Path(first.training["pushed_to"]).parent == first.serving


def test_the_slices_are_in_the_report_and_open_with_tfma(first):
    import tensorflow_model_analysis as tfma

    page = Path(first.pages["model_report"]).read_text()
    assert "<title>in · " in page
    assert "On test" in page and "By site" in page and "&lt;south&gt;" in page and "<south>" not in page
    slices = tfma.load_eval_result(first.artifacts["evaluation"]).get_slice_names()
    assert {value for each in slices for _, value in each} == {"north", "<south>"}


def test_vectors_stand_in_for_the_backbone_only_where_the_whole_model_agrees(first):
    kept = inference.KeptVectors.read(Location.of(first.artifacts["evaluation"]))
    model, batch = (
        inference.LoadedModel(next(iter(Location.of(first.serving).children()))),
        Batch.of_dataset(first.artifacts["examples"]),
    )
    rows = np.flatnonzero(np.isin(batch.catalog["path"].to_pylist(), list(kept.by_path)))
    whole = model.on_files(list(batch.files(rows)))
    assert kept.proven_scores(model, batch, rows) == pytest.approx(whole, abs=0.02)

    others = {path: -vector for path, vector in kept.by_path.items()}
    assert inference.KeptVectors(kept.key, others).proven_scores(model, batch, rows) is None
    assert inference.KeptVectors("0" * 64, kept.by_path).proven_scores(model, batch, rows) is None


def test_predict_reads_any_format_and_a_bad_file_costs_its_row(first, tmp_path):
    files = {
        "a.jpg": tinted(COLOURS["red"], 1),
        "deep/b.webp": tinted(COLOURS["green"], 2, "WEBP"),
        "=c.tif": tinted(COLOURS["=blue"], 3, "TIFF"),
        "copy.jpg": tinted(COLOURS["red"], 1),
        "broken.jpg": b"\xff\xd8\xff nothing",
        "notes.txt": b"",
    }
    with zipfile.ZipFile(tmp_path / "in.zip", "w") as archive:
        for name, content in files.items():
            archive.writestr(name, content)
    rows = table(cli("predict", first.serving, tmp_path / "in.zip", "--all-scores"))
    expected = {
        "'=c.tif": "'=blue",
        "a.jpg": "red",
        "broken.jpg": "",
        "copy.jpg": "red",
        "deep/b.webp": "green",
    }
    assert {path: row["label"] for path, row in rows.items()} == expected
    assert [path for path, row in rows.items() if row["error"]] == ["broken.jpg"]
    assert rows["a.jpg"]["score"] == rows["a.jpg"]["score_red"] > "0.5"
    alone = table(
        command("predict", first.training["pushed_to"], lay(tmp_path / "in", files) / "deep/b.webp")
    )
    assert alone == {"b.webp": {name: rows["deep/b.webp"][name] for name in ("label", "score", "error")}}


def test_predict_takes_a_split(first, tmp_path):
    examples, file = first.artifacts["examples"], tmp_path / "new/answers.csv"
    done = command("predict", first.serving, examples, "--split", "test", "-o", file)
    rows = list(csv.DictReader(io.StringIO(file.read_text())))
    assert {row["path"] for row in rows} == {
        p for p, split in written(examples, "split").items() if split == "test"
    }
    assert all(row["label"].lstrip("'") == list(COLOURS)[int(row["path"][:-4]) % 3] for row in rows)
    assert f"Predicted {len(rows)} images" in done.stderr


def test_predict_gives_a_row_though_nothing_can_be_read_and_quotes_any_name(first, tmp_path):
    lay(tmp_path, {"cut\r.jpg": photo(1)[:300], "empty.png": b""})
    table = tmp_path / "answers.csv"
    prediction.predict(str(first.serving), str(tmp_path), None, str(table), Progress(), all_scores=True)
    rows = list(csv.DictReader(io.StringIO(table.read_bytes().decode(), newline="")))
    assert [row["path"] for row in rows if row["error"]] == ["cut\r.jpg", "empty.png"]


@pytest.mark.parametrize("header", ["path,value,error", 'path,label,score,score_a,"score_""b"",c",error'])
def test_predict_replaces_only_its_own_table(first, images, tmp_path, header):
    old = lay(tmp_path, {"old.csv": header + "\n"}) / "old.csv"
    assert command("predict", first.serving, images, "-o", old).returncode == 0
    assert old.read_text().startswith("path,label,score,error\n")
    labels = lay(tmp_path, {"labels.csv": "path,label\n1.jpg,red\n"}) / "labels.csv"
    done = command("predict", first.serving, images, "-o", labels)
    assert done.returncode == 2 and "would overwrite" in done.stderr
    assert labels.read_text() == "path,label\n1.jpg,red\n"


def test_a_pushed_model_holds_no_path_of_this_machine(first, tmp_path_factory):
    for folder in (first.serving, Path(first.artifacts["pushed_model"])):
        files = [file for file in folder.rglob("*") if file.is_file()]
        assert len(files) > 4
        assert not [file for file in files if bytes(tmp_path_factory.getbasetemp()) in file.read_bytes()]


def test_predict_names_a_missing_model(tmp_path):
    done = command("predict", tmp_path, tmp_path)
    assert done.returncode == 2 and "There is no model in" in done.stderr


def test_a_clearly_worse_model_is_held_back_unless_that_is_allowed(first, images, tmp_path):
    shutil.copytree(first.serving, tmp_path / "serving")
    file = lay(tmp_path, {"weak.py": ALWAYS_THE_FIRST_TWO}) / "weak.py"
    given = {"conversion": {"label_column": "label"}, "run_fn": file}
    held = train(images, tmp_path, **given).outcome
    assert held.metrics["eval"]["balanced_accuracy"] == pytest.approx(2 / 3) and not held.blessed
    assert "has 100.0% averaged over the classes, against 66.7%" in held.describe()
    assert "--allow-worse" in held.describe()
    with pytest.raises(DataError, match="clearly worse"):
        train(images, tmp_path, require_blessing=True, **given)
    assert len(list((tmp_path / "serving").iterdir())) == 1
    pushed = train(images, tmp_path, allow_worse=True, **given).outcome
    assert pushed.pushed_to and "against 66.7%.\n" in pushed.describe()
    assert "\n--allow-worse overruled this:\n  It is clearly worse" in pushed.describe()
    assert len(list((tmp_path / "serving").iterdir())) == 2


def test_require_blessing_exits_with_1_after_the_summary(images, tmp_path):
    file = lay(tmp_path, {"weak.py": ALWAYS_THE_FIRST_TWO}) / "weak.py"
    flags = [
        "--train",
        "--run-fn",
        file,
        "--min-accuracy",
        "90%",
        "--require-blessing",
        "--label-column",
        "label",
    ]
    done = command("run", images, "--root", tmp_path / "root", *flags)
    assert done.returncode == 1 and "is below --min-accuracy" in done.stderr
    assert "Model report" in done.stdout


def test_a_rerun_after_corrections_embeds_nothing(images, tiny_backbone, tmp_path, monkeypatch):
    given = {"backbone": tiny_backbone, "pretrained": True}
    train(images, tmp_path, {"label_column": "label"}, **given)
    lay(tmp_path, {"fix.csv": "path,new_label\n" + "".join(f"{n}.jpg,pink\n" for n in range(0, 120, 3))})
    monkeypatch.setattr(vectors, "embed_batch", None)
    monkeypatch.setattr(inference.LoadedModel, "on_records", None)
    sizes, on_files = [], inference.LoadedModel.on_files
    monkeypatch.setattr(
        inference.LoadedModel,
        "on_files",
        lambda self, files: sizes.append(len(files)) or on_files(self, files),
    )
    again = train(
        images, tmp_path, {"label_column": "label", "corrections": str(tmp_path / "fix.csv")}, **given
    )
    assert not again.cached and again.outcome.metrics["eval"]["accuracy"] == 1
    assert sizes == [8, 8]  # Each whole model saw only the images that prove its head.
    assert "against 100.0%" in again.outcome.comparison
    assert not again.outcome.pushed_to and "was trained on: 'red'" in again.outcome.describe()


@pytest.mark.parametrize("pretrained", [True, False])
def test_several_labels_train(tiny_backbone, tmp_path, pretrained):
    has = np.random.default_rng(0).random((150, 3)) < 0.5
    has[:, 0] |= ~has.any(axis=1)
    rows = [f"{n}.jpg,{'|'.join(np.array(['r', 'g', 'b'])[each])}" for n, each in enumerate(has)]
    files = {f"{n}.jpg": tinted(40 + 170 * each, n) for n, each in enumerate(has)}
    folder = lay(tmp_path / "in", files | {"metadata.csv": "\n".join(["file_name,label", *rows])})
    outcome = train(folder, tmp_path, {"label_separator": "|"}, tiny_backbone, pretrained=pretrained).outcome
    assert outcome.blessed and outcome.metrics["eval"]["f1"] > 0.95
    serve = tf.saved_model.load(outcome.pushed_to).signatures["serving_default"]
    assert serve(images=[tinted((210, 40, 210), 0)])["class_name"].numpy().tolist() == [b"b|r"]


@pytest.mark.parametrize("pretrained", [True, False])
def test_a_number_trains(tiny_backbone, tmp_path, pretrained):
    files = {f"{n}.jpg": tinted((50 + n, 120, 200 - n), n) for n in range(150)}
    files["metadata.csv"] = "\n".join(["file_name,weight", *(f"{n}.jpg,{1000 + n}.5" for n in range(150))])
    given = (lay(tmp_path / "in", files), tmp_path, {"task": "regression"}, tiny_backbone)
    outcome = train(*given, pretrained=pretrained).outcome
    assert outcome.blessed and outcome.metrics["eval"]["mean_absolute_error"] < 10
    if pretrained:
        rows = table(command("predict", outcome.pushed_to, tmp_path / "in/100.jpg"))
        assert float(rows["100.jpg"]["value"]) == pytest.approx(1100, abs=15)
        assert "is above --max-error" in train(*given, pretrained=True, max_error=0.001).outcome.describe()


@pytest.mark.parametrize("present", [[0, 1], [0, 2], [0, 1, 3]])
def test_the_head_scores_each_class_under_its_id_and_never_an_absent_one(present):
    counts = [10 * (each in present) for each in range(4)]
    labels = np.repeat(present, 10)
    vectors = np.eye(4)[labels]
    kernel, bias = head_for(SimpleNamespace(task="classification", class_counts=counts)).fit(vectors, labels)
    scores = tf.nn.softmax(vectors @ kernel + bias).numpy()
    assert scores.argmax(axis=1).tolist() == labels.tolist()
    assert scores[:, present].sum(axis=1) == pytest.approx(1, abs=1e-5)


def test_fine_tuning_resumes_and_never_reads_eval(images, tiny_backbone, tmp_path, monkeypatch, capfd):
    copy, splits = pretrained._copy_files, set()

    def dying(source, target):
        copy(source, target)
        if json.loads((target / "training_metadata.json").read_bytes())["epoch"] == 2:
            monkeypatch.setattr(pretrained, "_copy_files", copy)
            raise KeyboardInterrupt

    def watched(path, split, **options):
        splits.add(split.partition("[")[0])
        return load(path, split, **options)

    monkeypatch.setattr(pretrained, "_copy_files", dying)
    monkeypatch.setattr(pretrained.imagerecords, "load", watched)
    given = (images, tmp_path, {"label_column": "label", "cache_dir": str(tmp_path / "cache")}, tiny_backbone)
    with pytest.raises(KeyboardInterrupt):
        train(*given, fine_tune=True, epochs=3)
    assert "Fine-tuning, epoch 2 of 3: accuracy" in capfd.readouterr().err
    resumed = train(*given, fine_tune=True, epochs=3)
    assert resumed.outcome.metrics["eval"]["accuracy"] == 1
    labels = [int(label) for _, label in load(resumed.artifacts["examples"], FITTED)]
    card = ModelCard.read(Location.of(resumed.outcome.pushed_to))
    assert list(card.class_counts.values()) == np.bincount(labels).tolist()
    said = capfd.readouterr().err
    assert "Resuming" in said and "Fine-tuning, epoch 3" in said and "tuning, epoch 2" not in said
    assert splits == {"train"} and not list(tmp_path.glob("cache/**/*.h5"))


def test_the_head_learns_from_what_the_reader_gives_of_each_span(images, tmp_path):
    few = lay(tmp_path / "few", {f"{name}/1.jpg": photo(name) for name in COLOURS})
    spans = {"a": (images, 1), "b": (images, 2), "c": (few, 0)}
    for name, (folder, seed) in spans.items():
        convert(folder, tmp_path / name, seed=seed, split="train=1", shard_size="20KB")

    def fitted(names):
        return without_held_out(describe_training_set([f"{tmp_path / each}/Split-train/*" for each in names]))

    paths = [
        p for span, rows in training_rows(fitted("ab")) for p in span.catalog["path"].take(rows).to_pylist()
    ]
    read = load([tmp_path / "a", tmp_path / "b"], FITTED, shuffle=False, features=["filename"])
    assert sorted(paths) == sorted(more["filename"].numpy().decode() for more, _ in read)
    assert fitted("ac") is None


def test_fine_tuning_keeps_the_frozen_backbone_if_no_group_can_be_held_out(tiny_backbone, tmp_path, capfd):
    rows = [(f"{n}.jpg", list(COLOURS)[n % 3], ("train", "val")[n % 2]) for n in range(60)]
    files = {
        f"{split}/{label}/{name}": tinted(COLOURS[label], n) for n, (name, label, split) in enumerate(rows)
    }
    conversion = {"path_pattern": "(?P<split>(?P<group>[^/]+))/(?P<label>[^/]+)/"}
    outcome = train(lay(tmp_path / "in", files), tmp_path, conversion, tiny_backbone, fine_tune=True).outcome
    assert "too few groups" in capfd.readouterr().err
    assert ModelCard.read(Location.of(outcome.pushed_to)).class_counts == dict.fromkeys(COLOURS, 10)


def test_fine_tuning_runs_on_two_devices_after_transform_was_imported(images, tiny_backbone, tmp_path):
    code = """if True:
        import os, pathlib, sys
        import tensorflow_transform, tensorflow as tf
        assert os.environ["TF_USE_LEGACY_KERAS"] == "1"
        two = [tf.config.LogicalDeviceConfiguration()] * 2
        tf.config.set_logical_device_configuration(tf.config.list_physical_devices("CPU")[0], two)
        from imagerecords.training import pretrained
        from training_rig import command, train
        pretrained._strategy = lambda: tf.distribute.MirroredStrategy(["CPU:0", "CPU:1"])
        images, root, backbone = map(pathlib.Path, sys.argv[1:])
        print(train(images, root, {"workers": 1}, backbone, fine_tune=True, epochs=1).outcome.describe())
    """
    command = [sys.executable, "-c", code, images, tmp_path, tiny_backbone]
    done = subprocess.run(
        command, capture_output=True, text=True, cwd=Path(__file__).parents[1] / "support", check=False
    )
    assert "100.0%" in done.stdout and "was pushed" in done.stdout, done.stderr[-3000:]


def test_own_code_trains_on_boxes(tmp_path):
    folder, file = lay(tmp_path / "in", SETS["detection"]), lay(tmp_path, {"own.py": DETECTOR}) / "own.py"
    outcome = train(folder, tmp_path, run_fn=file).outcome
    assert (
        "not pushed:\n  It was not scored, as a model for detection must be saved by export_model"
        in outcome.describe()
    )
    assert Path(train(folder, tmp_path, run_fn=file).artifacts["blessing"], "NOT_BLESSED").exists()
    outcome = train(folder, tmp_path, run_fn=file, allow_worse=True).outcome
    assert tf.saved_model.load(outcome.pushed_to).boxes.numpy() > 5
    with pytest.raises(UsageError, match="--run-fn"):
        train(folder, tmp_path)


def test_scans_of_two_sites_go_from_true_values_to_a_prediction(tiny_backbone, tmp_path):
    def scan(level, seed):
        values = np.random.default_rng(seed).normal(level, 30, (32, 32)).astype(np.uint16)
        return dicom(values, RescaleSlope=1, RescaleIntercept=-1000, PatientID=f"p{seed // 2}")

    for site, first in (("north", 0), ("south", 100)):
        lay(
            tmp_path / site,
            {f"{('fat', 'bone')[n % 2]}/{n}": scan((900, 1400)[n % 2], n) for n in range(first, first + 50)},
        )
    conversion = {"values": "stored", "group_by": "PatientID", "add_images": str(tmp_path / "south")}
    outcome = train(tmp_path / "north", tmp_path / "root", conversion, tiny_backbone, pretrained=True).outcome
    new = lay(
        tmp_path / "new", {"a.dcm": scan(1400, 999), "b.dcm": scan(900, 998), "c.jpg": tinted((9, 9, 9), 0)}
    )
    rows = table(command("predict", outcome.pushed_to, new))
    assert [row["label"] for row in rows.values()] == ["bone", "fat", ""]
    assert "the model takes 1 of float32" in rows["c.jpg"]["error"]
