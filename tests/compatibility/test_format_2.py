"""Datasets as format 2 was first written. Every release must open them whole, so never write them anew."""

import shutil
from pathlib import Path

import numpy as np
import pytest
import xxhash
from click.testing import CliRunner

import imagerecords
from imagerecords.cli import main

FOLDER = Path(__file__).parent / "format-2"
DIGESTS = {
    "bands": "b4d52242e7bc5dbbd3b250e747c8cbd9",
    "deep-png": "36352e92135274e3e9fc4155283160fc",
    "kept-lists": "333354737cd7851f2604d455973463de",
    "detection": "0e80cb79747a788fd50880c1d0ae0325",
    "instances": "5ff1a3a5d0f751784d577bca35ed5d34",
    "segmentation": "b4a7a8faea6204813f5567b9f22d65a7",
}
# Each tile is 6 high and 8 wide, and of one value in each band: red, green, blue and infrared.
TILES = {"field": (60, 140, 40, 220), "lake": (20, 70, 160, 0)}


@pytest.mark.parametrize("name", DIGESTS)
def test_the_dataset_is_the_one_that_was_released(name):
    files = sorted((FOLDER / name).glob("**/[a-z]*.*"), key=Path.as_posix)
    assert xxhash.xxh3_128_hexdigest(b"".join(map(Path.read_bytes, files))) == DIGESTS[name]


@pytest.mark.parametrize("name", DIGESTS)
def test_every_command_opens_it(name, tmp_path):
    dataset = shutil.copytree(FOLDER / name, tmp_path / name)
    assert imagerecords.info(dataset).format_version == 2
    for command, *flags in (
        ["verify"],
        ["show", "--grid", tmp_path / "grid.png"],
        ["check", "--report", tmp_path / "report.html"],
        ["export", "--to", "tfds"],
    ):
        result = CliRunner().invoke(main, list(map(str, [command, dataset, *flags])), catch_exceptions=False)
        assert result.exit_code == 0, result.output


@pytest.mark.parametrize("read", [imagerecords.load, imagerecords.records])
def test_sixteen_bits_come_back_from_png(read):
    found = {int(label): np.asarray(image) for image, label in read(FOLDER / "deep-png", "train")}
    np.testing.assert_array_equal([found[0], found[1]], np.arange(96).reshape(2, 6, 8, 1) * 40)
    assert imagerecords.info(FOLDER / "deep-png").image.value_range == [0, 4095]


def test_kept_lists_come_back_whole():
    names = ["box", "weights", "words"]
    loaded = imagerecords.load(FOLDER / "kept-lists", "train", features=names).as_numpy_iterator()
    assert {int(label): [each[name].tolist() for name in names] for each, label in loaded} == {
        0: [[0, 0, 6, 6], [0.5, 0.5], [b"b", b"a", b"b"]],
        1: [[], [2.0], ["é".encode()]],
    }


@pytest.mark.parametrize("read", [imagerecords.load, imagerecords.records])
def test_boxes_and_masks_come_back(read):
    """Of two images 6 high and 8 wide, one has a cat and a dog, and the other nothing."""
    classes = np.zeros((6, 8), int)
    classes[0:3, 0:4], classes[3:6, 6:8] = 1, 2
    for task in ("detection", "instances"):
        empty, found = sorted(
            (each for _, each in read(FOLDER / task, "train")), key=lambda each: len(each["labels"])
        )
        np.testing.assert_array_equal(found["boxes"], [[0, 0, 4, 3], [6, 3, 8, 6]])
        assert (list(found["labels"]), empty["boxes"].shape) == ([0, 1], (0, 4))
        assert imagerecords.info(FOLDER / task).class_names == ["cat", "dog"]
    np.testing.assert_array_equal(found["masks"], [classes == 1, classes == 2])
    masks = sorted(
        (np.asarray(mask)[..., 0] for _, mask in read(FOLDER / "segmentation", "train")), key=np.sum
    )
    np.testing.assert_array_equal(masks, [0 * classes, classes])


@pytest.mark.parametrize("size", [(6, 8), (3, 4)])
def test_bands_come_back_at_any_size(size):
    dataset = FOLDER / "bands"
    for read in (imagerecords.load, imagerecords.records):
        found = {list(TILES)[int(label)]: image for image, label in read(dataset, "train", size=size)}
        for name, bands in TILES.items():
            np.testing.assert_array_equal(found[name], np.full((*size, 4), bands))
