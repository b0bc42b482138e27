"""The files that may hold labels, below IMAGES or wherever options name them, and their content."""

import codecs
import posixpath
import re
import unicodedata
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from functools import cached_property
from typing import Any, NamedTuple
from xml.etree.ElementTree import Element, ParseError
from xml.parsers import expat

import msgspec

from imagerecords import limits, text
from imagerecords.errors import DataError, UsageError
from imagerecords.images.inventory import Inventory, take_inventory
from imagerecords.options import Options
from imagerecords.options.labels import LabelOptions
from imagerecords.reasons import Reason, Rejection
from imagerecords.sources.base import Entry, Source
from imagerecords.sources.opening import open_folder
from imagerecords.storage import Location, prefetch
from imagerecords.wording import byte_size

HEAD_BYTES = 1 << 16
# A format may look for these beside a list, wherever that is. The pipeline's cache follows no others there.
NAME_FILES = ("synsets.txt", "synset_words.txt", "labels.txt", "classes.txt")
# A set has one format throughout, so this many files near the top, and as many from all over, show it.
_SAMPLED = 12
_BINARY = (b"PK\3\4", b"\xd0\xcf\x11\xe0", b"MATLAB 5", b"\x1f\x8b", b"\x93NUMPY", b"PAR1")
_NOT_ASCII = re.compile(r"[\w ]{0,20}[^\0-\x7f][^\0-\x1f,;|\"]{0,20}")
# Python writes NaN and Infinity into JSON, which has no such values. The first group steps over strings.
_NOT_A_NUMBER = re.compile(r'("[^"\\]*(?:\\.[^"\\]*)*")|NaN|-?Infinity')
_DECLARED_ENCODING = re.compile(rb"""<\?xml[^>]*encoding=["']((?!utf)[\w-]+)""", re.IGNORECASE)


class Broken(DataError):
    """Says what is wrong with a file or a label. It may cost only one object or one image."""


class File(NamedTuple):
    source: Source
    entry: Entry
    name: str
    """For messages, which are stored in the dataset. It never has the folders above IMAGES."""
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


class Content:
    """What a file holds. Each way to read it raises Broken, with the line at which it fails."""

    def __init__(self, file: File, encoding: str | None) -> None:
        self.file, self.name, self._encoding = file, file.name, encoding
        self.warning: str | None = None
        """Set once its text was needed, if the encoding had to be guessed."""
        self._lines: dict[Element, int] = {}
        self._data: bytes | None = None

    @property
    def data(self) -> bytes:
        if (size := self.file.entry.size) > limits.TABLE_BYTES:
            raise Broken(
                f"{self.name} has {byte_size(size)}, and a table may have {byte_size(limits.TABLE_BYTES)}. "
                "Give a copy with only the columns that are needed."
            )
        try:
            self._data = self._data or self.file.source.read(self.file.entry)
        except Rejection as rejection:
            raise Broken(f"Cannot use {self.name}: {rejection.detail}.") from None
        return self._data

    @property
    def is_binary(self) -> bool:
        return self.data.startswith(_BINARY)

    @cached_property
    def text(self) -> str:
        if self.is_binary:
            raise Broken(
                f"{self.name} is a binary file, and no table that can be read. Save it as CSV or .xlsx."
            )
        try:
            decoded = text.decode(self.data, self._encoding)
        except UnicodeError:
            raise Broken(
                f"{self.name} is not {self._encoding} text. Give its real encoding with --text-encoding."
                if self._encoding
                else f"Cannot tell the encoding of {self.name}. Name it with --text-encoding, "
                "or save it as UTF-8."
            ) from None
        if decoded.is_guessed and (word := _NOT_ASCII.search(decoded.text)):
            self.warning = (
                f"{self.name} was read as Windows-1252, which gives names such as {word[0].strip()!r}. "
                f"{text.GUESSED}, such as gbk, cp932 or cp1251."
            )
        return decoded.text

    def lines(self) -> Iterator[tuple[int, str]]:
        """Yields each line that is not blank, with its number."""
        lines = (line.strip(" \t\ufeff\xa0") for line in re.split(r"\r\n?|\n", self.text))
        return ((number, line) for number, line in enumerate(lines, 1) if line.strip())

    def json(self, shape: Any) -> Any:
        """Returns the value, in the given type."""
        text = self.text
        if "NaN" in text or "Infinity" in text:
            text = _NOT_A_NUMBER.sub(lambda found: found[1] or "null", text)
        try:
            return msgspec.json.decode(text, type=shape)
        except (msgspec.DecodeError, UnicodeError, RecursionError) as problem:
            line = ""
            if at := re.search(r"\(byte (\d+)\)|truncated", str(problem)):
                before = text.encode()[: int(at[1]) if at[1] else None]
                line = f", on line {before.count(10) + 1}"
            raise Broken(f"it is not the JSON that was expected ({problem}{line})") from None

    @cached_property
    def xml(self) -> Element:
        from defusedxml import DefusedXmlException, ElementTree

        if not self._encoding and (declared := _DECLARED_ENCODING.match(self.data)):
            with suppress(LookupError):
                self._encoding = codecs.lookup(declared[1].decode()).name
        try:
            root: Element = ElementTree.fromstring(self.text.lstrip())
        except DefusedXmlException:
            raise Broken("it declares XML entities, which are never expanded") from None
        except (ParseError, ValueError) as problem:
            raise Broken(f"it is not XML that can be read ({problem})") from None
        return root

    def place_of(self, element: Element) -> str:
        """Returns the file's name and the line on which an element of `xml` starts."""
        if not self._lines:
            root, text = self.xml, self.text.lstrip()  # It is known by now to declare no entities.
            parser, lines, skipped = expat.ParserCreate(), [], self.text.removesuffix(text).count("\n")
            parser.StartElementHandler = lambda *_: lines.append(skipped + parser.CurrentLineNumber)
            parser.Parse(text, True)
            self._lines = dict(zip(root.iter(), lines, strict=True))
        return f"{self.name}:{self._lines[element]}"


class Files:
    """The files that options name, and those below IMAGES that are no images."""

    def __init__(self, source: Source, inventory: Inventory, options: LabelOptions) -> None:
        self._source, self._inventory, self._options = source, inventory, options
        self.root = str(source).rstrip("/")
        self._heads: dict[File, str] = {}

    @cached_property
    def around(self) -> list[File]:
        return [File.of(self._source, entry) for entry in _plain(self._inventory.others)]

    @cached_property
    def by_option(self) -> dict[str, list[File]]:
        """Returns the file, or the files in the folder, that each `--labels` names. Masks are among them."""
        return {name: self.named(name, "--labels") for name in self._options.labels if isinstance(name, str)}

    @cached_property
    def given(self) -> list[File]:
        return list(dict.fromkeys(file for files in self.by_option.values() for file in files))

    @property
    def given_singly(self) -> list[File]:
        return [files[0] for files in self.by_option.values() if len(files) == 1]

    def candidates(self, *suffixes: str) -> list[File]:
        """Returns the files that may hold labels. `--labels` may also name a table of splits or groups."""
        return self.helpers(lambda file: file.suffix in suffixes)

    def helpers(self, fits: Callable[[File], object]) -> list[File]:
        """Returns the files, such as lists of classes, that labels may need. Given ones win."""
        return list(filter(fits, self.given)) or list(filter(fits, self.around))

    def head(self, file: File) -> str:
        """Returns the start of a file, by which its format is known."""
        if file not in self._heads:
            if len(self._heads) > _SAMPLED**2:
                self._heads.clear()
            try:
                start = file.source.read(file.entry, HEAD_BYTES)
            except Rejection:
                start = b""
            self._heads[file] = text.decode(start, errors="replace").text
        return self._heads[file]

    def content(self, file: File) -> Content:
        return Content(file, self._options.text_encoding)

    def contents(self, files: Sequence[File]) -> Iterator[Content]:
        def fetch(file: File) -> Content:
            content = self.content(file)
            with suppress(Broken):
                _ = content.data
            return content

        if any(file.source.is_remote for file in files):
            return prefetch.ahead(fetch, files, lambda file: file.entry.size)
        return map(self.content, files)

    def read(self, name: str, flag: str) -> Content:
        if Location.of(name).is_folder() or (files := self.named(name, flag))[1:]:
            raise UsageError(f"{flag} takes a file, and {name} is a folder.")
        return self.content(files[0])

    def named(self, name: str, flag: str) -> list[File]:
        """Finds a file or folder where it is named, or else below IMAGES, as in an archive."""
        location = Location.of(name)
        if location.uri == self.root:
            return self.around
        path = location.uri.removeprefix(self.root + "/")
        if path == location.uri and location.exists():
            return _outside(location, location.name)
        # What is named is read even if it is hidden or excluded, but not such files within a named folder.
        path = path if path != location.uri else posixpath.normpath(name.replace("\\", "/"))
        others, images = self._inventory.others, self._inventory.images
        entries = [entry for entry in others if entry.path == path] or [
            entry for entry in (*_plain(others), *images) if entry.path.startswith(f"{path}/")
        ]
        if not entries and not location.exists():
            raise UsageError(f"{flag} names {name}, but there is no such file, here or below {self.root}.")
        return [File.of(self._source, entry) for entry in entries] or _outside(location, path)


def near_the_top(files: list[File], most: int) -> list[File]:
    return sorted(files, key=lambda file: (file.path.count("/"), -file.entry.size))[:most]


def sample(files: list[File]) -> list[File]:
    return list(dict.fromkeys(near_the_top(files, _SAMPLED) + files[:: len(files) // _SAMPLED + 1]))


def folder_entries(folder: Location) -> tuple[Source, list[Entry]]:
    """Lists a folder that `--labels` names."""
    inventory = take_inventory(source := open_folder(folder))
    return source, [*_plain(inventory.others), *inventory.images]


def _outside(location: Location, name: str) -> list[File]:
    if not location.is_folder():
        entry = Entry(location.name, location.stat().size or 0)
        return [File(open_folder(location.parent), entry, name, name)]
    source, entries = folder_entries(location)
    files = (File.of(source, entry) for entry in entries)
    return [file._replace(name=f"{name}/{file.name}", path=f"{name}/{file.path}") for file in files]


def with_reason(entries: Iterable[Entry], reason: Reason) -> list[Entry]:
    return [entry for entry in entries if entry.verdict and entry.verdict.reason is reason]


def _plain(others: Iterable[Entry]) -> list[Entry]:
    return with_reason(others, Reason.NOT_AN_IMAGE)


def stored_options(options: Options, inputs: Iterable[Location]) -> dict[str, Any]:
    """Returns the options that shape the data, with no path above the inputs, which may name people."""
    roots, paths = [each.uri for each in inputs], {*reached_by(options), *options.inputs.add_images}
    if options.embedding.embed and Location.of(options.embedding.backbone).is_folder():
        paths.add(options.embedding.backbone)

    def short_path(location: Location) -> str:
        below = (location.uri[len(root) + 1 :] for root in roots if location.uri.startswith(f"{root}/"))
        return next(below, location.name)

    def shorten(value: Any) -> Any:
        if isinstance(value, dict):
            return {key: shorten(each) for key, each in value.items()}
        if isinstance(value, list):
            return list(map(shorten, value))
        return short_path(Location.of(value)) if value in paths else value

    return dict(shorten(options.shaping_the_data(with_defaults=True)))


def reached_by(options: Options) -> list[str]:
    """Returns the files that options name, and those that a reader may look for beside them."""
    lists = options.splits.split_from.values() if isinstance(options.splits.split_from, Mapping) else ()
    tables = [each for each in options.labels.labels if isinstance(each, str)]
    beside = [(Location.of(table).parent / name).uri for table in tables for name in NAME_FILES]
    of_classes = options.inputs.rename_classes, options.inputs.keep_classes
    named = (*tables, options.labels.classes, *lists, *beside, *options.labels.corrections, *of_classes)
    return [each for each in named if isinstance(each, str)]
