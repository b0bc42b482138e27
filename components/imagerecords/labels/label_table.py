"""What is known of the images' labels, splits and groups, which each reader adds to in turn."""

from array import array
from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from imagerecords.dataset.catalog import connected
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


class LabelTable:
    """What the readers have found so far. What one has said of an image, no later one changes."""

    def __init__(self, size: int) -> None:
        self.splits: list[str | None] = [None] * size
        self.labels: list[Names | None] = [None] * size
        self.groups: list[str | None] = [None] * size
        self.verdicts: list[Verdict | None] = [None] * size
        """Why an image is ruled out."""
        self.kept: dict[str, pa.Array] = {}
        """The columns of `--keep-column`, by name."""
        self.missing: list[str] = []
        """The classes and splits that only the rows of missing images have, in words."""
        self.annotations: dict[int, Annotation] = {}
        """The boxes and masks of each image, as they were annotated."""
        self.unannotated: list[int] = []
        """The images that count as having no object, since nothing says that they have."""
        self.mask_values: dict[str, str] = {}
        """The class of each grey level or colour in mask files."""
        self.settled_splits: set[str | None] = set()
        """Those that no later reader may label."""
        self.has_lists = False
        """Whether the labels came in a form that allows an image several."""
        self.ordered_classes: Names = ()
        """Classes that exist even without an image, in the order of their ids."""
        self.folder_classes: set[str] = set()
        """Classes that exist even without an image, in no order."""
        self.empty_classes: Sequence[str] = ()
        self.grouping: Grouping | None = None
        self.split_origins: list[str] = []
        self.label_origins: list[str] = []
        self.warnings: list[str] = []

    def __len__(self) -> int:
        return len(self.splits)

    def add_splits(self, splits: Mapping[int, str | None], origin: str = "") -> None:
        """`origin` is noted if some image gets its split from it."""
        if origin and any(split and not self.splits[image] for image, split in splits.items()):
            self.split_origins.append(origin)
        self._fill(self.splits, splits)

    def add_labels(self, labels: Mapping[int, Names | None], ordered_classes: Iterable[str] = ()) -> None:
        self._fill(self.labels, labels)
        self.ordered_classes = self.ordered_classes or tuple(dict.fromkeys(ordered_classes))

    def add_groups(self, groups: Mapping[int, str], grouping: Grouping) -> None:
        self._fill(self.groups, groups)
        self.grouping = self.grouping or grouping

    def rule_out(self, verdicts: Mapping[int, Verdict]) -> None:
        self._fill(self.verdicts, verdicts)

    def _fill(self, cells: list[Any], found: Mapping[int, Any]) -> None:
        for image, cell in found.items():
            if cells[image] is None:
                cells[image] = cell
        for cached in ("is_live", "by_split") if found else ():  # They are worked out again on next use.
            vars(self).pop(cached, None)

    @property
    def is_by_folders_alone(self) -> bool:
        return bool(self.folder_classes) and len(self.label_origins) == 1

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

    def class_names(self) -> frozenset[str]:
        """Returns all the classes that were read, with an image or without."""
        listed = (*self.ordered_classes, *self.folder_classes, *self.mask_values.values())
        return frozenset(self.label_names().union(listed))
