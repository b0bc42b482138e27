"""Gives each image or box its vector: from the store, or else from a worker that holds the backbone."""

import math
import os
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import NoReturn

import numpy as np
import pyarrow as pa
import xxhash
from numpy.typing import NDArray
from PIL import Image

from imagerecords.dataset import catalog
from imagerecords.dataset.stored_images import StoredImages, records_at, stored_order
from imagerecords.dataset.vectors import Embeddings, Vectors
from imagerecords.embedding.store import Checksums, VectorStore
from imagerecords.embedding.weights import Weights
from imagerecords.errors import DataError
from imagerecords.images.types import Pixels
from imagerecords.runners.driver import Driver, Lost, in_batches, map_rows
from imagerecords.runners.progress import Progress
from imagerecords.streams import diverted_output

# A kill costs one task. On a CPU, the smallest takes a few seconds.
_SMALLEST_TASK, _LARGEST_TASK, _TASKS = 32, 512, 1000
_FULL_SIZE = 1 << 20


@dataclass(frozen=True)
class EmbedTask:
    weights: Weights
    images: StoredImages
    rows: catalog.Rows
    records: pa.Table
    checksums: Checksums
    boxes: NDArray[np.float64] | None
    """The part of each record that is to be embedded, if not all of it."""


@dataclass(frozen=True)
class Embedded:
    rows: catalog.Rows
    checksums: Checksums
    vectors: Vectors

    @property
    def counters(self) -> dict[str, int]:
        return {"pictures_embedded": len(self.checksums)}


def embed(
    table: pa.Table,
    rows: catalog.Rows,
    images: StoredImages,
    weights: Weights,
    store: VectorStore,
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
        return EmbedTask(weights, images, batch, records_at(table, rows[batch]), keys[batch], parts)

    wanted, first, places = np.unique(keys, return_index=True, return_inverse=True)
    found = _Collected(wanted)
    for checksums, vectors in store.find(wanted):
        found.add(checksums, vectors)
    if len(missing := np.sort(first[~found.is_known])):
        # In this order, each task reads from few files.
        missing = missing[stored_order(table.select(["store", "offset"]).take(rows[missing]))]
        progress.start("Embedding" if boxes is None else "Embedding the boxes", len(missing))
        batches = in_batches(missing, int(np.clip(len(missing) // _TASKS, _SMALLEST_TASK, _LARGEST_TASK)))
        at_once = min(driver.workers_here, 1)  # One worker uses all of a machine's cores, or its GPU.
        for result in map_rows(
            embed_batch, task, batches, _give_up, driver, progress, row_by_row=False, at_once=at_once
        ):
            if len(result.checksums):
                store.add(result.checksums, result.vectors)
                found.add(result.checksums, result.vectors)
        store.tidy()
    places = np.where(found.is_known, found.is_known.cumsum() - 1, -1)[places]
    if boxes is None:
        by_row = np.full(len(table), -1)
        by_row[rows], places = places, by_row
    vectors = found.vectors if found.is_known.all() else found.vectors[found.is_known]
    return Embeddings(backbone=weights.name, digest=weights.digest, vectors=vectors, places=places)


def embed_batch(task: EmbedTask) -> Embedded:
    with diverted_output(Path(os.devnull)):  # TensorFlow reports on every device that it does not find.
        from imagerecords.embedding.runtime import load_backbone, stretch  # Only workers need a runtime.

        backbone = load_backbone(task.weights)
        side = backbone.side
        squares = _squares(task, lambda image: stretch(image, side), side)
        had = [square for square in squares if square is not None]
        vectors = backbone.vectors(had) if had else np.zeros((0, 0), np.float16)
    return Embedded(task.rows, task.checksums[[square is not None for square in squares]], vectors)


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


class _Collected:
    """The vectors of some sorted checksums, as they come. The first tell how long they all are."""

    def __init__(self, wanted: Checksums) -> None:
        self._wanted = wanted
        self.is_known = np.zeros(len(wanted), bool)
        self.vectors: Vectors = np.zeros((len(wanted), 0), np.float16)

    def add(self, checksums: Checksums, vectors: Vectors) -> None:
        if not self.vectors.size:
            self.vectors = np.zeros((len(self._wanted), vectors.shape[1]), np.float16)
        places = np.searchsorted(self._wanted, checksums)
        self.vectors[places], self.is_known[places] = vectors, True
