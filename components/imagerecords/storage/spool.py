"""Append-only files, reachable by every worker, for bytes that the source cannot give again."""

import struct
import uuid
from collections.abc import Iterable
from contextlib import ExitStack

import pyarrow as pa

from imagerecords.storage import Location

# A file for a store is gathered on this machine first, so none may grow with the set.
_FULL_BYTES = 64 << 20
_LOCATOR = struct.Struct("<QQ")  # The file's number, and the offset.


class Spool:
    """Appends to files of its own. A name is never used again, so a retried task does no harm.

    Once it is closed, it can be sent to a worker.
    """

    def __init__(self, folder: Location) -> None:
        self.folder, self._name = folder, uuid.uuid4().hex
        self._number = self._size = 0
        self._file: pa.NativeFile | None = None
        self._closing = ExitStack()

    def add(self, blocks: Iterable[bytes]) -> bytes:
        """Writes the blocks in one piece, and returns a short address for `locate`."""
        if self._size >= _FULL_BYTES:
            self.close()
        if self._file is None:
            location = self.folder / self._file_name(self._number)
            self._file = self._closing.enter_context(location.open_output())
        locator = _LOCATOR.pack(self._number, self._size)
        for block in blocks:
            self._file.write(block)
            self._size += len(block)
        return locator

    def locate(self, locator: bytes) -> tuple[Location, int]:
        """Returns the file and the offset for an address, after which other bytes may follow."""
        number, offset = _LOCATOR.unpack_from(locator)
        return self.folder / self._file_name(number), offset

    def append(self, data: bytes) -> tuple[str, int]:
        """Writes the data, and returns the name of its file and its offset, which outlast this writer."""
        self.add([data])
        return self._file_name(self._number), self._size - len(data)

    def close(self) -> None:
        """Ends the present file. Any further bytes go to a new one."""
        if self._file is not None:
            self._file, self._number, self._size = None, self._number + 1, 0
            self._closing.close()

    def _file_name(self, number: int) -> str:
        return f"{self._name}-{number}.spool"
