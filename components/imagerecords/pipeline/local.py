"""Runs a pipeline on LocalDagRunner, and tells what each step did and what the run produced."""

import copy
import datetime
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from ml_metadata import MetadataStore
from ml_metadata.proto.metadata_store_pb2 import Event, Execution
from tfx.dsl.compiler.constants import PIPELINE_RUN_CONTEXT_TYPE_NAME, PIPELINE_RUN_ID_PARAMETER_NAME
from tfx.orchestration.local.local_dag_runner import LocalDagRunner
from tfx.orchestration.metadata import Metadata
from tfx.orchestration.pipeline import Pipeline
from tfx.orchestration.portable.runtime_parameter_utils import substitute_runtime_parameter
from tfx.proto.orchestration import pipeline_pb2

from imagerecords.checks import baseline
from imagerecords.checks.model import Figure, Finding
from imagerecords.dataset import names
from imagerecords.dataset.manifest import DatasetInfo
from imagerecords.report.statistics import PAGE_FILE
from imagerecords.storage import Location
from imagerecords.tfx.baseline_schema import editable_schema
from imagerecords.tfx.embedding_gen import REVIEW_FILE, read_batch, read_summary
from imagerecords.tfx.example_gen.arguments import SpanRecord
from imagerecords.tfx.gate import Anomaly, read_anomalies, read_verdict
from imagerecords.training.outcome import REPORT_FILE, TrainingOutcome

# Each page's name, artifact and file. A later report has all that an earlier one has, and replaces it.
_PAGES = (
    *(("report", key, names.REPORT) for key in ("examples", "embeddings", "comparison")),
    ("review_table", "embeddings", REVIEW_FILE),
    ("statistics_view", "statistics", PAGE_FILE),
    *(("model_report", key, REPORT_FILE) for key in ("evaluation", "decision")),
)


@dataclass(frozen=True)
class Step:
    """A finished component. `artifacts` maps each of its outputs to a folder."""

    name: str
    cached: bool
    seconds: float
    artifacts: dict[str, str]
    pushed_to: str | None = None
    """Where a Pusher put the model."""
    skipped_spans: Sequence[int] = ()
    """Those that an ImageExampleGen passed over."""


def run_steps(pipeline: Pipeline, on_step: Callable[[Step], None]) -> list[Step]:
    """Runs `pipeline` as one TFX run, and calls `on_step` as each component finishes."""
    run_id, steps = datetime.datetime.now().isoformat(), []

    class StepRunner(LocalDagRunner):  # type: ignore[misc]
        """Runs one node at a time under one run id, because LocalDagRunner has no callbacks."""

        def run_with_ir(self, compiled: pipeline_pb2.Pipeline, run_options: None = None) -> None:
            substitute_runtime_parameter(compiled, {PIPELINE_RUN_ID_PARAMETER_NAME: run_id})
            for node in compiled.nodes:
                alone = copy.deepcopy(compiled)
                del alone.nodes[:]
                alone.nodes.append(node)
                started = time.monotonic()
                super().run_with_ir(alone)
                name, seconds = node.pipeline_node.node_info.id, time.monotonic() - started
                with Metadata(pipeline.metadata_connection_config) as metadata:
                    steps.append(_latest_step(metadata.store, run_id, name, seconds))
                on_step(steps[-1])

    StepRunner().run(pipeline)
    return steps


def _latest_step(store: MetadataStore, run_id: str, name: str, seconds: float) -> Step:
    run = store.get_context_by_type_and_name(PIPELINE_RUN_CONTEXT_TYPE_NAME, run_id)
    execution = max(store.get_executions_by_context(run.id), key=lambda each: each.id)
    outputs = {
        event.path.steps[0].key: store.get_artifacts_by_id([event.artifact_id])[0]
        for event in store.get_events_by_execution_ids([execution.id])
        if event.type == Event.OUTPUT
    }
    pushed = outputs.get("pushed_model")
    destination = pushed.custom_properties["pushed_destination"].string_value if pushed else None
    skipped = SpanRecord.of(outputs["examples"]).skipped if "examples" in outputs else ()
    folders = {key: each.uri for key, each in outputs.items()}
    is_cached = execution.last_known_state == Execution.CACHED
    return Step(name, is_cached, seconds, folders, destination or None, skipped)


@dataclass(frozen=True)
class Outcome:
    """What a run produced. `run --json` prints it, and its `dataset` is the same as dataset.json."""

    steps: list[Step]
    artifacts: dict[str, str]
    pages: dict[str, str]
    """The files among the artifacts that are for people to open."""
    dataset: DatasetInfo
    anomalies: list[Anomaly]
    gate_warnings: list[Finding] | None
    """The differences that the gate let pass, or None without a gate."""
    gate_unchecked: list[Finding]
    """The checks that it could not make, each with the reason."""
    training: TrainingOutcome | None
    skipped_spans: Sequence[int] = ()
    """Those that were passed over, since they had failed the gate."""
    gate_figures: Sequence[Figure] = ()
    """The value and the limit of each check that the gate made."""

    @classmethod
    def of(cls, steps: list[Step]) -> "Outcome":
        artifacts = {key: folder for step in steps for key, folder in step.artifacts.items()}
        dataset = read_summary(artifacts["examples"], artifacts.get("embeddings"))
        files = {name: Location.of(artifacts[key]) / file for name, key, file in _PAGES if key in artifacts}
        verdict = read_verdict(Location.of(artifacts["verdict"])) if "verdict" in artifacts else None
        return cls(
            steps=steps,
            artifacts=artifacts,
            pages={name: str(file) for name, file in files.items() if file.exists()},
            dataset=dataset,
            anomalies=read_anomalies(artifacts["anomalies"], dataset),
            gate_warnings=verdict.warnings if verdict else None,
            gate_unchecked=verdict.unchecked if verdict else [],
            gate_figures=verdict.figures if verdict else [],
            training=TrainingOutcome.of(artifacts, steps[-1].pushed_to) if "model" in artifacts else None,
            skipped_spans=[span for step in steps for span in step.skipped_spans],
        )

    def save_baseline(self, folder: str) -> bool:
        """Saves the run as a baseline, and returns whether the folder had an edited schema, which is kept."""
        schema = editable_schema(Location.of(self.artifacts["schema"]), self.dataset)
        batch = read_batch(self.artifacts["examples"], self.artifacts.get("embeddings"))
        return baseline.save(Location.of(folder), batch.as_baseline(), schema)
