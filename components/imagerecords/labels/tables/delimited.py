"""Reads CSV, TSV and space-separated text, cut into cells in the way that names the most images.

`csv.Sniffer` judges by characters alone, and is misled by title rows and by commas in names.
"""

import csv
import functools
import io
import re
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import chain, islice, zip_longest

from imagerecords import limits
from imagerecords.errors import DataError
from imagerecords.images import formats
from imagerecords.labels import numbers
from imagerecords.labels.cells import Cell, clean
from imagerecords.labels.files import Content
from imagerecords.labels.tables.table import Table, refuse_too_many_cells

NamesImage = Callable[[str], bool]
NumberedRow = tuple[int, list[str]]

SAMPLE_ROWS = 300
_SAMPLE_CHARACTERS = 1 << 20
_PATH_HEADING = re.compile(
    r"[#\s]*((file|image|img|photo|picture|rel|relative)[\s_-]*){0,2}(name|path|id|index|url)?s?|fname",
    re.IGNORECASE,
)


class BadQuotes(Exception):
    """A quote is left open. The argument is the line at which the faulty row starts."""


@dataclass(frozen=True)
class Dialect:
    """Cells as the csv module and spreadsheets write them; or, with `cut`, unquoted between white space."""

    delimiter: str = ""
    quote: str = '"'
    escape: str | None = None
    skips_spaces: bool = True
    cut: Callable[[str], list[str]] | None = None

    def rows(self, text: str) -> Iterator[NumberedRow]:
        lines = io.StringIO(text, newline="")
        if self.cut:
            yield from enumerate(map(self.cut, lines), 1)
            return
        csv.field_size_limit(limits.TABLE_BYTES)
        reader = csv.reader(
            lines,
            delimiter=self.delimiter,
            quotechar=self.quote,
            escapechar=self.escape,
            skipinitialspace=self.skips_spaces,
            strict=True,  # Otherwise one open quote swallows the rest of the file without a word.
        )
        line = 1
        try:
            for row in reader:
                yield line, row
                line = reader.line_num + 1
        except csv.Error:
            raise BadQuotes(line) from None


# For a name and a label, either of which may hold spaces.
_TWO_COLUMNS = (Dialect(cut=lambda line: line.split(None, 1)), Dialect(cut=lambda line: line.rsplit(None, 1)))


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


def has_image_suffix(cell: str) -> bool:
    return "." in cell and cell.rpartition(".")[2].lower() in formats.SUFFIXES


def best_dialect(text: str, names_image: NamesImage) -> Dialect:
    sample = text[:_SAMPLE_CHARACTERS]
    return max(_candidates(sample), key=lambda dialect: _score(dialect, sample, names_image))


def _candidates(sample: str) -> Iterator[Dialect]:
    """Yields the dialects to try. The commonest comes first, as that one wins a tie."""
    # Spaces within cells may set apart a number that names an image by chance.
    is_spaced = not re.match(r"[^\s,;]+([,;][^\s,;]+)+[\r\n]", sample)
    for delimiter in ",\t;|" + " " * is_spaced:
        if delimiter == "," or delimiter in sample:
            yield Dialect(delimiter)
            if re.search(f"(^|[\r\n{delimiter}])'", sample):
                yield Dialect(delimiter, quote="'")
            if '\\"' in sample or "\\" + delimiter in sample:
                yield Dialect(delimiter, escape="\\")
    if is_spaced:
        yield from (Dialect(" ", skips_spaces=False), Dialect(cut=str.split), *_TWO_COLUMNS)


def _score(dialect: Dialect, sample: str, names_image: NamesImage) -> tuple[float, ...]:
    rows, finished = [], False
    with suppress(BadQuotes):
        for _, row in islice(dialect.rows(sample), SAMPLE_ROWS):
            if any(cells := [clean(cell) for cell in row]):
                rows.append(cells)
        finished = True
    columns = [set(column) for column in zip_longest(*rows, fillvalue="")]
    # A whole file name counts double, since a number that is cut out of a cell may name an image by chance.
    names = (filter(names_image, column) for column in columns)
    named = max((sum(2 if has_image_suffix(cell) else 1 for cell in each) for each in names), default=0)
    suffixed = 0 if named else max((sum(map(has_image_suffix, column)) for column in columns), default=0)
    if named or suffixed:
        rows = [row for row in rows if any(map(names_image if named else has_image_suffix, row))]
    elif not rows or dialect in _TWO_COLUMNS:
        return (0,)
    width, times = Counter(map(len, rows)).most_common(1)[0]
    return named, suffixed, width > 1, finished, times / len(rows)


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
