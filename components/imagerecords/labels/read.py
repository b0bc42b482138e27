"""Labels the images of a listing: asks each source in turn, and refuses a reading that is in doubt."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from typing import Any

import pyarrow as pa

from imagerecords.dataset.catalog import Rows
from imagerecords.errors import DataError, UsageError
from imagerecords.images.inventory import Inventory
from imagerecords.labels import folders, unexplained
from imagerecords.labels.arrays import ArrayLabels
from imagerecords.labels.class_choice import ClassChoice
from imagerecords.labels.files import Content, File
from imagerecords.labels.folders import Implausible
from imagerecords.labels.formats.base import Format
from imagerecords.labels.formats.choice import choose_format
from imagerecords.labels.items import ItemReader
from imagerecords.labels.label_table import Grouping, LabelTable
from imagerecords.labels.listing import Listing
from imagerecords.labels.masks import settle_unread_masks
from imagerecords.labels.matching import Matcher
from imagerecords.labels.packed import PackedLabels
from imagerecords.labels.shapes import annotating
from imagerecords.labels.shapes.annotating import Annotations
from imagerecords.labels.tables.reading import Tables
from imagerecords.labels.types import (
    LABEL_TYPES,
    Classes,
    LabelType,
    MultiLabel,
    NoLabel,
    SingleClass,
    Target,
)
from imagerecords.labels.vocabulary import Vocabulary, build_vocabulary, read_pinned
from imagerecords.options import split_names
from imagerecords.options.labels import InMemory
from imagerecords.reasons import Reason, Verdict
from imagerecords.wording import count, some

_TABLE_SUFFIXES = (".csv", ".tsv", ".jsonl", ".parquet", ".xlsx")
_USED = Verdict(Reason.ANNOTATION, "it holds annotations")
_NO_ROW = Verdict(Reason.NO_ROW, "it has no row in the tables")
_NO_FOLDER = Verdict(Reason.NO_LABEL, "it is outside every class folder")
_EMPTY = Verdict(Reason.NO_LABEL, "its label is empty")
_NO_SPLIT = Verdict(Reason.NO_SPLIT, "it is in none of the given splits")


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
    strays: dict[str, Verdict]
    """The rows and annotations that are broken or name no one image, by their path or their place."""
    columns: dict[str, Sequence[Any]]
    """The label type's columns of the catalog, with a cell for each image."""


def label_images(listing: Listing, given: ArrayLabels | None, choice: ClassChoice) -> Labelling:
    listing = _with_task(listing)
    format, rival = (None, None) if given else choose_format(listing)
    remarks = []
    if rival and rival.listing.wants_shapes:
        remarks.append(
            f"The boxes of {rival.origin()} were not used. --task {rival.default_task()} reads them."
        )
    try:
        found = _label(format.listing if format else listing, format, given, choice)
    except DataError as problem:
        problem.args = ("\n".join([str(problem), *remarks]),)
        raise
    if rival and (not unexplained.has_chosen_labels(listing) or rival.is_given):
        unexplained.refuse_unread_format(found.table, listing.paths, rival)
    found.summary.warnings.extend(remarks)
    return found


def _with_task(listing: Listing) -> Listing:
    """Adds the classes and the task that the options or the records fix."""
    options, unpacked = listing.options.labels, listing.unpacked
    pinned = None if options.classes is None else read_pinned(options.classes, listing.files)
    asked = LABEL_TYPES.get(options.asked_task or "")
    fixed = LABEL_TYPES.get(pinned.task or "") if pinned else None
    if pinned and asked and fixed and asked is not fixed:
        raise UsageError(
            f"{pinned.origin} pins the task {fixed.task}, but the options ask for {asked.task}. Drop one."
        )
    if pinned and pinned.names and isinstance(asked, Target | NoLabel):
        raise UsageError(f"--task {asked.task} has no classes to pin. Leave --classes out.")
    held = LABEL_TYPES.get(unpacked.pack.task or "") if unpacked and options.wants_own_labels else None
    return replace(listing, pinned=pinned, asked=asked or fixed or held)


def _label(
    listing: Listing, format: Format | None, given: ArrayLabels | None, choice: ClassChoice
) -> Labelling:
    """A pattern goes first, then tables, records and a tool's files, and folders answer what is left."""
    known = folders.read_pattern(listing)
    matcher = Matcher(listing, known)
    items = ItemReader(format, matcher) if format else None
    tables = Tables(matcher, [] if given else _tables(listing, format), items.columns if items else None)
    packed = PackedLabels(listing, listing.unpacked) if listing.unpacked and not given else None
    tables.read_splits()
    has_splits = any(known.splits)
    if items:
        items.read_splits()
    if packed:
        packed.read_splits(known)
    elif not given and not (has_splits and listing.wants_shapes):
        folders.read_splits(known, listing)
    known.rule_out(matcher.duplicates())
    _settle_the_splitless(known, listing, matcher.listed)

    read = tables.files + ([listing.pinned.file] if listing.pinned and listing.pinned.file else [])
    used = {*(each.name for each in read), *(format.used if format else ())}
    unread = unexplained.unread_tables(listing, used)
    unused = sorted(
        f.path for f in unread if not listing.wants_shapes and unexplained.names_images(f, listing)
    )
    try:
        if items:
            items.read_within_splits()
        tables.read_within_splits()
        if with_images := packed or given:
            with_images.read(known)
        else:
            folders.read_classes(known, listing)
        kind = listing.asked or LABEL_TYPES[(MultiLabel if known.has_lists else SingleClass).task]
        if listing.wants_labels:
            _require_labels(known, kind, listing, unused)
    except Implausible as problem:
        raise _with_ways_out(problem, listing.paths[0], unused) from None
    if not with_images:
        if not listing.wants_shapes:
            settle_unread_masks(listing, known, kind.task, matcher.listed)
        unexplained.settle_unread_tables(listing, known, unread)
    if format and listing.wants_shapes:
        annotating.settle_annotations(known, format, matcher.strays)
        if not (any(known.splits) or listing.unpacked or listing.options.splits.split_from):
            known.warnings += unexplained.about_unread_splits(listing, unread)
    elif isinstance(kind, Classes):
        known.warnings += unexplained.about_second_opinions(listing, known, tables)

    vocabulary, annotations, classes_read = Vocabulary([], {}), None, frozenset[str]()
    if isinstance(kind, Classes):
        if choice.is_asked and (classes_read := known.class_names()):
            choice.apply(known)
        if not given:
            unexplained.merge_spellings(known, listing.pinned)
        if format and listing.wants_shapes:
            vocabulary, annotations = annotating.number_classes(known, format)
        else:
            vocabulary = build_vocabulary(known, listing.pinned)
            if not (listing.pinned or (listing.unpacked and known.ordered_classes)):
                known.warnings += unexplained.compare_splits(known, vocabulary.ids)
    warnings = [*filter(None, (each.warning for each in read)), *known.warnings]
    if not annotations:
        warnings += unexplained.about_thinned_splits(known, listing.paths)
    if unused:
        warnings.append(
            f"These tables name the images, but were not used: {some(unused, 4)}. "
            "--labels takes labels from a table, and --split-from takes splits."
        )
    origins = known.label_origins or ([] if listing.unpacked and listing.wants_labels else ["no labels"])
    example = "" if given or annotations else _example(known, listing.paths)
    summary = LabelSummary(
        description=", then ".join(known.split_origins + origins) + example,
        type=kind,
        class_names=vocabulary.names,
        given_splits=split_names.in_order(filter(None, known.by_split)),
        warnings=warnings,
        grouping=known.grouping,
        missing=tuple(known.missing),
        annotations=annotations,
        classes_read=classes_read,
    )
    inventory, strays, columns = listing.inventory, dict(matcher.strays), {}
    if annotations:  # A file that is rejected as a whole needs no row beside its own.
        others = [
            each._replace(verdict=strays.pop(each.path, _USED if each.path in used else each.verdict))
            for each in inventory.others
        ]
        inventory = replace(inventory, others=others)
    else:
        labels = [None if out else names for names, out in zip(known.labels, known.verdicts, strict=True)]
        columns = kind.columns(labels, vocabulary)
    return Labelling(summary=summary, inventory=inventory, table=known, strays=strays, columns=columns)


def _tables(listing: Listing, format: Format | None) -> list[Content | InMemory]:
    """Returns the tables of `--labels` that no format has read, or else those with a conventional name."""
    options, files = listing.options.labels, listing.files
    if not (options.labels or options.layout == "classes" or listing.unpacked):
        found = listing.conventional_tables
        return [files.content(each) for each in found if not format or listing.is_of_export(each)]

    def is_table(own: list[File]) -> bool:
        is_unread = not format or (len(own) == 1 and own[0].name not in format.used)
        return is_unread and (not listing.wants_shapes or own[0].suffix in _TABLE_SUFFIXES)

    named = (each for each in options.labels if not isinstance(each, str) or is_table(files.by_option[each]))
    return [files.read(each, "--labels") if isinstance(each, str) else each for each in named]


def _settle_the_splitless(known: LabelTable, listing: Listing, listed: Collection[int]) -> None:
    """Where splits are given, ignores the images that are in none."""
    outside = known.by_split.get(None, ()) if any(known.splits) else ()
    if not listing.wants_shapes:
        known.rule_out({i: _NO_ROW if listed and i not in listed else _NO_SPLIT for i in outside})
    elif not any(known.splits[image] for image in known.annotations):
        # Only images without labels are in a split, so the others are for training.
        known.add_splits(dict.fromkeys(outside, split_names.TRAIN))
    else:
        known.rule_out(dict.fromkeys(outside, _NO_SPLIT))
        if lost := [listing.paths[image] for image in outside if image in known.annotations]:
            known.warnings.append(
                f"Ignored {count(len(lost), 'annotated image')} in no split: {some(lost, 3)}."
            )


def _require_labels(known: LabelTable, kind: LabelType, listing: Listing, unused: list[str]) -> None:
    """Rejects the images whose label is missing or unfit, in the splits where others have theirs."""
    members, labels = known.by_split, known.labels
    labelled = [split for split, images in members.items() if any(labels[i] is not None for i in images)]
    if members and not labelled:
        raise Implausible("The images have no labels: they are in no class folders, and no table gives any.")
    if split_names.EVAL in members and split_names.EVAL not in labelled:
        tables = f", such as {some(unused, 3)}" if unused else ""
        raise DataError(
            f"The given eval split has no labels: {listing.paths[members[split_names.EVAL][0]]} is in no "
            f"class folder. Give its table with --labels{tables}, or leave it out with --exclude."
        )
    verdicts = {}
    for image in (image for split in labelled for image in members[split]):
        if (names := labels[image]) is None:
            verdicts[image] = _NO_FOLDER if known.is_by_folders_alone else _EMPTY
        elif len(names) != 1 and not isinstance(kind, MultiLabel):
            detail = f"it has {len(names)} labels, and {kind.task} takes one"
            verdicts[image] = Verdict(Reason.BAD_LABEL, detail)
    known.rule_out(verdicts)
    is_told = listing.pinned or listing.options.labels.layout == "classes"
    if not (is_told or listing.asked or known.ordered_classes):
        unexplained.refuse_a_class_per_image(known)
    if known.folder_classes and not is_told:
        known.warnings += folders.lone_class(known, listing.layout, unused)
    if unfit := kind.invalid_labels(known.label_names()):
        named = ((image, name) for image, names in enumerate(labels) for name in names or () if name in unfit)
        known.rule_out(
            {i: Verdict(Reason.BAD_LABEL, f"its label {name!r} {unfit[name]}") for i, name in named}
        )


def _with_ways_out(problem: Implausible, example_path: str, unused_tables: Sequence[str]) -> DataError:
    tables = f", such as {some(unused_tables, 3)}" if unused_tables else ""
    return DataError(
        f"{problem}\nSay where the labels are:\n"
        f"  --labels FILE          in a table{tables}\n"
        f"  --path-pattern REGEX   in the part marked (?P<label>...) of paths like {example_path!r}\n"
        "  --layout classes       in the top folders, however they look\n"
        "  --task unlabelled      nowhere"
    )


def _example(known: LabelTable, paths: list[str]) -> str:
    """Returns one image and its label, where that is not simply its folder."""
    image = next((image for image in known.live_images if known.labels[image]), None)
    if image is None or known.is_by_folders_alone:
        return ""
    return f" ({paths[image]} → {', '.join(known.labels[image] or ())})"
