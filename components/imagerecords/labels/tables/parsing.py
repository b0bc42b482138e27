"""Reads a table of any format. Its content decides which, and its suffix only settles doubt."""

import json
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import islice, zip_longest
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from imagerecords.errors import DataError
from imagerecords.labels import numbers
from imagerecords.labels.cells import to_cell
from imagerecords.labels.files import Content
from imagerecords.labels.index import ImageIndex
from imagerecords.labels.tables.delimited import read_delimited
from imagerecords.labels.tables.dialects import SAMPLE_ROWS, NamesImage, has_image_suffix
from imagerecords.labels.tables.table import Table, from_columns, from_records, refuse_too_many_cells
from imagerecords.labels.tables.workbook import is_workbook, read_workbook
from imagerecords.options.labels import InMemory
from imagerecords.wording import some

_JSON_START = re.compile(r'\s*(\{\s*["}]|\[\s*[\[{"\]])')


def read_table(file: Content | InMemory, index: ImageIndex) -> Table:
    if isinstance(file, InMemory):
        return _read_in_memory(file.table, index)
    folder = file.file.folder

    def names_image(cell: str) -> bool:
        return index.find(cell, folder) is not None

    if file.data.startswith(b"PAR1"):
        return _read_parquet(file)
    if is_workbook(file):
        return read_workbook(file, names_image)
    read = read_json if is_json(file) else read_delimited
    return read(file.name, folder, file.text, names_image)


def is_json(file: Content) -> bool:
    has_suffix = file.name.lower().endswith((".json", ".jsonl", ".ndjson"))
    return has_suffix or bool(_JSON_START.match(file.text))


def _read_in_memory(table: Any, index: ImageIndex) -> Table:
    """Reads a dict, or a pandas or Arrow table."""
    name = f"the {type(table).__name__} of labels"
    if isinstance(table, Mapping):
        return from_python(name, None, table, lambda cell: index.find(cell, None) is not None)
    if isinstance(table, pa.Table | pa.RecordBatch):
        return _from_arrow(name, None, pa.table(table.columns, names=table.schema.names))
    if not hasattr(table, "notna") or not hasattr(table, "index"):
        raise DataError(f"{name.capitalize()} is not a table. Give a DataFrame, a Series or an Arrow table.")
    frame = table if hasattr(table, "columns") else table.to_frame("label")
    levels = [frame.index.get_level_values(level) for level in range(frame.index.nlevels)]
    # A numbered index is only a row count, and could pass for the names of images such as 0.jpg.
    columns = [
        ("", level.tolist()) for level in levels if level.name is None and level.dtype.kind not in "iu"
    ]
    columns += [(level.name, level.tolist()) for level in levels if level.name is not None]
    columns += [
        (key, values.astype(object).where(values.notna(), None).tolist()) for key, values in frame.items()
    ]
    return from_columns(name, None, columns)


def _read_parquet(file: Content) -> Table:
    try:
        parquet = pq.ParquetFile(pa.BufferReader(file.data))
        refuse_too_many_cells(file.name, parquet.metadata.num_rows * parquet.metadata.num_columns)
        return _from_arrow(file.name, file.file.folder, parquet.read())
    except (pa.ArrowException, OSError) as problem:
        raise DataError(f"{file.name} is damaged Parquet: {problem} Save it again.") from None


def _from_arrow(name: str, folder: str | None, table: pa.Table) -> Table:
    table = table.flatten()
    # pandas saves an index that has no name under such a one.
    headings = ["" if heading.startswith("__index_level_") else heading for heading in table.column_names]
    return from_columns(
        name, folder, list(zip(headings, (c.to_pylist() for c in table.columns), strict=True))
    )


_SPACE = re.compile(r"\s*")
_SHAPES = 'Give a list of objects, as in [{"file": "a.jpg", "label": "cat"}], or {"a.jpg": "cat"}.'


def read_json(name: str, folder: str, text: str, names_image: NamesImage) -> Table:
    try:
        values = list(parse_json(text, name))
        if len(values) > 1 and all(isinstance(value, Mapping) and len(value) == 1 for value in values):
            merged = {key: item for value in values for key, item in value.items()}
            values = [merged] if len(merged) == len(values) else values
        return from_python(name, folder, values[0] if len(values) == 1 else values, names_image)
    except json.JSONDecodeError as problem:
        raise DataError(
            f"{name}, line {problem.lineno}, column {problem.colno}, is not valid JSON: {problem.msg}. "
            "JSON allows no comments, and no comma after the last item."
        ) from None
    except RecursionError:
        raise DataError(f"{name} is nested too deeply to be a table. {_SHAPES}") from None


def json_values(file: Content) -> list[Any]:
    """Returns the objects of a JSON list or of JSON Lines, or nothing if it holds anything else."""
    if file.is_binary or not file.text.lstrip().startswith(("[", "{")):
        return []
    with suppress(ValueError, RecursionError):  # Read as a plain table, it gets the message for that.
        values = list(parse_json(file.text, file.name))
        rows = values[0] if len(values) == 1 and isinstance(values[0], list) else values
        return rows if all(isinstance(row, dict) for row in rows) else []
    return []


def parse_json(text: str, name: str) -> Iterator[Any]:
    """Yields one value for JSON, and one per line for JSON Lines. Numbers keep their spelling."""

    def unique(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
        found: dict[str, Any] = {}
        for key, value in pairs:
            if found.setdefault(key, value) not in (value,):  # `in` takes a NaN for itself.
                raise DataError(f"{name} gives {key!r} twice, with different values. Keep one.")
        return found

    decoder = json.JSONDecoder(parse_int=str, parse_float=str, object_pairs_hook=unique)
    position = 0
    while (space := _SPACE.match(text, position)) and space.end() < len(text):
        value, position = decoder.raw_decode(text, space.end())
        yield value


def from_python(name: str, folder: str | None, value: Any, names_image: NamesImage) -> Table:
    if isinstance(value, Mapping):
        return _from_mapping(name, folder, value, names_image)
    if isinstance(value, list) and all(isinstance(item, Mapping) for item in value):
        return from_records(name, folder, value)
    if isinstance(value, list) and not any(isinstance(item, Mapping) for item in value):
        rows = [item if isinstance(item, list) else [item] for item in value]
        return replace(from_columns(name, folder, list(enumerate(zip_longest(*rows)))), header=None)
    raise DataError(f"{name} is not a table. {_SHAPES}")


def _from_mapping(name: str, folder: str | None, value: Mapping[Any, Any], names_image: NamesImage) -> Table:
    """Reads a mapping, whose shape shows by where the names of images are in it."""

    def texts(items: Any) -> set[str]:
        cells = (to_cell(item) for item in islice(items, SAMPLE_ROWS) if not isinstance(item, Mapping | list))
        return {cell for cell in cells if isinstance(cell, str)}

    inner = [
        item.values() if isinstance(item, Mapping) else item if isinstance(item, list | tuple) else [item]
        for item in islice(value.values(), SAMPLE_ROWS)
    ]
    has_file_names = any(has_image_suffix(text) for items in (value, *inner) for text in texts(items))
    has_numbered_keys = all(map(numbers.is_number, texts(value)))

    def named(items: Any) -> int:
        """Counts the names of images. Beside file names, a bare number is a class or a counter."""
        return sum(
            (names_image(text) and not (has_file_names and numbers.is_number(text)))
            or (has_numbered_keys and has_image_suffix(text))
            for text in texts(items)
        )

    lists = {key: item for key, item in value.items() if isinstance(item, list | tuple)}
    tables = [key for key, item in lists.items() if item and isinstance(item[0], Mapping | list)]
    in_keys = named(value)
    in_lists = [named(item) for item in islice(lists.values(), SAMPLE_ROWS)]
    are_alike = len(set(map(len, lists.values()))) == 1
    words = (text for item in islice(lists.values(), SAMPLE_ROWS) for text in texts(item))
    has_paths = are_alike and any(names_image(text) and not numbers.is_number(text) for text in words)
    if tables and not in_keys and not has_paths:
        if len(tables) > 1:
            raise DataError(
                f"{name} holds several tables: {some(tables)}. Save one that has paths and labels."
            )
        return from_python(name, folder, list(lists[tables[0]]), names_image)
    if len(lists) == len(value) and max(in_lists, default=0) > in_keys:
        if are_alike and not _all_hold_images(in_lists):
            return from_columns(name, folder, list(lists.items()))
        pairs = [(path, label) for label, paths in lists.items() for path in paths]
        return _pairs(name, folder, [path for path, _ in pairs], [label for _, label in pairs])
    if value and all(isinstance(item, Mapping) for item in value.values()):
        if any(named(items) > max(in_keys, 1) for items in inner):
            # What pandas' to_json writes: column, then row, then value.
            rows = dict.fromkeys(row for column in value.values() for row in column)
            return from_columns(name, folder, [(key, [*map(item.get, rows)]) for key, item in value.items()])
        return from_records(name, folder, [{"": key, **item} for key, item in value.items()])
    if not in_keys and named(value.values()):
        return from_records(name, folder, [value])
    return _pairs(name, folder, list(value), list(value.values()))


def _all_hold_images(named_per_list: Sequence[int]) -> bool:
    return 2 * min(named_per_list) > max(named_per_list)


def _pairs(name: str, folder: str | None, paths: Sequence[Any], labels: Sequence[Any]) -> Table:
    return replace(from_columns(name, folder, [("path", paths), ("label", labels)]), path_column=0)
