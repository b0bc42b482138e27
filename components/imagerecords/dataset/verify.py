"""Moved to `dataset.opening`."""

from imagerecords.dataset.opening import shard_problem, verify, verify_dataset

__all__ = ["shard_problem", "verify", "verify_dataset"]
