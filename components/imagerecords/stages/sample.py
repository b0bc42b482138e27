"""`--sample`: chooses images by their content, before any is decoded."""

from collections.abc import Iterator
from functools import partial
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from imagerecords.dataset import catalog
from imagerecords.reasons import Reason
from imagerecords.runners.driver import Driver, Lost, in_batches, map_rows
from imagerecords.stages import splits
from imagerecords.stages.cache import Cache, entries_of, forget
from imagerecords.stages.inspect import Inspector, InspectTask
from imagerecords.stages.job import Job

_BATCH_FILES = 512
# Without a prefix of its own, a sample would lie all in the first split.
_PREFIX = b"sample"


class Hashed(NamedTuple):
    rows: catalog.Rows
    digests: list[bytes | None]
    """None for a file that cannot be read. Inspection says what is wrong with it, if it is in the sample."""


def take_sample(table: pa.Table, job: Job, cache: Cache, driver: Driver) -> pa.Table:
    """Leaves out all but the sample. A file that is rejected already is sampled too, by its path."""
    if (size := job.options.inputs.sample) is None:
        return table
    live = catalog.live_rows(table)
    rows = np.concatenate([live, catalog.rejected_rows(table)])
    digests = dict(_digests(table, job, cache, driver))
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


def _digests(table: pa.Table, job: Job, cache: Cache, driver: Driver) -> Iterator[tuple[int, bytes | None]]:
    rows = catalog.live_rows(table, table["sha256"].is_null())
    job.progress.start("Sampling", len(rows))
    task, batches = partial(Inspector.of(job, cache).task, table), in_batches(rows, _BATCH_FILES)
    for result in map_rows(hash_batch, task, batches, _unhashed, driver, job.progress, row_by_row=True):
        yield from zip(result.rows.tolist(), result.digests, strict=True)


def hash_batch(task: InspectTask) -> Hashed:
    contents = task.inspector.contents(entries_of(task.files))
    return Hashed(task.rows, [each[1] if isinstance(each, tuple) else None for each in contents])


def _unhashed(lost: Lost[InspectTask]) -> Hashed:
    return Hashed(lost.task.rows, [None])
