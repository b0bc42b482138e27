"""What ImageExampleGen takes and gives, in TFX's terms."""

from typing import Any, ClassVar

from tfx.proto import example_gen_pb2, range_config_pb2
from tfx.types import standard_artifacts
from tfx.types.component_spec import ChannelParameter, ComponentSpec, ExecutionParameter
from tfx.types.standard_component_specs import (
    EXAMPLES_KEY,
    INPUT_BASE_KEY,
    INPUT_CONFIG_KEY,
    OUTPUT_CONFIG_KEY,
    RANGE_CONFIG_KEY,
)

OPTIONS_KEY = "options"
READY_FILE_KEY = "ready_file"
BASELINE_KEY = "baseline"
WORKERS_KEY = "workers"
# The driver sets this to the dataset.json of an earlier span, whose class ids this span keeps.
EARLIER_CLASSES_KEY = "earlier_classes"


class ImageExampleGenSpec(ComponentSpec):  # type: ignore[misc]
    PARAMETERS: ClassVar[dict[str, Any]] = {
        INPUT_BASE_KEY: ExecutionParameter(type=str),
        INPUT_CONFIG_KEY: ExecutionParameter(type=example_gen_pb2.Input, optional=True),
        OUTPUT_CONFIG_KEY: ExecutionParameter(type=example_gen_pb2.Output, optional=True),
        RANGE_CONFIG_KEY: ExecutionParameter(type=range_config_pb2.RangeConfig, optional=True),
        READY_FILE_KEY: ExecutionParameter(type=str, optional=True),
        BASELINE_KEY: ExecutionParameter(type=str, optional=True),
        # This is one JSON string, since TFX does not hand bools and lists to an executor as they were given.
        OPTIONS_KEY: ExecutionParameter(type=str),
        WORKERS_KEY: ExecutionParameter(type=int, optional=True),
    }
    INPUTS: ClassVar[dict[str, Any]] = {}
    OUTPUTS: ClassVar[dict[str, Any]] = {
        EXAMPLES_KEY: ChannelParameter(type=standard_artifacts.Examples),
    }
