"""Compares Examples with a baseline. The gate acts on the result, as a step that fails leaves no report."""

import json
from dataclasses import asdict
from typing import Any

import msgspec
from tfx.dsl.components.base.base_component import BaseComponent
from tfx.dsl.components.base.base_executor import BaseExecutor
from tfx.dsl.components.base.executor_spec import ExecutorClassSpec
from tfx.types import Channel
from tfx.types.experimental.simple_artifacts import File
from tfx.types.standard_artifacts import Examples

from imagerecords.api.check import survey_of
from imagerecords.checks import baseline
from imagerecords.checks.comparison import Verdict, hold_to
from imagerecords.checks.settings import ValidationOptions
from imagerecords.dataset import names
from imagerecords.options.declaration import build_part, to_mapping
from imagerecords.report.page import render
from imagerecords.storage import Location
from imagerecords.tfx.base import Artifacts, Spec, channels, folders, strings
from imagerecords.tfx.embedding_gen import read_batch

_VERDICT_FILE = "verdict.json"


class BaselineComparisonSpec(Spec):
    PARAMETERS = strings("settings") | strings("digest", optional=True)
    INPUTS = channels(examples=Examples) | channels(embeddings=File, optional=True)
    OUTPUTS = channels(comparison=File)


class BaselineComparisonExecutor(BaseExecutor):  # type: ignore[misc]
    def Do(self, input_dict: Artifacts, output_dict: Artifacts, exec_properties: dict[str, Any]) -> None:
        settings = build_part(ValidationOptions, json.loads(exec_properties["settings"]))
        folder = folders(input_dict, output_dict)
        batch = read_batch(folder["examples"], folder.get("embeddings"))
        comparison = hold_to(baseline.read(Location.of(str(settings.baseline))), batch, settings)
        write_verdict(comparison.verdict, folder["comparison"])
        (folder["comparison"] / names.REPORT).write_bytes(render(survey_of(batch), comparison).encode())


class BaselineComparison(BaseComponent):  # type: ignore[misc]
    """Compares the data with a baseline. Without the baseline's `digest`, it must not be cached.

    Inputs:
        examples: The output of an ImageExampleGen.
        embeddings: The output of an EmbeddingGen, if there is one.

    Outputs:
        comparison: A folder with verdict.json, and report.html with images from both sides.
    """

    SPEC_CLASS = BaselineComparisonSpec
    EXECUTOR_SPEC = ExecutorClassSpec(BaselineComparisonExecutor)

    def __init__(
        self, examples: Channel, embeddings: Channel | None, settings: ValidationOptions, digest: str | None
    ) -> None:
        encoded = json.dumps(step_settings(settings), sort_keys=True)
        super().__init__(
            BaselineComparisonSpec(examples=examples, embeddings=embeddings, settings=encoded, digest=digest)
        )


def step_settings(settings: ValidationOptions) -> dict[str, Any]:
    folder = Location.of(settings.baseline).uri if settings.baseline else None
    return to_mapping(settings) | {"baseline": folder, "save_baseline": None}


def write_verdict(verdict: Verdict, artifact: Location) -> None:
    (artifact / _VERDICT_FILE).write_bytes(json.dumps(asdict(verdict)).encode())


def read_verdict(artifact: Location) -> Verdict:
    return msgspec.json.decode((artifact / _VERDICT_FILE).read_bytes(), type=Verdict)
