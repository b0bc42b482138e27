"""Our metrics, for TensorFlow Model Analysis."""

import json
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import apache_beam as beam
import numpy as np
from tensorflow_model_analysis.metrics import metric_types
from tensorflow_model_analysis.proto import config_pb2

from imagerecords.training.inference import LABEL_KEY, SCORES_KEY
from imagerecords.training.scoring import OneClass, luck_of, scorer_for

# This counts the images of each pair of true and predicted class.
Confusion = Counter[tuple[int, int]]
_Answers = list[tuple[Any, Any]]


def eval_config(task: str, slice_keys: Sequence[str]) -> config_pb2.EvalConfig:
    """Returns the config for records that hold a label and a model's scores."""
    config = config_pb2.EvalConfig()
    config.model_specs.add(label_key=LABEL_KEY, prediction_key=SCORES_KEY)
    for keys in ([], *([key] for key in slice_keys)):
        config.slicing_specs.add(feature_keys=keys)
    metrics = config.metrics_specs.add().metrics
    metrics.add(class_name=TaskScores.__name__, module=__name__, config=json.dumps({"task": task}))
    return config


class TaskScores(metric_types.Metric):  # type: ignore[misc]
    """All the metrics of a task."""

    def __init__(self, task: str, name: str = "eval_images") -> None:
        super().__init__(_of_task, task=task, name=name)


def _of_task(
    task: str, name: str, model_names: list[str] | None = None
) -> list[metric_types.MetricComputation]:
    model = (model_names or [""])[0]
    key = metric_types.MetricKey(name, model_name=model)
    return [metric_types.MetricComputation(keys=[key], preprocessors=None, combiner=_Gather(task, model))]


class _Gather(beam.CombineFn):  # type: ignore[misc]
    def __init__(self, task: str, model: str) -> None:
        self._scorer, self._model = scorer_for(task), model

    def create_accumulator(self) -> _Answers:
        return []

    def add_input(self, answers: _Answers, example: metric_types.StandardMetricInputs) -> _Answers:
        answers.append((np.ravel(example.label), np.ravel(example.prediction)))
        return answers

    def merge_accumulators(self, parts: Iterable[_Answers]) -> _Answers:
        return [answer for part in parts for answer in part]

    def extract_output(self, answers: _Answers) -> dict[Any, float]:
        metrics: dict[str, float] = {"eval_images": len(answers)}
        if answers:
            labels, scores = map(np.array, zip(*answers, strict=True))
            metrics |= self._scorer.metrics(self._scorer.of_lists(labels), scores)
        return {
            metric_types.MetricKey(name, model_name=self._model): float(each)
            for name, each in metrics.items()
        }


def measure(confusion: Mapping[tuple[int, int], int]) -> dict[str, float]:
    """Returns a classifier's metrics, over the classes that have eval images."""
    if not (total := sum(confusion.values())):
        return {"eval_images": 0, "accuracy": 0, "balanced_accuracy": 0, "luck": 1}
    labels, named = np.repeat(list(confusion), list(confusion.values()), axis=0).T
    scores = np.arange(named.max() + 1) == named[:, None]
    return {"eval_images": total, **OneClass().metrics(labels, scores), "luck": luck_of(confusion)}


class ClassifierScore(metric_types.Metric):  # type: ignore[misc]
    """One metric of a classifier. Specs that the first release compiled name it."""

    def __init__(self, name: str) -> None:
        super().__init__(_computations, name=name)


def _computations(name: str, model_names: list[str] | None = None) -> list[metric_types.MetricComputation]:
    key = metric_types.MetricKey(name, model_name=(model_names or [""])[0])
    return [metric_types.MetricComputation(keys=[key], preprocessors=None, combiner=_Tally(key))]


class _Tally(beam.CombineFn):  # type: ignore[misc]
    def __init__(self, key: metric_types.MetricKey) -> None:
        self._key = key

    def create_accumulator(self) -> Confusion:
        return Counter()

    def add_input(self, confusion: Confusion, example: metric_types.StandardMetricInputs) -> Confusion:
        label, scores = np.ravel(example.label), example.prediction
        scores = scores["scores"] if isinstance(scores, Mapping) else scores
        confusion[int(label[0] if label.size == 1 else label.argmax()), int(np.argmax(scores))] += 1
        return confusion

    def merge_accumulators(self, parts: Iterable[Confusion]) -> Confusion:
        return sum(parts, Counter())

    def extract_output(self, confusion: Confusion) -> dict[Any, float]:
        return {self._key: float(measure(confusion)[self._key.name])}
