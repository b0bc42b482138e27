"""Tells how a text table is cut into cells: by the way that names the most images.

`csv.Sniffer` judges by characters alone, and is misled by title rows and by commas in names.
"""

import csv
import io
import re
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from itertools import islice, zip_longest

from imagerecords import limits
from imagerecords.images import formats
from imagerecords.labels.cells import clean

NamesImage = Callable[[str], bool]
NumberedRow = tuple[int, list[str]]

SAMPLE_ROWS = 300
_SAMPLE_CHARACTERS = 1 << 20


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
