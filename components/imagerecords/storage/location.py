"""The name of a file or folder, on a disk or in a store, and what can be done with it."""

import functools
import os
import posixpath
import re
import threading
from collections.abc import Iterator, Mapping
from contextlib import AbstractContextManager, closing
from dataclasses import dataclass
from typing import Any

import pyarrow as pa
from pyarrow import fs

from imagerecords.errors import UsageError
from imagerecords.storage.bucket import Bucket
from imagerecords.storage.gcs import GcsBucket
from imagerecords.storage.requests import Requests
from imagerecords.storage.volume import DISK, Listing, Volume

PathLike = str | os.PathLike[str]

_URI = re.compile(r"(?P<scheme>[A-Za-z][A-Za-z0-9+.-]+)://(?P<host>[^/]*)(?P<path>.*)", re.DOTALL)
_SCHEMES = ("s3", "gs", "hdfs")
_ENDPOINT_VARIABLES = {"s3": ("AWS_ENDPOINT_URL_S3", "AWS_ENDPOINT_URL"), "gs": ("STORAGE_EMULATOR_HOST",)}
_IDENTITY_VARIABLES = (
    "AWS_ACCESS_KEY_ID",
    "AWS_SECRET_ACCESS_KEY",
    "AWS_SESSION_TOKEN",
    "AWS_PROFILE",
    "GOOGLE_APPLICATION_CREDENTIALS",
)
_connecting = threading.Lock()


@dataclass(frozen=True)
class Location:
    """A file or folder. It is only a name: it can be sent to a worker, and is never a pattern.

    Nothing in a URI is decoded, so `%`, `+`, `?` and `#` stand for themselves. A store that does not answer
    raises a StoreError, and never an OSError, which could pass for a fault of one file.
    """

    uri: str

    @classmethod
    def of(cls, path: "PathLike | Location") -> "Location":
        if isinstance(path, Location):
            return path
        if not isinstance(path, str | os.PathLike) or not os.fspath(path):
            raise UsageError(f"Expected a path, not {path!r:.100}.")
        name = _encodable(re.sub(r"^file://(localhost(?=/))?", "", os.fspath(path)))
        if uri := _URI.match(name):
            return cls(_normalised(uri["scheme"].lower(), uri["host"], uri["path"]))
        if name.startswith(tuple(f"{scheme}:/" for scheme in _SCHEMES)):
            raise UsageError(
                f"{name} has lost a slash, as a URI does in a pathlib.Path. "
                f"Give it as text: {name.replace(':/', '://', 1)}"
            )
        return cls(_encodable(os.path.abspath(os.path.expanduser(name))))

    @property
    def scheme(self) -> str:
        """The scheme of the URI, which is empty for a local or mounted disk."""
        return "" if os.path.isabs(self.uri) else self.uri.partition("://")[0]

    @property
    def endpoint(self) -> str | None:
        """The server that replaces the cloud's own, if one is set."""
        return next(filter(None, map(os.environ.get, _ENDPOINT_VARIABLES.get(self.scheme, ()))), None)

    @property
    def is_remote(self) -> bool:
        """Whether each request waits for a network, so that many should be sent at once."""
        return bool(self.scheme)

    @property
    def path(self) -> str:
        """The name that the file system knows it by."""
        if not self.is_remote:
            return self.uri
        rest = self.uri.partition("://")[2]
        return "/" + rest.partition("/")[2] if self.scheme == "hdfs" else rest

    @property
    def real(self) -> str:
        """The name with every link followed, which is equal for two names of one file."""
        return self.uri if self.is_remote else os.path.realpath(self.path)

    @property
    def name(self) -> str:
        return os.path.basename(self.uri)

    @property
    def parent(self) -> "Location":
        """The folder above. A bucket is its own parent, as `/` is."""
        if self.is_remote and self.uri.count("/") == 2:
            return self
        return Location(self.uri.rpartition("/")[0] if self.is_remote else os.path.dirname(self.uri))

    def is_within(self, folder: "Location") -> bool:
        """Tells whether this is the folder or lies below it, once links are followed."""
        return f"{self.real}/".startswith(folder.real.rstrip("/") + "/")

    def __truediv__(self, relative: str) -> "Location":
        return Location(f"{self.uri.rstrip('/')}/{relative}")

    def __str__(self) -> str:
        return self.uri

    @property
    def _volume(self) -> Volume:
        if not self.is_remote:
            return DISK
        # Changed credentials get a new connection, and so does a forked process.
        identity = (os.getpid(), *map(os.environ.get, _IDENTITY_VARIABLES))
        with _connecting:
            return _connect(self.scheme, self.uri.split("/", 3)[2], self.endpoint, identity)

    def stat(self) -> fs.FileInfo:
        return self._volume.stat(self.path)

    def exists(self) -> bool:
        return bool(self.stat().type != fs.FileType.NotFound)

    def is_folder(self) -> bool:
        return bool(self.stat().type == fs.FileType.Directory)

    def listing(self) -> Listing:
        return self._volume.listing(self.path)

    def children(self) -> Iterator["Location"]:
        """Yields what is directly inside this folder, or nothing if it does not exist."""
        return (self / child.name for child in self.listing()[""] if child.name)

    def open_input(self) -> pa.NativeFile:
        return self._volume.open_input(self.path)

    def open_ranges(self) -> pa.NativeFile:
        """Opens the file for `read_at` and `size` alone. It prefetches nothing, and threads may share it."""
        return self._volume.open_ranges(self.path)

    def open_output(self) -> pa.NativeFile:
        """Writes in place, within a `with` block. That suits scratch files; others need `open_atomic`."""
        return self._volume.open_output(self.path)

    def open_atomic(self) -> AbstractContextManager[pa.NativeFile]:
        """Opens a binary stream, whose file appears whole when the `with` block ends, or not at all.

        Until then an old file stays as it is, and listings show nothing new. Of two writers, the later one
        wins. A link is followed, an old file's mode is kept, and a pipe or a device is written directly.
        An OSError names the file.
        """
        return self._volume.open_atomic(self.path)

    def read_bytes(self, expected_size: int | None = None) -> bytes:
        """Reads the whole file, whatever its size. Knowing the size may save a request."""
        return self._volume.read(self.path, expected_size)

    def read_range(self, offset: int, length: int) -> bytes:
        with closing(self.open_ranges()) as file:
            return bytes(file.read_at(length, offset))

    def blocks(self) -> Iterator[bytes]:
        """Yields the whole file, a few megabytes at a time."""
        return self._volume.blocks(self.path)

    def write_bytes(self, data: bytes) -> None:
        """Writes the file whole or not at all, as `open_atomic` does."""
        with self.open_atomic() as file:
            file.write(data)

    def make_folder(self) -> None:
        self._volume.make_folder(self.path)

    def move_to(self, target: "Location") -> None:
        """Moves the file within one disk or bucket. The target is replaced whole or not at all."""
        self._volume.move(self.path, target.path)

    def remove(self) -> None:
        """Removes the file, or the folder with all in it, if it is there."""
        self._volume.remove(self.path)


@functools.cache
def _connect(scheme: str, host: str, endpoint: str | None, identity: object) -> Volume:
    try:
        if scheme == "hdfs":
            return Volume(fs.HadoopFileSystem.from_uri(f"hdfs://{host}/"))
        return (Bucket if scheme == "s3" else GcsBucket)(Requests(scheme, host, endpoint))
    except ImportError:
        raise UsageError(f"This build of pyarrow cannot reach {scheme}://. Install it with pip.") from None
    except (OSError, ValueError) as problem:
        needs = " It needs Java, and HADOOP_HOME and CLASSPATH set." if scheme == "hdfs" else ""
        raise UsageError(f"Cannot connect to {scheme}://{host} ({problem}).{needs}") from None


def _encodable(path: str) -> str:
    if re.search("[\ud800-\udfff]", path):
        raise UsageError(f"The path {path!r} is not valid UTF-8. Rename it, or give a link to it.")
    return path


def _normalised(scheme: str, host: str, path: str) -> str:
    if scheme not in _SCHEMES:
        raise UsageError(
            f"imagerecords cannot reach {scheme}:// addresses. Give a path, or a URI that starts with s3://, "
            "gs:// or hdfs://. For MinIO and its like, use s3:// and set AWS_ENDPOINT_URL."
        )
    if scheme != "hdfs" and not re.fullmatch(r"[\w.-]+", host):
        # The text is not repeated, since it may hold a password.
        raise UsageError(
            f"After {scheme}:// comes the name of a bucket, as in {scheme}://bucket/folder. Credentials and "
            "the server's address are taken from the environment."
        )
    return f"{scheme}://{host or 'default'}{posixpath.normpath('/' + path.lstrip('/')).rstrip('/')}"


def without_folders(value: Any) -> Any:
    """Cuts each absolute path or address within the value down to its last name. A hub's model stays."""
    if isinstance(value, Mapping):
        return {key: without_folders(each) for key, each in value.items()}
    if isinstance(value, list):
        return list(map(without_folders, value))
    is_path = isinstance(value, str) and (value.startswith("/") or "://" in value)
    return (Location(value).name or value) if is_path and not value.startswith("hf://") else value
