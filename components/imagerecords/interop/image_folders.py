"""Writes images into folders, with their labels in a form that `convert` and other tools read."""

import io
import json
import math
import posixpath
import re
from collections import Counter
from collections.abc import Mapping
from typing import Any

import msgspec
import numpy as np
from PIL import Image

from imagerecords.errors import UsageError
from imagerecords.images import encoding, formats
from imagerecords.images.decoders import npy
from imagerecords.images.geometry import Geometry, Size, exif_orientation
from imagerecords.images.thumbnails import UNDECODABLE
from imagerecords.images.types import COLOUR_BANDS
from imagerecords.labels import folder_names
from imagerecords.labels.formats.base import ExportedImage
from imagerecords.labels.formats.choice import FORMATS
from imagerecords.labels.read import LabelSummary
from imagerecords.labels.shapes import regions
from imagerecords.labels.shapes.model import Annotation, Object
from imagerecords.options import split_names
from imagerecords.options.image import ImageOptions
from imagerecords.sources.exclusion import system_file
from imagerecords.storage import Location

_CLASSES, _TABLE = "classes.json", "metadata.jsonl"
_NAME_BYTES = 180
_UNFIT = re.compile(r'[\0-\x1f\x7f<>:"/\\|?*]|^[. ]|[. ]$')
_DEVICE = re.compile(r"(?i)(con|prn|aux|nul|com\d|lpt\d)(\.|$)")


class ImageFolders:
    """Writes the images one by one. Each path is made here, so no name can lead outside the folder."""

    def __init__(self, root: Location, labels: LabelSummary, to: str = "images") -> None:
        _refuse_losses(labels, to)
        self._to, self._images = to, list[ExportedImage]()
        self._root, self._labels, self._kind = root, labels, labels.type
        names, self._names = _Names(), _Names()
        self._class_folders = [names.new("", name, "") for name in labels.class_names]
        self._has_class_folders = False
        self._rows: list[dict[str, Any]] = []
        self._has_columns = False
        self._folders: set[str] = set()

    def add(
        self,
        name: str,
        data: bytes,
        split: str | None,
        label: Any,
        annotation: Annotation | None,
        columns: Mapping[str, Any],
    ) -> None:
        """Writes one image, and notes its labels. `label` is the image's cell of the catalog."""
        data, folder = _as_file(data), split or ""
        inner = self._kind.export_folder(label, self._class_folders)
        self._has_class_folders |= bool(inner) and not self._labels.annotations
        home = "JPEGImages" if self._to == "voc" else posixpath.join(folder, inner)
        path = self._names.new(home, *_stem_and_suffix(name, data))
        self._put(path, data)
        if annotation and annotation.mask:
            stem = posixpath.splitext(posixpath.basename(path))[0]
            mask = annotation.mask.source.read(annotation.mask.entry)
            self._put(posixpath.join(folder, "masks", f"{stem}.png"), mask)
        elif self._labels.annotations:
            self._images.append(_upright(path, split, data, annotation))
        row: dict[str, Any] = {"file_name": path, **({"split": split} if split else {})}
        row |= self._kind.export_cells(label, self._labels.class_names)
        kept = {f"kept_{key}" if key in row else key: _for_json(value) for key, value in columns.items()}
        self._rows.append(row | kept)
        self._has_columns |= bool(columns)

    def finish(self) -> str:
        """Writes the labels, and returns the layout in words."""
        labels, layout = self._labels, "class folders" if self._has_class_folders else "plain files"
        if labels.annotations and not labels.annotations.are_mask_files:
            format = FORMATS.get(self._to, FORMATS["coco"])
            layout = format.tool
            for path, text in format.write(self._images, labels.class_names):
                self._put(path, text.encode())
        if labels.annotations and labels.annotations.are_mask_files:
            listed = list(labels.annotations.mask_values.values())[:-1]  # The last is no class.
            names = (" ".join(name.splitlines()) for name in listed)
            self._put("class_names.txt", "".join(f"{name}\n" for name in names).encode())
            layout = "images and masks"
        elif classes := self._kind.export_classes(labels.class_names):
            self._put(_CLASSES, json.dumps(classes, ensure_ascii=False, indent=2).encode())
        if self._folders_suffice():
            return layout
        self._put(_TABLE, "".join(json.dumps(row, ensure_ascii=False) + "\n" for row in self._rows).encode())
        return f"{layout}, with {_TABLE}"

    def _folders_suffice(self) -> bool:
        names = self._labels.class_names
        if self._has_columns or not all(map(split_names.well_known, self._labels.given_splits)):
            return False
        if self._has_class_folders:
            are_misread = folder_names.resemblance(names) or any(map(folder_names.split_of, names))
            return self._class_folders == names and not are_misread
        return not any("label" in row for row in self._rows)

    def _put(self, path: str, data: bytes) -> None:
        file = self._root / path
        if (folder := posixpath.dirname(path)) not in self._folders and not file.is_remote:
            file.parent.make_folder()
            self._folders.add(folder)
        with file.open_output() as stream:  # The folder is a draft.
            stream.write(data)


class _Names:
    """Hands out paths that are safe on any system, and that differ even where case does not count."""

    def __init__(self) -> None:
        self._uses: Counter[str] = Counter()

    def new(self, folder: str, stem: str, suffix: str) -> str:
        stem = _UNFIT.sub("_", stem.encode()[:_NAME_BYTES].decode(errors="ignore")) or "_"
        stem = f"_{stem}_" if _DEVICE.match(stem) or system_file(stem + suffix) else stem
        path = first = posixpath.join(folder, stem)
        # The suffix is left out, since a mask or a table finds its image by the stem.
        while self._uses[path.casefold()]:
            self._uses[first.casefold()] += 1
            path = f"{first}-{self._uses[first.casefold()]}"
        self._uses[path.casefold()] += 1
        return path + suffix


def _refuse_losses(labels: LabelSummary, to: str) -> None:
    if to not in FORMATS:
        return
    task, roles = labels.type.task, labels.type.spatial_roles
    if "xmin" not in roles or ("mask" in roles and to != "coco"):
        way_out = "--to coco, or --task detection for the boxes alone" if "xmin" in roles else "--to images"
        raise UsageError(f"The task is {task}, whose labels --to {to} cannot write. Give {way_out}.")
    if to != "coco" and (odd := [name for name in labels.given_splits if not split_names.well_known(name)]):
        raise UsageError(f"--to {to} cannot write a split such as {odd[0]!r}. Give --to coco.")


def _upright(path: str, split: str | None, data: bytes, annotation: Annotation | None) -> ExportedImage:
    """Tools annotate the upright image, and records the one that TensorFlow decodes."""
    size, orientation = _size_and_orientation(data)
    geometry = Geometry.plan(size, orientation, ImageOptions())

    def moved(shape: Object) -> Object:
        pixels = np.multiply(shape.box, size[::-1] * 2 if annotation and annotation.in_fractions else 1)
        box = np.multiply(geometry.box(tuple(pixels.tolist())), geometry.canvas[::-1] * 2)
        masks = [regions.from_bitmap(regions.bitmap(each, geometry, (1, 1))) for each in shape.regions]
        return msgspec.structs.replace(shape, box=tuple(box.tolist()), regions=masks)

    objects = [moved(each) for each in annotation.objects] if annotation else None
    return ExportedImage(path, split, geometry.canvas, objects)


def _as_file(data: bytes) -> bytes:
    """Returns bare values as a PNG if they are an image, and else as a plain NumPy file."""
    if formats.sniff(data) != "npy":
        return data
    values, names = npy.values_and_names(data)
    values = np.ascontiguousarray(values)
    if values.dtype in (np.uint8, np.uint16) and names in COLOUR_BANDS.values():
        return encoding.png(values)
    np.save(file := io.BytesIO(), values)
    return file.getvalue()


def _size_and_orientation(data: bytes) -> tuple[Size, int]:
    """Returns one pixel for a damaged image, which the next conversion will reject."""
    try:
        if formats.sniff(data) == "npy":
            height, width = np.load(io.BytesIO(data)).shape[:2]
            return (height, width), 1
        image = Image.open(io.BytesIO(data))
    except UNDECODABLE:
        return (1, 1), 1
    return (image.height, image.width), exif_orientation(image.info.get("exif", b""))


def _stem_and_suffix(path: str, data: bytes) -> tuple[str, str]:
    """Keeps a name's suffix if it fits the content, which a conversion may have given another format."""
    name, format = posixpath.basename(path), formats.sniff(data)
    stem, suffix = posixpath.splitext(name)
    own = formats.BY_SUFFIX.get(suffix[1:].lower())
    if not own or own != format:
        suffix = f".{formats.FORMATS[format].suffixes.split()[0]}" if format else ".jpg"
    return stem if own else name, suffix


def _for_json(value: Any) -> Any:
    return None if isinstance(value, float) and not math.isfinite(value) else value
