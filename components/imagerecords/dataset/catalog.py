"""The catalog: an Arrow table with a row per file, which each stage fills in further."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import islice
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
import pyarrow_hotfix  # noqa: F401  Before Arrow 14.0.1, a crafted Parquet file could run code.
from numpy.typing import NDArray

from imagerecords.dataset import names
from imagerecords.dataset.features import EDGES
from imagerecords.errors import DataError, StoreError
from imagerecords.images.types import Note
from imagerecords.reasons import Reason, Status
from imagerecords.storage import Location

Rows = NDArray[np.int64]

TEXT = pa.large_string()
"""The type of all text in memory. An array of plain strings holds 2 GiB, or some 40 million paths."""

SCHEMA = pa.schema(
    {
        # The outcome. A row without a reason is live: nothing has rejected or ignored it yet.
        "path": TEXT,
        "status": TEXT,
        "reason": TEXT,
        "detail": TEXT,
        # From the labels and the plan.
        "split": TEXT,
        "label": TEXT,
        "label_ids": pa.list_(pa.int32()),
        "target": pa.float64(),
        "group": TEXT,
        "copy_set": pa.int32(),
        "fold": pa.int32(),
        # The file.
        "locator": pa.large_binary(),
        "size": pa.int64(),
        "modified_ns": pa.int64(),
        "stamp": pa.int64(),
        "sha256": pa.binary(32),
        "source_format": TEXT,
        "source_height": pa.int32(),
        "source_width": pa.int32(),
        "orientation": pa.int8(),
        "aspect": pa.float64(),
        # The stored image.
        "format": TEXT,
        "height": pa.int32(),
        "width": pa.int32(),
        "channels": pa.int32(),
        "dtype": TEXT,
        "notes": pa.list_(TEXT),
        "checksum": pa.uint64(),
        # Kept values have the first three. A deep image has its extremes and its scale, and DICOM its tags.
        "bands": pa.list_(TEXT),
        "lowest": pa.float64(),
        "highest": pa.float64(),
        "scale": pa.list_(pa.float64()),
        "tags": pa.list_(TEXT),
        # What it looks like.
        "coarse_hash": pa.uint64(),
        "fine_hash": pa.uint64(),
        "detail_hash": pa.large_binary(),
        "shadows": pa.uint8(),
        "brightness": pa.uint8(),
        "highlights": pa.uint8(),
        "contrast": pa.uint8(),
        "sharpness": pa.float32(),
        # Where its bytes are: in the source if `store` is null, else in a spool file or a shard.
        "store": TEXT,
        "offset": pa.int64(),
        "length": pa.int64(),
        # Where its record is in the shard, framing included.
        "record_offset": pa.int64(),
        "record_length": pa.int64(),
    }
)

# Only a dataset of boxes or masks has any of these.
_ANNOTATIONS = pa.schema(
    {
        # Each has a value for each object, as `label_ids` then has.
        **dict.fromkeys((*EDGES, "area"), pa.list_(pa.float32())),
        **dict.fromkeys(("is_crowd", "difficult", "object_flaws"), pa.list_(pa.int8())),
        # Each object's number in the image's annotation, from 1, and a digest of that annotation.
        "object_numbers": pa.list_(pa.int32()),
        "annotation_key": pa.int64(),
        "source_id": TEXT,
        # The name of a finding, for each time that it applies.
        "flaws": pa.list_(TEXT),
        # The masks are one encoded feature, which in a shard follows the image.
        "mask_store": TEXT,
        "mask_offset": pa.int64(),
        "mask_length": pa.int64(),
        "mask_checksum": pa.uint64(),
        # A digest of all that they were rendered from, and the pixels of each object or of each class.
        "mask_key": pa.uint64(),
        "mask_pixels": pa.list_(pa.int64()),
        "stray_pixels": pa.int64(),
    }
)
# Only a dataset that was corrected, or embedded with a backbone, has any of these.
_REVIEW = pa.schema(
    {
        # One of RELABEL and DROP, and the label that the image had.
        "correction": TEXT,
        "label_before": TEXT,
        # These are set for suspects alone. Scores run from 0 to 1, and neighbours are rows.
        "suggested_ids": pa.list_(pa.int32()),
        "label_doubt": pa.float32(),
        "strangeness": pa.float32(),
        "neighbours": pa.list_(pa.int32()),
        # The numbers of the objects that a correction labels.
        "corrected_objects": pa.list_(pa.int32()),
        # Each has a value for each doubted box. Its neighbours are pairs of a row and a place in that row.
        **dict.fromkeys(("doubted_boxes", "box_suggestions"), pa.list_(pa.int32())),
        "box_doubts": pa.list_(pa.float32()),
        "box_neighbours": pa.list_(pa.list_(pa.list_(pa.int32()))),
    }
)
BOX_DOUBTS = ("doubted_boxes", "box_doubts", "box_suggestions", "box_neighbours")
RELABEL, DROP = "relabel", "drop"
_FIELDS = {field.name: field for field in (*SCHEMA, *_ANNOTATIONS, *_REVIEW)}

# A file with the same values in these is taken to be unchanged.
IDENTITY = ("path", "size", "modified_ns", "stamp")
# Inspection fills in this run of the schema's columns.
INSPECTION_COLUMNS = tuple(SCHEMA.names[SCHEMA.names.index("sha256") : SCHEMA.names.index("length") + 1])
# Under this key, the metadata of catalog.parquet says which options and codecs inspection used.
CACHE_KEY = b"imagerecords.cache_key"
_CELLS_AT_ONCE = 4096


def partial(columns: Mapping[str, Any]) -> pa.Table:
    """Makes a table of some of the catalog's columns."""
    return pa.table({name: pa.array(values, _FIELDS[name].type) for name, values in columns.items()})


def complete(table: pa.Table, schema: pa.Schema = SCHEMA) -> pa.Table:
    """Returns the table with every column of the schema, null where it had none."""
    given = dict(zip(table.column_names, table.columns, strict=True))
    # Nulls take room too, so the columns of one type share theirs.
    nulls = {kind: pa.nulls(len(table), kind) for kind in {f.type for f in schema if f.name not in given}}
    return pa.table({field.name: nulls.get(field.type) for field in schema} | given)


def update(table: pa.Table, rows: Rows, cells: pa.Table | Mapping[str, Any]) -> pa.Table:
    """Returns the catalog with these rows set to the given values, in the columns that `cells` has."""
    values = partial(cells) if isinstance(cells, Mapping) else cells
    picks = np.arange(len(table))
    picks[rows] = len(table) + np.arange(len(rows))
    stays = picks < len(table)
    for name in values.column_names:
        if name not in table.column_names:
            table = table.append_column(values.field(name), pa.nulls(len(table), values[name].type))
        old, new = table[name], values[name]
        if (old.is_valid().to_numpy() & stays).any():
            new = pa.chunked_array(old.chunks + new.chunks, old.type).take(picks)
        elif new.null_count < len(new) or old.null_count < len(old):
            new = new.take(pa.array(picks - len(table), mask=stays))  # This spares a copy of the old cells.
        else:
            continue
        table = table.set_column(table.column_names.index(name), table.field(name), new)
    return table


def leave_out(table: pa.Table, rows: Rows, reason: Reason, details: Sequence[str]) -> pa.Table:
    """Rejects or ignores inspected rows, and clears their places in the spool, which is temporary."""
    nowhere = [None] * len(rows)
    why = {"reason": [reason.value] * len(rows), "detail": details, "store": nowhere, "offset": nowhere}
    return update(table, rows, why)


def where(mask: pa.ChunkedArray) -> Rows:
    return np.flatnonzero(pc.fill_null(mask, False).to_numpy())


def live_rows(table: pa.Table, only: pa.ChunkedArray | None = None) -> Rows:
    """Returns the rows that are neither rejected nor ignored, and for which `only` is true."""
    is_live = table["reason"].is_null()
    return where(is_live if only is None else pc.and_(is_live, only))


def corrected_rows(table: pa.Table, how: str) -> Rows:
    """Returns the rows with this correction. Dropped rows stay live until the plan, so that splits hold."""
    return where(pc.equal(table["correction"], how)) if "correction" in table.column_names else np.arange(0)


def noted_rows(table: pa.Table, note: Note) -> Rows:
    """Returns the live rows that have this note."""
    notes = table["notes"].combine_chunks()
    rows = pc.list_parent_indices(notes).filter(pc.equal(pc.list_flatten(notes), note.value)).to_numpy()
    return np.asarray(rows[table["reason"].take(rows).is_null().to_numpy()], np.int64)


def rejected_rows(table: pa.Table) -> Rows:
    rejections = [reason.value for reason in Reason if reason.status is Status.REJECTED]
    return where(pc.is_in(table["reason"], value_set=pa.array(rejections)))


def rows_by_shard(table: pa.Table, paths: Sequence[str]) -> list[Rows]:
    """Returns the rows of each of these shards, in the order of its records. One sort serves them all."""
    numbers = pc.index_in(table["store"], value_set=pa.array(paths, TEXT)).fill_null(-1).to_numpy()
    order = np.lexsort((table["record_offset"].fill_null(-1).to_numpy(), numbers))
    return np.split(order, np.searchsorted(numbers[order], np.arange(len(paths))))[1:]


def with_status(table: pa.Table) -> pa.Table:
    status = np.full(len(table), 2)
    status[live_rows(table)], status[rejected_rows(table)] = 0, 1
    words = pa.array([Status.WRITTEN.value, Status.REJECTED.value, Status.IGNORED.value], TEXT)
    return table.set_column(table.column_names.index("status"), "status", words.take(status))


def tally(values: pa.ChunkedArray) -> dict[Any, int]:
    """Counts how often each value occurs, nulls aside."""
    counts = pc.value_counts(values.drop_null()).to_pylist()
    return dict(sorted((entry["values"], entry["counts"]) for entry in counts))


def first_alike(values: pa.ChunkedArray) -> Rows:
    """Returns, for each value, the index of its first occurrence."""
    if pa.types.is_fixed_size_binary(values.type):
        values = values.cast(pa.large_binary())  # Arrow would gather the distinct ones in 2 GiB.
    values = values.combine_chunks()
    return np.asarray(pc.index_in(values, value_set=values).to_numpy(), np.int64)


def connected(size: int, pairs: Iterable[tuple[Rows, Rows]]) -> Rows:
    """Returns, for each place, the first one that a chain of pairs leads to."""
    first = np.arange(size)
    for one, other in pairs:
        while (apart := first[one] != first[other]).any():
            one, other = first[one[apart]], first[other[apart]]
            np.minimum.at(first, np.maximum(one, other), np.minimum(one, other))
            while ((further := first[first]) != first).any():
                first = further
    return first


def text_bytes(values: pa.ChunkedArray) -> NDArray[np.int64]:
    """Returns the length of each text, or of the texts of each list together."""
    if pa.types.is_list(values.type):
        values = pc.binary_join(values, pa.scalar("", TEXT))
    return np.asarray(pc.binary_length(values).fill_null(0).to_numpy(), np.int64)


def column(table: pa.Table, name: str) -> Sequence[Any]:
    """Returns a column as Python values, with tuples for lists. It is many times quicker than `to_pylist`."""
    values = table[name]
    if values.null_count == len(values):
        return [None] * len(values)
    flat = values.combine_chunks()
    if not pa.types.is_list(values.type):
        is_exact = not values.null_count or values.type == TEXT  # NumPy makes NaN of other nulls.
        return list(flat.to_numpy(zero_copy_only=False).tolist() if is_exact else flat.to_pylist())
    items = iter(flat.flatten().to_numpy(zero_copy_only=False).tolist())
    lengths = flat.value_lengths().fill_null(-1).to_numpy().tolist()
    return [None if length < 0 else tuple(islice(items, length)) for length in lengths]


def cells(table: pa.Table, name: str, rows: Rows) -> Iterator[Any]:
    """Yields some cells of a column as Python values, which take too much room to be held all at once."""
    values = table.select([name]).combine_chunks()
    for start in range(0, len(rows), _CELLS_AT_ONCE):
        yield from column(values.take(rows[start : start + _CELLS_AT_ONCE]), name)


def concatenate(parts: Iterable[pa.Table]) -> pa.Table:
    """Joins tables into one with a single array for each column. It lets go of each column as it is copied.

    Taking any rows from a column in several pieces would copy all of it, each time.
    """
    table = pa.concat_tables(parts)
    for place, field in enumerate(table.schema):
        table = table.set_column(place, field, table.select([place]).combine_chunks()[0])
    return table


_FEW_VALUES = ["status", "reason", "split", "label", "source_format", "format", "dtype", "store"]
_ALWAYS_THERE = ["path", "status", "reason", "split", "store", "offset", "length", "checksum"]
_IN_FILE = {TEXT: pa.string(), pa.large_binary(): pa.binary(), pa.list_(TEXT): pa.list_(pa.string())}
_IN_MEMORY = {plain: large for large, plain in _IN_FILE.items()}
_ROW_GROUP_BYTES = 64 << 20


def write_catalog(table: pa.Table, folder: Location) -> None:
    """Writes the catalog. The format has strings with 32-bit offsets, so row groups are kept small."""
    schema = _retyped(table.schema, _IN_FILE)
    with (
        (folder / names.CATALOG).open_output() as file,
        pq.ParquetWriter(file, schema, compression="zstd", use_dictionary=_FEW_VALUES) as writer,
    ):
        for rows in _row_groups(table):
            writer.write_table(table.take(rows).cast(schema))  # A slice would keep its large offsets.


def _row_groups(table: pa.Table) -> list[Rows]:
    sizes = np.full(len(table), 8 * table.num_columns)
    for values in table.columns:
        if values.type in _IN_FILE:
            sizes += text_bytes(values)
    return np.split(np.arange(len(table)), np.flatnonzero(np.diff(sizes.cumsum() // _ROW_GROUP_BYTES)) + 1)


def _retyped(schema: pa.Schema, types: Mapping[pa.DataType, pa.DataType]) -> pa.Schema:
    # Parquet renames the items of lists, which changes a type's hash but not what it equals.
    fields = (f.with_type(next((new for old, new in types.items() if old == f.type), f.type)) for f in schema)
    return pa.schema(fields, schema.metadata)


def in_own_types(table: pa.Table) -> pa.Table:
    """Returns rows that come from a file in the types that the catalog has in memory."""
    schema = _retyped(table.schema, _IN_MEMORY)
    return table.cast(pa.schema(_FIELDS.get(field.name, field) for field in schema))


def read_catalog(folder: Location, columns: Sequence[str] | None = None) -> pa.Table:
    """Reads the catalog in its own types, with the file's metadata. Columns that came later are null."""
    return pa.concat_tables(read_in_parts(folder, columns))


def read_in_parts(folder: Location, columns: Sequence[str] | None = None) -> Iterator[pa.Table]:
    """Yields the catalog a row group at a time. Arrow could not read over 2 GiB of lists of text at once."""
    try:
        with (folder / names.CATALOG).open_input() as file:
            parquet = pq.ParquetFile(file, pre_buffer=True)
            for groups in [[group] for group in range(parquet.num_row_groups)] or [[]]:
                part = in_own_types(parquet.read_row_groups(groups, columns))
                part.select(columns or _ALWAYS_THERE)
                part = part if columns else complete(part)
                yield part.replace_schema_metadata(parquet.schema_arrow.metadata)
    except (OSError, KeyError, pa.ArrowException) as problem:
        raise DataError(
            f"{folder / names.CATALOG} is missing or damaged ({problem}). "
            "Restore it, or convert the images again."
        ) from None


def is_stored(table: pa.Table, folder: Location) -> bool:
    """Tells whether the folder's catalog is whole, and has just these rows."""
    start = 0
    try:
        for part in read_in_parts(folder):
            if not part.equals(table.slice(start, len(part))):
                return False
            start += len(part)
    except StoreError:
        raise
    except DataError:
        return False
    return start == len(table)
