"""The boxes in Hugging Face's metadata.jsonl, under `objects`."""

import re
from typing import Any

from imagerecords.labels.annotations import model
from imagerecords.labels.annotations.files import Broken, Content
from imagerecords.labels.annotations.model import Object
from imagerecords.labels.cells import clean
from imagerecords.labels.formats.shapes import ImageList, ListedImage, Reading
from imagerecords.labels.formats.whole_images import json_values
from imagerecords.sources.parquet import objects_in


class HuggingFaceObjects(ImageList):
    format, tool, suffixes = "hugging-face", "Hugging Face's objects", (".jsonl",)
    mark = re.compile(r'"objects"\s*:\s*\[?\s*\{[^{}]*"bbox(es)?"')

    def images(self, content: Content, reading: Reading) -> list[ListedImage]:
        rows = json_values(content.side_file, '"file_name"')
        if not rows or not all(isinstance(row, dict) for row in rows):
            raise Broken("it is not a JSON object with a file_name on each line")
        try:
            found = [
                ListedImage(clean(str(row.get("file_name"))), objects_in(row.get("objects"))) for row in rows
            ]
        except ValueError as problem:
            raise Broken(str(problem)) from None
        boxes = (each.box for image in found for each in image.shapes)
        asked = self.pool.listing.options.labels.box_format
        self._box_format = asked or model.infer_box_format(boxes, content.file.name)
        self.in_fractions = self._box_format.startswith("rel_")
        return found

    def object_of(self, shape: Any, reading: Reading) -> Object:
        box = model.box_from(shape.box, self._box_format)
        return Object(model.class_name(shape.name), box, is_crowd=shape.is_crowd)
