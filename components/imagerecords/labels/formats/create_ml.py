"""Create ML's JSON, whose boxes go by their centre."""

import re
from collections.abc import Iterator
from typing import Any

import msgspec

from imagerecords.labels.files import Content, File
from imagerecords.labels.formats.base import Format, Item
from imagerecords.labels.shapes import model
from imagerecords.labels.shapes.model import Object


class _Shape(msgspec.Struct):
    coordinates: dict[str, Any]
    label: Any = None


class _Image(msgspec.Struct):
    """Apple's own documents spell both keys in two ways."""

    image: str = ""
    imagefilename: str = ""
    annotations: list[Any] | None = None
    annotation: list[Any] | None = None


class CreateMl(Format):
    name, tool = "create-ml", "Create ML"
    mark = re.compile(r'"annotations?"\s*:\s*\[\s*\{[^{}]*"coordinates"\s*:\s*\{')

    def claim(self) -> list[File]:
        # labelImg writes a file for each image.
        files = self.files.candidates(*self.suffixes) if super().claim() else []
        return [file for file in files if re.search(r'"image(filename)?"\s*:', self.files.head(file))]

    def parse(self, content: Content) -> Iterator[Item]:
        for each in content.json(list[_Image]):
            item = self.listed(content.file, each.image or each.imagefilename)
            yield self.with_shapes(item, each.annotations or each.annotation or (), _object)


def _object(shape: Any) -> Object:
    given = msgspec.convert(shape, _Shape)
    values = [given.coordinates.get(key) for key in ("x", "y", "width", "height")]
    return Object(model.class_name(given.label), model.box_from(values, "center_xywh"))
