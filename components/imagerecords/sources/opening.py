"""Picks the source for an IMAGES argument: a folder, an archive, or a selection from several."""

import fnmatch
import functools
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass

from pyarrow import fs

from imagerecords.errors import UsageError
from imagerecords.sources.archives.source import ArchiveSource
from imagerecords.sources.base import Entry, Source
from imagerecords.sources.folder import FolderSource, ObjectSource
from imagerecords.storage import Location

_TABLE = re.compile(r"(?i)\.(csv|tsv|txt|jsonl?|ndjson|parquet|xml|xls[xm]|ya?ml|names|data)\Z")


@dataclass(frozen=True)
class Part:
    """A folder or archive, and what is taken from it. Tables in a folder that is entered always are."""

    location: Location
    globs: tuple[str, ...] = ()
    """A glob for each level, from the top. All that lies below a match is taken."""
    prefix: str = ""
    """The folder in which its files appear, such as `train/`."""

    def takes(self, path: str) -> bool:
        *folders, name = path.split("/")
        if not all(map(fnmatch.fnmatchcase, folders, self.globs)):
            return False
        if not name or len(folders) >= len(self.globs) or _TABLE.search(name):
            return True
        return len(folders) == len(self.globs) - 1 and fnmatch.fnmatchcase(name, self.globs[-1])


@dataclass(frozen=True)
class Selection:
    root: Location
    """The folder that paths in tables and messages start from."""
    parts: tuple[Part, ...]
    span: str = ""
    """The name of the span that it is, if any."""
    earlier: "tuple[Selection, ...] | None" = None
    """The spans that join it, oldest first. Unless this is None, each appears in a folder of its name."""

    @property
    def with_earlier(self) -> "tuple[Selection, ...]":
        return (*(self.earlier or ()), self)


class SelectionSource(Source):
    def __init__(self, root: Location, parts: Sequence[Part], opener: Callable[[Part], Source]) -> None:
        self._root = root
        longest_first = sorted(parts, key=lambda part: -len(part.prefix))
        self._parts = [(part, opener(part)) for part in longest_first]
        self.is_globbed = any(glob and glob[:2] not in ("*", "*.") for part in parts for glob in part.globs)

    # An archive or a pack knows these two only once it has been listed.
    @property
    def cheap_to_reread(self) -> bool:  # type: ignore[override]
        return all(source.cheap_to_reread for _, source in self._parts)

    @property
    def is_remote(self) -> bool:  # type: ignore[override]
        return any(source.is_remote for _, source in self._parts)

    def warnings(self) -> list[str]:
        return [warning for _, source in self._parts for warning in source.warnings()]

    def __str__(self) -> str:
        return str(self._root)

    def identity(self) -> str:
        return repr([(part.prefix, source.identity()) for part, source in self._parts])

    def entries(self, enter: Callable[[str], bool]) -> Iterator[Entry]:
        def enters(part: Part, folder: str) -> bool:
            return part.takes(folder) and enter(part.prefix + folder)

        for part, source in self._parts:
            for entry in source.entries(functools.partial(enters, part)):
                if part.takes(entry.path):
                    yield entry._replace(path=part.prefix + entry.path)

    def read(self, entry: Entry, limit: int | None = None) -> bytes:
        part, source = next(each for each in self._parts if entry.path.startswith(each[0].prefix))
        return source.read(entry._replace(path=entry.path.removeprefix(part.prefix)), limit)


class MergedSource(SelectionSource):
    """Several inputs, each in a folder of its name."""

    def __init__(self, inputs: Mapping[str, tuple[Location, Source]]) -> None:
        parts = [Part(location, prefix=f"{name}/") for name, (location, _) in inputs.items()]
        super().__init__(parts[0].location, parts, lambda part: inputs[part.prefix[:-1]][1])
        self.inputs = inputs


def open_source(
    images: Location, spool: Location, own_folders: Sequence[Location] = (), encoding: str | None = None
) -> Source:
    """Opens a folder or archive, without listing it. Listing may write to `spool`, which must then exist."""
    return ArchiveSource(images, spool, encoding) if is_archive(images) else open_folder(images, own_folders)


def is_archive(images: Location) -> bool:
    """Tells an archive from a folder. Any file is taken for an archive, until it is opened."""
    return images.stat().type not in (fs.FileType.NotFound, fs.FileType.Directory)


def open_folder(images: Location, own_folders: Sequence[Location] = ()) -> Source:
    if not images.is_folder():
        raise UsageError(f"There is no folder {images}. Give the folder or archive that holds the images.")
    if images.is_remote:
        return ObjectSource(images, own_folders)
    return FolderSource(images.path, tuple(folder.path for folder in own_folders if not folder.is_remote))
