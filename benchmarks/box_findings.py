"""How well the checks of boxes find planted faults. BOXES lists annotated folders, as PATH does."""

import os
import shutil
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

import imagerecords
from benchmarks import tables
from benchmarks.bench import Bench
from imagerecords.api.run import embed_dataset
from imagerecords.checks import boxes, findings
from imagerecords.checks.batch import Batch
from imagerecords.checks.model import DatasetFinding
from imagerecords.dataset import catalog
from imagerecords.dataset.features import EDGES
from imagerecords.dataset.objects import Objects
from imagerecords.options import Options
from imagerecords.runners.progress import Progress
from imagerecords.storage import Location

_ROUNDS, _PLANTED = 10, 10
_CROPS, _WRONG = 600, 30
_JITTER = 0.05
_SCALES = {
    "A quarter of the size": (1 / 4, 1 / 4),
    "Four times the size": (4, 4),
    "A fifth as wide": (1 / 5, 1),
}


def box_findings(bench: Bench) -> None:
    """Plants twins and odd boxes in each set, and wrong classes among 600 boxes of the first."""
    if not (given := os.environ.get("BOXES")):
        print("Set BOXES to folders of annotated images.")
        return
    batches = {Path(each).name: _converted(Path(each), bench) for each in given.split(os.pathsep)}
    header = ["Set", "Images", "With twins", "With odd boxes", "Drawn again", *_SCALES]
    tables.print_table(header, [[name, *_geometry(batch)] for name, batch in batches.items()])
    print(_wrong_classes(next(iter(batches.values())), bench))


def _converted(images: Path, bench: Bench) -> Batch:
    shutil.rmtree(out := bench.folder / "box_findings" / images.name, ignore_errors=True)
    imagerecords.convert(images, out, resplit=True)
    return Batch.of_dataset(Location.of(out))


def _flagged(finding: DatasetFinding | None) -> set[tuple[int, int]]:
    cases = zip(finding.cases.flatten().to_pylist(), finding.boxes, strict=True) if finding else ()
    return {(row, place) for row, own in cases for box in own for place in box.places}


def _with_objects(table: pa.Table, objects: Objects) -> pa.Table:
    rows = np.unique(objects.rows)
    columns = {
        "label_ids": objects.ids,
        "is_crowd": 0 * objects.ids,
        **dict(zip(EDGES, objects.boxes.T, strict=True)),
    }
    cells = {name: [values[objects.rows == row] for row in rows] for name, values in columns.items()}
    return catalog.update(table, rows, catalog.partial(cells))


def _geometry(batch: Batch) -> list[str]:
    table, random = batch.catalog, np.random.default_rng(0)
    objects = Objects.of(table, catalog.live_rows(table))

    def find(kind: str, among: pa.Table) -> DatasetFinding | None:
        return next((each for each in boxes.find(among, batch.info) if each.check == kind), None)

    def found(kind: str, plant: Callable[[Any], Objects]) -> str:
        hits = 0
        for _ in range(_ROUNDS):
            chosen = random.choice(len(objects.rows), _PLANTED, replace=False)
            flagged = _flagged(find(kind, _with_objects(table, plant(chosen))))
            hits += len(flagged & set(zip(objects.rows[chosen], objects.places[chosen], strict=True)))
        return f"{hits} of {_ROUNDS * _PLANTED}"

    def draw_again(chosen: Any) -> Objects:
        copies = objects.take(chosen)
        sides = np.tile(copies.boxes[:, 2:] - copies.boxes[:, :2], 2)
        moved = (copies.boxes + sides * random.uniform(-_JITTER, _JITTER, sides.shape)).clip(0, 1)
        return Objects(*map(np.concatenate, zip(objects, copies._replace(boxes=moved), strict=True)))

    def scaled(by: tuple[float, float]) -> Callable[[Any], Objects]:
        def plant(chosen: Any) -> Objects:
            corners = objects.boxes.reshape(-1, 2, 2).copy()
            centres = corners[chosen].mean(axis=1, keepdims=True)
            corners[chosen] = (centres + (corners[chosen] - centres) * by).clip(0, 1)
            return objects._replace(boxes=corners.reshape(-1, 4))

        return plant

    as_given = [find(kind, table) for kind in ("twin_boxes", "odd_boxes")]
    return [
        str(batch.info.summary.written),
        *(str(each.count if each else 0) for each in as_given),
        found("twin_boxes", draw_again),
        *(found("odd_boxes", scaled(by)) for by in _SCALES.values()),
    ]


def _wrong_classes(batch: Batch, bench: Bench) -> str:
    table, random = batch.catalog, np.random.default_rng(0)
    rows = random.permutation(catalog.live_rows(table))
    sizes = np.bincount(Objects.of(table, rows).rows, minlength=len(table))[rows]
    rows, others = np.split(rows, [np.searchsorted(sizes.cumsum(), _CROPS) + 1])
    table = catalog.update(table, others, catalog.partial({"reason": ["excluded"] * len(others)}))
    objects, classes = Objects.of(table, rows), len(batch.info.class_names)
    options, scratch = Options.from_mapping({"embed": True}), Location.of(bench.folder / "scratch")

    def flagged(ids: Any) -> set[tuple[int, int]]:
        planted = replace(batch, catalog=_with_objects(table, objects._replace(ids=ids)))
        judged = embed_dataset(planted, options, scratch, Progress()).catalog
        return _flagged(next(findings.find_suspect_boxes(judged, batch.info), None))

    as_given, hits, rest = len(flagged(objects.ids)), [], []
    for _ in range(_ROUNDS):
        chosen, ids = random.choice(len(objects.ids), _WRONG, replace=False), objects.ids.copy()
        ids[chosen] = (ids[chosen] + random.integers(1, classes, _WRONG)) % classes
        wrong, found = set(zip(objects.rows[chosen], objects.places[chosen], strict=True)), flagged(ids)
        hits.append(len(found & wrong))
        rest.append(len(found - wrong))
    return (
        f"Of {len(objects.ids)} boxes in {len(rows)} images, {as_given} are doubted as given. Of {_WRONG} "
        f"planted errors, {min(hits)} to {max(hits)} are found, with {min(rest)} to {max(rest)} others."
    )


SUITES = {"box_findings": box_findings}
