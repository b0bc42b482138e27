"""Moved to audit.py."""

from imagerecords.checks.audit import flagged_rows

__all__ = ["flagged_rows"]
