"""Forwards to `values` until its importers have moved."""

from imagerecords.labels.tables.values import kept_values

__all__ = ["kept_values"]
