"""Proves a file whole, and makes of it bytes that TensorFlow decodes to what a viewer shows."""

import base64
import functools
import hashlib
import json
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from importlib import import_module

import numpy as np

from imagerecords.images import colour, depth, encoding, formats, metadata, resizing, values
from imagerecords.images.geometry import Geometry
from imagerecords.images.measures import LEAST_SIDE, grey_thumbnail
from imagerecords.images.types import DecodedImage, GreyThumbnail, Note, Pixels, StoredImage, has_alpha, noted
from imagerecords.options.image import ImageOptions
from imagerecords.reasons import Reason, Rejection
from imagerecords.sources.base import Entry
from imagerecords.wording import count

PATIENT_TAGS = ("PatientID", "StudyInstanceUID")
_Read = Callable[[bytes, ImageOptions], DecodedImage | StoredImage]


@dataclass(frozen=True)
class FileDecoder:
    """Makes images of a source's entries, which are files in any of the formats."""

    kept_tags: tuple[str, ...] = ()
    group_tags: tuple[str, ...] = PATIENT_TAGS
    """DICOM tags to group by, best first. An image's `tags` hold the kept ones, then hashes of these."""
    kind: tuple[int, str] | None = None
    """The bands and the type that kept values must have, where a model has fixed those."""
    kept_range: tuple[float, ...] | None = None
    """Black and white of kept values, once the whole set has been inspected."""

    def unwrap(self, entry: Entry, data: bytes) -> bytes:
        """Returns the image in a file, which is the whole file unless that is an annotation of LabelMe's."""
        return (
            _embedded(data) if _is_wrapped(entry) and data.lstrip(b"\xef\xbb\xbf \r\n")[:1] == b"{" else data
        )

    def prepare(self, entry: Entry, data: bytes, options: ImageOptions) -> StoredImage:
        image = prepare(data, options, self.kept_tags + self.group_tags)
        if self.kind not in (None, (image.channels, image.dtype)):
            raise Rejection(
                Reason.OTHER_KIND,
                other_kind((image.channels, str(image.dtype)), self.kind, "the model takes"),
            )
        if image.tags is not None:
            image = image._replace(tags=self._hash_groups(image.tags))
        return image._replace(is_verbatim=False) if _is_wrapped(entry) else image

    def read_tags(self, data: bytes) -> tuple[str, ...]:
        """Returns the `tags` of a DICOM file."""
        from imagerecords.images.decoders import dicom

        return self._hash_groups(dicom.tags(data, self.kept_tags + self.group_tags))

    def _hash_groups(self, texts: Sequence[str]) -> tuple[str, ...]:
        kept = len(self.kept_tags)
        return (*texts[:kept], *(text and hashed_group(text) for text in texts[kept:]))

    def stored_values(self, options: ImageOptions) -> tuple[int, str, list[float] | None, bool]:
        """Returns the records' channels, type, values of black and white, and whether they have alpha."""
        return options.channels, options.dtype, [0, options.white], options.channels == 4


def other_kind(own: tuple[int, str], wanted: tuple[int, str], whose: str) -> str:
    return f"it has {count(own[0], 'band')} of {own[1]}, and {whose} {wanted[0]} of {wanted[1]}"


def _is_wrapped(entry: Entry) -> bool:
    return entry.path[-5:].lower() == ".json"


def _embedded(data: bytes) -> bytes:
    try:
        return base64.b64decode(json.loads(data.decode("utf-8-sig", "replace"))["imageData"])
    except (ValueError, KeyError, TypeError, RecursionError):
        raise Rejection(Reason.DAMAGED, "its imageData is no image in Base64") from None


def prepare(data: bytes, options: ImageOptions, tags: Sequence[str] = ()) -> StoredImage:
    """Returns what a record holds of a file. It raises a Rejection if the file is unfit."""
    if not data:
        raise Rejection(Reason.EMPTY_FILE, "the file is empty")
    format = formats.sniff(data)
    if format is None:
        raise Rejection(Reason.UNKNOWN_CONTENT, _what_it_is(data))
    try:
        image = decoder(format)(data, options)
        if isinstance(image, StoredImage):
            return image if options.keep_metadata else _without_metadata(image)
        stored = finish(image, options)
        return stored._replace(tags=tuple(image.read_tags(tags))) if image.read_tags else stored
    except MemoryError:
        raise Rejection(Reason.TOO_LARGE, "there is not enough memory to decode it") from None


def _without_metadata(image: StoredImage) -> StoredImage:
    data = metadata.strip(image.data)
    return image if data is image.data else image._replace(data=data, notes=(*image.notes, Note.METADATA_CUT))


def finish(image: DecodedImage, options: ImageOptions) -> StoredImage:
    if options.frame not in (None, 1):
        notes = (Note.FRAME_CHOSEN if note is Note.FIRST_FRAME else note for note in image.notes)
        image = image._replace(notes=tuple(notes))
    if options.takes_values or image.bands:
        image = values.with_chosen_bands(image, options)
        if options.keeps_values:
            return values.as_stored(image, options)
        image = values.as_picture(image, options)
    return render(image, options, Note.TRANSCODED)


@functools.cache
def decoder(format: str) -> _Read:
    read: _Read = import_module(f"{__package__}.decoders.{formats.FORMATS[format].decoder}").read
    return read


def render(image: DecodedImage, options: ImageOptions, *first_notes: Note) -> StoredImage:
    """Resizes the pixels, brings them to sRGB, makes them upright, flattens, pads and encodes them."""
    geometry = Geometry.plan((image.height, image.width), image.orientation, options, image.aspect)
    image = _simplified(image, options)
    notes = [*first_notes, *image.notes, *noted(Note.ALPHA_IN_DOUBT, colour.alpha_is_in_doubt(image.pixels))]
    # Resizing comes first, so that the other steps have fewer pixels to work on.
    pixels = resizing.resample(image.pixels, geometry, options.filter, image.reduction)
    hides_detail = min(pixels.shape[:2]) < min(LEAST_SIDE, *image.pixels.shape[:2])
    pixels = geometry.upright(_in_srgb(pixels, image.profile, notes))
    notes += noted(Note.TURNED_UPRIGHT, image.orientation != 1)
    # The thumbnail is taken before any padding, which would make images look alike.
    thumbnail = _thumbnail_of_source(image, geometry) if hides_detail else grey_thumbnail(pixels)
    pixels = _in_channels_and_canvas(pixels, geometry, options, notes)
    notes += noted(Note.RESIZED, geometry.changes_size)
    format = encoding.stored_format(image.lossy, pixels, options)
    data, stored_channels = encoding.encode(pixels, format, options)
    height, width = geometry.canvas
    dtype = options.dtype if format == "raw" else None
    levels, (lowest, highest) = image.scale or (None, (None, None))
    return StoredImage(
        data,
        format,
        height,
        width,
        stored_channels,
        image.format,
        *geometry.source,
        tuple(notes),
        dtype,
        thumbnail,
        orientation=image.orientation,
        lowest=lowest,
        highest=highest,
        scale=levels,
        aspect=None if image.aspect == 1 else image.aspect,
    )


def _thumbnail_of_source(image: DecodedImage, geometry: Geometry) -> GreyThumbnail:
    if image.orientation != 1:
        return grey_thumbnail(geometry.upright(image.pixels))
    return grey_thumbnail(image.pixels, (image.height / image.reduction, image.width / image.reduction))


def _simplified(image: DecodedImage, options: ImageOptions) -> DecodedImage:
    """Drops the depth that will not be stored, and an alpha channel that hides nothing."""
    if image.scale and image.scale.levels != (0, 65535) and Note.WINDOWED not in image.notes:
        image = image._replace(notes=(*image.notes, Note.VALUES_STRETCHED))
    if image.pixels.dtype != np.uint8 and options.dtype == "uint8":
        notes = image.notes + noted(Note.DEPTH_SCALED, Note.VALUES_STRETCHED not in image.notes)
        image = image._replace(pixels=depth.to_uint8(image.pixels), notes=notes)
    if has_alpha(image.pixels) and colour.is_opaque(image.pixels):
        image = image._replace(pixels=image.pixels[..., :-1])
    return image


def _in_srgb(pixels: Pixels, profile: bytes | None, notes: list[Note]) -> Pixels:
    if profile is None or pixels.shape[2] < 3 or not colour.differs_from_srgb(profile):
        return pixels
    converted = colour.rgb_to_srgb(pixels, profile)
    if converted is None:
        return pixels
    notes.append(Note.PROFILE_CONVERTED)
    return converted


def _in_channels_and_canvas(
    pixels: Pixels, geometry: Geometry, options: ImageOptions, notes: list[Note]
) -> Pixels:
    if options.channels == 4:
        pixels = colour.to_rgba(pixels)
    elif has_alpha(pixels):
        pixels = colour.flatten(pixels, options.fill)
        notes.append(Note.ALPHA_FLATTENED)
    if pixels.shape[:2] != geometry.canvas:
        pixels = colour.able_to_show(pixels, options.fill)
        pixels = geometry.pad(pixels, colour.as_pixel(options.fill, pixels))
    return colour.to_grey(pixels) if options.channels == 1 else pixels


def _what_it_is(data: bytes) -> str:
    if data.startswith(b"version https://git-lfs"):
        return "a Git LFS pointer, not the image; fetch it with git lfs pull"
    if data[: formats.SNIFF_BYTES].lstrip().lower().startswith((b"<!doctype html", b"<html")):
        return "a web page, not an image; download it again"
    return f"named like an image, but starts with {data[:24]!r}"


def hashed_group(name: str) -> str:
    return hashlib.sha256(name.encode()).hexdigest()[:32]
