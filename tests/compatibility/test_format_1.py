"""Datasets as the first release wrote them. Every release must open them whole, so never write them anew."""

import hashlib
import itertools
import json
import shutil
from pathlib import Path

import numpy as np
import pytest
from click.testing import CliRunner

import imagerecords
from helpers import difference, lay
from imagerecords.cli import main
from imagerecords.dataset.manifest import EARLY_DEFAULTS

FOLDER = Path(__file__).parent / "format-1"
DIGEST = "3892cc31a32c38c25ccf73805f6d7ad7010b0cabaf5f56ab7f61c522b0a88837"
DATASETS = [
    f"{encoding}-{task}"
    for encoding, task in itertools.product(
        ("original", "jpeg", "png", "raw"), ("classification", "multilabel", "regression", "unlabelled")
    )
]

# Each image is 6 high and 8 wide: one colour on the left, and a lighter one on the right.
LEFT = {"0.jpg": (200, 40, 40), "1.png": (40, 180, 60), "2.png": (30, 60, 200), "3.jpg": (90, 90, 90)}
SPLITS = {"train": ["0.jpg", "1.png", "2.png"], "eval": ["3.jpg"]}
CLASSES = ["bee", "café", "dog"]
LABELS = {
    "classification": {"0.jpg": 2, "1.png": 0, "2.png": 1, "3.jpg": 2},
    "multilabel": {"0.jpg": [1, 0, 1], "1.png": [0, 1, 0], "2.png": [0, 0, 0], "3.jpg": [1, 1, 1]},
    "regression": {"0.jpg": -1.5, "1.png": 0.0, "2.png": 2.25, "3.jpg": 1000.0},
}


def source_image(name):
    pixels = np.full((6, 8, 3), LEFT[name], np.uint8)
    pixels[:, 4:] += 50
    return pixels


def command(*arguments):
    result = CliRunner().invoke(main, list(map(str, arguments)), catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return result.stdout


def assert_example(image, label, file, task):
    assert difference(image, source_image(file)) < 3
    if task != "unlabelled":
        stored_one_hot = task == "classification" and np.ndim(label) == 1
        expected = np.eye(3)[LABELS[task][file]] if stored_one_hot else LABELS[task][file]
        np.testing.assert_array_equal(label, expected)


def test_the_datasets_are_the_ones_that_were_released():
    digest = hashlib.sha256()
    for path in sorted(FOLDER.glob("[a-z]*/**/[a-z]*.*"), key=Path.as_posix):
        digest.update(path.relative_to(FOLDER).as_posix().encode() + path.read_bytes())
    assert digest.hexdigest() == DIGEST


@pytest.mark.parametrize("name", DATASETS)
def test_load_gives_every_image_label_and_kept_value(name):
    task = name.split("-")[1]
    info = imagerecords.info(FOLDER / name)
    assert (info.format_version, info.task) == (1, task)
    assert info.class_names == (CLASSES if task in ("classification", "multilabel") else [])
    for split, files in SPLITS.items():
        seen = []
        for each in imagerecords.load(
            FOLDER / name, split, features=["filename", "meta/site"]
        ).as_numpy_iterator():
            features, label = (each, None) if task == "unlabelled" else each
            seen.append(file := features["filename"].decode())
            assert_example(features["image"], label, file, task)
            assert features["meta/site"].decode() == f"site {file[0]}"
        assert sorted(seen) == files


@pytest.mark.parametrize("name", DATASETS)
def test_records_give_every_image_and_label(name, tmp_path):
    dataset, task = shutil.copytree(FOLDER / name, tmp_path / name), name.split("-")[1]
    command("export", dataset, "--to", "index")
    for split, files in SPLITS.items():
        seen = []
        for each in imagerecords.records(dataset, split):
            image, label = (each, None) if task == "unlabelled" else each
            seen.append(min(LEFT, key=lambda file, image=image: difference(image, source_image(file))))
            assert_example(image, label, seen[-1], task)
        assert sorted(seen) == files


@pytest.mark.parametrize("name", DATASETS)
@pytest.mark.slow
def test_every_command_opens_it(name, tmp_path):
    dataset = shutil.copytree(FOLDER / name, tmp_path / name)
    command("verify", dataset)
    assert "image/filename" in command("show", dataset, "--grid", tmp_path / "grid.png")
    checked = json.loads(command("check", dataset, "--json", "--report", tmp_path / "report.html"))
    stored = json.loads((FOLDER / name / "dataset.json").read_text(encoding="utf-8"))
    unmeasured = {"channel_means": None, "channel_stds": None, "folds": None}
    splits = {name: split | unmeasured for name, split in stored["splits"].items()}
    assert checked["dataset"] == stored | {
        "image": stored["image"] | {"alpha": False, "bands": None},
        "splits": splits,
        "split_rule": None,
        "inputs": [],
        "summary": stored["summary"] | {"grouped": []},
        "options": EARLY_DEFAULTS | stored["options"],
    }
    assert checked["findings"]["rejected"]["cases"] == [["4.jpg"]]
    command("export", dataset, "--to", "tfds")


def test_arrays_come_back_exactly():
    arrays = np.arange(2 * 6 * 5 * 2).reshape(2, 6, 5, 2) / 7
    found = {
        int(label): image
        for image, label in imagerecords.load(FOLDER / "arrays", "train").as_numpy_iterator()
    }
    assert found[0].dtype == np.float64
    np.testing.assert_array_equal([found[0], found[1]], arrays)


def test_a_conversion_replaces_it_and_can_pin_its_classes(tmp_path):
    dataset = shutil.copytree(FOLDER / "original-classification", tmp_path / "out")
    images = lay(tmp_path / "in", ["dog/1.jpg"])
    pinned = FOLDER / "original-classification/dataset.json"
    assert imagerecords.convert(images, dataset, classes=pinned, replace=True).class_names == CLASSES


@pytest.mark.parametrize("name", DATASETS)
def test_it_is_the_input_of_a_conversion_that_changes_no_label(name, tmp_path):
    imagerecords.convert(FOLDER / name, tmp_path)
    found = imagerecords.diff(FOLDER / name, tmp_path)
    assert {kind for kind, cases in vars(found).items() if cases} <= {"changed"}
