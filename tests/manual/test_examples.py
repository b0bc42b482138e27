"""Every fenced block of the manual is run, page by page and in order, or else is accounted for."""

import ast
import inspect
import shlex
import subprocess
from pathlib import Path

import pytest

from imagerecords.cli import main
from imagerecords.options import Options
from imagerecords.options.config import read_config
from manual.pages import PAGES, ROOT, Example, examples
from manual.scenes import NOT_RUN, RUN_BY, SCENES, is_listed
from manual.scenes.common import plain
from manual.session import Session

pytestmark = pytest.mark.slow

ALL = [example for page in PAGES for example in examples(page)]
RUN_HERE = [example for example in ALL if not is_listed(example)]


@pytest.fixture(autouse=True)
def in_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize("page", sorted({example.page for example in RUN_HERE}))
def test_a_pages_examples_do_what_it_says(page):
    with SCENES.get(page, plain)() as session:
        session.follow([example for example in RUN_HERE if example.page == page])


def test_every_listed_example_and_test_exists():
    assert [entry for entry in RUN_BY | NOT_RUN if not any(is_listed(each, [entry]) for each in ALL)] == []
    for test in RUN_BY.values():
        file, name = test.split("::")
        assert f"def {name}(" in (ROOT / "tests" / file).read_text(), test


@pytest.mark.parametrize(
    "example", [each for each in ALL if is_listed(each) and each.language != "text"], ids=str
)
def test_what_is_not_run_here_parses(example, tmp_path):
    if example.language == "python":
        ast.parse(example.text)
    elif example.language == "yaml":
        (tmp_path / "options.yaml").write_text(example.text)
        _assert_beam_knows(Options.from_mapping(read_config("options.yaml")).run.beam_arg)
    else:
        subprocess.run(["bash", "-nc", example.text], check=True)
        program, *arguments = shlex.split(example.text, comments=True)
        if program == "imagerecords":
            main.commands[arguments[0]].make_context(arguments[0], arguments[1:])


def _assert_beam_knows(flags):
    from apache_beam.options.pipeline_options import PipelineOptions

    known = PipelineOptions([]).get_all_options()
    # Dask's flags are declared by its runner, which cannot be imported without Dask.
    dask_runner = Path(inspect.getfile(PipelineOptions)).parents[1] / "runners/dask/dask_runner.py"
    for flag in flags:
        name = flag.partition("=")[0]
        assert name[2:] in known or f"'{name}'" in dask_runner.read_text(), flag


@pytest.mark.parametrize(
    ("language", "text", "shown"),
    [
        ("sh", "imagerecords verify absent", None),
        ("sh", "echo 1", "2\n"),
        ("sh", "true", "Error: ...\n"),
        ("python", "print(1)  # 2", None),
        ("yaml", "# unused.yaml\nseed: 1", None),
        ("text", "A diagram", None),
    ],
)
def test_a_wrong_example_is_caught(language, text, shown):
    with pytest.raises(AssertionError):
        Session().follow([Example("page.md", "Heading", language, text, shown)])
