"""`--pretrained`: for whole images, a linear head on a frozen backbone, fitted to cached vectors."""

import math
from functools import partial
from typing import Any

import keras
import numpy as np
from numpy.typing import NDArray

from imagerecords.dataset.manifest import ImageInfo
from imagerecords.embedding.backbone import Backbone
from imagerecords.embedding.linear import centre_and_spread, sample_by_class
from imagerecords.embedding.store import VectorStore
from imagerecords.embedding.vectors import embed
from imagerecords.embedding.weights import Weights
from imagerecords.errors import DataError, UsageError
from imagerecords.runners.driver import Driver
from imagerecords.runners.progress import TerminalProgress, current_progress
from imagerecords.training import dense_heads, fine_tuning
from imagerecords.training.data import TrainingSet, describe_training_set, training_rows, without_held_out
from imagerecords.training.epochs import say
from imagerecords.training.export import save_model
from imagerecords.training.heads import head_for
from imagerecords.training.inference import head_signature
from imagerecords.training.scoring import scorer_for
from imagerecords.training.settings import TrainOptions, backbone_for, check_trainable, is_spatial
from imagerecords.wording import count

# The reader does with these what `embed` does to an image.
READING: dict[str, Any] = {"value_range": (0, 255), "filter": "bicubic"}

_FEWEST_TO_FINE_TUNE = 20
# scikit-learn holds a few numbers for each image and class, or each image and dimension: 1 GiB of each kind.
_MOST_CELLS = 1 << 27
_SPREAD_SAMPLE = 10_000


def run_fn(fn_args: Any) -> None:
    data, config = describe_training_set(fn_args.train_files), fn_args.custom_config
    check_trainable(TrainOptions(train=True, pretrained=True, fine_tune=config["fine_tune"]), data.task)
    if data.image.value_range is None:
        raise UsageError(
            "A pretrained backbone needs to know black and white. Give write_arrays a value_range=."
        )
    weights = Weights.of(backbone_for(data.task, config["backbone"]))
    if is_spatial(data.task):
        dense_heads.train(data, weights, fn_args, partial(_as_colour, data.image))
        return
    if config["fine_tune"] and data.num_examples < _FEWEST_TO_FINE_TUNE:
        raise DataError(
            f"--fine-tune needs {_FEWEST_TO_FINE_TUNE} training images. Add some, or give --pretrained."
        )
    # The part that stops the fine-tuning must be new to the head too.
    fitted = without_held_out(data) if config["fine_tune"] else None
    head = head_for(fitted or data)
    keras.utils.set_random_seed(0)
    vectors, labels = _vectors_and_labels(fitted or data, weights, config["cache_dir"])
    centre, spread = centre_and_spread(vectors[:: math.ceil(len(vectors) / _SPREAD_SAMPLE)])
    strata = labels if labels.dtype.kind == "i" else np.zeros(len(labels), np.int64)
    rows = sample_by_class(strata, _MOST_CELLS // max(head.units, len(centre)))
    kernel_and_bias = head.fit((vectors[rows].astype(np.float32) - centre) / spread, labels[rows])
    say(f"Fitted the head to {count(len(rows), 'image')}.")

    def build() -> keras.Model:
        standardise, layers = keras.layers.Normalization(mean=centre, variance=spread**2), head.layers()
        top = keras.Sequential([keras.Input(centre.shape), standardise, *layers])
        layers[0].set_weights(kernel_and_bias)
        return _add_backbone(top, weights, data.image)

    model = build()
    if fitted:
        fine_tuning.fine_tune(model, build, head, data, fn_args, READING, weights)
    elif config["fine_tune"]:
        say("Kept the frozen backbone, as train has too few groups to hold a part out.")
    heads = {} if fitted else {head_signature(weights.key): model.layers[-1]}
    save_model(model, fn_args, READING, heads=heads)


def _add_backbone(top: keras.Model, weights: Weights, image: ImageInfo) -> keras.Model:
    backbone = Backbone(weights.folder(), weights.name)
    images = keras.Input((backbone.side, backbone.side, image.channels))
    return keras.Model(images, top(backbone.model(_as_colour(image, images))))


def _as_colour(image: ImageInfo, images: Any) -> Any:
    """The backbone sees what the report shows: the first three bands, or the first, laid over white."""
    colour = images[..., :3] if image.channels >= 3 else keras.ops.repeat(images[..., :1], 3, axis=-1)
    return (colour - 255) * (images[..., -1:] / 255) + 255 if image.alpha else colour


def _vectors_and_labels(
    data: TrainingSet, weights: Weights, cache_dir: str | None
) -> tuple[NDArray[np.float16], NDArray[Any]]:
    store, progress = VectorStore.of(weights, cache_dir), current_progress.get() or TerminalProgress()
    scorer, vectors, labels = scorer_for(data.task), [], []
    for span, rows in training_rows(data):
        embedded = embed(span.catalog, rows, span.images, weights, store, Driver(), progress)
        if (embedded.places[rows] < 0).any():
            raise DataError(
                f"The shards in {span.images.blobs.dataset} are damaged. Convert the images again."
            )
        vectors.append(embedded.vectors[embedded.places[rows]])
        labels.append(scorer.labels(span.catalog, rows, len(data.class_names)))
    progress.finish()
    return np.concatenate(vectors), np.concatenate(labels)
