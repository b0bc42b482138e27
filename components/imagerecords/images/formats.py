"""The image formats that are read: how each is recognised, and what decodes it."""

import re
from typing import NamedTuple

_DICOM_MARK = slice(128, 132)  # It follows a preamble, which may hold anything.
_SIGNATURE_BYTES = 64
SNIFF_BYTES = _DICOM_MARK.stop


class ImageFormat(NamedTuple):
    decoder: str
    """A module of `decoders`. It is imported when first needed, so a folder of JPEGs loads no other codec."""
    packages: str
    """Those whose versions decide the pixels. A new version of one empties the cache."""
    suffixes: str
    """They never decide the format, and only say that a file was meant to be an image."""
    signature: bytes
    """A pattern for the first bytes."""


_BRANDS = rb"\0\0..ftyp(?:.{8}(?:.{4})*?)?"  # The major brand, or a compatible one.
_NETPBM = (
    rb"P[1-6](?:[ \t]*\r?\n\#|[ \t\r\n]+\d+[ \t\r\n]+(?:\#|\d+[ \t\r\n]+(?:[\d\#]|$)))"
    rb"|P4\s+\d+\s+\d+\s"
)
FORMATS = {
    "jpeg": ImageFormat("jpeg", "simplejpeg imagecodecs", "jpg jpeg jpe jfif pjpeg mpo", rb"\xff\xd8\xff"),
    "png": ImageFormat("png", "imagecodecs pillow", "png apng", rb"\x89PNG\r\n\x1a\n"),
    "gif": ImageFormat("pillow", "pillow", "gif", rb"GIF8[79]a.{0,6}[^ -~]"),
    "webp": ImageFormat("pillow", "pillow", "webp", rb"RIFF.{4}WEBPVP8[ LX]"),
    "tiff": ImageFormat("tiff", "tifffile imagecodecs pillow", "tif tiff", rb"II[*+]\0|MM\0[*+]"),
    "bmp": ImageFormat("pillow", "pillow", "bmp dib", rb"BM.{12}[\x0c\x10\x28\x34\x38\x40\x6c\x7c]\0\0\0"),
    "avif": ImageFormat("pillow", "pillow", "avif", _BRANDS + rb"avi[fs]"),
    "heic": ImageFormat("heic", "pi_heif", "heic heif hif", _BRANDS + rb"(?:hei[cxms]|hev[cxms]|m[is]f1)"),
    "ppm": ImageFormat("netpbm", "pillow", "ppm pgm pbm pnm", _NETPBM),
    "npy": ImageFormat("npy", "", "npy", rb"\x93NUMPY"),
    # Old files have no preamble, and start with one of their first tags.
    "dicom": ImageFormat(
        "dicom",
        "pydicom imagecodecs pillow",
        "dcm dicom",
        rb"[\x02\x08]\0[\0\x05\x08\x16]\0(?:UL|CS|UI|[\x04-\x40]\0\0\0)",
    ),
}
MEASUREMENTS = ("npy", "dicom")
"""Formats that often lie beside images that were exported from them, and are then ignored."""

BY_SUFFIX = {suffix: name for name, each in FORMATS.items() for suffix in each.suffixes.split()}
SUFFIXES = frozenset(BY_SUFFIX)
CODECS = ("cykooz_resizer", *sorted({name for each in FORMATS.values() for name in each.packages.split()}))
UNSUPPORTED_SUFFIXES = frozenset(
    # Camera raw files and slide scans pass for TIFF, and would give a thumbnail.
    {"3fr", "arw", "cr2", "cr3", "crw", "dcr", "dng", "erf", "fff", "iiq", "kdc", "mef", "mos", "mrw"}
    | {"nef", "nrw", "orf", "pef", "raf", "rw2", "rwl", "sr2", "srf", "srw", "x3f", "svs", "ndpi", "scn"}
    | {"jxl", "jxr", "jp2", "j2k", "jpf", "jpx", "nii", "fits", "psd", "psb", "xcf"}
    | {"svg", "eps", "exr", "hdr", "pfm", "pam", "tga", "pcx", "dds", "qoi"}
)
_ANY_SIGNATURE = re.compile(
    b"|".join(b"(?P<%b>%b)" % (name.encode(), each.signature) for name, each in FORMATS.items()), re.DOTALL
)


def sniff(data: bytes) -> str | None:
    if data[_DICOM_MARK] == b"DICM":  # Its preamble often passes for a TIFF.
        return "dicom"
    match = _ANY_SIGNATURE.match(data, 0, _SIGNATURE_BYTES)
    return match.lastgroup if match else None
