"""Tells from their vectors which images are unlike a baseline's, and whether a batch has too many."""

import math

import numpy as np
from numpy.typing import NDArray

from imagerecords.checks.model import Figure
from imagerecords.dataset.vectors import Vectors

MOST_VECTORS = 1000
"""A baseline keeps this many vectors, and this many of a batch's are judged."""
FEWEST_IMAGES = 20
USUAL = 0.05
"""This share of the baseline's own images counts as unfamiliar."""
# A stray or two in the baseline must not make a whole batch of their kind familiar.
_NEIGHBOUR = 5
# Where all images are nearly alike, the farthest 5% differ by next to nothing.
_SAME_SUBJECT = 0.01
# Large batches differ a little from week to week, by more than chance.
_LOWEST_LIMIT = 0.125
_RISK = 0.005
_AT_ONCE = 4096


class Familiarity:
    """Scores images by their distance from a baseline's. One with a score over `limit` is unfamiliar."""

    def __init__(self, baseline: Vectors) -> None:
        self._known = baseline.astype(np.float32)
        self._rank = max(1, round(USUAL * (len(baseline) + 1)))
        # Each of the baseline's own images is its own nearest neighbour.
        own = np.sort(self.score(baseline, _NEIGHBOUR + 1))
        self.limit = max(float(own[-self._rank]), _SAME_SUBJECT)

    def score(self, vectors: Vectors, neighbour: int = _NEIGHBOUR) -> NDArray[np.float32]:
        """Returns 1 less each image's cosine to that neighbour in the baseline."""
        scores = np.empty(len(vectors), np.float32)
        for start in range(0, len(vectors), _AT_ONCE):
            cosines = vectors[start : start + _AT_ONCE].astype(np.float32) @ self._known.T
            scores[start : start + _AT_ONCE] = 1 - np.partition(cosines, -neighbour, axis=1)[:, -neighbour]
        return scores

    def judge(self, scores: NDArray[np.float32]) -> Figure:
        """Returns the share of these distinct images that is unfamiliar, and the most that passes."""
        limit = max(_LOWEST_LIMIT, self._most_by_chance(len(scores)) / len(scores))
        return Figure.share("content", float(np.mean(scores > self.limit)), limit)

    def _most_by_chance(self, size: int) -> int:
        """Returns the count of unfamiliar images that a batch of the baseline's kind seldom exceeds.

        By chance, every order of both sides' scores is as likely as any other. So this counts the orders in
        which so many of the batch come before the baseline's score at the limit.
        """
        above, below = self._rank - 1, len(self._known) - self._rank
        orders = (math.comb(n + above, n) * math.comb(size - n + below, below) for n in range(size + 1))
        everything = math.comb(size + len(self._known), size)
        return int(np.searchsorted(np.cumsum([each / everything for each in orders]), 1 - _RISK))
