"""Takes labels, splits, groups and kept columns from tables of any shape. Only here are columns guessed."""

import re
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

from imagerecords.errors import DataError, UsageError
from imagerecords.labels.cells import is_no, is_yes
from imagerecords.labels.files import Content
from imagerecords.labels.label_table import LabelTable, hashable, shared
from imagerecords.labels.listing import LabelReader, Listing
from imagerecords.labels.matching import NO_IMAGE, Matcher
from imagerecords.labels.tables import values
from imagerecords.labels.tables.columns import Column, Roles, assign_roles, describe, is_yes_no
from imagerecords.labels.tables.joining import join_tables
from imagerecords.labels.tables.parsing import read_table
from imagerecords.labels.tables.table import QUALIFIER_HEADING
from imagerecords.labels.types import Target
from imagerecords.options.labels import InMemory
from imagerecords.options.splits import SplitColumn
from imagerecords.reasons import Reason, Verdict
from imagerecords.wording import some

_DENIED = Verdict(Reason.NO_ROW, "its row says that its label does not hold")
_DOUBT = re.compile("uncertain|unsure|absent|negative|rejected|cancel|ignore", re.IGNORECASE)


class Tables(LabelReader):
    """Reads the given tables, and the lists of `--split-from`.

    Where a tool's files give the labels, `of_tool` has their other columns, and no table gives any.
    """

    def __init__(
        self,
        known: LabelTable,
        matcher: Matcher,
        given: Sequence[Content | InMemory],
        of_tool: Sequence[Column] | None,
    ) -> None:
        self._listing = listing = matcher.listing
        self._matcher, self._may_label, options = matcher, of_tool is None, listing.options
        is_in_rows = listing.unpacked and not given  # The options then name the columns of those.
        path_column = options.labels.path_column if self._may_label and not is_in_rows else None
        if path_column and not given:
            raise UsageError("--path-column names a column, but there is no table. Give one with --labels.")
        tables = [read_table(each, listing.index) for each in given]
        self._columns = join_tables(tables, matcher, path_column, of_tool or ())
        matcher.listed.update(
            i for each in self._columns for images, _ in each.parts for i in images if i >= 0
        )
        self._lacks_labels = listing.wants_labels and bool((known.label_counts[known.is_live] < 1).any())
        self._has_classes = listing.wants_labels and not isinstance(listing.asked, Target)
        # A table that nobody asked for may be there for its captions.
        may_yield = bool(given) and not options.labels.labels and self._has_classes
        self._roles = (
            Roles()
            if is_in_rows
            else assign_roles(
                self._columns,
                options,
                listing.asked,
                may_label=self._may_label,
                wants_labels=self._lacks_labels,
                has_folders=may_yield and bool(listing.class_folders),
            )
        )
        lists = options.splits.split_from if isinstance(options.splits.split_from, Mapping) else {}
        self._lists = {split: listing.files.read(name, "--split-from") for split, name in lists.items()}
        self.files = [each for each in (*given, *self._lists.values()) if isinstance(each, Content)]
        self.gave_labels = False

    def read(self, known: LabelTable) -> LabelTable:
        listing, given = self._listing, self._listing.options.splits.split_from
        if self._lists:
            lists = {split: read_table(file, listing.index) for split, file in self._lists.items()}
            return values.splits_of_lists(lists, self._matcher)
        if not (column := self._roles.split):
            return LabelTable.of(len(known))
        renamed = given.names if isinstance(given, SplitColumn) else None
        found = values.splits_of_column(column, renamed, len(known))
        return replace(found, missing=self._only_in_stray_rows(column, "split"))

    def read_within_splits(self, known: LabelTable) -> LabelTable:
        listing, roles, options = self._listing, self._roles, self._listing.options
        found = LabelTable.of(len(known))
        if roles.labels and listing.wants_labels:
            found = self._labels(known)
        elif roles.notes:
            tables = " and ".join(dict.fromkeys(table for column in roles.notes for table in column.tables))
            found = found.with_warning(
                "The labels come from the class folders, not from "
                f"{some([each.name for each in roles.notes])} in {tables}. --label-column takes them from a "
                "column, and --keep-column carries one along."
            )
        elif self._may_label and options.labels.labels and not (roles.split or roles.group or roles.kept):
            if self._lacks_labels:
                raise DataError(
                    f"The table of --labels has no column of labels. It has:\n{describe(self._columns)}"
                )
            found = found.without(values.lacking_rows(known, self._matcher.listed, self._columns[0].tables))
        others = [each for each in self._columns if each not in roles.labels and not each.is_path]
        may_group = others if options.splits.finds_groups else []
        return found.fill_from(
            values.groups_and_kept(known.fill_from(found), roles.group, may_group, roles.kept)
        )

    def unused_columns(self) -> list[Column]:
        """Returns the columns that yielded to a pattern, or to a column that nobody chose."""
        roles, options = self._roles, self._listing.options.labels
        if options.label_column:
            return roles.labels if options.has_label_pattern and len(roles.labels) == 1 else []
        taken = [*roles.labels, roles.split, roles.group, *roles.kept.values()]
        return [column for column in self._columns if column not in taken]

    def _only_in_stray_rows(self, column: Column | None, what: str) -> tuple[str, ...]:
        """Describes the values of a column that several rows have, none of whose files is there."""
        if not (column and self._matcher.strays):
            return ()
        paths = {id(images): cells for each in self._columns if each.is_path for images, cells in each.parts}
        stray = Counter(
            cell
            for images, cells in column.parts
            for path, cell in zip(paths.get(id(images), ()), cells, strict=False)
            if cell and path in self._matcher.strays
        )
        present = set(column.distinct())
        return tuple(
            f"The {what} {cell!r}" for cell, rows in stray.items() if rows > 1 and cell not in present
        )

    def _labels(self, known: LabelTable) -> LabelTable:
        listing, roles, options = self._listing, self._roles, self._listing.options.labels
        others = [each for each in self._columns if each not in (*roles.labels, *roles.kept.values())]
        columns = [_without_false_rows(each, others) for each in roles.labels]
        found = values.labels_of_columns(
            columns, known, listing.asked, options.label_separator, listing.pinned_names
        )
        if columns[0] is not roles.labels[0]:
            denied = roles.labels[0].by_image()[0].keys() - columns[0].by_image()[0].keys()
            found = LabelTable.of(len(known), verdicts=dict.fromkeys(denied, _DENIED)).fill_from(found)
        elif self._has_classes and not options.labels and _is_outgrown(found, listing):
            return LabelTable.of(len(known))
        self.gave_labels = not known.label_origins
        paths = " and ".join(str(column) for column in self._columns if column.is_path)
        found = replace(found, label_origins=(f"{found.label_origins[0]}, by the paths in {paths}",))
        if self._has_classes and len(roles.labels) == 1 and not found.has_lists:
            found = replace(found, missing=self._only_in_stray_rows(roles.labels[0], "class"))
        return found.with_warning(*_about_scores(self._columns, roles))


def _is_outgrown(found: LabelTable, listing: Listing) -> bool:
    """Tells whether a table that nobody named repeats the class folders, but lacks some of their images."""
    folders, labels = listing.class_folders, hashable(found.rows["labels"])
    reasons = shared(found.rows["reason"])
    lacking = {name for image, name in folders.items() if reasons[image] == Reason.NO_ROW.value}
    listed = {image: name for image, name in folders.items() if labels[image]}
    if lacking and listed and all(labels[image] == (name,) for image, name in listed.items()):
        return True
    if listed and (lost := sorted(lacking - set(listed.values()))):
        raise DataError(
            f"The table has no row for any image in {some(lost)}, which would be lost. Complete the table, "
            "give --layout classes for the folders' labels, or name the table with --labels to use it as it "
            "is."
        )
    return False


def _without_false_rows(labels: Column, columns: Sequence[Column]) -> Column:
    """Returns a column of labels without the rows that a yes/no column, such as Confidence, denies."""
    verdicts = {
        id(images): map(is_yes if _DOUBT.search(column.name) else is_no, cells)
        for column in columns
        if _is_qualifier(column) and is_yes_no(column, or_blank=True)
        for images, cells in column.parts
    }
    parts = [
        (
            [NO_IMAGE if is_false else i for i, is_false in zip(images, verdicts[id(images)], strict=True)],
            cells,
        )
        if id(images) in verdicts
        else (images, cells)
        for images, cells in labels.parts
    ]
    return replace(labels, parts=parts) if verdicts else labels


def _about_scores(columns: Sequence[Column], roles: Roles) -> Iterator[str]:
    """Yields a warning for each column of scores, by which some of the labels may not hold."""
    for column in filter(_is_qualifier, columns):
        if column not in (*roles.labels, roles.split, roles.group) and not is_yes_no(column, or_blank=True):
            yield (
                f"The {column} may qualify the labels, with "
                f"{some([str(c)[:40] for c in column.distinct() if c], 3)}, but every row was taken as true. "
                "Remove any rows whose label does not hold."
            )


def _is_qualifier(column: Column) -> bool:
    return not column.is_key and QUALIFIER_HEADING.fullmatch(column.heading or "") is not None
