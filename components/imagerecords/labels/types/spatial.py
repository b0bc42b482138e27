"""Labels that lie on the image: boxes, boxes with a mask each, and a class for each pixel."""

from collections.abc import Callable, Sequence
from typing import Any, ClassVar

import numpy as np
import pyarrow as pa

from imagerecords.dataset import catalog, features, names
from imagerecords.dataset.features import Feature
from imagerecords.dataset.manifest import DatasetInfo
from imagerecords.images import masks
from imagerecords.images.geometry import Geometry
from imagerecords.labels.types.base import NO_STRATUM, Counts, Drift, Overlay, Strata
from imagerecords.labels.types.classes import Classes, CountedPerImage
from imagerecords.options.labels import DETECTION, INSTANCES, SEGMENTATION


class Spatial(Classes):
    """Its columns are filled once the images are inspected, since only then is it known where they lie."""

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
        return {names.LABEL_MAP: "".join(lines)}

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
