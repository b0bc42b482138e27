"""The README's examples, run as they are printed."""

import os
import subprocess
import sys

import pytest

import imagerecords
from helpers import lay, photo
from manual.pages import ROOT, examples
from manual.session import promised_lines
from planting import jpeg, scene

pytestmark = pytest.mark.slow


def test_the_first_screen_leads_from_the_clone_to_a_prediction_and_to_tensors(tmp_path):
    # A clone whose environment is the one that runs this test, so that make has nothing to install.
    (tmp_path / "Makefile").symlink_to(ROOT / "Makefile")
    (tmp_path / ".venv").symlink_to(sys.prefix)
    for number in range(50):
        lay(
            tmp_path / "photos",
            {f"cat/{number}.jpg": photo(number), f"dog/{number}.jpg": jpeg(scene(number))},
        )
    make_run, _make_test, pipeline, activate, run_pipeline = examples("README.md", "imagerecords")
    run, predict, convert, python = examples("README.md", "The command")
    lay(tmp_path, {"rex.jpg": jpeg(scene(99)), pipeline.file_name: pipeline.text, "example.py": python.text})
    script = "\n".join(command.text for command in (make_run, activate, run_pipeline, run, predict, convert))
    session = f"""
        make() {{ command make --old-file=setup "$@"; }}
        {script}
        python example.py > printed.txt
    """
    from_make = {"MAKEFLAGS", "MAKELEVEL", "IMAGES", "VENV"}
    environment = {name: value for name, value in os.environ.items() if name not in from_make}

    done = subprocess.run(
        ["bash", "-ec", session], cwd=tmp_path, env=environment, capture_output=True, text=True
    )

    assert done.returncode == 0, done.stderr
    assert "The schema was inferred from this same data" in done.stdout
    (dataset,) = tmp_path.glob("root/ImageExampleGen/examples/*")
    assert imagerecords.info(dataset).class_names == ["cat", "dog"]
    (schema,) = tmp_path.glob("root/SchemaGen/schema/*/schema.pbtxt")
    assert "image/encoded" in schema.read_text()
    assert list(tmp_path.glob("root/Trainer/model/*/Format-Serving/saved_model.pb"))
    assert predict.shown.strip().removesuffix("...") in done.stdout
    promised = promised_lines(python)
    assert promised
    assert (tmp_path / "printed.txt").read_text().splitlines() == promised
