"""Gives a kept column the type that holds all its values: integers, floats or text, alone or in lists."""

import math
import re
from collections import Counter
from collections.abc import Mapping, Sequence
from decimal import Decimal
from itertools import chain, compress
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from imagerecords.dataset.catalog import TEXT
from imagerecords.labels import numbers
from imagerecords.labels.cells import Cell, Names, is_gap_among_numbers
from imagerecords.labels.tables.columns import Column
from imagerecords.wording import some

_INTEGER = re.compile(r"0|-?[1-9][0-9]{0,17}")
# Digits that a 32-bit float would change: zeros in front, or too many of them.
_CODE = re.compile(r"0[0-9]+|-?[0-9]{8,}")
# Past this, a 32-bit float skips whole numbers.
_LARGEST_EXACT = 2**24


class _Typed(NamedTuple):
    type: pa.DataType
    values: Mapping[str, Any] | None = None
    """By text, unless they stay text."""
    other: Any = None
    """The value of a gap, and of an image that is left out."""
    why_text: str = ""


def kept_values(column: Column, cells: Sequence[Cell], is_used: Sequence[bool]) -> tuple[pa.Array, list[str]]:
    """Returns the value of each image, and a warning if numbers had to become text."""
    used = list(compress(cells, is_used))
    has_lists = any(isinstance(cell, tuple) for cell in used)
    texts = Counter(chain.from_iterable(map(_items, used)) if has_lists else map(str, used))
    typed = _infer_type(texts, column.has_semicolons)

    def value(text: str) -> Any:
        return text if typed.values is None else typed.values.get(text, typed.other)

    if has_lists:
        values = pa.array([[*map(value, _items(cell))] for cell in cells], pa.list_(typed.type))
    else:
        values = pa.array([value(str(cell)) for cell in cells], typed.type)
    warning = f"The kept {column} is stored as text, because {typed.why_text}."
    return values, [warning] if typed.why_text else []


def _items(cell: Cell) -> Names:
    if isinstance(cell, tuple):
        return cell
    return (cell,) if cell else ()


def _infer_type(texts: Counter[str], has_semicolons: bool) -> _Typed:
    if all(map(_INTEGER.fullmatch, texts)):
        return _Typed(pa.int64(), {text: int(text) for text in texts}, 0)
    given = sorted(text for text in texts if not is_gap_among_numbers(text))
    floats = {text: value for text in given if (value := numbers.to_float(text)) is not None}
    if not floats or 2 * sum(texts[text] for text in floats) < sum(texts[text] for text in given):
        return _Typed(TEXT)
    if odd := [text for text in given if text not in floats]:
        return _as_text(
            f"of {some([text[:40] for text in odd], 3)} among its numbers. Correct or empty those cells"
        )
    if unclear := numbers.unclear_comma(given) or (
        has_semicolons and min(numbers.unclear_points(given), default="")
    ):
        return _as_text(f"{unclear!r} could have decimals or thousands. Write numbers as in 1200 or 1234.5")
    if alike := numbers.codes_alike(given):
        return _as_text(f"{some(alike)} would be one number")
    if codes := list(filter(_CODE.fullmatch, given)):
        is_plain = len(given) == len(texts) and len(set(map(len, given))) == 1  # As postal codes are.
        return _as_text("" if is_plain else f"a 32-bit float would change {codes[0][:40]!r}")
    if not _has_long_ids(floats):
        return _Typed(pa.float64(), floats, math.nan)
    whole = {text: numbers.tidy(text.replace(",", ".")) for text in given}
    if len(given) == len(texts) and all(map(_INTEGER.fullmatch, whole.values())):
        return _Typed(pa.int64(), {text: int(digits) for text, digits in whole.items()}, 0)
    return _as_text(f"a 32-bit float cannot hold {max(given, key=lambda text: abs(floats[text]))!r}")


def _as_text(why: str) -> _Typed:
    return _Typed(TEXT, why_text=why)


def _has_long_ids(floats: Mapping[str, float]) -> bool:
    """Tells whether 32-bit floats would merge large numbers, or change whole ones that are written out."""
    large = [text for text, value in floats.items() if abs(value) > _LARGEST_EXACT]
    exact = {Decimal(text.replace(",", ".")) for text in large}
    if len({float(np.float32(floats[text])) for text in large}) < len(exact) and all(
        value.is_integer() or abs(value) > _LARGEST_EXACT for value in floats.values()
    ):
        return True
    return all(value.is_integer() for value in floats.values()) and any(
        "e" not in text.lower() and float(np.float32(floats[text])) != floats[text] for text in large
    )
