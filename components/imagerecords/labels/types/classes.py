"""Labels that are classes: one for each image, or any number of them."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any, ClassVar

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from imagerecords.dataset import catalog
from imagerecords.dataset.features import STANDARD, Feature
from imagerecords.dataset.manifest import DatasetInfo
from imagerecords.labels.cells import Names
from imagerecords.labels.types.base import NO_STRATUM, RESAMPLES, Counts, Drift, Histogram, LabelType, Strata
from imagerecords.labels.vocabulary import Vocabulary
from imagerecords.options.labels import CLASSIFICATION, MULTILABEL
from imagerecords.wording import some

PRESENT = 0.5
"""From this score on, a model says that an image has one of several classes."""


class Classes(LabelType):
    column = "label_ids"

    def columns(self, labels: Sequence[Names | None], vocabulary: Vocabulary) -> dict[str, Sequence[Any]]:
        distinct = (names for names in set(labels) if names is not None)
        by_names: dict[Names | None, list[int]] = {
            names: sorted({vocabulary.ids[name] for name in names}) for names in distinct
        }
        return {self.column: list(map(by_names.get, labels))}

    def strata(self, rows: pa.Table) -> Sequence[Strata]:
        return [ids or NO_STRATUM for ids in catalog.column(rows, self.column)]

    def histogram(self, rows: pa.Table, classes: int, edges: Sequence[float] = ()) -> Histogram:
        counts = catalog.tally(pc.list_flatten(rows[self.column]))
        return Histogram([counts.get(class_id, 0) for class_id in range(classes)], [])

    def class_counts(self, rows: pa.Table, classes: int) -> list[int]:
        return self.histogram(rows, classes).counts

    def summary_rows(self, dataset: DatasetInfo) -> list[tuple[str, str]]:
        classes = f"{len(dataset.class_names):,}: {some(dataset.class_names, 8)}"
        return [*super().summary_rows(dataset), ("Classes", classes)]


class CountedPerImage(Classes):
    """An image counts for any number of classes, none included."""

    def total(self, counts: Sequence[int], images: int) -> int:
        return images

    def drift(self, counts: Counts, images: Counts) -> Drift:
        """The distance is the largest change in the share of images that have a class."""
        pooled, random = counts.sum(axis=0), np.random.default_rng(0)
        resampled = random.hypergeometric(pooled, images.sum() - pooled, images[1], (RESAMPLES, len(pooled)))
        return Drift.of(counts, images, resampled, np.max)


class ImageClasses(Classes):
    """Classes of the whole image."""

    length: ClassVar[int | None]
    """How many a record has, or None if that varies."""

    def features(self, classes: int, *, one_hot: bool) -> dict[str, Feature]:
        label, text = (replace(STANDARD[role], length=self.length) for role in ("label", "text"))
        return {"label": replace(label, type="float", length=classes) if one_hot else label, "text": text}

    def encode(self, role: str, cell: Any, class_names: Sequence[str], *, one_hot: bool) -> Sequence[Any]:
        if role == "text":
            return [class_names[class_id] for class_id in cell]
        return [class_id in cell for class_id in range(len(class_names))] if one_hot else list(cell)

    def require_image_classes(self, what: str) -> None:
        pass

    def image_class_ids(self, rows: pa.Table) -> pa.ChunkedArray:
        return rows[self.column]

    def export_classes(self, class_names: Sequence[str]) -> Sequence[str]:
        return class_names


class SingleClass(ImageClasses):
    task, length, activation, fewest_classes = CLASSIFICATION, 1, "softmax", 2

    def columns(self, labels: Sequence[Names | None], vocabulary: Vocabulary) -> dict[str, Sequence[Any]]:
        ids = super().columns(labels, vocabulary)[self.column]
        return {self.column: ids, "label": [vocabulary.names[each[0]] if each else None for each in ids]}

    def decode(self, values: Callable[[str], list[Any]], dataset: DatasetInfo) -> Any:
        stored = values("label")
        return np.array(stored, np.float32) if dataset.label_encoding == "one-hot" else np.int64(stored[0])

    def summary_rows(self, dataset: DatasetInfo) -> list[tuple[str, str]]:
        return super().summary_rows(dataset)[1:]  # The usual task goes without saying.

    def predicted_ids(self, scores: NDArray[np.float32]) -> Sequence[int]:
        return [int(scores.argmax())]

    def true_scores(self, label: Any) -> list[float]:
        return [float(np.argmax(label) if np.ndim(label) else label)]

    def export_folder(self, cell: Any, class_folders: Sequence[str]) -> str:
        return class_folders[cell[0]] if cell else ""

    def export_cells(self, cell: Any, class_names: Sequence[str]) -> dict[str, Any]:
        return {"label": class_names[cell[0]] if cell else cell}


class MultiLabel(CountedPerImage, ImageClasses):
    task, length, activation = MULTILABEL, None, "sigmoid"

    def why_num_classes_is_needed(self, encoding: str | None) -> str | None:
        return "have several labels, or none"

    def decode(self, values: Callable[[str], list[Any]], dataset: DatasetInfo) -> Any:
        if dataset.label_encoding == "one-hot":
            return np.array(values("label"), np.float32)
        hot = np.zeros(len(dataset.class_names), np.float32)
        hot[values("label")] = 1
        return hot

    def predicted_ids(self, scores: NDArray[np.float32]) -> Sequence[int]:
        return list(np.flatnonzero(scores >= PRESENT).tolist())

    def export_cells(self, cell: Any, class_names: Sequence[str]) -> dict[str, Any]:
        return {"label": cell and [class_names[each] for each in cell]}
