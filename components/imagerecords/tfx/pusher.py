"""The Pusher: it compares a blessed model with the served one, and pushes it as the newest."""

import json
import os
import time
import uuid
from dataclasses import replace

import tensorflow as tf
from absl import logging
from tfx.dsl.component.experimental.annotations import InputArtifact, OutputArtifact, Parameter
from tfx.dsl.component.experimental.decorators import component
from tfx.types.experimental.simple_artifacts import File
from tfx.types.standard_artifacts import Examples, Model, ModelBlessing, ModelEvaluation, PushedModel
from tfx.types.system_executions import Deploy
from tfx.utils import io_utils, path_utils

from imagerecords.checks.batch import Batch
from imagerecords.errors import DataError, ImageRecordsError
from imagerecords.options.declaration import build
from imagerecords.options.split_names import EVAL
from imagerecords.serving import SAVED_MODEL, newest_version, read_facts
from imagerecords.storage import Location
from imagerecords.storage.folders import copy_file, files_in
from imagerecords.tfx.base import output_folder, source_name
from imagerecords.training.card import ModelCard
from imagerecords.training.inference import KeptVectors, LoadedModel, read_answers
from imagerecords.training.model_report import Headline, render
from imagerecords.training.outcome import REPORT_FILE, Evaluation, ModelComparison, TrainingOutcome
from imagerecords.training.scored import Scored
from imagerecords.training.settings import TrainOptions
from imagerecords.wording import count, some

# These hold TensorFlow's hash of a SavedModel's graph, and the checksums of its weights.
_IDENTITY_FILES = ("fingerprint.pb", "variables/variables.index")


@component(component_annotation=Deploy)  # type: ignore[untyped-decorator]
def Pusher(
    model: InputArtifact[Model],
    model_blessing: InputArtifact[ModelBlessing],
    evaluation: InputArtifact[ModelEvaluation],
    examples: InputArtifact[Examples],
    pushed_model: OutputArtifact[PushedModel],
    decision: OutputArtifact[File],
    settings: Parameter[str],
    never_cached: Parameter[str] = None,
) -> None:
    """Pushes a model that our Evaluator has blessed, unless it is worse on `examples` than the served one.

    Args:
        pushed_model: Gets a copy of a pushed model, which without `push_to` is the only one. Its properties
            are those that TFX's Pusher sets.
        decision: Gets model.html, with the comparison. It shows images, and so lies apart from the model.
        settings: `push_to`, `allow_worse` and `require_blessing`, in JSON.
        never_cached: A new text for each run, where a runner cannot switch the cache off for one step. The
            cache cannot see that the folder was emptied, or got another model since.
    """
    asked = build(TrainOptions, json.loads(settings))
    trained, answers = Location.of(path_utils.serving_model_path(model.uri)), Location.of(evaluation.uri)
    batch, result, comparison = Batch.of_dataset(examples.uri), Evaluation.read(answers), ModelComparison()
    folder = Location.of(asked.push_to) if asked.push_to else None
    served = newest_version(folder) if folder else None
    if (result.is_scored or not result.objections) and not (served and _is_copy(served, trained)):
        comparison = compare_models(trained, served, batch, answers)
    copy, destination = output_folder(pushed_model), None
    if not result.objections and (asked.allow_worse or not comparison.doubts):
        io_utils.copy_dir(trained.uri, pushed_model.uri)
        replace(ModelCard.read(trained), scores=result.metrics, comparison=comparison).write(copy)
        destination = pushed_model.uri
        if folder:
            version = push(copy, folder)
            destination = version.uri
            pushed_model.set_string_custom_property("pushed_version", version.name)
        pushed_model.set_string_custom_property("pushed_destination", destination)
    pushed_model.set_int_custom_property("pushed", int(destination is not None))
    comparison.write(copy)  # This follows `copy_dir`, which replaces the folder.
    outcome = TrainingOutcome.of({"evaluation": answers.uri, "pushed_model": copy.uri}, destination)
    scored = [read_answers(answers, split, batch, trained) for split in result.metrics]
    page = render(batch, scored, result, Headline.of_outcome(outcome), comparison, source_name(examples))
    (output_folder(decision) / REPORT_FILE).write_bytes(page)
    print(outcome.describe())  # A cluster has only the task's log to tell it in.
    if asked.require_blessing:
        outcome.require_pushed()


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
            doubts.append(f"It is for {ours.task}, and {served} is for {theirs.task}.")
            return ModelComparison(doubts=doubts)
        # A class whose count is unknown is taken to have been learnt.
        learnt = [name for name, images in theirs.class_counts.items() if images != 0]
        if lost := [name for name in learnt if not ours.class_counts.get(name)]:
            doubts.append(
                f"It had no training image of {count(len(lost), 'class', 'classes')} that {served} "
                f"{'was trained on' if theirs.class_counts[lost[0]] else 'lists'}: {some(lost)}. "
                "Check that the data is complete."
            )
        if evaluation.is_scored and not read_facts(pushed).takes_records_of(batch.info):
            doubts.append(f"It was not compared with {served} which takes other values or bands.")
        elif evaluation.is_scored:
            new = read_answers(answers, EVAL, batch, model)
            old, kept = LoadedModel(pushed), KeptVectors.read(answers)
            scores = kept.proven_scores(old, batch, new.rows) if kept else None
            said = old.on_stream(batch.files(new.rows)) if scores is None else scores
            comparison = new.compare(Scored.of_answers(batch, EVAL, new.rows, said, pushed), served)
            return replace(comparison, doubts=doubts + comparison.doubts)
    except (ImageRecordsError, tf.errors.OpError, KeyError, TypeError):
        logging.exception("Cannot compare with %s.", pushed)
        doubts.append(f"It was not compared with {served} which cannot be loaded or called.")
    return ModelComparison(doubts=doubts)


def push(model: Location, folder: Location) -> Location:
    """Returns the newest version in `folder`, having copied `model` there unless it is that already."""
    versions = {int(child.name): child for child in folder.children() if child.name.isdecimal()}
    newest = max(versions, default=-1)
    if versions and _is_copy(versions[newest], model):
        return versions[newest]
    version = folder / str(max(int(time.time()), newest + 1))
    if folder.is_remote:
        _copy(model, version)
        return version
    try:
        _copy_and_rename(model, version)
    except PermissionError:
        raise DataError(
            f"Cannot write to {folder}. Make it writable for user {os.getuid()}, or give another --push-to."
        ) from None
    return version


def _copy_and_rename(model: Location, version: Location) -> None:
    """Makes the version appear whole, since TensorFlow Serving tries any numbered folder at once."""
    unfinished = version.parent / f".unfinished-{uuid.uuid4().hex}"
    try:
        _copy(model, unfinished)
        try:
            os.rename(unfinished.path, version.path)
        except OSError:
            if version.exists():
                raise DataError(f"Another run has just pushed {version}. Run this step again.") from None
            _copy(model, version)  # A mounted bucket may be unable to rename a folder.
    finally:
        unfinished.remove()


def _copy(model: Location, version: Location) -> None:
    # No server can load a version before its graph is there, so that comes last.
    for name in sorted(files_in(model), key=lambda name: name == SAVED_MODEL):
        copy_file(model / name, version / name)


def _is_copy(version: Location, model: Location) -> bool:
    return (version / SAVED_MODEL).exists() and all(
        (version / name).exists()
        and (model / name).exists()
        and (version / name).read_bytes() == (model / name).read_bytes()
        for name in _IDENTITY_FILES
    )
