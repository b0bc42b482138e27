"""Weighs a table against the class folders, and says what a reading of it leaves unused."""

import functools
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

from imagerecords.errors import DataError
from imagerecords.labels import folder_names, numbers
from imagerecords.labels.cells import Names, is_no, is_yes
from imagerecords.labels.label_table import LabelTable, hashable, shared
from imagerecords.labels.readers.base import Listing
from imagerecords.labels.tables.columns import Column, Roles, is_yes_no
from imagerecords.labels.tables.matching import NO_IMAGE
from imagerecords.labels.tables.table import QUALIFIER_HEADING
from imagerecords.reasons import Reason
from imagerecords.wording import count, some

_DOUBT = re.compile("uncertain|unsure|absent|negative|rejected|cancel|ignore", re.IGNORECASE)
_ABOUT_LABELS = re.compile("label|class|category", re.IGNORECASE)


def class_folders(listing: Listing) -> dict[int, str]:
    """Returns each image's folder, where there are several and they look like classes."""
    return {
        image: name
        for _, holder in listing.layout.holders
        if len(holder.children) > 1 and not folder_names.resemblance(holder.children)
        for name, folder in holder.children.items()
        for image in folder.all_images()
    }


def unused_notes(notes: Sequence[Column]) -> str:
    tables = " and ".join(dict.fromkeys(table for column in notes for table in column.tables))
    return (
        f"The labels come from the class folders, not from {some([column.name for column in notes])} in "
        f"{tables}. --label-column takes them from a column, and --keep-column carries one along."
    )


def disagreeing_folders(labels: Sequence[Names | None], listing: Listing) -> Iterator[str]:
    """Yields a warning if the class folders say something else than the table, whose labels these are."""
    folders = class_folders(listing)
    # Beside a table that was asked for, folders of other names are patients or cameras rather than classes.
    if images := disagreeing_images(labels, folders, needs_shared_name=bool(listing.options.labels.labels)):
        yield (
            f"The table and the class folders disagree on {count(len(images), 'image')}: "
            f"{listing.paths[images[0]]} is labelled {some(labels[images[0]] or (), 3):.80}. The table was "
            "used. For the folders, give --layout classes and no --labels."
        )


def disagreeing_columns(known: LabelTable, columns: Sequence[Column], listing: Listing) -> Iterator[str]:
    """Yields a warning for each unused column of labels that says something else than the labels in use."""
    rivals = [column for column in columns if not column.is_key and _ABOUT_LABELS.search(column.name)]
    labels = hashable(known.rows["labels"]) if rivals else []
    more = ", and no (?P<label>...) in --path-pattern" if listing.options.labels.path_pattern else ""
    for column in rivals:
        cells = {
            image: cell for image, cell in column.by_image()[0].items() if cell and isinstance(cell, str)
        }
        if images := disagreeing_images(labels, cells, needs_shared_name=True):
            yield (
                f"The {column} of {column.tables[0]} was not used, and disagrees on "
                f"{count(len(images), 'image')}: it has {cells[images[0]]!r:.80} for "
                f"{listing.paths[images[0]]}. For its labels, give --label-column {column.number}{more}."
            )


def disagreeing_images(
    labels: Sequence[Names | None], second: Mapping[int, str], needs_shared_name: bool
) -> list[int]:
    """Returns the images to which a second source gives another class, unless it only renames them all."""

    @functools.cache
    def key(name: str) -> object:
        return numbers.comparable(name.casefold().replace("_", " "))

    rows = {image: (name, names) for image, name in second.items() if (names := labels[image])}
    pairs = set(rows.values())
    its, given = {name for name, _ in pairs}, {names for _, names in pairs}
    shares_a_name = not {key(name) for names in given for name in names}.isdisjoint(map(key, its))
    if not shares_a_name and (needs_shared_name or len(pairs) == len(its) == len(given)):
        return []
    odd = {(name, names) for name, names in pairs if key(name) not in map(key, names)}
    return [image for image, pair in rows.items() if pair in odd]


def is_outgrown(found: LabelTable, listing: Listing) -> bool:
    """Tells whether a table that nobody named repeats the class folders, but lacks some of their images."""
    folders, labels = class_folders(listing), hashable(found.rows["labels"])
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


def without_false_rows(labels: Column, columns: Sequence[Column]) -> Column:
    """Returns a column of labels without the rows that a yes/no column, such as Confidence, denies."""
    verdicts = {
        id(images): map(is_yes if _DOUBT.search(column.name) else is_no, cells)
        for column in columns
        if _is_qualifier(column) and is_yes_no(column, or_blank=True)
        for images, cells in column.parts
    }
    parts = [
        (
            [
                NO_IMAGE if is_false else image
                for image, is_false in zip(images, verdicts[id(images)], strict=True)
            ],
            cells,
        )
        if id(images) in verdicts
        else (images, cells)
        for images, cells in labels.parts
    ]
    return replace(labels, parts=parts) if verdicts else labels


def qualifiers(columns: Sequence[Column], roles: Roles) -> Iterator[str]:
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
