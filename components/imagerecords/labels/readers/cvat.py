"""The tags in CVAT's export "CVAT for images": annotations.xml beside a folder called images."""

from dataclasses import replace
from xml.etree.ElementTree import Element, ParseError

from imagerecords.errors import DataError
from imagerecords.labels.annotations.pairing import split_of_subset
from imagerecords.labels.cells import Cell, clean
from imagerecords.labels.readers.base import Listing
from imagerecords.labels.readers.export import (
    ParsedExport,
    ToolExport,
    boxes_are_not_read,
    label_cell,
    table_of,
)
from imagerecords.labels.side_files import SideFile
from imagerecords.options import split_names
from imagerecords.wording import count, some


class Cvat(ToolExport):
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
