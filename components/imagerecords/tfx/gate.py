"""The component that fails a run on its findings or its baseline. ExampleValidator only reports."""

import json
from dataclasses import dataclass, replace
from typing import Any

import msgspec
from tensorflow_metadata.proto.v0 import anomalies_pb2
from tfx.components.example_validator.executor import DEFAULT_FILE_NAME
from tfx.dsl.components.base.base_component import BaseComponent
from tfx.dsl.components.base.base_executor import BaseExecutor
from tfx.dsl.components.base.executor_spec import ExecutorClassSpec
from tfx.types import Channel
from tfx.types.experimental.simple_artifacts import File
from tfx.types.standard_artifacts import ExampleAnomalies, Examples

from imagerecords.checks.policy import BaselineResult, FindingOptions, Policy, PolicyResult, ValidationOptions
from imagerecords.dataset import names
from imagerecords.dataset.manifest import DatasetInfo
from imagerecords.errors import DataError
from imagerecords.labels.types import LABEL_TYPES
from imagerecords.options.declaration import build_part, to_mapping
from imagerecords.storage import Location
from imagerecords.tfx.base import Artifacts, Spec, channels, folders, strings
from imagerecords.tfx.baseline_comparison import read_comparison, step_settings
from imagerecords.tfx.embedding_gen import read_summary

_VERDICT_FILE = "verdict.json"


class ValidationGateSpec(Spec):
    PARAMETERS = strings("settings") | strings("digest", optional=True)
    INPUTS = channels(examples=Examples, anomalies=ExampleAnomalies)
    INPUTS |= channels(embeddings=File, comparison=File, optional=True)
    OUTPUTS = channels(verdict=File)  # TFX cannot compile an ExternalArtifact for Kubeflow.


class ValidationGateExecutor(BaseExecutor):  # type: ignore[misc]
    def Do(self, input_dict: Artifacts, output_dict: Artifacts, exec_properties: dict[str, Any]) -> None:
        policy = build_part(Policy, json.loads(exec_properties["settings"]))
        folder = folders(input_dict, output_dict)
        examples, embeddings = folder["examples"], folder.get("embeddings")
        dataset = read_summary(examples, embeddings)
        comparison = read_comparison(folder["comparison"]) if policy.baseline else None
        result = policy.apply(dataset, comparison, read_anomalies(folder["anomalies"], dataset))
        problems = _describe_failures(result, folder.get("comparison") or embeddings or examples)
        verdict = result.baseline or BaselineResult(failures=[], warnings=[], unchecked=[])
        if verdict.failures:
            problems += [
                f"The data differs from the baseline in {policy.baseline}, so nothing was trained.",
                verdict.explain(),
                f"{folder['comparison'] / names.REPORT} shows images from both sides.",
            ]
        if problems:
            raise DataError("\n".join(problems))
        verdict = replace(verdict, figures=result.limits + verdict.figures)
        (folder["verdict"] / _VERDICT_FILE).write_bytes(msgspec.json.encode(verdict))


class ValidationGate(BaseComponent):  # type: ignore[misc]
    """Fails on bad data. Steps that must not run on such data take it as an upstream node.

    With a baseline but without its `digest`, it must not be cached.

    Inputs:
        examples: The output of an ImageExampleGen.
        anomalies: The output of an ExampleValidator.
        embeddings: The output of an EmbeddingGen, if there is one.
        comparison: The output of a BaselineComparison, if there is a baseline.

    Outputs:
        verdict: A folder with verdict.json, which lists the figures, warnings and skipped checks.
    """

    SPEC_CLASS = ValidationGateSpec
    EXECUTOR_SPEC = ExecutorClassSpec(ValidationGateExecutor)

    def __init__(
        self,
        validation: ValidationOptions,
        findings: FindingOptions,
        digest: str | None,
        **inputs: Channel | None,
    ) -> None:
        settings = json.dumps(step_settings(validation) | to_mapping(findings), sort_keys=True)
        super().__init__(ValidationGateSpec(settings=settings, digest=digest, **inputs))


def read_verdict(artifact: Location) -> BaselineResult:
    return msgspec.json.decode((artifact / _VERDICT_FILE).read_bytes(), type=BaselineResult)


def _describe_failures(result: PolicyResult, with_report: Location) -> list[str]:
    if not result.failures:
        return []
    first = next(each for each in result.limits if each.is_over)
    return [
        f"--fail-on found {'; '.join(result.failures.values())}, so nothing was trained.",
        f"{with_report / names.REPORT} shows them. Mend the data, or allow that many, as with "
        f"--fail-on {first.check}={first.value:.0f}.",
    ]


@dataclass(frozen=True)
class Anomaly:
    """A breach of the schema. `feature` is None when it concerns the split as a whole."""

    split: str
    feature: str | None
    description: str

    def __str__(self) -> str:
        return f"In {self.split}, {self.feature or 'all features'}: {self.description.strip()}"


def read_anomalies(artifact: Location, dataset: DatasetInfo) -> list[Anomaly]:
    """Returns the anomalies in an ExampleAnomalies artifact, by split and feature."""
    label_roles = LABEL_TYPES[dataset.task].features(0, one_hot=False)
    others = {feature.key for role, feature in dataset.features.items() if role not in label_roles}
    found = []
    for name, split in dataset.splits.items():
        file = artifact / names.split_folder(name) / DEFAULT_FILE_NAME
        anomalies = anomalies_pb2.Anomalies.FromString(file.read_bytes())
        if anomalies.HasField("dataset_anomaly_info"):
            found.append(Anomaly(name, None, anomalies.dataset_anomaly_info.description))
        # One schema serves all splits and batches, and an unlabelled one is meant to lack its labels.
        for feature in sorted(each for each in anomalies.anomaly_info if split.labelled or each in others):
            found.append(Anomaly(name, feature, anomalies.anomaly_info[feature].description))
    return found
