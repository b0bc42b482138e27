"""Mask images as labels: which image each belongs to, and any table of their colours."""

import re
from collections import Counter
from collections.abc import Iterator
from functools import cached_property

import numpy as np

from imagerecords.images.masks import NO_DATA
from imagerecords.images.masks import read as read_mask
from imagerecords.labels import folder_names
from imagerecords.labels.cells import clean
from imagerecords.labels.files import Broken, File
from imagerecords.labels.folder_names import ANNOTATION_FOLDER, MASK_AFFIX, MASK_WORDS, split_of, topic_of
from imagerecords.labels.formats.base import Fault, Format, Item
from imagerecords.labels.formats.voc import read_image_sets
from imagerecords.labels.formats.yolo import mask_values_of_yaml
from imagerecords.labels.index import Match, stem_of
from imagerecords.labels.listing import Listing
from imagerecords.labels.shapes import mask_values, regions
from imagerecords.labels.shapes.model import IGNORED_CLASS, Annotation, Object
from imagerecords.labels.tables.parsing import read_table
from imagerecords.labels.types import Boxes, Segmentation
from imagerecords.options.labels import SEGMENTATION
from imagerecords.reasons import Rejection

# Such a folder is named after a patient, a batch or whoever drew the masks.
_SOURCE = re.compile(
    r"(?i)^(?!class).*\d|rater|annotator|expert|observer|manual|colou?r|instance|ids?$|overlay|vis"
)
_MASK_HEADING = re.compile(rf"(?i)({MASK_WORDS})[\s_-]*(image[\s_-]*)?(file[\s_-]*name|file|path)")
_TABLES = ("labelmap.txt", "class_dict.csv", "label_colors.txt", "_classes.csv", "class_names.txt")
_GAP = r"(?:\s*[,;]\s*|\s+)"
_COLOUR = rf"(?P<r>\d{{1,9}}){_GAP}(?P<g>\d{{1,9}}){_GAP}(?P<b>\d{{1,9}})"
_LINES = (
    re.compile(rf"(?P<name>[^#].*?)[:,;]\s*{_COLOUR}(:.*)?"),
    re.compile(rf"{_COLOUR}\s+(?P<name>.+)"),
    re.compile(r"(?P<level>\d+)\s*[,;]\s*(?P<name>.+)"),
)


def asked_values(listing: Listing) -> dict[str, str]:
    pairs = (pair.partition("=") for pair in listing.options.labels.mask_values)
    return {value: _class_or_ignored(name, listing) for value, _, name in pairs}


def _class_or_ignored(name: str, listing: Listing) -> str:
    """Reads `ignore` as it is meant, unless `--classes` has a class of that name."""
    return IGNORED_CLASS if name == "ignore" and name not in listing.pinned_names else name


class MaskFiles(Format):
    """Masks that give a class for each pixel. They are found among the images, and claim nothing."""

    name, tool, lists_every_image, has_class_masks = "masks", "masks", False, True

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

    def _table(self) -> dict[str, str]:
        """Returns the class of each value, as a table beside the masks has it."""
        names: dict[str, str] = {}
        for file in self.files.helpers(lambda file: file.base_name.lower() in _TABLES):
            with self.required(file) as content:
                lines = [line for _, line in content.lines()]
            if file.base_name.lower() == "class_names.txt":
                names |= {str(number): clean(name) for number, name in enumerate(lines)}
                continue
            matches = (next(filter(None, (each.fullmatch(line) for each in _LINES)), None) for line in lines)
            for parts in (match.groupdict() for match in matches if match):
                key = parts.get("level") or "#" + "".join(f"{int(parts[channel]):02x}" for channel in "rgb")
                names[key] = _class_or_ignored(clean(parts["name"].rstrip().strip('"')), self.listing)
        return names


class MaskTables(MaskFiles):
    """Tables that name each image's mask, as Hugging Face's do under `mask_file_name`."""

    def claim(self) -> list[File]:
        asked, tables = self.listing.asked, self.files.given_singly or self.listing.conventional_tables
        heads = {file: self.files.head(file).partition("\n")[0] for file in tables}
        found = [file for file, head in heads.items() if _MASK_HEADING.search(head)]
        has_classes = any(re.search(r'(?i)\b(label|class)"?\s*([:,;\t]|$)', heads[file]) for file in found)
        is_wanted = isinstance(asked, Segmentation) or not (asked or has_classes)
        return [file for file in found if is_wanted and MaskTables(self.listing, [file]).listed_masks]

    @cached_property
    def listed_masks(self) -> list[Item]:
        index, images, found = self.listing.index, self.listing.inventory.images, []
        for content in self.files.contents(self.claimed):
            table = read_table(content, index)
            columns = dict(zip(table.header or (), table.columns, strict=False))
            masks = columns.pop(next(filter(_MASK_HEADING.search, columns), ""), [])
            paths = next((cells for key, cells in columns.items() if re.search("(?i)path|file", key)), [])
            for at, (path, cell) in enumerate(zip(paths, masks, strict=False)):
                if (match := index.find(str(cell), table.folder)) and not match.images[1:]:
                    mask = Annotation([], mask=File.of(self.listing.source, images[match.images[0]]))
                    cells = {key: [each[at]] for key, each in columns.items()}
                    found.append(self.listed(content.file, str(path), annotation=mask, columns=cells))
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
        stems = {file: stem_of(path) for file, path in images.items()}
        if all(f.path.split("/")[-3:-2] == [stem] and stem not in f.stem for f, stem in stems.items()):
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
            is_inside = [each.number not in (0, NO_DATA.number) for each in mask.values]
            numbers = np.arange(1, len(mask.values) + 1) * is_inside
        if not isinstance(self.listing.asked, Boxes):
            numbers = numbers.clip(0, 1)
        for number in np.unique(numbers[numbers > 0]):
            yield regions.from_whole_bitmap(name, (numbers == number)[mask.places])


def _class_folder(file: File) -> str:
    """Returns the name of a mask's folder, if that lies in one of masks and says something more."""
    *above, own = ["", *file.path.split("/")[:-1]]
    is_below_masks = any(map(ANNOTATION_FOLDER.fullmatch, above)) and not ANNOTATION_FOLDER.fullmatch(own)
    is_plain = _SOURCE.search(own) or split_of(own) or folder_names.is_container(own)
    return own if is_below_masks and not is_plain else ""
