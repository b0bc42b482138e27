"""`show`, `load` and `convert` find the same layout in foreign records, and ask the same questions."""

import io

import numpy as np
import pytest
from PIL import Image

import imagerecords
from helpers import lay, photo
from imagerecords import UsageError
from showing import assert_both_read, run, show, shown, viewed, write

PIXELS = [viewed(photo(n)) for n in range(4)]
LABELS = [0, 1, 1, 0]
ROWS = [{"image": photo(n), "label": label} for n, label in enumerate(LABELS)]

# Each case has the records, the question, and how `show`, `load` and `convert` ask for and take its answer.
CASES = {
    "two labels": (
        [row | {"coarse_label": 1 - row["label"]} for row in ROWS],
        "'coarse_label', 'label' could each be the label.",
        ("--key label=KEY", ["--key", "label=label"]),
        ("key={'label': ...}", {"key": {"label": "label"}}),
        ("--label-column", {"label_column": "label"}),
    ),
    "no clear label": (
        [{"image": row["image"], "shape=breed": row["label"]} for row in ROWS],
        "No key is clearly the label.",
        ("--key label=none", ["--key", "label=shape=breed"]),
        ("key={'label': None}", {"key": {"label": "shape=breed"}}),
        ("--task unlabelled", {"label_column": "shape=breed"}),
    ),
    "two images": (
        [row | {"mask": photo(9)} for row in ROWS],
        "'image', 'mask' could each hold the image.",
        ("--key image=KEY", ["--key", "image=image"]),
        ("key={'image': ...}", {"key": {"image": "image"}}),
        ("--image-column", {"image_column": "image"}),
    ),
    "raw pixels": (
        [row | {"image": pixels.tobytes()} for row, pixels in zip(ROWS, PIXELS, strict=True)],
        "3,840 bytes of raw pixels, and the records do not say how to read them.",
        ("--shape and --dtype", ["--shape", "32x40x3", "--dtype", "uint8"]),
        ("shape=(height, width, channels) and dtype=", {"shape": (32, 40, 3), "dtype": "uint8"}),
        ("--raw-pixels", {"raw_pixels": "32x40x3,uint8"}),
    ),
}


def pairs(elements):
    return sorted((np.asarray(pixels).tobytes(), int(label)) for pixels, label in elements)


@pytest.mark.parametrize(("rows", "question", "show", "load", "convert"), CASES.values(), ids=CASES)
def test_all_three_ask_one_question_and_then_give_one_answer(tmp_path, rows, question, show, load, convert):
    path, out = write(tmp_path / "a.tfrecord", rows), tmp_path / "out"
    found = shown(path)
    with pytest.raises(UsageError) as from_load:
        imagerecords.load(path)
    with pytest.raises(UsageError) as from_convert:
        imagerecords.convert(path, out, workers=1)
    messages = (" ".join(found["notes"]), str(from_load.value), str(from_convert.value))
    for message, (way_out, _) in zip(messages, (show, load, convert), strict=True):
        assert question in message and way_out in message
    assert "key=" not in messages[0] + messages[2]
    assert found["load"] is None or not isinstance(run(found["load"])[0], tuple), "show picked a label"

    imagerecords.convert(path, out, workers=1, split="train=1", dedupe="none", **convert[1])
    expected = pairs(zip(PIXELS, LABELS, strict=True))
    assert pairs(run(shown(path, *show[1])["load"])) == expected
    assert pairs(imagerecords.load(path, **load[1])) == expected
    assert pairs(imagerecords.load(out, "train")) == expected


def converted(folder):
    out = folder.parent / "out"
    return imagerecords.convert(folder, out, workers=1).class_names, list(imagerecords.records(out, "train"))


def test_the_names_that_tfds_lists_are_the_classes(tmp_path):
    folder = lay(tmp_path / "in", {"label.labels.txt": "rust\nhealthy\nspot\n"})
    write(folder / "leaves-train.tfrecord", ROWS)
    write(folder / "leaves-test.tfrecord", [{"image": photo(9), "label": -1}])
    loaded = imagerecords.load(folder, "train", label_encoding="one-hot", shuffle=False)
    assert loaded.class_names == converted(folder)[0] == ["rust", "healthy", "spot"]
    np.testing.assert_array_equal([label for _, label in loaded], np.eye(3)[LABELS])
    assert [label for _, label in imagerecords.load(folder, "test")] == [-1]


def deeplab(folder, mask):
    row = {"image/encoded": photo(0), "image/segmentation/class/format": b"png"}
    mask.save(file := io.BytesIO(), "png")
    return write(folder / "train.tfrecord", [row | {"image/segmentation/class/encoded": file.getvalue()}])


@pytest.mark.parametrize(("mode", "level"), [("P", 1), ("L", 255)])
def test_masks_that_tensorflow_would_misread_are_left_to_convert(tmp_path, mode, level):
    ids = np.tri(32, 40, dtype=np.uint8)
    file = deeplab(tmp_path / "in", Image.fromarray(ids * level).convert(mode))
    with pytest.raises(imagerecords.DataError, match="imagerecords convert"):
        imagerecords.load(file)
    assert len(list(run(shown(file)["load"]))) == 1
    np.testing.assert_array_equal(converted(file.parent)[1][0][1][..., 0], ids)


@pytest.mark.parametrize("key", ["a\0/label", f"{'a' * 300}/label"], ids=["nul", "long"])
def test_a_key_that_can_name_no_file_is_still_a_label(tmp_path, key):
    file = write(tmp_path / "train.tfrecord", [{"image": photo(0), key: 3}])
    assert [label for _, label in imagerecords.load(file)] == [3]


def test_the_boxes_of_tfds_are_the_labels(tmp_path):
    folder = lay(tmp_path / "in", {"objects-label.labels.txt": "cat\ndog\nfox\n"})
    row = {
        "image": photo(0),
        "objects/bbox": [0.0, 0.25, 0.5, 1.0, 0.25, 0.0, 1.0, 0.5],
        "objects/label": [2, 1],
    }
    file = write(folder / "pets-train.tfrecord", [row])
    names, records = converted(folder)
    assert imagerecords.load(file).class_names == names == ["cat", "dog", "fox"]
    assert records[0][1]["boxes"].tolist() == [[10, 0, 40, 16], [0, 8, 20, 32]]
    assert_both_read([file], records)


@pytest.mark.parametrize(("key", "rare", "common"), [("label", 0, 1), ("text", b"cat", b"dog")])
def test_a_class_deep_in_another_split_counts_for_the_ids_of_boxes(tmp_path, key, rare, common):
    def row(number, value):
        edges = {"xmin": 0.25, "ymin": 0.25, "xmax": 0.5, "ymax": 0.5}
        box = {f"image/object/bbox/{edge}": at for edge, at in edges.items()}
        return {"image/encoded": photo(number), f"image/object/class/{key}": value, **box}

    write(tmp_path / "in/train.record", [*(row(n, common) for n in range(70)), row(70, rare)])
    write(tmp_path / "in/val.record", [row(71, common)])
    converted(tmp_path / "in")
    for folder in ("in", "out"):
        assert [
            found["labels"].numpy().tolist() for _, found in imagerecords.load(tmp_path / folder, "eval")
        ] == [[1]]
    assert "grid.png" in show(tmp_path / "in", "--grid", tmp_path / "grid.png")


def test_the_masks_of_deeplab_are_the_labels(tmp_path):
    file = deeplab(tmp_path / "in", Image.fromarray(np.tri(32, 40, dtype=np.uint8)))
    assert_both_read([file], converted(file.parent)[1])
    ((_, masks),) = imagerecords.load(file, size=(16, 16), resize="pad", batch_size=1)
    assert (masks.shape, np.unique(masks).tolist()) == ((1, 16, 16, 1), [0, 1, 255])
