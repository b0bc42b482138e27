"""An exported model sees a source file as training saw it. Needs TensorFlow, but not TFX."""

import subprocess
import sys
from types import SimpleNamespace

import keras
import numpy as np
import pytest
import tensorflow as tf
from PIL import Image

import imagerecords
from helpers import card, difference, encode, lay
from imagerecords.dataset import manifest
from imagerecords.serving import ImagePreparer
from imagerecords.training.export import export_model

pytestmark = pytest.mark.slow

SIZE = (6, 8)


def turned(orientation, endian=">"):
    tags = Image.Exif()
    tags.endian = endian
    tags[0x010F], tags[0x0112] = "A maker", orientation
    return encode(card(), "JPEG", exif=tags, quality=98, subsampling=0)


def transparent():
    image = card().convert("RGBA")
    image.paste((0, 255, 0, 0), (0, 0, 30, 40))
    image.paste((255, 0, 0, 128), (30, 0, 60, 10))
    return image


FILES = {
    **{f"turned{n}.jpg": turned(n, "<>"[n % 2]) for n in range(1, 9)},
    "grey.jpg": encode(card().convert("L"), "JPEG"),
    "transparent.png": encode(transparent(), "PNG"),
    "palette.png": encode(transparent().quantize(), "PNG"),
    "grey.png": encode(card().convert("L"), "PNG"),
    "grey_alpha.png": encode(transparent().convert("LA"), "PNG"),
    "deep.png": encode(Image.fromarray(np.asarray(card().convert("L"), np.uint16) * 257), "PNG"),
}
FOR_THE_CLIENT = {"a.tiff": encode(card(), "TIFF"), "cmyk.jpg": encode(card().convert("CMYK"), "JPEG")}


@pytest.fixture(
    scope="module",
    params=[
        ({}, {"resize": "crop"}),
        ({"size": "24x24", "resize": "pad", "background": "#204080", "encoding": "png"}, {"resize": "pad"}),
        ({"size": "20x20", "resize": "shorter", "channels": 1, "encoding": "raw", "dtype": "uint16"}, {}),
        ({"size": "20x30", "resize": "crop", "filter": "bicubic", "channels": 4}, {"filter": "lanczos"}),
    ],
    ids=["as-is", "pad", "raw-grey", "rgba"],
)
def mirror(request, tmp_path_factory):
    """A model whose scores are the pixels that it was given, with the reader's pixels for each file."""
    conversion, reading = request.param
    home = tmp_path_factory.mktemp("mirror")
    shape = (*SIZE, conversion.get("channels", 3))
    files = FILES | FOR_THE_CLIENT
    classes = [*files, *(f"spare{n}" for n in range(np.prod(shape) - len(files)))]
    lay(
        home,
        {f"in/train/{name}/{name}": data for name, data in files.items()} | {"c.txt": "\n".join(classes)},
    )
    imagerecords.convert(home / "in", home / "out", classes=home / "c.txt", workers=1, **conversion)
    fn_args = SimpleNamespace(train_files=[f"{home}/out/Split-train/*"], serving_model_dir=f"{home}/model")
    model = keras.Sequential([keras.Input(shape), keras.layers.Flatten()])
    export_model(model, fn_args, value_range=(-100, 155), **reading)
    read = imagerecords.input_fn(fn_args.train_files, size=SIZE, value_range=(-100, 155), epochs=1, **reading)
    return SimpleNamespace(
        home=home,
        classes=classes,
        model=tf.saved_model.load(fn_args.serving_model_dir),
        seen={classes[label]: image.ravel() for image, label in read.as_numpy_iterator()},
    )


def ask(mirror, files):
    return mirror.model.signatures["serving_default"](images=tf.constant(list(files)))


def test_the_graph_prepares_files_as_training_did(mirror):
    for name, pixels in zip(FILES, ask(mirror, FILES.values())["scores"], strict=True):
        assert difference(pixels, mirror.seen[name]) < 2, name


def test_prepared_files_give_the_very_pixels_of_training(mirror):
    files = FILES | FOR_THE_CLIENT
    answer = ask(mirror, map(ImagePreparer(mirror.home / "model"), files.values()))
    for name, pixels in zip(files, answer["scores"], strict=True):
        assert difference(pixels, mirror.seen[name]) < 0.5, name
    assert [name.decode() for name in answer["classes"][0].numpy()] == mirror.classes


def test_records_give_the_very_pixels_of_training(mirror):
    records = list(tf.data.TFRecordDataset(tf.io.gfile.glob(f"{mirror.home}/out/Split-train/*")))
    answer = mirror.model.signatures["from_examples"](examples=tf.stack(records))
    for record, pixels in zip(records, answer["scores"], strict=True):
        name = tf.train.Example.FromString(record.numpy()).features.feature["image/class/text"]
        assert difference(pixels, mirror.seen[name.bytes_list.value[0].decode()]) < 0.01


def test_other_formats_and_broken_files_get_plain_errors(mirror):
    with pytest.raises(tf.errors.InvalidArgumentError, match="ImagePreparer converts"):
        ask(mirror, [FOR_THE_CLIENT["a.tiff"]])
    with pytest.raises(imagerecords.DataError, match="cannot be used"):
        ImagePreparer(mirror.home / "model")(FILES["grey.png"][:80])
    with pytest.raises(imagerecords.UsageError, match="numbered folder"):
        ImagePreparer(mirror.home)


def test_an_early_model_gets_the_defaults_of_its_day(tmp_path, monkeypatch):
    monkeypatch.setitem(manifest.EARLY_DEFAULTS, "encoding", "png")
    lay(tmp_path, {"assets.extra/imagerecords.json": '{"class_names": ["a", "b"], "options": {}}'})
    assert ImagePreparer(tmp_path)(FILES["grey.jpg"]).startswith(b"\x89PNG")


def test_the_client_helper_loads_no_tensorflow():
    code = "import sys, imagerecords.serving; assert 'tensorflow' not in sys.modules"
    subprocess.run([sys.executable, "-c", code], check=True)
