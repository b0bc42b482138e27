"""The choice of TFX release, the environment's stamp, and the Makefile's handling of paths."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from scripts import environment
from scripts.hosts import RELEASES, Host, SetupError, choose_release, other_release
from scripts.tools import find_python

pytestmark = pytest.mark.slow

ROOT = Path(__file__).parent.parent
DEBIAN_12 = Host("Linux", "x86_64", (2, 36))
UBUNTU_24 = Host("Linux", "x86_64", (2, 39))
APPLE = Host("Darwin", "arm64")


@pytest.mark.parametrize(
    ("host", "wanted", "version"),
    [
        (DEBIAN_12, "", "1.16"),
        (Host("Linux", "x86_64", (2, 38)), "", "1.16"),
        (UBUNTU_24, "", "1.21"),
        (Host("Linux", "x86_64", (2, 100)), "", "1.21"),
        (APPLE, "", "1.21"),
        (UBUNTU_24, "1.16", "1.16"),
    ],
)
def test_a_host_gets_the_newest_release_it_can_run_or_the_one_asked_for(host, wanted, version):
    assert choose_release(host, wanted).version == version


@pytest.mark.parametrize(
    ("host", "wanted", "words"),
    [
        (Host("Linux", "aarch64", (2, 41)), "", "this is Linux aarch64 with glibc 2.41"),
        (Host("Linux", "x86_64", (2, 17)), "", "glibc 2.28 or later"),
        (Host("Linux", "x86_64"), "", "without glibc"),
        (Host("Darwin", "x86_64"), "", "this is macOS x86_64"),
        (Host("Windows", "AMD64"), "", "this is Windows"),
        (DEBIAN_12, "1.21", "TFX 1.21 needs Linux x86_64 with glibc 2.39"),
        (APPLE, "1.16", "leave TFX= out"),
        (UBUNTU_24, "1.15", "use TFX=1.21 or TFX=1.16"),
    ],
)
def test_a_host_that_cannot_run_it_is_told_why(host, wanted, words):
    with pytest.raises(SetupError) as refusal:
        choose_release(host, wanted)
    assert words in str(refusal.value)
    assert "\n" not in str(refusal.value)


def test_ci_adds_the_release_that_the_host_would_not_pick():
    assert (other_release(DEBIAN_12).version, other_release(UBUNTU_24).version) == ("1.21", "1.16")
    with pytest.raises(SetupError, match=r"Only TFX 1\.21 runs on macOS"):
        other_release(APPLE)


@pytest.mark.parametrize("release", RELEASES, ids=lambda release: release.version)
def test_each_release_has_a_lock_that_pins_it(release):
    assert f"\ntfx=={release.version}." in (ROOT / f"locks/tfx-{release.version}.txt").read_text()


@pytest.mark.parametrize("name", ["locks/tfx-1.16.txt", "pyproject.toml", "setup.py"])
def test_the_stamp_follows_the_content_of_what_is_installed(tmp_path, name):
    shutil.copytree(ROOT / "locks", tmp_path / "locks")
    shutil.copy(ROOT / "pyproject.toml", tmp_path)
    shutil.copy(ROOT / "setup.py", tmp_path)
    release = choose_release(DEBIAN_12)
    before = environment.stamp(release, tmp_path)

    (tmp_path / name).touch()
    assert environment.stamp(release, tmp_path) == before
    (tmp_path / name).write_text("changed")
    assert environment.stamp(release, tmp_path) != before


def script(path, body):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(f"#!/bin/sh\n{body}\n")
    path.chmod(0o755)
    return path


def test_a_broken_shim_is_passed_over_for_pyenvs_own_copy(tmp_path, monkeypatch):
    script(tmp_path / "shims/python3.99", "exit 127")
    working = script(tmp_path / "versions/3.99.1/bin/python", "echo 3.99")
    monkeypatch.setenv("PATH", str(tmp_path / "shims"))
    monkeypatch.setenv("PYENV_ROOT", str(tmp_path))

    assert find_python(["3.98", "3.99"]) == str(working)
    assert find_python(["3.98"]) is None


def make(*arguments):
    # An enclosing `make test` would otherwise hand down its own flags and variables.
    clean = {"PATH": os.environ["PATH"]}
    command = ["make", "--silent", f"PYTHON={sys.executable}", *arguments]
    return subprocess.run(command, cwd=ROOT, env=clean, capture_output=True, text=True)


def test_a_folder_that_is_no_environment_is_left_alone(tmp_path):
    (tmp_path / "thesis.txt").write_text("years of work")

    result = make("setup", f"VENV={tmp_path}")

    assert result.returncode != 0
    assert "is not a virtual environment" in result.stderr
    assert "Traceback" not in result.stderr
    assert [path.name for path in tmp_path.iterdir()] == ["thesis.txt"]


@pytest.mark.parametrize(
    "images", ["", "my  photos", 'Bob\'s "best"', "$HOME $(X) `pwd`", "*", "a;b#c%d\\e", "--odd", "żółw"]
)
def test_make_run_passes_the_folder_on_as_text(tmp_path, images):
    venv = tmp_path / "the $env's"
    script(venv / "bin/imagerecords", 'printf "%s\\n" "$@"')

    result = make("--old-file=setup", "run", f"VENV={venv}", f"IMAGES={images}")

    assert result.stdout.splitlines() == (["run", "--", images] if images else ["run"]), result.stderr
