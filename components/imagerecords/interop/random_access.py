"""A split as a sequence of NumPy images and labels, for PyTorch's DataLoader and for Grain."""

import sys
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any

import numpy as np
import simplejpeg
import xxhash

from imagerecords.dataset.example import Example
from imagerecords.dataset.manifest import DatasetInfo, ImageInfo
from imagerecords.dataset.opening import Dataset
from imagerecords.errors import DataError, UsageError
from imagerecords.images import colour, depth, resizing
from imagerecords.images.geometry import Geometry
from imagerecords.images.prepare import decoder
from imagerecords.images.thumbnails import Raw, raw_values
from imagerecords.images.types import DecodedImage, Pixels
from imagerecords.interop.record_index import RecordReader
from imagerecords.labels.types import LABEL_TYPES
from imagerecords.options.declaration import build
from imagerecords.options.image import ImageOptions
from imagerecords.reasons import Rejection
from imagerecords.storage import PathLike

_TO_CHANNELS = {1: colour.to_grey, 3: colour.to_colour, 4: colour.to_rgba}
_WHOLE_RANGES = {"uint8": [0, 255], "uint16": [0, 65535]}


def records(
    path: PathLike,
    split: str,
    *,
    size: tuple[int, int] | None = None,
    resize: str = "stretch",
    transform: Callable[[Any], Any] | None = None,
) -> Sequence[Any]:
    """Returns a split as a sequence of (image, label) in NumPy, read on demand and without TensorFlow.

    The order, shapes and types are those of `load(path, split, shuffle=False)`, so a split without labels
    gives images alone. Boxes are xmin, ymin, xmax and ymax, in pixels. Each record is checked against its
    checksums. The sequence can be sliced, pickled, and shared by threads and forked processes. Its repr
    depends on the data, and not on where that is.

    Args:
        path: The folder of a finished dataset.
        split: Its name, such as "train" or "eval".
        size: The height and width to resize to. Needed to batch mixed sizes.
        resize: "stretch", "crop", "pad" or "shorter", as in `convert`.
        transform: Is given each image, after any resizing, and returns what takes its place.

    Raises:
        UsageError: An argument is wrong, or the shards are compressed raw ones without a plain copy.
        DataError: The dataset is unfinished or damaged. Reading a damaged record raises it too.
    """
    if transform is not None and not callable(transform):
        raise UsageError(f"transform={transform!r:.200} will not do: give a function that takes an image.")
    if size is None and resize not in (None, "stretch"):
        raise UsageError(f"resize={resize!r} needs a size to resize to. Add one, such as size=(224, 224).")
    options = build(ImageOptions, {"resize": resize, "size": size}, as_keywords=True)
    # With raw as their goal, the decoders never keep a file as it is.
    options = replace(options, encoding="raw", channels=1, max_pixels=sys.maxsize)
    dataset = Dataset.open(path)
    root, info = dataset.root, dataset.info
    name, image = info.split_name(split), info.image
    if options.size and image.dtype.startswith("complex"):
        raise UsageError(f"size= cannot resize the {image.dtype} values in {root}. Leave it out.")
    if options.resize == "pad" and image.value_range is None:
        raise UsageError(
            f"resize='pad' fills with white, and {root} does not say which {image.dtype} value that is. "
            "Give resize='crop', or give write_arrays a value_range=."
        )
    numbers = range(info.splits[name].num_examples)
    return Records(info, name, RecordReader(dataset, name), numbers, options, transform)


@dataclass(frozen=True, eq=False, repr=False)
class Records(Sequence[Any]):
    _dataset: DatasetInfo
    _split: str
    _reader: RecordReader
    _numbers: range
    _options: ImageOptions
    _transform: Callable[[Any], Any] | None

    def __len__(self) -> int:
        return len(self._numbers)

    def __getitem__(self, index: Any) -> Any:
        if isinstance(index, slice):
            return replace(self, _numbers=self._numbers[index])
        try:
            number = self._numbers[index]
        except IndexError:
            raise IndexError(f"There is no record {index} among {len(self):,}.") from None
        except TypeError:
            message = f"Records are picked by a whole number or a slice, not by {index!r:.100}."
            raise TypeError(message) from None
        example = self._reader.read(number)
        image = self._image(example)
        image = image if self._transform is None else self._transform(image)
        if not self._dataset.splits[self._split].labelled:
            return image
        kind, values = LABEL_TYPES[self._dataset.task], partial(self._values, example)
        if not self._options.size:
            return image, kind.decode(values, self._dataset)
        geometry = Geometry.plan((values("height")[0], values("width")[0]), 1, self._options)
        return image, kind.resize(kind.decode(values, self._dataset), geometry)

    def __repr__(self) -> str:
        """Describes the data. Grain keeps this in its checkpoints, and refuses to resume from another."""
        shards = "".join(shard.checksum for shard in self._dataset.splits[self._split].shards)
        return (
            f"<imagerecords.records {self._split!r} {self._numbers}, size={self._options.size}, "
            f"resize={self._options.resize!r}, checksum={xxhash.xxh3_64_hexdigest(shards.encode())}>"
        )

    @cached_property
    def _has_sound_jpegs(self) -> bool:
        """Tells whether any JPEG has been checked by the conversion, and is wanted as it is."""
        image, is_checked = self._dataset.image, self._dataset.options.get("inspect") != "header"
        return is_checked and not (self._options.size or image.holds_values) and image.channels in (1, 3)

    def _values(self, example: Example, role: str) -> list[Any]:
        return example[self._dataset.features[role].key].values

    def _image(self, example: Example) -> Any:
        data, channels = self._values(example, "image")[0], self._dataset.image.channels
        if self._has_sound_jpegs and data.startswith(b"\xff\xd8"):
            with suppress(ValueError, KeyError):  # A rare kind of JPEG needs the whole decoder.
                return simplejpeg.decode_jpeg(data, "GRAY" if channels == 1 else "RGB")
        height, width = self._values(example, "height")[0], self._values(example, "width")[0]
        try:
            return _decode(data, height, width, self._dataset.image, self._options)
        except Rejection as problem:
            name = self._values(example, "filename")[0].decode()
            raise DataError(
                f"Cannot decode {name!r} ({problem.detail}). Convert again, without --inspect header."
            ) from None


def _decode(data: bytes, height: int, width: int, image: ImageInfo, options: ImageOptions) -> Pixels:
    """Returns a record's image as a contiguous and writable array, as PyTorch wants it."""
    geometry = Geometry.plan((height, width), 1, options)
    if image.holds_values:
        values = raw_values(data, Raw((height, width, -1), image.dtype, is_png=image.encoding == "png"))
        pixels = _resample(values, geometry, image, options)
    else:
        decoded = decoder("png" if data.startswith(b"\x89PNG") else "jpeg")(data, options)
        assert isinstance(decoded, DecodedImage)
        pixels = resizing.resample(decoded.pixels, geometry, options.filter, decoded.reduction)
        pixels = _TO_CHANNELS[image.channels](pixels)
    if pixels.shape[:2] != geometry.canvas and image.value_range:
        black, white = image.value_range
        fill = np.full(image.channels, white)
        fill[-1] = black if image.alpha else white
        pixels = geometry.pad(pixels, depth.rounded_to(fill, image.dtype))
    return np.require(pixels, image.dtype, ["C_CONTIGUOUS", "WRITEABLE"])


def _resample(pixels: Pixels, geometry: Geometry, image: ImageInfo, options: ImageOptions) -> Pixels:
    if options.size in (None, geometry.source):
        return pixels
    # The writer's resizer takes the last of two or four channels for alpha.
    is_grey_or_colour = image.alpha or image.channels in (1, 3)
    if is_grey_or_colour and image.value_range and image.value_range == _WHOLE_RANGES.get(image.dtype):
        return resizing.resample(pixels, geometry, options.filter)
    values = pixels.astype(np.float32)
    if not (image.value_range and image.alpha):
        return depth.rounded_to(resizing.resample_bands(values, geometry, options.filter), image.dtype)
    # Colour is weighted by alpha, so that invisible pixels do not bleed into visible ones.
    values -= image.value_range[0]
    values[..., :-1] *= values[..., -1:]
    values = resizing.resample_bands(values, geometry, options.filter)
    np.divide(values[..., :-1], values[..., -1:], out=values[..., :-1], where=values[..., -1:] != 0)
    return depth.rounded_to(values + image.value_range[0], image.dtype)
