"""The first few of some records, from which their layout is inferred."""

import re
from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from itertools import islice
from typing import Any

from imagerecords import text, wording
from imagerecords.dataset.example import Example, feature_lists, parse_example
from imagerecords.dataset.features import Feature, FeatureType
from imagerecords.dataset.foreign.files import OnDamage
from imagerecords.dataset.foreign.hints import Question
from imagerecords.dataset.tfrecord import Damage, RecordFile
from imagerecords.errors import DataError
from imagerecords.storage import Location

_FILES = 8
_RECORDS = 64
# Such keys hold a value for each box within the image.
DETECTION_PREFIXES = ("image/object/", "objects/")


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


def first_records(files: Sequence[RecordFile], on_damage: OnDamage | None = None) -> list[Record]:
    """Returns records from the start of several files, spread over the list. Damage is raised by default."""
    spread = files[:: -(-len(files) // _FILES) or 1]
    found = [each for file in spread for each in islice(records_in(file, on_damage), _RECORDS // len(spread))]
    return found or [each for file in files for each in islice(records_in(file, on_damage), 1)]


def records_in(file: RecordFile, on_damage: OnDamage | None = None) -> Iterator[Record]:
    try:
        for number, data in enumerate(file.records(), 1):
            example: Example = {}
            lists: list[str] = []
            with suppress(ValueError):
                example = parse_example(data)
                lists = feature_lists(data)
            yield Record(file.location, number, example, None if example else data, lists)
    except Damage as damage:
        if on_damage is None:
            raise
        on_damage(damage)


@dataclass(frozen=True)
class Key:
    name: str
    types: list[FeatureType]
    min_length: int
    max_length: int
    records: int
    """How many of the records have it."""

    @property
    def feature(self) -> Feature:
        """How to parse it in the records that have it, if it has just one type."""
        is_fixed = self.min_length == self.max_length > 0 and not self.name.startswith(DETECTION_PREFIXES)
        return Feature(self.name, self.types[0], self.max_length if is_fixed else None)


@dataclass(frozen=True)
class Sample:
    origin: str
    """Names the files in messages."""
    examples: list[Example]
    folder: Location
    """Where the first file lies."""

    @classmethod
    def of(cls, files: Sequence[RecordFile], records: Sequence[Record] = ()) -> "Sample":
        """Reads the files' first records, unless those are given, and refuses any that is no Example."""
        origin = wording.some([str(file.location) for file in files], most=1)
        if not (records := records or first_records(files)):
            raise DataError(f"There are no records in {origin}. Its writer may not have been closed.")
        if other := next((record for record in records if not record.example), None):
            raise DataError(
                f"The records in {other.file} are not tf.train.Examples with features. "
                "Read them with tf.data.TFRecordDataset."
            )
        return cls(origin, [record.example for record in records], files[0].location.parent)

    @cached_property
    def features(self) -> dict[str, Feature]:
        """Returns the features by key, sorted."""
        keys = keys_of(self.examples)
        if mixed := [key.name for key in keys if len(key.types) > 1]:
            raise DataError(f"{mixed[0]!r} has several types in {self.origin}. Read the files apart.")
        return {key.name: key.feature for key in keys}

    def is_complete(self, key: str) -> bool:
        """Tells whether every record has the key."""
        return all(key in example for example in self.examples)

    def is_single(self, key: str, kind: FeatureType) -> bool:
        """Tells whether every record has one value of this type under the key."""
        return self.features[key] == Feature(key, kind) and self.is_complete(key)

    def rows(self, key: str) -> list[list[Any]]:
        """Returns the feature's values in each record that has it."""
        return [example[key].values for example in self.examples if key in example]

    def named(self, last_words: Collection[str]) -> list[str]:
        """Returns the keys that end in one of the words, as image/class/label ends in label."""
        return [key for key in self.features if re.split(r"[/_.\- ]", key.lower())[-1] in last_words]

    def names_beside(self, key: str) -> list[str]:
        """Returns the class names that TFDS lists for a key, in a file beside its records."""
        if not re.fullmatch(r"[\w./ -]{1,60}", key):  # Another key may make no name of a file.
            return []
        if not (file := self.folder / f"{key.replace('/', '-')}.labels.txt").exists():
            return []
        lines = text.decode(file.read_bytes(), errors="replace").text.splitlines()
        return [line.strip() for line in lines if line.strip()]

    def question(self, problem: str, advice: str, topic: str | None = None) -> Question:
        """Returns a question that lists the keys to choose from."""
        keys = ", ".join(f"{key!r} ({_describe(each)})" for key, each in self.features.items())
        return Question(problem, advice, topic, f"The keys in {self.origin} are {keys}.")

    def check_key(self, key: str, advice: str) -> None:
        if key not in self.features:
            problem = f"The records have no key {key!r}.{wording.suggestion(key, self.features)}"
            raise self.question(problem, advice)


def _describe(feature: Feature) -> str:
    return feature.type + {1: "", None: " list"}.get(feature.length, f"[{feature.length}]")


def keys_of(examples: Sequence[Example]) -> list[Key]:
    keys = []
    for name in sorted({name for example in examples for name in example}):
        present = [example[name] for example in examples if name in example]
        types, lengths = sorted({each.type for each in present}), [len(each.values) for each in present]
        keys.append(Key(name, types, min(lengths), max(lengths), len(present)))
    return keys
