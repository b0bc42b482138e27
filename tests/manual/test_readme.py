"""The README's first example, run as it is printed."""

import os
import subprocess
import sys

import pytest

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
    lay(tmp_path, {"rex.jpg": jpeg(scene(99))})
    *commands, python = examples("README.md", "imagerecords")
    (tmp_path / "example.py").write_text(python.text)
    script = "\n".join(command.text for command in commands)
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
    (shown,) = (command.shown for command in commands if command.shown)
    assert shown.strip().removesuffix("...") in done.stdout
    promised = promised_lines(python)
    assert promised
    assert (tmp_path / "printed.txt").read_text().splitlines() == promised
