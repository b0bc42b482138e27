"""Takes labels, splits, groups and kept columns from tables of any shape. Only here are columns guessed."""

import re
from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace

from imagerecords.errors import DataError, UsageError
from imagerecords.labels.cells import Names, is_no, is_yes
from imagerecords.labels.files import Content
from imagerecords.labels.formats import vertex
from imagerecords.labels.label_table import Verdicts
from imagerecords.labels.matching import NO_IMAGE, Matcher
from imagerecords.labels.tables import values
from imagerecords.labels.tables.columns import Column, describe, find_column, tables_of
from imagerecords.labels.tables.joining import join_tables
from imagerecords.labels.tables.label_cells import read_label_column, read_yes_no_columns
from imagerecords.labels.tables.parsing import read_table
from imagerecords.labels.tables.table import LABEL_HEADING, NOTE_HEADING, QUALIFIER_HEADING
from imagerecords.labels.types import Target
from imagerecords.options.labels import InMemory
from imagerecords.options.splits import SplitColumn, is_patient_column
from imagerecords.reasons import Reason, Verdict
from imagerecords.wording import some

_DENIED = Verdict(Reason.NO_ROW, "its row says that its label does not hold")
_DOUBT = re.compile("uncertain|unsure|absent|negative|rejected|cancel|ignore", re.IGNORECASE)
_FEWEST_TO_JUDGE = 10
_LICENCE = re.compile(r"cc[ -]?(0|by)\b|public domain|all rights|\S*creativecommons|©", re.IGNORECASE)
# What pandas calls a column that it read without a name.
_UNNAMED = re.compile(r"(Unnamed: \d+(\.\d+)?)?")


class Tables:
    """Reads the given tables, and the lists of `--split-from`.

    Where a tool's files give the labels, `of_tool` has their other columns, and no table gives any.
    """

    def __init__(
        self, matcher: Matcher, given: Sequence[Content | InMemory], of_tool: Sequence[Column] | None
    ) -> None:
        self._listing, self._known = listing, known = matcher.listing, matcher.known
        self._matcher, self._may_label, options = matcher, of_tool is None, listing.options
        is_in_rows = listing.unpacked and not given  # The options then name the columns of those.
        path_column = options.labels.path_column if self._may_label and not is_in_rows else None
        if path_column and not given:
            raise UsageError("--path-column names a column, but there is no table. Give one with --labels.")
        tables = [read_table(each, listing.index) for each in given]
        self._columns = join_tables(tables, matcher, path_column, of_tool or ())
        listed = (image for each in self._columns for images, _ in each.parts for image in images)
        matcher.listed.update(image for image in listed if image != NO_IMAGE)
        self._lacks_labels = listing.wants_labels and not all(known.labels[i] for i in known.live_images)
        # A table that nobody asked for may be there for its captions, beside class folders.
        self._may_yield = bool(given) and not options.labels.labels and not isinstance(listing.asked, Target)
        self._labels: list[Column] = []
        """One column of labels, or a yes/no column for each class."""
        self._notes: list[Column] = []
        """Captions, licences and the like, which yielded to the class folders."""
        self._split: Column | None = None
        self._group: Column | None = None
        self._kept: dict[str, Column] = {}
        if not is_in_rows:
            self._find_named_columns()
            if self._may_label and self._lacks_labels and not self._labels:
                self._guess_label_columns()
        if len(self._labels) == 1:
            _refuse_objects(self._labels[0], self._columns)
        lists = options.splits.split_from if isinstance(options.splits.split_from, Mapping) else {}
        self._lists = {split: listing.files.read(name, "--split-from") for split, name in lists.items()}
        self.files = [each for each in (*given, *self._lists.values()) if isinstance(each, Content)]
        self.gave_labels = False

    def read_splits(self) -> None:
        known, given = self._known, self._listing.options.splits.split_from
        if self._lists:
            self._read_split_lists()
        elif self._split and not (given or self._split.is_called("split")):  # It holds Vertex AI's uses.
            cells, conflicts = self._split.by_image()
            uses = [str(cell) for cell in cells.values()]
            splits = vertex.splits_of_uses(uses, self._split.tables[0], known.warnings)
            known.rule_out(conflicts)
            known.add_splits(dict(zip(cells, splits, strict=True)), f"splits from {self._split}")
        elif self._split:
            values.splits_of_column(
                known, self._split, given.names if isinstance(given, SplitColumn) else None
            )
            known.missing += self._only_in_stray_rows(self._split, "split")

    def read_within_splits(self) -> None:
        known, options = self._known, self._listing.options
        if self._labels and self._listing.wants_labels:
            self._read_labels()
        elif self._notes:
            known.warnings.append(
                "The labels come from the class folders, not from "
                f"{some([each.name for each in self._notes])} in {' and '.join(tables_of(self._notes))}. "
                "--label-column takes them from a column, and --keep-column carries one along."
            )
        elif self._may_label and options.labels.labels and not (self._split or self._group or self._kept):
            if self._lacks_labels:
                raise DataError(
                    f"The table of --labels has no column of labels. It has:\n{describe(self._columns)}"
                )
            known.rule_out(values.lacking_rows(known, self._matcher.listed, self._columns[0].tables))
        others = [each for each in self._columns if each not in self._labels and not each.is_path]
        may_group = others if options.splits.finds_groups else []
        values.groups_and_kept(known, self._group, may_group, self._kept)

    def unused_columns(self) -> list[Column]:
        """Returns the columns that yielded to a pattern, or to a column that nobody chose."""
        options = self._listing.options.labels
        if options.label_column:
            return self._labels if options.has_label_pattern and len(self._labels) == 1 else []
        taken = [*self._labels, self._split, self._group, *self._kept.values()]
        return [column for column in self._columns if column not in taken]

    def _find_named_columns(self) -> None:
        columns, labels, splits = self._columns, self._listing.options.labels, self._listing.options.splits
        if self._may_label:
            self._labels = [find_column(columns, name, "--label-column") for name in labels.label_column]
        if splits.group_column:
            self._group = find_column(columns, splits.group_column, "--group-by")
        self._kept = {name: find_column(columns, name, "--keep-column") for name in labels.keep_column}
        if isinstance(splits.split_from, SplitColumn):
            self._split = find_column(columns, splits.split_from.column, "--split-from")
        elif splits.split_from is None:
            others = [column for column in columns if column not in self._labels]
            self._split = next((c for c in others if c.is_called("split")), None) or vertex.column_of_uses(
                others
            )
        if len(self._labels) > 1 and (odd := [column for column in self._labels if not column.is_yes_no()]):
            raise DataError(
                f"With several --label-column, each must hold 0/1 or -1/1. These do not:\n{describe(odd)}"
            )
        if len(self._labels) > 1 and isinstance(self._listing.asked, Target):
            raise DataError(
                "--task regression takes one --label-column. Carry the others with --keep-column."
            )

    def _guess_label_columns(self) -> None:
        has_folders = self._may_yield and bool(self._listing.class_folders)
        candidates = list(filter(_could_label, self.unused_columns()))
        ids = [column for column in candidates if _holds_ids(column, has_folders)]
        if has_folders or len(ids) < len(candidates):
            candidates = [column for column in candidates if column not in ids]
        if has_folders and all(map(_is_note, candidates)):
            self._notes = candidates
            return
        self._labels = [column for column in candidates if column.is_called("label")]
        if len(self._labels) != 1:
            self._labels = [column for column in candidates if any(column.distinct())] or candidates[:1]
        if len(self._labels) < 2:
            return
        are_yes_no = all(column.is_yes_no(or_blank=False) for column in self._labels)
        if isinstance(self._listing.asked, Target) or not are_yes_no:
            raise DataError(
                f"Several columns of {' and '.join(tables_of(self._labels))} could be the label:\n"
                f"{describe(self._labels)}\nGive --label-column a name or a number. To use class folders "
                "instead, leave the table out, if need be with --exclude."
            )

    def _read_split_lists(self) -> None:
        lists = {split: read_table(file, self._listing.index) for split, file in self._lists.items()}
        splits: dict[int, str] = {}
        conflicts: Verdicts = {}
        for split, table in lists.items():
            for image, _ in join_tables([table], self._matcher)[0].rows():
                if splits.setdefault(image, split) != split:
                    detail = f"it is listed in both {lists[splits[image]].name} and {table.name}"
                    conflicts.setdefault(image, Verdict(Reason.CONFLICTING_ROWS, detail))
        self._known.rule_out(conflicts)
        self._known.add_splits(splits)
        self._known.split_origins.append(
            f"splits from {' and '.join(table.name for table in lists.values())}"
        )

    def _read_labels(self) -> None:
        listing, known, first, tables = self._listing, self._known, self._labels[0], tables_of(self._labels)
        qualifiers = [each for each in self._columns if _is_qualifier(each) and each not in self._labels]
        flags = [each for each in qualifiers if each.is_yes_no()]
        deniers = [each for each in flags if each not in self._kept.values()]
        columns = [_without_false_rows(each, deniers) for each in self._labels]
        if len(columns) == 1:
            what, read = str(first), read_label_column(columns[0], listing)
        else:
            what, read = f"{len(columns)} yes/no columns", read_yes_no_columns(columns, listing.pinned_names)
        if deniers:
            denied = first.by_image()[0].keys() - columns[0].by_image()[0].keys()
            known.rule_out(dict.fromkeys(denied, _DENIED))
        elif self._may_yield:
            lacking = values.lacking_rows(known, read.by_image, tables)
            if _is_outgrown(read.by_image, lacking, listing.class_folders):
                return
        self.gave_labels = not known.label_origins
        values.settle_labels(known, read, tables, listing.asked)
        paths = " and ".join(str(column) for column in self._columns if column.is_path)
        known.label_origins.append(f"labels from {what} of {' and '.join(tables)}, by the paths in {paths}")
        if len(columns) == 1 and not read.has_lists and not isinstance(listing.asked, Target):
            known.missing += self._only_in_stray_rows(first, "class")
        scores = (each for each in qualifiers if each not in (*flags, self._split, self._group))
        known.warnings += map(_about_scores, scores)

    def _only_in_stray_rows(self, column: Column, what: str) -> list[str]:
        """Describes the values of a column that several rows have, none of whose files is there."""
        if not self._matcher.strays:
            return []
        paths = {id(images): cells for each in self._columns if each.is_path for images, cells in each.parts}
        stray = Counter(
            cell
            for images, cells in column.parts
            for path, cell in zip(paths.get(id(images), ()), cells, strict=False)
            if cell and path in self._matcher.strays
        )
        present = set(column.distinct())
        return [f"The {what} {cell!r}" for cell, rows in stray.items() if rows > 1 and cell not in present]


def _could_label(column: Column) -> bool:
    is_unnamed = column.heading is not None and _UNNAMED.fullmatch(column.heading)
    return not (column.is_key or is_unnamed or column.is_called("split"))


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


def _is_outgrown(
    labels: Mapping[int, Names | None], lacking: Collection[int], folders: Mapping[int, str]
) -> bool:
    """Tells whether a table that nobody named repeats the class folders, but lacks some of their images."""
    incomplete = {name for image, name in folders.items() if image in lacking}
    listed = {image: name for image, name in folders.items() if labels.get(image)}
    if incomplete and listed and all(labels[image] == (name,) for image, name in listed.items()):
        return True
    if listed and (lost := sorted(incomplete - set(listed.values()))):
        raise DataError(
            f"The table has no row for any image in {some(lost)}, which would be lost. Complete the table, "
            "give --layout classes for the folders' labels, or name the table with --labels to use it as it "
            "is."
        )
    return False


def _is_qualifier(column: Column) -> bool:
    return not column.is_key and QUALIFIER_HEADING.fullmatch(column.heading or "") is not None


def _without_false_rows(labels: Column, qualifiers: Sequence[Column]) -> Column:
    """Returns a column of labels without the rows that a yes/no column, such as Confidence, denies."""
    left: dict[int, list[int]] = {}
    for column in qualifiers:
        denies = is_yes if _DOUBT.search(column.name) else is_no
        for images, cells in column.parts:
            rows = zip(left.get(id(images), images), cells, strict=True)
            left[id(images)] = [NO_IMAGE if denies(cell) else image for image, cell in rows]
    return replace(labels, parts=[(left.get(id(images), images), cells) for images, cells in labels.parts])


def _about_scores(column: Column) -> str:
    return (
        f"The {column} may qualify the labels, with "
        f"{some([str(c)[:40] for c in column.distinct() if c], 3)}, but every row was taken as true. Remove "
        "any rows whose label does not hold."
    )
