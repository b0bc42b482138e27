"""Against the real TensorFlow Datasets."""

import os

import imagecodecs
import numpy as np
import pytest

import imagerecords
from helpers import cli, difference, examples, lay
from imagerecords.interop.export import export


@pytest.fixture(scope="module")
def tfds():
    assert os.environ["NO_GCE_CHECK"] == "true"
    import tensorflow_datasets
    from tensorflow_datasets.core.utils import gcs_utils

    gcs_utils._is_gcs_disabled = True  # It would look for a dataset's description in Google's bucket.
    return tensorflow_datasets


def read(tfds, out, split, **options):
    in_order = tfds.ReadConfig(interleave_cycle_length=1)
    builder = tfds.builder_from_directory(out)
    return list(builder.as_dataset(split=split, read_config=in_order, **options).as_numpy_iterator())


def test_every_feature_of_every_kind_is_read(tfds, each_dataset):
    export(each_dataset, "tfds")
    info = imagerecords.info(each_dataset)
    splits = tfds.builder_from_directory(each_dataset).info.splits
    assert {name: each.num_examples for name, each in splits.items()} == {
        name: each.num_examples for name, each in info.splits.items()
    }
    image_key = info.features["image"].key
    found = read(tfds, each_dataset, "train")
    stored = examples(each_dataset, "train", "ZLIB" if info.compression == "zlib" else None)
    for theirs, record, item in zip(found, stored, imagerecords.records(each_dataset, "train"), strict=True):
        pixels, image = theirs.pop(image_key), item[0] if isinstance(item, tuple) else item
        if info.image.encoding == "raw":
            assert pixels.shape == (image.shape if info.image.height else (image.size,))
            np.testing.assert_array_equal(pixels.ravel(), image.ravel(), strict=True)
        else:
            assert difference(pixels, image) < 1.5  # TFDS takes TensorFlow's rougher JPEG transform.
        del record[image_key]
        if mask := info.features.get("mask"):
            expected = item[1]["masks"] if info.task == "instances" else item[1]
            np.testing.assert_array_equal(theirs.pop(mask.key).ravel(), expected.ravel())
            del record[mask.key]
        assert {key: np.ravel(value).tolist() for key, value in theirs.items()} == record


def test_a_16_bit_png_keeps_its_values(tfds, tmp_path):
    values = np.random.default_rng(0).integers(0, 4096, (2, 8, 8, 1), np.uint16)
    files = {f"{at}/a.png": imagecodecs.png_encode(each[..., 0]) for at, each in enumerate(values)}
    source, out = lay(tmp_path / "in", files), tmp_path / "out"
    imagerecords.convert(source, out, values="stored", encoding="png", split="train=1")
    export(out, "tfds")
    found = {int(label): pixels for pixels, label in read(tfds, out, "train", as_supervised=True)}
    np.testing.assert_array_equal(np.stack([found[0], found[1]]), values, strict=True)


@pytest.mark.parametrize(
    ("kind", "label", "is_copied"),
    [
        ("jpeg", -1, True),
        ("gzip", -1, True),
        ("alpha", [0, 0, 0], True),
        ("regression", np.nan, True),
        ("multilabel", [], False),
    ],
)
def test_a_split_without_labels_has_default_labels(tfds, dataset, kind, label, is_copied):
    out = dataset(kind)
    result = export(out, "tfds")
    assert any("out/tfds has a copy of 'test'" in note for note in result.notes) == is_copied
    found = read(tfds, out, "test", as_supervised=True)
    for (pixels, stand_in), image in zip(found, imagerecords.records(out, "test"), strict=True):
        assert difference(pixels, image) < 1.5
        assert np.array_equal(stand_in, label, equal_nan=True)


def test_slices_cross_shards_and_labelled_shards_are_read_in_place(tfds, dataset):
    out = dataset("jpeg")
    assert [copy.rpartition("/")[0] for copy in export(out, "tfds").copies] == ["tfds/test"]
    assert len(imagerecords.info(out).splits["train"].shards) > 2
    labels = [label for _, label in imagerecords.records(out, "train")]
    for split, expected in {
        "train[:10]": labels[:10],
        "train[3:7]+train[75%:]": labels[3:7] + labels[15:],
    }.items():
        assert [label for _, label in read(tfds, out, split, as_supervised=True)] == expected


@pytest.mark.parametrize("kind", ["jpeg", "grey", "multilabel", "alpha"])
def test_class_names(tfds, dataset, kind):
    out = dataset(kind)
    export(out, "tfds")
    ours, theirs = imagerecords.info(out), tfds.builder_from_directory(out).info
    assert theirs.metadata["class_names"] == ours.class_names
    assert ours.features["image"].key in repr(theirs)
    if ours.label_encoding == "index":
        assert theirs.features[theirs.supervised_keys[1]].names == ours.class_names


def test_the_ids_of_boxes_have_their_names_and_a_test_split_opens(tfds, dataset):
    export(out := dataset("instances"), "tfds")
    names = tfds.builder_from_directory(out).info.features["image/object/class/label"].names
    for record in read(tfds, out, "train"):
        assert [names[n].encode() for n in record["image/object/class/label"]] == list(
            record["image/object/class/text"]
        )
    assert [len(record["image/object/mask"]) for record in read(tfds, out, "test")] == [0, 0]


def test_class_names_keep_their_spaces_and_line_breaks(tfds, tmp_path):
    images = lay(tmp_path / "in", ["a/1.jpg", "a /2.jpg", "b\nc/3.jpg"])
    info = imagerecords.convert(images, tmp_path / "out", split="train=1", workers=1)
    export(tmp_path / "out", "tfds")
    features = tfds.builder_from_directory(tmp_path / "out").info.features
    assert features["image/class/label"].names == info.class_names == ["a", "a ", "b\nc"]


@pytest.mark.parametrize("dtype", ["bool", "int8", "uint32", "uint64", "float16", "float64", "complex64"])
def test_arrays_keep_their_bits(tfds, arrays, dtype):
    out = arrays(dtype, 5)
    notes = export(out, "tfds").notes
    found = read(tfds, out, "train", as_supervised=True)
    for (pixels, _), (image, _) in zip(found, imagerecords.records(out, "train"), strict=True):
        assert (pixels.shape, pixels.tobytes()) == (image.shape, image.tobytes())
        assert pixels.dtype == dtype or "tf.bitcast" in notes[0]


def test_the_printed_lines_and_the_manual_s_run(tfds, dataset, run_example):
    out = dataset("gzip")
    odd = out.rename(out.with_name('it\'s "{odd}"'))
    said, _, code = cli("export", odd, "--to", "tfds").stdout.partition("\n\n")
    assert f"TFDS cannot read gzip shards, so {odd}/plain has a plain copy" in said
    exec(code, names := {})
    assert len(list(names["dataset"])) == 20
    assert len(list(run_example("TensorFlow Datasets", odd.rename(out))["first_ten"])) == 10
