"""The model report: where a model fails, in figures and in images."""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from sklearn.metrics import average_precision_score

from imagerecords.checks.batch import Batch
from imagerecords.dataset.catalog import Rows
from imagerecords.images import masks
from imagerecords.labels.label_type import Overlay
from imagerecords.labels.types import PRESENT
from imagerecords.report.overlays import legend
from imagerecords.report.rendering import render_template
from imagerecords.report.tiles import AnswerView, Previews, View
from imagerecords.runners.progress import Progress
from imagerecords.serving import read_facts
from imagerecords.training import placement, scoring
from imagerecords.training.outcome import (
    Evaluation,
    ModelComparison,
    Slices,
    TrainingOutcome,
    describe_left_out,
)
from imagerecords.training.prediction import predict_files
from imagerecords.training.scored import Scored, records_of
from imagerecords.training.scoring import Values, wilson_interval
from imagerecords.training.spatial_scoring import CLASS, IS_CROWD, BoxScorer, MaskScorer, images_by_class

_MISTAKES, _SIDE = 24, 192
_WORST_IMAGES, _WORST_SIDE, _CLASSES_IN_THE_KEY = 8, 400, 20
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
            reasons = evaluation.objections or [evaluation.why_unscored]
            return cls("Not good enough to push", "serious", reasons)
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


Line = tuple[str, int, Sequence[Proportion | str]]
"""A name, its number of images, and its figures."""
Mistake = tuple[Sequence[View], str]
"""The views of an image, and what the model said of it."""


class MetricTable(NamedTuple):
    title: str
    note: str
    header: Sequence[str]
    lines: Sequence[Line]
    hidden: int = 0


def render(
    batch: Batch,
    splits: Sequence[Scored],
    evaluation: Evaluation,
    headline: Headline,
    comparison: ModelComparison,
    source: str = "",
) -> bytes:
    """Returns the page. The comparison is about the first of the splits."""
    previews, sections = Previews(batch, inflates=True), []
    for scored in splits:
        view = _VIEWS[type(scored.scorer)](scored)
        view["tables"] += _slice_tables(scored, evaluation.slices.get(scored.split, {}))
        # The model has decoded every image, so these few need no budget.
        side = _WORST_SIDE if "key" in view else _SIDE
        previews.ask([views for views, _ in view["mistakes"]], side, math.inf)
        figures = [(title, _figure(name, scored.metrics[name])) for name, title in _titles(scored).items()]
        sections.append({"split": scored.split, "facts": [("Images", len(scored.rows)), *figures], **view})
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


def _change_table(scored: Scored, comparison: ModelComparison) -> tuple[list[tuple[str, str]], MetricTable]:
    """Returns the old and new figures of all the images, and those of each class."""
    facts = [
        (title, f"{_figure(name, comparison.old_metrics[name])} → {_figure(name, scored.metrics[name])}")
        for name, title in _titles(scored).items()
    ]
    lines = [
        (each.name, each.images, [f"{each.old:.1%}", f"{each.new:.1%}", each.change])
        for each in comparison.classes[:_MOST_CLASSES]
    ]
    note = (
        f"Each model's {_CLASS_TITLES[scored.scorer.class_metric]} on the class. The change is in points, "
        "and the largest fall comes first."
    )
    hidden = len(comparison.classes) - len(lines)
    return facts, MetricTable("Classes", note, ["Old", "New", "Change"], lines, hidden)


def _titles(scored: Scored) -> dict[str, str]:
    """Returns the title of each metric that is shown."""
    titles = {name: title for name, title in _TITLES.items() if name in scored.metrics}
    return titles | {"accuracy": "All labels right"} if "f1" in titles else titles


def _figure(metric: str, value: float) -> str:
    return f"{value:.1%}" if metric in _SHARES else f"{value:.4g}" if "error" in metric else f"{value:.2f}"


def _mistakes(scored: Scored, answer_at: Callable[[int], str]) -> list[Mistake]:
    return [([int(scored.rows[at])], answer_at(at)) for at, _ in scored.mistakes()[:_MISTAKES]]


def _single_label_view(scored: Scored) -> dict[str, Any]:
    names, labels = scored.class_names, scored.labels
    named, confidence = scored.scores.argmax(axis=1), scored.scores.max(axis=1)
    is_right = labels == named
    right, images, answers = (
        np.bincount(each, minlength=len(names)) for each in (labels[is_right], labels, named)
    )
    pairs, times = np.unique(np.column_stack([labels, named])[~is_right], axis=0, return_counts=True)
    commonest_first = np.argsort(-times, kind="stable")
    pairs, times = pairs[commonest_first], times[commonest_first]
    confusions = [
        (f"{names[label]} → {names[other]}", int(number), [Proportion.of(number, images[label])])
        for (label, other), number in zip(pairs[:_PAIRS], times, strict=False)
    ]
    tables = [_class_table(names, right, images, answers)]
    if len(names) > _CLASSES_IN_THE_MATRIX and confusions:
        note = "The label, and the answer."
        tables.append(MetricTable("Commonest confusions", note, ["Of its class"], confusions))
    return {
        "matrix": _matrix(labels, named, pairs, names),
        "tables": tables,
        "calibration": _calibration(confidence, is_right),
        "mistakes": _mistakes(scored, lambda at: f"{names[named[at]]}, {confidence[at]:.0%}"),
    }


def _multi_label_view(scored: Scored) -> dict[str, Any]:
    names, has, scores = scored.class_names, scored.labels > 0, scored.scores
    named, worst = scores >= PRESENT, np.abs(scores - has).argmax(axis=1)
    table = _class_table(names, (has & named).sum(axis=0), has.sum(axis=0), named.sum(axis=0))
    precisions = {
        names[at]: f"{average_precision_score(has[:, at], scores[:, at]):.2f}"
        for at in np.flatnonzero(has.any(axis=0))
    }
    lines = [(name, images, [*cells, precisions.get(name, "")]) for name, images, cells in table.lines]
    return {
        "tables": [table._replace(header=[*table.header, "Average precision"], lines=lines)],
        "calibration": _calibration(scores.ravel(), has.ravel()),
        "mistakes": _mistakes(scored, lambda at: f"{names[worst[at]]}, {scores[at, worst[at]]:.0%}"),
    }


def _regression_view(scored: Scored) -> dict[str, Any]:
    labels, values = scored.labels, scored.scores[:, 0]
    errors, lines = values - labels, []
    edges = np.unique(np.quantile(labels, np.linspace(0, 1, 6)))
    ranges = np.searchsorted(edges[1:-1], labels)
    for members in (ranges == each for each in np.unique(ranges)):
        own, size = errors[members], int(members.sum())
        margin = f" ± {scoring.Z_95 * np.abs(own).std(ddof=1) / size**0.5:.2g}" if size > 1 else ""
        cells = [f"{np.abs(own).mean():.4g}{margin}", f"{own.mean():+.3g}"]
        lines.append((f"{labels[members].min():.4g} to {labels[members].max():.4g}", size, cells))
    low, high = min(labels.min(), values.min()), max(labels.max(), values.max())
    shares = (np.column_stack([labels, values])[:: 1 + len(labels) // _DOTS] - low) / ((high - low) or 1)
    dots = [(f"{100 * x:.1f}", f"{100 - 100 * y:.1f}") for x, y in shares]
    note = "The mean error has its 95% interval. A bias above 0 means answers that are too high."
    return {
        "tables": [MetricTable("By label", note, ["Mean error", "Bias"], lines)],
        "scatter": {"low": f"{low:.4g}", "high": f"{high:.4g}", "dots": dots},
        "mistakes": _mistakes(scored, lambda at: f"{values[at]:.4g}"),
    }


def _box_view(scored: Scored) -> dict[str, Any]:
    scorer, names, labels, scores = BoxScorer(), scored.class_names, scored.labels, scored.scores
    answers = scorer.confident(labels, scores)
    ids = [each[each[:, IS_CROWD] == 0, CLASS].astype(int) for each in labels]
    boxes, images = np.bincount(np.concatenate(ids)), images_by_class(ids)
    worst_first = sorted(scorer.average_precisions(labels, scores).items(), key=lambda each: each[1])
    lines = [
        (names[at], int(images[at]), [f"{boxes[at]:,}", *(f"{each:.1%}" for each in precisions)])
        for at, precisions in worst_first
    ]
    note = (
        "The worst come first. AP50 is the average precision where an answer must overlap its box by half, "
        "and AP is its mean over overlaps from 50% to 95%."
    )
    errors, mistakes, shown = scorer.errors(labels, scores), [], set[int]()
    for at, _ in scored.mistakes()[:_WORST_IMAGES]:
        row, answered = int(scored.rows[at]), tuple(answers[at][:, CLASS].astype(int).tolist())
        edges = tuple(map(tuple, answers[at][:, :CLASS].tolist()))
        overlay = Overlay(edges, answered, tuple(names[each] for each in answered))
        caption = f"{errors[at, 0]:,} missed, {errors[at, 1]:,} extra"
        mistakes.append(([row, AnswerView(row, overlay)], caption))
        shown.update(answered, labels[at][:, CLASS].astype(int).tolist())
    return {
        "tables": [MetricTable("Classes", note, ["Boxes", "AP50", "AP"], lines)],
        "mistakes": mistakes,
        "key": legend(names, sorted(shown)[:_CLASSES_IN_THE_KEY], of_masks=False),
    }


def _mask_view(scored: Scored) -> dict[str, Any]:
    scorer, names, lines = MaskScorer(), scored.class_names, []
    right, *wholes = scorer.pixels(scored.scores)
    for at, iou in sorted(scorer.ious(scored.scores).items(), key=lambda each: each[1]):
        images = scored.by_class[at][0] if at in scored.by_class else 0
        shares = (f"{right[at] / whole[at]:.1%}" if whole[at] else "" for whole in wholes)
        lines.append((names[at], images, [f"{iou:.1%}", *shares]))
    note = (
        "The worst come first. IoU is the share that is right of the pixels that have the class as label or "
        "answer. Recall is that share of those with the label, and precision of those with the answer."
    )
    losses = dict(scored.mistakes()[:_WORST_IMAGES])
    answers = zip(_answered_masks(scored, scored.rows[list(losses)]), losses.values(), strict=True)
    shown = {at for place in losses for at in scorer.ious(scored.scores[[place]])}
    return {
        "tables": [MetricTable("Classes", note, ["IoU", "Recall", "Precision"], lines)],
        "mistakes": [([view.row, view], f"mean IoU {1 - loss:.0%}") for view, loss in answers],
        "key": legend(names, sorted(shown)[:_CLASSES_IN_THE_KEY], of_masks=True),
    }


def _answered_masks(scored: Scored, rows: Rows) -> Iterator[AnswerView]:
    """Asks the model again, since no mask is kept while it is scored."""
    assert scored.model
    facts = read_facts(scored.model)
    own_ids = [scored.class_names.index(name) for name in facts.class_names]
    ids = np.full(masks.IGNORE + 1, masks.IGNORE, np.uint8)
    ids[: len(own_ids)] = np.minimum(own_ids, masks.IGNORE)
    answers = predict_files(scored.model, scored.batch.files(rows), len(rows), Progress())
    for row, record, answer in zip(rows.tolist(), records_of(scored.batch, rows), answers, strict=True):
        mask = placement.answered_mask(answer, (record("height")[0], record("width")[0]), facts)
        yield AnswerView(row, Overlay(class_mask=masks.encode(ids[mask])))


_VIEWS = {
    scoring.SingleLabelScorer: _single_label_view,
    scoring.MultiLabelScorer: _multi_label_view,
    scoring.RegressionScorer: _regression_view,
    BoxScorer: _box_view,
    MaskScorer: _mask_view,
}


def _class_table(names: Sequence[str], right: Values, images: Values, answers: Values) -> MetricTable:
    seen = np.flatnonzero(images + answers)
    worst_first = seen[np.argsort(np.where(images, right / np.maximum(images, 1), 2)[seen], kind="stable")]
    lines = [
        (names[at], int(images[at]), [Proportion.of(right[at], total[at]) for total in (images, answers)])
        for at in worst_first[:_MOST_CLASSES]
    ]
    note = (
        "The worst come first. Recall is the share of a class's images that were found, and precision the "
        "share of such answers that were right. Bars are 95% intervals."
    )
    return MetricTable("Classes", note, ["Recall", "Precision"], lines, len(seen) - len(lines))


def _matrix(labels: Values, named: Values, confused: Values, names: Sequence[str]) -> dict[str, Any]:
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
    # Each cell has its count, and a shade from 0 to 5.
    cells = [list(zip(*line, strict=True)) for line in zip(counts.tolist(), shades.tolist(), strict=True)]
    return {"names": [names[each] for each in shown], "cells": cells, "has_others": has_others}


def _calibration(scores: Values, is_true: Values) -> dict[str, Any]:
    """Returns how often answers of each score are right, and the mean gap between the two."""
    bins = np.clip((scores * _BINS).astype(int), 0, _BINS - 1)
    sizes, said, true = (np.bincount(bins, weights, _BINS) for weights in (None, scores, is_true))
    marks = [
        (f"{100 * said[at] / sizes[at]:.1f}", Proportion.of(true[at], sizes[at]), int(sizes[at]))
        for at in np.flatnonzero(sizes)
    ]
    return {"marks": marks, "gap": f"{100 * np.abs(said - true).sum() / sizes.sum():.1f}"}


def _slice_tables(scored: Scored, by_column: Slices) -> Iterator[MetricTable]:
    titles = _titles(scored)
    first = next(iter(titles))
    sign = -1 if "error" in first else 1

    def cell(name: str, metrics: Mapping[str, float]) -> Proportion | str:
        value, images = metrics[name], int(metrics["eval_images"])
        return Proportion.of(value * images, images) if name == "accuracy" else _figure(name, value)

    for column, by_value in sorted(by_column.items()):
        slices = sorted(by_value.items(), key=lambda each: (sign * each[1][first], each[0]))
        lines = [
            (value, int(metrics["eval_images"]), [cell(name, metrics) for name in titles])
            for value, metrics in slices[:_MOST_SLICES]
        ]
        hidden = len(slices) - len(lines)
        yield MetricTable(f"By {column}", "The worst come first.", list(titles.values()), lines, hidden)
