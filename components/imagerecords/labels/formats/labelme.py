"""LabelMe: a JSON file for each image, which may hold a copy of it."""

import base64
import math
import re
from collections.abc import Iterator
from contextlib import suppress
from functools import cached_property
from typing import Any

import msgspec

from imagerecords import limits
from imagerecords.images import masks
from imagerecords.labels.cells import clean
from imagerecords.labels.files import Broken, Content, File, sample
from imagerecords.labels.formats.base import Format, Item
from imagerecords.labels.index import Match
from imagerecords.labels.shapes import model, regions
from imagerecords.labels.shapes.model import IGNORED_CLASS, Object
from imagerecords.reasons import Rejection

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


class LabelMe(Format):
    name, tool, reads_classes, has_file_per_image = "labelme", "LabelMe", True, True
    mark = re.compile(r'"shapes"\s*:\s*\[|"imageData"\s*:')

    def has_classes(self) -> bool:
        return any(_ticked(given) for _, given in self._sound(sample(self.claimed)))

    def has_shapes(self) -> bool:
        return not self.has_classes() or any(given.shapes for _, given in self._sound(self.claimed))

    def embedded_images(self) -> list[File]:
        index, found = self.listing.index, []
        alone = [f for f in self.claimed if f.source is self.listing.source and not index.of_file(f)]
        for file, given in self._sound(alone):
            stated = clean(given.image_path or "")
            is_there = index.of_file(file, stated) or self.listing.left_out.of_file(file, stated)
            found += [file] if len(given.image_data) > len("null") and not is_there else []
        return found

    def find(self, item: Item) -> Match | None:
        if item.file.path in self._own:  # A file that holds its image is among the images.
            return self.listing.index.find(item.file.base_name, item.file.folder)
        return super().find(item)

    @cached_property
    def _own(self) -> set[str]:
        return {path for path in self.listing.paths if path.lower().endswith(".json")}

    def parse(self, content: Content) -> Iterator[Item]:
        given: _File = content.json(_File)
        if given.shapes is None:
            return
        item = Item(content.file, clean(given.image_path or ""))
        if self.listing.wants_shapes:
            size = model.stated_size(given.image_height, given.image_width)
            yield self.with_shapes(
                item, given.shapes, _object, size=size, group_of=lambda s: s.get("group_id")
            )
        else:
            yield item._replace(classes=_ticked(given) or None)

    def _sound(self, files: list[File]) -> Iterator[tuple[File, _File]]:
        for content in self.files.contents(files):
            with suppress(Broken):
                yield content.file, content.json(_File)


def _ticked(given: _File) -> list[str]:
    flags = given.flags if given.shapes is not None and isinstance(given.flags, dict) else {}
    return [name for name, each in flags.items() if each is True and name != IGNORED_CLASS]


def _object(given: Any) -> Object | str:
    shape = msgspec.convert(given, _Shape)
    if shape.shape_type in _NOT_STORED:
        return _NOT_STORED[shape.shape_type]
    name, kind = model.class_name(shape.label), shape.shape_type or "polygon"
    points = model.points(shape.points)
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
    return regions.from_pixels(name, mask.map(lambda v: v.number != 0), (round(box[1]), round(box[0])))
