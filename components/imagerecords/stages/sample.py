"""`--sample`: chooses images by their content, before any is decoded."""

import hashlib
from collections.abc import Iterator
from dataclasses import dataclass
from operator import attrgetter

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from imagerecords.dataset import catalog
from imagerecords.images.prepare import FileDecoder
from imagerecords.reasons import Reason, Rejection
from imagerecords.runners import worker
from imagerecords.runners.driver import Driver, Lost, in_batches, map_rows
from imagerecords.runners.prefetch import prefetched
from imagerecords.sources.base import Entry, Source
from imagerecords.stages import splits
from imagerecords.stages.cache import entries_of, forget
from imagerecords.stages.job import Job

_BATCH_FILES = 512
# Without a prefix of its own, a sample would lie all in the first split.
_PREFIX = b"sample"


@dataclass(frozen=True)
class HashTask:
    source: Source
    decoder: FileDecoder
    timeout: int
    rows: catalog.Rows
    files: pa.Table


@dataclass(frozen=True)
class Hashed:
    rows: catalog.Rows
    digests: list[bytes | None]

    @property
    def counters(self) -> dict[str, int]:
        return {"files_hashed": len(self.rows)}


def take_sample(table: pa.Table, job: Job, driver: Driver) -> pa.Table:
    """Leaves out all but the sample. A file that is rejected already is sampled too, by its path."""
    if (size := job.options.inputs.sample) is None:
        return table
    live = catalog.live_rows(table)
    rows = np.concatenate([live, catalog.rejected_rows(table)])
    digests = dict(_digests(table, job, driver))
    known = zip(
        rows.tolist(), *(catalog.cells(table, name, rows) for name in ("sha256", "path")), strict=True
    )
    keys = (_PREFIX + (digest or digests.get(row) or path.encode()) for row, digest, path in known)
    positions = splits.positions(keys, job.options.splits.split_seed)
    if size.is_percentage:
        is_in = positions <= np.uint64(min(int(size.amount / 100 * 2**64), 2**64 - 1))
    else:
        chosen = np.argsort(positions[: len(live)], kind="stable")[: int(size.amount)]
        is_in = positions <= positions[chosen].max(initial=0) if len(chosen) < len(live) else positions >= 0
        is_in[: len(live)] = False
        is_in[chosen] = True
    outside = rows[~is_in]
    return catalog.leave_out(
        forget(table, outside), outside, Reason.NOT_SAMPLED, ["--sample leaves it out"] * len(outside)
    )


def _digests(table: pa.Table, job: Job, driver: Driver) -> Iterator[tuple[int, bytes | None]]:
    rows = catalog.where(pc.and_(table["reason"].is_null(), table["sha256"].is_null()))
    files, timeout = table.select([*catalog.IDENTITY, "locator"]), job.options.run.file_timeout

    def task(batch: catalog.Rows) -> HashTask:
        return HashTask(job.source, job.decoder, timeout, batch, files.take(batch))

    def unhashed(lost: Lost[HashTask]) -> Hashed:
        return Hashed(lost.task.rows, [None])  # Inspection rejects the file, if it is in the sample.

    job.progress.start("Sampling", len(rows))
    batches = in_batches(rows, _BATCH_FILES)
    for result in map_rows(hash_batch, task, batches, unhashed, driver, job.progress, row_by_row=True):
        yield from zip(result.rows.tolist(), result.digests, strict=True)


def hash_batch(task: HashTask) -> Hashed:
    def digest(entry: Entry) -> bytes | None:
        try:
            return hashlib.sha256(task.decoder.unwrap(entry, task.source.read(entry))).digest()
        except (Rejection, MemoryError):
            return None  # Inspection says what is wrong with it, if it is in the sample.

    found = prefetched(
        digest, entries_of(task.files), attrgetter("size"), remote=task.source.is_remote, seconds=task.timeout
    )
    digests = list(found)
    worker.allow(0)
    return Hashed(task.rows, digests)
