"""COCO's JSON: boxes, polygons and both kinds of run-length encoding."""

import json
import math
import posixpath
import re
from array import array
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import filterfalse
from typing import Any

import msgspec

from imagerecords.errors import DataError
from imagerecords.images.geometry import Box
from imagerecords.labels.cells import clean, to_cell
from imagerecords.labels.files import HEAD_BYTES, Broken, Content, File, sample
from imagerecords.labels.formats.base import ExportedImage, Fault, Format, Item, split_of_file
from imagerecords.labels.index import Match
from imagerecords.labels.shapes import model, regions
from imagerecords.labels.shapes.model import Object, Polygon, Region, Runs
from imagerecords.labels.types import Instances, Segmentation
from imagerecords.labels.vocabulary import distinct_names
from imagerecords.wording import some

_LISTS = re.compile(r'"(images|annotations|categories)"\s*:\s*\[')
_KEYS = re.compile(r'"(file_name|image_id|supercategory|coco_url)"|"categories"')
_BOX_MODES = {"0": "xyxy", "1": "xywh"}  # These are Detectron2's.
_PATIENTS = ("patient_id", "subject_id")
_SAMPLED, _FEWEST_BRUSHES = 50, 3
_NONE = msgspec.Raw(b"null")

_Id = int | float | str | None


class _CocoImage(msgspec.Struct, gc=False):
    id: _Id = None
    file_name: Any = None
    coco_url: Any = None
    height: Any = None
    width: Any = None
    patient_id: Any = None
    subject_id: Any = None


class _Category(msgspec.Struct):
    id: _Id = None
    name: Any = None
    supercategory: Any = None


class _Annotation(msgspec.Struct, gc=False):
    id: Any = None
    image_id: _Id = None
    category_id: _Id = None
    bbox: Any = None
    area: Any = None
    iscrowd: Any = 0
    attributes: Any = None
    bbox_mode: Any = None
    num_keypoints: Any = None
    keypoints: msgspec.Raw = _NONE
    segmentation: msgspec.Raw = _NONE  # It is most of the file, and is parsed only if it is needed.


class _CocoFile(msgspec.Struct):
    images: list[_CocoImage] = []
    categories: list[_Category] = []
    annotations: list[_Annotation] | None = None


class _Encoded(msgspec.Struct):
    size: tuple[int, int]
    counts: str | list[int]


_SEGMENTATION = msgspec.json.Decoder(list[list[float] | float] | _Encoded | None, strict=False)


class Coco(Format):
    name, tool = "coco", "COCO"

    def claim(self) -> list[File]:
        def is_coco(file: File) -> bool:
            head = self.files.head(file).lstrip()
            if file.entry.size < HEAD_BYTES and not re.search('"(images|annotations)"', head):
                return False  # Label Studio puts bare categories beside its YOLO files.
            return head.startswith("{") and bool(_LISTS.search(head) and _KEYS.search(head))

        files = self.files.candidates(".json")
        files = list(filter(is_coco, files)) if any(map(is_coco, sample(files))) else []
        # COCO itself has captions and keypoints for the same images, beside its instances.
        instances = [file for file in files if file.stem.startswith("instances")]
        others = ("captions_", "person_keypoints_", "panoptic_", "stuff_", "image_info_")
        files = [file for file in files if not (instances and file.stem.startswith(others))]
        # The file of train comes first, so that it gives the order of the classes.
        return sorted(files, key=lambda file: split_of_file(file) != "train")

    def items(self) -> Iterator[Item | Fault]:
        self._elsewhere, self._shapeless = list[str](), list[str]()
        yield from super().items()
        if len(self._shapeless) == len(self.claimed):
            raise DataError(
                f"{some(self._shapeless)} has no boxes, polygons or run-length masks, which are all that is "
                "read of COCO's files. Give the file of instances with --labels."
            )
        if len(self._elsewhere) + len(self._shapeless) == len(self.claimed):
            raise DataError(
                f"None of the images that {some(self._elsewhere)} lists is in {self.listing.source}. Give "
                "as IMAGES the folder that holds them."
            )
        self.warnings += (f"{n} was passed over, as none of its images is here." for n in self._elsewhere)
        self.warnings += (f"{n} was passed over, as it has no boxes." for n in self._shapeless)

    def find(self, item: Item) -> Match | None:
        folder = re.sub(r"^(instances?|annotations?)[_-]", "", item.file.stem)
        return self.listing.index.named(item.image, item.file, folder)

    def check_conflict(self, first: Item, second: Item) -> None:
        if first.file != second.file and not self.files.given:
            raise DataError(
                f"Several files annotate the same images: {first.where} and {second.where} disagree. "
                "Give those that are wanted with --labels."
            )

    def parse(self, content: Content) -> Iterator[Item | Fault]:
        file, coco = content.file, content.json(_CocoFile)
        annotations: list[_Annotation] = coco.annotations or []
        split = split_of_file(file) if file.stem.startswith("instances") else None
        names = (str(each.file_name or each.coco_url or "") for each in coco.images)
        items = [self.listed(file, name, split=split) for name in names]
        if coco.annotations is None or (annotations and not any(map(_has_shape, annotations))):
            self._shapeless.append(file.name)
            return
        if not any(self.find(item) or self.listing.left_out.named(item.image, file) for item in items):
            self._elsewhere.append(file.name)
            return
        classes, uses = _classes(coco), Counter(_key(each.id) for each in coco.images)
        self.classes |= dict.fromkeys(classes.values())
        by_image: dict[str, list[tuple[int, _Annotation]]] = {key: [] for key in uses}
        for number, each in enumerate(annotations, 1):
            if (own := by_image.get(_key(each.image_id))) is None:
                yield Fault(_place(file, number, each), f"no image has its image_id {each.image_id!r:.40}")
            else:
                own.append((number, each))
        wants_masks = isinstance(self.listing.asked, Instances | Segmentation)
        box_format, lost_parts = self.options.box_format or _box_format(annotations), list[Fault]()
        _unmark_crowds(annotations)

        def parse(shape: tuple[int, _Annotation]) -> Object:
            found, fault = _object(shape[1], classes, box_format, wants_masks)
            lost_parts.extend([Fault(_place(file, *shape), fault)] if fault else ())
            if len(shape[1].keypoints) > len(_NONE) and shape[1].num_keypoints != 0:
                self.not_stored["skeleton"] += 1
            return found

        for listed, item in zip(coco.images, items, strict=True):
            if uses[_key(listed.id)] > 1:
                yield item._replace(problem=f"another image has its id {listed.id!r:.40}")
                continue
            patients = {key: [to_cell(getattr(listed, key))] for key in _PATIENTS if getattr(listed, key)}
            yield self.with_shapes(
                item._replace(columns=patients),
                by_image[_key(listed.id)],
                parse,
                size=model.stated_size(listed.height, listed.width),
                in_fractions=box_format.startswith("rel_"),
                place_of=lambda shape: _place(file, *shape),
            )
        yield from lost_parts

    @staticmethod
    def write(images: Sequence[ExportedImage], class_names: Sequence[str]) -> Iterator[tuple[str, str]]:
        """Yields the path and the text of a file for each split."""
        ids = {name: number for number, name in enumerate(class_names, 1)}
        labelled = [each for each in images if each.objects is not None]
        for folder in dict.fromkeys(each.split or "" for each in labelled):
            listed, annotations = [], list[dict[str, Any]]()
            own = (each for each in labelled if (each.split or "") == folder)
            for number, (path, _, (height, width), objects) in enumerate(own, 1):
                name = posixpath.relpath(path, folder or ".")
                listed.append({"id": number, "file_name": name, "height": height, "width": width})
                for each in objects or ():
                    keys = {"id": len(annotations) + 1, "image_id": number, "category_id": ids[each.name]}
                    annotations.append(keys | _fields_of(each))
            categories = [{"id": number, "name": name} for name, number in ids.items()]
            content = {"categories": categories, "images": listed, "annotations": annotations}
            yield posixpath.join(folder, "annotations.json"), json.dumps(content)


def _has_shape(annotation: _Annotation) -> bool:
    return bool(annotation.bbox) or len(annotation.segmentation) > len(_NONE)


def _key(identifier: _Id) -> str:
    """Returns one key for 7, 7.0 and "7", which scripts mix."""
    return str(identifier).removesuffix(".0")


def _place(file: File, number: int, annotation: _Annotation) -> str:
    its_id = "" if annotation.id is None else f" (id {annotation.id!s:.40})"
    return f"{file.name}: annotation {number}{its_id}"


def _classes(coco: _CocoFile) -> dict[str, str]:
    """Returns the name of each id, in order. Roboflow and LabelMe add a first one that is no class."""
    used = {_key(each.category_id) for each in coco.annotations or ()}
    categories = [each for each in coco.categories if each.name not in (None, "")]
    if all(isinstance(each.id, int) for each in categories):
        categories.sort(key=lambda each: int(each.id or 0))
    parents = {str(each.supercategory) for each in categories}

    def is_dummy(category: _Category) -> bool:
        is_parent = category.supercategory in (None, "", "none") and str(category.name) in parents
        is_background = category.name in ("_background_", "__background__")
        return _key(category.id) not in used and (is_parent or is_background)

    names: dict[str, str] = {}
    for each in filterfalse(is_dummy, categories):
        name = clean(str(each.name))
        if (first := names.setdefault(_key(each.id), name)) != name:
            raise DataError(f"The categories {name!r} and {first!r} have one id. Correct that.")
    return names | distinct_names({key: name for key, name in names.items() if key in used})


def _box_format(annotations: list[_Annotation]) -> str:
    """Some scripts write two corners, which shows where the boxes then fit their outlines."""
    votes = []
    for each in annotations[:: len(annotations) // _SAMPLED + 1]:
        with suppress(Broken):
            if parts := _regions(each.segmentation)[0]:
                outline, stated = _box_around(parts), model.box_from(each.bbox, "xywh")
                as_corners = (*stated[:2], stated[2] - stated[0], stated[3] - stated[1])
                votes.append(math.dist(as_corners, outline) < math.dist(stated, outline) / 4)
    return "xyxy" if 2 * sum(votes) > len(votes) else "xywh"


def _unmark_crowds(annotations: list[_Annotation]) -> None:
    """CVAT sets iscrowd on every brush mask. In COCO itself, one object in a hundred is a crowd."""
    runs = [each for each in annotations if memoryview(each.segmentation)[0] == ord("{")]
    if _FEWEST_BRUSHES <= len(runs) > len(annotations) / 2 and all(model.is_set(e.iscrowd) for e in runs):
        for each in runs:
            each.iscrowd = 0


def _object(
    annotation: _Annotation, classes: dict[str, str], box_format: str, wants_mask: bool
) -> tuple[Object, str]:
    """Returns the object, and what had to be left out of it."""
    if not (name := classes.get(_key(annotation.category_id))):
        raise Broken(f"no category has its category_id {annotation.category_id!r:.40}")
    parts, fault = _regions(annotation.segmentation) if wants_mask or not annotation.bbox else ([], "")
    if annotation.bbox:
        box = model.box_from(annotation.bbox, _BOX_MODES.get(str(annotation.bbox_mode), box_format))
    elif parts:
        box = _box_around(parts)
    else:
        raise Broken("it has neither a bbox nor a segmentation")
    has_area = isinstance(annotation.area, int | float) and 0 < annotation.area < 1e18
    area = annotation.area if has_area else None
    attributes = annotation.attributes if isinstance(annotation.attributes, dict) else {}
    flags = map(model.is_set, (annotation.iscrowd, attributes.get("difficult")))
    return model.turned(Object(name, box, parts, area, *flags), attributes.get("rotation")), fault


def _regions(segmentation: msgspec.Raw) -> tuple[list[Region], str]:
    try:
        found = _SEGMENTATION.decode(segmentation)
    except (msgspec.DecodeError, UnicodeError, RecursionError) as problem:
        raise Broken(f"its segmentation is neither polygons nor runs ({problem})") from None
    if isinstance(found, _Encoded):
        return [regions.from_counts(regions.checked_size(*found.size), found.counts)], ""
    rings = [ring for ring in found or () if ring != []]
    if rings and not any(isinstance(ring, list) for ring in rings):
        rings = [rings]  # Some scripts leave out the outer list.
    sound = [ring for ring in rings if isinstance(ring, list) and len(ring) >= 6 and not len(ring) % 2]
    sound = [ring for ring in sound if sum(map(abs, ring)) < 1e15]
    fault = "one of its polygons is not three or more corners" if len(sound) < len(rings) else ""
    if fault and not sound:
        raise Broken(fault)
    return [Polygon(array("d", ring).tobytes()) for ring in sound], fault


def _box_around(parts: list[Region]) -> Box:
    if isinstance(parts[0], Runs):
        return regions.box_of(parts[0])
    return model.bounds([xy for part in parts if isinstance(part, Polygon) for xy in part.points.tolist()])


def _fields_of(shape: Object) -> dict[str, Any]:
    left, top, right, bottom = shape.box
    box = [round(value, 3) for value in (left, top, right - left, bottom - top)]
    fields = {"bbox": box, "area": shape.area or box[2] * box[3], "iscrowd": int(shape.is_crowd)}
    for each in shape.regions:
        assert isinstance(each, Runs)
        fields["segmentation"] = {"size": each.size, "counts": each.counts.decode()}
    return fields | ({"attributes": {"difficult": True}} if shape.difficult else {})
