"""A folder as a source: on a disk, or in an object store or HDFS."""

import os
import stat
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from imagerecords import limits
from imagerecords.errors import DataError
from imagerecords.reasons import Reason, Rejection, Verdict
from imagerecords.sources.base import Entry, Source, stamp_of, wait_for_tick
from imagerecords.storage import Location, prefetch
from imagerecords.storage.volume import Listing

_Identity = tuple[int, int]
_OURS = Verdict(Reason.OUTPUT_FOLDER, "output of imagerecords")
_NO_NAME = Verdict(Reason.UNREADABLE, "keys with two slashes in a row cannot be read; rename them")
_VANISHED = "it vanished after it was listed"


@dataclass(frozen=True)
class FolderSource(Source):
    """Reads a disk through `os`, since Arrow handles neither loops of links nor names that are not UTF-8."""

    root: str
    own_folders: tuple[str, ...] = ()
    """Folders that we write to, which are left out wherever they turn up."""

    def __str__(self) -> str:
        return self.root

    def identity(self) -> str:
        return os.path.realpath(self.root)

    def entries(self, enter: Callable[[str], bool]) -> Iterator[Entry]:
        own = {_identity(os.stat(folder)) for folder in self.own_folders if os.path.isdir(folder)}
        pending: list[tuple[str, frozenset[_Identity]]] = [("", frozenset([_identity(os.stat(self.root))]))]
        last_change = 0
        while pending:
            folder, ancestors = pending.pop()
            for child in self._children(folder):
                path = folder + child.name
                try:
                    status = child.stat()
                except OSError as problem:
                    cause = "a link that leads nowhere" if child.is_symlink() else str(problem.strerror)
                    yield _entry(path, verdict=Verdict(Reason.UNREADABLE, cause))
                    continue
                if stat.S_ISREG(status.st_mode):
                    last_change = max(last_change, status.st_ctime_ns)
                    modified_ns = max(status.st_mtime_ns, status.st_ctime_ns)
                    yield _entry(path, status.st_size, modified_ns, stamp_of(status))
                elif not stat.S_ISDIR(status.st_mode):
                    yield _entry(path, verdict=Verdict(Reason.NOT_AN_IMAGE, "a pipe, socket or device"))
                elif _identity(status) in own:
                    yield _entry(path + "/", verdict=_OURS)
                elif _identity(status) in ancestors:
                    yield _entry(path + "/", verdict=Verdict(Reason.LINK_LOOP, "a link to a folder above it"))
                else:
                    yield (entry := _entry(path + "/"))
                    if enter(entry.path):
                        limits.check_depth(entry.path, self)
                        pending.append((path + "/", ancestors | {_identity(status)}))
        wait_for_tick(last_change)

    def read(self, entry: Entry, limit: int | None = None) -> bytes:
        if limit is None:
            limits.check_file_size(entry.size)
        path = entry.path if entry.locator is None else os.fsdecode(entry.locator)
        try:
            descriptor = os.open(f"{self.root}/{path}", os.O_RDONLY)
            try:
                return _whole(descriptor, entry.size) if limit is None else os.read(descriptor, limit)
            finally:
                os.close(descriptor)
        except FileNotFoundError:
            raise Rejection(Reason.UNREADABLE, _VANISHED) from None
        except OSError as problem:
            raise Rejection(Reason.UNREADABLE, f"it cannot be read: {problem.strerror}") from None

    def _children(self, folder: str) -> Iterator[os.DirEntry[str]]:
        path = f"{self.root}/{folder}"
        try:
            with os.scandir(path) as children:
                yield from children
        except OSError as problem:
            # Passing over a whole folder could drop a class, and so shift the ids of the others.
            raise DataError(
                f"Cannot list the folder {_as_text(path)}: {problem.strerror}. "
                "Make it readable. If it holds no images that you want, leave it out with --exclude."
            ) from None


def _whole(descriptor: int, listed_size: int) -> bytes:
    """Reads a file with one system call if it still has the listed size. A file object would make four."""
    data = os.read(descriptor, listed_size + 1)
    if len(data) == listed_size:
        return data
    with open(descriptor, "rb", buffering=0, closefd=False) as file:
        return data + file.readall()


def _identity(status: os.stat_result) -> _Identity:
    return status.st_dev, status.st_ino


def _as_text(name: str) -> str:
    return name if name.isascii() else os.fsencode(name).decode("utf-8", "backslashreplace")


def _entry(
    name: str, size: int = 0, modified_ns: int = 0, stamp: int = 0, verdict: Verdict | None = None
) -> Entry:
    path = _as_text(name)
    return Entry(path, size, modified_ns, None if path == name else os.fsencode(name), verdict, stamp)


class ObjectSource(Source):
    """Reads a store. A level's folders are listed together, each once, and only if it is entered."""

    cheap_to_reread = False
    is_remote = True

    def __init__(self, root: Location, own_folders: Sequence[Location] = ()) -> None:
        self._root, self._own_folders = root, frozenset(own_folders)
        self._listed: Listing = {}

    def __str__(self) -> str:
        return str(self._root)

    def __getstate__(self) -> dict[str, Any]:
        return self.__dict__ | {"_listed": {}}

    def identity(self) -> str:
        return f"{self._root} {self._root.endpoint or ''}"

    def entries(self, enter: Callable[[str], bool]) -> Iterator[Entry]:
        level, last_change = [""], 0
        while level:
            self._list([folder for folder in level if folder not in self._listed])
            folders, level = level, []
            for entry in (entry for folder in folders for entry in self._inside(folder)):
                yield entry
                last_change = max(last_change, entry.modified_ns)
                if entry.path.endswith("/") and not entry.verdict and enter(entry.path):
                    limits.check_depth(entry.path, self)
                    level.append(entry.path)
        wait_for_tick(last_change, coarsest_seconds=1)

    def read(self, entry: Entry, limit: int | None = None) -> bytes:
        file = self._root / entry.path
        if not entry.size:
            return b""
        try:
            if limit is not None and limit < entry.size:
                return file.read_range(0, limit)
            limits.check_file_size(entry.size)
            data = file.read_bytes(entry.size)[:limit]
            limits.check_file_size(len(data))  # An object with a gzip encoding is listed as packed.
            return data
        except FileNotFoundError:
            raise Rejection(Reason.UNREADABLE, _VANISHED) from None

    def _list(self, folders: list[str]) -> None:
        listings = prefetch.ahead(lambda folder: self._location(folder).listing(), folders)
        for folder, listing in zip(folders, listings, strict=True):
            self._listed |= {folder + below: children for below, children in listing.items()}

    def _inside(self, folder: str) -> Iterator[Entry]:
        for child in self._listed[folder]:
            path = folder + child.name
            if not child.name:
                yield Entry(f"{path}/", verdict=_NO_NAME)
            elif child.is_folder:
                yield Entry(f"{path}/", verdict=_OURS if self._root / path in self._own_folders else None)
            else:
                yield Entry(path, child.size, child.modified_ns)

    def _location(self, folder: str) -> Location:
        return self._root / folder[:-1] if folder else self._root
