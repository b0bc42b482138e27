"""A bucket of an object store, which has no folders and no rename."""

from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial
from typing import IO

import pyarrow as pa
from pyarrow import fs

from imagerecords.errors import AccessError
from imagerecords.storage import prefetch
from imagerecords.storage.requests import Action, Answer, Clients, Requests
from imagerecords.storage.transfers import Download, Ranges, Upload, whole
from imagerecords.storage.volume import Child, Listing, Volume

BLOCK_BYTES = 8 << 20
_UPLOAD_BYTES = 40 << 20
_LARGEST_COPY = 5 << 30  # S3 copies no more in one request.
# A store that has never answered is more likely misspelt than busy.
_FIRST_CONTACT_SECONDS = 3


class Bucket(Volume):
    def __init__(self, clients: Callable[[Action], Clients], name: str, requests: Requests) -> None:
        """`clients` gives those for an action, since copies and listings need longer limits."""
        self._clients, self._clients_for = clients("read"), clients
        self._name, self._requests = name, requests
        self._is_there = False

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

    def open_ranges(self, path: str) -> Ranges:
        open_file = partial(self._open_file, path=path)
        return self._requests.send(
            "read", path, lambda: Ranges(open_file, path, self._clients, self._requests)
        )

    def open_output(self, path: str) -> Upload:
        return Upload(lambda file: self._send("write", path, lambda store: _upload(store, file, path)))

    def open_atomic(self, path: str) -> Upload:
        return self.open_output(path)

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
        clients = self._clients_for(action) if action in ("list", "copy") else self._clients
        return self._requests.send(action, path, lambda: clients.call(request))

    def _open_file(self, store: fs.FileSystem, path: str) -> pa.NativeFile:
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
        look = partial(self._clients.call, lambda store: store.get_file_info(self._name))
        with suppress(AccessError):
            found = self._requests.send("list", self._name, look, _FIRST_CONTACT_SECONDS)
            if found.type == fs.FileType.NotFound:
                raise self._requests.no_bucket()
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
