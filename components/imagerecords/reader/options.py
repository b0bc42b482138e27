"""Parses the reader's arguments, and refuses those that the records cannot meet before a graph is built."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from imagerecords import wording
from imagerecords.dataset.features import META_PREFIX, Feature
from imagerecords.errors import UsageError
from imagerecords.labels.types import LABEL_TYPES
from imagerecords.options import image, values
from imagerecords.options.declaration import build, one_of, option, switch
from imagerecords.options.labels import BOX_FORMATS
from imagerecords.reader.selection import SelectedShards

# The least share of the area for a crop, the chance of each flip, and the strength of colour changes.
_AUGMENTATIONS = {"crop": 0.35, "flip": 0.5, "flip_vertical": 0.5, "colour": 0.2}
_USUAL_AUGMENTATIONS = ("crop", "flip", "colour")

Statistics = tuple[list[float], list[float]]


def _features(value: Any) -> dict[str, Any]:
    if isinstance(value, Mapping):
        return {values.text(name): default for name, default in value.items()}
    return dict.fromkeys(values.several(values.text)(value))


def _augment(value: Any) -> dict[str, float]:
    if isinstance(value, bool):
        value = _USUAL_AUGMENTATIONS if value else ()
    if not isinstance(value, Mapping):
        value = dict.fromkeys(values.several(values.text)(value), True)
    chosen = {}
    for given, amount in value.items():
        if (name := {"color": "colour"}.get(given, given)) not in _AUGMENTATIONS:
            raise ValueError(f"give True, or some of {wording.some(_AUGMENTATIONS)}")
        if amount is not None and amount is not False:
            chosen[name] = _AUGMENTATIONS[name] if amount is True else values.share(amount)
    return chosen


def _normalize(value: Any) -> Statistics | bool:
    if isinstance(value, bool):
        return value
    try:
        means, stds = (np.atleast_1d(np.asarray(each, float)).tolist() for each in value)
        if all(map(math.isfinite, means)) and all(0 < each < math.inf for each in stds):
            return means, stds
    except (TypeError, ValueError):
        pass
    raise ValueError(
        "give True, or the channels' means and standard deviations, as in ([0.5] * 3, [0.25] * 3)"
    )


def _input_context(value: Any) -> Any:
    if not hasattr(value, "input_pipeline_id") or not hasattr(value, "num_input_pipelines"):
        raise ValueError("give the tf.distribute.InputContext that the strategy passes to your function")
    return value


@dataclass(frozen=True, kw_only=True)
class ReadOptions:
    """The arguments of `load`, whose docstring says what each means, and what None does."""

    batch_size: int | None = option(None, parse=values.integer(1))
    drop_remainder: bool = switch()
    size: tuple[int, int] | None = option(None, parse=values.size)
    resize: str = one_of(image.RESIZE_MODES, "stretch")
    filter: str = one_of((*image.FILTERS, "fast"), "bilinear")
    background: tuple[int, int, int] = option((255, 255, 255), parse=image.colour)
    value_range: tuple[float, float] | None = option(None, parse=values.value_range("(0, 1) or (-1, 1)"))
    normalize: Statistics | bool = option(False, parse=_normalize)
    augment: Mapping[str, float] = option({}, parse=_augment)
    balance: bool = switch()
    label_encoding: str | None = one_of(("index", "one-hot"))
    box_format: str = one_of(BOX_FORMATS, "xyxy")
    features: Mapping[str, Any] = option({}, parse=_features)
    """The extra features, each with the default for a record that lacks it, or None."""
    epochs: int | None = option(None, parse=values.integer(1))
    shuffle: bool | None = option(None, parse=values.boolean)
    seed: int = option(0, parse=values.integer(0, 2**63 - 1))
    input_context: Any = option(None, parse=_input_context)
    cache: bool = switch()
    graph_only: bool | None = option(None, parse=values.boolean)
    """Only False lets Python in. A served model and Transform leave this None, and `read` settles it."""

    @classmethod
    def checked(cls, **given: Any) -> "ReadOptions":
        return build(cls, given, as_keywords=True)

    @property
    def worker_place(self) -> tuple[int, int]:
        """This worker's number, and how many there are."""
        context = self.input_context
        return (context.input_pipeline_id, context.num_input_pipelines) if context else (0, 1)

    def __post_init__(self) -> None:
        if self.size is None and (self.resize, self.filter) != ("stretch", "bilinear"):
            given = f"filter={self.filter!r}" if self.resize == "stretch" else f"resize={self.resize!r}"
            raise UsageError(f"{given} needs a size to resize to. Add one, such as size=(224, 224).")
        if self.drop_remainder and not self.batch_size:
            raise UsageError("drop_remainder=True drops a short batch, so it needs a batch_size.")


def check(selection: SelectedShards, options: ReadOptions) -> None:
    _check_images(selection, options)
    _check_labels(selection, options)
    _check_training(selection, options)
    if options.cache:
        _check_cache(selection, options)
    extra_features(selection, options)
    _, workers = options.worker_place
    if options.drop_remainder and (least := selection.num_examples // workers) < (options.batch_size or 1):
        raise UsageError(
            f"{selection} has {wording.count(least, 'example')}{' a worker' if workers > 1 else ''}, so "
            f"drop_remainder=True leaves no batch of {options.batch_size}. Give a smaller batch_size."
        )


def _check_images(selection: SelectedShards, options: ReadOptions) -> None:
    image = selection.image
    if options.batch_size and not selection.size:
        if options.size is None:
            sizes = "not known to be" if selection.foreign else "not all"
            raise UsageError(
                f"The images in {selection} are {sizes} of one size, so they cannot be batched as they are. "
                "Give size=(height, width), or leave batch_size out."
            )
        if options.resize == "shorter" and "crop" not in options.augment:
            raise UsageError(
                "resize='shorter' keeps each image's shape, so they cannot be batched. "
                "Give resize='crop' or 'pad', or leave batch_size out."
            )
    if options.size and image.dtype.startswith("complex"):
        raise UsageError(f"The {image.dtype} values in {selection} cannot be resized. Leave size out.")
    if image.value_range is None and (options.value_range or options.resize == "pad"):
        given = "value_range=" if options.value_range else "resize='pad'"
        way_out = "do that step in a map()" if selection.foreign else "give write_arrays a value_range="
        raise UsageError(
            f"{given} needs to know black and white, and {selection} does not state the range of its "
            f"{image.dtype} values. Leave it out, or {way_out}."
        )


def _check_labels(selection: SelectedShards, options: ReadOptions) -> None:
    if not selection.labelled:
        return
    label_type = LABEL_TYPES[selection.task]
    if options.box_format != "xyxy" and not selection.has_boxes:
        raise UsageError(f"box_format= is for boxes, and {selection} has none. Leave it out.")
    if options.label_encoding:
        label_type.require_image_classes("label_encoding=")
    why = label_type.why_num_classes_is_needed(options.label_encoding)
    if why and selection.num_classes is None:
        raise UsageError(
            f"Records in {selection} {why}, and do not say how many classes there are. Give num_classes=."
        )


def _check_training(selection: SelectedShards, options: ReadOptions) -> None:
    image, kind = selection.image, LABEL_TYPES[selection.task]
    if "crop" in options.augment and not (options.size or selection.size):
        raise UsageError("A random crop needs a size to fill. Add one, such as size=(224, 224).")
    if "colour" in options.augment and image.value_range is None:
        raise UsageError(
            f"Colour changes need to know black and white, and {selection} does not state them. Give "
            "augment=['crop', 'flip']."
        )
    if options.balance:
        if not (selection.labelled and selection.class_counts):
            raise UsageError(
                f"balance= needs classes of whole images, counted in a manifest, and {selection} has none."
            )
        kind.require_image_classes("balance=")
    if isinstance(options.normalize, tuple):
        if not {*map(len, options.normalize)} <= {1, image.channels}:
            raise UsageError(f"normalize= needs one value, or one for each of {image.channels} channels.")
        white = (options.value_range or image.value_range or (0, 1))[1]
        if white >= 255 and max(map(max, options.normalize)) < 1:
            raise UsageError(
                f"normalize= has figures for values from 0 to 1, and white is {white:g}. Add "
                "value_range=(0, 1)."
            )


def _check_cache(selection: SelectedShards, options: ReadOptions) -> None:
    if not all(shard.checksum for shard in selection.shards):
        raise UsageError(
            f"cache=True knows shards by the checksums in a manifest, and {selection} has none. Leave it "
            "out, or convert the records to a dataset first."
        )
    if "crop" in options.augment:
        raise UsageError(
            "cache=True keeps the resized pixels, and a random crop needs the original ones. Give "
            "augment=['flip', 'colour'], or leave cache out."
        )
    if options.resize == "shorter" or not (options.size or selection.size):
        raise UsageError(
            "cache=True keeps images of one size. Give size=(height, width), with resize='stretch', 'crop' "
            "or 'pad', or leave cache out."
        )


def extra_features(selection: SelectedShards, options: ReadOptions) -> dict[str, Feature]:
    """Returns the extra features by the name that was asked for: a role, a kept column or a key."""
    absent = {} if selection.labelled else LABEL_TYPES[selection.task].features(0, one_hot=False)
    absent.pop("source_id", None)  # Unlabelled records have one too.
    # Where classes are joined by name, the stored ids are not those of the labels.
    hidden = ("image", *absent, *(["label"] if selection.by_name else []))
    roles = {role: feature for role, feature in selection.features.items() if role not in hidden}
    known = {role.removeprefix(META_PREFIX): feature for role, feature in roles.items()}
    known |= {feature.key: feature for feature in roles.values()} | roles
    for name, default in options.features.items():
        if name == "image" or name not in known:
            raise UsageError(
                f"{selection} has no extra feature {name!r}; it has {wording.some(roles, most=50)}."
                + wording.suggestion(name, roles)
            )
        kinds = {"bytes": (str, bytes), "int64": (int,), "float": (float, int)}[known[name].type]
        if default is not None and (known[name].length != 1 or not isinstance(default, kinds)):
            holds = f"one {kinds[0].__name__}" if known[name].length == 1 else "a list, so give None"
            raise UsageError(
                f"{default!r} cannot be the default of the feature {name!r}, which holds {holds}."
            )
    return {name: known[name] for name in options.features}


def resolve_options(selection: SelectedShards, options: ReadOptions) -> ReadOptions:
    """Returns the options with what they leave to the dataset: the size of a crop, and its own statistics."""
    image = selection.image
    if "crop" in options.augment:
        options = replace(options, size=options.size or selection.size)
    if options.normalize is not True:
        return options
    if selection.channel_statistics is None:
        raise UsageError(
            f"{selection} does not state its channels' means, which a conversion measures unless it has "
            "--inspect header. Convert the images again, or give normalize=(means, standard deviations)."
        )
    means, stds = map(np.array, selection.channel_statistics)
    if options.value_range and image.value_range:
        (black, white), (low, high) = image.value_range, options.value_range
        scale = (high - low) / (white - black)
        means, stds = (means - black) * scale + low, stds * scale
    return replace(options, normalize=(means.tolist(), np.where(stds > 0, stds, 1).tolist()))
