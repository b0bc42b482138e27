"""What label readers return: an Arrow table with a row for each image, and what holds for the set."""

import operator
from array import array
from collections import defaultdict
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field, fields, replace
from functools import cached_property
from itertools import islice
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from imagerecords.dataset.catalog import TEXT, connected
from imagerecords.labels.cells import Names
from imagerecords.labels.shapes.model import Annotation
from imagerecords.reasons import Verdict

_AT_ONCE = 4096
# These fields of two tables are joined. Of the others, the first that is set stays.
_JOINS: dict[str, Callable[[Any, Any], Any]] = {
    **dict.fromkeys(("kept", "settled_splits", "folder_classes"), operator.or_),
    **dict.fromkeys(("missing", "empty_classes", "split_origins", "label_origins", "warnings"), operator.add),
}


class Grouping(NamedTuple):
    """Where a set's groups come from."""

    origin: str
    is_private: bool = False
    """Whether they name people, so that the catalog must hold only numbers for them."""
    is_automatic: bool = False
    """Whether no option asked for them."""
    is_by_lesion: bool = False
    """Whether a patient may have several."""


def join_groups(sources: Sequence[Collection[tuple[int, str]]]) -> dict[int, str]:
    """Makes one group of the images that share any id. Each source pairs images with ids.

    A group is named by its least id in the earliest source, so that later sources never rename it.
    """
    names = list(dict.fromkeys(name for each in sources for name in sorted({name for _, name in each})))
    places = {name: place for place, name in enumerate(names)}
    anchors = {image: places[name] for each in sources for image, name in each}
    pairs = [(anchors[image], places[name]) for each in sources for image, name in each]
    one, other = np.array(pairs, np.int64).reshape(-1, 2).T
    first = connected(len(names), [(one, other)]).tolist()
    return {image: names[first[place]] for image, place in anchors.items()}


@dataclass(frozen=True, kw_only=True)
class LabelTable:
    """What the readers have found so far. `fill_from` joins two into a new one."""

    rows: pa.Table
    """Has split, labels, group, reason and detail, which are null where nothing is said of an image."""
    kept: Mapping[str, pa.Array] = field(default_factory=dict)
    """The columns of `--keep-column`, by name."""
    missing: tuple[str, ...] = ()
    """The classes and splits that only the rows of missing images have, in words."""
    annotations: Mapping[int, Annotation] = field(default_factory=dict)
    """The boxes and masks of each image, as they were annotated."""
    mask_values: tuple[str, ...] = ()
    """The classes of the values in mask files, as `--mask-values` gives them."""
    settled_splits: frozenset[str | None] = frozenset()
    """Those that no later reader may label."""
    has_lists: bool = False
    """Whether the labels came in a form that allows an image several."""
    ordered_classes: tuple[str, ...] = ()
    """Classes that exist even without an image, in the order of their ids."""
    folder_classes: frozenset[str] = frozenset()
    """Classes that exist even without an image, in no order."""
    empty_classes: tuple[str, ...] = ()
    why_unlabelled: str = ""
    """What to say of an image that has no label, where others have."""
    grouping: Grouping | None = None
    split_origins: tuple[str, ...] = ()
    label_origins: tuple[str, ...] = ()
    warnings: tuple[str, ...] = ()

    def __len__(self) -> int:
        return len(self.rows)

    @classmethod
    def of(
        cls,
        size: int,
        *,
        splits: Mapping[int, str | None] | None = None,
        labels: Mapping[int, Names | None] | None = None,
        groups: Mapping[int, str | None] | None = None,
        verdicts: Mapping[int, Verdict] | None = None,
    ) -> "LabelTable":
        """Makes the table of so many images, from what is known of some, by their index."""

        def column(known: Mapping[int, Any] | None, kind: pa.DataType) -> pa.Array:
            return pa.array(list(map(known.get, range(size))), kind) if known else pa.nulls(size, kind)

        ruled_out = (verdicts or {}).items()
        rows = {
            "split": column(splits, TEXT),
            "labels": column(labels, pa.list_(TEXT)),
            "group": column(groups, TEXT),
            "reason": column({image: verdict.reason.value for image, verdict in ruled_out}, TEXT),
            "detail": column({image: verdict.detail for image, verdict in ruled_out}, TEXT),
        }
        return cls(rows=pa.table(rows))

    @classmethod
    def of_splits(cls, known: "LabelTable", splits: Mapping[int, str | None], origin: str) -> "LabelTable":
        is_used = any(split and not known.splits[image] for image, split in splits.items())
        return replace(cls.of(len(known), splits=splits), split_origins=(origin,) if is_used else ())

    def fill_from(self, later: "LabelTable") -> "LabelTable":
        """Returns this table with its gaps filled from a later one. Existing values win."""
        rows = {name: _filled(self.rows[name], later.rows[name]) for name in self.rows.column_names}
        pairs = {
            each.name: (getattr(self, each.name), getattr(later, each.name)) for each in fields(self)[1:]
        }
        merged = {name: _JOINS.get(name, lambda own, its: own or its)(*pair) for name, pair in pairs.items()}
        return LabelTable(rows=pa.table(rows), **merged)

    def without(self, verdicts: Mapping[int, Verdict]) -> "LabelTable":
        """Returns the table with these images ruled out."""
        return self.fill_from(LabelTable.of(len(self), verdicts=verdicts)) if verdicts else self

    def with_warning(self, *warnings: str) -> "LabelTable":
        return replace(self, warnings=self.warnings + warnings)

    @cached_property
    def is_live(self) -> NDArray[np.bool_]:
        """Tells, for each image, whether nothing has ruled it out."""
        return np.asarray(self.rows["reason"].is_null().to_numpy())

    @property
    def live_images(self) -> Sequence[int]:
        """Returns the images that nothing has ruled out, in a fifth of the room that a list takes."""
        return array("q", np.flatnonzero(self.is_live).astype(np.int64).tobytes())

    @cached_property
    def label_counts(self) -> NDArray[np.int32]:
        """Returns how many labels each image has, or -1 where nothing is said."""
        return np.asarray(pc.list_value_length(self.rows["labels"]).fill_null(-1).to_numpy())

    @cached_property
    def splits(self) -> Sequence[str | None]:
        return shared(self.rows["split"])

    @cached_property
    def by_split(self) -> Mapping[str | None, Sequence[int]]:
        """Returns the live images of each given split. Those that are in none are under None."""
        members: dict[str | None, array[int]] = defaultdict(lambda: array("q"))
        for image in self.live_images:
            members[self.splits[image]].append(image)
        return dict(members)

    def label_names(self, images: Sequence[int] | None = None) -> set[str]:
        """Returns the labels that these images have, or else that the live ones have."""
        labels = self.rows["labels"].take(np.asarray(self.live_images if images is None else images))
        return set(pc.list_flatten(labels).unique().to_pylist())


def hashable(values: pa.ChunkedArray) -> Sequence[Any]:
    """Returns a column as Python values, with tuples for lists. It is many times quicker than `to_pylist`."""
    flat = values.combine_chunks()
    if not pa.types.is_list(values.type):
        is_exact = not values.null_count or values.type == TEXT  # NumPy makes NaN of other nulls.
        return list(flat.to_numpy(zero_copy_only=False).tolist() if is_exact else flat.to_pylist())
    items = iter(flat.flatten().to_numpy(zero_copy_only=False).tolist())
    lengths = flat.value_lengths().fill_null(-1).to_numpy().tolist()
    return [None if length < 0 else tuple(islice(items, length)) for length in lengths]


def shared(texts: pa.ChunkedArray) -> Sequence[Any]:
    """Returns `hashable` of a column of text, or of lists of it, in which equal cells are one object."""
    distinct: dict[Any, Any] = {}
    parts = (hashable(texts.slice(start, _AT_ONCE)) for start in range(0, len(texts), _AT_ONCE))
    return [distinct.setdefault(cell, cell) for part in parts for cell in part]


def _filled(first: pa.ChunkedArray, second: pa.ChunkedArray) -> pa.ChunkedArray:
    if second.null_count == len(second):
        return first
    if first.null_count == len(first):
        return second
    picks = np.arange(len(first))
    picks[first.is_null().to_numpy()] += len(first)
    return pa.chunked_array(first.chunks + second.chunks, first.type).take(picks)
