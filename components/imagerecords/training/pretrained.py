"""`--pretrained`: a linear head on a frozen backbone, trained on the images' cached vectors."""

import math
from dataclasses import dataclass
from typing import Any

import keras
import numpy as np
from numpy.typing import NDArray

from imagerecords.embedding.backbone import Backbone
from imagerecords.embedding.store import VectorStore
from imagerecords.embedding.vectors import embed
from imagerecords.embedding.weights import Weights
from imagerecords.errors import DataError, UsageError
from imagerecords.runners.driver import Driver
from imagerecords.runners.progress import TerminalProgress, current_progress
from imagerecords.training import fine_tuning
from imagerecords.training.data import (
    TrainingSet,
    describe_training_set,
    training_rows,
    without_held_out,
)
from imagerecords.training.epochs import epoch_log
from imagerecords.training.export import export_model
from imagerecords.training.heads import Head, head_for
from imagerecords.training.scoring import scorer_for

# The reader does with these what `embed` does to an image.
READING: dict[str, Any] = {"value_range": (0, 255), "filter": "bicubic"}

_EPOCHS = 10
_FEWEST_TO_FINE_TUNE = 20
# A small set is gone through several times an epoch, to make this many steps.
_LEAST_STEPS = 50
_BATCH_SIZE = 128
# This is the C of a logistic regression. The penalty that it gives falls as the set grows.
_FREEDOM = 4
_SPREAD_SAMPLE = 10_000


def run_fn(fn_args: Any) -> None:
    data, config = describe_training_set(fn_args.train_files), fn_args.custom_config
    if data.image.value_range is None:
        raise UsageError(
            "A pretrained backbone needs to know black and white. Give write_arrays a value_range=."
        )
    if config["fine_tune"] and data.num_examples < _FEWEST_TO_FINE_TUNE:
        raise DataError(
            f"--fine-tune needs {_FEWEST_TO_FINE_TUNE} training images. Add some, or give --pretrained."
        )
    # The part that stops the fine-tuning must be new to the head too.
    fitted = without_held_out(data) if config["fine_tune"] else None
    head, weights = head_for(fitted or data), Weights.of(config["backbone"])
    keras.utils.set_random_seed(0)
    vectors, labels = _vectors_and_labels(fitted or data, weights, config["cache_dir"])
    sample = vectors[:: math.ceil(len(vectors) / _SPREAD_SAMPLE)].astype(np.float32)
    spread = max(float(np.sqrt(sample.var(axis=0).sum())), 1e-3)
    recipe = _Recipe(data, head, weights, sample.mean(axis=0), spread, 1 / (2 * _FREEDOM * len(vectors)))
    top = recipe.top()
    epochs = _EPOCHS if fitted else config["epochs"] or _EPOCHS
    _fit(top, head, vectors, labels, epochs, epoch_log(fn_args, "head"))
    model = recipe.whole(top)
    if fitted:
        fine_tuning.fine_tune(
            model, lambda: recipe.whole(recipe.top()), head, data, fn_args, READING, weights
        )
    elif config["fine_tune"]:
        say = (current_progress.get() or TerminalProgress()).say
        say("  Kept the frozen backbone, as train has too few groups to hold a part out.")
    export_model(model, fn_args, **READING)


@dataclass(frozen=True)
class _Recipe:
    """Builds the model. Fine-tuning needs a second one, whose variables are on each GPU."""

    data: TrainingSet
    head: Head
    weights: Weights
    centre: NDArray[np.float32]
    spread: float
    decay: float

    def top(self) -> keras.Model:
        standardise = keras.layers.Normalization(mean=self.centre, variance=self.spread**2)
        return keras.Sequential([keras.Input(self.centre.shape), standardise, *self.head.layers(self.decay)])

    def whole(self, top: keras.Model) -> keras.Model:
        backbone = Backbone(self.weights.folder(), self.weights.name)
        pictures = keras.Input((backbone.side, backbone.side, self.data.image.channels))
        # The backbone sees what the report shows: the first three bands, or the first, laid over white.
        image = self.data.image
        colour = pictures[..., :3] if image.channels >= 3 else keras.ops.repeat(pictures[..., :1], 3, axis=-1)
        if image.alpha:
            colour = (colour - 255) * (pictures[..., -1:] / 255) + 255
        return keras.Model(pictures, top(backbone.model(colour)))


def _vectors_and_labels(
    data: TrainingSet, weights: Weights, cache_dir: str | None
) -> tuple[NDArray[np.float16], NDArray[Any]]:
    store, progress = VectorStore.of(weights, cache_dir), current_progress.get() or TerminalProgress()
    scorer, vectors, labels = scorer_for(data.task), [], []
    for span, rows in training_rows(data):
        seen = embed(span.catalog, rows, span.images, weights, store, Driver(), progress)
        if (seen.places[rows] < 0).any():
            raise DataError(
                f"The shards in {span.images.blobs.dataset} are damaged. Convert the images again."
            )
        vectors.append(seen.vectors[seen.places[rows]])
        labels.append(scorer.labels(span.catalog, rows, len(data.class_names)))
    progress.finish()
    return np.concatenate(vectors), np.concatenate(labels)


def _fit(
    top: keras.Model, head: Head, vectors: NDArray[np.float16], labels: NDArray[Any], epochs: int, log: Any
) -> None:
    batch_size = min(_BATCH_SIZE, len(vectors))
    steps = max(_LEAST_STEPS, len(vectors) // batch_size)
    random = np.random.default_rng(0)

    def batches() -> Any:
        while True:
            order = random.permutation(len(vectors))
            for start in range(0, len(order) - batch_size + 1, batch_size):
                picked = order[start : start + batch_size]
                yield vectors[picked].astype(np.float32), labels[picked]

    head.compile(top, keras.optimizers.Adam(keras.optimizers.schedules.CosineDecay(0.05, epochs * steps)))
    top.fit(batches(), epochs=epochs, steps_per_epoch=steps, verbose=0, callbacks=[log])
