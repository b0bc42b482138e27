"""Chooses the format of a set's label files, and whether its shapes or its whole images are read."""

import re
from collections.abc import Sequence
from contextlib import nullcontext, suppress
from dataclasses import replace
from operator import attrgetter
from typing import NamedTuple

from imagerecords.errors import DataError, UsageError
from imagerecords.labels import folder_names
from imagerecords.labels.annotations.files import File
from imagerecords.labels.formats.box_table import BoxTables
from imagerecords.labels.formats.caffe import Caffe
from imagerecords.labels.formats.coco import Coco
from imagerecords.labels.formats.create_ml import CreateMl
from imagerecords.labels.formats.hugging_face import HuggingFaceObjects
from imagerecords.labels.formats.mask_files import MaskFiles, ObjectMasks, find_masks
from imagerecords.labels.formats.not_read import refuse_other_formats
from imagerecords.labels.formats.pool import Pool
from imagerecords.labels.formats.registry import FORMATS
from imagerecords.labels.formats.shapes import AnnotationReader
from imagerecords.labels.formats.via import Via
from imagerecords.labels.formats.voc import Voc
from imagerecords.labels.formats.whole_images import ParsedExport, ToolExport
from imagerecords.labels.formats.workbook import Workbooks, is_workbook
from imagerecords.labels.formats.yolo import Yolo
from imagerecords.labels.label_table import LabelTable
from imagerecords.labels.readers.base import LabelReader, Listing
from imagerecords.labels.readers.table import Tables, candidates
from imagerecords.labels.side_files import SideFile
from imagerecords.labels.tables import discovery
from imagerecords.labels.types import (
    LABEL_TYPES,
    Boxes,
    Segmentation,
    Spatial,
)
from imagerecords.reasons import Reason, Verdict
from imagerecords.wording import some

_EXPORTS = [each.whole_images for each in FORMATS.values() if each.whole_images]

_SUFFIXES = (".json", ".jsonl", ".csv", ".xml")
# Detection sets have a file for each image. An export is near the top, so those few are opened.
_MOST_TRIED = 40

Claims = dict[type[ToolExport], dict[str, ParsedExport]]
_SHAPE_READERS = [each.shapes for each in FORMATS.values() if each.shapes]

MASK = Verdict(Reason.ANNOTATION, "it is a mask")
_ONLY_SPATIAL = (Coco.format, Voc.format, Yolo.format, Via.format, CreateMl.format, HuggingFaceObjects.format)
_TABLE_FORMATS = ("xlsx", "open-images")
_OF_ANNOTATIONS = re.compile(
    rf"{folder_names.MASK_FOLDER.pattern}|segmentation\w*|gtfine|\w+annot|voc20\d\d", re.I
)

_ShapeClaims = dict[type[AnnotationReader], list[File]]


def reader_of_files(listing: Listing, known: LabelTable) -> LabelReader:
    listing = listing.for_tables
    asked, given = listing.options.labels.label_format, candidates(listing)
    files = [each for each in given if isinstance(each, SideFile)]
    kinds = [kind for kind in _EXPORTS if asked in (None, kind.format)]
    claims: Claims = {}
    if listing.options.labels.labels:
        claims = _claims(kinds, files, listing)
    elif (asked or not given) and not listing.unpacked:
        claims, found = _found(kinds, listing, known)
        given = [*found] or given
    if len(claims) > 1:
        ways = "".join(f"\n  --label-format {kind.format:<13} {some(each)}" for kind, each in claims.items())
        raise DataError(f"The labels could be those of several tools. Say which:{ways}")
    for kind, exports in claims.items():
        return kind(listing, known, given, exports)
    if asked and kinds:
        where = "no file of --labels" if files else f"no file in {listing.source}"
        raise UsageError(
            f"--label-format {asked} takes {kinds[0].shape}, and {where} has that shape. "
            "Check the file, and any flags that name its columns, or leave --label-format out."
        )
    return (Workbooks if asked == Workbooks.format or any(map(is_workbook, files)) else Tables)(
        listing, known, given
    )


def _claims(kinds: Sequence[type[ToolExport]], files: Sequence[SideFile], listing: Listing) -> Claims:
    claims: Claims = {}
    for kind in kinds:
        for file in files:
            if exported := kind.recognise(file, listing):
                claims.setdefault(kind, {})[file.name] = exported
    return claims


def _found(
    kinds: Sequence[type[ToolExport]], listing: Listing, known: LabelTable
) -> tuple[Claims, list[SideFile]]:
    """Looks below IMAGES. Beside class folders, only a file with a tool's usual name counts."""
    options, usual = listing.options.labels, {kind.usual_name: kind for kind in kinds}
    has_labels = (known.label_counts[known.is_live] > 0).all()
    if not kinds or (
        not options.label_format and (has_labels or not listing.wants_labels or options.layout == "classes")
    ):
        return {}, []
    classes = {name for _, holder in listing.layout.holders for name in holder.children}
    tries_any = bool(options.label_format) or len(classes) < 2
    entries = [
        entry
        for entry in listing.inventory.others
        if entry.verdict and entry.verdict.reason is Reason.NOT_AN_IMAGE
        if entry.path.rpartition("/")[2] in usual or (tries_any and entry.path.lower().endswith(_SUFFIXES))
    ]
    unasked = [kind for kind in kinds if kind is not Caffe]  # Any list of numbers looks like Caffe's.
    claims: Claims = {}
    files = []
    for entry in sorted(entries, key=lambda entry: (entry.path.count("/"), -entry.size))[:_MOST_TRIED]:
        own = usual.get(entry.path.rpartition("/")[2])
        # A file that nobody named may be anything, and is then left to the warning about unused tables.
        with suppress(DataError) if not (options.label_format or own) else nullcontext():
            file = listing.files.read_entry(entry)
            for kind, exports in _claims(
                [own] if own and not tries_any else unasked, [file], listing
            ).items():
                claims.setdefault(kind, {}).update(exports)
                files.append(file)
    for kind, exports in claims.items():
        if len(exports) > 1 and not kind.usual_name:
            raise DataError(
                f"{listing.source} holds several exports of {kind.tool}: {some(exports)}. "
                "Give those that are wanted with --labels."
            )
    return claims, sorted(files, key=lambda file: file.name)


class Found(NamedTuple):
    reader: AnnotationReader | None
    """It has a listing of its own."""
    has_rival: bool = False
    """Whether something seems to label the whole images too."""


def annotation_reader(listing: Listing) -> Found:
    options, asked, pool = listing.options.labels, listing.asked, Pool(listing)
    is_implied = options.label_format in _ONLY_SPATIAL or options.coordinates or options.box_format
    is_wanted = bool(isinstance(asked, Spatial) if asked else is_implied)
    if asked and not isinstance(asked, Spatial):
        if options.label_format in _ONLY_SPATIAL:
            raise UsageError(
                f"--label-format {options.label_format} has boxes, but --task is {asked.task}. Drop one."
            )
        return Found(None)
    if not (options.labels or options.label_format or options.masks or options.layout == "classes"):
        refuse_other_formats(pool.around)
    claims = _shape_claims(pool)
    if not is_wanted and _labels_whole_images(claims, pool):
        return Found(next((_reader(kind, files, listing, []) for kind, files in claims.items()), None), True)
    of_classes, masks = find_masks(pool)
    wants_class_masks = isinstance(asked, Segmentation)
    has_given_objects = any(set(files) & set(pool.given) for files in claims.values())
    prefers_masks = not claims or (wants_class_masks and not has_given_objects and not options.label_format)
    if of_classes and prefers_masks:
        of_objects = ObjectMasks(_with_roles(listing, masks, []), of_classes)
        has_objects = isinstance(asked, Boxes) or (
            of_objects.has_classes_in_folders() and not options.mask_values
        )
        claims = {ObjectMasks if has_objects else MaskFiles: of_classes}
    if len(claims) > 1:
        ways = "".join(
            f"\n  --label-format {k.format:<13} {some([f.name for f in files], 2)}"
            for k, files in claims.items()
        )
        raise DataError(f"The annotations could be those of several tools. Say which:{ways}")
    for kind, files in claims.items():
        if options.mask_values and kind is not MaskFiles:
            raise UsageError(
                f"--mask-values is for mask images, and the annotations are {kind.tool}. Leave it out."
            )
        return Found(_reader(kind, files, listing, masks))
    if is_wanted:
        raise DataError(_nothing_found(pool))
    return Found(None)


def _reader(
    kind: type[AnnotationReader], files: list[File], listing: Listing, masks: list[File]
) -> AnnotationReader:
    label_type = listing.asked or LABEL_TYPES[kind(Pool(listing), files).default_task()]
    pool = _with_roles(replace(listing, asked=label_type), masks, [])
    if embedded := kind(pool, files).embedded_images():
        pool = _with_roles(pool.listing, [], list(embedded))
    return kind(pool, files)


def _shape_claims(pool: Pool) -> _ShapeClaims:
    asked = pool.listing.options.labels.label_format
    asked = BoxTables.format if asked in _TABLE_FORMATS else asked
    claims = {
        kind: files for kind in _SHAPE_READERS if asked in (None, kind.format) if (files := kind.claim(pool))
    }
    given = set(pool.given)
    return {kind: files for kind, files in claims.items() if given.intersection(files)} or claims


def _labels_whole_images(claims: _ShapeClaims, pool: Pool) -> bool:
    """Tells whether something seems to give the whole images classes."""
    listing, options = pool.listing, pool.listing.options.labels
    if options.labels:
        is_table = all(len(files) <= 1 for files in pool.by_option.values()) and not any(
            file in files or file.suffix in (".yaml", ".yml", ".names", ".data")
            for file in pool.given
            for files in claims.values()
        )
        if is_table:
            return True
    elif not (options.label_format and claims) and (
        options.layout == "classes"
        or options.has_label_pattern
        or (
            _has_class_folders(listing) and not any(k(pool, f).names_its_folders() for k, f in claims.items())
        )
        or (_has_tables_of_classes(pool) and HuggingFaceObjects not in claims)
    ):
        return True
    return any(kind(pool, files).also_labels_images() for kind, files in claims.items())


def _has_class_folders(listing: Listing) -> bool:
    pinned = listing.pinned.names if listing.pinned else ()
    for_holders = (
        [name for name in holder.children if not _OF_ANNOTATIONS.fullmatch(name)]
        for _, holder in listing.layout.holders
    )
    classes = {name for names in for_holders if not folder_names.resemblance(names) for name in names}
    classes = {
        name for name in classes if not folder_names.is_container(name) and not folder_names.is_a_split(name)
    }
    return len(classes) > 1 or not classes.isdisjoint(pinned)


def _has_tables_of_classes(pool: Pool) -> bool:
    """Looks for the tables that are used unasked. Roboflow gives the values of masks the name of one."""
    listing = pool.listing
    tables = discovery.conventional_tables(listing.inventory.others, listing.layout)
    files = (File.of(listing.source, entry) for entry in tables)
    return any(file != pool.exported_table and not file.head().startswith("Pixel Value") for file in files)


def _with_roles(listing: Listing, masks: list[File], embedded: list[File]) -> Pool:
    """Returns the pool of a listing in which these files are masks, and those are images."""
    inventory, by_path = listing.inventory, attrgetter("path")
    moved = {file.entry.path for file in (*masks, *embedded)}
    images = [entry for entry in inventory.images if entry.path not in moved]
    others = [entry for entry in inventory.others if entry.path not in moved]
    images += (file.entry._replace(verdict=None) for file in embedded)
    others += (file.entry._replace(verdict=MASK) for file in masks)
    inventory = replace(inventory, images=sorted(images, key=by_path), others=sorted(others, key=by_path))
    return Pool(replace(listing, inventory=inventory))


def _nothing_found(pool: Pool) -> str:
    listing, options = pool.listing, pool.listing.options.labels
    for name, files in pool.by_option.items():
        if not files:
            raise UsageError(
                f"--labels names {name}, but no file is there, here or below {listing.files.root}."
            )
    where = some(pool.by_option) if pool.by_option else listing.source
    what = (
        f"annotations of --label-format {options.label_format}" if options.label_format else "boxes or masks"
    )
    return (
        f"Found no {what} in {where}. The files of labelling tools are found below "
        "IMAGES. Name any that are elsewhere, or a table with xmin, ymin, xmax and ymax, with --labels, and "
        "name masks with --masks. A table without a header needs --box-format."
    )
