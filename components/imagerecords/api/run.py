"""Runs the stages in their order: scan, inspect, annotate, plan, write and commit."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from dataclasses import replace

import numpy as np
import pyarrow as pa
from markupsafe import escape

from imagerecords import extras
from imagerecords.checks.audit import Audit, flagged_rows
from imagerecords.checks.batch import Batch
from imagerecords.dataset import catalog, names
from imagerecords.dataset.stored_images import BlobLocator, StoredImages
from imagerecords.dataset.vectors import Embeddings
from imagerecords.embedding.weights import Weights, folder_named
from imagerecords.errors import DataError
from imagerecords.labels.read import LabelSummary
from imagerecords.labels.types import LABEL_TYPES
from imagerecords.options import Options
from imagerecords.options.declaration import to_mapping
from imagerecords.report.page import render
from imagerecords.report.rendering import short_name
from imagerecords.runners.driver import ATTEMPTS, Driver
from imagerecords.runners.opening import open_driver
from imagerecords.runners.progress import Progress
from imagerecords.stages.annotate import annotate
from imagerecords.stages.cache import Cache, forget
from imagerecords.stages.commit import commit, place_in_shards, reusable_report
from imagerecords.stages.conform import conform
from imagerecords.stages.describe import add_channel_statistics, describe, image_info
from imagerecords.stages.duplicates import find_copy_sets
from imagerecords.stages.groups import assign_groups
from imagerecords.stages.inspect import inspect, inspect_batch
from imagerecords.stages.job import Job
from imagerecords.stages.plan import Plan, plan
from imagerecords.stages.rejects import check_some_are_left
from imagerecords.stages.replacing import DRAW_KEY, refuse_unrelated
from imagerecords.stages.sample import take_sample
from imagerecords.stages.scan import scan
from imagerecords.stages.write import WrittenShard, write
from imagerecords.storage import Location, permissions
from imagerecords.wording import count, some


@contextmanager
def run_stages(job: Job, *, stop_after_plan: bool = False) -> Iterator[Batch]:
    """Runs a job whose output is claimed. Its images can be read until the context ends."""
    changed: dict[str, None] = {}
    with Cache.open(job) as cache:
        with _open_workers(job) as driver:
            table, scanned = scan(job)
            refuse_unrelated(table, job, "size")
            table = take_sample(cache.recall(table, job.progress), job, cache, driver)
            for attempt in range(1, ATTEMPTS + 1):  # A file that changes on the way is inspected again.
                table = inspect(table, job, cache, driver)
                refuse_unrelated(table, job, "sha256")
                conformed, settled = conform(table, job)
                previous = cache.previous if attempt == 1 else None  # An old mask may have been stale.
                annotated, labels = annotate(conformed, scanned, job, previous, driver)
                planned, labels, embeddings = _group_and_plan(annotated, labels, settled, cache)
                shards, stale = ([], []) if stop_after_plan else write(planned, job, cache, driver)
                if not stale:
                    break
                changed |= _changed_files(table, stale, gives_up=attempt == ATTEMPTS)
                table = forget(table, np.array(stale))
        cache.tidy(table)
        if changed:
            files = count(len(changed), "file")
            warning = f"Checked {files} again that changed or vanished during the run: {some(changed, 3)}."
            labels = replace(labels, warnings=[*labels.warnings, warning])
        info, table = describe(planned, shards, labels, settled)
        batch = Batch(info, table, StoredImages(cache.blobs, info.image), embeddings)
        yield batch if stop_after_plan else _report_and_commit(batch, planned, shards, job, cache)


@contextmanager
def scan_and_inspect(job: Job) -> Iterator[tuple[pa.Table, BlobLocator]]:
    """Runs only the stages that take each file by itself, and yields the catalog and its images."""
    with Cache.open(job) as cache:
        with _open_workers(job) as driver:
            table = inspect(cache.recall(scan(job)[0], job.progress), job, cache, driver)
        yield table, cache.blobs


def check_ready(options: Options) -> None:
    """Fails now if the cache or the backbone is not available, and not after every image has been read."""
    if options.run.cache_dir:
        permissions.probe(Location.of(options.run.cache_dir), "--cache-dir")
    if options.embedding.embed:
        extras.require("pretrained")
        Weights.of(options.embedding.backbone)


def embed_dataset(batch: Batch, options: Options, scratch: Location, progress: Progress) -> Batch:
    """Embeds a finished dataset, and adds what that shows to its catalog. Workers must reach `scratch`."""
    check_ready(options)
    from imagerecords.embedding.scoring import embed_and_score  # It needs the extra.

    info = batch.info
    try:
        with _open_embedding_workers(options, scratch, [batch.images.blobs.dataset]) as driver:
            kind, classes = LABEL_TYPES[info.task], info.class_names
            found = embed_and_score(batch.catalog, kind, classes, batch.images, options, driver, progress)
    finally:
        progress.finish()
        scratch.remove()
    summary = replace(info.summary, warnings=list(dict.fromkeys(info.summary.warnings + found.warnings)))
    info = replace(info, options=info.options | to_mapping(options.embedding), summary=summary)
    return Batch(info, found.catalog, batch.images, found.embeddings)


@contextmanager
def _open_workers(job: Job) -> Iterator[Driver]:
    """Opens the worker pool or Beam driver, and closes it and the progress bar afterwards."""
    try:
        with closing(open_driver(job.options.run, job.output.scratch, job.shared_locations)) as driver:
            if not (job.output.root / names.MANIFEST).exists():  # A rerun may need no worker at all.
                driver.expect(inspect_batch)
            yield driver
    finally:
        job.progress.finish()


def _group_and_plan(
    table: pa.Table, labels: LabelSummary, job: Job, cache: Cache
) -> tuple[Plan, LabelSummary, Embeddings | None]:
    """Finds the groups and the copies, which must stay in one split, and then plans."""

    def find_flagged(draft: Plan) -> Mapping[str, catalog.Rows]:
        info, described = describe(draft, [], labels, job)
        audit = Audit.of(Batch(info, described, StoredImages(cache.blobs, info.image)))
        return flagged_rows(audit, job.options.splits.drop)

    check_some_are_left(table)
    table, labels = assign_groups(table, labels, job)
    table, embeddings = find_copy_sets(table), None
    if job.options.embedding.embed:
        from imagerecords.embedding.scoring import embed_and_score  # It needs the extra.

        images = StoredImages(cache.blobs, image_info(table, job))
        with _open_embedding_workers(job.options, job.output.scratch, job.shared_locations) as driver:
            found = embed_and_score(
                table, labels.type, labels.class_names, images, job.options, driver, job.progress
            )
        table, embeddings = found.catalog, found.embeddings
        labels = replace(labels, warnings=labels.warnings + found.warnings)
    return plan(table, labels, job, find_flagged), labels, embeddings


def _report_and_commit(
    batch: Batch, planned: Plan, shards: Sequence[WrittenShard], job: Job, cache: Cache
) -> Batch:
    """Commits the dataset with its report, which comes first since the manifest counts the findings."""
    if job.options.image.inspect != "header":
        batch = replace(batch, info=add_channel_statistics(batch.info, planned, batch.images, cache.previous))
    audit, source = Audit.of(batch), job.inputs[0] if job.inputs else job.output.root
    summary = replace(audit.info.summary, warnings=audit.info.summary.warnings + audit.warnings)
    info, table = replace(audit.info, summary=summary), place_in_shards(batch.catalog, shards)
    report = reusable_report(info, table, shards, job.output)
    if report is None or f"<title>{escape(short_name(source.name))} · " not in report:
        report = render(audit, source=source)
    notes = {catalog.CACHE_KEY: cache.folder.name} | ({DRAW_KEY: planned.draw} if planned.draw else {})
    commit(info, table.replace_schema_metadata(notes), shards, report, job.output)
    return replace(batch, info=info, catalog=table)


def _changed_files(table: pa.Table, stale: list[int], *, gives_up: bool) -> dict[str, None]:
    """Returns the paths of the stale rows whose sources have changed, and not their copies in a cache."""
    rows = table.select(["path", "store"]).take(stale).to_pylist()
    if gives_up:
        raise DataError(
            f"Files keep changing during the run: {some([row['path'] for row in rows])}. "
            "Wait until they are still, and run the same command, which resumes."
        )
    return {row["path"]: None for row in rows if row["store"] is None}


def _open_embedding_workers(
    options: Options, scratch: Location, needed: Sequence[Location]
) -> "closing[Driver]":
    """Opens workers for `--embed` alone, so that the backbone's memory is free again afterwards."""
    weights = folder_named(options.embedding.backbone)
    return closing(open_driver(options.run, scratch, [*needed, *filter(None, [weights])], "pretrained"))
