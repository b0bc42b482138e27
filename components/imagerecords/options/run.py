"""The former place of these names, until their importers have moved."""

from imagerecords.options import RunOptions

__all__ = ["RunOptions"]
