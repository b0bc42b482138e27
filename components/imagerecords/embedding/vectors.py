"""Gives each image or box its vector: from a store on disk, or else from a worker that holds the backbone."""

import io
import math
import os
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import NoReturn

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import xxhash
from numpy.typing import NDArray
from PIL import Image

from imagerecords.dataset import catalog, names
from imagerecords.dataset.stored_images import StoredImages, records_at, stored_order
from imagerecords.dataset.vectors import Embeddings, Vectors, as_column, as_vectors
from imagerecords.embedding.weights import Weights
from imagerecords.errors import DataError
from imagerecords.images.types import Pixels
from imagerecords.runners.driver import Driver, Lost, in_batches, map_rows
from imagerecords.runners.progress import Progress
from imagerecords.storage import Location, local_cache
from imagerecords.streams import diverted_output

Checksums = NDArray[np.uint64]

_SUFFIX = ".vectors"
_SMALL_FILE_BYTES, _MOST_SMALL_FILES = 4 << 20, 32
_MERGED_ROWS = 32_768
# A kill costs one task. On a CPU, the smallest takes a few seconds.
_SMALLEST_TASK, _LARGEST_TASK, _TASKS = 32, 512, 1000
_FULL_SIZE = 1 << 20


@dataclass(frozen=True)
class EmbedTask:
    weights: Weights
    images: StoredImages
    rows: catalog.Rows
    records: pa.Table
    boxes: NDArray[np.float64] | None
    """The part of each record that is to be embedded, if not all of it."""


@dataclass(frozen=True)
class Embedded:
    rows: catalog.Rows
    embedded: catalog.Rows
    """Those of the rows whose images could be read."""
    vectors: Vectors

    @property
    def counters(self) -> dict[str, int]:
        return {"pictures_embedded": len(self.embedded)}


def embed(
    table: pa.Table,
    rows: catalog.Rows,
    images: StoredImages,
    weights: Weights,
    cache_dir: str | None,
    driver: Driver,
    progress: Progress,
    boxes: NDArray[np.float64] | None = None,
) -> Embeddings:
    """Embeds these live rows, or a box of each. One whose image can no longer be read gets no vector.

    With `boxes`, rows may repeat, and the result has a place for each box instead of for each row.
    """
    keys = table["checksum"].take(rows).to_numpy()
    if boxes is not None:
        crops = (key.tobytes() + box.tobytes() for key, box in zip(keys, boxes, strict=True))
        keys = np.fromiter(map(xxhash.xxh3_64_intdigest, crops), np.uint64)

    def task(batch: catalog.Rows) -> EmbedTask:
        parts = None if boxes is None else boxes[batch]
        return EmbedTask(weights, images, batch, records_at(table, rows[batch]), parts)

    wanted, first, places = np.unique(keys, return_index=True, return_inverse=True)
    vectors, is_known = np.zeros((len(wanted), 0), np.float16), np.zeros(len(wanted), bool)

    def collect(checksums: Checksums, found: Vectors) -> None:
        nonlocal vectors
        if not vectors.size:  # The first tell how long they all are.
            vectors = np.zeros((len(wanted), found.shape[1]), np.float16)
        at = np.searchsorted(wanted, checksums)
        vectors[at], is_known[at] = found, True

    store = VectorStore.of(weights, cache_dir)
    for checksums, found in store.find(wanted):
        collect(checksums, found)
    if len(missing := np.sort(first[~is_known])):
        # In this order, each task reads from few files.
        missing = missing[stored_order(table.select(["store", "offset"]).take(rows[missing]))]
        progress.start("Embedding" if boxes is None else "Embedding the boxes", len(missing))
        batches = in_batches(missing, int(np.clip(len(missing) // _TASKS, _SMALLEST_TASK, _LARGEST_TASK)))
        at_once = min(driver.workers_here, 1)  # One worker uses all of a machine's cores, or its GPU.
        for result in map_rows(
            embed_batch, task, batches, _give_up, driver, progress, row_by_row=False, at_once=at_once
        ):
            if len(result.embedded):
                store.add(keys[result.embedded], result.vectors)
                collect(keys[result.embedded], result.vectors)
        store.tidy()
    places = np.where(is_known, is_known.cumsum() - 1, -1)[places]
    if boxes is None:
        by_row = np.full(len(table), -1)
        by_row[rows] = places
        places = by_row
    vectors = vectors if is_known.all() else vectors[is_known]
    return Embeddings(backbone=weights.name, digest=weights.digest, vectors=vectors, places=places)


def embed_batch(task: EmbedTask) -> Embedded:
    with diverted_output(Path(os.devnull)):  # TensorFlow reports on every device that it does not find.
        from imagerecords.embedding.runtime import load_backbone, stretch  # Only workers need a runtime.

        backbone = load_backbone(task.weights)
        squares = _squares(task, lambda image: stretch(image, backbone.side), backbone.side)
        had = [square for square in squares if square is not None]
        vectors = backbone.vectors(had) if had else np.zeros((0, 0), np.float16)
    return Embedded(task.rows, task.rows[[square is not None for square in squares]], vectors)


def _squares(task: EmbedTask, stretch: Callable[[Image.Image], Pixels], side: int) -> list[Pixels | None]:
    """Returns what the backbone sees of each record. An image is decoded once for all its boxes."""
    if task.boxes is None:
        return task.images.map_images(stretch, task.records, side)
    firsts = catalog.first_alike(task.records["checksum"])
    squares: list[Pixels | None] = [None] * len(firsts)
    for first in np.unique(firsts):
        # Only one image is held at its full size.
        (image,) = task.images.map_images(lambda whole: whole, task.records.take([first]), _FULL_SIZE)
        if image is None:
            continue
        for at in np.flatnonzero(firsts == first):
            left, top, right, bottom = np.round(task.boxes[at] * (image.size * 2), 2)
            squares[at] = stretch(image.crop((int(left), int(top), math.ceil(right), math.ceil(bottom))))
    return squares


def _give_up(lost: Lost[EmbedTask]) -> NoReturn:
    raise DataError(
        f"The worker that runs {lost.task.weights.name} ended ({lost.how}). If memory ran out, give it "
        "more, or a smaller --backbone. The same command resumes."
    )


@dataclass(frozen=True)
class VectorStore:
    """Keeps vectors by their image's checksum, so that no image is embedded twice.

    It is a folder of Parquet files that are only added or removed, so that runs can share it.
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
