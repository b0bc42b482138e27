"""Options for finding the images and their labels."""

import os
import re
import unicodedata
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from imagerecords.errors import UsageError
from imagerecords.options import values
from imagerecords.options.declaration import one_of, option, repeated

CLASSIFICATION = "classification"
MULTILABEL = "multilabel"
REGRESSION = "regression"
UNLABELLED = "unlabelled"
DETECTION = "detection"
INSTANCES = "instances"
SEGMENTATION = "segmentation"

ANNOTATION_TASKS = (DETECTION, INSTANCES, SEGMENTATION)
TASKS = (CLASSIFICATION, MULTILABEL, REGRESSION, UNLABELLED, *ANNOTATION_TASKS)

LABEL_FORMATS = (
    *("table", "xlsx", "label-studio", "vertex", "fiftyone", "cvat", "caffe", "open-images"),
    *("coco", "voc", "yolo", "labelme", "via", "create-ml", "hugging-face", "webdataset", "masks"),
)
BOX_FORMATS = [
    prefix + name
    for prefix in ("", "rel_")
    for name in ("xyxy", "yxyx", "xywh", "center_xywh", "center_yxhw")
]

_PATTERN_GROUPS = ("label", "split", "group")
_MASK_VALUE = r"#[0-9a-fA-F]{6}|\(?\d{1,3}(?: *[,: ] *\d{1,3}){2}\)?|\d{1,5}"


@dataclass(frozen=True, eq=False)
class InMemory:
    """Labels from Python: a dict, a list of rows, or a pandas or Arrow table."""

    table: Any

    def __str__(self) -> str:
        return f"<{type(self.table).__name__}>"


class EarlierClasses(str):
    """A value of `classes` that names the file of a baseline or an earlier span. New classes may follow."""


def _table(value: Any) -> str | InMemory:
    if isinstance(value, str | os.PathLike):
        return values.path(value)
    if isinstance(value, Mapping) or type(value).__module__.partition(".")[0] in ("pandas", "pyarrow"):
        return InMemory(value)
    raise ValueError("give a file, a dict of path to label, or a pandas or Arrow table")


def _classes(value: Any) -> str | tuple[str, ...]:
    return values.several(values.text)(value) if isinstance(value, list | tuple) else values.path(value)


def _pattern(value: Any) -> str:
    given = value.pattern if isinstance(value, re.Pattern) else value
    text = unicodedata.normalize("NFC", values.text(given))
    try:
        unknown = [name for name in re.compile(text).groupindex if name not in _PATTERN_GROUPS]
    except (re.error, OverflowError, RecursionError) as problem:
        raise ValueError(
            f"it is not a regular expression ({problem}); name a group as (?P<label>...)"
        ) from None
    if unknown:
        raise ValueError(f"the group {unknown[0]!r} means nothing; name groups label, split or group")
    return text


def _encoding(value: Any) -> str:
    try:
        "".encode(name := values.text(value).strip())
    except (LookupError, ValueError):
        raise ValueError("give an encoding that Python knows, such as gbk, cp932, cp1251 or utf-8") from None
    return name


def _mask_values(value: Any) -> tuple[str, ...]:
    """Parses pairs into `128=cell` and `#ff0000=road`. They stay a list, since their order gives the ids."""
    if isinstance(value, Mapping):
        value = [f"{key}={name}" for key, name in value.items()]
    text = ",".join(values.several(values.text)(value))
    before, *parts = re.split(rf"(?:^|,) *({_MASK_VALUE}) *=", text)
    pairs: dict[str, str] = {}
    for key, name in zip(parts[::2], parts[1::2], strict=True):
        numbers = [] if key.startswith("#") else [int(each) for each in re.findall(r"\d+", key)]
        if numbers[1:] and max(numbers) > 255:
            raise ValueError(f"{key} is no colour; give red, green and blue from 0 to 255")
        key = f"#{bytes(numbers).hex()}" if numbers[1:] else str(numbers[0]) if numbers else key.lower()
        if key in pairs:
            raise ValueError(f"{key} is there twice; give it once")
        pairs[key] = unicodedata.normalize("NFC", name.strip(" ,"))
    if before or not pairs or any(not name or "=" in name for name in pairs.values()):
        raise ValueError("give grey levels or colours with their classes, as in 0=background,#ff0000=road")
    return tuple(f"{key}={name}" for key, name in pairs.items())


def _separator(value: Any) -> str:
    return "\t" if value == r"\t" else values.text(value)


@dataclass(frozen=True, kw_only=True)
class LabelOptions:
    """Files and labels"""

    labels: tuple[str | InMemory, ...] = repeated(
        _table,
        metavar="FILE|FOLDER",
        help="Takes labels from a table (CSV, TSV, text, JSON, JSON Lines, Parquet, Excel), a tool's export, "
        "or a folder of annotations or masks, instead of class folders. Repeat it for several.",
    )
    corrections: tuple[str, ...] = repeated(
        values.path,
        metavar="FILE",
        help="A table with path, and new_label or drop, such as a filled-in `check --review`. It overrides "
        "the other labels of its rows, and a later one an earlier.",
    )
    label_format: str | None = one_of(
        LABEL_FORMATS,
        help="Whose export the labels are, where that is in doubt. 'table' reads any file by plain rules.",
    )
    label_column: tuple[str, ...] = repeated(
        values.text,
        metavar="COLUMN",
        help="The column of labels, by name or by number from 1. Repeat it to pick several 0/1 columns.",
    )
    path_column: str | None = option(
        None, parse=values.text, metavar="COLUMN", help="The column that names the images."
    )
    label_separator: str | None = option(
        None, parse=_separator, metavar="CHAR", help="Parts several labels in one cell."
    )
    path_pattern: str | None = option(
        None,
        parse=_pattern,
        metavar="REGEX",
        help="Searched in each path below IMAGES. The named groups label, split and group are used, and "
        "a file that does not match is ignored.",
    )
    exclude: tuple[str, ...] = repeated(
        values.text,
        metavar="GLOB",
        help="Leaves out files or folders: by name at any depth, or by path if the glob has a '/'.",
    )
    layout: str = one_of(
        ("auto", "classes"), "auto", help="'classes' takes the top folders as classes, however they look."
    )
    classes: str | tuple[str, ...] | None = option(
        None,
        parse=_classes,
        metavar="FILE",
        help="Pins the class ids: a name per line, a JSON list, or an earlier dataset.json.",
    )
    task: str | None = one_of(
        TASKS, help=f"One of {', '.join(TASKS)}. Regression, unlabelled and instances are never guessed."
    )
    masks: tuple[str, ...] = repeated(
        values.text,
        metavar="GLOB",
        help="Which files are masks, where the layout does not say. They pair with images by name.",
    )
    mask_values: tuple[str, ...] = option(
        (),
        parse=_mask_values,
        metavar="VALUE=CLASS,...",
        repeatable=True,
        help="The class of each grey level or colour in the masks (0=background,#ff0000=road), with ids in "
        "this order. Other values become 255, and are counted.",
    )
    box_format: str | None = one_of(
        BOX_FORMATS,
        help="The order of a box's four numbers, by Keras' names, where the file does not say. rel- before a "
        "name means fractions of the image.",
    )
    coordinates: str | None = one_of(
        ("upright", "stored"),
        help="Whether boxes and masks were drawn after a photo's EXIF turn, or before it. By default "
        "upright, unless they fit only the stored image.",
    )
    keep_column: tuple[str, ...] = repeated(
        values.text, metavar="NAME", help="Carries a column or a DICOM tag along, as image/meta/NAME."
    )
    text_encoding: str | None = option(
        None,
        parse=_encoding,
        metavar="NAME",
        help="The encoding of tables, lists and the names in a zip, such as gbk, cp932 or cp1251. Without "
        "it, files are read as UTF-8, UTF-16, UTF-32 or Windows-1252, and names as UTF-8 or code page 437.",
    )

    @property
    def asked_task(self) -> str | None:
        """The task that the options name or imply."""
        if not self.task and (self.masks or self.mask_values or self.label_format == "masks"):
            return SEGMENTATION
        return self.task or (MULTILABEL if self.label_separator else None)

    @property
    def has_label_pattern(self) -> bool:
        return "label" in re.compile(self.path_pattern or "").groupindex

    @property
    def wants_shapes(self) -> bool:
        return self.asked_task in ANNOTATION_TASKS

    @property
    def is_unlabelled(self) -> bool:
        return self.task == UNLABELLED

    @property
    def wants_own_labels(self) -> bool:
        """Whether the labels that records or rows hold are to be read."""
        return not (self.labels or self.is_unlabelled or self.has_label_pattern)

    def __post_init__(self) -> None:
        task = self.asked_task
        if self.label_separator and task != MULTILABEL:
            raise UsageError(f"--label-separator makes several labels, but --task is {task}. Drop one.")
        if self.mask_values and task != SEGMENTATION:
            raise UsageError(f"--mask-values is for segmentation, but --task is {task}. Drop one.")
        if (self.masks or self.coordinates) and task not in (None, *ANNOTATION_TASKS):
            given = "--masks" if self.masks else "--coordinates"
            raise UsageError(f"{given} is for boxes and masks, but --task is {task}. Drop one.")
