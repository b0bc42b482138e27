"""TFRecord files: a record's framing, the reader of anyone's file, and the writer of our shards."""

import io
import struct
import zlib
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import google_crc32c
import pyarrow as pa
import xxhash

from imagerecords.dataset import example
from imagerecords.dataset.manifest import ShardInfo
from imagerecords.errors import DataError
from imagerecords.storage import Location

HEADER_BYTES = 12
FOOTER_BYTES = 4
FRAME_BYTES = HEADER_BYTES + FOOTER_BYTES

_WINDOW_BITS = {"gzip": 31, "zlib": 15}
_READ_BYTES = 1 << 16
_PIECE_BYTES = 1 << 24

_Read = Callable[[int], bytes]


def _masked_crc(*parts: bytes) -> bytes:
    crc = 0
    for part in parts:
        crc = google_crc32c.extend(crc, part)
    return struct.pack("<I", ((crc >> 15 | crc << 17) + 0xA282EAD8) & 0xFFFFFFFF)


def framed(*parts: bytes) -> tuple[bytes, ...]:
    """Returns the header, the parts that make up one record, and the footer."""
    length = struct.pack("<Q", sum(map(len, parts)))
    return (length + _masked_crc(length), *parts, _masked_crc(*parts))


def frame(record: bytes) -> bytes:
    return b"".join(framed(record))


def _is_header(header: bytes) -> bool:
    return len(header) == HEADER_BYTES and _masked_crc(header[:8]) == header[8:]


def is_footer(footer: bytes, record: bytes) -> bool:
    return _masked_crc(record) == footer


class Damage(DataError):
    """A file that cannot be read to its end."""

    def __init__(
        self, message: str, file: Location | None = None, record: int | None = None, byte: int | None = None
    ) -> None:
        """Keeps the place: `record` counts from 1, and starts at `byte` of the uncompressed stream."""
        super().__init__(message)
        self.file, self.record, self.byte = file, record, byte


@dataclass(frozen=True)
class RecordFile:
    location: Location
    compression: str
    num_bytes: int

    @classmethod
    def at(cls, location: Location) -> "RecordFile | None":
        """Opens a file that starts with a record or is a stream of none, and returns None for any other."""
        try:
            with location.open_input() as file:
                start, size = file.read(_READ_BYTES), file.size()
        except OSError as problem:
            message = f"{location} cannot be read ({problem}). Restore it, or leave it out."
            raise Damage(message, location) from None
        if not start or _is_header(start[:HEADER_BYTES]):
            return cls(location, "none", size)
        for compression, bits in _WINDOW_BITS.items():
            inflater = zlib.decompressobj(bits)
            try:
                header = inflater.decompress(start, HEADER_BYTES)
            except zlib.error:
                continue
            if _is_header(header) or (inflater.eof and not header):
                return cls(location, compression, size)
        return None

    @property
    def compression_type(self) -> str:
        """TensorFlow's name for the compression."""
        return "" if self.compression == "none" else self.compression.upper()

    def records(
        self,
        on_seam: Callable[[], None] = lambda: None,
        on_read: Callable[[bytes], None] | None = None,
        *,
        skim: bool = False,
    ) -> Iterator[bytes]:
        """Yields each record. The first damaged one raises a Damage, with its number and offset.

        `on_seam` is called wherever one compressed stream ends and another starts, and `on_read` with
        the file's bytes as they are read. `skim` jumps over a plain file's data, and yields empty records.
        """
        number, offset, is_plain = 1, 0, self.compression == "none"
        with self.location.open_input() as file:
            read: _Read = _watched(file.read, on_read) if on_read else file.read
            if not is_plain:
                read = io.BufferedReader(_Inflated(read, self.compression, on_seam), _READ_BYTES).read
            try:
                while header := read(HEADER_BYTES):
                    if len(header) < HEADER_BYTES:
                        raise EOFError
                    if not _is_header(header):
                        raise ValueError("the checksum of its length differs")
                    length = int.from_bytes(header[:8], "little")
                    end = offset + FRAME_BYTES + length
                    if is_plain and end > self.num_bytes:
                        raise EOFError
                    if skim:
                        file.seek(end)
                    yield b"" if skim else _checked_record(read, length)
                    number, offset = number + 1, end
            except (EOFError, ValueError, zlib.error) as problem:
                fault = "the file is cut short" if isinstance(problem, EOFError) else problem
                place = f"record {number:,}, byte {offset:,}{'' if is_plain else ' once decompressed'}"
                message = f"{self.location} is damaged at {place}: {fault}. Restore it, or leave it out."
                raise Damage(message, self.location, number, offset) from None

    def count(self) -> int:
        """Counts the records and checks their framing."""
        return sum(1 for _ in self.records(skim=self.compression == "none"))


def _checked_record(read: _Read, length: int) -> bytes:
    # It is read in pieces, since a read sets aside all that it is asked for, and the length may be false.
    pieces = []
    while length and (piece := read(min(length, _PIECE_BYTES))):
        pieces.append(piece)
        length -= len(piece)
    record, footer = b"".join(pieces), read(FOOTER_BYTES)
    if len(footer) < FOOTER_BYTES:
        raise EOFError
    if not is_footer(footer, record):
        raise ValueError("its checksum differs")
    return record


def _watched(read: _Read, on_read: Callable[[bytes], None]) -> _Read:
    def read_and_report(size: int) -> bytes:
        on_read(data := read(size))
        return data

    return read_and_report


class _Inflated(io.RawIOBase):
    """A compressed stream, or several end to end, a buffer at a time."""

    def __init__(self, read: _Read, compression: str, on_seam: Callable[[], None]) -> None:
        self._read, self._on_seam = read, on_seam
        self._bits = _WINDOW_BITS[compression]
        self._inflater = zlib.decompressobj(self._bits)
        self._fault: zlib.error | None = None

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        while True:
            if self._fault:
                raise self._fault
            ended = self._inflater.eof
            pending = self._inflater.unused_data if ended else self._inflater.unconsumed_tail
            pending = pending or self._read(_READ_BYTES)
            if ended and not pending:
                return 0
            if ended:
                self._inflater = zlib.decompressobj(self._bits)
                self._on_seam()
            if data := self._inflate(pending, len(buffer)):
                buffer[: len(data)] = data
                return len(data)
            if not pending and not self._inflater.eof and not self._fault:
                raise EOFError

    def _inflate(self, pending: bytes, most: int) -> bytes:
        """Inflates up to a fault. zlib drops its output there, which would blame an earlier record."""
        before = self._inflater.copy()
        try:
            return self._inflater.decompress(pending, most)
        except zlib.error as fault:
            self._fault = fault
        sound = bytearray()
        with suppress(zlib.error):
            for place in range(len(pending)):
                sound += before.decompress(pending[place : place + 1])
        return bytes(sound[:most])


# Linux takes whole, aligned blocks into its page cache faster than records as they come. Larger blocks would
# pass over scattered free memory for untouched memory, which a virtual machine must fetch from its host.
_WRITE_BYTES = 64 << 10


class ShardWriter:
    """Writes the records of one shard. The offsets that it keeps are those in the uncompressed stream."""

    def __init__(self, file: pa.NativeFile, image_key: str, compression: str, *, compressible: bool) -> None:
        self._file, self._image_key = file, image_key
        self._compressor: zlib._Compress | _StoredBlocks | None = None
        if compression != "none" and compressible:
            self._compressor = zlib.compressobj(1, wbits=_WINDOW_BITS[compression])
        elif compression != "none":
            self._compressor = _StoredBlocks(compression)
        self._checksum = xxhash.xxh3_128()
        self._position = self._emitted = 0
        self._pending: list[bytes] = []
        self.image_offsets: list[int] = []
        self.record_offsets: list[int] = []
        self.record_lengths: list[int] = []

    def add(self, image: bytes, other_features: bytes) -> None:
        head = example.example_head(self._image_key, len(image), len(other_features))
        parts = framed(head, image, other_features)
        length = sum(map(len, parts))
        self.image_offsets.append(self._position + HEADER_BYTES + len(head))
        self.record_offsets.append(self._position)
        self.record_lengths.append(length)
        self._position += length
        self._pending += parts
        if self._position - self._emitted >= _WRITE_BYTES:
            self._emit_up_to(self._position - self._position % _WRITE_BYTES)

    def finish(self, path: str) -> ShardInfo:
        self._emit_up_to(self._position)
        if self._compressor:
            self._emit(self._compressor.flush())
        return ShardInfo(
            path=path,
            num_examples=len(self.record_offsets),
            num_bytes=self._file.tell(),
            checksum=self._checksum.hexdigest(),
        )

    def _emit_up_to(self, position: int) -> None:
        pending, length = memoryview(b"".join(self._pending)), position - self._emitted
        self._pending, self._emitted = [bytes(pending[length:])], position
        self._emit(self._compressor.compress(pending[:length]) if self._compressor else pending[:length])

    def _emit(self, data: bytes | memoryview) -> None:
        self._checksum.update(data)
        self._file.write(data)


# The most that a stored deflate block holds.
_BLOCK_BYTES = 0xFFFF
_BLOCK_HEADER_BYTES = 5
# The headers have no name or time, so that the same records give the same file.
_HEADERS = {"gzip": b"\x1f\x8b\x08\0\0\0\0\0\0\xff", "zlib": b"\x78\x01"}


def read_range(read_at: Callable[[int, int], bytes], compression: str, offset: int, length: int) -> bytes:
    """Reads part of the uncompressed stream of a shard that is plain or in stored blocks.

    `read_at` takes a length and an offset in the file.
    """
    if compression == "none":
        return read_at(length, offset)
    first, last = offset // _BLOCK_BYTES, (offset + length - 1) // _BLOCK_BYTES
    start = len(_HEADERS[compression]) + offset + (first + 1) * _BLOCK_HEADER_BYTES
    data = memoryview(read_at(length + (last - first) * _BLOCK_HEADER_BYTES, start))
    stride = _BLOCK_BYTES + _BLOCK_HEADER_BYTES
    starts = range(-(offset % _BLOCK_BYTES), len(data), stride)
    return b"".join([data[max(0, place) : place + _BLOCK_BYTES] for place in starts])


class _StoredBlocks:
    """Writes level 0, since deflating JPEG or PNG costs more than all other work and saves under 1%.

    zlib sizes its stored blocks by its buffers. These are all one size, so the place of any byte in
    the file can be computed.
    """

    def __init__(self, compression: str) -> None:
        self._is_gzip = compression == "gzip"
        self._sum = zlib.crc32 if self._is_gzip else zlib.adler32
        self._checksum = self._sum(b"")
        self._length = 0
        self._header = _HEADERS[compression]
        self._rest = b""

    def compress(self, data: memoryview, /) -> bytes:
        self._checksum = self._sum(data, self._checksum)
        self._length += len(data)
        pending = memoryview(self._rest + data)
        whole = len(pending) - len(pending) % _BLOCK_BYTES
        parts: list[bytes | memoryview] = [self._header]
        for start in range(0, whole, _BLOCK_BYTES):
            parts += [_block_header(_BLOCK_BYTES, last=False), pending[start : start + _BLOCK_BYTES]]
        self._header, self._rest = b"", bytes(pending[whole:])
        return b"".join(parts)

    def flush(self) -> bytes:
        if self._is_gzip:
            trailer = struct.pack("<II", self._checksum, self._length & 0xFFFFFFFF)
        else:
            trailer = struct.pack(">I", self._checksum)
        return self._header + _block_header(len(self._rest), last=True) + self._rest + trailer


def _block_header(length: int, *, last: bool) -> bytes:
    return struct.pack("<BHH", last, length, length ^ 0xFFFF)
