"""The page as a browser lays it out."""

import io
import os

import numpy as np
import pytest
from PIL import Image

from audits import audit, every_finding, finding
from helpers import encode
from imagerecords.report.page import render
from scripts import chromium
from scripts.hosts import SetupError

pytestmark = pytest.mark.slow

AWKWARD = {
    "<script>document.title = 'x'</script>": "<script>document.title = 'x'</script>",
    '"><img src=x onerror=alert(1)>': '"><img src=x onerror=alert(1)>',
    "</title></svg></style><!-- &amp;": "</title></svg></style><!-- &amp;",
    "{{ 7 * 7 }} {% raw %} 'q'": "{{ 7 * 7 }} {% raw %} 'q'",
    "a\u202egpj.exe\0\x1b\r\n": "a\\u202egpj.exe\\x00\\x1b\\r\\n",
    "قطة  żółw 猫": "قطة  żółw 猫",
}
# The least contrast, as WCAG defines it, between any text and what is behind it.
LEAST_CONTRAST = """(() => {
  const light = colour => colour.match(/[\\d.]+/g).slice(0, 3)
    .map(level => (level /= 255) <= 0.04045 ? level / 12.92 : ((level + 0.055) / 1.055) ** 2.4)
    .reduce((sum, level, at) => sum + level * [0.2126, 0.7152, 0.0722][at], 0.05);
  const behind = each => {
    const colour = getComputedStyle(each).backgroundColor;
    return colour == "rgba(0, 0, 0, 0)" ? behind(each.parentElement) : colour;
  };
  return Math.min(...[...document.querySelectorAll("main *")].map(each => {
    const ratio = light(getComputedStyle(each).color) / light(behind(each));
    return Math.max(ratio, 1 / ratio);
  }));
})()"""


@pytest.fixture(scope="module")
def tab():
    try:
        chromium.find()
    except SetupError as problem:
        (pytest.fail if os.environ.get("CI") == "true" else pytest.skip)(str(problem))
    with chromium.browser() as opened:
        yield opened


@pytest.fixture
def show(tab, tmp_path):
    def show(made, source="photos", **screen):
        (tmp_path / "report.html").write_text(render(made, source=source), encoding="utf-8")
        tab.open(tmp_path / "report.html", **screen)
        return tab

    return show


def full(name="name"):
    """An audit that has every part of the page, with this name wherever a user's text goes."""
    return audit(
        classes=(name, "dog"),
        splits=("train", name),
        findings=every_finding(),
        stem=name,
        reason=[None] * 58 + ["hidden", "damaged"],
        detail=name,
        notes=[["resized"]] * 60,
        warnings=[name],
        options={"inspect": "header"},
    )


def each(tab, selector, expression):
    return tab.evaluate(f"[...document.querySelectorAll({selector!r})].map(each => {expression})")


def test_it_loads_whole_and_asks_for_nothing(show):
    tab = show(full())

    assert set(each(tab, "img", "each.naturalWidth")) == {40}
    assert tab.complaints() == []
    assert [url.partition(":")[0] for url in tab.requests() if not url.startswith("data:")] == ["file"]
    assert tab.evaluate("document.scripts.length") == 0


def test_the_verdict_comes_first_and_links_to_every_finding(show):
    tab = show(full())

    assert each(tab, "main > [id]", "each.id") == ["verdict", "findings", "overview", "images", "files"]
    titles = [found.kind.title for found in every_finding()]
    reached = each(tab, "#verdict a", "document.querySelector(each.hash + ' h3').firstChild.data.trim()")
    assert reached == [*titles, "Warnings"]


def test_its_policy_stops_a_script(show):
    tab = show(audit())
    tab.evaluate("document.body.append(Object.assign(document.createElement('script'), {text: 'ran = 1'}))")
    assert tab.evaluate("typeof ran") == "undefined"


def test_names_stay_text(show):
    elements = each(show(full()), ":not(wbr)", "each.tagName + each.getAttributeNames()")
    for name, shown in AWKWARD.items():
        tab = show(full(name), name.replace("/", ""))

        assert each(tab, ":not(wbr)", "each.tagName + each.getAttributeNames()") == elements
        for selector in (".legend li", "#classes th", "#images h3 bdi", ".tag"):
            assert shown in each(tab, selector, "each.innerText")
        assert f"{shown}59.jpg" in each(tab, "#rejected dt", "each.innerText")
        assert any(title.startswith(shown) for title in each(tab, "#images img", "each.title"))
        assert not {"\u202e", "\x1b"} & set(tab.evaluate("document.documentElement.outerHTML"))


@pytest.mark.parametrize("width", [320, 360, 790, 1280])
def test_nothing_sticks_out_sideways(show, width):
    tab = show(full("W" * 500), "W" * 500, width=width)
    each(tab, "details", "each.open = true")

    assert tab.evaluate("document.documentElement.scrollWidth") == width
    assert set(each(tab, ".card", "each.scrollWidth - each.clientWidth")) <= {0, 1}
    assert min(each(tab, "img, svg", "each.getBoundingClientRect().width")) > 60


@pytest.mark.parametrize(("scheme", "levels"), [("light", range(200, 256)), ("dark", range(60))])
def test_it_is_legible_in_light_and_dark(show, scheme, levels):
    for made in (audit(), full()):
        tab = show(made, scheme=scheme)
        assert tab.evaluate(LEAST_CONTRAST) >= 4.5
    assert int(np.median(Image.open(io.BytesIO(tab.screenshot(height=600))).convert("L"))) in levels


def test_bars_are_as_long_as_their_counts(show):
    tab = show(audit(label_ids=[[0]] * 45 + [[1]] * 15))
    widths = np.array(each(tab, "#classes rect", "each.getBoundingClientRect().width"))
    assert widths / widths[0] == pytest.approx([1, 0.5, 0.5], abs=0.01)


def test_copies_stand_side_by_side_on_a_phone(show):
    tab = show(audit(findings=[finding("leaks", [[0, 40]])]), width=360)
    first, second = each(tab, "#leaks img", "each.getBoundingClientRect().toJSON()")
    assert first["top"] == second["top"]
    assert first["right"] < second["left"]


def test_tiny_images_are_enlarged_without_blur(show):
    board = Image.fromarray((np.indices((8, 8)).sum(axis=0) % 2 * 255).astype(np.uint8))
    tab = show(audit(1, stored=lambda row: encode(board, "PNG")))
    (box,) = each(tab, "img", "each.getBoundingClientRect().toJSON()")

    band = Image.open(io.BytesIO(tab.screenshot(int(box["top"]) + 10, 80))).convert("L")
    assert set(np.unique(np.asarray(band)[:, int(box["left"]) + 10 :][:, :80])) == {0, 255}
