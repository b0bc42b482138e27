"""Measures images from their grey thumbnails. docs/checking.md explains the measures.

Thumbnails of one size are measured as a stack: one by one, between decodes, it takes ten times as long.
"""

import functools
import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from imagerecords.images import colour, depth
from imagerecords.images.types import GreyThumbnail, Pixels, has_alpha

# The thumbnail's shorter side is under twice this. At half of it, only a blur of 2% of the side would show.
LEAST_SIDE = 80
_LONGEST_SIDE = 512
_LUMA = np.array([77, 150, 29], np.uint16)[:, None, None]  # In 256ths, so that the sums fit in 16 bits.
BITS_A_PIXEL_WITH_DETAIL = 2  # Blurred photos take about 1, at quality 90.


def reduction(height: int, width: int, file_size: int) -> int:
    """Returns how many times smaller a JPEG may be decoded, if only for its thumbnail.

    An eighth is the quickest by far. A file with much detail is not blurry, so it can do with less.
    """
    has_detail = 8 * file_size > BITS_A_PIXEL_WITH_DETAIL * height * width
    least = LEAST_SIDE // 2 if has_detail else LEAST_SIDE
    spare = min(height, width) // least
    return 8 if spare >= 8 else 4 if spare >= 4 else 2 if spare >= 2 else 1


def grey_thumbnail(pixels: Pixels, true_size: tuple[float, float] | None = None) -> GreyThumbnail:
    height, width = true_size or pixels.shape[:2]
    step = max(1, int(min(height, width)) // LEAST_SIDE)
    down = max(step, math.ceil(height / _LONGEST_SIDE))
    across = max(step, math.ceil(width / _LONGEST_SIDE))
    return GreyThumbnail(_shrink_to_grey(pixels, down, across), height / down, width / across)


def _shrink_to_grey(pixels: Pixels, down: int, across: int) -> NDArray[np.uint8]:
    pixels = depth.to_uint8(pixels)
    if has_alpha(pixels):
        pixels = colour.flatten(pixels, (255, 255, 255))
    if max(down, across) <= 2:  # Skipping so few pixels is as good as averaging them, and far quicker.
        return _luma(pixels[::down, ::across])
    from PIL import Image  # Only now, since most JPEGs are decoded small.

    image = Image.fromarray(pixels[..., 0] if pixels.shape[2] == 1 else pixels)
    return np.asarray(image.convert("L").reduce((across, down)))


def _luma(pixels: Pixels) -> NDArray[np.uint8]:
    """Converts to grey, within a level of `colour.to_grey`, in half the time."""
    if pixels.shape[2] == 1:
        return pixels[..., 0]
    planes = pixels.transpose(2, 0, 1).astype(np.uint16, order="C")
    planes *= _LUMA
    return np.asarray((planes[0] + planes[1] + planes[2] + 128) >> 8, np.uint8)


HASHES = ("coarse_hash", "fine_hash", "detail_hash")
MEASURES = (*HASHES, "shadows", "brightness", "highlights", "contrast", "sharpness")

_Stack = NDArray[np.uint8]
_STACK_PIXELS = 1 << 17  # Small enough to stay in the CPU's cache.
_SAMPLE = 2048  # About this many pixels are enough for the percentiles.

# Cosines are scaled to whole numbers, and sums of them are exact in floats, so every CPU gets the same bits.
_COSINE_SCALE = 64
_FREQUENCIES = 13
_BY_FREQUENCY = sorted(range(_FREQUENCIES**2), key=lambda at: sum(n * n for n in divmod(at, _FREQUENCIES)))
_HASHED = np.array(_BY_FREQUENCY[1:129])
# In grey levels. A coefficient this near to zero sets no bit, so that symmetry is not left to noise.
_NOISE = 0.01
# With fewer pixels a side, or fewer coefficients above the noise, different images get like hashes.
_FEWEST_PIXELS, _FEWEST_COEFFICIENTS = 16, 64
DETAIL_CELLS = 24
"""The detail hash has two bits for each cell of a grid with this many a side."""
_CELL_SCALE = 256
# In grey levels. JPEG's noise moves a cell by less than this against its neighbours.
_FAINTEST_DETAIL = 0.6


def measure(thumbnails: Sequence[GreyThumbnail | None]) -> dict[str, list[Any]]:
    """Returns a column for each of the measures, with None where there is nothing to say."""
    columns: dict[str, list[Any]] = {name: [None] * len(thumbnails) for name in MEASURES}
    for places, stack, height, width in _stacks(thumbnails):
        contrast = np.ptp(stack, axis=(1, 2))
        found: tuple[Sequence[object], ...] = (
            *_hashes(stack, height, width),
            _detail_hashes(stack, height, width),
            *_exposure(stack),
            contrast.tolist(),
            _sharpness(stack, contrast),
        )
        for column, values in zip(columns.values(), found, strict=True):
            for place, value in zip(places, values, strict=True):
                column[place] = value
    return columns


def _stacks(thumbnails: Sequence[GreyThumbnail | None]) -> Iterator[tuple[list[int], _Stack, float, float]]:
    by_size: dict[tuple[float, ...], dict[int, _Stack]] = defaultdict(dict)
    for place, thumbnail in enumerate(thumbnails):
        if thumbnail is not None:
            size = (thumbnail.height, thumbnail.width, *thumbnail.grey.shape)
            by_size[size][place] = thumbnail.grey
    for (height, width, *_), greys in by_size.items():
        places, most = list(greys), 1 + int(_STACK_PIXELS / (height * width))
        for start in range(0, len(places), most):
            some = places[start : start + most]
            yield some, np.array([greys[place] for place in some]), height, width


def _hashes(stack: _Stack, height: float, width: float) -> list[list[int | None]]:
    """Returns the signs of the 64 lowest frequencies, and of the next 64."""
    rows = _cosines(height, stack.shape[1]) @ stack.astype(np.float32)
    spectra = rows.astype(np.float64) @ _cosines(width, stack.shape[2]).T.astype(np.float64)
    coefficients = spectra.reshape(len(stack), -1).take(_HASHED, axis=1)
    noise = _NOISE * _COSINE_SCALE**2 * height * width
    is_large = min(stack.shape[1:]) >= _FEWEST_PIXELS
    can_tell = (is_large & ((abs(coefficients) > noise).sum(axis=1) >= _FEWEST_COEFFICIENTS)).tolist()
    both = np.packbits(coefficients > noise, axis=1).view(">u8").T.tolist()
    return [
        [each if telling else None for each, telling in zip(hashes, can_tell, strict=True)] for hashes in both
    ]


@functools.lru_cache(maxsize=2048)
def _cosines(length: float, pixels: int) -> NDArray[np.float32]:
    """Returns each cosine's area over each pixel. Any size gives the same frequencies."""
    edges = np.minimum(np.arange(pixels + 1) / length, 1)
    areas = length * edges * np.sinc(np.outer(np.arange(_FREQUENCIES), edges))
    return np.diff(np.rint(_COSINE_SCALE * areas)).astype(np.float32)


def _detail_hashes(stack: _Stack, height: float, width: float) -> list[bytes]:
    """Returns which cells are brighter than their neighbours, and which differ from them clearly.

    Retinas, for one, agree in their low frequencies, and only their vessels tell them apart.
    """
    rows = _cell_weights(height, stack.shape[1]) @ stack.astype(np.float32)
    cells = rows.astype(np.float64) @ _cell_weights(width, stack.shape[2]).T.astype(np.float64)
    around = cells[:, :-2, 1:-1] + cells[:, 2:, 1:-1] + cells[:, 1:-1, :-2] + cells[:, 1:-1, 2:]
    details = (4 * cells[:, 1:-1, 1:-1] - around).reshape(len(stack), -1)
    sizes, middle = abs(details), details.shape[1] // 2
    least = np.maximum(np.partition(sizes, middle)[:, middle, None], 4 * _CELL_SCALE**2 * _FAINTEST_DETAIL)
    return [each.tobytes() for each in np.packbits(np.hstack([details > 0, sizes > least]), axis=1)]


@functools.lru_cache(maxsize=2048)
def _cell_weights(length: float, pixels: int) -> NDArray[np.float32]:
    """Returns each cell's weight on each pixel. Cells overlap, so that a slight shift changes little."""
    edges = np.minimum(np.arange(pixels + 1) / length, 1) * (DETAIL_CELLS + 3)
    offsets = np.clip(edges - np.arange(1, DETAIL_CELLS + 3)[:, None], -1, 1)
    return np.diff(np.rint(_CELL_SCALE * (offsets - offsets * abs(offsets) / 2))).astype(np.float32)


def _exposure(stack: _Stack) -> list[list[int]]:
    """Returns the 5th, the 50th and the 99th percentile."""
    lines = stack.reshape(len(stack), -1)
    sample = np.sort(lines[:, :: lines.shape[1] // _SAMPLE | 1], kind="stable")  # A radix sort, for bytes.
    return [sample[:, int(share * sample.shape[1])].tolist() for share in (0.05, 0.5, 0.99)]


def _sharpness(stack: _Stack, contrast: NDArray[np.uint8]) -> list[float | None]:
    """Measures the strongest edge, not the mean, so that a sharp subject on a soft ground is sharp."""
    _, height, width = stack.shape
    if min(height, width) < 3:
        return [None] * len(stack)
    lines = stack.reshape(len(stack), -1).astype(np.int16)  # Long rows are much quicker than short ones.
    laplacian = lines[:, : -2 * width] + lines[:, 2 * width :]
    laplacian += lines[:, width - 1 : -width - 1]
    laplacian += lines[:, width + 1 : 1 - width]
    laplacian -= 4 * lines[:, width:-width]
    laplacian[:, ::width] = laplacian[:, width - 1 :: width] = 0
    strongest = np.maximum(laplacian.max(axis=1), -laplacian.min(axis=1)).tolist()
    return [edge / span if span else None for edge, span in zip(strongest, contrast.tolist(), strict=True)]
