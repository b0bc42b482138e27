"""Converts between grey, RGB, RGBA and CMYK, and to sRGB. An unreadable ICC profile is passed over."""

import io
import re
import struct
from functools import lru_cache
from typing import Any

import numpy as np

from imagerecords.images.types import Pixels, has_alpha

Colour = tuple[int, int, int]

_LUMA = (19595, 38470, 7471)  # ITU-R BT.601 in 65536ths, as in JPEG.


def without_idle_alpha(pixels: Pixels) -> Pixels:
    """Drops an alpha channel that hides nothing."""
    is_idle = has_alpha(pixels) and pixels[..., -1].min() == np.iinfo(pixels.dtype).max
    return pixels[..., :-1] if is_idle else pixels


def alpha_is_in_doubt(pixels: Pixels) -> bool:
    """Tells whether the alpha looks like a measured band: it hides all, or fades most of the image unevenly.

    Real alpha is even, or else clear or opaque nearly everywhere.
    """
    if not has_alpha(pixels):
        return False
    alpha, white = pixels[..., -1].copy(), np.iinfo(pixels.dtype).max
    if alpha.max() <= white // 16:
        return True
    opaque = np.count_nonzero(alpha >= white - white // 32)
    faded = np.count_nonzero(alpha) - opaque
    fades_most = faded > alpha.size / 4 and faded > 3 * opaque
    return bool(fades_most and alpha.min() < alpha.max())


def flatten(pixels: Pixels, background: Colour) -> Pixels:
    """Lays pixels that have alpha over the background."""
    pixels = expand_for(pixels, background)
    white = np.iinfo(pixels.dtype).max
    alpha: Pixels = pixels[..., -1].astype(np.uint16 if white == 255 else np.uint32)
    flat = np.empty_like(pixels[..., :-1])
    for channel, behind in enumerate(as_pixel(background, flat).tolist()):
        flat[..., channel] = (pixels[..., channel] * alpha + (white - alpha) * behind + white // 2) // white
    return flat


def unpremultiply(pixels: Pixels) -> Pixels:
    white = np.iinfo(pixels.dtype).max
    alpha = np.maximum(pixels[..., -1:], 1).astype(np.uint32)
    colour = np.minimum((pixels[..., :-1].astype(np.uint32) * white + alpha // 2) // alpha, white)
    return np.concatenate([colour.astype(pixels.dtype), pixels[..., -1:]], axis=2)


def expand_for(pixels: Pixels, colour: Colour) -> Pixels:
    """Makes grey pixels RGB, unless the colour is grey too."""
    return pixels if len(set(colour)) == 1 else to_colour(pixels)


def as_pixel(colour: Colour, like: Pixels) -> Pixels:
    """Returns the colour in the type and channels of other pixels. It is transparent if they have alpha."""
    levels = [*colour[: 3 if like.shape[2] >= 3 else 1], 0][: like.shape[2]]
    return np.array([level * (np.iinfo(like.dtype).max // 255) for level in levels], like.dtype)


def to_colour(pixels: Pixels) -> Pixels:
    if pixels.shape[2] >= 3:
        return pixels
    return np.concatenate([pixels[..., :1], pixels[..., :1], pixels], axis=2)


def to_grey(pixels: Pixels) -> Pixels:
    if pixels.shape[2] == 1:
        return pixels
    total: Pixels = np.full(pixels.shape[:2], 1 << 15, np.uint32)
    for channel, weight in enumerate(_LUMA):
        total += pixels[..., channel].astype(np.uint32) * weight
    return (total >> 16).astype(pixels.dtype)[..., None]


def to_rgba(pixels: Pixels) -> Pixels:
    pixels = to_colour(pixels)
    if has_alpha(pixels):
        return pixels
    return np.concatenate([pixels, np.full_like(pixels[..., :1], np.iinfo(pixels.dtype).max)], axis=2)


# The red, green and blue of sRGB, as XYZ under D50.
_SRGB = {
    b"rXYZ": (0.4361, 0.2225, 0.0139),
    b"gXYZ": (0.3851, 0.7169, 0.0971),
    b"bXYZ": (0.1431, 0.0606, 0.7141),
}
_TOLERANCE = 0.01
_TAG_TABLE = 128
_SAMPLED_PIXELS = 4096
# In levels of 8 bits. A JPEG that is encoded anew moves by about two.
_VISIBLE_OVERALL, _VISIBLE_IN_PART, _PART = 4, 16, 0.02
_WIDE_GAMUTS = {
    9: (0.3127, 0.329, 0.708, 0.292, 0.17, 0.797, 0.131, 0.046),  # BT.2020
    11: (0.314, 0.351, 0.68, 0.32, 0.265, 0.69, 0.15, 0.06),  # DCI-P3
    12: (0.3127, 0.329, 0.68, 0.32, 0.265, 0.69, 0.15, 0.06),  # Display P3
}
_HDR_CURVES = (16, 18)
_HEIF_CODES, _HEIF_HEADER_BYTES = re.compile(rb"colrnclx\0(.)\0(.)", re.DOTALL), 1 << 16


def wide_profile(profile: bytes | None, channels: int) -> bytes | None:
    """Returns the profile if pixels with so many channels need it to look right in sRGB."""
    return profile if profile and channels >= 3 and _differs_from_srgb(profile) else None


@lru_cache(maxsize=16)
def _differs_from_srgb(profile: bytes) -> bool:
    """Tells whether this is an RGB profile with other primaries, quickly and with no colour engine."""
    if profile[16:20] != b"RGB " or profile[36:40] != b"acsp":
        return False
    try:
        (count,) = struct.unpack_from(">I", profile, _TAG_TABLE)
        table = profile[_TAG_TABLE + 4 : _TAG_TABLE + 4 + 12 * count]
        offsets = {name: offset for name, offset, _ in struct.iter_unpack(">4sII", table)}
        if not offsets.keys() >= _SRGB.keys():
            return b"A2B0" in offsets and b"sRGB" not in profile.replace(b"\0", b"")
        found = [struct.unpack_from(">3i", profile, offsets[name] + 8) for name in _SRGB]
    except struct.error:
        return False
    return bool(np.abs(np.array(found) / 65536 - list(_SRGB.values())).max() > _TOLERANCE)


def moves_visibly(pixels: Pixels, profile: bytes) -> bool:
    """Tells whether a profile changes these 8-bit colours by more than encoding them anew would."""
    step = max(1, int((pixels.shape[0] * pixels.shape[1] / _SAMPLED_PIXELS) ** 0.5))
    sample = pixels[::step, ::step]
    if (converted := rgb_to_srgb(sample, profile)) is None:
        return False
    moves = np.abs(converted.astype(np.int16) - sample)[..., :3]
    red, green, blue = (moves > _VISIBLE_IN_PART).T  # `any` is slow along so short an axis.
    return bool(moves.mean() > _VISIBLE_OVERALL or np.mean(red | green | blue) > _PART)


@lru_cache(maxsize=16)
def profile_of(chromaticities: tuple[float, ...]) -> bytes | None:
    """Returns a profile, given x and y of white, red, green and blue."""
    import imagecodecs

    white, *primaries = ((x, y, 1.0) for x, y in zip(chromaticities[::2], chromaticities[1::2], strict=True))
    points = sum(primaries, ())
    try:
        return bytes(imagecodecs.cms_profile("rgb", whitepoint=white, primaries=points, gamma=2.2))
    except imagecodecs.CmsError:
        return None


def profile_of_codes(codes: bytes) -> bytes | None:
    """Returns a profile for ITU-T H.273's codes of primaries and curve, if they mean a wide gamut."""
    is_wide = len(codes) == 2 and codes[0] in _WIDE_GAMUTS and codes[1] not in _HDR_CURVES
    return profile_of(_WIDE_GAMUTS[codes[0]]) if is_wide else None


def profile_of_heif(data: bytes) -> bytes | None:
    """Returns a profile for the wide gamut that an AVIF or HEIC file names by its codes."""
    found = _HEIF_CODES.search(data, 0, _HEIF_HEADER_BYTES)
    return found and profile_of_codes(found[1] + found[2])


def rgb_to_srgb(pixels: Pixels, profile: bytes) -> Pixels | None:
    """Converts RGB or RGBA, and keeps its depth. It returns None if the profile is of no use."""
    converted = _convert(pixels[..., :3], profile, "RGB")
    if converted is None or pixels.shape[2] == 3:
        return converted
    return np.concatenate([converted, pixels[..., 3:]], axis=2)


def cmyk_to_srgb(ink: Pixels, profile: bytes | None) -> Pixels:
    """Converts ink, of which the type's highest value is the most, and keeps its depth."""
    if profile and (converted := _convert(ink, profile, "CMYK")) is not None:
        return converted
    white = np.iinfo(ink.dtype).max
    paper: Pixels = (white - ink).astype(np.uint16 if white == 255 else np.uint32)
    return np.asarray((paper[..., :3] * paper[..., 3:] + white // 2) // white, ink.dtype)


def _convert(pixels: Pixels, profile: bytes, mode: str) -> Pixels | None:
    from PIL import Image

    if (transform := _transform(profile, mode)) is None:
        return None
    if pixels.dtype == np.uint8:
        image = Image.frombytes(mode, (pixels.shape[1], pixels.shape[0]), pixels.tobytes())
        return np.asarray(transform.apply(image, image if mode == "RGB" else None))  # In place is quicker.
    # Pillow has no mode for so deep a colour, and this is the same engine.
    import imagecodecs

    try:
        return imagecodecs.cms_transform(
            np.ascontiguousarray(pixels),
            profile,
            imagecodecs.cms_profile("srgb"),
            colorspace=mode.lower(),
            outcolorspace="rgb",
            flags=imagecodecs.CMS.FLAGS.NOOPTIMIZE,  # Its shortcut is coarser than 8 bits in dark colours.
        )
    except imagecodecs.CmsError:
        return None


@lru_cache(maxsize=16)
def _transform(profile: bytes, mode: str) -> Any:
    from PIL import ImageCms

    try:
        return ImageCms.buildTransform(io.BytesIO(profile), ImageCms.createProfile("sRGB"), mode, "RGB")
    except ImageCms.PyCMSError:
        return None
