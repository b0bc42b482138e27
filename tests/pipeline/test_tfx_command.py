"""The shipped runner and configs, under TFX's own command."""

from pathlib import Path

import pytest

import imagerecords
from imagerecords.errors import UsageError
from imagerecords.options.config import read_config
from imagerecords.pipeline.kubeflow.settings import parse_cluster_settings
from imagerecords.pipeline.settings import parse_settings
from manual.pages import examples
from manual.session import Session

pytestmark = pytest.mark.slow

PROJECT = Path(__file__).resolve().parents[2]


def test_tfx_creates_and_runs_the_pipeline_on_the_digits(tmp_path, monkeypatch):
    (tmp_path / "pipelines").symlink_to(PROJECT / "pipelines")
    (tmp_path / "config.yaml").write_text("root: build/digits")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("LOCAL_HOME", str(tmp_path / "tfx"))
    monkeypatch.setenv("IMAGERECORDS_CONFIG", str(tmp_path / "config.yaml"))

    Session().follow(examples("README.md", "The `tfx` command"))

    root = tmp_path / "build/digits"
    (artifact,) = root.glob("ImageExampleGen/examples/*")
    dataset = imagerecords.info(artifact)
    assert list(dataset.class_names) == list("0123456789")
    assert sum(split.num_examples for split in dataset.splits.values()) == 1797
    assert len(list(root.glob("ExampleValidator/anomalies/*/Split-*/SchemaDiff.pb"))) == 2


@pytest.mark.parametrize("config", sorted(PROJECT.glob("configs/*.yaml")), ids=lambda p: p.name)
def test_shipped_configs_are_valid(config):
    is_for_cluster = config.stem in ("kubeflow", "vertex")
    parse, name = (parse_cluster_settings, "photos") if is_for_cluster else (parse_settings, config.stem)
    assert parse(read_config(config))[0].pipeline_name == name


@pytest.mark.parametrize(("typo", "meant"), [("rooot", "root"), ("sead", "seed")])
def test_an_unknown_key_names_the_nearest_setting_or_option(typo, meant):
    with pytest.raises(UsageError, match=rf"\b{meant}\b"):
        parse_settings({typo: "1"})
