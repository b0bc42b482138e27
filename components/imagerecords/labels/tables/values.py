"""Turns the cells of a column into labels, splits, groups or kept values, and accounts for odd rows."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace

from imagerecords.errors import DataError
from imagerecords.labels import numbers
from imagerecords.labels.cells import Cell, Names, gap_markers, is_yes, may_mark_gap
from imagerecords.labels.label_table import Grouping, LabelTable, join_groups
from imagerecords.labels.matching import NO_IMAGE, Matcher
from imagerecords.labels.tables.columns import Column, describe, is_yes_no
from imagerecords.labels.tables.kept import kept_values
from imagerecords.labels.tables.label_cells import LabelCells, read_label_cells
from imagerecords.labels.tables.path_column import images_of_rows, names_no_image, path_columns
from imagerecords.labels.tables.table import Table
from imagerecords.labels.types import LabelType, MultiLabel
from imagerecords.options import split_names
from imagerecords.options.splits import is_patient_column
from imagerecords.reasons import Reason, Verdict
from imagerecords.wording import some

_MOST_SPLITS = 100

Verdicts = dict[int, Verdict]


def labels_of_columns(
    columns: list[Column],
    known: LabelTable,
    asked: LabelType | None,
    separator: str | None,
    pinned: Sequence[str],
) -> LabelTable:
    """Reads one column of labels, or a yes/no column for each class. It settles the splits that have rows."""
    gaps: dict[int, Cell] = {}
    if len(columns) == 1:
        read = read_label_cells(columns[0], asked, separator, pinned)
        what, classes, has_lists, warnings = str(columns[0]), read.classes, read.has_lists, read.warnings
        labels, conflicts = _of_one_column(columns[0].without(read.gaps), read, asked)
        if marked := set(read.gaps):
            gaps = {
                i: cell for i, cell in columns[0].by_image()[0].items() if cell in marked and not labels[i]
            }
    else:
        what, classes, warnings = f"{len(columns)} yes/no columns", _classes_of(columns, pinned), []
        labels, conflicts, has_lists = _of_yes_no_columns(columns, classes)
    tables = list(dict.fromkeys(table for column in columns for table in column.tables))
    found = settle_labels(known, labels, tables, has_lists=has_lists, asked=asked)
    labelled_splits = {known.splits[image] for image, names in labels.items() if names is not None}
    unknown = {
        image: Verdict(Reason.NO_LABEL, f"its label is {cell!r}, which marks a missing value")
        for image, cell in gaps.items()
        if known.splits[image] in labelled_splits
    }
    return replace(
        found.without(unknown | conflicts),
        ordered_classes=tuple(dict.fromkeys(classes)),
        label_origins=(f"labels from {what} of {' and '.join(tables)}",),
        warnings=tuple(warnings),
    )


def settle_labels(
    known: LabelTable,
    labels: Mapping[int, Names | None],
    files: list[str],
    *,
    has_lists: bool,
    asked: LabelType | None,
) -> LabelTable:
    """Labels the images that the files list. No later reader labels their splits."""
    # A split whose labels are all empty, like a competition's test set, is unlabelled.
    labelled = {known.splits[image] for image, names in labels.items() if names is not None}
    empty = () if has_lists or isinstance(asked, MultiLabel) else None
    given = {image: names or empty for image, names in labels.items() if known.splits[image] in labelled}
    return replace(
        LabelTable.of(len(known), labels=given, verdicts=lacking_rows(known, labels, files)),
        settled_splits=frozenset(known.splits[image] for image in labels),
        has_lists=has_lists,
        why_unlabelled="its label is empty",
    )


def splits_of_column(column: Column, renamed: Mapping[str, str] | None, size: int) -> LabelTable:
    gaps = [cell for cell in gap_markers(column.distinct(), bool) if cell not in (renamed or ())]
    column = column.without(gaps)
    values = [cell for cell in column.distinct() if cell]
    by_cell = _as_names(column, values) if renamed is None else _renamed(column, values, renamed)
    cells, conflicts = _single_cells(column)
    unknown = {
        image: Verdict(Reason.NO_SPLIT, f"--split-from gives no split for {cell!r}")
        for image, cell in cells.items()
        if cell and cell not in by_cell
    }
    splits = {image: by_cell.get(cell) for image, cell in cells.items()}
    found = LabelTable.of(size, splits=splits, verdicts=unknown | conflicts)
    found = replace(found, split_origins=(f"splits from {column}",) if by_cell else ())
    return found.with_warning(*_gap_warnings(column, gaps, "split"))


def splits_of_lists(lists: Mapping[str, Table], matcher: Matcher) -> LabelTable:
    listed: dict[int, str] = {}
    conflicts: Verdicts = {}
    for split, table in lists.items():
        if not (path := path_columns(table, matcher.listing)):
            raise names_no_image(table, matcher.listing)
        for image in images_of_rows(table, path, matcher):
            if image != NO_IMAGE and listed.setdefault(image, split) != split:
                detail = f"it is listed in both {lists[listed[image]].name} and {table.name}"
                conflicts.setdefault(image, Verdict(Reason.CONFLICTING_ROWS, detail))
    origin = f"splits from {' and '.join(table.name for table in lists.values())}"
    found = LabelTable.of(len(matcher.listing.paths), splits=listed, verdicts=conflicts)
    return replace(found, split_origins=(origin,))


def groups_and_kept(
    known: LabelTable, group: Column | None, may_group: Sequence[Column], kept: Mapping[str, Column]
) -> LabelTable:
    """Reads the groups from the column that was asked for, or else from patients, and the kept columns."""
    found = _groups_of_column(group, known) if group else find_groups(may_group, known)
    for name, column in kept.items():
        found = found.fill_from(_kept_column(name, column, known.fill_from(found)))
    return found


def _groups_of_column(column: Column, known: LabelTable) -> LabelTable:
    """Reads the column that was asked for. An image without a row could be of any group, and is left out."""
    ids, warnings = _read_ids(column)
    cells, conflicts = _single_cells(column)
    verdicts = conflicts | lacking_rows(known, cells, column.tables)
    found = LabelTable.of(len(known), groups=dict(ids), verdicts=verdicts).with_warning(*warnings)
    return replace(found, grouping=Grouping(str(column), is_private=is_patient_column(column.name)))


def find_groups(columns: Sequence[Column], known: LabelTable) -> LabelTable:
    """Groups by the columns of patients, subjects or lesions, or by the one in which `export` left groups."""
    ids = {
        column: _read_ids(column)[0]
        for column in columns
        if is_patient_column(column.name)
        or (column.name == "group" and column.tables[0].endswith("metadata.jsonl"))
    }
    distinct = {column: len({name for _, name in each}) for column, each in ids.items()}
    # A column that differs in every row still counts, as the next rows may repeat it.
    widest_first = sorted(
        (column for column in ids if distinct[column] > 1 and not _is_flag(column)),
        key=lambda column: (_is_of_lesions(column), distinct[column] / len(ids[column])),
    )
    if not widest_first or known.grouping:
        return LabelTable.of(len(known))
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
    return replace(LabelTable.of(len(known), groups=groups), grouping=grouping)


def _is_of_lesions(column: Column) -> bool:
    return "lesion" in column.name.casefold()


def _is_flag(column: Column) -> bool:
    """Tells a column that says whether there is a lesion from one that says which."""
    return column.is_called("lesion") and is_yes_no(column, or_blank=True)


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
    rows = (row for images, cells in column.parts for row in zip(images, cells, strict=True))
    return [(image, names[str(cell)]) for image, cell in rows if cell and image >= 0], warnings


def _kept_column(name: str, column: Column, known: LabelTable) -> LabelTable:
    cells, conflicts = _single_cells(column)
    found = LabelTable.of(len(known), verdicts=conflicts | lacking_rows(known, cells, column.tables))
    in_order = [cells.get(image, "") for image in range(len(known))]
    values, warnings = kept_values(column, in_order, (known.is_live & found.is_live).tolist())
    return replace(found, kept={column.heading or name: values}, warnings=tuple(warnings))


def lacking_rows(known: LabelTable, listed: Collection[int], tables: list[str]) -> Verdicts:
    """Ignores the files without a row, in the splits where others have one."""
    verdict = Verdict(Reason.NO_ROW, f"it has no row in {' or '.join(dict.fromkeys(tables))}")
    covered = {known.splits[image] for image in listed}
    return {
        image: verdict for split in covered for image in known.by_split.get(split, ()) if image not in listed
    }


def _gap_warnings(column: Column, gaps: list[str], what: str) -> list[str]:
    return [f"In {column}, {some(gaps)} marks a missing value, so those rows give no {what}."] if gaps else []


def _single_cells(column: Column, advice: str = "") -> tuple[dict[int, Cell], Verdicts]:
    """Returns each image's cell, and rejects the images whose rows disagree."""
    cells, conflicts = column.by_image()
    return cells, {
        image: Verdict(
            Reason.CONFLICTING_ROWS, f"its rows disagree in {column}: {some([*map(str, values)], 3)}{advice}"
        )
        for image, values in conflicts.items()
    }


def _of_one_column(
    column: Column, read: LabelCells, asked: LabelType | None
) -> tuple[dict[int, Names | None], Verdicts]:
    """Returns each image's labels, and the conflicts."""
    names = read.names
    if not (read.has_lists or isinstance(asked, MultiLabel)):
        cells, conflicts = _single_cells(
            column, "; if each row is one of several labels, give --task multilabel"
        )
        return {image: names[cell] for image, cell in cells.items()}, conflicts
    cells, several = column.by_image()
    merged = {
        image: tuple(dict.fromkeys(name for cell in each for name in names[cell] or ()))
        for image, each in several.items()
    }
    return {image: merged.get(image, names[cell]) for image, cell in cells.items()}, {}


def _classes_of(columns: list[Column], pinned: Sequence[str]) -> Sequence[str]:
    """Returns the class of each yes/no column. `--classes` names those that have no heading."""
    names = [column.name for column in columns]
    is_vector = len(pinned) == len(columns) and not any(column.heading for column in columns)
    return pinned if is_vector and set(pinned) != set(names) else names


def _of_yes_no_columns(
    columns: list[Column], classes: Sequence[str]
) -> tuple[dict[int, Names | None], Verdicts, bool]:
    found: dict[int, list[str]] = {}
    filled: set[int] = set()
    conflicts: Verdicts = {}
    for column, name in zip(columns, classes, strict=True):
        cells, disagreeing = _single_cells(column)
        conflicts = disagreeing | conflicts
        yes = set(filter(is_yes, set(cells.values())))
        filled.update(image for image, cell in cells.items() if cell)
        for image, cell in cells.items():
            names = found.setdefault(image, [])
            if cell in yes:
                names.append(name)
    labels = {image: tuple(names) if image in filled else None for image, names in found.items()}
    return labels, conflicts, any(len(found[image]) != 1 for image in filled)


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
