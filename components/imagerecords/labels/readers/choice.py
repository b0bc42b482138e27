"""Chooses the reader for a conversion's label files: a tool's own before the rules for any table."""

from collections.abc import Sequence
from contextlib import nullcontext, suppress

from imagerecords.errors import DataError, UsageError
from imagerecords.labels.label_table import LabelTable
from imagerecords.labels.readers.base import LabelReader, Listing
from imagerecords.labels.readers.caffe import Caffe
from imagerecords.labels.readers.cvat import Cvat
from imagerecords.labels.readers.export import ParsedExport, ToolExport
from imagerecords.labels.readers.fiftyone import FiftyOne
from imagerecords.labels.readers.label_studio import LabelStudio
from imagerecords.labels.readers.open_images import OpenImages
from imagerecords.labels.readers.table import Tables, candidates
from imagerecords.labels.readers.vertex import VertexImport
from imagerecords.labels.readers.workbook import Workbooks, is_workbook
from imagerecords.labels.side_files import SideFile
from imagerecords.reasons import Reason
from imagerecords.wording import some

EXPORTS: tuple[type[ToolExport], ...] = (LabelStudio, VertexImport, FiftyOne, Cvat, Caffe, OpenImages)

_SUFFIXES = (".json", ".jsonl", ".csv", ".xml")
# Detection sets have a file for each image. An export is near the top, so those few are opened.
_MOST_TRIED = 40

Claims = dict[type[ToolExport], dict[str, ParsedExport]]


def reader_of_files(listing: Listing, known: LabelTable) -> LabelReader:
    listing = listing.for_tables
    asked, given = listing.options.labels.label_format, candidates(listing)
    files = [each for each in given if isinstance(each, SideFile)]
    kinds = [kind for kind in EXPORTS if asked in (None, kind.format)]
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
