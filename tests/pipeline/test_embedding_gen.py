"""The images' statistics, the gate's checks of them, and EmbeddingGen."""

import json
import shutil
from pathlib import Path

import numpy as np
import pyarrow.parquet as pq
import pytest
import tensorflow_data_validation as tfdv
import yaml

import imagerecords
from helpers import lay, written
from imagerecords.example_gen import ImageExampleGen
from imagerecords.pipeline import kubeflow
from imagerecords.storage import Location
from imagerecords.tfx.example_gen.arguments import resolve_arguments
from imagerecords.tfx.gate import read_verdict
from planting import SHIFTS, jpeg, tinted
from training_rig import run_pipeline

pytestmark = pytest.mark.slow

HUES = ("red", "blue")


@pytest.fixture(scope="module")
def first(tmp_path_factory, tiny_backbone):
    home = tmp_path_factory.mktemp("embedding")
    files = {f"{hue}/{seed}.jpg": jpeg(tinted(hue, seed)) for hue in HUES for seed in range(30)}
    images = lay(home / "in", files | {"red/misplaced.jpg": jpeg(tinted("blue", 99))})
    outcome = run_pipeline(images, embed=True, backbone=tiny_backbone)
    outcome.save_baseline(home / "baseline")
    return home, outcome


def test_tfdv_opens_the_image_statistics_and_the_schema_has_none_of_them(first):
    _, outcome = first
    for split, about in outcome.dataset.splits.items():
        statistics = tfdv.load_stats_binary(
            f"{outcome.artifacts['picture_statistics']}/Split-{split}/FeatureStats.pb"
        )
        features = {each.path.step[0]: each for each in statistics.datasets[0].features}
        assert statistics.datasets[0].num_examples == about.num_examples
        assert features["picture/red_mean"].num_stats.mean == pytest.approx(about.channel_means[0], abs=0.1)
        assert features["picture/aspect_ratio"].num_stats.max == pytest.approx(64 / 48)
        assert features["picture/source_format"].string_stats.top_values[0].value == "jpeg"
    assert "picture/brightness" in Path(outcome.pages["statistics_view"]).read_text()
    assert "picture/" not in Path(outcome.artifacts["schema"], "schema.pbtxt").read_text()


def test_the_component_gives_vectors_findings_and_a_review(first):
    _, outcome = first
    table = pq.read_table(Path(outcome.artifacts["embeddings"], "vectors.parquet"))
    by_path = dict(zip(table["path"].to_pylist(), table["split"].to_pylist(), strict=True))
    assert by_path == written(outcome.artifacts["examples"], "split")
    assert np.linalg.norm(np.frombuffer(table["vector"][0].as_py(), "<f2")) == pytest.approx(1, abs=0.01)
    assert outcome.dataset.summary.findings["wrong_labels"] == 1
    assert "red/misplaced.jpg,wrong_labels" in Path(outcome.pages["review_table"]).read_text()


def test_the_gate_fails_on_what_the_component_found_unless_it_is_dropped(first, tiny_backbone):
    settings = {"embed": True, "backbone": tiny_backbone, "fail_on": "wrong_labels"}
    with pytest.raises(
        imagerecords.DataError, match=r"wrong_labels: 1 image.*\n.*EmbeddingGen.*report\.html"
    ):
        run_pipeline(first[0] / "in", **settings)
    assert run_pipeline(first[0] / "in", drop="wrong_labels", **settings).dataset.summary.ignored == {
        "flagged": 1
    }


def test_other_weights_in_the_same_folder_are_not_answered_from_the_cache(first, tiny_backbone, tmp_path):
    backbone = shutil.copytree(tiny_backbone, tmp_path / "backbone")
    component = ImageExampleGen(str(first[0] / "in"), embed=True, backbone=backbone, drop="wrong_labels")
    before = resolve_arguments(component.exec_properties).fingerprint()
    assert resolve_arguments(component.exec_properties).fingerprint() == before
    (backbone / "model.weights.h5").write_bytes(b"trained further")
    assert resolve_arguments(component.exec_properties).fingerprint() != before


def test_an_unlabelled_batch_passes_and_a_changed_one_leaves_a_report(first, tiny_backbone, tmp_path):
    settings = {
        "baseline": first[0] / "baseline",
        "task": "unlabelled",
        "embed": True,
        "backbone": tiny_backbone,
    }
    same = {f"{n}.jpg": jpeg(tinted(hue, 100 + n)) for n, hue in enumerate(HUES * 25)}
    clean = run_pipeline(lay(tmp_path / "a", same), **settings)
    assert (clean.anomalies, clean.gate_warnings) == ([], [])
    assert [each.check for each in clean.gate_unchecked] == [
        "class_ids",
        "new_class",
        "vanished_class",
        "drift",
    ]
    figures = read_verdict(Location.of(clean.artifacts["verdict"])).figures
    assert {each.check for each in figures} == {"shape", "pictures", "content", "schema"}

    others = {f"{n}.jpg": jpeg(SHIFTS["darker"](tinted("green", n))) for n in range(50)}
    with pytest.raises(imagerecords.DataError, match=r"pictures: .*darker.*\n +content: ") as raised:
        run_pipeline(lay(tmp_path / "b", others), **settings)
    report = Path(str(raised.value).splitlines()[-1].partition(" shows images")[0])
    assert "From the baseline" in report.read_text()
    assert report.with_name("review.csv").read_text().count(",unfamiliar,") == 50


def test_a_limit_on_unfamiliar_images_holds_for_an_older_span_too(first, tiny_backbone, tmp_path):
    hues = {1: ("green",) * 24, 2: HUES * 12}
    files = {
        f"{span}/{n}.jpg": jpeg(tinted(hue, 200 + n)) for span in hues for n, hue in enumerate(hues[span])
    }
    settings = {"input_pattern": "{SPAN}/*", "last_spans": 2, "task": "unlabelled", "embed": True}
    settings |= {"check": "pictures=off,content=off", "fail_on": "unfamiliar=12", "backbone": tiny_backbone}
    with pytest.raises(imagerecords.DataError, match="unfamiliar: 24 images, over 12"):
        run_pipeline(lay(tmp_path / "in", files), first[0] / "baseline", **settings)


def test_on_a_cluster_embedding_is_a_task_with_resources_of_its_own(tmp_path):
    pipeline = kubeflow.create_pipeline("s3://data/photos", embed=True, cache_dir="s3://data/cache")
    cluster = {"image": "a/plain:1", "gpu_image": "a/cuda:1", "resources": "EmbeddingGen.gpu=1"}
    kubeflow.compile_pipeline(pipeline, tmp_path / "spec.yaml", **cluster)
    spec = yaml.safe_load((tmp_path / "spec.yaml").read_text())

    images = {name: each["container"]["image"] for name, each in spec["deploymentSpec"]["executors"].items()}
    assert [name for name, image in images.items() if image == "a/cuda:1"] == ["EmbeddingGen_executor"]
    options = {
        name: json.loads(task["inputs"]["parameters"]["options"]["runtimeValue"]["constant"])
        for name, task in spec["root"]["dag"]["tasks"].items()
        if name in ("ImageExampleGen", "EmbeddingGen")
    }
    assert options["EmbeddingGen"] == {"embed": True, "cache_dir": "s3://data/cache"}
    assert options["ImageExampleGen"]["embed"]  # It keeps the copies that the backbone finds in one split.
