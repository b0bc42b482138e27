"""Which spans an Examples artifact holds, and what ML Metadata says that the gate made of them."""

from collections.abc import Sequence
from dataclasses import dataclass

import msgspec
from ml_metadata import MetadataStore
from ml_metadata.proto.metadata_store_pb2 import Artifact, Event, Execution
from tfx.components.example_gen.utils import SPAN_PROPERTY_NAME
from tfx.types.standard_artifacts import Examples

SPANS_PROPERTY_NAME = "spans"
# ML Metadata knows a step by its class, which an earlier release had in another module.
_GATES = ("imagerecords.tfx.gate.ValidationGate", "imagerecords.pipeline.validation.gate.ValidationGate")


@dataclass(frozen=True)
class SpanRecord:
    """The custom property `spans` of the Examples."""

    held: tuple[int, ...]
    """Oldest first."""
    unchecked: tuple[str, ...] = ()
    """The folders of those that the gate must compare with the baseline, if each lies in a folder."""
    skipped: tuple[int, ...] = ()
    """Those that were passed over, since they had failed the gate."""

    @classmethod
    def of(cls, examples: Artifact) -> "SpanRecord":
        if SPANS_PROPERTY_NAME not in examples.custom_properties:
            return cls((span_of(examples),))
        # On a cluster, TFX wraps each custom property in JSON, and its own class unwraps it.
        wrapper = Examples()
        wrapper.set_mlmd_artifact(examples)
        return msgspec.json.decode(wrapper.get_string_custom_property(SPANS_PROPERTY_NAME), type=cls)


@dataclass(frozen=True)
class History:
    """The spans of earlier runs. Where no driver runs, none is known."""

    passed: tuple[int, ...] = ()
    failed: tuple[int, ...] = ()

    @classmethod
    def of(cls, store: MetadataStore, runs: Sequence[Artifact]) -> "History":
        """Reads it from each span's latest Examples, newest first. A failure costs the spans that are new."""
        passed: set[int] = set()
        failed: set[int] = set()
        for examples in reversed(runs):
            held = SpanRecord.of(examples).held
            if _failed_the_gate(store, examples):
                failed |= set(held) - passed
            else:
                passed, failed = passed | set(held), failed - set(held)
        return cls(tuple(sorted(passed)), tuple(sorted(failed)))


def span_of(artifact: Artifact) -> int:
    properties = artifact.custom_properties
    return int(properties[SPAN_PROPERTY_NAME].int_value) if SPAN_PROPERTY_NAME in properties else 0


def _failed_the_gate(store: MetadataStore, examples: Artifact) -> bool:
    """Tells whether a gate failed in the last run that gave these Examples. An earlier run's says nothing."""
    events = store.get_events_by_artifact_ids([examples.id])
    given = max((event.execution_id for event in events if event.type == Event.OUTPUT), default=0)
    users = store.get_executions_by_id(
        sorted({event.execution_id for event in events if event.execution_id > given})
    )
    failed = {each.type_id for each in users if each.last_known_state == Execution.FAILED}
    return bool(failed) and any(
        kind.name in _GATES for kind in store.get_execution_types_by_id(sorted(failed))
    )
