"""What every kind of label says about itself. Nothing here needs TensorFlow."""

import json
from collections.abc import Callable, Collection, Hashable, Sequence
from typing import Any, ClassVar, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from imagerecords.dataset.catalog import TEXT
from imagerecords.dataset.features import Feature
from imagerecords.dataset.manifest import DatasetInfo
from imagerecords.errors import UsageError
from imagerecords.images.geometry import Box, Geometry
from imagerecords.labels.cells import Names
from imagerecords.labels.vocabulary import Vocabulary

Strata = Sequence[Hashable]
NO_STRATUM = (-1,)
Counts = NDArray[np.int64]

RESAMPLES = 2000
# One clean batch in a thousand is stopped by mistake.
_CONFIDENCE = 0.999


def label_texts(cells: pa.ChunkedArray, class_names: Sequence[str]) -> list[str | None]:
    """Spells a catalog's class ids or targets as a correction would give them."""

    def spelled(cell: list[int] | float) -> str:
        if not isinstance(cell, list):
            return f"{cell:.9g}"
        names = [class_names[class_id] for class_id in dict.fromkeys(cell)]
        can_join = names and "|" not in "".join(names)
        return "|".join(names) if can_join else json.dumps(names, ensure_ascii=False)

    return [None if cell is None else spelled(cell) for cell in cells.to_pylist()]


class Histogram(NamedTuple):
    counts: list[int]
    """Images for each class, or for each range of targets."""
    edges: list[float]
    """Where those ranges meet. Classes have none."""


class Drift(NamedTuple):
    shares: NDArray[np.float64]
    """Of each class or range, in a row for the baseline and a row for the batch."""
    distance: float
    by_chance: float
    """The distance that two samples of one population would seldom pass."""

    @classmethod
    def of(cls, counts: Counts, totals: Counts, resampled: Counts, reduce: Callable[..., Any]) -> "Drift":
        """Resampling the batch from the pooled labels tells chance. Chi-squared is wrong for rare classes."""
        batches = np.vstack([counts[1], resampled])
        distances = reduce(np.abs((counts.sum(axis=0) - batches) / totals[0] - batches / totals[1]), axis=1)
        by_chance = np.quantile(distances[1:], _CONFIDENCE, method="higher")
        return cls(counts / totals[:, None], float(distances[0]), float(by_chance))


class Overlay(NamedTuple):
    """What is drawn over an image to show its label."""

    boxes: Sequence[Box] = ()
    """In fractions of the image."""
    ids: Sequence[int] = ()
    names: Sequence[str] = ()
    object_masks: Sequence[bytes] = ()
    class_mask: bytes | None = None


class LabelType:
    """One kind of label, from the catalog to the records and back. `rows` are always rows of a catalog."""

    task: ClassVar[str]
    """Its name in `--task` and in the manifest."""
    column: ClassVar[str]
    """The column of the catalog that holds it, and is null for an image without a label."""
    copy_column: ClassVar[str] = "copy_set"
    """The column of the catalog that is equal for images which ought to have the same label."""
    spatial_roles: ClassVar[tuple[str, ...]] = ()
    """What must be read of a record, beside its label, to move that with a resized image."""
    activation: ClassVar[str | None] = None
    """What ends a built-in model for it, by Keras' name. None where there is no such model."""
    fewest_classes: ClassVar[int] = 0
    """How many classes must have images for a model to have something to learn."""
    unit: ClassVar[str] = "image"
    """What the counts of its classes count."""
    first_id: ClassVar[int] = 0
    """What a record holds for the first class."""

    def invalid_labels(self, labels: Collection[str]) -> dict[str, str]:
        """Returns those of a set's labels that cannot be of this kind, each with the reason."""
        return {}

    def columns(self, labels: Sequence[Names | None], vocabulary: Vocabulary) -> dict[str, Sequence[Any]]:
        """Returns its columns of the catalog, from each image's labels as they were read."""
        return {}

    def features(self, classes: int, *, one_hot: bool) -> dict[str, Feature]:
        """Returns its features in a record, by role."""
        return {}

    def column_of(self, role: str) -> str:
        """Returns the column of the catalog that one of its features is made from."""
        return self.column

    def side_files(self, class_names: Sequence[str]) -> dict[str, str]:
        """Returns the texts that its consumers need beside the shards, by file name."""
        return {}

    def encode(self, role: str, cell: Any, class_names: Sequence[str], *, one_hot: bool) -> Sequence[Any]:
        """Returns the values of one of its features, from an image's cell of the catalog."""
        return [cell]

    def decode(self, values: Callable[[str], list[Any]], dataset: DatasetInfo) -> Any:
        """Returns a record's label in NumPy's types. `values` gives the record's values by role."""
        return None

    def resize(self, label: Any, geometry: Geometry) -> Any:
        """Returns what `decode` gave, for the image after a resize."""
        return label

    def strata(self, rows: pa.Table) -> Sequence[Strata]:
        """Returns each image's strata, such as its class ids, which `--stratify` divides in exact shares."""
        return [NO_STRATUM] * len(rows)

    def histogram(self, rows: pa.Table, classes: int, edges: Sequence[float] = ()) -> Histogram:
        """Counts the labels. Given the edges of an earlier histogram, it counts in the same bins."""
        return Histogram([], [])

    def class_counts(self, rows: pa.Table, classes: int) -> list[int]:
        """Returns the manifest's count for each class."""
        return []

    def bin_names(self, class_names: Sequence[str], edges: Sequence[float]) -> list[str]:
        """Names the bins of its histogram. It raises a ValueError if they cannot be this kind's."""
        return list(class_names)

    def total(self, counts: Sequence[int], images: int) -> int:
        """Returns what the counts of a histogram of so many images are shares of."""
        return sum(counts)

    def drift(self, counts: Counts, images: Counts) -> Drift:
        """Compares two histograms. The distance is the share of labels that would have to change bins."""
        totals, random = counts.sum(axis=1), np.random.default_rng(0)
        resampled = random.multivariate_hypergeometric(counts.sum(axis=0), totals[1], RESAMPLES)
        return Drift.of(counts, totals, resampled, lambda gaps, axis: gaps.sum(axis) / 2)

    def summary_rows(self, dataset: DatasetInfo) -> list[tuple[str, str]]:
        """Returns what a conversion's summary says of the labels, as headings and texts."""
        return [("Task", self.task)]

    def has_label(self, rows: pa.Table) -> pa.ChunkedArray:
        """Tells, for each row, whether it has all the label that this kind needs."""
        return rows[self.column].is_valid()

    def is_labelled_split(self, rows: pa.Table) -> bool:
        return not rows[self.column].null_count

    def require_image_classes(self, what: str) -> None:
        """Refuses an option that is only for the classes of whole images."""
        raise UsageError(f"{what} needs classes of whole images, and the task is {self.task}. Leave it out.")

    def why_num_classes_is_needed(self, encoding: str | None) -> str | None:
        """Says why labels cannot be read in this encoding without the number of classes, if they cannot."""
        return "have class ids" if encoding == "one-hot" else None

    def image_class_ids(self, rows: pa.Table) -> pa.ChunkedArray:
        """Returns the ids of each whole image's classes, which are null for other kinds of label."""
        return pa.chunked_array([pa.nulls(len(rows), pa.list_(pa.int32()))])

    def predicted_ids(self, scores: NDArray[np.float32]) -> Sequence[int]:
        """Returns the classes that a model's scores for one image stand for."""
        return []

    def true_scores(self, label: Any) -> list[float]:
        """Returns what `decode` gave as the floats that a model's scores are measured against."""
        return list(np.ravel(label).tolist())

    def mask_columns(self, pixels: Sequence[Sequence[int]]) -> dict[str, Any]:
        """Returns its columns of the catalog, from the pixels of each image's objects or classes."""
        return {}

    def overlay(self, values: Callable[[str], Sequence[Any]], first_id: int) -> Overlay | None:
        """Returns what shows a record's label on its image. `values` gives the record's values by role."""
        return None

    def export_folder(self, cell: Any, class_folders: Sequence[str]) -> str:
        """Returns the folder that `export` puts an image into, below its split's."""
        return ""

    def export_cells(self, cell: Any, class_names: Sequence[str]) -> dict[str, Any]:
        """Returns what `export` says of an image's label in its table."""
        return {}

    def export_classes(self, class_names: Sequence[str]) -> Sequence[str]:
        """Returns the classes whose order `export` must list, as no file of annotations does."""
        return ()

    def comparison_key(self, rows: pa.Table) -> pa.ChunkedArray:
        """Returns values that are equal for images with the same label."""
        values = rows[self.column]
        if pa.types.is_list(values.type):
            return pc.binary_join(values.cast(pa.list_(TEXT)), pa.scalar(",", TEXT))
        return values.cast(TEXT)
