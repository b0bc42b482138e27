"""Labels that lie on the image: boxes, boxes with a mask each, and a class for each pixel."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import pyarrow as pa

from imagerecords.dataset import catalog, features, names
from imagerecords.dataset.features import Feature
from imagerecords.dataset.manifest import DatasetInfo
from imagerecords.images import masks
from imagerecords.images.geometry import Geometry
from imagerecords.labels.types.base import NO_STRATUM, Strata
from imagerecords.labels.types.classes import Classes
from imagerecords.options.labels import DETECTION, INSTANCES, SEGMENTATION


class _Spatial(Classes):
    """Its columns are filled once the images are inspected, since only then is it known where they lie."""

    is_drawn = True

    def strata(self, rows: pa.Table) -> Sequence[Strata]:
        return [sorted(set(ids)) if ids else NO_STRATUM for ids in catalog.column(rows, self.column)]


class Boxes(_Spatial):
    task, has_boxes, unit = DETECTION, True, "object"
    first_id = features.FIRST_OBJECT_ID

    def features(self, classes: int, *, one_hot: bool) -> dict[str, Feature]:
        mask = {"mask": self.mask_feature} if self.mask_feature else {}
        return mask | {"source_id": features.SOURCE_ID} | features.OF_OBJECTS

    def column_of(self, role: str) -> str:
        return self.column if role in ("label", "text") else role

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
        found: dict[str, Any] = {
            "boxes": (np.array(list(map(values, features.EDGES))).T * (size[::-1] * 2)).astype(
                np.float32, "C"
            ),
            "labels": np.array(values("label"), np.int64) - self.first_id,
        }
        if self.mask_feature:
            found["masks"] = np.array(list(map(masks.decode, values("mask"))), np.uint8).reshape(-1, *size)
        return found

    def moved(self, label: Any, geometry: Geometry) -> Any:
        if not geometry.changes_size:
            return label
        boxes = np.array(list(map(geometry.box, label["boxes"].tolist()))).reshape(-1, 4) * (
            geometry.canvas[::-1] * 2
        )
        found = label | {"boxes": boxes.astype(np.float32)}
        if self.mask_feature:
            moved = [geometry.mask(each, 0) for each in label["masks"]]
            found["masks"] = np.array(moved, np.uint8).reshape(-1, *geometry.canvas)
        is_left = (found["boxes"][:, 2:] > found["boxes"][:, :2]).all(axis=1)
        return {name: each[is_left] for name, each in found.items()}

    def comparison_key(self, rows: pa.Table) -> pa.ChunkedArray:
        """Returns the classes of the objects, in any order. Two boxes of one object never quite agree."""
        return pa.chunked_array(
            [[str(sorted(ids)) for ids in catalog.column(rows, self.column)]], pa.string()
        )


class Instances(Boxes):
    task, mask_feature = INSTANCES, features.OBJECT_MASKS


class Segmentation(_Spatial):
    task, takes_several, mask_feature = SEGMENTATION, True, features.CLASS_MASK

    def features(self, classes: int, *, one_hot: bool) -> dict[str, Feature]:
        formats = {"mask_format": features.CLASS_MASK_FORMAT}
        return {"mask": features.CLASS_MASK, **formats, "source_id": features.SOURCE_ID}

    def column_of(self, role: str) -> str:
        return role if role == "source_id" else self.column

    def encode(self, role: str, cell: Any, class_names: Sequence[str], *, one_hot: bool) -> Sequence[Any]:
        return [cell] if role == "source_id" else ["png"]

    def decode(self, values: Callable[[str], list[Any]], dataset: DatasetInfo) -> Any:
        return masks.decode(values("mask")[0])[..., None]

    def moved(self, label: Any, geometry: Geometry) -> Any:
        return np.ascontiguousarray(geometry.mask(label[..., 0], masks.IGNORE)[..., None])


def _escaped(name: str) -> str:
    """Returns a name as it stands between quotes in protobuf's text format."""
    return "".join(f"\\{ord(each):03o}" if each < " " or each in '"\\\x7f' else each for each in name)
