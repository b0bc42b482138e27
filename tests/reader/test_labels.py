"""Labels of every task and encoding, extra features, and the counts that training needs."""

import numpy as np
import pytest
import tensorflow as tf

import imagerecords
from helpers import lay
from imagerecords import UsageError
from imagerecords.labels.types import LABEL_TYPES
from imagerecords.reader.labels import PARSERS
from imagerecords.reader.selection import select_patterns


def write(out, labels, **options):
    """Each image is filled with its place, so that its label can be looked up."""
    images = [np.full((5, 6, 3), place, np.uint8) for place in range(len(labels))]
    imagerecords.write_arrays(images, labels, out, split="train=1", workers=1, **options)
    return out


def labels_of(out, count, **options):
    dataset = imagerecords.load(out, "train", batch_size=count, **options)
    [(images, labels)] = dataset.as_numpy_iterator()
    assert dataset.element_spec[1].shape == labels.shape
    return labels[np.argsort(images[:, 0, 0, 0])].tolist()


@pytest.mark.parametrize("encoding", ["raw", "png"])
@pytest.mark.parametrize("stored", ["index", "one-hot"])
def test_labels_come_as_asked_however_they_are_stored(tmp_path, encoding, stored):
    options = {"encoding": encoding, "label_encoding": stored}
    single, several = (
        write(tmp_path / "a", [2, 0], **options),
        write(tmp_path / "b", [[0, 2], [], [1]], **options),
    )
    expected = {"index": [2, 0], "one-hot": [[0, 0, 1], [1, 0, 0]]}

    assert labels_of(single, 2) == expected[stored]
    assert {name: labels_of(single, 2, label_encoding=name) for name in expected} == expected
    assert labels_of(several, 3) == [[1, 0, 1], [0, 0, 0], [0, 1, 0]]


def test_regression_gives_floats_and_no_labels_give_images_alone(tmp_path):
    out = write(tmp_path / "a", [0.5, -2.25], task="regression")
    imagerecords.write_arrays(
        np.ones((2, 5, 6), np.uint8), None, tmp_path / "b", task="unlabelled", split="train=1"
    )

    assert labels_of(out, 2) == [0.5, -2.25]
    assert next(iter(imagerecords.load(tmp_path / "b", "train", batch_size=2))).shape == (2, 5, 6, 1)
    with pytest.raises(UsageError, match="needs classes of whole images"):
        imagerecords.load(out, "train", label_encoding="one-hot")
    with pytest.raises(UsageError, match="the task is regression"):
        imagerecords.info(out).class_weights()


@pytest.mark.parametrize("encoding", ["raw", "jpeg"])
def test_extra_features_come_beside_the_image(tmp_path, encoding):
    images = lay(tmp_path / "in", ["a.jpg", "b.jpg"])
    lay(tmp_path, {"t.csv": "file,label,age\na.jpg,x|y,4\nb.jpg,y,7\n"})
    options = {"labels": tmp_path / "t.csv", "label_separator": "|", "keep_column": "age", "split": "train=1"}
    imagerecords.convert(images, out := tmp_path / "out", encoding=encoding, workers=1, **options)

    wanted = ["filename", "text", "age"]
    [(inputs, _)] = imagerecords.load(out, "train", batch_size=2, features=wanted)
    rows = zip(inputs["filename"].numpy(), inputs["text"].to_list(), inputs["age"].numpy(), strict=True)

    assert sorted(rows) == [(b"a.jpg", [b"x", b"y"], 4), (b"b.jpg", [b"y"], 7)]
    assert isinstance(inputs["image"], tf.Tensor)
    with pytest.raises(UsageError, match=r"no extra feature 'name'; it has .*'meta/age'"):
        imagerecords.load(out, "train", features=["name"])


@pytest.mark.parametrize(("drop", "sizes"), [(False, [3, 1, 3, 1]), (True, [3, 3])])
@pytest.mark.parametrize("encoding", ["raw", "png"])
def test_steps_per_epoch_are_the_batches_that_come(tmp_path, encoding, drop, sizes):
    out = write(tmp_path, [0, 0, 0, 2], encoding=encoding)
    dataset = imagerecords.load(out, "train", batch_size=3, drop_remainder=drop, epochs=2)

    assert [len(labels) for _, labels in dataset] == sizes
    assert (
        len(dataset)
        == len(sizes)
        == 2 * imagerecords.info(out).steps_per_epoch("train", 3, drop_remainder=drop)
    )
    with pytest.raises(UsageError, match="leaves no batch"):
        imagerecords.load(out, "train", batch_size=5, drop_remainder=True)


def test_class_weights_even_out_the_classes_and_name_every_id(tmp_path):
    assert imagerecords.info(write(tmp_path, [0, 0, 0, 2])).class_weights() == {0: 4 / 6, 1: 1, 2: 2}


@pytest.mark.parametrize("stored", ["index", "one-hot"])
def test_spans_may_append_classes(tmp_path, stored):
    old, new = (
        f"{write(tmp_path / names, list(names), label_encoding=stored)}/Split-train/*"
        for names in ("ab", "abc")
    )
    files = [old, new, old]
    [(_, labels)] = imagerecords.input_fn(files, batch_size=7, epochs=1, label_encoding="one-hot")

    assert select_patterns(files).class_names == ["a", "b", "c"]
    assert labels.numpy().sum(axis=0).tolist() == [3, 3, 1]


def test_every_label_type_is_in_the_table():
    assert set(PARSERS) == {type(each) for each in LABEL_TYPES.values()}
