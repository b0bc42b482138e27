"""Checks an image file, and makes the bytes of its record: what a viewer shows, or its own values."""

import base64
import functools
import hashlib
import json
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from importlib import import_module

import numpy as np

from imagerecords import limits
from imagerecords.images import colour, depth, encoding, formats, metadata, resizing
from imagerecords.images.geometry import Geometry
from imagerecords.images.measures import LEAST_SIDE, grey_thumbnail
from imagerecords.images.types import COLOUR_BANDS, DecodedImage, Note, Pixels, StoredImage, has_alpha, noted
from imagerecords.options.image import ImageOptions
from imagerecords.reasons import Reason, Rejection
from imagerecords.sources.base import Entry
from imagerecords.wording import count

PATIENT_TAGS = ("PatientID", "StudyInstanceUID")
_Read = Callable[[bytes, ImageOptions], DecodedImage | StoredImage]
_MOST_CHANNELS = 4


@dataclass(frozen=True)
class FileDecoder:
    """Turns a source's files, in any format, into stored images."""

    kept_tags: tuple[str, ...] = ()
    group_tags: tuple[str, ...] = PATIENT_TAGS
    """DICOM tags to group by, best first. An image's `tags` hold the kept ones, then hashes of these."""
    kind: tuple[int, str] | None = None
    """The bands and the type that kept values must have, where a model has fixed those."""
    kept_range: tuple[float, ...] | None = None
    """Black and white of kept values, once the whole set has been inspected."""

    def unwrap(self, entry: Entry, data: bytes) -> bytes:
        """Returns the image in a file, which is the whole file unless that is an annotation of LabelMe's."""
        if not (_is_labelme(entry) and data.lstrip(b"\xef\xbb\xbf \r\n").startswith(b"{")):
            return data
        try:
            return base64.b64decode(json.loads(data.decode("utf-8-sig", "replace"))["imageData"])
        except (ValueError, KeyError, TypeError, RecursionError):
            raise Rejection(Reason.DAMAGED, "its imageData is no image in Base64") from None

    def prepare(self, entry: Entry, data: bytes, options: ImageOptions) -> StoredImage:
        image = prepare(data, options, self.kept_tags + self.group_tags)
        if self.kind and self.kind != (own := (image.channels, str(image.dtype))):
            raise Rejection(Reason.OTHER_KIND, other_kind(own, self.kind, "the model takes"))
        if image.tags is not None:
            image = image._replace(tags=self._hash_groups(image.tags))
        return image._replace(is_verbatim=False) if _is_labelme(entry) else image

    def read_tags(self, data: bytes) -> tuple[str, ...]:
        """Returns the `tags` of a DICOM file."""
        from imagerecords.images.decoders import dicom

        return self._hash_groups(dicom.tags(data, self.kept_tags + self.group_tags))

    def _hash_groups(self, texts: Sequence[str]) -> tuple[str, ...]:
        kept = len(self.kept_tags)
        return (*texts[:kept], *(text and hash_group(text) for text in texts[kept:]))

    def stored_values(self, options: ImageOptions) -> tuple[int, str, list[float] | None, bool]:
        """Returns the records' channels, type, values of black and white, and whether they have alpha."""
        return options.channels, options.dtype, [0, options.white], options.channels == 4


def other_kind(own: tuple[int, str], wanted: tuple[int, str], whose: str) -> str:
    return f"it has {count(own[0], 'band')} of {own[1]}, and {whose} {wanted[0]} of {wanted[1]}"


def _is_labelme(entry: Entry) -> bool:
    return entry.path[-5:].lower() == ".json"


def hash_group(name: str) -> str:
    return hashlib.sha256(name.encode()).hexdigest()[:32]


def prepare(data: bytes, options: ImageOptions, tags: Sequence[str] = ()) -> StoredImage:
    """Returns what a record holds of a file. It raises a Rejection if the file is unfit."""
    if not data:
        raise Rejection(Reason.EMPTY_FILE, "the file is empty")
    if (format := formats.sniff(data)) is None:
        raise Rejection(Reason.UNKNOWN_CONTENT, _describe_content(data))
    try:
        image = decoder(format)(data, options)
        if isinstance(image, DecodedImage):
            stored = store(image, options)
            return stored._replace(tags=tuple(image.read_tags(tags))) if image.read_tags else stored
        if options.keep_metadata or (bare := metadata.strip(image.data)) is image.data:
            return image
        return image._replace(data=bare, notes=(*image.notes, Note.METADATA_CUT))
    except MemoryError:
        raise Rejection(Reason.TOO_LARGE, "there is not enough memory to decode it") from None


def _describe_content(data: bytes) -> str:
    if data.startswith(b"version https://git-lfs"):
        return "a Git LFS pointer, not the image; fetch it with git lfs pull"
    if data[: formats.SNIFF_BYTES].lstrip().lower().startswith((b"<!doctype html", b"<html")):
        return "a web page, not an image; download it again"
    return f"named like an image, but starts with {data[:24]!r}"


@functools.cache
def decoder(format: str) -> _Read:
    read: _Read = import_module(f"{__package__}.decoders.{formats.FORMATS[format].decoder}").read
    return read


def store(image: DecodedImage, options: ImageOptions) -> StoredImage:
    """Stores decoded pixels: as their own values if the options keep those, and else rendered."""
    if options.frame not in (None, 1):
        notes = (Note.FRAME_CHOSEN if note is Note.FIRST_FRAME else note for note in image.notes)
        image = image._replace(notes=tuple(notes))
    if options.takes_values or image.bands:
        image = _choose_bands(image, options)
        if options.keeps_values:
            return _store_values(image, options)
        image = _scale_for_viewing(image, options)
    return render(image._replace(notes=(Note.TRANSCODED, *image.notes)), options)


def _choose_bands(image: DecodedImage, options: ImageOptions) -> DecodedImage:
    names = image.bands or COLOUR_BANDS[image.pixels.shape[2]]
    if not options.bands:
        return image._replace(bands=names)
    if max(options.bands) > len(names):
        detail = f"it has {count(len(names), 'band')}, and --bands names band {max(options.bands)}"
        raise Rejection(Reason.OTHER_KIND, detail)
    places = [number - 1 for number in options.bands]
    chosen = tuple(names[at] for at in places)
    return image._replace(pixels=image.pixels[..., places], bands=chosen, profile=None)


def _scale_for_viewing(image: DecodedImage, options: ImageOptions) -> DecodedImage:
    """Scales to the range of uint8 or uint16. A band is alpha only if the file says so."""
    values, bands = image.pixels, len(image.bands)
    if bands > _MOST_CHANNELS:
        detail = (
            f"it has {bands} bands, and an image has at most 4; give --values stored, or --bands, or for a "
            "volume --frame"
        )
        raise Rejection(Reason.UNSUPPORTED_PIXELS, detail)
    ends_in_alpha = bands in (2, 4) and image.bands[-1] == "alpha"
    used = 3 if bands >= 3 else 1
    colour = depth.without_missing(values[..., :used], image.missing)
    if window := options.fixed_window or image.window:
        pixels, scale = depth.between(colour, *window), image.scale
    else:
        pixels, scale = depth.normalise(colour, depth.bits_of(colour), options)
    pixels = ~pixels if image.low_is_white else pixels
    if image.padding is not None:
        pixels[image.padding] = 0
    if ends_in_alpha:
        alpha = depth.from_type(values[..., -1:], depth.bits_of(values))
        pixels = np.concatenate([pixels, depth.to_dtype(alpha, pixels.dtype.name)], axis=2)
    notes = noted(Note.WINDOWED, bool(window)) + noted(Note.BAND_DROPPED, pixels.shape[2] < bands)
    return image._replace(pixels=pixels, bands=(), notes=image.notes + notes, scale=scale)


def render(image: DecodedImage, options: ImageOptions) -> StoredImage:
    """Resizes the pixels, brings them to sRGB, makes them upright, flattens, pads and encodes them."""
    geometry = Geometry.plan(image.size, image.orientation, options, image.aspect)
    source, notes = image.pixels, list(image.notes)
    if image.scale and image.scale.levels != (0, 65535) and Note.WINDOWED not in notes:
        notes.append(Note.VALUES_STRETCHED)
    if source.dtype != np.uint8 and options.dtype == "uint8":
        source = depth.to_uint8(source)
        notes += noted(Note.DEPTH_SCALED, Note.VALUES_STRETCHED not in notes)
    source = colour.without_idle_alpha(source)
    notes += noted(Note.ALPHA_IN_DOUBT, colour.alpha_is_in_doubt(source))

    # Resizing comes first, so that the other steps have fewer pixels to work on.
    pixels = resizing.resample(source, geometry, options.filter, image.reduction)
    wide = colour.wide_profile(image.profile, pixels.shape[2])
    if wide and (converted := colour.rgb_to_srgb(pixels, wide)) is not None:
        pixels = converted
        notes.append(Note.PROFILE_CONVERTED)
    pixels = geometry.upright(pixels)
    notes += noted(Note.TURNED_UPRIGHT, image.orientation != 1)

    # The thumbnail is taken before any padding, which would make images look alike.
    if min(pixels.shape[:2]) >= min(LEAST_SIDE, *source.shape[:2]):
        thumbnail = grey_thumbnail(pixels)
    elif image.orientation != 1:  # Resizing has hidden detail, so the source serves.
        thumbnail = grey_thumbnail(geometry.upright(source))
    else:
        thumbnail = grey_thumbnail(source, (image.size[0] / image.reduction, image.size[1] / image.reduction))

    notes += noted(Note.ALPHA_FLATTENED, has_alpha(pixels) and options.channels != 4)
    pixels = _fit_channels_and_canvas(pixels, geometry, options)
    format = encoding.stored_format(image.lossy, pixels, options)
    data, channels = encoding.encode(pixels, format, options)
    levels, (lowest, highest) = image.scale or (None, (None, None))
    return StoredImage(
        data,
        format,
        *geometry.canvas,
        channels,
        image.format,
        *geometry.source,
        (*notes, *noted(Note.RESIZED, geometry.changes_size)),
        options.dtype if format == "raw" else None,
        thumbnail,
        orientation=image.orientation,
        lowest=lowest,
        highest=highest,
        scale=levels,
        aspect=None if image.aspect == 1 else image.aspect,
    )


def _fit_channels_and_canvas(pixels: Pixels, geometry: Geometry, options: ImageOptions) -> Pixels:
    if options.channels == 4:
        pixels = colour.to_rgba(pixels)
    elif has_alpha(pixels):
        pixels = colour.flatten(pixels, options.fill)
    if pixels.shape[:2] != geometry.canvas:
        pixels = colour.expand_for(pixels, options.fill)
        pixels = geometry.pad(pixels, colour.as_pixel(options.fill, pixels))
    return colour.to_grey(pixels) if options.channels == 1 else pixels


def _store_values(image: DecodedImage, options: ImageOptions) -> StoredImage:
    """Keeps the values. They are only turned upright, and resized if that is asked for."""
    values = _cast_exactly(image.pixels, options.dtype)
    geometry = Geometry.plan(image.size, image.orientation, options)
    bands, dtype = len(image.bands), values.dtype.name
    limits.check_stored(*geometry.canvas, bands, values.itemsize)
    if options.encoding == "png" and (dtype not in ("uint8", "uint16") or bands not in (1, 3, 4)):
        detail = f"TensorFlow reads no PNG with {count(bands, 'band')} of {dtype}; give --encoding raw"
        raise Rejection(Reason.UNSUPPORTED_PIXELS, detail)
    measured = depth.without_missing(values, image.missing)
    found = depth.extremes(measured if image.padding is None else measured[~image.padding])
    lowest, highest = found or (None, None)
    thumbnail = grey_thumbnail(geometry.upright(depth.viewable(measured, options.fixed_window, alpha=False)))
    if geometry.resamples and options.filter == "nearest":
        values = geometry.nearest(values)
    elif geometry.resamples:
        values = depth.rounded_to(resizing.resample_bands(values, geometry, options.filter), dtype)
    values = geometry.upright(values)
    if values.shape[:2] != geometry.canvas:
        values = geometry.pad(values, np.zeros(bands, dtype))
    values = values.astype(values.dtype.newbyteorder("<"), copy=False).ravel().reshape(values.shape)
    notes = noted(Note.TURNED_UPRIGHT, image.orientation != 1) + noted(Note.RESIZED, geometry.changes_size)
    return StoredImage(
        encoding.png(values) if options.encoding == "png" else values.tobytes(),
        options.encoding,
        *geometry.canvas,
        bands,
        image.format,
        *geometry.source,
        image.notes + notes + noted(Note.LOW_IS_WHITE, image.low_is_white),
        dtype,
        thumbnail,
        orientation=image.orientation,
        bands=image.bands,
        lowest=lowest,
        highest=highest,
    )


def _cast_exactly(values: Pixels, dtype: str) -> Pixels:
    """Casts to `--dtype`, and rejects an image whose values would change. The default keeps the type."""
    if dtype in ("uint8", values.dtype.name):
        return values
    with np.errstate(all="ignore"):
        cast = values.astype(dtype)
    if not np.array_equal(cast, values, equal_nan=True):
        detail = f"{dtype} cannot hold its {values.dtype.name} values; give --dtype float64"
        raise Rejection(Reason.OTHER_KIND, detail)
    return cast
