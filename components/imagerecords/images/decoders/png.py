"""PNG. Its stream is inflated here, since decoders differ in what damage they pass over."""

import struct
import zlib

import numpy as np

from imagerecords.images import colour
from imagerecords.images.decoders import png_chunks
from imagerecords.images.decoders.base import (
    can_pass_through,
    check_size,
    codec,
    damaged,
    pass_through,
    scale_values,
)
from imagerecords.images.decoders.png_chunks import PALETTE, SAMPLES, SRGB_CHROMATICITIES, SRGB_GAMMA, Png
from imagerecords.images.geometry import exif_orientation
from imagerecords.images.measures import grey_thumbnail
from imagerecords.images.types import DecodedImage, Note, Pixels, Scale, StoredImage, has_alpha, noted
from imagerecords.options.image import ImageOptions

GAMMA_TOLERANCE = 0.05

# Of each pass of an interlaced image: its first column and row, and its steps across and down.
_PASSES = ((0, 0, 8, 8), (4, 0, 8, 8), (0, 4, 4, 8), (2, 0, 4, 4), (0, 2, 2, 4), (1, 0, 2, 2), (0, 1, 1, 2))
_LAST_FILTER = 4
_SURPLUS_BYTES = 1 << 20


def read(data: bytes, options: ImageOptions) -> DecodedImage | StoredImage:
    png = png_chunks.parse(data)
    orientation = exif_orientation(png.first.get(b"eXIf", b""))
    geometry = check_size(png.height, png.width, orientation, options)
    shape = (png.height, png.width, 3 if png.colour_type == PALETTE else SAMPLES[png.colour_type])
    passes = _tensorflow_shows_it(png) and can_pass_through("png", geometry, shape[2], options)
    profile = _profile(png) if shape[2] >= 3 else None
    wide = profile if colour.differs_from_srgb(profile) else None
    if passes and options.inspect == "header" and not (png.repaired or wide):
        return pass_through(data, "png", shape, profile, None, repaired=False)
    rows, stream_is_sound = _inflate(png)
    repaired = png.repaired or not stream_is_sound
    notes = noted(Note.REPAIRED, repaired) + noted(Note.FIRST_FRAME, b"acTL" in png.first)
    if _starts_with_a_fallback(png) or (b"acTL" in png.first and options.frame not in (None, 1)):
        from imagerecords.images.decoders import pillow

        return pillow.read(data, options)._replace(notes=notes)
    pixels, scale = _decode(png, rows, options)
    if passes and not (wide and colour.moves_visibly(pixels, wide)):
        data = png_chunks.assemble(png.chunks, zlib.compress(rows)) if repaired else data
        kept = pass_through(data, "png", shape, profile, grey_thumbnail(pixels), repaired=repaired)
        return kept._replace(notes=kept.notes + noted(Note.ALPHA_IN_DOUBT, colour.alpha_is_in_doubt(pixels)))
    if not options.takes_values and (power := _gamma_correction(png)):
        pixels, notes = _apply_gamma(pixels, power), (*notes, Note.GAMMA_APPLIED)
    return DecodedImage(
        pixels, "png", *shape[:2], orientation=orientation, profile=profile, notes=notes, scale=scale
    )


def _profile(png: Png) -> bytes | None:
    """Returns the ICC profile, or else makes one of the primaries that the file states."""
    if png.profile or b"sRGB" in png.first:
        return png.profile
    if b"cICP" in png.first:
        return colour.profile_of_codes(png.first[b"cICP"][:2])
    points = struct.unpack(">8I", png.first[b"cHRM"]) if b"cHRM" in png.first else SRGB_CHROMATICITIES
    return None if points == SRGB_CHROMATICITIES else colour.profile_of(tuple(each / 1e5 for each in points))


def _tensorflow_shows_it(png: Png) -> bool:
    return png.bits <= 8 and not png.first.keys() & {b"tRNS", b"acTL"} and not _gamma_correction(png)


def _starts_with_a_fallback(png: Png) -> bool:
    """Tells whether an animation starts with an image that is only for decoders that cannot play it."""
    order = list(png.first)
    return b"acTL" in order and b"fcTL" in order and order.index(b"fcTL") > order.index(b"IDAT")


def _gamma_correction(png: Png) -> float | None:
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


def _inflate(png: Png) -> tuple[memoryview, bool]:
    """Returns all the filtered rows, and whether libpng would read their stream without complaint."""
    passes = _rows_and_their_bytes(png)
    due = sum(rows * length for rows, length in passes)
    stream = b"".join(chunk.body for chunk in png.chunks if chunk.name == b"IDAT")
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
    return memoryview(plain)[:due], header_holds and len(plain) == due and inflater.unused_data == checksum


def _rows_and_their_bytes(png: Png) -> list[tuple[int, int]]:
    bits = png.bits * SAMPLES[png.colour_type]
    sizes = [
        (len(range(top, png.height, down)), len(range(left, png.width, across)))
        for left, top, across, down in (_PASSES if png.interlaced else [(0, 0, 1, 1)])
    ]
    return [(rows, 1 + (columns * bits + 7) // 8) for rows, columns in sizes if rows and columns]


def _decode(png: Png, rows: memoryview, options: ImageOptions) -> tuple[Pixels, Scale | None]:
    import imagecodecs

    needed = [chunk for chunk in png.chunks if chunk.name in (b"IHDR", b"PLTE", b"tRNS")]
    bare = png_chunks.assemble(needed, zlib.compress(rows, 0))
    with codec("png"):
        values = imagecodecs.png_decode(bare)
    return scale_values(np.atleast_3d(values), max(8, png.bits), options)
