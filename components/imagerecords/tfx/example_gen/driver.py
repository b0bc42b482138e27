"""Decides before each run, from ML Metadata, which spans to convert and whether TFX's cache has it."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any

import msgspec
from absl import logging
from ml_metadata import MetadataStore
from ml_metadata.proto.metadata_store_pb2 import Artifact, Event
from tfx.components.example_gen import utils
from tfx.components.example_gen.driver import FileBasedDriver, update_output_artifact
from tfx.dsl.compiler.constants import NODE_CONTEXT_TYPE_NAME
from tfx.orchestration.data_types import ComponentInfo, PipelineInfo
from tfx.orchestration.data_types_utils import set_metadata_value
from tfx.orchestration.portable.data_types import ExecutionInfo
from tfx.proto.orchestration.driver_output_pb2 import DriverOutput
from tfx.types.standard_component_specs import EXAMPLES_KEY

from imagerecords.dataset import manifest, names
from imagerecords.options import Options
from imagerecords.storage import Location
from imagerecords.tfx.example_gen.arguments import resolve_arguments
from imagerecords.tfx.example_gen.history import History, span_of
from imagerecords.tfx.example_gen.spec import EARLIER_CLASSES_KEY, HISTORY_KEY, WORKERS_KEY


def latest_of_each_span(mlmd: MetadataStore, artifacts: Sequence[Artifact]) -> list[Artifact]:
    """Returns each span's latest artifact, newest span first. A cached run makes its artifact the latest."""
    if not artifacts:
        return []
    last_run: dict[int, int] = {}
    for event in mlmd.get_events_by_artifact_ids([each.id for each in artifacts]):
        if event.type == Event.OUTPUT:
            last_run[event.artifact_id] = max(event.execution_id, last_run.get(event.artifact_id, 0))
    in_order = sorted(artifacts, key=lambda each: (last_run.get(each.id, 0), each.id))
    by_span = {span_of(each): each for each in in_order}
    return [by_span[span] for span in sorted(by_span, reverse=True)]


def outputs_of(mlmd: MetadataStore, execution_ids: Iterable[int]) -> list[Artifact]:
    ids = list(execution_ids)
    events = mlmd.get_events_by_execution_ids(ids) if ids else ()
    outputs = sorted({event.artifact_id for event in events if event.type == Event.OUTPUT})
    artifacts = mlmd.get_artifacts_by_id(outputs) if outputs else ()
    return [each for each in artifacts if each.state in (Artifact.LIVE, Artifact.UNKNOWN)]


def earlier_classes(spans: Iterable[Artifact], options: Options) -> str | None:
    """Returns the dataset.json of the first of `spans`, unless another task is asked for."""
    asked = options.labels.asked_task
    for artifact in spans:
        file = Location.of(artifact.uri) / names.MANIFEST
        if file.exists():
            return file.uri if asked in (None, manifest.info(artifact.uri).task) else None
        logging.warning("%s is gone, so the class ids of span %d are not kept.", file, span_of(artifact))
    return None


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
        for key, value in (decided | {WORKERS_KEY: 0}).items():
            if value is not None:
                set_metadata_value(output.exec_properties[key], value)
        examples = output.output_artifacts[EXAMPLES_KEY].artifacts.add()
        examples.CopyFrom(execution_info.output_dict[EXAMPLES_KEY][0].mlmd_artifact)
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
    span, earlier, history = resolved.span.span, None, History()
    spans = [each for each in latest_of_each_span(mlmd, outputs_of(mlmd, runs)) if span_of(each) < span]
    if resolved.is_range:
        history = History.of(mlmd, spans)
        resolved = resolve_arguments({**properties, **_encode(history), utils.SPAN_PROPERTY_NAME: span})
    if resolved.options.labels.classes is None and (earlier := earlier_classes(spans, resolved.options)):
        resolved = replace(resolved, options=resolved.options.starting_from(earlier))
    return {
        **_encode(history),
        EARLIER_CLASSES_KEY: earlier or "",
        utils.FINGERPRINT_PROPERTY_NAME: resolved.fingerprint(),
        utils.SPAN_PROPERTY_NAME: resolved.span.span,
        utils.VERSION_PROPERTY_NAME: resolved.span.version,
    }


def _encode(history: History) -> dict[str, str]:
    return {HISTORY_KEY: msgspec.json.encode(history).decode()}
