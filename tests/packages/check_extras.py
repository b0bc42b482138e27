"""Each extra, added to the base with plain pip by the line that the base prints."""

import os
import subprocess
import sys

import numpy as np
import pytest
from pydicom import uid

from building import run
from helpers import lay
from installs import TENSORFLOW_PYTHONS, line_for_missing_extra, with_pip
from scans import dicom
from scripts.hosts import RELEASES, Host
from sources.test_packs import hub_file

NEWER, OLDER = RELEASES
LOAD = "import imagerecords; print(next(iter(imagerecords.load('out', 'train')))[0].shape)"


@pytest.fixture(autouse=True)
def photos(tmp_path, monkeypatch):
    lay(tmp_path / "photos", [f"{name}/{n}.jpg" for name in ("cat", "dog") for n in range(10)])
    monkeypatch.chdir(tmp_path)


def once_installed(*command):
    """Runs the command, then the line that it asks for, and then the command again."""
    run("sh", "-c", line_for_missing_extra(*command), env=os.environ | {"PIP_COMPILE": "false"})
    return run(*command)


def test_tensorflow(built, venv):
    run(*with_pip(venv, TENSORFLOW_PYTHONS[-1]), built.git)
    run(venv / "bin/imagerecords", "convert", "photos", "out")
    assert once_installed(venv / "bin/python", "-c", LOAD) == "(32, 40, 3)\n"


def test_dicom_and_then_the_other_sources_and_operations(built, venv):
    run(*with_pip(venv, TENSORFLOW_PYTHONS[-1]), built.wheel)
    command, values = venv / "bin/imagerecords", np.arange(64, dtype=np.uint16).reshape(8, 8)
    lay(
        "scans",
        {f"{'ab'[n % 2]}/{n}": dicom(values + n, uid.JPEGLSLossless, PatientID=f"p{n}") for n in range(20)},
    )
    once_installed(command, "convert", "scans", "old", "--values", "stored", "--group-by", "PatientID")
    assert "uint16" in run(command, "convert", "old", "new", "--sample", "12", "--folds", "2")
    assert "8 images" in run(command, "diff", "old", "new")
    assert "Wrote 12 images" in run(command, "export", "new", "--to", "images", "--into", "back")
    hub_file("hub/train.parquet", [0, 1, 2])
    assert "'cat', 'dog', 'zebra'" in run(command, "convert", "photos", "hub", "both")


def test_beam(built, venv):
    run(*with_pip(venv, TENSORFLOW_PYTHONS[-1]), built.clone)
    once_installed(venv / "bin/imagerecords", "convert", "photos", "out", "--beam-arg=--runner=DirectRunner")
    run(venv / "bin/imagerecords", "verify", "out")


def test_onnx(built, venv, tmp_path):
    """The model is trained where TFX is, and exported where it is not."""
    run(sys.executable, "-m", "imagerecords", "run", "--train", "--root", "root", "--push-to", "models")
    run(*with_pip(venv, TENSORFLOW_PYTHONS[-1]), built.wheel)
    once_installed(venv / "bin/imagerecords", "export", "models", "--to", "onnx", "--into", "portable")
    assert (tmp_path / "portable/model.onnx").exists()
    assert (tmp_path / "portable/classes.txt").read_text().split() == list("0123456789")


def test_tfx_and_then_kubeflow(built, venv, tmp_path):
    """With the newest release that the host runs."""
    release = NEWER if NEWER.runs_on(Host.current()) else OLDER
    run(*with_pip(venv, release.pythons[0]), built.git)
    assert "The schema was inferred from this same data" in once_installed(
        venv / "bin/imagerecords", "run", "photos"
    )
    assert (
        run(venv / "bin/python", "-c", "import tfx.version as v; print(v.__version__)")[:4] == release.version
    )
    once_installed(venv / "bin/imagerecords", "compile", "/photos", "--image", "test/image:1")
    assert "ImageExampleGen" in (tmp_path / "pipeline.yaml").read_text()
    run(venv / "bin/python", "-m", "pip", "check")


def test_an_old_glibc_is_refused_without_a_search(built, venv):
    if NEWER.runs_on(Host.current()):
        pytest.skip("This host runs the newer release.")
    command = [*with_pip(venv, "3.11"), "--dry-run", f"{built.wheel}[tfx]"]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 1
    assert "No matching distribution found for ml-metadata" in done.stderr
    assert done.stdout.count(" tfx-1.") <= 2  # One release, and its metadata.
