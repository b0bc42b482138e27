"""A KerasHub backbone that turns images into vectors. A conversion imports it only in workers."""

import json
from collections.abc import Sequence
from contextlib import suppress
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
_BATCH_ON_CPU, _BATCH_ON_GPU = 8, 64


class Backbone:
    def __init__(self, folder: Path, name: str) -> None:
        gpus = tf.config.list_physical_devices("GPU")
        for gpu in gpus:
            with suppress(RuntimeError):  # It is in use already.
                tf.config.experimental.set_memory_growth(gpu, True)
        self._batch = _BATCH_ON_GPU if gpus else _BATCH_ON_CPU
        try:
            self.side, scale, offset = _preprocessing(folder)
            self.model = _build_model(folder, self.side, scale, offset)
        except Exception as problem:  # KerasHub, safetensors and h5py each raise their own kinds.
            cause = " ".join(str(problem).split()).rstrip(".")
            raise UsageError(
                f"KerasHub cannot load {name} as a backbone for images ({cause:.300}). If its files are "
                "damaged, fetch them again. DINOv2, ViT and timm's ResNets are known to work."
            ) from None

    def vectors(self, images: Sequence[NDArray[np.uint8]]) -> NDArray[np.float16]:
        """Returns a vector of length 1 for each RGB square of its side."""
        starts = range(0, len(images), self._batch)
        batches = (np.array(images[start : start + self._batch], np.float32) for start in starts)
        return np.concatenate([self.model.predict_on_batch(batch) for batch in batches], dtype=np.float16)


def _preprocessing(folder: Path) -> tuple[int, Any, Any]:
    """Returns the side that the model takes, and the scale and offset of its values."""
    converter = None
    with suppress(FileNotFoundError):
        converter = keras_hub.layers.ImageConverter.from_preset(str(folder))
    if converter:
        side = converter.image_size[0] if converter.image_size else _USUAL_SIDE
        scale = 1.0 if converter.scale is None else converter.scale
        return side if side <= _LARGEST_SIDE else _USUAL_SIDE, scale, converter.offset or 0.0
    # KerasHub has no converter for Transformers' DINOv2.
    file = folder / "preprocessor_config.json"
    stated = _IMAGENET | (json.loads(file.read_bytes()) if file.exists() else {})
    mean, spread = np.array(stated["image_mean"]), np.array(stated["image_std"])
    return _USUAL_SIDE, (1 / (255 * spread)).tolist(), (-mean / spread).tolist()


def _build_model(folder: Path, side: int, scale: Any, offset: Any) -> keras.Model:
    backbone = keras_hub.models.Backbone.from_preset(str(folder), image_shape=(side, side, 3))
    images = keras.Input((side, side, 3))
    values = keras.layers.Rescaling(scale, offset)(images)
    features = backbone({"images": values} if isinstance(backbone.input, dict) else values)
    # A convolutional network gives a map of features, and a transformer's first token sums up the rest.
    if len(features.shape) == 4:
        features = keras.layers.GlobalAveragePooling2D()(features)
    features = features[:, 0] if len(features.shape) == 3 else features
    # A ResNet's features are all positive, so without this even unrelated images would be alike.
    centred = features - keras.ops.mean(features, axis=1, keepdims=True)
    return keras.Model(images, keras.layers.UnitNormalization()(centred))
