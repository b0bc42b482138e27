"""Gives each class its id: as `--classes` pins it, or else in sorted order."""

import json
import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Hashable, Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from decimal import Decimal
from typing import Any, TypeVar

from imagerecords.errors import DataError
from imagerecords.labels import numbers
from imagerecords.labels.files import Content, Files
from imagerecords.labels.label_table import LabelTable
from imagerecords.options.labels import TASKS, EarlierClasses
from imagerecords.wording import count, some, suggestion

Id = TypeVar("Id")


@dataclass(frozen=True)
class Pinned:
    origin: str
    names: list[str]
    task: str | None = None
    file: Content | None = None
    is_open: bool = False
    """Whether a class that is not listed gets the next id. Otherwise it is refused."""


def read_pinned(classes: str | tuple[str, ...], files: Files, flag: str = "--classes") -> Pinned:
    file = files.read(classes, flag) if isinstance(classes, str) else None
    given = _parse(file) if file else Pinned("--classes", [*classes])
    names = [unicodedata.normalize("NFC", name) for name in given.names]
    if repeated := [name for name, times in Counter(names).items() if times > 1]:
        raise DataError(f"{given.origin} lists {some(repeated)} more than once. Give each class once.")
    if not names and not given.task:
        raise DataError(f"{given.origin} lists no classes. Give a name per line.")
    return Pinned(given.origin, names, given.task, file, is_open=isinstance(classes, EarlierClasses))


def _parse(file: Content) -> Pinned:
    text = file.text.strip()
    parsed: Any = None
    with suppress(ValueError, RecursionError):
        parsed = json.loads(text, parse_int=str, parse_float=str)
    if not isinstance(parsed, list | dict) and not file.name.lower().endswith(".json"):
        return Pinned(file.name, [line.strip() for line in text.splitlines() if line.strip()])
    task = None
    if isinstance(parsed, dict) and parsed.get("task") in TASKS:
        parsed, task = parsed.get("class_names"), parsed["task"]
    if not isinstance(parsed, list) or not all(isinstance(name, str) for name in parsed):
        raise DataError(
            f'{file.name} is neither a JSON list of names, such as ["cat", "dog"], nor a dataset.json.'
        )
    if halved := [name for name in parsed if re.search("[\ud800-\udfff]", name)]:
        raise DataError(f"{file.name} has half of a character in {some(halved)}. Correct its \\u escape.")
    return Pinned(file.name, parsed, task)


@dataclass(frozen=True)
class Vocabulary:
    names: list[str]
    ids: dict[str, int]
    """By every spelling that the labels use."""
    warnings: list[str]


def build_vocabulary(known: LabelTable, pinned: Pinned | None) -> Vocabulary:
    used = known.label_names()
    is_closed = pinned is not None and not pinned.is_open
    found = used if is_closed else used | known.folder_classes | set(known.ordered_classes)
    listed = pinned.names if pinned else []
    key = _comparison(found | set(listed), distinct=[listed, known.folder_classes, known.ordered_classes])
    if numbers.are_codes(found):
        key = str
    taken = set(map(key, listed))
    names = listed + (
        [] if is_closed else [n for n in _found_names(found, known, key) if key(n) not in taken]
    )
    ids = {key(name): class_id for class_id, name in enumerate(names)}
    if pinned and (unknown := sorted(name for name in found if key(name) not in ids)):
        raise DataError(
            f"The images have {count(len(unknown), 'class', 'classes')} that {pinned.origin} does not list: "
            f"{some(unknown)}.{suggestion(unknown[0], names)} Add to the end of the list, or leave the "
            "images out with --exclude."
        )
    return Vocabulary(
        names, {name: ids[key(name)] for name in found}, [] if is_closed else _warnings(names, known)
    )


def distinct_names(by_id: Mapping[Id, str]) -> dict[Id, str]:
    """Adds its id to each name that several ids share. A mouse is an animal, and a device."""
    uses = Counter(by_id.values())
    return {key: name if uses[name] == 1 else f"{name} ({key})" for key, name in by_id.items()}


def _comparison(names: Collection[str], distinct: Iterable[Collection[str]]) -> Callable[[str], Hashable]:
    """Returns the key that compares numbers as numbers, unless that would merge two distinct classes."""
    if all(map(numbers.is_number, names)) and all(len(set(map(Decimal, e))) == len(e) for e in distinct):
        return Decimal
    return str


def _found_names(found: set[str], known: LabelTable, key: Callable[[str], Hashable]) -> list[str]:
    given = {key(name): name for name in (*known.folder_classes, *known.ordered_classes)}
    tidied = set(map(numbers.tidy, found)) if key is Decimal else found
    # The shortest spelling comes last, and so stays.
    spellings = {key(name): name for name in sorted(tidied, key=lambda name: (len(name), name), reverse=True)}
    rest = sorted(set((spellings | given).values()) - set(known.ordered_classes))
    if all(map(numbers.is_number, rest)):
        rest.sort(key=Decimal)
    return [*known.ordered_classes, *rest]


def _warnings(names: list[str], known: LabelTable) -> list[str]:
    warnings = []
    if known.empty_classes:
        warnings.append(f"Empty class folders keep their ids: {some(known.empty_classes)}.")
    if codes := numbers.codes_alike(names):
        warnings.append(
            f"Some classes are equal as numbers, such as {some(codes)}. They stay apart; to merge them, "
            "spell them alike."
        )
    return warnings + about_alike_names(names)


def about_alike_names(names: Iterable[str]) -> list[str]:
    alike, warnings = defaultdict(list), []
    for name in names:
        alike[re.sub(r"\s+", " ", unicodedata.normalize("NFKC", name).casefold()).strip(" .")].append(name)
    if pairs := [each for each in alike.values() if len(each) > 1]:
        warnings.append(
            f"Some classes differ only in case, spacing or a full stop, such as {some(pairs[0])}. "
            "They stay apart; to merge them, spell them alike, or give --rename-classes."
        )
    return warnings
