"""What every kind of label says about itself. Nothing here needs TensorFlow."""

import json
from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Hashable, Sequence
from typing import Any, ClassVar, NamedTuple

import pyarrow as pa
import pyarrow.compute as pc

from imagerecords.dataset.catalog import TEXT
from imagerecords.dataset.features import Feature
from imagerecords.dataset.manifest import DatasetInfo
from imagerecords.images.geometry import Geometry
from imagerecords.labels.cells import Names
from imagerecords.labels.vocabulary import Vocabulary
from imagerecords.options.labels import UNLABELLED

Strata = Sequence[Hashable]
NO_STRATUM = (-1,)


def label_texts(cells: pa.ChunkedArray, class_names: Sequence[str]) -> list[str | None]:
    """Spells a catalog's class ids or targets as a correction would give them."""

    def spelled(cell: list[int] | float) -> str:
        if not isinstance(cell, list):
            return f"{cell:.9g}"
        names = [class_names[class_id] for class_id in dict.fromkeys(cell)]
        return (
            "|".join(names) if names and "|" not in "".join(names) else json.dumps(names, ensure_ascii=False)
        )

    return [None if cell is None else spelled(cell) for cell in cells.to_pylist()]


class Histogram(NamedTuple):
    counts: list[int]
    """Images for each class, or for each range of targets."""
    edges: list[float]
    """Where those ranges meet. Classes have none."""


class LabelType(ABC):
    """One kind of label, from the catalog to the records and back. `rows` are always rows of a catalog."""

    task: ClassVar[str]
    """Its name in `--task` and in the manifest."""
    column: ClassVar[str]
    """The column of the catalog that holds it, and is null for an image without a label."""
    is_labelled: ClassVar[bool] = True
    has_classes: ClassVar[bool] = False
    takes_several: ClassVar[bool] = False
    """Whether an image may count for any number of classes, none included."""
    is_drawn: ClassVar[bool] = False
    """Whether it lies on the image, and so moves with it."""
    has_boxes: ClassVar[bool] = False
    mask_feature: ClassVar[Feature | None] = None
    unit: ClassVar[str] = "image"
    """What the counts of its classes count."""
    first_id: ClassVar[int] = 0
    """What a record holds for the first class."""

    def unfit(self, labels: Collection[str]) -> dict[str, str]:
        """Returns those of a set's labels that cannot be of this kind, each with the reason."""
        return {}

    @abstractmethod
    def columns(self, labels: Sequence[Names | None], vocabulary: Vocabulary) -> dict[str, Sequence[Any]]:
        """Returns its columns of the catalog, from each image's labels as they were read."""

    @abstractmethod
    def features(self, classes: int, *, one_hot: bool) -> dict[str, Feature]:
        """Returns its features in a record, by role."""

    def column_of(self, role: str) -> str:
        """Returns the column of the catalog that one of its features is made from."""
        return self.column

    def side_files(self, class_names: Sequence[str]) -> dict[str, str]:
        """Returns the texts that its consumers need beside the shards, by file name."""
        return {}

    @abstractmethod
    def encode(self, role: str, cell: Any, class_names: Sequence[str], *, one_hot: bool) -> Sequence[Any]:
        """Returns the values of one of its features, from an image's cell of the catalog."""

    @abstractmethod
    def decode(self, values: Callable[[str], list[Any]], dataset: DatasetInfo) -> Any:
        """Returns a record's label in NumPy's types. `values` gives the record's values by role."""

    def moved(self, label: Any, geometry: Geometry) -> Any:
        """Returns what `decode` gave, for the image after a resize."""
        return label

    @abstractmethod
    def strata(self, rows: pa.Table) -> Sequence[Strata]:
        """Returns the groups of each image that `--stratify` shares out evenly."""

    @abstractmethod
    def histogram(self, rows: pa.Table, classes: int, edges: Sequence[float] = ()) -> Histogram:
        """Counts the labels. Given the edges of an earlier histogram, it counts in the same bins."""

    def comparison_key(self, rows: pa.Table) -> pa.ChunkedArray:
        """Returns values that are equal for images with the same label."""
        values = rows[self.column]
        if pa.types.is_list(values.type):
            return pc.binary_join(values.cast(pa.list_(TEXT)), pa.scalar(",", TEXT))
        return values.cast(TEXT)


class NoLabel(LabelType):
    task, column, is_labelled = UNLABELLED, "label_ids", False

    def columns(self, labels: Sequence[Names | None], vocabulary: Vocabulary) -> dict[str, Sequence[Any]]:
        return {}

    def features(self, classes: int, *, one_hot: bool) -> dict[str, Feature]:
        return {}

    def encode(self, role: str, cell: Any, class_names: Sequence[str], *, one_hot: bool) -> Sequence[Any]:
        return []

    def decode(self, values: Callable[[str], list[Any]], dataset: DatasetInfo) -> None:
        return None

    def strata(self, rows: pa.Table) -> Sequence[Strata]:
        return [NO_STRATUM] * len(rows)

    def histogram(self, rows: pa.Table, classes: int, edges: Sequence[float] = ()) -> Histogram:
        return Histogram([], [])
