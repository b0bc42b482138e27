"""Takes a PNG apart, leaves out the chunks that libpng would complain of, and puts it together again."""

import re
import struct
import zlib
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

from imagerecords.images.decoders.base import damaged

GREY, RGB, PALETTE, GREY_ALPHA, RGBA = 0, 2, 3, 4, 6
SAMPLES = {GREY: 1, RGB: 3, PALETTE: 1, GREY_ALPHA: 2, RGBA: 4}
SRGB_GAMMA = 45455

SIGNATURE = b"\x89PNG\r\n\x1a\n"
_DEPTHS = {GREY: (1, 2, 4, 8, 16), PALETTE: (1, 2, 4, 8)}
_TEXT = (b"tEXt", b"zTXt", b"iTXt")
_FRAMES = (b"fcTL", b"fdAT")
_SCALES = (b"pHYs", b"oFFs", b"sCAL", b"pCAL")
_ONCE_BEFORE_PALETTE = (b"gAMA", b"cHRM", b"sRGB", b"iCCP", b"sBIT")
_ONCE_BEFORE_PIXELS = (*_ONCE_BEFORE_PALETTE, b"PLTE", b"tRNS", b"bKGD", b"hIST", *_SCALES)
_ONCE = (*_ONCE_BEFORE_PIXELS, b"IHDR", b"tIME", b"eXIf")
SRGB_CHROMATICITIES = (31270, 32900, 64000, 33000, 30000, 60000, 15000, 6000)
_D50 = bytes.fromhex("0000f6d6 00010000 0000d32d")
# The lengths of the old sRGB profiles that libpng calls "known incorrect" or "out-of-date".
_OLD_SRGB_PROFILES = (3024, 3144)
_TEXT_CHUNKS = 990  # This is libpng's limit.
_LARGEST_CHUNK = 8_000_000  # So is this.

# The forms of the chunks that hold text. They change no pixel, but libpng warns of a malformed one.
_KEYWORD = rb"[^\0]{1,79}\0"
_DIGITS = rb"(?:\d+(?:\.\d*)?|\.\d+)(?:[eE][+-]?\d+)?"
_POSITIVE = rb"\+?(?=[0.]*[1-9])" + _DIGITS
_PARAMETER = rb"(?:\0[+-]?" + _DIGITS + rb")"
_FORMS = {
    b"tEXt": _KEYWORD + rb".*",
    b"zTXt": _KEYWORD + rb"\0(?P<packed>.*)",
    b"iTXt": _KEYWORD + rb"(?:\0.[^\0]*\0[^\0]*\0.*|\x01\0[^\0]*\0[^\0]*\0(?P<packed>.*))",
    b"sPLT": _KEYWORD + rb"(?:\x08(?:.{6})+|\x10(?:.{10})+)",
    b"sCAL": rb"[\x01\x02]%b\0%b" % (_POSITIVE, _POSITIVE),
    b"pCAL": _KEYWORD
    + rb".{8}(?:\0\x02[^\0]*%b{2}|[\x01\x02]\x03[^\0]*%b{3}|\x03\x04[^\0]*%b{4})" % ((_PARAMETER,) * 3),
}


class Chunk(NamedTuple):
    name: bytes
    body: bytes


@dataclass
class Png:
    width: int
    height: int
    bits: int
    colour_type: int
    interlaced: bool
    chunks: list[Chunk] = field(default_factory=list)
    first: dict[bytes, bytes] = field(default_factory=dict)
    """The body of the first chunk of each name, in the order of the file."""
    profile: bytes | None = None
    """The ICC profile. It is kept even if its chunk is left out, since viewers are less strict."""
    repaired: bool = False
    pixel_checksums_hold: bool = True


def parse(data: bytes) -> Png:
    if len(data) < 33 or data[8:16] != b"\0\0\0\rIHDR":
        raise damaged("png", "it has no header")
    width, height, bits, colour_type, *methods, interlace = struct.unpack_from(">IIBBBBB", data, 16)
    known = colour_type in SAMPLES and bits in _DEPTHS.get(colour_type, (8, 16))
    if not known or any(methods) or interlace > 1:
        raise damaged("png", "its header makes no sense")
    png, texts = Png(width, height, bits, colour_type, bool(interlace)), 0
    for name, start, end in spans(data):
        chunk = Chunk(name, data[start + 8 : end - 4])
        intact = data[end - 4 : end] == _checksum(chunk)
        if name == b"PLTE" and colour_type == PALETTE and not intact:
            raise damaged("png", "its palette fails its checksum")
        if name in _TEXT:
            texts += 1
        _add(png, chunk, intact, wanted=name not in _TEXT or texts <= _TEXT_CHUNKS)
    if b"IDAT" not in png.first or (colour_type == PALETTE and b"PLTE" not in png.first):
        raise damaged("png", "it has no pixels" if b"IDAT" not in png.first else "it has no palette")
    # Frames mean nothing without acTL, but decoders that play animations fail on them.
    strays = b"acTL" not in png.first and not png.first.keys().isdisjoint(_FRAMES)
    if strays:
        png.chunks = [chunk for chunk in png.chunks if chunk.name not in _FRAMES]
    png.repaired |= strays or b"IEND" not in png.first
    return png


def spans(data: bytes) -> Iterator[tuple[bytes, int, int]]:
    """Yields each chunk's name, and where it starts and ends, up to the first IEND."""
    start, name = len(SIGNATURE), b""
    while start + 8 <= len(data) and name != b"IEND":
        length, name = struct.unpack_from(">I4s", data, start)
        if not name.isalpha():
            return
        yield name, start, start + 12 + length
        start += 12 + length


def assemble(chunks: Iterable[Chunk], pixels: bytes) -> bytes:
    """Returns a file of these chunks, with `pixels` in place of their IDATs."""
    pieces = [SIGNATURE]
    others = [chunk for chunk in chunks if chunk.name not in (b"IDAT", b"IEND")]
    step = 1 << 20
    parts = [Chunk(b"IDAT", pixels[start : start + step]) for start in range(0, len(pixels), step)]
    for chunk in (*others, *parts, Chunk(b"IEND", b"")):
        pieces += [struct.pack(">I", len(chunk.body)), chunk.name, chunk.body, _checksum(chunk)]
    return b"".join(pieces)


def _add(png: Png, chunk: Chunk, intact: bool, wanted: bool) -> None:
    name = chunk.name
    png.repaired |= not intact
    if name == b"iCCP" and intact and png.profile is None:
        png.profile = _inflate(chunk.body.partition(b"\0")[2][1:])
    if name == b"IDAT":
        png.pixel_checksums_hold &= intact
        png.repaired |= name in png.first and png.chunks[-1].name != name
    elif png.chunks and not (intact and wanted and _in_place(png, name) and _is_valid(png, *chunk)):
        png.repaired = True
        return
    png.chunks.append(chunk)
    png.first.setdefault(name, chunk.body)


def _in_place(png: Png, name: bytes) -> bool:
    return not (
        (name in _ONCE and name in png.first)
        or ((name in _ONCE_BEFORE_PIXELS or name == b"sPLT") and b"IDAT" in png.first)
        or (name in _ONCE_BEFORE_PALETTE and b"PLTE" in png.first)
    )


def _is_valid(png: Png, name: bytes, body: bytes) -> bool:
    colours = 1 if png.colour_type in (GREY, GREY_ALPHA) else 3
    palette = min(len(png.first.get(b"PLTE", b"")) // 3, 1 << png.bits)
    match name:
        case b"IEND":
            return not body
        case b"PLTE":
            return colours == 3 and 0 < len(body) <= 768 and len(body) % 3 == 0
        case b"tRNS" if png.colour_type == PALETTE:
            return 0 < len(body) <= palette
        case b"bKGD" if png.colour_type == PALETTE:
            return len(body) == 1 and body[0] < palette
        case b"tRNS" if png.colour_type in (GREY_ALPHA, RGBA):
            return False
        case b"tRNS" | b"bKGD":
            return len(body) == 2 * colours and max(struct.unpack(f">{colours}H", body)) < 1 << png.bits
        case b"hIST":
            return 0 < len(body) == 2 * palette
        case b"sBIT":
            most, samples = (8, 3) if png.colour_type == PALETTE else (png.bits, SAMPLES[png.colour_type])
            return len(body) == samples and all(0 < bits <= most for bits in body)
        case b"pHYs" | b"oFFs":
            return len(body) == 9
        case b"tIME":
            ranges = (range(1, 13), range(1, 32), range(24), range(60), range(61))
            return len(body) == 7 and all(map(range.__contains__, ranges, body[2:]))
        case b"eXIf":
            return body.startswith((b"II*\0", b"MM\0*"))
        case b"gAMA" | b"cHRM" | b"sRGB":
            return _colour_space_agrees(png.first | {name: body})
        case b"iCCP":
            is_sound = re.match(_KEYWORD, body) is not None and _profile_is_valid(png.profile, colours)
            return is_sound and b"sRGB" not in png.first
        case _ if name in _FORMS:
            return _text_is_valid(name, body)
    # libpng passes over an unknown chunk, unless a capital says that it must not.
    # Its newer versions fail if the third letter, which is reserved, is no capital.
    return name[:1].islower() and name[2:3].isupper() and len(body) < _LARGEST_CHUNK


def _colour_space_agrees(bodies: dict[bytes, bytes]) -> bool:
    gamma = bodies.get(b"gAMA", struct.pack(">I", SRGB_GAMMA))
    points = bodies.get(b"cHRM", struct.pack(">8I", *SRGB_CHROMATICITIES))
    if len(gamma) != 4 or len(points) != 32:
        return False
    power, xy = int.from_bytes(gamma, "big"), struct.unpack(">8I", points)
    if b"sRGB" not in bodies:
        real = all(y > 0 and x + y <= 100_000 for x, y in zip(xy[::2], xy[1::2], strict=True))
        return real and 1000 <= power <= 1_000_000
    return (
        bodies[b"sRGB"] in (b"\0", b"\1", b"\2", b"\3")
        and b"iCCP" not in bodies
        and abs(power / SRGB_GAMMA - 1) < 0.04
        and all(abs(given - due) <= 100 for given, due in zip(xy, SRGB_CHROMATICITIES, strict=True))
    )


def _profile_is_valid(profile: bytes | None, colours: int) -> bool:
    if profile is None or len(profile) < 132 or len(profile) in _OLD_SRGB_PROFILES:
        return False
    length, intent, tags = (int.from_bytes(profile[at : at + 4], "big") for at in (0, 64, 128))
    return (
        length == len(profile) >= 132 + 12 * tags
        and (profile[8] < 4 or length % 4 == 0)
        and profile[12:16] in (b"scnr", b"mntr", b"prtr", b"spac")
        and profile[16:20] == (b"RGB " if colours == 3 else b"GRAY")
        and profile[20:24] in (b"XYZ ", b"Lab ")
        and (profile[36:40], profile[68:80]) == (b"acsp", _D50)
        and intent < 4
        and all(
            start % 4 == 0 and start + size <= length
            for start, size in struct.iter_unpack(">4xII", profile[132 : 132 + 12 * tags])
        )
    )


def _checksum(chunk: Chunk) -> bytes:
    return struct.pack(">I", zlib.crc32(chunk.body, zlib.crc32(chunk.name)))


def _text_is_valid(name: bytes, body: bytes) -> bool:
    match = len(body) < _LARGEST_CHUNK and re.fullmatch(_FORMS[name], body, re.DOTALL)
    if not match:
        return False
    packed = match.groupdict().get("packed")
    return packed is None or _inflate(packed) is not None


def _inflate(packed: bytes) -> bytes | None:
    inflater = zlib.decompressobj()
    try:
        plain = inflater.decompress(packed, _LARGEST_CHUNK)
    except zlib.error:
        return None
    return plain if inflater.eof and not inflater.unused_data else None
