"""Image files, through `prepare`. The first byte picks the options, and whether a PNG is sealed."""

import struct
import zlib
from collections.abc import Iterator
from dataclasses import replace

import imagecodecs
import numpy as np

from fuzz.seeds import image_files
from imagerecords.images.prepare import prepare
from imagerecords.images.types import Note, StoredImage
from imagerecords.options.image import ImageOptions
from imagerecords.reasons import Rejection

TOKENS = [
    *b"IHDR PLTE IDAT IEND tRNS gAMA cHRM sRGB iCCP sBIT bKGD hIST pHYs tIME eXIf zTXt acTL fcTL".split(),
    *b"VP8X VP8L ANMF ALPH ICCP EXIF A2B0 rXYZ CMYK GRAY 65535 # Exif\0\0 ICC_PROFILE\0 JFIF\0".split(),
    *(bytes([0xFF, marker]) for marker in (0xC0, 0xC2, 0xC3, 0xC9, 0xD0, 0xD9, 0xDA, 0xDD, 0xE1, 0xE2)),
]

_PLAIN = ImageOptions(max_pixels=1 << 16)
_OPTIONS = (
    _PLAIN,
    replace(_PLAIN, inspect="header", keep_metadata=True),
    replace(_PLAIN, size=(6, 9), resize="pad", channels=1, frame="middle"),
    replace(_PLAIN, encoding="raw", dtype="uint16", channels=4),
    replace(_PLAIN, values="stored", size=(6, 9), resize="crop"),
    replace(_PLAIN, window=(-5.0, 300.0), bands=(1,)),
)
_SEAL = 0x80
_PNG = b"\x89PNG\r\n\x1a\n"


def seeds() -> Iterator[bytes]:
    for number, file in enumerate(image_files.every_kind()):
        yield bytes([number % len(_OPTIONS)]) + file
    for file in image_files.measurements():
        yield from (bytes([_OPTIONS.index(options)]) + file for options in _OPTIONS[-2:])
    for file in image_files.unsealed_pngs():
        yield bytes([_SEAL]) + file


def run(data: bytes) -> bool:
    choice, file = sum(data[:1]), data[1:]
    options = _OPTIONS[choice % len(_OPTIONS)]
    try:
        stored = prepare(_sealed(file) if choice & _SEAL and file.startswith(_PNG) else file, options)
    except Rejection as rejection:
        rejection.detail.encode()  # The catalog holds it as UTF-8.
        return False
    if options.inspect == "decode":
        _check(stored, options)
    return True


def _check(stored: StoredImage, options: ImageOptions) -> None:
    """A record decodes to the shape that it states, and needs no second repair."""
    shape = (stored.height, stored.width, stored.channels)
    assert options.size in (None, shape[:2])
    if stored.format == "raw":
        assert len(stored.data) == np.prod(shape) * np.dtype(stored.dtype).itemsize
        return
    decode = imagecodecs.png_decode if stored.format == "png" else imagecodecs.jpeg8_decode
    assert np.atleast_3d(decode(stored.data)).shape == shape
    assert not {Note.REPAIRED, Note.METADATA_CUT} & set(prepare(stored.data, _PLAIN).notes)


def _sealed(png: bytes) -> bytes:
    """Deflates what a PNG holds deflated, and adds the checksums, which no mutation would get right."""
    pieces, start = [_PNG], len(_PNG)
    while start + 8 <= len(png):
        length, name = struct.unpack_from(">I4s", png, start)
        body = png[start + 8 : start + 8 + length]
        if name in (b"IDAT", b"iCCP", b"zTXt"):
            plain = 0 if name == b"IDAT" else body.find(b"\0") + 2
            body = body[:plain] + zlib.compress(body[plain:], 1)
        pieces.append(image_files.chunk(name, body))
        start += 12 + length
    return b"".join(pieces)
