"""Which features a dataset's records have, and how catalog rows fill them."""

import functools
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from imagerecords.dataset import catalog, example, features
from imagerecords.dataset.features import Feature, FeatureType
from imagerecords.errors import UsageError
from imagerecords.labels.types import LabelType
from imagerecords.options import Options

# The catalog column behind each role, where the two differ in name.
_COLUMNS = {"image": "length", "filename": "path", "mask": "mask_length"}
_META_TYPES: dict[pa.DataType, FeatureType] = {
    pa.int64(): "int64",
    pa.float64(): "float",
    catalog.TEXT: "bytes",
}
# Upper bounds on the tags and lengths around a feature, and on one number or the frame of one string.
_FEATURE_OVERHEAD = 32
_VALUE_OVERHEAD = 10


@dataclass(frozen=True)
class RecordLayout:
    features: dict[str, Feature]
    """By role."""
    label_type: LabelType
    label_roles: tuple[str, ...]
    class_names: list[str]
    one_hot: bool

    @classmethod
    def of(
        cls, label_type: LabelType, class_names: list[str], columns: pa.Schema, options: Options
    ) -> "RecordLayout":
        one_hot = options.records.label_encoding == "one-hot"
        if one_hot:
            label_type.require_image_classes("--label-encoding one-hot")
        raw_only = ["dtype"] if options.image.encoding == "raw" else []
        roles = ["image", "format", "height", "width", "channels", *raw_only, "filename"]
        labels = label_type.features(len(class_names), one_hot=one_hot)
        chosen = {role: features.STANDARD[role] for role in roles} | labels
        for role, key in (options.records.key or {}).items():
            if role in chosen:
                chosen[role] = replace(chosen[role], key=key)
        if len({feature.key for feature in chosen.values()}) < len(chosen):
            raise UsageError(
                f"--key gives a key that the records of {label_type.task} have already. Give another."
            )
        for column in columns:
            if column.name.startswith(features.META_PREFIX):
                chosen[column.name] = _kept_feature(column)
        return cls(chosen, label_type, tuple(labels), class_names, one_hot)

    @property
    def columns(self) -> list[str]:
        """Returns the catalog columns that records are made of."""
        of_masks = ["mask_checksum"] if self.has_masks else []
        return list(dict.fromkeys([*map(self._column, self.features), *of_masks]))

    @property
    def has_masks(self) -> bool:
        return "mask" in self.features

    def size_bounds(self, rows: pa.Table) -> NDArray[np.int64]:
        """Returns, for each row, a number of bytes that its framed record does not exceed."""
        longest_name = max((len(name.encode()) for name in self.class_names), default=0)
        sizes = np.array(rows["length"].fill_null(0).to_numpy(), np.int64)
        if self.has_masks:
            sizes += rows["mask_length"].fill_null(0).to_numpy()
        for role, feature in self.features.items():
            sizes += len(feature.key.encode()) + _FEATURE_OVERHEAD + _VALUE_OVERHEAD * (feature.length or 0)
            values = rows[self._column(role)]
            if values.type in (catalog.TEXT, pa.list_(catalog.TEXT)):
                sizes += catalog.text_bytes(values)
            if pa.types.is_list(values.type):
                sizes += pc.list_value_length(values).fill_null(0).to_numpy() * (
                    longest_name + _VALUE_OVERHEAD
                )
        return sizes

    def all_but_images(self, rows: pa.Table) -> Iterator[bytes]:
        """Yields, for each row, the encoded features that follow the image and its masks."""
        roles = [role for role in self.features if role not in ("image", "mask")]
        entries = [map(self._encoder(role), catalog.column(rows, self._column(role))) for role in roles]
        return map(b"".join, zip(*entries, strict=True))

    def _column(self, role: str) -> str:
        is_label = role in self.label_roles and role not in _COLUMNS
        return self.label_type.column_of(role) if is_label else _COLUMNS.get(role, role)

    def _encoder(self, role: str) -> Callable[[Any], bytes]:
        @functools.lru_cache(maxsize=4096)
        def encode(cell: Any) -> bytes:
            if cell is None:
                return b""
            values: Sequence[Any] = cell if isinstance(cell, tuple) else [cell]
            if role in self.label_roles:
                values = self.label_type.encode(role, cell, self.class_names, one_hot=self.one_hot)
            return example.encode_feature(self.features[role], values)

        return encode


def _kept_feature(column: pa.Field) -> Feature:
    key = f"image/{column.name}"
    if pa.types.is_list(column.type):
        return Feature(key, _META_TYPES[column.type.value_type], length=None)
    return Feature(key, _META_TYPES[column.type])
