"""Moved to `show.printing`."""

from imagerecords.show.printing import one_line

__all__ = ["one_line"]
