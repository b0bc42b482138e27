"""Cuts from a JPEG or PNG all that is not needed to show it, without touching its compressed pixels."""

import struct
from collections.abc import Iterator

from imagerecords.images.decoders import jpeg, png
from imagerecords.images.decoders.jpeg import Edit

# Frames, tables, scans, the restart interval and the end.
_JPEG_MARKERS = frozenset(range(0xC0, 0xD0)) - {0xC8} | frozenset(range(0xD9, 0xDE))
_JFIF, _ICC, _ADOBE = (0xE0, b"JFIF\0"), (0xE2, b"ICC_P"), (0xEE, b"Adobe")
_JFIF_BYTES, _ADOBE_BYTES = 14, 12


def strip(data: bytes, length: int | None = None) -> bytes:
    """Returns the file without its metadata, or the same object if it has none. Any bytes will do.

    `length` is that of the result, if it is known. It spares the search through the compressed pixels.
    """
    edits, left = [], len(data)
    for edit in _png_edits(data) if data.startswith(png.SIGNATURE) else _jpeg_edits(data):
        edits.append(edit)
        start, end, replacement = edit
        if (left := left - (end - start) + len(replacement)) == length:
            break
    return jpeg.apply_edits(data, edits) if edits else data


def _jpeg_edits(data: bytes) -> Iterator[Edit]:
    for marker, start, end in jpeg.segments(data):
        if marker in _JPEG_MARKERS:
            if marker == jpeg.END[1] and end < len(data):
                yield end, len(data), b""
            continue
        body = start + 4
        kind = marker, data[body : min(body + 5, end)]
        if kind == _JFIF:
            kept = data[body : body + _JFIF_BYTES - 2] + b"\0\0"  # The last two are its thumbnail's size.
        elif kind == _ADOBE:
            kept = data[body : body + _ADOBE_BYTES]
        else:
            if kind != _ICC:
                yield start, end, b""
            continue
        if body + len(kept) < end:
            yield start + 2, end, struct.pack(">H", 2 + len(kept)) + kept


def _png_edits(data: bytes) -> Iterator[Edit]:
    for name, start, end in png.spans(data):
        if name not in png.IMAGE_CHUNKS:
            yield start, end, b""
        elif name == b"IEND" and end < len(data):
            yield end, len(data), b""
