"""CVAT's export "CVAT for images": the tags and the shapes in annotations.xml, beside a folder of images."""

import re
from dataclasses import replace
from xml.etree.ElementTree import Element, ParseError

import msgspec
import numpy as np

from imagerecords.errors import DataError
from imagerecords.labels.annotations import model, regions
from imagerecords.labels.annotations.files import Broken, Content, File
from imagerecords.labels.annotations.model import Annotation, Object
from imagerecords.labels.annotations.pairing import split_of_subset
from imagerecords.labels.cells import Cell, clean
from imagerecords.labels.formats.pool import Pool, sample
from imagerecords.labels.formats.shapes import AnnotationReader, Reading, required
from imagerecords.labels.formats.whole_images import (
    ParsedExport,
    ToolExport,
    boxes_are_not_read,
    label_cell,
    table_of,
)
from imagerecords.labels.readers.base import Listing
from imagerecords.labels.side_files import SideFile
from imagerecords.options import split_names
from imagerecords.wording import count, some

_ROOT = re.compile(r"<annotations[\s>]")
_NOT_STORED = {
    "polyline": "line",
    "points": "point",
    "cuboid": "cuboid",
    "skeleton": "skeleton",
    "tag": "tag",
}


class CvatTags(ToolExport):
    format, tool, usual_name = "cvat", "CVAT", "annotations.xml"
    shape = "XML with <annotations>, in which each <image> has its <tag>"

    @classmethod
    def recognise(cls, file: SideFile, listing: Listing) -> ParsedExport | None:
        if (root := _root(file)) is None:
            return None
        images = root.findall("image")
        shapes = sum(each.tag != "tag" for image in images for each in image) + len(root.findall("track"))
        if root.find("image/tag") is None:
            if not listing.options.labels.labels:
                return None
            if shapes and listing.wants_labels:
                raise boxes_are_not_read(file, cls.tool, "a task with tags as 'CVAT for images'")
        tags = [[tag.get("label", "") for tag in image.findall("tag")] for image in images]
        columns: dict[str, list[Cell]] = {
            "image": [_path(image, file, listing) for image in images],
            "label": [label_cell(each or None, listing) for each in tags],
        }
        for place, image in enumerate(images):
            for attribute in image.findall("tag/attribute"):
                name = clean(attribute.get("name", ""))
                name = f"attribute.{name}" if name.casefold() in ("image", "label", "split") else name
                columns.setdefault(name, [""] * len(images))[place] = clean(attribute.text or "")
        warnings = (
            [f"Only the tags of {file.name} were read, and not its {count(shapes, 'shape')}."]
            if shapes
            else []
        )
        subsets = [image.get("subset") or "default" for image in images]
        if any(map(split_names.well_known, subsets)):
            columns["split"] = list(map(split_of_subset, subsets))
        table = replace(table_of(file, columns, "image"), folder=f"{file.folder}/images")
        label, *more = listing.options.labels.label_column or ["label"]
        if more or label not in columns:
            raise DataError(
                f"--label-column takes one of the attributes in {file.name}. "
                f"It has {some([*columns][2:]) or 'none'}."
            )
        if label != "label":
            columns[label][:] = [label_cell([cell] if cell else None, listing) for cell in columns[label]]
        return ParsedExport(table=table, label=label, warnings=warnings)


def _root(file: SideFile) -> Element | None:
    if (
        file.is_binary
        or not (text := file.decoded.text.lstrip()).startswith("<")
        or "<annotations" not in text
    ):
        return None
    from defusedxml import DefusedXmlException, ElementTree

    try:
        root: Element = ElementTree.fromstring(text)
    except (ParseError, DefusedXmlException) as problem:
        raise DataError(
            f"{file.name} is not XML that can be read ({problem}). Export it from CVAT again."
        ) from None
    return root if root.tag == "annotations" else None


def _path(image: Element, file: SideFile, listing: Listing) -> str:
    """Returns the image's path. A project's export has a folder for each subset, and a task's has none."""
    name = clean(image.get("name", ""))
    in_subset = f"{clean(image.get('subset', ''))}/{name}"
    match = image.get("subset") and listing.index.find(in_subset, f"{file.folder}/images")
    return in_subset if match else name


class CvatShapes(AnnotationReader):
    format, tool, lists_every_image = "cvat", "CVAT", True

    @classmethod
    def claim(cls, pool: Pool) -> list[File]:
        files = pool.candidates(".xml")
        files = list(dict.fromkeys(sample(files) + [file for file in files if file.stem == "annotations"]))
        return [file for file in files if _ROOT.search(file.head())]

    def also_labels_images(self) -> bool:
        texts = []
        for content in self.pool.contents(self.claimed):
            with required(content):
                texts.append(content.text)
        has_shapes = any(re.search(r"<(box|polygon|ellipse|mask)\s", text) for text in texts)
        return not has_shapes or any(re.search(r"<tag\s", text) for text in texts)

    def collect(self, reading: Reading) -> None:
        for content in reading.each(self.claimed):
            with required(content):
                root = content.xml()
            if root.find("track") is not None:
                raise DataError(
                    f"{content.file.name} has the tracks of a video. Export the task as 'CVAT for images'."
                )
            for label in root.iterfind("meta//labels/label"):
                if label.findtext("type") not in _NOT_STORED and label.find("parent") is None:
                    reading.classes |= dict.fromkeys(filter(None, [clean(label.findtext("name") or "")]))
            images = root.findall("image")
            has_splits = any(split_names.well_known(each.get("subset", "")) for each in images)
            for element in images:
                name, subset = clean(element.get("name", "")), clean(element.get("subset", ""))
                pairing = self.finder.named(name, content.file, f"images/{subset}", "images")
                if (
                    image := reading.match_image(pairing, place := f"{content.file.name}: {name}", name)
                ) is not None:
                    size = model.stated_size(element.get("height"), element.get("width"))
                    reading.add(image, Annotation(_objects(element, root, content, reading), size), place)
                    if has_splits:
                        reading.join_split(split_of_subset(subset), [image])


def _objects(image: Element, root: Element, content: Content, reading: Reading) -> list[Object]:
    """Returns the objects from back to front. Outlines with one label and one group make one."""
    groups: dict[object, list[tuple[float, Object]]] = {}
    for number, shape in enumerate(image):
        if shape.tag in _NOT_STORED:
            reading.not_stored[_NOT_STORED[shape.tag]] += 1
            continue
        try:
            depth, found = model.number(shape.get("z_order", 0), "z_order"), _object(shape)
        except Broken as problem:
            reading.broken(f"{content.file.name}:{content.line_of(shape, root)}", problem)
            continue
        flags = {each.get("name", "").lower().replace("_", "") for each in shape if model.is_set(each.text)}
        found = msgspec.structs.replace(found, is_crowd="iscrowd" in flags, difficult="difficult" in flags)
        is_grouped = shape.tag != "box" and shape.get("group_id", "0") != "0" and not reading.paints_in_order
        groups.setdefault((found.name, shape.get("group_id")) if is_grouped else number, []).append(
            (depth, found)
        )
    in_order = sorted(groups.values(), key=lambda parts: parts[0][0])
    return [model.join_parts([part for _, part in parts]) for parts in in_order]


def _object(shape: Element) -> Object:
    def numbers(*names: str) -> list[float]:
        return [model.number(shape.get(name), name) for name in names]

    name, degrees = model.class_name(shape.get("label")), model.number(shape.get("rotation", 0), "rotation")
    if shape.tag == "box":
        left, top, right, bottom = numbers("xtl", "ytl", "xbr", "ybr")
        return model.turned(Object(name, model.bounds([(left, top), (right, bottom)])), degrees)
    if shape.tag == "ellipse":
        x, y, across, down = numbers("cx", "cy", "rx", "ry")
        return model.from_outline(name, model.rotate(model.ellipse((x, y), (across, down)), degrees, (x, y)))
    if shape.tag == "polygon":
        pairs = (each.partition(",") for each in shape.get("points", "").strip("; ").split(";"))
        return model.from_outline(name, [(model.number(x, "x"), model.number(y, "y")) for x, _, y in pairs])
    if shape.tag != "mask":
        raise Broken(f"<{shape.tag}> is no shape that is known")
    top, left, *size = numbers("top", "left", "height", "width")
    height, width = regions.checked_size(*size)
    # The runs go along the rows, and start with what is outside.
    runs = [int(model.number(each, "rle")) for each in shape.get("rle", "").split(",")]
    if min(runs) < 0 or sum(runs) != height * width:
        raise Broken(f"the runs of its mask do not add up to {width}×{height} pixels")
    bitmap = (np.arange(len(runs)) % 2).astype(np.uint8).repeat(runs).reshape(height, width)
    return regions.from_pixels(name, bitmap, (round(top), round(left)))
