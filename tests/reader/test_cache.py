"""`cache=True` gives what a read without it gives, from pixels that it keeps."""

import numpy as np
import pytest
import tensorflow as tf

import imagerecords
from helpers import lay, photo
from imagerecords import UsageError

SIZE = (24, 32)


@pytest.fixture(autouse=True)
def copies(tmp_path, monkeypatch):
    monkeypatch.setenv("IMAGERECORDS_LOCAL_DIR", str(tmp_path / "local"))
    return lambda: {file: file.stat().st_ino for file in tmp_path.glob("local/shards/" + "?" * 32)}


def convert(folder, first=0):
    files = {
        f"train/{'ab'[n % 3 == 0]}/{n}.jpg": photo(n, (60 + 9 * (n % 12), 50))
        for n in range(first, first + 12)
    }
    imagerecords.convert(
        lay(folder / f"images{first}", files), folder / "out", workers=1, shard_size="8KB", replace=True
    )
    return folder / "out"


@pytest.fixture(scope="module")
def out(tmp_path_factory):
    return convert(tmp_path_factory.mktemp("cached"))


def assert_same(path, split="train", **options):
    plain, cached = (imagerecords.load(path, split, cache=cache, **options) for cache in (False, True))
    assert cached.element_spec == plain.element_spec
    assert len(cached) == len(plain) > 0
    np.testing.assert_equal(list(cached.as_numpy_iterator()), list(plain.as_numpy_iterator()))


@pytest.mark.parametrize(
    "options",
    [
        {"batch_size": 5, "epochs": 2, "features": ["filename", "width"], "normalize": True},
        {"resize": "pad", "augment": ["flip", "colour"], "balance": True, "value_range": (0, 1)},
        {"split": "train[3:9]", "resize": "crop", "label_encoding": "one-hot"},
    ],
    ids=str,
)
def test_it_gives_the_same_elements(out, copies, options):
    assert_same(out, size=SIZE, **options)
    assert copies()


@pytest.mark.parametrize("task", ["instances", "segmentation"])
@pytest.mark.parametrize("resize", ["crop", "pad"])
def test_boxes_and_masks_stay_on_their_pixels(tmp_path, copies, task, resize):
    line = b"0 0.2 0.1 0.6 0.2 0.5 0.8\n"
    files = {f"images/train/{n}.jpg": photo(n, (90, 40 + 30 * n)) for n in range(3)}
    files |= {f"labels/train/{n}.txt": line for n in range(3)} | {"data.yaml": b"names: [ant]\n"}
    imagerecords.convert(lay(tmp_path / "in", files), tmp_path / "out", task=task, workers=1)
    assert_same(tmp_path / "out", size=SIZE, resize=resize, batch_size=2, augment=["flip"])
    assert copies()


def test_copies_are_used_again_until_the_options_or_the_shards_change(tmp_path, copies):
    out = convert(tmp_path)
    imagerecords.load(out, "train", size=SIZE, cache=True)
    first = copies()
    imagerecords.load(out, "train", size=SIZE, cache=True, value_range=(0, 1), seed=3)
    assert copies() == first and len(first) > 1
    assert_same(out, size=SIZE, filter="nearest")
    assert_same(convert(tmp_path, first=20), size=SIZE)
    assert len(copies()) > 2 * len(first)


def test_a_worker_keeps_only_its_share(out, copies):
    assert_same(out, size=SIZE, input_context=tf.distribute.InputContext(12, 0))
    assert len(copies()) == 1


def test_pixels_beyond_the_limit_are_decoded_in_each_pass(out, copies, monkeypatch, caplog):
    monkeypatch.setenv("IMAGERECORDS_COPIES_LIMIT", "20KB")
    assert_same(out, size=SIZE)
    assert not copies() and "do not fit" in caplog.text


def test_what_it_cannot_keep_is_refused(out):
    for options in ({}, {"size": SIZE, "resize": "shorter"}):
        with pytest.raises(UsageError, match="of one size"):
            imagerecords.load(out, "train", cache=True, **options)
    with pytest.raises(UsageError, match="random crop"):
        imagerecords.load(out, "train", cache=True, size=SIZE, augment=True)
    with pytest.raises(UsageError, match="checksums"):
        imagerecords.load(f"{out}/Split-train/*", cache=True, size=SIZE, key={"label": None})
