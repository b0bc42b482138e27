"""Finds the image that a cell names."""

import posixpath
import re
from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import NamedTuple

_ABSOLUTE = re.compile(r"/|~/|[A-Za-z][A-Za-z0-9+.-]*:/")
_WHOLE_PATH = 0
EXACT = 1_000_000


class Images(tuple[int, ...]):
    """The images that share a name. It keeps its hash, since every row that gives the name looks it up."""

    @cached_property
    def _hash(self) -> int:
        return super().__hash__()

    def __hash__(self) -> int:
        return self._hash


class Match(NamedTuple):
    images: tuple[int, ...]
    strength: int
    """EXACT if all of the cell was used, else the number of its last parts that were."""


class ImageIndex:
    """Finds images by their paths. Each look-up table is built on first use, as most runs need only one."""

    def __init__(self, paths: Sequence[str], root: str) -> None:
        self._paths = paths
        self._root = root + "/"
        self._tables: dict[tuple[int, bool, bool], dict[str, int | Images]] = {}
        self._shared: dict[Images, Images] = {}

    def find(self, cell: str, folder: str | None) -> Match | None:
        """Looks beside the table, below IMAGES, and at the ends of paths; with the suffix, then without."""
        text = cell.replace("\\", "/")
        name = _fold(text.rpartition("/")[2])
        forms = [bare for bare in (False, True) if name in self._names[bare]]
        if not forms:
            return None
        for key, parts, strength in self._guesses(text, folder):
            for folded in (False, True):  # Windows and macOS do not tell IMG.JPG from img.jpg.
                for bare in forms:
                    found = self._table(parts, bare, folded).get(_fold(key) if folded else key)
                    if found is not None:
                        return Match((found,) if isinstance(found, int) else found, strength)
        return None

    def _guesses(self, text: str, folder: str | None) -> Iterator[tuple[str, int, int]]:
        """Yields keys to try, each with the number of last parts of a path to compare it with."""
        path = text.removeprefix("file://")
        if "./" in path or "//" in path:
            path = _normalise(path)
        beside = path if path.startswith("/") or "://" in path else f"{folder}/{path}"
        if path.startswith("../"):
            beside = _normalise(beside)
        if beside.startswith(self._root):
            yield beside[len(self._root) :], _WHOLE_PATH, EXACT
        yield path, _WHOLE_PATH, EXACT
        parts = [part for part in path.split("/") if part not in ("", "..")]
        # A path from another machine may start anywhere. A relative one must hold all of the image's,
        # or else test/1.jpg would pass for train/1.jpg.
        is_foreign = _ABSOLUTE.match(text) is not None
        for kept in range(min(len(parts), self._depth), 0, -1):
            whole = kept == len(parts)
            yield (
                "/".join(parts[-kept:]),
                kept if whole or is_foreign else _WHOLE_PATH,
                EXACT if whole else kept,
            )

    @cached_property
    def _depth(self) -> int:
        return max((path.count("/") + path.count("\\") + 1 for path in self._paths), default=0)

    @cached_property
    def _names(self) -> dict[bool, set[str]]:
        names = {_fold(path.replace("\\", "/").rpartition("/")[2]) for path in self._paths}
        return {False: names, True: {_fold(without_suffix(name)) for name in names}}

    def _table(self, parts: int, bare: bool, folded: bool) -> dict[str, int | Images]:
        if (parts, bare, folded) not in self._tables:
            table = self._tables[parts, bare, folded] = {}
            shared: dict[str, list[int]] = {}
            for image, path in enumerate(self._paths):
                key = path.replace("\\", "/")
                key = "/".join(key.split("/")[-parts:]) if parts else key
                key = without_suffix(key) if bare else key
                key = _fold(key) if folded else key
                if isinstance(first := table.setdefault(key, image), int) and first != image:
                    shared.setdefault(key, [first]).append(image)
            for key, images in zip(shared, map(Images, shared.values()), strict=True):
                # Equal ones become one object, which compares with itself at once.
                table[key] = self._shared.setdefault(images, images)
        return self._tables[parts, bare, folded]


def _normalise(path: str) -> str:
    """Resolves dots and doubled slashes, but for the two after a URI's scheme."""
    scheme, slashes, rest = path.rpartition("://")
    return scheme + slashes + posixpath.normpath(rest)


def _fold(text: str) -> str:
    return text.casefold().strip()


def without_suffix(path: str) -> str:
    dot = path.rfind(".")
    return path[:dot] if dot > path.rfind("/") + 1 else path
