"""What a label is. Code elsewhere asks a dataset's LabelType, and never compares its task with a string."""

from imagerecords.labels.types.base import Histogram, LabelType, NoLabel
from imagerecords.labels.types.classes import MultiClass, SingleClass
from imagerecords.labels.types.spatial import Boxes, Instances, Segmentation
from imagerecords.labels.types.target import Target

LABEL_TYPES: dict[str, LabelType] = {
    kind.task: kind() for kind in (SingleClass, MultiClass, Target, NoLabel, Boxes, Instances, Segmentation)
}
"""By task."""

__all__ = [
    "LABEL_TYPES",
    "Boxes",
    "Histogram",
    "Instances",
    "LabelType",
    "MultiClass",
    "NoLabel",
    "Segmentation",
    "SingleClass",
    "Target",
]
