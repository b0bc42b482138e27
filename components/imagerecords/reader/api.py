"""The reader's two entry points."""

import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from inspect import Parameter, signature
from typing import TYPE_CHECKING, Any, TypedDict, TypeVar

from imagerecords import extras
from imagerecords.dataset.foreign.files import as_list
from imagerecords.dataset.foreign.hints import Hints
from imagerecords.dataset.manifest import is_dataset
from imagerecords.dataset.names import split_folder
from imagerecords.errors import DataError, UsageError
from imagerecords.options.declaration import build, declared, refuse_unknown
from imagerecords.reader.files import select_files, select_transformed
from imagerecords.reader.options import ReadOptions, check, resolve_options
from imagerecords.reader.selection import (
    SelectedShards,
    select_fold,
    select_parts,
    select_patterns,
    trainer_splits,
)
from imagerecords.reader.slices import parts_of
from imagerecords.storage import PathLike

if TYPE_CHECKING:
    import tensorflow as tf
    from typing_extensions import Unpack

_Function = TypeVar("_Function", bound=Callable[..., Any])


class ReadKeywords(TypedDict, total=False):
    """The keywords that `load` and `input_fn` share."""

    batch_size: int | None
    drop_remainder: bool
    size: tuple[int, int] | None
    resize: str
    filter: str
    background: str | Sequence[int]
    value_range: tuple[float, float] | None
    normalize: bool | tuple[Sequence[float], Sequence[float]]
    augment: bool | Sequence[str] | Mapping[str, float]
    balance: bool
    label_encoding: str | None
    box_format: str
    features: Sequence[str] | Mapping[str, Any] | None
    shuffle: bool | None
    seed: int
    input_context: "tf.distribute.InputContext | None"
    cache: bool
    graph_only: bool | None
    key: Mapping[str, str | None] | None
    shape: tuple[int | None, int | None, int] | None


def _list_keywords(function: _Function) -> _Function:
    """Puts each of the ReadKeywords into the signature, with its type and default, for `help` to show."""
    defaults = {name: each.default for name, each in (declared(ReadOptions) | declared(Hints)).items()}
    defaults |= {"background": "white", "augment": False}  # As they are typed, and not as they are parsed.
    own = signature(function)
    shared = [
        Parameter(name, Parameter.KEYWORD_ONLY, default=defaults[name], annotation=annotation)
        for name, annotation in ReadKeywords.__annotations__.items()
    ]
    vars(function)["__signature__"] = own.replace(parameters=[*own.parameters.values()][:-1] + shared)
    del function.__annotations__["keywords"]
    function.__annotations__ |= ReadKeywords.__annotations__
    return function


@_list_keywords
def load(
    path: PathLike | Iterable[PathLike],
    split: str | Sequence[str] | None = None,
    *,
    fold: int | None = None,
    epochs: int | None = 1,
    dtype: Any = None,
    num_classes: int | None = None,
    **keywords: "Unpack[ReadKeywords]",
) -> "tf.data.Dataset":
    """Returns one pass over a split, as a `tf.data.Dataset` of (image, label) with a known cardinality.

    Images keep their stored dtype, and labels are int64 places in the result's `class_names`, unless they
    were stored one-hot. Multi-label gives multi-hot floats, and a split without labels images alone.
    Detection gives {"boxes", "labels"}, with "masks" for instances, and segmentation an H×W×1 mask.

    Args:
        path: The folder of a finished dataset, or of a TFX Examples artifact from ImageExampleGen. Or
            a list of those, whose classes are joined by name. Or anyone's TFRecords: a file, a folder,
            a glob or a list of them.
        split: Its name, such as "train"; a slice, such as "train[:10%]"; or a list of those. Foreign
            records may have none.
        fold: Of a dataset with `--folds`, from 0. "eval" is then this fold, and "train" all the others.
        batch_size: Examples per batch. None gives them one by one.
        drop_remainder: Whether to drop the short batch at the end of each pass.
        size: The height and width to resize to. Needed to batch mixed sizes.
        resize: "stretch", "crop", "pad" or "shorter", as in `convert`; so are `filter` and `background`.
            The filter "fast" leaves antialiasing to the JPEG decoder, and is a little softer.
        value_range: Gives float32 images, with these values for black and white.
        normalize: Then takes each channel's mean off, and divides by its standard deviation. True takes
            those of the dataset's train split; or give the two lists.
        augment: True for a random crop, mirroring and colour changes, which are new in each pass. Or some
            of "crop", "flip", "flip_vertical" and "colour", as a list or with their amounts.
        balance: Whether each pass samples the classes evenly, in place of giving each example once.
        label_encoding: "index" or "one-hot", however the labels are stored.
        box_format: One of Keras' names, such as "xyxy", "yxyx", "xywh" or "rel_xyxy". Batches of boxes and
            of their labels are padded with -1.
        features: Names of more features, which turn the image into a dict of "image" and these. A mapping
            also gives, for each, the value for a record that lacks it.
        epochs: How many passes. None repeats without end. No batch spans two.
        shuffle: Whether each pass has a new order. By default only "train" is shuffled; otherwise
            records come in their stored order.
        seed: The same seed gives the same sequence of orders.
        input_context: From `distribute_datasets_from_function`: only this worker's share is read.
        cache: Whether to keep the decoded and resized pixels in the local folder, if they fit its limit,
            for later epochs and runs. The first call writes them.
        graph_only: Whether to resize without Python, which is slower. Give True for a tf.data service.
            By default it is True where there are TPUs or remote workers.
        key: For foreign records, the keys that are in doubt, by role: {"image": "img_raw", "label": "y"}.
        shape: For foreign raw pixels, (height, width, channels); and `dtype` is their type.
        num_classes: For foreign class ids, to make them one-hot or multi-hot.

    Raises:
        UsageError: An argument is wrong or missing, or names no split.
        DataError: The dataset is unfinished, or a shard is missing or has the wrong length.
    """
    options, hints = _parse(keywords, epochs=epochs, dtype=dtype, num_classes=num_classes)
    if not isinstance(path, str | os.PathLike) or not is_dataset(path):
        if fold is not None:
            raise UsageError("fold= is for the folder of one dataset that was converted with --folds.")
        return _read(select_files(path, split, hints, options), options)
    if hints != Hints():
        raise UsageError(
            f"key, shape, dtype and num_classes describe foreign records, and {path} describes itself. Leave "
            "them out; size= resizes, and value_range= gives floats."
        )
    return _read(
        select_parts([path], parts_of(split)) if fold is None else select_fold(path, split, fold), options
    )


@_list_keywords
def input_fn(
    files: PathLike | Iterable[PathLike],
    *,
    epochs: int | None = None,
    **keywords: "Unpack[ReadKeywords]",
) -> "tf.data.Dataset":
    """Reads a TFX Trainer's files as `load` does, but without end, as step counts expect, or for `epochs`.

    `files` is `fn_args.train_files` or `fn_args.eval_files`: one `<uri>/Split-<name>/*` for each
    artifact. Artifacts are read as one dataset. Their classes are joined by name.

    It reads Transform's output too, for which `key` and `shape` decide what is in doubt, as in `load`.
    """
    options, hints = _parse(keywords, epochs=epochs)
    splits = trainer_splits(files := as_list(files))
    if all(
        root.is_folder() and not is_dataset(root) and any((root / split_folder(s)).children())
        for root, s in splits
    ):
        return _read(select_transformed(splits, hints, options), options)
    if hints != Hints():
        raise UsageError("key and shape are for Transform's output, and these Examples describe themselves.")
    selection = select_patterns(files)
    if not selection.num_examples:
        raise DataError(f"There are no examples in {selection}. Add images, or give it a larger share.")
    return _read(selection, options)


def _parse(shared: Mapping[str, Any], **own: Any) -> tuple[ReadOptions, Hints]:
    refuse_unknown(shared, [*ReadKeywords.__annotations__, *own])
    given = {**shared, **own}
    hints = {name: given.pop(name, None) for name in declared(Hints)}
    return ReadOptions.checked(**given), build(Hints, hints, as_keywords=True)


def _read(selection: SelectedShards, options: ReadOptions) -> "tf.data.Dataset":
    check(selection, options)
    extras.require("tensorflow")
    from imagerecords.reader.batches import read

    dataset = read(selection, resolve_options(selection, options))
    dataset.class_names = list(selection.class_names)
    return dataset
