"""The regions in Label Studio's exports: boxes, turned or not, polygons, ellipses and brushes."""

import json
import re
from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import Any

import numpy as np

from imagerecords.errors import DataError
from imagerecords.images.types import Pixels
from imagerecords.labels.annotations import model, regions
from imagerecords.labels.annotations.files import Broken, File
from imagerecords.labels.annotations.model import Annotation, Object, Point
from imagerecords.labels.annotations.pairing import NO_MATCH
from imagerecords.labels.readers import label_studio
from imagerecords.labels.readers.label_studio import Row
from imagerecords.labels.readers.shapes.base import AnnotationReader, Reading, required
from imagerecords.labels.readers.shapes.pool import Pool, sample
from imagerecords.wording import some

_REGION = re.compile(r'\\?"+(original_width|(rectangle|polygon|brush|ellipse)labels)\\?"+\s*:')
_GEOMETRY = {"x", "points", "rle", "imageDataURL", "vertices"}


class LabelStudioRegions(AnnotationReader):
    format, tool, lists_every_image = "label-studio", "Label Studio", True

    @classmethod
    def claim(cls, pool: Pool) -> list[File]:
        files = pool.candidates(".json", ".csv", ".tsv")
        is_asked = pool.listing.options.labels.label_format == cls.format

        def fits(file: File) -> bool:
            # The first tasks may have no regions, so a file that looks like an export is searched whole.
            if not (is_asked or _REGION.search(head := file.head()) or label_studio.may_be_export(head)):
                return False
            with suppress(Broken):
                return any(_REGION.search(content.text) for content in pool.contents([file]))
            return False

        return list(filter(fits, files)) if any(map(fits, sample(files))) else []

    def also_labels_images(self) -> bool:
        for content in self.pool.contents(self.claimed):
            with required(content):
                rows, controls = label_studio.rows_of(content.side_file, self.pool.listing) or ([], [])
            answers = (item for row in rows for key in controls for item in _items(row.get(key)))
            if any(map(_is_choice, answers)):
                return True
        return False

    def collect(self, reading: Reading) -> None:
        listing = self.pool.listing
        for content in reading.each(self.claimed):
            file = content.file
            with required(content):
                if not (read := label_studio.rows_of(content.side_file, listing, with_sizes=True)):
                    raise Broken("it is not the list of tasks that Label Studio exports")
            rows, controls = read
            resolve = label_studio.resolver(listing, content.side_file)
            heading = label_studio.path_heading(rows, listing, resolve)
            controls = [*listing.options.labels.label_column] or controls
            for number, row in enumerate(rows, 1):
                if row.get("annotation_id") in (None, "") and not any(
                    _items(row.get(key)) for key in controls
                ):
                    continue  # Nobody has annotated it.
                if isinstance(row.get(heading), list):
                    raise DataError(
                        f"A task in {file.name} has a list of images, in {heading!r}, which is not read. "
                        "Label with one image to a task."
                    )
                if not listing.options.labels.path_column:
                    self._refuse_several_images(row, resolve, file)
                address = str(row.get(heading))
                pairing = self.finder.named(path, file) if (path := resolve(address)) else NO_MATCH
                name = label_studio.file_name(address)
                if (
                    image := reading.match_image(pairing, place := f"{file.name}: {address}", name)
                ) is not None:
                    objects = list(_objects(row, controls, f"{file.name}: annotation {number}", reading))
                    reading.add(image, Annotation(objects, in_fractions=True), place)

    def _refuse_several_images(self, row: Row, resolve: Callable[[str], str | None], file: File) -> None:
        """An export does not say which field of its task a region was drawn on, so all would fall on one."""
        paths = {key: resolve(cell) for key, cell in row.items() if isinstance(cell, str) and "." in cell}
        fields = {
            image: key
            for key, path in paths.items()
            if path
            for image in self.finder.named(path, file).images[:1]
        }
        if len(fields) > 1:
            raise DataError(
                f"A task in {file.name} has several images, in {some(list(fields.values()))}. Convert one "
                "at a time, with --task, its field as --path-column, and its controls as --label-column."
            )


def _items(cell: Any) -> list[Any]:
    if isinstance(cell, str) and cell.startswith(("[", "{")):
        with suppress(ValueError, RecursionError):
            cell = json.loads(cell)
    return [item for item in (cell if isinstance(cell, list) else [cell]) if isinstance(item, dict)]


def _is_choice(item: Row) -> bool:
    return _GEOMETRY.isdisjoint(item) and not item.keys().isdisjoint(label_studio.ANSWERS)


def _objects(row: Row, controls: list[str], place: str, reading: Reading) -> Iterator[Object]:
    """Yields the objects. Results with one id are one region, whose shape and class may come apart."""
    by_id: dict[object, Row] = {}
    for control in controls:
        for item in _items(row.get(control)):
            if not _GEOMETRY.isdisjoint(item):
                key = str(item.get("id") or [item.get(name) for name in sorted({*_GEOMETRY, "y", "width"})])
                by_id[key] = {"control": control} | item | by_id.get(key, {})
    for number, region in enumerate(by_id.values(), 1):
        if shape := _not_stored(region):
            reading.not_stored[shape] += 1
            continue
        names = [
            name
            for key, given in region.items()
            if key.endswith("labels") and isinstance(given, list)
            for name in given
        ]
        chosen = region["choices"] if isinstance(region.get("choices"), list) else []
        try:
            yield from [
                _object(model.class_name(each), region) for each in names or chosen or [region["control"]]
            ]
        except Broken as problem:
            reading.broken(f"{place}, region {number}", problem)


def _not_stored(region: Row) -> str | None:
    if "imageDataURL" in region or "vertices" in region:
        return "bitmask" if "imageDataURL" in region else "vector"
    return "point" if region.keys().isdisjoint(("height", "radiusX", "points", "rle")) else None


def _object(name: str, region: Row) -> Object:
    def numbers(*keys: str) -> list[float]:
        return [model.number(region.get(key), key) for key in keys]

    if "rle" in region:
        runs = regions.from_bitmap(
            _brush(region["rle"], *regions.checked_size(*numbers("original_height", "original_width")))
        )
        (left, top, right, bottom), (height, width) = regions.box_of(runs), runs.size
        return Object(name, (left / width, top / height, right / width, bottom / height), [runs])
    if "points" in region:
        points = region["points"]
        if not isinstance(points, list) or not all(
            isinstance(each, list) and len(each) == 2 for each in points
        ):
            raise Broken("its points are not pairs of numbers")
        return model.from_outline(
            name, [(model.number(x, "x") / 100, model.number(y, "y") / 100) for x, y in points]
        )
    x, y = (each / 100 for each in numbers("x", "y"))
    if "radiusX" in region:
        across, down = (each / 100 for each in numbers("radiusX", "radiusY"))
        outline = model.ellipse((x, y), (across, down))
    else:
        across, down = (each / 100 for each in numbers("width", "height"))
        outline = model.corners((x, y, x + across, y + down))
    if degrees := model.number(region.get("rotation") or 0, "rotation") % 360:
        size = regions.checked_size(*numbers("original_height", "original_width"))
        return model.from_outline(name, _rotate_fractions(outline, degrees, (x, y), size[1] / size[0]))
    return model.from_outline(name, outline) if "radiusX" in region else Object(name, model.bounds(outline))


def _rotate_fractions(points: list[Point], degrees: float, about: Point, aspect: float) -> list[Point]:
    """Turns points that are fractions of the image. An angle holds only where x and y have one unit."""
    turned = model.rotate([(x * aspect, y) for x, y in points], degrees, (about[0] * aspect, about[1]))
    return [(x / aspect, y) for x, y in turned]


def _brush(rle: Any, height: int, width: int) -> Pixels:
    """Unpacks Label Studio's own run-length encoding of an RGBA image, whose alpha is the mask."""
    try:
        bits, place = "".join(f"{byte:08b}" for byte in bytes(map(int, rle))), 0

        def read(length: int) -> int:
            nonlocal place
            place += length
            return int(bits[place - length : place] if place <= len(bits) else "", 2)

        left, word = read(32), read(5) + 1
        if left != 4 * height * width:
            raise Broken(f"its brush is not of {width}×{height} pixels")
        widths = [read(4) + 1 for _ in range(4)]
        values: list[int] = []
        lengths: list[int] = []
        while left > 0:
            is_run = read(1)
            length = min(left, read(widths[read(2)]) + 1)
            values += [read(word)] if is_run else [read(word) for _ in range(length)]
            lengths += [length] if is_run else [1] * length
            left -= length
    except (TypeError, ValueError, OverflowError):
        raise Broken("the rle of its brush is damaged") from None
    # Every fourth value is an alpha, so a run holds as many as the pixels that end within it.
    alphas, counts = np.array(values), np.diff(np.cumsum(lengths) // 4, prepend=0)
    return np.repeat(2 * alphas > alphas[counts > 0].max(), counts).reshape(height, width)
