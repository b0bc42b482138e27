"""An exported model sees a source file as training saw it. Needs TensorFlow, but not TFX."""

import json
import subprocess
import sys
from types import SimpleNamespace

import keras
import numpy as np
import pytest
import tensorflow as tf
from PIL import Image

import imagerecords
from helpers import card, cli, difference, encode, lay, photo
from imagerecords.dataset import manifest
from imagerecords.dataset.manifest import ImageInfo
from imagerecords.embedding.runtime import open_session
from imagerecords.images.prepare import prepare
from imagerecords.options.image import ImageOptions
from imagerecords.reader.options import ReadOptions
from imagerecords.serving import ImagePreparer
from imagerecords.training import preparation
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

    def read(**more):
        options = {"size": SIZE, "value_range": (-100, 155), "epochs": 1, **reading, **more}
        batches = imagerecords.input_fn(fn_args.train_files, **options)
        return {classes[label]: image.ravel() for image, label in batches.as_numpy_iterator()}

    return SimpleNamespace(
        home=home,
        classes=classes,
        model=tf.saved_model.load(fn_args.serving_model_dir),
        seen=read(),
        seen_by_graph=read(graph_only=True),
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
        name = name.bytes_list.value[0].decode()
        assert difference(pixels, mirror.seen_by_graph[name]) < 0.01
        assert np.abs(pixels - mirror.seen[name]).max() < 1.01  # The two resizers round a tie differently.


@pytest.fixture(scope="module")
def small_model(tmp_path_factory):
    """A model of a set that was converted with --size, and the folder of that set's files."""
    home = tmp_path_factory.mktemp("small")
    lay(
        home / "in",
        {f"{pet}/{n}.jpg": photo((pet, n), (900, 700)) for pet in ("cat", "dog") for n in range(3)},
    )
    imagerecords.convert(home / "in", home / "out", size="128x160", split="train=1", workers=1)
    keras.utils.set_random_seed(0)
    layers = [keras.layers.Conv2D(4, 5, 4), keras.layers.Flatten(), keras.layers.Dense(2)]
    model = keras.Sequential([keras.Input((128, 160, 3)), *layers])
    fn_args = SimpleNamespace(
        train_files=[f"{home}/out/Split-train/*"], serving_model_dir=str(home / "models/1")
    )
    export_model(model, fn_args, value_range=(-1, 1), from_logits=True)
    return home


def test_pixels_get_the_scores_of_their_records(small_model):
    pixels = np.array([image for image, _ in imagerecords.records(small_model / "out", "train")])
    records = next(iter(tf.data.TFRecordDataset([*map(str, small_model.glob("out/Split-train/*"))]).batch(6)))
    signatures = tf.saved_model.load(small_model / "models/1").signatures
    answer = signatures["from_pixels"](pixels=pixels)
    assert sorted(answer) == ["score", "scores"]
    assert np.allclose(answer["scores"], signatures["from_examples"](examples=records)["scores"], atol=1e-5)


@pytest.mark.parametrize("to", ["onnx", "litert"])
def test_a_converted_model_gives_the_same_scores(small_model, tmp_path, to):
    done = cli("export", small_model / "models", "--to", to, "--into", tmp_path / "out")
    assert (done.returncode, done.stderr) == (0, "")
    pixels = imagerecords.records(small_model / "out", "train")[0][0][None]
    expected = tf.saved_model.load(small_model / "models/1").signatures["from_pixels"](pixels=pixels)[
        "scores"
    ]
    if to == "onnx":
        (scores,) = open_session((tmp_path / "out/model.onnx").read_bytes()).run(
            ["scores"], {"pixels": pixels}
        )
    else:
        scores = tf.lite.Interpreter(str(tmp_path / "out/model.tflite")).get_signature_runner()(
            pixels=pixels
        )["scores"]
    assert (
        np.allclose(scores, expected, atol=1e-4)
        and (tmp_path / "out/classes.txt").read_text() == "cat\ndog\n"
    )
    (step,) = json.loads((tmp_path / "out/model.json").read_text())["preparation"]["resize"]
    assert (step["size"], step["resize"]) == ([128, 160], "stretch")


@pytest.mark.parametrize("resize", ["stretch", "crop", "pad"])
def test_the_graph_resizes_a_large_photo_as_the_conversion_did(resize):
    options = ImageOptions(size=(128, 160), resize=resize, encoding="png")
    image = ImageInfo(
        encoding="png", height=None, width=None, channels=3, dtype="uint8", value_range=[0, 255], alpha=False
    )
    file, data = photo(1, (900, 700)), SimpleNamespace(options=options, image=image)
    served = preparation.from_file(tf.constant(file), data, ReadOptions(size=options.size))
    assert np.mean(served != tf.io.decode_png(prepare(file, options).data)) < 0.02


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
