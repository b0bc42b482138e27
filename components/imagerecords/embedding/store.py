"""Keeps vectors by their image's checksum, so that no image is embedded twice."""

import io
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import xxhash
from numpy.typing import NDArray

from imagerecords.dataset import names
from imagerecords.dataset.vectors import Vectors, as_column, as_vectors
from imagerecords.embedding.weights import Weights
from imagerecords.storage import Location, local_cache

Checksums = NDArray[np.uint64]

_SUFFIX = ".vectors"
_SMALL_FILE_BYTES, _MOST_SMALL_FILES = 4 << 20, 32
_MERGED_ROWS = 32_768


@dataclass(frozen=True)
class VectorStore:
    """A folder of Parquet files that are only added or removed, so that runs can share it.

    Each is named by its checksum. One that fails it is removed, and its vectors are computed again.
    """

    folder: Location

    @classmethod
    def of(cls, weights: Weights, cache_dir: str | None) -> "VectorStore":
        parent = Location.of(cache_dir) if cache_dir else local_cache.local_folder("vectors")
        folder = parent / names.cache_folder(weights.key)
        folder.make_folder()
        return cls(folder)

    def find(self, wanted: Checksums) -> Iterator[tuple[Checksums, Vectors]]:
        """Yields what it holds of these sorted checksums, a file at a time."""
        for file in self._files():
            # A file may be damaged, or have been merged into another since the listing.
            with suppress(OSError, pa.ArrowException, IndexError), file.open_input() as stream:
                checksums = pq.ParquetFile(stream).read(["checksum"])[0].to_numpy()
                places = np.searchsorted(wanted, checksums).clip(max=len(wanted) - 1)
                if (is_wanted := wanted[places] == checksums).any() and (table := _read_checked(file)):
                    yield checksums[is_wanted], as_vectors(table["vector"])[is_wanted]

    def add(self, checksums: Checksums, vectors: Vectors) -> None:
        self._write(pa.table({"checksum": checksums, "vector": as_column(vectors)}))

    def tidy(self) -> None:
        """Merges the small files that each task leaves."""
        small = self._files(_SMALL_FILE_BYTES)
        parts: dict[Location, pa.Table] = {}
        for file in small if len(small) > _MOST_SMALL_FILES else ():
            if table := _read_checked(file):
                parts[file] = table
            if parts and (file is small[-1] or sum(map(len, parts.values())) >= _MERGED_ROWS):
                written = self._write(pa.concat_tables(parts.values()))
                with suppress(OSError):  # Another user's files may have to stay.
                    for merged in parts.keys() - {written}:
                        merged.remove()
                parts = {}

    def _files(self, most_bytes: float = float("inf")) -> list[Location]:
        listed = (each for each in self.folder.listing()[""] if each.name.endswith(_SUFFIX))
        return [self.folder / each.name for each in listed if each.size <= most_bytes]

    def _write(self, table: pa.Table) -> Location:
        content = io.BytesIO()
        pq.write_table(table, content, use_dictionary=False, compression="none", write_statistics=False)
        file = self.folder / _name_for(content.getvalue())
        file.write_bytes(content.getvalue())
        return file


def _name_for(content: bytes) -> str:
    return xxhash.xxh3_128_hexdigest(content) + _SUFFIX


def _read_checked(file: Location) -> pa.Table | None:
    with suppress(OSError):
        if _name_for(content := file.read_bytes()) == file.name:
            return pq.read_table(pa.BufferReader(content))
        file.remove()
    return None
