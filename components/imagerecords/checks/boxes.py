"""The checks of boxes that need only their geometry: twins, and boxes that are odd for their class."""

from collections.abc import Iterator
from itertools import product

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from imagerecords.checks.model import DatasetFinding, FlaggedBox
from imagerecords.dataset import catalog
from imagerecords.dataset.catalog import Rows
from imagerecords.dataset.manifest import DatasetInfo
from imagerecords.dataset.objects import Objects
from imagerecords.wording import count

Floats = NDArray[np.float64]

_TWIN_IOU = 0.8
# This bounds the time where thousands of boxes lie on one spot.
_MOST_COMPARED = 32
_FEWEST_BOXES = 10
# An odd box is this many robust standard deviations from its class's median, and at least so many times off.
_DEVIATIONS, _LEAST_FACTOR = 5, 2.5
_MAD_TO_DEVIATION = 1.4826
_NEAR_EDGE = 0.01


def box_finding(kind: str, what: str, rows: Rows, boxes: list[FlaggedBox]) -> DatasetFinding:
    """Returns a case for each image. `rows` has the image of each box, and the worst boxes come first."""
    by_row: dict[int, list[FlaggedBox]] = {}
    for row, box in zip(rows.tolist(), boxes, strict=True):
        by_row.setdefault(row, []).append(box)
    message = f"{what}: {count(len(boxes), 'box', 'boxes')}, in {count(len(by_row), 'image')}."
    cases = pa.array([[row] for row in by_row], pa.list_(pa.int64()))
    return DatasetFinding(kind, message, len(by_row), cases, boxes=list(by_row.values()))


def find(table: pa.Table, info: DatasetInfo) -> Iterator[DatasetFinding]:
    """Finds twin boxes and odd boxes. A crowd's box is neither, since it is of no single object."""
    objects = Objects.of(table, catalog.live_rows(table)).without_crowds(table)
    if not len(objects.rows):
        return
    overlaps, twins = _twins(objects)
    if len(found := _highest_first(overlaps, overlaps > 0)):
        columns = (objects.places[found], overlaps[found], objects.places[twins[found]])
        boxes = list(map(FlaggedBox, *(each.tolist() for each in columns)))
        yield box_finding("twin_boxes", "Nearly on top of another", objects.rows[found], boxes)
    factors = _odd_factors(objects, table, info)
    if len(found := _highest_first(factors, factors > 0)):
        boxes = list(map(FlaggedBox, objects.places[found].tolist(), factors[found].tolist()))
        yield box_finding("odd_boxes", "Far from the size or shape of its class", objects.rows[found], boxes)


def _highest_first(scores: Floats, is_flagged: NDArray[np.bool_]) -> Rows:
    flagged = np.flatnonzero(is_flagged)
    return flagged[np.argsort(-scores[flagged], kind="stable")]


def _twins(objects: Objects) -> tuple[Floats, Rows]:
    """Returns each box's IoU with an earlier twin, or 0, and that twin. Repeats are another finding."""
    overlaps, twins = np.zeros(len(objects.rows)), np.zeros(len(objects.rows), np.int64)
    for earlier, later in _close_pairs(objects):
        one, other = objects.boxes[earlier], objects.boxes[later]
        common = np.minimum(one[:, 2:], other[:, 2:]) - np.maximum(one[:, :2], other[:, :2])
        shared = common.clip(0).prod(axis=1)
        iou = shared / (sum((each[:, 2:] - each[:, :2]).prod(axis=1) for each in (one, other)) - shared)
        is_repeat = (one == other).all(axis=1) & (objects.ids[earlier] == objects.ids[later])
        is_closer = (iou >= _TWIN_IOU) & (iou > overlaps[later]) & ~is_repeat
        overlaps[later[is_closer]], twins[later[is_closer]] = iou[is_closer], earlier[is_closer]
    return overlaps, twins


def _close_pairs(objects: Objects) -> Iterator[tuple[Rows, Rows]]:
    """Yields the pairs that may be twins, without trying all the pairs of an image.

    Boxes are sorted by image, octave of width, column and top, and compared with those that follow. Twins
    differ by under half an octave and half a column, so one of four shifted grids has both in one cell.
    """
    left, top, right, bottom = objects.boxes.T
    octaves, steps_down = -np.log2(right - left), 1 << 16
    reach = (bottom - top) * (1 - _TWIN_IOU) * steps_down + 1
    for octave_shift, column_shift in product((0, 0.5), repeat=2):
        octave = (octaves + octave_shift).astype(np.int64)
        column = np.ldexp(left, octave) + column_shift
        cell = (objects.rows * 32 + octave) * 4096 + column.astype(np.int64) % 4096
        keys = cell * 2 * steps_down + (top * steps_down).astype(np.int64)
        order = np.argsort(keys, kind="stable")
        keys, at = keys[order], np.arange(len(keys))
        for step in range(1, _MOST_COMPARED + 1):
            at = at[at + step < len(keys)]
            if not len(at := at[keys[at + step] - keys[at] <= reach[order[at]]]):
                break
            yield np.minimum(order[at], order[at + step]), np.maximum(order[at], order[at + step])


def _odd_factors(objects: Objects, table: pa.Table, info: DatasetInfo) -> Floats:
    """Returns how many times each odd box is off its class's median size or aspect, and 0 for the others."""
    canvas = objects.of_images(table, "width", "height")
    # A share of the image's side, so that the resolution does not matter.
    sides = np.log((objects.boxes[:, 2:] - objects.boxes[:, :2]) * canvas)
    sides -= np.log(canvas).mean(axis=1, keepdims=True)
    margins = _padding(objects, table, canvas) if info.options.get("resize") == "pad" else 0
    is_cut = np.minimum(objects.boxes[:, :2], 1 - objects.boxes[:, 2:]) <= margins + _NEAR_EDGE
    factors, order = np.zeros(len(sides)), np.argsort(objects.ids, kind="stable")
    for members in np.split(order, np.flatnonzero(np.diff(objects.ids[order])) + 1):
        if len(members) >= _FEWEST_BOXES:
            factors[members] = _factors_in_class(sides[members], is_cut[members])
    return factors


def _padding(objects: Objects, table: pa.Table, canvas: Floats) -> Floats:
    """Returns the share of the stored width and height that is padding at each edge."""
    source = objects.of_images(table, "source_width", "source_height")
    scales = np.where(objects.of_images(table, "orientation") > 4, source[:, ::-1], source) / canvas
    return np.asarray((1 - scales / scales.max(axis=1, keepdims=True)) / 2)


def _factors_in_class(sides: Floats, is_cut: NDArray[np.bool_]) -> Floats:
    """Judges the logarithms of one class's widths and heights."""
    to_size_and_aspect = np.array([[0.5, 1], [0.5, -1]])
    offsets = sides - np.median(sides, axis=0)
    measures = offsets @ to_size_and_aspect
    centre = np.median(measures, axis=0)
    spread = _MAD_TO_DEVIATION * np.median(np.abs(measures - centre), axis=0)
    # An object may go on past the image's edge, so a side that ends there is taken to be as long as suits.
    suiting = np.where(is_cut.all(axis=1, keepdims=True), 0, offsets[:, ::-1])
    offsets = np.where(is_cut, np.maximum(offsets, suiting), offsets)
    distances = np.abs(offsets @ to_size_and_aspect - centre)
    is_odd = distances > np.maximum(_DEVIATIONS * spread, np.log(_LEAST_FACTOR))
    return np.asarray((np.exp(distances) * is_odd).max(axis=1))
