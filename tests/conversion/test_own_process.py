"""The command's shortcuts stay in its own process."""

import subprocess
import sys

import pytest

from helpers import lay

_REPORT = (
    "import atexit, gc, sys; atexit.register(lambda: print('pandas' in sys.modules, gc.get_threshold()[0]))"
)


def last_line(code, folder):
    done = subprocess.run(
        [sys.executable, "-c", f"{_REPORT}; {code}"], cwd=folder, capture_output=True, check=True
    )
    return done.stdout.decode().splitlines()[-1]


def test_the_command_takes_them_and_the_library_does_not(tmp_path):
    pytest.importorskip("pandas")
    lay(tmp_path / "in", [f"{pet}/{n}.jpg" for pet in ("cat", "dog") for n in range(6)])
    command = "sys.argv[1:] = ['convert', 'in', 'a']; from imagerecords.cli import start; start()"
    assert last_line(command, tmp_path) == "False 200000"
    library = "import imagerecords; imagerecords.convert('in', 'b'); import pandas"
    assert last_line(library, tmp_path) == last_line("import pandas", tmp_path)
