"""The small built-in network, and the last layers for each task, which `--pretrained` uses too."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import keras
import numpy as np
from keras import ops
from numpy.typing import NDArray
from sklearn.linear_model import Ridge

import imagerecords
from imagerecords.dataset.manifest import balancing_weights
from imagerecords.embedding.linear import fit_logistic
from imagerecords.labels.types import LABEL_TYPES, LabelType, MultiLabel, SingleClass, Target
from imagerecords.training.data import TrainingSet, describe_training_set, training_rows
from imagerecords.training.epochs import epoch_log
from imagerecords.training.export import export_model
from imagerecords.training.settings import TrainOptions, check_trainable

BATCH_SIZE = 32
VALUE_RANGE = (-1, 1)
LONGEST_SIDE = 64
# A small set needs more passes than a large one to make enough steps.
LEAST_EPOCHS, MOST_EPOCHS, ENOUGH_STEPS = 10, 25, 900
# This is the C of a logistic regression. The penalty that it gives falls as the set grows.
_INVERSE_L2 = 4
# The size of the logit of a class that no image has, or that all have.
_CERTAIN = 15.0

Array = NDArray[Any]


def run_fn(fn_args: Any) -> None:
    data = describe_training_set(fn_args.train_files)
    check_trainable(TrainOptions(train=True), data.task)
    head, size = head_for(data), input_size(data.image.height, data.image.width)
    steps = math.ceil(data.num_examples / BATCH_SIZE)
    epochs = fn_args.custom_config["epochs"] or min(max(ENOUGH_STEPS // steps, LEAST_EPOCHS), MOST_EPOCHS)
    batches = imagerecords.input_fn(
        fn_args.train_files,
        batch_size=BATCH_SIZE,
        size=size,
        value_range=VALUE_RANGE,
        label_encoding="index" if data.class_names else None,
    )

    keras.utils.set_random_seed(0)
    model = keras.Sequential([*feature_layers((*size, data.image.channels)), *head.layers()])
    head.compile(model, keras.optimizers.Adam(keras.optimizers.schedules.CosineDecay(2e-3, epochs * steps)))
    log = epoch_log(fn_args)
    model.fit(batches, epochs=epochs, steps_per_epoch=steps, shuffle=False, verbose=0, callbacks=[log])
    export_model(model, fn_args, value_range=VALUE_RANGE)


def feature_layers(shape: tuple[int, int, int]) -> list[keras.Layer]:
    """Returns a network that halves the image until it is at most 4 pixels across."""
    side = max(shape[:2])
    stride = 2 if side > 32 else 1  # This saves three quarters of the work on larger images.
    layers = [keras.Input(shape), keras.layers.Conv2D(16, 3, stride, padding="same", activation="relu")]
    for block in range(max(1, math.ceil(math.log2(side / stride / 4)))):
        layers += [
            keras.layers.Conv2D(min(32 << block, 64), 3, padding="same", activation="relu"),
            keras.layers.MaxPooling2D(padding="same"),
        ]
    return [*layers, keras.layers.Flatten(), keras.layers.Dropout(0.3), keras.layers.Dense(128, "relu")]


def input_size(height: int | None, width: int | None) -> tuple[int, int]:
    """Returns the stored size, shrunk to LONGEST_SIDE. Mixed sizes become a square."""
    if height is None or width is None:
        return LONGEST_SIDE, LONGEST_SIDE
    scale = min(1, LONGEST_SIDE / max(height, width))
    return max(1, round(height * scale)), max(1, round(width * scale))


@dataclass(frozen=True)
class Head:
    units: int
    finish: Callable[[], keras.Layer]
    """Makes the layer that turns the units into scores, or into the labels' unit."""
    loss: Callable[[Any, Any], Any]
    metric: Callable[[], keras.Metric]
    fit: Callable[[Array, Array], tuple[Array, Array]]
    """Returns the dense layer's kernel and bias that minimise the loss, given vectors and labels."""

    def layers(self) -> list[keras.Layer]:
        return [keras.layers.Dense(self.units), self.finish()]

    def compile(self, model: keras.Model, optimizer: keras.Optimizer) -> None:
        model.compile(optimizer, self.loss, metrics=[self.metric()])


def head_for(data: TrainingSet) -> Head:
    heads: dict[type[LabelType], Callable[[TrainingSet], Head]] = {
        SingleClass: _single_label_head,
        MultiLabel: _multi_label_head,
        Target: _regression_head,
    }
    return heads[type(LABEL_TYPES[data.task])](data)


def _single_label_head(data: TrainingSet) -> Head:
    weights = np.array(list(balancing_weights(data.class_counts).values()), np.float32)

    def loss(labels: Any, scores: Any) -> Any:
        """Makes every class count the same, as it does in the evaluation."""
        ids = ops.cast(ops.reshape(labels, [-1]), "int32")
        return keras.losses.sparse_categorical_crossentropy(ids, scores) * ops.take(weights, ids)

    def fit(vectors: Array, labels: Array) -> tuple[Array, Array]:
        # For two classes scikit-learn fits the logits' difference, whose penalty is twice that of its halves.
        is_binary = len(np.unique(labels)) == 2
        model = fit_logistic(vectors, labels, _INVERSE_L2 * (2 if is_binary else 1), "balanced")
        kernel, bias = np.zeros((vectors.shape[1], len(weights))), np.full(len(weights), -_CERTAIN)
        sides = np.array([-0.5, 0.5]) if is_binary else 1
        kernel[:, model.classes_], bias[model.classes_] = model.coef_.T * sides, model.intercept_ * sides
        return kernel, bias

    metric = partial(keras.metrics.SparseCategoricalAccuracy, "accuracy")
    return Head(len(weights), partial(keras.layers.Activation, "softmax"), loss, metric, fit)


def _multi_label_head(data: TrainingSet) -> Head:
    present = np.array(data.class_counts, np.float32)
    # Unweighted, a rare class would never reach a score of a half. The full odds would give many alarms.
    weights = np.sqrt((data.num_examples - present + 1) / (present + 1))

    def loss(labels: Any, scores: Any) -> Any:
        return ops.sum(ops.binary_crossentropy(labels, scores) * (labels * weights + 1 - labels), axis=-1)

    def fit(vectors: Array, labels: Array) -> tuple[Array, Array]:
        kernel, bias = np.zeros((vectors.shape[1], len(weights))), np.where(labels[0], _CERTAIN, -_CERTAIN)
        for each in np.flatnonzero(np.ptp(labels, axis=0)):
            model = fit_logistic(vectors, labels[:, each], _INVERSE_L2, {0: 1, 1: weights[each]})
            kernel[:, each], bias[each] = model.coef_[0], model.intercept_[0]
        return kernel, bias

    metric = partial(keras.metrics.BinaryAccuracy, "accuracy")
    return Head(len(weights), partial(keras.layers.Activation, "sigmoid"), loss, metric, fit)


def _regression_head(data: TrainingSet) -> Head:
    spans = training_rows(data)
    targets = np.concatenate([span.catalog["target"].take(rows).to_numpy() for span, rows in spans])
    mean, spread = float(targets.mean()), float(targets.std()) or 1.0

    def loss(labels: Any, values: Any) -> Any:
        return ops.square((ops.reshape(labels, [-1]) - values[:, 0]) / spread)

    def fit(vectors: Array, labels: Array) -> tuple[Array, Array]:
        model = Ridge(alpha=0.5 / _INVERSE_L2).fit(vectors, (labels - mean) / spread)
        return model.coef_[:, None], np.array([model.intercept_])

    metric = partial(keras.metrics.MeanAbsoluteError, "error")
    return Head(1, partial(keras.layers.Rescaling, spread, mean), loss, metric, fit)
