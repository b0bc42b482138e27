"""A last channel is alpha only where the manifest says so, for `load`, `records` and previews alike."""

import json

import numpy as np
import pytest
from PIL import Image

import imagerecords
from helpers import cli, written

READERS = pytest.mark.parametrize("read", [imagerecords.load, imagerecords.records])
# The left column is red and the right one blue. The last channel is 0 on the left.
STRIPES = np.tile(np.uint8([[200, 0, 0, 0], [0, 0, 100, 254]]), (6, 1, 1))


def write(out, image, **options):
    return imagerecords.write_arrays([image], [0], out, split="train=1", **options)


def first(read, out, **options):
    return np.asarray(next(iter(read(out, "train", **options)))[0])


@READERS
@pytest.mark.parametrize("dtype", ["uint8", "uint16", "float32"])
@pytest.mark.parametrize("bands", [[0, 3], [0, 1, 2, 3]])
def test_each_band_is_resized_and_padded_by_itself(tmp_path, read, dtype, bands):
    white = 65535 if dtype == "uint16" else 255
    assert write(tmp_path, STRIPES[..., bands].astype(dtype), value_range=(0, white)).image.alpha is False
    padded = first(read, tmp_path, size=(3, 3), resize="pad")
    np.testing.assert_allclose(padded[:, 1], [np.array([100, 0, 50, 127])[bands]] * 3, atol=0.01)
    assert (padded[:, 0] == white).all()


@READERS
@pytest.mark.parametrize("said_by", ["Pillow", "channels", "the first release"])
def test_alpha_hides_what_is_under_it_and_pads_with_nothing(tmp_path, read, said_by):
    image = Image.fromarray(STRIPES) if said_by == "Pillow" else STRIPES
    write(tmp_path, image, channels=4 if said_by == "channels" else None)
    if said_by == "the first release":
        stored = json.loads((tmp_path / "dataset.json").read_text())
        del stored["image"]["alpha"]
        (tmp_path / "dataset.json").write_text(json.dumps(stored | {"format_version": 1}))
    dataset = imagerecords.info(tmp_path)
    assert (dataset.format_version, dataset.image.alpha) == (1 if said_by == "the first release" else 2, True)
    padded = first(read, tmp_path, size=(3, 3), resize="pad")
    np.testing.assert_allclose(padded[:, 1], [[0, 0, 100, 127]] * 3, atol=1)
    assert (padded[:, 0, 3] == 0).all()


def test_a_dark_band_hides_nothing_from_previews_and_measures(tmp_path):
    write(tmp_path / "out", np.full((8, 8, 4), (0, 90, 0, 0), np.uint8))
    assert max(written(tmp_path / "out", "highlights").values()) < 90
    assert "4 channels" in cli("show", tmp_path / "out", "--grid", tmp_path / "grid.png").stdout
    assert Image.open(tmp_path / "grid.png").getpixel((110, 110)) == (0, 90, 0)
