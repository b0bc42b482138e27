"""Aligns two images, to tell an altered copy from another image of the same subject."""

from collections.abc import Iterator
from contextlib import suppress
from functools import cached_property
from typing import Any

import cv2
import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray
from PIL import Image

Grey = NDArray[Any]

SIDE = 64
"""Images are compared as squares of this side. The stretch to a square is undone with the rest."""

# Only the middle of a copy is sought, since its edges may be new: a border, or the corners after a turn.
_MARGIN = 8
_MIDDLE = SIDE - 2 * _MARGIN
_PATCH = 12
# The middle covers a patch of the other image at each of these sizes. The last is for a crop to 55%.
_SEARCH_SIDES = (16, 18, 21, 25, 29)
_TILTS = (0, -14, 14)
_REFINED = 2
_STEPS = (cv2.TERM_CRITERIA_COUNT | cv2.TERM_CRITERIA_EPS, 15, 1e-3)
# With more freedom than this, any two blobs could be made to fit.
_MOST_STRETCH = 2.0


def _poses() -> Iterator[Grey]:
    """Yields each mirror, quarter turn and tilt, as a map from the middle into its image."""
    centre = (_MIDDLE - 1) / 2
    for flip in (1, -1):
        for degrees in (quarter + tilt for quarter in (0, 90, 180, 270) for tilt in _TILTS):
            linear = cv2.getRotationMatrix2D((0, 0), degrees, 1)[:, :2] * [flip, 1]
            yield np.column_stack([linear, (SIDE - 1) / 2 - linear @ [centre, centre]])


_POSES = list(_poses())


class Sketch:
    """An image in grey, with what the search needs of it."""

    def __init__(self, image: Image.Image) -> None:
        square = image.convert("L").resize((SIDE, SIDE), Image.Resampling.BICUBIC)
        self.grey = np.asarray(square, np.float32)

    @cached_property
    def middles(self) -> list[Grey]:
        return [_warp(self.grey, pose) for pose in _POSES]

    @cached_property
    def patches(self) -> Grey:
        return _standardise(np.array([_shrink(each, _PATCH) for each in self.middles]))

    @cached_property
    def windows(self) -> Grey:
        views = (sliding_window_view(_shrink(self.grey, side), (_PATCH, _PATCH)) for side in _SEARCH_SIDES)
        return _standardise(np.concatenate([view.reshape(-1, _PATCH, _PATCH) for view in views]))


def _window_maps() -> Iterator[Grey]:
    for side in _SEARCH_SIDES:
        step = SIDE / side
        scale = _PATCH * step / _MIDDLE
        for top, left in np.ndindex(side - _PATCH + 1, side - _PATCH + 1):
            start = np.array([left, top]) * step + (scale - 1) / 2
            yield np.column_stack([np.eye(2) * scale, start]).astype(np.float32)


_WINDOW_MAPS = list(_window_maps())


def agreement(one: Sketch, other: Sketch) -> float:
    """Returns how well the fine detail of two images correlates, where they fit best. 1 is a copy."""
    fits = [fit for part, whole in ((one, other), (other, one)) for fit in _rough_fits(part, whole)]
    fits.sort(key=lambda fit: -fit[0])
    return max(_refine(*fit[1:]) for fit in fits[:_REFINED])


def _rough_fits(part: Sketch, whole: Sketch) -> Iterator[tuple[float, Grey, Grey, Grey]]:
    scores = part.patches @ whole.windows.T
    for pose in np.argsort(-scores.max(axis=1))[:_REFINED]:
        window = int(scores[pose].argmax())
        yield scores[pose, window], part.middles[pose], whole.grey, _WINDOW_MAPS[window]


def _refine(middle: Grey, whole: Grey, start: Grey) -> float:
    # OpenCV raises if the two will not converge, as with images that have nothing in common.
    with suppress(cv2.error):
        warp = cv2.findTransformECC(middle, whole, start.copy(), cv2.MOTION_AFFINE, _STEPS, None, 3)[1]
        if np.isfinite(warp).all() and np.linalg.cond(warp[:, :2]) <= _MOST_STRETCH:
            first, second = _standardise(np.array([_detail(middle), _detail(_warp(whole, warp))]))
            return float(first @ second)
    return 0.0


def _warp(grey: Grey, warp: Grey) -> Grey:
    flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
    return np.asarray(
        cv2.warpAffine(grey, warp, (_MIDDLE, _MIDDLE), flags=flags, borderMode=cv2.BORDER_REPLICATE)
    )


def _shrink(grey: Grey, side: int) -> Grey:
    return np.asarray(cv2.resize(grey, (side, side), interpolation=cv2.INTER_AREA))


def _detail(grey: Grey) -> Grey:
    """Returns edges and texture, without the broad shapes that images of one subject share."""
    band = cv2.GaussianBlur(grey, (0, 0), 0.8) - cv2.GaussianBlur(grey, (0, 0), 2)
    # The root keeps one strong outline from outweighing all that lies within it.
    return np.asarray(np.sign(band) * np.sqrt(np.abs(band)))


def _standardise(stack: Grey) -> Grey:
    lines = stack.reshape(len(stack), -1)
    lines = lines - lines.mean(axis=1, keepdims=True)
    return np.asarray(lines / (np.linalg.norm(lines, axis=1, keepdims=True) + 1e-3))
