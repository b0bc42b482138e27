"""Joins the checks, the report and `--embed` to the stages, which lie below those and cannot import them."""

from collections.abc import Callable, Collection, Sequence
from contextlib import closing
from dataclasses import replace

import pyarrow as pa
from markupsafe import escape

from imagerecords import extras
from imagerecords.checks.audit import Audit, flagged_rows
from imagerecords.checks.batch import Batch
from imagerecords.dataset.blobs import BlobLocator
from imagerecords.dataset.catalog import Rows
from imagerecords.dataset.manifest import DatasetInfo
from imagerecords.dataset.stored_images import StoredImages
from imagerecords.dataset.vectors import Embeddings
from imagerecords.embedding.weights import Weights, folder_named
from imagerecords.labels.read import LabelSummary
from imagerecords.labels.types import LABEL_TYPES
from imagerecords.options import Options
from imagerecords.options.declaration import to_mapping
from imagerecords.report.page import render
from imagerecords.report.rendering import short_name
from imagerecords.runners.driver import Driver
from imagerecords.runners.opening import open_driver
from imagerecords.runners.progress import Progress
from imagerecords.stages.job import Job
from imagerecords.storage import Location, permissions


def check_ready(options: Options) -> None:
    """Fails now if the cache or the backbone is not available, and not after every image has been read."""
    if options.run.cache_dir:
        permissions.probe(Location.of(options.run.cache_dir), "--cache-dir")
    if options.embedding.embed:
        extras.require("pretrained")
        Weights.of(options.embedding.backbone)


def find_flagged(
    info: DatasetInfo, table: pa.Table, blobs: BlobLocator, findings: Collection[str]
) -> dict[str, Rows]:
    """Returns the rows that `--drop` leaves out for each of these findings."""
    return flagged_rows(Audit.of(info, table, blobs.of_catalog(table)), findings)


def add_findings(
    info: DatasetInfo, table: pa.Table, planned: pa.Table, blobs: BlobLocator, source: Location
) -> tuple[DatasetInfo, Callable[[str | None], str]]:
    """Returns the manifest with its findings, and a function that renders the report or keeps an old one.

    The shards are not in their places yet, so images are read from where the `planned` catalog has them.
    """
    audit = Audit.of(info, table, blobs.of_catalog(planned), blobs.masks_of_catalog(planned))

    def report(old: str | None) -> str:
        has_same_name = f"<title>{escape(short_name(source.name))} · " in (old or "")
        return old if old and has_same_name else render(audit, source=source)

    summary = replace(audit.info.summary, warnings=audit.info.summary.warnings + audit.warnings)
    return replace(audit.info, summary=summary), report


def embed_catalog(
    table: pa.Table, labels: LabelSummary, images: StoredImages, job: Job
) -> tuple[pa.Table, LabelSummary, Embeddings]:
    """Embeds a job's images, and adds the copies, outliers and wrong labels that show to its catalog."""
    from imagerecords.embedding.scoring import embed_and_score  # It needs the extra.

    with _open_embedding_workers(job.options, job.output.scratch, job.shared_locations) as driver:
        found = embed_and_score(
            table, labels.type, labels.class_names, images, job.options, driver, job.progress
        )
    return found.catalog, replace(labels, warnings=labels.warnings + found.warnings), found.embeddings


def embed_dataset(batch: Batch, options: Options, scratch: Location, progress: Progress) -> Batch:
    """Does the same for a finished dataset. `scratch` is for Beam's workers, which must reach it."""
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


def _open_embedding_workers(
    options: Options, scratch: Location, needed: Sequence[Location]
) -> "closing[Driver]":
    """Opens workers for `--embed` alone, so that the backbone's memory is free again afterwards."""
    weights = folder_named(options.embedding.backbone)
    return closing(open_driver(options.run, scratch, [*needed, *filter(None, [weights])], "pretrained"))
