"""What Cloud Storage, and Arrow's client for it, do differently from S3."""

import datetime
import gzip
import shutil
import tempfile
import time
import zlib
from collections.abc import Iterator
from contextlib import suppress
from typing import IO

import pyarrow as pa
from pyarrow import fs

from imagerecords.storage.bucket import BLOCK_BYTES, Bucket, streamed, whole
from imagerecords.storage.requests import Action, patience
from imagerecords.storage.volume import Child, Listing

_GZIP = b"\x1f\x8b"
_SMALL_BYTES = 64 << 10


class GcsBucket(Bucket):
    CLIENT_RETRY_SECONDS = 2
    # A client keeps four connections for each core, and can crash the process when it has more to put away
    # (google-cloud-cpp 14132, in Arrow 10 and 18). A request holds up to two.
    CLIENT_REQUESTS_PER_CORE = 2

    def _connect(self, action: Action) -> fs.FileSystem:
        seconds = max(self.CLIENT_RETRY_SECONDS, patience() if action == "list" else 0)
        return fs.GcsFileSystem(
            anonymous=bool(self.requests.endpoint),
            retry_time_limit=datetime.timedelta(seconds=seconds),
            **self._address("http"),
        )

    def stat(self, path: str) -> fs.FileInfo:
        started = time.monotonic()
        found = super().stat(path)
        # Arrow takes a listing that it has given up on for the sign of a folder.
        if found.type == fs.FileType.Directory and time.monotonic() - started >= self.CLIENT_RETRY_SECONDS:
            return found if self.listing(path)[""] else fs.FileInfo(path, fs.FileType.NotFound)
        return found

    def listing(self, path: str) -> Listing:
        """Lists all keys below the folder, since of one level Arrow lists only folders with a marker."""
        listing: Listing = {"": []}
        for below, info in self._list(path, recursive=True):
            *steps, name = below.split("/")
            is_file, folder = info.type == fs.FileType.File, ""
            folders = steps if is_file else [*steps, name]
            for step in folders:
                if f"{folder}{step}/" not in listing:
                    listing[folder].append(Child(step, is_folder=True))
                    listing[f"{folder}{step}/"] = []
                folder += f"{step}/"
            if is_file:
                listing[folder].append(Child.of(name, info))
        return listing

    def blocks(self, path: str) -> Iterator[bytes]:
        """Reads one stream, since Arrow's ranges here have no end. They take over only if it breaks."""
        size, done = None, 0
        with (
            suppress(OSError, pa.ArrowException),
            self.clients.lend() as client,
            client.filesystem.open_input_stream(path, None) as stream,
        ):
            size = _plain_size(stream)
            while size is not None and (block := stream.read(BLOCK_BYTES)):
                done += len(block)
                yield block
        if done != size:
            file = self.open_ranges(path)
            yield from (file.read_at(BLOCK_BYTES, at) for at in range(done, file.size(), BLOCK_BYTES))

    def open_file(self, store: fs.FileSystem, path: str) -> pa.NativeFile:
        file = store.open_input_file(path)
        if file.closed:  # This is how Arrow says that its first request failed.
            raise OSError("the download did not start")
        if (size := _plain_size(file)) is None:
            file.close()
            return pa.PythonFile(self._decoded(store, path), "r")
        if size > _SMALL_BYTES:
            # Arrow has begun to download the whole object, and would hold that socket and its buffers.
            file.seek(size - 1)
        return file

    def _read(self, store: fs.FileSystem, path: str, expected_size: int | None) -> bytes:
        if expected_size is not None:
            data = streamed(store, path, expected_size)
            if len(data) == expected_size and not data.startswith(_GZIP):
                return data
        with store.open_input_stream(path, None) as stream:
            if (size := _plain_size(stream)) is not None:
                return whole(bytes(stream.read(size + 1)), size)
        with self._decoded(store, path) as file:
            return file.read()

    def _decoded(self, store: fs.FileSystem, path: str) -> IO[bytes]:
        """Downloads an object with `Content-Encoding: gzip`, of which the store serves no ranges.

        It arrives unpacked, unless it also has `Cache-Control: no-transform`.
        """
        with store.open_input_stream(path, None) as stream:
            arrived = _in_temporary_file(stream)
        # Some uploaders give that encoding to a file whose name says gzip, and whose readers expect it.
        is_packed = arrived.read(len(_GZIP)) == _GZIP and not path.lower().endswith((".gz", ".tgz"))
        arrived.seek(0)
        if not is_packed:
            return arrived
        try:
            with arrived, gzip.open(arrived) as unpacked:
                return _in_temporary_file(unpacked)
        except (EOFError, zlib.error) as problem:
            raise OSError(f"its gzip encoding is damaged: {problem}") from None

    def _remove_folder(self, path: str) -> None:
        """Removes the objects one by one, since Arrow's own way needs a marker for the folder."""
        self._remove_files_in(path)
        if self.stat(path).type == fs.FileType.Directory:
            super()._remove_folder(path)


def _plain_size(file: pa.NativeFile) -> int | None:
    """Returns the object's size, or None if it is stored with an encoding, which that size is of."""
    metadata = file.metadata()
    return None if metadata.get("Content-Encoding", b"").lower() == b"gzip" else int(metadata["size"])


def _in_temporary_file(source: pa.NativeFile | gzip.GzipFile) -> IO[bytes]:
    file = tempfile.TemporaryFile()  # noqa: SIM115  It goes with its last reader.
    shutil.copyfileobj(source, file, BLOCK_BYTES)
    file.seek(0)
    return file
