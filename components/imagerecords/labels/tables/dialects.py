"""Forwards to `delimited` until its importers have moved."""

from imagerecords.labels.tables.delimited import BadQuotes, best_dialect, has_image_suffix

__all__ = ["BadQuotes", "best_dialect", "has_image_suffix"]
