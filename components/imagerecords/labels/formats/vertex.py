"""The import files of Vertex AI and AutoML Vision: CSV and JSON Lines."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import pairwise, zip_longest
from typing import Any, NamedTuple

from imagerecords.errors import DataError
from imagerecords.labels import numbers
from imagerecords.labels.cells import clean
from imagerecords.labels.files import Broken, Content, File
from imagerecords.labels.formats.base import Format, Item, split_of_subset
from imagerecords.labels.listing import Listing
from imagerecords.labels.shapes import model
from imagerecords.labels.shapes.model import Object
from imagerecords.labels.tables.columns import Column
from imagerecords.labels.tables.delimited import BadQuotes, best_dialect
from imagerecords.labels.tables.parsing import json_values
from imagerecords.labels.types import MultiLabel
from imagerecords.options import split_names
from imagerecords.options.splits import SplitColumn
from imagerecords.wording import count, some

_ML_USE = "aiplatform.googleapis.com/ml_use"
_BOX_KEYS = ("displayName", "xMin", "yMin", "xMax", "yMax")
_BOX_CELLS = 9
_UNASSIGNED = ("", "unassigned")


class _Row(NamedTuple):
    use: str
    uri: str
    labels: Sequence[Any] | None
    boxes: Sequence[Sequence[Any]] = ()
    """Each is a class, and the x and y of two or four corners."""
    is_list: bool = False
    cells: Sequence[str] = ()
    """In a CSV, those that follow the address."""


class Vertex(Format):
    name, tool, suffixes = "vertex", "Vertex AI", (".jsonl", ".json", ".csv")
    reads_classes, adds_up = True, True
    mark = re.compile(r"""\"imageGcsUri\"|\A\W*(\w+\W+)?gs://""")

    def claim(self) -> list[File]:
        options, named = self.listing.options, set(self.options.label_column)
        # Whoever picks columns wants the file read as a plain table, unless those are all its labels.
        has_split_column = isinstance(options.splits.split_from, SplitColumn)
        is_by_hand = self.options.path_column or options.carried_columns or has_split_column

        def fits(rows: list[_Row]) -> bool:
            first = 3 if any(row.use for row in rows) else 2
            every = {str(first + place) for row in rows for place in range(len(row.labels or ()))}
            return bool(rows) and (not named or (len(named) > 1 and named == every))

        files = [] if is_by_hand and not self.listing.wants_shapes else super().claim()
        return [each.file for each in self.files.contents(files) if fits(self._rows(each))]

    def has_shapes(self) -> bool:
        return any(row.boxes for each in self.files.contents(self.claimed) for row in self._rows(each))

    def _rows(self, content: Content) -> list[_Row]:
        return _of_json(content) or _of_csv(content, self.listing)

    def parse(self, content: Content) -> Iterator[Item]:
        rows = self._rows(content)
        is_told = self.options.label_column or isinstance(self.listing.asked, MultiLabel)
        if self.listing.wants_labels and not is_told:
            _refuse_other_columns(rows, content.name)
        self.has_lists |= any(row.is_list for row in rows)
        if odd := next((row.use for row in rows if not _is_use(row.use)), None):
            raise Broken(f"it has the use {odd!r}, which is not training, validation or test")
        splits = splits_of_uses([row.use for row in rows], content.name, self.warnings)
        for row, split in zip(rows, splits, strict=True):
            item = self.listed(content.file, row.uri, split=split)
            if self.listing.wants_shapes:
                yield self.with_shapes(item, row.boxes, _object, in_fractions=True)
            else:
                yield item._replace(classes=row.labels)


def splits_of_uses(uses: Sequence[str], name: str, warnings: list[str]) -> list[str | None]:
    """Returns the split of each row. Where only some have one, the others are for training."""
    unassigned = sum(use.lower() in _UNASSIGNED for use in uses)
    if 0 < unassigned < len(uses):
        warnings.append(
            f"{name} assigns {count(unassigned, 'image')} to no split, so they join train. "
            "--split divides train."
        )
    return [split_of_subset(use) if unassigned < len(uses) else None for use in uses]


def column_of_uses(columns: Sequence[Column]) -> Column | None:
    """Returns the column that holds the splits, in an import file that is read as a plain table."""
    for column, paths in pairwise(columns):
        precedes_addresses = paths.is_path and str(paths.parts[0][1][0]).startswith("gs://")
        if precedes_addresses and column.heading is None and all(map(_is_use, map(str, column.distinct()))):
            return column
    return next((column for column in columns if column.name.endswith(_ML_USE)), None)


def _refuse_other_columns(rows: list[_Row], name: str) -> None:
    """Refuses a column with values of its own, in every row or as numbers, such as a patient or a score."""
    columns = list(zip_longest(*(row.cells for row in rows if row.labels), fillvalue=""))
    uses = Counter(cell for column in columns for cell in set(column))
    for column in columns[1:]:
        cells = [cell for cell in column if cell]
        is_apart = cells[1:] and all(uses[cell] == 1 for cell in cells)
        if is_apart and (all(column) or all(map(numbers.is_number, cells))):
            number = 3 if any(row.use for row in rows) else 2
            raise DataError(
                f"{name} has a column with {some(dict.fromkeys(cells), 3)}, which may be no labels. If they "
                "are, give --task multilabel. If not, name the file with --labels and the column of the "
                f"labels, as in --label-column {number}."
            )


def _object(shape: Sequence[Any]) -> Object:
    values = [model.number(each, "corner") for each in shape[1:]]
    corners = list(zip(values[::2], values[1::2], strict=False))
    return Object(model.class_name(shape[0] or None), model.bounds(corners))


def _is_use(cell: str) -> bool:
    return cell.lower() in _UNASSIGNED or bool(split_names.well_known(cell))


def _of_json(file: Content) -> list[_Row]:
    rows = json_values(file)
    if not all("imageGcsUri" in row for row in rows):
        return []
    items = []
    for line, row in enumerate(rows, 1):
        one, several = row.get("classificationAnnotation"), row.get("classificationAnnotations")
        try:
            given = several or ([one] if one else None)
            labels = None if given is None else [each["displayName"] for each in given]
            boxes = [
                [box.get(key, 0) for key in _BOX_KEYS] for box in row.get("boundingBoxAnnotations") or ()
            ]
            use = str((row.get("dataItemResourceLabels") or {}).get(_ML_USE, ""))
        except (KeyError, TypeError, AttributeError):
            raise DataError(
                f"{file.name}, line {line}, is not as Vertex AI has it. "
                'Give each class as {"displayName": "cat"}.'
            ) from None
        if row.get("maskAnnotation") and not labels:
            raise DataError(f"{file.name} has masks, which are not read. Download them, and give --masks.")
        items.append(_Row(use, str(row["imageGcsUri"]), labels, [] if labels else boxes, several is not None))
    return items


def _of_csv(file: Content, listing: Listing) -> list[_Row]:
    rows = []
    dialect = best_dialect(file.text, lambda cell: listing.index.find(cell, None) is not None)
    try:
        lines = [[clean(cell) for cell in row] for _, row in dialect.rows(file.text)]
    except BadQuotes:
        return []  # Read as a plain table, it gets the message for that.
    for cells in filter(any, lines):
        use, uri, *rest = ["", *cells] if cells[0].startswith("gs://") else [*cells, ""]
        labels, box = list(filter(None, rest)), list(filter(None, rest[:_BOX_CELLS]))
        is_box = len(box) >= 5 and all(map(numbers.is_number, box[1:])) and not numbers.is_number(box[0])
        # A column of 0 and 1 for each class is no list of labels, and a stray quote swallows the next rows.
        is_table = not is_box and (len(set(labels)) < len(labels) or any("\n" in cell for cell in labels))
        if is_table or not uri.startswith("gs://") or not _is_use(use):
            return []
        rows.append(_Row(use, uri, labels or None, [box] * is_box, cells=rest))
    lists = [row.labels or () for row in rows]
    return [] if any(each[1:] for each in lists) and all(set(each) <= {"0", "1"} for each in lists) else rows
