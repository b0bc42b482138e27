"""The last layer, the loss and the metric of the built-in models, for each task."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import keras
import numpy as np
from keras import ops

from imagerecords.dataset.manifest import balancing_weights
from imagerecords.labels.types import LABEL_TYPES
from imagerecords.training.data import TrainingSet, training_rows
from imagerecords.training.settings import check_task


@dataclass(frozen=True)
class Head:
    units: int
    finish: Callable[[], keras.Layer]
    """Makes the layer that turns the units into scores, or into the labels' unit."""
    loss: Callable[[Any, Any], Any]
    metric: Callable[[], keras.Metric]

    def layers(self, decay: float = 0) -> list[keras.Layer]:
        penalty = keras.regularizers.L2(decay) if decay else None
        start = "zeros" if decay else "glorot_uniform"  # A penalised head is all that learns, and is convex.
        return [
            keras.layers.Dense(self.units, kernel_initializer=start, kernel_regularizer=penalty),
            self.finish(),
        ]

    def compile(self, model: keras.Model, optimizer: keras.Optimizer) -> None:
        model.compile(optimizer, self.loss, metrics=[self.metric()])


def head_for(data: TrainingSet) -> Head:
    check_task(data.task)
    kind = LABEL_TYPES[data.task]
    if not kind.has_classes:
        return _for_a_number(data)
    return _for_several(data) if kind.takes_several else _for_one(data)


def _for_one(data: TrainingSet) -> Head:
    weights = np.array(list(balancing_weights(data.class_counts).values()), np.float32)

    def loss(labels: Any, scores: Any) -> Any:
        """Makes every class count the same, as it does in the evaluation."""
        ids = ops.cast(ops.reshape(labels, [-1]), "int32")
        return keras.losses.sparse_categorical_crossentropy(ids, scores) * ops.take(weights, ids)

    return Head(
        len(weights),
        lambda: keras.layers.Activation("softmax"),
        loss,
        lambda: keras.metrics.SparseCategoricalAccuracy("accuracy"),
    )


def _for_several(data: TrainingSet) -> Head:
    present = np.array(data.class_counts, np.float32)
    # Unweighted, a rare class would never reach a score of a half. The full odds would give many alarms.
    weights = np.sqrt((data.num_examples - present + 1) / (present + 1))

    def loss(labels: Any, scores: Any) -> Any:
        return ops.sum(ops.binary_crossentropy(labels, scores) * (labels * weights + 1 - labels), axis=-1)

    return Head(
        len(weights),
        lambda: keras.layers.Activation("sigmoid"),
        loss,
        lambda: keras.metrics.BinaryAccuracy("accuracy"),
    )


def _for_a_number(data: TrainingSet) -> Head:
    spans = training_rows(data)
    targets = np.concatenate([span.catalog["target"].take(rows).to_numpy() for span, rows in spans])
    mean, spread = float(targets.mean()), float(targets.std()) or 1.0

    def loss(labels: Any, values: Any) -> Any:
        return ops.square((ops.reshape(labels, [-1]) - values[:, 0]) / spread)

    return Head(
        1,
        lambda: keras.layers.Rescaling(spread, mean),
        loss,
        lambda: keras.metrics.MeanAbsoluteError("error"),
    )
