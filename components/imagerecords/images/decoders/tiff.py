"""TIFF. tifffile gives the values as they are stored, where Pillow would clip them or drop bands."""

import io
import math
import re
from itertools import islice
from typing import Any

import numpy as np
import tifffile
from tifffile import COMPRESSION, EXTRASAMPLE, PHOTOMETRIC

from imagerecords import limits
from imagerecords.images import colour, depth
from imagerecords.images.decoders import npy
from imagerecords.images.decoders.base import check_size, codec, damaged, frame_index
from imagerecords.images.geometry import ORIENTATION_TAG, valid_orientation
from imagerecords.images.types import (
    COLOUR_BANDS,
    DecodedImage,
    Note,
    Pixels,
    has_alpha,
    noted,
    numbered_bands,
)
from imagerecords.options.image import ImageOptions
from imagerecords.reasons import Reason, Rejection

_MOST_BANDS = 4
_MOST_PAGES = 1 << 16
_TAKE_BANDS = "give --values stored, or --bands"
_ICC_PROFILE, _GDAL_METADATA, _GDAL_NODATA, _DNG_VERSION = 34675, 42112, 42113, 50706
_ALPHA = (EXTRASAMPLE.ASSOCALPHA, EXTRASAMPLE.UNASSALPHA)
_JPEG = (COMPRESSION.JPEG, COMPRESSION.OJPEG)
_FAX = (2, 3, 4)  # By number, since tifffile has renamed them.
_COLOUR_BANDS = {
    PHOTOMETRIC.MINISWHITE: 1,
    PHOTOMETRIC.MINISBLACK: 1,
    PHOTOMETRIC.PALETTE: 1,
    PHOTOMETRIC.RGB: 3,
    PHOTOMETRIC.SEPARATED: 4,
}
_OME_PIXELS = re.compile(r"<(?:\w+:)?Pixels\b([^<>]*)>")
_OME_COLOUR = re.compile(r"<(?:\w+:)?Channel\b[^<>]*?\sColor=[\"'](-?\d{1,10})")
_MEASURED = (PHOTOMETRIC.MINISBLACK, PHOTOMETRIC.MINISWHITE, PHOTOMETRIC.RGB)
"""The kinds of page whose samples are measured values."""
_DESCRIPTION = re.compile(r'<Item name="DESCRIPTION" sample="(\d{1,4})"[^<>]*>([^<>&]{1,100})</Item>')


def read(data: bytes, options: ImageOptions, *, as_stored: bool = False) -> DecodedImage:
    takes_bands = bool(options.keeps_values or options.bands)
    with codec("tiff"):
        file = tifffile.TiffFile(io.BytesIO(data))
        pages = _pages_of(file, _MOST_PAGES if takes_bands or options.frame not in (None, 1) else 4)
        colours = _colours_of(file, pages)
        used, layer, frames = _choose_frame(file, pages, len(colours) or 1, options)
        page = used[0]
        orientation = valid_orientation(page.tags.valueof(ORIENTATION_TAG))
        profile, missing = page.tags.valueof(_ICC_PROFILE), _number(page.tags.valueof(_GDAL_NODATA))
        has_indices = as_stored and page.photometric == PHOTOMETRIC.PALETTE
        takes_bands &= has_indices or page.photometric in _MEASURED
        shaped = None if options.frame else file.shaped_metadata
        array_shape = tuple(map(int, shaped[0]["shape"])) if shaped else ()
        may_lose_channels = not (colours or options.frame) and _may_be_channels(file, pages)
        _check_sizes(used, orientation, options)
        _check_kind(file, page, array_shape, takes_bands)
        if _is_cut_short(used):
            raise damaged("tiff", "it ends before the image does")
    lossy, first_frame = page.compression in _JPEG, noted(Note.FIRST_FRAME, frames > 1)
    if not _tifffile_gives_colours(page):
        from imagerecords.images.decoders import pillow

        # By itself, Pillow misreads colours in uncompressed YCbCr.
        libtiff = page.photometric == PHOTOMETRIC.YCBCR and page.samplesperpixel == 3
        image = pillow.read(data, options, page.index, libtiff=libtiff, as_stored=has_indices)
        return image._replace(lossy=lossy, notes=first_frame)
    if takes_bands:
        image = _read_bands(file, used if options.frame else pages, layer, array_shape, options)
        if has_indices:
            palette = _from_palette(np.arange(1 << min(page.bitspersample, 16)), page)
            image = image._replace(palette=palette.tobytes())
        notes = first_frame if options.frame else image.notes
        return image._replace(lossy=lossy, orientation=orientation, missing=missing, notes=notes)
    planes = [_samples_of(each, layer) for each in used]
    values = depth.without_missing(_as_rgb(planes, colours) if colours else planes[0], missing)
    profile = profile if isinstance(profile, bytes) else None
    image = DecodedImage(values, "tiff", lossy=lossy, orientation=orientation, profile=profile)
    image = _to_colours(image, page, options)
    return image._replace(notes=image.notes + first_frame + noted(Note.PAGES_DROPPED, may_lose_channels))


def _pages_of(file: tifffile.TiffFile, most: int) -> list[Any]:
    """Returns the first pages, without masks and previews."""
    by_offset: dict[int, Any] = {}
    for page in islice(file.pages, most):
        if page.offset in by_offset:  # A damaged link leads back, and tifffile would follow it for ever.
            break
        by_offset[page.offset] = page
    if not (pages := list(by_offset.values())):
        raise damaged("tiff", "it holds no image, or is cut off")
    pages = [page for page in pages if not (page.is_reduced or page.is_mask)] or pages
    # Scanners may put a preview first, and not all say that it is one.
    return [page for page in pages if 2 * page.imagewidth > pages[0].imagewidth] or pages


def _choose_frame(
    file: Any, pages: list[Any], channels: int, options: ImageOptions
) -> tuple[list[Any], int, int]:
    """Returns the pages that hold the frame, which of their layers it is, and how many frames there are."""
    first = pages[0]
    # ImageJ may list the first page alone, and put the others straight behind it.
    stated = _imagej_pages(file) if len(pages) == 1 else len(pages)
    frames = max(-(-stated // channels), int(first.imagedepth))
    frame = frame_index(frames, options)
    if first.imagedepth > 1:
        return [first], frame, frames
    if frame and len(pages) == 1:
        first.dataoffsets = tuple(start + frame * first.nbytes for start in first.dataoffsets)
        return [first], 0, frames
    return [pages[frame * channels + channel] for channel in range(channels)], 0, frames


def _imagej_pages(file: Any) -> int:
    return int(file.imagej_metadata.get("images", 1)) if file.is_imagej else 1


def _may_be_channels(file: Any, pages: list[Any]) -> bool:
    """Tells whether further pages could be channels of the first. Those of a fax, with 1 bit, could not."""
    first, *others = pages
    has_unlisted = file.is_imagej and file.imagej_metadata.get("images", 1) != 1
    return _is_plane(first) and (has_unlisted or any(_are_alike(first, other) for other in others))


def _colours_of(file: Any, pages: list[Any]) -> list[int]:
    """Returns which of red, green and blue each of the first pages is, or nothing unless the file says."""
    channels, tints = _stated_channels(file)
    if channels not in (2, 3) or len(pages) < channels or not _is_plane(pages[0]):
        return []
    if not all(
        _are_alike(pages[0], page) and page.photometric == PHOTOMETRIC.MINISBLACK for page in pages[:channels]
    ):
        return []
    lit = [np.flatnonzero(tint).tolist() for tint in tints[:channels]]
    if all(len(each) == 3 for each in lit):  # No channel has a colour of its own.
        return list(range(channels))
    colours = [each[0] for each in lit if len(each) == 1]
    return colours if len(set(colours)) == channels else []


def _is_plane(page: Any) -> bool:
    return bool(page.samplesperpixel == 1 and page.bitspersample != 1)


def _are_alike(page: Any, other: Any) -> bool:
    return (page.shaped, page.dtype) == (other.shaped, other.dtype)


def _stated_channels(file: Any) -> tuple[int, list[Any]]:
    """Returns how many of the first pages are channels, and the RGB that each is shown in, if stated.

    tifffile's own `series` would tell too, but it reads every page, and opens other files that this names.
    """
    if file.is_ome and (pixels := _OME_PIXELS.search(file.ome_metadata)):
        stated = dict(re.findall(r"\b(\w+)=[\"'](\w+)", pixels[1]))
        order = stated.get("DimensionOrder", "")[2:]
        quickest = next((axis for axis in order if stated.get(f"Size{axis}") != "1"), None)
        colours = _OME_COLOUR.findall(file.ome_metadata)
        tints = [list((int(rgba) % 2**32).to_bytes(4, "big")[:3]) for rgba in colours]
        return {"2": 2, "3": 3}.get(stated.get("SizeC", ""), 1) if quickest == "C" else 1, tints
    if file.is_imagej:
        stated = file.imagej_metadata
        tables = [table for table in stated.get("LUTs", ()) if np.shape(table) == (3, 256)]
        return stated.get("channels", 1), [table[:, -1] for table in tables]
    shaped = file.shaped_metadata[0] if file.shaped_metadata else {}
    return shaped["shape"][0] if shaped.get("axes") in ("CYX", "SYX") else 1, []


def _check_sizes(pages: list[Any], orientation: int, options: ImageOptions) -> None:
    """Checks the image's size, and that of its layers and tiles, which are decoded whole."""
    height, width, layers = int(pages[0].imagelength), int(pages[0].imagewidth), int(pages[0].imagedepth)
    check_size(height, width, orientation, options)
    tile = max(int(page.tilelength * page.tilewidth) for page in pages)
    if tile > options.max_pixels or layers > 1:
        limits.check_source(max(height * layers, tile // width), width, options.max_pixels)


def _is_cut_short(pages: list[Any]) -> bool:
    """Tells whether a strip or tile is not listed, or ends beyond the file."""
    parts = [part for page in pages for part in zip(page.dataoffsets, page.databytecounts, strict=True)]
    due, size = sum(math.prod(page.chunked) for page in pages), pages[0].parent.filehandle.size
    return len(parts) < due or any(int(start) + int(length) > size for start, length in parts)


def _check_kind(file: Any, page: Any, array_shape: tuple[int, ...], takes_bands: bool) -> None:
    # tifffile writes an array of bands that it does not take for colours as a page for each row.
    by_rows = (
        len(array_shape) == 3 and page.samplesperpixel == 1 and 1 < array_shape[2] < min(array_shape[:2])
    )
    bands = array_shape[2] if by_rows else int(page.samplesperpixel)
    most = 5 if page.photometric == PHOTOMETRIC.SEPARATED and _has_alpha_band(page) else _MOST_BANDS
    is_plain_ycbcr = bands in (1, 3) and (page.bitspersample == 8 or page.compression in _JPEG)
    if _DNG_VERSION in file.pages.first.tags or page.photometric in (PHOTOMETRIC.CFA, PHOTOMETRIC.LINEAR_RAW):
        problem = "it is a camera's raw file; export it as PNG or JPEG"
    elif bands > most and not takes_bands:
        problem = f"it has {bands} bands, and an image has at most 4; {_TAKE_BANDS}"
    elif by_rows and not takes_bands:
        problem = f"it holds an array of {bands} bands, with a page for each row; {_TAKE_BANDS}"
    elif page.photometric == PHOTOMETRIC.YCBCR and not is_plain_ycbcr:
        problem = "its YCbCr is not three bands of 8 bits; save it as RGB"
    elif page.dtype is None or page.dtype.kind not in "buif" or not isinstance(page.bitspersample, int):
        problem = "its values are complex numbers, or of mixed or unknown types"
    elif bands < _COLOUR_BANDS.get(page.photometric, 1):
        raise damaged("tiff", "it has too few bands for its kind of colour")
    else:
        return
    raise Rejection(Reason.UNSUPPORTED_PIXELS, problem)


def _tifffile_gives_colours(page: Any) -> bool:
    if page.photometric == PHOTOMETRIC.YCBCR and page.shaped[0] > 1:
        return False  # Even a JPEG decoder cannot convert planes that it is given one by one.
    if page.compression == COMPRESSION.JPEG:
        return page.photometric in (PHOTOMETRIC.MINISBLACK, PHOTOMETRIC.RGB, PHOTOMETRIC.YCBCR)
    return page.photometric in _COLOUR_BANDS and page.compression not in (*_FAX, COMPRESSION.OJPEG)


def _has_alpha_band(page: Any) -> bool:
    return bool(page.extrasamples) and page.extrasamples[-1] in _ALPHA


def _number(marker: object) -> float | None:
    try:
        return float(marker) if isinstance(marker, str) else None
    except ValueError:
        return None


def _samples_of(page: Any, layer: int) -> Pixels:
    with codec("tiff"):
        planes = page.asarray(squeeze=False, maxworkers=1)[:, layer]
        return np.moveaxis(planes, 0, 2).reshape(page.imagelength, page.imagewidth, page.samplesperpixel)


def _as_rgb(planes: list[Pixels], colours: list[int]) -> Pixels:
    values = np.zeros((*planes[0].shape[:2], 3), planes[0].dtype)
    values[..., colours] = np.concatenate(planes, axis=2)
    return values


def _to_colours(image: DecodedImage, page: Any, options: ImageOptions) -> DecodedImage:
    """Turns a page's samples into grey or RGB, with any alpha."""
    values, is_inverse = image.pixels, page.photometric == PHOTOMETRIC.MINISWHITE
    if page.photometric == PHOTOMETRIC.PALETTE:
        return image._replace(pixels=_from_palette(values[..., 0], page))
    if page.photometric == PHOTOMETRIC.SEPARATED:
        ink = depth.from_type(values, page.bitspersample)
        ink = depth.to_uint8(ink) if options.dtype == "uint8" else ink
        rgb = colour.cmyk_to_srgb(ink[..., :4], image.profile)
        return image._replace(pixels=np.dstack([rgb, ink[..., 4:]]), notes=(Note.CMYK_CONVERTED,))
    alpha = _has_alpha_band(page) and values.shape[2] > _COLOUR_BANDS.get(page.photometric, 3)
    given = values.shape[2] - 1 if alpha else values.shape[2]
    used = 3 if given >= 3 else 1  # Map makers store colour as grey with further bands.
    if used < given:
        values = values[..., [*range(used), -1]] if alpha else values[..., :used]
        image = image._replace(pixels=values, notes=(Note.BAND_DROPPED,))
    if options.takes_values:
        return image._replace(low_is_white=is_inverse)
    pixels, scale = depth.normalise(values, page.bitspersample, options)
    if is_inverse:
        pixels = np.dstack([~pixels[..., :used], pixels[..., used:]])
    if has_alpha(pixels) and page.extrasamples[-1] == EXTRASAMPLE.ASSOCALPHA:
        pixels = colour.unpremultiply(pixels)
    return image._replace(pixels=pixels, scale=scale)


def _from_palette(indices: Pixels, page: Any) -> Pixels:
    with codec("tiff"):
        palette = np.asarray(page.colormap, np.uint16).reshape(3, -1).T
        # Some writers fill the 16-bit table with 8-bit values.
        palette = (palette >> 8 if palette.max() > 255 else palette).astype(np.uint8)
        return palette.take(indices, axis=0)


def _read_bands(
    file: Any, pages: list[Any], layer: int, array_shape: tuple[int, ...], options: ImageOptions
) -> DecodedImage:
    """Reads every band: the first page's samples, or all pages like it. tifffile may state `array_shape`."""
    first = pages[0]
    is_array = len(array_shape) == 3 and first.samplesperpixel == first.imagedepth == 1
    with codec("tiff"):
        used = [page for page in pages if _are_alike(first, page)] if first.samplesperpixel == 1 else [first]
        bands = len(used) * first.samplesperpixel
        limits.check_bands(first.imagelength, first.imagewidth, bands, options.max_pixels)
        if _is_cut_short(used) or (is_array and len(used) * first.size != np.prod(array_shape)):
            raise damaged("tiff", "it ends before its last band does")
        has_more_frames = max(len(pages), _imagej_pages(file)) > len(used) or first.imagedepth > 1
        described = str(first.tags.valueof(_GDAL_METADATA, ""))
    values = np.concatenate([_samples_of(page, layer) for page in used], axis=2)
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
        notes=noted(Note.FIRST_FRAME, has_more_frames),
        bands=tuple(descriptions.get(place, name) for place, name in enumerate(names)),
        low_is_white=first.photometric == PHOTOMETRIC.MINISWHITE,
    )
