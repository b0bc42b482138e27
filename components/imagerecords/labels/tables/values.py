"""Gives the images the labels, splits, groups and kept values of columns, and accounts for odd rows."""

import math
import re
from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from decimal import Decimal
from itertools import chain, compress
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from imagerecords.dataset.catalog import TEXT
from imagerecords.errors import DataError
from imagerecords.labels import numbers
from imagerecords.labels.cells import Cell, Names, gap_markers, is_gap_among_numbers, may_mark_gap
from imagerecords.labels.label_table import Grouping, LabelTable, Verdicts, join_groups
from imagerecords.labels.tables.columns import Column, describe
from imagerecords.labels.types import LabelType, MultiLabel
from imagerecords.options import split_names
from imagerecords.options.splits import is_patient_column
from imagerecords.reasons import Reason, Verdict
from imagerecords.wording import some

_MOST_SPLITS = 100
_INTEGER = re.compile(r"0|-?[1-9][0-9]{0,17}")
# Digits that a 32-bit float would change: zeros in front, or too many of them.
_CODE = re.compile(r"0[0-9]+|-?[0-9]{8,}")
# Past this, a 32-bit float skips whole numbers.
_LARGEST_EXACT = 2**24


class FoundLabels(NamedTuple):
    """What a table or a tool says of the images that it lists."""

    by_image: Mapping[int, Names | None]
    conflicts: Verdicts
    has_lists: bool
    classes: Sequence[str]
    """In the order of their ids, where that is given."""
    gaps: Mapping[int, Verdict] = {}
    """For the images that are marked as having no label."""
    warnings: Sequence[str] = ()


def settle_labels(known: LabelTable, found: FoundLabels, files: list[str], asked: LabelType | None) -> None:
    """Labels the images that the files list, or rules them out. No later reader labels their splits."""
    # A split whose labels are all empty, like a competition's test set, is unlabelled.
    labelled = {known.splits[image] for image, names in found.by_image.items() if names is not None}
    empty = () if found.has_lists or isinstance(asked, MultiLabel) else None
    known.rule_out(lacking_rows(known, found.by_image, files) | found.conflicts)
    known.rule_out({image: gap for image, gap in found.gaps.items() if known.splits[image] in labelled})
    labels = {i: names or empty for i, names in found.by_image.items() if known.splits[i] in labelled}
    known.add_labels(labels, found.classes)
    known.settled_splits.update(known.splits[image] for image in found.by_image)
    known.has_lists |= found.has_lists
    known.warnings += found.warnings


def lacking_rows(known: LabelTable, listed: Collection[int], tables: list[str]) -> Verdicts:
    """Ignores the files without a row, in the splits where others have one."""
    verdict = Verdict(Reason.NO_ROW, f"it has no row in {' or '.join(dict.fromkeys(tables))}")
    covered = {known.splits[image] for image in listed}
    return {i: verdict for split in covered for i in known.by_split.get(split, ()) if i not in listed}


def splits_of_column(known: LabelTable, column: Column, renamed: Mapping[str, str] | None) -> None:
    gaps = [cell for cell in gap_markers(column.distinct(), bool) if cell not in (renamed or ())]
    column = column.without(gaps)
    values = [cell for cell in column.distinct() if cell]
    by_cell = _as_names(column, values) if renamed is None else _renamed(column, values, renamed)
    cells, conflicts = column.by_image()
    unknown = {
        image: Verdict(Reason.NO_SPLIT, f"--split-from gives no split for {cell!r}")
        for image, cell in cells.items()
        if cell and cell not in by_cell
    }
    known.rule_out(unknown | conflicts)
    known.add_splits({image: by_cell.get(cell) for image, cell in cells.items()})
    known.split_origins += [f"splits from {column}"] if by_cell else []
    known.warnings += _gap_warnings(column, gaps, "split")


def _as_names(column: Column, values: list[Cell]) -> dict[Cell, str]:
    try:
        if len(values) > _MOST_SPLITS:
            raise ValueError(f"it has {len(values):,} different values")
        return {value: split_names.canonical(str(value)) for value in values}
    except ValueError as problem:
        raise DataError(
            f"Cannot take splits from {column}: {problem}. Name them, as in "
            f"--split-from '{column.number}:VALUE=train,VALUE=eval', or rename the column."
        ) from None


def _renamed(column: Column, values: list[Cell], renamed: Mapping[str, str]) -> dict[Cell, str]:
    are_codes = numbers.are_codes(list(map(str, values)))

    def key(value: Cell) -> object:
        return str(value).casefold() if are_codes else numbers.comparable(str(value).casefold())

    by_key = {key(value): split for value, split in renamed.items()}
    if unused := [value for value in renamed if key(value) not in set(map(key, values))]:
        held = some([str(value) for value in values])
        raise DataError(f"--split-from names {some(unused)}, but {column} holds only {held}.")
    return {value: by_key[key(value)] for value in values if key(value) in by_key}


def groups_and_kept(
    known: LabelTable, group: Column | None, may_group: Sequence[Column], kept: Mapping[str, Column]
) -> None:
    """Reads the groups from the column that was asked for, or else from patients, and the kept columns."""
    if group:
        ids, warnings = _read_ids(group)
        _require_cells(known, group)
        known.add_groups(dict(ids), Grouping(str(group), is_private=is_patient_column(group.name)))
        known.warnings += warnings
    else:
        find_groups(may_group, known)
    for name, column in kept.items():
        cells = _require_cells(known, column)
        in_order = [cells.get(image, "") for image in range(len(known))]
        known.kept[column.heading or name], warnings = kept_values(column, in_order, known.is_live.tolist())
        known.warnings += warnings


def _require_cells(known: LabelTable, column: Column) -> dict[int, Cell]:
    """Returns each image's cell. It rules out the images that have no row, or rows that disagree."""
    cells, conflicts = column.by_image()
    known.rule_out(conflicts | lacking_rows(known, cells, column.tables))
    return cells


def find_groups(columns: Sequence[Column], known: LabelTable) -> None:
    """Groups by the columns of patients, subjects or lesions, or by the one in which `export` left groups."""
    ids = {column: _read_ids(column)[0] for column in columns if _may_group(column)}
    distinct = {column: len({name for _, name in each}) for column, each in ids.items()}
    # A column that differs in every row still counts, as the next rows may repeat it.
    widest_first = sorted(
        (column for column in ids if distinct[column] > 1),
        key=lambda column: (_is_of_lesions(column), distinct[column] / len(ids[column])),
    )
    if not widest_first or known.grouping:
        return
    first, *others = widest_first
    # Patient 7 and lesion 7 have nothing to do with each other.
    narrower = ([(image, f"{each.name} {name}") for image, name in ids[each]] for each in others)
    widest, groups = join_groups([ids[first]]), join_groups([ids[first], *narrower])
    if any(groups[image] != group for image, group in widest.items()):
        raise DataError(
            f"Several columns could give the groups that stay in one split, and they disagree:\n"
            f"{describe(widest_first)}\nName one with --group-by, or give --group-by none."
        )
    grouping = Grouping(
        str(first), is_patient_column(first.name), is_automatic=True, is_by_lesion=_is_of_lesions(first)
    )
    known.add_groups(groups, grouping)


def _may_group(column: Column) -> bool:
    if column.is_called("lesion") and column.is_yes_no():
        return False  # It says whether there is a lesion, and not which.
    is_of_export = column.name == "group" and column.tables[0].endswith("metadata.jsonl")
    return is_of_export or is_patient_column(column.name)


def _is_of_lesions(column: Column) -> bool:
    return "lesion" in column.name.casefold()


def _read_ids(column: Column) -> tuple[list[tuple[int, str]], list[str]]:
    """Returns the image and the id of each row that has both, and warnings."""
    # Ids have digits, as in P12, so a bare NA among them is no id.
    gaps = gap_markers(column.distinct(), lambda text: any(map(str.isdigit, text)))
    column = column.without(gaps)
    texts = sorted({str(cell) for cell in column.distinct() if cell})
    warnings = _gap_warnings(column, gaps, "group")
    if likely := list(filter(may_mark_gap, texts)):
        warnings.append(
            f"In {column}, {some(likely)} was taken for one group. If it marks a missing value, empty "
            "those cells."
        )
    spellings: dict[str, list[str]] = {}
    for text in texts:
        spellings.setdefault(text.casefold(), []).append(text)
    if alike := [each for each in spellings.values() if len(each) > 1]:
        warnings.append(
            f"Groups in {column} that differ only in case, such as {some(alike[0])}, were taken for one."
        )
    names = {text: each[0] for each in spellings.values() for text in each}
    if not numbers.are_codes(texts) and not (column.has_semicolons and numbers.unclear_points(texts)):
        names |= {text: numbers.tidy(text) for text in texts if numbers.is_number(text)}
    return [(image, names[str(cell)]) for image, cell in column.rows() if cell], warnings


def _gap_warnings(column: Column, gaps: list[str], what: str) -> list[str]:
    return [f"In {column}, {some(gaps)} marks a missing value, so those rows give no {what}."] if gaps else []


def kept_values(column: Column, cells: Sequence[Cell], is_used: Sequence[bool]) -> tuple[pa.Array, list[str]]:
    """Returns the value of each image, and a warning if numbers had to become text."""
    used = list(compress(cells, is_used))
    has_lists = any(isinstance(cell, tuple) for cell in used)
    texts = Counter(chain.from_iterable(map(_items, used)) if has_lists else map(str, used))
    found = _as_numbers(texts, column.has_semicolons)
    why_text, by_text = (found, None) if isinstance(found, str) else ("", found)
    are_whole = all(isinstance(number, int) for number in (by_text or {}).values())
    kind = TEXT if by_text is None else pa.int64() if are_whole else pa.float64()

    def value(text: str) -> object:
        return text if by_text is None else by_text.get(text, 0 if are_whole else math.nan)

    if has_lists:
        values = pa.array([[*map(value, _items(cell))] for cell in cells], pa.list_(kind))
    else:
        values = pa.array([value(str(cell)) for cell in cells], kind)
    return values, [f"The kept {column} is stored as text, because {why_text}."] if why_text else []


def _items(cell: Cell) -> Names:
    if isinstance(cell, tuple):
        return cell
    return (cell,) if cell else ()


def _as_numbers(texts: Counter[str], has_semicolons: bool) -> Mapping[str, float] | str:
    """Returns the integer or the float of each text; or else why they stay text, if that is not plain."""
    if all(map(_INTEGER.fullmatch, texts)):
        return {text: int(text) for text in texts}
    given = sorted(text for text in texts if not is_gap_among_numbers(text))
    floats = {text: value for text in given if (value := numbers.to_float(text)) is not None}
    if not floats or 2 * sum(texts[text] for text in floats) < sum(texts[text] for text in given):
        return ""
    if odd := [text[:40] for text in given if text not in floats]:
        return f"of {some(odd, 3)} among its numbers. Correct or empty those cells"
    points = numbers.unclear_points(given) if has_semicolons else []
    if unclear := numbers.unclear_comma(given) or min(points, default=""):
        return f"{unclear!r} could have decimals or thousands. Write numbers as in 1200 or 1234.5"
    if alike := numbers.codes_alike(given):
        return f"{some(alike)} would be one number"
    if codes := list(filter(_CODE.fullmatch, given)):
        is_plain = len(given) == len(texts) and len(set(map(len, given))) == 1  # As postal codes are.
        return "" if is_plain else f"a 32-bit float would change {codes[0][:40]!r}"
    if not _has_long_ids(floats):
        return floats
    whole = {text: numbers.tidy(text.replace(",", ".")) for text in given}
    if len(given) == len(texts) and all(map(_INTEGER.fullmatch, whole.values())):
        return {text: int(digits) for text, digits in whole.items()}
    return f"a 32-bit float cannot hold {max(given, key=lambda text: abs(floats[text]))!r}"


def _has_long_ids(floats: Mapping[str, float]) -> bool:
    """Tells whether 32-bit floats would merge large numbers, or change whole ones that are written out."""
    large = [text for text, value in floats.items() if abs(value) > _LARGEST_EXACT]
    exact = {Decimal(text.replace(",", ".")) for text in large}
    are_merged = len({float(np.float32(floats[text])) for text in large}) < len(exact)
    if are_merged and all(value.is_integer() or abs(value) > _LARGEST_EXACT for value in floats.values()):
        return True
    written_out = (floats[text] for text in large if "e" not in text.lower())
    are_changed = any(float(np.float32(value)) != value for value in written_out)
    return are_changed and all(value.is_integer() for value in floats.values())
