"""Runs each recipe as docs/recipes.md prints it, and reads the result in plain TensorFlow."""

from pathlib import Path

import numpy as np
import pytest
import tensorflow as tf
from PIL import Image

from helpers import card, difference, encode, lay, photo
from manual.pages import examples, headings
from manual.session import Session
from showing import write

pytestmark = pytest.mark.slow

RECIPES = headings("recipes.md")[1:]
BYTES, INTEGER = tf.io.FixedLenFeature([], tf.string), tf.io.FixedLenFeature([], tf.int64)


@pytest.fixture(autouse=True)
def in_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def follow(recipe, old_rows, compression="", **variables):
    """Gives the first element of each reader of the recipe. `old_rows` are what the script had written."""
    write("old.tfrecord", old_rows, compression)
    Session(variables).follow(examples("recipes.md", RECIPES[recipe - 1]))
    readers = [name for name in ("new", "old", "kept") if name in variables]
    return {name: next(variables[name].as_numpy_iterator()) for name in readers}


def test_every_recipe_is_followed():
    assert len(RECIPES) == 5
    assert {example.heading for example in examples("recipes.md")} == set(RECIPES)


def read(features, split="*", compression="", folder="out"):
    shards = sorted(map(str, Path(folder).glob(f"Split-{split}/*")))
    return tf.data.TFRecordDataset(shards, compression).map(lambda r: tf.io.parse_single_example(r, features))


def test_class_folders_to_resized_jpegs_with_one_hot_labels():
    colours = {f"{n:02}": (6 * n, 250 - 6 * n, 40) for n in range(40)}
    lay(
        "photos",
        {
            f"{name}/{n}.png": encode(Image.new("RGB", (30 + n, 20), colour), "PNG")
            for name, colour in colours.items()
            for n in range(3)
        },
    )
    first = follow(1, [{"image": encode(card(224, 224), "JPEG"), "label": [1.0] + [0.0] * 39}])
    assert [each.shape for each in first["new"]] == [(32, 224, 224, 3), (32, 40)]
    assert [each.shape for each in first["kept"]] == [(224, 224, 3), (40,)]
    assert difference(first["old"][0][0] * 255, card(224, 224)) < 3
    features = {"image": BYTES, "label": tf.io.FixedLenFeature([40], tf.float32)}
    train, held_out = (list(read(features, split).as_numpy_iterator()) for split in ("train", "eval"))
    assert len(train) + len(held_out) == 120
    assert 12 <= len(held_out) <= 36
    for record in train + held_out:
        assert sorted(record["label"]) == [0] * 39 + [1]
        assert tf.io.is_jpeg(record["image"])
        expected = np.full((224, 224, 3), colours[f"{record['label'].argmax():02}"])
        assert difference(tf.io.decode_jpeg(record["image"]), expected) < 3
    first_picture = Image.open("preview.png").getpixel((100, 100))
    assert difference(first_picture, colours[f"{train[0]['label'].argmax():02}"]) < 3


def test_class_folders_to_raw_pixels():
    pictures = {"Cat": card(90, 70), "dog": card(64, 64).rotate(180)}
    files = {f"{name}/IMG 1.BMP": encode(picture, "BMP") for name, picture in pictures.items()}
    lay("photos", files | {"Cat/Thumbs.db": b"\xd0\xcf", "desktop.ini": "[.ShellClassInfo]"})
    first = follow(2, [{"img_raw": card(64, 64).tobytes(), "label": 1}])
    assert (first["new"][0].shape[1:], first["kept"][0].shape) == ((64, 64, 3), (64, 64, 3))
    assert difference(first["old"][0][0], card(64, 64)) == 0
    records = read({"img_raw": BYTES, "label": INTEGER})
    batch = next(records.shuffle(2, seed=0).batch(2).repeat().as_numpy_iterator())
    images = tf.reshape(tf.io.decode_raw(batch["img_raw"], tf.uint8), (2, 64, 64, 3))
    assert sorted(batch["label"]) == [0, 1]
    for image, label in zip(images, batch["label"], strict=True):
        assert difference(image, pictures[("Cat", "dog")[label]].resize((64, 64), Image.BILINEAR)) < 2


def test_a_dict_of_labels_and_any_colour_mode_to_jpegs():
    clear = card().convert("RGBA")
    clear.paste((0, 0, 0, 0), (0, 0, 30, 20))
    on_white = card()
    on_white.paste("white", (0, 0, 30, 20))
    cases = {
        "clear.png": (encode(clear, "PNG"), on_white),
        "ink.jpg": (encode(card(40, 80).convert("CMYK"), "JPEG", quality=95), card(40, 80)),
        "palette.gif": (encode(card(), "GIF"), card()),
        "grey.png": (encode(card().convert("L"), "PNG"), card().convert("L").convert("RGB")),
    }
    lay("photos", {name: data for name, (data, _) in cases.items()})
    old = {"image/encoded": photo(0), "image/format": b"jpg", "image/class/label": 1}
    sizes = {"image/height": 32, "image/width": 40}
    first = follow(3, [old | sizes], labels={name: number for number, name in enumerate(cases)})
    assert first["new"][0].shape[1:] == first["old"][0].shape[1:] == (224, 224, 3)
    numbers = dict.fromkeys(["image/class/label", "image/height", "image/width"], INTEGER)
    records = list(read({"image/encoded": BYTES, "image/format": BYTES, **numbers}).as_numpy_iterator())
    records.sort(key=lambda record: record["image/class/label"])
    assert [record["image/class/label"] for record in records] == [0, 1, 2, 3]
    for record, (_, seen) in zip(records, cases.values(), strict=True):
        assert (record["image/format"], bool(tf.io.is_jpeg(record["image/encoded"]))) == (b"jpeg", True)
        assert (record["image/width"], record["image/height"]) == seen.size
        assert difference(tf.io.decode_jpeg(record["image/encoded"], channels=3), seen) < 4
    assert sorted(path.name for path in Path("photos").iterdir()) == sorted(cases)


def test_float64_arrays():
    images = np.random.default_rng(0).normal(size=(10, 28, 28, 3))
    old = {"image_raw": images[3].tobytes(), "height": 28, "width": 28, "depth": 3, "label": 3}
    first = follow(4, [old], images=images, labels=np.arange(10))
    for pixels, label in first.values():
        np.testing.assert_array_equal(pixels, images[label], strict=True)
    numbers = dict.fromkeys(["height", "width", "depth", "label"], INTEGER)
    records = list(read({"image_raw": BYTES, "image/dtype": BYTES, **numbers}).as_numpy_iterator())
    assert sorted(record["label"] for record in records) == list(range(10))
    for record in records:
        values = tf.io.decode_raw(record["image_raw"], tf.as_dtype(record["image/dtype"].decode()))
        image = tf.reshape(values, [record["height"], record["width"], record["depth"]])
        np.testing.assert_array_equal(image.numpy(), images[record["label"]], strict=True)


@pytest.fixture
def faces():
    """Laid out as CelebA is. The first face is the one that does not smile."""
    files = {"000001.jpg": encode(card(178, 218), "JPEG", quality=95), "000002.jpg": photo(2, (178, 218))}
    attributes = "2\nMale Smiling Young \n000001.jpg  1 -1  1\n000002.jpg -1  1  1\n"
    lay("celeba", {f"img_align_celeba/{name}": data for name, data in files.items()})
    lay("celeba", {"list_attr_celeba.txt": attributes})
    return files


def read_faces(folder, compression):
    records = read({"train/image": BYTES, "train/label": INTEGER}, compression=compression, folder=folder)
    return {record["train/label"]: record["train/image"] for record in records.as_numpy_iterator()}


def test_celeba_as_original_bytes_and_as_float_pixels(faces):
    first = follow(5, [{"train/image": faces["000001.jpg"], "train/label": 0}], "GZIP")
    assert first["new"][0].shape[1:] == first["old"][0].shape[1:] == (224, 224, 3)
    assert read_faces("out", "GZIP") == dict(enumerate(faces.values()))
    found = read_faces("floats", "ZLIB")
    for label, name in enumerate(faces):
        expected = Image.open(f"celeba/img_align_celeba/{name}").resize((224, 224), Image.BICUBIC)
        assert (
            difference(tf.reshape(tf.io.decode_raw(found[label], tf.float32), (224, 224, 3)), expected) < 1.5
        )
