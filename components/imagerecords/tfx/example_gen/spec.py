"""What ImageExampleGen takes and gives, in TFX's terms."""

from typing import Any, ClassVar

from tfx.proto import example_gen_pb2, range_config_pb2
from tfx.types import standard_artifacts
from tfx.types.component_spec import ExecutionParameter
from tfx.types.standard_component_specs import (
    INPUT_BASE_KEY,
    INPUT_CONFIG_KEY,
    OUTPUT_CONFIG_KEY,
    RANGE_CONFIG_KEY,
)

from imagerecords.tfx.base import Spec, channels, strings

OPTIONS_KEY = "options"
READY_FILE_KEY = "ready_file"
BASELINE_KEY = "baseline"
WORKERS_KEY = "workers"
# TFX's drivers set "span" itself.
ASKED_SPAN_KEY = "asked_span"
LAST_SPANS_KEY = "last_spans"
# The driver sets this to the dataset.json of an earlier span, whose class ids this span keeps.
EARLIER_CLASSES_KEY = "earlier_classes"
# It sets this to what the gate has made of the earlier spans, as a `History` in JSON.
HISTORY_KEY = "history"


class ImageExampleGenSpec(Spec):
    PARAMETERS: ClassVar[dict[str, Any]] = {
        **strings(INPUT_BASE_KEY, OPTIONS_KEY),
        **strings(READY_FILE_KEY, BASELINE_KEY, ASKED_SPAN_KEY, LAST_SPANS_KEY, optional=True),
        INPUT_CONFIG_KEY: ExecutionParameter(type=example_gen_pb2.Input, optional=True),
        OUTPUT_CONFIG_KEY: ExecutionParameter(type=example_gen_pb2.Output, optional=True),
        RANGE_CONFIG_KEY: ExecutionParameter(type=range_config_pb2.RangeConfig, optional=True),
        WORKERS_KEY: ExecutionParameter(type=int, optional=True),
    }
    INPUTS = channels()
    OUTPUTS = channels(examples=standard_artifacts.Examples)
