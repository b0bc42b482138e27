"""Moved to `dataset.tfrecord`."""

from imagerecords.dataset.tfrecord import RecordFile

__all__ = ["RecordFile"]
