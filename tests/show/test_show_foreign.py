"""`show` on records that other people's scripts wrote. The printed code runs in real TensorFlow."""

import re
import shlex
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import tensorflow as tf
from PIL import Image

from helpers import card, encode, lay, photo
from showing import assert_both_read, run, show, shown, viewed, write

pytestmark = pytest.mark.slow

PAIRS = [(viewed(photo(n)), n) for n in range(6)]


def photos(labels):
    return [{"image": photo(label), "label": label} for label in labels]


def first_guess(*args):
    return shlex.split(re.search(r"likeliest first:\n(.*)", show(*args))[1])


def test_recipe_1_jpegs_with_one_hot_floats():
    rows = np.eye(40, dtype=np.float32)
    write("a.tfrec", [{"image": photo(n), "label": rows[n].tolist()} for n in (3, 39)])
    assert_both_read(["a.tfrec"], [(viewed(photo(n)), rows[n]) for n in (3, 39)])
    text = show("a.tfrec")
    assert re.search(r"label +float +40 values +the label", text)
    assert re.search(r"image +JPEG 40×32, [\d.]+ (B|KiB)\n +label +40 values: 1 at 39, else 0", text)


@pytest.mark.parametrize("size", [(64, 64), (178, 218)])
def test_recipe_2_raw_pixels_without_a_shape(size):
    pixels = [viewed(photo(n, size)) for n in range(3)]
    write("a", [{"img_raw": each.tobytes(), "label": 1} for each in pixels])

    found = shown("a")
    assert (found["num_examples"], found["load"]) == (3, None)
    assert [each["img_raw"] for each in run(found["tensorflow"])] == [each.tobytes() for each in pixels]
    assert "Give --shape and --dtype" in show("a", "--grid", "a.png", status=2)
    assert not Path("a.png").exists()
    assert_both_read(["a", *first_guess("a")], [(each, 1) for each in pixels])


def test_recipe_3_the_usual_keys_with_images_that_are_not_square():
    files = [encode(card(60, 40), "JPEG"), encode(card(20, 50).convert("L"), "JPEG")]
    rows = [
        {"image/encoded": data, "image/format": b"jpg", "image/class/label": 7}
        | dict(zip(("image/height", "image/width"), viewed(data).shape, strict=False))
        for data in files
    ]
    assert_both_read([write("a", rows)], [(viewed(data), 7) for data in files])


def test_recipe_4_arrays_whose_dtype_is_stored_nowhere():
    arrays = np.random.default_rng(0).random((3, 28, 28, 3))
    write(
        "a",
        [{"image_raw": each.tobytes(), "label": 0, "height": 28, "width": 28, "depth": 3} for each in arrays],
    )
    assert first_guess("a") == ["--dtype", "float64"]
    assert_both_read(["a", "--dtype", "float64"], [(each, 0) for each in arrays])
    assert "fits a type of 64 bits. Check --shape and --dtype." in show("a", "--dtype", "float32", status=2)


@pytest.mark.parametrize("compression", ["GZIP", "ZLIB"])
def test_recipe_5_compressed_faces_as_files_and_as_floats(compression):
    floats = viewed(photo(0, (224, 224))).astype(np.float32)
    write("a", [{"train/image": photo(1), "train/label": 1}], compression)
    write("b", [{"train/image": floats.tobytes(), "train/label": 1}], compression)
    assert assert_both_read(["a"], PAIRS[1:2])["splits"][0]["compressions"] == [compression.lower()]
    assert_both_read(["b", *first_guess("b")], [(floats, 1)])


def test_raw_pixels_of_several_sizes():
    pixels = [viewed(photo(0, size)) for size in ((30, 20), (16, 24))]
    write("a", [{"x": each.tobytes(), "height": len(each), "width": each.shape[1]} for each in pixels])
    assert_both_read(["a", *first_guess("a")], pixels)


@pytest.mark.parametrize("format", ["PNG", "GIF", "BMP"])
def test_other_files_that_tensorflow_decodes(format):
    write("a", [{"image": encode(card(), format), "label": [0, 1, 1]}])
    assert_both_read(["a"], [(np.asarray(card()), np.float32([0, 1, 1]))])


def test_model_garden_shards():
    for n in range(6):
        boxes = {"image/object/bbox/xmin": [0.5] * n, "image/object/bbox/label": [n] * n} if n else {}
        row = {"image/encoded": photo(n), "image/class/label": n, "image/class/synset": b"n01", **boxes}
        write(f"set/train-{n:05}-of-00005" if n < 5 else "set/validation-00000-of-00001", [row])

    found = assert_both_read(["set"], PAIRS[:5])
    assert [(each["name"], each["num_examples"]) for each in found["splits"]] == [("train", 5), ("eval", 1)]
    assert 'glob("set/train-*-of-00005")' in found["tensorflow"]
    assert_both_read(["set", "--split", "val"], PAIRS[5:])
    assert_both_read(["set/*"], PAIRS[:5])
    assert_both_read(sorted(Path("set").iterdir()), PAIRS[:5])
    assert_both_read(sorted(Path("set").iterdir())[:4], PAIRS[:4])
    assert "has no split 'test'" in show("set", "--split", "test", status=2)


def test_a_tfds_folder_with_two_labels_and_a_mask():
    more = {"coarse_label": 9, "id": b"train_1", "segmentation_mask": encode(card(400, 400), "PNG")}
    write("set/pets-train.tfrecord-00000-of-00001", [row | more for row in photos([0, 1])])
    lay("set", {"dataset_info.json": "{}", "label.labels.txt": "cat\ndog\n"})
    found = shown("set")
    assert "'image', 'segmentation_mask' could each hold the image. Name it with --key" in found["notes"][0]
    assert found["load"] is None
    assert_both_read(["set", "--key", "image=image,label=label"], PAIRS[:2])
    coarse = [(pixels, 9) for pixels, _ in PAIRS[:2]]
    assert_both_read(["set", "--key", "image=image,label=coarse_label"], coarse)


def test_detection_records_whose_first_have_one_box_each():
    counts = [1] * 64 + [3, 0]
    boxes = [{"image/object/bbox/xmin": [0.25] * n, "image/object/class/label": [4] * n} for n in counts]
    write("a", [{"image/encoded": photo(0)} | {key: v for key, v in each.items() if v} for each in boxes])
    expected = [
        {"image": PAIRS[0][0]}
        | {"image/object/bbox/xmin": np.full(n, 0.25, np.float32), "image/object/class/label": np.full(n, 4)}
        for n in counts
    ]
    assert_both_read(["a"], expected)


def test_lists_of_class_ids():
    write("a", [{"image": photo(0), "labels": [0, 2]}, {"image": photo(1), "labels": [1]}])
    assert "--num-classes" in shown("a")["notes"][0]
    assert_both_read(["a"], [{"image": PAIRS[n][0], "labels": ids} for n, ids in enumerate([[0, 2], [1]])])
    rows = np.float32([[1, 0, 1], [0, 1, 0]])
    assert_both_read(["a", "--num-classes", 3], [(PAIRS[n][0], rows[n]) for n in range(2)])


def test_files_of_mixed_compressions():
    for n, compression in enumerate(["", "GZIP", "ZLIB"]):
        write(f"set/{n}.tfrecord", photos([n]), compression)
    Path("set/3.tfrecord").touch()
    assert_both_read(["set"], PAIRS[:3])


def test_records_without_images():
    write("a", [{"text": b"two\nlines", "ids": [1, 2], "score": float("nan")}, {"text": b"one", "ids": [3]}])
    found = shown("a")
    assert found["samples"][0]["features"] == {"ids": [1, 2], "score": ["nan"], "text": ["two\nlines"]}
    assert found["load"] is None
    assert [(row["text"], list(row["ids"]), len(row["score"])) for row in run(found["tensorflow"])] == [
        (b"two\nlines", [1, 2], 1),
        (b"one", [3], 0),
    ]
    assert re.search(r"ids +int64 +1 to 2 values\n +score +float +1 value +in 1 of them", show("a"))
    assert "no images" in show("a", "--grid", "a.png", status=2)


def test_records_that_are_no_examples():
    records = [photo(0), b"a line of text", b"", b"\xff\x00"]
    found = shown(write("a", records))
    assert (found["num_examples"], found["keys"], run(found["tensorflow"])) == (4, [], records)
    assert re.search(r"(?s)JPEG 40×32.*'a line of text'.*not tf.train.Examples", show("a"))


def test_what_load_cannot_read_is_still_shown():
    sequence = tf.train.SequenceExample()
    sequence.context.feature["id"].int64_list.value.append(4)
    sequence.feature_lists.feature_list["frames"].feature.add().bytes_list.value.append(photo(0))
    cases = {
        "not the lists 'frames'": [sequence.SerializeToString()],
        "holds WEBP files": [{"id": 4, "image": encode(card(), "WEBP")}],
        "'x' has several types": [{"id": 4, "x": 1}, {"id": 4, "x": b"one"}],
        "Only some values": [{"id": 4, "image": photo(0)}, {"id": 4, "image": b"\xff\x00"}],
    }
    for note, rows in cases.items():
        found = shown(write("a", rows))
        assert note in found["notes"][0]
        assert (found["load"], run(found["tensorflow"])[0]["id"]) == (None, 4)


@pytest.mark.parametrize("text", ['it\'s "so" \\ {0} %s', "a\nimport os\x1b[2J\x9b\u202e", "[a-z]*? é"])
def test_keys_and_paths_stay_text(text):
    for n in range(4):
        write(
            Path(text, f"{text}{n}.tfrecord"), [{text: photo(n), f"{text}/label": n, "note": text.encode()}]
        )
    image = ["--key", f"image={text}"]  # A note that is not printable could be the image too.
    assert_both_read([text, *image], PAIRS[:4])
    files = sorted(Path(text).iterdir())
    extras = [{"image": each, f"{text}/label": n, "note": text.encode()} for each, n in PAIRS[:4]]
    assert_both_read([*files, *image, "--key", "label=none"], extras)

    files[0].write_bytes(files[0].read_bytes()[:-1])
    for printed in (
        show(text, *image, "--grid", f"{text}.png", status=1),
        show(text, *image, "--json", status=1),
    ):
        assert all(line.isprintable() and not line.startswith("import os") for line in printed.split("\n"))


@pytest.mark.parametrize(
    ("args", "message"),
    [
        (["--key", "image=picture"], "no key 'picture'.*Give one of them as --key image=KEY"),
        (["--key", "image=shape=1"], "no key 'shape=1'"),
        (["--key", "colour=red"], "the roles are image, label"),
        (["--shape", "64x64"], "such as 64x64x3"),
        (["--dtype", "str"], "--dtype cannot be 'str'"),
        (["--dtype", "float32"], "Leave --dtype and --shape out"),
        (["--grid", "a"], "ends in .png"),
        (["b"], "There is no folder or file"),
    ],
)
def test_a_wrong_call_is_answered_with_flags(args, message):
    assert re.search(message, show(write("a", photos([0])), *args, status=2))


def test_the_grid_has_each_image_and_a_caption_below_it():
    colours = [(250, 0, 0), (0, 0, 250)]
    rows = [{"image": encode(Image.new("RGB", (28, 28), each), "PNG"), "label": 8} for each in colours]
    write("a", [*rows, {"image": photo(0)[:200], "label": 1}])
    show("a", "--grid", "new/a.png")
    sheet = np.asarray(Image.open("new/a.png"))
    assert [tuple(sheet[100, 110 + 208 * n]) for n in range(2)] == colours
    labels = [sheet[210:230, 12 + 208 * n :][:, :196] for n in range(3)]
    assert labels[0].min() < 100
    assert np.array_equal(labels[0], labels[1])
    assert not np.array_equal(labels[0], labels[2])


def test_a_photo_fills_its_place_and_names_in_any_script_can_be_told_apart():
    red = encode(Image.new("RGB", (500, 500), "red"), "JPEG")
    write("a", [{"image": red, "image/class/text": name.encode()} for name in "猫犬"])
    show("a", "--grid", "a.png")
    sheet = np.asarray(Image.open("a.png"))
    assert (sheet[12:208, 12:208, 1] < 5).all()
    assert not np.array_equal(sheet[210:230, 12:208], sheet[210:230, 220:416])


@pytest.mark.slow
def test_neither_show_nor_its_help_imports_more_than_it_needs():
    code = """if True:
        import sys
        from imagerecords.cli import main
        main(["show", "--help"], standalone_mode=False)
        assert not {"numpy", "pyarrow"} & set(sys.modules)
        main(["show", "a", "--grid", "a.png"], standalone_mode=False)
        assert "tensorflow" not in sys.modules
    """
    write("a", photos([0]), "GZIP")
    subprocess.run([sys.executable, "-c", code], check=True, capture_output=True)
    assert Path("a.png").exists()


@pytest.mark.parametrize("axes", [(0, 1, 2), (2, 0, 1)], ids=["last", "first"])
def test_a_shape_feature_gives_the_sides_and_their_order(axes):
    pictures = [np.asarray(card(*size)) for size in ((24, 16), (12, 20))]
    stored = [each.transpose(axes) for each in pictures]
    write("a", [{"shape": list(each.shape), "data": each.tobytes()} for each in stored])

    assert ("3x16x24, with the channels first" in show("a")) == bool(axes[0])
    assert first_guess("a") == ["--dtype", "uint8"]
    assert_both_read(["a", "--dtype", "uint8"], pictures)
    show("a", "--dtype", "uint8", "--grid", "grid.png")
    assert Image.open("grid.png").getpixel((60, 80)) == (190, 30, 50)


@pytest.mark.parametrize(("format", "channels"), [("JPEG", 4), ("GIF", 1), ("BMP", 1)])
def test_the_code_gives_channels_that_the_decoder_refuses(format, channels):
    write("a", [{"image": encode(Image.new("RGB", (6, 4), (128, 128, 128)), format)}])
    expected = np.full((4, 6, channels), [128, 128, 128, 255][:channels], np.uint8)
    assert_both_read(["a", "--shape", f"_x_x{channels}"], [expected])
