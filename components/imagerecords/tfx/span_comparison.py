"""Compares spans with a baseline one by one, since the others would hide the drift of one."""

from dataclasses import replace

import pyarrow.compute as pc
from tfx.types import Artifact

from imagerecords.checks.baseline import Baseline
from imagerecords.checks.batch import Batch
from imagerecords.checks.comparison import compare_with_baseline
from imagerecords.checks.policy import Comparison, Policy
from imagerecords.dataset import catalog
from imagerecords.labels.types import LABEL_TYPES
from imagerecords.reasons import Reason
from imagerecords.tfx.example_gen.history import SpanRecord


def compare_spans(saved: Baseline, batch: Batch, examples: Artifact, policy: Policy) -> Comparison:
    """Returns the comparison of the first unchecked span that fails, or else that of the newest."""
    if not (folders := SpanRecord.of(examples.mlmd_artifact).unchecked):
        return compare_with_baseline(saved, batch, policy.max_drift)
    for folder in folders:
        span = _only_span(batch, folder, len(saved.profile.class_names))
        comparison = compare_with_baseline(saved, span, policy.max_drift)
        result = policy.apply(span.info, comparison, [])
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
