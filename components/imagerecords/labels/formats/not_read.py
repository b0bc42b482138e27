"""Knows the formats that are not read, so that none is taken for class folders, and says what to do."""

import re
from typing import NamedTuple

from imagerecords.errors import DataError
from imagerecords.labels.files import Files

_SAMPLED = 3
_NUMBER = r"-?[\d.]+"
_DATUMARO = "Datumaro makes COCO of it: datum convert -if {} -i DIR -f coco_instances -o NEW -- --save-media"
_ARRAYS = "Load it in Python, and give the arrays to imagerecords.write_arrays."


class _Unread(NamedTuple):
    name: str
    path: str
    start: str
    """Both are patterns, for the path of one of its files and for the start of that."""
    way_out: str


_UNREAD = (
    _Unread("Supervisely's", r"(^|/)ann/[^/]+\.json$", r'"(classTitle|geometryType)"', "Export it as COCO."),
    _Unread(
        "DOTA's", r"\.txt$", rf"(?m)^({_NUMBER} ){{8}}[A-Za-z][\w-]*( \d)?\s*$", _DATUMARO.format("dota")
    ),
    _Unread("KITTI's", r"\.txt$", rf"\A[A-Za-z]\w*( {_NUMBER}){{14}}", _DATUMARO.format("kitti_detection")),
    _Unread("MOT's", r"(^|/)gt/gt\.txt$", rf"\A\d+(, ?{_NUMBER}){{6}}", _DATUMARO.format("mot_seq")),
    _Unread("MNIST's IDX", r"idx[13][-.]ubyte(\.gz)?$", "", _ARRAYS),
    _Unread("CIFAR's", r"(^|/)(data_batch_\d(\.bin)?|cifar-100-python/train)$", "", _ARRAYS),
    _Unread("a pixel table's", r"\.csv$", r"(?i)\A[^\n]*\b(pixel_?\d+,pixel_?\d+|1x1,1x2)\b", _ARRAYS),
)


def refuse_other_formats(files: Files) -> None:
    for format in _UNREAD:
        named = [file for file in files.around if re.search(format.path, file.path) and file.entry.size]
        for file in named[:: len(named) // _SAMPLED + 1]:
            if not format.start or re.search(format.start, files.head(file)):
                raise DataError(
                    f"{file.name} is in {format.name} format, which is not read. {format.way_out}\n"
                    "For the images without it, give --task classification or --task unlabelled."
                )
