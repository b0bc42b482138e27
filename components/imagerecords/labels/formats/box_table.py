"""Tables with a row for each box, or for each of Kaggle's run-length masks, known by their header."""

import io
import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import replace
from functools import partial

import numpy as np
from PIL import Image

from imagerecords.dataset.features import EDGES
from imagerecords.errors import DataError
from imagerecords.images.thumbnails import UNDECODABLE
from imagerecords.labels import numbers
from imagerecords.labels.annotations import model, regions
from imagerecords.labels.annotations.files import Broken, Content, File
from imagerecords.labels.annotations.model import Annotation, Object
from imagerecords.labels.annotations.pairing import split_of_file
from imagerecords.labels.cells import marks_gap
from imagerecords.labels.formats.open_images import class_descriptions
from imagerecords.labels.formats.pool import Pool
from imagerecords.labels.formats.shapes import AnnotationReader, Reading, required
from imagerecords.labels.formats.workbook import read_any_table
from imagerecords.labels.tables.table import FILE_HEADING, LABEL_HEADING, NOTE_HEADING, Table
from imagerecords.options import split_names
from imagerecords.options.labels import DETECTION, SEGMENTATION
from imagerecords.options.splits import PATIENT_WORDS, is_patient_column
from imagerecords.reasons import Rejection
from imagerecords.wording import count, some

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
_SIDES = ("height", "width")
_BINARY_TABLES = (".xlsx", ".xlsm", ".parquet")


class BoxTables(AnnotationReader):
    format, tool = "table", "a table of boxes"

    @classmethod
    def claim(cls, pool: Pool) -> list[File]:
        named = [files[0] for name, files in pool.by_option.items() if len(files) == 1]
        # Any table might be a model's predictions, so only Roboflow's are read unasked.
        unasked = [file for file in pool.around if file.base_name == "_annotations.csv"]
        tables = [
            file
            for file in named
            if file.suffix not in (".xml", ".json")
            if pool.listing.asked
            or pool.listing.options.labels.box_format
            or (file.suffix not in _BINARY_TABLES and _MAY_HAVE_BOXES.search(file.head()[:1000]))
        ]
        tables = tables or [file for file in unasked if _MAY_HAVE_BOXES.search(file.head()[:1000])]
        return [each.file for each in pool.contents(tables) if _shape_roles(_roles(_table(each, pool)))]

    def default_task(self) -> str:
        tables = (_table(content, self.pool) for content in self.pool.contents(self.claimed[:1]))
        return SEGMENTATION if _shape_roles(_roles(next(tables))) == ("runs",) else DETECTION

    def has_patients(self) -> bool:
        """Tells whether a column that does not name the images may hold patients, subjects or lesions."""
        likely = [file for file in self.claimed if PATIENT_WORDS.search(file.head().partition("\n")[0])]
        tables = (_table(content, self.pool) for content in self.pool.contents(likely))
        return any(
            is_patient_column(heading) and place not in self._columns(table).values()
            for table in tables
            for place, heading in enumerate(table.header or ())
        )

    def collect(self, reading: Reading) -> None:
        described, names = class_descriptions(self.pool.listing, but=[file.name for file in self.claimed])
        reading.used |= dict.fromkeys(file.name for file in described)
        for content in reading.each(self.claimed):
            file, table = content.file, _table(content, self.pool)
            columns = self._columns(table)
            by_image: dict[str, list[tuple[int, dict[str, str]]]] = {}
            for line, row in _rows(table, columns):
                by_image.setdefault(row["path"], []).append((line, row))
            pairings = {name: self.finder.named(name, file) for name in by_image}
            absent = [name for name, pairing in pairings.items() if not pairing.images]
            # The tables of Open Images cover the whole set, and few people download all of it.
            if table.heading(columns["path"]) == "ImageID" and 0 < len(absent) < len(pairings):
                reading.warnings.append(
                    f"{file.name} also has boxes of {count(len(absent), 'image')} not found here."
                )
                pairings = {name: pairing for name, pairing in pairings.items() if pairing.images}
            found: dict[int, Annotation] = {}
            roles = _shape_roles(columns)
            box_format = self._box_format(roles, (row for rows in by_image.values() for _, row in rows), file)
            for name, pairing in pairings.items():
                line, first = by_image[name][0]
                if (image := reading.match_image(pairing, f"{file.name}:{line}", name)) is not None:
                    sides = (
                        first.get(f"image_{side}", None if side in roles else first.get(side))
                        for side in _SIDES
                    )
                    annotation = found.setdefault(image, Annotation([], model.stated_size(*sides)))
                    shape = partial(self._runs, image) if roles == ("runs",) else partial(_box, box_format)
                    annotation.objects += _objects(by_image[name], roles, shape, names, file, reading)
                    own = split_of_file(file) if self.claimed[1:] else None
                    reading.join_split(split_names.well_known(first.get("split", "")) or own, [image])
            boxes = (each.box for annotation in found.values() for each in annotation.objects)
            in_fractions = roles != ("runs",) and all(max(box) <= 1.5 for box in boxes)
            for image, annotation in found.items():
                annotation.in_fractions, annotation.size = (
                    in_fractions,
                    None if in_fractions else annotation.size,
                )
                reading.add(image, annotation, file.name)

    def _box_format(self, roles: tuple[str, ...], rows: Iterable[dict[str, str]], file: File) -> str:
        if found := self.pool.listing.options.labels.box_format or _SHAPES[roles]:
            return found
        boxes = [_values([row[role] for role in roles])[:4] for row in rows] if roles != ("runs",) else []
        # In pixels x and y are a corner, but YOLO's fractions are a centre.
        is_corner = roles[0] == "x" and any(
            (numbers.to_float(cell) or 0) > 1.5 for box in boxes for cell in box
        )
        return "xywh" if is_corner else model.infer_box_format(boxes, file.name)

    def _runs(self, image: int, name: str, cells: list[str]) -> Iterator[Object]:
        """Reads Kaggle's pairs of a start and a length, which count from 1, down the columns."""
        listing = self.pool.listing
        try:
            data = listing.source.read(listing.inventory.images[image])
            size = regions.checked_size(*Image.open(io.BytesIO(data)).size[::-1])
            starts, lengths = np.array(cells[0].split(), np.int64).reshape(-1, 2).T
        except (Rejection, *UNDECODABLE, OverflowError):
            raise Broken(
                "its runs are not pairs of whole numbers, or its image has no size that can be read"
            ) from None
        edges = [0, *np.column_stack([starts - 1, starts - 1 + lengths]).ravel().tolist(), size[0] * size[1]]
        runs = regions.from_counts(size, np.diff(edges).tolist())
        yield Object(name, regions.box_of(runs), [runs])

    def _may_be_class(self, heading: str) -> bool:
        is_carried = heading.lower() in map(str.lower, self.pool.listing.options.carried_columns)
        return not (is_carried or is_patient_column(heading) or NOTE_HEADING.fullmatch(heading))

    def _columns(self, table: Table) -> dict[str, int]:
        """Returns the column of each role."""
        options, roles, header = self.pool.listing.options.labels, _roles(table), table.header or []
        rest = [place for place in range(len(header)) if place not in roles.values()]
        for role, flag, given, usual in (
            ("path", "--path-column", options.path_column, FILE_HEADING),
            ("class", "--label-column", next(iter(options.label_column), None), LABEL_HEADING),
        ):
            if given:
                fitting = [
                    at for at in range(len(header)) if given.lower() in (header[at].lower(), str(at + 1))
                ]
            else:
                named = [at for at in rest if usual.fullmatch(header[at])]
                unnumbered = [at for at in rest if header[at] and not header[at].startswith("Unnamed")]
                unnumbered = [at for at in unnumbered if role == "path" or self._may_be_class(header[at])]
                fitting = named or (unnumbered[:1] if role == "path" else unnumbered)
            if len(fitting) == 1:
                roles[role] = fitting[0]
                rest = [place for place in rest if place != fitting[0]]
            elif fitting or given or role == "path":
                raise DataError(
                    f"Cannot tell which column of {table.name} is the {role}. Give {flag} one of "
                    f"{some(header, 15)}."
                )
        return roles


def _table(content: Content, pool: Pool) -> Table:
    with required(content):
        table = read_any_table(content.side_file, pool.listing)
        content.warning = content.side_file.warning
    if table.header or not pool.listing.options.labels.box_format:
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


def _rows(table: Table, columns: Mapping[str, int]) -> Iterator[tuple[int, dict[str, str]]]:
    cells = zip(*(table.columns[place] for place in columns.values()), strict=True)
    for line, row in zip(table.row_numbers, cells, strict=True):
        yield line, dict(zip(columns, map(str, row), strict=True))


def _values(cells: list[str]) -> list[str]:
    """Returns the numbers of a box's cells, or of one cell that may list several boxes."""
    return cells if cells[1:] else _WRAPPING.sub(" ", cells[0]).split()


def _box(box_format: str, name: str, cells: list[str]) -> Iterator[Object]:
    values = _values(cells)
    if not all(numbers.is_number(each.replace(",", ".")) for each in values) and not cells[1:]:
        raise Broken(f"its bbox {cells[0]!r:.60} is no list of numbers; give each edge a column")
    for start in range(0, len(values), 4):
        yield Object(name, model.box_from(values[start : start + 4], box_format))


def _objects(
    rows: list[tuple[int, dict[str, str]]],
    roles: tuple[str, ...],
    shapes: Callable[[str, list[str]], Iterator[Object]],
    names: Mapping[str, str],
    file: File,
    reading: Reading,
) -> Iterator[Object]:
    for line, row in rows:
        cells = [row[role] for role in roles]
        try:
            is_empty = not any(cells) or cells == ["-1"] or all(map(marks_gap, cells))
            if is_empty or model.number(row.get("confidence") or 1, "confidence") == 0:
                continue  # The row says that the image has no such object.
            name = model.class_name(row.get("class", "object"))
            for each in shapes(names.get(name, name), cells):
                each.is_crowd, each.difficult = (
                    model.is_set(row.get(flag)) for flag in ("is_crowd", "difficult")
                )
                yield each
        except Broken as problem:
            reading.broken(f"{file.name}:{line}", problem)
