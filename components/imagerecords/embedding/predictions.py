"""Predicts each image's class from the other images: never from its own label, nor from its copies'."""

import warnings
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LogisticRegression

from imagerecords.dataset.catalog import Rows
from imagerecords.dataset.vectors import Vectors
from imagerecords.embedding.neighbours import Neighbours

Chances = NDArray[np.float32]
"""A line for each image, and a column for each class."""

_FOLDS = 5
_VOTERS = 15
# A linear head learns little from more images than this, and with more classes it would not fit in memory.
_MOST_TO_TRAIN_ON, _MOST_CLASSES = 50_000, 1000
# This is low, so that the head does not learn the very errors that it is to find.
_FREEDOM = 2.0
_CELLS_AT_ONCE = 1 << 22


@dataclass(frozen=True)
class Predictor:
    """Takes the mean of a linear head, trained on the other folds, and of the neighbours' votes."""

    vectors: Vectors
    neighbours: Neighbours
    sets: Rows
    """Copies have the same number here."""

    def predict(self, labels: Rows, classes: int) -> Iterator[tuple[Rows, Chances]]:
        """Yields the places of labelled vectors, and their chances. An unlabelled vector has -1."""
        at_once = max(1, _CELLS_AT_ONCE // max(classes, self.vectors.shape[1]))
        for fold in range(_FOLDS):
            is_held_out = self.sets % _FOLDS == fold
            head = self._head(np.flatnonzero(~is_held_out & (labels >= 0)), labels, classes)
            held_out = np.flatnonzero(is_held_out & (labels >= 0))
            for start in range(0, len(held_out), at_once):
                places = held_out[start : start + at_once]
                chances = self._votes(places, labels, classes)
                if head:
                    chances[:, head.classes_] += head.predict_proba(self._features(places))
                yield places, chances / np.maximum(chances.sum(axis=1, keepdims=True), 1e-6)

    def _head(self, places: Rows, labels: Rows, classes: int) -> LogisticRegression | None:
        if classes > _MOST_CLASSES or len(np.unique(labels[places])) < 2:
            return None
        if len(places) > _MOST_TO_TRAIN_ON:
            # Vectors are in the order of their checksums, so each class's first are a fair sample.
            places = places[np.argsort(labels[places], kind="stable")]
            starts = np.searchsorted(labels[places], labels[places])
            shares = np.bincount(labels[places]) * _MOST_TO_TRAIN_ON / len(places)
            places = places[np.arange(len(places)) - starts < np.maximum(shares, 50)[labels[places]]]
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", ConvergenceWarning)
            return LogisticRegression(C=_FREEDOM).fit(self._features(places), labels[places])

    def _votes(self, places: Rows, labels: Rows, classes: int) -> Chances:
        others = self.neighbours.places[places]
        may_vote = (labels[others] >= 0) & (self.sets[others] != self.sets[places, None])
        lines, ranks = np.nonzero(may_vote & (may_vote.cumsum(axis=1) <= _VOTERS))
        cells = lines * classes + labels[others[lines, ranks]]
        votes = np.bincount(cells, minlength=len(places) * classes).reshape(-1, classes)
        return np.asarray(votes / np.maximum(votes.sum(axis=1, keepdims=True), 1), np.float32)

    def _features(self, places: Rows) -> NDArray[np.float32]:
        centre, spread = self._cloud
        return (self.vectors[places].astype(np.float32) - centre) / spread

    @cached_property
    def _cloud(self) -> tuple[NDArray[np.float32], float]:
        """Returns the vectors' centre and spread. Those of scans lie much closer together than photos'."""
        some = self.vectors[:_MOST_TO_TRAIN_ON].astype(np.float32)
        return some.mean(axis=0), max(float(np.sqrt(some.var(axis=0).sum())), 1e-3)
