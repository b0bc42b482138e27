"""Append-only files, reachable by every worker, for bytes that the source cannot give again."""

import uuid
from typing import NamedTuple

import pyarrow as pa

from imagerecords.storage import Location

# A file for a store is gathered on this machine first, so none may grow with the set.
_FULL_BYTES = 64 << 20


class SpoolFiles(NamedTuple):
    """The files of one writer."""

    folder: Location
    name: str

    def at(self, number: int) -> Location:
        return self.folder / f"{self.name}-{number}.spool"


class SpoolWriter:
    """Appends to files of its own. A name is never used again, so a retried task does no harm."""

    def __init__(self, folder: Location) -> None:
        self._file: pa.NativeFile | None = None
        self.files = SpoolFiles(folder, uuid.uuid4().hex)
        self._start(0)

    def append(self, data: bytes) -> tuple[str, int]:
        """Writes the data, and returns the name of the file and the data's offset in it."""
        if self._file is None:
            self._file = self.location.open_output()
        self._file.write(data)
        self.size += len(data)
        return self._name, self.size - len(data)

    def rotate_if_full(self) -> None:
        """Goes on in a new file, if this one is large."""
        if self.size >= _FULL_BYTES:
            self.close()
            self._start(self.number + 1)

    def close(self) -> None:
        if self._file is not None:
            self._file.close()

    def _start(self, number: int) -> None:
        self.number, self.location = number, self.files.at(number)
        self._name, self.size, self._file = self.location.name, 0, None
