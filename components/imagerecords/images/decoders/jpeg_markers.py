"""Walks the segments of a JPEG, and repairs those that make libjpeg complain."""

import re
import struct
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field

from imagerecords.images.decoders.base import damaged
from imagerecords.images.geometry import EXIF_MARK, exif_orientation

END = b"\xff\xd9"
Edit = tuple[int, int, bytes]
"""The start and end of bytes to replace, and their replacement."""

_EOI, _SOS, _APP0, _APP1, _APP2 = 0xD9, 0xDA, 0xE0, 0xE1, 0xE2
_FRAMES = frozenset(range(0xC0, 0xD0)) - {0xC4, 0xC8, 0xCC}
_TABLES = (0xC4, 0xDB)  # Most segments are these, and only the decoder needs them.
_SEQUENTIAL, _PROGRESSIVE, _LOSSLESS = (0xC0, 0xC1, 0xC9), (0xC2, 0xCA), (0xC3, 0xCB)
_WHOLE_SPECTRUM = b"\0\x3f\0"
_ICC_MARK = b"ICC_PROFILE\0"
_MARKER = re.compile(rb"\xff[^\0\x01\xd0-\xd8\xff]")
# Real files have a dozen. Each costs a pass over the whole image.
_MOST_SCANS = 500


@dataclass
class Header:
    """What stands before the first scan's data."""

    frame: int = 0
    bits: int = 0
    height: int = 0
    width: int = 0
    components: bytes = b""
    orientation: int = 1
    profile_parts: list[bytes] = field(default_factory=list)
    one_scan: bool = True
    repairs: list[Edit] = field(default_factory=list)

    @property
    def shape(self) -> tuple[int, int, int]:
        return self.height, self.width, len(self.components)

    @property
    def profile(self) -> bytes | None:
        return b"".join(part[2:] for part in sorted(self.profile_parts)) or None

    @property
    def lossless(self) -> bool:
        return self.frame in _LOSSLESS

    @property
    def arithmetic(self) -> bool:
        return self.frame > 0xC8


def read_header(data: bytes) -> Header:
    header, exif, previous_end = Header(), None, 2
    for marker, start, end in segments(data):
        if start > previous_end and data[previous_end:start].strip(b"\xff"):
            header.repairs.append((previous_end, start, b""))
        previous_end = end
        if marker in _TABLES:
            continue
        body = start + 4
        if marker in _FRAMES and end - body >= 9 and not header.frame:
            header.frame, header.components = marker, data[body + 6 : end : 3]
            header.bits, header.height, header.width = struct.unpack_from(">BHH", data, body)
        elif marker == _APP0 and data.startswith(b"JFIF\0", body, end - 1) and data[body + 5] != 1:
            header.repairs.append((body + 5, body + 6, b"\1"))
        elif marker == _APP1 and exif is None and data.startswith(EXIF_MARK, body):
            exif = data[body:end]
            header.orientation = exif_orientation(exif)
        elif marker == _APP2 and data.startswith(_ICC_MARK, body):
            header.profile_parts.append(data[body + len(_ICC_MARK) : end])
        elif marker == _SOS and header.frame and end - body >= 6:
            header.one_scan = header.frame not in _PROGRESSIVE and data[body] == len(header.components)
            if header.frame in _SEQUENTIAL and data[end - 3 : end] != _WHOLE_SPECTRUM:
                header.repairs.append((end - 3, end, _WHOLE_SPECTRUM))
            return header
    raise damaged("jpeg", "it ends before the image starts")


def apply_edits(data: bytes, edits: Iterable[Edit]) -> bytes:
    """Returns the data with each of these ranges, which are in order, replaced."""
    view, position = memoryview(data), 0
    pieces: list[bytes | memoryview] = []
    for start, end, replacement in edits:
        pieces += [view[position:start], replacement]
        position = end
    return b"".join([*pieces, view[position:]])


def check_scans(data: bytes, header: Header) -> None:
    """Rejects a file that is cut off between two scans, which decodes without complaint, but blurred."""
    missing = {component: set(range(64)) for component in header.components}
    scans = (data[start + 4 : end] for marker, start, end in segments(data) if marker == _SOS)
    for number, scan in enumerate(scans):
        if number == _MOST_SCANS or len(scan) < 6:
            raise damaged("jpeg", "its scans make no sense")
        first, last, bits_to_come = scan[-3:] if header.frame in _PROGRESSIVE else _WHOLE_SPECTRUM
        for component in scan[1:-3:2]:
            if component in missing and not bits_to_come & 0x0F:
                missing[component].difference_update(range(first, last + 1))
    if any(missing.values()):
        raise damaged("jpeg", "its last scans are missing")


def before_end(data: bytes) -> tuple[bytes, bool]:
    """Returns the file up to its end marker, and whether it has one.

    Zeros at the end are dropped: a download that broke off leaves them, and they decode as pixels.
    """
    end = next((start for marker, start, _ in segments(data) if marker == _EOI), None)
    whole = data[:end]
    body = whole.rstrip(b"\0")
    if body.endswith(b"\xff"):
        body = body + b"\0" if len(body) < len(whole) else body.rstrip(b"\xff")
    return body, end is not None


def segments(data: bytes) -> Iterator[tuple[int, int, int]]:
    """Yields each marker, and where its segment starts and ends. Scan data and stray bytes lie between."""
    end, size, search = 2, len(data), _MARKER.search
    while match := search(data, end):
        start = match.start()
        marker = data[start + 1]
        if marker == _EOI:
            yield marker, start, start + 2
            return
        length = data[start + 2] * 256 + data[start + 3] if start + 4 <= size else 0
        end = start + 2 + (length if length > 2 else 2)
        if end > size:
            return
        yield marker, start, end
