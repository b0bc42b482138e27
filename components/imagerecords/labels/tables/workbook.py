"""Excel workbooks: the one sheet that names the images, with its numbers and dates as they are shown."""

import datetime
import io
import re
import warnings
import zipfile
from collections.abc import Iterator
from decimal import ROUND_HALF_UP, Context, Decimal
from typing import Any

from imagerecords import limits
from imagerecords.errors import DataError
from imagerecords.labels.cells import clean
from imagerecords.labels.files import Content
from imagerecords.labels.tables.delimited import NamesImage, NumberedRow, from_rows, has_image_suffix, trim
from imagerecords.labels.tables.table import Table, refuse_too_many_cells
from imagerecords.wording import some

_PIECE = re.compile(
    r'"[^"]*"|\\.|[_*].|\[[^]]*\]|am/pm|y+|m+|d+|h+|s+|[0#?][0#?,]*(?:\.[0#?]*)?|.', re.I | re.S
)
_MERGED = re.compile(rb'mergeCell ref="([A-Z]+\d+:[A-Z]+\d+)"')
_DIGITS = re.compile(r"(?P<whole>[0#?][0#?,]*)(?:\.(?P<decimals>[0#?]*))?")
# The module `calendar` would follow the locale, and a label must not.
_MONTHS = "January February March April May June July August September October November December".split()  # noqa: SIM905
_DAYS = ("Monday", "Tuesday", "Wednesday", "Thursday", "Friday", "Saturday", "Sunday")
# These two stand for the short date of whoever opens the file, so they show nothing in particular.
_LOCAL_DATES = {"mm-dd-yy": "yyyy-mm-dd", "m/d/yy h:mm": "yyyy-mm-dd hh:mm"}


def read_workbook(file: Content, names_image: NamesImage) -> Table:
    sheets = {title: rows for title, rows in _sheets(file) if rows}
    cells = {title: {cell for _, row in rows for cell in row} for title, rows in sheets.items()}
    named = {title: [cell for cell in each if names_image(cell)] for title, each in cells.items()}
    # A sheet of counts may name 1.jpg by chance, so whole file names go first.
    titles = (
        [title for title in sheets if any(map(has_image_suffix, named[title]))]
        or [title for title in sheets if not all(map(str.isdecimal, named[title]))]
        or [title for title in sheets if named[title]]
        or list(sheets)[:1]
    )
    if len(titles) > 1:
        raise DataError(
            f"Several sheets of {file.name} name the images: {some(titles)}. Save each that is wanted as "
            "a file of its own, and give them all."
        )
    return from_rows(file.name, iter(sheets[titles[0]] if titles else []), names_image)


def _sheets(file: Content) -> Iterator[tuple[str, list[NumberedRow]]]:
    """Yields the rows that hold something, of each sheet that is not hidden."""
    import openpyxl

    try:
        with zipfile.ZipFile(io.BytesIO(file.data)) as archive:
            _refuse_too_large(archive, file)
        with warnings.catch_warnings():
            # They are about styles and extensions that it would drop on saving.
            warnings.simplefilter("ignore")
            book = openpyxl.load_workbook(io.BytesIO(file.data), data_only=True)
    except (DataError, MemoryError):
        raise
    except Exception as problem:  # openpyxl raises all kinds.
        raise DataError(f"{file.name} is a damaged workbook ({problem}). Save it again, or as CSV.") from None
    for sheet in book.worksheets:
        if sheet.sheet_state == "visible":
            yield sheet.title, _rows(sheet, file)


def _refuse_too_large(archive: zipfile.ZipFile, file: Content) -> None:
    from openpyxl.utils import range_boundaries

    unpacked = sum(each.file_size for each in archive.infolist() if each.filename.endswith(".xml"))
    if unpacked > limits.TABLE_BYTES:
        refuse_too_many_cells(file.name, limits.TABLE_CELLS + 1)
    # openpyxl makes an object of every merged cell, and a whole column has a million.
    sheets = (archive.read(name) for name in archive.namelist() if name.startswith("xl/worksheets/"))
    ranges = (range_boundaries(each.decode()) for sheet in sheets for each in _MERGED.findall(sheet))
    merged = sum((right - left + 1) * (bottom - top + 1) for left, top, right, bottom in ranges)
    if merged > limits.MERGED_CELLS:
        raise DataError(
            f"{file.name} has more than {limits.MERGED_CELLS:,} merged cells. Unmerge them, or save it as "
            "CSV."
        )


def _rows(sheet: Any, file: Content) -> list[NumberedRow]:
    # Going by rows would make a cell of every empty place up to the last one that was ever formatted.
    cells = {
        place: text
        for place, cell in sheet._cells.items()
        if (text := clean(_shown(cell.value, cell.number_format)))
    }
    for merged in sheet.merged_cells.ranges:
        # A label that is merged down a column stands for each of its rows.
        if merged.min_col == merged.max_col and (top := cells.get((merged.min_row, merged.min_col))):
            cells |= {(row, merged.min_col): top for row in range(merged.min_row, merged.max_row + 1)}
    columns = {column: place for place, column in enumerate(sorted({column for _, column in cells}))}
    lines = sorted({line for line, _ in cells})
    refuse_too_many_cells(file.name, len(lines) * len(columns))
    return [(line, trim([cells.get((line, column), "") for column in columns])) for line in lines]


def _shown(value: Any, number_format: str) -> str:
    """Returns a value as Excel shows it, but for the separators of thousands, so that a number stays one."""
    if isinstance(value, bool):
        return str(value).upper()
    if isinstance(value, datetime.date | datetime.time):
        return _date(value, _PIECE.findall(_LOCAL_DATES.get(number_format, number_format).partition(";")[0]))
    if not isinstance(value, int | float):
        return "" if value is None else str(value)
    plain = str(value) if isinstance(value, int) else f"{value:.15g}"
    pieces = _PIECE.findall(number_format.partition(";")[0])
    places = [piece for piece in pieces if _DIGITS.fullmatch(piece)]
    # A format for fractions or exponents would round to another number.
    if len(places) != 1 or not (digits := _DIGITS.fullmatch(places[0])) or digits["whole"].endswith(","):
        return plain
    decimals = digits["decimals"] or ""
    exact = Decimal(plain).scaleb(2 if "%" in pieces else 0)
    rounded = exact.quantize(Decimal(1).scaleb(-len(decimals)), ROUND_HALF_UP, Context(prec=400))
    whole, _, fraction = f"{abs(rounded):f}".partition(".")
    fraction = fraction.rstrip("0").ljust(decimals.count("0"), "0")
    number = whole.zfill(digits["whole"].count("0")) + (f".{fraction}" if fraction else "")
    return ("-" if rounded < 0 else "") + "".join(
        number if piece in places else _literal(piece) for piece in pieces
    )


def _date(value: datetime.date | datetime.time, pieces: list[str]) -> str:
    if isinstance(value, datetime.time):
        value = datetime.datetime.combine(datetime.date(1900, 1, 1), value)
    moment = datetime.datetime.fromisoformat(value.isoformat())
    codes = [piece.lower() for piece in pieces]
    letters = [code[0] if re.fullmatch(r"y+|m+|d+|h+|s+", code) else "" for code in codes]
    hour = (moment.hour - 1) % 12 + 1 if "am/pm" in codes else moment.hour
    shown = []
    for place, (piece, letter) in enumerate(zip(pieces, letters, strict=True)):
        # An m is the minute after hours or before seconds, and else the month.
        is_minute = "".join(letters[:place]).endswith("h") or "".join(letters[place + 1 :]).startswith("s")
        if not letter:
            shown.append(("AM" if moment.hour < 12 else "PM") if codes[place] == "am/pm" else _literal(piece))
        elif letter == "y":
            shown.append(str(moment.year)[2 if len(piece) < 3 else 0 :])
        elif len(piece) > 2 and letter in "md":
            name = _MONTHS[moment.month - 1] if letter == "m" else _DAYS[moment.weekday()]
            shown.append(name[:3] if len(piece) == 3 else name)
        else:
            numbers = {"m": moment.minute if is_minute else moment.month, "d": moment.day, "h": hour}
            shown.append(str(numbers.get(letter, moment.second)).zfill(len(piece)))
    return "".join(shown)


def _literal(piece: str) -> str:
    """Returns what a piece of a format shows by itself. Colours, locales and padding show nothing."""
    return "" if piece[0] in "[_*" else piece.strip('"').removeprefix("\\")
