"""The former place of these names, until their importers have moved."""

from imagerecords.options import InputOptions

__all__ = ["InputOptions"]
