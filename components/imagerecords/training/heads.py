"""The last layers of the built-in models for each task: their loss, and how to fit them to vectors."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import keras
import numpy as np
from keras import ops
from numpy.typing import NDArray
from sklearn.linear_model import Ridge

from imagerecords.dataset.manifest import balancing_weights
from imagerecords.embedding.linear import fit_logistic
from imagerecords.labels.types import LABEL_TYPES, LabelType, MultiLabel, SingleClass, Target
from imagerecords.training.data import TrainingSet, training_rows

# This is the C of a logistic regression. The penalty that it gives falls as the set grows.
_INVERSE_L2 = 4
# The size of the logit of a class that no image has, or that all have.
_CERTAIN = 15.0

Array = NDArray[Any]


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
