"""DICOM, through pydicom. Only the tags that describe the pixels are read, and those that are asked for."""

import difflib
import functools
import io
import zlib
from collections.abc import Sequence
from typing import Any

import imagecodecs
import numpy as np

from imagerecords import extras
from imagerecords.images import depth
from imagerecords.images.decoders.base import check_size, codec, frame_index
from imagerecords.images.types import COLOUR_BANDS, DecodedImage, Note, Pixels, Scale, noted
from imagerecords.options.image import ImageOptions
from imagerecords.reasons import Reason, Rejection

extras.require("dicom")

import pydicom  # noqa: E402
from pydicom import pixels, uid  # noqa: E402

_PLUGIN = "imagecodecs"
# pydicom's own choices for these are further packages, and one is under the GPL.
_CODECS = {
    **dict.fromkeys((uid.JPEGExtended12Bit, uid.JPEGLossless, uid.JPEGLosslessSV1), "jpeg8"),
    **dict.fromkeys(uid.JPEGLSTransferSyntaxes, "jpegls"),
    **dict.fromkeys(
        (uid.JPEG2000Lossless, uid.JPEG2000, uid.HTJ2KLossless, uid.HTJ2KLosslessRPCL, uid.HTJ2K), "jpeg2k"
    ),
}
_PIXEL_TAGS = ("PixelData", "FloatPixelData", "DoubleFloatPixelData")
_NO_PIXELS = "it holds no image, as a report or a plan does, or is cut short; leave it out with --exclude"
# These have to state a rescale, which seldom changes anything.
_RADIOGRAPHS = ("CR", "DX", "IO", "MG", "PX", "RF", "XA")
_LEAST_ASPECT, _MOST_ASPECT = 1.02, 16


def read(data: bytes, options: ImageOptions, *, as_stored: bool = False) -> DecodedImage:
    _register_codecs()
    with codec("dicom"):
        file = pydicom.dcmread(io.BytesIO(data), force=True)
        if not any(name in file for name in _PIXEL_TAGS):
            raise Rejection(Reason.UNSUPPORTED_PIXELS, _NO_PIXELS)
        frames = int(file.get("NumberOfFrames") or 1)
        frame = frame_index(frames, options)
        aspect = 1 if options.keeps_values else _aspect(file, frame)
        check_size(int(file.get("Rows") or 0), int(file.get("Columns") or 0), 1, options, aspect)
        syntax = file.file_meta.get("TransferSyntaxUID") or _syntax_of(*file.original_encoding)
        file.file_meta.TransferSyntaxUID = syntax
        plugin = _PLUGIN if syntax in _CODECS else "pillow" if syntax == uid.JPEGBaseline8Bit else ""
        values = pixels.pixel_array(file, index=frame, decoding_plugin=plugin)
        image = DecodedImage(values, "dicom", notes=noted(Note.FIRST_FRAME, frames > 1))
        if as_stored:
            return image._replace(pixels=np.atleast_3d(values))
        if file.PhotometricInterpretation == "PALETTE COLOR":
            image = _from_palette(image, file)
        elif values.ndim == 2:
            image = _grey(image, file, frame, options)
        elif values.dtype != np.uint8:
            image = image._replace(window=(0, 2**file.BitsStored - 1))
    values = np.atleast_3d(image.pixels.astype(image.pixels.dtype.newbyteorder("="), copy=False))
    bands, read_tags = COLOUR_BANDS[values.shape[2]], functools.partial(_texts, file)
    return image._replace(pixels=values, bands=bands, aspect=aspect, read_tags=read_tags)


def _syntax_of(is_implicit: bool | None, is_little_endian: bool | None) -> Any:
    if is_implicit:
        return uid.ImplicitVRLittleEndian
    return uid.ExplicitVRLittleEndian if is_little_endian else uid.ExplicitVRBigEndian


def _aspect(file: Any, frame: int) -> float:
    """Returns a pixel's height over its width, or 1 if that is nearly so or makes no sense."""
    stated = (
        file.get("PixelAspectRatio")
        or _group(file, frame, "PixelMeasuresSequence").get("PixelSpacing")
        or file.get("ImagerPixelSpacing")
    )
    try:
        height, width = map(float, stated)
        return height / width if _LEAST_ASPECT < max(height / width, width / height) <= _MOST_ASPECT else 1
    except (TypeError, ValueError, ZeroDivisionError):
        return 1


def _from_palette(image: DecodedImage, file: Any) -> DecodedImage:
    if "RedPaletteColorLookupTableData" not in file:  # It is segmented.
        colours = pixels.apply_color_lut(image.pixels, file)[..., :3]
        return image._replace(pixels=colours, window=(0, np.iinfo(colours.dtype).max))
    descriptor, is_signed = file.RedPaletteColorLookupTableDescriptor, image.pixels.dtype.kind == "i"
    tables = [
        _LookupTable(file, descriptor, file.get(f"{name}PaletteColorLookupTableData"), is_signed)
        for name in ("Red", "Green", "Blue")
    ]
    colours = np.dstack([table.look_up(image.pixels) for table in tables])
    return image._replace(pixels=colours, window=(0, max(table.white for table in tables)))


def _grey(image: DecodedImage, file: Any, frame: int, options: ImageOptions) -> DecodedImage:
    """Gives the values in their true unit, such as Hounsfield's, and the window that shows them."""
    scaling, is_deep = _group(file, frame, "PixelValueTransformationSequence"), image.pixels.itemsize > 1
    values, possible = _in_true_units(image.pixels, file, scaling)
    padding = _padding(image.pixels, file)
    is_inverse = (
        file.PhotometricInterpretation == "MONOCHROME1" or file.get("PresentationLUTShape") == "INVERSE"
    )
    image = image._replace(pixels=values, padding=padding, low_is_white=is_inverse)
    if options.keeps_values or options.fixed_window:
        return image
    # Only Hounsfield's units mean the same in every file.
    is_absolute = is_deep and (file.get("Modality") == "CT" or scaling.get("RescaleType") == "HU")
    found = depth.extremes(values if padding is None else values[~padding]) or (0, 0)
    view = _group(file, frame, "FrameVOILUTSequence")
    centre, span = _first(view, "WindowCenter"), _first(view, "WindowWidth")
    curve: tuple[float, ...] = ()
    if is_absolute and options.deep_window:
        window = options.deep_window
    elif centre is not None and span and span > 0:
        function = view.get("VOILUTFunction", "LINEAR")
        # The standard's plain window counts whole values, so it ends one short.
        window = centre - span / 2, centre + span / 2 - (function != "LINEAR_EXACT" and span > 1)
        if function == "SIGMOID":
            values, window, curve = np.tanh(2 * (values - centre) / span), (-1, 1), (*window, 0)
    elif view.get("VOILUTSequence"):
        item = view.VOILUTSequence[0]
        table = _LookupTable(file, item.LUTDescriptor, item.LUTData, min(possible) < 0)
        values, window = table.look_up(values), (0, table.white)
        curve = table.first, table.first + len(table.entries) - 1, zlib.crc32(table.entries.tobytes())
    else:
        window = (found[0], found[1]) if is_deep else possible
    is_blank = found[0] == found[1] == window[0]  # That fits any scale.
    scale = Scale(curve or window, found) if is_absolute and not is_blank else None
    return image._replace(pixels=values, window=window, scale=scale)


def _in_true_units(values: Pixels, file: Any, scaling: Any) -> tuple[Pixels, tuple[float, float]]:
    """Applies the modality's table or rescale. It also returns the range that the result may have."""
    is_signed = values.dtype.kind != "u"
    if scaling.get("ModalityLUTSequence"):
        item = scaling.ModalityLUTSequence[0]
        table = _LookupTable(file, item.LUTDescriptor, item.LUTData, is_signed)
        return table.look_up(values), (float(table.entries.min()), float(table.entries.max()))
    slope, intercept = _first(scaling, "RescaleSlope") or 1, _first(scaling, "RescaleIntercept") or 0
    levels = 2 ** int(file.get("BitsStored") or 8)
    least = -levels // 2 if is_signed else 0
    low, high = sorted(end * slope + intercept for end in (least, least + levels - 1))
    # A set has one type, though only some of its scanners need an intercept.
    may_rescale = (
        "RescaleIntercept" in scaling and values.itemsize > 1 and file.get("Modality") not in _RADIOGRAPHS
    )
    if may_rescale or (slope, intercept) != (1, 0):
        values = (values * np.float64(slope) + intercept).astype(np.float32)
    return values, (low, high)


def _padding(values: Pixels, file: Any) -> Pixels | None:
    stated = [file.get(name) for name in ("PixelPaddingValue", "PixelPaddingRangeLimit")]
    ends = [_signed(each, values.dtype.kind == "i") for each in stated if isinstance(each, int)]
    return (values >= min(ends)) & (values <= max(ends)) if ends else None


def _signed(word: int, is_signed: bool) -> int:
    """Gives its sign to a value of 16 bits, whose type a file need not state."""
    return word - (1 << 16) if is_signed and word >= 1 << 15 else word


class _LookupTable:
    """A lookup table. pydicom's own lookup keeps the index in the type of the entries, where it overflows."""

    def __init__(self, file: Any, descriptor: Sequence[int], data: Any, is_signed: bool) -> None:
        length, self.first = descriptor[0] % (1 << 16) or 1 << 16, _signed(descriptor[1], is_signed)
        order = "<" if file.file_meta.TransferSyntaxUID.is_little_endian else ">"
        words = np.frombuffer(data, f"{order}u2") if isinstance(data, bytes) else np.array(data, ndmin=1)
        words = words.astype("<u2")
        entries = (words.view(np.uint8) if len(words) < length else words)[:length]
        stated = 2 ** min(descriptor[2], 8 * entries.itemsize) - 1
        self.white = stated if entries.max() <= stated else np.iinfo(entries.dtype).max
        self.entries = entries.astype(np.uint8 if self.white <= 255 else np.uint16)

    def look_up(self, values: Pixels) -> Pixels:
        places = np.rint(values.astype(np.float64) - self.first).astype(np.intp)
        return np.asarray(self.entries.take(places, mode="clip"))


def _group(file: Any, frame: int, name: str) -> Any:
    """Returns what holds a frame's tags of one kind. Only an enhanced file has groups of them."""
    own = (file.get("PerFrameFunctionalGroupsSequence") or [])[frame : frame + 1]
    for groups in (*own, *(file.get("SharedFunctionalGroupsSequence") or [])):
        if found := groups.get(name):
            return found[0]
    return file


def _first(holder: Any, name: str) -> float | None:
    value = holder.get(name)
    value = value[0] if isinstance(value, pydicom.multival.MultiValue) else value
    return None if value in (None, "") else float(value)


def is_tag(name: str) -> bool:
    return name in pydicom.datadict.keyword_dict


def nearest_tag(name: str) -> str | None:
    by_spelling = {keyword.lower(): keyword for keyword in pydicom.datadict.keyword_dict}
    nearest = difflib.get_close_matches(name.lower(), by_spelling, 1)
    return by_spelling[nearest[0]] if nearest else None


def tags(data: bytes, names: Sequence[str]) -> list[str]:
    """Returns the text of each of these tags, which is empty for one that the file lacks."""
    with codec("dicom"):
        file = pydicom.dcmread(
            io.BytesIO(data), stop_before_pixels=True, force=True, specific_tags=list(names)
        )
    return _texts(file, names)


def _texts(file: Any, names: Sequence[str]) -> list[str]:
    with codec("dicom"):
        values = [file.get(name) for name in names]
        listed = (each if isinstance(each, pydicom.multival.MultiValue) else [each] for each in values)
        return ["\\".join(str(each).strip() for each in items if each is not None) for items in listed]


@functools.cache
def _register_codecs() -> None:
    for syntax in _CODECS:
        pixels.get_decoder(syntax).add_plugin(_PLUGIN, (__name__, decode_frame.__name__))


def is_available(syntax: str) -> bool:
    """pydicom asks this of a plugin's module."""
    return syntax in _CODECS


def decode_frame(source: bytes, runner: Any) -> bytes:
    """Decodes for pydicom, which goes on to mend signs and convert colours."""
    name = _CODECS[runner.transfer_syntax]
    is_colour_jpeg = name == "jpeg8" and runner.samples_per_pixel == 3
    # A JPEG decoder would guess at the colours, which the file states.
    as_stored = {"colorspace": "RGB", "outcolorspace": "RGB"} if is_colour_jpeg else {}
    values = getattr(imagecodecs, f"{name}_decode")(source, **as_stored)
    if values.ndim == 3 and values.shape[2] != runner.samples_per_pixel:
        values = np.moveaxis(values, 0, 2)
    if runner.photometric_interpretation in ("YBR_ICT", "YBR_RCT"):
        runner.set_option("photometric_interpretation", "RGB")
    runner.set_option("planar_configuration", 0)
    runner.set_option("bits_allocated", 8 * values.itemsize)
    return bytes(values.tobytes())
