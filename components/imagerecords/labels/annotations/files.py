"""The files that may hold annotations, below IMAGES or elsewhere, and how their content is parsed."""

import codecs
import posixpath
import re
import unicodedata
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import chain, repeat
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
    _lines: dict[Element, int] = field(default_factory=dict)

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

    def _lines_of(self, tag: str) -> list[int]:
        """Returns the line on which each element of `xml` with this tag starts."""
        lines, line, place = [], 1, 0
        for found in re.finditer(rf"<!--.*?-->|(<{re.escape(tag)})[\s/>]", self.text, re.DOTALL):
            line, place = line + self.text.count("\n", place, found.start()), found.start()
            lines += [line] if found[1] else []
        return lines

    def line_of(self, element: Element, root: Element) -> int:
        if element not in self._lines:
            self._lines |= zip(
                root.iter(element.tag), chain(self._lines_of(element.tag), repeat(1)), strict=False
            )
        return self._lines[element]


def contents(files: Sequence[File], encoding: str | None) -> Iterator[Content]:
    def read(file: File) -> Content:
        return Content.of(file, encoding)

    if any(file.source.is_remote for file in files):
        return prefetch.ahead(read, files, lambda file: file.entry.size)
    return map(read, files)
