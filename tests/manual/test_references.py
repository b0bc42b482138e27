"""What the manual refers to exists: pages, headings, flags, make targets and packages."""

import re
from pathlib import Path

import pytest

from imagerecords.cli import main
from manual.pages import PAGES, ROOT, examples, headings, inline
from scripts import option_reference

PACKAGE = ROOT / "components/imagerecords"
# Of Beam, Docker and other programs. Beam's that have a `_` are told by that.
OTHERS_FLAGS = {"--runner", "--build-arg", "--local-dir", "--logdir"}


def code(page):
    return [token.content for token in inline(page, "code_inline")]


def anchors(page):
    return [re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings(page)]


def links(page):
    return [each.attrs.get("href") or each.attrs["src"] for each in inline(page, "link_open", "image")]


@pytest.mark.parametrize("page", PAGES)
def test_every_link_leads_to_a_file_and_a_heading(page):
    for link in links(page):
        if "://" not in link:
            path, _, anchor = link.partition("#")
            target = PAGES[page].parent / (path or page)
            assert target.exists(), link
            assert not anchor or anchor in anchors(target.name), link


def test_the_readme_lists_every_page():
    assert set(PAGES) - {Path(link).name for link in links("README.md")} == {"README.md"}


@pytest.mark.parametrize("page", PAGES)
def test_every_flag_in_the_text_exists(page):
    parameters = [each for command in (main, *main.commands.values()) for each in command.params]
    ours = {"--help"} | {flag for each in parameters for flag in each.opts + each.secondary_opts}
    named = {flag for text in code(page) for flag in re.findall(r"(?<![\w-])--[a-z][a-z-]*(?![\w-])", text)}
    assert named - ours - OTHERS_FLAGS == set()


def test_the_make_targets_are_those_of_the_makefile():
    targets = set(re.findall(r"(?m)^([a-z-]+):", (ROOT / "Makefile").read_text()))

    def named(page):
        texts = code(page) + [example.text for example in examples(page)]
        return {found[1] for text in texts if (found := re.match(r"make ([a-z-]+)", text))}

    assert named("contributing.md") == set().union(*map(named, PAGES)) == targets


def test_contributors_are_told_of_every_package():
    table = PAGES["contributing.md"].read_text().partition("| Package | Holds |")[2].partition("\n\n")[0]
    named = set(re.findall(r"`([\w.]+)`(?=[^|]*\|.*\|$)", table, re.MULTILINE))
    packages = {".".join(file.relative_to(PACKAGE).parent.parts) for file in PACKAGE.glob("*/**/__init__.py")}
    assert {name for name in packages if "." not in name} <= named <= packages


def test_the_option_reference_is_up_to_date():
    is_current = option_reference.PAGE.read_text(encoding="utf-8") == option_reference.reference()
    assert is_current, "Run: python -m scripts.option_reference"
