"""Pascal VOC: an XML file for each image, and the lists in ImageSets."""

import re
from xml.etree.ElementTree import Element

import msgspec

from imagerecords.dataset.features import EDGES
from imagerecords.labels.annotations import model
from imagerecords.labels.annotations.files import Broken, Content, File
from imagerecords.labels.annotations.model import Annotation, InMask, Object
from imagerecords.labels.cells import clean
from imagerecords.labels.readers.shapes.base import AnnotationReader, Reading, required
from imagerecords.labels.readers.shapes.pool import Pool, sample
from imagerecords.labels.types import (
    Instances,
)
from imagerecords.options import split_names
from imagerecords.reasons import Reason

_ROOT = re.compile(r"<annotation[\s>/]")
_NO_BOX = Element("bndbox")


class Voc(AnnotationReader):
    format, tool = "voc", "Pascal VOC"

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
    return Object(name, box, difficult=model.is_set(element.findtext("difficult")))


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
