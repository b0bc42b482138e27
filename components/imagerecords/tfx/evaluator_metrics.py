"""Our metrics, for TensorFlow Model Analysis. Beam's workers load this module, so it imports no TFX."""

import json
from collections.abc import Iterable, Sequence
from functools import partial
from typing import Any

import apache_beam as beam
import numpy as np
from tensorflow_model_analysis.metrics import metric_types
from tensorflow_model_analysis.proto import config_pb2

from imagerecords.training.inference import LABEL_KEY, SCORES_KEY
from imagerecords.training.scored import is_finite, scorer_for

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
        super().__init__(_computations, task=task, name=name)


def _computations(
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
            labels, scores = map(self._scorer.stack, zip(*answers, strict=True))
            if is_finite(scores):  # The Evaluator refuses others, with the cause.
                metrics |= self._scorer.metrics(self._scorer.labels_from_lists(labels), scores)
        key = partial(metric_types.MetricKey, model_name=self._model)
        return {key(name): float(each) for name, each in metrics.items()}
