"""Compares a model with the newest pushed one: by its task, its classes, and today's eval images."""

import msgspec
import numpy as np
import tensorflow as tf
from absl import logging

from imagerecords import serving
from imagerecords.checks.batch import Batch
from imagerecords.errors import ImageRecordsError
from imagerecords.options.split_names import EVAL
from imagerecords.storage import Location
from imagerecords.training import inference
from imagerecords.training.card import ModelCard
from imagerecords.training.outcome import Evaluation, ModelComparison
from imagerecords.training.scoring import Values, scorer_for
from imagerecords.wording import count, some


def compare_models(
    model: Location, pushed: Location | None, batch: Batch, answers: Location
) -> ModelComparison:
    """Finds every reason to think `model` worse than the pushed one. `answers` is the Evaluator's folder."""
    evaluation = Evaluation.read(answers)
    doubts = [] if evaluation.is_scored else [evaluation.why_unscored]
    if pushed is None:
        return ModelComparison(doubts=doubts)
    served, ours = f"the newest pushed model, {pushed.name},", ModelCard.read(model)
    try:
        theirs = ModelCard.read(pushed)
        if theirs.task != ours.task:
            return ModelComparison(
                doubts=[*doubts, f"It is for {ours.task}, and {served} is for {theirs.task}."]
            )
        # A class whose count is unknown is taken to have been learnt.
        learnt = [name for name, images in theirs.class_counts.items() if images != 0]
        if lost := [name for name in learnt if not ours.class_counts.get(name)]:
            doubts.append(
                f"It had no training image of {count(len(lost), 'class', 'classes')} that {served} "
                f"{'was trained on' if theirs.class_counts[lost[0]] else 'lists'}: {some(lost)}. "
                "Check that the data is complete."
            )
        scores = (
            _compare_scores(pushed, served, batch, answers) if evaluation.is_scored else ModelComparison()
        )
    except (ImageRecordsError, msgspec.DecodeError, tf.errors.OpError, KeyError, TypeError):
        logging.exception("Cannot compare with %s.", pushed)
        scores = ModelComparison(
            doubts=[f"It was not compared with {served} which cannot be loaded or called."]
        )
    return ModelComparison(scores.summary, doubts + scores.doubts)


def _compare_scores(pushed: Location, served: str, batch: Batch, answers: Location) -> ModelComparison:
    """Compares the answers that the Evaluator kept with those of the pushed model."""
    facts, scorer = serving.read_facts(pushed), scorer_for(batch.info.task)
    if not facts.takes_records_of(batch.info):
        return ModelComparison(
            doubts=[f"It was not compared with {served} which takes other values or bands."]
        )
    rows, scores = inference.read_answers(answers, EVAL, batch.catalog)
    model, kept = inference.LoadedModel(pushed), inference.KeptVectors.read(answers)
    theirs = kept.proven_scores(model, batch, rows) if kept else None
    if theirs is None:
        theirs = np.concatenate([model.on_files(files) for files in inference.in_batches(batch.files(rows))])
    labels = scorer.labels(batch.catalog, rows, scores.shape[1])
    theirs = _by_name(theirs, facts.class_names, batch.info.class_names, scores.shape[1])
    new, old = (scorer.metrics(labels, each)[scorer.headline] for each in (scores, theirs))
    figures = (
        f"{old:.1%} averaged over the classes, against {new:.1%}"
        if facts.class_names
        else f"a mean error of {old:.4g}, against {new:.4g}"
    )
    is_worse = scorer.is_clearly_worse(labels, scores, theirs)
    doubts = ["It is clearly worse than the newest pushed model."] if is_worse else []
    return ModelComparison(f"On the same images, {served} has {figures}.", doubts)


def _by_name(scores: Values, their_classes: list[str], classes: list[str], columns: int) -> Values:
    """Puts another model's scores in the order of our classes. A class that it lacks scores nothing."""
    if not classes:
        return scores
    known = {name: place for place, name in enumerate(their_classes)}
    padded = np.column_stack([scores, np.zeros(len(scores))])
    return padded[:, [known.get(name, -1) for name in classes] + [-1] * (columns - len(classes))]
