"""Finds classes with too few images: those that a split lacks, and rare ones."""

from collections.abc import Iterator, Sequence

import pyarrow as pa
import pyarrow.compute as pc

from imagerecords.checks.model import DatasetFinding
from imagerecords.dataset import catalog
from imagerecords.dataset.manifest import DatasetInfo
from imagerecords.labels.types import LABEL_TYPES
from imagerecords.wording import count, some

_RARE = 5  # A rare class has this many times fewer images than the largest.


def find(table: pa.Table, info: DatasetInfo) -> Iterator[DatasetFinding]:
    names, (counts, totals) = info.class_names, labelled_counts(info)
    if not totals:
        return
    rarest_first = sorted(range(len(names)), key=totals.__getitem__)
    rejected = set(pc.list_flatten(table["label_ids"].take(catalog.rejected_rows(table))).to_pylist())
    lacks = {
        split: [c for c in reversed(rarest_first) if (totals[c] or c in rejected) and not has[c]]
        for split, has in counts.items()
    }
    if missing := list(dict.fromkeys(c for lacked in lacks.values() for c in lacked)):
        clauses = [f"{split} lacks {some([names[c] for c in ids], 3)}" for split, ids in lacks.items() if ids]
        yield class_finding(
            "missing_classes", [[c] for c in missing], "Not in every split", "; ".join(clauses[:3])
        )
    largest = rarest_first[-1]
    if rare := [c for c in rarest_first if totals[c] * _RARE < totals[largest]]:
        sizes = f"{names[rare[0]]!r} has {totals[rare[0]]:,}, and {names[largest]!r} {totals[largest]:,}"
        what = f"With under a fifth of the largest's {LABEL_TYPES[info.task].unit}s"
        yield class_finding("imbalance", [[c] for c in rare], what, sizes)


def labelled_counts(info: DatasetInfo) -> tuple[dict[str, list[int]], list[int]]:
    """Returns the images of each class in each labelled split, and in all of those together."""
    counts = {name: s.class_counts for name, s in info.splits.items() if s.labelled and s.num_examples}
    return counts, [sum(in_splits) for in_splits in zip(*counts.values(), strict=True)]


def class_finding(kind: str, cases: Sequence[Sequence[int]], what: str, examples: str) -> DatasetFinding:
    classes = len({class_id for case in cases for class_id in case})
    message = f"{what}: {count(classes, 'class', 'classes')} ({examples})."
    return DatasetFinding(kind, message, classes, pa.array(cases, pa.list_(pa.int64())))
