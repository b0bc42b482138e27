"""A folder with files that do to a worker what a faulty codec would. Workers import this by its name."""

import ctypes
import re

from imagerecords.sources.folder import FolderSource


class FaultySource(FolderSource):
    def read(self, entry, limit=None):
        if "crash" in entry.path:
            ctypes.string_at(0)
        if "hang" in entry.path:
            re.match("(a+)+b", "a" * 200)  # Spins in C code for ever.
        return super().read(entry, limit)
