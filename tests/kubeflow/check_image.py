"""Every task of a compiled spec, inside the image that the Dockerfile builds (`make test-image`)."""

import os
import shutil
from types import SimpleNamespace

import pyarrow.parquet as pq
import pytest
import yaml
from pydicom import examples

import imagerecords
from helpers import lay
from kubeflow import container, pod
from kubeflow.launcher import Run
from training_rig import tinted_photo

TINTS = {"ant": "red", "bée": "blue"}


@pytest.fixture(scope="module")
def image():
    built = container.ENGINES[os.environ.get("ENGINE") or "buildah"]()
    built.build()
    return built


def output_of(image, folder, *command):
    """Runs a command that must succeed. It may read and write in `folder`."""
    done = image.run(command, folder, environment={}, resources={}, mounts=[])
    assert done.returncode == 0, done.stdout
    return done.stdout


@pytest.fixture(scope="module")
def finished(tmp_path_factory, image, stores, tiny_backbone):
    """A pipeline with all ten tasks, compiled in the image. With no network, its data is in a volume."""
    home = tmp_path_factory.mktemp("cluster")
    data = home / "volume"
    photos = {f"{c}/{n}.jpg": tinted_photo(TINTS[c], n, (20 + n, 70 - n)) for c in TINTS for n in range(40)}
    images, backbone = lay(data / "photos", photos), shutil.copytree(tiny_backbone, data / "backbone")
    imagerecords.convert(images, home / "trusted", size="16x16", workers=1)
    imagerecords.check(home / "trusted", save_baseline=data / "baseline", embed=True, backbone=backbone)
    settings = {
        "image": container.TAG,
        "volume": {"data": str(data)},
        "size": "16x16",
        "baseline": str(data / "baseline"),
        "embed": True,
        "backbone": str(backbone),
        "train": True,
        "pretrained": True,
        "epochs": 15,
        "push_to": str(data / "serving"),
    }
    config, spec = data / "config.yaml", data / "pipeline.yaml"
    config.write_text(yaml.safe_dump(settings))
    output_of(image, data, "imagerecords", "compile", images, "--config", config, "--output", spec)
    return SimpleNamespace(run=Run(spec, home, image, stores).run_all(), data=data)


def test_a_container_has_the_user_its_folders_and_no_network(image, tmp_path):
    program = """
import os, socket
writable = all(os.access(folder, os.W_OK) for folder in (os.environ["HOME"], ".", "/minio", "/s3", "/gcs"))
print(os.getuid(), writable, [name for _, name in socket.if_nameindex()])
"""
    assert output_of(image, tmp_path, "python", "-c", program) == f"{pod.USER} True ['lo']\n"


def test_the_image_converts_dicom(image, tmp_path):
    scans = lay(tmp_path / "scans", {"ct/1.dcm": examples.get_path("ct").read_bytes()})
    flags = ["--task=unlabelled", "--split=train=1"]
    output_of(image, tmp_path, "imagerecords", "convert", scans, tmp_path / "out", *flags)
    assert len(imagerecords.records(tmp_path / "out", "train")) == 1


def test_every_task_ran_from_the_image(finished):
    assert len(finished.run.logs) == 10
    for log in finished.run.logs.values():
        assert f"imagerecords {imagerecords.__version__} from /opt/venv/" in log


def test_every_image_was_written_and_embedded(finished):
    assert finished.run.outputs["ImageExampleGen"]["counts"]["metadata"]["written"] == 80
    imagerecords.verify(finished.run.folder("ImageExampleGen", "examples"))
    assert len(pq.read_table(finished.run.folder("EmbeddingGen", "embeddings") / "vectors.parquet")) == 80


def test_a_model_that_classifies_the_photos_is_pushed_to_the_volume(finished):
    assert finished.run.outputs["Evaluator"]["scores"]["metadata"]["accuracy"] == 1
    version = finished.run.outputs["Pusher"]["pushed_model"]["metadata"]["pushed_version"]
    assert (finished.data / "serving" / str(version) / "saved_model.pb").is_file()
