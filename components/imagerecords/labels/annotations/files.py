"""The files that may hold annotations, below IMAGES or elsewhere, and how their content is parsed."""

import codecs
import posixpath
import re
import unicodedata
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple
from xml.etree.ElementTree import Element, ParseError

import msgspec

from imagerecords import text
from imagerecords.errors import DataError, StoreError
from imagerecords.labels.side_files import SideFile, SideFiles
from imagerecords.reasons import Rejection
from imagerecords.sources.base import Entry, Source
from imagerecords.storage import prefetch

HEAD_BYTES = 1 << 16
# Python writes NaN and Infinity into JSON, which has no such values. The first group steps over strings.
_NOT_A_NUMBER = re.compile(r'("[^"\\]*(?:\\.[^"\\]*)*")|NaN|-?Infinity')
_DECLARED_ENCODING = re.compile(rb"""<\?xml[^>]*encoding=["']((?!utf)[\w-]+)""", re.IGNORECASE)


class Broken(Exception):
    """Says what is wrong with an annotation, which costs only its object or its image."""


class File(NamedTuple):
    source: Source
    entry: Entry
    name: str
    path: str
    """Below IMAGES, or else from the folder or file that `--labels` names."""

    @classmethod
    def of(cls, source: Source, entry: Entry) -> "File":
        return cls(source, entry, entry.path, unicodedata.normalize("NFC", entry.path))

    @property
    def base_name(self) -> str:
        return self.path.rpartition("/")[2]

    @property
    def stem(self) -> str:
        return posixpath.splitext(self.base_name)[0]

    @property
    def suffix(self) -> str:
        return posixpath.splitext(self.name)[1].lower()

    @property
    def folder(self) -> str:
        """Returns the absolute path of the folder that holds it."""
        return posixpath.dirname(f"{str(self.source).rstrip('/')}/{self.entry.path}")

    def head(self) -> str:
        """Returns its start, by which a reader knows its format."""
        with suppress(Rejection):
            return text.decode(self.source.read(self.entry, HEAD_BYTES), errors="replace").text
        return ""


@dataclass
class Content:
    """What a file holds. Each way to parse it raises Broken, with the line at which it fails."""

    file: File
    _read: SideFile | str
    """The file, or why it cannot be had."""
    warning: str | None = None
    """Set once its text was needed, if the encoding had to be guessed."""

    @classmethod
    def of(cls, file: File, encoding: str | None) -> "Content":
        try:
            return cls(
                file, replace(SideFiles(file.source, [], encoding).read_entry(file.entry), name=file.name)
            )
        except StoreError:
            raise
        except DataError as problem:
            return cls(file, str(problem).rstrip("."))

    @property
    def side_file(self) -> SideFile:
        if isinstance(self._read, str):
            raise Broken(self._read)
        return self._read

    @cached_property
    def text(self) -> str:
        try:
            self.warning = self.side_file.warning
            return self.side_file.decoded.text
        except DataError as problem:
            raise Broken(str(problem).rstrip(".")) from None

    def lines(self) -> Iterator[tuple[int, str]]:
        """Yields each line that is not empty, with its number."""
        lines = (line.strip(" \t\ufeff\xa0") for line in re.split(r"\r\n?|\n", self.text))
        return ((number, line) for number, line in enumerate(lines, 1) if line)

    def json(self, shape: Any) -> Any:
        """Returns the value, in the given type."""
        text = self.text
        if "NaN" in text or "Infinity" in text:
            text = _NOT_A_NUMBER.sub(lambda found: found[1] or "null", text)
        try:
            return msgspec.json.decode(text, type=shape)
        except (msgspec.DecodeError, UnicodeError, RecursionError) as problem:
            at = re.search(r"\(byte (\d+)\)", str(problem))
            before = (
                text.encode()[: int(at[1])] if at else text.encode() if "truncated" in str(problem) else None
            )
            line = "" if before is None else f", on line {before.count(10) + 1}"
            raise Broken(f"it is not the JSON that was expected ({problem}{line})") from None

    def xml(self) -> Element:
        from defusedxml import DefusedXmlException, ElementTree

        if not self.side_file.encoding and (declared := _DECLARED_ENCODING.match(self.side_file.data)):
            with suppress(LookupError):
                self._read = replace(self.side_file, encoding=codecs.lookup(declared[1].decode()).name)
        try:
            root: Element = ElementTree.fromstring(self.text.lstrip())
        except DefusedXmlException:
            raise Broken("it declares XML entities, which are never expanded") from None
        except (ParseError, ValueError) as problem:
            raise Broken(f"it is not XML that can be read ({problem})") from None
        return root

    def line_of(self, element: Element, root: Element) -> int:
        """Returns the line on which an element of `xml` starts."""
        tags = re.compile(rf"<!--.*?-->|(<{re.escape(element.tag)})[\s/>]", re.DOTALL)
        starts = [found.start() for found in tags.finditer(self.text) if found[1]]
        place = list(root.iter(element.tag)).index(element)
        return self.text.count("\n", 0, starts[place] if starts[place:] else 0) + 1


def contents(files: Sequence[File], encoding: str | None) -> Iterator[Content]:
    def read(file: File) -> Content:
        return Content.of(file, encoding)

    if any(file.source.is_remote for file in files):
        return prefetch.ahead(read, files, lambda file: file.entry.size)
    return map(read, files)
