"""Hugging Face's layout: Parquet files that are named after their splits, with a column of images.

The header of a README beside them may say which files are which split, and name the classes.
"""

import fnmatch
import json
import posixpath
import re
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

import msgspec
import pyarrow as pa
import pyarrow.parquet as pq
import pyarrow_hotfix  # noqa: F401  Before Arrow 14.0.1, a crafted Parquet file could run code.

from imagerecords import text
from imagerecords.errors import DataError, UsageError
from imagerecords.options import Options, split_names
from imagerecords.options.labels import DETECTION, MULTILABEL, SEGMENTATION
from imagerecords.options.splits import is_patient_column
from imagerecords.reasons import Reason, Verdict
from imagerecords.sources.packed import Pack, PackedObject, Row, plain_path
from imagerecords.storage import Location
from imagerecords.wording import count, some, suggestion

_ROWS_AT_ONCE = 64
_TEXT = (pa.string(), pa.large_string())
_SHARD = re.compile(r"(?P<split>\w+(\.\w+)*)-\d+-of-\d+(-\w+)?\.parquet")
_LABEL = re.compile(r"(?i)labels?|class|category|target")
_NAME = re.compile(r"(?i)((image|img)_?)?(file_?)?(name|path)|(image|img)_?(id|file)|file")
_OBJECT_CLASS = re.compile(r"(?i)(categor(y|ies)|labels?|class(es)?)(_id)?")
_MASK = re.compile(r"(?i)labels?|annotations?|masks?|segmentation(_?(map|mask))?")
_NO_BYTES = Verdict(Reason.MISSING_FILE, "its row names an image, but holds none")
_HEADER = re.compile(r"\A\s*---[ \t\r]*\n(.*?)\n---", re.DOTALL)
_DEEPEST = 6  # YAML's aliases can make a loop.


class ParquetPack(Pack):
    @classmethod
    def of(cls, root: Location, paths: Sequence[str], options: Options) -> "ParquetPack | None":
        """Returns the pack of those files that hold images."""
        schemas = {}
        for path in sorted(paths):
            with _opened(root / path) as file:
                schemas[path] = file.schema_arrow
        schemas = {path: schema for path, schema in schemas.items() if _image_columns(schema)}
        return cls(root, schemas, options) if schemas else None

    def __init__(self, root: Location, schemas: dict[str, pa.Schema], options: Options) -> None:
        super().__init__(options)
        self._root, self.files, self._card = root, schemas, _DatasetCard(root)
        self._splits = _with_own_names(self._card.splits_of(schemas) or _splits_by_name(root, schemas))
        self._schemas = schemas = {path: schemas[path] for path in self._splits}
        fullest = max(schemas.values(), key=len)
        images = _image_columns(fullest)
        masks = [name for name in images if _MASK.fullmatch(name)] if len(images) == 2 else []
        others = [name for name in images if name not in masks] or images
        self._image = _chosen(fullest, options.inputs.image_column, others, "--image-column")
        names = [each.name for each in fullest if _NAME.fullmatch(each.name) and each.type in _TEXT]
        path_column = None if options.labels.labels else options.labels.path_column
        self._name = (
            _chosen(fullest, path_column, [], "--path-column") if path_column else next(iter(names), None)
        )
        shapes = [name for name in (*masks, "objects") if name in fullest.names and name != self._image]
        self._label = self._label_column(fullest, shapes)
        self.has_names = bool(self._label and self._class_names(fullest, self._label))
        self._has_masks = self._label in masks
        if self._label in shapes:
            self.task, self.box_format = SEGMENTATION if self._has_masks else DETECTION, None
        elif self.has_names and pa.types.is_nested(fullest.field(self._label).type):
            self.task = MULTILABEL
        self._cells = [_chosen(fullest, name, [], "An option") for name in options.own_columns]
        everywhere = set.intersection(*(set(schema.names) for schema in schemas.values()))
        self._cells += sorted(filter(is_patient_column, everywhere - {self._label, *self._cells}))
        labels = f", with labels from {self._label!r}" if self._label else ""
        self.description = f"the column {self._image!r} of {count(len(schemas), 'Parquet file')}{labels}"
        self.check_splits(self._splits)

    def _label_column(self, schema: pa.Schema, shapes: Sequence[str]) -> str | None:
        """Returns the column of labels. `shapes` are those that hold boxes or masks."""
        labels = self._options.labels
        if not labels.wants_own_labels:
            return None
        if labels.label_column[1:]:
            raise UsageError(
                "Parquet files of images take one --label-column. Carry others with --keep-column."
            )
        plain = [name for name in schema.names if name not in shapes]
        classes = [name for name in plain if self._class_names(schema, name)]
        called = [name for name in plain if _LABEL.fullmatch(name)]
        whole = [name for name in called if name in classes] or [*called, *classes]
        candidates = shapes if labels.wants_shapes else whole if labels.asked_task else [*whole, *shapes]
        name = _chosen(schema, next(iter(labels.label_column), None), candidates, "--label-column")
        kind = getattr(schema.field(name).type, "value_type", schema.field(name).type)
        is_plain = kind in _TEXT or pa.types.is_primitive(kind) or pa.types.is_null(kind)
        if name not in shapes and (not is_plain or pa.types.is_temporal(kind)):
            raise UsageError(
                f"The column {name!r} holds {kind}, and labels are names, ids or numbers. "
                "Give another --label-column, or --task unlabelled."
            )
        return name

    def _class_names(self, schema: pa.Schema, column: str) -> list[str]:
        """The README overrules what the files say, as it does for Hugging Face."""
        return self._card.class_names(column) or _names_within(_feature(schema, column))

    def rows(self) -> Iterator[tuple[Row, bytes, Sequence[bytes]]]:
        for path in sorted(self._schemas, key=lambda path: (self._splits[path] != split_names.TRAIN, path)):
            schema, split = self._schemas[path], self._splits[path]
            stem = plain_path(path.removesuffix(".parquet"))
            if missing := [name for name in (self._image, *self._cells) if name not in schema.names]:
                raise DataError(
                    f"{self._root / path} has no column {missing[0]!r}. Leave it out with --exclude."
                )
            wanted = {self._image, self._name, self._label, *self._cells}
            columns = {name: self._class_names(schema, name) for name in schema.names if name in wanted}
            classes = columns.get(self._label) or []
            if self._label in columns and bool(classes) != self.has_names:
                raise DataError(f"Only some files in {self._root} name their classes. Convert them apart.")
            self.class_names = list(dict.fromkeys(self.class_names + classes))
            for number, cells in enumerate(_cells_in(self._root / path, list(columns))):
                data, name = _bytes_and_path(cells[self._image])
                name = cells.get(self._name) or name
                others = {each: _readable(cells[each], columns[each]) for each in self._cells}
                row = Row(f"{stem}/{number:06}", None if name is None else str(name), split, cells=others)
                row, masks = self._labelled(row, cells.get(self._label), classes)
                yield row._replace(verdict=_NO_BYTES) if data is None else row, data or b"", masks

    def _labelled(self, row: Row, cell: Any, classes: Sequence[str]) -> tuple[Row, Sequence[bytes]]:
        if self._has_masks:
            mask, _ = _bytes_and_path(cell)
            return (row._replace(objects=[]), [mask]) if mask else (row, ())
        if self._label == "objects":
            try:
                return row._replace(objects=None if cell is None else objects_in(cell, classes)), ()
            except ValueError as problem:
                return row._replace(verdict=Verdict(Reason.BAD_ANNOTATION, str(problem))), ()
        label, verdict = _named(cell, classes) if classes else (cell, None)
        return row._replace(label=label, verdict=verdict), ()


def _bytes_and_path(cell: Any) -> tuple[bytes | None, str | None]:
    return (cell.get("bytes"), cell.get("path")) if isinstance(cell, dict) else (cell, None)


def objects_in(cell: Any, classes: Sequence[str] = ()) -> list[PackedObject]:
    """Reads a row's `objects`: a list of them, or a list for each of their fields. It raises a ValueError."""
    if isinstance(cell, dict):
        lists = {key: each for key, each in cell.items() if isinstance(each, list) and each}
        cell = [dict(zip(lists, values, strict=True)) for values in zip(*lists.values(), strict=True)]
    if not isinstance(cell := cell or [], list) or not all(isinstance(each, dict) for each in cell):
        raise ValueError("its objects are neither a list of them nor a list for each field")
    found = []
    for each in cell:
        name = next((value for key, value in each.items() if _OBJECT_CLASS.fullmatch(key)), "object")
        if classes and not (names := _named(name, classes)[0]):
            raise ValueError(
                f"an object's class {name!r:.40} is the id of none of the {len(classes):,} classes"
            )
        box, is_crowd = each.get("bbox", each.get("bboxes")), each.get("iscrowd") in (1, "1")
        found.append(PackedObject(names[0] if classes and names else str(name), box, is_crowd=is_crowd))
    return found


@contextmanager
def _opened(location: Location) -> Iterator[pq.ParquetFile]:
    try:
        with location.open_input() as file:
            yield pq.ParquetFile(file)
    except (pa.ArrowException, OSError, UnicodeError) as problem:
        if location.stat().size < 1024 and location.read_bytes().startswith(b"version https://git-lfs"):
            raise DataError(f"{location} is a Git LFS pointer. Fetch the file with git lfs pull.") from None
        raise DataError(
            f"{location} is damaged or cut short ({problem!s:.200}). Download it again, or leave it out."
        ) from None


def _cells_in(location: Location, columns: list[str]) -> Iterator[dict[Any, Any]]:
    with _opened(location) as file:
        for group in range(file.num_row_groups):
            for batch in file.iter_batches(_ROWS_AT_ONCE, [group], columns, use_threads=False):
                yield from batch.to_pylist()


def _splits_by_name(root: Location, paths: Collection[str]) -> dict[str, str | None]:
    """Reads `train/0000.parquet`, or else `data/train-00000-of-00002.parquet` and `train.parquet`."""

    def mentioned(name: str) -> str | None:
        return next(filter(split_names.well_known, re.findall("[A-Za-z]+", name)), None)

    folders = {posixpath.dirname(path) for path in paths}
    above_splits = {posixpath.dirname(each) for each in folders if mentioned(posixpath.basename(each))}
    of_splits = {each for each in folders if each and posixpath.dirname(each) in above_splits}
    if len(sets := sorted({(posixpath.dirname(e) if e in of_splits else e) or "." for e in folders})) > 1:
        raise UsageError(f"{root} holds several sets, in {some(sets)}. Give one of those folders as IMAGES.")

    def split_of(folder: str, name: str) -> str | None:
        if folder in of_splits:
            return mentioned(own := posixpath.basename(folder)) or own.removeprefix("partial-")
        if (shard := _SHARD.fullmatch(name)) and shard["split"].lower() not in ("data", "part", "shard"):
            return shard["split"]
        return mentioned(name)

    return {path: split_of(*posixpath.split(path)) for path in paths}


def _with_own_names(splits: Mapping[str, str | None]) -> dict[str, str | None]:
    """Returns each file's split as a dataset names it. Two splits never become one."""
    given = {name.lower() if split_names.well_known(name) else name for name in splits.values() if name}
    names = {name: split_names.from_any_text(name) for name in sorted(given)}
    if merged := [name for name in names if list(names.values()).count(names[name]) > 1]:
        raise DataError(
            f"The splits {some(merged)} would all be {names[merged[0]]!r}. Rename the files of one, or leave "
            "them out with --exclude."
        )
    return {path: name and split_names.from_any_text(name) for path, name in splits.items()}


def _image_columns(schema: pa.Schema) -> list[str]:
    """Returns the columns of bytes. Those that Hugging Face calls images win."""

    def holds_bytes(kind: pa.DataType) -> bool:
        if pa.types.is_struct(kind):
            return any(each.name == "bytes" and holds_bytes(each.type) for each in kind)
        return kind in (pa.binary(), pa.large_binary())

    found = [
        each.name
        for each in schema
        if holds_bytes(each.type) and _feature(schema, each.name).get("_type") in (None, "Image", "Value")
    ]
    # A catalog, or a table of labels, may have a column of digests.
    return [name for name in found if pa.types.is_struct(schema.field(name).type)] or [
        name for name in found if re.search("(?i)im(a?ge?)|picture|photo|jpe?g|png|bytes|content|data", name)
    ]


def _feature(schema: pa.Schema, column: str) -> dict[str, Any]:
    """Returns what Hugging Face says of a column, or of its items if it holds lists."""
    try:
        feature = json.loads((schema.metadata or {})[b"huggingface"])["info"]["features"][column]
        feature = feature[0] if isinstance(feature, list) else feature
        return dict(feature.get("feature", feature))
    except (ValueError, LookupError, TypeError, AttributeError):
        return {}


def _chosen(schema: pa.Schema, given: str | None, candidates: Sequence[str], flag: str) -> str:
    if given in schema.names or (given is None and len(candidates) == 1):
        return given or candidates[0]
    columns = f"The columns are {some(schema.names, 20)}."
    if given:
        nearest = suggestion(given, schema.names)
        raise UsageError(f"{flag} names the column {given!r}, but there is none.{nearest} {columns}")
    if candidates:
        raise UsageError(f"{some(candidates)} could each be meant. {columns} Choose with {flag}.")
    raise UsageError(
        f"No column is clearly the label. {columns} Choose with {flag}, or give --task unlabelled."
    )


def _named(ids: Any, classes: Sequence[str]) -> tuple[tuple[str, ...] | None, Verdict | None]:
    """Returns the names of an id or a list of them. Hugging Face writes -1 where there is no label."""
    if ids in (None, -1):
        return None, None
    if odd := [each for each in _listed(ids) if not isinstance(each, int) or not 0 <= each < len(classes)]:
        detail = f"its label {odd[0]!r:.40} is the id of none of the {len(classes):,} classes"
        return None, Verdict(Reason.BAD_LABEL, detail)
    return tuple(classes[each] for each in _listed(ids)), None


def _readable(cell: Any, classes: Sequence[str]) -> Any:
    """Returns a cell with the names of classes in place of their ids."""
    names = _named(cell, classes)[0] if classes else None
    return cell if names is None else names if isinstance(cell, list) else names[0]


class _Files(msgspec.Struct):
    split: str
    path: str | list[str]


class _Config(msgspec.Struct):
    config_name: str = "default"
    default: str = ""
    data_files: str | list[str | _Files] | dict[str, str | list[str]] | None = None

    @property
    def globs(self) -> dict[str, list[str]]:
        """The globs of each split."""
        if isinstance(self.data_files, dict):
            return {split: _listed(globs) for split, globs in self.data_files.items()}
        return {each.split: _listed(each.path) for each in self.data_files or () if isinstance(each, _Files)}

    def splits_of(self, paths: Collection[str]) -> dict[str, str | None]:
        return {
            path: split
            for split, globs in self.globs.items()
            for glob in globs
            for spelling in (glob, glob.replace("**/", ""))  # That may stand for no folder at all.
            for path in fnmatch.filter(paths, spelling.removeprefix("./"))
        }


class _Info(msgspec.Struct):
    config_name: str = "default"
    features: Any = None


class _Header(msgspec.Struct):
    configs: list[_Config | str] | _Config | str = []
    dataset_info: _Info | list[_Info] | str = []


class _DatasetCard:
    """The header of the README, if there is one."""

    def __init__(self, root: Location) -> None:
        import yaml

        self.file = file = root / "README.md"
        self._config = "default"
        """The one whose files are read."""
        found = _HEADER.match(text.decode(file.read_bytes(), errors="replace").text if file.exists() else "")
        header = found[1] if found and re.search("data_files|class_label", found[1]) else ""
        try:
            given = msgspec.convert(yaml.load(header, yaml.BaseLoader) or {}, _Header)
        except (yaml.YAMLError, msgspec.ValidationError, RecursionError) as problem:
            raise DataError(
                f"The header of {file} cannot be read ({' '.join(str(problem).split())}), and it may name "
                "the splits and classes. Correct it, or remove it."
            ) from None
        self._configs = {
            each.config_name: each for each in _listed(given.configs) if isinstance(each, _Config)
        }
        self._infos = [each for each in _listed(given.dataset_info) if isinstance(each, _Info)]

    def splits_of(self, paths: Collection[str]) -> dict[str, str | None]:
        """Returns the split of each file of the one config that is here, or else of the default one."""
        found = {name: own for name, each in self._configs.items() if (own := each.splits_of(paths))}
        chosen = [name for name, each in self._configs.items() if each.default.lower() == "true"]
        names = [name for name in found if name in (chosen or ["default"])] or list(found)
        if names[1:]:
            raise UsageError(
                f"{self.file} lists several sets, the configs {some(names)}. Leave out the files of all but "
                "one with --exclude."
            )
        if not names:
            return {}
        self._config, unlisted = names[0], set(paths).difference(*found.values())
        if unlisted and (absent := self._configs[self._config].globs.keys() - found[self._config].values()):
            raise DataError(
                f"No file fits what {self.file} lists for the split {some(sorted(absent))}, and it does not "
                f"list {some(sorted(unlisted), 3)}. Correct its header, or leave those out with --exclude."
            )
        return found[self._config]

    def class_names(self, column: str) -> list[str]:
        own = [
            each.features for each in self._infos if each.config_name == self._config or not self._infos[1:]
        ]
        features = own[0] if own and isinstance(own[0], list) else []
        return _names_within(
            [each for each in features if isinstance(each, dict) and each.get("name") == column]
        )


def _listed(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [value]


def _names_within(feature: Any, depth: int = 0) -> list[str]:
    """Returns the names of the first ClassLabel in a feature, as a README or a file's metadata has it."""
    if isinstance(feature, dict) and isinstance(names := feature.get("names"), list | dict):
        by_id = dict(enumerate(names)) if isinstance(names, list) else names
        return [str(by_id[key]) for key in sorted(by_id, key=lambda key: (len(str(key)), str(key)))]
    inner = feature.values() if isinstance(feature, dict) else feature if isinstance(feature, list) else ()
    found = (_names_within(each, depth + 1) for each in inner if depth < _DEEPEST)
    return next(filter(None, found), [])
