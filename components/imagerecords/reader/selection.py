"""Finds the shards of our own datasets' splits, slices and folds, and what they hold, from manifests."""

import functools
import os
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from fractions import Fraction
from itertools import accumulate, product
from numbers import Integral
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from imagerecords import wording
from imagerecords.dataset import names
from imagerecords.dataset.catalog import rows_by_shard
from imagerecords.dataset.features import META_PREFIX
from imagerecords.dataset.foreign.files import as_list
from imagerecords.dataset.layout import Layout
from imagerecords.dataset.manifest import ImageInfo, ShardInfo
from imagerecords.dataset.opening import Dataset
from imagerecords.dataset.tfrecord import RecordFile
from imagerecords.errors import DataError, UsageError
from imagerecords.options import split_names
from imagerecords.options.splits import NONE
from imagerecords.stages import splits
from imagerecords.storage import Location, PathLike

# The writer has mixed the classes already, so the buffer only has to make epochs differ. It holds encoded
# records and is capped in bytes, whatever the size of the images.
_SHUFFLE_BYTES = 64 << 20
_SHUFFLE_RECORDS = 10_000

_TRAINER_PATTERN = re.compile(rf"(?:(?P<root>.*)/)?{names.SPLIT_PREFIX}(?P<split>[^/]+)(/\*?)?", re.DOTALL)
_BOUND = r"\s*(-?\d+|-?\d+(?:\.\d+)?\s*%)?\s*"
_SLICED = re.compile(rf"(?P<name>[^\[\]]+?)\s*\[{_BOUND}:{_BOUND}\]")

Splits = str | Sequence[str] | None


@dataclass(frozen=True, kw_only=True)
class Shard(RecordFile):
    num_examples: int
    plain_bytes: int
    """About what its records take once decompressed."""
    checksum: str | None = None
    """Only a manifest gives one."""
    manifest: bytes | None = field(default=None, compare=False, repr=False)
    """The manifest that listed it."""
    offsets: NDArray[np.int64] | None = field(default=None, compare=False, repr=False)
    """Where each foreign record starts."""
    picked: NDArray[np.int64] | None = field(default=None, compare=False, repr=False)
    """The records of a slice, in order. `num_examples` and `plain_bytes` are then the slice's."""

    @property
    def places(self) -> NDArray[np.int64]:
        return np.arange(self.num_examples) if self.picked is None else self.picked

    @property
    def span(self) -> range:
        """The records from the first that is read to the last."""
        return range(self.num_examples) if self.picked is None else range(self.picked[0], self.picked[-1] + 1)


@dataclass(frozen=True, kw_only=True)
class SelectedShards(Layout):
    """One or more splits that can be read as one."""

    folders: tuple[Location, ...]
    shards: tuple[Shard, ...]
    class_names: list[str]
    shuffle_by_default: bool
    by_name: bool = False
    """Whether labels must be looked up by each record's class names, since the stored ones differ."""
    fingerprints: NDArray[np.int64] | None = None
    """Those of all foreign records, sorted."""
    scatter: bool = False
    """Whether to read short runs from all over the shards, since a buffer alone would not mix them."""
    class_counts: Mapping[str, float] = field(default_factory=dict)
    """By name. Those of a slice are estimated from its split's."""
    channel_statistics: tuple[list[float], list[float]] | None = None
    """The means and standard deviations of the first dataset's train split, whichever split is read."""

    @property
    def foreign(self) -> bool:
        return self.fingerprints is not None

    @property
    def size(self) -> tuple[int, int] | None:
        """The height and width that all its images have."""
        return (self.image.height, self.image.width) if self.image.height and self.image.width else None

    @property
    def num_examples(self) -> int:
        return sum(shard.num_examples for shard in self.shards)

    @property
    def record_bytes(self) -> int:
        """About how much memory a record takes."""
        return max(1, sum(shard.plain_bytes for shard in self.shards) // max(1, self.num_examples))

    @property
    def buffer_length(self) -> int:
        """How many records the shuffle buffer may hold."""
        return min(_SHUFFLE_BYTES // self.record_bytes, _SHUFFLE_RECORDS)

    def shuffles(self, asked: bool | None) -> bool:
        return self.shuffle_by_default if asked is None else asked

    def __str__(self) -> str:
        return wording.some([str(folder) for folder in self.folders], most=2)


class SplitPart(NamedTuple):
    """A split, or a slice of one such as `train[:10%]`."""

    name: str | None
    bounds: tuple[str | None, str | None] | None = None


def parts_of(splits: Splits) -> list[SplitPart]:
    listed: Sequence[Any] = splits if isinstance(splits, list | tuple) else [splits]
    if not listed:
        raise UsageError("The list of splits is empty. Name one, such as 'train'.")
    texts = (text for each in listed for text in (each.split("+") if isinstance(each, str) else [each]))
    return [_part(text) for text in texts]


def _part(text: str | None) -> SplitPart:
    if not isinstance(text, str) or not {*"[]"} & {*text}:
        return SplitPart(text.strip() if isinstance(text, str) else text)
    found = _SLICED.fullmatch(text.strip())
    if not found or any(abs(float(each[:-1])) > 100 for each in found.groups()[1:] if each and "%" in each):
        raise UsageError(f"{text!r} is no slice. Write one as train[:10%], train[-500:] or train[10%:20%].")
    return SplitPart(found["name"], (found[2], found[3]))


def select_split(dataset: Dataset, split: str | None) -> SelectedShards:
    """Selects a split's shards, and checks that each has the length that the manifest gives."""
    info, name = dataset.info, dataset.info.split_name(split)
    listed = dataset.shards(name)
    dataset.check_sizes(listed)
    shards = tuple(
        Shard(
            **vars(dataset.file(shard)),
            checksum=shard.checksum,
            num_examples=shard.num_examples,
            plain_bytes=size,
            manifest=dataset.manifest_bytes,
        )
        for shard, size in zip(listed, _plain_sizes(dataset, listed), strict=True)
    )
    reference = info.splits.get(split_names.TRAIN) or next(iter(info.splits.values()))
    means, stds = reference.channel_means, reference.channel_stds
    return SelectedShards(
        class_counts=dict(zip(info.class_names, info.splits[name].class_counts, strict=True)),
        channel_statistics=(means, stds) if means and stds else None,
        folders=(dataset.root / names.split_folder(name),),
        shards=shards,
        class_names=info.class_names,
        shuffle_by_default=name == split_names.TRAIN,
        **vars(Layout.of_split(info, name)),
    )


def select_parts(roots: Iterable[PathLike | Location], parts: Sequence[SplitPart]) -> SelectedShards:
    """Selects these splits or slices of each dataset."""
    selections = []
    for dataset, part in product(map(Dataset.open, roots), parts):
        whole = select_split(dataset, part.name)
        selections.append(_slice(whole, _records_of(dataset, part)) if part.bounds else whole)
    return join(selections)


def _records_of(dataset: Dataset, part: SplitPart) -> NDArray[np.int64]:
    """Returns the places of a slice among its split's records. Slices that meet share and miss none."""
    split = dataset.info.splits[dataset.info.split_name(part.name)]
    total = split.num_examples
    wanted = range(total)[slice(*(_place(bound, total) for bound in part.bounds or ()))]
    if not total or dataset.info.options.get("group_by") == NONE or not dataset.has_catalog:
        return np.array(wanted, np.int64)
    table = dataset.catalog([*splits.LINK_COLUMNS, "store", "record_offset"])
    rows = np.concatenate(rows_by_shard(table, [shard.path for shard in split.shards]))
    table, places = table.take(np.sort(rows)), np.argsort(rows)
    leaders = np.empty_like(places)
    leaders[places] = places[splits.first_linked(splits.links(table, joins_copies=True, joins_variants=True))]
    return _whole_groups(wanted, leaders)


def _whole_groups(wanted: range, leaders: NDArray[np.int64]) -> NDArray[np.int64]:
    """Moves each bound to the nearest end of a group. `leaders` has the place of each record's group."""
    order, total = np.argsort(leaders, kind="stable"), len(leaders)
    ends = np.flatnonzero(np.diff(leaders[order])) + 1
    ends = ends if len(ends) else np.array([0, total])
    start, stop = (
        at if at in (0, total) else ends[np.abs(ends - at).argmin()] for at in (wanted.start, wanted.stop)
    )
    return np.sort(order[start:stop])


def _place(bound: str | None, total: int) -> int | None:
    if bound is None or not bound.endswith("%"):
        return None if bound is None else int(bound)
    share = Fraction(bound[:-1].strip()) / 100
    return round(total * (1 + share if bound.startswith("-") else share))


def select_fold(path: PathLike, side: object, fold: object) -> SelectedShards:
    """Selects one fold for "eval", or all the others for "train". Both splits have a part in each."""
    dataset = Dataset.open(path)
    info = dataset.info
    assigned = {name: split.folds for name, split in info.splits.items() if split.folds}
    if not assigned:
        raise UsageError(
            f"{path} has no folds. Convert with --folds 5; the dataset itself will do as IMAGES."
        )
    total, side = len(next(iter(assigned.values()))), split_names.well_known(str(side))
    if side not in (split_names.TRAIN, split_names.EVAL):
        raise UsageError("With fold=, the split is 'eval' for that fold, or 'train' for the others.")
    if isinstance(fold, bool) or not isinstance(fold, Integral) or not 0 <= int(fold) < total:
        raise UsageError(f"fold={fold!r:.40} will not do: give a whole number from 0 to {total - 1}.")
    parts, counts, is_train = [], np.zeros(len(info.class_names)), side == split_names.TRAIN
    for name, folds in assigned.items():
        ends = [0, *accumulate(each.num_examples for each in folds)]
        first, after = ends[int(fold)], ends[int(fold) + 1]
        runs = [(0, first), (after, ends[-1])] if is_train else [(first, after)]
        whole = select_split(dataset, name)
        parts += [_slice(whole, np.arange(start, stop)) for start, stop in runs if start < stop]
        chosen = [each for at, each in enumerate(folds) if (at != fold) == is_train]
        counts += np.sum([each.class_counts for each in chosen], axis=0)
    class_counts = dict(zip(info.class_names, counts.tolist(), strict=True))
    return replace(join(parts), class_counts=class_counts, shuffle_by_default=is_train)


def _slice(whole: SelectedShards, wanted: NDArray[np.int64]) -> SelectedShards:
    if not len(wanted):
        raise UsageError(
            f"That slice of {whole} has none of its {whole.num_examples:,} examples. A slice parts no group, "
            "and no set of copies. Widen it."
        )
    shards, start = [], 0
    for shard in whole.shards:
        picked = wanted[slice(*wanted.searchsorted([start, start + shard.num_examples]))] - start
        if len(picked):
            size = shard.plain_bytes * len(picked) // shard.num_examples
            shards.append(replace(shard, picked=picked, num_examples=len(picked), plain_bytes=size))
        start += shard.num_examples
    counts = {name: number * len(wanted) / start for name, number in whole.class_counts.items()}
    return replace(whole, shards=tuple(shards), class_counts=counts)


def select_patterns(patterns: PathLike | Iterable[PathLike]) -> SelectedShards:
    return join(select_split(Dataset.open(root), split) for root, split in trainer_splits(patterns))


def trainer_splits(patterns: PathLike | Iterable[PathLike]) -> list[tuple[Location, str]]:
    """Splits a Trainer's `<uri>/Split-<name>/*`. The end is cut off as text: the URI is no pattern."""
    if not (listed := as_list(patterns)):
        raise UsageError("input_fn was given no files. Give it fn_args.train_files or fn_args.eval_files.")
    found = []
    for pattern in listed:
        text = os.fspath(pattern) if isinstance(pattern, str | os.PathLike) else ""
        if not (match := _TRAINER_PATTERN.fullmatch(text)):
            raise UsageError(
                "input_fn takes a Trainer's fn_args.train_files or eval_files, which end in Split-NAME/*, "
                f"and not {pattern!r:.200}. To read a dataset's folder, use load(path, split)."
            )
        found.append((Location.of(match["root"] or "."), match["split"]))
    return found


def _plain_sizes(dataset: Dataset, shards: Sequence[ShardInfo]) -> list[int]:
    """Returns what each shard's records take in memory. Only raw records are really compressed."""
    image = dataset.info.image
    if image.encoding == "raw" and image.height and image.width:
        each = image.height * image.width * image.channels * np.dtype(image.dtype).itemsize
        return [each * shard.num_examples for shard in shards]
    sizes = {}
    if image.encoding == "raw" and dataset.info.compression != "none" and dataset.has_catalog:
        stores = dataset.catalog(["store", "record_length"]).group_by("store")
        rows = stores.aggregate([("record_length", "sum")]).to_pylist()
        sizes = {row["store"]: row["record_length_sum"] for row in rows}
    return [sizes.get(shard.path, shard.num_bytes) for shard in shards]


def join(selections: Iterable[SelectedShards]) -> SelectedShards:
    """Joins our own datasets. The first keeps its class ids, and each other's new classes follow."""
    return functools.reduce(_join, selections)


def _join(first: SelectedShards, second: SelectedShards) -> SelectedShards:
    image = _common_image(first.image, second.image)
    keys, other_keys = (
        {role: feature.key for role, feature in each.features.items() if not role.startswith(META_PREFIX)}
        for each in (first, second)
    )
    agreements = {
        "tasks": first.task == second.task,
        "features": (keys, first.labelled) == (other_keys, second.labelled),
        "kinds of image": image == _common_image(second.image, first.image),
    }
    for what, agree in agreements.items():
        if not agree:
            raise DataError(
                f"{first} and {second} have different {what}, so they cannot be read as one. "
                "Convert their images together, or read them apart."
            )
    class_names = list(dict.fromkeys(first.class_names + second.class_names))
    same_labels = (first.class_names, first.label_encoding) == (second.class_names, second.label_encoding)
    has_names = "text" in first.features
    classes = {each.folders[0]: each.class_names for each in (first, second)}
    if first.labelled and not has_names and (problem := disagreement(classes)):
        raise DataError(f"{problem} Masks hold ids, so convert both with the same --classes.")
    features = {  # A kept column is left out if the two store it in different ways.
        role: feature
        for role, feature in (second.features | first.features).items()
        if not role.startswith(META_PREFIX) or second.features.get(role, feature) == feature
    }
    return replace(
        first,
        folders=first.folders + second.folders,
        shards=first.shards + second.shards,
        image=image,
        features=features,
        class_names=class_names,
        class_counts={n: first.class_counts.get(n, 0) + second.class_counts.get(n, 0) for n in class_names},
        num_classes=len(class_names),
        label_encoding=first.label_encoding if first.label_encoding == second.label_encoding else "index",
        by_name=has_names and bool(class_names) and (first.by_name or second.by_name or not same_labels),
        shuffle_by_default=first.shuffle_by_default or second.shuffle_by_default,
    )


def disagreement(classes: Mapping[Location, Sequence[str] | Mapping[int, str]]) -> str | None:
    """Says which id means two classes in these datasets or files, if one does."""
    first: dict[int, tuple[Location, str]] = {}
    for place, own in classes.items():
        for class_id, name in own.items() if isinstance(own, Mapping) else enumerate(own):
            other, known = first.setdefault(class_id, (place, name))
            if name != known:
                return (
                    f"{other} and {place} have different classes: id {class_id} is {known!r} in one and "
                    f"{name!r} in the other."
                )
    return None


def _common_image(image: ImageInfo, other: ImageInfo) -> ImageInfo:
    if (image.height, image.width) != (other.height, other.width):
        image = replace(image, height=None, width=None)
    if image.holds_values or other.holds_values:
        return image
    # Records say for themselves whether they are JPEG or PNG, and grey ones are expanded anyway.
    encoding = image.encoding if image.encoding == other.encoding else "original"
    channels = 3 if {image.channels, other.channels} == {1, 3} else image.channels
    return replace(image, encoding=encoding, channels=channels)
