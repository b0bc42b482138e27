"""Hugging Face's layout: Parquet files that are named after their splits, with a column of images."""

import json
import posixpath
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq
import pyarrow_hotfix  # noqa: F401  Before Arrow 14.0.1, a crafted Parquet file could run code.

from imagerecords.errors import DataError, UsageError
from imagerecords.options import Options, split_names
from imagerecords.options.labels import MULTILABEL
from imagerecords.options.splits import is_patient_column
from imagerecords.reasons import Reason, Verdict
from imagerecords.sources.packed import Pack, Row, plain_path
from imagerecords.storage import Location
from imagerecords.wording import count, some, suggestion

_ROWS_AT_ONCE = 64
_SHARD = re.compile(r"(?P<split>[A-Za-z]\w*)-\d+-of-\d+(-\w+)?\.parquet")
_LABEL = re.compile(r"(?i)labels?|class|category|target")
_NAME = re.compile(r"(?i)((image|img)_?)?(file_?)?(name|path)|(image|img)_?(id|file)|file")
_NO_BYTES = Verdict(Reason.MISSING_FILE, "its row names an image, but holds none")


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
        self._root, self._schemas, self.files = root, schemas, schemas
        if len(sets := sorted({_set_of(path) for path in schemas})) > 1:
            raise UsageError(
                f"{root} holds several sets, in {some(sets)}. Give one of those folders as IMAGES."
            )
        fullest = max(schemas.values(), key=len)
        self._image = _chosen(fullest, options.inputs.image_column, _image_columns(fullest), "--image-column")
        names = [each.name for each in fullest if _NAME.fullmatch(each.name) and _is_text(each.type)]
        path_column = None if options.labels.labels else options.labels.path_column
        self._name = (
            _chosen(fullest, path_column, [], "--path-column") if path_column else next(iter(names), None)
        )
        self._label = _label_column(fullest, options)
        self.has_names = bool(self._label and _class_names(fullest, self._label))
        if self.has_names and pa.types.is_nested(fullest.field(self._label).type):
            self.task = MULTILABEL
        self._cells = [_chosen(fullest, name, [], "An option") for name in options.own_columns]
        everywhere = set.intersection(*(set(schema.names) for schema in schemas.values()))
        self._cells += sorted(filter(is_patient_column, everywhere - {self._label, *self._cells}))
        labels = f", with labels from {self._label!r}" if self._label else ""
        self.description = f"the column {self._image!r} of {count(len(schemas), 'Parquet file')}{labels}"
        self.check_splits({path: split_of(path) for path in schemas})

    def rows(self) -> Iterator[tuple[Row, bytes, Sequence[bytes]]]:
        for path in sorted(self._schemas, key=lambda path: (split_of(path) != split_names.TRAIN, path)):
            schema, split, stem = (
                self._schemas[path],
                split_of(path),
                plain_path(path.removesuffix(".parquet")),
            )
            if missing := [name for name in (self._image, *self._cells) if name not in schema.names]:
                raise DataError(
                    f"{self._root / path} has no column {missing[0]!r}. Leave it out with --exclude."
                )
            wanted = {self._image, self._name, self._label, *self._cells}
            columns = {name: _class_names(schema, name) for name in schema.names if name in wanted}
            classes = columns.get(self._label) or []
            if self._label in columns and bool(classes) != self.has_names:
                raise DataError(f"Only some files in {self._root} name their classes. Convert them apart.")
            self.class_names = list(dict.fromkeys(self.class_names + classes))
            for number, cells in enumerate(_cells_in(self._root / path, list(columns))):
                image = cells[self._image]
                data, name = (
                    (image.get("bytes"), image.get("path")) if isinstance(image, dict) else (image, None)
                )
                label, verdict = (
                    _named(cells.get(self._label), classes) if classes else (cells.get(self._label), None)
                )
                others = {each: _readable(cells[each], columns[each]) for each in self._cells}
                name = cells.get(self._name) or name
                row = Row(
                    f"{stem}/{number:06}", None if name is None else str(name), split, label, None, others
                )
                yield row._replace(verdict=_NO_BYTES if data is None else verdict), data or b"", ()


@contextmanager
def _opened(location: Location) -> Iterator[pq.ParquetFile]:
    try:
        with location.open_input() as file:
            yield pq.ParquetFile(file)
    except (pa.ArrowException, OSError, UnicodeError) as problem:
        is_pointer = location.stat().size < 1024 and location.read_bytes().startswith(
            b"version https://git-lfs"
        )
        raise DataError(
            f"{location} is a Git LFS pointer. Fetch the file with git lfs pull."
            if is_pointer
            else f"{location} is damaged or cut short ({problem!s:.200}). Download it again, or leave it out."
        ) from None


def _cells_in(location: Location, columns: list[str]) -> Iterator[dict[Any, Any]]:
    with _opened(location) as file:
        for group in range(file.num_row_groups):
            for batch in file.iter_batches(_ROWS_AT_ONCE, [group], columns, use_threads=False):
                yield from batch.to_pylist()


def split_of(path: str) -> str | None:
    """Reads `data/train-00000-of-00002.parquet`, `train/0000.parquet` and `train.parquet`."""
    folder, name = posixpath.split(path)
    words = [*re.findall("[A-Za-z]+", name), posixpath.basename(folder).removeprefix("partial-")]
    known = next(filter(None, map(split_names.well_known, words)), None)
    shard = _SHARD.fullmatch(name)
    if shard and shard["split"].lower() not in ("data", "part", "shard") and name.isascii():
        return split_names.canonical(shard["split"][:64])
    return known


def _set_of(path: str) -> str:
    folder = posixpath.dirname(path)
    is_of_split = split_names.well_known(posixpath.basename(folder).removeprefix("partial-"))
    return (posixpath.dirname(folder) if is_of_split else folder) or "."


def _is_text(kind: pa.DataType) -> bool:
    return kind in (pa.string(), pa.large_string())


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


def _class_names(schema: pa.Schema, column: str) -> list[str]:
    names = _feature(schema, column).get("names")
    return list(map(str, names)) if isinstance(names, list) else []


def _label_column(schema: pa.Schema, options: Options) -> str | None:
    labels = options.labels
    if not labels.wants_own_labels:
        return None
    if labels.label_column[1:]:
        raise UsageError("Parquet files of images take one --label-column. Carry others with --keep-column.")
    classes = [name for name in schema.names if _class_names(schema, name)]
    called = [name for name in classes or schema.names if _LABEL.fullmatch(name)]
    name = _chosen(schema, next(iter(labels.label_column), None), called or classes, "--label-column")
    kind = schema.field(name).type
    kind = getattr(kind, "value_type", kind)
    if not (_is_text(kind) or pa.types.is_primitive(kind) or pa.types.is_null(kind)) or pa.types.is_temporal(
        kind
    ):
        raise UsageError(
            f"The column {name!r} holds {kind}, and labels are names, ids or numbers. Boxes and "
            "masks are not "
            "read from Parquet. Give another --label-column, or --task unlabelled."
        )
    return name


def _chosen(schema: pa.Schema, given: str | None, candidates: Sequence[str], flag: str) -> str:
    if given in schema.names or (given is None and len(candidates) == 1):
        return given or candidates[0]
    columns = f"The columns are {some(schema.names, 20)}."
    if given:
        raise UsageError(
            f"{flag} names the column {given!r}, but there is "
            f"none.{suggestion(given, schema.names)} {columns}"
        )
    doubt = f"{some(candidates)} could each be meant" if candidates else "No column is clearly the label"
    raise UsageError(
        f"{doubt}. {columns} Choose with {flag}{'' if candidates else ', or give --task unlabelled'}."
    )


def _named(ids: Any, classes: Sequence[str]) -> tuple[tuple[str, ...] | None, Verdict | None]:
    """Returns the names of an id or a list of them. Hugging Face writes -1 where there is no label."""
    if ids in (None, -1):
        return None, None
    listed = ids if isinstance(ids, list) else [ids]
    if odd := [each for each in listed if not isinstance(each, int) or not 0 <= each < len(classes)]:
        return None, Verdict(
            Reason.BAD_LABEL, f"its label {odd[0]!r:.40} is the id of none of the {len(classes):,} classes"
        )
    return tuple(classes[each] for each in listed), None


def _readable(cell: Any, classes: Sequence[str]) -> Any:
    """Returns a cell with the names of classes in place of their ids."""
    names = _named(cell, classes)[0] if classes else None
    return cell if names is None else names if isinstance(cell, list) else names[0]
