"""The kinds of label. Code outside `labels` calls their methods, and never tests their class."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import replace
from itertools import pairwise
from typing import Any, ClassVar

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from imagerecords.dataset import catalog, features
from imagerecords.dataset.features import STANDARD, Feature
from imagerecords.dataset.manifest import DatasetInfo
from imagerecords.dataset.names import LABEL_MAP
from imagerecords.errors import DataError
from imagerecords.images import masks
from imagerecords.images.geometry import Geometry
from imagerecords.labels import numbers
from imagerecords.labels.cells import Names
from imagerecords.labels.label_type import NO_STRATUM, RESAMPLES, Counts, Drift, Histogram, Overlay, Strata
from imagerecords.labels.label_type import LabelType as LabelType
from imagerecords.labels.vocabulary import Vocabulary
from imagerecords.options.labels import (
    CLASSIFICATION,
    DETECTION,
    INSTANCES,
    MULTILABEL,
    REGRESSION,
    SEGMENTATION,
    UNLABELLED,
)
from imagerecords.wording import some

PRESENT = 0.5
"""From this score on, a model says that an image has one of several classes."""


class NoLabel(LabelType):
    task, column = UNLABELLED, "label_ids"

    def summary_rows(self, dataset: DatasetInfo) -> list[tuple[str, str]]:
        return []

    def has_label(self, rows: pa.Table) -> pa.ChunkedArray:
        return pa.chunked_array([np.ones(len(rows), bool)])

    def is_labelled_split(self, rows: pa.Table) -> bool:
        return False


class Classes(LabelType):
    """Labels that are classes, of whole images or of their parts."""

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


class Target(LabelType):
    """A number, for regression."""

    task, column, activation = REGRESSION, "target", "linear"

    def invalid_labels(self, labels: Collection[str]) -> dict[str, str]:
        if unclear := numbers.unclear_comma(sorted(labels)):
            raise DataError(
                f"The comma in the label {unclear!r} could mark decimals or thousands. Write numbers with a "
                "decimal point and nothing between the thousands, as in 1234.5."
            )
        return {label: "is not a finite number" for label in labels if numbers.to_float(label) is None}

    def columns(self, labels: Sequence[Names | None], vocabulary: Vocabulary) -> dict[str, Sequence[Any]]:
        return {self.column: [numbers.to_float(names[0]) if names else None for names in labels]}

    def features(self, classes: int, *, one_hot: bool) -> dict[str, Feature]:
        return {"target": STANDARD["target"]}

    def decode(self, values: Callable[[str], list[Any]], dataset: DatasetInfo) -> Any:
        return np.float32(values("target")[0])

    def strata(self, rows: pa.Table) -> Sequence[Strata]:
        """Returns the decile of each target."""
        edges = _deciles(rows[self.column].drop_null().to_numpy())
        targets = catalog.column(rows, self.column)
        return [NO_STRATUM if each is None else (int(np.searchsorted(edges, each)),) for each in targets]

    def histogram(self, rows: pa.Table, classes: int, edges: Sequence[float] = ()) -> Histogram:
        """Counts the targets between the edges, or else between their own deciles."""
        targets = rows[self.column].drop_null().to_numpy()
        bounds = list(edges) or np.unique(_deciles(targets)).tolist()
        counts = np.bincount(np.searchsorted(bounds, targets), minlength=len(bounds) + 1)
        return Histogram(counts.tolist(), bounds)

    def bin_names(self, class_names: Sequence[str], edges: Sequence[float]) -> list[str]:
        if class_names or not edges:
            raise ValueError(f"a {self.task} needs target_edges, and has no class_names")
        ends = [f"{edge:.9g}" for edge in edges]
        between = (f"{low} to {high}" for low, high in pairwise(ends))
        return [f"up to {ends[0]}", *between, f"above {ends[-1]}"]

    def export_cells(self, cell: Any, class_names: Sequence[str]) -> dict[str, Any]:
        return {"label": cell}


def _deciles(targets: NDArray[np.float64]) -> NDArray[np.float64]:
    return np.quantile(targets, np.linspace(0, 1, 11)[1:-1]) if len(targets) else targets


class Spatial(Classes):
    """Labels that lie on the image. Their columns are filled after inspection, which tells where."""

    # Frames of one scene look alike, and rightly differ in their objects.
    copy_column = "sha256"
    mask_feature: ClassVar[Feature | None] = None

    def column_of(self, role: str) -> str:
        return self.column if role in ("label", "text", "mask_format") else role

    def export_folder(self, cell: Any, class_folders: Sequence[str]) -> str:
        return "images"

    def strata(self, rows: pa.Table) -> Sequence[Strata]:
        return [sorted(set(ids)) if ids else NO_STRATUM for ids in catalog.column(rows, self.column)]


class Boxes(Spatial):
    task, unit = DETECTION, "object"
    spatial_roles: ClassVar[tuple[str, ...]] = (*features.EDGES, "height", "width")
    first_id = features.FIRST_OBJECT_ID

    def features(self, classes: int, *, one_hot: bool) -> dict[str, Feature]:
        mask = {"mask": self.mask_feature} if self.mask_feature else {}
        return mask | {"source_id": features.SOURCE_ID} | features.OF_OBJECTS

    def side_files(self, class_names: Sequence[str]) -> dict[str, str]:
        items = enumerate(class_names, self.first_id)
        lines = (f'item {{\n  id: {number}\n  name: "{_escaped(name)}"\n}}\n' for number, name in items)
        return {LABEL_MAP: "".join(lines)}

    def encode(self, role: str, cell: Any, class_names: Sequence[str], *, one_hot: bool) -> Sequence[Any]:
        if role == "label":
            return [class_id + self.first_id for class_id in cell]
        if role == "text":
            return [class_names[class_id] for class_id in cell]
        return [cell] if role == "source_id" else list(cell)

    def decode(self, values: Callable[[str], list[Any]], dataset: DatasetInfo) -> Any:
        size = values("height")[0], values("width")[0]
        boxes = np.array(list(map(values, features.EDGES))).T * (size[::-1] * 2)
        labels = np.array(values("label"), np.int64) - self.first_id
        found = {"boxes": boxes.astype(np.float32, "C"), "labels": labels}
        if self.mask_feature:
            found["masks"] = np.array(list(map(masks.decode, values("mask"))), np.uint8).reshape(-1, *size)
        return found

    def resize(self, label: Any, geometry: Geometry) -> Any:
        if not geometry.changes_size:
            return label
        fractions = np.array(list(map(geometry.box, label["boxes"].tolist()))).reshape(-1, 4)
        found = label | {"boxes": (fractions * (geometry.canvas[::-1] * 2)).astype(np.float32)}
        if self.mask_feature:
            moved = [geometry.mask(each, 0) for each in label["masks"]]
            found["masks"] = np.array(moved, np.uint8).reshape(-1, *geometry.canvas)
        is_left = (found["boxes"][:, 2:] > found["boxes"][:, :2]).all(axis=1)
        return {name: each[is_left] for name, each in found.items()}

    def drift(self, counts: Counts, images: Counts) -> Drift:
        # The objects of one image go together, so chance is as wide as for that many images.
        found, per_image = super().drift(counts, images), counts.sum() / max(1, images.sum())
        return found._replace(by_chance=found.by_chance * np.sqrt(max(1, per_image)))

    def summary_rows(self, dataset: DatasetInfo) -> list[tuple[str, str]]:
        counts = zip(dataset.class_names, dataset.class_counts, strict=True)
        commonest = sorted(counts, key=lambda each: (-each[1], each[0]))
        first = ", ".join(f"{number:,} {name!r}" for name, number in commonest[:4])
        objects = f"{sum(dataset.class_counts):,}: {first}{' and others' if commonest[4:] else ''}"
        return [*super().summary_rows(dataset), ("Objects", objects)]

    def mask_columns(self, pixels: Sequence[Sequence[int]]) -> dict[str, Any]:
        return {"area": pixels}

    def overlay(self, values: Callable[[str], Sequence[Any]], first_id: int) -> Overlay | None:
        boxes = list(zip(*map(values, features.EDGES), strict=False))
        ids = [class_id - first_id for class_id in values("label")]
        texts = [name.decode(errors="replace") for name in values("text")]
        return Overlay(boxes, ids, texts, values("mask")) if ids else None

    def comparison_key(self, rows: pa.Table) -> pa.ChunkedArray:
        """Returns the classes of the objects, in any order. Two boxes of one object never quite agree."""
        keys = [str(sorted(ids)) for ids in catalog.column(rows, self.column)]
        return pa.chunked_array([keys], pa.string())


class Instances(Boxes):
    task, mask_feature = INSTANCES, features.OBJECT_MASKS
    spatial_roles = (*Boxes.spatial_roles, "mask")


class Segmentation(Spatial, CountedPerImage):
    task, mask_feature, spatial_roles = SEGMENTATION, features.CLASS_MASK, ("height", "width")

    def mask_columns(self, pixels: Sequence[Sequence[int]]) -> dict[str, Any]:
        return {self.column: [np.flatnonzero(each).tolist() for each in pixels]}

    def overlay(self, values: Callable[[str], Sequence[Any]], first_id: int) -> Overlay | None:
        return next((Overlay(class_mask=mask) for mask in values("mask")), None)

    def features(self, classes: int, *, one_hot: bool) -> dict[str, Feature]:
        formats = {"mask_format": features.CLASS_MASK_FORMAT}
        return {"mask": features.CLASS_MASK, **formats, "source_id": features.SOURCE_ID}

    def encode(self, role: str, cell: Any, class_names: Sequence[str], *, one_hot: bool) -> Sequence[Any]:
        return [cell] if role == "source_id" else ["png"]

    def decode(self, values: Callable[[str], list[Any]], dataset: DatasetInfo) -> Any:
        return masks.decode(values("mask")[0])[..., None]

    def resize(self, label: Any, geometry: Geometry) -> Any:
        return np.ascontiguousarray(geometry.mask(label[..., 0], masks.IGNORE)[..., None])


def _escaped(name: str) -> str:
    """Returns a name as it stands between quotes in protobuf's text format."""
    return "".join(f"\\{ord(each):03o}" if each < " " or each in '"\\\x7f' else each for each in name)


LABEL_TYPES: dict[str, LabelType] = {
    kind.task: kind() for kind in (SingleClass, MultiLabel, Target, NoLabel, Boxes, Instances, Segmentation)
}
"""By task."""
