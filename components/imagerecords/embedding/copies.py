"""Finds altered copies: near neighbours whose pixels agree once one is laid over the other.

The cosine alone would not do, as two photos of one subject can be nearer than a photo and its crop.
"""

import functools
from dataclasses import dataclass
from typing import NoReturn

import numpy as np
import pyarrow as pa

from imagerecords.dataset.catalog import Rows
from imagerecords.dataset.stored_images import StoredImages, records_at
from imagerecords.embedding.alignment import SIDE, Sketch, agreement
from imagerecords.embedding.neighbours import Neighbours
from imagerecords.errors import DataError
from imagerecords.runners.driver import Driver, Lost, in_batches, map_rows
from imagerecords.runners.progress import Progress

_CANDIDATES = 3
_LEAST_COSINE = 0.5
# A copy is nearer than this share of the distance to a stranger: a neighbour too far off to be a copy.
_STANDS_OUT = 0.85
_NEAREST_STRANGER = 10
# Photos of one subject agree by about 0.2, and copies by over 0.9.
_AGREEMENT = 0.78
# Digits and icons agree by this much even with strangers, so only all but equal ones count as copies.
_PLAIN, _AGREEMENT_IF_PLAIN = 0.45, 0.98
_PAIRS_A_TASK = 256


@dataclass(frozen=True)
class CompareTask:
    images: StoredImages
    rows: Rows
    """The numbers of the candidates."""
    catalog_rows: Rows
    records: pa.Table
    pairs: Rows
    """Each line has places among `catalog_rows`: two images, and a stranger to each, or itself for none."""


@dataclass(frozen=True)
class Compared:
    rows: Rows
    copies: Rows

    @property
    def counters(self) -> dict[str, int]:
        return {"pairs_compared": len(self.rows)}


def candidates(neighbours: Neighbours, sets: Rows) -> Rows:
    """Returns the pairs that are worth comparing, each with its two strangers. Known copies share a set."""
    size, known = neighbours.places.shape
    own = np.arange(size)
    rank = min(known - 1, max(size // 10, _NEAREST_STRANGER))
    has_strangers = rank > _CANDIDATES
    strangers = neighbours.places[:, rank] if has_strangers else own
    reach = np.nan_to_num(1 - neighbours.cosines[:, rank], nan=1) if has_strangers else np.ones(size)
    others, cosines = neighbours.places[:, :_CANDIDATES], neighbours.cosines[:, :_CANDIDATES]
    stands_out = 1 - cosines < _STANDS_OUT * np.maximum(reach[:, None], reach[others])
    ones, ranks = np.nonzero(stands_out & (cosines >= _LEAST_COSINE) & (sets[:, None] != sets[others]))
    pairs = np.unique(np.sort(np.column_stack([ones, others[ones, ranks]]), axis=1), axis=0)
    return np.column_stack([pairs, strangers[pairs]])


def confirmed(pairs: Rows, table: pa.Table, images: StoredImages, driver: Driver, progress: Progress) -> Rows:
    """Returns those of the candidates that are copies. Both hold rows of the catalog."""

    def task(batch: Rows) -> CompareTask:
        rows, places = np.unique(pairs[batch], return_inverse=True)
        return CompareTask(images, batch, rows, records_at(table, rows), places.reshape(-1, 4))

    if len(pairs):
        progress.start("Aligning", len(pairs), "pair")
    batches = in_batches(np.arange(len(pairs)), _PAIRS_A_TASK)
    results = map_rows(compare_pairs, task, batches, _give_up, driver, progress, row_by_row=False)
    return np.concatenate([np.zeros((0, 2), np.int64), *(each.copies for each in results)])


def _give_up(lost: Lost[CompareTask]) -> NoReturn:
    raise DataError(
        f"A worker ended while it compared images ({lost.how}). If memory ran out, lower --workers. The "
        "same command embeds nothing again."
    )


def compare_pairs(task: CompareTask) -> Compared:
    def sketches(places: Rows) -> dict[int, Sketch]:
        places = np.unique(places)
        made = task.images.map_images(Sketch, task.records.take(places), SIDE)
        return {place: sketch for place, sketch in zip(places.tolist(), made, strict=True) if sketch}

    @functools.cache
    def agree(one: int, other: int) -> float:
        return agreement(known[one], known[other]) if one != other and {one, other} <= known.keys() else 0

    known = sketches(task.pairs[:, :2])
    likely = task.pairs[[agree(one, other) >= _AGREEMENT for one, other, _, _ in task.pairs]]
    known |= sketches(likely[:, 2:])
    is_copy = [
        agree(one, other) >= _AGREEMENT_IF_PLAIN or max(agree(one, first), agree(other, second)) < _PLAIN
        for one, other, first, second in likely
    ]
    return Compared(task.rows, task.catalog_rows[likely[np.array(is_copy, bool), :2]])
