"""`imagerecords run`, as a user calls it."""

import json
import re

import pytest

from helpers import cli, lay
from training_rig import command

pytestmark = pytest.mark.slow

STEPS = ["ImageExampleGen", "StatisticsGen", "SchemaGen", "ExampleValidator"]


def artifact(run, step, output):
    (folder,) = (run.root / step / output).iterdir()
    return folder


def test_prints_a_line_per_step_and_keeps_the_noise_in_a_log(first_run):
    lines = first_run.result.stderr.splitlines()
    assert [line.split()[0] for line in lines if " done in " in line] == STEPS
    for noise in ("tensorflow", "absl", "WARNING", "INFO"):
        assert noise not in first_run.result.stderr + first_run.result.stdout
    assert "Component SchemaGen is finished" in (first_run.root / "run.log").read_text()


def test_ends_with_anomalies_and_artifacts(first_run):
    assert "The schema was inferred from this same data" in first_run.result.stdout
    assert str(artifact(first_run, "ImageExampleGen", "examples")) in first_run.result.stdout
    assert str(artifact(first_run, "SchemaGen", "schema")) in first_run.result.stdout


def test_second_run_is_cached_and_verbose_leaves_json_intact(first_run):
    result = cli("run", first_run.images, "--root", first_run.root, "--json", "--verbose")
    report = json.loads(result.stdout)
    assert [(step["name"], step["cached"]) for step in report["steps"]] == [(name, True) for name in STEPS]
    counts = {name: split["num_examples"] for name, split in report["dataset"]["splits"].items()}
    assert counts == {"train": 12, "eval": 4}
    assert report["dataset"]["class_names"] == ["ants", "bees"]
    assert report["anomalies"] == []
    assert report["artifacts"]["schema"] == str(artifact(first_run, "SchemaGen", "schema"))
    assert "Component SchemaGen is finished" in result.stderr


def test_statistics_hold_class_names_but_no_images_or_file_names(first_run):
    import tensorflow_data_validation as tfdv

    folder = artifact(first_run, "StatisticsGen", "statistics")
    (train,) = tfdv.load_stats_binary(str(folder / "Split-train/FeatureStats.pb")).datasets
    top_values = {
        feature.path.step[0]: {top.value for top in feature.string_stats.top_values}
        for feature in train.features
    }
    assert train.num_examples == 12
    assert top_values["image/class/text"] == {"ants", "bees"}
    assert top_values["image/encoded"] == top_values["image/filename"] == set()


def test_only_class_names_and_formats_have_a_domain(first_run):
    import tensorflow_data_validation as tfdv

    schema = tfdv.load_schema_text(str(artifact(first_run, "SchemaGen", "schema") / "schema.pbtxt"))
    with_domain = {feature.name for feature in schema.feature if feature.WhichOneof("domain_info")}
    assert with_domain == {"image/class/text", "image/format"}


def test_a_problem_inside_the_executor_is_a_plain_message(tmp_path):
    lay(tmp_path / "photos", ["ants/1.jpg", "bees/1.jpg"])
    (tmp_path / "photos/bees/broken.jpg").write_bytes(b"not an image")
    result = command("run", tmp_path / "photos", "--root", tmp_path / "root", "--max-bad", "0")
    assert result.returncode == 1
    assert "bees/broken.jpg" in result.stderr


@pytest.mark.parametrize(
    ("images", "root", "flags", "message"),
    [
        ("missing", "root", [], "missing"),
        ("photos", "photos/root", [], "inside"),
        ("photos", "root", ["--train", "--push-to", "photos/serving"], "Give a --push-to outside"),
        ("photos", "root", ["--train", "--push-to", "model"], "is itself a model"),
        ("photos", "model/root", ["--add-images", "model"], "Give a --root outside model"),
        ("photos", "root[1]", [], "pattern"),
        ("photos", "photos.txt", [], "photos.txt"),
        ("photos", "root", ["--compression", "zlib"], "zlib"),
        ("photos", "root", ["--pipeline-name", "a/b"], "a/b"),
    ],
)
def test_a_bad_call_is_refused_before_anything_is_written(
    tmp_path, monkeypatch, images, root, flags, message
):
    monkeypatch.chdir(lay(tmp_path, {"model/saved_model.pb": b"graph"}))
    lay(tmp_path / "photos", ["ants/1.jpg", "bees/1.jpg"])
    (tmp_path / "photos.txt").write_text("mine")
    before = sorted(tmp_path.rglob("*"))
    result = cli("run", tmp_path / images, "--root", tmp_path / root, *flags)
    assert result.returncode == 2
    assert message in result.stderr
    assert sorted(tmp_path.rglob("*")) == before


def test_prints_where_the_report_and_the_view_of_the_statistics_are(first_run):
    report = artifact(first_run, "ImageExampleGen", "examples") / "report.html"
    view = artifact(first_run, "StatisticsGen", "statistics") / "statistics.html"
    assert [line.rpartition("  ")[2] for line in first_run.result.stdout.splitlines()[-2:]] == [
        str(report),
        str(view),
    ]
    assert "data:image/" in report.read_text()
    assert "<svg" in view.read_text()
    assert not re.search("<script|<link|<iframe|https?:", view.read_text())
    assert "eval</bdi></b> 4 records: 2 distinct" in view.read_text().partition("image/class/text")[2]
    assert "<title>my [photos] · " in view.read_text()
