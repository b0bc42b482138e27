"""Finds altered copies: near neighbours whose pixels agree once one is laid over the other.

The cosine alone would not do, as two photos of one subject can be nearer than a photo and its crop.
"""

import functools
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NoReturn

import cv2
import numpy as np
import pyarrow as pa
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray
from PIL import Image

from imagerecords.dataset.catalog import Rows
from imagerecords.dataset.stored_images import StoredImages, records_at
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

Grey = NDArray[Any]
SIDE = 64
"""Images are compared as squares of this side. The stretch to a square is undone with the rest."""
# Only the middle of a copy is sought, since its edges may be new: a border, or the corners after a turn.
_MARGIN = 8
_MIDDLE = SIDE - 2 * _MARGIN
_PATCH = 12
# The middle covers a patch of the other image at each of these sizes. The last is for a crop to 55%.
_SEARCH_SIDES = (16, 18, 21, 25, 29)
_TILTS = (0, -14, 14)
_REFINED = 2
_STEPS = (cv2.TERM_CRITERIA_COUNT | cv2.TERM_CRITERIA_EPS, 15, 1e-3)
# With more freedom than this, any two blobs could be made to fit.
_MOST_STRETCH = 2.0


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


def _poses() -> Iterator[Grey]:
    """Yields each mirror, quarter turn and tilt, as a map from the middle into its image."""
    centre = (_MIDDLE - 1) / 2
    for flip in (1, -1):
        for degrees in (quarter + tilt for quarter in (0, 90, 180, 270) for tilt in _TILTS):
            linear = cv2.getRotationMatrix2D((0, 0), degrees, 1)[:, :2] * [flip, 1]
            yield np.column_stack([linear, (SIDE - 1) / 2 - linear @ [centre, centre]])


_POSES = list(_poses())


class Sketch:
    """An image in grey, with what the search needs of it."""

    def __init__(self, image: Image.Image) -> None:
        square = image.convert("L").resize((SIDE, SIDE), Image.Resampling.BICUBIC)
        self.grey = np.asarray(square, np.float32)

    @cached_property
    def middles(self) -> list[Grey]:
        return [_warp(self.grey, pose) for pose in _POSES]

    @cached_property
    def patches(self) -> Grey:
        return _standardise(np.array([_shrink(each, _PATCH) for each in self.middles]))

    @cached_property
    def windows(self) -> Grey:
        views = (sliding_window_view(_shrink(self.grey, side), (_PATCH, _PATCH)) for side in _SEARCH_SIDES)
        return _standardise(np.concatenate([view.reshape(-1, _PATCH, _PATCH) for view in views]))


def _window_maps() -> Iterator[Grey]:
    for side in _SEARCH_SIDES:
        step = SIDE / side
        scale = _PATCH * step / _MIDDLE
        for top, left in np.ndindex(side - _PATCH + 1, side - _PATCH + 1):
            start = np.array([left, top]) * step + (scale - 1) / 2
            yield np.column_stack([np.eye(2) * scale, start]).astype(np.float32)


_WINDOW_MAPS = list(_window_maps())


def agreement(one: Sketch, other: Sketch) -> float:
    """Returns how well the fine detail of two images correlates, where they fit best. 1 is a copy."""
    fits = []
    for part, whole in ((one, other), (other, one)):
        scores = part.patches @ whole.windows.T
        for pose in np.argsort(-scores.max(axis=1))[:_REFINED]:
            window = int(scores[pose].argmax())
            fits.append((scores[pose, window], part.middles[pose], whole.grey, _WINDOW_MAPS[window]))
    fits.sort(key=lambda fit: -fit[0])
    return max(_refine(*fit[1:]) for fit in fits[:_REFINED])


def _refine(middle: Grey, whole: Grey, start: Grey) -> float:
    # OpenCV raises if the two will not converge, as with images that have nothing in common.
    with suppress(cv2.error):
        warp = cv2.findTransformECC(middle, whole, start.copy(), cv2.MOTION_AFFINE, _STEPS, None, 3)[1]
        if np.isfinite(warp).all() and np.linalg.cond(warp[:, :2]) <= _MOST_STRETCH:
            first, second = _standardise(np.array([_detail(middle), _detail(_warp(whole, warp))]))
            return float(first @ second)
    return 0.0


def _warp(grey: Grey, warp: Grey) -> Grey:
    flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
    warped = cv2.warpAffine(grey, warp, (_MIDDLE, _MIDDLE), flags=flags, borderMode=cv2.BORDER_REPLICATE)
    return np.asarray(warped)


def _shrink(grey: Grey, side: int) -> Grey:
    return np.asarray(cv2.resize(grey, (side, side), interpolation=cv2.INTER_AREA))


def _detail(grey: Grey) -> Grey:
    """Returns edges and texture, without the broad shapes that images of one subject share."""
    band = cv2.GaussianBlur(grey, (0, 0), 0.8) - cv2.GaussianBlur(grey, (0, 0), 2)
    # The root keeps one strong outline from outweighing all that lies within it.
    return np.asarray(np.sign(band) * np.sqrt(np.abs(band)))


def _standardise(stack: Grey) -> Grey:
    lines = stack.reshape(len(stack), -1)
    lines = lines - lines.mean(axis=1, keepdims=True)
    return np.asarray(lines / (np.linalg.norm(lines, axis=1, keepdims=True) + 1e-3))
