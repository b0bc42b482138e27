"""Tests against large packages that read or write our datasets (`make test-interop`), on Linux for x86-64.

They agree neither with TFX nor with one another on versions, so each group has an environment under build/.
The benchmarks run their peers in these too.
"""

from __future__ import annotations

import argparse
import hashlib
import os
import subprocess
import sys
from pathlib import Path

from scripts.environment import ROOT, STAMP
from scripts.hosts import SetupError
from scripts.tools import find_python, find_uv

GROUPS = ("loaders", "dali", "garden", "spark")
_PEERS = ("garden", "datumaro")
_PYTHON = "3.11"


def setup(group: str) -> Path:
    """The group's Python, in an environment that is built on first use and after a change."""
    venv, lock_file = ROOT / "build" / "interop" / group, ROOT / f"locks/interop-{group}.txt"
    python, stamp_file = venv / "bin" / "python", venv / STAMP
    stamp = hashlib.sha256(repr((ROOT, lock_file.read_text())).encode()).hexdigest()
    if python.exists() and stamp_file.exists() and stamp_file.read_text() == stamp:
        return python
    print(f"Setting up {venv}", file=sys.stderr)
    _uv("venv", "--quiet", "--clear", "--python", find_python([_PYTHON]) or _PYTHON, venv)
    compiled = ["--compile-bytecode"] * (group in _PEERS)  # Their start-up is timed.
    _uv("pip", "install", "--quiet", "--python", venv, "--no-deps", *compiled, "-r", lock_file, "-e", ".")
    stamp_file.write_text(stamp)
    return python


def passes(group: str) -> bool:
    command = [str(setup(group)), "-m", "pytest", "--quiet", f"tests/interop/check_{group}.py"]
    # The packages are compiled as they are imported, and only once.
    environment = {name: value for name, value in os.environ.items() if name != "PYTHONDONTWRITEBYTECODE"}
    return subprocess.run(command, cwd=ROOT, env=environment).returncode == 0


def lock(group: str) -> None:
    name, python = f"locks/interop-{group}", find_python([_PYTHON]) or _PYTHON
    target = ["--python-platform", "x86_64-manylinux_2_28", "--python-version", _PYTHON, "--python", python]
    output = ["--quiet", "--no-header", "--no-annotate", "--output-file", f"{name}.txt"]
    inputs = ["pyproject.toml", f"{name}.in", "--override", "locks/interop-overrides.in"]
    _uv("pip", "compile", *inputs, *target, *output)


def _uv(*arguments: str | Path) -> None:
    if subprocess.run([find_uv(ROOT / ".venv-uv"), *arguments], cwd=ROOT).returncode != 0:
        raise SetupError("The packages could not be set up: fix the cause shown above, and try again.")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("action", choices=["test", "lock"])
    parser.add_argument("groups", nargs="*", help=f"of {', '.join(GROUPS)}; by default all")
    arguments = parser.parse_args()
    groups = arguments.groups or GROUPS
    if unknown := set(groups) - set(GROUPS):
        parser.error(f"there is no group {min(unknown)!r}; the groups are {', '.join(GROUPS)}")
    try:
        if arguments.action == "lock":
            for group in arguments.groups or sorted({*GROUPS, *_PEERS}):
                lock(group)
        elif failed := [group for group in groups if not passes(group)]:
            sys.exit(f"Failed: {', '.join(failed)}")
    except SetupError as error:
        sys.exit(str(error))


if __name__ == "__main__":
    main()
