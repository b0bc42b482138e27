"""The pipeline's own settings. This module is light, so that `--help` is quick."""

import os
import re
from collections.abc import Mapping
from dataclasses import dataclass, replace
from itertools import product
from pathlib import PurePosixPath
from typing import Any

from imagerecords.checks.policy import Policy
from imagerecords.errors import UsageError
from imagerecords.options import OPTION_NAMES, EmbeddingOptions, Options, values
from imagerecords.options.declaration import build, build_part, declared, option, refuse_unknown
from imagerecords.tfx.example_gen.options import component_options
from imagerecords.training.settings import TrainOptions, check_training


def _pipeline_name(value: Any) -> str:
    # 63 is TFX's limit, and the `tfx` command makes a folder of this name.
    if not re.fullmatch(r"[A-Za-z0-9][A-Za-z0-9_-]{0,62}", name := values.text(value)):
        raise ValueError("give up to 63 letters, digits, '-' and '_', starting with a letter or a digit")
    return name


@dataclass(frozen=True, kw_only=True)
class PipelineOptions:
    """Pipeline"""

    root: str = option(
        "build/pipeline", parse=values.path, metavar="DIR", help="Holds the artifacts, metadata and log."
    )
    pipeline_name: str = option(
        "imagerecords",
        parse=_pipeline_name,
        metavar="NAME",
        help="The pipeline's name in the metadata, and to the `tfx` command.",
    )
    cache: bool = option(
        True, parse=values.boolean, help="Reuses a step whose input has not changed; on by default."
    )


@dataclass(frozen=True, kw_only=True)
class SpanOptions:
    """Spans"""

    input_pattern: str | None = option(
        None,
        parse=values.text,
        metavar="PATTERN",
        help="Takes the newest folder below IMAGES that fits, as in span-{SPAN}/* or {YYYY}-{MM}-{DD}/*.",
    )
    span: int | None = option(None, parse=values.integer(0), metavar="N", help="Takes this span instead.")
    ready_file: str | None = option(
        None, parse=values.text, metavar="NAME", help="Passes over a span until it holds a file of this name."
    )
    last_spans: int = option(
        1, parse=values.integer(1), metavar="N", help="Makes one dataset of this many of the newest spans."
    )


@dataclass(frozen=True, kw_only=True)
class Settings(PipelineOptions, SpanOptions):
    """All of a pipeline's settings: its own, the command's argument, and the other groups."""

    images: str | None = option(None, parse=values.path, metavar="IMAGES", help="The folder of images.")
    policy: Policy = Policy()
    training: TrainOptions = TrainOptions()


SETTING_GROUPS = (PipelineOptions, SpanOptions, Policy, TrainOptions)
SETTING_NAMES = (*declared(Settings), *declared(Policy), *declared(TrainOptions))


def gather_settings(config: str | os.PathLike[str] | None, keywords: Mapping[str, Any]) -> dict[str, Any]:
    """Returns the YAML file's settings, overruled by the keywords that are not None."""
    from imagerecords.options.config import read_config  # YAML would slow `--help`.

    given = {key: value for key, value in keywords.items() if value is not None}
    return given if config is None else read_config(config) | given


def parse_settings(given: Mapping[str, Any]) -> tuple[Settings, Options]:
    """Divides a flat mapping into the pipeline's settings and the conversion's options, both checked."""
    refuse_unknown(given, [*SETTING_NAMES, *OPTION_NAMES])
    policy, training = build_part(Policy, given), build_part(TrainOptions, given)
    own = {key: value for key, value in given.items() if key not in SETTING_NAMES}
    if training.uses_backbone:
        training = replace(training, backbone=build_part(EmbeddingOptions, own | {"embed": True}).backbone)
        if not build(EmbeddingOptions, {"embed": own.get("embed")}).embed:
            own["backbone"] = None  # The conversion would refuse it without --embed.
    options = component_options(own)
    # The Evaluator finds the columns to slice by in the records.
    kept = tuple(dict.fromkeys(options.labels.keep_column + training.slice_by))
    options = replace(options, labels=replace(options.labels, keep_column=kept))
    policy.refuse_unmeasured(options.to_mapping())
    check_training(training, options)
    return replace(build_part(Settings, given), policy=policy, training=training), options


def check_outputs_apart(settings: Settings, options: Options) -> None:
    """Refuses a root or a folder for models that lies among the images. It opens nothing."""
    # A pattern that starts with a name or a number reads only such folders.
    reads_all = (settings.input_pattern or "*").startswith(("*", "?", "["))
    outputs = (("--root", settings.root), ("--push-to", settings.training.push_to))
    for (name, output), images in product(outputs, (settings.images, *options.inputs.add_images)):
        if not (output and images):
            continue
        inner, outer = _resolved(output), _resolved(images)
        if inner == outer or (inner.is_relative_to(outer) and (reads_all or images != settings.images)):
            raise UsageError(
                f"{output} is inside the images' folder, so each run would read the files of the last. "
                f"Give a {name} outside {images}."
            )


def _resolved(path: str) -> PurePosixPath:
    path = path.removeprefix("file://")
    return PurePosixPath(path if "://" in path else os.path.realpath(os.path.expanduser(path)))
