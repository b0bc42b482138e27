"""The cells of tables: any value as text, the labels that a cell holds, and the markers of a gap."""

import ast
import math
import re
import shlex
import unicodedata
import warnings
from collections import Counter
from collections.abc import Callable, Collection, Iterable
from typing import Any

from imagerecords.errors import DataError
from imagerecords.labels import numbers

Names = tuple[str, ...]
Cell = str | Names

_ITEM = r"""'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*"|-?\d+(?:\.\d*)?"""
# NumPy prints an array without commas, and Python would join its strings into one.
_ARRAY = re.compile(rf"\[\s*(?:{_ITEM})(?:\s+(?:{_ITEM}))+\s*\]")
# These can only mark a missing value. Spreadsheets translate their errors, as in #WERT! and #¡VALOR!.
_CERTAIN = re.compile(
    r"#[¡¿]?[^\W\da-z](?:[^\Wa-z]|/)+[!?]|#(\w/\w( N/A)?|NA|NV|GETTING_DATA)|Err:\d{3}"
    r"|-?(nan|NaN|NAN)|NaT|<NA>|<null>|\(null\)|\\N|-?1\.#(IND|QNAN)|(np|numpy)\.nan|pd\.NA"
)
# These can be a class too: NA is North America, and a null is an image of nothing.
_LIKELY = re.compile(r"na|n/a|n\.a\.?|null|undefined", re.IGNORECASE)
_POSSIBLE = re.compile(r"none|nil|nan|missing|[-\u2013\u2014]+|\?+|\.", re.IGNORECASE)
# Spreadsheets save a ticked box in their own language.
_YES = re.compile(
    r"\+?1(\.0*)?|t(rue)?|y(es)?|[x✓✔]|ja|oui|s[ií]|wahr|vrai|verdadero|vero|waar", re.IGNORECASE
)
_NO = re.compile(r"(0|-1)(\.0*)?|f(alse)?|n(on?)?|nein|nee|falsch|faux|falso|onwaar", re.IGNORECASE)
_NO_WORD = re.compile(r"true|false|[\[(].*[\])]|[\d\s,;|.+-]*\d\.?", re.IGNORECASE | re.DOTALL)
# The surrogates that stand for no byte of a file's name.
_NO_BYTE = re.compile("[\ud800-\udc7f\udd00-\udfff]")


def clean(text: str) -> str:
    text = text.replace("\0", "")
    if text.isascii():
        return text.strip()
    # Lone surrogates, which JSON and Python allow, are spelled as the paths in the catalog are.
    encoded = text.encode("utf-8", "backslashreplace" if _NO_BYTE.search(text) else "surrogateescape")
    return unicodedata.normalize("NFC", encoded.decode("utf-8", "backslashreplace")).strip().strip("\ufeff")


def to_cell(value: Any) -> Cell:
    """Returns any value as text, or as all the texts of a list. A missing one is empty."""
    if isinstance(value, str):
        return clean(value)
    if hasattr(value, "tolist"):
        value = value.tolist()
    if isinstance(value, set | frozenset):
        value = sorted(value, key=str)
    if isinstance(value, list | tuple):
        return tuple(map(_item_text, value))
    if value is None or (isinstance(value, float) and math.isnan(value)):
        return ""
    return clean(value.decode("utf-8", "backslashreplace") if isinstance(value, bytes) else str(value))


def _item_text(item: Any) -> str:
    """Spells out a list within a list once. Quoting it at each level would double its length."""
    item = item.tolist() if hasattr(item, "tolist") else item
    return str(to_cell(str(item) if isinstance(item, list | tuple) else item))


def labels_by_cell(
    distinct: Collection[Cell], place: str, separator: str | None, *, whole: bool
) -> tuple[dict[Cell, Names | None], bool]:
    """Returns the labels in each of a column's cells, and whether they are lists. An empty cell has None.

    With `whole`, a cell is one label, however much it looks like a list.
    """
    texts = [cell for cell in distinct if isinstance(cell, str) and cell]
    names: dict[Cell, Names | None] = {
        cell: _once(cell) if isinstance(cell, tuple) else None for cell in distinct
    }
    written: dict[Cell, Names | None] = {} if whole else {cell: written_list(cell) for cell in texts}
    if written and None not in written.values():
        return names | written, True
    if any(items and cell[1] in "'\"" for cell, items in written.items()):  # Lists, among single labels.
        plain = {cell: split_cell(cell, separator) for cell in texts}
        return names | plain | {cell: items for cell, items in written.items() if items is not None}, True
    if separator:
        return names | {cell: split_cell(cell, separator) for cell in texts}, True
    if not whole and (found := _apparent_list(dict.fromkeys(texts))):
        raise DataError(
            f"The labels in {place} look like lists, such as {found[0]!r}. To part them, give "
            f"--label-separator {shlex.quote(found[1])}; to take each cell whole, --task classification."
        )
    return names | {cell: (cell,) for cell in texts}, any(isinstance(cell, tuple) for cell in distinct)


def _once(items: Iterable[str]) -> Names:
    return tuple(dict.fromkeys(filter(None, items)))


def split_cell(cell: str, separator: str | None) -> Names:
    return _once(part.strip() for part in cell.split(separator)) if separator else (cell,)


def written_list(cell: str) -> Names | None:
    """Returns the items of a cell such as ['a', 'b'], which is how pandas saves a list."""
    if cell[:1] + cell[-1:] not in ("[]", "()", "{}") or sum(map(cell.count, "[({")) > 20:
        return None
    if _ARRAY.fullmatch(cell):
        cell = f"[{','.join(re.findall(_ITEM, cell))}]"
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # Python's, about a backslash that escapes nothing.
            items = ast.literal_eval(cell)
        if isinstance(items, list | tuple | set) and all(isinstance(i, str | int | float) for i in items):
            return _once(to_cell(items))
    except (ValueError, SyntaxError, TypeError, OverflowError, MemoryError, RecursionError):
        pass
    return None


def _apparent_list(cells: Collection[str]) -> tuple[str, str] | None:
    """Returns one of a column's distinct cells that looks like a list of labels, and its separator."""
    for separator in "|;, ":
        parts = {cell: split_cell(cell, separator) for cell in cells}
        several = [cell for cell in cells if len(parts[cell]) > 1]
        if several and separator in "|;":
            return several[0], separator
        # Names hold commas and spaces too, so these count only if their parts behave like labels.
        uses = Counter(part for each in parts.values() for part in each)
        combines = len(cells) > len(uses) and len(set(map(len, parts.values()))) > 1
        for cell in several:
            stands_alone = [part in cells for part in parts[cell]]
            recurs = separator == "," and (any(stands_alone) or all(uses[part] > 1 for part in parts[cell]))
            if combines or recurs or all(stands_alone):
                return cell, separator
    return None


def is_yes(cell: Cell) -> bool:
    return isinstance(cell, str) and _YES.fullmatch(cell) is not None


def is_no(cell: Cell) -> bool:
    return isinstance(cell, str) and _NO.fullmatch(cell) is not None


def marks_gap(text: str) -> bool:
    return _CERTAIN.fullmatch(text) is not None


def may_mark_gap(text: str) -> bool:
    return _LIKELY.fullmatch(text) is not None


def is_gap_among_numbers(text: str) -> bool:
    return text.lower() in ("", "none", "nan") or marks_gap(text) or may_mark_gap(text)


def _is_no_word(text: str) -> bool:
    return numbers.is_number(text) or _NO_WORD.fullmatch(text) is not None


def gap_markers(cells: Collection[Cell], is_telling: Callable[[str], bool] = _is_no_word) -> list[str]:
    """Returns those of a column's distinct cells that mark a missing value.

    One that could be a word counts only if all the other cells are telling, as numbers are.
    """
    texts = [cell for cell in cells if isinstance(cell, str) and cell]
    certain = list(filter(marks_gap, texts))
    possible = [text for text in texts if may_mark_gap(text) or _POSSIBLE.fullmatch(text)]
    others = set(cells) - {"", *certain, *possible}
    if possible and others and all(isinstance(cell, tuple) or is_telling(cell) for cell in others):
        return list(dict.fromkeys(certain + possible))
    return certain
