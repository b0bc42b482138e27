"""Finds the image that an annotation or a mask belongs to."""

import functools
import os
import re
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from imagerecords.labels import folder_names
from imagerecords.labels.annotations.files import File
from imagerecords.labels.tables.index import ImageIndex, without_suffix
from imagerecords.options import split_names

_ANNOTATION_WORDS = re.compile(
    rf"(?i){folder_names.MASK_WORDS}|segmentation(class|object)\w*|gtfine|leftimg8bit|anns?|xmls?|txts?|jsons?"
    r"|yolo|voc|obj|class"
)
_LEADING_NUMBER = re.compile(r"(\d+)[-_ ][^\W\d_]+\d?$")
_LAST_WORD = re.compile(r"[-_. ][^\W\d_][^\W_]*$")


class Pairing(NamedTuple):
    images: Sequence[int]
    """Several if they fit equally well."""
    closeness: tuple[int, ...] = ()
    """Of two annotations that name one image, the closer is its own."""


NO_MATCH = Pairing(())


class ImageFinder:
    def __init__(self, paths: Sequence[str], index: ImageIndex) -> None:
        self.paths, self._index = paths, index

    def named(self, name: str, file: File, *folders: str) -> Pairing:
        """Finds the image that a file names: in these folders, at its path, or else by its stem."""
        for path in (*(f"{folder}/{name}" for folder in folders), name):
            if (match := self._index.find(path, file.folder)) and (
                found := self._nearest(match.images, file)
            ).images:
                return found
        return self.of_stem(without_suffix(name.replace("\\", "/").rpartition("/")[2]), file)

    def of_stem(self, stem: str, file: File) -> Pairing:
        return self._nearest(self._by_stem.get(stem.casefold().strip(), ()), file)

    def of_file(self, file: File, stated: str = "") -> Pairing:
        """Finds the image of a file that is about one. Its own name wins, since copies keep the other."""
        own = self.of_stem(file.stem, file)
        if not own.images:  # Some tools add their suffix to the image's.
            own = self.of_stem(without_suffix(file.stem), file) if "." in file.stem else own
            own = Pairing([i for i in own.images if self.paths[i].endswith(file.stem)], own.closeness)
        named = self.named(stated, file) if stated and len(own.images) != 1 else NO_MATCH
        return named._replace(closeness=(*named.closeness, -1)) if len(named.images) == 1 else own

    def of_mask(self, file: File) -> Pairing:
        """Finds the image of a mask, whose name may have a word or two more."""
        for distance, stem in enumerate(_shorter_stems(file.stem)):
            for stems in (self._by_stem, self._by_bare_stem):
                if (found := self._nearest(stems.get(stem.casefold(), ()), file)).images:
                    return found._replace(closeness=(*found.closeness, -min(distance, 1)))
        number = _LEADING_NUMBER.match(file.stem)  # 21_manual1.gif is the mask of 21_training.tif.
        found = self._nearest(self._by_number.get(number[1], ()), file) if number else NO_MATCH
        return found._replace(closeness=(*found.closeness, -2)) if len(found.images) == 1 else NO_MATCH

    def is_beside(self, file: File, image: int) -> bool:
        """Tells whether their folders differ only as `labels/train` and `images/train` do."""
        return _place(_folder(file.path)) == _place(_folder(self.paths[image]))

    def _nearest(self, images: Iterable[int], file: File) -> Pairing:
        home, own_split = _folder(file.path), split_of_file(file)
        scores: dict[tuple[int, ...], list[int]] = {}
        for image in images:
            folder = _folder(self.paths[image])
            split = split_of_folder(folder)
            # An image that is missing from one split may have a namesake in another.
            if not split or split_of_folder(home) in (None, split):
                scores.setdefault((int(split == own_split), *_closeness(home, folder)), []).append(image)
        return Pairing(scores[max(scores)], max(scores)[1:]) if scores else NO_MATCH

    @functools.cached_property
    def _by_stem(self) -> dict[str, list[int]]:
        stems: dict[str, list[int]] = {}
        for image, path in enumerate(self.paths):
            stems.setdefault(without_suffix(path.rpartition("/")[2]).casefold().strip(), []).append(image)
        return stems

    @functools.cached_property
    def _by_bare_stem(self) -> dict[str, list[int]]:
        stems: dict[str, list[int]] = {}
        for stem, images in self._by_stem.items():
            if (bare := folder_names.IMAGE_AFFIX.sub("", stem)) != stem:
                stems.setdefault(bare, []).extend(images)
        return stems

    @functools.cached_property
    def _by_number(self) -> dict[str, list[int]]:
        numbers: dict[str, list[int]] = {}
        for stem, images in self._by_stem.items():
            if number := _LEADING_NUMBER.match(stem):
                numbers.setdefault(number[1], []).extend(images)
        return numbers


def _shorter_stems(stem: str) -> Iterator[str]:
    yield stem
    yield (stem := folder_names.MASK_AFFIX.sub("", stem))
    for _ in range(2):
        yield (stem := _LAST_WORD.sub("", stem))


def _folder(path: str) -> str:
    return path.rpartition("/")[0]


@functools.lru_cache(maxsize=4096)
def _closeness(home: str, folder: str) -> tuple[int, int, int]:
    has_same_end = _place(home)[-1:] == _place(folder)[-1:]
    return int(_place(home) == _place(folder)), int(has_same_end), shared_levels(home, folder)


def shared_levels(folder: str, other: str) -> int:
    return len(os.path.commonprefix([folder.split("/"), other.split("/")]))  # noqa: RUF071


@functools.lru_cache(maxsize=4096)
def _place(folder: str) -> tuple[str, ...]:
    """Returns a folder's levels, without those that say only whether it holds images or annotations."""
    levels = (_split_of_level(level) or level.casefold() for level in folder.split("/") if _topic_of(level))
    return tuple(levels)


def _topic_of(level: str) -> str:
    """Returns what a folder's name says, apart from what kind of file it holds."""
    if _ANNOTATION_WORDS.fullmatch(level) or folder_names.is_container(level):
        return ""
    parts = re.split(r"[-_. ]+", re.sub(r"(?i)annot$", "", level))
    return "_".join(p for p in parts if not (_ANNOTATION_WORDS.fullmatch(p) or folder_names.is_container(p)))


def _split_of_level(level: str) -> str | None:
    """Returns the split of `train`, `train2017`, `val_labels` and `obj_train_data`, not of `toy_train`."""
    splits = folder_names.splits_named(name := _topic_of(level))
    return min(splits) if len(splits) == 1 and folder_names.is_container(name, min(splits)) else None


@functools.lru_cache(maxsize=4096)
def split_of_folder(folder: str) -> str | None:
    return next(filter(None, map(_split_of_level, reversed(folder.split("/")))), None)


def split_of_subset(subset: str) -> str:
    """Returns the split for a name that a tool lets people type. Without one, an image is for training."""
    return split_names.TRAIN if subset in ("", "default") else split_names.from_any_text(subset)


def split_of_file(file: File) -> str | None:
    """Returns the split that the name of a file mentions, as that of `instances_train2017.json` does."""
    return _split_of_stem(file.stem) or split_of_folder(_folder(file.path))


@functools.lru_cache(maxsize=4096)
def _split_of_stem(stem: str) -> str | None:
    splits = folder_names.splits_named(stem)
    return min(splits) if len(splits) == 1 else None
