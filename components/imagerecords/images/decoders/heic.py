"""HEIC. libheif applies the file's own rotations and crops; its EXIF orientation only repeats them."""

import io

import numpy as np
import pi_heif

from imagerecords.images import colour
from imagerecords.images.decoders.base import check_size, codec, frame_index
from imagerecords.images.types import DecodedImage, Note, noted
from imagerecords.options.image import ImageOptions


def read(data: bytes, options: ImageOptions) -> DecodedImage:
    with codec("heic"):
        file = pi_heif.open_heif(
            io.BytesIO(data), convert_hdr_to_8bit=False, hdr_to_16bit=not options.takes_values
        )
    frame = file[frame_index(len(file), options) if options.frame else file.primary_index]
    width, height = frame.size
    check_size(height, width, 1, options)
    with codec("heic"):
        pixels = np.atleast_3d(np.array(frame))  # A copy, since the file owns its pixels.
    if frame.premultiplied_alpha:
        pixels = colour.unpremultiply(pixels)
    notes = noted(Note.FIRST_FRAME, len(file) > 1)
    profile = frame.info.get("icc_profile") or colour.profile_of_heif(data)
    return DecodedImage(pixels, "heic", lossy=True, profile=profile, notes=notes)
