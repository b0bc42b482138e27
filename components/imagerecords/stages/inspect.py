"""The inspect stage, in parallel: reads, hashes and checks each image, and transcodes those that need it.

A batch whose worker dies is tried again file by file, so only the file to blame is lost. An image too
large for a worker's share of memory waits for a later round, which has fewer workers.
"""

import hashlib
from collections.abc import Iterator
from contextlib import closing
from dataclasses import dataclass, replace
from functools import partial
from operator import attrgetter
from typing import Any

import numpy as np
import pyarrow as pa
import xxhash

from imagerecords.dataset import catalog
from imagerecords.images.measures import measure
from imagerecords.images.prepare import FileDecoder
from imagerecords.labels.correcting import apply_drops
from imagerecords.machine import default_memory
from imagerecords.options.image import ImageOptions
from imagerecords.reasons import Reason, Rejection
from imagerecords.runners import worker
from imagerecords.runners.driver import Driver, Lost, map_rows
from imagerecords.runners.prefetch import prefetched
from imagerecords.sources.base import Entry, Source
from imagerecords.stages.cache import Cache, add_to_journal, entries_of, files_at
from imagerecords.stages.job import Job
from imagerecords.stages.rejects import allowed_rejects, check_rejects
from imagerecords.storage import Location, prefetch
from imagerecords.storage.spool import Spool

_OUTPUTS = ("reason", "detail", *catalog.INSPECTION_COLUMNS)
# Batches are large enough to make the cost of a task vanish, and small enough to keep all workers busy.
_BATCH_FILES = 1024
_BATCH_BYTES = 32 << 20
# So many results are joined as they come, since the memory of small pieces never goes back to the system.
_JOINED = 128
# Decoding, flattening and encoding an image holds a few copies of it.
_BYTES_PER_PIXEL = 16

_Row = dict[str, Any]
_Content = tuple[bytes, bytes] | Exception | None
"""A file's bytes and their SHA-256, or why they cannot be read, or None if it must wait for more memory."""


@dataclass(frozen=True, kw_only=True)
class Inspector:
    """What all the tasks of a run share."""

    source: Source
    decoder: FileDecoder
    cache: Location
    options: ImageOptions
    timeout: int
    spools: bool
    spools_verbatim: bool
    """Whether a file that is stored as it is waits in the spool too, and is not read again."""
    memory: int | None = None
    """A file that may need more bytes than this is deferred."""

    @classmethod
    def of(cls, job: Job, cache: Cache) -> "Inspector":
        # A copy in a store is no nearer than the source, so it pays only if later runs use it.
        copy_pays = bool(job.options.run.cache_dir) or not cache.folder.is_remote
        return cls(
            source=job.source,
            decoder=job.decoder,
            cache=cache.folder,
            options=job.options.image,
            timeout=job.options.run.file_timeout,
            spools=job.keeps_images,
            spools_verbatim=copy_pays and not job.source.cheap_to_reread,
        )

    def task(self, table: pa.Table, rows: catalog.Rows) -> "InspectTask":
        return InspectTask(self, rows, files_at(table, rows))

    def contents(self, entries: list[Entry]) -> Iterator[_Content]:
        def read(entry: Entry) -> _Content:
            if self.memory and 2 * entry.size > self.memory:
                return None
            try:
                data = self.decoder.unwrap(entry, self.source.read(entry))
            except (Rejection, MemoryError) as problem:
                return problem
            return data, hashlib.sha256(data).digest()

        return prefetched(
            read, entries, attrgetter("size"), remote=self.source.is_remote, seconds=self.timeout
        )


@dataclass(frozen=True)
class InspectTask:
    inspector: Inspector
    rows: catalog.Rows
    files: pa.Table


@dataclass(frozen=True)
class Inspected:
    rows: catalog.Rows
    found: pa.Table
    deferred: list[int]

    @property
    def counters(self) -> dict[str, int]:
        return {
            "files_checked": len(self.rows),
            "files_rejected": len(self.rows) - self.found["reason"].null_count,
        }


def inspect(table: pa.Table, job: Job, cache: Cache, driver: Driver) -> pa.Table:
    """Fills in the live rows that have not been inspected yet. It stops as soon as too many are rejected."""
    allowed = 0 if job.is_strict else allowed_rejects(table, job.options.run)
    check_rejects(table, allowed)
    rows = catalog.live_rows(table, table["checksum"].is_null())
    if not len(rows):
        return table
    job.progress.start("Checking", len(rows))
    # A file that a correction drops may well be damaged.
    spare = allowed - len(catalog.rejected_rows(table)) + len(catalog.corrected_rows(table, catalog.DROP))
    rows, found = _inspect_in_rounds(table, rows, job, cache, driver, spare)
    for name in found.column_names:  # Going by columns spares a second copy of them all.
        table, found = catalog.update(table, rows, found.select([name])), found.drop([name])
    table = apply_drops(table, only=catalog.rejected_rows(table))
    check_rejects(table, allowed)
    return table


def _inspect_in_rounds(
    table: pa.Table, rows: catalog.Rows, job: Job, cache: Cache, driver: Driver, rejects_left: int
) -> tuple[catalog.Rows, pa.Table]:
    """Returns the rows that were inspected, and what was found, up to one reject too many.

    What the workers defer is tried again with half as many of them.
    """
    budget, at_once = job.options.run.memory or default_memory(), driver.workers_here
    done, found = [], []
    while len(rows) and rejects_left >= 0:
        inspector = replace(Inspector.of(job, cache), memory=budget // at_once if at_once > 1 else None)
        task, batches, deferred = partial(inspector.task, table), _batches(table, rows, job.source), []
        for result in map_rows(
            inspect_batch, task, batches, _blame, driver, job.progress, row_by_row=True, at_once=at_once
        ):
            done.append(result.rows)
            found.append(result.found)
            deferred += result.deferred
            if len(done) % _JOINED == 0:
                found[-_JOINED:] = [catalog.concatenate(found[-_JOINED:])]
            rejects_left -= result.counters["files_rejected"]
            if rejects_left < 0:
                break
        rows, at_once = np.array(sorted(deferred), np.int64), at_once // 2
    return np.concatenate(done), pa.concat_tables(found)


def inspect_batch(task: InspectTask) -> Inspected:
    """Inspects a task's files in a worker, holding one decoded at a time, and adds them to the journal."""
    inspector, options = task.inspector, task.inspector.options
    if inspector.memory:
        most = min(options.max_pixels, inspector.memory // _BYTES_PER_PIXEL)
        options = replace(options, max_pixels=most)
    entries = entries_of(task.files)
    with closing(Spool(inspector.cache)) as spool:
        contents = inspector.contents(entries)
        rows = [_inspect_file(entry, next(contents), inspector, options, spool) for entry in entries]
        worker.allow(0)
    is_done = np.array([row is not None for row in rows], bool)
    files, found = task.files.filter(is_done), _as_table([row for row in rows if row is not None])
    journal = pa.table(files.columns + found.columns, files.column_names + found.column_names)
    add_to_journal(inspector.cache, journal)
    return Inspected(task.rows[is_done], found, task.rows[~is_done].tolist())


def _batches(table: pa.Table, rows: catalog.Rows, source: Source) -> Iterator[catalog.Rows]:
    start = batch_bytes = 0
    fewest = 4 * prefetch.REQUESTS if source.is_remote else 16
    for end, size in enumerate(table["size"].take(rows).to_numpy().tolist(), 1):
        batch_bytes += size
        # Batches start small and end small, so that a small set has work for every worker too.
        enough = min(_BATCH_FILES, fewest + min(start, len(rows) - start) // 4)
        if end - start >= enough or batch_bytes >= _BATCH_BYTES or end == len(rows):
            yield rows[start:end]
            start, batch_bytes = end, 0


def _inspect_file(
    entry: Entry, content: _Content, inspector: Inspector, options: ImageOptions, spool: Spool
) -> _Row | None:
    """Returns the file's cells of the catalog, or None if it must wait for more memory."""
    if content is None:
        return None
    try:
        if isinstance(content, Exception):
            raise content
        data, digest = content
        image = inspector.decoder.prepare(entry, data, options)
    except MemoryError:
        return {"reason": Reason.TOO_LARGE.value, "detail": "there is not enough memory to read it"}
    except Rejection as rejection:
        if rejection.reason is Reason.TOO_MANY_PIXELS and options.max_pixels < inspector.options.max_pixels:
            return None
        return {"reason": rejection.reason.value, "detail": rejection.detail}
    row = image._asdict() | {
        "sha256": digest,
        "checksum": xxhash.xxh3_64_intdigest(image.data),
        "length": len(image.data),
        "notes": [note.value for note in image.notes],
    }
    del row["data"]
    if options.inspect == "header":  # Some files are decoded even then, but a sample would mislead.
        del row["thumbnail"]
    if inspector.spools and (inspector.spools_verbatim or not image.is_verbatim):
        row["store"], row["offset"] = spool.append(image.data)
    return row


def _as_table(rows: list[_Row]) -> pa.Table:
    columns = {name: [row.get(name) for row in rows] for name in _OUTPUTS}
    return catalog.partial(columns | measure([row.get("thumbnail") for row in rows]))


def _blame(lost: Lost[InspectTask]) -> Inspected:
    reason, detail = Reason.CRASHED, f"it crashed the worker that read it ({lost.how})"
    if lost.timed_out:
        reason = Reason.TIMED_OUT
        detail = f"it took more than {lost.task.inspector.timeout} seconds; --file-timeout allows longer"
    return Inspected(lost.task.rows, _as_table([{"reason": reason.value, "detail": detail}]), [])
