"""A model's answers about labelled images, scored. The Evaluator, the Pusher and `evaluate` all use it."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cache, cached_property, partial
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from imagerecords.checks.batch import Batch
from imagerecords.dataset import catalog, example
from imagerecords.dataset.catalog import Rows
from imagerecords.errors import DataError
from imagerecords.options.split_names import TRAIN
from imagerecords.serving import read_facts
from imagerecords.storage import Location
from imagerecords.training.outcome import ClassChange, ModelComparison
from imagerecords.training.scorer import P_VALUE, Record, Scorer, Values
from imagerecords.training.scoring import scorer_for

_MASKS_AT_ONCE = 64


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
        require_finite(scores)
        if names:
            classes = classes or [
                *names,
                *map(str, range(len(names), scores.shape[1] if scores.ndim > 1 else 0)),
            ]
            names = list(dict.fromkeys([*names, *classes]))
            scores = scorer.match_classes(scores, classes, names)
        return cls(split, rows, names, scorer.labels(batch.catalog, rows, len(names)), scores, scorer, model)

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

    def mistakes(self) -> list[tuple[int, float]]:
        """Returns the place of each wrong answer, and how sure or how far off it is. The worst come first."""
        places, badness = self.scorer.mistakes(self.labels, self.scores)
        order = np.argsort(-badness, kind="stable")
        return list(zip(places[order].tolist(), badness[order].tolist(), strict=True))

    def compare(self, old: "Scored", name: str) -> ModelComparison:
        """Compares these answers with another model's about the same images. `name` stands in sentences."""
        before, after = (each.metrics[self.scorer.headline] for each in (old, self))
        theirs, ours = (each.scorer.by_class(each.labels, each.scores) for each in (old, self))
        classes = [
            ClassChange(self.class_names[at], images, theirs[at][1], figure)
            for at, (images, figure) in ours.items()
        ]
        is_worse = self.scorer.is_clearly_worse(
            *(each.scorer.per_image_scores(each.labels, each.scores) for each in (self, old))
        )
        return ModelComparison(
            summary=f"On the same images, {name} has {self.scorer.describe_change(before, after)}.",
            doubts=[f"It is clearly worse than {name.removesuffix(',')}."] if is_worse else [],
            old_metrics=old.metrics,
            classes=sorted(classes, key=lambda each: each.new - each.old),
        )


def require_finite(answers: Iterable[Values]) -> None:
    if not all(np.isfinite(each).all() for each in answers):
        raise DataError("The model answers NaN or infinity, so its training has failed. Lower its rate.")


def records_of(batch: Batch, rows: Rows) -> Iterator[Record]:
    """Yields what gives each image's size and masks. Masks are read only if they are asked for."""

    def value(at: int, part: Rows, masks: Any, role: str) -> list[Any]:
        if role != "mask":
            return [batch.catalog[role][part[at]].as_py()]
        if (feature := masks()[at]) is None:
            raise DataError(f"A mask in {batch.images.blobs.dataset} is damaged. Convert the images again.")
        (found,) = example.parse_example(example.encode_example([feature])).values()
        return found.values

    for start in range(0, len(rows), _MASKS_AT_ONCE):
        part = rows[start : start + _MASKS_AT_ONCE]
        masks = cache(partial(_stored_masks, batch, part))
        yield from (partial(value, at, part, masks) for at in range(len(part)))


def _stored_masks(batch: Batch, rows: Rows) -> Sequence[bytes | None]:
    if not batch.images.is_deflated:
        return list(batch.images.blobs.masks_of_catalog(batch.catalog)(rows.tolist()))
    store, offset, length = (batch.catalog[name].take(rows) for name in ("store", "offset", "length"))
    places = {"store": store, "offset": pc.add(offset, length)}  # In a record, the masks follow the image.
    return batch.images.stored(pa.table(places | {"length": batch.catalog["mask_length"].take(rows)}))


def copies_of_train(table: pa.Table, split: str) -> Rows:
    """Returns the split's images that have a near copy in train, and so count in no score."""
    is_copy = pc.and_(table["reason"].is_null(), table["copy_set"].is_valid())
    train, own = (catalog.where(pc.and_(is_copy, pc.equal(table["split"], each))) for each in (TRAIN, split))
    return own[np.isin(table["copy_set"].take(own), table["copy_set"].take(train))]
