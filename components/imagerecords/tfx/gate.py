"""The component that fails a run on its findings or its baseline. ExampleValidator only reports."""

import json
from dataclasses import dataclass
from typing import Any, ClassVar

import msgspec
from tensorflow_metadata.proto.v0 import anomalies_pb2
from tfx.components.example_validator.executor import DEFAULT_FILE_NAME
from tfx.dsl.components.base.base_component import BaseComponent
from tfx.dsl.components.base.base_executor import BaseExecutor
from tfx.dsl.components.base.executor_spec import ExecutorClassSpec
from tfx.types import Channel, artifact_utils, standard_artifacts
from tfx.types.component_spec import ChannelParameter, ComponentSpec, ExecutionParameter
from tfx.types.experimental import simple_artifacts

from imagerecords.checks import baseline
from imagerecords.checks.batch import Batch
from imagerecords.checks.comparison import Verdict, hold_to
from imagerecords.checks.differences import Difference
from imagerecords.checks.policy import FindingOptions
from imagerecords.checks.settings import ValidationOptions
from imagerecords.dataset import names
from imagerecords.dataset.manifest import DatasetInfo, info
from imagerecords.errors import DataError
from imagerecords.labels.types import LABEL_TYPES
from imagerecords.options.declaration import build_part, to_mapping
from imagerecords.storage import Location
from imagerecords.tfx.base import Artifacts, optional_uri
from imagerecords.tfx.baseline_comparison import (
    COMPARISON_KEY,
    for_a_step,
    read_verdict,
    write_verdict,
)
from imagerecords.tfx.embedding_gen import EMBEDDINGS_KEY, read_summary

VERDICT_KEY = "verdict"
_WARNINGS_FILE = "warnings.json"


class ValidationGateSpec(ComponentSpec):  # type: ignore[misc]
    PARAMETERS: ClassVar[dict[str, Any]] = {
        "settings": ExecutionParameter(type=str),
        "digest": ExecutionParameter(type=str, optional=True),
    }
    INPUTS: ClassVar[dict[str, Any]] = {
        "examples": ChannelParameter(type=standard_artifacts.Examples),
        "anomalies": ChannelParameter(type=standard_artifacts.ExampleAnomalies),
        EMBEDDINGS_KEY: ChannelParameter(type=simple_artifacts.File, optional=True),
        COMPARISON_KEY: ChannelParameter(type=simple_artifacts.File, optional=True),
    }
    # TFX cannot compile an ExternalArtifact for Kubeflow.
    OUTPUTS: ClassVar[dict[str, Any]] = {VERDICT_KEY: ChannelParameter(type=simple_artifacts.File)}


class Executor(BaseExecutor):  # type: ignore[misc]
    def Do(self, input_dict: Artifacts, output_dict: Artifacts, exec_properties: dict[str, Any]) -> None:
        given = json.loads(exec_properties["settings"])
        settings = build_part(ValidationOptions, given)
        examples, anomalies = (
            artifact_utils.get_single_uri(input_dict[key]) for key in ("examples", "anomalies")
        )
        embeddings, comparison = (optional_uri(input_dict, key) for key in (EMBEDDINGS_KEY, COMPARISON_KEY))
        dataset = read_summary(embeddings) if embeddings else info(examples)
        problems = _on_findings(dataset, embeddings or examples, build_part(FindingOptions, given))
        verdict = Verdict(failures=[], warnings=[], unchecked=[])
        if settings.baseline:
            breaches = [Difference("schema", str(each)) for each in read_anomalies(anomalies, dataset)]
            verdict = _compared(examples, comparison, settings).adding(breaches, settings)
        if verdict.failures:
            problems.append(
                f"The data differs from the baseline in {settings.baseline}, so nothing was trained."
            )
            problems.append(verdict.explained())
            if comparison:
                problems.append(f"{Location.of(comparison) / names.REPORT} shows images from both sides.")
        if problems:
            raise DataError("\n".join(problems))
        write_verdict(verdict, folder := artifact_utils.get_single_uri(output_dict[VERDICT_KEY]))
        # The first release wrote only this file, which users' own steps may read.
        (Location.of(folder) / _WARNINGS_FILE).write_bytes(msgspec.json.encode(verdict.warnings))


class ValidationGate(BaseComponent):  # type: ignore[misc]
    """Fails on bad data. Steps that must not run on such data take it as an upstream node."""

    SPEC_CLASS = ValidationGateSpec
    EXECUTOR_SPEC = ExecutorClassSpec(Executor)

    def __init__(
        self,
        *,
        examples: Channel,
        anomalies: Channel,
        embeddings: Channel | None,
        comparison: Channel | None,
        validation: ValidationOptions,
        findings: FindingOptions,
        digest: str | None,
    ) -> None:
        # With a baseline but without its digest, the step must not be cached.
        own = for_a_step(validation) | to_mapping(findings)
        spec = ValidationGateSpec(
            examples=examples,
            anomalies=anomalies,
            embeddings=embeddings,
            comparison=comparison,
            settings=json.dumps(own, sort_keys=True),
            digest=digest,
            verdict=Channel(type=simple_artifacts.File),
        )
        super().__init__(spec=spec)


def _on_findings(dataset: DatasetInfo, with_report: str, findings: FindingOptions) -> list[str]:
    if not (failures := findings.failures(dataset)):
        return []
    first = next(iter(failures))
    return [
        f"--fail-on found {'; '.join(failures.values())}, so nothing was trained.",
        f"{Location.of(with_report) / names.REPORT} shows them. Mend the data, or allow that many, as with "
        f"--fail-on {first}={dataset.summary.findings[first]}.",
    ]


def _compared(examples: str, comparison: str | None, settings: ValidationOptions) -> Verdict:
    if comparison:
        return read_verdict(comparison)
    # A spec that an earlier release compiled has no step for this.
    return hold_to(
        baseline.read(Location.of(str(settings.baseline))), Batch.of_dataset(examples), settings
    ).verdict


@dataclass(frozen=True)
class Anomaly:
    """A breach of the schema. `feature` is None when it concerns the split as a whole."""

    split: str
    feature: str | None
    description: str

    def __str__(self) -> str:
        return f"In {self.split}, {self.feature or 'all features'}: {self.description.strip()}"


def read_anomalies(artifact: str, dataset: DatasetInfo) -> list[Anomaly]:
    """Returns the anomalies in an ExampleAnomalies artifact, by split and feature."""
    label_roles = LABEL_TYPES[dataset.task].features(0, one_hot=False)
    others = {feature.key for role, feature in dataset.features.items() if role not in label_roles}
    found = []
    for name, split in dataset.splits.items():
        file = Location.of(artifact) / names.split_folder(name) / DEFAULT_FILE_NAME
        anomalies = anomalies_pb2.Anomalies.FromString(file.read_bytes())
        if anomalies.HasField("dataset_anomaly_info"):
            found.append(Anomaly(name, None, anomalies.dataset_anomaly_info.description))
        # One schema serves all splits and batches, and an unlabelled one is meant to lack its labels.
        for feature in sorted(each for each in anomalies.anomaly_info if split.labelled or each in others):
            found.append(Anomaly(name, feature, anomalies.anomaly_info[feature].description))
    return found
