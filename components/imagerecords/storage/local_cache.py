"""The local folder for downloads and temporary work, and the keys that name what is cached."""

import atexit
import functools
import hashlib
import os
import shutil
import tempfile
from contextlib import suppress

from imagerecords.errors import UsageError
from imagerecords.storage.location import Location

VARIABLE = "IMAGERECORDS_LOCAL_DIR"


def cache_key(*parts: object) -> str:
    """Returns the SHA-256, in hex, of values whose `repr` is the same in every process."""
    return hashlib.sha256(repr(parts).encode()).hexdigest()


def local_folder(purpose: str) -> Location:
    """Returns a writable local folder. It is temporary for a user with no home, as in many containers."""
    given = os.environ.get(VARIABLE)
    usual = Location.of(os.environ.get("XDG_CACHE_HOME") or "~/.cache") / "imagerecords"
    folder = (Location.of(given) if given else usual) / purpose
    if _is_usable(folder) or (not given and _is_usable(folder := _temporary_folder() / purpose)):
        return folder
    raise UsageError(f"Cannot keep files in {folder}. Set {VARIABLE} to a folder on a local disk.")


@functools.cache
def _temporary_folder() -> Location:
    path = tempfile.mkdtemp(prefix="imagerecords-")
    atexit.register(shutil.rmtree, path, ignore_errors=True)
    return Location.of(path)


def _is_usable(folder: Location) -> bool:
    with suppress(OSError):
        if not folder.is_remote:
            os.makedirs(folder.path, exist_ok=True)
            return os.access(folder.path, os.W_OK)
    return False
