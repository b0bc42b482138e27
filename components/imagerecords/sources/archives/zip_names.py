"""Decodes the names in a zip, which often does not say what encoding they are in."""

import struct
import zlib
from collections.abc import Sequence
from dataclasses import dataclass
from zipfile import ZipInfo

from imagerecords.errors import DataError
from imagerecords.text import GUESSED

_UTF8_FLAG = 0x800
_UNICODE_NAME_FIELD = 0x7075


@dataclass(frozen=True)
class Names:
    encoding: str | None
    """That of the names which state none. None is UTF-8 where that is valid, and else code page 437."""
    warnings: list[str]

    @classmethod
    def of(cls, infos: Sequence[ZipInfo], given: str | None, archive: str) -> "Names":
        """Chooses the encoding. `given` is `--text-encoding`, which may be meant for a table alone."""
        unstated = [_raw(info) for info in infos if _stated(info) is None]
        not_utf8 = [raw for raw in unstated if _decoded(raw, "utf-8") is None]
        if unstated and given and _decoded(b"a/b", given) == "a/b":  # No zip has names in UTF-16.
            unfit = [raw for raw in unstated if _decoded(raw, given) is None]
            if not unfit:
                return cls(given, [] if not_utf8 else _also_utf8(unstated[0], given, archive))
            if not_utf8:
                raise DataError(
                    f"The name {unfit[0].decode('ascii', 'backslashreplace')} in {archive} is not {given} "
                    "text. Give the real encoding with --text-encoding, or unpack it and give the folder."
                )
        if not not_utf8:
            return cls(None, [])
        warning = (
            f"The names in {archive} were read as code page 437, which gives names such as "
            f"{not_utf8[0].decode('cp437')!r}. {GUESSED}, "
            "such as gbk, cp932 or cp866."
        )
        return cls(None, [warning])

    def of_member(self, info: ZipInfo) -> str:
        """Returns a member's name. No flag should mean code page 437, but macOS and Linux write UTF-8."""
        stated = _stated(info)
        return (
            stated
            if stated is not None
            else _decoded(_raw(info), self.encoding or "utf-8") or info.orig_filename
        )

    def of_link(self, target: bytes) -> str:
        return _decoded(target, self.encoding or "utf-8") or target.decode("utf-8", "surrogateescape")


def _also_utf8(raw: bytes, given: str, archive: str) -> list[str]:
    if raw.decode(given) == raw.decode():
        return []
    return [
        f"The names in {archive} were read as {given}, which gives {raw.decode(given)!r}, but they could be "
        f"UTF-8, which gives {raw.decode()!r}. If --text-encoding was meant for a table alone, save that as "
        "UTF-8, and leave the flag out."
    ]


def _raw(info: ZipInfo) -> bytes:
    return info.orig_filename.encode("cp437")


def _decoded(raw: bytes, encoding: str) -> str | None:
    try:
        return raw.decode(encoding)
    except UnicodeError:
        return None


def _stated(info: ZipInfo) -> str | None:
    """Returns the name, if it is flagged as UTF-8, has the UTF-8 twin that Windows tools add, or is ASCII."""
    if info.flag_bits & _UTF8_FLAG:
        return info.orig_filename
    extra = info.extra
    while len(extra) >= 4:
        kind, length = struct.unpack_from("<HH", extra)
        is_twin = kind == _UNICODE_NAME_FIELD and extra[4:9] == struct.pack("<BI", 1, zlib.crc32(_raw(info)))
        if is_twin and (name := _decoded(extra[9 : 4 + length], "utf-8")):
            return name
        extra = extra[4 + length :]
    return info.orig_filename if info.orig_filename.isascii() else None
