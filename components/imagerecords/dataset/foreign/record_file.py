"""One TFRecord file: its compression, told by content, and its records, checked as they are read."""

import io
import zlib
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from imagerecords.dataset import tfrecord
from imagerecords.errors import DataError
from imagerecords.storage import Location

_WINDOW_BITS = {"gzip": 31, "zlib": 15}
_READ_BYTES = 1 << 16
_PIECE_BYTES = 1 << 24

_OnSeam = Callable[[], None]
_OnRead = Callable[[bytes], None]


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
        if not start or tfrecord.is_header(start[: tfrecord.HEADER_BYTES]):
            return cls(location, "none", size)
        for compression, bits in _WINDOW_BITS.items():
            inflater = zlib.decompressobj(bits)
            try:
                header = inflater.decompress(start, tfrecord.HEADER_BYTES)
            except zlib.error:
                continue
            if tfrecord.is_header(header) or (inflater.eof and not header):
                return cls(location, compression, size)
        return None

    def records(self, on_seam: _OnSeam | None = None, on_read: _OnRead | None = None) -> Iterator[bytes]:
        """Yields each record. The first damaged one raises a Damage, with its number and offset.

        `on_seam` is called wherever one compressed stream ends and another starts, and `on_read` with
        the file's bytes as they are read.
        """
        return self._walk(skim=False, on_seam=on_seam, on_read=on_read)

    def count(self) -> int:
        """Counts the records and checks their framing. It jumps over the data unless that is compressed."""
        return sum(1 for _ in self._walk(skim=self.compression == "none"))

    def _walk(
        self, *, skim: bool, on_seam: _OnSeam | None = None, on_read: _OnRead | None = None
    ) -> Iterator[bytes]:
        number, offset = 1, 0
        with self.location.open_input() as opened:
            file: Any = _Watched(opened, on_read) if on_read else opened
            plain = self.compression == "none"
            stream = (
                file if plain else io.BufferedReader(_Inflated(file, self.compression, on_seam), _READ_BYTES)
            )
            try:
                while header := stream.read(tfrecord.HEADER_BYTES):
                    if len(header) < tfrecord.HEADER_BYTES:
                        raise EOFError
                    if not tfrecord.is_header(header):
                        raise ValueError("the checksum of its length differs")
                    length = tfrecord.record_length(header)
                    end = offset + tfrecord.HEADER_BYTES + length + tfrecord.FOOTER_BYTES
                    if plain and end > self.num_bytes:
                        raise EOFError
                    if skim:
                        stream.seek(end)
                    yield b"" if skim else _checked_record(stream, length)
                    number, offset = number + 1, end
            except (EOFError, ValueError, zlib.error) as problem:
                fault = "the file is cut short" if isinstance(problem, EOFError) else problem
                raise Damage(
                    f"{self.location} is damaged at record {number:,}, byte {offset:,}"
                    f"{'' if plain else ' once decompressed'}: {fault}. Restore it, or leave it out.",
                    self.location,
                    number,
                    offset,
                ) from None


def _checked_record(stream: Any, length: int) -> bytes:
    # It is read in pieces, since a read sets aside all that it is asked for, and the length may be false.
    pieces = []
    while length and (piece := stream.read(min(length, _PIECE_BYTES))):
        pieces.append(piece)
        length -= len(piece)
    record = b"".join(pieces)
    footer = stream.read(tfrecord.FOOTER_BYTES)
    if len(footer) < tfrecord.FOOTER_BYTES:
        raise EOFError
    if not tfrecord.is_footer(footer, record):
        raise ValueError("its checksum differs")
    return record


@dataclass(frozen=True)
class _Watched:
    file: Any
    on_read: _OnRead

    def read(self, size: int) -> bytes:
        self.on_read(data := bytes(self.file.read(size)))
        return data


class _Inflated(io.RawIOBase):
    """A compressed stream, or several end to end, a buffer at a time."""

    def __init__(self, file: Any, compression: str, on_seam: _OnSeam | None) -> None:
        self._file, self._on_seam = file, on_seam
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
            pending = pending or self._file.read(_READ_BYTES)
            if ended and not pending:
                return 0
            if ended:
                self._inflater = zlib.decompressobj(self._bits)
                if self._on_seam:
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
