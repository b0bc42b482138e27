"""An example is credited to CI only if .ci/run reaches its test, and the manual says which those are."""

import re

import pytest

from manual.pages import PAGES, ROOT
from manual.scenes import RUN_IN_CI, RUN_ONLY_BY
from scripts import interop

RECIPES = dict(re.findall(r"(?m)^([a-z-]+):.*\n((?:\t.*\n)*)", (ROOT / "Makefile").read_text()))


def files_run_by(target):
    recipe = RECIPES[target]
    files = set(re.findall(r"tests/(\S+\.py)", recipe))
    if re.search(
        r"(?m)\$\(PYTEST_ON_TWO\)( --\S+)*$", recipe
    ):  # Given no path, pytest collects test_*.py alone.
        files |= {str(path.relative_to(ROOT / "tests")) for path in ROOT.glob("tests/**/test_*.py")}
    if "scripts.interop test" in recipe:
        files |= {f"interop/check_{group}.py" for group in interop.GROUPS}
    return files


def targets_of_ci():
    calls = re.findall(r"(?m)^\s*make (.*)", (ROOT / ".ci/run").read_text())
    return {word for call in calls for word in call.split()} & set(RECIPES)


def files_run_by_ci():
    return set().union(*map(files_run_by, targets_of_ci()))


def files_of(credits):
    return {test.partition("::")[0] for test in credits.values()}


def test_ci_runs_the_examples_that_are_credited_to_it():
    assert files_of(RUN_IN_CI) - files_run_by_ci() == set()


@pytest.mark.parametrize("target", RUN_ONLY_BY)
def test_the_other_examples_are_run_by_their_target_and_not_by_ci(target):
    files = files_of(RUN_ONLY_BY[target])
    assert files - files_run_by(target) == set()
    assert files & files_run_by_ci() == set()


def test_the_manual_says_which_tests_ci_runs():
    table = PAGES["contributing.md"].read_text(encoding="utf-8")
    said = dict(re.findall(r"(?m)^\| `make (test[a-z-]*)` \|.*\| (Yes|No) \|$", table))
    assert said == {
        each: "Yes" if each in targets_of_ci() else "No" for each in RECIPES if each.startswith("test")
    }
