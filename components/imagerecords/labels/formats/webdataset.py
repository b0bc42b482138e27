"""WebDataset: the class of each image is in a .cls file beside it."""

import re
from collections.abc import Iterator

from imagerecords.labels.files import Content
from imagerecords.labels.formats.base import Format, Item


class WebDataset(Format):
    name, tool, suffixes, mark = "webdataset", "WebDataset", (".cls",), re.compile(r"\A.{1,200}\s*(\n|\Z)")
    reads_shapes, reads_classes, has_file_per_image = False, True, True

    def parse(self, content: Content) -> Iterator[Item]:
        yield Item(content.file, classes=[line for _, line in content.lines()])
