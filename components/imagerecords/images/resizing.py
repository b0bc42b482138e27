"""Resamples pixels, with SIMD."""

import functools
import threading
from typing import Any

import numpy as np

from imagerecords.images.geometry import Geometry
from imagerecords.images.types import Pixels

_FILTERS = {"bilinear": "bilinear", "bicubic": "catmull_rom", "lanczos": "lanczos3"}

# A resizer keeps its buffers from one image to the next, so threads cannot share one.
_per_thread = threading.local()


def resample(pixels: Pixels, geometry: Geometry, filter: str, reduction: int = 1) -> Pixels:
    """Crops and scales pixels that were decoded `reduction` times smaller than the source."""
    if not geometry.resamples:
        return pixels
    import cykooz_resizer as cykooz  # It imports Pillow, so it waits until it is needed.

    height, width, channels = pixels.shape
    # In a reduced image the last row and column may stand for less than a whole pixel.
    box = geometry.crop_box(reduction)
    kind, how = _settings(pixels.itemsize, channels, filter, None if box == (0, 0, width, height) else box)
    target = cykooz.ImageData(*geometry.scaled[::-1], kind)
    if not hasattr(_per_thread, "resizer"):
        _per_thread.resizer = cykooz.Resizer()
    _per_thread.resizer.resize(cykooz.ImageData(width, height, kind, pixels.tobytes()), target, how)
    return np.ndarray((*geometry.scaled, channels), pixels.dtype, target.get_buffer())


def resample_bands(values: Pixels, geometry: Geometry, filter: str) -> Pixels:
    """Crops and scales each band by itself, whatever their type and number, and returns float32."""
    from PIL import Image

    height, width, _ = values.shape
    left, top, _, _ = geometry.crop_box()
    box, how = (left, top, width - left, height - top), Image.Resampling[filter.upper()]
    planes = map(Image.fromarray, np.moveaxis(values.astype(np.float32, copy=False), 2, 0))
    return np.dstack([np.asarray(plane.resize(geometry.scaled[::-1], how, box)) for plane in planes])


@functools.lru_cache(maxsize=256)
def _settings(value_bytes: int, channels: int, filter: str, box: tuple[float, ...] | None) -> tuple[Any, Any]:
    import cykooz_resizer as cykooz

    if filter == "nearest":
        algorithm = cykooz.ResizeAlg.nearest()
    else:
        algorithm = cykooz.ResizeAlg.convolution(cykooz.FilterType[_FILTERS[filter]])
    kind = cykooz.PixelType[f"U{8 * value_bytes}" + (f"x{channels}" if channels > 1 else "")]
    return kind, cykooz.ResizeOptions(algorithm, crop_box=box and cykooz.CropBox(*box))
