"""What the readers of boxes and masks share: each says what it finds, and this accounts for all of it."""

import re
from abc import abstractmethod
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from typing import Any, ClassVar, NamedTuple

import msgspec

from imagerecords import limits
from imagerecords.errors import DataError
from imagerecords.images.geometry import Size
from imagerecords.labels.annotations.files import Broken, Content, File
from imagerecords.labels.annotations.model import IGNORED_CLASS, Annotation, Object
from imagerecords.labels.annotations.pairing import Pairing, split_of_file
from imagerecords.labels.formats.pool import Pool, sample
from imagerecords.labels.label_table import LabelTable
from imagerecords.labels.readers.base import LabelReader
from imagerecords.labels.types import Segmentation
from imagerecords.options import split_names
from imagerecords.options.labels import DETECTION
from imagerecords.reasons import Reason, Verdict
from imagerecords.wording import count, some


@dataclass
class Reading:
    """What one reader has found so far."""

    pool: Pool
    annotations: dict[int, Annotation] = field(default_factory=dict)
    verdicts: dict[int, Verdict] = field(default_factory=dict)
    strays: dict[str, Verdict] = field(default_factory=dict)
    """Annotations that are broken or have no image, by the place at which they stand."""
    used: dict[str, None] = field(default_factory=dict)
    classes: dict[str, None] = field(default_factory=dict)
    """In the order of their ids, where the tool gives ids."""
    splits: dict[str, set[int]] = field(default_factory=dict)
    mask_values: tuple[str, ...] = ()
    not_stored: Counter[str] = field(default_factory=Counter)
    warnings: list[str] = field(default_factory=list)
    _owners: dict[int, tuple[tuple[int, ...], str]] = field(default_factory=dict)
    _encoding_warning: str | None = None

    @property
    def paints_in_order(self) -> bool:
        """Whether the parts of an object stay apart, so that each is painted at its own depth."""
        return isinstance(self.pool.listing.asked, Segmentation)

    def each(self, files: list[File]) -> Iterator[Content]:
        """Yields the content of each file, which then counts as used."""
        for content in self.pool.contents(files):
            self.used[content.file.name] = None
            yield content
            if content.warning and not self._encoding_warning:
                self._encoding_warning = content.warning
                self.warnings.append(content.warning)

    def match_image(self, pairing: Pairing, place: str, name: str) -> int | None:
        """Returns the image that an annotation is for, or notes why there is none. It sought `name`."""
        paths = self.pool.listing.paths
        if len(pairing.images) > 1:
            fitting = some([paths[image] for image in pairing.images], 3)
            self.strays[place] = Verdict(Reason.BAD_ANNOTATION, f"it fits several images: {fitting}")
            return None
        if pairing.images:
            image = pairing.images[0]
            closeness, owner = self._owners.setdefault(image, (pairing.closeness, place))
            if pairing.closeness > closeness:
                self._owners[image] = pairing.closeness, place
                self.annotations.pop(image, None)
                self.verdicts.pop(image, None)
                self._reject_stray(owner, name)
            if pairing.closeness >= closeness:
                return image
        self._reject_stray(place, name)
        return None

    def _reject_stray(self, place: str, name: str) -> None:
        if not self.pool.is_left_out(name):
            self.strays[place] = Verdict(Reason.NO_IMAGE, f"its image {name!r} is not there")

    def add(self, image: int, annotation: Annotation, place: str) -> None:
        if len(annotation.objects) > limits.OBJECTS_IN_AN_IMAGE:
            raise DataError(
                f"{place} has {len(annotation.objects):,} objects, and an image may have "
                f"{limits.OBJECTS_IN_AN_IMAGE:,}. Cut it into tiles."
            )
        if self.annotations.setdefault(image, annotation) != annotation:
            owner = self._owners[image][1]
            which = f"{owner} and {place} disagree" if owner != place else f"those in {place} disagree"
            detail = f"it has several annotations, and {which}"
            if annotation.mask and not annotation.objects:
                detail = f"it has several masks, {owner} and {place}; choose one kind with --masks"
            self.verdicts[image] = Verdict(Reason.CONFLICTING_ROWS, detail)

    def reject(self, image: int, place: str, problem: Broken) -> None:
        self.verdicts[image] = Verdict(Reason.BAD_ANNOTATION, f"in {place}, {problem}")

    def broken(self, place: str, problem: object) -> None:
        self.strays[place] = Verdict(Reason.BAD_ANNOTATION, str(problem))

    def join_split(self, split: str | None, images: Iterable[int]) -> None:
        if split:
            self.splits.setdefault(split, set()).update(images)


@contextmanager
def required(content: Content) -> Iterator[None]:
    """Ends the run at a broken file that many images depend on."""
    try:
        yield
    except Broken as problem:
        raise DataError(
            f"Cannot use {content.file.name}: {problem}. Correct it, or export it again."
        ) from None


class AnnotationReader(LabelReader):
    format: ClassVar[str]
    """Its name in `--label-format`."""
    tool: ClassVar[str]
    lists_every_image: ClassVar[bool] = False
    """Whether an image with no object is listed too, so that one which is not was never annotated."""

    def __init__(self, pool: Pool, claimed: list[File]) -> None:
        self.pool, self.claimed, self.finder = pool, claimed, pool.finder

    @classmethod
    @abstractmethod
    def claim(cls, pool: Pool) -> list[File]:
        """Returns the files that are in its format."""

    def default_task(self) -> str:
        return DETECTION

    def names_its_folders(self) -> bool:
        """Tells whether its files say what the folders of images are, which are then no classes."""
        return False

    def also_labels_images(self) -> bool:
        """Tells whether its files label whole images too, which is a second way to read them."""
        return False

    def embedded_images(self) -> Sequence[File]:
        """Returns those of its files that hold the only copy of their image."""
        return ()

    def origin(self) -> str:
        return (
            f"{self.tool} in {count(len(self.claimed), 'file') if self.claimed[1:] else self.claimed[0].name}"
        )

    @abstractmethod
    def collect(self, reading: Reading) -> None:
        """Reads its files."""

    def read(self, known: LabelTable) -> LabelTable:
        self.collect(reading := Reading(self.pool))
        warnings = reading.warnings
        if len(reading.classes) > limits.CLASSES_OF_OBJECTS:
            raise DataError(
                f"There are {len(reading.classes):,} classes in {self.origin()}, and objects may have "
                f"{limits.CLASSES_OF_OBJECTS:,}. Remove those that are not needed."
            )
        if reading.not_stored:
            shapes = ", ".join(count(number, shape) for shape, number in reading.not_stored.most_common())
            warnings.append(f"These shapes are not stored, and were passed over: {shapes}.")
        labels = {
            image: tuple({each.name for each in annotation.objects} - {IGNORED_CLASS})
            for image, annotation in reading.annotations.items()
        }
        splits = {} if any(known.splits) else _one_split_each(reading.splits, warnings)
        return replace(
            LabelTable.of(len(known), splits=splits, labels=labels, verdicts=reading.verdicts),
            annotations=reading.annotations,
            annotation_files=frozenset(reading.used),
            mask_values=reading.mask_values,
            stray_rows=reading.strays,
            ordered_classes=tuple(reading.classes),
            split_origins=("the annotations' splits",) if splits else (),
            label_origins=(self.origin(),),
            warnings=tuple(warnings),
        )


class ListedImage(NamedTuple):
    name: str
    shapes: Sequence[Any]
    split: str | None = None


class ImageList(AnnotationReader):
    """A format whose one file lists the images, each with its shapes."""

    lists_every_image = True
    suffixes: ClassVar[tuple[str, ...]] = (".json",)
    mark: ClassVar[re.Pattern[str]]
    """The start of each of its files holds this."""
    image_folders: ClassVar[tuple[str, ...]] = ()
    in_fractions = False

    @classmethod
    def claim(cls, pool: Pool) -> list[File]:
        return [file for file in sample(pool.candidates(*cls.suffixes)) if cls.mark.search(file.head())]

    @abstractmethod
    def images(self, content: Content, reading: Reading) -> list[ListedImage]:
        """Parses a file. It raises Broken if that is not as the tool writes it."""

    @abstractmethod
    def object_of(self, shape: Any, reading: Reading) -> Object | None:
        """Returns None for a shape that is not stored, and raises Broken for one that is unfit."""

    def collect(self, reading: Reading) -> None:
        for content in reading.each(self.claimed):
            with required(content):
                listed = self.images(content, reading)
            file = content.file
            for name, shapes, split in listed:
                pairing, place = self.finder.named(name, file, *self.image_folders), f"{file.name}: {name}"
                if (image := reading.match_image(pairing, place, name)) is None:
                    continue
                objects = []
                for number, shape in enumerate(shapes, 1):
                    try:
                        objects.append(self.object_of(shape, reading))
                    except (Broken, msgspec.ValidationError) as problem:
                        reading.broken(f"{place}, shape {number}", problem)
                reading.add(image, Annotation([*filter(None, objects)], None, self.in_fractions), place)
                reading.join_split(split or (split_of_file(file) if self.claimed[1:] else None), [image])


def _one_split_each(listed: dict[str, set[int]], warnings: list[str]) -> dict[int, str | None]:
    """Leaves an image in the first split that lists it."""
    splits: dict[int, str | None] = {}
    for split in split_names.in_order(listed):
        if repeated := [image for image in listed[split] if image in splits]:
            first = splits[min(repeated)]
            warnings.append(
                f"The split {split!r} lists only the images of {first!r}, so it counts as not given. "
                "--split takes one from train."
                if len(repeated) == len(listed[split])
                else f"The split {split!r} lists {count(len(repeated), 'image')} that {first!r} keeps."
            )
        splits = dict.fromkeys(listed[split], split) | splits
    return splits


class ExportedImage(NamedTuple):
    """What a format's writer is given. The objects are in pixels of the upright image."""

    path: str
    split: str | None
    size: Size
    objects: Sequence[Object] | None
    """None in a split that has no labels."""
