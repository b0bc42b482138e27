"""COUNT: looks for copies, outliers and wrong labels among made-up vectors, in which some are planted.

There are no pixels to align, so a pair counts as copies by its cosine. It prints its figures as JSON.
"""

import json
import sys
import time
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pyarrow as pa

from imagerecords.dataset import catalog
from imagerecords.dataset.vectors import Embeddings, Vectors
from imagerecords.embedding.copies import Compared
from imagerecords.embedding.scoring import score_embeddings
from imagerecords.labels.types import SingleClass
from imagerecords.runners.driver import Driver
from imagerecords.runners.progress import Progress

LENGTH, CLASSES, LOOKS_A_CLASS = 384, 100, 20
# Of so many images, the first has a wrong label, the second is a stray, and the fourth a copy of the third.
ONE_IN = 200


@dataclass
class Aligner(Driver):
    vectors: Vectors
    pairs: int = 0

    def map(self, work: Callable[[Any], Any], tasks: Iterable[Any], at_once: int | None = None) -> Any:
        for task in tasks:
            pairs = task.catalog_rows[task.pairs[:, :2]]
            one, other = self.vectors[pairs.T].astype(np.float32)
            self.pairs += len(pairs)
            yield Compared(task.rows, pairs[(one * other).sum(axis=1) > 0.9])


@dataclass
class Stopwatch(Progress):
    starts: dict[str, float] = field(default_factory=dict)

    def start(self, activity: str, total: int | None, unit: str = "image") -> None:
        self.starts[activity] = time.perf_counter()


def made_up(count: int) -> tuple[Vectors, np.ndarray]:
    """Returns vectors whose neighbours have a cosine of about 0.55, as photos do, and their labels."""
    random = np.random.default_rng(0)
    centres = random.normal(size=(CLASSES, 1, LENGTH)) + 0.7 * random.normal(
        size=(CLASSES, LOOKS_A_CLASS, LENGTH)
    )
    labels, vectors = random.integers(0, CLASSES, count), np.empty((count, LENGTH), np.float16)
    for start in range(0, count, 50 * ONE_IN):
        some = labels[start : start + 50 * ONE_IN]
        some[3::ONE_IN] = some[2::ONE_IN]
        part = centres[some, random.integers(0, LOOKS_A_CLASS, len(some))]
        part[1::ONE_IN] = 0
        part += 1.2 * random.normal(size=part.shape)
        part[3::ONE_IN] = part[2::ONE_IN] + 0.5 * random.normal(size=part[2::ONE_IN].shape)
        vectors[start : start + len(some)] = part / np.linalg.norm(part, axis=1, keepdims=True)
    labels[::ONE_IN] = (labels[::ONE_IN] + 1) % CLASSES
    return vectors, labels


def main(count: int) -> None:
    vectors, labels = made_up(count)
    rows = np.arange(count)
    label_ids = pa.ListArray.from_arrays(np.arange(count + 1, dtype=np.int32), labels.astype(np.int32))
    table = catalog.complete(pa.table({"label_ids": label_ids}))
    embeddings = Embeddings(backbone="", digest="", vectors=vectors, places=rows)
    aligner, watch, names = Aligner(vectors), Stopwatch(), list(map(str, range(CLASSES)))
    seen = score_embeddings(table, embeddings, SingleClass(), names, None, aligner, watch).catalog
    moments = [*watch.starts.values(), time.perf_counter()]
    findings = []
    for title, column, places in (
        ("Wrong labels", "label_doubt", [0]),
        ("Strays", "strangeness", [1]),
        ("Copies and their originals", "copy_set", [2, 3]),
    ):
        found, planted = seen[column].is_valid().to_numpy(), np.isin(rows % ONE_IN, places)
        findings.append(
            [title, f"{(found & planted).sum():,} of {planted.sum():,}", f"{(found & ~planted).sum():,}"]
        )
    seconds = dict(zip(watch.starts, np.diff(moments), strict=True)) | {"All": moments[-1] - moments[0]}
    print(json.dumps({"seconds": seconds, "findings": findings, "pairs": aligner.pairs}))


if __name__ == "__main__":
    main(int(sys.argv[1]))
