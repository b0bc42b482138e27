"""An archive as a source: listed once, in the parent, and read member by member in any worker."""

import hashlib
import io
import lzma
import os
import posixpath
import tarfile
import zipfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import closing
from itertools import islice
from typing import IO, Any, Literal

from imagerecords.errors import UsageError
from imagerecords.reasons import Reason, Rejection
from imagerecords.sources.archives import tars, zips
from imagerecords.sources.archives.members import Tree
from imagerecords.sources.base import Entry, Source, stamp_of, wait_for_tick
from imagerecords.storage import Location
from imagerecords.storage.spool import Spool

_ZIP_SIGNATURES = (b"PK\x03\x04", b"PK\x05\x06", b"PK\x07\x08")
_STAMP_BYTES = _BUFFER_BYTES = 1 << 16
# Headers lie all through a tar, and in a store a request for each would take far longer than reading it all.
_REMOTE_TAR_BUFFER_BYTES = 8 << 20
_FIRST_MEMBERS = 200


class ArchiveSource(Source):
    """A zip or plain tar is read in place. Listing a compressed tar leaves its members in the spool."""

    def __init__(self, archive: Location, spool: Location, encoding: str | None = None) -> None:
        self._archive, self._format, self._spool = archive, _format_of(archive), Spool(spool)
        self._encoding = encoding if self._format == "zip" else None
        self._contents = archive
        """The archive, or a copy of it on this machine."""
        self._tree: Tree | None = None
        self._stamp = 0
        self._warnings: list[str] = []

    def __str__(self) -> str:
        return str(self._archive)

    def __getstate__(self) -> dict[str, Any]:
        """Leaves the listing behind, since an entry's locator says where its bytes are."""
        return self.__dict__ | {"_tree": None}

    def identity(self) -> str:
        # In another encoding, a path may be another member's.
        encoding = f" {self._encoding}" if self._encoding else ""
        return f"{self._archive} {self._archive.endpoint or ''}{encoding}"

    def warnings(self) -> list[str]:
        return self._warnings

    def entries(self, enter: Callable[[str], bool]) -> Iterator[Entry]:
        if self._tree is None:
            self._stamp = file_stamp(self._archive)
            self._tree = self._list()
        return (entry._replace(stamp=self._stamp) for entry in self._tree.entries(enter))

    def read(self, entry: Entry, limit: int | None = None) -> bytes:
        if not (length := entry.length_to_read(limit)) or entry.locator is None:
            return b""
        if self._format == "zip":
            with self._contents.open_input() as file:
                return zips.read(file, entry.locator, entry.size, length)
        if self._format == "tar":
            holder, offset = self._contents, int(entry.locator)
        else:
            holder, offset = self._spool.locate(entry.locator)
        if len(data := holder.read_range(offset, length)) != length:
            raise Rejection(Reason.UNREADABLE, "the archive shrank after it was listed")
        return data

    def _list(self) -> Tree:
        archive, spool, is_streamed = self._archive, self._spool, self._format == "compressed tar"
        if archive.is_remote and not spool.folder.is_remote and not is_streamed:
            with closing(spool):  # One download costs less than a request for each member.
                self._contents, _ = spool.locate(spool.add(archive.blocks()))
        contents, size = self._contents, self._contents.stat().size
        self.is_remote = (spool.folder if is_streamed else contents).is_remote
        if self._format == "zip":
            with _open(contents) as file:
                members, self._warnings = zips.members(file, size, archive, self._encoding)
                return Tree(members, archive)
        buffer_bytes = _REMOTE_TAR_BUFFER_BYTES if contents.is_remote else _BUFFER_BYTES
        with _open(contents, buffer_bytes) as file, closing(spool):
            return Tree(tars.members(file, size, archive, spool if is_streamed else None), archive)


def archive_stamp(archive: Location) -> int:
    _format_of(archive)  # It refuses any other file.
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


def _format_of(archive: Location) -> Literal["zip", "tar", "compressed tar"]:
    """The content decides the format, never the suffix."""
    if archive.stat().is_file:  # Opening a pipe would wait for a writer.
        with _open(archive) as file:
            if file.read(4) in _ZIP_SIGNATURES:
                return "zip"
            if tars.is_tar(file):
                return "compressed tar" if tars.decompressor(file) else "tar"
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
                    found = [(each.name, each.size) for each in islice(tar, _FIRST_MEMBERS)]
    except (OSError, EOFError, ValueError, zipfile.BadZipFile, tarfile.TarError, zlib.error, lzma.LZMAError):
        return []
    named = ((posixpath.basename(name), size) for name, size in found)
    return list(islice((each for each in named if not each[0].startswith(".")), _FIRST_MEMBERS))
