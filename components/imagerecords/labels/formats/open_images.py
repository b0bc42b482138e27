"""The image-level labels of Open Images, in which a confidence of 0 says that a class is absent."""

import csv
import io
import re
from collections import defaultdict
from collections.abc import Collection, Iterator

from imagerecords.errors import DataError
from imagerecords.labels import numbers
from imagerecords.labels.cells import clean
from imagerecords.labels.files import Broken, Content, File
from imagerecords.labels.formats.base import Format, Item
from imagerecords.labels.tables.parsing import read_table
from imagerecords.labels.vocabulary import distinct_names
from imagerecords.wording import count

_HEADINGS = ("imageid", "labelname", "confidence")
_PRESENT = 0.5


class OpenImages(Format):
    name, tool, suffixes, reads_shapes, reads_classes = "open-images", "Open Images", (".csv",), False, True
    mark = re.compile(r"(?im)^(?!.*xmin)(?=.*\bimageid\b)(?=.*\blabelname\b).*\bconfidence\b")

    def claim(self) -> list[File]:
        columns = [each.lower() for each in self.options.label_column]
        is_by_hand = self.listing.options.carried_columns or columns not in ([], ["labelname"], ["3"])
        return [] if is_by_hand else super().claim()

    def parse(self, content: Content) -> Iterator[Item]:
        table, names, self.has_lists = read_table(content, self.listing.index), class_descriptions(self), True
        columns = dict(zip(map(str.lower, table.header or ()), table.columns, strict=False))
        if not columns.keys() >= set(_HEADINGS):
            raise Broken("it lacks one of the columns ImageID, LabelName and Confidence")
        present: dict[str, dict[str, None]] = {}
        absent: dict[str, set[str]] = defaultdict(set)
        unsure = 0
        needed = (map(str, columns[heading]) for heading in _HEADINGS)
        for line, image, key, cell in zip(table.row_numbers, *needed, strict=True):
            if (confidence := numbers.to_float(cell)) is None or not 0 <= confidence <= 1:
                raise DataError(
                    f"{content.name}, row {line}, has the Confidence {cell!r}. Give a number from 0 to 1."
                )
            classes = present.setdefault(image, {})
            if confidence >= _PRESENT:
                classes[names.get(key, key)] = None
            else:
                absent[image].add(names.get(key, key))
            unsure += 0 < confidence < 1
        for image in downloaded(self, present, content.file):
            yield self.listed(content.file, image, classes=list(present[image]))
            if absent[image] & present[image].keys():  # That is a second opinion.
                undisputed = [name for name in present[image] if name not in absent[image]]
                yield self.listed(content.file, image, classes=undisputed)
        if unsure:
            self.warnings.append(
                f"{content.name} has {count(unsure, 'row')} with a Confidence between 0 and 1. "
                f"A class counts as present from {_PRESENT} up."
            )


def downloaded(format: Format, images: Collection[str], file: File) -> list[str]:
    """Returns the images that are here. The tables cover the whole set, and few people download all of it."""
    found = [image for image in images if format.listing.index.find(image, file.folder)] or list(images)
    if elsewhere := len(images) - len(found):
        format.warnings.append(f"{file.name} also labels {count(elsewhere, 'image')} not found here.")
    return found


def class_descriptions(format: Format) -> dict[str, str]:
    """Returns the name for each id, from those of `--labels` that describe the classes."""
    names: dict[str, str] = {}
    for file in format.files.given_singly:
        if "class" in file.base_name.lower() and file.suffix == ".csv" and file not in format.claimed:
            with format.required(file) as content:
                rows = csv.reader(io.StringIO(content.text, newline=""))
                names |= {clean(row[0]): clean(row[1]) for row in rows if len(row) == 2}
    return distinct_names(names)
