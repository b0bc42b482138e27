"""The outcome of training, as the Evaluator's and the Pusher's artifacts tell it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import msgspec

from imagerecords.errors import DataError
from imagerecords.options.split_names import EVAL
from imagerecords.storage import Location
from imagerecords.wording import count, printable

REPORT_FILE = "model.html"
WAY_OUT = "If that is intended, --allow-worse pushes it all the same."

_EVALUATION_FILE, _COMPARISON_FILE = "scores.json", "comparison.json"
_LISTED_CLASSES = 20

Slices = dict[str, dict[str, dict[str, float]]]
"""Metrics by column and value."""


@dataclass(frozen=True, kw_only=True)
class Evaluation:
    task: str
    metrics: dict[str, dict[str, float]]
    """By split. It lacks a split with nothing left to score, and is empty for a model that was not scored."""
    objections: list[str]
    """Why the model is unfit, in words. `--allow-worse` does not overrule these."""
    left_out: dict[str, int] = field(default_factory=dict)
    """By split, how many images were not scored because they have a near copy in train."""
    slices: dict[str, Slices] = field(default_factory=dict)
    """By split."""

    @property
    def is_scored(self) -> bool:
        return EVAL in self.metrics

    @property
    def why_unscored(self) -> str:
        if self.left_out:
            return "It was not scored, as every eval image has a near copy in train. Add other eval images."
        return f"It was not scored, as a model for {self.task} must be saved by export_model for that."

    def write(self, artifact: Location) -> None:
        (artifact / _EVALUATION_FILE).write_bytes(msgspec.json.encode(self))

    @classmethod
    def read(cls, artifact: Location) -> "Evaluation":
        return msgspec.json.decode((artifact / _EVALUATION_FILE).read_bytes(), type=cls)


@dataclass(frozen=True)
class ClassChange:
    """Two models' accuracy, AP50 or IoU on one class."""

    name: str
    images: int
    old: float
    new: float

    @property
    def change(self) -> str:
        return f"{100 * (self.new - self.old):+.1f}" if self.new != self.old else "0"


@dataclass(frozen=True)
class ModelComparison:
    """How a model compares with the newest pushed one. It travels with the model, so it holds no path."""

    summary: str | None = None
    doubts: list[str] = field(default_factory=list)
    """Why the model may be worse, in words. Any of them holds it back, but for `--allow-worse`."""
    old_metrics: dict[str, float] = field(default_factory=dict)
    classes: list[ClassChange] = field(default_factory=list)
    """The largest fall comes first."""

    def write(self, artifact: Location) -> None:
        (artifact / _COMPARISON_FILE).write_bytes(msgspec.json.encode(self))


@dataclass(frozen=True, kw_only=True)
class TrainingOutcome:
    task: str
    metrics: dict[str, dict[str, float]]
    blessed: bool
    objections: list[str]
    """Why the model was not pushed, in words."""
    comparison: str | None
    classes: list[ClassChange]
    pushed_to: str | None
    overruled: list[str]
    """What would have held the model back, but for `--allow-worse`."""
    left_out: dict[str, int]

    @classmethod
    def of(cls, artifacts: Mapping[str, str], pushed_to: str | None) -> "TrainingOutcome":
        """Reads the outcome from the steps' output folders, given by output key."""
        evaluation = Evaluation.read(Location.of(artifacts["evaluation"]))
        file = Location.of(artifacts["pushed_model"]) / _COMPARISON_FILE
        comparison = msgspec.json.decode(file.read_bytes(), type=ModelComparison)
        return cls(
            task=evaluation.task,
            metrics=evaluation.metrics,
            blessed=pushed_to is not None,
            objections=[] if pushed_to else evaluation.objections or [*comparison.doubts, WAY_OUT],
            comparison=comparison.summary,
            classes=comparison.classes,
            pushed_to=pushed_to,
            overruled=comparison.doubts if pushed_to else [],
            left_out=evaluation.left_out,
        )

    def require_pushed(self) -> None:
        if self.pushed_to is None:
            raise DataError(" ".join(["The model was not pushed.", *self.objections]))

    def describe(self) -> str:
        lines = [describe_metrics(split, metrics) for split, metrics in self.metrics.items()]
        lines += [*describe_left_out(self.left_out), *filter(None, [self.comparison])]
        lines += describe_classes(self.classes)
        if self.pushed_to is None:
            lines += ["The model was not pushed:", *(f"  {each}" for each in self.objections)]
        if self.overruled:
            lines += ["--allow-worse overruled this:", *(f"  {each}" for each in self.overruled)]
        if self.pushed_to:
            lines.append(f"The model was pushed to {self.pushed_to}")
        return "\n".join(lines)


def describe_left_out(left_out: Mapping[str, int]) -> list[str]:
    return [
        f"Left out of the score: {count(images, f'{split} image')} with a near copy in train."
        for split, images in left_out.items()
    ]


def describe_classes(classes: Sequence[ClassChange]) -> list[str]:
    """Returns the lines of a table of old against new, or none without classes."""
    if not classes:
        return []
    rows = [("Class", "Images", "Old", "New", "Change")]
    rows += [
        (printable(each.name), f"{each.images:,}", f"{each.old:.1%}", f"{each.new:.1%}", each.change)
        for each in classes[:_LISTED_CLASSES]
    ]
    width = max(len(row[0]) for row in rows)
    lines = [f"  {name:<{width}}" + "".join(f"{cell:>8}" for cell in cells) for name, *cells in rows]
    if more := len(classes[_LISTED_CLASSES:]):
        lines.append(
            f"  The model report has {count(more, 'more class', 'more classes')}, which fared no worse."
        )
    return lines


def describe_metrics(split: str, metrics: Mapping[str, float]) -> str:
    images = count(int(metrics["eval_images"]), f"{split} image".lstrip())
    if "r_squared" in metrics:
        error, explained = metrics["mean_absolute_error"], metrics["r_squared"]
        return f"Mean error on {images}: {error:.4g}, with an R² of {explained:.2f}."
    if "map50" in metrics:
        return f"mAP50 on {images}: {metrics['map50']:.1%}, with an mAP of {metrics['map']:.1%}."
    if "mean_iou" in metrics:
        return f"Mean IoU on {images}: {metrics['mean_iou']:.1%}."
    balanced = f"{metrics['balanced_accuracy']:.1%} averaged over the classes"
    if "f1" in metrics:
        return (
            f"Accuracy on {images}: {balanced}, with an F1 of {metrics['f1']:.2f} and a mean average "
            f"precision of {metrics['mean_average_precision']:.2f}."
        )
    return f"Accuracy on {images}: {metrics['accuracy']:.1%}, and {balanced}."
