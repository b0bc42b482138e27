"""Moved to `dataset.layout` and `dataset.foreign.inference`."""

from imagerecords.dataset.foreign.inference import features_by_role, image_candidates, infer_layout, label_key
from imagerecords.dataset.layout import TFDS_BOXES, TFDS_EDGES, Layout

__all__ = [
    "TFDS_BOXES",
    "TFDS_EDGES",
    "Layout",
    "features_by_role",
    "image_candidates",
    "infer_layout",
    "label_key",
]
