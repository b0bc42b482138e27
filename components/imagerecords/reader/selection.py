"""Finds the shards of our own datasets, and what they hold, from manifests."""

import functools
import os
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import accumulate
from numbers import Integral

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from imagerecords import wording
from imagerecords.dataset import names
from imagerecords.dataset.catalog import TEXT
from imagerecords.dataset.features import META_PREFIX, Feature
from imagerecords.dataset.foreign.files import as_list
from imagerecords.dataset.foreign.layout import Layout
from imagerecords.dataset.manifest import ImageInfo, ShardInfo
from imagerecords.dataset.opening import Dataset
from imagerecords.errors import DataError, UsageError
from imagerecords.options import split_names
from imagerecords.options.splits import NONE
from imagerecords.reader.shard_cache import ShardFile
from imagerecords.reader.slices import SplitPart
from imagerecords.stages import splits
from imagerecords.storage import Location, PathLike

# The writer has mixed the classes already, so the buffer only has to make epochs differ. It holds encoded
# records and is capped in bytes, whatever the size of the images.
_SHUFFLE_BYTES = 64 << 20
_SHUFFLE_RECORDS = 10_000

_TRAINER_PATTERN = re.compile(rf"(?:(?P<root>.*)/)?{names.SPLIT_PREFIX}(?P<split>[^/]+)(/\*?)?", re.DOTALL)


@dataclass(frozen=True, kw_only=True)
class Shard(ShardFile):
    compression: str
    num_examples: int
    plain_bytes: int
    """About what its records take once decompressed."""
    manifest: bytes | None = field(default=None, compare=False, repr=False)
    """The manifest that listed it."""
    offsets: NDArray[np.int64] | None = field(default=None, compare=False, repr=False)
    """Where each foreign record starts."""
    picked: NDArray[np.int64] | None = field(default=None, compare=False, repr=False)
    """The records of a slice, in order. `num_examples` and `plain_bytes` are then the slice's."""

    @property
    def records(self) -> NDArray[np.int64]:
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


def select_split(dataset: Dataset, split: str | None) -> SelectedShards:
    """Selects a split's shards, and checks that each has the length that the manifest gives."""
    info, name = dataset.info, dataset.info.split_name(split)
    listed = dataset.shards(name)
    dataset.check_sizes(listed)
    shards = tuple(
        Shard(
            location=dataset.root / shard.path,
            num_bytes=shard.num_bytes,
            checksum=shard.checksum,
            compression=info.compression,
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
    return join(_select_part(dataset, part) for dataset in map(Dataset.open, roots) for part in parts)


def _select_part(dataset: Dataset, part: SplitPart) -> SelectedShards:
    whole = select_split(dataset, part.name)
    return _slice(whole, _records_of(dataset, part)) if part.bounds else whole


def _records_of(dataset: Dataset, part: SplitPart) -> NDArray[np.int64]:
    """Returns the places of a slice among its split's records. It keeps groups and copies together."""
    split = dataset.info.splits[dataset.info.split_name(part.name)]
    if dataset.info.options.get("group_by") == NONE or not dataset.has_catalog:
        return np.array(part.records(split.num_examples), np.int64)
    table = dataset.catalog([*splits.LINK_COLUMNS, "store", "record_offset"])
    shards = pc.index_in(table["store"], value_set=pa.array([each.path for each in split.shards], TEXT))
    table, shards = table.filter(shards.is_valid()), shards.drop_null()
    places = np.argsort(np.lexsort((table["record_offset"].to_numpy(), shards.to_numpy())))
    leaders = np.empty_like(places)
    leaders[places] = places[splits.first_linked(splits.links(table, joins_copies=True, joins_variants=True))]
    return part.whole_groups(leaders)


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
        counts += sum(
            np.array(each.class_counts) for at, each in enumerate(folds) if (at != fold) == is_train
        )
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
    return list(map(_trainer_split, listed))


def _trainer_split(pattern: object) -> tuple[Location, str]:
    match = _TRAINER_PATTERN.fullmatch(os.fspath(pattern)) if isinstance(pattern, str | os.PathLike) else None
    if match is None:
        raise UsageError(
            f"input_fn takes a Trainer's fn_args.train_files or eval_files, which end in Split-NAME/*, and "
            f"not {pattern!r:.200}. To read a dataset's folder, use load(path, split)."
        )
    return Location.of(match["root"] or "."), match["split"]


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
    if (
        first.labelled
        and "text" not in first.features
        and (
            problem := disagreement(
                {first.folders[0]: first.class_names, second.folders[0]: second.class_names}
            )
        )
    ):
        raise DataError(f"{problem} Masks hold ids, so convert both with the same --classes.")
    return replace(
        first,
        folders=first.folders + second.folders,
        shards=first.shards + second.shards,
        image=image,
        features=_common_features(first.features, second.features),
        class_names=class_names,
        class_counts={n: first.class_counts.get(n, 0) + second.class_counts.get(n, 0) for n in class_names},
        num_classes=len(class_names),
        label_encoding=first.label_encoding if first.label_encoding == second.label_encoding else "index",
        by_name="text" in first.features
        and bool(class_names)
        and (first.by_name or second.by_name or not same_labels),
        shuffle_by_default=first.shuffle_by_default or second.shuffle_by_default,
    )


def disagreement(classes: Mapping[Location, Sequence[str]]) -> str | None:
    """Says which id means two classes in these datasets, if one does."""
    longest = max(classes, key=lambda root: len(classes[root]), default=None)
    for root, own in classes.items():
        for place, (name, other) in enumerate(zip(classes[longest or root], own, strict=False)):
            if name != other:
                return (
                    f"{longest} and {root} have different classes: id {place} is {name!r} in one and "
                    f"{other!r} in the other."
                )
    return None


def _common_features(first: dict[str, Feature], second: dict[str, Feature]) -> dict[str, Feature]:
    """Returns the features of either. A kept column is left out if the two store it in different ways."""
    return {
        role: feature
        for role, feature in (second | first).items()
        if not role.startswith(META_PREFIX) or second.get(role, feature) == feature
    }


def _common_image(image: ImageInfo, other: ImageInfo) -> ImageInfo:
    if (image.height, image.width) != (other.height, other.width):
        image = replace(image, height=None, width=None)
    if image.holds_values or other.holds_values:
        return image
    # Records say for themselves whether they are JPEG or PNG, and grey ones are expanded anyway.
    encoding = image.encoding if image.encoding == other.encoding else "original"
    channels = 3 if {image.channels, other.channels} == {1, 3} else image.channels
    return replace(image, encoding=encoding, channels=channels)
