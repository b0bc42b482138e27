"""The settings of training. This module is light, so that `--help` is quick."""

from contextlib import suppress
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from imagerecords.errors import UsageError
from imagerecords.options import DEFAULT_BACKBONE, Options, values
from imagerecords.options.declaration import declared, flag, option, repeated, switch
from imagerecords.training.user_code import source_files

if TYPE_CHECKING:
    from imagerecords.labels.types import LabelType

SPATIAL_BACKBONE = "timm/resnet18.a1_in1k"
# An exported model has these signatures.
FILES_SIGNATURE = "serving_default"
EXAMPLES_SIGNATURE = "from_examples"
PIXELS_SIGNATURE = "from_pixels"


def _error(value: Any) -> float:
    with suppress(TypeError, ValueError):
        if 0 <= float(value) < float("inf"):
            return float(value)
    raise ValueError("give a number from 0 up, in the unit of the labels")


@dataclass(frozen=True, kw_only=True)
class TrainOptions:
    """Training"""

    train: bool = switch("Trains a model, evaluates it, and pushes it if it is good.")
    pretrained: bool = switch(
        "Trains a head on the frozen --backbone, in place of the small built-in model. For "
        "photos it is far better, and boxes and masks need it."
    )
    fine_tune: bool = switch("Does what --pretrained does, and then trains the backbone too.")
    run_fn: str | None = option(
        None,
        parse=values.path,
        metavar="FILE.py|MODULE.FUNCTION",
        help="Your own training code, for any task, in place of the built-in models.",
    )
    epochs: int | None = option(
        None,
        parse=values.integer(1),
        metavar="N",
        help="Passes over the training images. By default, a small set gets more of them.",
    )
    min_accuracy: float = option(
        0.5,
        parse=values.share,
        metavar="SHARE",
        help="The least eval score at which a model is pushed: its accuracy averaged over the classes, its "
        "map50, or its mean_iou.",
    )
    max_error: float | None = option(
        None,
        parse=_error,
        metavar="AMOUNT",
        help="For regression, the largest mean absolute error that is pushed.",
    )
    slice_by: tuple[str, ...] = repeated(
        values.text,
        metavar="COLUMN",
        help="Also scores the model for each value of this column of the labels' table.",
    )
    allow_worse: bool = switch(
        "Also pushes a model that was not scored, or that is clearly worse than the newest pushed one, "
        "lacks one of its classes, is of another task, or cannot be compared with it."
    )
    require_blessing: bool = switch("Fails the run if the model is not pushed.")
    push_to: str | None = option(
        None,
        parse=values.path,
        metavar="DIR",
        help="Gets a numbered folder for each pushed model. For `run`, it is by default 'serving' below "
        "--root, or 'sample-serving' for the sample digits.",
    )
    backbone: str = DEFAULT_BACKBONE
    """It is no option of this group: `--backbone` names the model for `--embed` too."""

    @property
    def uses_backbone(self) -> bool:
        return self.pretrained or self.fine_tune


def check_training(settings: TrainOptions, options: Options) -> None:
    """Raises a UsageError for whatever can be seen to stop training before any image is read."""
    if not settings.train:
        for name, declaration in declared(TrainOptions).items():
            if getattr(settings, name) != declaration.default:
                raise UsageError(f"{flag(name)} is a setting of training. Add --train, or drop it.")
    elif settings.run_fn is not None:
        if settings.uses_backbone:
            raise UsageError("--run-fn takes the place of --pretrained and --fine-tune. Drop one.")
        source_files(settings.run_fn)
    if task := options.labels.asked_task:
        check_trainable(settings, task)


def check_trainable(settings: TrainOptions, task: str) -> None:
    """Raises a UsageError if these settings ask for a model that cannot learn the task."""
    if not settings.train or settings.run_fn is not None:
        return
    if not (is_spatial(task) or _label_type(task).activation):
        raise UsageError(
            "The built-in models need labels. Give --run-fn training code of your own, or drop --train."
        )
    if is_spatial(task) and (settings.fine_tune or not settings.pretrained):
        raise UsageError(
            f"For the task {task}, the built-in model is a head on a frozen backbone. Give --pretrained "
            "without --fine-tune, or give --run-fn training code of your own."
        )


def is_spatial(task: str) -> bool:
    return bool(_label_type(task).spatial_roles)


def backbone_for(task: str, asked: str) -> str:
    """The default backbone gives one vector for an image, and boxes and masks need feature maps."""
    return SPATIAL_BACKBONE if asked == DEFAULT_BACKBONE and is_spatial(task) else asked


def _label_type(task: str) -> "LabelType":
    from imagerecords.labels.types import LABEL_TYPES  # Arrow would slow `--help`.

    return LABEL_TYPES[task]
