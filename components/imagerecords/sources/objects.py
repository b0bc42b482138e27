"""A folder in an object store, or in HDFS."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any

from imagerecords import limits
from imagerecords.reasons import Reason, Rejection, Verdict
from imagerecords.sources.base import Entry, Source, wait_for_tick
from imagerecords.storage import Location, prefetch
from imagerecords.storage.connections import endpoint_of
from imagerecords.storage.volume import Listing

_OURS = Verdict(Reason.OUTPUT_FOLDER, "output of imagerecords")
_NO_NAME = Verdict(Reason.UNREADABLE, "keys with two slashes in a row cannot be read; rename them")


class ObjectSource(Source):
    """Lists the folders of one level together. Each is listed once, and only if it is entered."""

    cheap_to_reread = False
    is_remote = True

    def __init__(self, root: Location, own_folders: Sequence[Location] = ()) -> None:
        self._root, self._own_folders = root, frozenset(own_folders)
        self._listed: Listing = {}

    def __str__(self) -> str:
        return str(self._root)

    def __getstate__(self) -> dict[str, Any]:
        return self.__dict__ | {"_listed": {}}

    def identity(self) -> str:
        return f"{self._root} {endpoint_of(self._root.scheme) or ''}"

    def entries(self, enter: Callable[[str], bool]) -> Iterator[Entry]:
        level, last_change = [""], 0
        while level:
            self._list([folder for folder in level if folder not in self._listed])
            folders, level = level, []
            for entry in (entry for folder in folders for entry in self._inside(folder)):
                yield entry
                last_change = max(last_change, entry.modified_ns)
                if entry.path.endswith("/") and not entry.verdict and enter(entry.path):
                    limits.check_depth(entry.path, self)
                    level.append(entry.path)
        wait_for_tick(last_change, coarsest_seconds=1)

    def read(self, entry: Entry, limit: int | None = None) -> bytes:
        file = self._root / entry.path
        if not entry.size:
            return b""
        try:
            if limit is not None and limit < entry.size:
                return bytes(file.open_ranges().read_at(limit, 0))
            limits.check_file_size(entry.size)
            data = file.read_bytes(entry.size)[:limit]
            limits.check_file_size(len(data))  # An object with a gzip encoding is listed as packed.
            return data
        except FileNotFoundError:
            raise Rejection(Reason.UNREADABLE, "it vanished after it was listed") from None

    def _list(self, folders: list[str]) -> None:
        listings = prefetch.ahead(lambda folder: self._location(folder).listing(), folders)
        for folder, listing in zip(folders, listings, strict=True):
            self._listed |= {folder + below: children for below, children in listing.items()}

    def _inside(self, folder: str) -> Iterator[Entry]:
        for child in self._listed[folder]:
            path = folder + child.name
            if not child.name:
                yield Entry(f"{path}/", verdict=_NO_NAME)
            elif child.is_folder:
                yield Entry(f"{path}/", verdict=_OURS if self._root / path in self._own_folders else None)
            else:
                yield Entry(path, child.size, child.modified_ns)

    def _location(self, folder: str) -> Location:
        return self._root / folder[:-1] if folder else self._root
