"""TFX's Pusher, made to compare a blessed model with the served one, and to push it as the newest."""

import json
import os
import time
import uuid
from dataclasses import replace
from typing import Any

import tensorflow as tf
from absl import logging
from tfx import components
from tfx.components.pusher import executor
from tfx.dsl.components.base.base_component import BaseComponent
from tfx.dsl.components.base.executor_spec import ExecutorClassSpec
from tfx.proto import pusher_pb2
from tfx.types import BaseChannel
from tfx.types.experimental.simple_artifacts import File
from tfx.types.standard_artifacts import Examples, ModelEvaluation
from tfx.types.standard_component_specs import PUSH_DESTINATION_KEY, PusherSpec
from tfx.utils import io_utils, proto_utils

from imagerecords.checks.batch import Batch
from imagerecords.dataset.catalog import Rows
from imagerecords.errors import DataError, ImageRecordsError
from imagerecords.options.split_names import EVAL
from imagerecords.serving import SAVED_MODEL, newest_version, read_facts
from imagerecords.storage import Location
from imagerecords.storage.folders import copy_file, files_in
from imagerecords.tfx.base import Artifacts, Spec, channels, folders, source_name
from imagerecords.training.card import ModelCard
from imagerecords.training.inference import KeptVectors, LoadedModel, read_answers
from imagerecords.training.model_report import Headline, render
from imagerecords.training.outcome import REPORT_FILE, Evaluation, ModelComparison, TrainingOutcome
from imagerecords.training.scored import Scored
from imagerecords.training.settings import TrainOptions
from imagerecords.wording import count, some

# These hold TensorFlow's hash of a SavedModel's graph, and the checksums of its weights.
_IDENTITY_FILES = ("fingerprint.pb", "variables/variables.index")


class ComparingPusherSpec(Spec, PusherSpec):  # type: ignore[misc]
    INPUTS = PusherSpec.INPUTS | channels(examples=Examples, evaluation=ModelEvaluation)
    OUTPUTS = PusherSpec.OUTPUTS | channels(decision=File)


class PusherExecutor(executor.Executor):  # type: ignore[misc]
    def Do(self, input_dict: Artifacts, output_dict: Artifacts, exec_properties: dict[str, Any]) -> None:
        (pushed,), artifacts = output_dict["pushed_model"], folders(input_dict, output_dict)
        config = json.loads(exec_properties["custom_config"])
        model = Location.of(self.GetModelPath(input_dict))
        push_to = pusher_pb2.PushDestination()
        proto_utils.json_to_proto(exec_properties.get(PUSH_DESTINATION_KEY) or "{}", push_to)
        folder = Location.of(uri) if (uri := push_to.filesystem.base_directory) else None
        evaluation, comparison = Evaluation.read(artifacts["evaluation"]), ModelComparison()
        served = newest_version(folder) if folder else None
        batch = Batch.of_dataset(artifacts["examples"])
        is_served = served and _is_copy(served, model)
        if (evaluation.is_scored or not evaluation.objections) and not is_served:
            comparison = compare_models(model, served, batch, artifacts["evaluation"])
        destination = None
        if not evaluation.objections and (config["allow_worse"] or not comparison.doubts):
            io_utils.copy_dir(model.uri, pushed.uri)
            card = replace(ModelCard.read(model), scores=evaluation.metrics, comparison=comparison)
            card.write(artifacts["pushed_model"])
            version = push(artifacts["pushed_model"], folder) if folder else None
            destination = version.uri if version else pushed.uri
            self._MarkPushed(pushed, destination, version.name if version else None)
        else:
            self._MarkNotPushed(pushed)
        comparison.write(artifacts["pushed_model"])  # This follows the copy, which replaces the folder.
        outcome = TrainingOutcome.of({key: each.uri for key, each in artifacts.items()}, destination)
        scored = [read_answers(artifacts["evaluation"], split, batch, model) for split in evaluation.metrics]
        headline = Headline.of_outcome(outcome)
        page = render(batch, scored, evaluation, headline, comparison, source_name(input_dict))
        (artifacts["decision"] / REPORT_FILE).write_bytes(page)
        print(outcome.describe())  # A cluster has only the task's log to tell it in.
        if config["require_blessing"]:
            outcome.require_pushed()


class Pusher(components.Pusher):  # type: ignore[misc]
    """Pushes a blessed model to `folder`, unless it is worse than the newest one there.

    TFX's cache cannot see that the folder was emptied, or got another model since. `defeat_cache` is
    for the runners that cannot switch it off for one step.

    Inputs:
        model: The output of a Trainer.
        model_blessing, evaluation: The outputs of our Evaluator.
        examples: Those that the Evaluator scored, on which the two models are compared.

    Outputs:
        pushed_model: A copy of the model if it was pushed, which without a `folder` is the only one.
        decision: model.html, with the comparison and whether the model was pushed. It shows images, and so
            lies apart from the model.
    """

    SPEC_CLASS = ComparingPusherSpec
    EXECUTOR_SPEC = ExecutorClassSpec(PusherExecutor)

    def __init__(
        self, folder: Location | None, settings: TrainOptions, *, defeat_cache: bool, **inputs: BaseChannel
    ) -> None:
        config: dict[str, object] = {
            "allow_worse": settings.allow_worse,
            "require_blessing": settings.require_blessing,
        }
        config |= {"never_cached": uuid.uuid4().hex} if defeat_cache else {}
        spec = ComparingPusherSpec(
            push_destination=folder and pusher_pb2.PushDestination(filesystem={"base_directory": folder.uri}),
            custom_config=json.dumps(config),
            **inputs,
        )
        BaseComponent.__init__(self, spec=spec)  # TFX's own constructor would make a spec without our inputs.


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
            comparison = new.compare(_score_pushed(pushed, batch, new.rows, answers), served)
            return replace(comparison, doubts=doubts + comparison.doubts)
    except (ImageRecordsError, tf.errors.OpError, KeyError, TypeError):
        logging.exception("Cannot compare with %s.", pushed)
        doubts.append(f"It was not compared with {served} which cannot be loaded or called.")
    return ModelComparison(doubts=doubts)


def _score_pushed(pushed: Location, batch: Batch, rows: Rows, evaluation: Location) -> Scored:
    model, kept = LoadedModel(pushed), KeptVectors.read(evaluation)
    scores = kept.proven_scores(model, batch, rows) if kept else None
    answers = model.on_stream(batch.files(rows)) if scores is None else scores
    return Scored.of_answers(batch, EVAL, rows, answers, pushed)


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
