"""JPEG. A sound file costs one walk over its header and one decode, at the smallest scale that serves."""

import numpy as np
import simplejpeg

from imagerecords.images import colour, depth, measures
from imagerecords.images.decoders import jpeg_markers
from imagerecords.images.decoders.base import (
    can_pass_through,
    check_size,
    codec,
    damaged,
    pass_through,
    scale_values,
)
from imagerecords.images.decoders.jpeg_markers import END, Header
from imagerecords.images.geometry import Geometry
from imagerecords.images.types import DecodedImage, Note, Pixels, StoredImage, noted
from imagerecords.options.image import ImageOptions
from imagerecords.reasons import Reason, Rejection

_COLOURSPACES = {1: "GRAY", 3: "RGB", 4: "CMYK"}
# Below this, several scales give the same size, and the decoder may choose another than we mean.
_LEAST_SIDE_TO_REDUCE = 16
# A JPEG decoder shrinks with a box filter. Leaving this much to the real filter hides the difference.
_LEFT_TO_THE_FILTER = 1.5
_STRAY_BYTES, _RARE_SAMPLING = "extraneous bytes", "subsampling"
_HOLE = bytes(512)


class _ComplaintError(Exception):
    """libjpeg's first complaint about a file, which TensorFlow would log or fail with."""


def read(data: bytes, options: ImageOptions) -> DecodedImage | StoredImage:
    header = jpeg_markers.read_header(data)
    geometry = check_size(header.height, header.width, header.orientation, options)
    if len(header.components) not in _COLOURSPACES:
        detail = f"it has {len(header.components)} bands; a JPEG must be grey, colour or CMYK"
        raise Rejection(Reason.UNSUPPORTED_PIXELS, detail)
    has_end = data.endswith(END)
    if repaired := bool(header.repairs):
        data = jpeg_markers.apply_edits(data, header.repairs)
    is_trusted = options.inspect == "header" and has_end and not _wide_profile(header)
    if is_trusted and _passes_through(header, geometry, options):
        return pass_through(data, "jpeg", header.shape, header.profile, None, repaired=repaired)
    if not header.one_scan:
        jpeg_markers.check_scans(data, header)
    if header.bits != 8 or header.lossless:
        return _read_leniently(data, header, options, repaired=repaired)
    try:
        try:
            return _read_strictly(data, header, geometry, options, repaired=repaired)
        except _ComplaintError:
            body, has_end = jpeg_markers.before_end(data)
            if has_end or header.arithmetic:
                raise
            return _read_strictly(body + END, header, geometry, options, repaired=True)
    except _ComplaintError as error:
        complaint = str(error)
    if _RARE_SAMPLING in complaint:
        return _read_leniently(data, header, options, repaired=repaired)
    if _STRAY_BYTES in complaint and not _has_hole(data):
        return _read_leniently(data, header, options, repaired=True)
    raise damaged("jpeg", complaint.removeprefix("Corrupt JPEG data: "))


def _passes_through(header: Header, geometry: Geometry, options: ImageOptions) -> bool:
    plain = header.bits == 8 and not (header.lossless or header.arithmetic) and len(header.components) != 4
    return plain and can_pass_through("jpeg", geometry, len(header.components), options)


def _wide_profile(header: Header) -> bytes | None:
    profile = header.profile
    return profile if len(header.components) == 3 and colour.differs_from_srgb(profile) else None


def _read_strictly(
    data: bytes, header: Header, geometry: Geometry, options: ImageOptions, *, repaired: bool
) -> DecodedImage | StoredImage:
    """Decodes at the smallest scale that serves. At any scale all the data is read, which proves it whole."""
    reduction = measures.reduction(header.height, header.width, len(data))
    if max(header.height, header.width) < _LEAST_SIDE_TO_REDUCE:
        reduction = 1
    if _passes_through(header, geometry, options):
        profile = _wide_profile(header)
        pixels = _decode(data, header, "RGB" if profile else "GRAY", reduction)
        if not (profile and colour.moves_visibly(pixels, profile)):
            grey = measures.grey_thumbnail(pixels, (header.height / reduction, header.width / reduction))
            return pass_through(data, "jpeg", header.shape, header.profile, grey, repaired=repaired)
    is_exact = options.filter == "nearest" or options.keeps_values
    spare = 1 if is_exact else geometry.shrinkage / _LEFT_TO_THE_FILTER
    # Other ratios than these are slower than none.
    reduction = next((factor for factor in (8, 4, 2) if factor <= min(spare, reduction)), 1)
    pixels = _decode(data, header, _COLOURSPACES[len(header.components)], reduction)
    return _to_image(pixels, header, reduction, noted(Note.REPAIRED, repaired))


def _decode(data: bytes, header: Header, colourspace: str, reduction: int) -> Pixels:
    height, width = -(-header.height // reduction), -(-header.width // reduction)
    try:
        pixels = simplejpeg.decode_jpeg(data, colourspace, min_height=height, min_width=width, strict=True)
    except ValueError as complaint:
        raise _ComplaintError(complaint) from None
    except KeyError:  # This is simplejpeg's way of not knowing a kind of subsampling.
        raise _ComplaintError(_RARE_SAMPLING) from None
    return np.asarray(pixels)


def _read_leniently(data: bytes, header: Header, options: ImageOptions, *, repaired: bool) -> DecodedImage:
    """Decodes what simplejpeg refuses.

    This decoder makes up missing data without a word. So the file is decoded with two different endings:
    if it is whole, neither is used.
    """
    import imagecodecs

    body, has_end = jpeg_markers.before_end(data)
    endings = (b"",) * 2 if header.arithmetic and has_end else (b"\x25" * 64, b"\x92" * 64)
    with codec("jpeg"):
        values, again = (imagecodecs.jpeg8_decode(body + ending + END) for ending in endings)
    if not np.array_equal(values, again):
        raise damaged("jpeg", "it ends before the image does")
    pixels, scale = scale_values(np.atleast_3d(values), header.bits, options)
    return _to_image(pixels, header, 1, noted(Note.REPAIRED, repaired or not has_end))._replace(scale=scale)


def _has_hole(data: bytes) -> bool:
    """Tells whether zeros stand in place of data. The decoder takes what follows them for stray bytes."""
    body, _ = jpeg_markers.before_end(data)
    return body.find(_HOLE, body.rfind(b"\xff\xda")) >= 0


def _to_image(pixels: Pixels, header: Header, reduction: int, notes: tuple[Note, ...]) -> DecodedImage:
    profile = header.profile
    if pixels.shape[2] == 4:
        # Adobe stores ink inverted, and viewers take every such file to be Adobe's.
        pixels, profile = colour.cmyk_to_srgb(255 - depth.to_uint8(pixels), profile), None
        notes += (Note.CMYK_CONVERTED,)
    size = (header.height, header.width)
    return DecodedImage(
        pixels, "jpeg", *size, reduction, not header.lossless, header.orientation, profile, notes
    )
