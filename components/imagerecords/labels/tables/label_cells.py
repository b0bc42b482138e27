"""Reads the labels in columns, each cell for what it is: a word, a number, a list, a vector or a gap."""

import re
from collections.abc import Collection, Mapping, Sequence
from itertools import compress

from imagerecords.errors import DataError
from imagerecords.labels import numbers
from imagerecords.labels.cells import (
    Cell,
    Names,
    gap_markers,
    is_gap_among_numbers,
    is_no,
    is_yes,
    labels_by_cell,
    marks_gap,
    may_mark_gap,
)
from imagerecords.labels.label_table import Verdicts
from imagerecords.labels.listing import Listing
from imagerecords.labels.tables.columns import Column
from imagerecords.labels.tables.values import FoundLabels
from imagerecords.labels.types import LabelType, MultiLabel, NoLabel, SingleClass, Target
from imagerecords.reasons import Reason, Verdict
from imagerecords.wording import count, some

_OBJECT = re.compile(r"""(\[\s*)?\{\s*(\}\s*\]?$|("[^"]*"|'[^']*'|\w+)\s*:)|\[\s*\[|\[\s*\(""")
_NESTED = re.compile(r"""\[(['"\d].*)?\]""", re.DOTALL)
# What Python, NumPy, PyTorch, TensorFlow and R print around the numbers.
_WRAPPING = re.compile(
    r"\b(dtype|device)=[^\s,)]+|shape=\([^)]*\)|\b(np|numpy)\.(?=True|False)|(?<=e)_\b"
    r"|\b[A-Za-z][\w.]{0,20}\(|[\[\](){}'\"]"
)
_BETWEEN = re.compile(r"[\s,;|]+")


def read_yes_no_columns(columns: Sequence[Column], pinned: Sequence[str]) -> FoundLabels:
    """Reads a column for each class. `--classes` names those that have no heading."""
    classes: Sequence[str] = [column.name for column in columns]
    is_vector = len(pinned) == len(columns) and not any(column.heading for column in columns)
    if is_vector and set(pinned) != set(classes):
        classes = pinned
    labels: dict[int, Names | None] = {}
    conflicts: Verdicts = {}
    for column, name in zip(columns, classes, strict=True):
        cells, disagreeing = column.by_image()
        conflicts = disagreeing | conflicts
        adds = {cell: (name,) if is_yes(cell) else () for cell in set(cells.values())}
        for image, cell in cells.items():
            labels[image] = (labels.get(image) or ()) + adds[cell] if cell else labels.get(image)
    has_lists = any(names is not None and len(names) != 1 for names in labels.values())
    return FoundLabels(labels, conflicts, has_lists, classes)


def read_label_column(column: Column, listing: Listing) -> FoundLabels:
    cells, place, asked, pinned = column.distinct(), str(column), listing.asked, listing.pinned_names
    separator = listing.options.labels.label_separator
    has_classes = not isinstance(asked, Target | NoLabel)
    whole = isinstance(asked, SingleClass | Target | NoLabel)
    _refuse_unclear_point(column, cells, has_classes)
    gaps: list[Cell] = [cell for cell in gap_markers(cells) if cell not in pinned] if has_classes else []
    filled = [cell for cell in cells if cell and cell not in gaps]
    classes: Sequence[str] = ()
    if not has_classes:
        names, has_lists = labels_by_cell(cells, place, separator, whole=True)
    elif vectors := _vectors(filled, place, separator, pinned, asked):
        classes = _classes_of(len(vectors[filled[0]]), place, pinned)
        names = {cell: tuple(compress(classes, vector)) for cell, vector in vectors.items()}
        has_lists = any(sum(vector) != 1 for vector in vectors.values())
    else:
        _refuse_objects(filled, place)
        names, has_lists = labels_by_cell([c for c in cells if c not in gaps], place, separator, whole=whole)
        _refuse_broken_words(names, place, is_whole=whole)
    gaps += _gaps_in_lists(names, place, pinned) if has_classes else []
    labels, conflicts = _by_image(column.without(gaps), names, has_lists or isinstance(asked, MultiLabel))
    if not (marked := set(gaps)):
        return FoundLabels(labels, conflicts, has_lists, classes)
    missing = {
        image: Verdict(Reason.NO_LABEL, f"its label is {cell!r}, which marks a missing value")
        for image, cell in column.by_image()[0].items()
        if cell in marked and not labels[image]
    }
    warning = (
        f"In {place}, {some([*map(str, gaps)])} marks a missing value, so those images have no label. "
        "If it is a class, list it in --classes."
    )
    return FoundLabels(labels, conflicts, has_lists, classes, missing, [warning])


def _by_image(
    column: Column, names: Mapping[Cell, Names | None], takes_several: bool
) -> tuple[dict[int, Names | None], Verdicts]:
    """Returns each image's labels, and the conflicts. Where it may have several, its rows add up."""
    cells, conflicts = column.by_image("; if each row is one of several labels, give --task multilabel")
    labels = {image: names.get(cell) for image, cell in cells.items()}
    if not takes_several:
        return labels, conflicts
    for image, cell in column.rows() if conflicts else ():
        if image in conflicts:
            labels[image] = tuple(dict.fromkeys((*(labels[image] or ()), *(names.get(cell) or ()))))
    return labels, {}


def _gaps_in_lists(names: Mapping[Cell, Names | None], place: str, pinned: Sequence[str]) -> list[Cell]:
    """Returns the cells that list a missing value. It refuses a name that may or may not mark one."""
    used = {name for each in names.values() for name in each or ()}.difference(pinned)
    likely = sorted(filter(may_mark_gap, used))
    if likely and not all(name.isupper() and len(name) < 4 for name in used):  # NA fits beside EU and AS.
        raise DataError(
            f"In {place}, {some(likely)} could be a class or mark a missing value. If it is a class, list "
            "all the classes in a file for --classes; if not, empty those cells."
        )
    markers = set(filter(marks_gap, used))
    return [cell for cell, each in names.items() if not markers.isdisjoint(each or ())]


def _classes_of(width: int, place: str, pinned: Sequence[str]) -> Sequence[str]:
    if pinned and len(pinned) != width:
        raise DataError(
            f"The labels in {place} are vectors of {width} values, but --classes lists "
            f"{count(len(pinned), 'class', 'classes')}. List a class for each value, in their order."
        )
    return pinned or [str(number) for number in range(width)]


def _refuse_unclear_point(column: Column, cells: Sequence[Cell], has_classes: bool) -> None:
    unclear = numbers.unclear_points([str(cell) for cell in cells]) if column.has_semicolons else []
    # A class keeps its spelling, unless it ends in zeros.
    if unclear := [cell for cell in unclear if not has_classes or cell.endswith("0")]:
        raise DataError(
            f"The point in the label {unclear[0]!r} could mark decimals or thousands, as {column} is in a "
            "table with semicolons. Write nothing between the thousands, as in 1200; or, if they are "
            "decimals, save the table with commas between its cells."
        )


def _refuse_objects(cells: Sequence[Cell], place: str) -> None:
    for cell in cells:
        is_list = isinstance(cell, tuple)
        for text in cell if isinstance(cell, tuple) else [cell]:
            if _OBJECT.match(text) or (is_list and _NESTED.fullmatch(text)):
                raise DataError(
                    f"A label in {place} is a JSON object or a nested list: {text!r:.80}. Write only the "
                    "name of the class, or a list of names; or give another --label-column."
                )


def _refuse_broken_words(names: dict[Cell, Names | None], place: str, is_whole: bool) -> None:
    for name in (name for each in names.values() for name in each or ()):
        if name.startswith('"') and name.count('"') == 1:
            raise DataError(f"The label {name!r:.80} in {place} has a quote that is not closed. Remove it.")
        if not is_whole and ("\n" in name or "\r" in name):
            raise DataError(
                f"The label {name!r:.80} in {place} has a line break. If each line is a label, write | "
                "between them and give --label-separator '|'; to take each cell whole, --task classification."
            )


def _vectors(
    cells: Collection[Cell], place: str, separator: str | None, pinned: Sequence[str], asked: LabelType | None
) -> dict[Cell, tuple[bool, ...]] | None:
    """Returns the vector in each of a column's filled cells, or None if it holds something else.

    One-hot and multi-hot vectors would otherwise pass for lists of the classes 0 and 1.
    """
    # With a decimal comma, 0,0 and 1,0 are numbers.
    if not cells or set(pinned).issuperset(cells) or set(cells) == {"0,0", "1,0"}:
        return None
    if _are_bit_strings(cells, place, pinned, asked):
        return {cell: tuple(digit == "1" for digit in cell) for cell in cells}
    rows = {cell: row for cell in cells if (row := _numbers(cell, separator)) and len(row) > 1}
    held = {number for row in rows.values() for number in row}
    are_alike = len(rows) == len(cells) and len(set(map(len, rows.values()))) == 1
    if are_alike and (held <= {0, 1} or held == {-1, 1}):
        vectors = {cell: tuple(number == 1 for number in row) for cell, row in rows.items()}
        # Alone, [0, 1] may as well list two classes.
        if set(vectors.values()) != {(False, True)} or (pinned and not {"0", "1"} <= set(pinned)):
            return vectors
        raise DataError(
            f"Every label in {place} is {next(iter(cells))!r}, which could be a one-hot vector or the "
            "classes 0 and 1. For a vector, name its two places with --classes. For classes, write words."
        )
    _refuse_near_vectors(rows, cells, place)
    return None


def _numbers(cell: Cell, separator: str | None) -> list[float | None] | None:
    """Returns the items of a cell, with None for a gap; or None if any is a word."""
    text = cell if isinstance(cell, str) else " ".join(item or "nan" for item in cell)
    text = _WRAPPING.sub(" ", text)
    found: list[float | None] = []
    for item in filter(None, _BETWEEN.split((text.replace(separator, " ") if separator else text).lower())):
        if numbers.is_number(item):
            found.append(float(item))
        elif (is_yes(item) or is_no(item)) and item not in ("x", "y", "n"):  # Those may be classes.
            found.append(float(is_yes(item)))
        elif item == "..." or is_gap_among_numbers(item):
            found.append(None)
        else:
            return None
    return found


def _are_bit_strings(
    cells: Collection[Cell], place: str, pinned: Sequence[str], asked: LabelType | None
) -> bool:
    """Tells 100, 010 and 001 from numbers that merely have no other digits."""
    width = len(next(iter(cells)))
    if width < 2 or not all(isinstance(c, str) and len(c) == width and not c.strip("01") for c in cells):
        return False
    if pinned and set(map(numbers.comparable, pinned)) >= {numbers.comparable(str(c)) for c in cells}:
        return False
    if pinned:
        return len(pinned) == width and any("1" in cell[:-1] for cell in cells)  # 00 and 01 may be ids.
    if asked:
        return isinstance(asked, MultiLabel) and any(cell[0] == "0" for cell in cells)
    if len(cells) > 2 and any(cell[0] == "0" for cell in cells):
        raise DataError(
            f"The labels in {place}, such as {some(list(map(str, cells)), 3)}, could be vectors or the "
            "codes of classes. For vectors, name their places with --classes, or give --task multilabel; "
            "for codes, --task classification."
        )
    return False


def _refuse_near_vectors(
    rows: Mapping[Cell, list[float | None]], cells: Collection[Cell], place: str
) -> None:
    """Refuses vectors of unequal length, and those of scores or counts. A list names no class twice."""

    def is_vector(row: list[float | None]) -> bool:
        are_scores = all(n is not None and 0 <= n <= 1 for n in row) and not set(row) <= {0, 1}
        repeats = len(row) > 2 and (row.count(0) > 1 or row.count(1) > 1)
        return are_scores or repeats

    vectors = [cell for cell, row in rows.items() if is_vector(row)]
    if 2 * len(vectors) < len(cells):
        return
    width = len(rows[vectors[0]])
    odd = (c for c in cells if c not in rows or len(rows[c]) != width or not set(rows[c]) <= {0, 1})
    raise DataError(
        f"The labels in {place} look like vectors, but {next(odd, vectors[0])!r:.80} is not {width} values "
        "that are each 0 or 1. Write every vector so, or write the names of the classes."
    )
