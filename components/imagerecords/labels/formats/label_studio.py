"""Label Studio's exports as JSON, JSON-MIN and CSV: the choices for whole images, and the regions."""

import base64
import json
import re
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from functools import cache, partial
from typing import Any
from urllib.parse import parse_qs, unquote, urlsplit

import numpy as np

from imagerecords.errors import DataError
from imagerecords.images.types import Pixels
from imagerecords.labels.cells import Cell, clean, to_cell
from imagerecords.labels.files import HEAD_BYTES, Broken, Content, File
from imagerecords.labels.formats.base import Format, Item
from imagerecords.labels.listing import Listing
from imagerecords.labels.shapes import model, regions
from imagerecords.labels.shapes.model import Object, Point
from imagerecords.labels.tables.parsing import json_values, read_table
from imagerecords.options.splits import SplitColumn
from imagerecords.wording import some

Row = dict[str, Any]

# What the flat exports add to a task's data and its answers.
_BOOKKEEPING = {
    "id",
    "annotator",
    "annotation_id",
    "created_at",
    "updated_at",
    "lead_time",
    "agreement",
    "history",
}
_SERVED = re.compile(r"/data/(upload/|local-files/?\?d=)|/(presign|resolve)/\?fileuri=")
_FLAT = re.compile(
    _SERVED.pattern.replace("/", r"\\?/")
    + r"|annotation_id\W[^\n]*annotator|annotator\W(?s:.){0,500}annotation_id"
)
_UPLOAD_PREFIX = re.compile(r"^[0-9a-f]{8}-")
_ANSWERS = ("choices", "taxonomy", "rating", "number")
_OF_A_REGION = ("id", "original_width", "original_height")
_SAMPLE = 300
_REGION = re.compile(r'"(original_width|(rectangle|polygon|brush|ellipse)labels)\\?"+\s*:')
_GEOMETRY = {"x", "points", "rle", "imageDataURL", "vertices"}


class LabelStudio(Format):
    name, tool, suffixes, reads_classes = (
        "label-studio",
        "Label Studio",
        (".json", ".jsonl", ".csv", ".tsv"),
        True,
    )
    mark = re.compile(
        rf'{_FLAT.pattern}|{_REGION.pattern}|"(completions|was_cancelled|from_name)"|"data"\s*:\s*\{{'
    )

    @classmethod
    def claim(cls, listing: Listing) -> list[File]:
        def fits(content: Content) -> bool:
            with suppress(DataError):  # Read as a plain table, it gets the message for that.
                return '"from_name"' in content.text or _rows_of(content, listing) is not None
            return False

        return [each.file for each in listing.files.contents(super().claim(listing)) if fits(each)]

    def has_shapes(self) -> bool:
        return self.holds(_REGION.pattern)

    def has_classes(self) -> bool:
        parsed = (
            _rows_of(content, self.listing) or ([], []) for content in self.files.contents(self.claimed)
        )
        answers = (
            each
            for rows, controls in parsed
            for row in rows
            for key in controls
            for each in _items(row.get(key))
        )
        return not self.has_shapes() or any(map(_is_choice, answers))

    def parse(self, content: Content) -> Iterator[Item]:
        listing, file = self.listing, content.file
        if not (found := _rows_of(content, listing)):
            content.json(Any)  # If it is damaged, this says where.
            raise Broken("it is not the list of tasks that Label Studio exports")
        rows, controls = found
        resolve, headings = _resolver(listing, file), list(dict.fromkeys(key for row in rows for key in row))
        path = _path_heading(rows, listing, resolve)
        named = [_named(each, headings) for each in self.options.label_column]
        if None in named or (named[1:] and not listing.wants_shapes):
            raise DataError(
                f"--label-column takes one of the controls in {file.name}. It has {some(headings, 12)}."
            )
        controls = [key for key in controls if key != path]
        if named:
            controls = list(filter(None, named))
        elif not listing.wants_shapes:
            *controls, passed_over = _controls(controls, rows, file, listing)
            self.warnings += [passed_over] if passed_over else []
        for number, row in enumerate(rows, 1):
            address, is_annotated = str(row.get(path)), row.get("annotation_id") not in (None, "")
            others = (
                key
                for key in headings
                if not (key in controls and _items(row.get(key)) and listing.wants_shapes)
            )
            columns = {
                key: [_other_cell(row.get(key))]
                for key in others
                if listing.wants_shapes or key not in controls
            }
            item = Item(
                file, resolve(address) or _file_name(address), f"{file.name}: {address}", columns=columns
            )
            if not listing.wants_shapes:
                names = _answer(row.get(controls[0]))
                if names is None and listing.wants_labels:
                    raise DataError(
                        f"{controls[0]!r} in {file.name} has shapes. Give --task detection for those."
                    )
                yield item._replace(classes=names or ([] if is_annotated else None))
            elif is_annotated or any(_items(row.get(key)) for key in controls):
                self._refuse_several_images(row, path, resolve, file)
                yield self.with_shapes(
                    item,
                    _regions(row, controls),
                    lambda region: _not_stored(region[2]) or _object(model.class_name(region[1]), region[2]),
                    in_fractions=True,
                    place_of=partial(
                        lambda at, region: f"{file.name}: annotation {at}, region {region[0]}", number
                    ),
                )

    def _refuse_several_images(
        self, row: Row, path: str, resolve: Callable[[str], str | None], file: File
    ) -> None:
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


def _rows_of(file: Content, listing: Listing) -> tuple[list[Row], list[str]] | None:
    """Returns a flat row for each annotation, and the keys that may hold its answer."""
    if rows := json_values(file):
        if all(isinstance(row.get("data"), dict) and _annotations(row) is not None for row in rows):
            return _flatten(rows)
    elif _FLAT.search(file.text[:HEAD_BYTES]) and (table := read_table(file, listing.index)).header:
        rows = [dict(zip(table.header, cells, strict=True)) for cells in zip(*table.columns, strict=True)]
    keys = dict.fromkeys(key for row in rows for key in row)
    is_served = any(_SERVED.search(str(value)) for row in rows[:_SAMPLE] for value in row.values())
    if not (is_served or {"annotation_id", "annotator", "id"} <= keys.keys()):
        return None
    return rows, [key for key in keys if key and key.lower().replace(" ", "_") not in _BOOKKEEPING]


def _annotations(task: Row) -> list[Row] | None:
    found = task.get("annotations", task.get("completions"))
    return found if isinstance(found, list) and all(isinstance(each, dict) for each in found) else None


def _flatten(tasks: list[Row]) -> tuple[list[Row], list[str]]:
    """Flattens tasks as JSON-MIN does. Predictions and drafts are no one's answer, and are passed over."""
    rows = []
    controls: dict[str, object] = {}
    for task in tasks:
        done = [
            each
            for each in _annotations(task) or ()
            if not (each.get("was_cancelled") or each.get("skipped"))
        ]
        for annotation in [each for each in done if each.get("ground_truth")] or done:
            answers: dict[str, list[Any]] = {}
            for result in annotation.get("result") or ():
                if (
                    isinstance(result, dict)
                    and isinstance(result.get("value"), dict)
                    and "from_name" in result
                ):
                    value = result["value"] | {key: result[key] for key in _OF_A_REGION if key in result}
                    answers.setdefault(str(result["from_name"]), []).append(value)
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


def _named(name: str | None, headings: list[str]) -> str | None:
    if name and name.isdecimal() and name not in headings and 1 <= int(name) <= len(headings):
        return headings[int(name) - 1]
    return next((heading for heading in headings if name and heading.casefold() == name.casefold()), None)


def _path_heading(rows: list[Row], listing: Listing, resolve: Callable[[str], str | None]) -> str:
    headings = list(dict.fromkeys(key for row in rows for key in row))
    if named := _named(listing.options.labels.path_column, headings):
        return named

    def merit(heading: str) -> tuple[int, int, bool]:
        cells = {cell for row in rows[:_SAMPLE] if isinstance(cell := row.get(heading), str) and "." in cell}
        served = sum(bool(_SERVED.search(cell)) for cell in cells)
        return sum(resolve(cell) is not None for cell in cells), served, heading == "image"

    return max(
        [heading for heading in headings if heading not in _BOOKKEEPING] or headings, key=merit, default=""
    )


def _controls(keys: list[str], rows: list[Row], file: File, listing: Listing) -> list[str]:
    """Returns the key that holds the labels, then a warning of any others that could."""
    options = listing.options
    split = (
        options.splits.split_from.column if isinstance(options.splits.split_from, SplitColumn) else "split"
    )
    taken = {
        name.casefold() for name in (*options.labels.keep_column, options.splits.group_column or "", split)
    }
    keys = [key for key in keys if key.casefold() not in taken]
    whole = [key for key in keys if any(_answer(row.get(key)) for row in rows)]
    if "label" in whole:
        others = some([key for key in whole if key != "label"])
        return [
            "label",
            others and f"The labels of {file.name} are its 'label', not {others}. See --label-column.",
        ]
    if len(whole) > 1 and listing.wants_labels:
        raise DataError(
            f"In {file.name}, {some(whole, 12)} could each be the label. Name it with --label-column."
        )
    if not keys and listing.wants_labels:
        raise DataError(
            f"No task in {file.name} has been annotated. Submit the annotations, and export again."
        )
    return [(whole or keys or ["label"])[0], ""]


def _answer(value: Any) -> list[str] | None:
    """Returns the classes in a control's value, or None if it is not about the whole image."""
    if isinstance(value, str) and value.startswith(("{", "[")):
        with suppress(ValueError, RecursionError):
            value = json.loads(value, parse_int=str, parse_float=str)
    names: list[str] = []
    for item in value if isinstance(value, list) else [value]:
        if not isinstance(item, Mapping):
            names += [] if item in (None, "") else [str(item)]
        elif kind := next(
            (key for key in _ANSWERS if key in item and not item.keys() & {"x", "points"}), None
        ):
            chosen = item[kind] if isinstance(item[kind], list) else [item[kind]]
            names += ("/".join(map(str, each)) if isinstance(each, list) else str(each) for each in chosen)
        else:
            return None
    return names


def _other_cell(value: Any) -> Cell:
    names = _answer(value) if isinstance(value, list | dict) else None
    return to_cell(value if names is None else names[0] if len(names) == 1 else names)


def _file_name(address: str) -> str:
    """Returns the name that an image had before it was uploaded."""
    return _UPLOAD_PREFIX.sub("", unquote(address).rpartition("/")[2])


def _resolver(listing: Listing, file: File) -> Callable[[str], str | None]:
    """Returns a function from an address of Label Studio's to a path that names one of the images."""

    @cache
    def by_upload_name() -> dict[str, str | None]:
        names: dict[str, str | None] = {}
        for name in {path.rpartition("/")[2] for path in listing.paths}:
            # The server makes underscores of spaces, and drops other signs.
            key = re.sub(r"[^-\w.]", "", name.strip().replace(" ", "_"))
            names[key] = None if key in names else name
        return names

    def spellings(address: str) -> Iterator[str | None]:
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
            yield by_upload_name().get(plain)
        else:
            yield unquote(url.path)

    @cache
    def resolve(address: str) -> str | None:
        with suppress(ValueError):
            paths = (clean(each) for each in spellings(address) if each)
            return next(
                (
                    p
                    for p in paths
                    if listing.index.find(p, file.folder) or listing.left_out.find(p, file.folder)
                ),
                None,
            )
        return None

    return resolve


def _items(cell: Any) -> list[Any]:
    if isinstance(cell, str) and cell.startswith(("[", "{")):
        with suppress(ValueError, RecursionError):
            cell = json.loads(cell)
    return [item for item in (cell if isinstance(cell, list) else [cell]) if isinstance(item, dict)]


def _is_choice(item: Row) -> bool:
    return _GEOMETRY.isdisjoint(item) and not item.keys().isdisjoint(_ANSWERS)


def _regions(row: Row, controls: list[str]) -> Iterator[tuple[int, Any, Row]]:
    """Yields each region's number, class and fields. Results with one id are one region, in parts."""
    by_id: dict[object, Row] = {}
    for control in controls:
        for item in _items(row.get(control)):
            if not _GEOMETRY.isdisjoint(item):
                key = str(item.get("id") or [item.get(name) for name in sorted({*_GEOMETRY, "y", "width"})])
                by_id[key] = {"control": control} | item | by_id.get(key, {})
    for number, region in enumerate(by_id.values(), 1):
        lists = (given for key, given in region.items() if key.endswith("labels") and isinstance(given, list))
        chosen = region["choices"] if isinstance(region.get("choices"), list) else []
        for name in [name for each in lists for name in each] or chosen or [region["control"]]:
            yield number, name, region


def _not_stored(region: Row) -> str | None:
    if "imageDataURL" in region or "vertices" in region:
        return "bitmask" if "imageDataURL" in region else "vector"
    return "point" if region.keys().isdisjoint(("height", "radiusX", "points", "rle")) else None


def _object(name: str, region: Row) -> Object:
    def numbers(*keys: str) -> list[float]:
        return [model.number(region.get(key), key) for key in keys]

    if "rle" in region:
        size = regions.checked_size(*numbers("original_height", "original_width"))
        return regions.from_whole_bitmap(name, _brush(region["rle"], *size))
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
