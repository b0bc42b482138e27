"""Decides before each run, from ML Metadata, which spans to convert and whether TFX's cache has it."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import msgspec
from absl import logging
from ml_metadata import MetadataStore
from ml_metadata.proto.metadata_store_pb2 import Artifact, Event, Execution
from tfx.components.example_gen.driver import FileBasedDriver, update_output_artifact
from tfx.components.example_gen.utils import FINGERPRINT_PROPERTY_NAME
from tfx.dsl.compiler.constants import NODE_CONTEXT_TYPE_NAME
from tfx.orchestration.data_types import ComponentInfo, PipelineInfo
from tfx.orchestration.data_types_utils import set_metadata_value
from tfx.orchestration.portable.data_types import ExecutionInfo
from tfx.proto.orchestration.driver_output_pb2 import DriverOutput

from imagerecords.dataset import manifest, names
from imagerecords.storage import Location
from imagerecords.tfx.example_gen.arguments import History, SpanRecord, resolve_arguments, span_of

# ML Metadata knows a step by its class, which an earlier release had in another module.
_GATES = ("imagerecords.tfx.gate.ValidationGate", "imagerecords.pipeline.validation.gate.ValidationGate")

Outputs = list[tuple[Artifact, int]]
"""The Examples of spans, oldest first, each with the id of the last execution that gave it."""


class ExampleGenDriver(FileBasedDriver):  # type: ignore[misc]
    """Puts the span, and a fingerprint of every file's path, size and stamp, into the cache key.

    The stock fingerprint is a count, a total size and a newest time, so it misses a moved file
    and a renamed class.
    """

    def run(self, execution_info: ExecutionInfo) -> DriverOutput:
        """Resolves the properties for LocalDagRunner and BeamDagRunner."""
        contexts = execution_info.pipeline_node.contexts.contexts
        name = next(
            c.name.field_value.string_value for c in contexts if c.type.name == NODE_CONTEXT_TYPE_NAME
        )
        with self._metadata_handle as metadata:
            node = metadata.store.get_context_by_type_and_name(NODE_CONTEXT_TYPE_NAME, name)
            runs = [each.id for each in metadata.store.get_executions_by_context(node.id)]
            decided = _resolve_properties(execution_info.exec_properties, metadata.store, runs)
        output = DriverOutput()
        # The cache key is made of what the driver leaves, and the workers change no byte.
        for key, value in (decided | {"workers": 0}).items():
            if value is not None:
                set_metadata_value(output.exec_properties[key], value)
        examples = output.output_artifacts["examples"].artifacts.add()
        examples.CopyFrom(execution_info.output_dict["examples"][0].mlmd_artifact)
        update_output_artifact(decided, examples)
        return output

    def resolve_exec_properties(
        self,
        exec_properties: dict[str, Any],
        pipeline_info: PipelineInfo,
        component_info: ComponentInfo,
    ) -> dict[str, Any]:
        """Resolves the properties for InteractiveContext and Airflow."""
        mlmd = self._metadata_handle.store
        # An execution's type is its component's class path, which differs between releases.
        runs = [
            each.id
            for each in mlmd.get_executions()
            if each.properties["pipeline_name"].string_value == pipeline_info.pipeline_name
            and each.properties["component_id"].string_value == component_info.component_id
        ]
        return exec_properties | _resolve_properties(exec_properties, mlmd, runs)


def _resolve_properties(
    properties: Mapping[str, Any], mlmd: MetadataStore, runs: list[int]
) -> dict[str, Any]:
    """Returns the properties that the driver sets. `runs` are the ids of this node's executions."""
    resolved = resolve_arguments(properties)
    earlier = _earlier_spans(mlmd, runs, resolved.span.span)
    history = _read_history(mlmd, earlier) if resolved.is_range else History()
    decided = {**resolved.span._asdict(), "history": msgspec.json.encode(history).decode()}
    if resolved.is_range:
        resolved = resolve_arguments({**properties, **decided})
    labels = resolved.options.labels
    classes = _earlier_classes(earlier, labels.asked_task) if labels.classes is None else ""
    if classes:
        resolved = replace(resolved, options=resolved.options.starting_from(classes))
    return decided | {"earlier_classes": classes, FINGERPRINT_PROPERTY_NAME: resolved.fingerprint()}


def _earlier_spans(mlmd: MetadataStore, runs: list[int], span: int) -> Outputs:
    """Returns the latest output of each span before this one. A cached run makes its output the latest."""
    events = mlmd.get_events_by_execution_ids(runs) if runs else ()
    outputs = sorted((each.execution_id, each.artifact_id) for each in events if each.type == Event.OUTPUT)
    stored = mlmd.get_artifacts_by_id(sorted({id for _, id in outputs})) if outputs else ()
    live = {each.id: each for each in stored if each.state in (Artifact.LIVE, Artifact.UNKNOWN)}
    latest = {span_of(live[id]): (live[id], run) for run, id in outputs if id in live}
    return [latest[number] for number in sorted(latest) if number < span]


def _earlier_classes(earlier: Outputs, task: str | None) -> str:
    """Returns the nearest span's dataset.json, whose class ids are kept, unless another task is asked for."""
    for examples, _ in reversed(earlier):
        file = Location.of(examples.uri) / names.MANIFEST
        if file.exists():
            return file.uri if task in (None, manifest.info(examples.uri).task) else ""
        logging.warning("%s is gone, so the class ids of span %d are not kept.", file, span_of(examples))
    return ""


def _read_history(mlmd: MetadataStore, earlier: Outputs) -> History:
    """Returns what the gate made of the spans. A failure costs only those that were new in that run."""
    passed: set[int] = set()
    failed: set[int] = set()
    for examples, run in earlier:
        held = set(SpanRecord.of(examples).held)
        if _failed_the_gate(mlmd, examples, run):
            failed |= held - passed
        else:
            passed, failed = passed | held, failed - held
    return History(tuple(sorted(passed)), tuple(sorted(failed)))


def _failed_the_gate(mlmd: MetadataStore, examples: Artifact, run: int) -> bool:
    """Tells whether a gate failed on these Examples after that execution. An earlier failure says nothing."""
    events = mlmd.get_events_by_artifact_ids([examples.id])
    users = mlmd.get_executions_by_id(sorted({e.execution_id for e in events if e.execution_id > run}))
    failed = sorted({each.type_id for each in users if each.last_known_state == Execution.FAILED})
    return bool(failed) and any(kind.name in _GATES for kind in mlmd.get_execution_types_by_id(failed))
