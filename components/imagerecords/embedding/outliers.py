"""Finds the images that belong to no class: those with no crowd of others near them."""

import numpy as np
from numpy.typing import NDArray

from imagerecords.dataset.catalog import Rows
from imagerecords.embedding.neighbours import Neighbours

FEWEST_PICTURES = 20
# Strays often come in a batch, and are like each other. So the neighbour that counts is a far one.
_CROWD = 30
_SMALLEST_CROWD = 2
# In a small set, even images that belong have few others near them.
_SET_SIZES, _SHARES_OF_COSINE = (50, 250), (0.45, 0.6)
# Scans of one kind have cosines of nearly 1, where a stranger shows by its distance instead.
_TIMES_THE_DISTANCE = 5
# An image at the edge of a crowd is no stray if it is this much more like one of them than is usual.
_CLOSE = 1.2


def strangeness(neighbours: Neighbours, class_sizes: Rows) -> NDArray[np.float32]:
    """Returns a score for each vector, from 0 to 1 for an outlier, and else NaN.

    `class_sizes` counts the images of each one's class, since a small class is a small crowd.
    """
    size, known = neighbours.cosines.shape
    scores = np.full(size, np.nan, np.float32)
    if size < FEWEST_PICTURES:
        return scores
    crowds = np.minimum(class_sizes // 2, min(_CROWD, known, size // 10))
    cosines = np.where(crowds < _SMALLEST_CROWD, np.nan, neighbours.cosines[np.arange(size), crowds - 1])
    if np.isnan(cosines).all() or (usual := float(np.nanmedian(cosines))) <= 0:
        return scores
    share = float(np.interp(size, _SET_SIZES, _SHARES_OF_COSINE))
    is_far = cosines < max(share * usual, 1 - _TIMES_THE_DISTANCE * max(1 - usual, 0.02))
    is_close = neighbours.cosines >= min(_CLOSE * usual, (1 + usual) / 2)
    is_outlier = is_far & ~(is_close & ~is_far[neighbours.places]).any(axis=1)
    scores[is_outlier] = np.minimum(1 - cosines[is_outlier] / usual, 1)
    return scores
