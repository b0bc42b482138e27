"""A label that is a number, for regression."""

from collections.abc import Callable, Collection, Sequence
from itertools import pairwise
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from imagerecords.dataset import catalog
from imagerecords.dataset.features import STANDARD, Feature
from imagerecords.dataset.manifest import DatasetInfo
from imagerecords.errors import DataError
from imagerecords.labels import numbers
from imagerecords.labels.cells import Names
from imagerecords.labels.types.base import NO_STRATUM, Histogram, LabelType, Strata
from imagerecords.labels.vocabulary import Vocabulary
from imagerecords.options.labels import REGRESSION


class Target(LabelType):
    task, column, activation = REGRESSION, "target", "linear"

    def invalid_labels(self, labels: Collection[str]) -> dict[str, str]:
        if unclear := numbers.unclear_comma(sorted(labels)):
            raise DataError(
                f"The comma in the label {unclear!r} could mark decimals or thousands. Write numbers with a "
                "decimal point and nothing between the thousands, as in 1234.5."
            )
        return {label: "is not a finite number" for label in labels if numbers.to_float(label) is None}

    def columns(self, labels: Sequence[Names | None], vocabulary: Vocabulary) -> dict[str, Sequence[Any]]:
        return {self.column: [numbers.to_float(names[0]) if names else None for names in labels]}

    def features(self, classes: int, *, one_hot: bool) -> dict[str, Feature]:
        return {"target": STANDARD["target"]}

    def decode(self, values: Callable[[str], list[Any]], dataset: DatasetInfo) -> Any:
        return np.float32(values("target")[0])

    def strata(self, rows: pa.Table) -> Sequence[Strata]:
        """Returns the decile of each target."""
        edges = _deciles(rows[self.column].drop_null().to_numpy())
        targets = catalog.column(rows, self.column)
        return [NO_STRATUM if each is None else (int(np.searchsorted(edges, each)),) for each in targets]

    def histogram(self, rows: pa.Table, classes: int, edges: Sequence[float] = ()) -> Histogram:
        """Counts the targets between the edges, or else between their own deciles."""
        targets = rows[self.column].drop_null().to_numpy()
        bounds = list(edges) or np.unique(_deciles(targets)).tolist()
        counts = np.bincount(np.searchsorted(bounds, targets), minlength=len(bounds) + 1)
        return Histogram(counts.tolist(), bounds)

    def bin_names(self, class_names: Sequence[str], edges: Sequence[float]) -> list[str]:
        if class_names or not edges:
            raise ValueError(f"a {self.task} needs target_edges, and has no class_names")
        ends = [f"{edge:.9g}" for edge in edges]
        between = (f"{low} to {high}" for low, high in pairwise(ends))
        return [f"up to {ends[0]}", *between, f"above {ends[-1]}"]

    def export_cells(self, cell: Any, class_names: Sequence[str]) -> dict[str, Any]:
        return {"label": cell}


def _deciles(targets: NDArray[np.float64]) -> NDArray[np.float64]:
    return np.quantile(targets, np.linspace(0, 1, 11)[1:-1]) if len(targets) else targets
