"""The ready-made pipeline: Examples, statistics and validation, then if asked a gate and training."""

import json
import os
from dataclasses import replace
from typing import Any

from tfx.components import ExampleValidator
from tfx.dsl.components.base.base_node import BaseNode
from tfx.orchestration.data_types import RuntimeParameter
from tfx.orchestration.metadata import sqlite_metadata_connection_config
from tfx.orchestration.pipeline import Pipeline
from tfx.proto import example_gen_pb2, range_config_pb2

from imagerecords.errors import UsageError
from imagerecords.options import EmbeddingOptions, Options
from imagerecords.options.declaration import to_mapping
from imagerecords.pipeline.settings import Settings, gather_settings, parse_settings
from imagerecords.pipeline.workspace import prepare_workspace
from imagerecords.runners.beam.flags import Flags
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
    if settings.policy.save_baseline:
        raise UsageError("Only `imagerecords run` saves a baseline. Leave save_baseline out here.")
    settings = prepare_workspace(settings, options)
    configs = {"input_config": input_config, "output_config": output_config, "range_config": range_config}
    metadata = os.path.join(settings.root, "metadata.sqlite")
    return Pipeline(
        pipeline_name=settings.pipeline_name,
        pipeline_root=settings.root,
        components=pipeline_steps(settings.images, settings, options, is_local=True, **configs),
        enable_cache=settings.cache,
        metadata_connection_config=sqlite_metadata_connection_config(metadata),
    )


def pipeline_steps(
    images: str | RuntimeParameter, settings: Settings, options: Options, *, is_local: bool, **configs: Any
) -> list[BaseNode]:
    """Returns the steps that every runner runs. `configs` are stock ExampleGen's three protos.

    For a cluster, no data is read, and equal arguments give equal steps.
    """
    if settings.input_pattern:
        if configs.get("input_config"):
            raise UsageError("input_pattern is short for input_config. Give one of them.")
        split = {"name": "single_split", "pattern": settings.input_pattern}
        configs["input_config"] = example_gen_pb2.Input(splits=[split])
    baseline = Location.of(settings.policy.baseline).uri if settings.policy.baseline else None
    # Embedding has a step of its own. The conversion does it too only where its findings shape the dataset.
    converting = options if options.splits.acts_on_vectors else replace(options, embedding=EmbeddingOptions())
    example_gen = ImageExampleGen(
        images,
        ready_file=settings.ready_file,
        baseline=baseline,
        span=settings.span,
        last_spans=settings.last_spans if settings.last_spans > 1 else None,
        **configs,
        # `to_mapping` leaves out "none", which is not the component's default.
        **converting.to_mapping() | {"compression": options.records.compression},
    )
    examples, run = example_gen.outputs["examples"], options.run
    # The later steps open their artifacts with TensorFlow, so a cluster's remote workers need them on gs://.
    can_follow = is_local or Flags(run.beam_arg).is_local or settings.root.startswith("gs://")
    beam_args = step_flags(run.beam_arg if can_follow else ())
    statistics_gen = StatisticsGen(examples).with_beam_pipeline_args(list(beam_args))
    statistics = statistics_gen.outputs["statistics"]
    digest = baseline_digest(Location.of(baseline)) if baseline and is_local else None
    if baseline:
        schema_gen = BaselineSchema(examples=examples, folder=baseline, digest=digest)
    else:
        schema_gen = SchemaGen(statistics=statistics)
    schema = schema_gen.outputs["schema"]
    last_check = validator = ExampleValidator(statistics=statistics, schema=schema)
    steps = [example_gen, statistics_gen, schema_gen, validator]
    # Each of the next steps takes the outputs of those before it.
    policy = json.dumps(to_mapping(replace(settings.policy, baseline=baseline)), sort_keys=True)
    inputs = {"examples": examples, "settings": policy, "digest": digest}
    if options.embedding.embed:
        backbone = options.embedding.backbone
        steps.append(
            EmbeddingGen(examples, backbone=backbone, cache_dir=run.cache_dir, beam_arg=run.beam_arg)
        )
        inputs |= steps[-1].outputs
    if baseline:
        steps.append(BaselineComparison(**inputs))
        inputs |= steps[-1].outputs
    if baseline or settings.policy.fail_on:
        last_check = ValidationGate(**inputs, anomalies=validator.outputs["anomalies"])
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
