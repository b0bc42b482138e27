"""The labels that come with arrays, among which integers keep their numbers as ids."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import zip_longest
from typing import Any

import numpy as np

from imagerecords.errors import DataError, UsageError
from imagerecords.labels.cells import Names, labels_by_cell, to_cell
from imagerecords.labels.label_table import LabelTable
from imagerecords.labels.tables.columns import Column
from imagerecords.labels.tables.values import groups_and_kept
from imagerecords.labels.types import LabelType, MultiLabel, NoLabel, SingleClass, Target
from imagerecords.wording import count

# Above ImageNet-21k and the face sets. A larger integer is a serial number rather than a class id.
_MOST_IDS = 1_000_000
_END = object()


@dataclass(frozen=True)
class ArrayLabels:
    values: list[Any]
    """One for each image, in order."""
    type: LabelType
    classes: list[str] | None = None
    warnings: list[str] = field(default_factory=list)
    groups: Sequence[Any] = ()
    finds_groups: bool = False
    columns: Mapping[str, Sequence[Any]] = field(default_factory=dict)

    def names(self) -> list[Names | None]:
        """Returns each image's labels."""
        cells, takes_several = list(map(to_cell, self.values)), isinstance(self.type, MultiLabel)
        names, _ = labels_by_cell(dict.fromkeys(cells), "the list of labels", None, whole=not takes_several)
        empty = () if takes_several and any(each is not None for each in names.values()) else None
        return [names[cell] or empty for cell in cells]

    def read(self, known: LabelTable) -> None:
        def column(name: str, cells: Sequence[Any]) -> Column:
            return Column.of(name, dict(enumerate(cells)), "the arrays")

        known.add_labels(dict(enumerate(self.names())))
        known.label_origins.append("arrays")
        known.warnings += self.warnings
        kept = {name: column(name, cells) for name, cells in self.columns.items()}
        group = column("groups", self.groups) if self.groups else None
        groups_and_kept(known, group, list(kept.values()) if self.finds_groups else [], kept)


def paired(images: Any, labels: Any, into: list[Any]) -> Iterator[Any]:
    """Yields the images, and collects their labels in step, since both may stem from one stream."""
    for name, given in (("images", images), ("labels", [] if labels is None else labels)):
        if isinstance(given, str | bytes | Mapping | set) or not isinstance(given, Iterable):
            raise UsageError(
                f"{name} cannot be a {type(given).__name__}. Give an array, a list or an iterator."
            )
    if labels is None:
        yield from images
        return
    if hasattr(labels, "to_numpy"):  # Iterating over a DataFrame would give the names of its columns.
        labels = np.asarray(labels)
    are_sized = all(isinstance(each, list | tuple | np.ndarray) for each in (images, labels))
    if are_sized and len(images) != len(labels):
        raise UsageError(
            f"Got {count(len(images), 'image')} and {count(len(labels), 'label')}. Give one label each."
        )
    for image, label in zip_longest(images, labels, fillvalue=_END):
        if image is _END or label is _END:
            shorter, longer = ("images", "labels") if image is _END else ("labels", "images")
            raise UsageError(
                f"The {shorter} ended after {len(into):,}, but the {longer} go on. Give one label each."
            )
        into.append(_plain(label))
        yield image


def settle(
    values: list[Any],
    asked: LabelType | None,
    pinned: list[str] | None,
    regression: str = "task='regression'",
) -> ArrayLabels:
    """Works out what kind of label the values are, and which classes they name."""
    several = isinstance(asked, MultiLabel)
    if all(isinstance(value, tuple) and len(value) == 1 for value in values) and not several:
        values = [value[0] for value in values]  # A column, as CIFAR's labels come.
    if isinstance(asked, Target | NoLabel):
        return ArrayLabels(values, asked)
    if _are_yes_no_rows(values):
        pinned = pinned or [str(column) for column in range(len(values[0]))]
        values = [
            [pinned[c] if c < len(pinned) else c for c in np.flatnonzero(row).tolist()] for row in values
        ]
        if not several and all(len(row) == 1 for row in values):
            values = [row[0] for row in values]
    kind = asked or (MultiLabel() if any(isinstance(v, list | tuple) for v in values) else SingleClass())
    used = {item for value in values for item in (value if isinstance(value, list | tuple) else [value])}
    used.discard(None)
    if not used or not all(isinstance(item, int | float) for item in used):
        return ArrayLabels(values, kind, pinned)
    if odd := [item for item in used if item % 1 != 0]:
        raise DataError(f"The label {odd[0]!r} is not a whole number. For targets, give {regression}.")
    return _numbered(values, kind, {int(item) for item in used}, pinned)


def _numbered(values: list[Any], kind: LabelType, used: set[int], pinned: list[str] | None) -> ArrayLabels:
    """Takes each integer for an id, unless the pinned classes are named after those very numbers."""
    names, warnings = {number: str(number) for number in used}, []
    if pinned is None and min(used) >= 0 and max(used) < _MOST_IDS:
        pinned = [str(number) for number in range(max(used) + 1)]
    elif pinned is None:
        warnings.append(
            f"The labels run from {min(used)} to {max(used)}, so they cannot be ids. They are the class "
            "names, and the ids count from 0 in their order."
        )
    elif not set(names.values()) <= set(pinned):
        if outside := sorted(number for number in used if not 0 <= number < len(pinned)):
            raise DataError(
                f"The label {outside[0]} is neither a name in classes nor an id from 0 to {len(pinned) - 1}. "
                "List every class, in the order of the ids."
            )
        names = {number: pinned[number] for number in used}
    named = [[*map(names.get, v)] if isinstance(v, list | tuple) else names.get(v) for v in values]
    return ArrayLabels(named, kind, pinned, warnings)


def _are_yes_no_rows(values: list[Any]) -> bool:
    """Tells one-hot or multi-hot rows, which would otherwise pass for lists of the classes 0 and 1."""
    width = len(values[0]) if isinstance(values[0], list | tuple) else 0
    return width > 1 and all(
        isinstance(row, list | tuple) and len(row) == width and set(row) <= {0, 1} for row in values
    )


def _plain(label: Any, nested: bool = False) -> Any:
    """Returns a label in Python's types. An array's row becomes a tuple, and other collections lists."""
    is_array = hasattr(label, "__array__")
    if is_array:
        label = np.asarray(label).tolist()
    if isinstance(label, bytes):
        return label.decode("utf-8", "backslashreplace")
    if label is None or isinstance(label, str | int | float):
        return label
    if nested or not isinstance(label, list | tuple | set | frozenset):
        raise UsageError(f"A label cannot hold {label!r:.100}. Give a number, a string, or a list of them.")
    items = [_plain(item, nested=True) for item in label]
    return tuple(items) if is_array else items
