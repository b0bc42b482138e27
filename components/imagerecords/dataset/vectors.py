"""Images' vectors, and their column in a Parquet file."""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from imagerecords.dataset.catalog import Rows

Vectors = NDArray[np.float16]
"""A line for each image, of length 1, so that the product of two is their cosine."""


@dataclass(frozen=True, kw_only=True)
class Embeddings:
    """The vectors of a catalog's images. Images with the same stored bytes share one."""

    backbone: str
    digest: str
    """That of the backbone's files. Vectors compare only if theirs is the same."""
    vectors: Vectors
    places: Rows
    """For each row of the catalog, the place of its vector, or -1."""

    @property
    def first_rows(self) -> Rows:
        """For each vector, the first row that has it."""
        rows = np.flatnonzero(self.places >= 0)
        return rows[np.unique(self.places[rows], return_index=True)[1]]


def as_column(vectors: Vectors) -> pa.Array:
    """Returns each vector as its little-endian bytes, since Parquet has long lacked 16-bit floats."""
    data = pa.py_buffer(np.ascontiguousarray(vectors, "<f2"))
    return pa.Array.from_buffers(pa.binary(2 * vectors.shape[1]), len(vectors), [None, data])


def as_vectors(column: pa.ChunkedArray) -> Vectors:
    flat, width = column.combine_chunks(), column.type.byte_width // 2
    values = np.frombuffer(flat.buffers()[1], "<f2", len(flat) * width, 2 * width * flat.offset)
    return values.reshape(-1, width)
