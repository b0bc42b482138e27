"""Labels the images of an inventory, or refuses a reading that is in doubt."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa

from imagerecords.dataset.catalog import Rows
from imagerecords.errors import DataError, UsageError
from imagerecords.images.inventory import Inventory
from imagerecords.labels import class_folders, plausibility, unexplained
from imagerecords.labels.annotating import Annotations, annotate_images
from imagerecords.labels.class_choice import ClassChoice, classes_in
from imagerecords.labels.formats.choice import Found, annotation_reader, reader_of_files
from imagerecords.labels.formats.shapes import AnnotationReader
from imagerecords.labels.formats.sidecars import Sidecars
from imagerecords.labels.label_table import Grouping, LabelTable, shared
from imagerecords.labels.masks import without_masks
from imagerecords.labels.plausibility import Implausible
from imagerecords.labels.readers.base import LabelReader, Listing
from imagerecords.labels.readers.folders import Folders
from imagerecords.labels.readers.packed import PackedLabels, packed_annotations
from imagerecords.labels.readers.pattern import PathPattern
from imagerecords.labels.side_files import SideFiles
from imagerecords.labels.tables import discovery
from imagerecords.labels.types import (
    LABEL_TYPES,
    Classes,
    LabelType,
    MultiLabel,
    NoLabel,
    SingleClass,
    Spatial,
    Target,
)
from imagerecords.labels.vocabulary import Pinned, Vocabulary, build_vocabulary, read_pinned
from imagerecords.options import Options, split_names
from imagerecords.reasons import Reason, Verdict
from imagerecords.sources.base import Source
from imagerecords.sources.packed import unpacked_of
from imagerecords.wording import some

READERS = (PathPattern.detect, reader_of_files, Sidecars.detect, Folders.detect)
"""Each returns a reader if it finds its format. What one leaves open, the next may answer."""
# The folders in the names of packed images say nothing that their rows do not.
_READERS_OF_PACKS = (*READERS[:2], PackedLabels.detect)


@dataclass(frozen=True, kw_only=True)
class LabelSummary:
    """What the labels say about the dataset as a whole."""

    description: str
    type: LabelType
    class_names: list[str]
    given_splits: list[str]
    warnings: list[str]
    grouping: Grouping | None = None
    missing: tuple[str, ...] = ()
    """The classes and splits that a table lists, and of which no image is there, in words."""
    annotations: Annotations | None = None
    uncorrected: tuple[Rows, pa.Table] | None = None
    """The rows that corrections relabel, with their label and reason as they were."""
    kept: frozenset[int] = frozenset()
    """The rows that corrections say not to drop."""
    classes_read: frozenset[str] = frozenset()
    """The names before any were changed, where that is asked for."""
    tags: tuple[str, ...] = ()
    """The DICOM tags that stand for columns."""


@dataclass(frozen=True, kw_only=True)
class Labelling:
    summary: LabelSummary
    inventory: Inventory
    """As the labels have it: a mask, for one, is no longer among the images."""
    table: LabelTable
    columns: dict[str, Sequence[Any]]
    """The label type's columns of the catalog, with a cell for each image."""


def label_images(
    inventory: Inventory,
    source: Source,
    options: Options,
    given: LabelReader | None = None,
    choice: ClassChoice | None = None,
) -> Labelling:
    """Asks each reader that finds its format, or else only the given one."""
    files = SideFiles(source, inventory.others, options.labels.text_encoding)
    pinned = None if options.labels.classes is None else read_pinned(options.labels.classes, files)
    asked, unpacked, choice = _asked_type(options, pinned), unpacked_of(source), choice or ClassChoice()
    has_own_labels = unpacked is not None and not options.labels.labels
    if unpacked and options.labels.wants_own_labels:
        asked = asked or LABEL_TYPES.get(unpacked.pack.task or "")
    listing = Listing(
        source=source, inventory=inventory, files=files, options=options, pinned=pinned, asked=asked
    )
    if given or has_own_labels:
        shapes, has_rival = Found(None if given else packed_annotations(listing))
    else:
        shapes, has_rival = annotation_reader(listing)
    if shapes and not has_rival:
        return _of_annotations(shapes, choice)
    if isinstance(asked, Spatial):
        raise DataError(
            f"There are no boxes or masks in {source}. Give them with --labels, or leave --task out."
        )
    if not shapes:
        return _of_whole_images(listing, given, choice, [])
    remark = f"The boxes of {shapes.origin()} were not used. --task {shapes.default_task()} reads them."
    try:
        found = _of_whole_images(listing, given, choice, [remark])
    except DataError as problem:
        raise type(problem)(f"{problem}\n{remark}") from None
    if not unexplained.has_chosen_labels(listing) or set(shapes.claimed) & set(shapes.pool.given):
        unexplained.refuse_second_reading(found.table, listing.paths, shapes)
    return found


def _of_annotations(reader: AnnotationReader, choice: ClassChoice) -> Labelling:
    kind = reader.pool.listing.asked
    assert kind is not None
    found = annotate_images(reader, kind, choice)
    known = found.table
    summary = LabelSummary(
        description=", then ".join(known.split_origins + known.label_origins),
        type=kind,
        class_names=found.class_names,
        given_splits=split_names.in_order(filter(None, known.by_split)),
        warnings=list(known.warnings),
        grouping=known.grouping,
        missing=known.missing,
        annotations=found.annotations,
        classes_read=found.classes_read,
    )
    return Labelling(summary=summary, inventory=found.inventory, table=known, columns={})


def _of_whole_images(
    listing: Listing, given: LabelReader | None, choice: ClassChoice, remarks: list[str]
) -> Labelling:
    inventory, options, pinned, asked = listing.inventory, listing.options, listing.pinned, listing.asked
    readers, known = _read_splits(listing, given)
    used = [file for reader in readers for file in reader.files] + (
        [pinned.file] if pinned and pinned.file else []
    )
    used_paths = {file.path for file in used}
    unused = discovery.unused_tables(inventory.others, used_paths, listing.source, listing.index, len(known))
    try:
        for reader in readers:
            known = known.fill_from(reader.read_within_splits(known))
        kind = asked or LABEL_TYPES[(MultiLabel if known.has_lists else SingleClass).task]
        if not isinstance(kind, NoLabel):
            known = _with_labels_required(known, kind, listing.paths, unused)
        if not (asked or pinned or options.labels.layout == "classes" or known.ordered_classes):
            plausibility.refuse_a_class_per_image(known)
        if known.folder_classes and not (pinned or options.labels.layout == "classes"):
            known = known.with_warning(*class_folders.lone_class(known, listing.layout, unused))
    except Implausible as problem:
        raise plausibility.with_ways_out(problem, listing.paths[0], unused) from None
    known = _without_invalid_labels(known, kind)
    if not (given or listing.unpacked):
        known = unexplained.settle_unused_tables(
            listing, without_masks(listing, known, kind.task), used_paths
        )
    classes_read = classes_in(known) if choice.is_asked and isinstance(kind, Classes) else frozenset()
    known = choice.apply(known) if classes_read else known
    vocabulary = Vocabulary([], {}, [])
    if isinstance(kind, Classes):
        known = known if given else unexplained.merge_spellings(known, pinned)
        vocabulary = build_vocabulary(known, pinned)
    warnings = [*filter(None, (file.warning for file in used)), *known.warnings, *vocabulary.warnings]
    if isinstance(kind, Classes) and not (pinned or (listing.unpacked and known.ordered_classes)):
        warnings += plausibility.compare_splits(known, vocabulary.ids)
    warnings += _thinned_splits(known, listing.paths)
    if unused:
        warnings.append(
            f"These tables name the images, but were not used: {some(unused, 4)}. "
            "--labels takes labels from a table, and --split-from takes splits."
        )
    example = "" if given else _example(known, listing.paths)
    origins = known.label_origins or (
        () if listing.unpacked and not isinstance(kind, NoLabel) else ("no labels",)
    )
    summary = LabelSummary(
        description=", then ".join(known.split_origins + origins) + example,
        type=kind,
        class_names=vocabulary.names,
        given_splits=split_names.in_order(filter(None, known.by_split)),
        warnings=warnings + remarks,
        grouping=known.grouping,
        missing=known.missing,
        classes_read=classes_read,
    )
    labels = shared(known.rows["labels"].take(pa.array(np.arange(len(known)), mask=~known.is_live)))
    return Labelling(
        summary=summary, inventory=inventory, table=known, columns=kind.columns(labels, vocabulary)
    )


def _asked_type(options: Options, pinned: Pinned | None) -> LabelType | None:
    asked = LABEL_TYPES.get(options.labels.asked_task or "")
    fixed = LABEL_TYPES.get(pinned.task or "") if pinned else None
    if pinned and asked and fixed and asked is not fixed:
        raise UsageError(
            f"{pinned.origin} pins the task {fixed.task}, but the options ask for {asked.task}. Drop one."
        )
    if pinned and pinned.names and isinstance(asked, Target | NoLabel):
        raise UsageError(f"--task {asked.task} has no classes to pin. Leave --classes out.")
    return asked or fixed


def _read_splits(listing: Listing, given: LabelReader | None) -> tuple[list[LabelReader], LabelTable]:
    """Returns the readers and what they say first. Where splits are given, an image in none is ignored."""
    known = LabelTable.of(len(listing.paths))
    if given:
        return [given], given.read(known)
    readers = []
    for detect in _READERS_OF_PACKS if listing.unpacked else READERS:
        if reader := detect(listing, known):
            readers.append(reader)
            known = known.fill_from(reader.read(known))
    if not any(known.splits):
        return readers, known
    no_row = Verdict(Reason.NO_ROW, "it has no row in the tables")
    no_split = Verdict(Reason.NO_SPLIT, "it is in none of the given splits")
    outside = known.by_split.get(None, ())
    return readers, known.without(
        {i: no_row if known.listed and i not in known.listed else no_split for i in outside}
    )


def _with_labels_required(
    known: LabelTable, kind: LabelType, paths: list[str], unused: list[str]
) -> LabelTable:
    """Rejects the images that lack a label, or have too many, in the splits where others have theirs."""
    members, counts = known.by_split, known.label_counts
    labelled = [split for split, images in members.items() if (counts[images] >= 0).any()]
    if members and not labelled:
        raise Implausible("The images have no labels: they are in no class folders, and no table gives any.")
    if split_names.EVAL in members and split_names.EVAL not in labelled:
        tables = f", such as {some(unused, 3)}" if unused else ""
        raise DataError(
            f"The given eval split has no labels: {paths[members[split_names.EVAL][0]]} is in no class "
            f"folder. Give its table with --labels{tables}, or leave it out with --exclude."
        )
    verdicts = {}
    for split in labelled:
        for image, number in zip(members[split], counts[members[split]].tolist(), strict=True):
            if number < 0:
                verdicts[image] = Verdict(Reason.NO_LABEL, known.why_unlabelled or "its label is empty")
            elif number != 1 and not isinstance(kind, MultiLabel):
                verdicts[image] = Verdict(
                    Reason.BAD_LABEL, f"it has {number} labels, and {kind.task} takes one"
                )
    return known.without(verdicts)


def _without_invalid_labels(known: LabelTable, kind: LabelType) -> LabelTable:
    if not (unfit := kind.invalid_labels(known.label_names())):
        return known
    labels = (
        (image, name) for image, names in enumerate(shared(known.rows["labels"])) for name in names or ()
    )
    return known.without(
        {
            image: Verdict(Reason.BAD_LABEL, f"its label {name!r} {unfit[name]}")
            for image, name in labels
            if name in unfit
        }
    )


def _example(known: LabelTable, paths: list[str]) -> str:
    """Returns one image and its label, where that is not simply its folder."""
    labelled = np.flatnonzero(known.is_live & (known.label_counts > 0))
    if not len(labelled) or (known.folder_classes and len(known.label_origins) == 1):
        return ""
    return f" ({paths[labelled[0]]} → {', '.join(known.rows['labels'][int(labelled[0])].as_py())})"


def _thinned_splits(known: LabelTable, paths: list[str]) -> Iterator[str]:
    """Yields a warning for each split that has lost most of its images, for want of a row or of a split."""
    reasons, losses = shared(known.rows["reason"]), (Reason.NO_ROW.value, Reason.NO_SPLIT.value)
    lost: dict[str | None, list[int]] = {}
    for image in np.flatnonzero(~known.is_live).tolist():
        if reasons[image] in losses:
            lost.setdefault(known.splits[image], []).append(image)
    for split, images in lost.items():
        left = len(known.by_split.get(split, ())) if split else int(known.is_live.sum())
        if len(images) > left:
            yield (
                f"{f'The split {split!r}' if split else 'The dataset'} keeps only {left:,} of its "
                f"{left + len(images):,} images. For one, {paths[images[0]]} is left out, as "
                f"{known.rows['detail'][images[0]]}. If that is not meant, complete the table."
            )
