"""How detectors and segmenters are scored. A record keeps an image's boxes or pixel counts as flat floats."""

import contextlib
import io
from abc import abstractmethod
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import numpy as np
import pyarrow as pa
from pycocotools import mask as coco_mask
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval

from imagerecords.dataset import catalog
from imagerecords.dataset.catalog import Rows
from imagerecords.dataset.features import EDGES, FIRST_OBJECT_ID
from imagerecords.dataset.manifest import DatasetInfo
from imagerecords.images import masks
from imagerecords.serving import ModelFacts
from imagerecords.training import placement
from imagerecords.training.scoring import Record, Scorer, Values, share_by_chance

CLASS, SCORE, IS_CROWD = 4, 5, 5
"""The columns of an object, after its box in fractions of the image. An answer has a score last."""
MATCH = 0.5
"""The overlap from which an answer has found a box."""

_PADDING = [-1.0] * 6  # TFMA takes an empty list for a missing one.
_CONFIDENT = 0.5
_GROUPS, _MOST_SHUFFLED = 20, 200
_GRID = 32
_SAMPLES = 2 * _GRID**2


class _SpatialScorer(Scorer):
    needs_export, remedy = True, "more --epochs"

    def stack(self, rows: Sequence[Values]) -> Values:
        return np.fromiter(rows, object, len(rows))

    def describe_change(self, before: float, after: float) -> str:
        return f"a {self.title} of {before:.1%}, against {after:.1%}"

    def per_image_scores(self, labels: Values, scores: Values) -> Values:
        """The headline is no sum over images, so groups of them get their parts by the jackknife."""
        groups = np.arange(len(labels)) % _GROUPS
        subsets = [groups >= 0, *(groups != each for each in np.unique(groups))]
        whole, *without = self._headlines(labels, scores, subsets)
        return np.asarray(whole / len(without) + np.mean(without) - np.array(without))

    @abstractmethod
    def _headlines(self, labels: Values, scores: Values, subsets: Sequence[Values]) -> Iterator[float]:
        """Yields the headline of each subset of the images."""


class BoxScorer(_SpatialScorer):
    """An image's labels, and its scores, are a table with a row for each object."""

    headline, title, class_metric = "map50", "mAP50", "ap50"

    def stack(self, rows: Sequence[Values]) -> Values:
        tables = (each.reshape(-1, len(_PADDING)) for each in rows)
        return super().stack([each[each[:, CLASS] >= 0] for each in tables])

    def labels(self, table: pa.Table, rows: Rows, classes: int) -> Values:
        columns = (catalog.cells(table, name, rows) for name in (*EDGES, "label_ids", "is_crowd"))
        return self.stack([np.array(each, np.float32).T for each in zip(*columns, strict=True)])

    def label_of_record(self, record: Record, dataset: DatasetInfo) -> Sequence[float]:
        ids = [each - FIRST_OBJECT_ID for each in record("label")]
        return [*np.array([*map(record, EDGES), ids, record("is_crowd")]).T.ravel(), *_PADDING]

    def summarise(self, answer: Values, record: Record, facts: ModelFacts | None) -> Values:
        (height,), (width,) = record("height"), record("width")
        found = answer[answer[:, CLASS] >= 0] / (width, height, width, height, 1, 1)
        return np.append(found, _PADDING).astype(np.float32)

    def match_classes(self, scores: Values, classes: Sequence[str], names: Sequence[str]) -> Values:
        ids, found = _ids_among(classes, names), self.stack(list(scores))
        for each in found:
            each[:, CLASS] = ids[each[:, CLASS].astype(int)]
        return found

    def metrics(self, labels: Values, scores: Values) -> dict[str, float]:
        found = list(self.average_precisions(labels, scores).values())
        return dict(zip(("map50", "map"), np.mean(found or [(0, 0)], axis=0).tolist(), strict=True))

    def average_precisions(self, labels: Values, scores: Values) -> dict[int, tuple[float, float]]:
        """Returns the AP at an overlap of 0.5, and that over 0.5 to 0.95, of each class that has boxes."""
        return _accumulate(_match(labels, scores))

    def by_class(self, labels: Values, scores: Values) -> dict[int, tuple[int, float]]:
        images = images_by_class(each[:, CLASS] for each in labels)
        return {at: (int(images[at]), own[0]) for at, own in self.average_precisions(labels, scores).items()}

    def _headlines(self, labels: Values, scores: Values, subsets: Sequence[Values]) -> Iterator[float]:
        matched = _match(labels, scores)
        results = matched.evalImgs  # They are by class, and then by image.
        for subset in subsets:
            matched.evalImgs = [each if subset[at % len(subset)] else None for at, each in enumerate(results)]
            yield float(np.mean([own[0] for own in _accumulate(matched).values()] or 0))

    def confident(self, labels: Values, scores: Values) -> list[Values]:
        """Returns each image's answers from a score of 0.5. A timid model gets as many as there are boxes."""
        best = np.sort(np.concatenate(scores)[:, SCORE])[::-1][: sum(map(len, labels))]
        least = best.min(initial=_CONFIDENT)
        return [each[(each[:, SCORE] >= least) & (each[:, SCORE] > 0)] for each in scores]

    def errors(self, labels: Values, scores: Values) -> Values:
        """Counts for each image the boxes that its confident answers miss, and the extra answers."""
        counts = []
        for truth, answers in zip(labels, self.confident(labels, scores), strict=True):
            hits, is_single = _hits(answers, truth), truth[:, IS_CROWD] == 0
            found = min(hits[:, is_single].any(axis=0).sum(), hits[:, is_single].any(axis=1).sum())
            excused = hits[:, ~is_single].any(axis=1) & ~hits[:, is_single].any(axis=1)
            counts.append((is_single.sum() - found, (~excused).sum() - found))
        return np.array(counts)

    def mistakes(self, labels: Values, scores: Values) -> tuple[Rows, Values]:
        errors = self.errors(labels, scores).sum(axis=1)
        return np.flatnonzero(errors), errors[errors > 0]

    def unlabelled(self, labels: Values, scores: Values) -> Iterator[tuple[int, Values]]:
        """Yields each confident answer that lies on no box of any class, with its image's place."""
        for at, answers in enumerate(self.confident(labels, scores)):
            is_free = ~(_overlaps(answers, labels[at]) >= MATCH).any(axis=1)
            yield from ((at, each) for each in answers[is_free])

    def p_value(self, labels: Values, scores: Values) -> float:
        """Returns how often answers would find as many boxes, and as surely, if given to other images."""
        shown = np.argsort([not len(each) for each in labels], kind="stable")[:_MOST_SHUFFLED]
        truths = labels[shown]
        boxes, owners = np.concatenate(truths), np.repeat(np.arange(len(truths)), list(map(len, truths)))
        fits = [
            np.bincount(owners, (_hits(each, boxes) * each[:, [SCORE]]).max(axis=0, initial=0), len(truths))
            for each in scores[shown]
        ]
        return share_by_chance(np.array(fits))


class MaskScorer(_SpatialScorer):
    """A row has the label and the answer at a grid of points, and then the pixels of each such pair."""

    headline, title, class_metric = "mean_iou", "mean IoU", "iou"

    def labels(self, table: pa.Table, rows: Rows, classes: int) -> Values:
        return np.zeros((len(rows), 1))

    def label_of_record(self, record: Record, dataset: DatasetInfo) -> Sequence[float]:
        return [0]

    def summarise(self, answer: Values, record: Record, facts: ModelFacts | None) -> Values:
        assert facts
        truth = masks.decode(record("mask")[0])
        answer = placement.answered_mask(answer, (len(truth), len(truth[0])), facts)
        pairs = truth.astype(np.uint16) << 8 | answer
        parts = np.array_split(pairs, 1 + pairs.size // 2**20)
        counts = np.asarray(sum(np.bincount(part.ravel(), minlength=1 << 16) for part in parts))
        seen = np.flatnonzero(counts[: masks.IGNORE << 8])
        grid = np.ix_(*((2 * np.arange(_GRID) + 1) * side // (2 * _GRID) for side in truth.shape))
        tallies = np.column_stack([seen >> 8, seen & 0xFF, counts[seen]])
        return np.concatenate([truth[grid], answer[grid], tallies], axis=None, dtype=np.float32)

    def match_classes(self, scores: Values, classes: Sequence[str], names: Sequence[str]) -> Values:
        ids, matched = np.full(masks.IGNORE + 1, -1), [each.copy() for each in scores]
        ids[: len(classes)] = _ids_among(classes, names)
        for row in matched:
            for answers in (row[_GRID**2 : _SAMPLES], row[_SAMPLES + 1 :: 3]):
                answers[:] = ids[answers.astype(int)]
        return self.stack(matched)

    def pixels(self, scores: Values) -> tuple[Values, Values, Values]:
        """Returns the pixels of each class that are right, that are labelled, and that are answered so."""
        truth, answer, counts = np.concatenate([each[_SAMPLES:] for each in scores]).reshape(-1, 3).T
        truth, answer = truth.astype(int), answer.astype(int)
        size = 1 + max(truth.max(initial=0), answer.max(initial=0))
        is_answered = (answer >= 0) & (answer != masks.IGNORE)  # A model that crops leaves the edges out.
        return (
            np.bincount(truth, counts * (truth == answer), size),
            np.bincount(truth, counts, size),
            np.bincount(answer[is_answered], counts[is_answered], size),
        )

    def ious(self, scores: Values) -> dict[int, float]:
        """Returns the IoU of each class that is among the labels or the answers."""
        right, labelled, answered = self.pixels(scores)
        union: Values = labelled + answered - right
        return {int(at): float(right[at] / union[at]) for at in np.flatnonzero(union)}

    def metrics(self, labels: Values, scores: Values) -> dict[str, float]:
        return {self.headline: float(np.mean(list(self.ious(scores).values()) or 0))}

    def by_class(self, labels: Values, scores: Values) -> dict[int, tuple[int, float]]:
        images = images_by_class(each[_SAMPLES::3] for each in scores)
        ious = self.ious(scores)
        return {int(at): (int(images[at]), ious[int(at)]) for at in np.flatnonzero(images)}

    def _headlines(self, labels: Values, scores: Values, subsets: Sequence[Values]) -> Iterator[float]:
        return (self.metrics(labels, scores[each])[self.headline] if each.any() else 0 for each in subsets)

    def mistakes(self, labels: Values, scores: Values) -> tuple[Rows, Values]:
        losses = np.array([1 - np.mean(list(self.ious(each).values()) or 1) for each in scores[:, None]])
        return np.flatnonzero(losses), losses[losses > 0]

    def p_value(self, labels: Values, scores: Values) -> float:
        """Returns how often masks would be right at as many points, if given to other images."""
        points = np.array([each[:_SAMPLES] for each in scores[:: 1 + len(scores) // _MOST_SHUFFLED]])
        truth, answers = np.split(points, 2, axis=1)
        fits = [((answers == each) & (each != masks.IGNORE)).sum(axis=1) for each in truth]
        return share_by_chance(np.array(fits))


def images_by_class(ids: Iterable[Values]) -> Values:
    """Counts the images that have each class, given the class ids of each image."""
    return np.bincount(np.concatenate(list(map(np.unique, ids))).astype(int))


def _ids_among(classes: Sequence[str], names: Sequence[str]) -> Values:
    places = {name: place for place, name in enumerate(names)}
    return np.array([places[name] for name in classes])


def _as_xywh(found: Values) -> Values:
    return np.column_stack([found[:, :2], found[:, 2:4] - found[:, :2]]).astype(np.float64)


def _overlaps(answers: Values, truth: Values) -> Values:
    """Returns the IoU of each answer with each box, or for a crowd the share of the answer that is in it."""
    found = coco_mask.iou(_as_xywh(answers), _as_xywh(truth), truth[:, IS_CROWD].astype(np.uint8))
    return np.reshape(found, (len(answers), len(truth)))


def _hits(answers: Values, truth: Values) -> Values:
    return np.asarray((_overlaps(answers, truth) >= MATCH) & (answers[:, [CLASS]] == truth[:, CLASS]))


def _as_coco(rows: Values, last_column: str) -> COCO:
    annotations: list[dict[str, Any]] = []
    for image, found in enumerate(rows):
        for box, (class_id, last) in zip(_as_xywh(found).tolist(), found[:, CLASS:].tolist(), strict=True):
            own = {"image_id": image, "category_id": int(class_id), "bbox": box, last_column: last}
            annotations.append({"id": len(annotations) + 1, "area": 1, **own})
    coco = COCO()
    coco.dataset = {
        "images": [{"id": image} for image in range(len(rows))],
        "categories": [{"id": each} for each in {each["category_id"] for each in annotations}],
        "annotations": annotations,
    }
    coco.createIndex()
    return coco


def _match(labels: Values, scores: Values) -> COCOeval:
    """Matches answers to boxes as COCO does, for objects of all sizes and 100 answers a class and image."""
    with contextlib.redirect_stdout(io.StringIO()):
        matched = COCOeval(_as_coco(labels, "iscrowd"), _as_coco(scores, "score"), "bbox")
        matched.params.areaRng, matched.params.maxDets = matched.params.areaRng[:1], [100]
        matched.evaluate()
    return matched


def _accumulate(matched: COCOeval) -> dict[int, tuple[float, float]]:
    if not matched.evalImgs:
        return {}
    with contextlib.redirect_stdout(io.StringIO()):
        matched.accumulate()
    by_class = zip(matched.params.catIds, matched.eval["precision"][..., 0, 0].mean(axis=1).T, strict=True)
    return {int(at): (float(own[0]), float(own.mean())) for at, own in by_class if own[0] >= 0}
