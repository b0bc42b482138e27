"""Reports the wrong labels and the outliers that a backbone's vectors led to, where those were made."""

from collections.abc import Iterator

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from imagerecords.checks.images import of_single_images
from imagerecords.checks.model import DatasetFinding
from imagerecords.dataset import catalog
from imagerecords.dataset.manifest import DatasetInfo
from imagerecords.wording import count

_SCORES = {
    "wrong_labels": ("label_doubt", "More like the images of another label"),
    "outliers": ("strangeness", "Like hardly any other image"),
}


def find(table: pa.Table, info: DatasetInfo) -> Iterator[DatasetFinding]:
    for kind, (column, what) in _SCORES.items():
        if column not in table.column_names:
            continue
        rows = catalog.where(pc.and_(table["reason"].is_null(), table[column].is_valid()))
        # A reviewer has looked at these, and has the last word on their class.
        if len(rows := np.setdiff1d(rows, catalog.corrected_rows(table, catalog.RELABEL))):
            scores = table[column].take(rows).to_numpy()
            order = np.argsort(-scores, kind="stable")
            message = f"{what}: {count(len(rows), 'image')}."
            yield of_single_images(kind, rows[order], message, scores[order].tolist())
