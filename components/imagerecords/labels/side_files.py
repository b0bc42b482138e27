"""Reads the files that options name: tables, lists of images and lists of classes."""

import posixpath
import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from imagerecords import limits, text
from imagerecords.errors import DataError, UsageError
from imagerecords.options import Options
from imagerecords.reasons import Rejection
from imagerecords.sources.base import Entry, Source
from imagerecords.storage import Location
from imagerecords.wording import byte_size

# A reader may look for these beside a table, wherever that is. The pipeline's cache follows no others there.
NAME_FILES = ("synsets.txt", "synset_words.txt", "labels.txt", "classes.txt")

_NOT_ASCII = re.compile(r"[\w ]{0,20}[^\0-\x7f][^\0-\x1f,;|\"]{0,20}")


@dataclass(frozen=True)
class SideFile:
    name: str
    """Its path below IMAGES, or else its name alone, since messages about it are stored in the dataset."""
    folder: str
    """The absolute path of the folder that holds it."""
    data: bytes
    path: str
    """Below IMAGES, if it is there."""
    encoding: str | None = None
    """As `--text-encoding` gives it."""

    @cached_property
    def decoded(self) -> text.Decoded:
        if self.is_binary:
            raise DataError(
                f"{self.name} is a binary file, and no table that can be read. Save it as CSV or .xlsx."
            )
        try:
            return text.decode(self.data, self.encoding)
        except UnicodeError:
            raise DataError(
                f"{self.name} is not {self.encoding} text. Give its real encoding with --text-encoding."
                if self.encoding
                else f"Cannot tell the encoding of {self.name}. Name it with --text-encoding, "
                "or save it as UTF-8."
            ) from None

    @property
    def is_binary(self) -> bool:
        return self.data.startswith(
            (b"PK\3\4", b"\xd0\xcf\x11\xe0", b"MATLAB 5", b"\x1f\x8b", b"\x93NUMPY", b"PAR1")
        )

    @property
    def warning(self) -> str | None:
        """Returns a warning, if its encoding had to be guessed."""
        if (
            self.is_binary
            or not self.decoded.is_guessed
            or not (word := _NOT_ASCII.search(self.decoded.text))
        ):
            return None
        return (
            f"{self.name} was read as Windows-1252, which gives names such as {word[0].strip()!r}. "
            f"{text.GUESSED}, such as gbk, cp932 or cp1251."
        )


def short_path(path: str, roots: Iterable[str]) -> str:
    """Returns a path below one of the inputs, or else its last name. The folders above may name people."""
    location = Location.of(path)
    return next(
        (location.uri[len(root) + 1 :] for root in roots if location.uri.startswith(f"{root}/")),
        location.name,
    )


def stored_options(options: Options, inputs: Iterable[Location]) -> dict[str, Any]:
    """Returns the options that shape the data, with no path above the inputs."""
    roots, paths = [each.uri for each in inputs], {*reached_by(options), *options.inputs.add_images}
    if options.embedding.embed and Location.of(options.embedding.backbone).is_folder():
        paths.add(options.embedding.backbone)

    def shorten(value: Any) -> Any:
        if isinstance(value, dict):
            return {key: shorten(each) for key, each in value.items()}
        if isinstance(value, list):
            return list(map(shorten, value))
        return short_path(value, roots) if value in paths else value

    return dict(shorten(options.shaping_the_data(with_defaults=True)))


def reached_by(options: Options) -> list[str]:
    """Returns the files that options name, and those that a reader may look for beside them."""
    lists = options.splits.split_from.values() if isinstance(options.splits.split_from, Mapping) else ()
    tables = [each for each in options.labels.labels if isinstance(each, str)]
    beside = [(Location.of(table).parent / name).uri for table in tables for name in NAME_FILES]
    named = (
        *tables,
        options.labels.classes,
        *lists,
        *beside,
        *options.labels.corrections,
        options.inputs.rename_classes,
        options.inputs.keep_classes,
    )
    return [each for each in named if isinstance(each, str)]


class SideFiles:
    """Finds a file where it is named, or else below IMAGES, which is the only way into an archive."""

    def __init__(self, source: Source, entries: list[Entry], encoding: str | None = None) -> None:
        self._source, self._encoding = source, encoding
        self._entries = {entry.path: entry for entry in entries}
        self.root = str(source).rstrip("/")

    def exists(self, name: str) -> bool:
        location = Location.of(name)
        return location.uri.removeprefix(self.root + "/") in self._entries or location.stat().is_file

    def read(self, name: str, flag: str) -> SideFile:
        location = Location.of(name)
        below = location.uri.removeprefix(self.root + "/")
        if location.is_folder():
            raise UsageError(f"{flag} takes a file, and {name} is a folder.")
        if location.exists():
            _check_size(name, location.stat().size)
            short = short_path(name, [self.root])
            return SideFile(short, location.parent.uri, location.read_bytes(), below, self._encoding)
        if entry := self._entries.get(below) or self._entries.get(
            posixpath.normpath(name.replace("\\", "/"))
        ):
            return self.read_entry(entry)
        raise UsageError(f"{flag} names {name}, but there is no such file, here or below {self.root}.")

    def read_entry(self, entry: Entry) -> SideFile:
        _check_size(entry.path, entry.size)
        try:
            return SideFile(
                entry.path,
                posixpath.dirname(f"{self.root}/{entry.path}"),
                self._source.read(entry),
                entry.path,
                self._encoding,
            )
        except Rejection as rejection:
            raise DataError(f"Cannot use {entry.path}: {rejection.detail}.") from None


def _check_size(name: str, size: int) -> None:
    if size > limits.TABLE_BYTES:
        raise DataError(
            f"{name} has {byte_size(size)}, and a table may have {byte_size(limits.TABLE_BYTES)}. "
            "Give a copy with only the columns that are needed."
        )
