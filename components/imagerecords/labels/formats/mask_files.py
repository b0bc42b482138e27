"""Mask images: which files they are, which image each belongs to, and any table of their colours."""

import re
from collections import Counter
from collections.abc import Iterator

import numpy as np

from imagerecords.errors import UsageError
from imagerecords.images import formats
from imagerecords.images.masks import NO_DATA
from imagerecords.images.masks import read as read_mask
from imagerecords.labels import folder_names, masks
from imagerecords.labels.annotations import mask_values, regions
from imagerecords.labels.annotations.files import Broken, File
from imagerecords.labels.annotations.model import IGNORED_CLASS, Annotation, Object
from imagerecords.labels.annotations.pairing import ImageFinder, split_of_folder
from imagerecords.labels.cells import clean
from imagerecords.labels.folder_names import MASK_AFFIX, MASK_FOLDER
from imagerecords.labels.formats.pool import Pool, sample
from imagerecords.labels.formats.shapes import AnnotationReader, Reading, required
from imagerecords.labels.formats.voc import read_image_sets
from imagerecords.labels.formats.yolo import mask_values_of_yaml
from imagerecords.labels.tables.index import without_suffix
from imagerecords.labels.types import (
    Boxes,
    Instances,
    Segmentation,
)
from imagerecords.options.labels import SEGMENTATION
from imagerecords.reasons import Rejection
from imagerecords.sources.exclusion import Exclusion

_FOLDER = re.compile(
    rf"{MASK_FOLDER.pattern}|segmentation(class|object)\w*|gtfine|(train|val|test)annot", re.I
)
_NOT_OF_CLASSES = re.compile(r"(?i)(^|/)segmentation(object\w*|\w*visualization)/")
# Such a folder is named after a patient, a batch or whoever drew the masks.
_SOURCE = re.compile(r"(?i)^(?!class).*\d|rater|annotator|expert|observer|manual")
_TABLES = ("labelmap.txt", "class_dict.csv", "label_colors.txt", "_classes.csv", "class_names.txt")
_COLOUR = r"(?P<red>\d+)\s*[,; \t]\s*(?P<green>\d+)\s*[,; \t]\s*(?P<blue>\d+)"
_LINES = (
    re.compile(rf"(?P<name>[^#].*?)\s*[:,;]\s*{_COLOUR}(:.*)?"),
    re.compile(rf"{_COLOUR}\s+(?P<name>.+)"),
    re.compile(r"(?P<level>\d+)\s*[,;]\s*(?P<name>.+)"),
)


def find_masks(pool: Pool) -> tuple[list[File], list[File]]:
    """Returns the masks of classes, and all the images below IMAGES that are masks of some kind."""
    listing = pool.listing
    files = [File.of(listing.source, entry) for entry in listing.inventory.images]
    chosen = [file for file in pool.given if file.suffix[1:] in formats.SUFFIXES]
    # A folder of --labels may hold the images too, beside their XML or their masks.
    chosen = chosen if len(set(files) - set(chosen)) and not _has_annotations(pool) else []
    if globs := listing.options.labels.masks:
        exclusion = Exclusion(globs)
        chosen = [
            file for file in dict.fromkeys(files + chosen) if any(map(exclusion.verdict, _levels(file.path)))
        ]
        if exclusion.unmatched:
            raise UsageError(
                f"--masks {exclusion.unmatched[0]} matches no image. It is a glob, as --exclude takes."
            )
    taken = set(chosen)
    by_layout = _by_layout([file for file in files if file not in taken], pool)
    of_classes = chosen or [file for file in by_layout if not _NOT_OF_CLASSES.search(file.path)]
    return of_classes, [file for file in chosen if file.source is listing.source] + by_layout


def _has_annotations(pool: Pool) -> bool:
    return sum(file.suffix in (".xml", ".json", ".txt") for file in pool.given) * 4 > len(pool.given)


def _levels(path: str) -> Iterator[str]:
    yield path
    while path := path.rpartition("/")[0]:
        yield f"{path}/"


def _by_layout(files: list[File], pool: Pool) -> list[File]:
    """Returns the images whose names say that they are masks, or else each PNG that has a namesake."""
    folders = {file.folder: file.path.split("/")[:-1] for file in files}
    of_masks = {folder for folder, levels in folders.items() if any(map(_FOLDER.fullmatch, levels))}
    named = [file for file in files if file.folder in of_masks or MASK_AFFIX.search(file.stem)]
    if len(named) == len(files):  # The folder that holds everything is called `segmentation` or so.
        of_masks = {
            each for each, levels in folders.items() if levels[1:] and any(map(_FOLDER.fullmatch, levels[1:]))
        }
        named = [file for file in files if file.folder in of_masks or MASK_AFFIX.search(file.stem)]
    others = {without_suffix(file.path) for file in files if file.suffix != ".png"}
    namesakes = [file for file in files if file.suffix == ".png" and without_suffix(file.path) in others]
    is_asked = isinstance(pool.listing.asked, Instances | Segmentation)
    for found, is_named in ((named, True), (namesakes, False)):
        if not found:
            continue
        taken = set(found)
        finder = ImageFinder([file.path for file in files if file not in taken], pool.listing.index)
        tried = sample(found)
        pairs = [(file, images[0]) for file in tried if (images := finder.of_mask(file).images)]
        are_beside = is_named and all(finder.is_beside(*pair) for pair in pairs)
        if 2 * len(pairs) > len(tried) and (
            is_asked
            or are_beside
            or all(masks.is_grey_or_palette(file.source, file.entry) for file, _ in pairs)
        ):
            return found
    return []


class MaskFiles(AnnotationReader):
    format, tool = "masks", "masks"

    @classmethod
    def claim(cls, pool: Pool) -> list[File]:
        return find_masks(pool)[0]

    def collect(self, reading: Reading) -> None:
        for file in self.claimed:
            reading.used[file.name] = None
            if (image := reading.match_image(self.finder.of_mask(file), file.name, file.stem)) is not None:
                reading.add(image, Annotation([], mask=file), file.name)
        read_image_sets(reading, "Segmentation")
        reading.mask_values = self.asked_values() or mask_values_of_yaml(reading) or self._table(reading)

    def default_task(self) -> str:
        return SEGMENTATION

    def asked_values(self) -> tuple[str, ...]:
        return tuple(map(self._with_ignore, self.pool.listing.options.labels.mask_values))

    def _with_ignore(self, pair: str) -> str:
        """Reads `128=ignore` as it is meant, unless `--classes` has a class of that name."""
        pinned = self.pool.listing.pinned
        return pair if pinned and "ignore" in pinned.names else re.sub("=ignore$", f"={IGNORED_CLASS}", pair)

    def _table(self, reading: Reading) -> tuple[str, ...]:
        """Returns what a table beside the masks says, in the form of `--mask-values`."""
        files = self.pool.helpers(lambda file: file.base_name.lower() in _TABLES)
        pairs: dict[str, None] = {}
        for content in reading.each(files):
            with required(content):
                lines = [line for _, line in content.lines()]
            if content.file.base_name.lower() == "class_names.txt":
                pairs |= {f"{number}={clean(name)}": None for number, name in enumerate(lines)}
                continue
            for found in filter(
                None, (next(filter(None, (p.fullmatch(line) for p in _LINES)), None) for line in lines)
            ):
                parts = found.groupdict()
                key = parts.get("level") or "#" + "".join(
                    f"{int(parts[c]):02x}" for c in ("red", "green", "blue")
                )
                pairs[self._with_ignore(f"{key}={clean(parts['name'].strip(chr(34)))}")] = None
        return tuple(pairs)


class ObjectMasks(AnnotationReader):
    """Masks of which each shows one class or one object, or numbers its objects."""

    format, tool = "masks", "masks"

    @classmethod
    def claim(cls, pool: Pool) -> list[File]:
        return find_masks(pool)[0]

    def default_task(self) -> str:
        return SEGMENTATION

    def has_classes_in_folders(self) -> bool:
        """Tells `masks/rust/1.png` beside `masks/dent/1.png` from folders that mirror those of the images."""
        of_images = {level for path in self.finder.paths for level in path.split("/")[:-1]}
        names = set(map(_class_folder, self.claimed))
        return len(names) > 1 and "" not in names and names.isdisjoint(of_images)

    def collect(self, reading: Reading) -> None:
        has_folders, found = self.has_classes_in_folders(), dict[int, list[Object]]()
        for content in reading.each(self.claimed):
            file, pairing = content.file, self.finder.of_mask(content.file)
            if len(images := pairing.images) != 1:
                reading.match_image(pairing, file.name, file.stem)
                continue
            try:
                objects = self._objects(
                    content.side_file.data, _class_folder(file) if has_folders else "object"
                )
                found.setdefault(images[0], []).extend(objects)
            except (Broken, Rejection) as problem:
                reading.reject(images[0], file.name, Broken(getattr(problem, "detail", problem)))
        for image, own in found.items():
            reading.add(image, Annotation(own, in_fractions=True), self.finder.paths[image])
        read_image_sets(reading, "Segmentation")

    def _objects(self, data: bytes, name: str) -> Iterator[Object]:
        mask = read_mask(data, self.pool.listing.options.image.max_pixels)
        pixels = Counter(dict(zip(mask.values, mask.counts.tolist(), strict=True)))
        if mask.is_lossy or mask_values.is_soft(pixels):
            numbers = np.array([mask_values.is_light(value) for value in mask.values], np.int64)
        else:
            numbers = np.array(
                [0 if each.number in (0, NO_DATA.number) else at for at, each in enumerate(mask.values, 1)]
            )
        if not isinstance(self.pool.listing.asked, Boxes):
            numbers = numbers.clip(0, 1)
        for number in np.unique(numbers[numbers > 0]):
            yield regions.from_whole_bitmap(name, (numbers == number)[mask.places])


def _class_folder(file: File) -> str:
    """Returns the name of a mask's folder, if that lies in one of masks and says something more."""
    *above, own = ["", *file.path.split("/")[:-1]]
    is_plain = (
        _SOURCE.search(own)
        or split_of_folder(own)
        or folder_names.is_container(own)
        or _FOLDER.fullmatch(own)
    )
    return own if not is_plain and any(map(_FOLDER.fullmatch, above)) else ""
