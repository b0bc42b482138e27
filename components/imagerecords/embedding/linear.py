"""Fits a linear head to images' vectors, for training and for finding wrong labels."""

import warnings
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LogisticRegression

from imagerecords.dataset.catalog import Rows

_FEWEST_OF_A_CLASS = 50


def centre_and_spread(vectors: NDArray[Any]) -> tuple[NDArray[np.float32], float]:
    """Returns what standardises the vectors. Those of scans lie much closer together than photos'."""
    vectors = vectors.astype(np.float32)
    return vectors.mean(axis=0), max(float(np.sqrt(vectors.var(axis=0).sum())), 1e-3)


def sample_by_class(labels: Rows, most: int) -> Rows:
    """Returns the places of about `most` labels: the first of each class, which must be a fair sample."""
    if len(labels) <= most:
        return np.arange(len(labels))
    places = np.argsort(labels, kind="stable")
    ranks = np.arange(len(labels)) - np.searchsorted(labels[places], labels[places])
    shares = np.maximum(np.bincount(labels) * most / len(labels), _FEWEST_OF_A_CLASS)
    return np.asarray(places[ranks < shares[labels[places]]])


def fit_logistic(
    features: NDArray[Any], labels: NDArray[Any], inverse_l2: float, class_weight: object = None
) -> LogisticRegression:
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", ConvergenceWarning)  # The last steps change few answers.
        return LogisticRegression(C=inverse_l2, class_weight=class_weight).fit(features, labels)
