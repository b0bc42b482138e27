"""What the stages need of a source: list its entries, and read one."""

import os
import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from typing import NamedTuple

from imagerecords import limits
from imagerecords.reasons import Verdict

_SECOND = 10**9
# Kernels read the time for files from a clock that ticks every 1 to 16 ms.
_FINE_TICK = _SECOND // 50


class Entry(NamedTuple):
    path: str
    """The path below the source, written with `/`. A folder's ends with one."""
    size: int = 0
    modified_ns: int = 0
    locator: bytes | None = None
    """The source's own address for the entry, where the path is not enough."""
    verdict: Verdict | None = None
    """Why the source itself has ruled the entry out, if it has."""
    stamp: int = 0
    """Tells apart files of one path, size and time, where the source can."""

    def length_to_read(self, limit: int | None) -> int:
        """Returns how many bytes `Source.read` gives. It rejects a file that is too large to hold."""
        length = self.size if limit is None else min(limit, self.size)
        limits.check_file_size(length)
        return length


class Source(ABC):
    """A tree of files that is only ever read. It can be pickled, and so sent to a worker."""

    cheap_to_reread = True
    """Whether a file may be read twice. If not, inspect leaves its bytes in a spool that is nearer."""

    is_remote = False
    """Whether `read` waits for a network. If so, it is called by many threads at once."""

    is_globbed = False
    """Whether a pattern chose among its folders, and so may have matched several batches of one set."""

    @abstractmethod
    def entries(self, enter: Callable[[str], bool]) -> Iterator[Entry]:
        """Yields files and folders, in any order. A folder that `enter` refuses need not be listed."""

    @abstractmethod
    def read(self, entry: Entry, limit: int | None = None) -> bytes:
        """Reads the file, or its first `limit` bytes. A fault of this file alone raises a Rejection."""

    def is_image(self, entry: Entry) -> bool:
        """Tells whether the entry is known to be meant as an image, whatever it is called."""
        return False

    def warnings(self) -> list[str]:
        """Returns what was in doubt when it was listed."""
        return []

    def identity(self) -> str | None:
        """Returns a name for the source, or None if nothing found in one run holds for another.

        Two runs get the same name only if a file with the same path, size, time and stamp is the same file.
        """
        return None


def stamp_of(status: os.stat_result) -> int:
    """Returns the stamp of a file on a disk.

    `cp -p` and `rsync` keep the time of modification, but not that of the inode's change. Renaming a folder
    changes neither, and only the inode tells its files apart. The device's number can change at each mount.
    """
    # Unlike that of text, the hash of integers is the same in every process.
    return hash((status.st_ino, status.st_mtime_ns, status.st_ctime_ns))


def wait_for_tick(changed_ns: int, coarsest_seconds: int = 2) -> None:
    """Waits until another change to a file would get a later time than its last.

    A file that is read any sooner could be overwritten afterwards, and keep its stamp. A whole second is
    the sign of a coarse clock: S3 and HFS+ count in seconds, and FAT in twos.
    """
    tick = _FINE_TICK
    if changed_ns % _SECOND == 0:
        tick += _SECOND if changed_ns % (coarsest_seconds * _SECOND) else coarsest_seconds * _SECOND
    if (left := changed_ns + tick - time.time_ns()) > 0:
        time.sleep(min(left, tick) / _SECOND)
