"""A bucket of an object store, which has no folders and no rename, and its objects as files."""

import io
import os
import tempfile
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import cache, cached_property, partial
from typing import IO, Any

import pyarrow as pa
from pyarrow import fs

from imagerecords.errors import AccessError
from imagerecords.machine import available_cores
from imagerecords.storage import prefetch
from imagerecords.storage.requests import Action, Answer, Client, Clients, Requests
from imagerecords.storage.volume import Child, Listing, Volume, naming

BLOCK_BYTES = 8 << 20
_LEAST_AHEAD, _MOST_AHEAD = 64 << 10, 8 << 20
_UPLOAD_BYTES, _UPLOAD_MEMORY = 40 << 20, 16 << 20
_LARGEST_COPY = 5 << 30  # S3 copies no more in one request.
# A store that has never answered is more likely misspelt than busy.
_FIRST_CONTACT_SECONDS = 3
# S3 says next to nothing until a copy is done, and a copy may be of 5 GiB.
_SILENCE_SECONDS, _COPY_SILENCE_SECONDS = 30, 1800
# Quick retries spare an upload from starting again. `Requests` outlasts longer trouble, but would start a
# listing again from its first page.
_ATTEMPTS, _PAGE_ATTEMPTS = 2, 6


class Bucket(Volume):
    """A bucket in S3. GcsBucket overrides what differs in Cloud Storage."""

    CLIENT_REQUESTS_PER_CORE = float("inf")
    """How many requests one client may have under way."""

    def __init__(self, requests: Requests) -> None:
        self.requests, self._name = requests, requests.bucket
        most_requests = self.CLIENT_REQUESTS_PER_CORE * available_cores()
        self._clients_for = cache(lambda action: Clients(partial(self._connect, action), most_requests))
        self.clients = self._clients_for("read")
        """Copies and listings have clients of their own, with longer limits."""
        self._is_there = False

    def _connect(self, action: Action) -> fs.FileSystem:
        attempts = _PAGE_ATTEMPTS if action == "list" else _ATTEMPTS
        return fs.S3FileSystem(
            region=self._region,
            connect_timeout=5,
            request_timeout=_COPY_SILENCE_SECONDS if action == "copy" else _SILENCE_SECONDS,
            retry_strategy=fs.AwsDefaultS3RetryStrategy(max_attempts=attempts),
            **self._address("https"),
        )

    @cached_property
    def _region(self) -> str:
        if not self.requests.endpoint:
            with suppress(OSError):  # The first request then says what is wrong.
                return str(fs.resolve_s3_region(self._name))
        return os.environ.get("AWS_REGION") or os.environ.get("AWS_DEFAULT_REGION") or "us-east-1"

    def _address(self, default_scheme: str) -> dict[str, str]:
        if not self.requests.endpoint:
            return {}
        scheme, _, address = self.requests.endpoint.rstrip("/").rpartition("://")
        return {"scheme": scheme or default_scheme, "endpoint_override": address}

    def stat(self, path: str) -> fs.FileInfo:
        self._check_bucket()
        if path == self._name:
            return fs.FileInfo(path, fs.FileType.Directory)
        try:
            return self._send("read", path, lambda store: store.get_file_info(path))
        except AccessError:
            # S3 does not say why it refuses this, and hides a missing object from those who may not list.
            self._list(path, recursive=False)
            raise

    def listing(self, path: str) -> Listing:
        return {"": [Child.of(name, info) for name, info in self._list(path, recursive=False)]}

    def open_input(self, path: str) -> pa.NativeFile:
        return pa.PythonFile(Download(self.open_ranges(path)), "r")

    def open_ranges(self, path: str) -> pa.NativeFile:
        return self.requests.send("read", path, lambda: Ranges(self, path))

    @contextmanager
    def open_output(self, path: str) -> Iterator[pa.NativeFile]:
        """Gathers the bytes here, so that an upload can start again. A block that fails sends nothing."""
        with _Gathered(_UPLOAD_MEMORY) as file:
            yield file
            self._send("write", path, lambda store: _upload(store, file, path))

    open_atomic = open_output

    def read(self, path: str, expected_size: int | None) -> bytes:
        return self._send("read", path, lambda store: self._read(store, path, expected_size))

    def blocks(self, path: str) -> Iterator[bytes]:
        file = self.open_ranges(path)
        offsets = range(0, file.size(), BLOCK_BYTES)
        return prefetch.ahead(lambda at: file.read_at(BLOCK_BYTES, at), offsets, lambda _: BLOCK_BYTES)

    def make_folder(self, path: str) -> None:
        """Does nothing, since a folder is there once it holds a file. A marker would trip other readers."""

    def move(self, path: str, target: str) -> None:
        if (self.stat(path).size or 0) <= _LARGEST_COPY:
            self._send("copy", target, lambda store: store.copy_file(path, target))
        else:
            with self.open_output(target) as file:
                for block in self.blocks(path):
                    file.write(block)
        self._remove_file(path)

    def remove(self, path: str) -> None:
        """Removes a file or folder. On S3, Arrow then marks the folder above with an empty object."""
        kind = self.stat(path).type
        if kind == fs.FileType.Directory:
            self._remove_folder(path)
        elif kind != fs.FileType.NotFound:
            self._remove_file(path)

    def _send(self, action: Action, path: str, request: Callable[[fs.FileSystem], Answer]) -> Answer:
        clients = self._clients_for(action) if action in ("list", "copy") else self.clients
        return self.requests.send(action, path, lambda: clients.call(request))

    def open_file(self, store: fs.FileSystem, path: str) -> pa.NativeFile:
        return store.open_input_file(path)

    def _read(self, store: fs.FileSystem, path: str, expected_size: int | None) -> bytes:
        if expected_size is not None and len(data := streamed(store, path, expected_size)) == expected_size:
            return data
        with store.open_input_file(path) as file:
            return whole(file.read(), file.size())

    def _remove_file(self, path: str) -> None:
        with suppress(FileNotFoundError):
            self._send("delete", path, lambda store: store.delete_file(path))

    def _remove_folder(self, path: str) -> None:
        try:
            with suppress(FileNotFoundError):
                self._send("delete", path, lambda store: store.delete_dir(path))
        except AccessError:
            # Kubeflow's SeaweedFS refuses to delete many at once with a key for some folders. Markers stay.
            self._remove_files_in(path)

    def _remove_files_in(self, path: str) -> None:
        found = self._list(path, recursive=True)
        prefetch.each(self._remove_file, [info.path for _, info in found if info.is_file], remote=True)

    def _list(self, path: str, *, recursive: bool) -> list[tuple[str, fs.FileInfo]]:
        """Lists the objects in a folder, each with its path below that folder."""
        self._check_bucket()
        selector = fs.FileSelector(path, allow_not_found=True, recursive=recursive)
        found = self._send("list", path, lambda store: store.get_file_info(selector))
        return [(info.path[len(path) + 1 :].rstrip("/"), info) for info in found]

    def _check_bucket(self) -> None:
        """Refuses a missing bucket, which Arrow reports as empty. A user may be allowed only its objects."""
        if self._is_there:
            return
        look = partial(self.clients.call, lambda store: store.get_file_info(self._name))
        with suppress(AccessError):
            found = self.requests.send("list", self._name, look, _FIRST_CONTACT_SECONDS)
            if found.type == fs.FileType.NotFound:
                raise self.requests.no_bucket()
        self._is_there = True


def streamed(store: fs.FileSystem, path: str, size: int) -> bytes:
    """Reads up to `size` bytes and one more, which shows whether the object has grown."""
    with store.open_input_stream(path, compression=None) as stream:
        return bytes(stream.read(size + 1))


def _upload(store: fs.FileSystem, file: IO[bytes], path: str) -> None:
    file.seek(0)
    with store.open_output_stream(path, compression=None) as stream:
        while block := file.read(BLOCK_BYTES):
            stream.write(block)
            if file.tell() % _UPLOAD_BYTES == 0:
                stream.flush()  # Arrow would queue the whole file in memory.


def whole(data: bytes, length: int) -> bytes:
    """Refuses an answer that was cut short, which must not pass for a damaged file."""
    if len(data) != length:
        raise OSError(f"{len(data):,} of {length:,} bytes arrived")
    return data


class Ranges:
    """Reads parts of an object, with one request each. Threads may share it.

    A file belongs to the client that opened it, so the object is opened once on each client that reads it.
    """

    def __init__(self, bucket: Bucket, path: str) -> None:
        self._bucket, self._path, self._opening = bucket, path, threading.Lock()
        with bucket.clients.lend() as client:
            self._first = bucket.open_file(client.filesystem, path)
        self._files = {client: self._first}
        self._size = int(self._first.size())

    def size(self) -> int:
        return self._size

    def read_at(self, length: int, offset: int) -> bytes:
        length = min(length, self._size - offset)
        if length <= 0:
            return b""
        return self._bucket.requests.send("read", self._path, lambda: self._read_once(length, offset))

    def close(self) -> None:
        """Does nothing: there is nothing to give back, and another thread may still be reading."""

    def _read_once(self, length: int, offset: int) -> bytes:
        if isinstance(self._first, pa.PythonFile):  # The object was downloaded whole.
            return whole(self._first.read_at(length, offset), length)
        with self._bucket.clients.lend(preferred=list(self._files)) as client:
            if client not in self._files:
                self._open_on(client)
            return whole(self._files[client].read_at(length, offset), length)

    def _open_on(self, client: Client) -> None:
        with self._opening:
            if client not in self._files:
                file = self._bucket.open_file(client.filesystem, self._path)
                # The first file would fail likewise, since it asks for its own version of the object.
                if (file.metadata() or {}).get("generation") != self._first.metadata().get("generation"):
                    raise FileNotFoundError(self._path)
                self._files[client] = file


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


class _Gathered(tempfile.SpooledTemporaryFile[bytes]):
    def write(self, data: Any) -> int:
        with naming(tempfile.gettempdir()):  # That is the disk which may fill up.
            return super().write(data)
