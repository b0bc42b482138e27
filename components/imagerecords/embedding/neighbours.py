"""Each image's nearest neighbours, from one Faiss index, and the outliers that have none near them."""

import math
from collections.abc import Iterator
from typing import NamedTuple

import faiss
import numpy as np
from numpy.typing import NDArray

from imagerecords.dataset.catalog import Rows
from imagerecords.dataset.vectors import Vectors
from imagerecords.machine import available_cores
from imagerecords.runners.driver import in_batches
from imagerecords.runners.progress import Progress

NEIGHBOURS = 32
# Up to here, comparing all with all takes seconds.
_MOST_FOR_EXACT = 20_000
_CELLS_PROBED = 8
_TRAINING_PER_CELL = 40
_AT_ONCE = 16_384


class Neighbours(NamedTuple):
    """A row for each vector, nearest first, and without itself."""

    places: NDArray[np.int32]
    """Where too few were found, the rest are the vector's own place."""
    cosines: NDArray[np.float32]
    """NaN where too few were found."""


def nearest(vectors: Vectors, progress: Progress) -> Neighbours:
    progress.start("Indexing", len(vectors))
    index, most = _index(vectors), min(NEIGHBOURS, len(vectors) - 1)
    found = Neighbours(np.empty((len(vectors), most), np.int32), np.empty((len(vectors), most), np.float32))
    for part, queries in _in_parts(vectors):
        cosines, places = index.search(queries, most + 1)
        others = np.argsort(places == part[:, None], axis=1, kind="stable")[:, :most]
        cosines, places = (np.take_along_axis(each, others, axis=1) for each in (cosines, places))
        found.places[part] = np.where(places < 0, part[:, None], places)
        found.cosines[part] = np.where(places < 0, np.nan, cosines)
        progress.advance(len(queries))
    return found


def _in_parts(vectors: Vectors) -> Iterator[tuple[Rows, NDArray[np.float32]]]:
    """Yields places, and their vectors as 32-bit floats, which would take twice the room if all were held."""
    for part in in_batches(np.arange(len(vectors)), _AT_ONCE):
        yield part, vectors[part].astype(np.float32)


def _index(vectors: Vectors) -> faiss.Index:
    faiss.omp_set_num_threads(available_cores())
    size, length = vectors.shape
    if size <= _MOST_FOR_EXACT:
        index = faiss.IndexFlatIP(length)
    else:
        cells = 2 * math.isqrt(size)
        index = faiss.index_factory(length, f"IVF{cells},SQfp16", faiss.METRIC_INNER_PRODUCT)
        # Vectors are in the order of their checksums, so the first are a fair sample.
        index.train(vectors[: _TRAINING_PER_CELL * cells].astype(np.float32))
        index.nprobe = _CELLS_PROBED
    for _, part in _in_parts(vectors):
        index.add(part)
    return index


FEWEST_IMAGES = 20
# Outliers often come in a batch, and are like each other, so the distance to a far neighbour counts.
_NEIGHBOUR_RANK = 30
_LOWEST_RANK = 2
# In a small set, even images that belong have few others near them.
_SET_SIZES, _SHARES_OF_COSINE = (50, 250), (0.45, 0.6)
# Scans of one kind have cosines of nearly 1, where an outlier shows by its distance instead.
_TIMES_THE_DISTANCE = 5
# An image at the edge of a cluster is no outlier if it is this much more like one of them than is usual.
_CLOSE = 1.2


def outlier_score(neighbours: Neighbours, class_sizes: Rows) -> NDArray[np.float32]:
    """Returns a score for each vector, from 0 to 1 for an outlier, and else NaN.

    `class_sizes` counts the images of each one's class, since a small class is a small cluster.
    """
    size, known = neighbours.cosines.shape
    scores = np.full(size, np.nan, np.float32)
    if size < FEWEST_IMAGES:
        return scores
    ranks = np.minimum(class_sizes // 2, min(_NEIGHBOUR_RANK, known, size // 10))
    cosines = np.where(ranks < _LOWEST_RANK, np.nan, neighbours.cosines[np.arange(size), ranks - 1])
    if np.isnan(cosines).all() or (usual := float(np.nanmedian(cosines))) <= 0:
        return scores
    share = float(np.interp(size, _SET_SIZES, _SHARES_OF_COSINE))
    is_far = cosines < max(share * usual, 1 - _TIMES_THE_DISTANCE * max(1 - usual, 0.02))
    is_close = neighbours.cosines >= min(_CLOSE * usual, (1 + usual) / 2)
    is_outlier = is_far & ~(is_close & ~is_far[neighbours.places]).any(axis=1)
    scores[is_outlier] = np.minimum(1 - cosines[is_outlier] / usual, 1)
    return scores
