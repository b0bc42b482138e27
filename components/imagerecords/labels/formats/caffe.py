"""Lists of an image and a number, beside a file of class names: those of Caffe, DIGITS and CVAT."""

import re
from collections.abc import Iterator
from contextlib import suppress

from imagerecords.errors import DataError, UsageError
from imagerecords.labels import numbers
from imagerecords.labels.files import NAME_FILES, Content, File
from imagerecords.labels.formats.base import Format, Item
from imagerecords.labels.listing import Listing
from imagerecords.labels.tables.parsing import read_table
from imagerecords.labels.types import Target
from imagerecords.labels.vocabulary import Pinned, read_pinned


class Caffe(Format):
    name, tool, reads_shapes, reads_classes = "caffe", "Caffe's list", False, True

    def claim(self) -> list[File]:
        """Any list of numbers looks like Caffe's, so only those that `--labels` names are tried."""
        listing, is_by_hand = self.listing, self.options.label_column or self.options.path_column
        if is_by_hand or not listing.wants_labels or isinstance(listing.asked, Target):
            return []
        return [each.file for each in self.files.contents(self.files.given_singly) if _read(each, listing)]

    def parse(self, content: Content) -> Iterator[Item]:
        found = _read(content, self.listing)
        assert found
        names, rows = found
        ids, last = sorted({each for _, own in rows for each in own}), len(names.names) - 1
        if ids[-1] > last:
            from_one = " If the numbers count from 1, put a name for 0 first, such as none." if ids[0] else ""
            raise DataError(
                f"{content.name} has the number {ids[-1]}, but {names.origin} names only 0 to {last}. "
                f"Give a name for each number, from 0 on.{from_one}"
            )
        if ids[0]:
            self.warnings.append(
                f"No image in {content.name} has the number 0, which is taken for {names.names[0]!r}. "
                f"If the numbers count from 1, put a name for 0 first in {names.origin}."
            )
        self.classes |= dict.fromkeys(names.names)
        if names.file:
            self.use(names.file)
        for image, own in rows:
            yield self.listed(content.file, image, classes=[names.names[each] for each in own] or None)


def _read(content: Content, listing: Listing) -> tuple[Pinned, list[tuple[str, list[int]]]] | None:
    """Returns the names, and each image with its numbers, if the file is such a list."""
    # A baseline's classes are those of an earlier dataset, and say nothing of this file's numbers.
    pinned = None if listing.pinned and listing.pinned.is_open else listing.pinned
    names = pinned or _names_beside(content.file, listing)
    if not names or any(map(numbers.is_number, names.names)) or content.is_binary:
        return None
    table = read_table(content, listing.index)
    if len(table.columns) < 2 or (table.header and (len(table.columns) > 2 or not pinned)):
        return None
    rows = [" ".join(map(str, cells)).split() for cells in zip(*table.columns[1:], strict=True)]
    used, images = {word for row in rows for word in row}, list(map(str, table.columns[0]))
    is_vector = used <= {"0", "1"} and len(set(map(len, rows))) == 1 and len(rows[0]) > 1
    if not used or is_vector or not all(re.fullmatch("[0-9]{1,9}", word) for word in used):
        return None
    are_bits = all(len(word) == len(names.names) and not word.strip("01") for word in used)
    if max(map(int, used)) >= len(names.names) and (are_bits or not pinned):
        return None
    if not any(listing.index.find(image, table.folder) for image in images):
        return None
    return names, [(image, list(map(int, row))) for image, row in zip(images, rows, strict=True)]


def _names_beside(file: File, listing: Listing) -> Pinned | None:
    for name in (name for name in NAME_FILES if name != file.base_name):
        with suppress(DataError, UsageError):  # It is not there, or is some other kind of file.
            names = read_pinned(f"{file.folder}/{name}", listing.files)
            first = names.names[0].split()[0]
            if not (numbers.is_number(first) or listing.index.find(first, file.folder)):
                return names
    return None
