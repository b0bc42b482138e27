"""Tables with a row for each box, known by their header: TensorFlow's kind, and that of Open Images."""

import re
from collections.abc import Iterator, Mapping

from imagerecords.dataset.features import EDGES
from imagerecords.errors import DataError
from imagerecords.labels.annotations import model
from imagerecords.labels.annotations.files import Broken, Content, File
from imagerecords.labels.annotations.model import Annotation, Object
from imagerecords.labels.annotations.pairing import split_of_file
from imagerecords.labels.readers.open_images import class_descriptions
from imagerecords.labels.readers.shapes.base import AnnotationReader, Reading, required
from imagerecords.labels.readers.shapes.pool import Pool
from imagerecords.labels.readers.workbook import read_any_table
from imagerecords.labels.tables.table import FILE_HEADING, LABEL_HEADING, Table
from imagerecords.options import split_names
from imagerecords.options.splits import PATIENT_WORDS, is_patient_column
from imagerecords.wording import count, some

_HEADINGS = {
    "xmin": "xmin|x1|minx|left",
    "ymin": "ymin|y1|miny|top",
    "xmax": "xmax|x2|maxx|right",
    "ymax": "ymax|y2|maxy|bottom",
    "width": "(image|img)?width",
    "height": "(image|img)?height",
    "is_crowd": "iscrowd|isgroupof",
    "difficult": "difficult",
    "confidence": "confidence",
    "split": "split",
}
_MAY_HAVE_BOXES = re.compile(r"(?i)y[\W_]?(max|2)|max[\W_]?y|bottom")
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
            if (
                pool.listing.asked
                if file.suffix in _BINARY_TABLES
                else _MAY_HAVE_BOXES.search(file.head()[:1000])
            )
        ]
        tables = tables or [file for file in unasked if _MAY_HAVE_BOXES.search(file.head()[:1000])]
        return [
            each.file for each in pool.contents(tables) if _roles(_table(each, pool)).keys() >= set(EDGES)
        ]

    def also_labels_images(self) -> bool:
        """Tells whether its columns were named for whole images, or it has just one `label` for each."""
        options = self.pool.listing.options.labels
        tables = [_table(content, self.pool) for content in self.pool.contents(self.claimed)]
        return bool(options.label_column or options.keep_column) or all(
            "label" in map(str.lower, table.header or ())
            and len(set(paths := table.columns[self._columns(table)["path"]])) == len(paths)
            for table in tables
        )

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
            for name, pairing in pairings.items():
                line, first = by_image[name][0]
                if (image := reading.match_image(pairing, f"{file.name}:{line}", name)) is not None:
                    size = model.stated_size(first.get("height"), first.get("width"))
                    found.setdefault(image, Annotation([], size)).objects += _objects(
                        by_image[name], names, file, reading
                    )
                    own = split_of_file(file) if self.claimed[1:] else None
                    reading.join_split(split_names.well_known(first.get("split", "")) or own, [image])
            in_fractions = all(
                max(each.box) <= 1.5 for annotation in found.values() for each in annotation.objects
            )
            for image, annotation in found.items():
                annotation.in_fractions, annotation.size = (
                    in_fractions,
                    None if in_fractions else annotation.size,
                )
                reading.add(image, annotation, file.name)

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
    return table


def _roles(table: Table) -> dict[str, int]:
    plain = [re.sub(r"[\W_]|^(bbox|box|roi)", "", each.lower()) for each in table.header or ()]
    pairs = (
        (role, at)
        for role, names in _HEADINGS.items()
        for at, each in enumerate(plain)
        if re.fullmatch(names, each)
    )
    return dict(pairs)


def _rows(table: Table, columns: Mapping[str, int]) -> Iterator[tuple[int, dict[str, str]]]:
    cells = zip(*(table.columns[place] for place in columns.values()), strict=True)
    for line, row in zip(table.row_numbers, cells, strict=True):
        yield line, dict(zip(columns, map(str, row), strict=True))


def _objects(
    rows: list[tuple[int, dict[str, str]]], names: Mapping[str, str], file: File, reading: Reading
) -> Iterator[Object]:
    for line, row in rows:
        try:
            if (
                not any(row[edge] for edge in EDGES)
                or model.number(row.get("confidence") or 1, "confidence") == 0
            ):
                continue  # The row says that the image has no such object.
            name = model.class_name(row.get("class", "object"))
            left, top, right, bottom = (model.number(row[edge], edge) for edge in EDGES)
            flags = {flag: model.is_set(row.get(flag)) for flag in ("is_crowd", "difficult")}
            yield Object(names.get(name, name), model.in_order((left, top, right, bottom)), (), None, **flags)
        except Broken as problem:
            reading.broken(f"{file.name}:{line}", problem)
