"""YOLO, as darknet and Ultralytics have it: a text file for each image, and one that names the classes."""

import posixpath
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

from imagerecords.errors import DataError
from imagerecords.labels.annotations import model
from imagerecords.labels.annotations.files import Broken, Content, File
from imagerecords.labels.annotations.model import Annotation, Object, Polygon
from imagerecords.labels.annotations.pairing import shared_levels, split_of_folder
from imagerecords.labels.cells import clean
from imagerecords.labels.readers.shapes.base import AnnotationReader, Reading, required
from imagerecords.labels.readers.shapes.pool import Pool, sample
from imagerecords.options import split_names
from imagerecords.wording import some

_ROW = re.compile(r"^\ufeff?[ \t]*\d+(\.0*)?([ \t,]+-?[\d.,]+(e-?\d+)?){4}", re.MULTILINE | re.IGNORECASE)
_NAME_FILES = re.compile(r"(?i).*\.names|_?(classes|labels|darknet)\.(txt|labels)")
_DESCRIPTION = re.compile(r"""(^|[\r\n])["']?(names|nc)["']?\s*:""")
_MOST_CLASSES = 100_000
# A corner may stick out of the image, but not by a whole image.
_LOWEST, _HIGHEST = -1, 2


@dataclass(frozen=True)
class _Description:
    """What a data.yaml or a list of names says."""

    file: File
    names: Mapping[int, str]
    splits: Mapping[str, list[str]] = field(default_factory=dict)
    has_keypoints: bool = False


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
                objects = list(_objects(content, nearest[file.folder], reading))
                reading.add(image, Annotation(objects, in_fractions=True), file.name)
            except Broken as problem:
                reading.reject(image, file.name, problem)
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
        if all(each.file.suffix not in (".yaml", ".yml") for each in descriptions):
            _warn_of_keypoints(reading)
        if not reading.splits:
            self._read_darknet_lists(reading)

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
                    _from_yaml(content) if yamls else _Description(content.file, dict(enumerate(lines)))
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


def _from_yaml(content: Content) -> _Description:
    """Reads names and splits. This loader makes only text, so nothing runs, and a class `no` stays a word."""
    import yaml  # Most conversions read none, and start sooner without it.

    try:
        given = yaml.load(content.text, yaml.BaseLoader)
        names: Any = given.get("names") or list(map(str, range(min(int(given["nc"]), _MOST_CLASSES))))
        pairs = enumerate(names) if isinstance(names, list) else names.items()
        by_number = {int(number): model.class_name(name) for number, name in pairs}
    except (yaml.YAMLError, AttributeError, KeyError, TypeError, ValueError, RecursionError) as problem:
        raise Broken(f"it has no list of names that can be read ({' '.join(str(problem).split())})") from None
    splits = {
        split: [
            each for each in (value if isinstance(value, list) else [value]) if each and isinstance(each, str)
        ]
        for key, value in given.items()
        if (split := split_names.well_known(key))
    }
    return _Description(content.file, by_number, splits, "kpt_shape" in given)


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


def _warn_of_keypoints(reading: Reading) -> None:
    """A box with keypoints is written as a polygon is, but outlines seldom all have one length."""
    objects = [each for found in reading.annotations.values() for each in found.objects]
    corners = {len(r.points) for each in objects for r in each.regions if isinstance(r, Polygon)}
    if len(corners) == 1 and min(corners) > 4 and len(objects) > 1 and all(each.regions for each in objects):
        reading.warnings.append(
            f"Every line has {min(corners)} pairs of numbers, and was read as a polygon. If it is a box with "
            "keypoints, the boxes are wrong: add the data.yaml that has kpt_shape."
        )


def _objects(content: Content, description: _Description | None, reading: Reading) -> Iterator[Object]:
    for line, text in content.lines():
        try:
            if not text.startswith("#"):
                yield _object(text, description, reading)
        except Broken as problem:
            reading.broken(f"{content.file.name}:{line}", problem)


def _object(text: str, description: _Description | None, reading: Reading) -> Object:
    cells = [cell.rstrip(",") for cell in text.split()] if len(text.split()) > 1 else text.split(",")
    class_id, *values = (model.number(cell, "value") for cell in cells)
    names = description.names if description else None
    if class_id % 1 or not 0 <= class_id < _MOST_CLASSES or (names is not None and class_id not in names):
        known = (
            f"one of the {len(description.names):,} in {description.file.name}" if description else "an id"
        )
        raise Broken(f"its class {cells[0]} is not {known}")
    name = names[int(class_id)] if names else str(int(class_id))
    # The third value of a keypoint says whether it shows, and no corner is at 2.
    has_keypoints = (description and description.has_keypoints) or (
        len(values) % 3 == 1 and 2 in values[6::3]
    )
    if len(values) > 5 and has_keypoints:
        reading.not_stored["skeleton"] += 1
        values = values[:4]
    elif len(values) % 2 and len(values) > 4 and 0 <= values[-1] <= 1:
        reading.not_stored["confidence score"] += 1
        values = values[:-1]
    if len(values) < 4 or len(values) % 2:
        raise Broken(f"it has {len(cells)} values, where a box has 5, and a polygon 7, 9 or more")
    if not _LOWEST <= min(values) <= max(values) <= _HIGHEST:
        raise Broken("its values are not fractions of the image, from 0 to 1")
    if len(values) > 4:
        return model.from_outline(name, list(zip(values[::2], values[1::2], strict=True)))
    x, y, width, height = values
    return Object(name, model.in_order((x - width / 2, y - height / 2, x + width / 2, y + height / 2)))
