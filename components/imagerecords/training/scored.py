"""A model's answers about labelled images, scored. The Evaluator, the Pusher and `evaluate` all use it."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from imagerecords.checks.batch import Batch
from imagerecords.dataset import catalog
from imagerecords.dataset.catalog import Rows
from imagerecords.dataset.objects import has_boxes
from imagerecords.errors import DataError
from imagerecords.labels import types
from imagerecords.options.split_names import TRAIN
from imagerecords.report.overlays import masks_in
from imagerecords.runners.driver import in_batches
from imagerecords.serving import OPTIONS_FILE, read_facts
from imagerecords.storage import Location
from imagerecords.training import scoring
from imagerecords.training.outcome import ClassChange, ModelComparison
from imagerecords.training.scoring import P_VALUE, Record, Scorer, Values
from imagerecords.training.spatial_scoring import BoxScorer, MaskScorer

_MASKS_AT_ONCE = 64
_SCORERS: dict[type[types.LabelType], Scorer] = {
    types.SingleClass: scoring.SingleLabelScorer(),
    types.MultiLabel: scoring.MultiLabelScorer(),
    types.Target: scoring.RegressionScorer(),
    types.Boxes: BoxScorer(),
    types.Instances: BoxScorer(),
    types.Segmentation: MaskScorer(),
}


def scorer_for(task: str) -> Scorer:
    return _SCORERS[type(types.LABEL_TYPES[task])]


def can_score(model: Location, task: str) -> bool:
    scorer = _SCORERS.get(type(types.LABEL_TYPES[task]))
    return scorer is not None and (not scorer.needs_export or (model / OPTIONS_FILE).exists())


@dataclass(frozen=True)
class Scored:
    batch: Batch
    split: str
    rows: Rows
    """The images' rows in the catalog."""
    class_names: list[str]
    """Those of the images, and then those that only the model knows."""
    labels: Values
    scores: Values
    scorer: Scorer
    model: Location | None = None

    @classmethod
    def of(
        cls,
        batch: Batch,
        split: str,
        rows: Rows,
        summaries: Iterable[Values],
        classes: Sequence[str] | None = None,
        model: Location | None = None,
    ) -> "Scored":
        """Matches the model's `classes` to the images' by name. Without them, the two share their ids."""
        names, scorer = batch.info.class_names, scorer_for(batch.info.task)
        scores = scorer.stack(list(summaries))
        if not is_finite(scores):
            raise DataError("The model answers NaN or infinity, so its training has failed. Lower its rate.")
        if names:
            columns = scores.shape[1] if scores.ndim > 1 else 0
            classes = classes or [*names, *map(str, range(len(names), columns))]
            names = list(dict.fromkeys([*names, *classes]))
            scores = scorer.match_classes(scores, classes, names)
        labels = scorer.labels(batch.catalog, rows, len(names))
        return cls(batch, split, rows, names, labels, scores, scorer, model)

    @classmethod
    def of_answers(
        cls, batch: Batch, split: str, rows: Rows, answers: Iterable[Values], model: Location
    ) -> "Scored":
        """Scores an exported model's answers as they come, so that no two masks are held at once."""
        facts, scorer = read_facts(model), scorer_for(batch.info.task)
        pairs = zip(answers, records_of(batch, rows), strict=True)
        summaries = (scorer.summarise(answer, record, facts) for answer, record in pairs)
        return cls.of(batch, split, rows, summaries, facts.class_names, model)

    @cached_property
    def metrics(self) -> dict[str, float]:
        found = self.scorer.metrics(self.labels, self.scores)
        found |= {"eval_images": len(self.rows), P_VALUE: self.scorer.p_value(self.labels, self.scores)}
        return {name: float(value) for name, value in found.items()}

    @cached_property
    def by_class(self) -> dict[int, tuple[int, float]]:
        return self.scorer.by_class(self.labels, self.scores)

    def path(self, place: int) -> str:
        return str(self.batch.catalog["path"][self.rows[place]].as_py())

    def mistakes(self) -> list[tuple[int, float]]:
        """Returns the place of each wrong answer, and how sure or how far off it is. The worst come first."""
        places, badness = self.scorer.mistakes(self.labels, self.scores)
        order = np.argsort(-badness, kind="stable")
        return list(zip(places[order].tolist(), badness[order].tolist(), strict=True))

    def compare(self, old: "Scored", name: str) -> ModelComparison:
        """Compares these answers with another model's about the same images. `name` stands in sentences."""
        before, after = (each.metrics[self.scorer.headline] for each in (old, self))
        classes = [
            ClassChange(self.class_names[at], images, old.by_class[at][1], figure)
            for at, (images, figure) in self.by_class.items()
        ]
        ours, theirs = (self.scorer.per_image_scores(each.labels, each.scores) for each in (self, old))
        is_worse = self.scorer.is_clearly_worse(ours, theirs)
        return ModelComparison(
            summary=f"On the same images, {name} has {self.scorer.describe_change(before, after)}.",
            doubts=[f"It is clearly worse than {name.removesuffix(',')}."] if is_worse else [],
            old_metrics=old.metrics,
            classes=sorted(classes, key=lambda each: each.new - each.old),
        )


def is_finite(answers: Iterable[Values]) -> bool:
    return all(np.isfinite(each).all() for each in answers)


def records_of(batch: Batch, rows: Rows) -> Iterator[Record]:
    """Yields what gives each image's size, and its mask of classes if it has one."""
    has_class_masks = "mask" in batch.info.features and not has_boxes(batch.catalog)
    for part in in_batches(rows, _MASKS_AT_ONCE):
        records = batch.catalog.take(part)
        sizes = (records[side].to_pylist() for side in ("height", "width"))
        features = batch.images.blobs.masks(records) if has_class_masks else [b""] * len(part)
        for height, width, feature in zip(*sizes, features, strict=True):
            if feature is None:
                raise DataError(
                    f"A mask in {batch.images.blobs.dataset} is damaged. Convert the images again."
                )
            yield {"height": [height], "width": [width], "mask": masks_in(feature)}.__getitem__


def copies_of_train(table: pa.Table, split: str) -> Rows:
    """Returns the split's images that have a near copy in train, and so count in no score."""
    is_copy = pc.and_(table["reason"].is_null(), table["copy_set"].is_valid())
    train, own = (catalog.where(pc.and_(is_copy, pc.equal(table["split"], each))) for each in (TRAIN, split))
    return own[np.isin(table["copy_set"].take(own), table["copy_set"].take(train))]
