"""Objects in a store as files: read by ranges, read in order, and written."""

import io
import os
import tempfile
import threading
from collections.abc import Callable
from typing import IO, Any

import pyarrow as pa
from pyarrow import fs

from imagerecords.storage.requests import Client, Clients, Requests
from imagerecords.storage.volume import naming

_LEAST_AHEAD, _MOST_AHEAD = 64 << 10, 8 << 20
_UPLOAD_MEMORY = 16 << 20


class Ranges:
    """Reads parts of an object, with one request each. Threads may share it.

    A file belongs to the client that opened it, so the object is opened once on each client that reads it.
    """

    def __init__(
        self,
        open_file: Callable[[fs.FileSystem], pa.NativeFile],
        path: str,
        clients: Clients,
        requests: Requests,
    ) -> None:
        self._open_file, self._path, self._clients, self._requests = open_file, path, clients, requests
        self._opening = threading.Lock()
        with clients.lend() as client:
            self._first = open_file(client.filesystem)
        self._files = {client: self._first}
        self._size = int(self._first.size())

    def size(self) -> int:
        return self._size

    def read_at(self, length: int, offset: int) -> bytes:
        length = min(length, self._size - offset)
        if length <= 0:
            return b""
        return self._requests.send("read", self._path, lambda: self._read_once(length, offset))

    def close(self) -> None:
        """Does nothing: there is nothing to give back, and another thread may still be reading."""

    def _read_once(self, length: int, offset: int) -> bytes:
        if isinstance(self._first, pa.PythonFile):  # The object was downloaded whole.
            return whole(self._first.read_at(length, offset), length)
        with self._clients.lend(preferred=list(self._files)) as client:
            if client not in self._files:
                self._open_on(client)
            return whole(self._files[client].read_at(length, offset), length)

    def _open_on(self, client: Client) -> None:
        with self._opening:
            if client not in self._files:
                file = self._open_file(client.filesystem)
                # The first file would fail likewise, since it asks for its own version of the object.
                if (file.metadata() or {}).get("generation") != self._first.metadata().get("generation"):
                    raise FileNotFoundError(self._path)
                self._files[client] = file


def whole(data: bytes, length: int) -> bytes:
    """Refuses an answer that was cut short, which must not pass for a damaged file."""
    if len(data) != length:
        raise OSError(f"{len(data):,} of {length:,} bytes arrived")
    return data


class Download(io.RawIOBase):
    """Reads an object as a file. It prefetches more for as long as the caller goes on in small steps."""

    def __init__(self, ranges: Ranges) -> None:
        self._ranges = ranges
        self._position = self._start = 0
        self._held = b""

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        self._position = offset + (0, self._position, self._ranges.size())[whence]
        return self._position

    def read(self, size: int | None = -1) -> bytes:
        left = max(0, self._ranges.size() - self._position)
        size = left if size is None or size < 0 else min(size, left)
        skip = self._position - self._start
        data = self._held[skip : skip + size] if skip >= 0 else b""
        if missing := size - len(data):
            goes_on = 0 <= skip <= len(self._held) + _MOST_AHEAD // 8
            ahead = min(4 * len(self._held), _MOST_AHEAD) if goes_on else 0
            self._start = self._position + len(data)
            self._held = self._ranges.read_at(max(missing, ahead, _LEAST_AHEAD), self._start)
            data += self._held[:missing]
        self._position += size
        return data


class Upload:
    """Gathers the bytes here and sends them on closing, so that a failed upload can start again.

    A `with` block that fails sends nothing.
    """

    def __init__(self, send: Callable[[IO[bytes]], None]) -> None:
        self._send = send
        self._file = tempfile.SpooledTemporaryFile(_UPLOAD_MEMORY)  # noqa: SIM115  It lasts until `close`.

    @property
    def closed(self) -> bool:
        return self._file.closed

    def write(self, data: Any) -> int:
        with naming(tempfile.gettempdir()):
            return self._file.write(data)

    def tell(self) -> int:
        return self._file.tell()

    def flush(self) -> None:
        pass

    def close(self) -> None:
        if not self.closed:
            with self._file:
                self._send(self._file)

    def __enter__(self) -> "Upload":
        return self

    def __exit__(self, failure: type[BaseException] | None, *_: object) -> None:
        if failure:
            self._file.close()
        self.close()
