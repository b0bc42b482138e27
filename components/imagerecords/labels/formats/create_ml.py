"""Create ML's JSON, whose boxes go by their centre."""

import re
from typing import Any

import msgspec

from imagerecords.labels.annotations import model
from imagerecords.labels.annotations.files import Content, File
from imagerecords.labels.annotations.model import Object
from imagerecords.labels.cells import clean
from imagerecords.labels.formats.pool import Pool
from imagerecords.labels.formats.shapes import ImageList, ListedImage, Reading


class _Shape(msgspec.Struct):
    coordinates: dict[str, Any]
    label: Any = None


class _Image(msgspec.Struct):
    """Apple's own documents spell both keys in two ways."""

    image: str = ""
    imagefilename: str = ""
    annotations: list[Any] | None = None
    annotation: list[Any] | None = None


class CreateMl(ImageList):
    format, tool = "create-ml", "Create ML"
    mark = re.compile(r'"annotations?"\s*:\s*\[\s*\{[^{}]*"coordinates"\s*:\s*\{')

    @classmethod
    def claim(cls, pool: Pool) -> list[File]:
        # labelImg writes a file for each image.
        files = pool.candidates(*cls.suffixes) if super().claim(pool) else []
        return [file for file in files if re.search(r'"image(filename)?"\s*:', file.head())]

    def images(self, content: Content, reading: Reading) -> list[ListedImage]:
        return [
            ListedImage(clean(each.image or each.imagefilename), each.annotations or each.annotation or ())
            for each in content.json(list[_Image])
        ]

    def object_of(self, shape: Any, reading: Reading) -> Object:
        given = msgspec.convert(shape, _Shape)
        values = [given.coordinates.get(key) for key in ("x", "y", "width", "height")]
        return Object(model.class_name(given.label), model.box_from(values, "center_xywh"))
