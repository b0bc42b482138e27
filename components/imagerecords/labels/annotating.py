"""Labels the images of a set that has boxes or masks. Where these lie is settled after inspection."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

from imagerecords.errors import DataError
from imagerecords.images.inventory import Inventory
from imagerecords.images.masks import IGNORE
from imagerecords.labels.annotations import mask_values
from imagerecords.labels.annotations.mask_values import BACKGROUND
from imagerecords.labels.annotations.model import IGNORED_CLASS, Annotation
from imagerecords.labels.annotations.pairing import split_of_folder
from imagerecords.labels.class_choice import ClassChoice, classes_in
from imagerecords.labels.folder_names import splits_named
from imagerecords.labels.formats.box_table import BoxTables
from imagerecords.labels.formats.mask_files import MaskFiles, ObjectMasks
from imagerecords.labels.formats.shapes import AnnotationReader
from imagerecords.labels.formats.workbook import Workbooks
from imagerecords.labels.label_table import LabelTable
from imagerecords.labels.readers.base import Listing
from imagerecords.labels.readers.packed import PackedLabels
from imagerecords.labels.readers.pattern import PathPattern
from imagerecords.labels.types import (
    Boxes,
    Instances,
    LabelType,
    NoLabel,
    Segmentation,
)
from imagerecords.labels.unexplained import merge_spellings, settle_unused_tables
from imagerecords.labels.vocabulary import Pinned, Vocabulary, build_vocabulary
from imagerecords.options import split_names
from imagerecords.options.splits import PATIENT_WORDS, SplitColumn
from imagerecords.reasons import Reason, Verdict
from imagerecords.sources.base import Entry
from imagerecords.wording import count, some

_USED = Verdict(Reason.ANNOTATION, "it holds annotations")
_BACKGROUNDS = (BACKGROUND, "_background_", "__background__")
_TABLE_SUFFIXES = (".csv", ".tsv", ".jsonl", ".parquet", ".xlsx")


@dataclass(frozen=True, kw_only=True)
class Annotations:
    """What the later stages need to know of a set's boxes and masks. An image is known by its row."""

    by_image: Mapping[int, Annotation]
    unannotated: Sequence[int]
    """The images that count as having no object, since nothing says that they have."""
    ids: Mapping[str, int]
    are_mask_files: bool
    """Whether the classes are still to be found, among the values in those files."""
    mask_values: Sequence[str]
    pinned: Pinned | None


@dataclass(frozen=True, kw_only=True)
class Annotated:
    table: LabelTable
    inventory: Inventory
    """In which the files that were read are marked so."""
    class_names: list[str]
    annotations: Annotations
    classes_read: frozenset[str]


def annotate_images(reader: AnnotationReader, kind: LabelType, choice: ClassChoice) -> Annotated:
    listing = reader.pool.listing
    known = _read(reader)
    known = settle_unused_tables(
        listing, known, {*known.annotation_files, *(f.path for f in reader.pool.given)}
    )
    lacking = [image for image in known.live_images if image not in known.annotations]
    known, unannotated = _without_the_unknown(known, lacking, reader)
    known = _with_objects_fit_for(kind, known, reader)
    classes_read, known = classes_in(known) if choice.is_asked else frozenset(), choice.apply(known)
    known = merge_spellings(known, listing.pinned)
    vocabulary = (
        Vocabulary([], {}, []) if isinstance(reader, MaskFiles) else _vocabulary(known, kind, listing)
    )
    strays = dict(known.stray_rows)

    def marked(entry: Entry) -> Entry:
        verdict = strays.pop(entry.path, _USED if entry.path in known.annotation_files else entry.verdict)
        return entry._replace(verdict=verdict)

    inventory = replace(listing.inventory, others=list(map(marked, listing.inventory.others)))
    annotations = Annotations(
        by_image=known.annotations,
        unannotated=unannotated,
        ids=vocabulary.ids,
        are_mask_files=isinstance(reader, MaskFiles),
        mask_values=known.mask_values,
        pinned=listing.pinned,
    )
    return Annotated(
        table=replace(known, stray_rows=strays).with_warning(*vocabulary.warnings),
        inventory=inventory,
        class_names=vocabulary.names,
        annotations=annotations,
        classes_read=classes_read,
    )


def _read(reader: AnnotationReader) -> LabelTable:
    """Asks for splits in this order: the options, the annotations, and the names of folders."""
    listing = reader.pool.listing
    known = LabelTable.of(len(listing.paths))
    plain = _without_labels(reader)
    if pattern := PathPattern.detect(plain, known):
        known = pattern.read(known)
    given = [
        plain.files.read(each, "--labels") if isinstance(each, str) else each
        for each in plain.options.labels.labels
    ]
    tables = Workbooks(plain, known, given)
    known = known.fill_from(tables.read(known))
    if packed := PackedLabels.detect(listing, known):
        known = known.fill_from(packed.read(known))
    is_given = any(known.splits) or packed is not None
    known = known.fill_from(reader.read(known))
    if not is_given:
        splits = {image: split_of_folder(path.rpartition("/")[0]) for image, path in enumerate(listing.paths)}
        is_used = any(split and not known.splits[image] for image, split in splits.items())
        by_folder = LabelTable.of(len(known), splits=splits)
        known = known.fill_from(replace(by_folder, split_origins=("split folders",) if is_used else ()))
    if any(known.splits[image] for image in known.annotations):
        no_split = Verdict(Reason.NO_SPLIT, "it is in none of the given splits")
        outside = known.by_split.get(None, ())
        if lost := [listing.paths[image] for image in outside if image in known.annotations]:
            known = known.with_warning(
                f"Ignored {count(len(lost), 'annotated image')} in no split: {some(lost, 3)}."
            )
        known = known.without(dict.fromkeys(outside, no_split))
    elif any(known.splits):  # Only images without labels are in a split, so the others are for training.
        known = known.fill_from(
            LabelTable.of(len(known), splits=dict.fromkeys(known.by_split.get(None, ()), split_names.TRAIN))
        )
    known = known.fill_from(tables.read_within_splits(known))
    if packed:
        return known.fill_from(packed.read_within_splits(known))
    if not any(known.splits) and not listing.options.splits.split_from:
        return known.with_warning(*_about_unread_splits(reader, known))
    return known


def _about_unread_splits(reader: AnnotationReader, known: LabelTable) -> list[str]:
    """Returns a warning if a list or a folder is named after a split, since none has been taken."""
    pool = reader.pool
    lists = (f for f in pool.around if f.suffix in (".txt", ".csv") and f.name not in known.annotation_files)
    stems = {file.name: file.stem for file in lists if not pool.finder.of_stem(file.stem, file).images}
    stems |= {folder: folder for folder in sorted({path.rpartition("/")[0] for path in pool.listing.paths})}
    named = [name for name, stem in stems.items() if set(splits_named(stem)) - {split_names.TRAIN}]
    warning = (
        f"The set's own splits may be in {some(named, 3)}, and were not used. Give lists with --split-from, "
        "tables of boxes with --labels, or folders with a (?P<split>...) in --path-pattern."
    )
    return [warning] if named else []


def _without_labels(reader: AnnotationReader) -> Listing:
    """Returns the listing for the tables of `--labels` that give splits, groups or kept columns."""
    pool, options = reader.pool, reader.pool.listing.for_tables.options
    needs_columns = (
        options.labels.keep_column
        or options.splits.group_column
        or isinstance(options.splits.split_from, SplitColumn)
        or (isinstance(reader, BoxTables) and reader.has_patients())
    )

    def is_table(name: object) -> bool:
        files = pool.by_option[name] if isinstance(name, str) else None
        if files is None or len(files) != 1:
            return not files
        return (
            isinstance(reader, BoxTables)
            if files[0] in reader.claimed
            else files[0].suffix in _TABLE_SUFFIXES
        )

    def is_needed(name: object) -> bool:
        files = pool.by_option.get(str(name))
        heads = (file.head().partition("\n")[0] for file in files or () if file not in reader.claimed)
        return bool(needs_columns) or files == [] or any(map(PATIENT_WORDS.search, heads))

    tables = tuple(each for each in options.labels.labels if is_table(each) and is_needed(each))
    if pool.exported_table and not options.labels.labels:
        tables = (f"{pool.listing.files.root}/{pool.exported_table.name}",)
    labels = replace(
        options.labels,
        labels=tables,
        label_column=(),
        path_column=options.labels.path_column if tables else None,
    )
    return replace(pool.listing, options=replace(options, labels=labels), asked=NoLabel())


def _without_the_unknown(
    known: LabelTable, lacking: list[int], reader: AnnotationReader
) -> tuple[LabelTable, list[int]]:
    """Settles what becomes of images that have no annotation, and returns those that are kept as empty."""
    paths = reader.pool.listing.paths
    labelled = {known.splits[image] for image in known.annotations}
    if not labelled:
        first = [
            *known.stray_rows.items(),
            *(
                (paths[i], Verdict(Reason.BAD_ANNOTATION, str(known.rows["detail"][i])))
                for i in range(len(known))
                if not known.is_live[i]
            ),
        ][:3]
        lines = "".join(f"\n  {place}: {verdict.detail}" for place, verdict in first)
        raise DataError(
            f"No image has an annotation that can be used, of {known.label_origins[-1]}.{lines}\n"
            f"The images are such as {some(paths, 2)}. Give as IMAGES the folder that the annotations "
            "describe."
        )
    # A test split, or one of a name that is not known, may be meant to have no labels.
    needed = {*labelled, None, split_names.TRAIN, split_names.EVAL}
    lacking = [image for image in lacking if known.splits[image] in needed]
    if not lacking:
        return known, []
    if reader.lists_every_image:
        named = some([paths[image] for image in lacking], 3)
        verdict = Verdict(Reason.NO_ROW, f"it has no annotation in {reader.tool}")
        warning = f"Ignored {count(len(lacking), 'image')} that no annotation lists: {named}."
        return known.without(dict.fromkeys(lacking, verdict)).with_warning(warning), []
    for image in lacking:
        if known.splits[image] not in labelled:
            raise DataError(
                f"The given {known.splits[image]} split has no annotations: {paths[image]} has none, for "
                "one. Add them, or leave the split out with --exclude."
            )
    if isinstance(reader, MaskFiles | ObjectMasks):
        verdict = Verdict(Reason.NO_LABEL, "it has no mask named after it, as 1_mask.png is after 1.jpg")
        return known.without(dict.fromkeys(lacking, verdict)), []
    return known, lacking


def _with_objects_fit_for(kind: LabelType, known: LabelTable, reader: AnnotationReader) -> LabelTable:
    """Refuses objects that cannot serve the task, and leaves out those that are only to be ignored."""
    annotations, origin = known.annotations.values(), known.label_origins[-1]
    objects = [each for annotation in annotations for each in annotation.objects]
    if isinstance(reader, MaskFiles):
        return known
    if not objects:
        why = " ".join(
            [
                *known.warnings,
                *(f"{place}: {each.detail}." for place, each in [*known.stray_rows.items()][:3]),
            ]
        )
        raise DataError(
            f"There is no box and no mask among the annotations, {origin}. {why} For the images alone, "
            "give --task unlabelled."
        )
    if isinstance(kind, Instances | Segmentation) and not any(each.regions for each in objects):
        raise DataError(
            f"--task {kind.task} needs outlines, and there are only boxes, {origin}. Give --task detection."
        )
    if (
        len(objects) > 2
        and not any(each.in_fractions for each in annotations)
        and all(max(each.box) <= 1 for each in objects)
    ):
        raise DataError(
            f"All boxes lie within one pixel, so they may be fractions, where {reader.tool} has pixels. "
            "Export them again."
        )
    ignored = sum(each.name == IGNORED_CLASS for each in objects)
    if ignored and isinstance(kind, Boxes):
        for annotation in annotations:
            annotation.objects = [each for each in annotation.objects if each.name != IGNORED_CLASS]
        return known.with_warning(f"Passed over {count(ignored, 'shape')} with the label {IGNORED_CLASS}.")
    return known


def _vocabulary(known: LabelTable, kind: LabelType, listing: Listing) -> Vocabulary:
    pinned = listing.pinned
    found = build_vocabulary(known, pinned)
    if isinstance(kind, Boxes):
        return found
    # A pixel outside every outline has the id 0.
    first = next((name for name in found.names if name.lower() in _BACKGROUNDS), BACKGROUND)
    names = mask_values.checked_count([first, *(name for name in found.names if name != first)])
    ids = {name: names.index(found.names[class_id]) for name, class_id in found.ids.items()}
    return Vocabulary(names, ids | {IGNORED_CLASS: IGNORE}, found.warnings)
