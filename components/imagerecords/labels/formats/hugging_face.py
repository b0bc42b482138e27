"""The boxes in Hugging Face's metadata.jsonl, under `objects`."""

import re
from collections.abc import Iterator
from typing import Any

from imagerecords.labels.cells import to_cell
from imagerecords.labels.files import Broken, Content
from imagerecords.labels.formats.base import Format, Item
from imagerecords.labels.shapes import model
from imagerecords.labels.shapes.model import Object
from imagerecords.labels.tables.parsing import json_values
from imagerecords.sources.parquet import objects_in


class HuggingFace(Format):
    name, tool, suffixes = "hugging-face", "Hugging Face's objects", (".jsonl",)
    mark = re.compile(r'"objects"\s*:\s*\[?\s*\{[^{}]*"bbox(es)?"')

    def parse(self, content: Content) -> Iterator[Item]:
        if not (rows := json_values(content)) or "file_name" not in rows[0]:
            raise Broken("it is not a JSON object with a file_name on each line")
        try:
            found = [objects_in(row.get("objects")) for row in rows]
        except ValueError as problem:
            raise Broken(str(problem)) from None
        boxes = (each.box for shapes in found for each in shapes)
        box_format = self.options.box_format or model.infer_box_format(boxes, content.name)

        def parse(shape: Any) -> Object:
            name = model.class_name(shape.name)
            return Object(name, model.box_from(shape.box, box_format), is_crowd=shape.is_crowd)

        for row, shapes in zip(rows, found, strict=True):
            columns = {key: [to_cell(value)] for key, value in row.items() if key != "objects"}
            item = self.listed(content.file, str(row.get("file_name")), columns=columns)
            yield self.with_shapes(item, shapes, parse, in_fractions=box_format.startswith("rel_"))
