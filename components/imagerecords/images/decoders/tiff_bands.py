"""Every band of a TIFF, whether those are the samples of one page or pages of their own."""

import re
from typing import Any

import numpy as np
from tifffile import EXTRASAMPLE, PHOTOMETRIC

from imagerecords import limits
from imagerecords.images.decoders import npy, tiff_pages
from imagerecords.images.decoders.base import codec, damaged
from imagerecords.images.types import COLOUR_BANDS, DecodedImage, Note, Pixels, noted, numbered_bands
from imagerecords.options.image import ImageOptions

PHOTOMETRICS = (PHOTOMETRIC.MINISBLACK, PHOTOMETRIC.MINISWHITE, PHOTOMETRIC.RGB)
"""The kinds of page whose samples are measured values."""

_GDAL_METADATA = 42112
_DESCRIPTION = re.compile(r'<Item name="DESCRIPTION" sample="(\d{1,4})"[^<>]*>([^<>&]{1,100})</Item>')


def samples_of(page: Any, layer: int = 0) -> Pixels:
    with codec("tiff"):
        planes = page.asarray(squeeze=False, maxworkers=1)[:, layer]
        return np.moveaxis(planes, 0, 2).reshape(page.imagelength, page.imagewidth, page.samplesperpixel)


def read(
    file: Any, pages: list[Any], layer: int, array_shape: tuple[int, ...], size: int, options: ImageOptions
) -> DecodedImage:
    """Reads the pages that are like the first. `array_shape` is what tifffile noted, if it wrote them."""
    first = pages[0]
    with codec("tiff"):
        used = (
            [page for page in pages if tiff_pages.are_alike(first, page)]
            if first.samplesperpixel == 1
            else [first]
        )
        ends = [
            start + length
            for page in used
            for start, length in zip(page.dataoffsets, page.databytecounts, strict=True)
        ]
        stated_pages = int(file.imagej_metadata.get("images", 1)) if file.is_imagej else 1
        described = str(first.tags.valueof(_GDAL_METADATA, ""))
    limits.check_bands(
        first.imagelength, first.imagewidth, len(used) * first.samplesperpixel, options.max_pixels
    )
    is_array = len(array_shape) == 3 and first.samplesperpixel == 1
    if max(ends) > size or (is_array and len(used) * first.size != np.prod(array_shape)):
        raise damaged("tiff", "it ends before its last band does")
    values = np.concatenate([samples_of(page, layer) for page in used], axis=2)
    if is_array:
        values = npy.bands_last(np.moveaxis(values, 2, 0).reshape(array_shape))
    names = list(numbered_bands(values.shape[2]))
    if first.photometric == PHOTOMETRIC.RGB:
        names[:3] = COLOUR_BANDS[3]
    if first.extrasamples and first.extrasamples[-1] != EXTRASAMPLE.UNSPECIFIED:
        names[-1] = "alpha"
    descriptions = {int(place): text for place, text in _DESCRIPTION.findall(described)}
    return DecodedImage(
        values,
        "tiff",
        len(values),
        values.shape[1],
        notes=noted(Note.FIRST_FRAME, max(len(pages), stated_pages) > len(used) or first.imagedepth > 1),
        bands=tuple(descriptions.get(place, name) for place, name in enumerate(names)),
        low_is_white=first.photometric == PHOTOMETRIC.MINISWHITE,
    )
