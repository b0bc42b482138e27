"""Arrays, written to the spool as they come, so that any worker can read them."""

import struct
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import closing
from typing import Any

from numpy.typing import NDArray

from imagerecords.errors import UsageError
from imagerecords.sources.base import Entry, Source
from imagerecords.sources.packed import plain_path
from imagerecords.storage import Location
from imagerecords.storage.spool import SpoolWriter
from imagerecords.wording import some

_SHAPE = struct.Struct("<QQQ")  # It ends each locator.


class ArraySource(Source):
    """Lists arrays as files, named by their place in the input from 00000000 on."""

    def __init__(self, arrays: Iterable[NDArray[Any]], spool: Location) -> None:
        """Consumes the arrays, one at a time."""
        self._entries: list[Entry] = []
        with closing(SpoolWriter(spool)) as self._spool:
            for pixels in arrays:
                locator = self._spool.add([pixels.tobytes()]) + _SHAPE.pack(*pixels.shape)
                self._entries.append(Entry(f"{len(self._entries):08}", pixels.nbytes, locator=locator))
        self.is_remote = spool.is_remote

    def __str__(self) -> str:
        return "the arrays"

    def __len__(self) -> int:
        return len(self._entries)

    def name(self, names: Sequence[Any]) -> list[int]:
        """Gives the arrays these names, and returns their places in the order of the names."""
        texts = [
            each.decode("utf-8", "backslashreplace") if isinstance(each, bytes) else str(each)
            for each in names
        ]
        if odd := [text for text in texts if not text or text != plain_path(text) or not text.isprintable()]:
            raise UsageError(
                f"{odd[0]!r:.100} cannot name an image. Give a relative path, with no part that is hidden."
            )
        if twice := [text for text, times in Counter(texts).items() if times > 1]:
            raise UsageError(f"names has {some(twice, 3)} more than once. Give each image its own.")
        self._entries = [entry._replace(path=text) for entry, text in zip(self._entries, texts, strict=True)]
        return sorted(range(len(texts)), key=texts.__getitem__)

    def is_image(self, entry: Entry) -> bool:
        return True

    def __getstate__(self) -> dict[str, Any]:
        return self.__dict__ | {"_entries": []}

    def entries(self, enter: Callable[[str], bool]) -> Iterator[Entry]:
        return iter(self._entries)

    def read(self, entry: Entry, limit: int | None = None) -> bytes:
        file, offset = self._spool.locate(entry.locator or b"")
        return file.read_range(offset, entry.length_to_read(limit))


def shape_of(entry: Entry) -> tuple[int, int, int]:
    return _SHAPE.unpack((entry.locator or b"")[-_SHAPE.size :])
