"""Compares Examples with a baseline. The gate acts on the result, as a step that fails leaves no report."""

import json
from dataclasses import replace
from typing import Any

import msgspec
from tfx.dsl.components.base.base_component import BaseComponent
from tfx.dsl.components.base.base_executor import BaseExecutor
from tfx.dsl.components.base.executor_spec import ExecutorClassSpec
from tfx.types import Channel
from tfx.types.experimental.simple_artifacts import File
from tfx.types.standard_artifacts import Examples

from imagerecords.api.check import audit_batch
from imagerecords.checks import baseline
from imagerecords.checks.policy import OFF, Comparison, Policy, ValidationOptions
from imagerecords.dataset import names
from imagerecords.options.declaration import build_part, to_mapping
from imagerecords.report.page import render
from imagerecords.report.review import review_table
from imagerecords.storage import Location
from imagerecords.tfx.base import Artifacts, Spec, channels, folders, source_name, strings
from imagerecords.tfx.embedding_gen import REVIEW_FILE, read_batch
from imagerecords.tfx.span_comparison import compare_spans

_COMPARISON_FILE = "comparison.json"


class BaselineComparisonSpec(Spec):
    PARAMETERS = strings("settings") | strings("digest", optional=True)
    INPUTS = channels(examples=Examples) | channels(embeddings=File, optional=True)
    OUTPUTS = channels(comparison=File)


class BaselineComparisonExecutor(BaseExecutor):  # type: ignore[misc]
    def Do(self, input_dict: Artifacts, output_dict: Artifacts, exec_properties: dict[str, Any]) -> None:
        policy = build_part(Policy, json.loads(exec_properties["settings"]))
        folder = folders(input_dict, output_dict)
        batch = read_batch(folder["examples"], folder.get("embeddings"))
        saved = baseline.read(Location.of(str(policy.baseline)))
        comparison = compare_spans(saved, batch, input_dict["examples"][0], policy)
        for_gate = msgspec.json.encode(replace(comparison, galleries={}))
        (folder["comparison"] / _COMPARISON_FILE).write_bytes(for_gate)
        audit = audit_batch(batch, comparison)
        # The schema's figure is left to the gate, which has the anomalies.
        decision = replace(policy, check={**(policy.check or {}), "schema": OFF}).apply(
            audit.info, comparison
        )
        page = render(audit, comparison, decision, source=source_name(input_dict))
        (folder["comparison"] / REVIEW_FILE).write_bytes(review_table(audit))
        (folder["comparison"] / names.REPORT).write_bytes(page.encode())


class BaselineComparison(BaseComponent):  # type: ignore[misc]
    """Compares the data with a baseline. Without the baseline's `digest`, it must not be cached.

    Inputs:
        examples: The output of an ImageExampleGen.
        embeddings: The output of an EmbeddingGen, if there is one.

    Outputs:
        comparison: A folder with comparison.json, report.html with images from both sides, and review.csv.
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


def read_comparison(artifact: Location) -> Comparison:
    return msgspec.json.decode((artifact / _COMPARISON_FILE).read_bytes(), type=Comparison)
