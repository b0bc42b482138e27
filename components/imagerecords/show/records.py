"""Reads the first records of some files, whatever they are, and says what their features mean."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field

from imagerecords.dataset.example import Example, feature_lists, parse_example
from imagerecords.dataset.features import Feature, FeatureType
from imagerecords.dataset.foreign.hints import Hints
from imagerecords.dataset.foreign.layout import Layout
from imagerecords.dataset.foreign.record_file import Damage, RecordFile
from imagerecords.dataset.foreign.sample import first_of
from imagerecords.dataset.manifest import DatasetInfo
from imagerecords.images.thumbnails import Raw
from imagerecords.storage import Location


@dataclass(frozen=True)
class Record:
    file: Location
    number: int
    """It counts from 1, within the file."""
    example: Example
    data: bytes | None = None
    """The bytes of a record that is no Example."""
    lists: Sequence[str] = ()
    """The keys of a SequenceExample's feature lists."""


@dataclass(frozen=True)
class Key:
    name: str
    types: list[FeatureType]
    min_length: int
    max_length: int
    records: int
    """How many of the records have it."""


def shard_files(root: Location, dataset: DatasetInfo, split: str) -> list[RecordFile]:
    shards = dataset.splits[split].shards
    return [RecordFile(root / shard.path, dataset.compression, shard.num_bytes) for shard in shards]


def first_records(files: Sequence[RecordFile], on_damage: Callable[[Damage], None]) -> list[Record]:
    """Returns a sample. Of intact files, it is the one from which `load` takes the layout."""

    def readable(file: RecordFile) -> Iterator[Record]:
        try:
            yield from records_in(file)
        except Damage as damage:
            on_damage(damage)

    return first_of(files, readable)


def records_in(file: RecordFile) -> Iterator[Record]:
    for number, data in enumerate(file.records(), 1):
        example: Example = {}
        lists: list[str] = []
        with suppress(ValueError):
            example = parse_example(data)
            lists = feature_lists(data)
        yield Record(file.location, number, example, None if example else data, lists)


def keys_of(records: Sequence[Record]) -> list[Key]:
    keys = []
    for name in sorted({name for record in records for name in record.example}):
        present = [record.example[name] for record in records if name in record.example]
        lengths = [len(each.values) for each in present]
        keys.append(
            Key(name, sorted({each.type for each in present}), min(lengths), max(lengths), len(present))
        )
    return keys


def spread(records: Sequence[Record], most: int) -> list[Record]:
    """Picks the first record and others from all over, since files are often written class by class."""
    number = min(most, len(records))
    return [records[place * len(records) // number] for place in range(number)]


@dataclass(frozen=True, kw_only=True)
class Interpretation:
    """The records' layout, and what `load` must be told to arrive at it."""

    layout: Layout | None = None
    """None if the records make no images, or do not say how."""
    hints: Hints = field(default_factory=Hints)
    extras: Sequence[Feature] = ()
    """What to read in place of a label."""
    notes: Sequence[str] = ()
    guesses: Sequence[Raw] = ()

    @property
    def label(self) -> Feature | None:
        return self.layout.label if self.layout else None

    def raw(self, example: Example, key: str) -> Raw | None:
        """Returns how to read the feature, if it is the record's bare pixels."""
        layout = self.layout
        if layout is None or not layout.image.holds_values or key != layout.features["image"].key:
            return None
        try:
            return layout.raw(example)
        except ValueError:
            return None
