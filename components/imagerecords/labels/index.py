"""Finds the image that a name in a label file means, or that the file itself is named after."""

import os
import posixpath
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property, lru_cache
from typing import NamedTuple

from imagerecords.labels.files import File
from imagerecords.labels.folder_names import IMAGE_AFFIX, MASK_AFFIX, split_of, topic_of

_ABSOLUTE = re.compile(r"/|~/|[A-Za-z][A-Za-z0-9+.-]*:/")
_LEADING_NUMBER = re.compile(r"(\d+)[-_ ][^\W\d_]+\d?$")
_LAST_WORD = re.compile(r"[-_. ][^\W\d_][^\W_]*$")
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
    """Several if they fit equally well."""
    strength: int = 0
    """EXACT if all of a path was used, else the number of its last parts that were, or less for a stem."""
    closeness: tuple[int, ...] = ()
    """How alike the folders of the file and the image are. It weighs more than the strength."""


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

    def named(self, name: str, file: File, *folders: str) -> Match | None:
        """Finds the image that a tool's file names. Its path may be stale, so at last its stem will do."""
        for path in (*(f"{folder}/{name}" for folder in folders), name):
            match = self.find(path, file.folder)
            if match and (found := self._nearest(match.images, match.strength, file, folder_of(path))):
                return found
        return self.of_stem(stem_of(name), file)

    def of_stem(self, stem: str, file: File, strength: int = 0) -> Match | None:
        found = self._table(1, True, True).get(_fold(stem), ())
        return self._nearest((found,) if isinstance(found, int) else found, strength, file)

    def of_file(self, file: File, stated: str = "") -> Match | None:
        """Finds the image of a file that is about one. Its own name wins, since copies keep the other."""
        own = self.of_stem(file.stem, file, EXACT + 1)
        if not own and "." in file.stem and (match := self.find(file.stem, None)):  # As in 1.jpg.xml.
            own = self._nearest(match.images, EXACT + 1, file)
        named = self.named(stated, file) if stated and (not own or own.images[1:]) else None
        return named if named and not named.images[1:] else own

    def of_mask(self, file: File) -> Match | None:
        """Finds the image of a mask, whose name may have a word or two more."""
        stems = [file.stem, bare := MASK_AFFIX.sub("", file.stem), bare := _LAST_WORD.sub("", bare)]
        for stem in dict.fromkeys([*stems, _LAST_WORD.sub("", bare)]):
            strength = int(stem == file.stem)
            others = self._by_other_names.get(_fold(stem), ())
            if found := self.of_stem(stem, file, strength) or self._nearest(others, strength, file):
                return found
        # 21_manual1.gif is the mask of 21_training.tif, and a/masks/x.png is one of a/images/a.png.
        number, place = _LEADING_NUMBER.match(file.stem), _place(folder_of(file.path))
        found = self._nearest(self._by_other_names.get(f"{number[1]}/", ()), -1, file) if number else None
        found = found or (self.of_stem(["", *file.path.split("/")][-3], file, -1) if place else None)
        return found if found and not found.images[1:] and (number or found.closeness[0]) else None

    def _nearest(self, images: Iterable[int], strength: int, file: File, stated: str = "") -> Match | None:
        home = folder_of(file.path)
        sure = split_of(stated) or split_of(home)
        likely = sure if stated and sure else split_of(home, file.stem)
        scores = defaultdict(list)
        for image in images:
            split = split_of(folder := folder_of(self._paths[image]))
            # An image that is missing from one split may have a namesake in another.
            if not split or sure in (None, split):
                score = int(split == likely), *_closeness(home, folder)
                scores[score].append(image)
        return Match(Images(scores[max(scores)]), strength, max(scores)[1:]) if scores else None

    @cached_property
    def _by_other_names(self) -> dict[str, list[int]]:
        """Has the images by their stem without a word such as `_image`, and by a leading number and a `/`."""
        names = defaultdict(list)
        for image, path in enumerate(self._paths):
            stem = _fold(without_suffix(path.rpartition("/")[2]))
            if (bare := IMAGE_AFFIX.sub("", stem)) != stem:
                names[bare].append(image)
            if number := _LEADING_NUMBER.match(stem):
                names[f"{number[1]}/"].append(image)
        return dict(names)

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


def stem_of(path: str) -> str:
    """Returns the name of a file without its suffix. The path may be one of Windows."""
    return without_suffix(path.replace("\\", "/").rpartition("/")[2])


def folder_of(path: str) -> str:
    return path.rpartition("/")[0]


def shared_levels(folder: str, other: str) -> int:
    return len(os.path.commonprefix([folder.split("/"), other.split("/")]))  # noqa: RUF071


@lru_cache(maxsize=4096)
def _closeness(home: str, folder: str) -> tuple[int, int, int]:
    """Its first number is 1 for folders that differ only as `labels/train` and `images/train` do."""
    has_same_end = _place(home)[-1:] == _place(folder)[-1:]
    return int(_place(home) == _place(folder)), int(has_same_end), shared_levels(home, folder)


@lru_cache(maxsize=4096)
def _place(folder: str) -> tuple[str, ...]:
    """Returns a folder's levels, without those that say only whether it holds images or annotations."""
    return tuple(split_of(topic) or topic.casefold() for topic in map(topic_of, folder.split("/")) if topic)
