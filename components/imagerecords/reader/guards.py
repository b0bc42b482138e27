"""The former place of these names, until their importers have moved."""

from imagerecords.reader.graph import fingerprints

__all__ = ["fingerprints"]
