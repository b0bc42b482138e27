"""What is known of the images' labels, splits and groups, which each reader adds to in turn."""

from array import array
from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from imagerecords.dataset.catalog import TEXT, connected
from imagerecords.labels.cells import Names
from imagerecords.labels.shapes.model import Annotation
from imagerecords.reasons import Verdict

Verdicts = dict[int, Verdict]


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
    """What the readers have found so far. The first four fields have a cell for each image, or None."""

    splits: Sequence[str | None]
    labels: Sequence[Names | None]
    groups: Sequence[str | None]
    verdicts: Sequence[Verdict | None]
    """Why an image is ruled out."""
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
        return len(self.splits)

    @classmethod
    def of(cls, size: int) -> "LabelTable":
        """Makes the table of so many images, of which nothing is known."""
        nothing = [None] * size
        return cls(splits=nothing, labels=nothing, groups=nothing, verdicts=nothing)

    def fill(self, **found: Any) -> "LabelTable":
        """Returns the table with what a reader has found, by field. What was known already wins.

        A field with a cell for each image is given as a dict of those that have one.
        """
        for name, new in found.items():
            own = getattr(self, name)
            if name in ("splits", "labels", "groups", "verdicts"):
                found[name] = [new.get(i) if cell is None else cell for i, cell in enumerate(own)]
            elif name in ("kept", "settled_splits", "folder_classes"):
                found[name] = own | new
            elif name in ("missing", "empty_classes", "split_origins", "label_origins", "warnings"):
                found[name] = (*own, *new)
            else:
                found[name] = own or new
        return replace(self, **found)

    def with_splits(self, splits: Mapping[int, str | None], origin: str) -> "LabelTable":
        is_used = any(split and not self.splits[image] for image, split in splits.items())
        return self.fill(splits=splits, split_origins=[origin]) if is_used else self

    def without(self, verdicts: Mapping[int, Verdict]) -> "LabelTable":
        """Returns the table with these images ruled out."""
        return self.fill(verdicts=verdicts) if verdicts else self

    def with_warning(self, *warnings: str) -> "LabelTable":
        return self.fill(warnings=warnings) if warnings else self

    @cached_property
    def is_live(self) -> NDArray[np.bool_]:
        """Tells, for each image, whether nothing has ruled it out."""
        return np.array([verdict is None for verdict in self.verdicts], bool)

    @property
    def live_images(self) -> Sequence[int]:
        """Returns the images that nothing has ruled out, in a fifth of the room that a list takes."""
        return array("q", np.flatnonzero(self.is_live).astype(np.int64).tobytes())

    @cached_property
    def by_split(self) -> Mapping[str | None, Sequence[int]]:
        """Returns the live images of each given split. Those that are in none are under None."""
        members: dict[str | None, array[int]] = defaultdict(lambda: array("q"))
        for image in self.live_images:
            members[self.splits[image]].append(image)
        return dict(members)

    def label_names(self, images: Sequence[int] | None = None) -> set[str]:
        """Returns the labels that these images have, or else that the live ones have."""
        distinct = {self.labels[image] for image in (self.live_images if images is None else images)}
        return {name for names in distinct for name in names or ()}

    @cached_property
    def rows(self) -> pa.Table:
        """Returns the columns that it gives the catalog, apart from the labels and the kept ones."""
        reasons = [verdict and verdict.reason.value for verdict in self.verdicts]
        details = [verdict and verdict.detail for verdict in self.verdicts]
        columns = {"reason": reasons, "detail": details, "split": self.splits, "group": self.groups}
        return pa.table({name: pa.array(cells, TEXT) for name, cells in columns.items()})
