"""What Pillow decodes: GIF, BMP, AVIF and WebP, and the rarer kinds of TIFF, PNG and Netpbm."""

import io
import os
import struct
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np
from PIL import Image, TiffImagePlugin, UnidentifiedImageError

from imagerecords.images import colour, formats
from imagerecords.images.decoders.base import (
    check_size,
    codec,
    damaged,
    frame_index,
    process_settings,
    scale_values,
)
from imagerecords.images.geometry import exif_orientation
from imagerecords.images.types import DecodedImage, Note, noted
from imagerecords.options.image import ImageOptions

_WEBP_FIRST_CHUNK, _WEBP_FRAME_HEADER = 12, 24


def read(
    data: bytes,
    options: ImageOptions,
    frame: int | None = None,
    *,
    libtiff: bool = False,
    as_stored: bool = False,
) -> DecodedImage:
    """Decodes the frame at this place, or else the one that the options name."""
    format = str(formats.sniff(data))
    if format == "webp":  # Pillow sets aside the whole canvas on opening one.
        check_size(*_webp_size(data), 1, options)
    with _pillow(format, libtiff=libtiff):
        try:
            image = Image.open(io.BytesIO(data), formats=[format.upper()])
        except UnidentifiedImageError:
            raise damaged(format, "its header cannot be read") from None
        check_size(image.height, image.width, 1, options)
        if frame is None:
            fallbacks = int(image.info.get("default_image", 0))  # An animated PNG may start with one.
            frames = getattr(image, "n_frames", 1) - fallbacks if options.frame not in (None, 1) else 1
            frame = fallbacks + frame_index(frames, options)
        if frame:
            image.seek(frame)
        image.load()
        if as_stored:
            image.info.pop("transparency", None)
        has_indices = as_stored and image.mode == "P"
        values = np.asarray(image if has_indices else _in_plain_mode(image))
    exif, profile = image.info.get("exif"), image.info.get("icc_profile")
    if format == "avif" and not profile:
        profile = colour.profile_of_heif(data)
    if values.dtype.kind == "i":  # Pillow's type for 16-bit Netpbm.
        values = values.astype(np.uint16)
    if format == "bmp" and image.mode == "RGBA" and not values[..., 3].any():
        values = values[..., :3]  # Many programs leave a bitmap's alpha at 0, so viewers ignore it then.
    pixels, scale = scale_values(np.atleast_3d(values), 8 * values.itemsize, options)
    return DecodedImage(
        pixels,
        format,
        lossy=format == "avif" or (format == "webp" and _webp_is_lossy(data)),
        # Pillow makes a TIFF upright by itself, and gives AVIF's own rotations as EXIF.
        orientation=exif_orientation(exif) if isinstance(exif, bytes) and format != "tiff" else 1,
        profile=profile if isinstance(profile, bytes) else None,
        palette=bytes(image.getpalette() or ()).ljust(768, b"\0") if has_indices else None,
        scale=scale,
        notes=noted(Note.FIRST_FRAME, _has_more_frames(image, format)),
    )


def _in_plain_mode(image: Image.Image) -> Image.Image:
    if image.mode.startswith(("I", "F")):
        return image
    grey = image.mode in ("1", "L", "LA")
    mode = ("L" if grey else "RGB") + ("A" if image.has_transparency_data else "")
    return image if image.mode == mode else image.convert(mode)


def _has_more_frames(image: Image.Image, format: str) -> bool:
    with _pillow(format):
        try:
            return bool(getattr(image, "is_animated", False))
        except Exception:
            return True  # Damage past the first frame takes nothing from it.


@contextmanager
def _pillow(format: str, *, libtiff: bool = False) -> Iterator[None]:
    """Lifts Pillow's limit on pixels, since --max-pixels takes its place, and silences its C libraries.

    With `libtiff`, even an uncompressed TIFF goes to that library.
    """
    with process_settings, open(os.devnull, "wb") as nowhere:
        before, stderr = (Image.MAX_IMAGE_PIXELS, TiffImagePlugin.READ_LIBTIFF), os.dup(2)
        Image.MAX_IMAGE_PIXELS, TiffImagePlugin.READ_LIBTIFF = None, libtiff
        os.dup2(nowhere.fileno(), 2)
        try:
            with codec(format):
                yield
        finally:
            Image.MAX_IMAGE_PIXELS, TiffImagePlugin.READ_LIBTIFF = before
            os.dup2(stderr, 2)
            os.close(stderr)


def _webp_size(data: bytes) -> tuple[int, int]:
    if len(data) < 30:
        raise damaged("webp", "it ends within its header")
    kind = data[_WEBP_FIRST_CHUNK : _WEBP_FIRST_CHUNK + 4]
    if kind == b"VP8X":
        return int.from_bytes(data[27:30], "little") + 1, int.from_bytes(data[24:27], "little") + 1
    if kind == b"VP8L":
        sides = int.from_bytes(data[21:25], "little")
        return (sides >> 14 & 0x3FFF) + 1, (sides & 0x3FFF) + 1
    width, height = struct.unpack_from("<HH", data, 26)
    return height & 0x3FFF, width & 0x3FFF


def _webp_is_lossy(data: bytes) -> bool:
    start = _WEBP_FIRST_CHUNK
    while start + 8 <= len(data):
        name, length = struct.unpack_from("<4sI", data, start)
        if name in (b"VP8 ", b"VP8L"):
            return bool(name == b"VP8 ")
        start += _WEBP_FRAME_HEADER if name == b"ANMF" else 8 + length + length % 2
    return False
