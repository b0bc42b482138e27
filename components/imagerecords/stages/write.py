"""The write stage, in parallel: writes each shard that is not there already, under a temporary name."""

import uuid
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from itertools import chain
from typing import NamedTuple, NoReturn

import numpy as np
import pyarrow as pa

from imagerecords.dataset import catalog
from imagerecords.dataset.manifest import ShardInfo
from imagerecords.dataset.opening import shard_problem
from imagerecords.dataset.stored_images import LOCATION_COLUMNS, MASK_COLUMNS, BlobLocator
from imagerecords.dataset.tfrecord import ShardWriter
from imagerecords.errors import DataError
from imagerecords.runners import worker
from imagerecords.runners.driver import Driver, Lost, map_rows
from imagerecords.stages.cache import Cache, Previous
from imagerecords.stages.job import Job
from imagerecords.stages.plan import Plan, ShardPlan
from imagerecords.stages.records import RecordLayout
from imagerecords.storage import Location

_PLACES = ("offset", "record_offset", "record_length")


@dataclass(frozen=True, kw_only=True)
class WriteTask:
    path: str
    rows: catalog.Rows
    records: pa.Table
    blobs: BlobLocator
    layout: RecordLayout
    scratch: Location
    compression: str
    is_raw: bool
    timeout: int


@dataclass(frozen=True, kw_only=True)
class WrittenShard:
    info: ShardInfo
    staged: Location | None
    """None if it is in its place already."""
    rows: catalog.Rows
    places: pa.Table
    """The catalog columns that say where in the shard each row is."""

    @property
    def counters(self) -> dict[str, int]:
        return {"shards_written": 1, "records_written": len(self.rows), "bytes_written": self.info.num_bytes}


class Stale(NamedTuple):
    rows: catalog.Rows


def write(plan: Plan, job: Job, cache: Cache, driver: Driver) -> tuple[list[WrittenShard], list[int]]:
    """Writes the planned shards, and returns them. One whose worker dies is written again.

    If the bytes of some rows are no longer those that inspect approved, it returns those rows and no shard.
    """
    shards = _find_unchanged_shards(plan, job, cache.previous) if cache.previous else []
    kept = {each.info.path for each in shards}
    pending = [shard for split in plan.shards.values() for shard in split if shard.path not in kept]
    if not pending:
        return shards, []
    job.progress.start("Writing", sum(len(shard.rows) for shard in pending))
    places = [*LOCATION_COLUMNS, *(MASK_COLUMNS if plan.layout.has_masks else ())]
    table = plan.catalog.select(list(dict.fromkeys([*places, *plan.layout.columns])))
    paths = {shard.rows[0]: shard.path for shard in pending}

    def task(rows: catalog.Rows) -> WriteTask:
        return WriteTask(
            path=paths[rows[0]],
            rows=rows,
            records=table.take(rows),
            blobs=cache.blobs,
            layout=plan.layout,
            scratch=job.output.scratch,
            compression=job.options.records.compression,
            is_raw=job.options.image.encoding == "raw",
            timeout=job.options.run.file_timeout,
        )

    batches, stale = [shard.rows for shard in pending], []
    for result in map_rows(write_shard, task, batches, _give_up, driver, job.progress, row_by_row=False):
        if isinstance(result, Stale):
            stale += result.rows.tolist()
        else:
            shards.append(result)
    if not stale:
        return shards, []
    for staged in filter(None, (each.staged for each in shards)):
        staged.remove()
    return [], stale


def write_shard(task: WriteTask) -> WrittenShard | Stale:
    """Writes one shard in a worker, in bounded memory, or else returns its stale rows."""
    layout, rows = task.layout, task.rows
    staged = task.scratch / uuid.uuid4().hex  # A retry writes a file of its own.
    stale: list[int] = []
    with staged.open_output() as file:
        key = layout.features["image"].key
        shard = ShardWriter(file, key, task.compression, compressible=task.is_raw)
        others = layout.all_but_images(task.records)
        images = task.blobs.images(task.records, task.timeout)
        masks = task.blobs.masks(task.records, task.timeout) if layout.has_masks else [b""] * len(rows)
        for row, image, mask, rest in zip(rows.tolist(), images, masks, others, strict=True):
            if image is None or mask is None:
                stale.append(row)
            elif not stale:
                shard.add(image, mask + rest)
        info = shard.finish(task.path)
        worker.allow(0)
    if stale:
        staged.remove()
        return Stale(np.array(stale))
    places = (shard.image_offsets, shard.record_offsets, shard.record_lengths)
    table = catalog.partial(dict(zip(_PLACES, places, strict=True)))
    return WrittenShard(info=info, staged=staged, rows=rows, places=table)


def _give_up(lost: Lost[WriteTask]) -> NoReturn:
    raise DataError(
        f"A worker ended each time it wrote {lost.task.path} ({lost.how}). If memory ran out, lower "
        "--workers. The same command resumes."
    )


def _find_unchanged_shards(plan: Plan, job: Job, previous: Previous) -> list[WrittenShard]:
    """Returns the planned shards that are there already, byte for byte."""
    info, layout = previous.info, plan.layout
    wanted = (layout.features, layout.class_names, job.options.records.compression)
    if (info.features, info.class_names, info.compression) != wanted:
        return []
    by_path = {shard.path: shard for split in info.splits.values() for shard in split.shards}
    columns = [*layout.columns, "checksum"]
    if (written := previous.written([*columns, "store", *_PLACES])) is None:
        return []
    rows_in = dict(zip(by_path, catalog.rows_by_shard(written, list(by_path)), strict=True))
    places = written.select(_PLACES)
    written, table = written.select(columns), plan.catalog.select(columns)

    def as_written(planned: ShardPlan) -> WrittenShard | None:
        shard = by_path.get(planned.path)
        if shard is None or shard.num_examples != len(planned.rows):
            return None
        rows = rows_in[shard.path]
        if not written.take(rows).equals(table.take(planned.rows)) or shard_problem(job.output.root, shard):
            return None
        return WrittenShard(info=shard, staged=None, rows=planned.rows, places=places.take(rows))

    with ThreadPoolExecutor() as threads:
        return list(filter(None, threads.map(as_written, chain(*plan.shards.values()))))
