"""Moved to policy.py."""

from imagerecords.checks.policy import FAIL, OFF, WARN, ValidationOptions

__all__ = ["FAIL", "OFF", "WARN", "ValidationOptions"]
