"""Zip and tar archives, listed and read. The first byte may seal a tar's headers, and compress it."""

import gzip
import io
import zipfile
from collections.abc import Iterator
from contextlib import suppress
from tempfile import TemporaryDirectory

from fuzz.seeds import archive_files
from imagerecords.errors import DataError, UsageError
from imagerecords.images.inventory import take_inventory
from imagerecords.reasons import Rejection
from imagerecords.sources.archives.source import ArchiveSource
from imagerecords.storage import Location

TOKENS = [
    *b"PK\1\2 PK\3\4 PK\5\6 PK\6\6 PK\6\7 ../ ./ C:/ \\ .jpg \xff\xff\xff\xff".split(),
    *b"path= linkpath= size= mtime= hdrcharset=BINARY GNU.sparse.map= GNU.sparse.size=".split(),
    *b"GNU.sparse.major=1 GNU.sparse.minor=0 GNU.sparse.realsize= GNU.sparse.name=".split(),
]

_SEAL, _GZIP = 1, 2
_BLOCK, _CHECKSUM, _MAGIC = 512, slice(148, 156), slice(257, 262)


def seeds() -> Iterator[bytes]:
    yield from (b"\0" + file for file in (*archive_files.zips(), *archive_files.compressed_tars()))
    for file in archive_files.tars():
        yield from (bytes([choice]) + file for choice in (_SEAL, _SEAL | _GZIP))


def run(data: bytes) -> bool:
    choice, file = sum(data[:1]), data[1:]
    file = _sealed(file) if choice & _SEAL else file
    with TemporaryDirectory() as name:
        folder = Location.of(name)
        (folder / "archive").write_bytes(gzip.compress(file, 1) if choice & _GZIP else file)
        try:
            source = ArchiveSource(folder / "archive", folder)
            inventory = take_inventory(source)
        except (DataError, UsageError):
            return False
        for entry in inventory.images + inventory.others:
            assert not {"", ".", ".."} & set(entry.path.removesuffix("/").split("/"))
            assert 0 <= entry.size < 1 << 63
            f"{entry.path}{entry.verdict and entry.verdict.detail}".encode()  # For the catalog.
        for entry in inventory.images:
            with suppress(Rejection):
                content = source.read(entry)
                assert len(content) == entry.size
                assert _by_zipfile(file, entry.path) in (None, content)
    return True


def _by_zipfile(file: bytes, path: str) -> bytes | None:
    """The member, if the archive is a zip of plain names that `zipfile` reads."""
    with suppress(Exception), zipfile.ZipFile(io.BytesIO(file)) as archive:
        # `zipfile` would also find a zip that lies within a tar.
        if file.startswith(b"PK") and set(archive.namelist()) <= set(archive_files.PLAIN_NAMES):
            info = archive.getinfo(path)
            if not info.external_attr >> 28 and len(content := archive.read(info)) == info.file_size:
                return content
    return None


def _sealed(tar: bytes) -> bytes:
    blocks = [bytearray(tar[start : start + _BLOCK]) for start in range(0, len(tar), _BLOCK)]
    for block in blocks:
        if block[_MAGIC] == b"ustar":
            block[_CHECKSUM] = b" " * 8
            block[_CHECKSUM] = b"%06o\0 " % sum(block)
    return b"".join(blocks)
