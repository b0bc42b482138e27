"""A model's answers about labelled images, scored. The Evaluator, the Pusher and `evaluate` all use it."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from imagerecords.checks.batch import Batch
from imagerecords.dataset import catalog
from imagerecords.dataset.catalog import Rows
from imagerecords.errors import DataError
from imagerecords.options.split_names import TRAIN
from imagerecords.training.outcome import ClassChange, ModelComparison
from imagerecords.training.scoring import P_VALUE, Scorer, Values, scorer_for


@dataclass(frozen=True)
class Scored:
    split: str
    rows: Rows
    """The images' rows in the catalog."""
    class_names: list[str]
    """Those of the images, and then those that only the model knows."""
    labels: Values
    scores: Values
    scorer: Scorer

    @classmethod
    def of(
        cls, batch: Batch, split: str, rows: Rows, scores: Values, classes: Sequence[str] | None = None
    ) -> "Scored":
        """Matches the model's `classes` to the images' by name. Without them, the two share their ids."""
        if not np.isfinite(scores).all():
            raise DataError("The model answers NaN or infinity, so its training has failed. Lower its rate.")
        names, scorer = batch.info.class_names, scorer_for(batch.info.task)
        if names:
            classes = classes or [*names, *map(str, range(len(names), scores.shape[1]))]
            names = list(dict.fromkeys([*names, *classes]))
            places = {name: place for place, name in enumerate(classes)}
            # The last column stands for each class that the model lacks.
            scores = np.pad(scores, [(0, 0), (0, 1)])[:, [places.get(name, -1) for name in names]]
        return cls(split, rows, names, scorer.labels(batch.catalog, rows, len(names)), scores, scorer)

    @cached_property
    def metrics(self) -> dict[str, float]:
        found = self.scorer.metrics(self.labels, self.scores)
        found |= {"eval_images": len(self.rows), P_VALUE: self.scorer.p_value(self.labels, self.scores)}
        return {name: float(value) for name, value in found.items()}

    def mistakes(self) -> list[tuple[int, float]]:
        """Returns the place of each wrong answer, and how sure or how far off it is. The worst come first."""
        places, badness = self.scorer.mistakes(self.labels, self.scores)
        order = np.argsort(-badness, kind="stable")
        return list(zip(places[order].tolist(), badness[order].tolist(), strict=True))

    def compare(self, old: "Scored", name: str) -> ModelComparison:
        """Compares these answers with another model's about the same images. `name` stands in sentences."""
        before, after = (each.metrics[self.scorer.headline] for each in (old, self))
        figures = (
            f"{before:.1%} averaged over the classes, against {after:.1%}"
            if self.class_names
            else f"a mean error of {before:.4g}, against {after:.4g}"
        )
        theirs, ours = (each.scorer.by_class(each.labels, each.scores) for each in (old, self))
        classes = [
            ClassChange(self.class_names[at], images, theirs[at][1], figure)
            for at, (images, figure) in ours.items()
        ]
        is_worse = self.scorer.is_clearly_worse(
            *(each.scorer.per_image_scores(each.labels, each.scores) for each in (self, old))
        )
        return ModelComparison(
            summary=f"On the same images, {name} has {figures}.",
            doubts=[f"It is clearly worse than {name.removesuffix(',')}."] if is_worse else [],
            old_metrics=old.metrics,
            classes=sorted(classes, key=lambda each: each.new - each.old),
        )


def copies_of_train(table: pa.Table, split: str) -> Rows:
    """Returns the split's images that have a near copy in train, and so count in no score."""
    is_copy = pc.and_(table["reason"].is_null(), table["copy_set"].is_valid())
    train, own = (catalog.where(pc.and_(is_copy, pc.equal(table["split"], each))) for each in (TRAIN, split))
    return own[np.isin(table["copy_set"].take(own), table["copy_set"].take(train))]
