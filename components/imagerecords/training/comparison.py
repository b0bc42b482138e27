"""Compares a model with the newest pushed one: by its task, its classes, and today's eval images."""

from dataclasses import replace
from itertools import chain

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
from imagerecords.training.scored import Scored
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
            _compare_scores(model, pushed, served, batch, answers)
            if evaluation.is_scored
            else ModelComparison()
        )
    except (ImageRecordsError, tf.errors.OpError, KeyError, TypeError):
        logging.exception("Cannot compare with %s.", pushed)
        scores = ModelComparison(
            doubts=[f"It was not compared with {served} which cannot be loaded or called."]
        )
    return replace(scores, doubts=doubts + scores.doubts)


def _compare_scores(
    model: Location, pushed: Location, served: str, batch: Batch, answers: Location
) -> ModelComparison:
    """Compares the answers that the Evaluator kept with those of the pushed model."""
    facts = serving.read_facts(pushed)
    if not facts.takes_records_of(batch.info):
        return ModelComparison(
            doubts=[f"It was not compared with {served} which takes other values or bands."]
        )
    ours = inference.read_answers(answers, EVAL, batch, model)
    old, kept = inference.LoadedModel(pushed), inference.KeptVectors.read(answers)
    scores = kept.proven_scores(old, batch, ours.rows) if kept else None
    asked = chain.from_iterable(map(old.on_files, inference.in_batches(batch.files(ours.rows))))
    theirs = Scored.of_answers(batch, EVAL, ours.rows, asked if scores is None else scores, pushed)
    return ours.compare(theirs, served)
