"""After inspect: makes the images' values agree across the set, or refuses."""

from collections import Counter

import pyarrow as pa
import pyarrow.compute as pc

from imagerecords.dataset import catalog
from imagerecords.images.prepare import other_kind
from imagerecords.labels.labelling import LabelSummary
from imagerecords.reasons import Reason, Verdict
from imagerecords.stages.job import Job
from imagerecords.stages.rejects import rejecting


def conformed(table: pa.Table, labels: LabelSummary, job: Job) -> pa.Table:
    return _of_one_kind(table, job) if job.options.image.keeps_values else table


def _of_one_kind(table: pa.Table, job: Job) -> pa.Table:
    """Rejects the images whose type or number of bands is not the commonest."""
    rows = catalog.where(pc.and_(table["reason"].is_null(), table["dtype"].is_valid()))
    kinds = list(zip(*(catalog.cells(table, name, rows) for name in ("channels", "dtype")), strict=True))
    usual = max(counts := Counter(kinds), key=lambda kind: (counts[kind], kind), default=None)
    verdicts = {
        row: Verdict(Reason.OTHER_KIND, other_kind(kind, usual, "most have"))
        for row, kind in zip(rows.tolist(), kinds, strict=True)
        if usual and kind != usual
    }
    return rejecting(table, verdicts, job.options.run)
