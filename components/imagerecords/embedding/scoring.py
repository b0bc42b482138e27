"""`--embed`: embeds a catalog's images, and records altered copies, outliers and wrong labels in it."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import ArrayLike, NDArray

from imagerecords.dataset import catalog
from imagerecords.dataset.catalog import Rows
from imagerecords.dataset.objects import Objects, has_boxes
from imagerecords.dataset.stored_images import StoredImages
from imagerecords.dataset.vectors import Embeddings
from imagerecords.embedding import copies, wrong_labels
from imagerecords.embedding.neighbours import FEWEST_IMAGES, nearest, outlier_score
from imagerecords.embedding.vectors import embed
from imagerecords.embedding.weights import Weights
from imagerecords.labels.types import LabelType
from imagerecords.options import Options
from imagerecords.runners.driver import Driver
from imagerecords.runners.progress import Progress
from imagerecords.stages.duplicates import join_copy_sets
from imagerecords.wording import count, some

_SUSPECTS_COLUMNS = ("suggested_ids", "label_doubt", "strangeness", "neighbours", *catalog.BOX_DOUBTS)
# A smaller crop shows too little to tell its class by.
_SMALLEST_CROP = 8


@dataclass
class EmbeddingResult:
    catalog: pa.Table
    """Its sets of duplicates include altered copies, and it has the scores of outliers and wrong labels."""
    embeddings: Embeddings
    warnings: list[str] = field(default_factory=list)

    def record(self, rows: ArrayLike, **cells: Any) -> None:
        self.catalog = catalog.update(self.catalog, np.asarray(rows, np.int64), cells)


def embed_and_score(
    table: pa.Table,
    label_type: LabelType,
    class_names: Sequence[str],
    images: StoredImages,
    options: Options,
    driver: Driver,
    progress: Progress,
) -> EmbeddingResult:
    """Embeds and scores the live rows. The catalog must have the sets of duplicates that hashes find."""
    weights, live = Weights.of(options.embedding.backbone), catalog.live_rows(table)

    def embed_rows(rows: Rows, boxes: NDArray[np.float64] | None = None) -> Embeddings:
        return embed(table, rows, images, weights, options.run.cache_dir, driver, progress, boxes)

    result = score_embeddings(table, embed_rows(live), label_type, class_names, images, driver, progress)
    objects = _objects_to_judge(result.catalog) if has_boxes(table) else None
    if objects is not None and len(np.unique(objects.ids)) > 1:
        _judge_boxes(result, objects, embed_rows(objects.rows, objects.boxes), class_names, progress)
    if lost := int((result.embeddings.places[live] < 0).sum()):
        result.warnings.append(f"Did not embed {count(lost, 'image')} that could not be read again.")
    return result


def score_embeddings(
    table: pa.Table,
    embeddings: Embeddings,
    label_type: LabelType,
    class_names: Sequence[str],
    images: StoredImages,
    driver: Driver,
    progress: Progress,
) -> EmbeddingResult:
    """Finds altered copies, outliers and wrong labels among images that have their vectors."""
    table = table.drop([name for name in _SUSPECTS_COLUMNS if name in table.column_names])
    result = EmbeddingResult(table, embeddings)
    if len(embeddings.vectors) < FEWEST_IMAGES:
        result.warnings.append(f"Outliers were not looked for, among under {FEWEST_IMAGES} images.")
    if len(embeddings.vectors) < 2:
        return result
    neighbours, first_rows = nearest(embeddings.vectors, progress), embeddings.first_rows
    pairs = first_rows[copies.candidates(neighbours, _sets(table, first_rows))]
    result.catalog = join_copy_sets(table, *copies.confirmed(pairs, table, images, driver, progress).T)
    predictor = wrong_labels.Predictor(embeddings.vectors, neighbours, _sets(result.catalog, first_rows))

    # An image that a correction drops is not scored, and does not vote on the labels of the others.
    rows = np.setdiff1d(np.flatnonzero(embeddings.places >= 0), catalog.corrected_rows(table, catalog.DROP))
    places = embeddings.places[rows]
    label_ids = label_type.image_class_ids(table.select([label_type.column]).take(rows)).combine_chunks()
    scores = outlier_score(neighbours, _class_sizes(label_ids, places, len(first_rows)))[places]
    is_outlier, apart = spare_classes(~np.isnan(scores), label_ids, len(class_names))
    if apart:
        result.warnings.append(
            f"Most images of {count(len(apart), 'class', 'classes')} are like hardly any other image: "
            f"{some([class_names[each] for each in apart])}. Such a class is varied, or unlike the rest, so "
            "none of its images is flagged as an outlier."
        )
    suspects = rows[is_outlier]
    result.record(suspects, strangeness=scores[is_outlier])

    if find := wrong_labels.FINDERS.get(type(label_type)):
        progress.start("Judging the labels", None)
        # An outlier belongs to no class, so no other label would be right.
        scored = np.flatnonzero(np.asarray(label_ids.is_valid()) & ~is_outlier)
        issues = find(predictor, places[scored], label_ids.take(scored), len(class_names))
        doubted = rows[scored[list(issues.scores)]]
        result.record(
            doubted, label_doubt=[*issues.scores.values()], suggested_ids=[*issues.suggested.values()]
        )
        result.warnings += issues.warnings(class_names)
        suspects = np.concatenate([suspects, doubted])
    elif table[label_type.column].null_count < len(table) and not has_boxes(table):
        result.warnings.append(
            f"Wrong labels are looked for only among classes, and the task is {label_type.task}."
        )
    beside = [first_rows[predictor.nearest_others(place)].tolist() for place in embeddings.places[suspects]]
    result.record(suspects, neighbours=beside)
    return result


def _objects_to_judge(table: pa.Table) -> Objects:
    rows = np.setdiff1d(catalog.live_rows(table), catalog.corrected_rows(table, catalog.DROP))
    objects = Objects.of(table, rows).without_crowds(table)
    sides = (objects.boxes[:, 2:] - objects.boxes[:, :2]) * objects.of_images(table, "width", "height")
    return objects.take(sides.min(axis=1).round() >= _SMALLEST_CROP)


def _judge_boxes(
    result: EmbeddingResult,
    objects: Objects,
    crops: Embeddings,
    class_names: Sequence[str],
    progress: Progress,
) -> None:
    """Records the boxes whose crops are like another class's.

    All the crops of an image and of its copies are one set, so that none is evidence for another.
    """
    if len(crops.vectors) < 2:
        return
    firsts, is_known = objects.take(crops.first_rows), crops.places >= 0
    objects, places = objects.take(is_known), crops.places[is_known]
    neighbours = nearest(crops.vectors, progress)
    predictor = wrong_labels.Predictor(crops.vectors, neighbours, _sets(result.catalog, firsts.rows))
    progress.start("Judging the labels", None)
    label_ids = pa.FixedSizeListArray.from_arrays(pa.array(objects.ids), 1)
    issues = wrong_labels.find_in_single_label(predictor, places, label_ids, len(class_names))
    # A class that a reviewer has given is not doubted again.
    is_open = objects.is_uncorrected(result.catalog)
    by_row: dict[int, list[tuple[object, ...]]] = {}
    for at in filter(is_open.__getitem__, issues.scores):
        alike = firsts.take(predictor.nearest_others(places[at]))
        beside = np.column_stack([alike.rows, alike.places]).tolist()
        found = objects.places[at], issues.scores[at], issues.suggested[at][0], beside
        by_row.setdefault(objects.rows[at], []).append(found)
    for n, name in enumerate(catalog.BOX_DOUBTS):
        result.record(list(by_row), **{name: [[each[n] for each in own] for own in by_row.values()]})
    result.warnings += issues.warnings(class_names)


def _sets(table: pa.Table, first_rows: Rows) -> Rows:
    """Numbers each set of copies by its first vector, so that the number depends on no name or label."""
    roots = table["copy_set"].take(first_rows).fill_null(-1).to_numpy()
    return catalog.first_alike(pa.chunked_array([np.where(roots < 0, first_rows, roots)]))


def _class_sizes(label_ids: pa.Array, places: Rows, vectors: int) -> Rows:
    """Returns the images in the smallest class of each vector, or all of them for one without a class."""
    owners, ids = wrong_labels.flattened(label_ids)
    sizes = np.full(vectors, vectors)
    np.minimum.at(sizes, places[owners], np.bincount(ids)[ids])
    return sizes


def spare_classes(
    is_outlier: NDArray[np.bool_], label_ids: pa.Array, classes: int
) -> tuple[NDArray[np.bool_], list[int]]:
    """Returns the outliers without the images of classes that are mostly outliers, and those classes."""
    owners, ids = wrong_labels.flattened(label_ids)
    is_apart = 2 * np.bincount(ids, is_outlier[owners], classes) > np.bincount(ids, minlength=classes)
    is_spared = np.isin(np.arange(len(label_ids)), owners[is_apart[ids]])
    return is_outlier & ~is_spared, np.flatnonzero(is_apart).tolist()
