"""Moved to `dataset.unpacking`."""

from imagerecords.dataset.unpacking import ArraysPack, role_of

__all__ = ["ArraysPack", "role_of"]
