"""How a model is scored, blessed and compared, and those rules for the labels of whole images.

Plain accuracy flatters a model that always names the largest class, and any fixed bar is met by chance on
few images. So a model needs both a good score, and one that guessing would hardly ever reach.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, ClassVar

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray
from sklearn import metrics as sk

from imagerecords.dataset.catalog import Rows
from imagerecords.dataset.manifest import DatasetInfo
from imagerecords.labels.types import LABEL_TYPES, PRESENT
from imagerecords.serving import ModelFacts
from imagerecords.training.settings import TrainOptions

Values = NDArray[Any]
"""A row for each image. Labels are ids, multi-hot or numbers; scores have a column a class, or just one."""
Record = Callable[[str], list[Any]]
"""Gives the values of an image's record, by role."""

MAX_P_VALUE = 0.001
P_VALUE = "luck"
"""The p-value's key among the metrics."""
Z_95 = 1.96

_SHUFFLES, _MOST_SHUFFLED, _GUESSERS = 5000, 2000, 50_000


class Scorer(ABC):
    """What it takes to score, bless and compare the models of one task. The defaults are for classes."""

    headline: ClassVar[str] = "balanced_accuracy"
    """The metric that blesses a model, and compares two."""
    title: ClassVar[str] = "accuracy averaged over the classes"
    """The headline, as it stands in a sentence."""
    remedy: ClassVar[str] = "--fine-tune"
    class_metric: ClassVar[str] = "accuracy"
    """The name of the headline, for one class."""
    needs_export: ClassVar[bool] = False
    """Whether only a model from `export_model` can be scored, as no other says what its outputs mean."""

    @abstractmethod
    def labels(self, table: pa.Table, rows: Rows, classes: int) -> Values:
        """Returns the labels of these rows of a catalog."""

    def label_of_record(self, record: Record, dataset: DatasetInfo) -> Sequence[float]:
        kind = LABEL_TYPES[dataset.task]
        return kind.true_scores(kind.decode(record, dataset))

    def summarise(self, answer: Values, record: Record, facts: ModelFacts | None) -> Values:
        """Returns the floats that are kept of a model's answer about one image."""
        return answer

    def stack(self, rows: Sequence[Values]) -> Values:
        return np.array(rows)

    def match_classes(self, scores: Values, classes: Sequence[str], names: Sequence[str]) -> Values:
        """Returns the scores of a model of these `classes`, with the ids of `names`."""
        places = {name: place for place, name in enumerate(classes)}
        # The last column stands for each class that the model lacks.
        return np.pad(scores, [(0, 0), (0, 1)])[:, [places.get(name, -1) for name in names]]

    def describe_change(self, before: float, after: float) -> str:
        return f"{before:.1%} averaged over the classes, against {after:.1%}"

    def labels_from_lists(self, lists: Values) -> Values:
        """Returns the labels that records hold as a list of floats each."""
        return lists

    @abstractmethod
    def metrics(self, labels: Values, scores: Values) -> dict[str, float]:
        """Returns the metrics, but for `eval_images` and the p-value."""

    @abstractmethod
    def per_image_scores(self, labels: Values, scores: Values) -> Values:
        """Returns each image's part in the headline, whose sum is higher for a better model."""

    def tolerance(self, headline: float) -> float:
        """Returns by how much the headline must fall for a model to count as worse."""
        return 0.01

    @abstractmethod
    def mistakes(self, labels: Values, scores: Values) -> tuple[Rows, Values]:
        """Returns the places of the wrong answers, and how sure or how far off each is."""

    def by_class(self, labels: Values, scores: Values) -> dict[int, tuple[int, float]]:
        """Returns the images and the headline of each class that has images, by its id."""
        return {}

    def p_value(self, labels: Values, scores: Values) -> float:
        """Returns how often the same answers, shuffled, would fit the labels as well: a permutation test."""
        size = min(len(labels), _MOST_SHUFFLED)
        truth, answers = (each[:size].reshape(size, -1) for each in (labels, scores))
        truth, answers = truth - truth.mean(axis=0), answers - answers.mean(axis=0)
        return share_by_chance(truth @ answers.T.astype(np.float64))

    def missed_limits(self, metrics: Mapping[str, float], settings: TrainOptions) -> Iterator[str]:
        if not (score := metrics[self.headline]) >= settings.min_accuracy:
            yield (
                f"Its {self.title}, {score:.1%}, is below --min-accuracy, {settings.min_accuracy:.1%}. "
                f"Try more images, {self.remedy}, or a model of your own with --run-fn."
            )

    def objections(self, metrics: Mapping[str, float], settings: TrainOptions) -> Iterator[str]:
        yield from self.missed_limits(metrics, settings)
        if not metrics[P_VALUE] <= MAX_P_VALUE:
            yield (
                f"Blind guessing would do as well {metrics[P_VALUE]:.1%} of the time, and at most "
                f"{MAX_P_VALUE:.1%} is allowed. Check the labels, or add eval images."
            )

    def is_clearly_worse(self, ours: Values, theirs: Values) -> bool:
        """Compares `per_image_scores`, which needs far fewer images than comparing two intervals would."""
        losses = theirs - ours
        by_chance = Z_95 * losses.std() * np.sqrt(len(losses))
        return bool(losses.sum() > max(by_chance, self.tolerance(abs(theirs.sum()))))


class SingleLabelScorer(Scorer):
    def labels(self, table: pa.Table, rows: Rows, classes: int) -> Values:
        return np.asarray(pc.list_flatten(table["label_ids"].take(rows)), np.int64)

    def labels_from_lists(self, lists: Values) -> Values:
        return lists[:, 0].astype(np.int64)

    def metrics(self, labels: Values, scores: Values) -> dict[str, float]:
        balanced = round(float(self.per_image_scores(labels, scores).sum()), 12)
        return {"accuracy": sk.accuracy_score(labels, scores.argmax(axis=1)), self.headline: balanced}

    def per_image_scores(self, labels: Values, scores: Values) -> Values:
        sizes = np.bincount(labels)
        return np.asarray((scores.argmax(axis=1) == labels) / (sizes[labels] * np.count_nonzero(sizes)))

    def mistakes(self, labels: Values, scores: Values) -> tuple[Rows, Values]:
        wrong = np.flatnonzero(scores.argmax(axis=1) != labels)
        return wrong, scores.max(axis=1)[wrong]

    def by_class(self, labels: Values, scores: Values) -> dict[int, tuple[int, float]]:
        sizes, right = np.bincount(labels), np.bincount(labels, scores.argmax(axis=1) == labels)
        return {int(at): (int(sizes[at]), float(right[at] / sizes[at])) for at in np.flatnonzero(sizes)}

    def p_value(self, labels: Values, scores: Values) -> float:
        """Returns the share of blind guessers, who name each class as often as the model, that do as well.

        They are simulated, because a normal approximation fails for rare classes.
        """
        sizes = np.bincount(labels)
        shares = np.bincount(scores.argmax(axis=1), minlength=len(sizes)) / len(labels)
        random, present = np.random.default_rng(0), np.flatnonzero(sizes)
        recalls = sum(random.binomial(sizes[each], shares[each], _GUESSERS) / sizes[each] for each in present)
        return float(np.mean(recalls / len(present) >= self.per_image_scores(labels, scores).sum() - 1e-9))


class MultiLabelScorer(Scorer):
    def labels(self, table: pa.Table, rows: Rows, classes: int) -> Values:
        ids, hot = table["label_ids"].take(rows).combine_chunks(), np.zeros((len(rows), classes), np.float32)
        hot[np.asarray(pc.list_parent_indices(ids)), np.asarray(ids.flatten())] = 1
        return hot

    def metrics(self, labels: Values, scores: Values) -> dict[str, float]:
        has, named = labels > 0, scores >= PRESENT
        present = np.flatnonzero(has.any(axis=0))

        def mean_of(metric: Any, answers: Values) -> float:
            return float(sum(metric(has[:, at], answers[:, at]) for at in present) / max(1, len(present)))

        return {
            "accuracy": sk.accuracy_score(has, named),
            self.headline: round(float(self.per_image_scores(labels, scores).sum()), 12),
            "f1": mean_of(sk.f1_score, named),
            "mean_average_precision": mean_of(sk.average_precision_score, scores),
        }

    def per_image_scores(self, labels: Values, scores: Values) -> Values:
        """Takes the images with a class and those without it for two classes, of the same weight."""
        has = labels > 0
        is_judged = has.any(axis=0) & ~has.all(axis=0)
        is_judged = is_judged if is_judged.any() else ~is_judged
        has, named = has[:, is_judged], scores[:, is_judged] >= PRESENT
        alike = np.where(has, has.sum(axis=0), (~has).sum(axis=0))
        sides = has.any(axis=0).astype(int) + (~has).any(axis=0)
        return np.asarray(((has == named) / (alike * sides)).mean(axis=1))

    def mistakes(self, labels: Values, scores: Values) -> tuple[Rows, Values]:
        wrong = np.flatnonzero(((labels > 0) != (scores >= PRESENT)).any(axis=1))
        return wrong, np.abs(scores - labels).max(axis=1)[wrong]

    def by_class(self, labels: Values, scores: Values) -> dict[int, tuple[int, float]]:
        sizes = np.count_nonzero(labels, axis=0)
        return {
            int(at): (int(sizes[at]), float(self.per_image_scores(labels[:, [at]], scores[:, [at]]).sum()))
            for at in np.flatnonzero(sizes)
        }


class RegressionScorer(Scorer):
    headline = "mean_absolute_error"

    def labels(self, table: pa.Table, rows: Rows, classes: int) -> Values:
        return np.asarray(table["target"].take(rows), np.float32)

    def labels_from_lists(self, lists: Values) -> Values:
        return lists[:, 0]

    def metrics(self, labels: Values, scores: Values) -> dict[str, float]:
        labels, values = labels.astype(np.float64), scores[:, 0].astype(np.float64)
        return {
            self.headline: float(sk.mean_absolute_error(labels, values)),
            "root_mean_squared_error": float(sk.mean_squared_error(labels, values)) ** 0.5,
            "r_squared": float(sk.r2_score(labels, values)) if np.ptp(labels) else 0,
        }

    def per_image_scores(self, labels: Values, scores: Values) -> Values:
        return np.asarray(-np.abs(scores[:, 0].astype(np.float64) - labels) / len(labels))

    def mistakes(self, labels: Values, scores: Values) -> tuple[Rows, Values]:
        return np.arange(len(labels)), np.abs(scores[:, 0] - labels)

    def tolerance(self, headline: float) -> float:
        return 0.02 * headline

    def describe_change(self, before: float, after: float) -> str:
        return f"a mean error of {before:.4g}, against {after:.4g}"

    def missed_limits(self, metrics: Mapping[str, float], settings: TrainOptions) -> Iterator[str]:
        error = metrics[self.headline]
        if settings.max_error is not None and not error <= settings.max_error:
            yield f"Its mean error, {error:.4g}, is above --max-error, {settings.max_error:g}."
        if not metrics["r_squared"] > 0:
            yield "It does no better than always answering the mean. Try more images, or --fine-tune."


def share_by_chance(fits: Values) -> float:
    """Returns how often shuffled answers fit as well. `fits` rates each image against each image's answer."""
    random, own = np.random.default_rng(0), np.arange(len(fits))
    by_chance = np.array([fits[own, random.permutation(own)].sum() for _ in range(_SHUFFLES)])
    return float(np.mean(~(by_chance < np.trace(fits) - 1e-9)))


def wilson_interval(right: float, total: float) -> tuple[float, float]:
    """Returns the 95% interval of a share. Unlike the normal one, it holds for few images and near 100%."""
    if not total:
        return 0, 1
    middle = (right + Z_95**2 / 2) / (total + Z_95**2)
    reach = Z_95 * (right * (total - right) / total + Z_95**2 / 4) ** 0.5 / (total + Z_95**2)
    return max(0, middle - reach), min(1, middle + reach)
