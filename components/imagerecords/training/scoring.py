"""How a model is scored, blessed and compared, for each task. It needs neither TensorFlow nor TFX.

Plain accuracy flatters a model that always names the largest class, and any fixed bar is met by chance on
few images. So a model needs both a good score, and one that guessing would hardly ever reach.
"""

from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Iterator, Mapping
from typing import Any, ClassVar

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from imagerecords.dataset.catalog import Rows
from imagerecords.labels.types import LABEL_TYPES, LabelType, MultiClass, SingleClass, Target
from imagerecords.training.settings import TrainOptions

Values = NDArray[Any]
"""A row for each image. Labels are ids, multi-hot or numbers; scores have a column a class, or just one."""

MAX_P_VALUE = 0.001
PRESENT = 0.5
"""Where an image may have several classes, it has those whose score is at least this."""
Z_95 = 1.96

_GUESSERS = 50_000
_SHUFFLES, _MOST_SHUFFLED = 5000, 2000


class Scorer(ABC):
    headline: ClassVar[str]
    """The metric that blesses a model, and compares two."""

    @abstractmethod
    def labels(self, table: pa.Table, rows: Rows, classes: int) -> Values:
        """Returns the labels of these rows of a catalog."""

    def of_lists(self, lists: Values) -> Values:
        """Returns the labels that records hold as a list of floats each."""
        return lists

    @abstractmethod
    def metrics(self, labels: Values, scores: Values) -> dict[str, float]:
        """Returns the metrics, but for `eval_images` and `luck`."""

    @abstractmethod
    def merits(self, labels: Values, scores: Values) -> Values:
        """Returns each image's part in the headline, whose sum is higher for a better model."""

    @abstractmethod
    def noticeable(self, headline: float) -> float:
        """Returns by how much the headline must fall for a model to count as worse."""

    def luck(self, labels: Values, scores: Values) -> float:
        """Returns how often the same answers, dealt out at random, would fit the labels as well."""
        truth, answers = (
            each[:_MOST_SHUFFLED].reshape(min(len(each), _MOST_SHUFFLED), -1) for each in (labels, scores)
        )
        fits = (truth - truth.mean(axis=0)) @ (answers - answers.mean(axis=0)).T.astype(np.float64)
        random, own = np.random.default_rng(0), np.arange(len(fits))
        by_chance = np.array([fits[own, random.permutation(own)].sum() for _ in range(_SHUFFLES)])
        return float(np.mean(~(by_chance < np.trace(fits) - 1e-9)))

    def objections(self, metrics: Mapping[str, float], settings: TrainOptions) -> Iterator[str]:
        if not metrics["luck"] <= MAX_P_VALUE:
            yield (
                f"Blind guessing would do as well {metrics['luck']:.1%} of the time, and at most "
                f"{MAX_P_VALUE:.1%} is allowed. Check the labels, or add eval images."
            )

    def is_clearly_worse(self, labels: Values, scores: Values, other: Values) -> bool:
        """Compares image by image, which needs far fewer of them than comparing two intervals would."""
        merits = self.merits(labels, other)
        losses = merits - self.merits(labels, scores)
        by_chance = Z_95 * losses.std() * np.sqrt(len(losses))
        return bool(losses.sum() > max(by_chance, self.noticeable(abs(merits.sum()))))


class _OfClasses(Scorer):
    headline = "balanced_accuracy"

    def noticeable(self, headline: float) -> float:
        return 0.01

    def objections(self, metrics: Mapping[str, float], settings: TrainOptions) -> Iterator[str]:
        if not metrics[self.headline] >= settings.min_accuracy:
            yield (
                f"Its accuracy averaged over the classes, {metrics[self.headline]:.1%}, is below "
                f"--min-accuracy, {settings.min_accuracy:.1%}. Try more images, more --epochs, or a model of "
                "your own with --run-fn."
            )
        yield from super().objections(metrics, settings)


class OneClass(_OfClasses):
    def labels(self, table: pa.Table, rows: Rows, classes: int) -> Values:
        return np.asarray(pc.list_flatten(table["label_ids"].take(rows)), np.int64)

    def of_lists(self, lists: Values) -> Values:
        return lists[:, 0].astype(np.int64)

    def metrics(self, labels: Values, scores: Values) -> dict[str, float]:
        right = scores.argmax(axis=1) == labels
        return {
            "accuracy": float(right.mean()),
            self.headline: round(float(self.merits(labels, scores).sum()), 12),
        }

    def merits(self, labels: Values, scores: Values) -> Values:
        sizes = np.bincount(labels)
        return np.asarray((scores.argmax(axis=1) == labels) / (sizes[labels] * np.count_nonzero(sizes)))

    def luck(self, labels: Values, scores: Values) -> float:
        return luck_of(Counter(zip(labels.tolist(), scores.argmax(axis=1).tolist(), strict=True)))


def luck_of(confusion: Mapping[tuple[int, int], int]) -> float:
    """Returns the share of blind guessers, who name each class as often as the model, that do as well.

    They are simulated, because a normal approximation fails for rare classes.
    """
    actual: Counter[int] = Counter()
    named: Counter[int] = Counter()
    for (label, prediction), images in confusion.items():
        actual[label] += images
        named[prediction] += images
    recalls = sum(confusion.get((label, label), 0) / images for label, images in actual.items())
    random, guessed = np.random.default_rng(0), np.zeros(_GUESSERS)
    for label in sorted(actual):
        guessed += random.binomial(actual[label], named[label] / actual.total(), _GUESSERS) / actual[label]
    return float(np.mean(guessed >= recalls - 1e-9))


class SeveralClasses(_OfClasses):
    def labels(self, table: pa.Table, rows: Rows, classes: int) -> Values:
        ids, hot = table["label_ids"].take(rows).combine_chunks(), np.zeros((len(rows), classes), np.float32)
        hot[np.asarray(pc.list_parent_indices(ids)), np.asarray(ids.flatten())] = 1
        return hot

    def metrics(self, labels: Values, scores: Values) -> dict[str, float]:
        has, named = labels > 0, scores >= PRESENT
        present = np.flatnonzero(has.any(axis=0))
        f1 = 2 * (has & named).sum(axis=0)[present] / (has.sum(axis=0) + named.sum(axis=0))[present]
        precisions = [average_precision(has[:, each], scores[:, each]) for each in present]
        return {
            "accuracy": float((has == named).all(axis=1).mean()),
            self.headline: round(float(self.merits(labels, scores).sum()), 12),
            "f1": float(f1.sum() / max(1, len(present))),
            "mean_average_precision": sum(precisions) / max(1, len(present)),
        }

    def merits(self, labels: Values, scores: Values) -> Values:
        """Takes the images with a class and those without it for two classes, of the same weight."""
        has = labels > 0
        is_judged = has.any(axis=0) & ~has.all(axis=0)
        is_judged = is_judged if is_judged.any() else ~is_judged
        has, named = has[:, is_judged], scores[:, is_judged] >= PRESENT
        alike = np.where(has, has.sum(axis=0), (~has).sum(axis=0))
        sides = has.any(axis=0).astype(int) + (~has).any(axis=0)
        return np.asarray(((has == named) / (alike * sides)).mean(axis=1))


def average_precision(has: Values, scores: Values) -> float:
    """Returns the mean precision at each image that has the class. Equal scores count together."""
    at_least = [len(each) - np.searchsorted(np.sort(each), scores[has]) for each in (scores[has], scores)]
    return float(np.mean(at_least[0] / at_least[1]))


class Number(Scorer):
    headline = "mean_absolute_error"

    def labels(self, table: pa.Table, rows: Rows, classes: int) -> Values:
        return np.asarray(table["target"].take(rows), np.float32)

    def of_lists(self, lists: Values) -> Values:
        return lists[:, 0]

    def metrics(self, labels: Values, scores: Values) -> dict[str, float]:
        errors = scores[:, 0].astype(np.float64) - labels
        squares, variance = float(np.mean(errors**2)), float(np.var(labels, dtype=np.float64))
        return {
            self.headline: float(np.abs(errors).mean()),
            "root_mean_squared_error": squares**0.5,
            "r_squared": 1 - squares / variance if variance else 0,
        }

    def merits(self, labels: Values, scores: Values) -> Values:
        return np.asarray(-np.abs(scores[:, 0].astype(np.float64) - labels) / len(labels))

    def noticeable(self, headline: float) -> float:
        return 0.02 * headline

    def objections(self, metrics: Mapping[str, float], settings: TrainOptions) -> Iterator[str]:
        error = metrics[self.headline]
        if settings.max_error is not None and not error <= settings.max_error:
            yield f"Its mean error, {error:.4g}, is above --max-error, {settings.max_error:g}."
        if not metrics["r_squared"] > 0:
            yield "It does no better than always answering the mean. Try more images, or more --epochs."
        yield from super().objections(metrics, settings)


SCORERS: dict[type[LabelType], Scorer] = {
    SingleClass: OneClass(),
    MultiClass: SeveralClasses(),
    Target: Number(),
}


def scorer_for(task: str) -> Scorer:
    return SCORERS[type(LABEL_TYPES[task])]


def wilson(right: float, total: float) -> tuple[float, float]:
    """Returns the 95% interval of a share. Unlike the normal one, it holds for few images and near 100%."""
    if not total:
        return 0, 1
    middle = (right + Z_95**2 / 2) / (total + Z_95**2)
    reach = Z_95 * (right * (total - right) / total + Z_95**2 / 4) ** 0.5 / (total + Z_95**2)
    return max(0, middle - reach), min(1, middle + reach)
