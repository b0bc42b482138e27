"""Tables with a row for each box, or for each of Kaggle's run-length masks, known by their header."""

import io
import re
from collections.abc import Iterable, Mapping
from dataclasses import replace

import numpy as np
from PIL import Image

from imagerecords.dataset.features import EDGES
from imagerecords.errors import DataError
from imagerecords.images.thumbnails import UNDECODABLE
from imagerecords.labels import numbers
from imagerecords.labels.cells import Cell, marks_gap
from imagerecords.labels.files import Broken, Content, File
from imagerecords.labels.formats.base import Format, Item
from imagerecords.labels.formats.open_images import class_descriptions, downloaded
from imagerecords.labels.listing import Listing
from imagerecords.labels.shapes import model, regions
from imagerecords.labels.shapes.model import Object, Runs
from imagerecords.labels.tables.parsing import read_table
from imagerecords.labels.tables.table import FILE_HEADING, LABEL_HEADING, NOTE_HEADING, Table
from imagerecords.options.labels import DETECTION, SEGMENTATION
from imagerecords.options.splits import is_patient_column
from imagerecords.reasons import Rejection
from imagerecords.wording import some

_HEADINGS = {
    "xmin": "xmin|x1|minx|left",
    "ymin": "ymin|y1|miny|top",
    "xmax": "xmax|x2|maxx|right",
    "ymax": "ymax|y2|maxy|bottom",
    "x_centre": "xcent(er|re)|cent(er|re)x|cx|xc",
    "y_centre": "ycent(er|re)|cent(er|re)y|cy|yc",
    "x": "x",
    "y": "y",
    "width": "w|width",
    "height": "h|height",
    "image_width": "(image|img)width",
    "image_height": "(image|img)height",
    "bbox": "|es",
    "runs": "encodedpixels|rle|maskrle|rlemask",
    "is_crowd": "iscrowd|isgroupof",
    "difficult": "difficult",
    "confidence": "confidence",
    "split": "split",
}
# The roles that may give a shape, best first, each with the order of its numbers.
_SHAPES = {
    EDGES: "xyxy",
    ("xmin", "ymin", "width", "height"): "xywh",
    ("x", "y", "width", "height"): None,
    ("x_centre", "y_centre", "width", "height"): "center_xywh",
    ("bbox",): None,
    ("runs",): None,
}
_MAY_HAVE_BOXES = re.compile(r"(?i)y[\W_]?(max|2)|max[\W_]?y|bottom|height|\bh\b|bbox|encoded.?pixels|rle")
_WRAPPING = re.compile(r"\b[A-Za-z][\w.]{0,20}\(|[\[\](),;'\"]")  # As in [np.int64(3), ...].
_IMAGE_AND_CLASS = re.compile("(?i)image(id)?_(label|classid)")  # Kaggle has cells such as 1.jpg_Fish there.
_SIDES = ("height", "width")
_BINARY_TABLES = (".xlsx", ".xlsm", ".parquet")


class BoxTables(Format):
    name, tool, lists_every_image, adds_up = "table", "a table of boxes", False, True

    def claim(self) -> list[File]:
        listing, files, is_told = self.listing, self.files, self.listing.asked or self.options.box_format

        def may_have_boxes(file: File) -> bool:
            return file.suffix not in _BINARY_TABLES and bool(_MAY_HAVE_BOXES.search(files.head(file)[:1000]))

        named = [file for file in files.given_singly if file.suffix not in (".xml", ".json")]
        # Any table might be a model's predictions, so only Roboflow's are read unasked.
        tables = [file for file in named if is_told or may_have_boxes(file)] or [
            file for file in files.around if file.base_name == "_annotations.csv" and may_have_boxes(file)
        ]
        return [each.file for each in files.contents(tables) if _shape_roles(_roles(_table(each, listing)))]

    def default_task(self) -> str:
        table = _table(self.files.content(self.claimed[0]), self.listing)
        return SEGMENTATION if _shape_roles(_roles(table)) == ("runs",) else DETECTION

    def parse(self, content: Content) -> list[Item]:
        file, table, names = content.file, _table(content, self.listing), class_descriptions(self)
        columns = self._columns(table)
        cells = zip(*(table.columns[at] for at in columns.values()), strict=True)
        rows = [dict(zip(columns, map(str, each), strict=True)) for each in cells]
        by_image: dict[str, list[int]] = {}
        for at, row in enumerate(rows):
            by_image.setdefault(row["path"], []).append(at)
        roles = _shape_roles(columns)
        box_format = self._box_format(roles, rows, file)

        def place_of(at: int) -> str:
            return f"{file.name}:{table.row_numbers[at]}"

        def item_of(image: str) -> Item:
            own, first = by_image[image], rows[by_image[image][0]]
            titled = zip(table.header or (), table.columns, strict=True)
            item = self.listed(file, image, columns={key: [each[at] for at in own] for key, each in titled})
            sides = (first.get(f"image_{s}", None if s in roles else first.get(s)) for s in _SIDES)
            return self.with_shapes(
                item._replace(place=place_of(own[0])),
                [(at, each) for at in own for each in _shapes([rows[at][role] for role in roles], roles)],
                lambda shape: self._object(item, rows[shape[0]], shape[1], box_format, names),
                size=model.stated_size(*sides),
                place_of=lambda shape: place_of(shape[0]),
            )

        is_open_images = table.heading(columns["path"]) == "ImageID"
        items = list(map(item_of, downloaded(self, by_image, file) if is_open_images else by_image))
        annotations = [item.annotation for item in items if item.annotation]
        if roles != ("runs",) and all(max(each.box) <= 1.5 for own in annotations for each in own.objects):
            for annotation in annotations:
                annotation.in_fractions, annotation.size = True, None
        return items

    def _object(
        self, item: Item, row: dict[str, str], cells: list[str], box_format: str, names: Mapping[str, str]
    ) -> Object | None:
        if model.number(row.get("confidence") or 1, "confidence") == 0:
            return None  # The row says that the image has no such object.
        name = model.class_name(row.get("class", "object"))
        parts = [self._runs(item, cells[0])] if "runs" in row and not cells[1:] else []
        box = regions.box_of(parts[0]) if parts else model.box_from(cells, box_format)
        flags = (model.is_set(row.get(flag)) for flag in ("is_crowd", "difficult"))
        return Object(names.get(name, name), box, parts, None, *flags)

    def _box_format(self, roles: tuple[str, ...], rows: Iterable[dict[str, str]], file: File) -> str:
        if found := self.options.box_format or _SHAPES[roles]:
            return found
        boxes = [_values([row[role] for role in roles])[:4] for row in rows] if roles != ("runs",) else []
        # In pixels x and y are a corner, but YOLO's fractions are a centre.
        values = (numbers.to_float(cell) or 0 for box in boxes for cell in box)
        is_corner = roles[0] == "x" and any(value > 1.5 for value in values)
        return "xywh" if is_corner else model.infer_box_format(boxes, file.name)

    def _runs(self, item: Item, cell: str) -> Runs:
        """Reads Kaggle's pairs of a start and a length, which count from 1, down the columns."""
        if not (match := self.find(item)):
            raise Broken("its image is not there")
        try:
            data = self.listing.source.read(self.listing.inventory.images[match.images[0]])
            size = regions.checked_size(*Image.open(io.BytesIO(data)).size[::-1])
            starts, lengths = np.array(cell.split(), np.int64).reshape(-1, 2).T
        except (Rejection, *UNDECODABLE, OverflowError):
            raise Broken(
                "its runs are not pairs of whole numbers, or its image has no size that can be read"
            ) from None
        edges = [0, *np.column_stack([starts - 1, starts - 1 + lengths]).ravel().tolist(), size[0] * size[1]]
        return regions.from_counts(size, np.diff(edges).tolist())

    def _may_be_class(self, heading: str) -> bool:
        is_carried = heading.lower() in map(str.lower, self.listing.options.carried_columns)
        return not (is_carried or is_patient_column(heading) or NOTE_HEADING.fullmatch(heading))

    def _columns(self, table: Table) -> dict[str, int]:
        """Returns the column of each role."""
        options, roles, header = self.options, _roles(table), table.header or []
        for role, flag, given, usual in (
            ("path", "--path-column", options.path_column, FILE_HEADING),
            ("class", "--label-column", next(iter(options.label_column), None), LABEL_HEADING),
        ):
            if given:
                fitting = [at for at, key in enumerate(header) if given.lower() in (key.lower(), str(at + 1))]
            else:
                rest = [at for at in range(len(header)) if at not in roles.values()]
                named = [at for at in rest if usual.fullmatch(header[at])]
                unnumbered = [at for at in rest if header[at] and not header[at].startswith("Unnamed")]
                unnumbered = [at for at in unnumbered if role == "path" or self._may_be_class(header[at])]
                fitting = named or (unnumbered[:1] if role == "path" else unnumbered)
            if len(fitting) == 1:
                roles[role] = fitting[0]
            elif fitting or given or role == "path":
                raise DataError(
                    f"Cannot tell which column of {table.name} is the {role}. Give {flag} one of "
                    f"{some(header, 15)}."
                )
        return roles


def _table(content: Content, listing: Listing) -> Table:
    table = read_table(content, listing.index)
    if table.header and _IMAGE_AND_CLASS.fullmatch(table.header[0]):
        parts = [str(cell).rpartition("_") for cell in table.columns[0]]
        images, classes = list[Cell](each[0] for each in parts), list[Cell](each[2] for each in parts)
        header = ["image", "class", *table.header[1:]]
        return replace(table, header=header, columns=[images, classes, *table.columns[1:]])
    if table.header or not listing.options.labels.box_format:
        return table
    # Without a header, the path comes first, the box is four numbers in a row, and what is left is the class.
    is_number = [all(numbers.is_number(str(cell)) for cell in cells if cell) for cells in table.columns]
    starts = [at for at in range(1, len(is_number) - 3) if all(is_number[at : at + 4])]
    if len(starts) != 1 or len(is_number) > 6:
        raise DataError(
            f"Cannot tell which four columns of {table.name} are the box. Give it a header, such as "
            "file,class,xmin,ymin,xmax,ymax."
        )
    header = ["file", *["class"] * (len(is_number) - 1)]
    header[starts[0] : starts[0] + 4] = EDGES
    return replace(table, header=header)


def _shape_roles(roles: Mapping[str, int]) -> tuple[str, ...]:
    return next((each for each in _SHAPES if roles.keys() >= set(each)), ())


def _roles(table: Table) -> dict[str, int]:
    plain = [re.sub(r"[\W_]|^(bbox|box|roi)", "", each.lower()) for each in table.header or ()]
    pairs = (
        (role, at)
        for role, names in _HEADINGS.items()
        for at, each in enumerate(plain)
        if re.fullmatch(names, each) and (role != "bbox" or "box" in (table.heading(at) or "").lower())
    )
    roles: dict[str, int] = {}
    for role, at in sorted(pairs, key=lambda pair: (table.heading(pair[1]) or "").lower() in _SIDES):
        # Beside w or bbox_width, a bare width is the image's.
        roles[f"image_{role}" if role in roles and role in _SIDES else role] = at
    return roles


def _values(cells: list[str]) -> list[str]:
    """Returns the numbers of a box's cells, or of one cell that may list several boxes."""
    return cells if cells[1:] else _WRAPPING.sub(" ", cells[0]).split()


def _shapes(cells: list[str], roles: tuple[str, ...]) -> list[list[str]]:
    """Returns the cells of each shape in a row, which may say that its image has none."""
    if not any(cells) or cells == ["-1"] or all(map(marks_gap, cells)):
        return []
    values = _values(cells)
    is_list = roles == ("bbox",) and all(numbers.is_number(each) for each in values)
    return [values[start : start + 4] for start in range(0, len(values), 4)] if is_list else [cells]
