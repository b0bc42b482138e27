"""The largest inputs that are read, and images that are stored. Each is checked before memory is spent."""

from imagerecords.errors import DataError
from imagerecords.reasons import Reason, Rejection
from imagerecords.wording import byte_size

FILE_BYTES = 2 << 30
"""The largest file that is read. It holds an uncompressed 16-bit RGBA image of the default --max-pixels."""

TABLE_BYTES = 1 << 30
TABLE_CELLS = 200_000_000

MERGED_CELLS = 200_000
OBJECTS_IN_AN_IMAGE = 100_000
CLASSES_OF_OBJECTS = 50_000
FOLDER_DEPTH = 100

MASK_PIXELS = 1 << 28
"""The largest mask that an annotation may hold."""

# An archive is taken for a bomb only past both. Photos shrink by a few percent, and bitmaps by tens of times.
ARCHIVE_BYTES = 4 << 30
ARCHIVE_RATIO = 200


def check_file_size(size: int) -> None:
    if size > FILE_BYTES:
        raise Rejection(
            Reason.TOO_LARGE,
            f"it has {byte_size(size)}, and the limit for a file is {byte_size(FILE_BYTES)}; "
            "shrink it, or cut it into tiles",
        )


def check_depth(folder: str, source: object) -> None:
    """Refuses a folder that is nested too deeply. Its path is below the source, with its final slash."""
    if folder.count("/") > FOLDER_DEPTH:
        raise DataError(
            f"The folders in {source} are nested more than {FOLDER_DEPTH} deep, from {folder[:60]!r} on. "
            "Flatten them, or leave them out with --exclude."
        )


def check_unpacked_size(unpacked: int, packed: int, archive: object) -> None:
    if unpacked > max(ARCHIVE_BYTES, packed * ARCHIVE_RATIO):
        raise DataError(
            f"{archive} would grow from {byte_size(packed)} to {byte_size(unpacked)} or more, as a "
            f"decompression bomb does. Past {byte_size(ARCHIVE_BYTES)}, the limit is {ARCHIVE_RATIO} times "
            "an archive's size. If you trust it, unpack it and give the folder."
        )


BYTES_PER_VALUE = {"uint8": 1, "uint16": 2, "float16": 2, "float32": 4, "float64": 8}
JPEG_SIDE = 65_500

_PNG_SIDE = 1_000_000  # This is libpng's own limit.
_TENSORFLOW_VALUES = 1 << 29
_RECORD_BYTES = (1 << 31) - (1 << 20)  # This is protobuf's limit, less room for the other features.


def fits(height: int, width: int, channels: int, value_bytes: int) -> bool:
    """Tells whether TensorFlow reads a stored image of this shape."""
    values = height * width * channels
    are_few_enough = values < _TENSORFLOW_VALUES and values * value_bytes < _RECORD_BYTES
    return are_few_enough and max(height, width) <= _PNG_SIDE


def check_source(height: int, width: int, max_pixels: int) -> None:
    if height < 1 or width < 1:
        raise Rejection(Reason.DAMAGED, f"its header gives a size of {height}x{width}")
    if height * width > max_pixels:
        detail = f"{height}x{width} is more than --max-pixels {max_pixels:,}; raise that, and add --size"
        raise Rejection(Reason.TOO_MANY_PIXELS, detail)


def check_bands(height: int, width: int, bands: int, max_pixels: int) -> None:
    """Counts four bands as one pixel, since an image has at most that many."""
    if height * width * bands > 4 * max_pixels:
        detail = f"{height}x{width} with {bands:,} bands is more than --max-pixels {max_pixels:,}; raise that"
        raise Rejection(Reason.TOO_MANY_PIXELS, detail)


def check_stored(height: int, width: int, channels: int, value_bytes: int) -> None:
    if not fits(height, width, channels, value_bytes):
        detail = f"TensorFlow cannot read an image of {height}x{width}; make it smaller with --size"
        raise Rejection(Reason.TOO_LARGE, detail)
