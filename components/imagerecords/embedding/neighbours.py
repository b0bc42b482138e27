"""Each image's nearest neighbours, from one Faiss index that all the findings share."""

import math
from collections.abc import Iterator
from typing import NamedTuple

import faiss
import numpy as np
from numpy.typing import NDArray

from imagerecords.dataset.vectors import Vectors
from imagerecords.machine import available_cores
from imagerecords.runners.progress import Progress

NEIGHBOURS = 32
# Up to here, comparing all with all takes seconds.
_MOST_FOR_EXACT = 20_000
_CELLS_PROBED = 8
_TRAINING_PER_CELL = 40
_AT_ONCE = 16_384


class Neighbours(NamedTuple):
    """A line for each vector, nearest first, and without itself."""

    places: NDArray[np.int32]
    """Where too few were found, the rest are the vector's own place."""
    cosines: NDArray[np.float32]
    """For those, NaN."""


def nearest(vectors: Vectors, progress: Progress) -> Neighbours:
    progress.start("Indexing", len(vectors))
    index, most = _index(vectors), min(NEIGHBOURS, len(vectors) - 1)
    found = Neighbours(np.empty((len(vectors), most), np.int32), np.empty((len(vectors), most), np.float32))
    for part, queries in in_parts(vectors):
        cosines, places = index.search(queries, most + 1)
        own = np.arange(len(vectors))[part, None]
        others = np.argsort(places == own, axis=1, kind="stable")[:, :most]
        cosines, places = (np.take_along_axis(each, others, axis=1) for each in (cosines, places))
        found.places[part], found.cosines[part] = np.where(places < 0, own, places), cosines
        found.cosines[part][places < 0] = np.nan
        progress.advance(len(queries))
    return found


def in_parts(vectors: Vectors) -> Iterator[tuple[slice, NDArray[np.float32]]]:
    """Yields the vectors as 32-bit floats, which would take twice the room if all were held."""
    for start in range(0, len(vectors), _AT_ONCE):
        part = slice(start, start + _AT_ONCE)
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
    for _, part in in_parts(vectors):
        index.add(part)
    return index
