"""The objects of a catalog's images as flat arrays, and the names by which a review points at one."""

import re
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from imagerecords.dataset.catalog import Rows
from imagerecords.dataset.features import EDGES

OBJECT_NAME = re.compile(r"box(\d{1,9})-([0-9a-f]{8})", re.IGNORECASE)
"""An object's number in its image's annotation, and that annotation's key. No spreadsheet rewrites it."""


def has_boxes(table: pa.Table) -> bool:
    return EDGES[0] in table.column_names


class Objects(NamedTuple):
    """Each array has a line for each object."""

    rows: Rows
    places: Rows
    """Where it stands in its row's lists."""
    ids: Rows
    boxes: NDArray[np.float64]
    """In fractions of the stored image."""

    @classmethod
    def of(cls, table: pa.Table, rows: Rows) -> "Objects":
        """Returns the objects of these rows. A dataset without boxes has none."""
        if not (has_boxes(table) and len(rows)):
            return cls(rows[:0], rows[:0], rows[:0], np.zeros((0, 4)))
        lengths = pc.list_value_length(table[EDGES[0]]).take(rows).fill_null(0).to_numpy()
        owners = rows.repeat(lengths)
        places = np.arange(len(owners)) - (lengths.cumsum() - lengths).repeat(lengths)
        ids, *edges = (_values(table[name], owners, places) for name in ("label_ids", *EDGES))
        return cls(owners, places, ids.astype(np.int64), np.stack(edges, axis=1).astype(np.float64))

    def take(self, which: NDArray[Any]) -> "Objects":
        return Objects(*(each[which] for each in self))

    def values(self, table: pa.Table, name: str) -> NDArray[Any]:
        """Returns each object's value in a column of lists."""
        return _values(table[name], self.rows, self.places)

    def of_images(self, table: pa.Table, *names: str) -> NDArray[np.float64]:
        """Returns these columns of each object's image, side by side."""
        return np.array([table[name].to_numpy()[self.rows] for name in names], np.float64).T

    def without_crowds(self, table: pa.Table) -> "Objects":
        return self.take(self.values(table, "is_crowd") == 0) if len(self.rows) else self

    def is_uncorrected(self, table: pa.Table) -> NDArray[np.bool_]:
        """Tells which have a class that no correction gave them."""
        if "corrected_objects" not in table.column_names:
            return np.ones(len(self.rows), bool)
        lists = table["corrected_objects"].combine_chunks()
        corrected = (pc.list_parent_indices(lists).to_numpy() << 32) + lists.flatten().to_numpy()
        return ~np.isin((self.rows << 32) + self.values(table, "object_numbers"), corrected)

    def names(self, table: pa.Table) -> list[str]:
        """Returns what `--corrections` knows each by. Those of an older catalog fit only its own dataset."""
        if "annotation_key" not in table.column_names:
            return [_name(place + 1, 0) for place in self.places.tolist()]
        keys = table["annotation_key"].take(self.rows).to_pylist()
        return list(map(_name, self.values(table, "object_numbers").tolist(), keys))


def _name(number: int, key: int) -> str:
    return f"box{number}-{key:08x}"


def _values(lists: pa.ChunkedArray, rows: Rows, places: Rows) -> NDArray[Any]:
    lengths = pc.list_value_length(lists).fill_null(0).to_numpy()
    return np.asarray(pc.list_flatten(lists).to_numpy()[(lengths.cumsum() - lengths)[rows] + places])
