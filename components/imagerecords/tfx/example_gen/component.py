"""The TFX component."""

import os
from dataclasses import replace
from typing import Any, ClassVar

from tfx.components.example_gen.component import FileBasedExampleGen
from tfx.dsl.components.base.base_beam_component import BaseBeamComponent
from tfx.dsl.components.base.executor_spec import BeamExecutorSpec
from tfx.orchestration.data_types import RuntimeParameter
from tfx.proto import example_gen_pb2, range_config_pb2
from tfx.types.component_spec import ExecutionParameter
from tfx.types.standard_artifacts import Examples

from imagerecords.tfx.base import Spec, channels, strings
from imagerecords.tfx.example_gen.arguments import Arguments
from imagerecords.tfx.example_gen.driver import ExampleGenDriver
from imagerecords.tfx.example_gen.executor import ExampleGenExecutor
from imagerecords.tfx.example_gen.options import component_options, encode_options


class ImageExampleGenSpec(Spec):
    PARAMETERS: ClassVar[dict[str, Any]] = {
        **strings("input_base", "options"),
        # TFX's drivers set "span" itself.
        **strings("ready_file", "baseline", "asked_span", "last_spans", optional=True),
        "input_config": ExecutionParameter(type=example_gen_pb2.Input, optional=True),
        "output_config": ExecutionParameter(type=example_gen_pb2.Output, optional=True),
        "range_config": ExecutionParameter(type=range_config_pb2.RangeConfig, optional=True),
        "workers": ExecutionParameter(type=int, optional=True),
    }
    INPUTS = channels()
    OUTPUTS = channels(examples=Examples)


class ImageExampleGen(FileBasedExampleGen):  # type: ignore[misc]
    """Turns a folder of labelled images into `tf.train.Example` records.

        ImageExampleGen(input_base="photos", size=(224, 224)).outputs["examples"]

    It differs from `imagerecords.convert` in three ways. Shards are gzip unless
    `compression="none"`, `train` is divided when the folder has no `eval`, and an empty split is
    an error.

    Args:
        input_base: The folder or archive of images, or the folder where `input_config` starts.
        input_config: One pattern, or one per split, with `{SPAN}`, `{VERSION}` or `{YYYY}{MM}{DD}`.
        output_config: The splits to assign and their hash buckets; another way to give `split`.
        range_config: The spans to take, if not the newest alone. Several become one dataset.
        span: The span to take, or to end at. An empty string means the newest.
        last_spans: How many spans to take. With `span`, it is another way to give `range_config`.
        ready_file: Passes over a span until its folder holds a file of this name.
        baseline: A folder from `imagerecords run --save-baseline`, which pins the task and class ids.
        **options: Any option of `imagerecords.convert`, under the same name.

    Outputs:
        examples: An `Examples` artifact, which is also a dataset for `imagerecords.load`.

    Raises:
        UsageError: An option is unknown or has a bad value. Raised here, before anything runs.
    """

    SPEC_CLASS = ImageExampleGenSpec
    EXECUTOR_SPEC = BeamExecutorSpec(ExampleGenExecutor)
    DRIVER_CLASS = ExampleGenDriver

    def __init__(
        self,
        input_base: str | os.PathLike[str] | RuntimeParameter,
        *,
        input_config: example_gen_pb2.Input | RuntimeParameter | None = None,
        output_config: example_gen_pb2.Output | RuntimeParameter | None = None,
        range_config: range_config_pb2.RangeConfig | RuntimeParameter | None = None,
        span: int | str | RuntimeParameter | None = None,
        last_spans: int | RuntimeParameter | None = None,
        ready_file: str | RuntimeParameter | None = None,
        baseline: str | os.PathLike[str] | RuntimeParameter | None = None,
        **options: Any,
    ) -> None:
        parsed = component_options(options)
        spec = ImageExampleGenSpec(
            input_base=_plain(input_base),
            input_config=input_config,
            output_config=output_config,
            range_config=range_config,
            asked_span=_plain(span),
            last_spans=_plain(last_spans),
            ready_file=ready_file,
            baseline=_plain(baseline),
            options=encode_options(replace(parsed, run=replace(parsed.run, workers=None))),
            workers=parsed.run.workers,
        )
        # Whatever is wrong already is refused now, without the runtime parameters and what depends on them.
        known = {key: value for key, value in spec.exec_properties.items() if isinstance(value, str | None)}
        arguments = Arguments(known)
        if "input_config" in known:
            arguments.check_range()
        # FileBasedExampleGen's own constructor would build the stock spec.
        BaseBeamComponent.__init__(self, spec=spec)


def _plain(value: Any) -> str | RuntimeParameter | None:
    if value is None or isinstance(value, RuntimeParameter):
        return value
    return os.fspath(value) if isinstance(value, os.PathLike) else str(value)
