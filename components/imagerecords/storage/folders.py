"""Lists, copies, moves and locks folders. The markers of folders in a store are left out."""

import fcntl
import os
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress

from imagerecords.storage import Location, prefetch


def files_in(folder: Location) -> Iterator[str]:
    """Yields the path of every file below the folder."""
    for child in folder.listing()[""]:
        if not child.is_folder:
            yield child.name
        elif child.name:
            yield from (f"{child.name}/{path}" for path in files_in(folder / child.name))


def copy_file(source: Location, target: Location) -> None:
    target.parent.make_folder()
    with target.open_atomic() as file:
        for block in source.blocks():
            file.write(block)


def file_pairs(source: Location, target: Location) -> list[tuple[Location, Location]]:
    """Pairs each file with its place below the target. The source is a folder, one file, or missing."""
    if source.is_folder():
        return [(source / path, target / path) for path in files_in(source)]
    return [(source, target)] if source.exists() else []


def move_files(source: Location, target: Location) -> None:
    """Moves a folder or a file within one bucket."""
    prefetch.each(lambda pair: pair[0].move_to(pair[1]), file_pairs(source, target), remote=True)
    source.remove()


@contextmanager
def locked_folder(folder: Location) -> Iterator[None]:
    """Waits until no other process holds the folder. It leaves no file, and does without where it must."""
    with ExitStack() as held:
        with suppress(OSError):  # The folder is missing, or its file system has no locks.
            if not folder.is_remote:
                held.callback(os.close, descriptor := os.open(folder.path, os.O_RDONLY | os.O_DIRECTORY))
                fcntl.flock(descriptor, fcntl.LOCK_EX)
        yield
