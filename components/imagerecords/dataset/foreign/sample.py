"""What is known of foreign records: their first few, and what the caller says of them."""

import re
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import islice
from typing import Any, TypeVar

import numpy as np

from imagerecords import wording
from imagerecords.dataset.example import Example, parse_example
from imagerecords.dataset.features import Feature, FeatureType
from imagerecords.dataset.foreign.record_file import RecordFile
from imagerecords.errors import DataError, UsageError
from imagerecords.options import values
from imagerecords.options.declaration import build, option

ROLES = ("image", "label", "height", "width", "channels")


def dtype_name(value: Any) -> str:
    # NumPy takes text with commas, brackets or counts for a structure, and evaluates parts of it.
    is_structure = isinstance(value, str) and not re.fullmatch(r"[<>=|]?[A-Za-z?]\w*", value)
    try:
        dtype = np.dtype(object if is_structure else getattr(value, "as_numpy_dtype", value))
    except TypeError:
        dtype = np.dtype(object)
    if dtype.kind not in "biufc" or dtype.byteorder == ">" or dtype.name in ("float128", "complex256"):
        raise ValueError("give a little-endian NumPy type, such as 'uint8' or 'float32'")
    return dtype.name


def _key(value: Any) -> dict[str, str | None]:
    if not isinstance(value, Mapping) or not set(value) <= set(ROLES):
        raise ValueError(
            f"give keys by role, such as {{'image': 'img_raw'}}; the roles are {', '.join(ROLES)}"
        )
    return {role: None if (role, key) == ("label", None) else values.text(key) for role, key in value.items()}


def _shape(value: Any) -> tuple[int | None, ...]:
    if not isinstance(value, list | tuple) or len(value) != 3 or value[2] is None:
        raise ValueError("give (height, width, channels), such as (64, 64, 3), or (None, None, 3)")
    return tuple(None if side is None else values.integer(1)(side) for side in value)


@dataclass(frozen=True, kw_only=True)
class Hints:
    key: Mapping[str, str | None] = field(default_factory=dict, metadata=option(None, parse=_key).metadata)
    """The keys by role. A label of None reads no labels."""
    shape: tuple[int | None, int | None, int] | None = option(None, parse=_shape)
    dtype: str | None = option(None, parse=dtype_name)
    num_classes: int | None = option(None, parse=values.integer(1))


def _key_flag(given: tuple[str, ...]) -> dict[str, str | None]:
    pairs = values.pairs(given, "image=img_raw")
    if not set(pairs) <= set(ROLES):
        raise ValueError(f"the roles are {', '.join(ROLES)}")
    return _key({role: None if (role, key) == ("label", "none") else key for role, key in pairs.items()})


def _shape_flag(text: str) -> tuple[int | None, ...]:
    sides = [side.strip() for side in re.split("[xX×,]", text.strip("()[]"))]
    if not re.fullmatch(r"([1-9]\d* [1-9]\d*|_ _) [1-9]\d*", " ".join(sides)):
        raise ValueError("give height, width and channels, such as 64x64x3 or 28x28x1")
    return tuple(None if side == "_" else int(side) for side in sides)


@dataclass(frozen=True, kw_only=True)
class _HintFlags(Hints):
    key: Mapping[str, str | None] = option(None, parse=_key_flag)
    shape: tuple[int | None, int | None, int] | None = option(None, parse=_shape_flag)


def hints_from_flags(given: Mapping[str, Any]) -> Hints:
    return Hints(**vars(build(_HintFlags, given)))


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

    @classmethod
    def of(cls, files: Sequence[RecordFile]) -> "Sample":
        origin = wording.some([str(file.location) for file in files], most=1)
        examples = first_of(files, examples_in)
        if not examples:
            raise DataError(f"There are no records in {origin}. Its writer may not have been closed.")
        return cls(origin, examples)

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

    def question(self, problem: str, way_out: str) -> UsageError:
        listing = ", ".join(f"{key!r} ({_describe(each)})" for key, each in self.features.items())
        return UsageError(f"{problem} The keys in {self.origin} are {listing}. {way_out}")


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
