"""What a user may say about foreign records, and how `load`, `show` and `convert` each ask for it."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from imagerecords.errors import UsageError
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
    """What the records themselves leave open. These are keywords of `load`, and its subclasses flags."""

    key: Mapping[str, str | None] = option({}, parse=_key)
    """The keys by role. A label of None reads no labels."""
    shape: tuple[int | None, int | None, int] | None = option(None, parse=_shape)
    dtype: str | None = option(None, parse=dtype_name)
    num_classes: int | None = option(None, parse=values.integer(1))

    @property
    def are_given(self) -> bool:
        return any(vars(self).values())

    def with_key(self, role: str, key: str | None) -> "Hints":
        return replace(self, key={**self.key, role: key})

    def spell(self, *names: str, **examples: Any) -> str:
        """Words roles or other hints for a message. The user is left to choose a value for the `names`."""
        wanted = dict.fromkeys(names, ...) | examples
        return " and ".join(dict.fromkeys(self._spell(name, value) for name, value in wanted.items()))

    def _spell(self, name: str, value: Any) -> str:
        if name in ROLES:
            return f"key={{{name!r}: {'...' if value is ... else value}}}"
        return f"{name}=" if value is ... else f"{name}=({', '.join(map(str, value))})"

    def for_load(self, advice: str) -> str:
        """Returns a further sentence only to a caller of `load`, since nobody else can follow it."""
        return f" {advice}" if type(self) is Hints else ""


class _ShowHints(Hints):
    def _spell(self, name: str, value: Any) -> str:
        if name in ROLES:
            return f"--key {name}={'KEY' if value is ... else 'none'}"
        return f"{flag(name)} {sides}" if (sides := _sides_in_flag(value)) else flag(name)


class _ConvertHints(Hints):
    def _spell(self, name: str, value: Any) -> str:
        if name in ("image", "label"):
            return f"--{name}-column" if value is ... else "--task unlabelled"
        if sides := _sides_in_flag(value):
            return f"--raw-pixels {sides},TYPE"
        return "--raw-pixels (such as 64x64x3,uint8 or _x_x3,uint8)"


def _sides_in_flag(value: Any) -> str | None:
    is_known = isinstance(value, tuple) and isinstance(value[-1], int)
    return "x".join(str(side or "_") for side in value) if is_known else None


def hints_from_flags(given: Mapping[str, Any]) -> Hints:
    """Parses the flags of `show`."""
    return build(_ShowHints, given)


def hints_from_options(options: Options) -> Hints:
    """Gathers the hints among the options of `convert`."""
    labels = options.labels
    if labels.label_column[1:] and not labels.labels:
        raise UsageError("TFRecords take one --label-column. Carry others with --keep-column.")
    shape, _, dtype = (options.inputs.raw_pixels or "").rpartition(",")
    hints: Hints = build(_ConvertHints, {"shape": shape or None, "dtype": dtype or None})
    if options.inputs.image_column:
        hints = hints.with_key("image", options.inputs.image_column)
    if not labels.wants_own_labels:
        return hints.with_key("label", None)
    return hints.with_key("label", labels.label_column[0]) if labels.label_column else hints


class Question(UsageError):
    """Something that keeps the layout from being known, until a hint is given or changed."""

    def __init__(self, problem: str, advice: str = "", topic: str | None = None, listing: str = "") -> None:
        """`topic` is what the records leave open: "image", "label" or "pixels". None blames a hint."""
        super().__init__(" ".join(filter(None, (problem, listing, advice))))
        self.problem, self.advice, self.topic = problem, advice, topic
