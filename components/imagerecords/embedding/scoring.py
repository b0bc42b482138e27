"""`--embed`: embeds a catalog's images, and records altered copies, outliers and wrong labels in it."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from imagerecords.dataset import catalog
from imagerecords.dataset.catalog import Rows
from imagerecords.dataset.objects import Objects, has_boxes
from imagerecords.dataset.stored_images import StoredImages
from imagerecords.dataset.vectors import Embeddings
from imagerecords.embedding import copies, wrong_labels
from imagerecords.embedding.neighbours import FEWEST_IMAGES, nearest, outlier_score
from imagerecords.embedding.store import VectorStore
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
_NEIGHBOURS_SHOWN = 3


@dataclass(frozen=True)
class EmbeddingResult:
    catalog: pa.Table
    """Its sets of duplicates include altered copies, and it has the scores of outliers and wrong labels."""
    embeddings: Embeddings
    warnings: list[str]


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
    weights = Weights.of(options.embedding.backbone)
    store = VectorStore.of(weights, options.run.cache_dir)
    embeddings = embed(table, catalog.live_rows(table), images, weights, store, driver, progress)
    result = score_embeddings(table, embeddings, label_type, class_names, images, driver, progress)
    if has_boxes(table):

        def embed_boxes(objects: Objects) -> Embeddings:
            return embed(table, objects.rows, images, weights, store, driver, progress, objects.boxes)

        judged, warnings = judge_boxes(result.catalog, class_names, embed_boxes, progress)
        result = replace(result, catalog=judged, warnings=result.warnings + warnings)
    if lost := int((embeddings.places[catalog.live_rows(table)] < 0).sum()):
        warning = f"Did not embed {count(lost, 'image')} that could not be read again."
        return replace(result, warnings=[*result.warnings, warning])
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
    too_few = f"Outliers were not looked for, among under {FEWEST_IMAGES} images."
    warnings = [too_few] * (len(embeddings.vectors) < FEWEST_IMAGES)
    if len(embeddings.vectors) < 2:
        return EmbeddingResult(table, embeddings, warnings)
    neighbours, first_rows = nearest(embeddings.vectors, progress), embeddings.first_rows
    pairs = first_rows[copies.candidates(neighbours, _sets(table, first_rows))]
    table = join_copy_sets(table, *copies.confirmed(pairs, table, images, driver, progress).T)
    predictor = wrong_labels.Predictor(embeddings.vectors, neighbours, _sets(table, first_rows))
    # An image that a correction drops is not scored, and does not vote on the labels of the others.
    rows = np.setdiff1d(np.flatnonzero(embeddings.places >= 0), catalog.corrected_rows(table, catalog.DROP))
    places = embeddings.places[rows]
    label_ids = label_type.image_class_ids(table.select([label_type.column]).take(rows)).combine_chunks()
    sizes = _class_sizes(label_ids, places, len(first_rows), len(class_names))
    scores = outlier_score(neighbours, sizes)[places]
    is_outlier, apart = spare_classes(~np.isnan(scores), label_ids, len(class_names))
    if apart:
        warnings.append(
            f"Most images of {count(len(apart), 'class', 'classes')} are like hardly any other image: "
            f"{some([class_names[each] for each in apart])}. Such a class is varied, or unlike the rest, so "
            "none of its images is flagged as an outlier."
        )
    table = catalog.update(table, rows[is_outlier], catalog.partial({"strangeness": scores[is_outlier]}))
    suspects = rows[is_outlier]
    if find := wrong_labels.FINDERS.get(type(label_type)):
        progress.start("Judging the labels", None)
        # An outlier belongs to no class, so no other label would be right.
        scored = np.flatnonzero(np.asarray(label_ids.is_valid()) & ~is_outlier)
        issues = find(predictor, places[scored], label_ids.take(scored), len(class_names))
        doubted = rows[scored[list(issues.scores)]]
        cells = {
            "label_doubt": list(issues.scores.values()),
            "suggested_ids": list(issues.suggested.values()),
        }
        table = catalog.update(table, doubted, catalog.partial(cells))
        suspects, warnings = np.concatenate([suspects, doubted]), warnings + issues.warnings(class_names)
    elif table[label_type.column].null_count < len(table) and not has_boxes(table):
        warnings.append(f"Wrong labels are looked for only among classes, and the task is {label_type.task}.")
    beside = [
        first_rows[_distinct_neighbours(place, predictor)].tolist() for place in embeddings.places[suspects]
    ]
    return EmbeddingResult(
        catalog.update(table, suspects, catalog.partial({"neighbours": beside})), embeddings, warnings
    )


def judge_boxes(
    table: pa.Table,
    class_names: Sequence[str],
    embed_boxes: Callable[[Objects], Embeddings],
    progress: Progress,
) -> tuple[pa.Table, list[str]]:
    """Records the boxes whose crops are like another class's, and returns warnings too.

    All the crops of an image and of its copies are one set, so that none is evidence for another.
    """
    rows = np.setdiff1d(catalog.live_rows(table), catalog.corrected_rows(table, catalog.DROP))
    objects = Objects.of(table, rows).without_crowds(table)
    sides = (objects.boxes[:, 2:] - objects.boxes[:, :2]) * objects.of_images(table, "width", "height")
    objects = objects.take(sides.min(axis=1).round() >= _SMALLEST_CROP)
    if len(np.unique(objects.ids)) < 2 or len((crops := embed_boxes(objects)).vectors) < 2:
        return table, []
    firsts, is_known = objects.take(crops.first_rows), crops.places >= 0
    objects, places = objects.take(is_known), crops.places[is_known]
    neighbours = nearest(crops.vectors, progress)
    predictor = wrong_labels.Predictor(crops.vectors, neighbours, _sets(table, firsts.rows))
    progress.start("Judging the labels", None)
    label_ids = pa.FixedSizeListArray.from_arrays(pa.array(objects.ids), 1)
    issues = wrong_labels.find_in_single_label(predictor, places, label_ids, len(class_names))
    # A class that a reviewer has given is not doubted again.
    is_open = objects.is_uncorrected(table)
    by_row: dict[int, list[tuple[object, ...]]] = {}
    for at in filter(is_open.__getitem__, issues.scores):
        alike = firsts.take(_distinct_neighbours(places[at], predictor))
        beside = np.column_stack([alike.rows, alike.places]).tolist()
        found = objects.places[at], issues.scores[at], issues.suggested[at][0], beside
        by_row.setdefault(objects.rows[at], []).append(found)
    cells = {
        name: [[each[n] for each in own] for own in by_row.values()]
        for n, name in enumerate(catalog.BOX_DOUBTS)
    }
    table = catalog.update(table, np.array(list(by_row), np.int64), catalog.partial(cells))
    return table, issues.warnings(class_names)


def _sets(table: pa.Table, first_rows: Rows) -> Rows:
    """Numbers each set of copies by its first vector, so that the number depends on no name or label."""
    roots = table["copy_set"].take(first_rows).fill_null(-1).to_numpy()
    return catalog.first_alike(pa.chunked_array([np.where(roots < 0, first_rows, roots)]))


def _class_sizes(label_ids: pa.Array, places: Rows, vectors: int, classes: int) -> Rows:
    """Returns the images in the smallest class of each vector, or all of them for one without a class."""
    sizes = np.full(vectors, vectors)
    if len(label_ids):
        ids = np.asarray(label_ids.flatten(), np.int64)
        owners = places.repeat(np.asarray(label_ids.value_lengths().fill_null(0)))
        np.minimum.at(sizes, owners, np.bincount(ids, minlength=classes)[ids])
    return sizes


def spare_classes(
    is_outlier: NDArray[np.bool_], label_ids: pa.Array, classes: int
) -> tuple[NDArray[np.bool_], list[int]]:
    """Returns the outliers without the images of classes that are mostly outliers, and those classes."""
    if not is_outlier.any():
        return is_outlier, []
    ids = np.asarray(label_ids.flatten(), np.int64)
    owners = np.arange(len(label_ids)).repeat(np.asarray(label_ids.value_lengths().fill_null(0)))
    is_apart = 2 * np.bincount(ids, is_outlier[owners], classes) > np.bincount(ids, minlength=classes)
    is_spared = np.isin(np.arange(len(label_ids)), owners[is_apart[ids]])
    return is_outlier & ~is_spared, np.flatnonzero(is_apart).tolist()


def _distinct_neighbours(place: int, predictor: wrong_labels.Predictor) -> Rows:
    """Returns the places of a vector's nearest neighbours, without its copies or theirs."""
    one_of_each = {predictor.sets[place]: place}
    for other in predictor.neighbours.places[place]:
        one_of_each.setdefault(predictor.sets[other], other)
    return np.array(list(one_of_each.values())[1 : 1 + _NEIGHBOURS_SHOWN], np.int64)
