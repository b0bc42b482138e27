"""The splits, labels, groups and annotations that came in the same rows or records as the images."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pyarrow as pa

from imagerecords.errors import UsageError
from imagerecords.images import masks
from imagerecords.images.geometry import Box
from imagerecords.labels.annotations import model, regions
from imagerecords.labels.annotations.files import Broken, File
from imagerecords.labels.annotations.model import IGNORED_CLASS, Annotation, Object
from imagerecords.labels.cells import clean, split_cell
from imagerecords.labels.formats.mask_files import MaskFiles
from imagerecords.labels.formats.pool import Pool
from imagerecords.labels.formats.shapes import AnnotationReader, Reading
from imagerecords.labels.label_table import Grouping, LabelTable, hashable
from imagerecords.labels.readers.arrays import settle
from imagerecords.labels.readers.base import LabelReader, Listing
from imagerecords.labels.tables import values
from imagerecords.labels.tables.columns import Column
from imagerecords.labels.types import (
    LABEL_TYPES,
    Boxes,
    Instances,
    MultiLabel,
    NoLabel,
    Segmentation,
    Spatial,
    Target,
)
from imagerecords.options.splits import SplitColumn, is_patient_column
from imagerecords.reasons import Reason, Rejection, Verdict
from imagerecords.sources.packed import Row, Unpacked

_BESIDE = Verdict(Reason.NO_ROW, "it lies beside the files that hold the images")


class PackedLabels(LabelReader):
    """Yields to tables and patterns that the options give."""

    def __init__(self, listing: Listing, unpacked: Unpacked) -> None:
        self._listing, self._pack = listing, unpacked.pack
        found = enumerate(unpacked.rows.get(entry.path) for entry in listing.inventory.images)
        self.rows: dict[int, Row] = {image: row for image, row in found if row}

    @classmethod
    def detect(cls, listing: Listing, known: LabelTable) -> "PackedLabels | None":
        return cls(listing, listing.unpacked) if listing.unpacked else None

    def read(self, known: LabelTable) -> LabelTable:
        size, options = len(known), self._listing.options
        found = LabelTable.of(
            size, verdicts={image: _BESIDE for image in range(size) if image not in self.rows}
        )
        split_from = options.splits.split_from
        if isinstance(split_from, SplitColumn) and split_from.column in options.own_columns:
            found = found.fill_from(
                values.splits_of_column(self._column(split_from.column), split_from.names, size)
            )
        elif not any(known.splits):
            found = found.fill_from(
                LabelTable.of(size, splits={image: row.split for image, row in self.rows.items()})
            )
        return replace(found, split_origins=(self._pack.description, *found.split_origins))

    def read_within_splits(self, known: LabelTable) -> LabelTable:
        options, size = self._listing.options, len(known)
        found = self._labels(size) if options.labels.wants_own_labels else LabelTable.of(size)
        if options.splits.group_column in options.own_columns:
            found = found.fill_from(values.groups_of_column(self._column(options.splits.group_column), known))
        elif not options.splits.group_column:
            found = found.fill_from(self._own_groups(known))
        for name in options.labels.keep_column:
            if name in options.own_columns and name not in self._pack.kept:
                found = found.fill_from(values.kept_column(name, self._column(name), known))
        cells = [self.rows[image].cells if image in self.rows else {} for image in range(size)]
        kept = {
            name: pa.array([each.get(name) for each in cells], kind) for name, kind in self._pack.kept.items()
        }
        return replace(
            found, kept={**{name: kept[name] for name in kept if name not in known.kept}, **found.kept}
        )

    def _own_groups(self, known: LabelTable) -> LabelTable:
        """Returns the groups in a column of patients, or else those that a dataset came with."""
        names = next((list(row.cells) for row in self.rows.values() if row.cells), [])
        if self._listing.options.splits.finds_groups:
            found = values.find_groups(
                [self._column(name) for name in filter(is_patient_column, names)], known
            )
            if found.grouping:
                return found
        groups = {image: row.group for image, row in self.rows.items() if row.group}
        grouping = Grouping("the dataset's own groups", is_automatic=True) if groups else None
        return replace(LabelTable.of(len(known), groups=groups), grouping=grouping)

    def _column(self, name: str) -> Column:
        return Column.of(
            name, {image: row.cells.get(name) for image, row in self.rows.items()}, self._pack.description
        )

    def _labels(self, size: int) -> LabelTable:
        listing, pack = self._listing, self._pack
        given = {image: row.label for image, row in self.rows.items() if row.label is not None}
        if pack.has_names or not given:
            has_classes = not isinstance(listing.asked, Target | NoLabel)
            found = LabelTable.of(
                size, labels={image: tuple(map(clean, each)) for image, each in given.items()}
            )
            classes = tuple(dict.fromkeys(map(clean, pack.class_names))) if has_classes else ()
            return replace(
                found, ordered_classes=classes, has_lists=any(len(each) != 1 for each in given.values())
            )
        if separator := listing.options.labels.label_separator:
            given = {
                image: list(split_cell(each, separator)) if isinstance(each, str) else each
                for image, each in given.items()
            }
        # A split whose ids are all -1 has no labels.
        labelled = {
            self.rows[image].split for image, each in given.items() if each != -1 or isinstance(each, float)
        }
        given = {image: each for image, each in given.items() if self.rows[image].split in labelled}
        pinned = listing.pinned.names if listing.pinned else None
        settled = settle(list(given.values()), listing.asked, pinned, regression="--task regression")
        names = hashable(settled.read(LabelTable.of(len(given))).rows["labels"])
        return replace(
            LabelTable.of(size, labels=dict(zip(given, names, strict=True))),
            ordered_classes=tuple(settled.classes or ()),
            has_lists=isinstance(settled.type, MultiLabel),
            warnings=tuple(settled.warnings),
        )


class PackedObjects(AnnotationReader):
    format, tool, lists_every_image = "records", "the records", True

    @classmethod
    def claim(cls, pool: Pool) -> list[File]:
        return []

    def origin(self) -> str:
        return "their annotations"

    def collect(self, reading: Reading) -> None:
        listing = self.pool.listing
        assert listing.unpacked is not None
        reading.classes |= dict.fromkeys(map(clean, listing.unpacked.pack.class_names))
        boxes = (each.box for row in listing.unpacked.rows.values() for each in row.objects or ())
        stated = listing.unpacked.pack.box_format or listing.options.labels.box_format
        self._box_format = stated or model.infer_box_format(boxes, str(listing.source))
        for image, entry in enumerate(listing.inventory.images):
            row, own = listing.unpacked.rows.get(entry.path), listing.unpacked.masks.get(entry.path, ())
            if row and row.objects is not None:
                files = [File.of(listing.source, each._replace(path=entry.path)) for each in own]
                try:
                    reading.annotations[image] = self._annotation(row, files)
                except Rejection as rejection:
                    reading.verdicts[image] = Verdict(Reason.BAD_ANNOTATION, f"of a mask, {rejection.detail}")
                except Broken as problem:
                    reading.reject(image, "its row", problem)

    def _annotation(self, row: Row, files: Sequence[File]) -> Annotation:
        objects = [
            Object(clean(each.name), self._edges(each.box), (), each.area, each.is_crowd, each.difficult)
            for each in row.objects or ()
        ]
        asked = self.pool.listing.asked
        for each, file in zip(
            objects, files if isinstance(asked, Instances | Segmentation) else (), strict=False
        ):
            each.regions = [regions.from_bitmap(np.minimum(masks.decode(file.source.read(file.entry)), 1))]
        is_of_records = self._box_format == "rel_xyxy"
        return Annotation(
            objects, in_fractions=self._box_format.startswith("rel_"), is_on_stored=is_of_records
        )

    def _edges(self, box: Sequence[Any]) -> Box:
        # A record's box that ends before it starts is dropped later, and its image stays.
        return tuple(box) if self._box_format == "rel_xyxy" else model.box_from(box, self._box_format)


class PackedMasks(PackedObjects, MaskFiles):
    def collect(self, reading: Reading) -> None:
        super().collect(reading)
        pairs = tuple(f"{number}={name}" for number, name in enumerate(reading.classes))
        reading.mask_values = self.asked_values() or (pairs and (*pairs, f"{masks.IGNORE}={IGNORED_CLASS}"))

    def _annotation(self, row: Row, files: Sequence[File]) -> Annotation:
        return Annotation([], mask=files[0])


def packed_annotations(listing: Listing) -> AnnotationReader | None:
    """Returns the reader of the boxes or masks that came with the images, if those are wanted."""
    held = LABEL_TYPES.get(listing.unpacked.pack.task or "") if listing.unpacked else None
    if not (
        isinstance(held, Spatial)
        and isinstance(listing.asked, Spatial)
        and listing.options.labels.wants_own_labels
    ):
        return None
    if isinstance(listing.asked, Boxes) and not isinstance(held, Boxes):
        raise UsageError(f"{listing.source} has masks of classes, and no objects. Leave --task out.")
    return (PackedObjects if isinstance(held, Boxes) else PackedMasks)(Pool(listing), [])
