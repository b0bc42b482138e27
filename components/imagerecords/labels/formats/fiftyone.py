"""FiftyOne's export for classification or detection: labels.json beside a folder called data."""

import json
import re
from collections.abc import Mapping
from dataclasses import replace
from decimal import Decimal
from typing import Any

import msgspec

from imagerecords.errors import DataError
from imagerecords.labels import numbers
from imagerecords.labels.annotations import model
from imagerecords.labels.annotations.files import Content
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
from imagerecords.labels.vocabulary import distinct_names


class FiftyOne(ToolExport):
    format, tool, usual_name = "fiftyone", "FiftyOne", "labels.json"
    shape = 'an object with "classes", and with "labels" that maps each image to its class'

    @classmethod
    def recognise(cls, file: SideFile, listing: Listing) -> ParsedExport | None:
        if listing.options.labels.label_column not in ((), ("label",)):
            return None
        found, *more = json_values(file, '"labels"') or [None]
        if more or not isinstance(found, dict) or found.keys() - {"classes", "labels", "info"}:
            return None
        targets, classes = found.get("labels"), found.get("classes") or []
        if not isinstance(targets, dict) or not targets or not isinstance(classes, list):
            return None
        if any(
            isinstance(each, Mapping) and "bounding_box" in each
            for t in targets.values()
            for each in _listed(t)
        ):
            if listing.options.labels.labels and listing.wants_labels:
                raise boxes_are_not_read(file, cls.tool, "a FiftyOneImageClassificationDataset")
            return None
        names = [clean(str(name)) for name in classes]
        # Numbers were read as text, so only a second look tells an id from a class that is named "1".
        values = [
            _value(each)
            for target in json.loads(file.decoded.text)["labels"].values()
            for each in _listed(target)
        ]
        has_ids = bool(names) and any(
            numbers.is_number(str(value)) and not (isinstance(value, str) and value in names)
            for value in values
        )
        by_id = {Decimal(place): name for place, name in enumerate(names)}

        def name(key: str, target: Any) -> Any:
            value = _value(target)
            if has_ids and numbers.comparable(str(value)) not in by_id:
                raise DataError(
                    f"{file.name} gives {key!r} the class {value!r}, but its classes are numbered from 0 to "
                    f"{len(names) - 1}. Export it again, with every class in `classes`."
                )
            return by_id[Decimal(value)] if has_ids else value

        labels = (
            None
            if target is None
            else [name(key, each) for each in _listed(target) if _value(each) is not None]
            for key, target in targets.items()
        )
        columns: dict[str, list[Cell]] = {
            "image": [*map(clean, targets)],
            "label": [label_cell(each, listing) for each in labels],
        }
        table = replace(table_of(file, columns, "image"), folder=f"{file.folder}/data")
        return ParsedExport(
            table=table, classes=names, has_lists=any(isinstance(each, list) for each in targets.values())
        )


class _Detections(msgspec.Struct):
    labels: dict[str, list[dict[str, Any]] | None]
    classes: list[str] | None = None


class FiftyOneBoxes(ImageList):
    format, tool, image_folders, in_fractions = "fiftyone", "FiftyOne", ("data",), True
    mark = re.compile(r'"labels"\s*:\s*\{.*"bounding_box"', re.DOTALL)

    def images(self, content: Content, reading: Reading) -> list[ListedImage]:
        found: _Detections = content.json(_Detections)
        self._names = distinct_names(dict(enumerate(map(clean, found.classes or ()))))
        reading.classes |= dict.fromkeys(self._names.values())
        return [ListedImage(clean(name), each) for name, each in found.labels.items() if each is not None]

    def object_of(self, shape: Any, reading: Reading) -> Object:
        label = shape.get("label")
        name = self._names.get(label) if isinstance(label, int) and self._names else label
        return Object(model.class_name(name), model.box_from(shape.get("bounding_box"), "xywh"))


def _listed(target: Any) -> list[Any]:
    return target if isinstance(target, list) else [target]


def _value(target: Any) -> Any:
    """Returns the class of a target, which is an object if the export has confidences or attributes."""
    return target.get("label") if isinstance(target, Mapping) else target
