"""CVAT's export "CVAT for images": the tags and the shapes in annotations.xml, beside a folder of images."""

import re
from collections.abc import Iterator
from xml.etree.ElementTree import Element

import numpy as np

from imagerecords.errors import DataError
from imagerecords.labels import numbers
from imagerecords.labels.cells import clean
from imagerecords.labels.files import Broken, Content
from imagerecords.labels.formats.base import Format, Item, split_of_subset
from imagerecords.labels.index import Match
from imagerecords.labels.shapes import model, regions
from imagerecords.labels.shapes.model import Object
from imagerecords.options import split_names
from imagerecords.wording import some

_NOT_STORED = {"polyline": "line", "points": "point"} | {tag: tag for tag in ("cuboid", "skeleton", "tag")}


class Cvat(Format):
    name, tool, suffixes, reads_classes = "cvat", "CVAT", (".xml",), True
    mark = re.compile(r"<annotations[\s>]")

    def has_shapes(self) -> bool:
        return self.holds(r"<(box|polygon|ellipse|mask|track)\s")

    def has_classes(self) -> bool:
        return self.holds(r"<tag\s")

    def names_its_folders(self) -> bool:
        return self.claimed[0].stem == "annotations" and self.has_classes()

    def find(self, item: Item) -> Match | None:
        """A project's export has a folder for each subset, and a task's has none."""
        subset = item.columns["subset"][0] if item.columns else ""
        return self.listing.index.named(item.image, item.file, f"images/{subset}", "images")

    def parse(self, content: Content) -> Iterator[Item]:
        root, wants_shapes = content.xml, self.listing.wants_shapes
        if wants_shapes and root.find("track") is not None:
            raise DataError(
                f"{content.name} has the tracks of a video. Export the task as 'CVAT for images'."
            )
        for label in root.iterfind("meta//labels/label") if wants_shapes else ():
            if label.findtext("type") not in _NOT_STORED and label.find("parent") is None:
                self.classes |= dict.fromkeys(filter(None, [clean(label.findtext("name") or "")]))
        images = root.findall("image")
        has_splits = any(split_names.well_known(each.get("subset", "")) for each in images)
        attribute, *more = (not wants_shapes and self.options.label_column) or ["label"]
        attributes = sorted({clean(each.get("name", "")) for each in root.iterfind("image/tag/attribute")})
        if more or attribute not in ("label", *attributes):
            raise DataError(
                f"--label-column takes one of the attributes in {content.name}. It has "
                f"{some(attributes) or 'none'}."
            )
        for image in images:
            subset = clean(image.get("subset", ""))
            columns = {_heading(each): [clean(each.text or "")] for each in image.iterfind("tag/attribute")}
            item = self.listed(content.file, image.get("name", ""), columns=columns | {"subset": [subset]})
            item = item._replace(split=split_of_subset(subset) if has_splits else None)
            if not wants_shapes:
                tags = [tag.get("label", "") for tag in image.findall("tag")]
                values = [each for each in columns.get(attribute, ()) if each]
                yield item._replace(classes=(tags if attribute == "label" else values) or None)
                continue
            yield self.with_shapes(
                item,
                sorted(image, key=lambda shape: numbers.to_float(shape.get("z_order", "")) or 0),
                _flagged_object,
                size=model.stated_size(image.get("height"), image.get("width")),
                place_of=content.place_of,
                group_of=lambda shape: (shape.tag != "box" and shape.get("group_id", "").lstrip("0")) or None,
            )


def _heading(attribute: Element) -> str:
    name = clean(attribute.get("name", ""))
    return f"attribute.{name}" if name.casefold() in ("subset", "label", "split") else name


def _flagged_object(shape: Element) -> Object | str:
    if shape.tag in _NOT_STORED:
        return _NOT_STORED[shape.tag]
    flags = {each.get("name", "").lower().replace("_", "") for each in shape if model.is_set(each.text)}
    found = _object(shape)
    found.is_crowd, found.difficult = "iscrowd" in flags, "difficult" in flags
    return found


def _object(shape: Element) -> Object:
    name, degrees = model.class_name(shape.get("label")), model.number(shape.get("rotation", 0), "rotation")
    if shape.tag == "box":
        left, top, right, bottom = model.numbers(shape.attrib, "xtl", "ytl", "xbr", "ybr")
        return model.turned(Object(name, model.bounds([(left, top), (right, bottom)])), degrees)
    if shape.tag == "ellipse":
        x, y, across, down = model.numbers(shape.attrib, "cx", "cy", "rx", "ry")
        return model.from_outline(name, model.rotate(model.ellipse((x, y), (across, down)), degrees, (x, y)))
    if shape.tag == "polygon":
        pairs = (each.partition(",")[::2] for each in shape.get("points", "").strip("; ").split(";"))
        return model.from_outline(name, model.points(pairs))
    if shape.tag != "mask":
        raise Broken(f"<{shape.tag}> is no shape that is known")
    top, left, *size = model.numbers(shape.attrib, "top", "left", "height", "width")
    height, width = regions.checked_size(*size)
    # The runs go along the rows, and start with what is outside.
    runs = [int(model.number(each, "rle")) for each in shape.get("rle", "").split(",")]
    if min(runs) < 0 or sum(runs) != height * width:
        raise Broken(f"the runs of its mask do not add up to {width}×{height} pixels")
    bitmap = (np.arange(len(runs)) % 2).astype(np.uint8).repeat(runs).reshape(height, width)
    return regions.from_pixels(name, bitmap, (round(top), round(left)))
