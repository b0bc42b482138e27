"""An example is credited to CI only if .ci/run reaches its test, and its page says so where CI does not."""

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


def files_run_by_ci():
    calls = re.findall(r"(?m)^\s*make (.*)", (ROOT / ".ci/run").read_text())
    targets = {word for call in calls for word in call.split()} & set(RECIPES)
    return set().union(*map(files_run_by, targets))


def files_of(credits):
    return {test.partition("::")[0] for test in credits.values()}


def test_ci_runs_the_examples_that_are_credited_to_it():
    assert files_of(RUN_IN_CI) - files_run_by_ci() == set()


@pytest.mark.parametrize("target", RUN_ONLY_BY)
def test_the_other_examples_are_run_by_their_target_and_not_by_ci(target):
    files = files_of(RUN_ONLY_BY[target])
    assert files - files_run_by(target) == set()
    assert files & files_run_by_ci() == set()


@pytest.mark.parametrize("target", RUN_ONLY_BY)
def test_a_page_says_that_ci_does_not_run_its_examples(target):
    for page, _ in RUN_ONLY_BY[target]:
        text = " ".join(PAGES[page].read_text(encoding="utf-8").split())
        assert f"only by `make {target}`, which CI does not run" in text, page
