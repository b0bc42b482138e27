"""PNG. Its stream is inflated here, since decoders differ in what damage they pass over.

A chunk that says how to show the image is left out if libpng, which TensorFlow uses, would complain of it.
Other chunks are metadata, and need only be such that no decoder fails.
"""

import re
import struct
import zlib
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field

import numpy as np

from imagerecords.images import colour
from imagerecords.images.decoders.base import (
    can_pass_through,
    check_size,
    codec,
    damaged,
    pass_through,
    scale_values,
)
from imagerecords.images.geometry import exif_orientation
from imagerecords.images.measures import grey_thumbnail
from imagerecords.images.types import DecodedImage, Note, Pixels, StoredImage, has_alpha, noted
from imagerecords.options.image import ImageOptions

SIGNATURE = b"\x89PNG\r\n\x1a\n"
SRGB_GAMMA, GAMMA_TOLERANCE = 45455, 0.05
_SRGB_CHROMATICITIES = (31270, 32900, 64000, 33000, 30000, 60000, 15000, 6000)

_GREY, _RGB, _PALETTE, _GREY_ALPHA, _RGBA = 0, 2, 3, 4, 6
_SAMPLES = {_GREY: 1, _RGB: 3, _PALETTE: 1, _GREY_ALPHA: 2, _RGBA: 4}
_DEPTHS = {_GREY: (1, 2, 4, 8, 16), _PALETTE: (1, 2, 4, 8)}
# Of each pass of an interlaced image: its first column and row, and its steps across and down.
_PASSES = ((0, 0, 8, 8), (4, 0, 8, 8), (0, 4, 4, 8), (2, 0, 4, 4), (0, 2, 2, 4), (1, 0, 2, 2), (0, 1, 1, 2))
_LAST_FILTER = 4
_SURPLUS_BYTES = 1 << 20

_BEFORE_PALETTE = {b"gAMA", b"cHRM", b"sRGB", b"iCCP", b"sBIT"}
_BEFORE_PIXELS = _BEFORE_PALETTE | {b"IHDR", b"PLTE", b"tRNS", b"bKGD", b"pHYs"}
IMAGE_CHUNKS = _BEFORE_PIXELS | {b"cICP", b"IDAT", b"IEND"}
"""The pixels, their colours, and a few numbers about those. All others are metadata."""
_FRAMES = (b"fcTL", b"fdAT")
_KEYWORD = rb"[^\0]{1,79}\0"
_LARGEST_CHUNK = 8_000_000  # This is libpng's limit.
_D50 = bytes.fromhex("0000f6d6 00010000 0000d32d")
# The lengths of the old sRGB profiles that libpng calls "known incorrect" or "out-of-date".
_OLD_SRGB_PROFILES = (3024, 3144)

_Chunk = tuple[bytes, bytes]
"""The name and the body."""


@dataclass
class _Png:
    width: int
    height: int
    bits: int
    colour_type: int
    interlaced: bool
    chunks: list[_Chunk] = field(default_factory=list)
    first: dict[bytes, bytes] = field(default_factory=dict)
    """The body of the first chunk of each name, in the order of the file."""
    profile: bytes | None = None
    """The ICC profile. It is kept even if its chunk is left out, since viewers are less strict."""
    repaired: bool = False
    pixel_checksums_hold: bool = True


def read(data: bytes, options: ImageOptions) -> DecodedImage | StoredImage:
    png = _parse(data)
    orientation = exif_orientation(png.first.get(b"eXIf", b""))
    geometry = check_size(png.height, png.width, orientation, options)
    shape = (png.height, png.width, 3 if png.colour_type == _PALETTE else _SAMPLES[png.colour_type])
    is_animated, power = b"acTL" in png.first, _gamma_correction(png)
    tensorflow_shows_it = png.bits <= 8 and not (is_animated or power or b"tRNS" in png.first)
    passes = tensorflow_shows_it and can_pass_through("png", geometry, shape[2], options)
    profile = _profile(png) if shape[2] >= 3 else None
    wide = colour.wide_profile(profile, shape[2])
    if passes and options.inspect == "header" and not (png.repaired or wide):
        return pass_through(data, "png", shape, None)
    rows = _inflate_rows(png)
    notes = noted(Note.REPAIRED, png.repaired) + noted(Note.FIRST_FRAME, is_animated)
    if is_animated and (_starts_with_a_fallback(png) or options.frame not in (None, 1)):
        from imagerecords.images.decoders import pillow

        return pillow.read(data, options)._replace(notes=notes)
    pixels, scale = scale_values(_decode(png, rows), max(8, png.bits), options)
    if passes and not (wide and colour.moves_visibly(pixels, wide)):
        data = _assemble(png.chunks, zlib.compress(rows)) if png.repaired else data
        notes += noted(Note.PROFILE_KEPT, bool(wide))
        notes += noted(Note.ALPHA_IN_DOUBT, colour.alpha_is_in_doubt(pixels))
        return pass_through(data, "png", shape, grey_thumbnail(pixels), *notes)
    if power and not options.takes_values:
        pixels, notes = _apply_gamma(pixels, power), (*notes, Note.GAMMA_APPLIED)
    return DecodedImage(pixels, "png", orientation=orientation, profile=profile, notes=notes, scale=scale)


def _profile(png: _Png) -> bytes | None:
    """Returns the ICC profile, or else makes one of the primaries that the file states."""
    if png.profile or b"sRGB" in png.first:
        return png.profile
    if b"cICP" in png.first:
        return colour.profile_of_codes(png.first[b"cICP"][:2])
    points = struct.unpack(">8I", png.first[b"cHRM"]) if b"cHRM" in png.first else _SRGB_CHROMATICITIES
    return None if points == _SRGB_CHROMATICITIES else colour.profile_of(tuple(each / 1e5 for each in points))


def _starts_with_a_fallback(png: _Png) -> bool:
    """Tells whether an animation starts with an image that is only for decoders that cannot play it."""
    order = list(png.first)
    return b"fcTL" in order and order.index(b"fcTL") > order.index(b"IDAT")


def _gamma_correction(png: _Png) -> float | None:
    if b"gAMA" not in png.first or b"sRGB" in png.first or png.profile:
        return None
    power = SRGB_GAMMA / int.from_bytes(png.first[b"gAMA"], "big")
    return power if abs(power - 1) > GAMMA_TOLERANCE else None


def _apply_gamma(pixels: Pixels, power: float) -> Pixels:
    white = np.iinfo(pixels.dtype).max
    raised: Pixels = (np.linspace(0, 1, white + 1) ** power * white).round().astype(pixels.dtype)[pixels]
    if has_alpha(pixels):
        raised[..., -1] = pixels[..., -1]
    return raised


def _inflate_rows(png: _Png) -> memoryview:
    """Returns all the filtered rows, and marks the file as repaired if libpng would complain of them."""
    passes = _rows_and_their_bytes(png)
    due = sum(rows * length for rows, length in passes)
    stream = b"".join(body for name, body in png.chunks if name == b"IDAT")
    inflater = zlib.decompressobj(-zlib.MAX_WBITS)  # Without the stream's header and checksum.
    try:
        plain = inflater.decompress(memoryview(stream)[2:], due + _SURPLUS_BYTES)
    except zlib.error as problem:
        raise damaged("png", problem) from None
    if len(plain) < due:
        raise damaged("png", f"it ends after {len(plain) * 100 // due}% of its pixels")
    checksum = zlib.adler32(plain).to_bytes(4, "big")
    if not png.pixel_checksums_hold and not checksum.startswith(inflater.unused_data[:4] or b"none"):
        raise damaged("png", "its pixels fail both of their checksums")
    start = 0
    for rows, length in passes:
        if max(plain[start : start + rows * length : length]) > _LAST_FILTER:
            raise damaged("png", "a row has an unknown filter")
        start += rows * length
    header_holds = stream[0] & 0x8F == 8 and not stream[1] & 0x20 and (stream[0] * 256 + stream[1]) % 31 == 0
    png.repaired |= not (header_holds and len(plain) == due and inflater.unused_data == checksum)
    return memoryview(plain)[:due]


def _rows_and_their_bytes(png: _Png) -> list[tuple[int, int]]:
    bits = png.bits * _SAMPLES[png.colour_type]
    sizes = [
        (len(range(top, png.height, down)), len(range(left, png.width, across)))
        for left, top, across, down in (_PASSES if png.interlaced else [(0, 0, 1, 1)])
    ]
    return [(rows, 1 + (columns * bits + 7) // 8) for rows, columns in sizes if rows and columns]


def _decode(png: _Png, rows: memoryview) -> Pixels:
    import imagecodecs

    needed = [(name, body) for name, body in png.chunks if name in (b"IHDR", b"PLTE", b"tRNS")]
    bare = _assemble(needed, zlib.compress(rows, 0))
    with codec("png"):
        values: Pixels = imagecodecs.png_decode(bare)
    return np.atleast_3d(values)


def _assemble(chunks: Iterable[_Chunk], pixels: bytes) -> bytes:
    """Returns a file of these chunks, with `pixels` in place of their IDATs."""
    others = [(name, body) for name, body in chunks if name not in (b"IDAT", b"IEND")]
    step = 1 << 20
    parts = [(b"IDAT", pixels[start : start + step]) for start in range(0, len(pixels), step)]
    pieces = [SIGNATURE]
    for name, body in (*others, *parts, (b"IEND", b"")):
        pieces += [struct.pack(">I", len(body)), name, body, _checksum(name, body)]
    return b"".join(pieces)


def _checksum(name: bytes, body: bytes) -> bytes:
    return struct.pack(">I", zlib.crc32(body, zlib.crc32(name)))


def spans(data: bytes) -> Iterator[tuple[bytes, int, int]]:
    """Yields each chunk's name, and where it starts and ends, up to the first IEND."""
    start, name = len(SIGNATURE), b""
    while start + 8 <= len(data) and name != b"IEND":
        length, name = struct.unpack_from(">I4s", data, start)
        if not name.isalpha():
            return
        yield name, start, start + 12 + length
        start += 12 + length


def _parse(data: bytes) -> _Png:
    if len(data) < 33 or data[8:16] != b"\0\0\0\rIHDR":
        raise damaged("png", "it has no header")
    width, height, bits, colour_type, *methods, interlace = struct.unpack_from(">IIBBBBB", data, 16)
    known = colour_type in _SAMPLES and bits in _DEPTHS.get(colour_type, (8, 16))
    if not known or any(methods) or interlace > 1:
        raise damaged("png", "its header makes no sense")
    png = _Png(width, height, bits, colour_type, bool(interlace))
    for name, start, end in spans(data):
        body = data[start + 8 : end - 4]
        _add(png, name, body, intact=data[end - 4 : end] == _checksum(name, body))
    if b"IDAT" not in png.first or (colour_type == _PALETTE and b"PLTE" not in png.first):
        raise damaged("png", "it has no pixels" if b"IDAT" not in png.first else "it has no palette")
    # Frames mean nothing without acTL, but decoders that play animations fail on them.
    strays = b"acTL" not in png.first and not png.first.keys().isdisjoint(_FRAMES)
    if strays:
        png.chunks = [(name, body) for name, body in png.chunks if name not in _FRAMES]
    png.repaired |= strays or b"IEND" not in png.first
    return png


def _add(png: _Png, name: bytes, body: bytes, *, intact: bool) -> None:
    """Adds a chunk, unless it has to be left out."""
    png.repaired |= not intact
    if name == b"PLTE" and png.colour_type == _PALETTE and not intact:
        raise damaged("png", "its palette fails its checksum")
    if name == b"iCCP" and intact and png.profile is None:
        png.profile = _inflate_profile(body.partition(b"\0")[2][1:])
    if name == b"IDAT":
        png.pixel_checksums_hold &= intact
        png.repaired |= name in png.first and png.chunks[-1][0] != name
    elif png.chunks and not (intact and _is_in_place(png, name) and _is_valid(png, name, body)):
        png.repaired = True
        return
    png.chunks.append((name, body))
    png.first.setdefault(name, body)


def _is_in_place(png: _Png, name: bytes) -> bool:
    if name in _BEFORE_PALETTE and b"PLTE" in png.first:
        return False
    return name not in _BEFORE_PIXELS or not (name in png.first or b"IDAT" in png.first)


def _is_valid(png: _Png, name: bytes, body: bytes) -> bool:
    colours = 1 if png.colour_type in (_GREY, _GREY_ALPHA) else 3
    palette = min(len(png.first.get(b"PLTE", b"")) // 3, 1 << png.bits)
    match name:
        case b"IEND":
            return not body
        case b"PLTE":
            return colours == 3 and 0 < len(body) <= 768 and len(body) % 3 == 0
        case b"tRNS" if png.colour_type == _PALETTE:
            return 0 < len(body) <= palette
        case b"bKGD" if png.colour_type == _PALETTE:
            return len(body) == 1 and body[0] < palette
        case b"tRNS" if png.colour_type in (_GREY_ALPHA, _RGBA):
            return False
        case b"tRNS" | b"bKGD":
            return len(body) == 2 * colours and max(struct.unpack(f">{colours}H", body)) < 1 << png.bits
        case b"sBIT":
            most, samples = (8, 3) if png.colour_type == _PALETTE else (png.bits, _SAMPLES[png.colour_type])
            return len(body) == samples and all(0 < bits <= most for bits in body)
        case b"pHYs":
            return len(body) == 9
        case b"eXIf":
            return body.startswith((b"II*\0", b"MM\0*"))
        case b"gAMA" | b"cHRM" | b"sRGB":
            return _colour_space_agrees(png.first | {name: body})
        case b"iCCP":
            is_sound = re.match(_KEYWORD, body) is not None and _profile_is_valid(png.profile, colours)
            return is_sound and b"sRGB" not in png.first
        case b"zTXt":  # Pillow fails on any other method of compression.
            return re.match(_KEYWORD + b"\0", body) is not None and len(body) < _LARGEST_CHUNK
    # libpng passes over an unknown chunk, unless a capital says that it must not.
    # Its newer versions fail if the third letter, which is reserved, is no capital.
    return name[:1].islower() and name[2:3].isupper() and len(body) < _LARGEST_CHUNK


def _colour_space_agrees(bodies: dict[bytes, bytes]) -> bool:
    gamma = bodies.get(b"gAMA", struct.pack(">I", SRGB_GAMMA))
    points = bodies.get(b"cHRM", struct.pack(">8I", *_SRGB_CHROMATICITIES))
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
        and all(abs(given - due) <= 100 for given, due in zip(xy, _SRGB_CHROMATICITIES, strict=True))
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


def _inflate_profile(packed: bytes) -> bytes | None:
    inflater = zlib.decompressobj()
    try:
        plain = inflater.decompress(packed, _LARGEST_CHUNK)
    except zlib.error:
        return None
    return plain if inflater.eof and not inflater.unused_data else None
