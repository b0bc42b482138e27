"""Builds the distributions, and installs a wheel, without the network."""

import shutil
import subprocess
import sys
import sysconfig
import venv
from pathlib import Path

PROJECT = Path(__file__).parents[2]

_PIP = [sys.executable, "-m", "pip", "--quiet"]
_OFFLINE = ["--no-deps", "--no-index"]


def run(*command, **options):
    """Returns the output of a command that must succeed."""
    done = subprocess.run(list(map(str, command)), capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stdout[-5000:] + done.stderr[-5000:]
    return done.stdout


def copy_project(folder):
    """The work tree as it is now, without what git ignores."""
    ignored = [line.strip("/") for line in (PROJECT / ".gitignore").read_text().split()]
    return shutil.copytree(PROJECT, folder, ignore=shutil.ignore_patterns(".git", *ignored))


def build_wheel(source, folder):
    """From a folder or an sdist."""
    run(*_PIP, "wheel", *_OFFLINE, "--no-build-isolation", "--no-cache-dir", "--wheel-dir", folder, source)
    (wheel,) = folder.glob("*.whl")
    return wheel


def build_sdist(source, folder):
    program = "import sys, setuptools.build_meta as backend; backend.build_sdist(sys.argv[1])"
    run(sys.executable, "-c", program, folder, cwd=source)
    (sdist,) = folder.glob("*.tar.gz")
    return sdist


def install_on_borrowed_dependencies(wheel, folder):
    """Makes an environment that holds the wheel and sees this one's packages. Returns its site-packages."""
    venv.create(folder, symlinks=True)
    run(*_PIP, "--python", folder / "bin/python", "install", *_OFFLINE, wheel)
    (packages,) = folder.glob("lib/python*/site-packages")
    # Python does not read the .pth files of a folder added in this way, so the checkout stays out of reach.
    (packages / "borrowed.pth").write_text(sysconfig.get_path("purelib"))
    return packages
