"""What all decoders share: the check of a size, passing a file through, and quiet calls into a codec."""

import logging
import os
import threading
import warnings
from collections.abc import Iterator
from contextlib import contextmanager

from imagerecords import limits
from imagerecords.images import colour, depth
from imagerecords.images.geometry import Geometry
from imagerecords.images.types import GreyThumbnail, Note, Pixels, Scale, StoredImage, noted
from imagerecords.options.image import MIDDLE, ImageOptions
from imagerecords.reasons import Reason, Rejection

_LOGGERS = ("imagecodecs", "tifffile", "PIL.TiffImagePlugin", "pydicom", "pydicom.pixels.decoders.base")
_process_settings = threading.RLock()


def check_size(
    height: int, width: int, orientation: int, options: ImageOptions, aspect: float = 1
) -> Geometry:
    """Rejects an image that is past a limit. Decoders call it before they set aside memory."""
    limits.check_source(height, width, options.max_pixels)
    geometry = Geometry.plan((height, width), orientation, options, aspect)
    limits.check_stored(*geometry.canvas, options.channels, options.dtype)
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
    data: bytes,
    format: str,
    shape: tuple[int, int, int],
    profile: bytes | None,
    thumbnail: GreyThumbnail | None,
    *,
    repaired: bool,
) -> StoredImage:
    notes = noted(Note.REPAIRED, repaired)
    if shape[2] >= 3 and colour.differs_from_srgb(profile):
        notes += (Note.PROFILE_KEPT,)
    return StoredImage(
        data, format, *shape, format, *shape[:2], notes, None, thumbnail, is_verbatim=not repaired
    )


def damaged(format: str, problem: object) -> Rejection:
    words = " ".join(str(problem).split()) or type(problem).__name__
    return Rejection(Reason.DAMAGED, f"the {format.upper()} data is damaged: {words:.200}")


@contextmanager
def codec(format: str) -> Iterator[None]:
    """Turns any error into a Rejection, since codecs raise all kinds.

    Only calls into a codec belong inside, or a bug of ours would pass for a bad file.
    """
    loggers = [logging.getLogger(name) for name in _LOGGERS]
    with _process_settings, warnings.catch_warnings():
        warnings.simplefilter("ignore")
        for logger in loggers:
            logger.addFilter(_drop)
        try:
            yield
        except (MemoryError, ImportError):
            raise
        except Exception as problem:
            raise damaged(format, problem) from None
        finally:
            for logger in loggers:
                logger.removeFilter(_drop)


@contextmanager
def without_stderr() -> Iterator[None]:
    """Silences the C libraries that write to stderr by themselves."""
    with _process_settings, open(os.devnull, "wb") as nowhere:
        stderr = os.dup(2)
        os.dup2(nowhere.fileno(), 2)
        try:
            yield
        finally:
            os.dup2(stderr, 2)
            os.close(stderr)


def _drop(record: logging.LogRecord) -> bool:
    return False
