"""The first few of some foreign records, from which their layout is inferred."""

import re
from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import islice
from typing import Any, TypeVar

from imagerecords import text, wording
from imagerecords.dataset.example import Example, parse_example
from imagerecords.dataset.features import Feature, FeatureType
from imagerecords.dataset.foreign.hints import Answer, Question
from imagerecords.dataset.foreign.record_file import RecordFile
from imagerecords.errors import DataError
from imagerecords.storage import Location

_FILES = 8
_RECORDS = 64
# Such keys hold a value for each box within the image.
DETECTION_PREFIXES = ("image/object/", "objects/")

Item = TypeVar("Item")


@dataclass(frozen=True)
class Sample:
    origin: str
    """Names the files in messages."""
    examples: list[Example]
    folder: Location
    """Where the first file lies."""

    @classmethod
    def of(cls, files: Sequence[RecordFile]) -> "Sample":
        origin = wording.some([str(file.location) for file in files], most=1)
        examples = first_of(files, examples_in)
        if not examples:
            raise DataError(f"There are no records in {origin}. Its writer may not have been closed.")
        return cls(origin, examples, files[0].location.parent)

    @cached_property
    def features(self) -> dict[str, Feature]:
        """Returns the features by key, sorted."""
        found = {}
        for key in sorted({key for example in self.examples for key in example}):
            present = [example[key] for example in self.examples if key in example]
            types: set[FeatureType] = {each.type for each in present}
            lengths = {len(each.values) for each in present}
            if len(types) > 1:
                raise DataError(f"{key!r} has several types in {self.origin}. Read the files apart.")
            is_fixed = len(lengths) == 1 and not key.startswith(DETECTION_PREFIXES)
            found[key] = Feature(key, types.pop(), (lengths.pop() or None) if is_fixed else None)
        return found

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

    def question(
        self, problem: str, way_out: str, *answers: Answer, topic: str | None = None, for_load: str = ""
    ) -> Question:
        """Returns a question that lists the keys to choose from."""
        keys = ", ".join(f"{key!r} ({_describe(each)})" for key, each in self.features.items())
        return Question(problem, way_out, answers, topic, f"The keys in {self.origin} are {keys}.", for_load)

    def check_key(self, key: str, way_out: str, *answers: Answer) -> None:
        if key not in self.features:
            problem = f"The records have no key {key!r}.{wording.suggestion(key, self.features)}"
            raise self.question(problem, way_out, *answers)


def _describe(feature: Feature) -> str:
    return feature.type + {1: "", None: " list"}.get(feature.length, f"[{feature.length}]")


def first_of(files: Sequence[RecordFile], read: Callable[[RecordFile], Iterable[Item]]) -> list[Item]:
    """Returns what `read` gives from the start of several files, spread over the list."""
    spread = files[:: -(-len(files) // _FILES) or 1]
    found = [item for file in spread for item in islice(read(file), _RECORDS // len(spread))]
    return found or [item for file in files for item in islice(read(file), 1)]


def examples_in(file: RecordFile) -> Iterable[Example]:
    for record in file.records():
        try:
            example = parse_example(record)
        except ValueError:
            example = {}
        if not example:
            raise DataError(
                f"The records in {file.location} are not tf.train.Examples with features. "
                "Read them with tf.data.TFRecordDataset."
            )
        yield example
