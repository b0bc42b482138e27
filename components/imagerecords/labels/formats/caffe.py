"""Lists of an image and a number, beside a file of class names: those of Caffe, DIGITS and CVAT."""

from contextlib import suppress
from dataclasses import replace

from imagerecords.errors import DataError
from imagerecords.labels import numbers
from imagerecords.labels.cells import Cell
from imagerecords.labels.formats.whole_images import ParsedExport, ToolExport, label_cell
from imagerecords.labels.readers.base import Listing
from imagerecords.labels.side_files import NAME_FILES, SideFile
from imagerecords.labels.tables import formats
from imagerecords.labels.types import (
    NoLabel,
    Target,
)
from imagerecords.labels.vocabulary import Pinned, read_pinned


class Caffe(ToolExport):
    format, tool = "caffe", "Caffe"
    shape = f"lines of an image and a number, with --classes or beside one of {', '.join(NAME_FILES)}"

    @classmethod
    def recognise(cls, file: SideFile, listing: Listing) -> ParsedExport | None:
        options, asked = listing.options.labels, listing.asked
        # A baseline's classes are those of an earlier dataset, and say nothing of this file's numbers.
        pinned = None if listing.pinned and listing.pinned.is_open else listing.pinned
        if (
            file.is_binary
            or options.label_column
            or options.path_column
            or isinstance(asked, Target | NoLabel)
        ):
            return None
        if not (names := pinned or _names_beside(file, listing)) or any(map(numbers.is_number, names.names)):
            return None
        table = formats.read_table(file, listing.index)
        if len(table.columns) < 2 or (table.header and (len(table.columns) > 2 or not pinned)):
            return None
        rows = [" ".join(map(str, cells)).split() for cells in zip(*table.columns[1:], strict=True)]
        used = {word for row in rows for word in row}
        is_vector = used <= {"0", "1"} and len(set(map(len, rows))) == 1 and len(rows[0]) > 1
        if (
            not used
            or is_vector
            or not all(word.isascii() and word.isdecimal() and len(word) < 10 for word in used)
        ):
            return None
        if not any(listing.index.find(str(cell), table.folder) for cell in table.columns[0]):
            return None
        ids, last = sorted(map(int, used)), len(names.names) - 1
        are_bits = all(len(word) == last + 1 and not word.strip("01") for word in used)
        if ids[-1] > last and (are_bits or not pinned):
            return None
        if ids[-1] > last:
            from_one = " If the numbers count from 1, put a name for 0 first, such as none." if ids[0] else ""
            raise DataError(
                f"{file.name} has the number {ids[-1]}, but {names.origin} names only 0 to {last}. "
                f"Give a name for each number, from 0 on.{from_one}"
            )
        labels: list[Cell] = [
            label_cell([names.names[int(word)] for word in row] or None, listing) for row in rows
        ]
        header = table.header or ["image", "label"]
        warning = (
            f"No image in {file.name} has the number 0, which is taken for {names.names[0]!r}. "
            f"If the numbers count from 1, put a name for 0 first in {names.origin}."
        )
        return ParsedExport(
            table=replace(table, header=header, columns=[table.columns[0], labels], path_column=0),
            label=header[1],
            classes=names.names,
            warnings=[warning] if ids[0] else [],
            other_files=[names.file] if names.file and not pinned else [],
        )


def _names_beside(file: SideFile, listing: Listing) -> Pinned | None:
    for name in NAME_FILES:
        path = f"{file.folder}/{name}"
        if not file.path.endswith(name) and listing.files.exists(path):
            with suppress(DataError):  # It is some other kind of file.
                names = read_pinned(path, listing.files)
                first = names.names[0].split()[0]
                if not (numbers.is_number(first) or listing.index.find(first, file.folder)):
                    return names
    return None
