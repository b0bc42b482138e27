"""Pascal VOC: an XML file for each image, and the lists in ImageSets."""

import json
import posixpath
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from xml.etree.ElementTree import Element, SubElement, indent, tostring

import msgspec

from imagerecords.dataset.features import EDGES
from imagerecords.labels.annotations import model
from imagerecords.labels.annotations.files import Broken, Content, File
from imagerecords.labels.annotations.model import Annotation, InMask, Object
from imagerecords.labels.cells import clean
from imagerecords.labels.formats.pool import Pool, sample
from imagerecords.labels.formats.shapes import AnnotationReader, ExportedImage, Reading, required
from imagerecords.labels.types import (
    Instances,
)
from imagerecords.options import split_names
from imagerecords.reasons import Reason

_ROOT = re.compile(r"<annotation[\s>/]")
_CLASSES = "ImageSets/classes.json"  # VOC itself gives its classes no order.
_NO_BOX = Element("bndbox")


class Voc(AnnotationReader):
    format, tool, lists_every_image = "voc", "Pascal VOC", True

    @classmethod
    def claim(cls, pool: Pool) -> list[File]:
        files = pool.candidates(".xml")
        return files if any(_ROOT.search(file.head()) for file in sample(files)) else []

    def collect(self, reading: Reading) -> None:
        masks = self._object_masks()
        for content in reading.each(self.claimed):
            file = content.file
            try:
                root = content.xml()
            except Broken as problem:
                pairing = self.finder.of_file(file)
                if not pairing.images:
                    reading.broken(file.name, problem)
                elif (image := reading.match_image(pairing, file.name, file.stem)) is not None:
                    reading.reject(image, file.name, problem)
                continue
            if root.tag != "annotation":
                del reading.used[file.name]
                continue
            stated = clean(root.findtext("filename") or "")
            pairing = self.finder.of_file(file, stated)
            if (image := reading.match_image(pairing, file.name, stated or file.stem)) is not None:
                reading.add(image, _annotation(root, content, masks.get(image), reading), file.name)
        read_image_sets(reading, "Segmentation" if masks else "Main")
        for content in reading.each(self.pool.helpers(lambda file: file.path == _CLASSES)):
            with suppress(Broken):
                reading.classes |= dict.fromkeys(map(clean, content.json(list[str])))

    def _object_masks(self) -> dict[int, File]:
        """Returns the files in which the nth object of each image has the value n, if masks are wanted."""
        listing = self.pool.listing
        if not isinstance(listing.asked, Instances):
            return {}
        entries = (e for e in listing.inventory.others if e.verdict and e.verdict.reason is Reason.ANNOTATION)
        files = [
            File.of(listing.source, e) for e in entries if "/segmentationobject/" in f"/{e.path}".lower()
        ]
        return {image: file for file in files for image in self.finder.of_mask(file).images}


def _annotation(root: Element, content: Content, mask: File | None, reading: Reading) -> Annotation:
    objects = []
    for number, element in enumerate(root.findall("object"), 1):
        try:
            found = _object(element)
            objects.append(msgspec.structs.replace(found, regions=[InMask(number)]) if mask else found)
        except Broken as problem:
            reading.broken(f"{content.file.name}:{content.line_of(element, root)}", problem)
        if parts := len(element.findall("part")):
            reading.not_stored["part"] += parts
    size = model.stated_size(root.findtext("size/height"), root.findtext("size/width"))
    return Annotation(objects, size, mask=mask)


def _object(element: Element) -> Object:
    name = model.class_name(element.findtext("name"))
    edges = next(iter(element.findall("bndbox")), _NO_BOX)
    left, top, right, bottom = (model.number(edges.findtext(edge), edge) for edge in EDGES)
    box = model.in_order((left, top, right, bottom))
    found = Object(name, box, difficult=model.is_set(element.findtext("difficult")))
    return model.turned(found, element.findtext("attributes/attribute[name='rotation']/value"))


def read_image_sets(reading: Reading, kind: str) -> None:
    """Takes the splits from the lists in ImageSets/KIND. Without a train list, `trainval` is used."""
    pool = reading.pool
    lists = pool.helpers(lambda file: re.search(rf"(?i)(^|/)ImageSets/({kind}/)?[^/]+\.txt$", file.path))
    files = [file for file in lists if split_names.well_known(file.stem)]
    if not any(split_names.well_known(file.stem) != split_names.TEST for file in files):
        files += [file for file in lists if file.stem == "trainval"]
    reading.used |= dict.fromkeys(file.name for file in lists)
    for content in reading.each(files):
        with required(content):
            names = [clean(line) for _, line in content.lines()]
        pairings = (pool.finder.named(name, content.file) for name in names)
        split = split_names.well_known(content.file.stem) or split_names.TRAIN
        reading.join_split(split, (each.images[0] for each in pairings if len(each.images) == 1))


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
