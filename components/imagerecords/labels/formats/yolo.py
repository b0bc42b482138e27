"""YOLO, as darknet and Ultralytics have it: a text file for each image, and one that names the classes."""

import posixpath
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from imagerecords import limits
from imagerecords.errors import DataError
from imagerecords.labels.annotations import model
from imagerecords.labels.annotations.files import Broken, Content, File
from imagerecords.labels.annotations.model import IGNORED_CLASS, Annotation, Object
from imagerecords.labels.annotations.pairing import shared_levels, split_of_folder
from imagerecords.labels.cells import clean
from imagerecords.labels.formats.pool import Pool, sample
from imagerecords.labels.formats.shapes import AnnotationReader, ExportedImage, Reading, required
from imagerecords.labels.types import Instances, Segmentation
from imagerecords.labels.vocabulary import distinct_names
from imagerecords.options import split_names
from imagerecords.wording import some

_ROW = re.compile(r"^\ufeff?[ \t]*\d+(\.0*)?([ \t,]+-?[\d.,]+(e-?\d+)?){4}", re.MULTILINE | re.IGNORECASE)
_NAME_FILES = re.compile(r"(?i).*\.names|_?(classes|labels|darknet)\.(txt|labels)")
_DESCRIPTION = re.compile(r"""(^|[\r\n])["']?(names|nc)["']?\s*:""")
_MOST_UNNAMED_CLASSES = 2_000
_FEWEST_ALIKE = 2
# A corner may stick out of the image, but not by a whole image.
_LOWEST, _HIGHEST = -1, 2


@dataclass(frozen=True)
class _Description:
    """What a data.yaml or a list of names says."""

    file: File
    names: Mapping[int, str]
    splits: Mapping[str, list[str]] = field(default_factory=dict)
    has_keypoints: bool = False
    label_mapping: Mapping[str, Any] = field(default_factory=dict)
    """The id for each value in the masks, where that is another."""


class _Line(NamedTuple):
    place: str
    name: str
    values: list[float]


class Yolo(AnnotationReader):
    format, tool = "yolo", "YOLO"

    @classmethod
    def claim(cls, pool: Pool) -> list[File]:
        is_given = any(
            file.suffix == ".txt" and not _NAME_FILES.fullmatch(file.base_name) for file in pool.given
        )
        texts = [file for file in (pool.given if is_given else pool.around) if file.suffix == ".txt"]
        filled = [file for file in texts if file.entry.size > 8]
        shown = [file for file in sample(filled) if _ROW.match(file.head().lstrip())]
        if not shown:
            return []
        folders = {file.folder for file in texts if pool.finder.of_file(file).images}
        others = (file for file in texts if not _NAME_FILES.fullmatch(file.base_name))
        return [file for file in others if file.folder in folders]

    def collect(self, reading: Reading) -> None:
        descriptions = self._descriptions(reading)
        nearest: dict[str, _Description | None] = {}
        files: list[tuple[int, str, list[_Line]]] = []
        for content in reading.each(self.claimed):
            file, pairing = content.file, self.finder.of_file(content.file)
            if not pairing.images and file.entry.size and not _ROW.search(file.head()):
                del reading.used[file.name]  # It is a list or a README.
                continue
            if (image := reading.match_image(pairing, file.name, file.stem)) is None:
                continue
            if file.folder not in nearest:
                nearest[file.folder] = _nearest(descriptions, file)
            try:
                texts = [(f"{file.name}:{line}", text) for line, text in content.lines() if text[0] != "#"]
            except Broken as problem:
                reading.reject(image, file.name, problem)
                continue
            files.append((image, file.name, list(_parse(texts, nearest[file.folder], reading))))
        every = [line.values for _, _, lines in files for line in lines]
        listing = self.pool.listing
        wants_outlines = listing.options.labels.label_format or isinstance(
            listing.asked, Instances | Segmentation
        )
        extras = _meaning_of_extras(every, descriptions, is_told=bool(wants_outlines))
        for image, name, lines in files:
            reading.add(image, Annotation(list(_objects(lines, extras, reading)), in_fractions=True), name)
        for description in {each.file: each for each in nearest.values() if each}.values():
            reading.classes |= dict.fromkeys(description.names[key] for key in sorted(description.names))
            self._read_splits(description, reading)
        if not descriptions:
            used = (int(each.name) for found in reading.annotations.values() for each in found.objects)
            reading.classes = dict.fromkeys(map(str, range(max(used, default=-1) + 1)))
            reading.warnings.append(
                "No data.yaml, obj.names or classes.txt names YOLO's classes, so they are called by their "
                "numbers. --classes takes a name for each, in that order."
            )
        if not reading.splits:
            self._read_darknet_lists(reading)

    def names_its_folders(self) -> bool:
        for description in self._descriptions(reading := Reading(self.pool)):
            self._read_splits(description, reading)
        return any(reading.splits.values())

    def _descriptions(self, reading: Reading) -> list[_Description]:
        pool, pinned = self.pool, self.pool.listing.pinned
        yamls = pool.helpers(
            lambda file: file.suffix in (".yaml", ".yml") and _DESCRIPTION.search(file.head())
        )
        lists = pool.helpers(lambda file: _NAME_FILES.fullmatch(file.base_name))
        found = []
        for content in reading.each(yamls or [file for file in lists if file.suffix == ".names"] or lists):
            with required(content):
                lines = (clean(line) for _, line in content.lines())
                found.append(
                    _from_yaml(content)
                    if yamls
                    else _Description(content.file, distinct_names(dict(enumerate(lines))))
                )
        if not found and pinned and pinned.names:
            return [_Description(self.claimed[0]._replace(name=pinned.origin), dict(enumerate(pinned.names)))]
        return found

    def _read_splits(self, description: _Description, reading: Reading) -> None:
        for split, places in description.splits.items():
            for place in places:
                is_list = place.lower().endswith(".txt")
                images = (
                    self._listed(place, description.file, reading)
                    if is_list
                    else self._below(place, description.file)
                )
                reading.join_split(split, images)

    def _below(self, place: str, file: File) -> list[int]:
        """Returns the images in a folder. Its path is often from another machine, so its end must do."""
        levels = [level for level in place.replace("\\", "/").split("/") if level not in ("", ".", "..")]
        for start in range(len(levels)):
            if split_of_folder("/".join(levels[start:])) != split_of_folder("/".join(levels)):
                break
            for home in dict.fromkeys((posixpath.dirname(file.path), "")):
                prefix = posixpath.join(home, *levels[start:], "")
                if images := [
                    image for image, path in enumerate(self.finder.paths) if path.startswith(prefix)
                ]:
                    return images
        return []

    def _listed(self, place: str, near: File, reading: Reading) -> list[int]:
        name = place.replace("\\", "/").rpartition("/")[2]
        lists = self.pool.helpers(lambda file: file.base_name == name)
        for content in reading.each(
            sorted(lists, key=lambda file: -shared_levels(file.folder, near.folder))[:1]
        ):
            with required(content):
                pairings = [self.finder.named(clean(line), content.file) for _, line in content.lines()]
            return [each.images[0] for each in pairings if len(each.images) == 1]
        return []

    def _read_darknet_lists(self, reading: Reading) -> None:
        """Reads the lists that obj.data names, or else train.txt and its like. darknet's `valid` is eval."""
        for content in reading.each(self.pool.helpers(lambda file: file.suffix == ".data")):
            if re.search(r"(?m)^\s*classes\s*=", content.file.head()):
                with required(content):
                    for key, place in re.findall(r"(?m)^\s*(train|valid|test)\s*=\s*(.+?)\s*$", content.text):
                        reading.join_split(
                            split_names.well_known(key), self._listed(place, content.file, reading)
                        )
        if not any(reading.splits.values()):
            for file in self.pool.helpers(
                lambda file: file.suffix == ".txt" and split_names.well_known(file.stem)
            ):
                if not self.finder.of_file(file).images:
                    reading.join_split(
                        split_names.well_known(file.stem), self._listed(file.base_name, file, reading)
                    )


def mask_values_of_yaml(reading: Reading) -> tuple[str, ...]:
    """Returns what a data.yaml for masks says of their values, in the form of `--mask-values`."""
    files = reading.pool.helpers(lambda file: file.suffix in (".yaml", ".yml") and "masks_dir" in file.head())
    for content in reading.each(files[:1]):
        with required(content):
            found = _from_yaml(content)
        ids = {str(number): str(number) for number in found.names} | dict(found.label_mapping)
        names = {str(number): name for number, name in sorted(found.names.items())}
        pairs = [(value, names.get(str(to), IGNORED_CLASS)) for value, to in ids.items() if value.isdecimal()]
        places = {name: place for place, name in enumerate([*names.values(), IGNORED_CLASS])}
        return tuple(f"{value}={name}" for value, name in sorted(pairs, key=lambda pair: places[pair[1]]))
    return ()


def _from_yaml(content: Content) -> _Description:
    """Reads names and splits. This loader makes only text, so nothing runs, and a class `no` stays a word."""
    import yaml  # Most conversions read none, and start sooner without it.

    try:
        given = yaml.load(content.text, yaml.BaseLoader)
        names: Any = given.get("names") or list(
            map(str, range(min(int(given["nc"]), limits.CLASSES_OF_OBJECTS + 1)))
        )
        pairs = enumerate(names) if isinstance(names, list) else names.items()
        by_number = {int(number): model.class_name(name) for number, name in pairs}
    except (yaml.YAMLError, AttributeError, KeyError, TypeError, ValueError, RecursionError) as problem:
        raise Broken(f"it has no list of names that can be read ({' '.join(str(problem).split())})") from None
    mapping = given["label_mapping"] if isinstance(given.get("label_mapping"), dict) else {}
    root = given["path"] if isinstance(given.get("path"), str) else ""
    splits = {
        split: [
            posixpath.join(root, each)
            for each in (value if isinstance(value, list) else [value])
            if each and isinstance(each, str)
        ]
        for key, value in given.items()
        if (split := split_names.well_known(key))
    }
    return _Description(content.file, distinct_names(by_number), splits, "kpt_shape" in given, mapping)


def _nearest(descriptions: list[_Description], file: File) -> _Description | None:
    """Returns the description closest to a label file. Equally close ones must agree on the classes."""
    most = max((shared_levels(each.file.folder, file.folder) for each in descriptions), default=0)
    nearest = [each for each in descriptions if shared_levels(each.file.folder, file.folder) == most]
    if any(each.names != nearest[0].names for each in nearest):
        raise DataError(
            f"{some([each.file.name for each in nearest])} name YOLO's classes differently. Give the right "
            "one with --labels."
        )
    return next((each for each in nearest if each.file.stem == "data"), nearest[0] if nearest else None)


def _parse(
    texts: list[tuple[str, str]], description: _Description | None, reading: Reading
) -> Iterator[_Line]:
    ids = description.names if description else range(_MOST_UNNAMED_CLASSES)
    for place, text in texts:
        cells = [cell.rstrip(",") for cell in text.split()] if len(text.split()) > 1 else text.split(",")
        try:
            class_id, *values = (model.number(cell, "value") for cell in cells)
            if class_id % 1 or int(class_id) not in ids:
                known = f"in {description.file.name}" if description else "ids that may have no name"
                raise Broken(f"its class {cells[0]} is not one of the {len(ids):,} {known}")
            yield _Line(place, description.names[int(class_id)] if description else f"{class_id:.0f}", values)
        except Broken as problem:
            reading.broken(place, problem)


def _meaning_of_extras(
    lines: list[list[float]], descriptions: list[_Description], *, is_told: bool
) -> str | None:
    """Says what follows a box's four numbers in this set, or None if longer lines are outlines."""
    longer = [values for values in lines if len(values) > 5]
    if not longer:
        return None
    # The third value of a keypoint says whether it shows, and no corner of an outline is at 2 or at -1.
    are_triples = all(len(each) % 3 == 1 and set(each[6::3]) <= {0, 1, 2} for each in longer)
    has_flags = are_triples and any(2 in each[6::3] for each in longer)
    if has_flags or any(each.has_keypoints for each in descriptions):
        return "skeleton"
    if all(len(each) == 6 and 0 < each[4] < 1 and not each[5] % 1 for each in lines):
        return "track id"  # A score comes before it.
    is_one_length = len(longer) == len(lines) and len(set(map(len, longer))) == 1
    if is_one_length and all(map(_has_points_within_box, longer)):
        if any(-1 in each[4:] for each in longer):
            return "skeleton"
        if len(longer) >= _FEWEST_ALIKE and len(longer[0]) > 8 and not is_told:
            raise DataError(
                f"Every line of YOLO's has {len(longer[0]) // 2} pairs of numbers, which could be an "
                "outline, or a box with keypoints. For keypoints, put kpt_shape into data.yaml; for "
                "outlines, give --task instances or --label-format yolo."
            )
    return None


def _has_points_within_box(values: list[float]) -> bool:
    x, y, width, height, *rest = values
    points = [point for point in zip(rest[::2], rest[1::2], strict=False) if min(point) > 0]
    return all(abs(across - x) <= width and abs(down - y) <= height for across, down in points)


def _objects(lines: list[_Line], extras: str | None, reading: Reading) -> Iterator[Object]:
    for place, name, values in lines:
        if extras and len(values) > 5:
            reading.not_stored[extras] += 1
            values = values[:4]
        elif len(values) % 2 and len(values) > 4 and (0 <= values[-1] <= 1 or not values[-1] % 1):
            reading.not_stored["confidence score" if values[-1] <= 1 else "track id"] += 1
            values = values[:-1]
        try:
            yield _object(name, values)
        except Broken as problem:
            reading.broken(place, problem)


def _object(name: str, values: list[float]) -> Object:
    if len(values) < 4 or len(values) % 2:
        raise Broken(f"it has {len(values) + 1} values, where a box has 5, and a polygon 7, 9 or more")
    if not _LOWEST <= min(values) <= max(values) <= _HIGHEST:
        raise Broken("its values are not fractions of the image, from 0 to 1")
    if len(values) > 4:
        return model.from_outline(name, list(zip(values[::2], values[1::2], strict=True)))
    return Object(name, model.box_from(values, "center_xywh"))


def write(images: Sequence[ExportedImage], class_names: Sequence[str]) -> Iterator[tuple[str, str]]:
    """Yields the path and the text of each image's labels, and of data.yaml."""
    import yaml

    ids = {name: number for number, name in enumerate(class_names)}
    for path, split, (height, width), objects in images:
        lines = []
        for each in objects or ():
            left, top, right, bottom = each.box
            centred = (left + right) / 2, (top + bottom) / 2, right - left, bottom - top
            fractions = (
                f"{value / side:.7f}" for value, side in zip(centred, (width, height) * 2, strict=True)
            )
            lines.append(f"{ids[each.name]} {' '.join(fractions)}\n")
        if objects is not None:
            stem = posixpath.splitext(posixpath.basename(path))[0]
            yield posixpath.join(split or "", "labels", f"{stem}.txt"), "".join(lines)
    splits = split_names.in_order({each.split for each in images if each.split})
    folders = {"val" if split == split_names.EVAL else split: f"{split}/images" for split in splits}
    content = {**folders, "names": dict(enumerate(class_names))}
    yield "data.yaml", yaml.safe_dump(content, sort_keys=False, allow_unicode=True)
