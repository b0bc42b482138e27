"""A folder on a local or mounted disk.

This uses `os` rather than `pyarrow.fs`, which can neither see a loop of links nor name a file whose
name is not UTF-8.
"""

import os
import stat
from collections.abc import Callable, Iterator
from dataclasses import dataclass

from imagerecords import limits
from imagerecords.errors import DataError
from imagerecords.reasons import Reason, Rejection, Verdict
from imagerecords.sources.base import Entry, Source, stamp_of, wait_for_tick

_Identity = tuple[int, int]
_READING = os.O_RDONLY | getattr(os, "O_BINARY", 0)


@dataclass(frozen=True)
class FolderSource(Source):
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
                    yield _entry(path + "/", verdict=Verdict(Reason.OUTPUT_FOLDER, "output of imagerecords"))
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
        try:
            descriptor = os.open(self._path(entry), _READING)
            try:
                return _whole(descriptor, entry.size) if limit is None else os.read(descriptor, limit)
            finally:
                os.close(descriptor)
        except FileNotFoundError:
            raise Rejection(Reason.UNREADABLE, "it vanished after it was listed") from None
        except OSError as problem:
            raise Rejection(Reason.UNREADABLE, f"it cannot be read: {problem.strerror}") from None

    def _path(self, entry: Entry) -> str:
        return f"{self.root}/{entry.path if entry.locator is None else os.fsdecode(entry.locator)}"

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
