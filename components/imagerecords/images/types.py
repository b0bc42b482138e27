"""The values that decoders and encoders hand on."""

from collections.abc import Callable, Sequence
from enum import Enum
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray


class Note(str, Enum):
    """What was done to an image, or noticed about it. The values are in the format."""

    TRANSCODED = "transcoded"
    RESIZED = "resized"
    REPAIRED = "repaired"
    TURNED_UPRIGHT = "turned_upright"
    ALPHA_FLATTENED = "alpha_flattened"
    CMYK_CONVERTED = "cmyk_converted"
    GAMMA_APPLIED = "gamma_applied"
    BAND_DROPPED = "band_dropped"
    ALPHA_IN_DOUBT = "alpha_in_doubt"
    PAGES_DROPPED = "pages_dropped"
    FIRST_FRAME = "first_frame"
    FRAME_CHOSEN = "frame_chosen"
    DEPTH_SCALED = "depth_scaled"
    VALUES_STRETCHED = "values_stretched"
    PROFILE_CONVERTED = "profile_converted"
    PROFILE_KEPT = "profile_kept"
    WINDOWED = "windowed"
    LOW_IS_WHITE = "low_is_white"
    METADATA_CUT = "metadata_cut"


# The notes that a user should hear of, each with the rule that was applied.
WARNINGS = {
    Note.VALUES_STRETCHED: "The values of {files} have no set black and white, so each was scaled by "
    "itself. Brightness may not compare between them. --window LOW,HIGH scales them all alike, and --values "
    "stored keeps their values.",
    Note.BAND_DROPPED: "A band that is neither colour nor marked as alpha, such as infrared, was left out "
    "of {files}. --values stored keeps every band, and --bands chooses among them.",
    Note.ALPHA_IN_DOUBT: "The alpha channel of {files} fades or hides much of the image, so it may be a "
    "band such as infrared. If it is, give --values stored, which keeps every band as it is.",
    Note.PAGES_DROPPED: "Only the first of several grey pages was read in {files}. If the others are its "
    "channels, give --values stored, or choose among them with --bands.",
    Note.LOW_IS_WHITE: "In {files}, low values are white, and --values stored leaves them so.",
}


Pixels = NDArray[Any]
"""Height × width × channels: grey, grey and alpha, RGB or RGBA. Alpha is not premultiplied."""


class Scale(NamedTuple):
    """How a deep image's values became shades. The images of a set must agree on it."""

    levels: tuple[float, ...]
    """The values of black and of white, and a third number to tell any curve between them from others."""
    extremes: tuple[float, ...]
    """The image's lowest value and its highest."""


class DecodedImage(NamedTuple):
    """What a decoder makes of a file that cannot be stored as it is."""

    pixels: Pixels
    """Not yet upright. They fill the range of uint8 or uint16, unless they are the file's own values."""
    format: str
    reduction: int = 1
    """How many times smaller than `full_size` the decoder made the pixels."""
    full_size: tuple[int, int] | None = None
    lossy: bool = False
    orientation: int = 1
    profile: bytes | None = None
    notes: tuple[Note, ...] = ()
    bands: tuple[str, ...] = ()
    """The name of each. With any, the pixels are the file's own values, whatever the options."""
    window: tuple[float, float] | None = None
    """The values of black and white, where the file states them."""
    low_is_white: bool = False
    palette: bytes | None = None
    """The RGB of each index, if the pixels were read `as_stored` and are indices."""
    missing: float | None = None
    """The value that marks a gap in a map, such as -9999."""
    padding: Pixels | None = None
    """Marks the pixels of a scan that lie outside what was measured."""
    scale: Scale | None = None
    """None unless it is deep, and its values compare with those of other files."""
    aspect: float = 1
    """A pixel's height over its width."""
    read_tags: Callable[[Sequence[str]], list[str]] | None = None
    """Returns the text of some DICOM tags."""

    @property
    def size(self) -> tuple[int, int]:
        """The height and width that the file holds."""
        return self.full_size or (self.pixels.shape[0], self.pixels.shape[1])


COLOUR_BANDS = {
    1: ("grey",),
    2: ("grey", "alpha"),
    3: ("red", "green", "blue"),
    4: ("red", "green", "blue", "alpha"),
}
"""The bands of the formats that hold nothing else, by their number."""


def numbered_bands(count: int) -> tuple[str, ...]:
    return tuple(f"band {number}" for number in range(1, count + 1))


def noted(note: Note, applies: bool) -> tuple[Note, ...]:
    return (note,) if applies else ()


def has_alpha(pixels: Pixels) -> bool:
    return pixels.shape[2] in (2, 4)


class GreyThumbnail(NamedTuple):
    grey: NDArray[np.uint8]
    height: float
    """This and the width are the true size: the last row and column may stand for less than a pixel."""
    width: float


class StoredImage(NamedTuple):
    """What a record holds of an image."""

    data: bytes
    format: str
    height: int
    width: int
    channels: int
    source_format: str
    source_height: int
    source_width: int
    notes: tuple[Note, ...] = ()
    dtype: str | None = None
    """The NumPy name of raw pixels, or of values that are kept. None for an image in a JPEG or PNG."""
    thumbnail: GreyThumbnail | None = None
    """None if it was not decoded."""
    is_verbatim: bool = False
    """Whether `data` is the source, byte for byte, but for any metadata that was cut."""
    orientation: int = 1
    """EXIF's number for the turn that it was given."""
    bands: tuple[str, ...] | None = None
    """Set where values are kept. So are the next two, which a deep image with a scale has as well."""
    lowest: float | None = None
    highest: float | None = None
    scale: tuple[float, ...] | None = None
    """The levels of its Scale."""
    aspect: float | None = None
    """Set where pixels were made square."""
    tags: tuple[str, ...] | None = None
    """The DICOM tags that were asked for."""
