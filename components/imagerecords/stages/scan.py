"""The scan stage: lists the files and labels them, without decoding any."""

import gc
import posixpath
import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from operator import attrgetter

import pyarrow as pa

from imagerecords import extras, text
from imagerecords.dataset import catalog, features
from imagerecords.errors import DataError, UsageError
from imagerecords.images.formats import SUFFIXES
from imagerecords.images.inventory import BESIDE_IMAGES, Inventory, take_inventory, unread_format
from imagerecords.labels.class_choice import ClassChoice
from imagerecords.labels.correcting import apply_corrections
from imagerecords.labels.files import Files, with_reason
from imagerecords.labels.formats.choice import refuse_other_formats
from imagerecords.labels.listing import Listing
from imagerecords.labels.merging import Listed, merge_inputs, options_for
from imagerecords.labels.read import LabelSummary, label_images
from imagerecords.labels.unexplained import refuse_garbled_names
from imagerecords.options import Options
from imagerecords.reasons import Reason, Verdict
from imagerecords.sources.archives.source import first_members
from imagerecords.sources.base import Entry, Source
from imagerecords.sources.opening import MergedSource
from imagerecords.sources.packed import unpacked_of
from imagerecords.stages.job import Job
from imagerecords.stages.plan import check_plannable
from imagerecords.stages.replacing import keep_class_ids
from imagerecords.storage import Location
from imagerecords.wording import count, some

_MANY_FILES = 100_000
_ARCHIVES = (".zip", ".tar", ".gz", ".tgz")


def scan(job: Job) -> tuple[pa.Table, LabelSummary]:
    """Gives every file a row of the catalog. The rows without a reason are the images to inspect."""
    job.progress.start("Listing files", None)
    table, labels = _list_and_label(job)
    if len(table) > _MANY_FILES:
        gc.collect()  # Python keeps a few spare tuples, and each holds on to the memory around it.
    table = catalog.complete(table.combine_chunks())
    check_plannable(table, labels, job)
    return table, labels


def _list_and_label(job: Job) -> tuple[pa.Table, LabelSummary]:
    """Returns the columns that the listing and the labels fill. Their Python objects end with this call."""
    source, options = job.source, job.options
    if isinstance(source, MergedSource):
        parts = {name: _list_one_of_several(name, source, job) for name in source.inputs}
        listed = merge_inputs(parts, options.splits, job.span_folders)
    else:
        listed = _list_input(source, options, job)
    listed = keep_class_ids(listed, job)
    labels, inventory = listed.labels, listed.inventory
    idle = [f"--exclude {glob} matches nothing." for glob in inventory.idle_excludes]
    labels = replace(labels, warnings=labels.warnings + idle + listed.choice.check(labels.classes_read))
    table = pa.concat_tables([listed.images, catalog.complete(listed.others, listed.images.schema)])
    if not options.labels.corrections:
        return table, labels
    files = Files(source, inventory, options.labels)
    listing = Listing(source=source, inventory=inventory, files=files, options=options, asked=labels.type)
    return apply_corrections(catalog.complete(table), labels, listing, job.spans)


def _list_one_of_several(name: str, inputs: MergedSource, job: Job) -> Listed:
    source = inputs.inputs[name][1]
    try:
        return _list_input(source, options_for(name, inputs, job.options), job)
    except (DataError, UsageError) as problem:
        problem.args = (f"In {source}: {problem}",)
        raise


def _list_input(source: Source, options: Options, job: Job) -> Listed:
    inventory = take_inventory(source, options.labels.exclude, wants_measurements=options.image.takes_values)
    warnings = source.warnings() + _unsupported_formats(inventory)
    files = Files(source, inventory, options.labels)
    if not inventory.images:
        refuse_other_formats(files)
        raise DataError(" ".join([f"There are no images in {source}.", _what_it_holds(inventory), *warnings]))
    if inventory.has_dicom:
        extras.require("dicom")
    known_tags = (*job.decoder.kept_tags, *job.decoder.group_tags) if inventory.has_dicom else ()
    tags = tuple(name for name in options.carried_columns if name in known_tags)
    choice = ClassChoice.of(options.inputs, files)
    had = (*tags, *(unpacked.pack.replaced_columns if (unpacked := unpacked_of(source)) else ()))
    listing = Listing(source=source, inventory=inventory, files=files, options=options.without_columns(had))
    try:
        labelling = label_images(listing, job.labels, choice)
    except UsageError as problem:
        raise UsageError(f"{problem}{_about_tags(options) if inventory.has_dicom else ''}") from None
    except DataError as problem:
        if doubts := source.warnings():  # Garbled names fit no table, and no list of classes.
            raise DataError("\n".join([str(problem), *doubts])) from None
        raise
    read, inventory = labelling.table, labelling.inventory
    guesses = [each for each in labelling.summary.warnings + warnings if text.GUESSED in each]
    refuse_garbled_names(labelling.summary.class_names, guesses)
    # They are rejected only now that they have labels, so that the loss of a class shows.
    unread = (
        (image, unread_format(entry.path))
        for image, entry in enumerate(inventory.images)
        if not source.is_image(entry)
    )
    read.rule_out({image: Verdict(Reason.UNREAD_FORMAT, why) for image, why in unread if why})
    if read.folder_classes and len(job.inputs) == 1:
        _refuse_unopened_archives(job.inputs[0], inventory)
    elif read.folder_classes and job.span_folders:
        _refuse_unopened_archives(Location.of(str(source)), inventory)
    given = {"split": read.splits, "group": read.groups} | _verdict_columns(read.verdicts)
    images = catalog.partial(_file_columns(inventory.images) | labelling.columns | given)
    for name, values in read.kept.items():
        images = images.append_column(features.META_PREFIX + name, values)
    rest = inventory.others + _stray_rows(inventory, labelling.strays)
    others = catalog.partial(_file_columns(rest) | _verdict_columns([entry.verdict for entry in rest]))
    labels = replace(labelling.summary, warnings=labelling.summary.warnings + warnings, tags=tags)
    return Listed(images, others, labels, inventory, choice)


def _refuse_unopened_archives(root: Location, inventory: Inventory) -> None:
    """Refuses an archive among the class folders whose images are not in any of them."""
    archives = [entry.path for entry in with_reason(inventory.others, Reason.NOT_AN_IMAGE)]
    archives = [path for path in archives if path.lower().endswith(_ARCHIVES) and (root / path).exists()]
    files = {(posixpath.basename(e.path), e.size) for e in inventory.images} if archives else set()
    for path in archives:
        held = [each for each in first_members(root / path) if each[0].rpartition(".")[2].lower() in SUFFIXES]
        unpacked = re.sub(r"(?i)(\.tar)?\.\w+$", "", path)
        if held and files.isdisjoint(held) and not (root / unpacked).is_folder():
            raise DataError(
                f"{path} holds images that are in none of the folders beside it, such as {held[0][0]}, so a "
                f"class or a split would be lost. Unpack it, or leave it out with --exclude."
            )


def _about_tags(options: Options) -> str:
    from imagerecords.images.decoders import dicom

    near = (dicom.nearest_tag(name) for name in options.carried_columns if not dicom.is_tag(name))
    return "".join(f" Did you mean {tag!r}, the DICOM tag?" for tag in near if tag)


def _what_it_holds(inventory: Inventory) -> str:
    paths = [entry.path for entry in inventory.others]
    if archives := [path for path in paths if path.lower().endswith(_ARCHIVES)]:
        return f"It holds {some(archives)}: give an archive itself as IMAGES, or unpack them all."
    if gone := with_reason(inventory.others, Reason.MISSING_FILE):
        return (
            f"Its rows name images, such as {gone[0].path}, but hold no bytes. Give the folder that has "
            "those files as IMAGES, and this table as --labels."
        )
    if any(path.endswith(".arrow") for path in paths):
        return "Hugging Face's save_to_disk wrote it. Save the set with to_parquet, and give that file."
    return f"It holds only {some(paths)}." if paths else "It has no files."


def _stray_rows(inventory: Inventory, verdicts: Mapping[str, Verdict]) -> list[Entry]:
    """Returns an entry for each table row that names no one image, under a path that no other has."""
    taken = {entry.path for entry in (*inventory.images, *inventory.others)} if verdicts else set()
    return [Entry(f"{path} (row)" if path in taken else path, verdict=v) for path, v in verdicts.items()]


def _file_columns(entries: Sequence[Entry]) -> dict[str, Sequence[object]]:
    return {name: list(map(attrgetter(name), entries)) for name in (*catalog.IDENTITY, "locator")}


def _verdict_columns(verdicts: Sequence[Verdict | None]) -> dict[str, Sequence[object]]:
    reasons = [each and each.reason.value for each in verdicts]
    return {"reason": reasons, "detail": [each and each.detail for each in verdicts]}


def _unsupported_formats(inventory: Inventory) -> list[str]:
    unread = with_reason(inventory.others, Reason.UNSUPPORTED_FORMAT)
    dicom = [entry.path for entry in unread if entry.verdict is BESIDE_IMAGES["dicom"]]
    paths = [entry.path for entry in unread if entry.verdict is not BESIDE_IMAGES["dicom"]]
    warnings = []
    if paths:
        warnings.append(
            f"Ignored {count(len(paths), 'image')} in formats that are not read: {some(paths, 3)}. "
            "To use them, export them as PNG or JPEG."
        )
    if dicom:
        warnings.append(
            f"Ignored {count(len(dicom), 'DICOM file')} beside the images: {some(dicom, 3)}. To read them, "
            "leave the images out with --exclude; --window or --values stored reads both."
        )
    return warnings
