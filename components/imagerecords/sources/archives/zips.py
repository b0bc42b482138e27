"""Zip archives.

`zipfile` lists them, but reads a member only after parsing the whole directory, and inflates bzip2 and LZMA
without a bound. So each locator carries all that it takes to read its member, and no worker lists anything.
"""

import bz2
import lzma
import stat
import struct
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import suppress
from typing import IO

from imagerecords import limits
from imagerecords.errors import DataError
from imagerecords.reasons import Reason, Rejection
from imagerecords.sources.archives.members import Member, damaged
from imagerecords.storage import Location
from imagerecords.text import GUESSED

_ENCRYPTED_FLAG, _UTF8_FLAG = 0x1, 0x800
_UNICODE_NAME_FIELD = 0x7075
_LOCAL_HEADER = struct.Struct("<4s22xHH")
_LOCATOR = struct.Struct("<QQIHH")  # The offset, packed size, checksum, method and flags.
_READ_METHODS = (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED, zipfile.ZIP_BZIP2, zipfile.ZIP_LZMA)
_OTHER_METHODS = {9: "Deflate64", 93: "Zstandard", 95: "XZ", 98: "PPMd"}
_LINK_BYTES = 4096
_CHUNK_BYTES = 1 << 16


def members(
    file: IO[bytes], size: int, archive: Location, given_encoding: str | None
) -> tuple[Iterator[Member], list[str]]:
    """Returns the members, and any warning about the encoding of their names."""
    try:
        with zipfile.ZipFile(file) as opened:
            infos = opened.infolist()
    except (zipfile.BadZipFile, NotImplementedError, ValueError, OSError) as problem:
        raise damaged(archive, "its list of members cannot be read") from problem
    if any(not 0 <= info.header_offset <= size - info.compress_size for info in infos):
        raise damaged(archive, "it lists members beyond its end")
    limits.check_unpacked_size(sum(info.file_size for info in infos), size, archive)
    obstacles = {_obstacle(info.compress_type, info.flag_bits) for info in infos if info.file_size}
    if obstacles and None not in obstacles:
        raise DataError(
            f"The files in {archive} are {' or '.join(sorted(map(str, obstacles)))}, which imagerecords "
            "cannot read. Unpack it, and give the folder."
        )
    encoding, warnings = _choose_encoding(infos, given_encoding, archive.name)
    return (_member(file, info, encoding) for info in infos), warnings


def _member(file: IO[bytes], info: zipfile.ZipInfo, encoding: str) -> Member:
    name = _stated_name(info) or _decoded(_raw_name(info), encoding) or info.orig_filename
    name, mode = name.partition("\0")[0], info.external_attr >> 16
    if name.endswith(("/", "\\")) or (stat.S_ISDIR(mode) and not info.file_size):
        return Member(name, is_folder=True)
    locator = _LOCATOR.pack(
        info.header_offset, info.compress_size, info.CRC, info.compress_type, info.flag_bits
    )
    if stat.S_ISLNK(mode) and info.file_size <= _LINK_BYTES:
        target = b""
        with suppress(Rejection):
            target = read(file, locator, info.file_size, info.file_size)
        return Member(
            name, symbolic_link=_decoded(target, encoding) or target.decode(errors="surrogateescape")
        )
    return Member(name, info.file_size, locator)


def _obstacle(method: int, flags: int) -> str | None:
    """Says why a member cannot be read, if it cannot."""
    if flags & _ENCRYPTED_FLAG:
        return "encrypted"
    if method not in _READ_METHODS:
        return f"compressed with {_OTHER_METHODS.get(method, f'method {method}')}"
    return None


def read(file: IO[bytes], locator: bytes, size: int, wanted: int) -> bytes:
    """Reads the first `wanted` bytes of a member, and never inflates more. A whole member is checked."""
    offset, packed_size, checksum, method, flags = _LOCATOR.unpack(locator)
    if obstacle := _obstacle(method, flags):
        raise Rejection(Reason.UNREADABLE, f"it is {obstacle}; unpack the archive, and give the folder")
    try:
        file.seek(offset)
        signature, name_length, extra_length = _LOCAL_HEADER.unpack(file.read(_LOCAL_HEADER.size))
        if signature != b"PK\x03\x04":
            raise ValueError("its header is missing")
        file.seek(name_length + extra_length, 1)
        data = (
            file.read(wanted) if method == zipfile.ZIP_STORED else _inflate(file, method, packed_size, wanted)
        )
        if len(data) != wanted or (wanted == size and zlib.crc32(data) != checksum):
            raise ValueError("its checksum is wrong")
    except (ValueError, EOFError, struct.error, zlib.error, lzma.LZMAError) as problem:
        raise Rejection(Reason.DAMAGED, f"it is damaged in the archive: {problem}") from None
    return data


def _inflate(file: IO[bytes], method: int, left: int, wanted: int) -> bytes:
    """Inflates at most `left` bytes of the file, into at most `wanted`."""
    inflater: zlib._Decompress | bz2.BZ2Decompressor | lzma.LZMADecompressor
    if method == zipfile.ZIP_DEFLATED:
        inflater = zlib.decompressobj(-zlib.MAX_WBITS)
    elif method == zipfile.ZIP_BZIP2:
        inflater = bz2.BZ2Decompressor()
    else:
        # Zip's LZMA header is a version and a length, then the settings with which a .lzma file starts.
        inflater = lzma.LZMADecompressor(lzma.FORMAT_ALONE, memlimit=limits.FILE_BYTES)
        inflater.decompress(file.read(9)[4:] + b"\xff" * 8)
        left -= 9
    pieces = []
    while wanted and left > 0 and (chunk := file.read(min(left, max(wanted, _CHUNK_BYTES)))):
        try:
            pieces.append(inflater.decompress(chunk, wanted))
        except OSError as problem:  # bz2 reports bad data so. A fault of the disk must not pass for that.
            raise ValueError(problem) from None
        left -= len(chunk)
        wanted -= len(pieces[-1])
    return b"".join(pieces)


def _choose_encoding(infos: list[zipfile.ZipInfo], given: str | None, archive: str) -> tuple[str, list[str]]:
    """Returns the encoding of the names that state none, and any warning about it.

    `given` is `--text-encoding`, which may be meant for a table alone. Without it, a name is UTF-8 if it can
    be, as macOS and Linux write it, and else code page 437, as the standard says.
    """
    unstated = [_raw_name(info) for info in infos if _stated_name(info) is None]
    not_utf8 = [raw for raw in unstated if _decoded(raw, "utf-8") is None]
    if unstated and given and _decoded(b"a/b", given) == "a/b":  # No zip has names in UTF-16.
        unfit, first = [raw for raw in unstated if _decoded(raw, given) is None], unstated[0]
        if unfit and not_utf8:
            raise DataError(
                f"The name {unfit[0].decode('ascii', 'backslashreplace')} in {archive} is not {given} "
                "text. Give the real encoding with --text-encoding, or unpack it and give the folder."
            )
        if unfit:
            return "utf-8", []
        if not_utf8 or first.decode(given) == first.decode():
            return given, []
        return given, [
            f"The names in {archive} were read as {given}, which gives {first.decode(given)!r}, but they "
            f"could be UTF-8, which gives {first.decode()!r}. If --text-encoding was meant for a table "
            "alone, save that as UTF-8, and leave the flag out."
        ]
    if not not_utf8:
        return "utf-8", []
    return "utf-8", [
        f"The names in {archive} were read as code page 437, which gives names such as "
        f"{not_utf8[0].decode('cp437')!r}. {GUESSED}, such as gbk, cp932 or cp866."
    ]


def _stated_name(info: zipfile.ZipInfo) -> str | None:
    """Returns the name, if it is flagged as UTF-8, has the UTF-8 twin that Windows tools add, or is ASCII."""
    if info.flag_bits & _UTF8_FLAG:
        return info.orig_filename
    extra = info.extra
    while len(extra) >= 4:
        kind, length = struct.unpack_from("<HH", extra)
        mark = struct.pack("<BI", 1, zlib.crc32(_raw_name(info))) if kind == _UNICODE_NAME_FIELD else None
        if extra[4:9] == mark and (name := _decoded(extra[9 : 4 + length], "utf-8")):
            return name
        extra = extra[4 + length :]
    return info.orig_filename if info.orig_filename.isascii() else None


def _raw_name(info: zipfile.ZipInfo) -> bytes:
    return info.orig_filename.encode("cp437")


def _decoded(raw: bytes, encoding: str) -> str | None:
    try:
        return raw.decode(encoding)
    except UnicodeError:
        return None
