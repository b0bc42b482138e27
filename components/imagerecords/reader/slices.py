"""The former place of these names, until their importers have moved."""

from imagerecords.reader.selection import parts_of

__all__ = ["parts_of"]
