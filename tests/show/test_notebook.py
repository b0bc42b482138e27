"""What IPython's own formatter makes of `info`."""

import base64
import copy
import dataclasses
import io
import json
import pickle
import shutil
import subprocess
import sys
from html.parser import HTMLParser
from pathlib import Path

import numpy as np
import pytest
from IPython.core.formatters import DisplayFormatter
from PIL import Image

import imagerecords
from helpers import card, difference, encode, lay
from imagerecords.dataset import manifest

HOSTILE = '<script>alert("x")</script>&amp;'


class Page(HTMLParser):
    def __init__(self, dataset):
        super().__init__()
        self.text, self.tags, self.pictures = "", set(), []
        self.html = DisplayFormatter().format(dataset)[0]["text/html"]
        self.feed(self.html)

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        if tag == "img":
            data = dict(attributes)["src"].removeprefix("data:image/jpeg;base64,")
            self.pictures.append(Image.open(io.BytesIO(base64.b64decode(data))))

    def handle_data(self, data):
        self.text += data


@pytest.fixture(scope="module")
def converted(tmp_path_factory):
    folder = tmp_path_factory.mktemp("notebook")
    files = {f'"><b {n}.jpg': encode(card(300 + n, 200), "JPEG") for n in range(14)}
    labels = {name: [HOSTILE, "cat"][n % 2] for n, name in enumerate(files)}
    imagerecords.convert(
        lay(folder / "in", files), folder / "out", labels=labels, compression="gzip", workers=1
    )
    return folder / "out"


@pytest.fixture
def out(converted):
    return Path(shutil.copytree(converted, "out"))


def test_a_small_summary_with_images_in_which_names_stay_text(out):
    page = Page(imagerecords.info(out))
    assert "14 images" in page.text
    assert " in out" in page.text
    assert str(out.absolute().parent) not in page.html
    assert f"{HOSTILE}\xa0(7)" in page.text
    assert page.tags <= {"div", "span", "b", "bdi", "img"}
    assert len(page.pictures) == 12
    assert all(difference(each, card(*each.size)) < 8 for each in page.pictures)
    assert len(page.html) < 100_000


def test_raw_pixels_are_drawn_from_their_range():
    pixels = np.asarray(card(28, 28)) / 127.5 - 1
    imagerecords.write_arrays([pixels], [0], "out", value_range=(-1, 1), workers=1)
    [picture] = Page(imagerecords.info("out")).pictures
    assert difference(picture, card(112, 112)) < 8


def test_findings_are_listed_even_those_of_a_later_release(out):
    stored = json.loads((out / "dataset.json").read_text())
    stored["summary"]["findings"] = {"leaks": 2, "imbalance": 1, "watermarks": 3}
    (out / "dataset.json").write_text(json.dumps(stored))
    text = Page(imagerecords.info(out)).text
    assert all(
        each in text for each in ("between splits: 2 images", "Rare classes: 1 class", "watermarks: 3")
    )


@pytest.mark.parametrize("fault", [Path.unlink, lambda shard: shard.write_bytes(bytes(shard.stat().st_size))])
def test_shards_are_read_at_display_and_may_be_gone_or_damaged_by_then(out, fault):
    dataset = imagerecords.info(out)
    for shard in out.glob("Split-*/*"):
        fault(shard)
    page = Page(dataset)
    assert (page.pictures, "No images" in page.text, "14 images" in page.text) == ([], True, True)


def test_it_is_still_the_manifest(out, converted):
    dataset, plain = imagerecords.info(out), manifest.info(out)
    assert dataset == plain == dataset == imagerecords.info(converted) == copy.deepcopy(dataset)
    assert (repr(dataset), vars(dataset), dataset.to_json()) == (repr(plain), vars(plain), plain.to_json())
    assert dataclasses.asdict(dataset) == dataclasses.asdict(plain)
    restored = pickle.loads(pickle.dumps(dataset))
    assert (type(restored), restored) == (manifest.DatasetInfo, plain)
    changed = dataclasses.replace(dataset, task="unlabelled")
    assert changed != dataset
    assert "unlabelled" in Page(changed).text


def test_info_imports_nothing_for_the_display(out):
    code = (
        "import sys, imagerecords; imagerecords.info('out'); assert not {'PIL', 'jinja2'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", code], check=True)
