"""What all decoders share: the check of a size, passing a file through, and quiet calls into a codec."""

import logging
import re
import threading
import warnings
from collections.abc import Iterator
from contextlib import contextmanager

from imagerecords import limits
from imagerecords.images import depth
from imagerecords.images.geometry import Geometry
from imagerecords.images.types import GreyThumbnail, Note, Pixels, Scale, StoredImage
from imagerecords.options.image import MIDDLE, ImageOptions
from imagerecords.reasons import Reason, Rejection

_LOGGERS = [
    logging.getLogger(name)
    for name in ("imagecodecs", "tifffile", "PIL.TiffImagePlugin", "pydicom", "pydicom.pixels.decoders.base")
]
process_settings = threading.RLock()
"""Guards the settings of the whole process, which are changed around a call into a codec."""


def check_size(
    height: int, width: int, orientation: int, options: ImageOptions, aspect: float = 1
) -> Geometry:
    """Rejects an image that is past a limit. Decoders call it before they set aside memory."""
    limits.check_source(height, width, options.max_pixels)
    geometry = Geometry.plan((height, width), orientation, options, aspect)
    limits.check_stored(*geometry.canvas, options.channels, limits.BYTES_PER_VALUE[options.dtype])
    return geometry


def scale_values(values: Pixels, bits: int, options: ImageOptions) -> tuple[Pixels, Scale | None]:
    """Scales a file's values for a viewer, unless the options want them as they are."""
    return (values, None) if options.takes_values else depth.normalise(values, bits, options)


def frame_index(frames: int, options: ImageOptions) -> int:
    """Returns the place of the frame to take, from 0. A file with a single frame always gives that."""
    if frames <= 1 or options.frame is None:
        return 0
    if options.frame == MIDDLE:
        return frames // 2
    if int(options.frame) > frames:
        detail = f"it has {frames} frames, and --frame names frame {options.frame}; give --frame middle"
        raise Rejection(Reason.UNSUPPORTED_PIXELS, detail)
    return int(options.frame) - 1


def can_pass_through(format: str, geometry: Geometry, channels: int, options: ImageOptions) -> bool:
    """Tells whether the encoded pixels of a JPEG or PNG are already what the options ask for."""
    return (
        (options.encoding == "original" or (options.encoding == format and options.quality is None))
        and (channels == options.channels or (channels, options.channels) == (1, 3))
        and not options.takes_values
        and geometry.orientation == 1
        and not geometry.changes_size
    )


def pass_through(
    data: bytes, format: str, shape: tuple[int, int, int], thumbnail: GreyThumbnail | None, *notes: Note
) -> StoredImage:
    is_verbatim = Note.REPAIRED not in notes
    return StoredImage(data, format, *shape, format, *shape[:2], notes, None, thumbnail, is_verbatim)


def damaged(format: str, problem: object) -> Rejection:
    words = " ".join(str(problem).split()) or type(problem).__name__
    words = re.sub(r" at 0x\w+>", ">", words)  # An object's address would differ from run to run.
    return Rejection(Reason.DAMAGED, f"the {format.upper()} data is damaged: {words:.200}")


@contextmanager
def codec(format: str) -> Iterator[None]:
    """Silences a codec, and turns its errors, which are of all kinds, into a Rejection.

    Only what works on the objects of a codec belongs inside, or a bug of ours would pass for a bad file.
    """
    with process_settings, warnings.catch_warnings():
        warnings.simplefilter("ignore")
        for logger in _LOGGERS:
            logger.addFilter(_drop)
        try:
            yield
        except (Rejection, MemoryError, ImportError):
            raise
        except Exception as problem:
            raise damaged(format, problem) from None
        finally:
            for logger in _LOGGERS:
                logger.removeFilter(_drop)


def _drop(record: logging.LogRecord) -> bool:
    return False
