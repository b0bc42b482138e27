"""The page of statistics, from TFDV's real measurements."""

import re

import pandas as pd
import pytest
import tensorflow_data_validation as tfdv

from imagerecords.report.statistics import render

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def page():
    splits = {
        "train": {"text": ["cat", "cat", "<script>"], "width": [0, 25, 50], "same": [3, 3, 3], "label": 1},
        "eval": {"text": ["<script>"] * 2, "width": [50, 100], "same": [3, float("inf")], "label": 0},
    }
    measured = {
        name: tfdv.generate_statistics_from_dataframe(pd.DataFrame(each)) for name, each in splits.items()
    }
    return render(measured, source="/home/private/<pets>")


def card(page, key):
    return page.partition(f"<h3><bdi>{key}</bdi>")[2].partition("<h3>")[0]


def test_histograms_share_a_labelled_axis(page):
    train, other = card(page, "width").split('class="histogram')[1:]
    for chart, starts in ((train, range(0, 50, 5)), (other, range(50, 100, 5))):
        assert [float(x) for x in re.findall(r'<rect x="(\S+)%"', chart)] == list(starts)
        assert re.findall("<span>(.*?)</span>", chart)[:5] == ["1", "0", "0", "50", "100"]
    assert "3 records: always 3" in card(page, "same")


def test_each_text_has_a_bar_that_is_divided_by_split(page):
    rows = re.findall(r'<th scope="row" title="(.*?)">.*?aria-label="(.*?) "', card(page, "text"))
    assert rows == [("&lt;script&gt;", "train: 1. eval: 2."), ("cat", "train: 2.")]


def test_labels_and_images_come_first(page):
    assert re.findall("<h3><bdi>(.*?)</bdi>", page) == ["label", "width", "same", "text"]


def test_it_names_its_dataset_and_loads_nothing(page):
    assert "<title>&lt;pets&gt; · Dataset statistics</title>" in page
    assert "private" not in page
    assert not re.search(r'<script|<link|<iframe|https?:|="(nan|-?inf)', page)
