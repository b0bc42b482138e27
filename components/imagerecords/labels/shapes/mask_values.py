"""Settles, for a whole set, which class each value in its mask files stands for."""

import shlex
from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import pairwise

from imagerecords.errors import DataError
from imagerecords.images.masks import IGNORE, NO_DATA, Value, of_colour
from imagerecords.labels.shapes.model import IGNORED_CLASS
from imagerecords.labels.vocabulary import Pinned
from imagerecords.wording import some

BACKGROUND = "background"
STRAY = 256
"""Stands for the id of a value that has no class, until it is counted."""

_MIDDLE = 128
# Lossy compression and soft edges leave few pixels of a binary mask between these.
_DARK, _LIGHT, _MOST_BETWEEN = 48, 208, 0.08
_SOFT_LEVELS = 32
# A value with less than this share of the pixels may be a slip of the brush.
_RARE = 0.001
_WIDE_GAP = 16


@dataclass(frozen=True)
class Legend:
    """The id of each value."""

    class_names: list[str]
    ids: Mapping[str, int] = field(default_factory=dict)
    """By a number or a colour, as `--mask-values` writes them."""
    threshold: bool = False
    """Whether dark is 0 and light is 1."""
    by_colour: bool = False
    """Whether a palette's index means nothing."""
    warnings: Sequence[str] = ()

    def id_of(self, value: Value) -> int:
        if value == NO_DATA:
            return IGNORE
        if self.threshold:
            return int(is_light(value))
        value = _palette_colour(value) if self.by_colour else value
        grey = value.number * 0x010101 if value.number is not None and value.number <= IGNORE else None
        colour = grey if value.colour is None else value.colour
        return self.ids.get(str(value), STRAY if colour is None else self.ids.get(f"#{colour:06x}", STRAY))


def legend(pixels: Counter[Value], is_lossy: bool, table: Mapping[str, str], pinned: Pinned | None) -> Legend:
    """Returns the legend for masks with so many pixels of each value. `table` may name their classes."""
    indexed = [value for value in pixels if value.number is not None and value.colour is not None]
    # A tool that shrinks PNGs gives each its own palette, and numbers the grey levels from 0.
    by_colour = len({value.number for value in indexed}) < len(indexed)
    listed = pinned.names if pinned else []
    if is_lossy or (not table and is_soft(pixels)):
        return _by_threshold(pixels, is_lossy, list(table.values()) or listed)
    if table:
        by_level = sum(pixels[each] for each in indexed if str(_palette_colour(each)) in table)
        by_colour |= by_level > sum(pixels[each] for each in indexed if str(each) in table)
        return _from_table(table, pinned, by_colour)
    seen: Counter[Value] = Counter()
    for value, number in pixels.items():
        index = Value(value.number, None) if value in indexed else value
        seen[_palette_colour(value) if by_colour else index] += number
    values = set(seen) - {Value(0, None)}
    is_colour = any(value.number is None for value in values)
    if len(values) == 1 and (is_colour or values == {Value(IGNORE, None)}) and len(listed) <= 2:
        return Legend(_two_names(listed), {"0": 0, str(values.pop()): 1}, by_colour=by_colour)
    if is_colour:
        raise DataError(f"The masks are in colour, and nothing says what the colours mean. {_way_out(seen)}")
    is_closed = bool(pinned and listed and not pinned.is_open)
    return _from_ids(seen, listed, is_closed=is_closed, by_colour=by_colour)


def refuse_unclear_values(value_sets: Collection[frozenset[int | None]]) -> None:
    """Refuses masks whose values may be no classes, judging by those that occur together in one."""
    present = {values - {0, NO_DATA.number} for values in value_sets} - {frozenset()}
    if present == {frozenset({1}), frozenset({IGNORE})}:
        raise DataError(
            "Some masks hold 1 and others 255, which may mean the same. If so, give --mask-values "
            f"0={BACKGROUND},1=object,255=object; if 255 is to be ignored, end that with 255=ignore."
        )
    counted = [values - {IGNORE} for values in present]
    most = max(map(len, counted), default=0)
    varies = any(0 < len(values) < most for values in counted)
    if varies and all(values == set(range(1, len(values) + 1)) for values in counted):
        pairs = ",".join([f"0={BACKGROUND}", *(f"{number}=object" for number in range(1, most + 1))])
        raise DataError(
            "The values of every mask count up from 1, so they may number its objects. If they do, give "
            f"--task instances, or --mask-values {pairs}. If they are classes, name them with --classes."
        )


def _from_table(table: Mapping[str, str], pinned: Pinned | None, by_colour: bool) -> Legend:
    listed = pinned.names if pinned else []
    new = [name for name in dict.fromkeys(table.values()) if name not in (*listed, IGNORED_CLASS)]
    if pinned and listed and new and not pinned.is_open:
        raise DataError(f"The masks have classes that {pinned.origin} does not list: {some(new)}. Add them.")
    names = checked_count(listed + new)
    ids = {key: names.index(name) if name in names else IGNORE for key, name in table.items()}
    return Legend(names, ids, by_colour=by_colour)


def _from_ids(seen: Counter[Value], listed: list[str], *, is_closed: bool, by_colour: bool) -> Legend:
    numbers = sorted(value.number or 0 for value in seen)
    common = [number for number in numbers if seen[Value(number, None)] >= _RARE * seen.total()]
    gaps = [high - low for low, high in pairwise(common)]
    are_levels = len(gaps) > 1 and min(gaps) >= _WIDE_GAP
    if not listed and are_levels and common[-1] == IGNORE and common[-2] > 2 * _WIDE_GAP:
        raise DataError(
            f"The masks hold the grey levels {', '.join(map(str, common))}, which are no class ids: 255 "
            f"would be ignored. {_way_out(seen)}"
        )
    if not is_closed and numbers[-1] > IGNORE:
        raise DataError(f"The masks hold {numbers[-1]:,}, and class ids end at 254. {_way_out(seen)}")
    most = -1 if is_closed else max((number for number in numbers if number < IGNORE), default=0)
    names = checked_count(listed + [str(number) for number in range(len(listed), most + 1)])
    warning = f"The masks' values were kept as ids, though they may be grey levels. {_way_out(seen)}"
    ids = {str(number): number for number in (*range(len(names)), IGNORE)}
    return Legend(names, ids, by_colour=by_colour, warnings=[warning] if are_levels and not listed else [])


def _by_threshold(pixels: Counter[Value], is_lossy: bool, names: Sequence[str]) -> Legend:
    if len(names) > 2 or not _is_black_and_white(pixels):
        raise DataError(
            "The masks are saved as JPEG, which blurs their values, and they are not just black and white. "
            "Their classes cannot be recovered: export them again as PNG."
        )
    why = "are saved as JPEG" if is_lossy else "have soft edges"
    warning = f"The masks {why}, so they were cut at grey level {_MIDDLE} into two classes."
    return Legend(_two_names(names), threshold=True, warnings=[warning])


def is_soft(pixels: Counter[Value]) -> bool:
    """Tells a black and white mask with blended edges from one of ids, which do not reach up to 255."""
    levels = {value.number for value in pixels if value.colour is None}
    white, near_white = pixels[Value(IGNORE, None)], levels.intersection(range(_LIGHT, IGNORE))
    between = pixels.total() - pixels[Value(0, None)] - white
    has_blends = len(near_white) > 2 or len(levels) > _SOFT_LEVELS or between < white / 4
    return bool(near_white) and has_blends and between < pixels.total() / 2 and _is_black_and_white(pixels)


def _is_black_and_white(pixels: Counter[Value]) -> bool:
    light = sum(number for value, number in pixels.items() if _level(value) >= _LIGHT)
    between = sum(number for value, number in pixels.items() if _DARK < _level(value) < _LIGHT)
    return light > between and between <= _MOST_BETWEEN * pixels.total()


def is_light(value: Value) -> bool:
    return _level(value) >= _MIDDLE


def _level(value: Value) -> int:
    return value.number or 0 if value.colour is None else sum(value.colour.to_bytes(3, "big")) // 3


def _palette_colour(value: Value) -> Value:
    """Returns the grey level or the colour that a palette's index shows."""
    return value if value.colour is None else of_colour(value.colour)


def _two_names(given: Sequence[str]) -> list[str]:
    return [BACKGROUND, *given][-2:] if given else [BACKGROUND, "foreground"]


def checked_count(names: list[str]) -> list[str]:
    if len(names) > IGNORE:
        raise DataError(f"There are {len(names):,} classes, and a mask of 8 bits holds {IGNORE}. Merge some.")
    return names


def _way_out(seen: Counter[Value]) -> str:
    common = [value for value, number in seen.most_common(12) if number >= _RARE * seen.total()]
    common.sort(key=lambda value: (value.colour or 0, value.number or 0))
    pairs = ",".join(f"{value}={f'class{at}' if at else BACKGROUND}" for at, value in enumerate(common))
    return f"Name the class of each value, as in --mask-values {shlex.quote(pairs)}."
