"""Moved to `dataset.stored_images`."""

from imagerecords.dataset.stored_images import LOCATION_COLUMNS, MASK_COLUMNS, VIEWABLE, BlobLocator

__all__ = ["LOCATION_COLUMNS", "MASK_COLUMNS", "VIEWABLE", "BlobLocator"]
