"""The VGG Image Annotator's JSON: its export of annotations, and its project file."""

import math
import re
from collections.abc import Iterator
from functools import partial
from typing import Any

import msgspec

from imagerecords.errors import DataError
from imagerecords.labels.files import Broken, Content
from imagerecords.labels.formats.base import Format, Item
from imagerecords.labels.shapes import model
from imagerecords.labels.shapes.model import Object
from imagerecords.labels.tables.table import LABEL_HEADING
from imagerecords.wording import some

_NOT_STORED = {"point": "point", "polyline": "line"}


class _Region(msgspec.Struct):
    shape_attributes: dict[str, Any]
    region_attributes: dict[str, Any] = {}


class _Image(msgspec.Struct):
    filename: str
    regions: list[_Region | None] | dict[str, _Region | None] | None = None
    """The first version has them by number."""

    @property
    def shapes(self) -> list[_Region]:
        listed = self.regions.values() if isinstance(self.regions, dict) else self.regions or ()
        return list(filter(None, listed))


class _Project(msgspec.Struct):
    images: dict[str, _Image] = msgspec.field(name="_via_img_metadata")


class Via(Format):
    name, tool = "via", "VIA"
    mark = re.compile(r'"(_via_settings|_via_img_metadata|shape_attributes|file_attributes)"')

    def parse(self, content: Content) -> Iterator[Item]:
        is_project = '"_via_img_metadata"' in content.text
        listed = content.json(_Project).images if is_project else content.json(dict[str, _Image])
        shapes = (each for image in listed.values() for each in image.shapes)
        keys = sorted({key for each in shapes for key in each.region_attributes})
        asked = self.options.label_column
        named = [key for key in keys if LABEL_HEADING.fullmatch(key)]
        fitting = [key for key in keys if key in asked] if asked else named or keys
        if len(fitting) != 1 and (keys or asked):
            raise DataError(
                f"Cannot tell which attribute in {content.file.name} is the class. Give --label-column one "
                f"of {some(keys, 15) or 'none'}."
            )
        parse = partial(_object, next(iter(fitting), None))
        for each in listed.values():
            yield self.with_shapes(self.listed(content.file, each.filename), each.shapes, parse)


def _object(class_key: str | None, shape: _Region) -> Object | str:
    given = shape.shape_attributes
    label = shape.region_attributes.get(class_key) if class_key else "object"
    if isinstance(label, dict) and len(ticked := [key for key in label if label[key]]) == 1:
        label = ticked[0]
    if (kind := str(given.get("name"))) in _NOT_STORED:
        return _NOT_STORED[kind]
    name = model.class_name(label)
    if kind == "rect":
        return Object(name, model.box_from(model.numbers(given, "x", "y", "width", "height"), "xywh"))
    if kind == "polygon":
        across, down = (msgspec.convert(given.get(f"all_points_{axis}"), list[float]) for axis in "xy")
        return model.from_outline(name, model.points(zip(across, down, strict=False)))
    if kind not in ("circle", "ellipse"):
        raise Broken(f"its shape {kind!r:.40} is not known")
    x, y, wide, high = model.numbers(given, "cx", "cy", *(("r", "r") if kind == "circle" else ("rx", "ry")))
    degrees = math.degrees(model.number(given.get("theta", 0), "theta"))
    return model.from_outline(name, model.rotate(model.ellipse((x, y), (wide, high)), degrees, (x, y)))
