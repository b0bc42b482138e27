"""The model report: where a model fails, in figures and in images."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from sklearn.metrics import average_precision_score

from imagerecords.api.check import audit_batch
from imagerecords.checks.batch import Batch
from imagerecords.labels.types.classes import PRESENT
from imagerecords.report.overlays import colour_of
from imagerecords.report.rendering import render_template
from imagerecords.report.tiles import Previews
from imagerecords.training import scoring, worst_images
from imagerecords.training.outcome import (
    Evaluation,
    ModelComparison,
    Slices,
    TrainingOutcome,
    describe_left_out,
)
from imagerecords.training.scored import Scored
from imagerecords.training.scorer import Values
from imagerecords.training.scoring import wilson_interval
from imagerecords.training.spatial_scoring import CLASS, IS_CROWD, BoxScorer, MaskScorer, objects

_MISTAKES, _SIDE = 24, 192
_WORST_IMAGES, _CLASSES_IN_THE_KEY = 8, 20
_CLASSES_IN_THE_MATRIX = 15
_PAIRS = 12
_MOST_CLASSES, _MOST_SLICES = 2000, 200
_BINS = 10
_DOTS = 1500
_MET_THE_LIMITS = "Its score on eval is within the limits, and better than guessing."
_TITLES = {
    "accuracy": "Accuracy",
    "balanced_accuracy": "Averaged over the classes",
    "f1": "F1",
    "mean_average_precision": "Mean average precision",
    "mean_absolute_error": "Mean error",
    "root_mean_squared_error": "Root mean squared error",
    "r_squared": "R²",
    "map50": "mAP50",
    "map": "mAP",
    "mean_iou": "Mean IoU",
}
_SHARES = ("accuracy", "balanced_accuracy", "map50", "map", "mean_iou")
_CLASS_TITLES = {"accuracy": "accuracy", "ap50": "AP50", "iou": "IoU"}


class Headline(NamedTuple):
    title: str
    tone: str
    reasons: Sequence[str]

    @classmethod
    def of_evaluation(cls, evaluation: Evaluation) -> "Headline":
        """Says what the Evaluator can, which runs before the comparison."""
        if evaluation.objections or not evaluation.is_scored:
            return cls(
                "Not good enough to push", "serious", evaluation.objections or [evaluation.why_unscored]
            )
        ahead = "The Pusher will push it unless it falls short of the newest pushed model."
        return cls("Good enough to push", "clear", [_MET_THE_LIMITS, ahead])

    @classmethod
    def of_outcome(cls, outcome: TrainingOutcome) -> "Headline":
        if outcome.pushed_to is None:
            return cls("The model was not pushed", "serious", outcome.objections)
        if outcome.overruled:
            return cls("The model was pushed, but only by --allow-worse", "serious", outcome.overruled)
        why = (
            "It is not clearly worse than the model before it, and lacks none of its classes."
            if outcome.comparison
            else "There was no model before it, or it was the newest already."
        )
        return cls("The model was pushed", "clear", [f"{_MET_THE_LIMITS} {why}"])


class Proportion(NamedTuple):
    """A share with its 95% interval. One of nothing has no value."""

    value: float | None
    low: float
    high: float

    @classmethod
    def of(cls, right: float, total: float) -> "Proportion":
        return cls(right / total if total else None, *wilson_interval(right, total))


class Line(NamedTuple):
    name: str
    images: int
    cells: Sequence[Proportion | str]


class MetricTable(NamedTuple):
    title: str
    note: str
    header: Sequence[str]
    lines: Sequence[Line]
    hidden: int = 0


class Matrix(NamedTuple):
    names: Sequence[str]
    cells: Sequence[Sequence[tuple[int, int]]]
    """Each has its count, and a shade from 0 to 5."""
    has_others: bool


class Mistake(NamedTuple):
    row: int
    answer: str


def render(
    batch: Batch,
    splits: Sequence[Scored],
    evaluation: Evaluation,
    headline: Headline,
    comparison: ModelComparison,
    source: str = "",
) -> bytes:
    """Returns the page. The comparison is about the first of the splits."""
    previews, sections = Previews(audit_batch(batch)), []
    for scored in splits:
        view = _VIEWS[type(scored.scorer)](batch, scored, scored.class_names)
        view["tables"] += _slice_tables(scored, evaluation.slices.get(scored.split, {}))
        previews.ask([[mistake.row] for mistake in view.get("mistakes", ())], _SIDE)
        sections.append({"split": scored.split, "facts": _facts(scored), **view})
    return render_template(
        "model.html",
        source,
        info=batch.info,
        sections=sections,
        headline=headline,
        notes=[*filter(None, [comparison.summary]), *describe_left_out(evaluation.left_out)],
        changes=_change_table(splits[0], comparison) if comparison.old_metrics else None,
        tiles=previews.tiles(),
    ).encode()


def _facts(scored: Scored) -> list[tuple[str, str]]:
    figures = [
        (_title(name, scored.metrics), _figure(name, scored.metrics[name]))
        for name in _TITLES
        if name in scored.metrics
    ]
    return [("Images", f"{len(scored.rows):,}"), *figures]


def _change_table(scored: Scored, comparison: ModelComparison) -> tuple[list[tuple[str, str]], MetricTable]:
    """Returns the old and new figures of all the images, and those of each class."""
    old, new = comparison.old_metrics, scored.metrics
    facts = [
        (_title(name, new), f"{_figure(name, old[name])} → {_figure(name, new[name])}")
        for name in _TITLES
        if name in new
    ]
    lines = [
        Line(each.name, each.images, [f"{each.old:.1%}", f"{each.new:.1%}", each.change])
        for each in comparison.classes[:_MOST_CLASSES]
    ]
    note = (
        f"Each model's {_CLASS_TITLES[scored.scorer.class_metric]} on the class. The change is in points, "
        "and the largest fall comes first."
    )
    return facts, MetricTable(
        "Classes", note, ["Old", "New", "Change"], lines, len(comparison.classes) - len(lines)
    )


def _title(metric: str, metrics: Mapping[str, float]) -> str:
    return "All labels right" if metric == "accuracy" and "f1" in metrics else _TITLES[metric]


def _figure(metric: str, value: float) -> str:
    return f"{value:.1%}" if metric in _SHARES else f"{value:.4g}" if "error" in metric else f"{value:.2f}"


def _single_label_view(batch: Batch, scored: Scored, names: Sequence[str]) -> dict[str, Any]:
    labels, named, confidence = scored.labels, scored.scores.argmax(axis=1), scored.scores.max(axis=1)
    right, images, answers = (
        np.bincount(each, minlength=len(names)) for each in (labels[labels == named], labels, named)
    )
    wrong = np.flatnonzero(labels != named)
    pairs, times = np.unique(np.column_stack([labels[wrong], named[wrong]]), axis=0, return_counts=True)
    pairs, times = pairs[order := np.argsort(-times, kind="stable")], times[order]
    confusions = [
        Line(f"{names[label]} → {names[other]}", int(number), [Proportion.of(number, images[label])])
        for (label, other), number in zip(pairs[:_PAIRS], times, strict=False)
    ]
    tables = [_class_table(names, right, images, answers)]
    if len(names) > _CLASSES_IN_THE_MATRIX and confusions:
        tables.append(
            MetricTable("Commonest confusions", "The label, and the answer.", ["Of its class"], confusions)
        )
    return {
        "matrix": _matrix(labels, named, pairs, names),
        "tables": tables,
        "calibration": _calibration(confidence, labels == named),
        "mistakes": [
            Mistake(int(scored.rows[at]), f"{names[named[at]]}, {confidence[at]:.0%}")
            for at, _ in scored.mistakes()[:_MISTAKES]
        ],
    }


def _multi_label_view(batch: Batch, scored: Scored, names: Sequence[str]) -> dict[str, Any]:
    has, scores = scored.labels > 0, scored.scores
    named, misses = scores >= PRESENT, np.abs(scores - has)
    table = _class_table(names, (has & named).sum(axis=0), has.sum(axis=0), named.sum(axis=0))
    precisions = {
        names[at]: f"{average_precision_score(has[:, at], scores[:, at]):.2f}"
        for at in np.flatnonzero(has.any(axis=0))
    }
    lines = [line._replace(cells=[*line.cells, precisions.get(line.name, "")]) for line in table.lines]
    worst = misses.argmax(axis=1)
    return {
        "tables": [table._replace(header=[*table.header, "Average precision"], lines=lines)],
        "calibration": _calibration(scores.ravel(), has.ravel()),
        "mistakes": [
            Mistake(int(scored.rows[at]), f"{names[worst[at]]}, {scores[at, worst[at]]:.0%}")
            for at, _ in scored.mistakes()[:_MISTAKES]
        ],
    }


def _regression_view(batch: Batch, scored: Scored, names: Sequence[str]) -> dict[str, Any]:
    labels, values = scored.labels, scored.scores[:, 0]
    errors, lines = values - labels, []
    edges = np.unique(np.quantile(labels, np.linspace(0, 1, 6)))
    ranges = np.searchsorted(edges[1:-1], labels)
    for members in (ranges == each for each in np.unique(ranges)):
        own, size = errors[members], int(members.sum())
        margin = f" ± {1.96 * np.abs(own).std(ddof=1) / size**0.5:.2g}" if size > 1 else ""
        cells = [f"{np.abs(own).mean():.4g}{margin}", f"{own.mean():+.3g}"]
        lines.append(Line(f"{labels[members].min():.4g} to {labels[members].max():.4g}", size, cells))
    low, high = min(labels.min(), values.min()), max(labels.max(), values.max())
    points = np.column_stack([labels, values])[:: 1 + len(labels) // _DOTS]
    note = "The mean error has its 95% interval. A bias above 0 means answers that are too high."
    return {
        "tables": [MetricTable("By label", note, ["Mean error", "Bias"], lines)],
        "scatter": {
            "low": f"{low:.4g}",
            "high": f"{high:.4g}",
            "dots": _dots((points - low) / ((high - low) or 1)),
        },
        "mistakes": [
            Mistake(int(scored.rows[at]), f"{values[at]:.4g}") for at, _ in scored.mistakes()[:_MISTAKES]
        ],
    }


def _box_view(batch: Batch, scored: Scored, names: Sequence[str]) -> dict[str, Any]:
    scorer, labels, scores = BoxScorer(), scored.labels, scored.scores
    truths, answers = list(map(objects, labels)), scorer.confident(labels, scores)
    ids = [each[each[:, IS_CROWD] == 0, CLASS].astype(int) for each in truths]
    boxes, images = (np.bincount(np.concatenate(each)) for each in (ids, list(map(np.unique, ids))))
    worst_first = sorted(scorer.average_precisions(labels, scores).items(), key=lambda each: each[1])
    lines = [
        Line(names[at], int(images[at]), [f"{boxes[at]:,}", *(f"{each:.1%}" for each in precisions)])
        for at, precisions in worst_first
    ]
    note = (
        "The worst come first. AP50 is the average precision where an answer must overlap its box by half, "
        "and AP is its mean over overlaps from 50% to 95%."
    )
    worst, errors = [at for at, _ in scored.mistakes()[:_WORST_IMAGES]], scorer.errors(labels, scores)
    drawings = [
        (worst_images.box_overlay(truths[at], names), worst_images.box_overlay(answers[at], names))
        for at in worst
    ]
    captions = [f"{errors[at, 0]:,} missed, {errors[at, 1]:,} extra" for at in worst]
    return {
        "tables": [MetricTable("Classes", note, ["Boxes", "AP50", "AP"], lines)],
        "pairs": worst_images.draw_pairs(batch, scored.rows[worst], captions, drawings),
        "key": _colour_key(names, {at for both in drawings for each in both for at in each.ids}),
    }


def _mask_view(batch: Batch, scored: Scored, names: Sequence[str]) -> dict[str, Any]:
    scorer = MaskScorer()
    (right, labelled, answered), known = (
        scorer.pixels(scored.scores),
        scorer.by_class(scored.labels, scored.scores),
    )
    wholes = np.column_stack([labelled, answered])
    lines = [
        Line(
            names[at],
            known[at][0] if at in known else 0,
            [f"{iou:.1%}", *(f"{right[at] / whole:.1%}" if whole else "" for whole in wholes[at])],
        )
        for at, iou in sorted(scorer.ious(scored.scores).items(), key=lambda each: each[1])
    ]
    note = (
        "The worst come first. IoU is the share that is right of the pixels that have the class as label or "
        "answer. Recall is that share of those with the label, and precision of those with the answer."
    )
    losses = dict(scored.mistakes()[:_WORST_IMAGES])
    rows, captions = scored.rows[list(losses)], [f"mean IoU {1 - each:.0%}" for each in losses.values()]
    shown = {at for place in losses for at in scorer.ious(scored.scores[[place]])}
    return {
        "tables": [MetricTable("Classes", note, ["IoU", "Recall", "Precision"], lines)],
        "pairs": worst_images.draw_pairs(
            batch, rows, captions, worst_images.mask_overlays(batch, scored, rows)
        ),
        "key": _colour_key(names, shown - {0}),  # The first class is left untinted.
    }


_VIEWS = {
    scoring.SingleLabelScorer: _single_label_view,
    scoring.MultiLabelScorer: _multi_label_view,
    scoring.RegressionScorer: _regression_view,
    BoxScorer: _box_view,
    MaskScorer: _mask_view,
}


def _colour_key(names: Sequence[str], ids: set[int]) -> list[tuple[str, str]]:
    return [(names[at], colour_of(at)) for at in sorted(ids)[:_CLASSES_IN_THE_KEY]]


def _class_table(names: Sequence[str], right: Values, images: Values, answers: Values) -> MetricTable:
    seen = np.flatnonzero(images + answers)
    worst_first = seen[np.argsort(np.where(images, right / np.maximum(images, 1), 2)[seen], kind="stable")]
    lines = [
        Line(
            names[at],
            int(images[at]),
            [Proportion.of(right[at], images[at]), Proportion.of(right[at], answers[at])],
        )
        for at in worst_first[:_MOST_CLASSES]
    ]
    note = (
        "The worst come first. Recall is the share of a class's images that were found, and precision the "
        "share of such answers that were right. Bars are 95% intervals."
    )
    return MetricTable("Classes", note, ["Recall", "Precision"], lines, len(seen) - len(lines))


def _matrix(labels: Values, named: Values, confused: Values, names: Sequence[str]) -> Matrix:
    """Shows every class if they are few, and else those of the commonest confusions, with the rest as one."""
    has_others = len(names) > _CLASSES_IN_THE_MATRIX
    shown = list(dict.fromkeys([*(confused.ravel().tolist() if has_others else ()), *range(len(names))]))
    shown = shown[:_CLASSES_IN_THE_MATRIX]
    places = np.full(len(names), len(shown))
    places[shown] = np.arange(len(shown))
    counts = np.zeros((len(shown) + 1,) * 2, np.int64)
    np.add.at(counts, (places[labels], places[named]), 1)
    counts = counts[: len(shown), : len(shown) + has_others]
    shades = np.ceil(5 * np.sqrt(counts / np.maximum(counts.sum(axis=1, keepdims=True), 1))).astype(int)
    cells = [list(zip(*line, strict=True)) for line in zip(counts.tolist(), shades.tolist(), strict=True)]
    return Matrix([names[each] for each in shown], cells, has_others)


def _calibration(scores: Values, is_true: Values) -> dict[str, Any]:
    """Returns how often answers of each score are right, and the mean gap between the two."""
    bins = np.clip((scores * _BINS).astype(int), 0, _BINS - 1)
    sizes, said, true = (np.bincount(bins, weights, _BINS) for weights in (None, scores, is_true))
    marks = [
        (f"{100 * said[at] / sizes[at]:.1f}", Proportion.of(true[at], sizes[at]), int(sizes[at]))
        for at in np.flatnonzero(sizes)
    ]
    return {"marks": marks, "gap": f"{100 * np.abs(said - true).sum() / sizes.sum():.1f}"}


def _dots(shares: Values) -> list[tuple[str, str]]:
    return [(f"{100 * x:.1f}", f"{100 - 100 * y:.1f}") for x, y in shares]


def _slice_tables(scored: Scored, by_column: Slices) -> list[MetricTable]:
    shown = [name for name in _TITLES if name in scored.metrics]
    sign = -1 if "error" in shown[0] else 1
    tables = []
    for column, by_value in sorted(by_column.items()):
        slices = sorted(by_value.items(), key=lambda each: (sign * each[1][shown[0]], each[0]))
        lines = [
            Line(
                value,
                size := int(metrics["eval_images"]),
                [
                    Proportion.of(metrics[name] * size, size)
                    if name == "accuracy"
                    else _figure(name, metrics[name])
                    for name in shown
                ],
            )
            for value, metrics in slices[:_MOST_SLICES]
        ]
        header = [_title(name, scored.metrics) for name in shown]
        tables.append(
            MetricTable(f"By {column}", "The worst come first.", header, lines, len(slices) - len(lines))
        )
    return tables
