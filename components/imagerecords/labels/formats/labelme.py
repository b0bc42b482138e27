"""LabelMe: a JSON file for each image, which may hold a copy of it."""

import base64
import math
import re
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

import msgspec
import numpy as np

from imagerecords import limits
from imagerecords.images import masks
from imagerecords.labels.annotations import model, regions
from imagerecords.labels.annotations.files import Broken, Content, File
from imagerecords.labels.annotations.model import IGNORED_CLASS, Annotation, Object
from imagerecords.labels.annotations.pairing import Pairing
from imagerecords.labels.cells import clean
from imagerecords.labels.formats.pool import Pool, sample
from imagerecords.labels.formats.shapes import AnnotationReader, Reading
from imagerecords.reasons import Rejection

_KEYS = re.compile(r'"shapes"\s*:\s*\[|"imageData"\s*:')
_NOT_STORED = {"line": "line", "linestrip": "line", "point": "point", "points": "point"}


class _Shape(msgspec.Struct):
    points: list[tuple[Any, Any]]
    label: Any = None
    shape_type: str | None = None
    group_id: int | str | None = None
    mask: str | None = None


class _File(msgspec.Struct, rename="camel"):
    shapes: list[Any] | None = None
    flags: Any = None
    image_path: str | None = None
    image_data: msgspec.Raw = msgspec.Raw(b"null")
    image_height: Any = None
    image_width: Any = None


class LabelMe(AnnotationReader):
    format, tool, lists_every_image = "labelme", "LabelMe", True

    @classmethod
    def claim(cls, pool: Pool) -> list[File]:
        files = pool.candidates(".json")
        return files if any(_KEYS.search(file.head()) for file in sample(files)) else []

    def also_labels_images(self) -> bool:
        return any(flags_in(content) for content in self.pool.contents(sample(self.claimed)))

    def embedded_images(self) -> Sequence[File]:
        source, found = self.pool.listing.source, []
        lone = [
            file for file in self.claimed if file.source is source and not self.finder.of_file(file).images
        ]
        for content in self.pool.contents(lone):
            with suppress(Broken):
                given: _File = content.json(_File)
                stated = clean(given.image_path or "")
                is_there = self.finder.of_file(content.file, stated).images or self.pool.is_left_out(stated)
                if len(given.image_data) > len("null") and not is_there:
                    found.append(content.file)
        return found

    def collect(self, reading: Reading) -> None:
        own = {path: image for image, path in enumerate(self.finder.paths) if path.lower().endswith(".json")}
        for content in reading.each(self.claimed):
            file = content.file
            try:
                given: _File = content.json(_File)
            except Broken as problem:
                if (pairing := self.finder.of_file(file)).images:
                    if (image := reading.match_image(pairing, file.name, file.stem)) is not None:
                        reading.reject(image, file.name, problem)
                elif _KEYS.search(file.head()):
                    reading.broken(file.name, problem)
                continue
            if given.shapes is None:
                del reading.used[file.name]
                continue
            stated = clean(given.image_path or "")
            pairing = (
                Pairing([own[file.path]], (9,)) if file.path in own else self.finder.of_file(file, stated)
            )
            if (image := reading.match_image(pairing, file.name, stated or file.stem)) is not None:
                size = model.stated_size(given.image_height, given.image_width)
                reading.add(image, Annotation(_objects(given.shapes, file, reading), size), file.name)


def flags_in(content: Content) -> dict[str, bool]:
    """Returns the classes of the whole image, each with whether it is ticked. It is empty if none is."""
    with suppress(Broken):
        given: _File = content.json(_File)
        if given.shapes is not None and isinstance(given.flags, dict):
            flags = {clean(name): each is True for name, each in given.flags.items() if name != IGNORED_CLASS}
            return flags if any(flags.values()) else {}
    return {}


def _objects(shapes: list[Any], file: File, reading: Reading) -> list[Object]:
    """Returns the objects. Shapes with one label and one group make one."""
    groups: dict[object, list[Object]] = {}
    for number, given in enumerate(shapes, 1):
        try:
            shape = msgspec.convert(given, _Shape)
            if shape.shape_type in _NOT_STORED:
                reading.not_stored[_NOT_STORED[shape.shape_type]] += 1
                continue
            found = _object(shape)
            groups.setdefault(
                number if shape.group_id is None or reading.paints_in_order else (found.name, shape.group_id),
                [],
            ).append(found)
        except (Broken, msgspec.ValidationError) as problem:
            reading.broken(f"{file.name}: shape {number}", problem)
    return list(map(model.join_parts, groups.values()))


def _object(shape: _Shape) -> Object:
    name, kind = model.class_name(shape.label), shape.shape_type or "polygon"
    points = [(model.number(x, "x"), model.number(y, "y")) for x, y in shape.points]
    if kind in ("polygon", "oriented_rectangle", "rotation"):
        return model.from_outline(name, points)
    if kind not in ("rectangle", "circle", "mask"):
        raise Broken(f"its shape_type {kind!r:.40} is not known")
    if len(points) not in (2, 4):
        raise Broken(f"its {kind} has {len(points)} points, and not 2")
    if kind == "circle":
        radius = math.dist(*points[:2])
        return model.from_outline(name, model.ellipse(points[0], (radius, radius)))
    box = model.bounds(points)
    if kind == "rectangle":
        return Object(name, box)
    try:
        mask = masks.read(base64.b64decode(shape.mask or ""), limits.MASK_PIXELS)
    except (Rejection, ValueError):
        raise Broken("its mask is no PNG in Base64") from None
    is_inside = np.array([value.number != 0 for value in mask.values])
    return regions.from_pixels(name, is_inside[mask.places], (round(box[1]), round(box[0])))
