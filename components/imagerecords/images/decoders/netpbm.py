"""PBM, PGM and PPM. Pillow reads deep binary ones a value at a time and into 8 bits, so NumPy does."""

import re

import numpy as np

from imagerecords.images import depth
from imagerecords.images.decoders.base import check_size, codec, damaged
from imagerecords.images.types import DecodedImage
from imagerecords.options.image import ImageOptions

_HEADER = re.compile(rb"P([2356])" + rb"(?:\s|#[^\r\n]*[\r\n])+(\d{1,10})" * 3 + rb"\s")


def read(data: bytes, options: ImageOptions) -> DecodedImage:
    header = _HEADER.match(data)
    # Pillow scales the values that are written as text.
    if header is None or (header[1] in b"23" and not options.takes_values):
        from imagerecords.images.decoders import pillow

        return pillow.read(data, options)
    kind, width, height, white = map(int, header.groups())
    check_size(height, width, 1, options)
    if not 0 < white < 1 << 16:
        raise damaged("ppm", f"its header gives {white} as white")
    count, dtype = height * width * (1 if kind in (2, 5) else 3), np.dtype("u1" if white < 256 else ">u2")
    raster = data[header.end() :]
    if kind in (2, 3):
        with codec("ppm"):
            words = re.finditer(rb"\S+", re.sub(rb"#[^\r\n]*", b"", raster))
            raster = np.fromiter((int(word[0]) for word in words), dtype).tobytes()
    if len(raster) < count * dtype.itemsize:
        raise damaged("ppm", "it ends before the image does")
    values = np.frombuffer(raster, dtype, count).reshape(height, width, -1)
    if options.takes_values:
        return DecodedImage(values.astype(dtype.newbyteorder("=")), "ppm")
    if white < 65535:
        return DecodedImage(depth.up_to(values, white), "ppm")
    pixels, scale = depth.normalise(values, 16, options)
    return DecodedImage(pixels, "ppm", scale=scale)
