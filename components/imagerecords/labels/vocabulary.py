"""Gives each class its id: as `--classes` pins it, or else in sorted order."""

import json
import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from decimal import Decimal
from typing import Any, NamedTuple, TypeVar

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
    origin, (given, task) = (file.name, _parse(file)) if file else ("--classes", (classes, None))
    names = [unicodedata.normalize("NFC", name) for name in given]
    if repeated := [name for name, times in Counter(names).items() if times > 1]:
        raise DataError(f"{origin} lists {some(repeated)} more than once. Give each class once.")
    if not names and not task:
        raise DataError(f"{origin} lists no classes. Give a name per line.")
    return Pinned(origin, names, task, file, is_open=isinstance(classes, EarlierClasses))


def _parse(file: Content) -> tuple[list[str], str | None]:
    """Returns the names in a file of classes, and the task if it is a dataset.json."""
    text = file.text.strip()
    parsed: Any = None
    with suppress(ValueError, RecursionError):
        parsed = json.loads(text, parse_int=str, parse_float=str)
    if not isinstance(parsed, list | dict) and not file.name.lower().endswith(".json"):
        return [line.strip() for line in text.splitlines() if line.strip()], None
    task = None
    if isinstance(parsed, dict) and parsed.get("task") in TASKS:
        parsed, task = parsed.get("class_names"), parsed["task"]
    if not isinstance(parsed, list) or not all(isinstance(name, str) for name in parsed):
        raise DataError(
            f'{file.name} is neither a JSON list of names, such as ["cat", "dog"], nor a dataset.json.'
        )
    if halved := [name for name in parsed if re.search("[\ud800-\udfff]", name)]:
        raise DataError(f"{file.name} has half of a character in {some(halved)}. Correct its \\u escape.")
    return parsed, task


class Vocabulary(NamedTuple):
    names: list[str]
    ids: dict[str, int]
    """By every spelling that the labels use."""


def build_vocabulary(known: LabelTable, pinned: Pinned | None) -> Vocabulary:
    used = known.label_names()
    is_closed = pinned is not None and not pinned.is_open
    found = used if is_closed else used | known.folder_classes | set(known.ordered_classes)
    listed = pinned.names if pinned else []
    # Numbers are compared as numbers, unless that would merge two classes that are known to be distinct.
    are_numbers = all(map(numbers.is_number, found.union(listed))) and not numbers.are_codes(found)
    distinct = (listed, known.folder_classes, known.ordered_classes)
    key = Decimal if are_numbers and all(len(set(map(Decimal, e))) == len(e) for e in distinct) else str
    taken = set(map(key, listed))
    added = [] if is_closed else _in_order(found, known, key)
    names = listed + [name for name in added if key(name) not in taken]
    ids = {key(name): class_id for class_id, name in enumerate(names)}
    if pinned and (unknown := sorted(name for name in found if key(name) not in ids)):
        raise DataError(
            f"The images have {count(len(unknown), 'class', 'classes')} that {pinned.origin} does not list: "
            f"{some(unknown)}.{suggestion(unknown[0], names)} Add to the end of the list, or leave the "
            "images out with --exclude."
        )
    if not is_closed:
        if known.empty_classes:
            known.warnings.append(f"Empty class folders keep their ids: {some(known.empty_classes)}.")
        if codes := numbers.codes_alike(names):
            known.warnings.append(
                f"Some classes are equal as numbers, such as {some(codes)}. They stay apart; to merge them, "
                "spell them alike."
            )
        known.warnings += about_alike_names(names)
    return Vocabulary(names, {name: ids[key(name)] for name in found})


def distinct_names(by_id: Mapping[Id, str]) -> dict[Id, str]:
    """Adds its id to each name that several ids share. A mouse is an animal, and a device."""
    uses = Counter(by_id.values())
    return {key: name if uses[name] == 1 else f"{name} ({key})" for key, name in by_id.items()}


def _in_order(found: set[str], known: LabelTable, key: Callable[[str], Hashable]) -> list[str]:
    """Returns one spelling of each class, in the order of the ids."""
    given = {key(name): name for name in (*known.folder_classes, *known.ordered_classes)}
    tidied = set(map(numbers.tidy, found)) if key is Decimal else found
    # The shortest spelling comes last, and so stays.
    spellings = {key(name): name for name in sorted(tidied, key=lambda name: (len(name), name), reverse=True)}
    rest = sorted(set((spellings | given).values()) - set(known.ordered_classes))
    if all(map(numbers.is_number, rest)):
        rest.sort(key=Decimal)
    return [*known.ordered_classes, *rest]


def about_alike_names(names: Iterable[str]) -> Iterator[str]:
    alike = defaultdict(list)
    for name in names:
        alike[re.sub(r"\s+", " ", unicodedata.normalize("NFKC", name).casefold()).strip(" .")].append(name)
    if pairs := [each for each in alike.values() if len(each) > 1]:
        yield (
            f"Some classes differ only in case, spacing or a full stop, such as {some(pairs[0])}. "
            "They stay apart; to merge them, spell them alike, or give --rename-classes."
        )
