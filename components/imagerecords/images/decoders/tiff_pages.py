"""Finds the pages of a TIFF that are its frames, and those that are the colour channels of one frame."""

import re
from typing import Any

import numpy as np
from tifffile import PHOTOMETRIC

_RED, _GREEN, _BLUE = 0, 1, 2
_OME_PIXELS = re.compile(r"<(?:\w+:)?Pixels\b([^<>]*)>")
_OME_COLOUR = re.compile(r"<(?:\w+:)?Channel\b[^<>]*?\sColor=[\"'](-?\d{1,10})")


def without_previews(pages: list[Any]) -> list[Any]:
    """Leaves out masks and previews. Scanners may put one first, and not all say that it is one."""
    pages = [page for page in pages if not (page.is_reduced or page.is_mask)] or pages
    return [page for page in pages if 2 * page.imagewidth > pages[0].imagewidth] or pages


def count_frames(file: Any, pages: list[Any], channels: int) -> int:
    # ImageJ may list the first page alone, and put the others straight behind it.
    stated = int(file.imagej_metadata.get("images", 1)) if file.is_imagej and len(pages) == 1 else len(pages)
    return max(-(-stated // channels), int(pages[0].imagedepth))


def pages_of_frame(pages: list[Any], frame: int, channels: int) -> tuple[list[Any], int]:
    """Returns the pages that hold a frame, and which of their layers it is."""
    first = pages[0]
    if first.imagedepth > 1:
        return [first], frame
    if frame and len(pages) == 1:
        first.dataoffsets = tuple(start + frame * first.nbytes for start in first.dataoffsets)
        return [first], 0
    return [pages[frame * channels + channel] for channel in range(channels)], 0


def may_be_channels(file: Any, pages: list[Any]) -> bool:
    """Tells whether further pages could be channels of the first. Those of a fax, with 1 bit, could not."""
    first, *others = pages
    has_unlisted = file.is_imagej and file.imagej_metadata.get("images", 1) != 1
    return _is_plane(first) and (has_unlisted or any(are_alike(first, other) for other in others))


def colours_of(file: Any, pages: list[Any]) -> list[int]:
    """Returns which of red, green and blue each of the first pages is, or nothing unless the file says."""
    channels, tints = _stated_channels(file)
    if channels not in (2, 3) or len(pages) < channels or not _is_plane(pages[0]):
        return []
    if not all(
        are_alike(pages[0], page) and page.photometric == PHOTOMETRIC.MINISBLACK for page in pages[:channels]
    ):
        return []
    lit = [np.flatnonzero(tint).tolist() for tint in tints[:channels]]
    if all(len(each) == 3 for each in lit):  # No channel has a colour of its own.
        return [_RED, _GREEN, _BLUE][:channels]
    colours = [each[0] for each in lit if len(each) == 1]
    return colours if len(set(colours)) == channels else []


def _is_plane(page: Any) -> bool:
    return bool(page.samplesperpixel == 1 and page.bitspersample != 1)


def are_alike(page: Any, other: Any) -> bool:
    return (page.shaped, page.dtype) == (other.shaped, other.dtype)


def _stated_channels(file: Any) -> tuple[int, list[Any]]:
    """Returns how many of the first pages are channels, and the RGB that each is shown in, if stated.

    tifffile's own `series` would tell too, but it reads every page, and opens other files that this names.
    """
    if file.is_ome and (pixels := _OME_PIXELS.search(file.ome_metadata)):
        stated = dict(re.findall(r"\b(\w+)=[\"'](\w+)", pixels[1]))
        order = stated.get("DimensionOrder", "")[2:]
        quickest = next((axis for axis in order if stated.get(f"Size{axis}") != "1"), None)
        tints = [
            list((int(rgba) % 2**32).to_bytes(4, "big")[:3])
            for rgba in _OME_COLOUR.findall(file.ome_metadata)
        ]
        return {"2": 2, "3": 3}.get(stated.get("SizeC", ""), 1) if quickest == "C" else 1, tints
    if file.is_imagej:
        stated = file.imagej_metadata
        tables = [table for table in stated.get("LUTs", ()) if np.shape(table) == (3, 256)]
        return stated.get("channels", 1), [table[:, -1] for table in tables]
    shaped = file.shaped_metadata[0] if file.shaped_metadata else {}
    return shaped["shape"][0] if shaped.get("axes") in ("CYX", "SYX") else 1, []
