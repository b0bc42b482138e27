"""YOLO, as darknet and Ultralytics have it: a text file for each image, and one that names the classes."""

import operator
import posixpath
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

from imagerecords import limits
from imagerecords.errors import DataError
from imagerecords.labels.cells import clean
from imagerecords.labels.files import Broken, Content, File, sample
from imagerecords.labels.folder_names import split_of
from imagerecords.labels.formats.base import ExportedImage, Fault, Format, Item
from imagerecords.labels.index import shared_levels
from imagerecords.labels.shapes import model
from imagerecords.labels.shapes.model import IGNORED_CLASS, Object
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


_Line = tuple[int, list[str]]
"""Its number and its cells."""


@dataclass(frozen=True)
class _Description:
    """What a data.yaml or a list of names says."""

    file: File
    names: Mapping[int, str]
    splits: Mapping[str, list[str]] = field(default_factory=dict)
    has_keypoints: bool = False
    label_mapping: Mapping[str, Any] = field(default_factory=dict)
    """The id for each value in the masks, where that is another."""


class Yolo(Format):
    name, tool, mark, has_file_per_image, lists_every_image = "yolo", "YOLO", _ROW, True, False

    def claim(self) -> list[File]:
        texts = self.files.helpers(lambda f: f.suffix == ".txt" and not _NAME_FILES.fullmatch(f.base_name))
        filled = [file for file in texts if file.entry.size > 8]
        if not any(_ROW.match(self.files.head(file).lstrip()) for file in sample(filled)):
            return []
        folders = {file.folder for file in texts if self.listing.index.of_file(file)}
        return [file for file in texts if file.folder in folders]

    def items(self) -> Iterator[Item | Fault]:
        """Reads all the lines first, since what their extra numbers mean is decided for the set."""
        descriptions, self._lines = self._descriptions(), dict[str, list[_Line]]()
        items = [each for each in super().items() if isinstance(each, Item)]
        nearest = {item.file.folder: item.file for item in items if self.find(item)}
        described = {folder: _nearest(descriptions, file) for folder, file in nearest.items()}
        self._extras, self._highest_id = self._meaning_of_extras(descriptions), -1
        for item in items:
            yield item if item.problem else self._with_objects(item, described.get(item.file.folder))
        for description in {each.file: each for each in described.values() if each}.values():
            self.classes |= dict.fromkeys(description.names[key] for key in sorted(description.names))
            self._read_splits(description)
        if not descriptions:
            self.classes = dict.fromkeys(map(str, range(self._highest_id + 1)))
            self.warnings.append(
                "No data.yaml, obj.names or classes.txt names YOLO's classes, so they are called by their "
                "numbers. --classes takes a name for each, in that order."
            )
        if not any(self.splits.values()):
            self._read_darknet_lists()

    def parse(self, content: Content) -> Iterator[Item]:
        item = Item(content.file)
        is_readme = not self.find(item) and content.file.entry.size and not _ROW.search(content.text)
        if not is_readme:
            lines = ((number, text.split()) for number, text in content.lines() if text[0] != "#")
            self._lines[content.name] = [
                (number, [cell.rstrip(",") for cell in cells] if cells[1:] else cells[0].split(","))
                for number, cells in lines
            ]
            yield item

    def _meaning_of_extras(self, descriptions: list[_Description]) -> str | None:
        """Says what follows a box's four numbers in this set, or None if the longer lines are outlines."""
        rows = [cells for lines in self._lines.values() for _, cells in lines]
        are_all = all(len(cells) > 6 for cells in rows)
        if not (longer := [values for cells in rows if len(cells) > 6 and (values := _numbers(cells))]):
            return None
        # The third value of a keypoint says whether it shows, and no corner of an outline is at 2 or at -1.
        are_triples = all(len(each) % 3 == 1 and set(each[6::3]) <= {0, 1, 2} for each in longer)
        has_flags = are_triples and any(2 in each[6::3] for each in longer)
        if has_flags or any(each.has_keypoints for each in descriptions):
            return "skeleton"
        if are_all and all(len(each) == 6 and 0 < each[4] < 1 and not each[5] % 1 for each in longer):
            return "track id"  # A score comes before it.
        if are_all and len(set(map(len, longer))) == 1 and all(map(_has_points_within_box, longer)):
            if any(-1 in each[4:] for each in longer):
                return "skeleton"
            is_told = self.options.label_format or isinstance(self.listing.asked, Instances | Segmentation)
            if len(longer) >= _FEWEST_ALIKE and len(longer[0]) > 8 and not is_told:
                raise DataError(
                    f"Every line of YOLO's has {len(longer[0]) // 2} pairs of numbers, which could be an "
                    "outline, or a box with keypoints. For keypoints, put kpt_shape into data.yaml; for "
                    "outlines, give --task instances or --label-format yolo."
                )
        return None

    def _with_objects(self, item: Item, description: _Description | None) -> Item:
        ids = description.names if description else range(_MOST_UNNAMED_CLASSES)

        def parse(line: _Line) -> Object:
            class_id, *values = (model.number(cell, "value") for cell in line[1])
            if class_id % 1 or int(class_id) not in ids:
                known = f"in {description.file.name}" if description else "ids that may have no name"
                raise Broken(f"its class {line[1][0]} is not one of the {len(ids):,} {known}")
            if self._extras and len(values) > 5:
                self.not_stored[self._extras] += 1
                values = values[:4]
            elif len(values) % 2 and len(values) > 4 and (0 <= values[-1] <= 1 or not values[-1] % 1):
                self.not_stored["confidence score" if values.pop() <= 1 else "track id"] += 1
            found = _object(description.names[int(class_id)] if description else f"{class_id:.0f}", values)
            self._highest_id = max(self._highest_id, int(class_id))
            return found

        name, lines = item.file.name, self._lines.pop(item.file.name)
        return self.with_shapes(item, lines, parse, in_fractions=True, place_of=lambda at: f"{name}:{at[0]}")

    def names_its_folders(self) -> bool:
        probe = Yolo(self.listing, self.claimed)
        for description in probe._descriptions():
            probe._read_splits(description)
        return any(probe.splits.values())

    def _descriptions(self) -> list[_Description]:
        files, pinned, found = self.files, self.listing.pinned, []
        yamls = files.helpers(lambda f: f.suffix in (".yaml", ".yml") and _DESCRIPTION.search(files.head(f)))
        lists = files.helpers(lambda file: _NAME_FILES.fullmatch(file.base_name))
        for file in yamls or [file for file in lists if file.suffix == ".names"] or lists:
            with self.required(file) as content:
                names = dict(enumerate(clean(line) for _, line in content.lines()))
                found.append(_from_yaml(content) if yamls else _Description(file, distinct_names(names)))
        if not found and pinned and pinned.names:
            return [_Description(self.claimed[0]._replace(name=pinned.origin), dict(enumerate(pinned.names)))]
        return found

    def _read_splits(self, description: _Description) -> None:
        for split, places in description.splits.items():
            for place in places:
                if place.lower().endswith(".txt"):
                    self._read_list(place, description.file, split)
                else:
                    self.splits[split].update(self._below(place, description.file))

    def _below(self, place: str, file: File) -> list[int]:
        """Returns the images in a folder. Its path is often from another machine, so its end must do."""
        levels = [level for level in place.replace("\\", "/").split("/") if level not in ("", ".", "..")]
        for start in range(len(levels)):
            if split_of("/".join(levels[start:])) != split_of("/".join(levels)):
                break
            for home in dict.fromkeys((posixpath.dirname(file.path), "")):
                prefix = posixpath.join(home, *levels[start:], "")
                if images := [at for at, path in enumerate(self.listing.paths) if path.startswith(prefix)]:
                    return images
        return []

    def _read_list(self, place: str, near: File, split: str) -> None:
        lists = self.files.helpers(lambda file: file.base_name == place.replace("\\", "/").rpartition("/")[2])
        if lists:
            self.read_split_list(max(lists, key=lambda file: shared_levels(file.folder, near.folder)), split)

    def _read_darknet_lists(self) -> None:
        """Reads the lists that obj.data names, or else train.txt and its like. darknet's `valid` is eval."""
        for file in self.files.candidates(".data"):
            if re.search(r"(?m)^[ \t]*classes\s*=", self.files.head(file)):
                with self.required(file) as content:
                    for key, place in re.findall(r"(?m)^[ \t]*(train|valid|test)\s*=(.+)", content.text):
                        self._read_list(place.strip(), file, split_names.canonical(key))
        lists = self.files.helpers(lambda file: file.suffix == ".txt" and split_names.well_known(file.stem))
        for file in [] if any(self.splits.values()) else lists:
            if not self.listing.index.of_file(file):
                self.read_split_list(file, split_names.canonical(file.stem))

    @staticmethod
    def write(images: Sequence[ExportedImage], class_names: Sequence[str]) -> Iterator[tuple[str, str]]:
        """Yields the path and the text of each image's labels, and of data.yaml."""
        import yaml

        ids = {name: number for number, name in enumerate(class_names)}
        for path, split, (height, width), objects in images:
            lines = []
            for each in objects or ():
                left, top, right, bottom = each.box
                centred = (left + right) / 2, (top + bottom) / 2, right - left, bottom - top
                fractions = map(operator.truediv, centred, (width, height) * 2)
                lines.append("{} {:.7f} {:.7f} {:.7f} {:.7f}\n".format(ids[each.name], *fractions))
            if objects is not None:
                stem = posixpath.splitext(posixpath.basename(path))[0]
                yield posixpath.join(split or "", "labels", f"{stem}.txt"), "".join(lines)
        splits = split_names.in_order({each.split for each in images if each.split})
        folders = {"val" if split == split_names.EVAL else split: f"{split}/images" for split in splits}
        content = {**folders, "names": dict(enumerate(class_names))}
        yield "data.yaml", yaml.safe_dump(content, sort_keys=False, allow_unicode=True)


def mask_values_of_yaml(format: Format) -> dict[str, str]:
    """Returns the class of each value, as a data.yaml for masks has it."""
    for file in format.files.candidates(".yaml", ".yml"):
        if "masks_dir" not in format.files.head(file):
            continue
        with format.required(file) as content:
            found = _from_yaml(content)
        ids = {str(number): str(number) for number in found.names} | dict(found.label_mapping)
        names = {str(number): name for number, name in sorted(found.names.items())}
        pairs = [(value, names.get(str(to), IGNORED_CLASS)) for value, to in ids.items() if value.isdecimal()]
        places = {name: place for place, name in enumerate([*names.values(), IGNORED_CLASS])}
        return dict(sorted(pairs, key=lambda pair: places[pair[1]]))
    return {}


def _from_yaml(content: Content) -> _Description:
    """Reads names and splits. This loader makes only text, so nothing runs, and a class `no` stays a word."""
    import yaml  # Most conversions read none, and start sooner without it.

    try:
        given = yaml.load(content.text, yaml.BaseLoader)
        names: Any = given.get("names") or list(range(min(int(given["nc"]), limits.CLASSES_OF_OBJECTS + 1)))
        pairs = enumerate(names) if isinstance(names, list) else names.items()
        by_number = {int(number): model.class_name(name) for number, name in pairs}
    except (yaml.YAMLError, AttributeError, KeyError, TypeError, ValueError, RecursionError) as problem:
        raise Broken(f"it has no list of names that can be read ({' '.join(str(problem).split())})") from None
    mapping = given["label_mapping"] if isinstance(given.get("label_mapping"), dict) else {}
    root = given["path"] if isinstance(given.get("path"), str) else ""
    splits = {}
    for key, value in given.items():
        if split := split_names.well_known(key):
            places = value if isinstance(value, list) else [value]
            splits[split] = [posixpath.join(root, each) for each in places if each and isinstance(each, str)]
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


def _numbers(cells: list[str]) -> list[float]:
    with suppress(Broken):
        return [model.number(cell, "value") for cell in cells[1:]]
    return []


def _has_points_within_box(values: list[float]) -> bool:
    x, y, width, height, *rest = values
    points = [point for point in zip(rest[::2], rest[1::2], strict=False) if min(point) > 0]
    return all(abs(across - x) <= width and abs(down - y) <= height for across, down in points)


def _object(name: str, values: list[float]) -> Object:
    if len(values) < 4 or len(values) % 2:
        raise Broken(f"it has {len(values) + 1} values, where a box has 5, and a polygon 7, 9 or more")
    if not _LOWEST <= min(values) <= max(values) <= _HIGHEST:
        raise Broken("its values are not fractions of the image, from 0 to 1")
    if len(values) > 4:
        return model.from_outline(name, list(zip(values[::2], values[1::2], strict=True)))
    return Object(name, model.box_from(values, "center_xywh"))
