"""Moved to model.py."""

from imagerecords.checks.model import Finding

Difference = Finding
