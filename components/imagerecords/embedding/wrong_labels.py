"""Finds the labels that the predictions contradict, among the classes that the backbone can tell apart."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from imagerecords.dataset.catalog import Rows
from imagerecords.embedding.predictions import Predictor
from imagerecords.wording import count, some

FEWEST_PICTURES = 10
# A label is doubted if its chance is under this share of the likeliest class's.
_ODDS = 0.3
# Of two classes, guessing would give each image its own half of the time.
_LEAST_SEPARATION = 0.7
_LEAST_RECALL = 0.4
# With several labels, a class's mean chance must be this much higher where it is given than elsewhere.
_LEAST_GAP = 0.35
# Such a label is doubted within this share of the gap from the mean of the other side.
_OTHER_SIDE = 0.15


@dataclass
class Doubts:
    """The images, by their place among those that were judged, with the labels that would fit better."""

    scores: dict[int, float] = field(default_factory=dict)
    suggested: dict[int, list[int]] = field(default_factory=dict)
    too_small: list[int] = field(default_factory=list)
    confused: list[int] = field(default_factory=list)

    def warnings(self, class_names: Sequence[str]) -> list[str]:
        reasons = (
            (self.too_small, f"with under {FEWEST_PICTURES} distinct images"),
            (self.confused, "that the backbone cannot tell from the others"),
        )
        return [
            f"Wrong labels were not looked for in {count(len(ids), 'class', 'classes')} {why}: "
            f"{some([class_names[each] for each in ids])}."
            for ids, why in reasons
            if ids
        ]


def of_one_class(predictor: Predictor, places: Rows, label_ids: pa.Array, classes: int) -> Doubts:
    """Judges images that have one class each. `places` says which vector each has."""
    given = np.asarray(label_ids.flatten(), np.int64)
    sizes = _distinct_pictures(predictor.sets[places], given, classes)
    is_large = sizes >= FEWEST_PICTURES
    labels = np.full(len(predictor.vectors), -1)
    labels[places] = np.where(is_large[given], given, -1)
    likeliest, odds = given.copy(), np.ones(len(given))
    line_of = np.empty(len(labels), np.int64)
    order = np.argsort(places, kind="stable")
    bounds = np.searchsorted(places[order], np.arange(len(labels) + 1))
    for part, chances in predictor.predict(labels, classes) if is_large.any() else ():
        # Identical files share a vector, and each has its own label.
        images = np.concatenate([order[bounds[place] : bounds[place + 1]] for place in part])
        line_of[part] = np.arange(len(part))
        lines, highest = line_of[places[images]], chances.max(axis=1)
        likeliest[images] = chances.argmax(axis=1)[lines]
        odds[images] = (chances[lines, given[images]] + 1e-6) / (highest[lines] + 1e-6)
    is_weak, pairs = _confusions(given[is_large[given]], likeliest[is_large[given]], classes)
    is_judged = is_large & ~is_weak
    is_doubted = (odds < _ODDS) & is_judged[given] & is_judged[likeliest]
    doubted = np.flatnonzero(is_doubted & ~np.isin(given * classes + likeliest, pairs)).tolist()
    return Doubts(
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


def of_several_classes(predictor: Predictor, places: Rows, label_ids: pa.Array, classes: int) -> Doubts:
    """Judges images that have any number of classes, one class at a time."""
    owners, ids = (
        np.asarray(each, np.int64) for each in (pc.list_parent_indices(label_ids), label_ids.flatten())
    )
    sets, doubts = predictor.sets[places], Doubts()
    sizes, total = _distinct_pictures(sets[owners], ids, classes), len(np.unique(sets))
    for class_id in np.flatnonzero(sizes).tolist():
        if min(sizes[class_id], total - sizes[class_id]) < FEWEST_PICTURES:
            doubts.too_small.append(class_id)
            continue
        has = np.zeros(len(places), bool)
        has[owners[ids == class_id]] = True
        labels, chances = np.full(len(predictor.vectors), -1), np.zeros(len(predictor.vectors))
        labels[places] = has
        for part, found in predictor.predict(labels, 2):
            chances[part] = found[:, 1]
        low, high = chances[places[~has]].mean(), chances[places[has]].mean()
        if high - low < _LEAST_GAP:
            doubts.confused.append(class_id)
            continue
        between = np.clip((chances[places] - low) / (high - low), 0, 1)
        against = np.where(has, 1 - between, between)
        for image in np.flatnonzero(against > 1 - _OTHER_SIDE).tolist():
            so_far = doubts.suggested.get(image, label_ids[image].as_py())
            doubts.suggested[image] = sorted({*so_far} ^ {class_id})
            doubts.scores[image] = max(doubts.scores.get(image, 0), against[image])
    return doubts


def _distinct_pictures(sets: Rows, ids: Rows, classes: int) -> Rows:
    return np.bincount(np.unique(sets * classes + ids) % classes, minlength=classes)
