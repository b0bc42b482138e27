"""A KerasHub backbone that turns images into vectors. A conversion imports it only in workers."""

import json
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import keras
import keras_hub
import numpy as np
import tensorflow as tf
from numpy.typing import NDArray

from imagerecords.errors import UsageError

_USUAL_SIDE = 224
# DINOv2's presets ask for 518, which takes five times as long, and they are trained at 224 too.
_LARGEST_SIDE = 384
_IMAGENET = {"image_mean": (0.485, 0.456, 0.406), "image_std": (0.229, 0.224, 0.225)}
_VIT = {"image_mean": 0.5, "image_std": 0.5}
_BATCH_ON_CPU, _BATCH_ON_GPU = 8, 64


class Backbone:
    def __init__(self, folder: Path, name: str) -> None:
        gpus = tf.config.list_physical_devices("GPU")
        for gpu in gpus:
            with suppress(RuntimeError):  # It is in use already.
                tf.config.experimental.set_memory_growth(gpu, True)
        self._batch = _BATCH_ON_GPU if gpus else _BATCH_ON_CPU
        with _loading(name):
            config = json.loads((folder / "config.json").read_bytes())
            side, scale, offset = _preprocessing(folder, config)
            self.side = _fixed_side(config) or (side if side <= _LARGEST_SIDE else _USUAL_SIDE)
            images = keras.Input(shape := (self.side, self.side, 3))
            values = keras.layers.Rescaling(scale, offset)(images)
            backbone = keras_hub.models.Backbone.from_preset(str(folder), image_shape=shape)
            inputs = dict.fromkeys(backbone.input, values) if isinstance(backbone.input, dict) else values
            self.model = keras.Model(images, _pool(backbone(inputs), backbone))

    def vectors(self, images: Sequence[NDArray[np.uint8]]) -> NDArray[np.float16]:
        """Returns a vector of length 1 for each RGB square of its side."""
        starts = range(0, len(images), self._batch)
        batches = (np.array(images[start : start + self._batch], np.float32) for start in starts)
        return np.concatenate([self.model.predict_on_batch(batch) for batch in batches], dtype=np.float16)

    def as_function(self) -> Any:
        """Returns a `tf.function` from a batch of one image to its vector."""
        one = tf.TensorSpec((1, self.side, self.side, 3))
        return tf.function(lambda images: self.model(images), input_signature=[one], autograph=False)


def feature_pyramid(folder: Path, name: str, size: tuple[int, int]) -> keras.Model:
    """Returns a model from RGB images of this size to a feature map for each stride, the finest first."""
    with _loading(name):
        _, scale, offset = _preprocessing(folder, json.loads((folder / "config.json").read_bytes()))
        backbone = keras_hub.models.Backbone.from_preset(str(folder), image_shape=(*size, 3))
    if not (maps := getattr(backbone, "pyramid_outputs", None)):
        raise UsageError(
            f"Boxes and masks need a convolutional backbone, such as a ResNet, and {name} is none. "
            "Give another --backbone, or leave it out."
        )
    images, levels = keras.Input((*size, 3)), keras.Model(backbone.input, [maps[key] for key in sorted(maps)])
    return keras.Model(images, levels(keras.layers.Rescaling(scale, offset)(images)))


@contextmanager
def _loading(name: str) -> Iterator[None]:
    try:
        yield
    except Exception as problem:  # KerasHub, safetensors and h5py each raise their own kinds.
        cause = " ".join(str(problem).split()).rstrip(".")
        raise UsageError(
            f"KerasHub cannot load {name} as a backbone for images ({cause:.300}). If its files are "
            "damaged, fetch them again. DINOv2, ViT and timm's ResNets are known to work."
        ) from None


def _preprocessing(folder: Path, config: dict[str, Any]) -> tuple[int, Any, Any]:
    """Returns the side that the model asks for, and the scale and offset of its values."""
    converter = None
    # KerasHub has converters for few of Transformers' models, and those ignore part of their settings.
    if "model_type" not in config:
        with suppress(FileNotFoundError):
            converter = keras_hub.layers.ImageConverter.from_preset(str(folder))
    if converter:
        side = converter.image_size[0] if converter.image_size else _USUAL_SIDE
        return side, 1.0 if converter.scale is None else converter.scale, converter.offset or 0.0
    file = folder / "preprocessor_config.json"
    stated = json.loads(file.read_bytes()) if file.exists() else {}
    settings: dict[str, Any] = {"do_rescale": True, "rescale_factor": 1 / 255, "do_normalize": True}
    settings |= _VIT if config.get("model_type") == "vit" else _IMAGENET
    settings |= {name: value for name, value in stated.items() if value is not None}
    factor = settings["rescale_factor"] if settings["do_rescale"] else 1
    mean, spread = (settings["image_mean"], settings["image_std"]) if settings["do_normalize"] else (0, 1)
    return _USUAL_SIDE, np.divide(factor, spread).tolist(), (-np.divide(mean, spread)).tolist()


def _fixed_side(config: dict[str, Any]) -> int | None:
    """Returns the only side that fits a model's weights, if it learnt a vector for each patch's position."""
    if config.get("model_type") in ("vit", "deit"):
        return int(config["image_size"])
    if config.get("class_name") in ("ViTBackbone", "DeiTBackbone"):
        return int(config["config"]["image_shape"][0])
    return None


def _pool(features: Any, backbone: keras.Model) -> Any:
    """Returns a vector of length 1 from a map of features, or from a transformer's tokens."""
    # A class token sums up the other tokens. Swin has none, and a ViT can be built without one.
    has_class_token = "Swin" not in type(backbone).__name__ and getattr(backbone, "use_class_token", True)
    if len(features.shape) == 3 and has_class_token:
        features = features[:, 0]
    elif len(features.shape) > 2:
        features = keras.ops.mean(features, axis=tuple(range(1, len(features.shape) - 1)))
    # A ResNet's features are all positive, so without this even unrelated images would be alike.
    centred = features - keras.ops.mean(features, axis=1, keepdims=True)
    return keras.layers.UnitNormalization()(centred)
