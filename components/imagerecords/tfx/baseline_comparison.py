"""The step that holds Examples to a baseline. The gate acts on it, as a step that fails leaves no report."""

import json
from dataclasses import asdict
from typing import Any, ClassVar

import msgspec
from tfx.dsl.components.base.base_component import BaseComponent
from tfx.dsl.components.base.base_executor import BaseExecutor
from tfx.dsl.components.base.executor_spec import ExecutorClassSpec
from tfx.types import Channel, artifact_utils, standard_artifacts
from tfx.types.component_spec import ChannelParameter, ComponentSpec, ExecutionParameter
from tfx.types.experimental import simple_artifacts

from imagerecords.api.check import survey_of
from imagerecords.checks import baseline
from imagerecords.checks.comparison import Verdict, hold_to
from imagerecords.checks.settings import ValidationOptions
from imagerecords.dataset import names
from imagerecords.options.declaration import build_part, to_mapping
from imagerecords.report.page import render
from imagerecords.storage import Location
from imagerecords.tfx.base import Artifacts, optional_uri
from imagerecords.tfx.embedding_gen import EMBEDDINGS_KEY, read_batch

COMPARISON_KEY = "comparison"
_VERDICT_FILE = "verdict.json"


class BaselineComparisonSpec(ComponentSpec):  # type: ignore[misc]
    PARAMETERS: ClassVar[dict[str, Any]] = {
        "settings": ExecutionParameter(type=str),
        "digest": ExecutionParameter(type=str, optional=True),
    }
    INPUTS: ClassVar[dict[str, Any]] = {
        "examples": ChannelParameter(type=standard_artifacts.Examples),
        EMBEDDINGS_KEY: ChannelParameter(type=simple_artifacts.File, optional=True),
    }
    OUTPUTS: ClassVar[dict[str, Any]] = {COMPARISON_KEY: ChannelParameter(type=simple_artifacts.File)}


class Executor(BaseExecutor):  # type: ignore[misc]
    def Do(self, input_dict: Artifacts, output_dict: Artifacts, exec_properties: dict[str, Any]) -> None:
        settings = build_part(ValidationOptions, json.loads(exec_properties["settings"]))
        examples = artifact_utils.get_single_uri(input_dict["examples"])
        batch = read_batch(examples, optional_uri(input_dict, EMBEDDINGS_KEY))
        comparison = hold_to(baseline.read(Location.of(str(settings.baseline))), batch, settings)
        folder = artifact_utils.get_single_uri(output_dict[COMPARISON_KEY])
        write_verdict(comparison.verdict, folder)
        (Location.of(folder) / names.REPORT).write_bytes(render(survey_of(batch), comparison).encode())


class BaselineComparison(BaseComponent):  # type: ignore[misc]
    """Writes what differs from the baseline, and a report with images from both sides."""

    SPEC_CLASS = BaselineComparisonSpec
    EXECUTOR_SPEC = ExecutorClassSpec(Executor)

    def __init__(
        self, examples: Channel, embeddings: Channel | None, settings: ValidationOptions, digest: str | None
    ) -> None:
        # Without the baseline's digest, the step must not be cached.
        spec = BaselineComparisonSpec(
            examples=examples,
            embeddings=embeddings,
            settings=json.dumps(for_a_step(settings), sort_keys=True),
            digest=digest,
            comparison=Channel(type=simple_artifacts.File),
        )
        super().__init__(spec=spec)


def for_a_step(settings: ValidationOptions) -> dict[str, Any]:
    folder = Location.of(settings.baseline).uri if settings.baseline else None
    return to_mapping(settings) | {"baseline": folder, "save_baseline": None}


def write_verdict(verdict: Verdict, artifact: str) -> None:
    Location.of(artifact).make_folder()
    (Location.of(artifact) / _VERDICT_FILE).write_bytes(json.dumps(asdict(verdict)).encode())


def read_verdict(artifact: str) -> Verdict:
    return msgspec.json.decode((Location.of(artifact) / _VERDICT_FILE).read_bytes(), type=Verdict)
