"""Zip and tar archives, read as the folders that they would unpack to."""

from imagerecords.sources.archives.source import ArchiveSource as open_archive

__all__ = ["open_archive"]
