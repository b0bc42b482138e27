"""Every option of a conversion. This package is light, so that `--help` is quick."""

from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, fields, replace
from typing import Any

from imagerecords.errors import UsageError
from imagerecords.options.declaration import build_part, declared, refuse_unknown, to_mapping
from imagerecords.options.embedding import EmbeddingOptions
from imagerecords.options.findings import refuse_unsought
from imagerecords.options.image import ImageOptions
from imagerecords.options.inputs import InputOptions
from imagerecords.options.labels import EarlierClasses, LabelOptions
from imagerecords.options.records import RecordOptions
from imagerecords.options.run import RunOptions
from imagerecords.options.splits import NONE, SplitColumn, SplitOptions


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
