"""Every option of a conversion, in the groups that `--help` shows. The long groups have their own files.

This package is light, so that `--help` is quick.
"""

import re
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, fields, replace
from typing import Any

from imagerecords.errors import UsageError
from imagerecords.options import values
from imagerecords.options.declaration import (
    build_part,
    declared,
    one_of,
    option,
    refuse_unknown,
    repeated,
    switch,
    to_mapping,
)
from imagerecords.options.findings import refuse_unsought
from imagerecords.options.image import ImageOptions
from imagerecords.options.labels import EarlierClasses, LabelOptions
from imagerecords.options.splits import NONE, SplitColumn, SplitOptions

_FILE_SUFFIXES = (".txt", ".csv", ".tsv", ".json")
_RAW_PIXELS = re.compile(r"(([1-9]\d*x[1-9]\d*|_x_)x[1-9]\d*,)?(u?int(8|16|32|64)|float(16|32|64)|bool)")

# The key of each role's feature, unless --key renames it.
DEFAULT_KEYS = {
    "image": "image/encoded",
    "format": "image/format",
    "height": "image/height",
    "width": "image/width",
    "channels": "image/channels",
    "dtype": "image/dtype",
    "filename": "image/filename",
    "label": "image/class/label",
    "text": "image/class/text",
    "target": "image/target",
}
# The key of a kept column is its name after this prefix.
META_KEY_PREFIX = "image/meta/"

DEFAULT_BACKBONE = "facebook/dinov2-small"


def _sample(value: Any) -> values.Allowance:
    if re.fullmatch(r"0*[1-9]\d*|(?=.*[1-9])\d*\.?\d+ ?%", str(value).strip()):
        return values.allowance(value)
    raise ValueError("give a number of images, such as 500, or a share of them, such as 1%")


def _renames(value: Any) -> Mapping[str, str] | str:
    alone = value[0] if isinstance(value, list | tuple) and len(value) == 1 else value
    if not isinstance(alone, Mapping | list | tuple) and "=" not in str(alone):
        return values.path(alone)
    return {old: values.text(new) for old, new in values.pairs(value, "kitten=cat,puppy=dog").items()}


def _kept(value: Any) -> tuple[str, ...] | str:
    texts = values.several(lambda each: (values.text if isinstance(each, int) else values.path)(each))(value)
    return texts[0] if len(texts) == 1 and texts[0].lower().endswith(_FILE_SUFFIXES) else texts


def _raw_pixels(value: Any) -> str:
    text = re.sub("[X×]", "x", values.text(value)).replace(" ", "")
    if not _RAW_PIXELS.fullmatch(text):
        raise ValueError(
            "give height, width and channels, and a type, such as 64x64x3,uint8; or the type alone"
        )
    return text


@dataclass(frozen=True, kw_only=True)
class InputOptions:
    """Choosing images and classes"""

    add_images: tuple[str, ...] = repeated(
        values.path,
        metavar="FILE|DIR",
        help="A further input, of any kind that IMAGES can be. Classes are joined by name.",
    )
    sample: values.Allowance | None = option(
        None,
        parse=_sample,
        metavar="N|P%",
        help="Takes so many of the images, by their content. A smaller sample lies within a larger one.",
    )
    rename_classes: Mapping[str, str] | str | None = option(
        None,
        parse=_renames,
        metavar="OLD=NEW,...|FILE",
        repeatable=True,
        help="Renames classes, and merges those that get one name. A table has the old and the new name.",
    )
    keep_classes: tuple[str, ...] | str = option(
        (),
        parse=_kept,
        metavar="NAME,...|FILE",
        repeatable=True,
        help="Keeps only these classes, by their new names. A file has a name on each line.",
    )
    image_column: str | None = option(
        None,
        parse=values.text,
        metavar="COLUMN",
        help="In Parquet files or TFRecords, the column or key that holds the images, if that is in doubt.",
    )
    raw_pixels: str | None = option(
        None,
        parse=_raw_pixels,
        metavar="HxWxC,TYPE",
        help="How other people's TFRecords hold bare pixels, if they do not say: 64x64x3,uint8.",
    )


def _keys(value: Any) -> dict[str, str]:
    keys = {role: values.text(key) for role, key in values.pairs(value, "image=img_raw").items()}
    for role in keys:
        if role not in DEFAULT_KEYS:
            raise ValueError(f"there is no role {role!r}; the roles are {', '.join(DEFAULT_KEYS)}")
    taken = list((DEFAULT_KEYS | keys).values())
    for key in keys.values():
        if taken.count(key) > 1 or key.startswith(META_KEY_PREFIX):
            raise ValueError(f"another feature has the key {key!r}; give each its own")
    return keys


@dataclass(frozen=True, kw_only=True)
class RecordOptions:
    """Records and shards"""

    compression: str = one_of(
        ("none", "gzip", "zlib"),
        "none",
        help="How shards are compressed. By default none, but gzip in the component and `run`.",
    )
    key: Mapping[str, str] | None = option(
        None,
        parse=_keys,
        metavar="ROLE=NAME",
        repeatable=True,
        help=f"Renames a feature, to match a reader that exists already. Roles: {', '.join(DEFAULT_KEYS)}.",
    )
    label_encoding: str = one_of(
        ("index", "one-hot"), "index", help="Stores class ids, or a float for every class."
    )
    shard_size: int | None = option(
        None,
        parse=values.byte_count,
        metavar="SIZE",
        help="The most bytes in a shard, before compression, such as 256MiB. By default 64MiB to 1GiB, "
        "by the size of the split.",
    )


@dataclass(frozen=True, kw_only=True)
class EmbeddingOptions:
    """Embedding"""

    embed: bool = switch(
        "Embeds every image with a pretrained backbone, to find wrong labels, outliers, and copies "
        "that were cropped, mirrored, turned or recoloured."
    )
    backbone: str = option(
        DEFAULT_BACKBONE,
        parse=values.path,
        metavar="NAME|FOLDER",
        help="For --embed and --pretrained: a Hugging Face model, a KerasHub preset, or a folder of either.",
    )

    def __post_init__(self) -> None:
        if self.backbone != DEFAULT_BACKBONE and not self.embed:
            raise UsageError(
                "--backbone names the model for --embed or --pretrained. Give --embed too, or drop it."
            )


def _beam_flag(value: Any) -> str:
    if not re.fullmatch(r"--\w[\w-]*(=.+)?", flag := values.text(value), re.DOTALL) or flag == "--runner":
        raise ValueError("give one of Beam's flags with its value, as in --beam-arg=--runner=DataflowRunner")
    return flag


@dataclass(frozen=True, kw_only=True)
class RunOptions:
    """Running"""

    max_bad: values.Allowance | None = option(
        None,
        parse=values.allowance,
        metavar="N|P%",
        help="More rejected files than this fail the run; 0 is strict. By default 10 files or 5%, "
        "whichever is more, but never over half of the files, a whole class or a given split.",
    )
    replace: bool = switch("Starts OUT afresh: over an unrelated dataset, and with new class ids and splits.")
    workers: int | None = option(
        None,
        parse=values.integer(1, 1024),
        metavar="N",
        help="Worker processes. By default one per core, within a container's limits on CPU and memory.",
    )
    memory: int | None = option(
        None,
        parse=values.byte_count,
        metavar="SIZE",
        help="For the images that workers hold at one time; larger ones take turns. By default half of "
        "what is free.",
    )
    file_timeout: int = option(
        300, parse=values.integer(1, 1_000_000), metavar="SECONDS", help="Rejects a file that takes longer."
    )
    cache_dir: str | None = option(
        None,
        parse=values.path,
        metavar="DIR",
        help="Keeps what was found about each file outside OUT, for later runs into any folder.",
    )
    beam_arg: tuple[str, ...] = repeated(
        _beam_flag,
        metavar="FLAG",
        help="A flag for Apache Beam; repeatable. --beam-arg=--runner=NAME moves the work to that runner, "
        "and without one it stays on this machine.",
    )


@dataclass(frozen=True, kw_only=True)
class Options:
    labels: LabelOptions = LabelOptions()
    inputs: InputOptions = InputOptions()
    splits: SplitOptions = SplitOptions()
    image: ImageOptions = ImageOptions()
    records: RecordOptions = RecordOptions()
    embedding: EmbeddingOptions = EmbeddingOptions()
    run: RunOptions = RunOptions()

    def __post_init__(self) -> None:
        if self.splits.needs_pixels and self.image.inspect == "header":
            raise UsageError("Near duplicates are told by their pixels. Leave --inspect header out.")
        refuse_unsought("--drop", self.splits.drop, self.image.inspect, embeds=self.embedding.embed)

    @classmethod
    def from_mapping(cls, given: Mapping[str, Any]) -> "Options":
        """Parses and checks options by their flat names, without touching the disk."""
        refuse_unknown(given, OPTION_NAMES)
        groups: dict[str, Any] = {name: build_part(group, given) for name, group in _GROUPS.items()}
        return cls(**groups)

    def with_inputs(self, more: Iterable[str]) -> "Options":
        """Adds the further inputs that a caller gave beside the first."""
        added = (*more, *self.inputs.add_images)
        return replace(self, inputs=replace(self.inputs, add_images=added))

    def without_columns(self, names: Collection[str]) -> "Options":
        """Returns the options for a reader that is not to look for these among its columns."""
        kept = tuple(name for name in self.labels.keep_column if name not in names)
        group_by = NONE if self.splits.group_column in names else self.splits.group_by
        return replace(
            self,
            labels=replace(self.labels, keep_column=kept),
            splits=replace(self.splits, group_by=group_by),
        )

    @property
    def carried_columns(self) -> list[str]:
        """The columns of `--group-by` and `--keep-column`."""
        return list(dict.fromkeys(filter(None, (self.splits.group_column, *self.labels.keep_column))))

    @property
    def own_columns(self) -> list[str]:
        """The columns that options name, which the input itself must have since no table is given."""
        split_from = self.splits.split_from
        named = [*self.carried_columns, *([split_from.column] if isinstance(split_from, SplitColumn) else [])]
        return [] if self.labels.labels else named

    def starting_from(self, earlier: str) -> "Options":
        """Pins the task and the class ids of a JSON file, and lets new classes follow.

        `classes` wins, and a batch without labels has nothing to pin.
        """
        if self.labels.classes is not None or self.labels.is_unlabelled:
            return self
        return replace(self, labels=replace(self.labels, classes=EarlierClasses(earlier)))

    def to_mapping(self, *, with_defaults: bool = False) -> dict[str, Any]:
        """Returns the options that differ from their defaults, ready for JSON and for `from_mapping`."""
        groups = (to_mapping(getattr(self, name), with_defaults=with_defaults) for name in _GROUPS)
        return {key: value for group in groups for key, value in group.items()}

    def shaping_the_data(self, *, with_defaults: bool = False) -> dict[str, Any]:
        """Returns the part of `to_mapping` that can change a byte of the dataset."""
        given = self.to_mapping(with_defaults=with_defaults)
        return {key: value for key, value in given.items() if key not in declared(RunOptions)}


_GROUPS: dict[str, type] = {field.name: type(field.default) for field in fields(Options)}
OPTION_GROUPS = tuple(_GROUPS.values())
OPTION_NAMES = tuple(name for group in OPTION_GROUPS for name in declared(group))
