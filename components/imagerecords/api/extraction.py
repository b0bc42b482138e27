"""Exports the images in records as files. It scans them as a conversion does, and writes each one."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

import pyarrow as pa

from imagerecords.dataset import catalog
from imagerecords.dataset.features import META_PREFIX
from imagerecords.errors import UsageError
from imagerecords.interop.image_folders import ImageFolders
from imagerecords.labels.read import LabelSummary
from imagerecords.options import Options
from imagerecords.runners.progress import Progress
from imagerecords.sources.base import Source
from imagerecords.sources.exclusion import system_file
from imagerecords.sources.packed import unpacked_of
from imagerecords.stages.cache import entries_of
from imagerecords.stages.inputs import open_temporary_job
from imagerecords.stages.output import Output, refuse_within_dataset
from imagerecords.stages.rejects import allowed_rejects, check_rejects, name_rejects
from imagerecords.stages.scan import scan
from imagerecords.storage import Location, PathLike
from imagerecords.storage.folders import move_files
from imagerecords.wording import count, some


@dataclass(frozen=True, kw_only=True)
class Extracted:
    images: int
    layout: str
    warnings: list[str]


def extract(
    records: PathLike, into: PathLike, options: Options, progress: Progress, to: str = "images"
) -> Extracted:
    """Writes into a new or empty folder. No image is encoded anew, unless it was stored as bare values."""
    target = Location.of(into)
    refuse_if_filled(target)
    if target.is_within(source := Location.of(records)):
        raise UsageError(
            f"{target} lies within {records}, which is only read. Give --into a folder outside it."
        )
    refuse_within_dataset(target, "--into", [source])
    with open_temporary_job(records, options, progress) as job, draft_of(target) as draft:
        table, labels = scan(job)
        if not unpacked_of(job.source):
            raise UsageError(f"{records} holds no records. Give a dataset, TFRecords or Parquet files.")
        if options.run.max_bad:
            check_rejects(table, allowed_rejects(table, options.run))
        layout = _write(table, labels, job.source, ImageFolders(draft, labels, to), progress)
    warnings = labels.warnings
    if rejected := len(catalog.rejected_rows(table)):
        warnings = [*warnings, f"Left out {count(rejected, 'record')}:\n{name_rejects(table)}"]
    return Extracted(images=len(catalog.live_rows(table)), layout=layout, warnings=warnings)


def refuse_if_filled(target: Location) -> None:
    if target.stat().is_file:
        raise UsageError(f"{target} is a file. Give --into a new or empty folder.")
    if others := [each.name for each in target.children() if not system_file(each.name)]:
        raise UsageError(f"{target} holds {some(others, 3)}. Give --into a new or empty folder.")


@contextmanager
def draft_of(target: Location) -> Iterator[Location]:
    """Yields a hidden folder, whose files appear in the target once they are all there.

    A new folder on a disk appears by one rename. One that exists may be a mount point, so it is filled.
    """
    is_renamed = not (target.is_remote or os.path.lexists(target.path))
    output = Output(target.parent / f".{target.name}.unfinished" if is_renamed else target, only_exports=True)
    with output.claim():
        refuse_if_filled(target)  # Another export may have ended meanwhile.
        yield output.scratch
        output.confirm_claim()
        refuse_if_filled(target)
        if is_renamed:
            output.scratch.move_to(target)
        elif target.is_remote:
            move_files(output.scratch, target)
        else:
            for child in list(output.scratch.children()):
                child.move_to(target / child.name)
    if is_renamed:
        output.root.remove()


def _write(
    table: pa.Table, labels: LabelSummary, source: Source, folders: ImageFolders, progress: Progress
) -> str:
    rows = catalog.live_rows(table)
    table, annotations = table.take(rows), labels.annotations.by_image if labels.annotations else {}
    kept = [name for name in table.column_names if name.startswith(META_PREFIX)]
    kept += ["group"] if table["group"].null_count < len(table) else []
    cells = table.select(["split", labels.type.column, *kept]).to_pylist()
    progress.start("Writing", len(rows))
    for row, entry, own in zip(rows.tolist(), entries_of(table), cells, strict=True):
        columns = {name.removeprefix(META_PREFIX): own[name] for name in kept}
        folders.add(
            entry.path,
            source.read(entry),
            own["split"],
            own[labels.type.column],
            annotations.get(row),
            columns,
        )
        progress.advance(1)
    progress.finish()
    return folders.finish()
