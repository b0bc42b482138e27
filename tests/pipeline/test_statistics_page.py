"""The page of statistics, from TFDV's real measurements."""

import re

import pandas as pd
import tensorflow_data_validation as tfdv

from imagerecords.report.statistics import render


def bars(**splits):
    """Returns the page, and each bar's place, height and title, by feature and split."""
    measured = {
        name: tfdv.generate_statistics_from_dataframe(pd.DataFrame(each)) for name, each in splits.items()
    }
    page = render(measured)
    pattern = r'<rect x="(\S+)" y="\S+" width="\S+" height="(\S+)"><title>(.*?)</title>'
    return page, {
        (feature, split): [(float(x), float(height), title) for x, height, title in re.findall(pattern, rest)]
        for feature, split, rest in re.findall(r"<tr><td>(.*?)<td>(.*?)<td>(.*)", page)
    }


def test_splits_share_an_axis_and_nothing_is_loaded():
    page, charts = bars(
        train={"text": ["cat", "cat", "<script>"], "width": [0, 25, 50], "same": [3, 3, 3]},
        eval={"text": ["<script>"] * 2, "width": [50, 100], "same": [3, float("inf")]},
    )
    assert charts["text", "train"] == [(0, 28, "cat: 2"), (120, 14, "&lt;script&gt;: 1")]
    assert charts["text", "eval"] == [(0, 0, "cat: 0"), (120, 28, "&lt;script&gt;: 2")]
    assert [x for x, _, _ in charts["width", "train"]] == list(range(0, 120, 12))
    assert [x for x, _, _ in charts["width", "eval"]] == list(range(120, 240, 12))
    assert charts["same", "train"] == [(0, 28, "3 to 3: 3")]
    assert not re.search(r'<script|<link|<iframe|https?:|="(nan|-?inf)', page)
