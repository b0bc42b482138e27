"""The columns of all the tables together, each tied to images, and the role that each is given."""

import re
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from imagerecords.errors import DataError, UsageError
from imagerecords.labels.cells import Cell, is_no, is_yes, to_cell
from imagerecords.labels.tables.table import LABEL_HEADING, NOTE_HEADING
from imagerecords.labels.types import LabelType, NoLabel, Target
from imagerecords.options import Options
from imagerecords.options.splits import SplitColumn, is_patient_column
from imagerecords.wording import some, suggestion


@dataclass(eq=False)
class Column:
    heading: str | None
    """None in a table without a header, and empty where the header leaves it out."""
    number: int
    is_key: bool = False
    """Whether it names the image, or joins two tables."""
    is_path: bool = False
    has_semicolons: bool = False
    tables: list[str] = field(default_factory=list)
    parts: list[tuple[Sequence[int], Sequence[Cell]]] = field(default_factory=list)
    """From each table, the image and the cell of each row."""

    @classmethod
    def of(cls, heading: str, values: Mapping[int, Any], origin: str) -> "Column":
        """Makes a column of Python's values, by image."""
        return cls(heading, 1, tables=[origin], parts=[(list(values), list(map(to_cell, values.values())))])

    @property
    def name(self) -> str:
        return self.heading or str(self.number)

    def is_called(self, name: str) -> bool:
        return heading_key(self.heading or "") == heading_key(name)

    def distinct(self) -> list[Cell]:
        """Returns the distinct cells in the order of the rows, without those of rows that name no image."""
        cells = (
            c for images, cells in self.parts for image, c in zip(images, cells, strict=True) if image >= 0
        )
        return list(dict.fromkeys(cells))

    def without(self, gaps: Collection[Cell]) -> "Column":
        """Returns the column with these cells emptied."""
        if not (emptied := dict.fromkeys(gaps, "")):
            return self
        return replace(
            self, parts=[(images, [emptied.get(c, c) for c in cells]) for images, cells in self.parts]
        )

    def by_image(self) -> tuple[dict[int, Cell], dict[int, list[Cell]]]:
        """Returns each image's cell, and all the cells of one whose rows disagree. An empty cell yields."""
        found: dict[int, Cell] = {}
        conflicts: dict[int, list[Cell]] = {}
        for images, cells in self.parts:
            for image, cell in zip(images, cells, strict=True):
                if image < 0 or (earlier := found.setdefault(image, cell)) == cell or not cell:
                    continue
                if earlier:
                    conflicts.setdefault(image, [earlier]).append(cell)
                else:
                    found[image] = cell
        return found, conflicts

    def __str__(self) -> str:
        return f"column {self.heading!r}" if self.heading else f"column {self.number}"


def heading_key(heading: str) -> str:
    return " ".join(heading.casefold().split())


def describe(columns: Sequence[Column], most: int = 12) -> str:
    """Returns a line for each column, with some of its values."""
    lines = [
        f"  {column.number}  {column.heading or '(no name)'}: "
        f"{some([str(cell)[:40] for cell in column.distinct()], 3)}"
        for column in columns[:most]
    ]
    if len(columns) > most:
        lines.append(f"  and {len(columns) - most} more")
    return "\n".join(lines)


def find_column(columns: Sequence[Column], name: str, flag: str) -> Column:
    """Finds a column by its heading as typed, by its heading in any case, or by its number."""
    if not columns:
        raise UsageError(f"{flag} names the column {name!r}, but there is no table. Give one with --labels.")
    for fits in (lambda c: c.heading == name, lambda c: c.is_called(name), lambda c: str(c.number) == name):
        if found := list(filter(fits, columns)):
            if len(found) > 1:
                raise UsageError(
                    f"Several columns are called {name!r}. Give {flag} a number:\n{describe(found)}"
                )
            return found[0]
    hint = suggestion(name, [column.heading for column in columns if column.heading])
    raise UsageError(
        f"{flag} names the column {name!r}, but there is none.{hint} There are:\n{describe(columns)}"
    )


_MINUS_ONE = re.compile(r"-1(\.0*)?")
_ZERO = re.compile(r"0(\.0*)?")
_FEWEST_TO_JUDGE = 10
_LICENCE = re.compile(r"cc[ -]?(0|by)\b|public domain|all rights|\S*creativecommons|©", re.IGNORECASE)
# What pandas calls a column that it read without a name.
_UNNAMED = re.compile(r"(Unnamed: \d+(\.\d+)?)?")


@dataclass(frozen=True, kw_only=True)
class Roles:
    labels: list[Column] = field(default_factory=list)
    """One column of labels, or a yes/no column for each class."""
    split: Column | None = None
    group: Column | None = None
    kept: dict[str, Column] = field(default_factory=dict)
    notes: list[Column] = field(default_factory=list)
    """Captions, licences and the like, which yielded to the class folders."""


def assign_roles(
    columns: Sequence[Column],
    options: Options,
    asked: LabelType | None,
    *,
    may_label: bool,
    wants_labels: bool,
    has_folders: bool,
) -> Roles:
    """Gives the columns their roles. With `has_folders`, class folders may label the images instead."""
    split_from, group_by = options.splits.split_from, options.splits.group_column
    labels = [
        find_column(columns, name, "--label-column") for name in options.labels.label_column if may_label
    ]
    group = find_column(columns, group_by, "--group-by") if group_by else None
    kept = {name: find_column(columns, name, "--keep-column") for name in options.labels.keep_column}
    called_split = [column for column in columns if column.is_called("split") and column not in labels]
    split = called_split[0] if called_split and split_from is None else None
    if isinstance(split_from, SplitColumn):
        split = find_column(columns, split_from.column, "--split-from")
    if len(labels) > 1 and (odd := [column for column in labels if not is_yes_no(column, or_blank=True)]):
        raise DataError(
            f"With several --label-column, each must hold 0/1 or -1/1. These do not:\n{describe(odd)}"
        )
    if len(labels) > 1 and isinstance(asked, Target):
        raise DataError("--task regression takes one --label-column. Carry the others with --keep-column.")
    notes: list[Column] = []
    if may_label and wants_labels and not labels:
        taken = [split, group, *kept.values(), *called_split]
        candidates = [column for column in columns if column not in taken and _could_label(column)]
        ids = [column for column in candidates if _holds_ids(column, has_folders)]
        if has_folders or len(ids) < len(candidates):
            candidates = [column for column in candidates if column not in ids]
        if has_folders and all(map(_is_note, candidates)):
            notes = candidates
        else:
            labels = _label_columns(candidates, asked)
    if len(labels) == 1:
        _refuse_objects(labels[0], columns)
    return Roles(labels=labels, split=split, group=group, kept=kept, notes=notes)


def _holds_ids(column: Column, has_folders: bool) -> bool:
    """Tells ids of patients from labels. A bare "subject" or "lesion" may be what an image shows."""
    if any(map(column.is_called, ("subject", "lesion"))):
        return has_folders and all(re.search(r"\d", str(cell)) for cell in column.distinct() if cell)
    return is_patient_column(column.name)


def _is_note(column: Column) -> bool:
    """Tells a caption, a licence or the like from a label, by its heading or by its cells."""
    if LABEL_HEADING.fullmatch(column.name):
        return False
    cells, rows = [cell for cell in column.distinct() if cell], len(column.by_image()[0])
    texts = [cell for cell in cells if isinstance(cell, str)]
    is_prose = 2 * sum(text.count(" ") > 2 for text in texts) > len(cells) and 2 * len(cells) > rows
    is_own = len(texts) == rows >= _FEWEST_TO_JUDGE
    is_licence = any(map(_LICENCE.match, texts))
    return not cells or is_prose or is_own or is_licence or NOTE_HEADING.fullmatch(column.name) is not None


def _refuse_objects(label: Column, columns: Sequence[Column]) -> None:
    """Refuses a column that is a JSON object in some rows, which would look empty there."""
    if inner := [c for c in columns if c.name.startswith(f"{label.name}.") and not c.name[-1].isdigit()]:
        filled = {image for image, cell in label.by_image()[0].items() if cell}
        if any(cell and image not in filled for c in inner for image, cell in c.by_image()[0].items()):
            raise DataError(
                f"Some labels in {label} are JSON objects, which hold:\n{describe(inner)}\n"
                "Write only the name of the class, or a list of names."
            )


def _could_label(column: Column) -> bool:
    is_unnamed = column.heading is not None and _UNNAMED.fullmatch(column.heading)
    return not column.is_key and not is_unnamed


def _label_columns(candidates: list[Column], asked: LabelType | None) -> list[Column]:
    if len(called_label := [column for column in candidates if column.is_called("label")]) == 1:
        return called_label
    filled = [column for column in candidates if any(column.distinct())] or candidates[:1]
    if len(filled) <= 1 or (
        not isinstance(asked, Target | NoLabel)
        and all(is_yes_no(column, or_blank=False) for column in filled)
    ):
        return filled
    tables = " and ".join(dict.fromkeys(table for column in filled for table in column.tables))
    raise DataError(
        f"Several columns of {tables} could be the label:\n{describe(filled)}\nGive --label-column a name or "
        "a number. To use class folders instead, leave the table out, if need be with --exclude."
    )


def is_yes_no(column: Column, or_blank: bool) -> bool:
    cells = [str(cell) for cell in column.distinct() if cell or not or_blank]
    # Beside 0, a -1 means "unsure", which is neither.
    is_three_way = any(map(_MINUS_ONE.fullmatch, cells)) and any(map(_ZERO.fullmatch, cells))
    return not is_three_way and all(is_yes(cell) or is_no(cell) for cell in cells)
