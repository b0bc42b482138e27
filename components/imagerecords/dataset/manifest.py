"""dataset.json: what a dataset says about itself. It is written last, so it marks a finished one."""

import json
import re
from collections.abc import Sequence
from dataclasses import asdict, dataclass, field, replace
from numbers import Integral
from typing import Any

import msgspec

from imagerecords import wording
from imagerecords.dataset import names
from imagerecords.dataset.features import Count, Feature
from imagerecords.errors import DataError, UsageError
from imagerecords.options import split_names
from imagerecords.options.labels import TASKS
from imagerecords.storage import Location, PathLike

FORMAT_VERSION = 2
"""The format that this release writes, and the newest that it reads."""
EARLY_DEFAULTS = {
    "backbone": "facebook/dinov2-small",
    "channels": 3,
    "compression": "none",
    "dtype": "uint8",
    "encoding": "original",
    "filter": "bilinear",
    "inspect": "decode",
    "label_encoding": "index",
    "layout": "auto",
    "max_pixels": 256_000_000,
    "resize": "stretch",
    "seed": 0,
    "split_seed": 0,
}
"""Releases up to 0.2 stored an option only if it differed from these. Any other was not set."""

_SIGNATURE = re.compile(rb'"written_by"\s*:\s*"imagerecords ')


@dataclass(frozen=True, kw_only=True)
class ShardInfo:
    path: str
    """The path below the dataset's folder."""
    num_examples: Count
    num_bytes: Count
    checksum: str
    """XXH3-128 of the file, in hex."""


@dataclass(frozen=True, kw_only=True)
class FoldInfo:
    """One split's part in a fold. Its records lie together, after those of the folds before it."""

    num_examples: Count
    class_counts: list[Count]


@dataclass(frozen=True, kw_only=True)
class SplitInfo:
    num_examples: Count
    labelled: bool
    class_counts: list[Count]
    """Examples per class id, or objects where there are boxes."""
    shards: list[ShardInfo] = field(repr=False)
    channel_means: list[float] | None = None
    """In stored values, from a sample of the images. None where they were not measured."""
    channel_stds: list[float] | None = None
    folds: list[FoldInfo] | None = field(default=None, repr=False)


@dataclass(frozen=True, kw_only=True)
class ImageInfo:
    encoding: str
    """One of original (JPEG or PNG, record by record), jpeg, png or raw."""
    height: Count | None
    """The height that all records share, or None. The same holds for the width."""
    width: Count | None
    channels: Count
    """The channels that the reader gives. A record may hold a grey image, which the reader expands."""
    dtype: str
    value_range: list[int | float] | None
    """The values of black and of white; None if nobody said."""
    alpha: bool | None = None
    """Whether the last channel is transparency. Left out, it becomes what the first release assumed."""
    bands: list[str] | None = None
    """The name of each channel, where a file's values were kept."""

    def __post_init__(self) -> None:
        if self.alpha is None:
            object.__setattr__(self, "alpha", self.channels in (2, 4) and self.value_range is not None)

    @property
    def holds_values(self) -> bool:
        """Whether records hold just `channels` values of `dtype` for a pixel, and no image to expand."""
        return self.encoding == "raw" or self.bands is not None


@dataclass(frozen=True, kw_only=True)
class Summary:
    """How the conversion went."""

    reading: str
    """How the input was read, in words."""
    written: Count
    rejected: dict[str, Count]
    """Files per reason; the same holds for ignored."""
    ignored: dict[str, Count]
    notes: dict[str, Count]
    """Written files per thing done to them, or noticed about them."""
    warnings: list[str]
    findings: dict[str, Count] = field(default_factory=dict)
    """How many images, files or classes each kind of finding is about."""
    grouped: list[str] = field(default_factory=list)
    """What was kept together where splits or folds were assigned, in words."""


@dataclass(frozen=True, kw_only=True)
class DatasetInfo:
    format_version: Count = FORMAT_VERSION
    written_by: str
    task: str
    class_names: list[str]
    """A class's id is its place in this list."""
    label_encoding: str
    image: ImageInfo
    compression: str
    features: dict[str, Feature] = field(repr=False)
    """The feature of each role."""
    splits: dict[str, SplitInfo]
    options: dict[str, Any] = field(repr=False)
    summary: Summary = field(repr=False)
    split_rule: str | None = field(default=None, repr=False)
    """How groups were assigned, if by their ids alone. Datasets with one rule agree on the split of each."""
    inputs: list[str] = field(default_factory=list)
    """The names of the spans that it holds, oldest first, and of any inputs that were joined."""

    @property
    def has_random_access(self) -> bool:
        """Whether one record can be read alone. Compressed raw records are really deflated, and cannot."""
        return self.compression == "none" or self.image.encoding != "raw"

    @property
    def class_counts(self) -> list[int]:
        """Examples per class id, in all splits together."""
        by_split = [split.class_counts for split in self.splits.values()]
        return [sum(counts) for counts in zip(*by_split, strict=True)]

    def split_name(self, split: str | None) -> str:
        """Returns the dataset's own name for a split, such as "eval" for "val"."""
        name = split_names.well_known(str(split)) or str(split)
        if split is None:
            raise UsageError(f"Name the split to read: {wording.some(self.splits)}.")
        if name not in self.splits:
            raise UsageError(
                f"The dataset has no split {split!r}; it has {wording.some(self.splits)}."
                + wording.suggestion(name, self.splits)
            )
        return name

    def steps_per_epoch(self, split: str, batch_size: int, *, drop_remainder: bool = False) -> int:
        """Returns how many batches one pass over a split gives, as `load` and `input_fn` cut them."""
        if not isinstance(batch_size, Integral) or batch_size < 1:
            raise UsageError(f"batch_size={batch_size!r} will not do: give a whole number from 1 up.")
        full, rest = divmod(self.splits[self.split_name(split)].num_examples, batch_size)
        return int(full + 1 if rest and not drop_remainder else full)

    def class_weights(self, split: str = split_names.TRAIN) -> dict[int, float]:
        """Returns weights by class id that even out the classes, for Keras' `fit(class_weight=...)`.

        They average 1 over the labels. Keras wants every id, so a class without examples has 1.
        """
        chosen = self.splits[self.split_name(split)]
        of_images = "text" in self.features and "xmin" not in self.features
        if not (of_images and chosen.labelled):
            why = f"{split!r} has no labels" if of_images else f"the task is {self.task}"
            raise UsageError(f"Class weights need classes of whole images, and {why}.")
        return balancing_weights(chosen.class_counts)

    def to_json(self) -> str:
        return json.dumps(asdict(self), indent=2, sort_keys=True, ensure_ascii=False) + "\n"


def balancing_weights(counts: Sequence[int]) -> dict[int, float]:
    mean = sum(counts) / max(1, sum(count > 0 for count in counts))
    return {class_id: mean / count if count else 1.0 for class_id, count in enumerate(counts)}


def dataset_root(path: "PathLike | Location") -> Location:
    """Returns the dataset's folder, given the folder or its manifest."""
    location = Location.of(path)
    return location.parent if location.name == names.MANIFEST and not location.is_folder() else location


def info(path: "PathLike | Location") -> DatasetInfo:
    """Describes the finished dataset in a folder: its classes, splits, features and shards."""
    root = dataset_root(path)
    return parse(read(root), root / names.MANIFEST)


def read(root: Location) -> bytes:
    """Returns the bytes of a finished dataset's manifest."""
    manifest = root / names.MANIFEST
    if not root.is_folder():
        raise UsageError(f"There is no folder {root}. Give the OUT folder of a conversion.")
    if manifest.exists():
        return manifest.read_bytes()
    if (root / names.WORK).exists():
        raise DataError(
            f"The dataset in {root} is unfinished: its conversion was stopped or is still running. "
            "Run the same command again to finish it."
        )
    raise DataError(f"{root} has no {names.MANIFEST}, so it is no dataset. `imagerecords convert` makes one.")


def is_dataset(path: "PathLike | Location") -> bool:
    """Tells whether the path is a dataset of ours, even an unfinished, damaged or newer one."""
    root = dataset_root(path)
    if not root.is_folder():
        return False
    if (root / names.WORK).exists() or is_signed(root):
        return True
    folders = (child for child in root.children() if child.name.startswith(names.SPLIT_PREFIX))
    return any(names.is_shard(file.name) for each in folders if each.is_folder() for file in each.children())


def is_signed(root: Location) -> bool:
    """Tells whether imagerecords wrote the folder's dataset.json, since other tools have one too."""
    manifest = root / names.MANIFEST
    return manifest.stat().is_file and _SIGNATURE.search(manifest.read_bytes()) is not None


def parse(data: bytes, origin: Location) -> DatasetInfo:
    """Reads a manifest. Unknown keys are passed over, so that a later release can add some."""
    try:
        # An editor may have added a byte order mark, which `json` reads and msgspec does not.
        text = data.decode(json.detect_encoding(data))
        if (version := msgspec.json.decode(text, type=_Versioned).format_version) > FORMAT_VERSION:
            raise DataError(
                f"{origin} has format {version}, and this imagerecords reads up to format "
                f"{FORMAT_VERSION}. Upgrade imagerecords."
            )
        dataset = msgspec.json.decode(text, type=DatasetInfo)
        _check(dataset)
    except (msgspec.DecodeError, ValueError, RecursionError) as problem:
        raise DataError(
            f"{origin} is damaged, or was not written by imagerecords ({problem}). "
            "Restore it, or convert the images again into a new folder."
        ) from None
    splits = {name: dataset.splits[name] for name in split_names.in_order(dataset.splits)}
    return replace(dataset, splits=splits, options=EARLY_DEFAULTS | dataset.options)


@dataclass(frozen=True)
class _Versioned:
    format_version: Count


def _check(dataset: DatasetInfo) -> None:
    """Raises a ValueError for the faults that the types leave open."""
    for value, known in (
        (dataset.task, TASKS),
        (dataset.compression, ("none", "gzip", "zlib")),
        (dataset.label_encoding, ("index", "one-hot")),
        (dataset.image.encoding, ("original", "jpeg", "png", "raw")),
    ):
        if value not in known:
            raise ValueError(f"this release does not know {value!r}; a later one may")
    if "image" not in dataset.features:
        raise ValueError("it lists no feature for the image")
    if dataset.image.alpha and dataset.image.channels not in (2, 4):
        raise ValueError("only an image of 2 or 4 channels can have alpha")
    for name, split in dataset.splits.items():
        if len(split.class_counts) != len(dataset.class_names):
            raise ValueError(f"the split {name!r} needs one count for each class")
        if split.folds and sum(fold.num_examples for fold in split.folds) != split.num_examples:
            raise ValueError(f"the folds of the split {name!r} do not add up to it")
        for shard in split.shards:
            folder, _, file = shard.path.partition("/")
            if not folder.startswith(names.SPLIT_PREFIX) or not names.is_shard(file):
                raise ValueError(f"{shard.path!r} is not the name of a shard")
