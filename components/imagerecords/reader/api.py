"""The reader's two entry points, which tell whether their paths name our own datasets or other records."""

import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from inspect import Parameter, signature
from typing import TYPE_CHECKING, Any, TypedDict, TypeVar

from imagerecords import extras
from imagerecords.dataset.foreign.files import Paths, as_list, find, find_all
from imagerecords.dataset.foreign.hints import Hints
from imagerecords.dataset.foreign.inference import infer_layout
from imagerecords.dataset.foreign.sample import Sample
from imagerecords.dataset.manifest import dataset_root, is_dataset
from imagerecords.dataset.names import SPLIT_PREFIX, is_shard, split_folder
from imagerecords.dataset.opening import Dataset
from imagerecords.dataset.tfrecord import RecordFile
from imagerecords.errors import DataError, UsageError
from imagerecords.options import split_names
from imagerecords.options.declaration import build, declared, refuse_unknown
from imagerecords.reader.options import ReadOptions, check, resolve_options
from imagerecords.reader.selection import (
    SelectedShards,
    Splits,
    disagreement,
    join,
    parts_of,
    select_fold,
    select_parts,
    select_patterns,
    select_split,
    trainer_splits,
)
from imagerecords.storage import Location, PathLike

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
    # These are given as they are typed, and not as they are parsed.
    defaults |= {"background": "white", "augment": False, "features": None, "key": None}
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
        return _read(_select_files(path, split, hints, options), options)
    if hints.are_given:
        raise UsageError(
            f"key, shape, dtype and num_classes describe foreign records, and {path} describes itself. Leave "
            "them out; size= resizes, and value_range= gives floats."
        )
    selection = select_parts([path], parts_of(split)) if fold is None else select_fold(path, split, fold)
    return _read(selection, options)


@_list_keywords
def input_fn(
    files: PathLike | Iterable[PathLike], *, epochs: int | None = None, **keywords: "Unpack[ReadKeywords]"
) -> "tf.data.Dataset":
    """Reads a TFX Trainer's files as `load` does, but without end, as step counts expect, or for `epochs`.

    `files` is `fn_args.train_files` or `fn_args.eval_files`: one `<uri>/Split-<name>/*` for each
    artifact. Artifacts are read as one dataset. Their classes are joined by name.

    It reads Transform's output too, for which `key` and `shape` decide what is in doubt, as in `load`.
    """
    options, hints = _parse(keywords, epochs=epochs)
    splits = trainer_splits(files := as_list(files))
    if all(_is_transformed(root, split) for root, split in splits):
        extras.require("tensorflow")
        from imagerecords.reader.foreign import select_decoded

        folders = [root / split_folder(split) for root, split in splits]
        paths, split = [folder.uri for folder in folders], splits[0][1]
        return _read(select_decoded(folders, hints) or _select_files(paths, split, hints, options), options)
    if hints.are_given:
        raise UsageError("key and shape are for Transform's output, and these Examples describe themselves.")
    selection = select_patterns(files)
    if not selection.num_examples:
        raise DataError(f"There are no examples in {selection}. Add images, or give it a larger share.")
    return _read(selection, options)


def _is_transformed(root: Location, split: str) -> bool:
    """Tells whether the artifact has records but no manifest, as Transform's output does."""
    return root.is_folder() and not is_dataset(root) and any((root / split_folder(split)).children())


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


def _select_files(paths: Paths, splits: Splits, hints: Hints, options: ReadOptions) -> SelectedShards:
    listed = as_list(paths)
    are_datasets = all(isinstance(each, str | os.PathLike) and is_dataset(each) for each in listed)
    parts = parts_of(splits)
    if listed and splits is not None and are_datasets and not hints.are_given:
        return select_parts(dict.fromkeys(map(dataset_root, listed)), parts)
    if len(parts) > 1 or parts[0].bounds:
        raise UsageError(
            "Slices and lists of splits are for datasets, whose records are in a random order. "
            "Name one split, or list the files that you want."
        )

    split = parts[0].name
    found = find(listed, split)
    is_train = split_names.well_known(str(split)) == split_names.TRAIN
    folders = (file.location.parent for file in found if is_shard(file.location.name))
    roots = dict.fromkeys(folder.parent for folder in folders if folder.name.startswith(SPLIT_PREFIX))
    datasets = [dataset for root in roots if len(roots) > 1 and (dataset := Dataset.find(root))]
    if not hints.are_given and (joined := _our_shards(found, datasets)):
        return replace(joined, shuffle_by_default=is_train)
    problem = disagreement({dataset.root: dataset.info.class_names for dataset in datasets})
    if problem and hints.key.get("label", "") is not None:
        raise DataError(
            f"{problem} To join them by name, give no other records, and leave out key, shape, dtype and "
            "num_classes."
        )

    inferred = infer_layout(Sample.of(found), hints)
    layout = inferred.require()  # It asks before the files are read through.
    extras.require("tensorflow")
    from imagerecords.reader.foreign import select_foreign

    every = find_all(listed, lambda _: None) if split and layout.has_boxes else []
    others = [file for file in every if file not in found]
    return select_foreign(found, inferred, options, shuffle_by_default=is_train, other_splits=others)


def _our_shards(found: Sequence[RecordFile], datasets: Sequence[Dataset]) -> SelectedShards | None:
    """Selects just these files, if each is a shard of one of the datasets."""
    splits = {
        dataset.root / shard.path: (at, name)
        for at, dataset in enumerate(datasets)
        for name in dataset.info.splits
        for shard in dataset.shards(name)
    }
    if not all(file.location in splits for file in found):
        return None
    used = dict.fromkeys(splits[file.location] for file in found)
    joined = join(select_split(datasets[at], name) for at, name in used)
    shards = {shard.location: shard for shard in joined.shards}
    return replace(joined, shards=tuple(shards[file.location] for file in found))
