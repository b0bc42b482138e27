"""The features of a record. Code knows each by its role; the manifest says which key it has."""

from dataclasses import dataclass
from typing import Annotated, Literal

import msgspec

from imagerecords.options import DEFAULT_KEYS, META_KEY_PREFIX

FeatureType = Literal["bytes", "int64", "float"]
TENSOR_DTYPES = {"bytes": "string", "int64": "int64", "float": "float32"}
# Users edit manifests, so a number in one must be what a count or a size can be.
Count = Annotated[int, msgspec.Meta(ge=0, le=2**63 - 1)]


@dataclass(frozen=True)
class Feature:
    key: str
    type: FeatureType
    length: Count | None = 1
    """How many values a record holds; None if that varies."""


_NUMBER_TYPES: dict[str, FeatureType] = {
    "height": "int64",
    "width": "int64",
    "channels": "int64",
    "label": "int64",
    "target": "float",
}
STANDARD = {role: Feature(key, _NUMBER_TYPES.get(role, "bytes")) for role, key in DEFAULT_KEYS.items()}

# A kept column has this before its name, both as a role and as a column of the catalog.
META_PREFIX = META_KEY_PREFIX.removeprefix("image/")

EDGES = ("xmin", "ymin", "xmax", "ymax")
OBJECT_PREFIX = "image/object/"
FIRST_OBJECT_ID = 1  # TensorFlow's detectors keep 0 for the background.
OF_OBJECTS = {
    **{edge: Feature(f"{OBJECT_PREFIX}bbox/{edge}", "float", None) for edge in EDGES},
    "label": Feature(f"{OBJECT_PREFIX}class/label", "int64", None),
    "text": Feature(f"{OBJECT_PREFIX}class/text", "bytes", None),
    "area": Feature(f"{OBJECT_PREFIX}area", "float", None),
    "is_crowd": Feature(f"{OBJECT_PREFIX}is_crowd", "int64", None),
    "difficult": Feature(f"{OBJECT_PREFIX}difficult", "int64", None),
}
"""By role, with the keys of TensorFlow's Object Detection API."""
OBJECT_MASKS = Feature(f"{OBJECT_PREFIX}mask", "bytes", None)
CLASS_MASK = Feature("image/segmentation/class/encoded", "bytes")
CLASS_MASK_FORMAT = Feature("image/segmentation/class/format", "bytes")
SOURCE_ID = Feature("image/source_id", "bytes")
