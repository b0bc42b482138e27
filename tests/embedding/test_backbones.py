"""Backbones are read as their makers mean them, and their exported graphs give Keras' vectors."""

import io
import json
import os
import subprocess
import sys

import keras
import keras_hub
import numpy as np
import pytest
from PIL import Image

from helpers import lay, photo
from imagerecords.embedding import backbone, runtime
from imagerecords.embedding.backbone import Backbone
from imagerecords.embedding.weights import Weights

pytestmark = pytest.mark.slow


def squares(side):
    return [runtime.stretch(Image.open(io.BytesIO(photo(seed))), side) for seed in range(5)]


def load(folder):
    """Loads the backbone as a new process would."""
    return runtime.load_backbone.__wrapped__(Weights.of(str(folder)))


@pytest.fixture(scope="module")
def transformer(tmp_path_factory):
    """A DINOv3, whose input has a name of its own."""
    keras.utils.set_random_seed(0)
    folder = tmp_path_factory.mktemp("transformer")
    keras_hub.models.DINOV3Backbone(32, 1, 32, 2, 32, image_shape=(224, 224, 3)).save_to_preset(str(folder))
    return folder


@pytest.fixture
def own_folder(tmp_path, monkeypatch):
    monkeypatch.setenv("IMAGERECORDS_LOCAL_DIR", str(tmp_path))
    return tmp_path / "graphs"


@pytest.mark.parametrize(
    ("model_type", "stated", "black", "white"),
    [
        ("vit", None, -1, 1),
        ("dinov2", None, -0.485 / 0.229, 0.515 / 0.229),
        ("vit", {"image_mean": [0.25] * 3, "image_std": None}, -0.5, 1.5),
        ("vit", {"do_normalize": False}, 0, 1),
        ("vit", {"do_normalize": False, "do_rescale": False}, 0, 255),
        ("vit", {"rescale_factor": 2 / 255}, -1, 3),
    ],
)
def test_red_is_scaled_as_transformers_would(tmp_path, model_type, stated, black, white):
    lay(tmp_path, {"preprocessor_config.json": json.dumps(stated)} if stated else {})
    _, scale, offset = backbone._preprocessing(tmp_path, {"model_type": model_type})
    assert np.array([0, 255]) * np.ravel(scale)[0] + np.ravel(offset)[0] == pytest.approx([black, white])


def test_a_vit_keeps_the_side_that_its_weights_fit(tmp_path):
    keras_hub.models.ViTBackbone((448, 448, 3), 64, 1, 2, 8, 8).save_to_preset(str(tmp_path))
    assert Backbone(tmp_path, "large").vectors(squares(448)).shape == (5, 8)


@pytest.mark.parametrize(("name", "sign"), [("ViTBackbone", 1), ("SwinTransformerBackbone", -1)])
def test_tokens_are_pooled_where_none_is_a_class_token(name, sign):
    tokens = np.array([[[1, 0], [0, 3]]], np.float32)
    vector = backbone._pool(tokens, type(name, (), {})())
    assert np.sign(vector).tolist() == [[sign, -sign]]


def test_a_transformer_runs_in_int8_and_no_vector_depends_on_its_batch(transformer, own_folder):
    exported, images = load(transformer), squares(224)
    together = exported.vectors(images)
    assert b"MatMulInteger" in next(own_folder.glob("*.graph")).read_bytes()
    assert np.array_equal(together[3:4], exported.vectors(images[3:4]))
    assert (together * Backbone(transformer, "").vectors(images)).sum(axis=1).min() > 0.98


def test_a_graph_is_exported_once_and_again_if_it_is_damaged(tiny_backbone, own_folder):
    expected = load(tiny_backbone).vectors(squares(32))
    (file,) = own_folder.glob("*.graph")
    file.write_bytes(file.read_bytes()[:-5000] + bytes(5000))
    assert np.array_equal(load(tiny_backbone).vectors(squares(32)), expected)

    code = f"""import os, sys
from imagerecords.embedding import runtime, weights
runtime._GPU_DEVICES = ()
assert runtime.load_backbone(weights.Weights.of({str(tiny_backbone)!r})).side == 32
assert "tensorflow" not in sys.modules and os.environ["ORT_DISABLE_TELEMETRY"] == "1"
"""
    environment = {name: value for name, value in os.environ.items() if name != "ORT_DISABLE_TELEMETRY"}
    subprocess.run([sys.executable, "-c", code], env=environment, check=True)


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("_has_gpu", lambda: True),
        ("export_onnx", lambda _: b"no graph"),
        ("_LEAST_COSINE", 2),
        ("default_memory", lambda: 1 << 20),
    ],
    ids=["a GPU", "no export", "other vectors", "little memory"],
)
def test_keras_runs_what_onnx_runtime_should_not(tiny_backbone, own_folder, monkeypatch, name, value):
    monkeypatch.setattr(runtime, name, value)
    assert isinstance(load(tiny_backbone), Backbone) and not list(own_folder.glob("*.graph"))
