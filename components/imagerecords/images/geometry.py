"""Where an image's pixels go between its file and its record: crop, scale, orientation and padding."""

import struct
from typing import NamedTuple, TypeVar

import numpy as np
from numpy.typing import NDArray

from imagerecords.images.types import Pixels
from imagerecords.options.image import ImageOptions

Size = tuple[int, int]
"""Height and width."""
Box = tuple[float, float, float, float]
"""Left, top, right and bottom."""

ORIENTATION_TAG = 0x0112
EXIF_MARK = b"Exif\0\0"

_Side = TypeVar("_Side", int, float)
_INTEGER_TYPES = {1: "B", 3: "H", 4: "I", 8: "h", 9: "i"}


class Geometry(NamedTuple):
    """The steps from a source to its stored image, in the order in which they are taken."""

    source: Size
    """As the file holds it."""
    crop: tuple[float, float]
    """The height and width of the middle part of the source that is used."""
    scaled: Size
    """What that part is resampled to."""
    orientation: int
    """EXIF's number, from 1 to 8, of what makes the scaled image upright."""
    canvas: Size
    """The stored size. The upright image lies in its middle."""

    @classmethod
    def plan(cls, source: Size, orientation: int, options: ImageOptions, aspect: float = 1) -> "Geometry":
        """`aspect` is a pixel's height over its width. The image is enlarged until its pixels are square."""
        height, width = shown = round(source[0] * max(aspect, 1)), round(source[1] / min(aspect, 1))
        if options.size is None:
            return cls(source, source, shown, orientation, _oriented(shown, orientation))
        wanted = _oriented(options.size, orientation)
        if options.resize == "stretch":
            return cls(source, source, wanted, orientation, options.size)
        scale = (min if options.resize == "pad" else max)(wanted[0] / height, wanted[1] / width)
        if options.resize == "crop":
            down, across = height / source[0], width / source[1]
            crop = min(source[0], wanted[0] / scale / down), min(source[1], wanted[1] / scale / across)
            return cls(source, crop, wanted, orientation, options.size)
        scaled = max(1, round(height * scale)), max(1, round(width * scale))
        canvas = options.size if options.resize == "pad" else _oriented(scaled, orientation)
        return cls(source, source, scaled, orientation, canvas)

    @property
    def resamples(self) -> bool:
        return not self.source == self.crop == self.scaled

    @property
    def changes_size(self) -> bool:
        return self.canvas != _oriented(self.source, self.orientation)

    @property
    def shrinkage(self) -> float:
        """How many source pixels make one stored pixel, along the side that shrinks less."""
        return min(self.crop[0] / self.scaled[0], self.crop[1] / self.scaled[1])

    def crop_box(self, reduction: int = 1) -> tuple[float, float, float, float]:
        """Returns the crop's left, top, width and height, in a source that was decoded so much smaller."""
        (height, width), (used_height, used_width) = self.source, self.crop
        left, top = (width - used_width) / 2, (height - used_height) / 2
        return left / reduction, top / reduction, used_width / reduction, used_height / reduction

    def upright(self, pixels: Pixels) -> Pixels:
        if self.orientation >= 5:
            pixels = pixels.swapaxes(0, 1)
        if self.orientation in (2, 3, 6, 7):
            pixels = pixels[:, ::-1]
        return pixels[::-1] if self.orientation in (3, 4, 7, 8) else pixels

    def pad(self, pixels: Pixels, fill: Pixels) -> Pixels:
        """Lays the upright pixels on the canvas, which is of one colour."""
        height, width, channels = pixels.shape
        canvas = np.empty((*self.canvas, channels), pixels.dtype)
        canvas[0] = fill
        canvas[1:] = canvas[0]  # This is far quicker than repeating one pixel throughout.
        top, left = (self.canvas[0] - height) // 2, (self.canvas[1] - width) // 2
        canvas[top : top + height, left : left + width] = pixels
        return canvas

    def from_upright(self) -> "Geometry":
        """Returns the same steps for annotations of the upright image, which need no turn."""
        turn = self.orientation
        source, scaled = _oriented(self.source, turn), _oriented(self.scaled, turn)
        return Geometry(source, _oriented(self.crop, turn), scaled, 1, self.canvas)

    def box(self, box: Box) -> Box:
        """Moves a box from pixels of the source to fractions of the canvas. What is cropped is cut off."""
        start, first_row, width, height = self.crop_box()
        left, right = _clipped((box[0] - start) / width), _clipped((box[2] - start) / width)
        top, bottom = _clipped((box[1] - first_row) / height), _clipped((box[3] - first_row) / height)
        if self.orientation >= 5:
            left, top, right, bottom = top, left, bottom, right
        if self.orientation in (2, 3, 6, 7):
            left, right = 1 - right, 1 - left
        if self.orientation in (3, 4, 7, 8):
            top, bottom = 1 - bottom, 1 - top
        (height, width), (rows, columns) = _oriented(self.scaled, self.orientation), self.canvas
        across, down = (columns - width) // 2, (rows - height) // 2
        return (
            (across + left * width) / columns,
            (down + top * height) / rows,
            (across + right * width) / columns,
            (down + bottom * height) / rows,
        )

    def nearest_places(self, size: Size) -> list[NDArray[np.intp]]:
        """Returns the rows and columns that the scaled pixels take, in a source of this size."""
        places = []
        for own, side, used, length in zip(size, *self[:3], strict=True):
            centres = (side - used) / 2 + (np.arange(length) + 0.5) * (used / length)
            places.append((centres * (own / side)).astype(np.intp).clip(0, own - 1))
        return places

    def nearest(self, values: Pixels) -> Pixels:
        """Crops and scales what covers the source, of any size and type, without mixing any values."""
        rows, columns = self.nearest_places((values.shape[0], values.shape[1]))
        return values.take(rows, 0).take(columns, 1)

    def mask(self, ids: Pixels, fill: int) -> Pixels:
        """Moves a mask of any size that covers the source. Each pixel takes the id nearest to its centre."""
        return self.place_mask(self.nearest(ids) if self.resamples or ids.shape != self.source else ids, fill)

    def place_mask(self, ids: Pixels, fill: int) -> Pixels:
        """Turns and pads a mask that has been scaled."""
        ids = self.upright(ids)
        return ids if ids.shape == self.canvas else self.pad(ids[..., None], np.array([fill]))[..., 0]


def _oriented(size: tuple[_Side, _Side], orientation: int) -> tuple[_Side, _Side]:
    return (size[1], size[0]) if orientation >= 5 else size


def exif_orientation(exif: bytes) -> int:
    """Returns the orientation, from 1 to 8. Broken EXIF data means upright, as it does to a viewer."""
    start = len(EXIF_MARK) if exif.startswith(EXIF_MARK) else 0
    order = {b"II": "<", b"MM": ">"}.get(exif[start : start + 2])
    if order is None:
        return 1
    try:
        directory = start + struct.unpack_from(order + "I", exif, start + 4)[0]
        (entries,) = struct.unpack_from(order + "H", exif, directory)
        for entry in range(directory + 2, directory + 2 + 12 * entries, 12):
            tag, kind = struct.unpack_from(order + "HH", exif, entry)
            if tag == ORIENTATION_TAG and kind in _INTEGER_TYPES:
                return valid_orientation(struct.unpack_from(order + _INTEGER_TYPES[kind], exif, entry + 8)[0])
    except struct.error:
        pass
    return 1


def valid_orientation(value: object) -> int:
    return int(value) if isinstance(value, int) and 1 <= value <= 8 else 1


def _clipped(fraction: float) -> float:
    return 0.0 if fraction < 0 else 1.0 if fraction > 1 else fraction
