"""One conversion, from any entry point."""

import errno
import logging
import os
import traceback
import warnings
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import replace
from typing import Any, cast

import numpy as np
import pyarrow as pa

from imagerecords import extras
from imagerecords.checks.dropping import flagged_rows
from imagerecords.checks.survey import Survey
from imagerecords.dataset import names
from imagerecords.dataset.manifest import DatasetInfo
from imagerecords.dataset.stored_images import StoredImages
from imagerecords.dataset.vectors import Embeddings
from imagerecords.embedding.weights import Weights, folder_named
from imagerecords.errors import DataError, UsageError
from imagerecords.labels.labelling import LabelSummary
from imagerecords.options import Options
from imagerecords.report.page import render
from imagerecords.runners.beam.flags import Flags
from imagerecords.runners.driver import Driver
from imagerecords.runners.pool import LocalPool
from imagerecords.runners.progress import Progress, bar_if_watched
from imagerecords.show.info import displayable
from imagerecords.sources.opening import Selection
from imagerecords.stages.annotate import annotate
from imagerecords.stages.cache import Cache, forget
from imagerecords.stages.channels import with_channel_statistics
from imagerecords.stages.commit import commit, standing_report
from imagerecords.stages.conform import conform
from imagerecords.stages.describe import describe, image_info
from imagerecords.stages.duplicates import with_duplicate_sets
from imagerecords.stages.groups import assign_groups, decoder_for
from imagerecords.stages.inputs import inherit_image_options, locations_of, open_inputs, refuse_second_window
from imagerecords.stages.inspect import inspect, inspect_batch
from imagerecords.stages.job import ATTEMPTS, Job
from imagerecords.stages.output import Output
from imagerecords.stages.plan import Plan, plan
from imagerecords.stages.rejects import check_some_are_left
from imagerecords.stages.replacing import refuse_overlap, refuse_unrelated
from imagerecords.stages.sample import sampled
from imagerecords.stages.scan import scan
from imagerecords.stages.write import write
from imagerecords.storage import Location, PathLike, permissions
from imagerecords.wording import count, printable, some


def convert(images: PathLike | Sequence[PathLike], out: PathLike, **options: Any) -> DatasetInfo:
    """Turns the labelled images in a folder or archive into TFRecords in `out`, and describes them.

    `images` may also be a dataset, TFRecords or Parquet files, or a list of any of those.
    The keywords are the flags of `imagerecords convert`, with `_` for `-`. The images are only read.
    A dataset that is already in `out` stays whole until the new one is complete. Warnings go to the
    logger "imagerecords", and a terminal gets a progress bar.

    Raises:
        UsageError: An option or a path is wrong.
        DataError: The images or labels cannot make a dataset.
    """
    first, more = first_and_others(images)
    dataset = run(first, out, Options.from_mapping(options).with_inputs(more), progress=bar_if_watched())
    return displayable(log_warnings(dataset), out)


def first_and_others(images: PathLike | Sequence[PathLike]) -> tuple[PathLike, list[str]]:
    if isinstance(images, str | os.PathLike) or not isinstance(images, list | tuple) or not images:
        return cast(PathLike, images), []  # Opening it says what is wrong with anything else.
    return images[0], [Location.of(each).uri for each in images[1:]]


@contextmanager
def explaining_lack_of_memory() -> Iterator[None]:
    """Turns running out of memory in the calling process into a DataError."""
    try:
        yield
    except (MemoryError, OSError) as problem:
        if isinstance(problem, OSError) and problem.errno != errno.ENOMEM:
            raise
        traceback.clear_frames(problem.__traceback__)  # They hold what filled the memory.
        raise DataError(
            "There is not enough memory for the list of files and their labels, which are held whole. Give "
            "the process more memory, or give a copy of the table with only the rows and columns that "
            "are needed. A dataset that was there is as it was."
        ) from None


@explaining_lack_of_memory()
def run(
    images: PathLike | Selection,
    out: PathLike,
    options: Options,
    *,
    progress: Progress | None = None,
    for_training: bool = False,
) -> DatasetInfo:
    """Converts with parsed options. With `for_training`, there is always an eval, and no split is empty."""
    if for_training:
        options = replace(options, splits=replace(options.splits, needs_eval=True, refuses_empty=True))
    job = open_job(images, output_at(out, options, images), options, progress or Progress())
    with job.output.claim():
        return run_stages(job)


def run_stages(job: Job) -> DatasetInfo:
    """Runs the five stages in a claimed output. A file that changes on the way is inspected again."""
    check_ready(job.options)
    with Cache.open(job) as cache:
        return _run_stages(job, cache)


def check_ready(options: Options) -> None:
    """Fails now on a cache or a backbone that cannot be had, and not after every image has been read."""
    if options.run.cache_dir:
        permissions.probe(Location.of(options.run.cache_dir), "--cache-dir")
    if options.embedding.embed:
        extras.require("pretrained")
        Weights.of(options.embedding.backbone)


def _run_stages(job: Job, cache: Cache) -> DatasetInfo:
    with driver_for(job) as driver:
        table, scanned = scan(job)
        refuse_unrelated(table, job, "size")
        table = sampled(cache.recall(table, job.progress), job, driver)
        changed: dict[str, None] = {}
        for attempt in range(ATTEMPTS):
            table = inspect(table, job, cache, driver)
            refuse_unrelated(table, job, "sha256")
            # What was stale may have been a mask in an old shard.
            previous = None if attempt else cache.previous
            conformed, settled = conform(table, job)
            annotated, labels = annotate(conformed, scanned, job, previous, driver)
            planned, labels, _ = arrange(annotated, labels, settled, cache)
            written = write(planned, job, cache, driver)
            if not written.stale:
                break
            stale = table.select(["path", "store"]).take(written.stale).to_pylist()
            changed |= {row["path"]: None for row in stale if row["store"] is None}
            table = forget(table, np.array(written.stale))
        else:
            raise DataError(
                f"Files keep changing during the run: {some([row['path'] for row in stale])}. "
                "Wait until they are still, and run the same command, which resumes."
            )
    cache.tidy(table)
    labels = replace(labels, warnings=labels.warnings + _about_changed(changed))
    info, table = describe(planned, written.shards, labels, settled, cache.folder.name)
    if job.options.image.inspect != "header":
        info = with_channel_statistics(info, planned, StoredImages(cache.blobs, info.image), cache.previous)
    # The manifest holds the findings, and marks a dataset that lacks nothing, so the report is made first.
    survey = Survey.of(
        info, table, cache.blobs.of_catalog(planned.catalog), cache.blobs.masks_of_catalog(planned.catalog)
    )
    summary = survey.info.summary
    info = replace(survey.info, summary=replace(summary, warnings=summary.warnings + survey.warnings))
    report = standing_report(info, table, written.shards, job.output) or render(survey)
    commit(info, table, written.shards, report, job.output)
    return info


def arrange(
    table: pa.Table, labels: LabelSummary, job: Job, cache: Cache
) -> tuple[Plan, LabelSummary, Embeddings | None]:
    """Plans an inspected catalog. The findings that shape it are worked out first, as the plan's data."""
    options, embeddings, flagged = job.options, None, None
    check_some_are_left(table)
    table, labels = assign_groups(table, labels, job)
    table = with_duplicate_sets(table)
    if options.embedding.embed:
        from imagerecords.embedding.looking import look  # It needs the extra.

        pictures = StoredImages(cache.blobs, image_info(table, job))
        with looking_driver(options, job.output.scratch, _needed_by_workers(job)) as driver:
            seen = look(table, labels.type, labels.class_names, pictures, options, driver, job.progress)
        table, embeddings = seen.catalog, seen.embeddings
        labels = replace(labels, warnings=labels.warnings + seen.warnings)
    if options.splits.drop:
        info, whole = describe(plan(table, labels, options, dedupes=False), [], labels, job, "")
        flagged = flagged_rows(Survey.of(info, whole, cache.blobs.of_catalog(whole)), options.splits.drop)
    return plan(table, labels, options, flagged), labels, embeddings


def log_warnings(dataset: DatasetInfo) -> DatasetInfo:
    """Logs the warnings, for callers that print no summary. They reach stderr unless logging is set up."""
    for warning in dataset.summary.warnings:
        logging.getLogger("imagerecords").warning("%s", printable(warning))
    return dataset


def output_at(
    out: PathLike | Location, options: Options, images: PathLike | Selection | None = None
) -> Output:
    """Returns OUT. Beam's workers cannot reach this machine's disk, and a set in a bucket may not fit it."""
    in_a_store = images is not None and any(each.is_remote for each in locations_of(images, options))
    return Output(Location.of(out), spools_here=not (in_a_store or Flags(options.run.beam_arg).runner))


def open_job(images: PathLike | Selection, output: Output, options: Options, progress: Progress) -> Job:
    inputs = locations_of(images, options)
    refuse_overlap(inputs, output.root)
    refuse_second_window(options, inputs)
    options = inherit_image_options(options, inputs)
    source = open_inputs(images, options, output.spool, _own_folders(output, options))
    if options.run.cache_dir:
        _refuse_misplaced_cache(Location.of(options.run.cache_dir), inputs, output.root)
    return Job(
        source=source,
        output=output,
        options=options,
        progress=progress,
        inputs=inputs,
        globs=[part.globs for part in images.parts] if isinstance(images, Selection) else [],
        decoder=decoder_for(options),
    )


def _refuse_misplaced_cache(cache: Location, inputs: list[Location], out: Location) -> None:
    """Refuses a cache whose files would be taken for images or shards, or be tidied away."""
    if cache.real in (each.real for each in inputs):
        raise UsageError(f"--cache-dir {cache} is the folder of the images. Give it a folder of its own.")
    if cache.real.startswith((f"{out.real}/{names.WORK}", f"{out.real}/{names.SPLIT_PREFIX}")):
        raise UsageError(
            f"--cache-dir {cache} is within a folder that each run replaces. Give it a folder of its own, "
            f"such as {out / 'cache'}."
        )


@contextmanager
def driver_for(job: Job) -> Iterator[Driver]:
    """Lends what runs the job's parallel stages, and ends its workers and its progress bar afterwards."""
    try:
        with closing(_driver(job.options, job.output.scratch, _needed_by_workers(job))) as driver:
            if not (job.output.root / names.MANIFEST).exists():  # A rerun may need no worker at all.
                driver.expect(inspect_batch)
            yield driver
    finally:
        job.progress.finish()


def looking_driver(options: Options, scratch: Location, needed: list[Location]) -> "closing[Driver]":
    """Lends workers for `--embed` alone, so that the backbone's memory is free again afterwards."""
    weights = folder_named(options.embedding.backbone)
    return closing(_driver(options, scratch, [*needed, *filter(None, [weights])], "pretrained"))


def _driver(options: Options, scratch: Location, needed: list[Location], extra: str | None = None) -> Driver:
    if not (flags := Flags(options.run.beam_arg)).runner:
        return LocalPool(options.run.workers)
    flags.refuse_local_paths(needed)
    extras.require("beam")
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # Beam's dependencies print a page about their own versions.
        from imagerecords.runners.beam.driver import BeamDriver

    return BeamDriver(flags, scratch, needed, extra)


def _needed_by_workers(job: Job) -> list[Location]:
    return [*job.inputs, *_own_folders(job.output, job.options)]


def _own_folders(output: Output, options: Options) -> list[Location]:
    return [output.root, *([Location.of(options.run.cache_dir)] if options.run.cache_dir else [])]


def _about_changed(paths: dict[str, None]) -> list[str]:
    if not paths:
        return []
    files = count(len(paths), "file")
    return [f"Checked {files} again that changed or vanished during the run: {some(paths, 3)}."]
