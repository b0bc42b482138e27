"""What a label is. Code outside `labels` calls a LabelType's methods, and never tests its class."""

from imagerecords.labels.types.base import Histogram, LabelType, NoLabel
from imagerecords.labels.types.classes import Classes, MultiLabel, SingleClass
from imagerecords.labels.types.spatial import Boxes, Instances, Segmentation, Spatial
from imagerecords.labels.types.target import Target

LABEL_TYPES: dict[str, LabelType] = {
    kind.task: kind() for kind in (SingleClass, MultiLabel, Target, NoLabel, Boxes, Instances, Segmentation)
}
"""By task."""

__all__ = [
    "LABEL_TYPES",
    "Boxes",
    "Classes",
    "Histogram",
    "Instances",
    "LabelType",
    "MultiLabel",
    "NoLabel",
    "Segmentation",
    "SingleClass",
    "Spatial",
    "Target",
]
