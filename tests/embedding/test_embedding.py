"""`--embed` with real KerasHub models: the cache, the weights, the runners, and the conversion."""

import json
import os
import re
import shutil
import signal
import socket
import subprocess
import sys
import time

import numpy as np
import pytest

import imagerecords
from helpers import catalog, cli, lay, photo, shard_bytes, written
from imagerecords.embedding import vectors
from planting import ALTERATIONS, HUES, jpeg, scene, tinted

pytestmark = pytest.mark.slow


@pytest.fixture
def images(tmp_path):
    files = {f"{hue}/{seed}.jpg": jpeg(tinted(hue, seed)) for hue in HUES for seed in range(25)}
    return lay(tmp_path / "in", files | {"red/misplaced.jpg": jpeg(tinted("blue", 99))})


@pytest.fixture
def embedding(tmp_path, tiny_backbone):
    return {"embed": True, "backbone": tiny_backbone, "cache_dir": tmp_path / "cache"}


@pytest.fixture
def embedded(monkeypatch):
    """Gets the number of images of each task."""
    sizes, embed_batch = [], vectors.embed_batch
    monkeypatch.setattr(
        vectors, "embed_batch", lambda task: sizes.append(len(task.records)) or embed_batch(task)
    )
    return sizes


def test_each_image_is_embedded_once_whatever_becomes_of_it(images, embedding, embedded, tmp_path):
    shutil.copy(images / "red/1.jpg", images / "red/twin.jpg")
    found = imagerecords.check(images, review=tmp_path / "review.csv", **embedding).findings["wrong_labels"]
    assert (found.cases, found.suggested_labels, sum(embedded)) == ([["red/misplaced.jpg"]], ["blue"], 76)
    assert "red/misplaced.jpg,wrong_labels,red,blue,blue/" in (tmp_path / "review.csv").read_text()

    (images / "red/misplaced.jpg").rename(images / "blue/home.jpg")
    lay(images, {"green/new.jpg": jpeg(tinted("green", 99))})
    info = imagerecords.convert(images, tmp_path / "out", split="train=1,eval=1", split_seed=4, **embedding)
    imagerecords.check(tmp_path / "out", **embedding)
    assert (sum(embedded), "wrong_labels" in info.summary.findings) == (77, False)


def test_a_dataset_keeps_its_findings_and_drop_acts_on_them(images, embedding, tmp_path):
    imagerecords.convert(images, tmp_path / "plain")
    imagerecords.convert(images, tmp_path / "seen", **embedding)
    imagerecords.convert(images, tmp_path / "clean", drop="wrong_labels", **embedding)

    assert shard_bytes(tmp_path / "seen") == shard_bytes(tmp_path / "plain")
    with pytest.raises(imagerecords.DataError, match="wrong_labels: 1 image"):
        imagerecords.check(tmp_path / "seen", fail_on="wrong_labels")
    assert catalog(tmp_path / "clean")["red/misplaced.jpg"]["reason"] == "flagged"
    lay(tmp_path, {"confirmed.csv": "path,new_label\nred/misplaced.jpg,red"})
    imagerecords.check(images, corrections=tmp_path / "confirmed.csv", fail_on="wrong_labels", **embedding)
    assert written(tmp_path / "clean", "split").items() < written(tmp_path / "plain", "split").items()


@pytest.mark.parametrize("options", [{"encoding": "raw", "compression": "gzip"}, {"channels": 4}], ids=str)
def test_any_finished_dataset_can_be_looked_at(images, embedding, tmp_path, options):
    imagerecords.convert(images, tmp_path / "out", **options)
    assert imagerecords.check(tmp_path / "out", **embedding).findings["wrong_labels"].cases == [
        ["red/misplaced.jpg"]
    ]


@pytest.mark.parametrize("size", [1, 2, 7])
def test_a_handful_of_images_says_what_was_not_looked_for(embedding, tmp_path, size):
    images = lay(tmp_path / "in", [f"a/{number}.jpg" for number in range(size)])
    warnings = imagerecords.check(images, layout="classes", **embedding).dataset.summary.warnings
    assert "Outliers were not looked for, among under 20 images." in warnings


def test_arrays_and_targets_are_looked_at_too(embedding, tmp_path):
    arrays = np.random.default_rng(0).normal(size=(25, 8, 8, 5))
    options = {"embed": True, "backbone": embedding["backbone"], "task": "regression"}
    info = imagerecords.write_arrays(arrays, np.arange(25.0), tmp_path / "out", **options)
    assert info.summary.warnings == [
        "Wrong labels are looked for only among classes, and the task is regression."
    ]


def test_content_fails_on_other_subjects_and_knows_other_weights(images, embedding, tmp_path):
    imagerecords.check(images, exclude="green", save_baseline=tmp_path / "baseline", **embedding)
    against = {"baseline": tmp_path / "baseline", "task": "unlabelled", "check": "pictures=off"}
    for hue in ("red", "green"):
        lay(tmp_path / hue, {f"{seed}.jpg": jpeg(tinted(hue, seed)) for seed in range(100, 140)})

    passed = imagerecords.check(tmp_path / "red", **against, **embedding).baseline
    assert [each.check for each in passed.figures] == ["shape", "content"]
    with pytest.raises(
        imagerecords.DataError, match="content: The images show other things: 100% are unlike"
    ):
        imagerecords.check(tmp_path / "green", report=tmp_path / "report.html", **against, **embedding)
    assert "Unlike the baseline&#39;s: 40 images" in (tmp_path / "report.html").read_text()

    with pytest.raises(imagerecords.UsageError, match=r"has vectors\. Add --embed"):
        imagerecords.check(images, save_baseline=tmp_path / "baseline")
    other = shutil.copytree(embedding["backbone"], tmp_path / "other")
    lay(other, {"config.json": (other / "config.json").read_text() + " "})
    verdict = imagerecords.check(tmp_path / "green", **against, **embedding | {"backbone": other}).baseline
    assert "vectors are from other weights" in str(verdict.unchecked)


def test_unfamiliar_images_are_listed_and_their_review_labels_them(images, embedding, tmp_path):
    imagerecords.check(images, exclude="green", save_baseline=tmp_path / "baseline", **embedding)
    against = {"baseline": tmp_path / "baseline", "task": "unlabelled", "check": "pictures=off", **embedding}
    hues = ["red"] * 58 + ["green"] * 2
    batch = lay(tmp_path / "new", {f"{hue}{n}.jpg": jpeg(tinted(hue, 100 + n)) for n, hue in enumerate(hues)})
    review = tmp_path / "review.csv"

    found = imagerecords.check(batch, review=review, **against).findings["unfamiliar"]
    assert sorted(found.cases[:2]) == [["green58.jpg"], ["green59.jpg"]]
    with pytest.raises(imagerecords.DataError, match=r"unfamiliar: \d+ images, over 1"):
        imagerecords.check(batch, fail_on="unfamiliar=1", **against)
    with pytest.raises(imagerecords.UsageError, match="Give a --baseline"):
        imagerecords.check(images, fail_on="unfamiliar", **embedding)

    review.write_text(re.sub(r"(green.*,unfamiliar,.*),,", r"\1,green,", review.read_text()))
    imagerecords.convert(batch, tmp_path / "out", labels=review, label_column="new_label", max_bad="100%")
    assert written(tmp_path / "out", "split").keys() == {"green58.jpg", "green59.jpg"}


def test_a_killed_run_resumes_and_tensorflow_stays_quiet(images, tiny_backbone, tmp_path):
    lay(images, {f"red/more{n}.jpg": photo(n) for n in range(900)})
    call = ["check", images, "--embed", "--backbone", tiny_backbone, "--cache-dir", tmp_path / "cache"]
    with subprocess.Popen(
        [sys.executable, "-m", "imagerecords", *map(str, call)], stderr=subprocess.DEVNULL
    ) as run:
        while len(list(tmp_path.glob("cache/*/*.vectors"))) < 3:
            assert run.poll() is None
            time.sleep(0.005)
        run.send_signal(signal.SIGKILL)
    lines = cli(*call).stderr.splitlines()

    (left,) = (int(line.split()[1]) for line in lines if line.startswith("Embedding "))
    assert 0 < left <= 976 - 64
    assert not [line for line in lines if "tensorflow" in line.lower() or "cuda" in line.lower()]


def test_beam_finds_the_same(images, embedding, tmp_path):
    from beam_runners import jobs

    jobs.clear()
    lay(images, {"red/mirror.jpg": jpeg(ALTERATIONS["mirrored"](tinted("red", 1)))})
    on_beam = imagerecords.check(images, beam_arg="--runner=beam_runners.Recording", **embedding)
    assert {"pictures_embedded": 77} in [job.counters for job in jobs]
    assert on_beam.findings == imagerecords.check(images, **embedding | {"cache_dir": None}).findings
    assert on_beam.findings["near_duplicates"].cases == [["red/1.jpg", "red/mirror.jpg"]]


@pytest.mark.parametrize("is_listening", [False, True], ids=["refused", "silent"])
def test_a_failed_download_names_the_way_out_before_any_image_is_read(images, tmp_path, is_listening):
    with socket.socket() as hub:
        hub.bind(("127.0.0.1", 0))
        if is_listening:
            hub.listen()
        address = f"http://127.0.0.1:{hub.getsockname()[1]}"
        environment = os.environ | {"HF_ENDPOINT": address, "HF_HOME": str(tmp_path / "hf"), "no_proxy": "*"}
        done = cli("check", images, "--embed", env=environment, timeout=60)
    assert done.returncode == 1
    assert done.stderr.startswith("Error: Cannot download facebook/dinov2-small")
    assert "--backbone FOLDER" in done.stderr


@pytest.mark.parametrize(
    ("files", "message"),
    [
        ({}, "is no folder with a model"),
        (
            {"config.json": json.dumps({"model_type": "novel"}), "model.safetensors": "x"},
            "KerasHub cannot load",
        ),
        ({"model.weights.h5": "cut short"}, "KerasHub cannot load"),
    ],
)
def test_a_folder_without_a_sound_model_is_refused(images, tiny_backbone, tmp_path, files, message):
    folder = lay(shutil.copytree(tiny_backbone, tmp_path / "model"), files) if files else tmp_path / "absent"
    with pytest.raises(imagerecords.UsageError, match=message):
        imagerecords.check(images, embed=True, backbone=folder)


def test_the_default_backbone_finds_altered_copies_and_a_conversion_uses_them(tmp_path):
    """This downloads it, and then follows the advice for machines without a network."""
    from huggingface_hub import snapshot_download

    files = {f"{'ab'[seed // 8]}/{seed}.jpg": jpeg(scene(seed)) for seed in range(16)}
    names = ("cropped", "mirrored", "turned")
    files |= {f"a/{name}.jpg": jpeg(ALTERATIONS[name](scene(seed))) for seed, name in enumerate(names)}
    images = lay(tmp_path / "in", files)
    cases = imagerecords.check(images, embed=True).findings["near_duplicates"].cases
    assert sorted(cases) == [[f"a/{seed}.jpg", f"a/{name}.jpg"] for seed, name in enumerate(names)]

    cached = snapshot_download("facebook/dinov2-small", allow_patterns=["*.json", "*.safetensors"])
    embedding = {"embed": True, "backbone": shutil.copytree(cached, tmp_path / "model")}
    assert imagerecords.convert(images, tmp_path / "out", dedupe="near", **embedding).summary.written == 16
    for seed in range(4):
        grouped = {"group_by": "near-duplicates", "split": "train=1,eval=1", "split_seed": seed}
        imagerecords.convert(images, tmp_path / "out", **grouped, **embedding)
        splits = written(tmp_path / "out", "split")
        assert all(splits[one] == splits[other] for one, other in cases)
