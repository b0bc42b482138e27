"""Reads a table of any format. Its content decides which, and its suffix only settles doubt."""

import json
import re
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import islice, zip_longest
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from imagerecords.errors import DataError
from imagerecords.labels import numbers
from imagerecords.labels.cells import clean, to_cell
from imagerecords.labels.files import Content
from imagerecords.labels.index import ImageIndex
from imagerecords.labels.tables.delimited import SAMPLE_ROWS, NamesImage, has_image_suffix, read_delimited
from imagerecords.labels.tables.table import Table, refuse_too_many_cells
from imagerecords.labels.tables.workbook import read_workbook
from imagerecords.options.labels import InMemory
from imagerecords.wording import some

_JSON_START = re.compile(r'\s*(\{\s*["}]|\[\s*[\[{"\]])')
_SPACE = re.compile(r"\s*")
_SHAPES = 'Give a list of objects, as in [{"file": "a.jpg", "label": "cat"}], or {"a.jpg": "cat"}.'


def read_table(file: Content | InMemory, index: ImageIndex) -> Table:
    folder = file.file.folder if isinstance(file, Content) else None

    def names_image(cell: str) -> bool:
        return index.find(cell, folder) is not None

    if isinstance(file, InMemory):
        table = _read_in_memory(file.table, names_image)
    elif file.data.startswith(b"PAR1"):
        table = _read_parquet(file)
    elif file.data.startswith(b"PK\3\4") and b"xl/workbook.xml" in file.data:
        table = read_workbook(file, names_image)
    else:
        table = read_json(file, names_image) if is_json(file) else read_delimited(file, names_image)
    return replace(table, folder=folder)


def is_json(file: Content) -> bool:
    has_suffix = file.name.lower().endswith((".json", ".jsonl", ".ndjson"))
    return has_suffix or bool(_JSON_START.match(file.text))


def _read_in_memory(table: Any, names_image: NamesImage) -> Table:
    """Reads a dict, or a pandas or Arrow table."""
    name = f"the {type(table).__name__} of labels"
    if isinstance(table, Mapping):
        return _from_python(name, table, names_image)
    if isinstance(table, pa.Table | pa.RecordBatch):
        return _from_arrow(name, pa.table(table.columns, names=table.schema.names))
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
    return _from_columns(name, columns)


def _read_parquet(file: Content) -> Table:
    try:
        parquet = pq.ParquetFile(pa.BufferReader(file.data))
        refuse_too_many_cells(file.name, parquet.metadata.num_rows * parquet.metadata.num_columns)
        return _from_arrow(file.name, parquet.read())
    except (pa.ArrowException, OSError) as problem:
        raise DataError(f"{file.name} is damaged Parquet: {problem} Save it again.") from None


def _from_arrow(name: str, table: pa.Table) -> Table:
    table = table.flatten()
    # pandas saves an index that has no name under such a one.
    headings = ["" if heading.startswith("__index_level_") else heading for heading in table.column_names]
    return _from_columns(name, zip(headings, (c.to_pylist() for c in table.columns), strict=True))


def read_json(file: Content, names_image: NamesImage) -> Table:
    try:
        values = list(_parse_json(file))
        if len(values) > 1 and all(isinstance(value, Mapping) and len(value) == 1 for value in values):
            merged = {key: item for value in values for key, item in value.items()}
            values = [merged] if len(merged) == len(values) else values
        return _from_python(file.name, values[0] if len(values) == 1 else values, names_image)
    except json.JSONDecodeError as problem:
        raise DataError(
            f"{file.name}, line {problem.lineno}, column {problem.colno}, is not valid JSON: {problem.msg}. "
            "JSON allows no comments, and no comma after the last item."
        ) from None
    except RecursionError:
        raise DataError(f"{file.name} is nested too deeply to be a table. {_SHAPES}") from None


def json_values(file: Content) -> list[Any]:
    """Returns the objects of a JSON list or of JSON Lines, or nothing if it holds anything else."""
    if file.is_binary or not file.text.lstrip().startswith(("[", "{")):
        return []
    with suppress(ValueError, RecursionError):  # Read as a plain table, it gets the message for that.
        values = list(_parse_json(file))
        rows = values[0] if len(values) == 1 and isinstance(values[0], list) else values
        return rows if all(isinstance(row, dict) for row in rows) else []
    return []


def _parse_json(file: Content) -> Iterator[Any]:
    """Yields one value for JSON, and one per line for JSON Lines. Numbers keep their spelling."""

    def unique(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
        found: dict[str, Any] = {}
        for key, value in pairs:
            if found.setdefault(key, value) not in (value,):  # `in` takes a NaN for itself.
                raise DataError(f"{file.name} gives {key!r} twice, with different values. Keep one.")
        return found

    decoder = json.JSONDecoder(parse_int=str, parse_float=str, object_pairs_hook=unique)
    text, position = file.text, 0
    while (space := _SPACE.match(text, position)) and space.end() < len(text):
        value, position = decoder.raw_decode(text, space.end())
        yield value


def _from_python(name: str, value: Any, names_image: NamesImage) -> Table:
    if isinstance(value, Mapping):
        return _from_mapping(name, value, names_image)
    if isinstance(value, list) and all(isinstance(item, Mapping) for item in value):
        return _from_records(name, value)
    if isinstance(value, list) and not any(isinstance(item, Mapping) for item in value):
        rows = [item if isinstance(item, list) else [item] for item in value]
        return replace(_from_columns(name, enumerate(zip_longest(*rows))), header=None)
    raise DataError(f"{name} is not a table. {_SHAPES}")


def _from_mapping(name: str, value: Mapping[Any, Any], names_image: NamesImage) -> Table:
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
        return _from_python(name, list(lists[tables[0]]), names_image)
    if len(lists) == len(value) and max(in_lists, default=0) > in_keys:
        if are_alike and 2 * min(in_lists) <= max(in_lists):  # Only some hold images, so each is a column.
            return _from_columns(name, lists.items())
        return _from_pairs(name, [(path, label) for label, paths in lists.items() for path in paths])
    if value and all(isinstance(item, Mapping) for item in value.values()):
        if any(named(items) > max(in_keys, 1) for items in inner):
            # What pandas' to_json writes: column, then row, then value.
            rows = dict.fromkeys(row for column in value.values() for row in column)
            return _from_columns(name, [(key, [*map(item.get, rows)]) for key, item in value.items()])
        return _from_records(name, [{"": key, **item} for key, item in value.items()])
    if not in_keys and named(value.values()):
        return _from_records(name, [value])
    return _from_pairs(name, value.items())


def _from_pairs(name: str, pairs: Collection[tuple[Any, Any]]) -> Table:
    columns = [("path", [path for path, _ in pairs]), ("label", [label for _, label in pairs])]
    return replace(_from_columns(name, columns), path_column=0)


def _from_columns(name: str, columns: Iterable[tuple[Any, Sequence[Any]]]) -> Table:
    """Makes a table of (heading, values) pairs, all of one length."""
    header, cells = [], []
    for heading, values in columns:
        header.append(clean(str(heading)))
        cells.append(list(map(to_cell, values)))
    return Table(
        name=name, header=header, columns=cells, row_numbers=range(1, len(cells[0]) + 1 if cells else 1)
    )


def _from_records(name: str, records: Sequence[Mapping[Any, Any]]) -> Table:
    """Makes a table of objects. Nested ones give columns such as `image.path`."""
    flat = [dict(_flatten(record)) for record in records]
    headings = dict.fromkeys(key for record in flat for key in record)
    refuse_too_many_cells(name, len(flat) * len(headings))
    return _from_columns(name, [(key, [record.get(key) for record in flat]) for key in headings])


def _flatten(record: Mapping[Any, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    for key, value in record.items():
        if isinstance(value, Mapping):
            yield from _flatten(value, f"{prefix}{key}.")
        else:
            yield f"{prefix}{key}", value
