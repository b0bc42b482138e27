"""Gives each image its vector: from the store, or else from a worker that holds the backbone."""

import os
from dataclasses import dataclass
from pathlib import Path
from typing import NoReturn

import numpy as np
import pyarrow as pa

from imagerecords.dataset import catalog
from imagerecords.dataset.stored_images import StoredImages, records_at, stored_order
from imagerecords.dataset.vectors import Embeddings, Vectors
from imagerecords.embedding.store import Checksums, VectorStore
from imagerecords.embedding.weights import Weights
from imagerecords.errors import DataError
from imagerecords.runners.driver import Driver, Lost, in_batches, map_rows
from imagerecords.runners.progress import Progress
from imagerecords.streams import diverted_output

# A kill costs one task. On a CPU, the smallest takes a few seconds.
_SMALLEST_TASK, _LARGEST_TASK, _TASKS = 32, 512, 1000


@dataclass(frozen=True)
class EmbedTask:
    weights: Weights
    images: StoredImages
    rows: catalog.Rows
    records: pa.Table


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
) -> Embeddings:
    """Embeds these live rows. One whose image can no longer be read gets no vector."""

    def task(batch: catalog.Rows) -> EmbedTask:
        return EmbedTask(weights, images, batch, records_at(table, batch))

    wanted, first, places = np.unique(
        table["checksum"].take(rows).to_numpy(), return_index=True, return_inverse=True
    )
    found = _Collected(wanted)
    for checksums, vectors in store.find(wanted):
        found.add(checksums, vectors)
    if len(missing := _in_stored_order(table, rows[first[~found.is_known]])):
        progress.start("Embedding", len(missing))
        batches = in_batches(missing, int(np.clip(len(missing) // _TASKS, _SMALLEST_TASK, _LARGEST_TASK)))
        at_once = min(driver.workers_here, 1)  # One worker uses all of a machine's cores, or its GPU.
        for result in map_rows(
            embed_batch, task, batches, _give_up, driver, progress, row_by_row=False, at_once=at_once
        ):
            if len(result.checksums):
                store.add(result.checksums, result.vectors)
                found.add(result.checksums, result.vectors)
        store.tidy()
    by_row = np.full(len(table), -1)
    by_row[rows] = np.where(found.is_known, found.is_known.cumsum() - 1, -1)[places]
    vectors = found.vectors if found.is_known.all() else found.vectors[found.is_known]
    return Embeddings(backbone=weights.name, digest=weights.digest, vectors=vectors, places=by_row)


def embed_batch(task: EmbedTask) -> Embedded:
    with diverted_output(Path(os.devnull)):  # TensorFlow reports on every device that it does not find.
        from imagerecords.embedding.runtime import load_backbone, stretch  # Only workers need a runtime.

        backbone = load_backbone(task.weights)
        side = backbone.side
        squares = task.images.map_images(lambda image: stretch(image, side), task.records, side)
        had = [square for square in squares if square is not None]
        vectors = backbone.vectors(had) if had else np.zeros((0, 0), np.float16)
    checksums = task.records["checksum"].to_numpy()[[square is not None for square in squares]]
    return Embedded(task.rows, checksums, vectors)


def _give_up(lost: Lost[EmbedTask]) -> NoReturn:
    raise DataError(
        f"The worker that runs {lost.task.weights.name} ended ({lost.how}). If memory ran out, give it "
        "more, or a smaller --backbone. The same command resumes."
    )


def _in_stored_order(table: pa.Table, rows: catalog.Rows) -> catalog.Rows:
    """Sorts rows so that each task reads from few files."""
    return rows.take(stored_order(table.select(["store", "offset"]).take(rows)))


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
