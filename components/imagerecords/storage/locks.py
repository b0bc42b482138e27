"""Keeps the processes that write to one folder apart."""

import fcntl
import os
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress

from imagerecords.storage.location import Location


@contextmanager
def locked_folder(folder: Location) -> Iterator[None]:
    """Waits until no other process holds the folder. It leaves no file, and does without where it must."""
    with ExitStack() as held:
        with suppress(OSError):  # The folder is missing, or its file system has no locks.
            if not folder.is_remote:
                held.callback(os.close, descriptor := os.open(folder.path, os.O_RDONLY | os.O_DIRECTORY))
                fcntl.flock(descriptor, fcntl.LOCK_EX)
        yield
