"""The Evaluator: it runs the model on Beam, has TFMA score the answers, and blesses it."""

import json
from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any

import apache_beam as beam
import numpy as np
import tensorflow_model_analysis as tfma
from tfx.components.evaluator import constants
from tfx.dsl.components.base.base_beam_component import BaseBeamComponent
from tfx.dsl.components.base.executor_spec import BeamExecutorSpec
from tfx.types import Artifact
from tfx.types.standard_artifacts import Examples, Model, ModelBlessing, ModelEvaluation
from tfx.utils import path_utils
from tfx_bsl.public import tfxio

from imagerecords.checks.batch import Batch
from imagerecords.dataset import catalog
from imagerecords.dataset.features import META_PREFIX
from imagerecords.dataset.manifest import DatasetInfo
from imagerecords.dataset.opening import Dataset
from imagerecords.embedding.weights import Weights
from imagerecords.errors import DataError, UsageError
from imagerecords.options.declaration import build
from imagerecords.options.split_names import EVAL, TEST
from imagerecords.serving import SAVED_MODEL
from imagerecords.storage import Location
from imagerecords.tfx.base import (
    Artifacts,
    ShippingExecutor,
    Spec,
    channels,
    output_folder,
    source_name,
    strings,
)
from imagerecords.tfx.evaluator_metrics import eval_config
from imagerecords.training import inference, model_report
from imagerecords.training.outcome import REPORT_FILE, Evaluation, ModelComparison, Slices
from imagerecords.training.scored import can_score, copies_of_train, scorer_for
from imagerecords.training.settings import TrainOptions


class EvaluatorSpec(Spec):
    PARAMETERS = strings("settings") | strings("backbone", "cache_dir", optional=True)
    INPUTS = channels(examples=Examples, model=Model)
    OUTPUTS = channels(evaluation=ModelEvaluation, blessing=ModelBlessing)


class EvaluatorExecutor(ShippingExecutor):
    def Do(self, input_dict: Artifacts, output_dict: Artifacts, exec_properties: dict[str, Any]) -> None:
        settings = build(TrainOptions, json.loads(exec_properties["settings"]))
        (examples,), (trained,) = input_dict["examples"], input_dict["model"]
        model = Location.of(path_utils.serving_model_path(trained.uri))
        batch, folder = Batch.of_dataset(examples.uri), output_folder(*output_dict["evaluation"])
        if can_score(model, batch.info.task):
            if (backbone := exec_properties.get("backbone")) and inference.load_model(model).takes_vectors:
                _keep_vectors(model, batch, Weights.of(backbone), exec_properties.get("cache_dir"), folder)
            evaluation = self._evaluate(model, batch, settings, folder, source_name(examples))
        else:
            is_saved = (model / SAVED_MODEL).exists()
            missing = [] if is_saved else ["Its run_fn left no SavedModel in fn_args.serving_model_dir."]
            evaluation = Evaluation(task=batch.info.task, metrics={}, objections=missing)
        evaluation.write(folder)
        _bless(output_dict["blessing"][0], trained, evaluation.is_scored and not evaluation.objections)

    def _evaluate(
        self, model: Location, batch: Batch, settings: TrainOptions, folder: Location, source: str
    ) -> Evaluation:
        dataset, scorer = batch.info, scorer_for(batch.info.task)
        splits = [name for name in (EVAL, TEST) if name in dataset.splits and dataset.splits[name].labelled]
        if EVAL not in splits:
            raise DataError("There is no labelled eval split to score the model on. Give --split an eval.")
        columns = _columns_by_key(dataset, settings.slice_by)
        copies = {
            split: set(catalog.cells(batch.catalog, "path", copies_of_train(batch.catalog, split)))
            for split in splits
        }
        splits = [split for split in splits if len(copies[split]) < dataset.splits[split].num_examples]
        analyses = {split: folder if split == EVAL else folder / split for split in splits}
        opened = Dataset.open(batch.images.blobs.dataset)
        with self._make_beam_pipeline() as pipeline:
            for split, analysis in analyses.items():
                kept = inference.answers_folder(folder, split)
                kept.make_folder()
                shards = pipeline | f"Shards[{split}]" >> beam.Create(opened.shards(split))
                predict = partial(
                    inference.predict_shard, model, opened, list(columns), copies[split], folder
                )
                answers = shards | f"Predict[{split}]" >> beam.FlatMap(predict)
                _ = answers | f"Keep[{split}]" >> beam.io.WriteToTFRecord(f"{kept}/part")
                _ = answers | f"Score[{split}]" >> _analyse(
                    eval_config(dataset.task, list(columns)), analysis
                )
        scored = [inference.read_answers(folder, split, batch, model) for split in splits]
        evaluation = Evaluation(
            task=dataset.task,
            metrics={each.split: each.metrics for each in scored},
            objections=list(scorer.objections(scored[0].metrics, settings)) if EVAL in splits else [],
            left_out={split: len(paths) for split, paths in copies.items() if paths},
            slices={split: _slices(analysis, columns) for split, analysis in analyses.items()},
        )
        headline = model_report.Headline.of_evaluation(evaluation)
        page = model_report.render(batch, scored, evaluation, headline, ModelComparison(), source)
        (folder / REPORT_FILE).write_bytes(page)
        return evaluation


class Evaluator(BaseBeamComponent):  # type: ignore[misc]
    """Scores a model on eval and test. TFX's Evaluator must be told the metrics before the task is known.

    Args:
        settings: `min_accuracy`, `max_error` and `slice_by`, in JSON.
        backbone: If it is frozen, the model's head is scored from its vectors, which `cache_dir` keeps.

    Inputs:
        examples: The output of an ImageExampleGen.
        model: The output of a Trainer.

    Outputs:
        evaluation: TFMA's results, with scores.json, model.html and the model's predictions.
        blessing: Whether the model is good enough, as TFX's Evaluator states it.
    """

    SPEC_CLASS = EvaluatorSpec
    EXECUTOR_SPEC = BeamExecutorSpec(EvaluatorExecutor)

    def __init__(self, **given: Any) -> None:
        super().__init__(EvaluatorSpec(**given))


def _keep_vectors(
    model: Location, batch: Batch, weights: Weights, cache_dir: str | None, evaluation: Location
) -> None:
    """Leaves the vectors of eval and test in `evaluation`, if the model's head can be scored from them."""
    table, rows = batch.catalog, catalog.live_rows(batch.catalog)
    rows = rows[np.isin(list(catalog.cells(table, "split", rows)), (EVAL, TEST))]
    if len(rows) and (vectors := inference.embed_rows(batch, rows, weights, cache_dir)) is not None:
        by_path = dict(zip(catalog.cells(table, "path", rows), vectors, strict=True))
        kept = inference.KeptVectors(weights.key, by_path)
        if kept.proven_scores(inference.load_model(model), batch, rows) is not None:
            kept.write(evaluation)


@beam.ptransform_fn  # type: ignore[untyped-decorator]
def _analyse(answers: Any, config: tfma.EvalConfig, output: Location) -> Any:
    decoder = tfxio.TFExampleBeamRecord(
        "inmem", ["imagerecords"], raw_record_column_name=tfma.ARROW_INPUT_COLUMN
    )
    score = tfma.ExtractEvaluateAndWriteResults(eval_config=config, output_path=output.uri)
    return answers | "Batch" >> decoder.BeamSource() | "Score" >> score


def _columns_by_key(dataset: DatasetInfo, columns: Sequence[str]) -> dict[str, str]:
    if missing := [name for name in columns if META_PREFIX + name not in dataset.features]:
        raise UsageError(
            f"The records hold no column {missing[0]!r} to slice by. Convert with --keep-column."
        )
    return {dataset.features[META_PREFIX + name].key: name for name in columns}


def _slices(analysis: Location, columns: Mapping[str, str]) -> Slices:
    found: Slices = {}
    for part in tfma.load_metrics(analysis.uri):
        metrics = {each.key.name: each.value.double_value.value for each in part.metric_keys_and_values}
        for key in part.slice_key.single_slice_keys:
            value = _as_text(getattr(key, key.WhichOneof("kind")))
            found.setdefault(columns[key.column], {})[value] = metrics
    return found


def _as_text(value: bytes | float | int) -> str:
    if isinstance(value, bytes):
        return value.decode(errors="replace")
    return f"{value:.7g}" if isinstance(value, float) else str(value)


def _bless(blessing: Artifact, model: Artifact, is_blessed: bool) -> None:
    """Marks the artifact as TFX's Evaluator does, so that any Pusher can read it."""
    name = constants.BLESSED_FILE_NAME if is_blessed else constants.NOT_BLESSED_FILE_NAME
    (output_folder(blessing) / name).write_bytes(b"")
    blessing.set_int_custom_property(constants.ARTIFACT_PROPERTY_BLESSED_KEY, int(is_blessed))
    blessing.set_string_custom_property(constants.ARTIFACT_PROPERTY_CURRENT_MODEL_URI_KEY, model.uri)
    blessing.set_int_custom_property(constants.ARTIFACT_PROPERTY_CURRENT_MODEL_ID_KEY, model.id)
