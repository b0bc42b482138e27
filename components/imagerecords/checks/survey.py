"""Moved to audit.py."""

from imagerecords.checks.audit import Audit, Found

Survey = Audit
__all__ = ["Found", "Survey"]
