"""Tells whether a batch shows other subjects than its baseline, from the images' vectors."""

import numpy as np
from numpy.typing import NDArray

from imagerecords.checks.shifts import LARGE, by_chance
from imagerecords.dataset.vectors import Vectors

SAMPLE = 1000
FEWEST_PICTURES = 20
USUAL = 0.05
"""This share of the baseline's own images counts as unfamiliar."""
# A stray or two in the baseline must not make a whole batch of their kind familiar.
_NEIGHBOUR = 5


def strangers(baseline: Vectors, batch: Vectors) -> NDArray[np.int64]:
    """Returns the places of the batch's images that are unlike all the baseline's, strangest first."""
    known = baseline.astype(np.float32)
    among_themselves = known @ known.T
    np.fill_diagonal(among_themselves, -1)
    familiarity = _familiarity(batch.astype(np.float32) @ known.T)
    places = np.flatnonzero(familiarity < np.quantile(_familiarity(among_themselves), USUAL))
    return places[np.argsort(familiarity[places], kind="stable")]


def has_changed(unfamiliar: int, baseline_size: int, batch_size: int) -> bool:
    return unfamiliar / batch_size - USUAL > max(LARGE, by_chance(baseline_size, batch_size))


def _familiarity(cosines: NDArray[np.float32]) -> NDArray[np.float32]:
    return np.asarray(np.sort(cosines, axis=1)[:, -_NEIGHBOUR])
