"""Tar archives. A plain one is read where it is; a compressed one is streamed once, into the spool."""

import bz2
import gzip
import lzma
import tarfile
import zlib
from collections.abc import Callable, Iterator
from typing import IO, Any, cast

from imagerecords import limits
from imagerecords.reasons import Reason, Verdict
from imagerecords.sources.archives.members import Member, damaged
from imagerecords.storage.spool import Spool

_DECOMPRESSORS: dict[bytes, Callable[[IO[bytes]], Any]] = {
    b"\x1f\x8b": gzip.open,
    b"BZh": bz2.open,
    b"\xfd7zXZ\0": lzma.open,
}
_CHUNK_BYTES = 1 << 20
# This is far more than the longest name, the extended attributes, or the padding of any tar program.
_HEADER_BYTES = 16 << 20
_SPARSE = Verdict(Reason.UNREADABLE, "it is stored sparse; unpack the archive, and give the folder")


class _DamageError(Exception):
    """The tar is damaged. `tarfile` would take its own `HeaderError` for the end of the archive."""


class _StrictHeader(tarfile.TarInfo):
    @classmethod
    def fromtarfile(cls, archive: tarfile.TarFile) -> "_StrictHeader":
        try:
            return super().fromtarfile(archive)
        except tarfile.EOFHeaderError:  # type: ignore[attr-defined]
            raise
        except (tarfile.HeaderError, ValueError, IndexError, RecursionError) as problem:
            raise _DamageError("a member's header is missing or unreadable") from problem


class _Stream:
    """The tar's bytes. It tells bad compressed data from a fault of the disk, and bounds every read."""

    def __init__(self, file: IO[bytes]) -> None:
        self._file: IO[bytes] = decompress(file) if (decompress := decompressor(file)) else file
        self.tell = self._file.tell

    def read(self, size: int) -> bytes:
        if not 0 <= size <= _HEADER_BYTES:
            raise _DamageError("a member's header has an impossible length")
        return cast(bytes, self._checked(self._file.read, size))

    def seek(self, position: int) -> None:
        self._checked(self._file.seek, position)

    @staticmethod
    def _checked(call: Callable[[int], object], argument: int) -> object:
        try:
            return call(argument)
        except (EOFError, OSError, zlib.error, lzma.LZMAError) as problem:
            if isinstance(problem, OSError) and problem.errno is not None:
                raise
            raise _DamageError(problem) from None


def decompressor(file: IO[bytes]) -> Callable[[IO[bytes]], Any] | None:
    """Returns what opens the file if it is compressed, and rewinds it."""
    file.seek(0)
    head = file.read(8)
    file.seek(0)
    return next((each for magic, each in _DECOMPRESSORS.items() if head.startswith(magic)), None)


def is_tar(file: IO[bytes]) -> bool:
    """Tells a tar by its first header. A stream that breaks off before it counts, to be called damaged."""
    try:
        block = _Stream(file).read(tarfile.BLOCKSIZE)
        if block != bytes(tarfile.BLOCKSIZE):
            tarfile.TarInfo.frombuf(block, "utf-8", "surrogateescape")
    except tarfile.HeaderError:
        return False
    except _DamageError:
        pass
    return True


def members(file: IO[bytes], size: int, archive: object, spool: Spool | None) -> Iterator[Member]:
    """Yields the members. A locator is an offset in digits, or with a spool the address of a copy there."""
    stream = _Stream(file)
    try:
        tar = tarfile.TarFile(fileobj=cast(IO[bytes], stream), tarinfo=_StrictHeader, encoding="utf-8")
        while info := tar.next():
            tar.members.clear()  # type: ignore[attr-defined]  # It would keep every header.
            # An extended header can state a size other than the one that the next member was found by.
            overlaps = info.isreg() and not info.issparse() and info.offset_data + info.size > tar.offset
            if info.size < 0 or overlaps or (spool is None and tar.offset > size):
                raise _DamageError(f"{info.name!r:.100} is incomplete")
            limits.check_unpacked_size(tar.offset, size, archive)
            yield _member(info, stream, spool)
        # Reading to the very end also checks the compressed stream's checksum.
        if stream.read(_HEADER_BYTES).strip(b"\0") or stream.read(1):
            raise _DamageError("it goes on after its end mark")
    except (_DamageError, tarfile.TarError) as problem:
        raise damaged(archive, problem) from None


def _member(info: tarfile.TarInfo, stream: _Stream, spool: Spool | None) -> Member:
    if info.isdir():
        return Member(info.name, is_folder=True)
    if info.issym():
        return Member(info.name, symbolic_link=info.linkname)
    if info.islnk():
        return Member(info.name, hard_link=info.linkname)
    if info.issparse():
        return Member(info.name, verdict=_SPARSE)
    if not info.isreg():
        return Member(info.name, verdict=Verdict(Reason.NOT_AN_IMAGE, "a pipe, socket or device"))
    locator = spool.add(_chunks(stream, info.size)) if spool else b"%d" % info.offset_data
    return Member(info.name, info.size, locator)


def _chunks(stream: _Stream, size: int) -> Iterator[bytes]:
    """Yields a member's bytes. Of one above the limit, it yields enough to tell its kind."""
    left = size if size <= limits.FILE_BYTES else _CHUNK_BYTES
    while left:
        if not (chunk := stream.read(min(left, _CHUNK_BYTES))):
            raise _DamageError("its last member is incomplete")
        yield chunk
        left -= len(chunk)
