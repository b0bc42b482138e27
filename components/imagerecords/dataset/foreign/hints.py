"""What a user may say about foreign records, the questions that ask for it, and each front end's words."""

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from imagerecords.errors import ImageRecordsError, UsageError
from imagerecords.options import Options, values
from imagerecords.options.declaration import build, flag, option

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
    """Parses a mapping, or the tuple of texts that the repeatable `--key` gives."""
    example = "{'image': 'img_raw'}"
    if isinstance(value, tuple):
        pairs, example = values.pairs(value, "image=img_raw"), "image=img_raw"
        value = {role: None if (role, key) == ("label", "none") else key for role, key in pairs.items()}
    if not isinstance(value, Mapping) or not set(value) <= set(ROLES):
        raise ValueError(f"give keys by role, such as {example}; the roles are {', '.join(ROLES)}")
    return {role: None if (role, key) == ("label", None) else values.text(key) for role, key in value.items()}


def _shape(value: Any) -> tuple[int | None, ...]:
    if isinstance(value, str):
        sides = [side.strip() for side in re.split("[xX×,]", value.strip("()[]"))]
        if not re.fullmatch(r"([1-9]\d* [1-9]\d*|_ _) [1-9]\d*", " ".join(sides)):
            raise ValueError("give height, width and channels, such as 64x64x3 or 28x28x1")
        return tuple(None if side == "_" else int(side) for side in sides)
    if not isinstance(value, list | tuple) or len(value) != 3 or value[2] is None:
        raise ValueError("give (height, width, channels), such as (64, 64, 3), or (None, None, 3)")
    return tuple(None if side is None else values.integer(1)(side) for side in value)


@dataclass(frozen=True, kw_only=True)
class Hints:
    """What the records themselves leave open. These are keywords of `load`, and flags of `show`."""

    key: Mapping[str, str | None] = option({}, parse=_key)
    """The keys by role. A label of None reads no labels."""
    shape: tuple[int | None, int | None, int] | None = option(None, parse=_shape)
    dtype: str | None = option(None, parse=dtype_name)
    num_classes: int | None = option(None, parse=values.integer(1))

    def with_key(self, role: str, key: str | None) -> "Hints":
        return replace(self, key={**self.key, role: key})


def hints_from_flags(given: Mapping[str, Any]) -> Hints:
    """Parses the flags of `show`."""
    return build(Hints, given)


def hints_from_options(options: Options) -> Hints:
    """Gathers the hints among the options of `convert`."""
    labels = options.labels
    if labels.label_column[1:] and not labels.labels:
        raise UsageError("TFRecords take one --label-column. Carry others with --keep-column.")
    shape, _, dtype = (options.inputs.raw_pixels or "").rpartition(",")
    hints = build(Hints, {"shape": shape or None, "dtype": dtype or None})
    if options.inputs.image_column:
        hints = hints.with_key("image", options.inputs.image_column)
    if not labels.wants_own_labels:
        return hints.with_key("label", None)
    return hints.with_key("label", labels.label_column[0]) if labels.label_column else hints


class Answer(NamedTuple):
    """A hint that a question asks for: a role's key, or another field of `Hints`."""

    name: str
    value: Any = ...
    """An ellipsis leaves the value to the user."""


NO_LABEL = Answer("label", None)
Spelling = Callable[[Answer], str]


def as_keyword(answer: Answer) -> str:
    """Spells a hint for `load`."""
    name, value = answer
    if name in ROLES:
        return f"key={{{name!r}: {'...' if value is ... else value}}}"
    return f"{name}=" if value is ... else f"{name}=({', '.join(map(str, value))})"


def as_show_flag(answer: Answer) -> str:
    name, value = answer
    if name in ROLES:
        return f"--key {name}={'KEY' if value is ... else 'none'}"
    return f"{flag(name)} {sides}" if (sides := _sides_in_flag(value)) else flag(name)


def as_convert_flag(answer: Answer) -> str:
    name, value = answer
    if name in ("image", "label"):
        return f"--{name}-column" if value is ... else "--task unlabelled"
    sides = _sides_in_flag(value)
    return f"--raw-pixels {sides},TYPE" if sides else "--raw-pixels (such as 64x64x3,uint8 or _x_x3,uint8)"


def _sides_in_flag(value: Any) -> str | None:
    is_known = isinstance(value, tuple) and isinstance(value[-1], int)
    return "x".join(str(side or "_") for side in value) if is_known else None


@dataclass(eq=False)
class Question(Exception):
    """Something that keeps the layout from being known. It names no flag or keyword until it is worded."""

    problem: str
    way_out: str
    """A template, with a `{}` for each answer, or `{all}` for them together."""
    answers: Sequence[Answer] = ()
    topic: str | None = None
    """What the records leave open: "image", "label" or "pixels". None if a hint or a record is at fault."""
    listing: str = ""
    """A sentence that lists the records' keys."""
    for_load: str = ""
    """More advice, which only a caller of `load` can follow."""
    kind: type[ImageRecordsError] = UsageError

    def advice(self, spell: Spelling) -> str:
        spelled = list(map(spell, self.answers))
        return self.way_out.format(*spelled, all=" and ".join(dict.fromkeys(spelled)))

    def error(self, spell: Spelling) -> ImageRecordsError:
        parts = (self.problem, self.listing, self.advice(spell), self.for_load if spell is as_keyword else "")
        return self.kind(" ".join(filter(None, parts)))
