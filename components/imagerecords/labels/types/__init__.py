"""What a label is. Code elsewhere asks a dataset's LabelType, and never branches on which it is."""

from imagerecords.labels.types.base import Histogram, LabelType, NoLabel
from imagerecords.labels.types.classes import Classes, MultiClass, SingleClass
from imagerecords.labels.types.spatial import Boxes, Instances, Segmentation, Spatial
from imagerecords.labels.types.target import Target

LABEL_TYPES: dict[str, LabelType] = {
    kind.task: kind() for kind in (SingleClass, MultiClass, Target, NoLabel, Boxes, Instances, Segmentation)
}
"""By task."""

__all__ = [
    "LABEL_TYPES",
    "Boxes",
    "Classes",
    "Histogram",
    "Instances",
    "LabelType",
    "MultiClass",
    "NoLabel",
    "Segmentation",
    "SingleClass",
    "Spatial",
    "Target",
]
