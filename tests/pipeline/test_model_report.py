"""The figures that bless a model, against scikit-learn's, and the report on a thousand classes."""

import random
import re

import numpy as np
import pytest
from scipy import stats
from sklearn import metrics

import imagerecords
from imagerecords.checks.batch import Batch
from imagerecords.storage import Location
from imagerecords.training.model_report import Headline, render
from imagerecords.training.outcome import Evaluation, ModelComparison
from imagerecords.training.scored import Scored, scorer_for
from imagerecords.training.scoring import MAX_P_VALUE, P_VALUE, wilson_interval
from imagerecords.training.settings import TrainOptions

pytestmark = pytest.mark.slow

RANDOM = np.random.default_rng(0)


def test_the_metrics_of_several_labels():
    labels = (RANDOM.random((300, 4)) < [0.5, 0.2, 0.1, 0.05]).astype(np.float32)
    scores = np.round(0.3 * labels + 0.7 * RANDOM.random(labels.shape), 1)
    each_class = map(metrics.balanced_accuracy_score, labels.T, scores.T >= 0.5)
    assert scorer_for("multilabel").metrics(labels, scores) == pytest.approx(
        {
            "accuracy": metrics.accuracy_score(labels, scores >= 0.5),
            "balanced_accuracy": np.mean(list(each_class)),
            "f1": metrics.f1_score(labels, scores >= 0.5, average="macro"),
            "mean_average_precision": metrics.average_precision_score(labels, scores),
        }
    )


def test_the_metrics_of_a_number():
    labels = RANDOM.normal(50, 10, 200)
    values = labels + RANDOM.normal(2, 5, 200)
    assert scorer_for("regression").metrics(labels, values[:, None]) == pytest.approx(
        {
            "mean_absolute_error": metrics.mean_absolute_error(labels, values),
            "root_mean_squared_error": metrics.mean_squared_error(labels, values) ** 0.5,
            "r_squared": metrics.r2_score(labels, values),
        }
    )


def test_a_slice_of_one_image_has_metrics():
    assert scorer_for("regression").metrics(np.array([3.0]), np.array([[4.0]]))["r_squared"] == 0
    assert scorer_for("multilabel").metrics(np.array([[1, 0]]), np.array([[0.9, 0.1]]))["f1"] == 1


@pytest.mark.parametrize(("task", "shape"), [("regression", (80,)), ("multilabel", (80, 3))])
def test_only_answers_that_follow_the_labels_beat_chance(task, shape):
    labels, noise = RANDOM.random(shape).round(), RANDOM.random(shape).reshape(80, -1)
    assert scorer_for(task).p_value(labels, noise) > MAX_P_VALUE
    assert scorer_for(task).p_value(labels, noise * 0) == 1
    assert scorer_for(task).p_value(labels, noise + labels.reshape(80, -1)) <= MAX_P_VALUE


def judge(labels, answers):
    """Returns a classifier's metrics and the objections to it, as the Evaluator finds them."""
    scorer, labels, scores = scorer_for("classification"), np.array(labels), np.eye(30)[answers]
    found = scorer.metrics(labels, scores) | {P_VALUE: scorer.p_value(labels, scores)}
    return found, " ".join(scorer.objections(found, TrainOptions(min_accuracy=0)))


def test_always_naming_the_largest_class_is_no_better_than_guessing():
    found, objections = judge([0] * 990 + [1] * 10, [0] * 1000)
    assert found == {"accuracy": 0.99, "balanced_accuracy": 0.5, P_VALUE: 1}
    assert "Blind guessing would do as well 100.0% of the time" in objections


def test_the_p_value_is_the_chance_of_guessing_as_well():
    assert judge([0, 0, 1, 1], [0, 0, 1, 1])[0][P_VALUE] == pytest.approx(1 / 16, abs=0.005)
    assert judge([0, 1] * 6, [0, 1] * 6)[1] == ""


@pytest.mark.parametrize("shares", [[1, 1], [99, 1], [1] * 30, [50, 5, 1, 1]])
def test_guessers_are_not_blessed(shares):
    chance = random.Random(1)
    for _ in range(5):
        labels, guesses = (chance.choices(range(len(shares)), shares, k=300) for _ in range(2))
        assert "Blind guessing" in judge(labels, guesses)[1]


@pytest.mark.parametrize(("right", "total"), [(0, 5), (7, 10), (99, 100), (40, 40)])
def test_the_intervals_are_wilsons(right, total):
    expected = stats.binomtest(right, total).proportion_ci(method="wilson")
    assert wilson_interval(right, total) == pytest.approx(tuple(expected), abs=1e-4)


def test_an_equal_model_is_seldom_taken_for_a_worse_one():
    """It should be in 2.5% of the cases."""
    labels = np.arange(200) % 2

    def answers(accuracy):
        return np.eye(2)[np.where(RANDOM.random(200) < accuracy, labels, 1 - labels)]

    def verdicts(accuracy):
        scorer = scorer_for("classification")
        pairs = (
            [scorer.per_image_scores(labels, answers(each)) for each in (accuracy, 0.94)] for _ in range(4000)
        )
        return sum(scorer.is_clearly_worse(*pair) for pair in pairs) / 4000

    assert verdicts(0.94) < 0.035 and verdicts(0.66) == 1


def test_a_thousand_classes_give_a_small_matrix_of_those_that_are_confused(tmp_path):
    names = [f"<kind {n % 1000:03}>" for n in range(3000)]
    images = RANDOM.integers(0, 256, (3000, 8, 8, 3), np.uint8)
    imagerecords.write_arrays(images, names, tmp_path, split="eval=1")
    batch, scorer, rows = (
        Batch.of_dataset(Location.of(tmp_path)),
        scorer_for("classification"),
        np.arange(3000),
    )
    labels = scorer.labels(batch.catalog, rows, 1000)
    scores = np.eye(1000, dtype=np.float32)[np.where(labels == 777, 123, labels)]
    scored = Scored.of(batch, "eval", rows, scores)
    evaluation = Evaluation(task="classification", metrics={"eval": scored.metrics}, objections=[])
    page = render(batch, [scored], evaluation, Headline.of_evaluation(evaluation), ModelComparison()).decode()
    matrix = re.search(r'<table class="matrix">.*?</table>', page, re.DOTALL)[0]
    assert matrix.count("<tr>") == 16 and re.findall(r'"row" title="&lt;kind (\d+)', matrix)[:2] == [
        "777",
        "123",
    ]
    assert page.count("<figure") == 3 and "<kind" not in page and len(page) < 1_000_000
    assert all(f"kind {n:03}" in page for n in range(1000))
