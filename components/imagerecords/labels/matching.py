"""Ties the rows and items of label files to images, and accounts for those that name no one image."""

import functools
from collections.abc import Callable, Sequence

from imagerecords.labels.index import Match, stem_of
from imagerecords.labels.label_table import LabelTable
from imagerecords.labels.listing import Listing
from imagerecords.reasons import Reason, Rejection, Verdict
from imagerecords.wording import some

NO_IMAGE = -1


class Matcher:
    def __init__(self, listing: Listing, known: LabelTable) -> None:
        self.listing, self.known, self._was_live = listing, known, known.is_live
        self.strays: dict[str, Verdict] = {}
        """What is broken or names no one image: a row by the path it gives, an annotation by its place."""
        self.listed: set[int] = set()
        self._duplicates: dict[int, int] = {}
        """For each file that a name fits along with an identical one, that one."""
        self.are_identical = functools.cache(self._compare)

    def tie(
        self, names: Sequence[str], matches: Sequence[Match | None], place_of: Callable[[int], str]
    ) -> list[int]:
        """Returns the image of each name, or NO_IMAGE for one that is rejected or whose file is left out."""
        best: dict[tuple[int, ...], tuple[tuple[int, ...], int]] = {}
        for match in set(filter(None, matches)):
            rank = match.closeness, match.strength
            best[match.images] = max(rank, best.get(match.images, rank))
        one_of = {images: self._one_of(images) for images in best}
        images = [NO_IMAGE] * len(names)
        for at, (name, found) in enumerate(zip(names, matches, strict=True)):
            # What only resembles an image's name yields to what names it more fully, or lies nearer.
            if not found or best[found.images] != (found.closeness, found.strength):
                self._reject_missing(name, place_of(at))
            elif (image := one_of[found.images]) == NO_IMAGE:
                self._reject_ambiguous(name, place_of(at), found.images)
            else:
                images[at] = image
        return images

    def duplicates(self) -> dict[int, Verdict]:
        """Of identical files that one name fits, the first is kept, unless another has a row of its own."""
        return {
            duplicate: Verdict(Reason.DUPLICATE, f"identical to {self.listing.paths[kept]}")
            for duplicate, kept in self._duplicates.items()
            if duplicate not in self.listed and not self.known.splits[duplicate]
        }

    def _reject_missing(self, name: str, place: str) -> None:
        tried = (name, stem_of(name)) if self.listing.wants_shapes else (name,)
        if any(self.listing.left_out.find(each, None) for each in tried):
            return
        if self.listing.wants_shapes:
            self.strays[place] = Verdict(Reason.NO_IMAGE, f"its image {name!r} is not there")
        else:
            detail = f"{place}, names {'a file that is not there' if name else 'no file'}"
            self.strays.setdefault(name or place, Verdict(Reason.MISSING_FILE, detail))

    def _reject_ambiguous(self, name: str, place: str, images: tuple[int, ...]) -> None:
        paths = some([self.listing.paths[each] for each in images[:3]])
        paths += f" and {len(images) - 3:,} more" if len(images) > 3 else ""
        if self.listing.wants_shapes:
            self.strays[place] = Verdict(Reason.BAD_ANNOTATION, f"it fits several images: {paths}")
        else:
            detail = f"{place}, fits different images: {paths}; give more of the path"
            self.strays.setdefault(name, Verdict(Reason.AMBIGUOUS_ROW, detail))

    def _one_of(self, images: tuple[int, ...]) -> int:
        if len(images) == 1:
            return images[0]
        if not self.are_identical(images):
            return NO_IMAGE
        first, *others = self._live(images)
        self._duplicates |= dict.fromkeys(others, first)
        return first

    def _live(self, images: tuple[int, ...]) -> list[int]:
        return [image for image in images if self._was_live[image]] or [images[0]]

    def _compare(self, images: tuple[int, ...]) -> bool:
        first, *others = self._live(images)
        entries, source = self.listing.inventory.images, self.listing.source
        if any(entries[other].size != entries[first].size for other in others):
            return False
        try:
            data = source.read(entries[first]) if others else b""
            return all(source.read(entries[other]) == data for other in others)
        except Rejection:
            return False
