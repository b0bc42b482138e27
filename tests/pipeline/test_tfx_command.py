"""The shipped runner and configs, under TFX's own command."""

from pathlib import Path

import pytest
from click.testing import CliRunner

import imagerecords
from helpers import lay, photo
from imagerecords.cli import main
from imagerecords.errors import UsageError
from imagerecords.options.config import read_config
from imagerecords.pipeline.kubeflow.settings import parse_cluster_settings
from imagerecords.pipeline.settings import parse_settings
from manual.pages import examples
from manual.session import Session, run_in_shell

pytestmark = pytest.mark.slow

PROJECT = Path(__file__).resolve().parents[2]


def test_tfx_creates_and_runs_the_pipeline_on_the_digits(tmp_path, monkeypatch):
    (tmp_path / "pipelines").symlink_to(PROJECT / "pipelines")
    (tmp_path / "config.yaml").write_text("root: build/digits")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("LOCAL_HOME", str(tmp_path / "tfx"))
    monkeypatch.setenv("IMAGERECORDS_CONFIG", str(tmp_path / "config.yaml"))

    create, run = examples("README.md", "The `tfx` command")
    Session().follow([create])
    root = tmp_path / "build/digits"
    assert not (root / "ImageExampleGen").exists()
    status, stdout, stderr = run_in_shell(run.text)

    assert status == 0, stderr
    assert "absl" not in stdout + stderr
    (artifact,) = root.glob("ImageExampleGen/examples/*")
    assert f"{artifact}/report.html\n" in stdout
    dataset = imagerecords.info(artifact)
    assert list(dataset.class_names) == list("0123456789")
    assert sum(split.num_examples for split in dataset.splits.values()) == 1797
    assert len(list(root.glob("ExampleValidator/anomalies/*/Split-*/SchemaDiff.pb"))) == 2


def test_labels_that_the_model_cannot_learn_stop_a_run_before_its_statistics(tmp_path):
    files = {f"images/{n}.jpg": photo(n) for n in range(12)} | {"classes.txt": b"ant"}
    files |= {f"labels/{n}.txt": b"0 0.5 0.5 0.4 0.4" for n in range(12)}
    images, root = lay(tmp_path / "boxes", files), tmp_path / "root"
    done = CliRunner().invoke(main, ["run", str(images), "--root", str(root), "--train", "--workers", "1"])
    assert (done.exit_code, "For the task detection" in done.output) == (2, True)
    assert (root / "ImageExampleGen").exists() and not (root / "StatisticsGen").exists()


@pytest.mark.parametrize("config", sorted(PROJECT.glob("configs/*.yaml")), ids=lambda p: p.name)
def test_shipped_configs_are_valid(config):
    is_for_cluster = config.stem in ("kubeflow", "vertex")
    parse, name = (parse_cluster_settings, "photos") if is_for_cluster else (parse_settings, config.stem)
    assert parse(read_config(config))[0].pipeline_name == name


@pytest.mark.parametrize(("typo", "meant"), [("rooot", "root"), ("sead", "seed")])
def test_an_unknown_key_names_the_nearest_setting_or_option(typo, meant):
    with pytest.raises(UsageError, match=rf"\b{meant}\b"):
        parse_settings({typo: "1"})
