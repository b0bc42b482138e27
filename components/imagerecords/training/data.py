"""What the manifests say about the images that a Trainer is given."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import zip_longest

import numpy as np
import pyarrow.compute as pc

from imagerecords.checks.batch import Batch
from imagerecords.dataset import catalog, manifest, names
from imagerecords.dataset.catalog import Rows
from imagerecords.dataset.features import Feature
from imagerecords.errors import DataError, UsageError
from imagerecords.labels.types import LABEL_TYPES
from imagerecords.options.image import ImageOptions
from imagerecords.reader.selection import (
    SelectedShards,
    disagreement,
    parts_of,
    select_parts,
    select_patterns,
)
from imagerecords.serving import image_options

# Fine-tuning trains on the first, and validates on the second. The reader cuts them between groups.
FITTED, HELD_OUT = "train[:85%]", "train[85%:]"


@dataclass(frozen=True, kw_only=True)
class TrainingSet:
    task: str
    num_examples: int
    class_names: list[str]
    class_counts: list[int]
    image: manifest.ImageInfo
    features: Mapping[str, Feature]
    options: ImageOptions
    selection: SelectedShards = field(repr=False)

    @property
    def has_too_few_classes(self) -> bool:
        return bool(np.count_nonzero(self.class_counts) < LABEL_TYPES[self.task].fewest_classes)


def describe_training_set(files: Sequence[str]) -> TrainingSet:
    """Describes the images in `fn_args.train_files`. It raises if nothing can be learnt from them."""
    selection = select_patterns(files)
    spans = [(manifest.info(folder.parent), folder.name) for folder in selection.folders]
    classes = {folder: span.class_names for folder, (span, _) in zip(selection.folders, spans, strict=True)}
    if problem := disagreement(classes):
        raise DataError(
            f"{problem} The Evaluator goes by stored ids, so convert them with the same classes=."
        )
    if len(scales := {image_options(span.options).deep_window for span, _ in spans} - {None}) > 1:
        raise DataError("The spans show deep values on different scales. Convert them with one --window.")
    per_span = [span.splits[folder.removeprefix(names.SPLIT_PREFIX)].class_counts for span, folder in spans]
    data = TrainingSet(
        task=selection.task,
        num_examples=selection.num_examples,
        selection=selection,
        class_names=list(selection.class_names),
        class_counts=[sum(images) for images in zip_longest(*per_span, fillvalue=0)],
        image=selection.image,
        features=selection.features,
        options=replace(image_options(spans[-1][0].options), deep_window=next(iter(scales), None)),
    )
    if data.has_too_few_classes:
        raise DataError(
            "The training images are of fewer than two classes, so there is nothing to tell apart. "
            "Add images of another class, or drop --train."
        )
    return data


def without_held_out(data: TrainingSet) -> TrainingSet | None:
    """Describes the images that fine-tuning learns from. It returns None if none can be held out."""
    roots = [folder.parent for folder in data.selection.folders]
    try:
        fitted, _ = (select_parts(roots, parts_of(part)) for part in (FITTED, HELD_OUT))
    except UsageError:  # The reader refuses an empty slice, as of a span with few groups.
        return None
    data = replace(data, selection=fitted, num_examples=fitted.num_examples)
    ids = [pc.list_flatten(span.catalog["label_ids"].take(rows)) for span, rows in training_rows(data)]
    counts = np.bincount(np.concatenate(ids).astype(np.int64), minlength=len(data.class_names))
    data = replace(data, class_counts=counts.tolist())
    return None if data.has_too_few_classes else data


def training_rows(data: TrainingSet) -> Iterator[tuple[Batch, Rows]]:
    """Yields each span, with the catalog rows of the records that the reader has selected from it."""
    for folder in data.selection.folders:
        span = Batch.of_dataset(folder.parent)
        shards = [each for each in data.selection.shards if each.location.parent == folder]
        stored = catalog.rows_by_shard(
            span.catalog, [f"{folder.name}/{each.location.name}" for each in shards]
        )
        pairs = zip(stored, shards, strict=True)
        yield (
            span,
            np.concatenate([rows if each.picked is None else rows[each.picked] for rows, each in pairs]),
        )
