"""JPEG. A sound file costs one walk over its header and one decode, at the smallest scale that serves.

The walk also finds the segments that make libjpeg complain, and how to repair them.
"""

import re
import struct
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field

import numpy as np
import simplejpeg

from imagerecords.images import colour, depth, measures
from imagerecords.images.decoders.base import (
    can_pass_through,
    check_size,
    codec,
    damaged,
    pass_through,
    scale_values,
)
from imagerecords.images.geometry import EXIF_MARK, Geometry, exif_orientation
from imagerecords.images.types import DecodedImage, Note, Pixels, StoredImage, noted
from imagerecords.options.image import ImageOptions
from imagerecords.reasons import Reason, Rejection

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

_COLOURSPACES = {1: "GRAY", 3: "RGB", 4: "CMYK"}
# Below this, several scales give the same size, and the decoder may choose another than we mean.
_LEAST_SIDE_TO_REDUCE = 16
# A JPEG decoder shrinks with a box filter. Leaving this much to the real filter hides the difference.
_LEFT_TO_THE_FILTER = 1.5
_STRAY_BYTES, _RARE_SAMPLING = "extraneous bytes", "subsampling"
_HOLE = bytes(512)


@dataclass
class Header:
    """What stands before the first scan's data."""

    frame: int = 0
    bits: int = 0
    height: int = 0
    width: int = 0
    components: bytes = b""
    orientation: int = 1
    profile: bytes | None = None
    one_scan: bool = True
    repairs: list[Edit] = field(default_factory=list)

    @property
    def shape(self) -> tuple[int, int, int]:
        return self.height, self.width, len(self.components)

    @property
    def lossless(self) -> bool:
        return self.frame in _LOSSLESS

    @property
    def arithmetic(self) -> bool:
        return self.frame > 0xC8


class _ComplaintError(Exception):
    """libjpeg's first complaint about a file, which TensorFlow would log or fail with."""


def read(data: bytes, options: ImageOptions) -> DecodedImage | StoredImage:
    header = _read_header(data)
    geometry = check_size(header.height, header.width, header.orientation, options)
    if len(header.components) not in _COLOURSPACES:
        detail = f"it has {len(header.components)} bands; a JPEG must be grey, colour or CMYK"
        raise Rejection(Reason.UNSUPPORTED_PIXELS, detail)
    has_end, notes = data.endswith(END), noted(Note.REPAIRED, bool(header.repairs))
    data = apply_edits(data, header.repairs) if header.repairs else data
    wide = colour.wide_profile(header.profile, len(header.components))
    is_trusted = options.inspect == "header" and has_end and not wide
    if is_trusted and _passes_through(header, geometry, options):
        return pass_through(data, "jpeg", header.shape, None, *notes)
    if not header.one_scan:
        _check_scans(data, header)
    if header.bits != 8 or header.lossless:
        return _read_leniently(data, header, options, notes)
    try:
        try:
            return _read_strictly(data, header, geometry, options, notes)
        except _ComplaintError:
            body, has_end = _before_end(data)
            if has_end or header.arithmetic:
                raise
            return _read_strictly(body + END, header, geometry, options, (Note.REPAIRED,))
    except _ComplaintError as error:
        complaint = str(error)
    if _RARE_SAMPLING in complaint:
        return _read_leniently(data, header, options, notes)
    if _STRAY_BYTES in complaint and not _has_hole(data):
        return _read_leniently(data, header, options, (Note.REPAIRED,))
    raise damaged("jpeg", complaint.removeprefix("Corrupt JPEG data: "))


def _passes_through(header: Header, geometry: Geometry, options: ImageOptions) -> bool:
    plain = header.bits == 8 and not (header.lossless or header.arithmetic) and len(header.components) != 4
    return plain and can_pass_through("jpeg", geometry, len(header.components), options)


def _read_strictly(
    data: bytes, header: Header, geometry: Geometry, options: ImageOptions, notes: tuple[Note, ...]
) -> DecodedImage | StoredImage:
    """Decodes at the smallest scale that serves. At any scale all the data is read, which proves it whole."""
    reduction = measures.reduction(header.height, header.width, len(data))
    if max(header.height, header.width) < _LEAST_SIDE_TO_REDUCE:
        reduction = 1
    if _passes_through(header, geometry, options):
        profile = colour.wide_profile(header.profile, len(header.components))
        pixels = _decode(data, header, "RGB" if profile else "GRAY", reduction)
        if not (profile and colour.moves_visibly(pixels, profile)):
            grey = measures.grey_thumbnail(pixels, (header.height / reduction, header.width / reduction))
            notes += noted(Note.PROFILE_KEPT, bool(profile))
            return pass_through(data, "jpeg", header.shape, grey, *notes)
    is_exact = options.filter == "nearest" or options.keeps_values
    spare = 1 if is_exact else geometry.shrinkage / _LEFT_TO_THE_FILTER
    # Other ratios than these are slower than none.
    reduction = next((factor for factor in (8, 4, 2) if factor <= min(spare, reduction)), 1)
    pixels = _decode(data, header, _COLOURSPACES[len(header.components)], reduction)
    return _to_image(pixels, header, reduction, notes)


def _decode(data: bytes, header: Header, colourspace: str, reduction: int) -> Pixels:
    height, width = -(-header.height // reduction), -(-header.width // reduction)
    try:
        pixels = simplejpeg.decode_jpeg(data, colourspace, min_height=height, min_width=width, strict=True)
    except ValueError as complaint:
        raise _ComplaintError(complaint) from None
    except KeyError:  # This is simplejpeg's way of not knowing a kind of subsampling.
        raise _ComplaintError(_RARE_SAMPLING) from None
    return np.asarray(pixels)


def _read_leniently(
    data: bytes, header: Header, options: ImageOptions, notes: tuple[Note, ...]
) -> DecodedImage:
    """Decodes what simplejpeg refuses.

    This decoder makes up missing data without a word. So the file is decoded with two different endings:
    if it is whole, neither is used.
    """
    import imagecodecs

    body, has_end = _before_end(data)
    endings = (b"",) * 2 if header.arithmetic and has_end else (b"\x25" * 64, b"\x92" * 64)
    with codec("jpeg"):
        values, again = (imagecodecs.jpeg8_decode(body + ending + END) for ending in endings)
    if not np.array_equal(values, again):
        raise damaged("jpeg", "it ends before the image does")
    pixels, scale = scale_values(np.atleast_3d(values), header.bits, options)
    return _to_image(pixels, header, 1, notes if has_end else (Note.REPAIRED,))._replace(scale=scale)


def _has_hole(data: bytes) -> bool:
    """Tells whether zeros stand in place of data. The decoder takes what follows them for stray bytes."""
    body, _ = _before_end(data)
    return body.find(_HOLE, body.rfind(b"\xff\xda")) >= 0


def _to_image(pixels: Pixels, header: Header, reduction: int, notes: tuple[Note, ...]) -> DecodedImage:
    profile = header.profile
    if pixels.shape[2] == 4:
        # Adobe stores ink inverted, and viewers take every such file to be Adobe's.
        pixels, profile = colour.cmyk_to_srgb(255 - depth.to_uint8(pixels), profile), None
        notes += (Note.CMYK_CONVERTED,)
    size, lossy = (header.height, header.width), not header.lossless
    return DecodedImage(pixels, "jpeg", reduction, size, lossy, header.orientation, profile, notes)


def _read_header(data: bytes) -> Header:
    header, exif, previous_end, profile_parts = Header(), None, 2, []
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
            profile_parts.append(data[body + len(_ICC_MARK) : end])
        elif marker == _SOS and header.frame and end - body >= 6:
            header.one_scan = header.frame not in _PROGRESSIVE and data[body] == len(header.components)
            if header.frame in _SEQUENTIAL and data[end - 3 : end] != _WHOLE_SPECTRUM:
                header.repairs.append((end - 3, end, _WHOLE_SPECTRUM))
            header.profile = b"".join(part[2:] for part in sorted(profile_parts)) or None
            return header
    raise damaged("jpeg", "it ends before the image starts")


def _check_scans(data: bytes, header: Header) -> None:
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


def _before_end(data: bytes) -> tuple[bytes, bool]:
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


def apply_edits(data: bytes, edits: Iterable[Edit]) -> bytes:
    """Returns the data with each of these ranges, which are in order, replaced."""
    view, position = memoryview(data), 0
    pieces: list[bytes | memoryview] = []
    for start, end, replacement in edits:
        pieces += [view[position:start], replacement]
        position = end
    return b"".join([*pieces, view[position:]])
