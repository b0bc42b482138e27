"""Puts a folder's files in the page cache, or takes them out, so that every run starts alike."""

import os
import shutil
import time
from collections.abc import Iterator
from pathlib import Path

_SECONDS_TO_SETTLE_A_GB = 10


def warm(folder: Path) -> None:
    """Before every run, since some hosts reclaim pages that have lain idle for a round."""
    for path in _files(folder):
        path.read_bytes()


def evict(folder: Path) -> None:
    os.sync()  # Pages that are not yet written would stay.
    for path in _files(folder):
        with path.open("rb", buffering=0) as file:
            os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)


def remove(folder: Path) -> None:
    """Waits until the memory that the files held is like any other.

    A virtual machine hands free memory back to its host within seconds, and it then costs several times as
    much to fill. Without the wait, a program that writes at once would be spared that, and a later one not.
    """
    freed = sum(path.lstat().st_size for path in _files(folder))
    shutil.rmtree(folder, ignore_errors=True)
    time.sleep(_SECONDS_TO_SETTLE_A_GB * min(1, freed / 10**9))


def _files(folder: Path) -> Iterator[Path]:
    return (Path(parent, name) for parent, _, names in os.walk(folder) for name in names)
