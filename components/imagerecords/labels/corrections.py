"""Reads `--corrections`: a reviewer's decisions, from a table that has been through a spreadsheet."""

import difflib
import re
from collections.abc import Collection, Iterator
from typing import NamedTuple

from imagerecords.errors import DataError
from imagerecords.labels import numbers
from imagerecords.labels.cells import (
    Cell,
    Names,
    is_no,
    is_yes,
    marks_gap,
    may_mark_gap,
    split_cell,
    written_list,
)
from imagerecords.labels.files import Content
from imagerecords.labels.index import EXACT
from imagerecords.labels.listing import Listing
from imagerecords.labels.tables.parsing import read_table
from imagerecords.labels.tables.table import FILE_HEADING, Table
from imagerecords.options.labels import EarlierClasses, LabelOptions
from imagerecords.wording import some

TEXT_MARK = "'"
"""Put before a cell, this keeps a spreadsheet from taking it for a formula, a number or a date."""

# Reviewers write these where a label should stand, and mean no new class by them.
_REMARK = re.compile(
    r"ok(ay)?|drop|keep|delete|remove|correct|right|wrong|bad|good|same|skip|none|neither|both|maybe"
    r"|unsure|not sure|unclear|todo|check|\W*|.*\?",
    re.IGNORECASE,
)
_COLUMNS = ("path", "new_label", "drop")
_DATE = re.compile(r"\d+([-/.]\d+){2}.*|\d+[-/. ]+[^\W\d]{3,4}\.?|[^\W\d]{3,4}[-. ]\d\d")
_SLIP = 0.75  # A new name this like a class's is taken for a typing slip.


class Decision(NamedTuple):
    place: str
    """The file and line, for messages."""
    path: str
    new_label: Cell
    drops: bool | None
    """False if the image is to be kept, and None if the cell is empty."""
    shown_label: str
    """What a review table gave as its label."""
    object: str
    """The name of the one object that it is about, or nothing if it is about the image."""

    @property
    def is_blank(self) -> bool:
        return self.new_label == "" and self.drops is None


def is_same_label(cell: str, label: str | None) -> bool:
    return _key(cell) == _key(label or "")


def _key(label: str) -> object:
    """Returns what a spreadsheet leaves of a label. It makes 7 of 007, and TRUE of true."""
    return numbers.comparable(label.lstrip(TEXT_MARK).casefold())


def read_decisions(file: Content, listing: Listing) -> Iterator[Decision]:
    table = read_table(file, listing.index)
    for line, path, label, drop, shown, name in zip(table.row_numbers, *_columns(table), strict=True):
        place, word = f"{file.name}, line {line}", str(drop).casefold()
        drops = True if is_yes(word) or word == "drop" else False if is_no(word) or word == "keep" else None
        if drops is None and word not in ("", "-") and not marks_gap(str(drop)) and not may_mark_gap(word):
            raise DataError(
                f"{place}, has {drop!r} under drop. Write yes to leave the image out, or nothing."
            )
        label = "" if isinstance(label, str) and marks_gap(label) else label
        yield Decision(place, str(path), label, drops, str(shown), "" if marks_gap(str(name)) else str(name))


def _columns(table: Table) -> list[list[Cell]]:
    """Returns the paths, new labels and drops, the labels of a review table, and the objects."""
    spellings = {name.replace("_", ""): name for name in _COLUMNS}
    headings = [re.sub(r"[\W_]", "", heading.casefold()) for heading in table.header or ()]
    headings = [spellings.get(heading, heading) for heading in headings]
    if "path" not in headings:
        headings = ["path" if FILE_HEADING.fullmatch(heading) else heading for heading in headings]
    if "path" not in headings or not {*_COLUMNS[1:]} & {*headings} or max(map(headings.count, _COLUMNS)) > 1:
        found = f"the columns {some(table.header, 10)}" if table.header else "no header"
        raise DataError(
            f"{table.name} has {found}. Corrections need one column called path, and new_label or drop, "
            "as `imagerecords check --review` writes them."
        )
    for name in (name for name in _COLUMNS if name not in headings):
        others = [heading for heading in headings if heading != "label"]
        if near := difflib.get_close_matches(name, others, 1, 0.7):
            title = table.title(headings.index(near[0]))
            raise DataError(f"{table.name} has a column {title}. If it holds decisions, call it {name}.")
    if "box" in headings and "finding" in headings and "object" not in headings:
        raise DataError(
            f"{table.name} is a review of boxes without its column object, so a row about one box would "
            "pass for one about its image. Put the column back."
        )
    empty: list[Cell] = [""] * len(table.row_numbers)
    wanted = (*_COLUMNS, "label" if "finding" in headings else "", "object")
    return [table.columns[headings.index(name)] if name and name in headings else empty for name in wanted]


def image_named(path: str, listing: Listing) -> tuple[int, ...]:
    """Returns the images that a path may mean. It never takes another for one that is gone or excluded.

    The index alone would, as it tries ever shorter ends of a path.
    """
    root = listing.files.root
    path = path.replace("\\", "/").removeprefix("file://").removeprefix("./")
    is_below = path.startswith(f"{root}/")
    path = path.removeprefix(f"{root}/")
    if not (match := listing.index.find(path, None)):
        return ()
    if match.strength == EXACT:
        excluded = listing.left_out.find(path, None)
        is_whole = listing.paths[match.images[0]].count("/") == path.count("/")
        return () if excluded and excluded.strength == EXACT and not is_whole else match.images
    # Before an image's whole path may stand IMAGES' own, as it is here or was on another machine.
    before = path.split("/")[: -match.strength]
    leads_here = before[-1] == root.rpartition("/")[2] or not before[0] or before[0].endswith(":")
    whole = (image for image in match.images if listing.paths[image].count("/") + 1 == match.strength)
    return tuple(whole) if leads_here and not is_below else ()


class ClassNames:
    """Finds the class that a reviewer meant. A new one gets the next id, so that no other id changes."""

    def __init__(self, names: Collection[str], options: LabelOptions) -> None:
        self.names = list(names)
        self._is_closed = options.classes is not None and not isinstance(options.classes, EarlierClasses)
        self._are_numbers = all(map(numbers.is_number, names))
        self._separators = [*filter(None, [options.label_separator]), "|", ";", ","]
        self._alike: dict[object, list[str]] = {}
        for name in names:
            self._alike.setdefault(_key(name), []).append(name)

    def given_by(self, decision: Decision, *, takes_several: bool) -> Names | None:
        """Returns the classes that a decision gives, or None if its cell only marks a gap."""
        cell = decision.new_label
        if isinstance(cell, str) and self._find(cell) is None:
            if may_mark_gap(cell):
                return None
            if takes_several and cell.casefold() == "none":
                return ()
            cell = self._split_cell(cell.removeprefix(TEXT_MARK))
        parts = cell if isinstance(cell, tuple) else (cell,)
        if len(parts) != 1 and not takes_several:
            raise DataError(
                f"{decision.place}, gives the labels {decision.new_label!r}, and "
                f"{'an object' if decision.object else 'an image'} takes one. Keep one."
            )
        return tuple(sorted({self._find_or_add(part, decision.place) for part in parts}))

    def _split_cell(self, cell: str) -> Names:
        if (items := written_list(cell)) is not None:
            return items
        if all(self._find(word) is not None for word in cell.split()):
            return tuple(cell.split())
        return split_cell(cell, next((each for each in self._separators if each in cell), "|"))

    def _find(self, typed: str) -> str | None:
        alike = self._alike.get(_key(typed), [])
        exact = (name for name in (typed, typed.removeprefix(TEXT_MARK)) if name in alike)
        return next(exact, alike[0] if len(alike) == 1 else None)

    def _find_or_add(self, typed: str, place: str) -> str:
        if (found := self._find(typed)) is not None:
            return found
        name = typed.removeprefix(TEXT_MARK)
        is_verdict = not self._are_numbers if numbers.is_number(name) else is_yes(name) or is_no(name)
        if is_verdict or _REMARK.fullmatch(name):
            raise DataError(
                f"{place}, has {name!r} under new_label, which is no class. Write the class there; a "
                "decision to leave the image out belongs under drop. To add it as a class, list it "
                "last in --classes."
            )
        near = difflib.get_close_matches(name.casefold(), self.names, 1, _SLIP)
        near += [each for each in self.names if sorted(each.casefold()) == sorted(name.casefold())]
        near += [word for word in name.split() if self._find(word) is not None]
        if near or self._is_closed or _DATE.fullmatch(name):
            hint = f"Did you mean {near[0]!r}?" if near else f"The classes are {some(self.names, 8)}."
            if _DATE.fullmatch(name):
                hint += f" If a spreadsheet made a date of it, type {TEXT_MARK} before it."
            raise DataError(
                f"{place}, gives the label {name!r}, which is no class. {hint} "
                "To add it as a class, list it last in --classes."
            )
        self.names.append(name)
        self._alike.setdefault(_key(name), []).append(name)
        return name
