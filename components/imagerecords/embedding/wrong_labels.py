"""Finds the labels that a cross-validated classifier contradicts, among classes that it can tell apart.

An image is predicted from the other images: never from its own label, nor from its copies'.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray
from sklearn.linear_model import LogisticRegression

from imagerecords.dataset.catalog import Rows
from imagerecords.dataset.vectors import Vectors
from imagerecords.embedding.linear import centre_and_spread, fit_logistic, sample_by_class
from imagerecords.embedding.neighbours import Neighbours
from imagerecords.labels.types import LabelType, MultiLabel, SingleClass
from imagerecords.runners.driver import in_batches
from imagerecords.wording import count, some

Probabilities = NDArray[np.float32]
"""A row for each image, and a column for each class."""

_FOLDS = 5
_VOTERS = 15
_NEIGHBOURS_SHOWN = 3
# A linear head learns little from more images than this, and with more classes it would not fit in memory.
_MOST_TO_TRAIN_ON, _MOST_CLASSES = 50_000, 1000
# This is low, so that the head does not learn the very errors that it is to find.
_INVERSE_L2 = 2.0
_CELLS_AT_ONCE = 1 << 22
_FEWEST_IMAGES = 10
# A label is doubted if its probability is under this share of the likeliest class's.
_ODDS = 0.3
# Of two classes, guessing would give each image its own half of the time.
_LEAST_SEPARATION = 0.7
_LEAST_RECALL = 0.4
# With several labels, a class's mean probability must be this much higher where it is given than elsewhere.
_LEAST_GAP = 0.35
# Such a label is doubted within this share of the gap from the mean of the other side.
_OTHER_SIDE = 0.15


@dataclass(frozen=True)
class Predictor:
    """Takes the mean of a linear head, trained on the other folds, and of the neighbours' votes."""

    vectors: Vectors
    neighbours: Neighbours
    sets: Rows
    """Copies have the same number here."""

    def predict(self, places: Rows, given: Rows, classes: int) -> Iterator[tuple[Rows, Probabilities]]:
        """Yields the numbers of some images, and their probabilities, until each has had its turn.

        `places` has each image's vector, which identical files share, and `given` its class or -1.
        """
        labels = np.full(len(self.vectors), -1)
        labels[places] = given
        at_once = max(1, _CELLS_AT_ONCE // max(classes, self.vectors.shape[1]))
        for fold in range(_FOLDS):
            is_held_out = self.sets % _FOLDS == fold
            head = self._head(np.flatnonzero(~is_held_out & (labels >= 0)), labels, classes)
            for images in in_batches(np.flatnonzero((is_held_out & (labels >= 0))[places]), at_once):
                probabilities = self._votes(places[images], labels, classes)
                if head:
                    probabilities[:, head.classes_] += head.predict_proba(self._features(places[images]))
                yield images, probabilities / np.maximum(probabilities.sum(axis=1, keepdims=True), 1e-6)

    def nearest_others(self, place: int) -> Rows:
        """Returns the places of a vector's few nearest neighbours, without its copies or theirs."""
        one_of_each = {self.sets[place]: place}
        for other in self.neighbours.places[place]:
            one_of_each.setdefault(self.sets[other], other)
        return np.array(list(one_of_each.values())[1 : 1 + _NEIGHBOURS_SHOWN], np.int64)

    def _head(self, places: Rows, labels: Rows, classes: int) -> LogisticRegression | None:
        if classes > _MOST_CLASSES or len(np.unique(labels[places])) < 2:
            return None
        # Vectors are in the order of their checksums, so each class's first are a fair sample.
        places = places[sample_by_class(labels[places], _MOST_TO_TRAIN_ON)]
        return fit_logistic(self._features(places), labels[places], _INVERSE_L2)

    def _votes(self, places: Rows, labels: Rows, classes: int) -> Probabilities:
        others = self.neighbours.places[places]
        may_vote = (labels[others] >= 0) & (self.sets[others] != self.sets[places, None])
        lines, ranks = np.nonzero(may_vote & (may_vote.cumsum(axis=1) <= _VOTERS))
        cells = lines * classes + labels[others[lines, ranks]]
        votes = np.bincount(cells, minlength=len(places) * classes).reshape(-1, classes)
        return np.asarray(votes / np.maximum(votes.sum(axis=1, keepdims=True), 1), np.float32)

    def _features(self, places: Rows) -> NDArray[np.float32]:
        centre, spread = self._centre_and_spread
        return (self.vectors[places].astype(np.float32) - centre) / spread

    @cached_property
    def _centre_and_spread(self) -> tuple[NDArray[np.float32], float]:
        return centre_and_spread(self.vectors[:_MOST_TO_TRAIN_ON])


@dataclass
class LabelIssues:
    """The images, by their place among those that were scored, with the labels that would fit better."""

    scores: dict[int, float] = field(default_factory=dict)
    suggested: dict[int, list[int]] = field(default_factory=dict)
    too_small: list[int] = field(default_factory=list)
    confused: list[int] = field(default_factory=list)

    def warnings(self, class_names: Sequence[str]) -> list[str]:
        reasons = (
            (self.too_small, f"with under {_FEWEST_IMAGES} distinct images"),
            (self.confused, "that the backbone cannot tell from the others"),
        )
        return [
            f"Wrong labels were not looked for in {count(len(ids), 'class', 'classes')} {why}: "
            f"{some([class_names[each] for each in ids])}."
            for ids, why in reasons
            if ids
        ]


def find_in_single_label(
    predictor: Predictor, places: Rows, label_ids: pa.Array, classes: int
) -> LabelIssues:
    """Finds wrong labels where images have one class each. `places` says which vector each has."""
    given = np.asarray(label_ids.flatten(), np.int64)
    sizes = _count_distinct(predictor.sets[places], given, classes)
    is_large = sizes >= _FEWEST_IMAGES
    likeliest, odds = given.copy(), np.ones(len(given))
    for images, probabilities in predictor.predict(places, np.where(is_large[given], given, -1), classes):
        own = probabilities[np.arange(len(images)), given[images]]
        likeliest[images] = probabilities.argmax(axis=1)
        odds[images] = (own + 1e-6) / (probabilities.max(axis=1) + 1e-6)
    is_weak, pairs = _confusions(given[is_large[given]], likeliest[is_large[given]], classes)
    is_judged = is_large & ~is_weak
    is_doubted = (odds < _ODDS) & is_judged[given] & is_judged[likeliest]
    doubted = np.flatnonzero(is_doubted & ~np.isin(given * classes + likeliest, pairs)).tolist()
    return LabelIssues(
        {image: 1 - odds[image] for image in doubted},
        {image: [int(likeliest[image])] for image in doubted},
        too_small=np.flatnonzero(~is_large & (sizes > 0)).tolist(),
        confused=np.union1d(np.flatnonzero(is_weak), pairs // classes).tolist(),
    )


def _confusions(given: Rows, predicted: Rows, classes: int) -> tuple[NDArray[np.bool_], Rows]:
    """Returns which classes are seldom recognised, and the pairs that pass for each other.

    A pair is its first class times `classes`, plus its second, and comes in both orders.
    """
    right = np.bincount(given[given == predicted], minlength=classes)
    is_weak = right < _LEAST_RECALL * np.bincount(given, minlength=classes)
    pairs, times = np.unique((given * classes + predicted)[given != predicted], return_counts=True)
    mistaken = dict(zip(pairs.tolist(), times.tolist(), strict=True))
    confused = []
    for pair, number in mistaken.items():
        one, other = divmod(pair, classes)
        back = other * classes + one
        kept = right[one] / (right[one] + number), right[other] / max(right[other] + mistaken.get(back, 0), 1)
        # A single slip towards a class that is seldom recognised says nothing about the class that slipped.
        if np.mean(kept) < _LEAST_SEPARATION and (kept[0] < 0.9 or not is_weak[other]):
            confused += [pair, back]
    return is_weak, np.array(confused, np.int64)


def find_in_multi_label(predictor: Predictor, places: Rows, label_ids: pa.Array, classes: int) -> LabelIssues:
    """Finds wrong labels where images have any number of classes, one class at a time."""
    owners, ids = flattened(label_ids)
    sets, issues = predictor.sets[places], LabelIssues()
    sizes, total = _count_distinct(sets[owners], ids, classes), len(np.unique(sets))
    for class_id in np.flatnonzero(sizes).tolist():
        if min(sizes[class_id], total - sizes[class_id]) < _FEWEST_IMAGES:
            issues.too_small.append(class_id)
            continue
        has, probabilities = np.zeros(len(places), bool), np.zeros(len(places))
        has[owners[ids == class_id]] = True
        for images, found in predictor.predict(places, has.astype(np.int64), 2):
            probabilities[images] = found[:, 1]
        low, high = probabilities[~has].mean(), probabilities[has].mean()
        if high - low < _LEAST_GAP:
            issues.confused.append(class_id)
            continue
        between = np.clip((probabilities - low) / (high - low), 0, 1)
        against = np.where(has, 1 - between, between)
        for image in np.flatnonzero(against > 1 - _OTHER_SIDE).tolist():
            so_far = issues.suggested.get(image, label_ids[image].as_py())
            issues.suggested[image] = sorted({*so_far} ^ {class_id})
            issues.scores[image] = max(issues.scores.get(image, 0), against[image])
    return issues


def flattened(label_ids: pa.Array) -> tuple[Rows, Rows]:
    """Returns the image and the class of each label."""
    lengths = np.asarray(label_ids.value_lengths().fill_null(0)) if len(label_ids) else 0
    return np.arange(len(label_ids)).repeat(lengths), np.asarray(label_ids.flatten(), np.int64)


def _count_distinct(sets: Rows, ids: Rows, classes: int) -> Rows:
    return np.bincount(np.unique(sets * classes + ids) % classes, minlength=classes)


FINDERS: dict[type[LabelType], Callable[..., LabelIssues]] = {
    SingleClass: find_in_single_label,
    MultiLabel: find_in_multi_label,
}
"""By the kind of label. Other kinds have no class of the whole image that could be wrong."""
