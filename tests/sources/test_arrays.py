import tracemalloc

import numpy as np
import pytest

import imagerecords
from helpers import card, difference, examples, written
from imagerecords import DataError, UsageError
from imagerecords.labels.arrays import paired, settle

FOUR = np.arange(4 * 6 * 5 * 3, dtype=np.float32).reshape(4, 6, 5, 3)


def write(images, labels, out, **options):
    return imagerecords.write_arrays(images, labels, out, split="train=1", workers=1, **options)


def records(out):
    return sorted(examples(out), key=lambda record: record["image/filename"])


@pytest.mark.parametrize(
    ("dtype", "channels"), [("uint8", ()), (">i2", (13,)), ("uint64", (2,)), ("float16", (4,)), (">f8", (3,))]
)
def test_any_bits_of_any_shape_come_back(tmp_path, dtype, channels):
    chance, little = np.random.default_rng(0), np.dtype(dtype).newbyteorder("<")
    noise = [np.frombuffer(chance.bytes(8000), dtype)[: 7 * w * np.prod(channels, dtype=int)] for w in (5, 6)]
    images = [np.asfortranarray(each.reshape(7, -1, *channels)) for each in noise]
    image = write(iter(images), iter("ab"), tmp_path).image
    assert (image.dtype, image.height, image.width) == (little.name, 7, None)
    assert image.channels == (channels or [1])[0]
    assert image.value_range == ([0, 255] if dtype == "uint8" else None)
    for record, original in zip(records(tmp_path), images, strict=True):
        shape = tuple(record[f"image/{side}"][0] for side in ("height", "width", "channels"))
        assert (shape, record["image/dtype"]) == (np.atleast_3d(original).shape, [little.name.encode()])
        assert record["image/encoded"] == [original.astype(little).tobytes()]


@pytest.mark.parametrize("dtype", ["float64", "int16", "uint32", "bool"])
def test_load_gives_the_arrays_back(tmp_path, dtype):
    images = FOUR.astype(dtype)
    assert write(images, range(4), tmp_path, value_range=(0, 400), dedupe="none").image.value_range == [
        0,
        400,
    ]
    found = {int(label): image for image, label in imagerecords.load(tmp_path, "train").as_numpy_iterator()}
    np.testing.assert_array_equal(np.stack([found[n] for n in range(4)]), images, strict=True)


def test_a_stream_is_not_held_in_memory(tmp_path):
    write(FOUR, range(4), tmp_path)  # So that imports are not counted.
    tracemalloc.start()
    try:
        dataset = write((np.full((512, 512), n, np.float32) for n in range(60)), [0] * 60, tmp_path)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert dataset.summary.written == 60
    assert peak < 10 << 20


@pytest.mark.parametrize(("encoding", "value_range"), [("png", (-1, 1)), ("jpeg", (0, 255))])
def test_floats_are_encoded_from_their_stated_range(tmp_path, encoding, value_range):
    import tensorflow as tf

    floats = np.interp(np.asarray(card()), (0, 255), value_range)
    dataset = write([floats], ["card"], tmp_path, encoding=encoding, value_range=value_range)
    assert (dataset.image.dtype, dataset.image.value_range) == ("uint8", [0, 255])
    pixels = tf.io.decode_image(records(tmp_path)[0]["image/encoded"][0])
    assert difference(pixels, card()) <= (0 if encoding == "png" else 3)


def test_resized_floats_keep_fine_steps_and_their_channels(tmp_path):
    write([np.full((8, 8), 0.501)], [0], tmp_path, size=(4, 2), dtype="float32", value_range=(0, 1))
    pixels = np.frombuffer(records(tmp_path)[0]["image/encoded"][0], "<f4")
    np.testing.assert_allclose(pixels, [0.501 * 255] * 8, atol=0.01)


@pytest.mark.parametrize(
    ("labels", "options", "names", "ids"),
    [
        (np.array([0, 1, 3, 3]), {}, ["0", "1", "2", "3"], [[0], [1], [3], [3]]),
        ([1, 0, 1, 1], {"classes": ["dog", "cat"]}, ["dog", "cat"], [[1], [0], [1], [1]]),
        (np.array(["b", "a|c", "b", "b"]), {}, ["a|c", "b"], [[1], [0], [1], [1]]),
        ([[0, 2], [], [2], [0]], {}, ["0", "1", "2"], [[0, 2], [], [2], [0]]),
    ],
)
def test_class_ids(tmp_path, labels, options, names, ids):
    assert write(FOUR, labels, tmp_path, **options).class_names == names
    assert [record["image/class/label"] for record in records(tmp_path)] == ids


@pytest.mark.parametrize(
    ("labels", "task", "values", "classes"),
    [
        (np.array([[2], [0]], np.uint8), "classification", ["2", "0"], ["0", "1", "2"]),
        (np.array([1.0, 0.0]), "classification", ["1", "0"], ["0", "1"]),
        ([True, False], "classification", ["1", "0"], ["0", "1"]),
        (np.eye(3)[[1, 0]], "classification", ["1", "0"], ["0", "1", "2"]),
        (np.array([[1, 0, 1], [0, 0, 0]]), "multilabel", [["0", "2"], []], ["0", "1", "2"]),
        ([-1, 1], "classification", ["-1", "1"], None),
    ],
)
def test_the_usual_shapes_of_labels(labels, task, values, classes):
    plain = []
    list(paired(FOUR[:2], labels, plain))
    settled = settle(plain, None, None)
    assert (settled.type.task, settled.values, settled.classes) == (task, values, classes)
    assert bool(settled.warnings) == (classes is None)


def test_regression_and_unlabelled(tmp_path):
    write(FOUR, np.float32([0.1, -2, 3e-9, 4]), tmp_path, task="regression")
    assert [record["image/target"] for record in records(tmp_path)] == np.float32(
        [[0.1], [-2], [3e-9], [4]]
    ).tolist()
    assert write(FOUR, None, tmp_path, task="unlabelled").class_names == []
    assert set(written(tmp_path, "label").values()) == {None}


@pytest.mark.parametrize(
    ("images", "labels", "options", "error", "message"),
    [
        (FOUR, [0, 1], {}, UsageError, "4 images and 2 labels"),
        (iter(FOUR), [0, 1], {}, UsageError, "labels ended after 2"),
        (FOUR, iter(range(9)), {}, UsageError, "images ended after 4"),
        (FOUR, None, {}, UsageError, "task='unlabelled'"),
        (FOUR, [0.5] * 4, {}, DataError, "task='regression'"),
        (FOUR, range(4), {"classes": ["a", "b"]}, DataError, "label 2 is neither"),
        (FOUR.transpose(0, 3, 1, 2), range(4), {}, UsageError, "channels-first"),
        (FOUR[0], range(6), {}, UsageError, "single image"),
        ([FOUR], [0], {}, UsageError, "not in batches"),
        (["a.jpg"], [0], {}, UsageError, "imagerecords.convert"),
        ([card().convert("P")], [0], {}, UsageError, "mode P"),
        ([], [], {}, DataError, "no images"),
        ([FOUR[0], FOUR[1].astype(int)], [0, 1], {}, UsageError, "Image 1 is int64"),
        ([FOUR[0], FOUR[1, ..., 0]], [0, 1], {}, UsageError, "channels=1, 3 or 4"),
        (FOUR, range(4), {"encoding": "jpeg"}, UsageError, "Give value_range"),
        (FOUR, range(4), {"size": (2, 2)}, UsageError, "Give value_range"),
        (FOUR, range(4), {"value_range": (0, 1)}, DataError, "runs from 0 to 89"),
        (FOUR, range(4), {"value_range": (1, 0)}, UsageError, "value_range cannot be"),
        (FOUR * np.nan, range(4), {"value_range": (0, 1), "encoding": "png"}, DataError, "NaN"),
        (FOUR, range(4), {"dtype": "uint8"}, UsageError, "astype"),
        (FOUR, range(4), {"dtype": "flaot"}, UsageError, "astype"),
        (FOUR, range(4), {"exclude": "a"}, UsageError, "means nothing for arrays"),
    ],
)
def test_refusals_leave_nothing_behind(tmp_path, images, labels, options, error, message):
    with pytest.raises(error, match=message):
        write(images, labels, tmp_path / "out", **options)
    assert not (tmp_path / "out").exists()
