"""Labelled images to TFRecords you can trust, and back to tensors.

Names are imported on first use, so `import imagerecords` loads neither Arrow nor TensorFlow.
"""

from typing import TYPE_CHECKING

from imagerecords.errors import DataError, ImageRecordsError, UsageError
from imagerecords.extras import lazy_names
from imagerecords.version import __version__

if TYPE_CHECKING:
    from imagerecords.api.arrays import write_arrays
    from imagerecords.api.check import check
    from imagerecords.api.conversion import convert
    from imagerecords.api.difference import diff
    from imagerecords.dataset.manifest import DatasetInfo
    from imagerecords.dataset.opening import verify
    from imagerecords.interop.random_access import records
    from imagerecords.reader import input_fn, load
    from imagerecords.show.info import info

_HOMES = {
    "DatasetInfo": "imagerecords.dataset.manifest",
    "check": "imagerecords.api.check",
    "verify": "imagerecords.dataset.opening",
    "convert": "imagerecords.api.conversion",
    "diff": "imagerecords.api.difference",
    "info": "imagerecords.show.info",
    "input_fn": "imagerecords.reader",
    "load": "imagerecords.reader",
    "records": "imagerecords.interop.random_access",
    "write_arrays": "imagerecords.api.arrays",
}

__all__ = [
    "DataError",
    "DatasetInfo",
    "ImageRecordsError",
    "UsageError",
    "__version__",
    "check",
    "convert",
    "diff",
    "info",
    "input_fn",
    "load",
    "records",
    "verify",
    "write_arrays",
]


if not TYPE_CHECKING:
    __getattr__ = lazy_names(__name__, _HOMES)


def __dir__() -> list[str]:
    return __all__
