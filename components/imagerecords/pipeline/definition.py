"""The ready-made pipeline: Examples, statistics and validation, then if asked a gate and training."""

import os
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from tfx.components import ExampleValidator
from tfx.dsl.components.base.base_node import BaseNode
from tfx.orchestration.data_types import RuntimeParameter
from tfx.orchestration.metadata import sqlite_metadata_connection_config
from tfx.orchestration.pipeline import Pipeline
from tfx.proto import example_gen_pb2, range_config_pb2

from imagerecords.errors import UsageError
from imagerecords.options import Options
from imagerecords.options.embedding import EmbeddingOptions
from imagerecords.pipeline.settings import Settings, SpanOptions, gather_settings, parse_settings
from imagerecords.pipeline.workspace import prepare_workspace
from imagerecords.storage import Location
from imagerecords.tfx.base import step_flags
from imagerecords.tfx.baseline_comparison import BaselineComparison
from imagerecords.tfx.baseline_schema import BaselineSchema, baseline_digest
from imagerecords.tfx.embedding_gen import EmbeddingGen
from imagerecords.tfx.example_gen.component import ImageExampleGen
from imagerecords.tfx.gate import ValidationGate
from imagerecords.tfx.schema_gen import SchemaGen
from imagerecords.tfx.statistics_gen import StatisticsGen


def create_pipeline(
    images: str | os.PathLike[str] | None = None,
    *,
    config: str | os.PathLike[str] | None = None,
    input_config: example_gen_pb2.Input | None = None,
    output_config: example_gen_pb2.Output | None = None,
    range_config: range_config_pb2.RangeConfig | None = None,
    **keywords: Any,
) -> Pipeline:
    """Builds the pipeline that `imagerecords run` runs, with SQLite metadata below its root.

    Args:
        images: The folder of images. Without one, here or in `config`, the sample digits.
        config: A YAML file with any of the keywords. Those given here win, unless None.
        input_config: As in stock ExampleGen; the same holds for `output_config` and `range_config`.
        **keywords: The flags of `imagerecords run`, with `_` for `-`, except `save_baseline`.

    Raises:
        UsageError: An argument is unknown, has a bad value, or names a path that cannot be used.
    """
    settings, options = parse_settings(gather_settings(config, {"images": images, **keywords}))
    if settings.validation.save_baseline:
        raise UsageError("Only `imagerecords run` saves a baseline. Leave save_baseline out here.")
    workspace = prepare_workspace(settings, options)
    settings = replace(settings, training=replace(settings.training, push_to=workspace.serving))
    return Pipeline(
        pipeline_name=settings.pipeline_name,
        pipeline_root=str(workspace.root),
        components=pipeline_steps(
            workspace.images,
            settings,
            options,
            is_local=True,
            beam_args=step_flags(options.run.beam_arg),
            input_config=input_config,
            output_config=output_config,
            range_config=range_config,
        ),
        enable_cache=settings.cache,
        metadata_connection_config=sqlite_metadata_connection_config(str(workspace.metadata)),
    )


def pipeline_steps(
    images: str | Path | RuntimeParameter,
    settings: Settings,
    options: Options,
    *,
    is_local: bool,
    beam_args: Sequence[str] = (),
    input_config: example_gen_pb2.Input | None = None,
    output_config: example_gen_pb2.Output | None = None,
    range_config: range_config_pb2.RangeConfig | None = None,
) -> list[BaseNode]:
    """Returns the steps that every runner runs. `beam_args` are for those after ImageExampleGen.

    For a cluster, no data is read, and equal arguments give equal steps.
    """
    baseline = Location.of(settings.validation.baseline) if settings.validation.baseline else None
    # Embedding has a step of its own. The conversion does it too only where its findings shape the dataset.
    converting = options if options.splits.acts_on_vectors else replace(options, embedding=EmbeddingOptions())
    example_gen = ImageExampleGen(
        images,
        ready_file=settings.spans.ready_file,
        baseline=baseline.uri if baseline else None,
        input_config=_input_config(settings.spans, input_config),
        output_config=output_config,
        range_config=range_config,
        span=settings.spans.span,
        last_spans=settings.spans.last_spans if settings.spans.last_spans > 1 else None,
        # `to_mapping` leaves out "none", which is not the component's default.
        **converting.to_mapping() | {"compression": options.records.compression},
    )
    examples = example_gen.outputs["examples"]
    statistics_gen = StatisticsGen(examples).with_beam_pipeline_args(list(beam_args))
    statistics = statistics_gen.outputs["statistics"]
    digest = baseline_digest(baseline) if baseline and is_local else None
    schema_gen = BaselineSchema(examples, baseline, digest) if baseline else SchemaGen(statistics=statistics)
    schema = schema_gen.outputs["schema"]
    validator = ExampleValidator(statistics=statistics, schema=schema)
    steps = [example_gen, statistics_gen, schema_gen, validator]
    last_check, embeddings, comparison = validator, None, None
    if options.embedding.embed:
        backbone, run = options.embedding.backbone, options.run
        steps.append(
            EmbeddingGen(examples, backbone=backbone, cache_dir=run.cache_dir, beam_arg=run.beam_arg)
        )
        embeddings = steps[-1].outputs["embeddings"]
    if baseline:
        steps.append(BaselineComparison(examples, embeddings, settings.validation, digest))
        comparison = steps[-1].outputs["comparison"]
    if baseline or settings.findings.fail_on:
        last_check = ValidationGate(
            examples=examples,
            anomalies=validator.outputs["anomalies"],
            embeddings=embeddings,
            comparison=comparison,
            validation=settings.validation,
            findings=settings.findings,
            digest=digest,
        )
        steps.append(last_check)
    if not settings.training.train:
        return steps
    from imagerecords.tfx.trainer import training_components  # Evaluator is slow to import.

    trainer, *rest = training_components(
        examples=examples,
        schema=schema,
        settings=settings.training,
        options=options,
        is_local=is_local,
        beam_args=beam_args,
    )
    trainer.add_upstream_node(last_check)
    return [*steps, trainer, *rest]


def _input_config(spans: SpanOptions, given: example_gen_pb2.Input | None) -> example_gen_pb2.Input | None:
    if not spans.input_pattern:
        return given
    if given:
        raise UsageError("input_pattern is short for input_config. Give one of them.")
    return example_gen_pb2.Input(splits=[{"name": "single_split", "pattern": spans.input_pattern}])
