"""The component that fails a run on its findings or its baseline. ExampleValidator only reports."""

import json
from dataclasses import dataclass, replace

import msgspec
from tensorflow_metadata.proto.v0 import anomalies_pb2
from tfx.components.example_validator.executor import DEFAULT_FILE_NAME
from tfx.dsl.component.experimental.annotations import InputArtifact, OutputArtifact, Parameter
from tfx.dsl.component.experimental.decorators import component
from tfx.types.experimental.simple_artifacts import File
from tfx.types.standard_artifacts import ExampleAnomalies, Examples

from imagerecords.checks.policy import BaselineResult, Policy
from imagerecords.dataset import names
from imagerecords.dataset.manifest import DatasetInfo
from imagerecords.errors import DataError
from imagerecords.labels.types import LABEL_TYPES
from imagerecords.options.declaration import build
from imagerecords.storage import Location
from imagerecords.tfx.base import output_folder
from imagerecords.tfx.baseline_comparison import read_comparison
from imagerecords.tfx.embedding_gen import read_summary

_VERDICT_FILE = "verdict.json"


@component  # type: ignore[untyped-decorator]
def ValidationGate(
    examples: InputArtifact[Examples],
    anomalies: InputArtifact[ExampleAnomalies],
    verdict: OutputArtifact[File],  # TFX cannot compile an ExternalArtifact for Kubeflow.
    settings: Parameter[str],
    embeddings: InputArtifact[File] = None,
    comparison: InputArtifact[File] = None,
    digest: Parameter[str] = None,
) -> None:
    """Fails on bad data. Steps that must not run on such data take it as an upstream node.

    Its inputs are from ImageExampleGen, ExampleValidator, and any EmbeddingGen and BaselineComparison.

    Args:
        verdict: Gets verdict.json, which lists the figures, warnings and skipped checks.
        settings: A `Policy` in JSON.
        digest: The baseline's, for the cache key. With a baseline but no digest, the step must not be cached.
    """
    policy = build(Policy, json.loads(settings))
    dataset = read_summary(examples.uri, embeddings and embeddings.uri)
    compared = read_comparison(comparison.uri) if policy.baseline else None
    result = policy.apply(dataset, compared, read_anomalies(anomalies.uri, dataset))
    judged = result.baseline or BaselineResult(failures=[], warnings=[], unchecked=[])
    report = Location.of((comparison or embeddings or examples).uri) / names.REPORT
    problems = []
    if result.failures:
        first = next(each for each in result.limits if each.is_over)
        problems += [
            f"--fail-on found {'; '.join(result.failures.values())}, so nothing was trained.",
            f"{report} shows them. Mend the data, or allow that many, as with "
            f"--fail-on {first.check}={first.value:.0f}.",
        ]
    if judged.failures:
        problems += [
            f"The data differs from the baseline in {policy.baseline}, so nothing was trained.",
            judged.explain(),
            f"{report} shows images from both sides.",
        ]
    if problems:
        raise DataError("\n".join(problems))
    judged = replace(judged, figures=result.limits + judged.figures)
    (output_folder(verdict) / _VERDICT_FILE).write_bytes(msgspec.json.encode(judged))


def read_verdict(artifact: Location) -> BaselineResult:
    return msgspec.json.decode((artifact / _VERDICT_FILE).read_bytes(), type=BaselineResult)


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
