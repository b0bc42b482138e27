"""Finds a pushed model, reads what it says of itself, and prepares images for it, without TensorFlow."""

import json
from collections.abc import Mapping
from dataclasses import asdict, dataclass, replace
from functools import cached_property
from typing import Any

import msgspec

from imagerecords.dataset.example import bare_record
from imagerecords.dataset.manifest import EARLY_DEFAULTS, DatasetInfo, ImageInfo
from imagerecords.errors import DataError, UsageError
from imagerecords.images.prepare import FileDecoder
from imagerecords.options.declaration import build_part, to_mapping
from imagerecords.options.image import ImageOptions
from imagerecords.options.labels import CLASSIFICATION
from imagerecords.reasons import Rejection
from imagerecords.sources.base import Entry
from imagerecords.storage import Location, PathLike

__all__ = ["ImagePreparer"]

# TensorFlow keeps this folder of a SavedModel for users' own files.
OPTIONS_FILE = "assets.extra/imagerecords.json"
SAVED_MODEL = "saved_model.pb"


@dataclass(frozen=True)
class Resize:
    """One step on an image's way to the model's size, in the words of `convert`'s options."""

    size: tuple[int, int]
    resize: str
    filter: str
    background: tuple[int, ...]


@dataclass(frozen=True)
class ModelFacts:
    """The content of a pushed model's OPTIONS_FILE."""

    class_names: list[str]
    options: dict[str, Any]
    """The image options of its training set."""
    task: str = CLASSIFICATION
    kind: tuple[int, str] | None = None
    """The bands and the type of its values, if it was trained on those as they were stored."""
    to_input: Resize | None = None
    """How a stored image gets the size of the model's input. Models without `from_pixels` do not say."""

    @classmethod
    def of(
        cls,
        class_names: list[str],
        options: ImageOptions,
        task: str,
        image: ImageInfo,
        to_input: Resize | None,
    ) -> "ModelFacts":
        kind = (image.channels, image.dtype) if options.keeps_values else None
        return cls(class_names, to_mapping(options, with_defaults=True), task, kind, to_input)

    @cached_property
    def image(self) -> ImageOptions:
        """The options that turn any image file into the JPEG or PNG that the model takes."""
        options = image_options(EARLY_DEFAULTS | self.options)  # An early release left its defaults out.
        if options.encoding == "raw" and not options.takes_values:
            options = replace(options, encoding="png", dtype="uint8")
        return replace(options, inspect="decode")

    def write(self, model: Location) -> None:
        (model / OPTIONS_FILE).parent.make_folder()
        (model / OPTIONS_FILE).write_bytes(json.dumps(asdict(self), indent=2).encode() + b"\n")

    def takes_records_of(self, dataset: DatasetInfo) -> bool:
        """Tells whether a dataset's stored images mean what those of the model's training set did."""
        own, theirs = self.image, image_options(dataset.options)
        if own.deep_window and theirs.deep_window not in (None, own.deep_window):
            return False
        if not (own.takes_values or theirs.takes_values):
            return True
        # Kept values are the same under any window.
        window = [] if own.keeps_values else ["fixed_window"]
        names = ["values", "bands", "encoding", "dtype", "channels", *window]
        is_alike = all(getattr(own, name) == getattr(theirs, name) for name in names)
        return is_alike and self.kind in (None, (dataset.image.channels, dataset.image.dtype))


class ImagePreparer:
    """Turns any image file into the JPEG or PNG that a model's training set would hold for it.

    Where the set was converted with `--values stored`, `--window` or `--bands`, it gives a small record in
    their place, so that the model does not take those steps again.

    Args:
        model: The folder of one pushed version. Only its `assets.extra/imagerecords.json` is read.

    Raises:
        UsageError: The folder holds no model that imagerecords exported.
        DataError: That file is damaged.
    """

    def __init__(self, model: PathLike) -> None:
        facts = read_facts(Location.of(model))
        self.class_names, self._options = facts.class_names, facts.image
        self._decoder = FileDecoder(kind=facts.kind)

    def __call__(self, data: bytes) -> bytes:
        """Returns the image as it would be stored, or raises a DataError if a conversion would reject it."""
        try:
            image = self._decoder.prepare(Entry(""), data, self._options)
        except Rejection as rejection:
            raise DataError(f"This image cannot be used: {rejection.detail}.") from None
        if self._options.takes_values:
            return bare_record(image.data, image.height, image.width)
        return bytes(image.data)


def newest_version(folder: Location) -> Location | None:
    """Returns the highest numbered folder that holds a whole model."""
    numbered = (each for each in folder.children() if each.name.isdecimal())
    newest_first = sorted(numbered, key=lambda each: -int(each.name))
    return next((each for each in newest_first if (each / SAVED_MODEL).exists()), None)


def find_version(given: Location) -> Location:
    """Returns the model that a user means: this one, or the newest in this folder."""
    if (given / SAVED_MODEL).exists():
        return given
    if version := newest_version(given):
        return version
    raise UsageError(f"There is no model in {given}. Give the folder of --push-to, or a numbered one in it.")


def read_facts(model: Location) -> ModelFacts:
    file = model / OPTIONS_FILE
    if not file.exists():
        raise UsageError(f"There is no {file}. Give the numbered folder of one pushed model.")
    content = file.read_bytes()
    try:
        facts = msgspec.convert(json.loads(content), ModelFacts)
        _ = facts.image  # It raises if an option is wrong.
    except (msgspec.ValidationError, ValueError, RecursionError) as problem:
        cause = str(problem).rstrip(".")
        raise DataError(f"{file} is damaged ({cause}). Restore it, or push the model again.") from None
    return facts


def image_options(options: Mapping[str, Any]) -> ImageOptions:
    """Returns the part of a manifest's options that shapes an image."""
    return build_part(ImageOptions, options)
