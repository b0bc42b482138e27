"""The import files of Vertex AI and AutoML Vision: CSV and JSON Lines."""

import re
from collections.abc import Sequence
from contextlib import suppress
from typing import Any, NamedTuple

from imagerecords.errors import DataError
from imagerecords.labels import numbers
from imagerecords.labels.annotations import model
from imagerecords.labels.annotations.files import Broken, Content
from imagerecords.labels.annotations.model import Object
from imagerecords.labels.cells import Cell, clean
from imagerecords.labels.formats.shapes import ImageList, ListedImage, Reading
from imagerecords.labels.formats.whole_images import (
    ParsedExport,
    ToolExport,
    boxes_are_not_read,
    json_values,
    label_cell,
    table_of,
)
from imagerecords.labels.readers.base import Listing
from imagerecords.labels.side_files import SideFile
from imagerecords.labels.tables.dialects import BadQuotes, best_dialect
from imagerecords.options import split_names
from imagerecords.options.splits import SplitColumn
from imagerecords.wording import count

_ML_USE = "aiplatform.googleapis.com/ml_use"
_BOX_KEYS = ("displayName", "xMin", "yMin", "xMax", "yMax")
_UNASSIGNED = ("", "unassigned")


class _Item(NamedTuple):
    line: int
    use: str
    uri: str
    labels: Sequence[Any] | None
    is_list: bool = False
    has_boxes: bool = False
    boxes: Sequence[Sequence[Any]] = ()
    """Each is a class, and the x and y of two or four corners."""


class VertexImport(ToolExport):
    format, tool = "vertex", "Vertex AI"
    shape = "rows of [TRAIN,]gs://...,label without a header, or JSON Lines with `imageGcsUri`"

    @classmethod
    def recognise(cls, file: SideFile, listing: Listing) -> ParsedExport | None:
        options = listing.options
        by_hand = options.labels.path_column or options.labels.keep_column or options.splits.group_column
        # Whoever picks columns wants the file read as a plain table.
        if by_hand or isinstance(options.splits.split_from, SplitColumn):
            return None
        if not (items := _of_json(file) or _of_csv(file, listing)):
            return None
        first = 3 if any(item.use for item in items) else 2
        every_label = {str(first + place) for item in items for place in range(len(item.labels or ()))}
        if (named := set(options.labels.label_column)) and (len(named) < 2 or named != every_label):
            return None
        if listing.wants_labels and any(item.has_boxes for item in items):
            raise boxes_are_not_read(file, cls.tool, "a classification dataset")
        columns: dict[str, list[Cell]] = {
            "image": [clean(item.uri) for item in items],
            "label": [label_cell(item.labels, listing) for item in items],
        }
        unassigned, warnings = sum(item.use.lower() in _UNASSIGNED for item in items), []
        if unassigned < len(items):
            columns["split"] = [_split(item, file) for item in items]
            if unassigned:
                warnings.append(
                    f"{file.name} assigns {count(unassigned, 'image')} to no split, so they join train. "
                    "--split divides train."
                )
        table = table_of(file, columns, "image", [item.line for item in items])
        return ParsedExport(table=table, has_lists=any(item.is_list for item in items), warnings=warnings)


class VertexBoxes(ImageList):
    format, tool, suffixes, in_fractions = "vertex", "Vertex AI", (".jsonl", ".json", ".csv"), True
    mark = re.compile(r'"boundingBoxAnnotations"|gs://[^,\n]*,[^,\n]*[^\d.,\n][^,\n]*(,[\d.e-]*){8}')

    def images(self, content: Content, reading: Reading) -> list[ListedImage]:
        file = content.side_file
        if not (items := _of_json(file) or _of_csv(file, self.pool.listing)):
            raise Broken("it is not an import file of Vertex AI")
        has_splits = any(item.use.lower() not in _UNASSIGNED for item in items)
        boxes: dict[tuple[str, str | None], list[Sequence[Any]]] = {}
        for item in items:
            boxes.setdefault((clean(item.uri), _split(item, file) if has_splits else None), []).extend(
                item.boxes
            )
        return [ListedImage(uri, shapes, split) for (uri, split), shapes in boxes.items()]

    def object_of(self, shape: Any, reading: Reading) -> Object:
        values = [model.number(each, "corner") for each in shape[1:]]
        return Object(
            model.class_name(shape[0] or None), model.bounds([*zip(values[::2], values[1::2], strict=False)])
        )


def _split(item: _Item, file: SideFile) -> str:
    if split := split_names.TRAIN if item.use.lower() in _UNASSIGNED else split_names.well_known(item.use):
        return split
    raise DataError(
        f"{file.name}, line {item.line}, has the use {item.use!r}. Give training, validation or test."
    )


def _of_json(file: SideFile) -> list[_Item]:
    values = json_values(file, '"imageGcsUri"') or []
    rows = values[0] if len(values) == 1 and isinstance(values[0], list) else values
    if not all(isinstance(row, dict) and "imageGcsUri" in row for row in rows):
        return []
    items = []
    for line, row in enumerate(rows, 1):
        one, several = row.get("classificationAnnotation"), row.get("classificationAnnotations")
        try:
            given = several or ([one] if one else None)
            labels = None if given is None else [each["displayName"] for each in given]
            boxes = [
                [each.get(key, 0) for key in _BOX_KEYS] for each in row.get("boundingBoxAnnotations") or ()
            ]
            use = str((row.get("dataItemResourceLabels") or {}).get(_ML_USE, ""))
        except (KeyError, TypeError, AttributeError):
            raise DataError(
                f"{file.name}, line {line}, is not as Vertex AI has it. "
                'Give each class as {"displayName": "cat"}.'
            ) from None
        has_boxes = not labels and bool(row.get("boundingBoxAnnotations") or row.get("maskAnnotation"))
        items.append(_Item(line, use, str(row["imageGcsUri"]), labels, several is not None, has_boxes, boxes))
    return items


def _of_csv(file: SideFile, listing: Listing) -> list[_Item]:
    if file.is_binary or "gs://" not in (text := file.decoded.text)[:10_000]:
        return []
    items = []
    with suppress(BadQuotes):  # Read as a plain table, it gets the message for that.
        for line, row in best_dialect(text, lambda cell: listing.index.find(cell, None) is not None).rows(
            text
        ):
            if not any(cells := [clean(cell) for cell in row]):
                continue
            use, uri, *rest = ["", *cells] if cells[0].startswith("gs://") else [*cells, ""]
            if not uri.startswith("gs://") or not (use.lower() in _UNASSIGNED or split_names.well_known(use)):
                return []
            if any("\n" in cell for cell in rest):  # A stray quote has swallowed the next rows.
                return []
            labels = list(filter(None, rest))
            has_boxes = (
                len(labels) >= 5
                and all(map(numbers.is_number, labels[1:]))
                and not numbers.is_number(labels[0])
            )
            items.append(_Item(line, use, uri, labels or None, False, has_boxes, [labels] * has_boxes))
        # A column of 0 and 1 for each class is no list of labels.
        repeats = any(
            item.labels and len(set(item.labels)) < len(item.labels) and not item.has_boxes for item in items
        )
        is_yes_no = all(set(item.labels or ()) <= {"0", "1"} for item in items) and any(
            len(item.labels or ()) > 1 for item in items
        )
        return [] if repeats or is_yes_no else items
    return []
