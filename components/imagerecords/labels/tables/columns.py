"""The columns of all the tables together, each tied to images."""

import re
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from imagerecords.errors import UsageError
from imagerecords.labels.cells import Cell, is_no, is_yes, to_cell
from imagerecords.labels.label_table import Verdicts
from imagerecords.reasons import Reason, Verdict
from imagerecords.wording import some, suggestion

_MINUS_ONE = re.compile(r"-1(\.0*)?")
_ZERO = re.compile(r"0(\.0*)?")


@dataclass(eq=False)
class Column:
    heading: str | None
    """None in a table without a header, and empty where the header leaves it out."""
    number: int
    is_key: bool = False
    """Whether it names the image, or joins two tables."""
    is_path: bool = False
    tables: list[str] = field(default_factory=list)
    parts: list[tuple[list[int], list[Cell]]] = field(default_factory=list)
    """From each table, the image and the cell of each row. A table's columns share its list of images."""
    has_semicolons: bool = False

    @classmethod
    def of(cls, heading: str, values: Mapping[int, Any], origin: str) -> "Column":
        """Makes a column of Python's values, by image."""
        return cls(heading, 1, tables=[origin], parts=[(list(values), list(map(to_cell, values.values())))])

    @property
    def name(self) -> str:
        return self.heading or str(self.number)

    def is_called(self, name: str) -> bool:
        return heading_key(self.heading or "") == heading_key(name)

    def rows(self) -> Iterator[tuple[int, Cell]]:
        """Yields the image and the cell of each row that names an image."""
        return (row for part in self.parts for row in zip(*part, strict=True) if row[0] >= 0)

    def distinct(self) -> list[Cell]:
        return list(dict.fromkeys(cell for _, cell in self.rows()))

    def without(self, gaps: Collection[Cell]) -> "Column":
        """Returns the column with these cells emptied."""
        if not (emptied := dict.fromkeys(gaps, "")):
            return self
        return replace(
            self, parts=[(images, [emptied.get(c, c) for c in cells]) for images, cells in self.parts]
        )

    def by_image(self, advice: str = "") -> tuple[dict[int, Cell], Verdicts]:
        """Returns each image's cell, and rejects the images whose rows disagree. An empty cell yields."""
        found: dict[int, Cell] = {}
        conflicts: dict[int, list[str]] = {}
        for image, cell in self.rows():
            if (earlier := found.setdefault(image, cell)) == cell or not cell:
                continue
            if earlier:
                conflicts.setdefault(image, [str(earlier)]).append(str(cell))
            else:
                found[image] = cell
        return found, {
            image: Verdict(Reason.CONFLICTING_ROWS, f"its rows disagree in {self}: {some(cells, 3)}{advice}")
            for image, cells in conflicts.items()
        }

    def is_yes_no(self, *, or_blank: bool = True) -> bool:
        cells = [str(cell) for cell in self.distinct() if cell or not or_blank]
        # Beside 0, a -1 means "unsure", which is neither.
        is_three_way = any(map(_MINUS_ONE.fullmatch, cells)) and any(map(_ZERO.fullmatch, cells))
        return not is_three_way and all(is_yes(cell) or is_no(cell) for cell in cells)

    def __str__(self) -> str:
        return f"column {self.heading!r}" if self.heading else f"column {self.number}"


def heading_key(heading: str) -> str:
    return " ".join(heading.casefold().split())


def tables_of(columns: Sequence[Column]) -> list[str]:
    return list(dict.fromkeys(table for column in columns for table in column.tables))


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
        found = list(filter(fits, columns))
        if len(found) > 1:
            raise UsageError(f"Several columns are called {name!r}. Give {flag} a number:\n{describe(found)}")
        if found:
            return found[0]
    hint = suggestion(name, [column.heading for column in columns if column.heading])
    raise UsageError(
        f"{flag} names the column {name!r}, but there is none.{hint} There are:\n{describe(columns)}"
    )
