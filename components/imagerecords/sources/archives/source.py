"""An archive as a source: listed once, in the parent, and read member by member in any worker."""

import hashlib
import io
import lzma
import os
import posixpath
import tarfile
import zipfile
import zlib
from abc import abstractmethod
from collections.abc import Callable, Iterator
from contextlib import closing
from itertools import islice
from typing import IO, Any

from imagerecords import limits
from imagerecords.errors import UsageError
from imagerecords.sources.archives import tars, zip_names, zips
from imagerecords.sources.archives.members import Member, Tree
from imagerecords.sources.base import Entry, Source, stamp_of, wait_for_tick
from imagerecords.storage import Location
from imagerecords.storage.connections import endpoint_of
from imagerecords.storage.spool import SpoolFiles, SpoolWriter

_ZIP_SIGNATURES = (b"PK\x03\x04", b"PK\x05\x06", b"PK\x07\x08")
_STAMP_BYTES = _BUFFER_BYTES = 1 << 16


_MEMBERS = 200


class ArchiveSource(Source):
    def __init__(self, archive: Location, spool: Location) -> None:
        self._archive, self._spool = archive, spool
        self._contents = archive
        """The archive, or a copy of it on this machine."""
        self._tree: Tree | None = None
        self._stamp = 0

    def __str__(self) -> str:
        return str(self._archive)

    def __getstate__(self) -> dict[str, Any]:
        """Leaves the listing behind, since an entry's locator says where its bytes are."""
        return self.__dict__ | {"_tree": None}

    def identity(self) -> str:
        return f"{self._archive} {endpoint_of(self._archive.scheme) or ''}"

    def entries(self, enter: Callable[[str], bool]) -> Iterator[Entry]:
        if self._tree is None:
            self._stamp = archive_stamp(self._archive)
            is_streamed = self._is_streamed()
            if self._archive.is_remote and not self._spool.is_remote and not is_streamed:
                self._contents = _copy(self._archive, self._spool)
            with _open(self._contents, self._listing_bytes()) as file:
                self._tree = Tree(self._members(file, self._contents.stat().size), self._archive)
            self.is_remote = (self._spool if is_streamed else self._contents).is_remote
        return (entry._replace(stamp=self._stamp) for entry in self._tree.entries(enter))

    def read(self, entry: Entry, limit: int | None = None) -> bytes:
        wanted = entry.size if limit is None else min(limit, entry.size)
        limits.check_file_size(wanted)
        if not wanted or entry.locator is None:
            return b""
        with self._holder(entry.locator).open_input() as file:
            return self._read(file, entry.locator, entry.size, wanted)

    def _holder(self, locator: bytes) -> Location:
        """Returns the file that a locator points into."""
        return self._contents

    def _listing_bytes(self) -> int:
        """Returns how much to read at a time while listing."""
        return _BUFFER_BYTES

    def _is_streamed(self) -> bool:
        """Tells whether listing the archive leaves its members in the spool."""
        return False

    @abstractmethod
    def _members(self, file: IO[bytes], size: int) -> Iterator[Member]: ...

    @abstractmethod
    def _read(self, file: IO[bytes], locator: bytes, size: int, wanted: int) -> bytes: ...


class ZipSource(ArchiveSource):
    def __init__(self, archive: Location, spool: Location, encoding: str | None) -> None:
        super().__init__(archive, spool)
        self._encoding = encoding
        self._warnings: list[str] = []

    def identity(self) -> str:
        # Under another encoding, a path may be another member's.
        return super().identity() + (f" {self._encoding}" if self._encoding else "")

    def warnings(self) -> list[str]:
        return self._warnings

    def _members(self, file: IO[bytes], size: int) -> Iterator[Member]:
        infos = zips.directory(file, size, self)
        names = zip_names.Names.of(infos, self._encoding, self._archive.name)
        self._warnings = names.warnings
        return (zips.member(file, info, names) for info in infos)

    def _read(self, file: IO[bytes], locator: bytes, size: int, wanted: int) -> bytes:
        return zips.read(file, locator, size, wanted)


class TarSource(ArchiveSource):
    _unpacked: SpoolFiles | None = None

    def _holder(self, locator: bytes) -> Location:
        return self._unpacked.at(tars.spool_file(locator)) if self._unpacked else self._contents

    def _listing_bytes(self) -> int:
        # Headers lie all through a tar, and in a store a request for each would take far longer.
        return 8 << 20 if self._contents.is_remote else _BUFFER_BYTES

    def _is_streamed(self) -> bool:
        with _open(self._archive) as file:
            return tars.is_compressed(file)

    def _members(self, file: IO[bytes], size: int) -> Iterator[Member]:
        if not tars.is_compressed(file):
            yield from tars.members(file, size, self, None)
            return
        with closing(SpoolWriter(self._spool)) as spool:
            self._unpacked = spool.files
            yield from tars.members(file, size, self, spool)

    def _read(self, file: IO[bytes], locator: bytes, size: int, wanted: int) -> bytes:
        return tars.read(file, locator, wanted)


def open_archive(archive: Location, spool: Location, encoding: str | None = None) -> ArchiveSource:
    """Opens a zip or tar archive. The content decides the format, never the suffix."""
    return ZipSource(archive, spool, encoding) if _format(archive) == "zip" else TarSource(archive, spool)


def archive_stamp(archive: Location) -> int:
    _format(archive)
    return file_stamp(archive)


def file_stamp(archive: Location) -> int:
    """Hashes a large file's size, its time or stamp, and the bytes at either end. Nothing is unpacked."""
    status = archive.stat()
    if archive.is_remote:
        stamp = status.mtime_ns or 0
        wait_for_tick(stamp, coarsest_seconds=1)
    else:
        on_disk = os.stat(archive.path)
        stamp = stamp_of(on_disk)
        wait_for_tick(on_disk.st_ctime_ns)
    digest = hashlib.sha256(repr((status.size, stamp)).encode())
    with _open(archive) as file:
        for offset in (0, max(0, status.size - _STAMP_BYTES)):
            file.seek(offset)
            digest.update(file.read(_STAMP_BYTES))
    return int.from_bytes(digest.digest()[:8], "little", signed=True)


def _copy(archive: Location, spool: Location) -> Location:
    """Copies the archive into the spool, since one download costs less than a request per member."""
    with closing(SpoolWriter(spool)) as copy:
        for block in archive.blocks():
            copy.append(block)
    return copy.location


def _format(archive: Location) -> str:
    if archive.stat().is_file:  # Opening a pipe would wait for a writer.
        with _open(archive) as file:
            if file.read(4) in _ZIP_SIGNATURES:
                return "zip"
            if tars.is_tar(file):
                return "tar"
    raise UsageError(
        f"{archive} is a file, but no zip or tar archive. Give the folder or archive that holds the images; "
        "an archive of another kind, or in several parts, has to be unpacked first."
    )


def _open(archive: Location, buffer_bytes: int = _BUFFER_BYTES) -> IO[bytes]:
    try:
        return io.BufferedReader(archive.open_input(), buffer_bytes)
    except PermissionError:
        raise UsageError(f"There is no permission to read {archive}. Make it readable.") from None


def first_members(archive: Location) -> list[tuple[str, int]]:
    """Returns the name and size of the first files of a zip or tar, or nothing if it is neither."""
    try:
        with archive.open_input() as file:
            if archive.name.lower().endswith(".zip"):
                found = [(each.filename, each.file_size) for each in zipfile.ZipFile(file).infolist()]
            else:
                with tarfile.open(fileobj=file, mode="r|*") as tar:
                    found = [(each.name, each.size) for each in islice(tar, _MEMBERS)]
    except (OSError, EOFError, ValueError, zipfile.BadZipFile, tarfile.TarError, zlib.error, lzma.LZMAError):
        return []
    named = ((posixpath.basename(name), size) for name, size in found)
    return list(islice((each for each in named if not each[0].startswith(".")), _MEMBERS))
