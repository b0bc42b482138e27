"""What it takes to score, bless and compare the models of one task."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, ClassVar

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from imagerecords.dataset.catalog import Rows
from imagerecords.dataset.manifest import DatasetInfo
from imagerecords.labels.types import LABEL_TYPES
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

_SHUFFLES, _MOST_SHUFFLED = 5000, 2000


class Scorer(ABC):
    headline: ClassVar[str]
    """The metric that blesses a model, and compares two."""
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

    @abstractmethod
    def tolerance(self, headline: float) -> float:
        """Returns by how much the headline must fall for a model to count as worse."""

    @abstractmethod
    def mistakes(self, labels: Values, scores: Values) -> tuple[Rows, Values]:
        """Returns the places of the wrong answers, and how sure or how far off each is."""

    def by_class(self, labels: Values, scores: Values) -> dict[int, tuple[int, float]]:
        """Returns the images and the headline of each class that has images, by its id."""
        return {}

    def p_value(self, labels: Values, scores: Values) -> float:
        """Returns how often the same answers, shuffled, would fit the labels as well: a permutation test."""
        truth, answers = (
            each[:_MOST_SHUFFLED].reshape(min(len(each), _MOST_SHUFFLED), -1) for each in (labels, scores)
        )
        return share_by_chance(
            (truth - truth.mean(axis=0)) @ (answers - answers.mean(axis=0)).T.astype(np.float64)
        )

    def objections(self, metrics: Mapping[str, float], settings: TrainOptions) -> Iterator[str]:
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


def object_to_low_score(title: str, score: float, settings: TrainOptions, remedy: str) -> Iterator[str]:
    if not score >= settings.min_accuracy:
        yield (
            f"Its {title}, {score:.1%}, is below --min-accuracy, {settings.min_accuracy:.1%}. "
            f"Try more images, {remedy}, or a model of your own with --run-fn."
        )


def share_by_chance(fits: Values) -> float:
    """Returns how often shuffled answers fit as well. `fits` rates each image against each image's answer."""
    random, own = np.random.default_rng(0), np.arange(len(fits))
    by_chance = np.array([fits[own, random.permutation(own)].sum() for _ in range(_SHUFFLES)])
    return float(np.mean(~(by_chance < np.trace(fits) - 1e-9)))
