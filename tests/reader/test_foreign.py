"""`load` on records that other people's scripts wrote, with plain TensorFlow."""

import gzip
import io
import shutil
import subprocess
import sys

import numpy as np
import pytest
import tensorflow as tf
from PIL import Image

import imagerecords
from helpers import card, difference, encode, lay, photo
from imagerecords import DataError, UsageError
from imagerecords.dataset.example import parse_example
from showing import serialize, viewed, write

RANDOM = np.random.default_rng(0)


def photos(labels):
    return [{"image": photo(label), "label": label} for label in labels]


def one_batch(path, *split, **options):
    [batch] = imagerecords.load(path, *split, batch_size=100, **options).as_numpy_iterator()
    return batch


def labels_in(path, *split):
    return [int(label) for _, label in imagerecords.load(path, *split)]


def test_jpegs_with_one_hot_floats(tmp_path):
    rows = [{"image": photo(n), "label": np.eye(40)[n].tolist()} for n in (3, 39)]
    path = write(tmp_path / "a.tfrec", rows)

    images, labels = one_batch(path, size=(32, 40))
    assert np.array_equal(images, [viewed(photo(3)), viewed(photo(39))])
    assert np.array_equal(labels, np.eye(40)[[3, 39]])
    assert one_batch(path, size=(8, 8), label_encoding="index")[1].tolist() == [3, 39]


def test_raw_pixels_without_a_shape(tmp_path):
    pixels = RANDOM.integers(0, 256, (3, 64, 64, 3), np.uint8)
    path = write(tmp_path / "a", [{"img_raw": each.tobytes(), "label": 1} for each in pixels])

    with pytest.raises(UsageError, match=r"12,288 bytes.*Give shape=.* and dtype="):
        imagerecords.load(path)
    with pytest.raises(UsageError, match=r"take 3,072 bytes.*has 12,288"):
        imagerecords.load(path, shape=(32, 32, 3), dtype="uint8")
    with pytest.raises(UsageError, match=r"no key 'image_raw'.*'img_raw' \(bytes\), 'label' \(int64\)"):
        imagerecords.load(path, key={"image": "image_raw"})
    assert np.array_equal(one_batch(path, shape=(64, 64, 3), dtype=np.uint8)[0], pixels)


def test_the_usual_keys_with_images_that_are_not_square(tmp_path):
    files = [encode(card(60, 40), "JPEG"), encode(card(20, 50).convert("L"), "JPEG")]
    rows = [
        {"image/encoded": data, "image/format": b"jpg", "image/class/label": 7}
        | dict(zip(("image/height", "image/width"), viewed(data).shape, strict=False))
        for data in files
    ]
    read = imagerecords.load(write(tmp_path / "a", rows), features=["image/format"]).as_numpy_iterator()

    for (inputs, label), data in zip(read, files, strict=True):
        assert np.array_equal(inputs["image"], viewed(data))
        assert (inputs["image/format"], label) == (b"jpg", 7)


def test_arrays_whose_dtype_is_stored_nowhere(tmp_path):
    arrays = RANDOM.random((3, 28, 28, 3))
    sizes = {"height": 28, "width": 28, "depth": 3}
    path = write(tmp_path / "a", [{"image_raw": each.tobytes(), "label": 0, **sizes} for each in arrays])

    with pytest.raises(UsageError, match="Give dtype="):
        imagerecords.load(path)
    with pytest.raises(UsageError, match="fits a type of 64 bits"):
        imagerecords.load(path, dtype="float32")
    with pytest.raises(UsageError, match="'height' is 28"):
        imagerecords.load(path, dtype="float64", shape=(14, 56, 3))
    assert np.array_equal(one_batch(path, dtype=tf.float64, size=(28, 28))[0], arrays)


@pytest.mark.parametrize("compression", ["GZIP", "ZLIB"])
def test_compressed_faces_as_files_and_as_floats(tmp_path, compression):
    floats = RANDOM.random((224, 224, 3), np.float32) * 255
    files = write(tmp_path / "a.tfrecords", [{"train/image": photo(0), "train/label": 1}], compression)
    raw = write(tmp_path / "b.tfrecords", [{"train/image": floats.tobytes(), "train/label": 1}], compression)

    assert np.array_equal(one_batch(files, shape=(32, 40, 3))[0], [viewed(photo(0))])
    assert np.array_equal(one_batch(raw, shape=(224, 224, 3), dtype="float32")[0], [floats])
    with pytest.raises(UsageError, match="does not state the range"):
        imagerecords.load(raw, shape=(224, 224, 3), dtype="float32", value_range=(0, 1))


def test_a_folder_a_glob_and_a_list(tmp_path):
    folder = lay(tmp_path / "set [1]", {"labels.txt": "cat", "_SUCCESS": ""})
    first = write(folder / "train-00000-of-00002.gz", photos([0, 1]))
    second = write(folder / "train-00001-of-00002.gz", photos([2]), "GZIP")
    held_out = write(folder / "val.tfrecord", photos([3]), "ZLIB")

    assert sorted(labels_in(folder, "train")) == labels_in(folder / "train-*") == [0, 1, 2]
    assert labels_in([held_out, first]) == [3, 0, 1]
    assert len(imagerecords.load(folder, "eval")) == 1
    with pytest.raises(UsageError, match="holds the splits 'train', 'eval'"):
        imagerecords.load(folder)
    with pytest.raises(UsageError, match="no split 'test'"):
        imagerecords.load(folder, "test")
    second.unlink()
    with pytest.raises(DataError, match="has 1 of the 2"):
        imagerecords.load(folder, "train")


@pytest.mark.parametrize(
    ("more", "question", "answer"),
    [
        ({"mask": photo(1)}, "'image', 'mask' could each hold the image", {"image": "image"}),
        ({"coarse_label": 0}, "could each be the label", {"label": "label"}),
    ],
)
def test_a_key_in_doubt_is_asked_for(tmp_path, more, question, answer):
    path = write(tmp_path / "a", [{"image": photo(0), "label": 5, **more}])
    with pytest.raises(UsageError, match=question):
        imagerecords.load(path)
    assert one_batch(path, key=answer, size=(8, 8))[1].tolist() == [5]


def test_a_label_is_never_dropped_or_made_up(tmp_path):
    path = write(tmp_path / "a", [{"image": photo(0), "breed": 5}])
    with pytest.raises(UsageError, match="No key is clearly the label"):
        imagerecords.load(path)
    assert one_batch(path, key={"label": None}, size=(8, 8)).shape == (1, 8, 8, 3)
    with pytest.raises(DataError, match=r"Record 2 of .*b has no label"):
        labels_in(write(tmp_path / "b", [*photos([1]), {"image": photo(0)}]))


def test_a_missing_feature_is_an_error_unless_it_has_a_default(tmp_path):
    path = write(tmp_path / "a", [{**photos([0])[0], "age": 4}, *photos([1])])
    with pytest.raises(tf.errors.InvalidArgumentError, match="age"):
        one_batch(path, size=(8, 8), features=["age"])
    assert one_batch(path, size=(8, 8), features={"age": -1})[0]["age"].tolist() == [4, -1]


def test_class_ids_need_a_count_to_become_rows(tmp_path):
    ids, lists = write(tmp_path / "a", photos([2])), write(tmp_path / "b", photos([[0, 2], [1]]))

    with pytest.raises(UsageError, match="Give num_classes="):
        imagerecords.load(ids, label_encoding="one-hot")
    with pytest.raises(tf.errors.InvalidArgumentError, match="outside 0 to 1"):
        one_batch(ids, size=(8, 8), label_encoding="one-hot", num_classes=2)
    assert one_batch(lists, size=(8, 8), num_classes=3)[1].tolist() == [[1, 0, 1], [0, 1, 0]]


@pytest.mark.parametrize("compression", ["", "GZIP", "ZLIB"])
def test_damage_is_named_with_its_place(tmp_path, compression):
    path = write(tmp_path / "a", photos(range(3)), compression)
    path.write_bytes(path.read_bytes()[:-100])
    with pytest.raises(DataError, match=r"damaged at record 3, byte .*cut short"):
        imagerecords.load(path)


def test_a_changed_byte_and_another_kind_of_file_are_refused(tmp_path):
    path = write(tmp_path / "a", photos(range(3)))
    path.write_bytes(path.read_bytes().replace(b"JFIF", b"JFIX"))
    with pytest.raises(DataError, match="record 1, byte 0: its checksum differs"):
        imagerecords.load(path)
    path.write_bytes(gzip.compress(photo(0)))
    with pytest.raises(DataError, match="not a TFRecord file"):
        imagerecords.load(path)


def test_our_own_unfinished_or_newer_dataset_does_not_pass_for_foreign(tmp_path):
    out = tmp_path / "out"
    imagerecords.convert(lay(tmp_path / "in", ["train/a/1.jpg", "train/b/2.jpg"]), out, workers=1)
    newer = shutil.copytree(out, tmp_path / "newer") / "dataset.json"
    newer.write_text(newer.read_text().replace('"format_version": 2', '"format_version": 99'))
    assert sorted(labels_in(out / "Split-train/*")) == [0, 1]
    (out / "dataset.json").unlink()
    (out / ".imagerecords-work").mkdir()

    for path in (out, out / "Split-train/*"):
        with pytest.raises(DataError, match="unfinished"):
            imagerecords.load(path, "train")
    with pytest.raises(DataError, match="Upgrade imagerecords"):
        imagerecords.load(newer.parent, "train")


def test_examples_parse_as_protobuf_wrote_them():
    row = {"ints": [0, -1, 2**63 - 1, -(2**63), 300], "floats": [0.5, -2.0], "é": [b"", b"x" * 200]}
    assert {key: each.values for key, each in parse_example(serialize(row)).items()} == row
    with pytest.raises(ValueError, match="cut short"):
        parse_example(serialize(row)[:-1])


def test_the_layout_is_worked_out_without_tensorflow(tmp_path):
    code = """if True:
        import sys
        from imagerecords.dataset.foreign import files, hints, inference, sample
        found = inference.infer_layout(sample.Sample.of(files.find(sys.argv[1])), hints.Hints()).layout
        assert found.task == "classification" and "tensorflow" not in sys.modules
    """
    subprocess.run([sys.executable, "-c", code, write(tmp_path / "a", photos([1]), "GZIP")], check=True)


def test_a_second_label_beyond_the_sample_makes_the_labels_multi_hot(tmp_path):
    path = write(tmp_path / "a", photos([1] * 90 + [[0, 2]]))
    with pytest.raises(UsageError, match=r"several labels.*Give num_classes="):
        imagerecords.load(path)
    assert one_batch(path, size=(8, 8), num_classes=3)[1][-2:].tolist() == [[0, 1, 0], [1, 0, 1]]


def test_a_second_flag_and_a_longer_list_beyond_the_sample(tmp_path):
    rows = [{"image": photo(0), "label": [0, 1], "tags": b"a"}] * 90
    path = write(tmp_path / "a", [*rows, {"image": photo(0), "label": [1, 1], "tags": [b"a", b"b"]}])
    *_, (inputs, label) = imagerecords.load(
        path, features=["tags"], label_encoding="index"
    ).as_numpy_iterator()
    assert (inputs["tags"].tolist(), label.tolist()) == ([b"a", b"b"], [1, 1])


@pytest.mark.parametrize(
    ("row", "message"),
    [
        ({"image": photo(0)}, "has no label"),
        ({"image": photo(0), "label": b"cat"}, "several types"),
        ({"label": 1}, "one bytes value in every record"),
        ({"image": encode(card(), "WEBP"), "label": 1}, "Only some values"),
        ({"image": photo(0)[:-200], "label": 1}, "image that is damaged"),
        ({"image": encode(card().convert("1"), "BMP"), "label": 1}, "cannot decode"),
    ],
)
def test_an_odd_record_beyond_the_sample_is_named_at_the_call(tmp_path, row, message):
    paths = [write(tmp_path / "a", photos([0])), write(tmp_path / "b", [*photos([1] * 90), row])]
    with pytest.raises(imagerecords.ImageRecordsError, match=f"Record 91 of {paths[1]} .*{message}"):
        imagerecords.load(paths)


def test_short_pixels_and_a_changed_byte_beyond_the_sample_are_named_at_the_call(tmp_path):
    path = write(tmp_path / "a", [{"pixels": bytes(4)}] * 90 + [{"pixels": b"\0\1\2"}])
    with pytest.raises(UsageError, match=f"Record 91 of {path} .*has 3"):
        imagerecords.load(path, shape=(2, 2, 1), dtype="uint8")
    path.write_bytes(path.read_bytes().replace(b"\0\1\2", b"\0\1\3"))
    with pytest.raises(DataError, match=f"{path} is damaged at record 91"):
        imagerecords.load(path, shape=(2, 2, 1), dtype="uint8")


@pytest.mark.parametrize("compression", ["GZIP", "ZLIB"])
def test_compressed_files_joined_end_to_end(tmp_path, compression):
    parts = [write(tmp_path / "part", photos(each), compression).read_bytes() for each in ([0, 1], [], [2])]
    (tmp_path / "a").write_bytes(b"".join(parts))
    assert labels_in(tmp_path / "a") == [0, 1, 2]


@pytest.mark.parametrize("size", [None, (8, 12)])
@pytest.mark.parametrize("mode", ["L", "RGB", "RGBA"])
def test_every_kind_of_file_decodes_to_any_channels(tmp_path, mode, size):
    kinds = {
        "JPEG": ("L", "RGB", "CMYK"),
        "PNG": ("1", "L", "P", "RGB", "RGBA"),
        "GIF": ("L", "P"),
        "BMP": ("L", "P", "RGB"),
    }
    picture = card(48, 32).quantize(4).convert("RGB")
    sources = {"P": picture.quantize(4), "1": picture.convert("1", dither=Image.Dither.NONE)}
    files = {
        (format, own): encode(sources.get(own) or picture.convert(own), format)
        for format, modes in kinds.items()
        for own in modes
    }
    path = write(tmp_path / "a", [{"image": data} for data in files.values()])
    read = imagerecords.load(path, shape=(None, None, len(mode)), size=size).as_numpy_iterator()

    for (kind, data), pixels in zip(files.items(), read, strict=True):
        seen = Image.open(io.BytesIO(data)).convert("RGB").convert(mode)
        expected = seen.resize(size[::-1], Image.Resampling.BILINEAR) if size else seen
        assert difference(pixels, np.atleast_3d(expected)) < 4, kind


@pytest.mark.parametrize(
    ("shape", "axes", "given"),
    [
        ((6, 8, 3), (2, 0, 1), (6, 8, 3)),
        ((4, 4, 3), (2, 0, 1), None),
        ((4, 4, 13), (0, 1, 2), None),
        ((6, 8, 13), (2, 0, 1), (None, None, 13)),
        ((6, 8), (0, 1), None),
    ],
)
def test_a_shape_feature_is_heeded(tmp_path, shape, axes, given):
    pixels = RANDOM.integers(0, 256, shape, np.uint8)
    stored = pixels.transpose(axes)
    path = write(tmp_path / "a", [{"shape": list(stored.shape), "data": stored.tobytes()}])
    assert np.array_equal(
        one_batch(path, dtype="uint8", shape=given, size=shape[:2])[0], np.atleast_3d(pixels)
    )


def test_a_shape_whose_order_is_in_doubt_is_asked_about(tmp_path):
    path = write(tmp_path / "a", [{"shape": [13, 6, 8], "data": bytes(13 * 6 * 8)}])
    with pytest.raises(UsageError, match=r"Give shape=\(None, None, 13\) if they come first"):
        imagerecords.load(path, dtype="uint8")


def test_negative_sides_that_fit_the_length_are_named_beyond_the_sample(tmp_path):
    row = {"pixels": b"\xff" * 4, "height": 2, "width": 2, "depth": 1}
    path = write(tmp_path / "a", [row] * 90 + [row | {"height": -2, "width": -2}])
    with pytest.raises(DataError, match=f"Record 91 of {path} .*a size of -2×-2×1"):
        imagerecords.load(path, dtype="uint8")


def test_keys_that_are_named_like_edges_make_no_boxes(tmp_path):
    rows = [row | {"xmin": 1, "ymin": 2, "xmax": 9, "ymax": 8} for row in photos([0, 1])]
    path = write(tmp_path / "a", rows)

    assert labels_in(path) == [0, 1]
    with pytest.raises(UsageError, match="box_format= is for boxes"):
        imagerecords.load(path, box_format="xywh")
    unlabelled = {key: value for key, value in rows[0].items() if key != "label"}
    asked = {"key": {"label": None}, "features": ["xmax"], "size": (8, 8)}
    assert one_batch(write(tmp_path / "c", [unlabelled]), **asked)["xmax"].tolist() == [9]
    with pytest.raises(DataError, match=r"Record 81 of .* has no label"):
        imagerecords.load(write(tmp_path / "b", [*rows * 40, unlabelled]))
