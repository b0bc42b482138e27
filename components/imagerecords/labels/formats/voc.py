"""Pascal VOC: an XML file for each image, and the lists in ImageSets."""

import json
import posixpath
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from xml.etree.ElementTree import Element, SubElement, indent, tostring

from imagerecords.dataset.features import EDGES
from imagerecords.labels.cells import clean
from imagerecords.labels.files import Content, File, with_reason
from imagerecords.labels.formats.base import ExportedImage, Fault, Format, Item
from imagerecords.labels.shapes import model
from imagerecords.labels.shapes.model import InMask, Object
from imagerecords.labels.types import Instances
from imagerecords.options import split_names
from imagerecords.reasons import Reason

_CLASSES = "ImageSets/classes.json"  # VOC itself gives its classes no order.
_NO_BOX = Element("bndbox")


class Voc(Format):
    name, tool, suffixes, has_file_per_image = "voc", "Pascal VOC", (".xml",), True
    mark = re.compile(r"<annotation[\s>/]")

    def items(self) -> Iterator[Item | Fault]:
        self._masks = self._object_masks() if isinstance(self.listing.asked, Instances) else {}
        yield from super().items()
        read_image_sets(self, "Segmentation" if self._masks else "Main")
        for file in self.files.helpers(lambda file: file.path == _CLASSES):
            with self.required(file) as content:
                self.classes |= dict.fromkeys(map(clean, content.json(list[str])))

    def _object_masks(self) -> dict[tuple[int, ...], File]:
        """Returns the masks in which the nth object of an image has the value n, by their image."""
        index, masks = self.listing.index, with_reason(self.listing.inventory.others, Reason.ANNOTATION)
        named = (each for each in masks if "/segmentationobject/" in f"/{each.path}".lower())
        files = (File.of(self.listing.source, each) for each in named)
        return {match.images: file for file in files if (match := index.of_mask(file))}

    def parse(self, content: Content) -> Iterator[Item]:
        if (root := content.xml).tag != "annotation":
            return
        item = Item(content.file, clean(root.findtext("filename") or ""))
        mask = self._masks.get(match.images) if self._masks and (match := self.find(item)) else None
        self.not_stored += Counter(part=len(root.findall("object/part")))
        numbers = {element: number for number, element in enumerate(root.findall("object"), 1)}

        def parse(element: Element) -> Object:
            found = _object(element)
            found.regions = [InMask(numbers[element])] if mask else found.regions
            return found

        size = model.stated_size(root.findtext("size/height"), root.findtext("size/width"))
        yield self.with_shapes(item, numbers, parse, size=size, mask=mask, place_of=content.place_of)

    @staticmethod
    def write(images: Sequence[ExportedImage], class_names: Sequence[str]) -> Iterator[tuple[str, str]]:
        """Yields the path and the text of each image's file, and of each split's list."""
        lists: dict[str, list[str]] = {}
        for image in images:
            stem = posixpath.splitext(posixpath.basename(image.path))[0]
            if image.split:
                lists.setdefault("val" if image.split == split_names.EVAL else image.split, []).append(stem)
            if image.objects is not None:
                yield f"Annotations/{stem}.xml", _as_xml(image)
        for split, stems in lists.items():
            yield f"ImageSets/Main/{split}.txt", "".join(f"{stem}\n" for stem in stems)
        yield _CLASSES, json.dumps(list(class_names), ensure_ascii=False)


def _object(element: Element) -> Object:
    name = model.class_name(element.findtext("name"))
    edges = next(iter(element.findall("bndbox")), _NO_BOX)
    box = model.box_from([model.number(edges.findtext(edge), edge) for edge in EDGES], "xyxy")
    found = Object(name, box, difficult=model.is_set(element.findtext("difficult")))
    return model.turned(found, element.findtext("attributes/attribute[name='rotation']/value"))


def read_image_sets(format: Format, kind: str) -> None:
    """Takes the splits from the lists in ImageSets/KIND. Without a train list, `trainval` is used."""
    pattern = re.compile(rf"(?i)(^|/)ImageSets/({kind}/)?[^/]+\.txt$")
    lists = format.files.helpers(lambda file: pattern.search(file.path))
    files = [file for file in lists if split_names.well_known(file.stem)]
    if not any(split_names.well_known(file.stem) != split_names.TEST for file in files):
        files += [file for file in lists if file.stem == "trainval"]
    format.used.update(file.name for file in lists)
    for file in files:
        format.read_split_list(file, split_names.well_known(file.stem) or split_names.TRAIN)


def _as_xml(image: ExportedImage) -> str:
    def add(parent: Element, **texts: object) -> Element:
        for tag, text in texts.items():
            SubElement(parent, tag).text = str(text)
        return parent

    root = add(Element("annotation"), filename=posixpath.basename(image.path))
    add(SubElement(root, "size"), width=image.size[1], height=image.size[0], depth=3)
    for each in image.objects or ():
        element = add(SubElement(root, "object"), name=each.name, difficult=int(each.difficult))
        edges = (f"{value:.3f}".rstrip("0").rstrip(".") for value in each.box)
        add(SubElement(element, "bndbox"), **dict(zip(EDGES, edges, strict=True)))
    indent(root)
    return tostring(root, "unicode") + "\n"
