"""Draws the masks of one record, from outlines or from a mask file."""

import functools
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import msgspec
import numpy as np
import xxhash

from imagerecords.images import masks
from imagerecords.images.masks import IGNORE, MaskFile
from imagerecords.images.types import Pixels
from imagerecords.labels.files import File
from imagerecords.labels.shapes import model, regions
from imagerecords.labels.shapes.mask_values import STRAY, Legend
from imagerecords.labels.shapes.model import InMask, Region
from imagerecords.labels.shapes.placing import Frame, Placed


class Drawn(NamedTuple):
    pngs: list[bytes]
    pixels: list[int]
    """How many each object has, or each class."""
    strays: int = 0


@dataclass(frozen=True)
class Drawing:
    """All that a record's masks depend on."""

    shapes: Sequence[tuple[int, Sequence[Region]]]
    """The class and the regions of each object, from back to front."""
    frame: Frame
    file: File | None
    checksum: int | None
    """That of the file."""

    @classmethod
    def of(
        cls,
        objects: Sequence[Placed],
        file: File | None,
        frame: Frame,
        ids: Mapping[str, int],
        checksum: int | None,
    ) -> "Drawing":
        shapes = [(ids[each.given.name], model.regions_of(each.given)) for each in objects]
        return cls(shapes, frame, file, checksum)

    def digest(self, meaning: str) -> int:
        parts = (meaning, self.shapes, self.frame.geometry, self.frame.scale, self.checksum)
        return xxhash.xxh3_64_intdigest(msgspec.msgpack.encode(parts))

    def object_masks(self, file: MaskFile | None) -> Drawn:
        pngs, pixels = [], []
        for _, parts in self.shapes:
            bitmap = self._bitmap(parts, file)
            pngs.append(masks.encode(bitmap))
            pixels.append(int(np.count_nonzero(bitmap)))
        return Drawn(pngs, pixels)

    def class_mask(self, file: MaskFile | None, legend: Legend | None) -> Drawn:
        geometry, strays = self.frame.geometry, 0
        if file and legend:
            by_place = np.array(list(map(legend.id_of, file.values)))
            strays = int(file.counts[by_place == STRAY].sum())
            ids = geometry.mask(np.minimum(by_place, IGNORE).astype(np.uint8)[file.places], IGNORE)
        else:
            ids = geometry.mask(np.zeros((1, 1), np.uint8), IGNORE).copy()
            for class_id, parts in self.shapes:
                ids[self._bitmap(parts, file) > 0] = class_id
        pixels = np.trim_zeros(np.bincount(ids.ravel(), minlength=IGNORE)[:IGNORE], "b")
        return Drawn([masks.encode(ids)], pixels.tolist(), strays)

    def _bitmap(self, parts: Sequence[Region], file: MaskFile | None) -> Pixels:
        """Returns the union of the regions, as 0s and 1s on the stored image."""
        geometry = self.frame.geometry

        def one(region: Region) -> Pixels:
            if not isinstance(region, InMask):
                return regions.bitmap(region, geometry, self.frame.scale)
            assert file
            return geometry.mask(file.map(lambda value: value.number == region.number), 0)

        return functools.reduce(np.bitwise_or, map(one, parts))
