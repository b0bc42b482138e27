"""Reads CSV, TSV and space-separated text."""

import functools
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import chain, islice, zip_longest

from imagerecords.errors import DataError
from imagerecords.labels import numbers
from imagerecords.labels.cells import Cell, clean
from imagerecords.labels.files import Content
from imagerecords.labels.tables.dialects import (
    SAMPLE_ROWS,
    BadQuotes,
    Dialect,
    NamesImage,
    NumberedRow,
    best_dialect,
    has_image_suffix,
)
from imagerecords.labels.tables.table import Table, refuse_too_many_cells

_PATH_HEADING = re.compile(
    r"[#\s]*((file|image|img|photo|picture|rel|relative)[\s_-]*){0,2}(name|path|id|index|url)?s?|fname",
    re.IGNORECASE,
)


def read_delimited(file: Content, names_image: NamesImage) -> Table:
    dialect = best_dialect(file.text, names_image)
    table = from_rows(file.name, _filled_rows(file.name, file.text, dialect, names_image), names_image)
    return replace(table, has_semicolons=dialect.delimiter == ";")


def read_rows(name: str, text: str) -> list[list[str]]:
    """Returns the rows of a table that names no images, titles and header included."""
    dialect = best_dialect(text, lambda _: False)
    rows = [trim(cells) for _, cells in _filled_rows(name, text, dialect, lambda _: False)]
    refuse_too_many_cells(name, len(rows) * max(map(len, rows), default=0))
    return rows


def from_rows(name: str, rows: Iterator[NumberedRow], names_image: NamesImage) -> Table:
    """Makes a table of rows that each hold something, among which there may be titles and a header."""
    first = list(islice(rows, SAMPLE_ROWS))
    header, start = _find_header([cells for _, cells in first], names_image) if first else (None, 0)
    lines, data, width = [], [], len(header or ())
    for line, cells in chain(first[start:], rows):
        trim(cells)
        if header and len(cells) > len(header):
            raise DataError(
                f"{name}, line {line}, has {len(cells)} cells, but the header has {len(header)}. "
                'Put "quotes" around a value that holds the separator, or name the extra column.'
            )
        lines.append(line)
        data.append(cells)
        width = max(width, len(cells))
        refuse_too_many_cells(name, len(data) * width)
    columns: list[list[Cell]] = [list(column) for column in zip_longest(*data, fillvalue="")]
    columns += [[""] * len(data) for _ in range(width - len(columns))]
    return Table(name=name, header=header, columns=columns, row_numbers=lines)


def _filled_rows(name: str, text: str, dialect: Dialect, names_image: NamesImage) -> Iterator[NumberedRow]:
    """Yields the rows that hold something."""
    shared = functools.lru_cache(maxsize=1 << 16)(clean)  # Equal cells become one object.
    try:
        for line, row in dialect.rows(text):
            if dialect.delimiter and _swallows_rows(row, dialect.delimiter, names_image):
                raise BadQuotes(line)
            if any(cells := list(map(shared, row))):
                yield line, trim(cells) if dialect.delimiter == " " else cells
    except BadQuotes as problem:
        raise DataError(
            f"{name}, line {problem.args[0]}, has a quote that is not closed at the end of its cell. "
            'Close it, and write a quote within a quoted cell as "".'
        ) from None


def trim(cells: list[str]) -> list[str]:
    while cells and not cells[-1]:
        cells.pop()
    return cells


def _swallows_rows(row: list[str], delimiter: str, names_image: NamesImage) -> bool:
    """Tells whether a cell runs over lines that are rows themselves, between two stray quotes."""
    if "\n" not in (whole := "".join(row)) and "\r" not in whole:
        return False
    for line in (line for cell in row if len(lines := cell.splitlines()) > 1 for line in lines):
        cells = [clean(cell) for cell in line.split(delimiter)]
        for place, cell in enumerate(cells):
            # A number in a caption may name an image by chance, so it must stand where this row's does.
            fits = len(cells) == len(row) and names_image(clean(row[place]))
            if 1 < len(cells) <= len(row) and names_image(cell) and (fits or not numbers.is_number(cell)):
                return True
    return False


def _find_header(rows: Sequence[list[str]], names_image: NamesImage) -> tuple[list[str] | None, int]:
    """Returns the header among titles and comments, and where the data starts. No row may be blank."""
    lengths, rows = list(map(len, rows)), [trim(row.copy()) for row in rows]
    columns = list(zip_longest(*rows, fillvalue=""))
    names = [
        [cell for cell in set(column) if names_image(cell) or has_image_suffix(cell)] for column in columns
    ]
    named = list(map(len, names))
    # A counter may name more images than the column of file names does, and says nothing about the header.
    words = [sum(not numbers.is_number(cell) for cell in each) for each in names]
    path = words.index(max(words)) if 4 * max(words) > max(named) else named.index(max(named))
    repeats = [Counter(column) for column in columns]

    def is_heading(row: list[str]) -> bool:
        return path < len(row) and bool(row[path] and _PATH_HEADING.fullmatch(row[path]))

    def names_a_file(row: list[str]) -> bool:
        cell = row[path] if path < len(row) else ""
        return not is_heading(row) and (names_image(cell) or has_image_suffix(cell))

    def resembles_data(row: list[str]) -> bool:
        """Tells a first row that names a missing file from a header."""
        if is_heading(row) or len(row) < 2:
            return False
        recurs = any(cell and repeats[column][cell] > 1 for column, cell in enumerate(row))
        return recurs or (path < len(row) and numbers.is_number(row[path]))

    is_data = names_a_file if max(named) else resembles_data
    start = next((place for place, row in enumerate(rows) if is_data(row)), min(1, len(rows)))
    while start and resembles_data(rows[start - 1]):
        start -= 1
    width = Counter(map(len, rows[start:] or rows)).most_common(1)[0][0]
    candidates = [
        place
        for place, row in enumerate(rows[:start])
        if is_heading(row) or (len(row) >= width - 1 and not row[0].startswith("#"))
    ]
    if not candidates:
        return None, start
    best = max(
        candidates, key=lambda p: (is_heading(rows[p]), len(rows[p]) >= width, sum(map(bool, rows[p])), p)
    )
    header = rows[best]
    # R, and CelebA's attribute list, give the first column no heading.
    is_short = lengths[best] < max(lengths[start:], default=width)
    if is_short and len(header) == width - 1 and not is_heading(header):
        header = ["", *header]
    return header, best + 1
