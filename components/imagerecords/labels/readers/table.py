"""Takes labels, splits, groups and kept columns from tables of any shape."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace

from imagerecords.errors import DataError, UsageError
from imagerecords.labels.label_table import LabelTable, hashable
from imagerecords.labels.readers.base import LabelReader, Listing
from imagerecords.labels.side_files import SideFile
from imagerecords.labels.tables import discovery, formats, passed_over, values
from imagerecords.labels.tables.columns import Column, assign_roles, describe
from imagerecords.labels.tables.joining import join_tables
from imagerecords.labels.tables.matching import Matcher
from imagerecords.labels.tables.table import Table
from imagerecords.labels.types import (
    NoLabel,
    Target,
)
from imagerecords.options.labels import InMemory
from imagerecords.options.splits import SplitColumn
from imagerecords.reasons import Reason, Verdict

_DENIED = Verdict(Reason.NO_ROW, "its row says that its label does not hold")


class Tables(LabelReader):
    """Reads those of `--labels`, or else those with a conventional name, and the lists of `--split-from`."""

    @classmethod
    def detect(cls, listing: Listing, known: LabelTable) -> "Tables":
        return cls(listing, known, candidates(listing))

    def parse(self, file: SideFile | InMemory, listing: Listing) -> Table:
        """Reads one file into a table. The reader of a tool's export does that in its own way."""
        return formats.read_table(file, listing.index)

    def __init__(self, listing: Listing, known: LabelTable, given: Sequence[SideFile | InMemory]) -> None:
        options, files = listing.options, listing.files
        if options.labels.path_column and not given:
            raise UsageError("--path-column names a column, but there is no table. Give one with --labels.")
        tables = [self.parse(each, listing) for each in given]
        self._listing, self._matcher = listing, Matcher(listing, known)
        self._columns = join_tables(tables, self._matcher, options.labels.path_column)
        self._lacks_labels = listing.wants_labels and bool((known.label_counts[known.is_live] < 1).any())
        self._has_classes = not isinstance(listing.asked, Target | NoLabel)
        # A table that nobody asked for may be there for its captions.
        may_yield = bool(given) and not options.labels.labels and self._has_classes
        has_folders = may_yield and bool(passed_over.class_folders(listing))
        self._roles = assign_roles(self._columns, options, listing.asked, self._lacks_labels, has_folders)
        lists = options.splits.split_from if isinstance(options.splits.split_from, Mapping) else {}
        self._split_lists = {split: files.read(name, "--split-from") for split, name in lists.items()}
        self.files = [each for each in (*given, *self._split_lists.values()) if isinstance(each, SideFile)]

    def read(self, known: LabelTable) -> LabelTable:
        listing, given = self._listing, self._listing.options.splits.split_from
        found = LabelTable.of(len(known))
        if self._split_lists:
            lists = {
                split: formats.read_table(file, listing.index) for split, file in self._split_lists.items()
            }
            found = values.splits_of_lists(lists, self._matcher, listing.paths)
        elif self._roles.split:
            renamed = given.names if isinstance(given, SplitColumn) else None
            found = values.splits_of_column(self._roles.split, renamed, len(known))
        listed = frozenset(
            i for column in self._columns for images, _ in column.parts for i in images if i >= 0
        )
        # Of identical files that one row fits, the first is kept, unless another has a row of its own.
        duplicates = {
            duplicate: Verdict(Reason.DUPLICATE, f"identical to {listing.paths[kept]}")
            for duplicate, kept in self._matcher.duplicates.items()
            if duplicate not in listed and not (known.splits[duplicate] or found.splits[duplicate])
        }
        return replace(
            found.without(duplicates),
            listed=listed,
            stray_rows=self._matcher.stray_rows,
            missing=self._only_in_stray_rows(self._roles.split, "split"),
        )

    def _only_in_stray_rows(self, column: Column | None, what: str) -> tuple[str, ...]:
        """Describes the values of a column that several rows have, none of whose files is there."""
        if not (column and self._matcher.stray_rows):
            return ()
        paths = {id(images): cells for each in self._columns if each.is_path for images, cells in each.parts}
        stray = Counter(
            cell
            for images, cells in column.parts
            for path, cell in zip(paths.get(id(images), ()), cells, strict=False)
            if cell and path in self._matcher.stray_rows
        )
        present = set(column.distinct())
        return tuple(
            f"The {what} {cell!r}" for cell, rows in stray.items() if rows > 1 and cell not in present
        )

    def read_within_splits(self, known: LabelTable) -> LabelTable:
        listing, roles, options = self._listing, self._roles, self._listing.options.labels
        found = LabelTable.of(len(known))
        if roles.labels and listing.wants_labels:
            found = self._labels(known)
        elif roles.notes:
            found = found.with_warning(passed_over.unused_notes(roles.notes))
        elif options.labels and not (roles.split or roles.group or roles.kept):
            if self._lacks_labels:
                raise DataError(
                    f"The table of --labels has no column of labels. It has:\n{describe(self._columns)}"
                )
            found = found.without(values.lacking_rows(known, known.listed, self._columns[0].tables))
        if self._has_classes and listing.wants_labels:
            found = found.with_warning(
                *passed_over.disagreeing_columns(known.fill_from(found), self._unused(known), listing)
            )
        if roles.group:
            found = found.fill_from(values.groups_of_column(roles.group, known))
        elif listing.options.splits.finds_groups:
            others = [each for each in self._columns if each not in roles.labels and not each.is_path]
            found = found.fill_from(values.find_groups(others, known))
        for name, column in roles.kept.items():
            found = found.fill_from(values.kept_column(name, column, known.fill_from(found)))
        return found

    def _unused(self, known: LabelTable) -> list[Column]:
        """Returns the columns that yielded to earlier labels, or to a column that nobody chose."""
        roles = self._roles
        if self._listing.options.labels.label_column:
            return roles.labels if known.label_origins and len(roles.labels) == 1 else []
        taken = [*roles.labels, roles.split, roles.group, *roles.kept.values()]
        return [column for column in self._columns if column not in taken]

    def _labels(self, known: LabelTable) -> LabelTable:
        listing, roles = self._listing, self._roles
        pinned = listing.pinned.names if listing.pinned else []
        separator = listing.options.labels.label_separator
        others = [each for each in self._columns if each not in (*roles.labels, *roles.kept.values())]
        columns = [passed_over.without_false_rows(each, others) for each in roles.labels]
        found = values.labels_of_columns(columns, known, listing.asked, separator, pinned)
        if columns[0] is not roles.labels[0]:
            denied = roles.labels[0].by_image()[0].keys() - columns[0].by_image()[0].keys()
            found = LabelTable.of(len(known), verdicts=dict.fromkeys(denied, _DENIED)).fill_from(found)
        elif (
            self._has_classes
            and not listing.options.labels.labels
            and passed_over.is_outgrown(found, listing)
        ):
            return LabelTable.of(len(known))
        paths = " and ".join(str(column) for column in self._columns if column.is_path)
        found = replace(found, label_origins=(f"{found.label_origins[0]}, by the paths in {paths}",))
        if self._has_classes and len(roles.labels) == 1 and not found.has_lists:
            found = replace(found, missing=self._only_in_stray_rows(roles.labels[0], "class"))
        if self._has_classes and not known.label_origins:
            found = found.with_warning(
                *passed_over.disagreeing_folders(hashable(found.rows["labels"]), listing)
            )
        return found.with_warning(*passed_over.qualifiers(self._columns, roles))


def candidates(listing: Listing) -> list[SideFile | InMemory]:
    """Returns the tables of `--labels`, or else those with a conventional name."""
    options, files = listing.options.labels, listing.files
    if options.labels or options.layout == "classes" or listing.unpacked:
        return [files.read(each, "--labels") if isinstance(each, str) else each for each in options.labels]
    return [
        files.read_entry(each)
        for each in discovery.conventional_tables(listing.inventory.others, listing.layout)
    ]
