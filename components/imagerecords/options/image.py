"""Options for what is stored of each image."""

import re
from dataclasses import dataclass
from typing import Any

from imagerecords import limits
from imagerecords.errors import UsageError
from imagerecords.options import values
from imagerecords.options.declaration import one_of, option, switch

DEFAULT_QUALITY = 90
RESIZE_MODES = ("stretch", "crop", "pad", "shorter")
FILTERS = ("bilinear", "bicubic", "lanczos", "nearest")
EACH, MIDDLE = "each", "middle"

_WHITE = (255, 255, 255)
_COLOURS = {"white": _WHITE, "black": (0, 0, 0), "grey": (128, 128, 128), "gray": (128, 128, 128)}
_window = values.value_range("0,4095 or -1000,400")


def colour(value: Any) -> tuple[int, int, int]:
    word = str(value).strip().lower()
    if word in _COLOURS:
        return _COLOURS[word]
    levels: Any = value if isinstance(value, list | tuple) else word.split(",")
    if match := re.fullmatch(r"#?([0-9a-f]{6})", word):
        levels = bytes.fromhex(match[1])
    elif re.fullmatch(r"#[0-9a-f]{3}", word):
        levels = [int(digit, 16) * 17 for digit in word[1:]]
    elif len(levels) == 1:
        levels = levels * 3
    try:
        red, green, blue = map(values.integer(0, 255), levels)
    except ValueError:
        raise ValueError("give white, black, grey, #RRGGBB, or levels from 0 to 255 as R,G,B") from None
    return red, green, blue


def _dtype(value: Any) -> str:
    # NumPy's and TensorFlow's own objects name themselves in one of these two ways.
    name = getattr(value, "__name__", None) or getattr(value, "name", value)
    return values.choice(*limits.BYTES_PER_VALUE)(name)


def _window_or_each(value: Any) -> tuple[float, float] | str:
    return EACH if str(value).strip().lower() == EACH else _window(value)


def _frame(value: Any) -> int | str:
    word = str(value).strip().lower()
    try:
        return word if word == MIDDLE else values.integer(1)(1 if word == "first" else value)
    except ValueError:
        raise ValueError("give first, middle, or a frame's number from 1") from None


def _bands(value: Any) -> tuple[int, ...]:
    numbers: list[int] = []
    for part in values.comma_separated(value):
        found = re.fullmatch(r" *([1-9]\d{0,3}) *(?:- *([1-9]\d{0,3}) *)?", part)
        if not (found and (run := range(int(found[1]), int(found[2] or found[1]) + 1))):
            raise ValueError("give bands by their numbers from 1, such as 4,3,2 or 1-6,8")
        numbers += run
    return tuple(numbers)


@dataclass(frozen=True, kw_only=True)
class ImageOptions:
    """Images"""

    size: tuple[int, int] | None = option(
        None, parse=values.size, metavar="HxW", help="Resizes to this height and width, such as 224x224."
    )
    resize: str = one_of(
        RESIZE_MODES,
        "stretch",
        help="How an image of another shape meets --size. 'shorter' keeps all of it, and its shape, just "
        "large enough to cover the size.",
    )
    filter: str = one_of(FILTERS, "bilinear", help="The filter for resizing. All but nearest antialias.")
    encoding: str = one_of(
        ("original", "jpeg", "png", "raw"),
        "original",
        help="How images are stored. 'original' keeps a sound JPEG or PNG as it is, and makes JPEG of "
        "other lossy files and PNG of lossless ones.",
    )
    quality: int | None = option(
        None,
        parse=values.integer(1, 100),
        metavar="1-100",
        help=f"The quality of JPEGs that are encoded anew; {DEFAULT_QUALITY} by default. Given with "
        "--encoding jpeg, it has every image encoded anew.",
    )
    dtype: str = option(
        "uint8",
        parse=_dtype,
        metavar="|".join(limits.BYTES_PER_VALUE),
        help=f"The type of raw pixels: {', '.join(limits.BYTES_PER_VALUE)}. Floats run from 0 to 255.",
    )
    channels: int = one_of((1, 3, 4), 3, help="Grey, RGB or RGBA.")
    background: tuple[int, int, int] | None = option(
        None,
        parse=colour,
        metavar="COLOUR",
        help="Fills transparent pixels and padding: white (the default), black, grey, #RRGGBB or R,G,B.",
    )
    inspect: str = one_of(
        ("decode", "header"),
        "decode",
        help="'header' trusts the pixel data of JPEGs and PNGs. It is quicker, but lets damaged ones in.",
    )
    max_pixels: int = option(
        256_000_000, parse=values.integer(1), metavar="N", help="Rejects a larger image, from its header."
    )
    window: tuple[float, float] | str | None = option(
        None,
        parse=_window_or_each,
        metavar="LOW,HIGH|each",
        help="The values of black and of white, for the whole set. Without it, deep images must share one "
        "scale. 'each' scales every one by itself.",
    )
    deep_window: tuple[float, float] | None = option(
        None,
        parse=_window,
        metavar="LOW,HIGH",
        help="A window for deep images alone, which leaves photos, radiographs and MR as they are. By "
        "default it is the scale that the set's deep images share.",
    )
    frame: int | str | None = option(
        None,
        parse=_frame,
        metavar="first|middle|N",
        help="Which frame of a volume, stack or clip to take, counted from 1. It is needed where most files "
        "have several.",
    )
    keep_metadata: bool = switch(
        "Keeps EXIF, XMP, comments and trailers in files that are not encoded anew. By default they are "
        "cut, which changes no pixel."
    )
    bands: tuple[int, ...] = option(
        (),
        parse=_bands,
        metavar="N,...",
        help="Takes these bands of each file, counted from 1, in this order (4,3,2).",
    )
    # This comes last, since its name hides the module within the class.
    values: str | None = one_of(
        ("viewed", "stored"),
        help="'stored' keeps each file's values, type and bands, as raw pixels or with --encoding png. "
        "'viewed' makes the image that a viewer shows, and is the default unless IMAGES is a "
        "dataset of values.",
    )

    def __post_init__(self) -> None:
        if self.keeps_values:
            self._check_keeping()
            if self.encoding == "original":
                object.__setattr__(self, "encoding", "raw")
        elif len(self.bands) not in (0, 1, 3):
            raise UsageError(
                f"An image has 1 or 3 bands, and --bands names {len(self.bands)}. Add --values stored."
            )
        if self.deep_window and (self.window or self.keeps_values):
            raise UsageError("--window and --values stored leave --deep-window nothing to do. Drop one.")
        if self.size is None and (self.resize, self.filter) != ("stretch", "bilinear"):
            given = f"--filter {self.filter}" if self.resize == "stretch" else f"--resize {self.resize}"
            raise UsageError(f"{given} needs a size to resize to. Add one, such as --size 224x224.")
        if self.quality is not None and (self.encoding in ("png", "raw") or self.channels == 4):
            given = "--channels 4" if self.channels == 4 else f"--encoding {self.encoding}"
            raise UsageError(f"--quality is for JPEGs, and {given} makes none. Drop one.")
        is_deep_png = self.keeps_values and self.dtype == "uint16"
        if self.dtype != "uint8" and self.encoding != "raw" and not is_deep_png:
            raise UsageError(f"--dtype {self.dtype} is for raw pixels. Add --encoding raw.")
        if self.channels == 4 and self.encoding == "jpeg":
            raise UsageError("A JPEG has no alpha channel. For --channels 4, use --encoding png or raw.")
        if self.channels == 4 and self.fill != _WHITE:
            raise UsageError("--channels 4 keeps transparency, so --background would not show. Drop one.")
        if self.inspect == "header" and (self.size or self.encoding == "raw"):
            given = "--size" if self.size else "--encoding raw"
            raise UsageError(f"{given} decodes every image, so --inspect header saves nothing. Drop it.")
        if self.inspect == "header" and self.takes_values:
            raise UsageError(
                "--values stored, --window and --bands decode every image. Drop --inspect header."
            )
        if self.size and not limits.fits(*self.size, self.channels, limits.BYTES_PER_VALUE[self.dtype]):
            raise UsageError(
                f"--size {self.size[0]}x{self.size[1]} is more than TensorFlow reads from one record. "
                "Give a smaller size."
            )

    def _check_keeping(self) -> None:
        clashes = {
            "--encoding jpeg": self.encoding == "jpeg",
            "--quality": self.quality is not None,
            "--channels": self.channels != 3,
            "--background": self.fill != _WHITE,
        }
        for given in (name for name, applies in clashes.items() if applies):
            advice = "choose among them with --bands" if given == "--channels" else "leave it out"
            raise UsageError(
                f"--values stored keeps the values and bands, which {given} would change: {advice}."
            )

    @property
    def keeps_values(self) -> bool:
        return self.values == "stored"

    @property
    def fill(self) -> tuple[int, int, int]:
        """The colour of transparent pixels and of padding."""
        return self.background or _WHITE

    @property
    def fixed_window(self) -> tuple[float, float] | None:
        """The values of black and of white in every image, if they are given."""
        return self.window if isinstance(self.window, tuple) else None

    @property
    def takes_values(self) -> bool:
        """Whether decoders hand on the values in the file, where they would scale them for a viewer."""
        return bool(self.keeps_values or self.fixed_window or self.bands)

    @property
    def white(self) -> int:
        """The stored value of full brightness."""
        return 65535 if self.dtype == "uint16" else 255
