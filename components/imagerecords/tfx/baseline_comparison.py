"""Compares Examples with a baseline. The gate acts on the result, as a step that fails leaves no report."""

import json
from dataclasses import replace

import msgspec
import pyarrow.compute as pc
from tfx.dsl.component.experimental.annotations import InputArtifact, OutputArtifact, Parameter
from tfx.dsl.component.experimental.decorators import component
from tfx.types.experimental.simple_artifacts import File
from tfx.types.standard_artifacts import Examples

from imagerecords.checks import baseline
from imagerecords.checks.audit import Audit
from imagerecords.checks.batch import Batch
from imagerecords.checks.comparison import compare_with_baseline
from imagerecords.checks.policy import OFF, Comparison, Policy
from imagerecords.dataset import catalog, names
from imagerecords.errors import UsageError
from imagerecords.labels.types import LABEL_TYPES
from imagerecords.options.declaration import build
from imagerecords.reasons import Reason
from imagerecords.report.page import render
from imagerecords.report.review import review_table
from imagerecords.storage import Location
from imagerecords.tfx.base import output_folder, source_name
from imagerecords.tfx.embedding_gen import REVIEW_FILE, read_batch
from imagerecords.tfx.example_gen.arguments import SpanRecord

_COMPARISON_FILE = "comparison.json"


@component  # type: ignore[untyped-decorator]
def BaselineComparison(
    examples: InputArtifact[Examples],
    comparison: OutputArtifact[File],
    settings: Parameter[str],
    embeddings: InputArtifact[File] = None,
    digest: Parameter[str] = None,
) -> None:
    """Compares the output of an ImageExampleGen, and of any EmbeddingGen, with a baseline.

    Args:
        comparison: Gets comparison.json, report.html with images from both sides, and review.csv.
        settings: A `Policy` in JSON.
        digest: The baseline's, for the cache key. Without it, the step must not be cached.
    """
    policy = build(Policy, json.loads(settings))
    batch = read_batch(examples.uri, embeddings and embeddings.uri)
    found = _compare_spans(batch, SpanRecord.of(examples.mlmd_artifact).unchecked, policy)
    audit = Audit.of(batch, found)
    # The findings and the schema are left to the gate, which has the anomalies.
    for_page = replace(policy, fail_on=None, check={**(policy.check or {}), "schema": OFF})
    page = render(audit, found, for_page.apply(audit.info, found), source=source_name(examples))
    folder = output_folder(comparison)
    (folder / _COMPARISON_FILE).write_bytes(msgspec.json.encode(replace(found, galleries={})))
    (folder / REVIEW_FILE).write_bytes(review_table(audit))
    (folder / names.REPORT).write_bytes(page.encode())


def read_comparison(artifact: str) -> Comparison:
    return msgspec.json.decode((Location.of(artifact) / _COMPARISON_FILE).read_bytes(), type=Comparison)


def _compare_spans(batch: Batch, folders: tuple[str, ...], policy: Policy) -> Comparison:
    """Returns the comparison of the first of these spans that fails, or else that of the newest.

    They are compared one by one, since the others would hide the drift of one.
    """
    saved = baseline.read(Location.of(str(policy.baseline)))
    if not folders:
        return compare_with_baseline(saved, batch, policy.max_drift)
    for folder in folders:
        span = _only_span(batch, folder, len(saved.profile.class_names))
        comparison = compare_with_baseline(saved, span, policy.max_drift)
        try:
            result = policy.apply(span.info, comparison, [])
        except UsageError:  # A limit cannot be checked. The gate must be the step that fails on that.
            break
        if "unfamiliar" in result.failures or (result.baseline and result.baseline.failures):
            break
    named = [replace(each, message=f"In {folder}: {each.message}") for each in comparison.differences]
    return replace(comparison, differences=named)


def _only_span(batch: Batch, folder: str, known_classes: int) -> Batch:
    """Leaves out the other spans' images, and the classes that later spans have added."""
    info, table, kind = batch.info, batch.catalog, LABEL_TYPES[batch.info.task]
    is_other = pc.and_(table["reason"].is_null(), pc.invert(pc.starts_with(table["path"], f"{folder}/")))
    others = catalog.where(is_other)
    table = catalog.leave_out(table, others, Reason.EXCLUDED, ["it is of another span"] * len(others))
    own = table.select([kind.column, "split"]).take(catalog.live_rows(table))
    counts, sizes = kind.class_counts(own, len(info.class_names)), catalog.tally(own["split"])
    classes = max([known_classes, *(class_id + 1 for class_id, count in enumerate(counts) if count)])
    splits = {name: replace(each, num_examples=sizes.get(name, 0)) for name, each in info.splits.items()}
    info = replace(info, class_names=info.class_names[:classes], splits=splits)
    return replace(batch, info=info, catalog=table)
