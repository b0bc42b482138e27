"""Label Studio's exports as JSON, JSON-MIN and CSV: the choices for whole images, and the regions."""

import base64
import json
import re
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import cache, cached_property, partial
from typing import Any
from urllib.parse import parse_qs, unquote, urlsplit

import numpy as np

from imagerecords.errors import DataError
from imagerecords.images.types import Pixels
from imagerecords.labels.cells import Cell, clean, to_cell
from imagerecords.labels.files import HEAD_BYTES, Broken, Content, File
from imagerecords.labels.formats.base import Format, Item
from imagerecords.labels.shapes import model, regions
from imagerecords.labels.shapes.model import Object
from imagerecords.labels.tables.delimited import has_image_suffix
from imagerecords.labels.tables.parsing import json_values, read_table
from imagerecords.options.splits import SplitColumn
from imagerecords.wording import some

Row = dict[str, Any]
Resolver = Callable[[str], str | None]
_Region = tuple[int, Any, Row]
"""Its number, class and fields."""

# What the flat exports add to a task's data and its answers.
_IDS = {"id", "annotator", "annotation_id"}
_BOOKKEEPING = _IDS | {"created_at", "updated_at", "lead_time", "agreement", "history"}
_SERVED = re.compile(r"/data/(upload/|local-files/?\?d=)|/(presign|resolve)/\?fileuri=")
_FLAT = re.compile(
    _SERVED.pattern.replace("/", r"\\?/")
    + r"|annotation_id\W[^\n]*annotator|annotator\W(?s:.){0,500}annotation_id"
)
_REGION = r'"(original_width|(rectangle|polygon|brush|ellipse)labels)\\?"+\s*:'
_UPLOAD_PREFIX = re.compile(r"^[0-9a-f]{8}-")
_ANSWERS = ("choices", "taxonomy", "rating", "number")
_OF_A_REGION = ("id", "original_width", "original_height")
_GEOMETRY = {"x", "points", "rle", "imageDataURL", "vertices"}
_SAMPLE = 300


class LabelStudio(Format):
    name, tool, reads_classes = "label-studio", "Label Studio", True
    suffixes = (".json", ".jsonl", ".csv", ".tsv")
    mark = re.compile(rf'{_FLAT.pattern}|{_REGION}|"(completions|was_cancelled|from_name)"|"data"\s*:\s*\{{')

    def claim(self) -> list[File]:
        def fits(content: Content) -> bool:
            with suppress(DataError):  # Read as a plain table, it gets the message for that.
                return '"from_name"' in content.text or bool(self._rows(content)[0])
            return False

        return [each.file for each in self.files.contents(super().claim()) if fits(each)]

    def has_shapes(self) -> bool:
        return self.holds(_REGION)

    def has_classes(self) -> bool:
        exports = map(self._rows, self.files.contents(self.claimed))
        cells = (row.get(key) for rows, controls in exports for row in rows for key in controls)
        answers = (each for cell in cells for each in _results(cell) if _GEOMETRY.isdisjoint(each))
        return not self.has_shapes() or any(key in each for each in answers for key in _ANSWERS)

    def parse(self, content: Content) -> Iterator[Item]:
        file, (rows, controls), wants_shapes = content.file, self._rows(content), self.listing.wants_shapes
        if not rows:
            content.json(Any)  # If it is damaged, this says where.
            raise Broken("it is not the list of tasks that Label Studio exports")
        resolve, headings = cache(partial(self._resolve, file)), _headings(rows)
        path = _named(self.options.path_column, headings) or _path_heading(rows, resolve)
        named = [_named(each, headings) for each in self.options.label_column]
        if None in named or (named[1:] and not wants_shapes):
            raise DataError(
                f"--label-column takes one of the controls in {file.name}. It has {some(headings, 12)}."
            )
        controls = list(filter(None, named)) or [key for key in controls if key != path]
        if not (named or wants_shapes):
            controls = [self._label_control(controls, rows, file)]
        for number, row in enumerate(rows, 1):
            address, is_annotated = str(row.get(path)), row.get("annotation_id") not in (None, "")
            used = [key for key in controls if not wants_shapes or _results(row.get(key))]
            columns = {key: [_other_cell(row.get(key))] for key in headings if key not in used}
            image = resolve(address) or _UPLOAD_PREFIX.sub("", unquote(address).rpartition("/")[2])
            item = Item(file, image, f"{file.name}: {address}", columns=columns)
            if not wants_shapes:
                names = _answer(row.get(used[0]))
                if names is None and self.listing.wants_labels:
                    raise DataError(
                        f"{used[0]!r} in {file.name} has shapes. Give --task detection for those."
                    )
                yield item._replace(classes=names or ([] if is_annotated else None))
            elif is_annotated or used:
                self._refuse_several_images(row, path, resolve, file)
                shapes, place_of = _regions(row, used), partial(_place, file, number)
                yield self.with_shapes(item, shapes, _object, in_fractions=True, place_of=place_of)

    def _rows(self, content: Content) -> tuple[list[Row], list[str]]:
        """Returns a flat row for each annotation, and the keys that may hold its answer."""
        if rows := json_values(content):
            if all(isinstance(row.get("data"), dict) and _annotations(row) is not None for row in rows):
                return _flatten(rows)
        elif _FLAT.search(content.text[:HEAD_BYTES]):
            table = read_table(content, self.listing.index)
            lines = zip(*table.columns, strict=True)
            rows = [dict(zip(table.header or (), cells, strict=False)) for cells in lines]
            # A total or a Markdown fence has neither the id of a task nor an address.
            rows = [row for row in rows if row.get("id") or any(map(_may_be_address, row.values()))]
        keys = _headings(rows)
        is_served = any(_SERVED.search(str(value)) for row in rows[:_SAMPLE] for value in row.values())
        if not (is_served or _IDS.issubset(keys)):
            return [], []
        return rows, [key for key in keys if key and key.lower().replace(" ", "_") not in _BOOKKEEPING]

    def _label_control(self, keys: list[str], rows: list[Row], file: File) -> str:
        """Returns the key that holds the labels of whole images."""
        splits = self.listing.options.splits
        split = splits.split_from.column if isinstance(splits.split_from, SplitColumn) else "split"
        taken = {name.casefold() for name in (*self.options.keep_column, splits.group_column or "", split)}
        keys = [key for key in keys if key.casefold() not in taken]
        whole = [key for key in keys if any(_answer(row.get(key)) for row in rows)]
        if "label" in whole:
            if others := some([key for key in whole if key != "label"]):
                self.warnings.append(
                    f"The labels of {file.name} are its 'label', not {others}. See --label-column."
                )
            return "label"
        if len(whole) > 1 and self.listing.wants_labels:
            raise DataError(
                f"In {file.name}, {some(whole, 12)} could each be the label. Name it with --label-column."
            )
        if not keys and self.listing.wants_labels:
            raise DataError(
                f"No task in {file.name} has been annotated. Submit the annotations, and export again."
            )
        return (whole or keys or ["label"])[0]

    def _refuse_several_images(self, row: Row, path: str, resolve: Resolver, file: File) -> None:
        """An export does not say which field of its task a region was drawn on, so all would fall on one."""
        if isinstance(row.get(path), list):
            raise DataError(
                f"A task in {file.name} has a list of images, in {path!r}, which is not read. "
                "Label with one image to a task."
            )
        paths = {key: resolve(cell) for key, cell in row.items() if isinstance(cell, str) and "." in cell}
        matches = {key: self.listing.index.named(each, file) for key, each in paths.items() if each}
        fields = {match.images: key for key, match in matches.items() if match}
        if len(fields) > 1 and not self.options.path_column:
            raise DataError(
                f"A task in {file.name} has several images, in {some(list(fields.values()))}. Convert one "
                "at a time, with --task, its field as --path-column, and its controls as --label-column."
            )

    def _resolve(self, file: File, address: str) -> str | None:
        """Returns the path by which an address of Label Studio's names one of the images."""
        listing = self.listing
        with suppress(ValueError):
            for path in map(clean, filter(None, self._spellings(address))):
                if listing.index.find(path, file.folder) or listing.left_out.find(path, file.folder):
                    return path
        return None

    def _spellings(self, address: str) -> Iterator[str | None]:
        if not (_SERVED.search(address) or address.startswith(("http:", "https:"))):
            yield from (address, unquote(address))
            return
        url = urlsplit(address)
        query = parse_qs(url.query.replace("+", "%2B"))
        if "fileuri" in query:
            yield base64.urlsafe_b64decode(query["fileuri"][0] + "==").decode()
        elif "d" in query:
            yield from (query["d"][0], query["d"][0].replace("+", " "))
        elif "/data/upload/" in url.path:
            name = unquote(url.path.rpartition("/")[2])
            yield from (name, plain := _UPLOAD_PREFIX.sub("", name))
            yield self._by_upload_name.get(plain)
        else:
            yield unquote(url.path)

    @cached_property
    def _by_upload_name(self) -> dict[str, str | None]:
        """The server makes underscores of spaces, and drops other signs."""
        names: dict[str, str | None] = {}
        for name in {path.rpartition("/")[2] for path in self.listing.paths}:
            key = re.sub(r"[^-\w.]", "", name.strip().replace(" ", "_"))
            names[key] = None if key in names else name
        return names


def _annotations(task: Row) -> list[Row] | None:
    found = task.get("annotations", task.get("completions"))
    return found if isinstance(found, list) and all(isinstance(each, dict) for each in found) else None


def _flatten(tasks: list[Row]) -> tuple[list[Row], list[str]]:
    """Flattens tasks as JSON-MIN does. Predictions and drafts are no one's answer, and are passed over."""
    rows = []
    controls: dict[str, object] = {}
    for task in tasks:
        done = [a for a in _annotations(task) or () if not (a.get("was_cancelled") or a.get("skipped"))]
        for annotation in [each for each in done if each.get("ground_truth")] or done:
            answers: dict[str, list[Any]] = {}
            for each in annotation.get("result") or ():
                if isinstance(each, dict) and isinstance(each.get("value"), dict) and "from_name" in each:
                    value = each["value"] | {key: each[key] for key in _OF_A_REGION if key in each}
                    answers.setdefault(str(each["from_name"]), []).append(value)
            controls |= answers
            whose = {"annotator": annotation.get("completed_by"), "annotation_id": annotation.get("id", "0")}
            rows.append((task, answers | whose))
        if not done:
            rows.append((task, {}))
    # A field of the data may bear a control's name, and must not pass for its answer.
    return [
        {f"data.{key}" if key in controls else key: value for key, value in task["data"].items()} | answers
        for task, answers in rows
    ], list(controls)


def _may_be_address(cell: Cell) -> bool:
    return "/" in cell or has_image_suffix(str(cell))


def _headings(rows: list[Row]) -> list[str]:
    return list(dict.fromkeys(key for row in rows for key in row))


def _named(name: str | None, headings: list[str]) -> str | None:
    if name and name.isdecimal() and name not in headings and 1 <= int(name) <= len(headings):
        return headings[int(name) - 1]
    return next((heading for heading in headings if name and heading.casefold() == name.casefold()), None)


def _path_heading(rows: list[Row], resolve: Resolver) -> str:
    def merit(heading: str) -> tuple[int, int, bool]:
        cells = {cell for row in rows[:_SAMPLE] if isinstance(cell := row.get(heading), str) and "." in cell}
        served = sum(bool(_SERVED.search(cell)) for cell in cells)
        return sum(resolve(cell) is not None for cell in cells), served, heading == "image"

    headings = _headings(rows)
    return max([each for each in headings if each not in _BOOKKEEPING] or headings, key=merit, default="")


def _values(cell: Any) -> list[Any]:
    """Returns the one or several values in a cell, which a CSV has as JSON."""
    if isinstance(cell, str) and cell.startswith(("{", "[")):
        with suppress(ValueError, RecursionError):
            cell = json.loads(cell, parse_int=str, parse_float=str)
    return cell if isinstance(cell, list) else [cell]


def _results(cell: Any) -> list[Row]:
    return [each for each in _values(cell) if isinstance(each, dict)]


def _answer(cell: Any) -> list[str] | None:
    """Returns the classes in a control's cell, or None if it is not about the whole image."""
    names: list[str] = []
    for value in _values(cell):
        if not isinstance(value, dict):
            names += [] if value in (None, "") else [str(value)]
        elif value.keys().isdisjoint(_ANSWERS) or "x" in value or "points" in value:
            return None
        else:
            given = next(value[key] for key in _ANSWERS if key in value)
            chosen = given if isinstance(given, list) else [given]
            names += ("/".join(map(str, each)) if isinstance(each, list) else str(each) for each in chosen)
    return names


def _other_cell(value: Any) -> Cell:
    names = _answer(value) if isinstance(value, list | dict) else None
    return to_cell(value if names is None else names[0] if len(names) == 1 else names)


def _regions(row: Row, controls: list[str]) -> Iterator[_Region]:
    """Results with one id are one region, in parts."""
    by_id: dict[object, Row] = {}
    for control in controls:
        for item in _results(row.get(control)):
            if not _GEOMETRY.isdisjoint(item):
                key = str(item.get("id") or [item.get(name) for name in sorted({*_GEOMETRY, "y", "width"})])
                by_id[key] = {"control": control} | item | by_id.get(key, {})
    for number, region in enumerate(by_id.values(), 1):
        lists = (given for key, given in region.items() if key.endswith("labels") and isinstance(given, list))
        chosen = region["choices"] if isinstance(region.get("choices"), list) else []
        for name in [name for each in lists for name in each] or chosen or [region["control"]]:
            yield number, name, region


def _place(file: File, annotation: int, region: _Region) -> str:
    return f"{file.name}: annotation {annotation}, region {region[0]}"


def _object(shape: _Region) -> Object | str:
    _, label, region = shape
    if "imageDataURL" in region or "vertices" in region:
        return "bitmask" if "imageDataURL" in region else "vector"
    if region.keys().isdisjoint(("height", "radiusX", "points", "rle")):
        return "point"
    name, is_ellipse = model.class_name(label), "radiusX" in region
    if "rle" in region:
        return regions.from_whole_bitmap(name, _brush(region["rle"], *_image_size(region)))
    if "points" in region:
        pairs = region["points"]
        if not isinstance(pairs, list) or not all(isinstance(xy, list) and len(xy) == 2 for xy in pairs):
            raise Broken("its points are not pairs of numbers")
        return model.from_outline(name, [(x / 100, y / 100) for x, y in model.points(pairs)])
    sides = ("radiusX", "radiusY") if is_ellipse else ("width", "height")
    x, y, wide, high = (percent / 100 for percent in model.numbers(region, "x", "y", *sides))
    outline = model.ellipse((x, y), (wide, high)) if is_ellipse else model.corners((x, y, x + wide, y + high))
    if degrees := model.number(region.get("rotation") or 0, "rotation") % 360:
        height, width = _image_size(region)
        aspect = width / height  # An angle holds only where x and y have one unit.
        turned = model.rotate([(across * aspect, down) for across, down in outline], degrees, (x * aspect, y))
        return model.from_outline(name, [(across / aspect, down) for across, down in turned])
    return model.from_outline(name, outline) if is_ellipse else Object(name, model.bounds(outline))


def _image_size(region: Row) -> tuple[int, int]:
    return regions.checked_size(*model.numbers(region, "original_height", "original_width"))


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
