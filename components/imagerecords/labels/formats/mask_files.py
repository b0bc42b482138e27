"""Mask images: which files they are, which image each belongs to, and any table of their colours."""

import re
from collections import Counter
from collections.abc import Iterator
from functools import cached_property

import numpy as np

from imagerecords.errors import UsageError
from imagerecords.images import formats
from imagerecords.images.masks import NO_DATA
from imagerecords.images.masks import read as read_mask
from imagerecords.labels import folder_names, masks
from imagerecords.labels.cells import clean
from imagerecords.labels.files import Broken, File
from imagerecords.labels.folder_names import ANNOTATION_FOLDER, MASK_AFFIX, MASK_WORDS, split_of, topic_of
from imagerecords.labels.formats.base import Fault, Format, Item
from imagerecords.labels.formats.voc import read_image_sets
from imagerecords.labels.formats.yolo import mask_values_of_yaml
from imagerecords.labels.index import Match, without_suffix
from imagerecords.labels.listing import Listing
from imagerecords.labels.shapes import mask_values, regions
from imagerecords.labels.shapes.model import IGNORED_CLASS, Annotation, Object
from imagerecords.labels.tables.discovery import conventional_tables
from imagerecords.labels.tables.parsing import read_table
from imagerecords.labels.types import Boxes, Instances, Segmentation
from imagerecords.options.labels import SEGMENTATION
from imagerecords.reasons import Rejection
from imagerecords.sources.exclusion import Exclusion

_NOT_OF_CLASSES = re.compile(r"(?i)(^|/)segmentation(object\w*|\w*visualization)/")
# Such a folder is named after a patient, a batch or whoever drew the masks.
_SOURCE = re.compile(
    r"(?i)^(?!class).*\d|rater|annotator|expert|observer|manual|colou?r|instance|ids?$|overlay|vis"
)
_MASK_HEADING = re.compile(rf"(?i)({MASK_WORDS})[\s_-]*(image[\s_-]*)?(file[\s_-]*name|file|path)")
_TABLES = ("labelmap.txt", "class_dict.csv", "label_colors.txt", "_classes.csv", "class_names.txt")
_COLOUR = r"(?P<red>\d+)\s*[,; \t]\s*(?P<green>\d+)\s*[,; \t]\s*(?P<blue>\d+)"
_LINES = (
    re.compile(rf"(?P<name>[^#].*?)\s*[:,;]\s*{_COLOUR}(:.*)?"),
    re.compile(rf"{_COLOUR}\s+(?P<name>.+)"),
    re.compile(r"(?P<level>\d+)\s*[,;]\s*(?P<name>.+)"),
)


def find_mask_files(listing: Listing) -> tuple[list[File], list[File]]:
    """Returns the masks of classes, and all the files below IMAGES that are masks of some kind."""
    given, options = listing.files.given, listing.options.labels
    files = [File.of(listing.source, entry) for entry in listing.inventory.images]
    files += (file for file in listing.files.around if file.suffix == ".npy")
    chosen = [file for file in given if file.suffix[1:] in formats.SUFFIXES]
    # A folder of --labels may hold the images too, beside their XML or their masks.
    has_annotations = sum(file.suffix in (".xml", ".json", ".txt") for file in given) * 4 > len(given)
    chosen = chosen if set(files) - set(chosen) and not has_annotations else []
    if globs := options.masks:
        exclusion = Exclusion(globs)
        chosen = [
            file for file in dict.fromkeys(files + chosen) if any(map(exclusion.verdict, _levels(file.path)))
        ]
        if exclusion.unmatched:
            raise UsageError(
                f"--masks {exclusion.unmatched[0]} matches no image. It is a glob, as --exclude takes."
            )
    taken = set(chosen)
    found = masks.find(listing, [file for file in files if file not in taken], is_sampled=True)
    is_asked = isinstance(listing.asked, Instances | Segmentation)
    is_sure = (
        found and 2 * len(found.pairs) > found.tried and (is_asked or found.are_beside or found.are_grey)
    )
    by_layout = found.files if found and is_sure else []
    of_classes = chosen or [file for file in by_layout if not _NOT_OF_CLASSES.search(file.path)]
    return of_classes, [file for file in chosen if file.source is listing.source] + by_layout


def _levels(path: str) -> Iterator[str]:
    yield path
    while path := path.rpartition("/")[0]:
        yield f"{path}/"


def asked_values(listing: Listing) -> tuple[str, ...]:
    return tuple(_with_ignore(pair, listing) for pair in listing.options.labels.mask_values)


def _with_ignore(pair: str, listing: Listing) -> str:
    """Reads `128=ignore` as it is meant, unless `--classes` has a class of that name."""
    return pair if "ignore" in listing.pinned_names else re.sub("=ignore$", f"={IGNORED_CLASS}", pair)


class MaskFiles(Format):
    """Masks that give a class for each pixel. They are found among the images, and claim nothing."""

    name, tool, lists_every_image, has_class_masks = "masks", "masks", False, True

    @classmethod
    def claim(cls, listing: Listing) -> list[File]:
        return []

    def default_task(self) -> str:
        return SEGMENTATION

    def find(self, item: Item) -> Match | None:
        return super().find(item) if item.image else self.listing.index.of_mask(item.file)

    def items(self) -> Iterator[Item | Fault]:
        self.used.update(file.name for file in self.claimed)
        yield from self._masks()
        read_image_sets(self, "Segmentation")
        self.mask_values = asked_values(self.listing) or mask_values_of_yaml(self) or self._table()

    def _masks(self) -> Iterator[Item]:
        return (Item(file, annotation=Annotation([], mask=file)) for file in self.claimed)

    def _table(self) -> tuple[str, ...]:
        """Returns what a table beside the masks says, in the form of `--mask-values`."""
        pairs: dict[str, None] = {}
        for file in self.files.helpers(lambda file: file.base_name.lower() in _TABLES):
            with self.required(file) as content:
                lines = [line for _, line in content.lines()]
            if file.base_name.lower() == "class_names.txt":
                pairs |= {f"{number}={clean(name)}": None for number, name in enumerate(lines)}
                continue
            matches = (next(filter(None, (each.fullmatch(line) for each in _LINES)), None) for line in lines)
            for parts in (match.groupdict() for match in matches if match):
                key = parts.get("level") or "#" + "".join(
                    f"{int(parts[c]):02x}" for c in ("red", "green", "blue")
                )
                pairs[_with_ignore(f"{key}={clean(parts['name'].strip(chr(34)))}", self.listing)] = None
        return tuple(pairs)


class MaskTables(MaskFiles):
    """Tables that name each image's mask, as Hugging Face's do under `mask_file_name`."""

    @classmethod
    def claim(cls, listing: Listing) -> list[File]:
        files = listing.files
        heads = {
            f: files.head(f).partition("\n")[0] for f in files.given_singly or conventional_tables(listing)
        }
        found = [file for file, head in heads.items() if _MASK_HEADING.search(head)]
        has_classes = any(re.search(r'(?i)\b(label|class)"?\s*([:,;\t]|$)', heads[file]) for file in found)
        is_wanted = isinstance(listing.asked, Segmentation) or not (listing.asked or has_classes)
        return [file for file in found if is_wanted and cls(listing, [file]).listed_masks]

    @cached_property
    def listed_masks(self) -> list[Item]:
        index, images, found = self.listing.index, self.listing.inventory.images, []
        for content in self.files.contents(self.claimed):
            table = read_table(content, index)
            columns = dict(zip(table.header or (), table.columns, strict=False))
            of_masks = next(filter(_MASK_HEADING.search, columns), "")
            of_images = next(
                (key for key in columns if key != of_masks and re.search("(?i)path|file", key)), ""
            )
            for at, cell in enumerate(columns.get(of_masks, ()) if of_images else ()):
                if (match := index.find(str(cell), table.folder)) and not match.images[1:]:
                    mask = Annotation([], mask=File.of(self.listing.source, images[match.images[0]]))
                    cells = {key: [each[at]] for key, each in columns.items() if key != of_masks}
                    found.append(
                        self.listed(content.file, str(columns[of_images][at]), annotation=mask, columns=cells)
                    )
        return found

    def _masks(self) -> Iterator[Item]:
        return iter(self.listed_masks)


class ObjectMasks(MaskFiles):
    """Masks of which each shows one class or one object, or numbers its objects."""

    has_class_masks, adds_up = False, True

    @cached_property
    def class_of(self) -> dict[File, str]:
        """Returns the class of each mask, if its folder says that, or the last word of its name does."""
        paths = self.listing.paths
        of_images = {level for path in paths for level in path.split("/")[:-1]}
        names = {file: _class_folder(file) for file in self.claimed}
        if len(distinct := set(names.values())) > 1 and "" not in distinct and distinct.isdisjoint(of_images):
            return names
        if len(self.claimed) <= len(paths):
            return {}
        images = {file: paths[match.images[0]] for file in self.claimed if (match := self.find(Item(file)))}
        stems = {file: without_suffix(path.rpartition("/")[2]) for file, path in images.items()}
        if all(
            file.path.split("/")[-3:-2] == [stem] and stem not in file.stem for file, stem in stems.items()
        ):
            return dict.fromkeys(stems, "object")  # Each image has a folder, with a mask for each object.
        names = {f: MASK_AFFIX.sub("", f.stem).removeprefix(stem).strip("-_. ") for f, stem in stems.items()}
        are_classes = all(name and not _SOURCE.search(name) and topic_of(name) for name in names.values())
        return names if are_classes and len(set(names.values())) > 1 else {}

    def find(self, item: Item) -> Match | None:
        match = super().find(item)
        return match and Match(match.images)  # An image has several masks, and none yields to another.

    def _masks(self) -> Iterator[Item]:
        for content in self.files.contents(self.claimed):
            try:
                objects = list(self._objects(content.data, self.class_of.get(content.file, "object")))
                yield Item(content.file, annotation=Annotation(objects, in_fractions=True))
            except (Broken, Rejection) as problem:
                yield Item(content.file, problem=str(getattr(problem, "detail", problem)))

    def _objects(self, data: bytes, name: str) -> Iterator[Object]:
        image = self.listing.options.image
        mask = read_mask(data, image.max_pixels, image.frame)
        pixels = Counter(dict(zip(mask.values, mask.counts.tolist(), strict=True)))
        if mask.is_lossy or mask_values.is_soft(pixels):
            numbers = np.array([mask_values.is_light(value) for value in mask.values], np.int64)
        else:
            numbers = np.array(
                [0 if each.number in (0, NO_DATA.number) else at for at, each in enumerate(mask.values, 1)]
            )
        if not isinstance(self.listing.asked, Boxes):
            numbers = numbers.clip(0, 1)
        for number in np.unique(numbers[numbers > 0]):
            yield regions.from_whole_bitmap(name, (numbers == number)[mask.places])


def _class_folder(file: File) -> str:
    """Returns the name of a mask's folder, if that lies in one of masks and says something more."""
    *above, own = ["", *file.path.split("/")[:-1]]
    is_plain = (
        _SOURCE.search(own)
        or split_of(own)
        or folder_names.is_container(own)
        or ANNOTATION_FOLDER.fullmatch(own)
    )
    return own if not is_plain and any(map(ANNOTATION_FOLDER.fullmatch, above)) else ""
