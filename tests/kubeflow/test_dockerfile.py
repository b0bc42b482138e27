"""The Dockerfile against the locks, the extras and the manual. test_tasks builds the wheel that it would."""

import re
from importlib.metadata import metadata
from pathlib import Path

import pytest

pytestmark = pytest.mark.slow

PROJECT = Path(__file__).parents[2]
TEXT = (PROJECT / "Dockerfile").read_text()
MANUAL = "".join(page.read_text() for page in (PROJECT / "README.md", *PROJECT.glob("docs/*.md")))
RELEASES = [lock.stem.removeprefix("tfx-") for lock in sorted(PROJECT.glob("locks/tfx-*.txt"))]


def test_what_it_copies_exists_and_is_not_ignored():
    copied = " ".join(re.findall(r"(?m)^COPY (?!--from)(.+) \S+$", TEXT)).split()
    admitted = re.findall(r"(?m)^!(.+)", (PROJECT / ".dockerignore").read_text())
    assert sorted(copied) == sorted(admitted)
    assert copied and all((PROJECT / name).exists() for name in copied)


def test_the_extras_that_it_installs_exist():
    (extras,) = re.findall(r"\.whl\)\[(.+?)\]", TEXT)
    assert set(extras.split(",")) <= set(metadata("imagerecords").get_all("Provides-Extra"))


def test_it_has_the_targets_and_arguments_of_the_manual():
    targets, arguments = (set(re.findall(rf"--{flag} (\w+)", MANUAL)) for flag in ("target", "build-arg"))
    assert targets and targets <= set(re.findall(r"(?m)^FROM \S+ AS (\S+)", TEXT))
    assert arguments == set(re.findall(r"(?m)^ARG (\w+)=", TEXT))
    assert set(re.findall(r"\bTFX=([\d.]*\d)", MANUAL + TEXT)) == set(RELEASES)


@pytest.mark.parametrize("tfx", RELEASES)
def test_workers_start_with_the_beam_that_is_installed(tfx):
    (locked,) = re.findall(r"(?m)^apache-beam==(\S+)", (PROJECT / f"locks/tfx-{tfx}.txt").read_text())
    assert f"_sdk:{locked} AS beam-for-{tfx}\n" in TEXT
