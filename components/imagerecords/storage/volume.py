"""A file system with real folders and an atomic rename: a disk, or HDFS."""

import errno
import io
import os
import re
import shutil
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any, NamedTuple

import pyarrow as pa
from pyarrow import fs

_BLOCK_BYTES, _BUFFER_BYTES = 4 << 20, 1 << 20
_DRAFT = ".imagerecords-draft-"
_DESCRIPTOR = re.compile(r"/dev/std(out|err)|/(dev|proc/\w+)/fd/\d+")


class Child(NamedTuple):
    name: str
    """The name is empty for the folder between two slashes in a row, which only a store can have."""
    is_folder: bool
    size: int = 0
    modified_ns: int = 0

    @classmethod
    def of(cls, name: str, info: fs.FileInfo) -> "Child":
        return cls(name, info.type == fs.FileType.Directory, info.size or 0, info.mtime_ns or 0)


Listing = dict[str, list[Child]]
"""The children of a folder under "", and under "a/b/" those of any folder below it that came with them."""


class Volume:
    """Does what a Location asks. Arrow gets paths as bytes, since it takes no text that is not UTF-8."""

    def __init__(self, filesystem: fs.FileSystem) -> None:
        self._filesystem = filesystem

    def stat(self, path: str) -> fs.FileInfo:
        return self._filesystem.get_file_info(os.fsencode(path))

    def listing(self, path: str) -> Listing:
        found = self._filesystem.get_file_info(fs.FileSelector(path, allow_not_found=True))
        return {"": [Child.of(info.base_name, info) for info in found if _DRAFT not in info.base_name]}

    def open_input(self, path: str) -> pa.NativeFile:
        return self._filesystem.open_input_file(os.fsencode(path))

    open_ranges = open_input

    def open_output(self, path: str) -> pa.NativeFile:
        # Arrow would otherwise compress by the suffix.
        return self._filesystem.open_output_stream(path, compression=None, buffer_size=_BUFFER_BYTES)

    @contextmanager
    def open_atomic(self, path: str) -> Iterator[pa.NativeFile]:
        draft = os.path.join(os.path.dirname(path), _DRAFT + uuid.uuid4().hex)
        try:
            with self.open_output(draft) as file:
                yield file
            self.move(draft, path)
        except BaseException as problem:
            with suppress(OSError):
                self.remove(draft)
            if isinstance(problem, OSError) and problem.filename == draft:
                problem.filename = path
            raise

    def read(self, path: str, expected_size: int | None) -> bytes:
        with self.open_input(path) as file:
            return bytes(file.read())

    def blocks(self, path: str) -> Iterator[bytes]:
        with self.open_input(path) as file:
            while block := file.read(_BLOCK_BYTES):
                yield block

    def make_folder(self, path: str) -> None:
        self._filesystem.create_dir(path)

    def move(self, path: str, target: str) -> None:
        self._filesystem.move(path, target)

    def remove(self, path: str) -> None:
        is_folder = self.stat(path).type == fs.FileType.Directory
        with suppress(FileNotFoundError):
            (self._filesystem.delete_dir if is_folder else self._filesystem.delete_file)(os.fsencode(path))


class _Disk(Volume):
    def listing(self, path: str) -> Listing:
        try:
            return super().listing(path)
        except UnicodeError:  # Arrow cannot list a name that is not UTF-8.
            names = (name for name in os.listdir(path) if _DRAFT not in name)
            return {"": [Child.of(name, self.stat(f"{path}/{name}")) for name in names]}

    def open_output(self, path: str) -> io.BufferedWriter:
        return io.BufferedWriter(_NamedFile(path, "w"), _BUFFER_BYTES)

    @contextmanager
    def open_atomic(self, path: str) -> Iterator[pa.NativeFile]:
        exists = os.path.exists(path)
        if _DESCRIPTOR.fullmatch(path) or (exists and not os.path.isfile(path)):
            # A pipe or a device cannot be replaced, and a shell may be appending to its file.
            with io.BufferedWriter(_NamedFile(path, "a"), _BUFFER_BYTES) as file:
                yield file
            return
        if exists and not os.access(path, os.W_OK):  # A rename would not ask.
            raise PermissionError(errno.EACCES, os.strerror(errno.EACCES), path)
        with super().open_atomic(os.path.realpath(path) if os.path.islink(path) else path) as file:
            with suppress(OSError):  # The file may be new, or its file system without modes.
                shutil.copymode(path, file.name)
            yield file

    def move(self, path: str, target: str) -> None:
        os.replace(path, target)


class _NamedFile(io.FileIO):
    """Puts its name in the error of a full disk, which the system leaves without one."""

    def write(self, data: Any) -> int:
        with naming(self.name):
            return super().write(data)

    def close(self) -> None:
        with naming(self.name):
            super().close()


@contextmanager
def naming(name: str) -> Iterator[None]:
    """Gives an OSError the name of the file that it is about."""
    try:
        yield
    except OSError as problem:
        problem.filename = name
        raise


DISK = _Disk(fs.LocalFileSystem())
