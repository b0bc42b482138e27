"""How a model is scored, blessed and compared, for each task. It needs neither TensorFlow nor TFX.

Plain accuracy flatters a model that always names the largest class, and any fixed bar is met by chance on
few images. So a model needs both a good score, and one that guessing would hardly ever reach.
"""

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from sklearn import metrics as sk

from imagerecords.dataset.catalog import Rows
from imagerecords.labels import types
from imagerecords.labels.types.classes import PRESENT
from imagerecords.serving import OPTIONS_FILE
from imagerecords.storage import Location
from imagerecords.training.scorer import Z_95, Scorer, Values, object_to_low_score
from imagerecords.training.settings import TrainOptions
from imagerecords.training.spatial_scoring import BoxScorer, MaskScorer

_GUESSERS = 50_000


class _ClassScorer(Scorer):
    headline = "balanced_accuracy"

    def metrics(self, labels: Values, scores: Values) -> dict[str, float]:
        return {self.headline: round(float(self.per_image_scores(labels, scores).sum()), 12)}

    def tolerance(self, headline: float) -> float:
        return 0.01

    def objections(self, metrics: Mapping[str, float], settings: TrainOptions) -> Iterator[str]:
        yield from object_to_low_score(
            "accuracy averaged over the classes", metrics[self.headline], settings, "--fine-tune"
        )
        yield from super().objections(metrics, settings)


class SingleLabelScorer(_ClassScorer):
    def labels(self, table: pa.Table, rows: Rows, classes: int) -> Values:
        return np.asarray(pc.list_flatten(table["label_ids"].take(rows)), np.int64)

    def labels_from_lists(self, lists: Values) -> Values:
        return lists[:, 0].astype(np.int64)

    def metrics(self, labels: Values, scores: Values) -> dict[str, float]:
        return {
            "accuracy": sk.accuracy_score(labels, scores.argmax(axis=1)),
            **super().metrics(labels, scores),
        }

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


class MultiLabelScorer(_ClassScorer):
    def labels(self, table: pa.Table, rows: Rows, classes: int) -> Values:
        ids, hot = table["label_ids"].take(rows).combine_chunks(), np.zeros((len(rows), classes), np.float32)
        hot[np.asarray(pc.list_parent_indices(ids)), np.asarray(ids.flatten())] = 1
        return hot

    def metrics(self, labels: Values, scores: Values) -> dict[str, float]:
        has, named = labels > 0, scores >= PRESENT
        present = np.flatnonzero(has.any(axis=0))

        def mean_of(metric: Any, answers: Values) -> float:
            return float(
                sum(metric(has[:, each], answers[:, each]) for each in present) / max(1, len(present))
            )

        return {
            "accuracy": sk.accuracy_score(has, named),
            **super().metrics(labels, scores),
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

    def objections(self, metrics: Mapping[str, float], settings: TrainOptions) -> Iterator[str]:
        error = metrics[self.headline]
        if settings.max_error is not None and not error <= settings.max_error:
            yield f"Its mean error, {error:.4g}, is above --max-error, {settings.max_error:g}."
        if not metrics["r_squared"] > 0:
            yield "It does no better than always answering the mean. Try more images, or --fine-tune."
        yield from super().objections(metrics, settings)


_SCORERS: dict[type[types.LabelType], Scorer] = {
    types.SingleClass: SingleLabelScorer(),
    types.MultiLabel: MultiLabelScorer(),
    types.Target: RegressionScorer(),
    types.Boxes: BoxScorer(),
    types.Instances: BoxScorer(),
    types.Segmentation: MaskScorer(),
}


def scorer_for(task: str) -> Scorer:
    return _SCORERS[type(types.LABEL_TYPES[task])]


def can_score(model: Location, task: str) -> bool:
    scorer = _SCORERS.get(type(types.LABEL_TYPES[task]))
    return scorer is not None and (not scorer.needs_export or (model / OPTIONS_FILE).exists())


def wilson_interval(right: float, total: float) -> tuple[float, float]:
    """Returns the 95% interval of a share. Unlike the normal one, it holds for few images and near 100%."""
    if not total:
        return 0, 1
    middle = (right + Z_95**2 / 2) / (total + Z_95**2)
    reach = Z_95 * (right * (total - right) / total + Z_95**2 / 4) ** 0.5 / (total + Z_95**2)
    return max(0, middle - reach), min(1, middle + reach)
