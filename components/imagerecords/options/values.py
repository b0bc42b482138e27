"""Parsers for the values of options. Each takes text or a Python value; a ValueError says what works."""

import math
import os
import re
from collections.abc import Callable, Collection, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from decimal import Context
from fractions import Fraction
from numbers import Integral
from typing import Any, TypeVar

from imagerecords.wording import suggestion

Value = TypeVar("Value")

_BYTE_UNITS = {"": 0, "k": 1, "m": 2, "g": 3, "t": 4}


def text(value: Any) -> str:
    if isinstance(value, bool) or not isinstance(value, str | Integral) or value == "":
        raise ValueError("give some text")
    return _encodable(str(value))


def path(value: Any) -> str:
    if not isinstance(value, str | os.PathLike) or value == "":
        raise ValueError("give a path")
    return _encodable(os.fsdecode(value))


def _encodable(text: str) -> str:
    """Refuses the lone surrogates that Python makes of stray bytes, which no manifest or record can hold."""
    if re.search("[\ud800-\udfff]", text):
        raise ValueError("it is not valid UTF-8; give it in that encoding, and rename a file that is not")
    return text


def boolean(value: Any) -> bool:
    word = str(value).strip().lower()
    if word not in ("true", "yes", "on", "1", "false", "no", "off", "0"):
        raise ValueError("give true or false")
    return word in ("true", "yes", "on", "1")


def integer(least: int, most: int | None = None) -> Callable[[Any], int]:
    def parse(value: Any) -> int:
        digits = str(value).strip()
        if re.fullmatch(r"[+-]?\d+(_\d+)*", digits) and least <= int(digits) <= (most or int(digits)):
            return int(digits)
        raise ValueError(f"give a whole number from {least:,}" + (f" to {most:,}" if most else " up"))

    return parse


def choice(*choices: Value) -> Callable[[Any], Value]:
    by_spelling = {str(each).replace("_", "-"): each for each in choices}

    def parse(value: Any) -> Value:
        try:
            return by_spelling[str(value).strip().lower().replace("_", "-")]
        except KeyError:
            raise ValueError(f"give one of {', '.join(by_spelling)}") from None

    return parse


def several(parse_one: Callable[[Any], Value]) -> Callable[[Any], tuple[Value, ...]]:
    """Makes a parser for a list, of which a single value is the short form."""
    return lambda value: tuple(map(parse_one, _as_list(value)))


def _as_list(value: Any) -> Sequence[Any]:
    return value if isinstance(value, list | tuple) else [value]


def size(value: Any) -> tuple[int, int]:
    """Parses a height and a width."""
    sides = value if isinstance(value, list | tuple) else re.split("[xX×,]", str(value))
    try:
        height, width = map(integer(1, 65_500), sides)  # The most that a JPEG holds.
    except ValueError:
        raise ValueError("give a height and a width from 1 to 65,500, such as 224x224") from None
    return height, width


def value_range(example: str) -> Callable[[Any], tuple[float, float]]:
    """Makes a parser for the values of black and of white."""

    def parse(value: Any) -> tuple[float, float]:
        with suppress(TypeError, ValueError):
            low, high = map(float, value.split(",") if isinstance(value, str) else value)
            if low < high and math.isfinite(high - low):
                return low, high
        raise ValueError(f"give the value for black and a higher one for white, such as {example}")

    return parse


def byte_count(value: Any) -> int:
    """Parses bytes, with or without a unit: MB counts in thousands, and M and MiB in 1024s."""
    match = re.fullmatch(r"(\d+(?:\.\d+)?) ?([kmgt]?)(b|ib)?", str(value).strip().lower())
    if match:
        base = 1000 if match[3] == "b" else 1024
        if total := int(Fraction(match[1]) * base ** _BYTE_UNITS[match[2]]):
            return total
    raise ValueError("give a size such as 256MiB")


def share(value: Any) -> float:
    word = str(value).strip()
    try:
        number = float(word[:-1]) / 100 if word.endswith("%") else float(word)
    except ValueError:
        number = -1
    if not 0 <= number <= 1:
        raise ValueError("give a share from 0 to 1, such as 0.9 or 90%")
    return number


def comma_separated(value: Any) -> list[str]:
    """Splits a text, or each of a list of texts, at its commas."""
    return ",".join(several(text)(value)).split(",")


def known_name(given: str, known: Collection[str], plural: str) -> str:
    """Returns the known name that was typed, in any case and with - for _."""
    name = given.strip().lower().replace("-", "_")
    if name not in known:
        raise ValueError(f"the {plural} are {', '.join(known)}.{suggestion(name, known)}".rstrip("."))
    return name


def pairs(value: Any, example: str) -> dict[str, Any]:
    """Parses NAME=VALUE pairs, from a mapping, from text with commas, or from a list of either."""
    found: dict[str, Any] = {}
    for part in _as_list(value):
        # A comma starts a new pair only before another NAME=, so that values may hold commas.
        pieces = (piece.split("=", 1) for piece in re.split(r",(?=[^,=/\\]*=)", str(part)))
        given = part.items() if isinstance(part, Mapping) else pieces
        for pair in given:
            if len(pair) != 2 or not str(pair[0]).strip() or pair[1] in ("", None):
                raise ValueError(f"give pairs such as {example}")
            name, item = _encodable(str(pair[0]).strip()), pair[1]
            if name in found:
                raise ValueError(f"{name!r} is there twice; give it once")
            found[name] = item.strip() if isinstance(item, str) else item
    return found


@dataclass(frozen=True)
class Allowance:
    """A number of files, or a percentage of them."""

    amount: Fraction
    is_percentage: bool

    def of(self, total: int) -> int:
        return int(self.amount * total / 100 if self.is_percentage else self.amount)

    def __str__(self) -> str:
        """Spells the amount exactly, since workers parse it again."""
        above, below = self.amount.as_integer_ratio()
        # A decimal has no more places than its denominator has bits.
        exact = Context(prec=above.bit_length() + below.bit_length()).divide(above, below)
        return f"{exact:f}%" if self.is_percentage else f"{exact:f}"


def allowance(value: Any) -> Allowance:
    match = re.fullmatch(r"(\d+)|(\d*\.?\d+) ?%", str(value).strip())
    if not match or Fraction(match[2] or 0) > 100:
        raise ValueError("give a number of files, such as 0, or a share of them, such as 2%")
    return Allowance(Fraction(match[1] or match[2]), is_percentage=match[2] is not None)
