"""The splits, labels, groups and annotations that came in the same rows or records as the images."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import pyarrow as pa

from imagerecords.errors import UsageError
from imagerecords.images import masks
from imagerecords.images.geometry import Box
from imagerecords.labels.arrays import settle
from imagerecords.labels.cells import clean, split_cell
from imagerecords.labels.files import Broken, File
from imagerecords.labels.formats.base import Fault, Format, Item
from imagerecords.labels.formats.mask_files import asked_values
from imagerecords.labels.index import Match
from imagerecords.labels.label_table import Grouping, LabelTable
from imagerecords.labels.listing import Listing
from imagerecords.labels.shapes import model, regions
from imagerecords.labels.shapes.model import IGNORED_CLASS, Annotation, Object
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


class PackedLabels:
    """Yields to tables and patterns that the options give."""

    def __init__(self, listing: Listing, unpacked: Unpacked) -> None:
        self._listing, self._options, self._pack = listing, listing.options, unpacked.pack
        found = enumerate(unpacked.rows.get(entry.path) for entry in listing.inventory.images)
        self._rows = {image: row for image, row in found if row}

    def read_splits(self, known: LabelTable) -> None:
        known.rule_out({image: _BESIDE for image in range(len(known)) if image not in self._rows})
        known.split_origins.append(self._pack.description)
        given = self._options.splits.split_from
        if isinstance(given, SplitColumn) and given.column in self._options.own_columns:
            values.splits_of_column(known, self._column(given.column), given.names)
        elif not any(known.splits):
            known.add_splits({image: row.split for image, row in self._rows.items()})

    def read(self, known: LabelTable) -> None:
        options, own, earlier = self._options, self._options.own_columns, known.grouping
        if options.labels.wants_own_labels and not self._listing.wants_shapes:
            self._read_labels(known)
        cells = [self._rows[image].cells if image in self._rows else {} for image in range(len(known))]
        for name, kind in self._pack.kept.items():
            if name not in known.kept:
                known.kept[name] = pa.array([each.get(name) for each in cells], kind)
        group, named = options.splits.group_column, (n for n in options.labels.keep_column if n in own)
        kept = {name: self._column(name) for name in named if name not in self._pack.kept}
        names = next(filter(None, cells), {}) if options.splits.finds_groups else {}
        patients = [self._column(name) for name in names if is_patient_column(name)]
        values.groups_and_kept(known, self._column(group) if group and group in own else None, patients, kept)
        groups = {image: row.group for image, row in self._rows.items() if row.group}
        if groups and not group and known.grouping == earlier:
            known.add_groups(groups, Grouping("the dataset's own groups", is_automatic=True))

    def _column(self, name: str) -> Column:
        cells = {image: row.cells.get(name) for image, row in self._rows.items()}
        return Column.of(name, cells, self._pack.description)

    def _read_labels(self, known: LabelTable) -> None:
        listing, pack, rows = self._listing, self._pack, self._rows
        given = {image: row.label for image, row in rows.items() if row.label is not None}
        if pack.has_names or not given:
            classes = () if isinstance(listing.asked, Target | NoLabel) else map(clean, pack.class_names)
            known.add_labels({image: tuple(map(clean, each)) for image, each in given.items()}, classes)
            known.has_lists |= any(len(each) != 1 for each in given.values())
            return
        if separator := listing.options.labels.label_separator:
            texts = {image: each for image, each in given.items() if isinstance(each, str)}
            given |= {image: list(split_cell(text, separator)) for image, text in texts.items()}
        # A split whose ids are all -1 has no labels.
        labelled = {rows[i].split for i, each in given.items() if each != -1 or isinstance(each, float)}
        given = {image: each for image, each in given.items() if rows[image].split in labelled}
        pinned = listing.pinned_names or None
        settled = settle(list(given.values()), listing.asked, pinned, "--task regression")
        known.add_labels(dict(zip(given, settled.names(), strict=True)), settled.classes or ())
        known.has_lists |= isinstance(settled.type, MultiLabel)
        known.warnings += settled.warnings


class PackedObjects(Format):
    name, tool = "records", "the records"

    def origin(self) -> str:
        return "their annotations"

    def find(self, item: Item) -> Match | None:
        return Match((self._images[item.file.entry.path],))

    def items(self) -> Iterator[Item | Fault]:
        listing, unpacked = self.listing, self.listing.unpacked
        assert unpacked
        self.classes |= dict.fromkeys(map(clean, unpacked.pack.class_names))
        self._images = {entry.path: image for image, entry in enumerate(listing.inventory.images)}
        boxes = (each.box for row in unpacked.rows.values() for each in row.objects or ())
        stated = unpacked.pack.box_format or listing.options.labels.box_format
        self._box_format = stated or model.infer_box_format(boxes, str(listing.source))
        for entry in listing.inventory.images:
            if (row := unpacked.rows.get(entry.path)) and row.objects is not None:
                item = Item(File.of(listing.source, entry), entry.path, "its row")
                own = unpacked.masks.get(entry.path, ())
                files = [File.of(listing.source, each._replace(path=entry.path)) for each in own]
                try:
                    yield item._replace(annotation=self._annotation(row, files))
                except Rejection as rejection:
                    yield item._replace(problem=f"of a mask, {rejection.detail}")
                except Broken as problem:
                    yield item._replace(problem=str(problem))

    def _annotation(self, row: Row, files: Sequence[File]) -> Annotation:
        objects = [
            Object(clean(each.name), self._edges(each.box), (), each.area, each.is_crowd, each.difficult)
            for each in row.objects or ()
        ]
        if isinstance(self.listing.asked, Instances | Segmentation):
            for each, file in zip(objects, files, strict=False):
                mask = masks.decode(file.source.read(file.entry))
                each.regions = [regions.from_bitmap(np.minimum(mask, 1))]
        return Annotation(
            objects,
            in_fractions=self._box_format.startswith("rel_"),
            is_on_stored=self._box_format == "rel_xyxy",
            object_names=row.object_names,
        )

    def _edges(self, box: Sequence[Any]) -> Box:
        # A record's box that ends before it starts is dropped later, and its image stays.
        return tuple(box) if self._box_format == "rel_xyxy" else model.box_from(box, self._box_format)


class PackedMasks(PackedObjects):
    has_class_masks = True

    def items(self) -> Iterator[Item | Fault]:
        yield from super().items()
        own = {str(number): name for number, name in enumerate(self.classes)}
        self.mask_values = asked_values(self.listing) or (own and own | {str(masks.IGNORE): IGNORED_CLASS})

    def _annotation(self, row: Row, files: Sequence[File]) -> Annotation:
        return Annotation([], mask=files[0])


def packed_format(listing: Listing) -> Format | None:
    """Returns the reader of the boxes or masks that came with the images, if those are wanted."""
    held = LABEL_TYPES.get(listing.unpacked.pack.task or "") if listing.unpacked else None
    if not (isinstance(held, Spatial) and listing.wants_shapes and listing.options.labels.wants_own_labels):
        return None
    if isinstance(listing.asked, Boxes) and not isinstance(held, Boxes):
        raise UsageError(f"{listing.source} has masks of classes, and no objects. Leave --task out.")
    return (PackedObjects if isinstance(held, Boxes) else PackedMasks)(listing, [])
