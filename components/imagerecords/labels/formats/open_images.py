"""The image-level labels of Open Images, in which a confidence of 0 says that a class is absent."""

import csv
import io
from collections.abc import Collection

from imagerecords.errors import DataError
from imagerecords.labels import numbers
from imagerecords.labels.cells import Cell, clean
from imagerecords.labels.formats.whole_images import ParsedExport, ToolExport, label_cell, table_of
from imagerecords.labels.readers.base import Listing
from imagerecords.labels.side_files import SideFile
from imagerecords.labels.tables import formats
from imagerecords.labels.vocabulary import distinct_names
from imagerecords.wording import count

_HEADINGS = ("imageid", "labelname", "confidence")
_PRESENT = 0.5


class OpenImages(ToolExport):
    format, tool = "open-images", "Open Images"
    shape = "a table with the columns ImageID, LabelName and Confidence"

    @classmethod
    def recognise(cls, file: SideFile, listing: Listing) -> ParsedExport | None:
        options = listing.options
        if options.labels.keep_column or options.splits.group_column or options.labels.label_column[1:]:
            return None
        if file.is_binary or not all(name in file.decoded.text[:10_000].lower() for name in _HEADINGS):
            return None
        table = formats.read_table(file, listing.index)
        header = table.header or []
        places = {heading.lower(): place for place, heading in enumerate(header)}
        if not places.keys() >= set(_HEADINGS) or "xmin" in places:
            return None
        label = header[places["labelname"]]
        if options.labels.label_column and options.labels.label_column[0].lower() not in (
            "labelname",
            str(places["labelname"] + 1),
        ):
            return None
        descriptions, names = class_descriptions(listing)
        present: dict[Cell, dict[str, None]] = {}
        absent: dict[Cell, set[str]] = {}
        unsure = 0
        rows = zip(table.row_numbers, *(table.columns[places[name]] for name in _HEADINGS), strict=True)
        for line, image, mid, cell in rows:
            if (confidence := numbers.to_float(str(cell))) is None or not 0 <= confidence <= 1:
                raise DataError(
                    f"{file.name}, row {line}, has the Confidence {cell!r}. Give a number from 0 to 1."
                )
            name, classes = names.get(str(mid), str(mid)), present.setdefault(image, {})
            if confidence >= _PRESENT:
                classes[name] = None
            else:
                absent.setdefault(image, set()).add(name)
            if 0 < confidence < 1:
                unsure += 1
        # The tables cover the whole set, and few people download all of it.
        images = [image for image in present if listing.index.find(str(image), file.folder)] or list(present)
        opinions = [(image, list(present[image])) for image in images]
        opinions += [
            (i, [n for n in present[i] if n not in absent[i]])
            for i in images
            if absent.get(i, set()) & present[i].keys()
        ]
        warnings = []
        if len(images) < len(present):
            warnings.append(
                f"{file.name} also labels {count(len(present) - len(images), 'image')} not found here."
            )
        if unsure:
            warnings.append(
                f"{file.name} has {count(unsure, 'row')} with a Confidence between 0 and 1. "
                f"A class counts as present from {_PRESENT} up."
            )
        columns: dict[str, list[Cell]] = {
            header[places["imageid"]]: [image for image, _ in opinions],
            label: [label_cell(classes, listing) for _, classes in opinions],
        }
        exported = table_of(file, columns, header[places["imageid"]])
        return ParsedExport(
            table=exported, label=label, has_lists=True, warnings=warnings, other_files=descriptions
        )


def class_descriptions(listing: Listing, but: Collection[str] = ()) -> tuple[list[SideFile], dict[str, str]]:
    """Returns those of `--labels` that give the classes' names, and the name for each id in them."""
    given = (each for each in listing.options.labels.labels if isinstance(each, str))
    files = [
        listing.files.read(name, "--labels") for name in given if "class" in name.rpartition("/")[2].lower()
    ]
    files = [
        file
        for file in files
        if file.name not in but
        if not file.is_binary and "confidence" not in file.decoded.text[:200].lower()
    ]
    rows = (row for file in files for row in csv.reader(io.StringIO(file.decoded.text, newline="")))
    names = {clean(row[0]): clean(row[1]) for row in rows if len(row) == 2}
    return files, distinct_names(names)
