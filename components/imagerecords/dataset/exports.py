"""exports.json: the files that `export` wrote. They count as ours, and go at the next conversion.

A file is listed before it appears, and is ours only while it is as listed. So a stopped export leaves
nothing unaccounted for, and a user's file of the same name, or an edited one, is never taken for ours.
"""

import json
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import asdict, dataclass

import msgspec
import xxhash

from imagerecords.dataset import names
from imagerecords.dataset.features import Count
from imagerecords.sources.exclusion import system_file
from imagerecords.storage import Location


@dataclass(frozen=True)
class ExportedFile:
    path: str
    """The path below the dataset's folder."""
    num_bytes: Count
    checksum: str | None = None
    """XXH3-128, in hex. The copy of a shard has none: it is too large to read for this alone."""

    @classmethod
    def of(cls, path: str, content: bytes) -> "ExportedFile":
        return cls(path, len(content), xxhash.xxh3_128_hexdigest(content))

    def is_in(self, root: Location) -> bool:
        file = root / self.path
        if file.stat().size != self.num_bytes:
            return False
        return self.checksum is None or self == self.of(self.path, file.read_bytes(self.num_bytes))


@dataclass(frozen=True)
class _ExportList:
    imagerecords_exports: list[ExportedFile]


class Exports:
    def __init__(self, root: Location, files: Iterable[ExportedFile] = ()) -> None:
        self._root, self.files = root, list(dict.fromkeys(files))
        # A path has several entries once a later release has written it differently.
        self._by_path: dict[str, list[ExportedFile]] = {}
        for file in self.files:
            self._by_path.setdefault(file.path, []).append(file)
        self._folders = {path[:end] for path in self._by_path for end, c in enumerate(path) if c == "/"}

    @classmethod
    def read(cls, root: Location) -> "Exports":
        """Reads the folder's list. It is empty unless imagerecords wrote it."""
        file = root / names.EXPORTS
        if file.stat().is_file:
            data = file.read_bytes()
            with suppress(msgspec.DecodeError, ValueError, RecursionError):
                stored = msgspec.json.decode(data.decode(json.detect_encoding(data)), type=_ExportList)
                return cls(root, stored.imagerecords_exports)
        return cls(root)

    def to_json(self) -> bytes:
        return json.dumps(asdict(_ExportList(self.files)), indent=2, sort_keys=True).encode() + b"\n"

    def has(self, path: str) -> bool:
        """Tells whether the file is there, as `export` wrote it."""
        if path == names.EXPORTS:
            return bool(self.files)
        return any(file.is_in(self._root) for file in self._by_path.get(path, ()))

    def others_in(self, path: str) -> Iterator[str]:
        """Yields what `export` did not write, at or below a path that exists."""
        if self._is_our_folder(path):
            for child in (self._root / path).children():
                if not _is_system_file(child):
                    yield from self.others_in(f"{path}/{child.name}")
        elif not self.has(path):
            yield path

    def removable(self) -> Iterator[Location]:
        """Yields the exported files and folders. TFDS's dataset_info.json is first, and the list last."""
        if self.files:
            present = [child.name for child in self._root.children()]
            for name in sorted(present, key=lambda name: (name == names.EXPORTS, name != names.TFDS_INFO)):
                yield from self._removable(name)

    def _removable(self, path: str) -> Iterator[Location]:
        if not any(self.others_in(path)):
            yield self._root / path
        elif self._is_our_folder(path):
            for child in (self._root / path).children():
                yield from self._removable(f"{path}/{child.name}")

    def _is_our_folder(self, path: str) -> bool:
        return path in self._folders and (self._root / path).is_folder()


def _is_system_file(file: Location) -> bool:
    """Tells whether a file manager left the file behind. Any other hidden file may be the user's."""
    if file.name.startswith("."):
        return file.name == ".DS_Store"
    return bool(system_file(file.name)) and not file.is_folder()
