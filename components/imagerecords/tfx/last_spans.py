"""Trains on the last few spans, where ImageExampleGen converts one in each run."""

from collections.abc import Sequence

from ml_metadata import MetadataStore
from ml_metadata.proto.metadata_store_pb2 import Artifact, Event, Execution
from tfx.dsl.components.common.resolver import Resolver, ResolverStrategy
from tfx.types import BaseChannel, Channel, OutputChannel

from imagerecords.errors import UsageError
from imagerecords.tfx.base import Artifacts
from imagerecords.tfx.example_gen.driver import latest_of_each_span, span_of

# ML Metadata knows a step by its class, which an earlier release had in another module.
_GATES = ("imagerecords.tfx.gate.ValidationGate", "imagerecords.pipeline.validation.gate.ValidationGate")


class LastSpansStrategy(ResolverStrategy):  # type: ignore[misc]
    """Picks the latest run of each recent span. TFX's SpanRangeStrategy counts reruns and gaps too."""

    def __init__(self, count: int) -> None:
        self._count = count

    def resolve_artifacts(self, store: MetadataStore, input_dict: Artifacts) -> Artifacts | None:
        resolved = {}
        for key, artifacts in input_dict.items():
            by_id = {each.id: each for each in artifacts}
            spans = latest_of_each_span(store, [each.mlmd_artifact for each in artifacts])
            passed = [by_id[each.id] for each in spans if not _failed_the_gate(store, each)]
            resolved[key] = passed[: self._count]
        return resolved if all(resolved.values()) else None


def skipped_spans(store: MetadataStore, artifacts: Sequence[Artifact], count: int) -> list[int]:
    """Returns the spans that would be among the newest `count`, had they not failed the gate."""
    skipped: list[int] = []
    for place, each in enumerate(latest_of_each_span(store, artifacts)):
        if place - len(skipped) < count and _failed_the_gate(store, each):
            skipped.append(span_of(each))
    return skipped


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


def last_spans(examples_channel: OutputChannel, n: int) -> tuple[Resolver, BaseChannel]:
    """Returns a node to add to the pipeline, and its channel of the `n` highest spans, newest first.

    Each span comes once, from its latest run, unless our gate failed it then.
    Call this after the producer's `with_id`. Kubeflow cannot run such a node.
    """
    if isinstance(n, bool) or not isinstance(n, int) or n < 1:
        raise UsageError(f"The number of spans cannot be {n!r}: give a whole number from 1.")
    # The producer's own channel holds only what this run made.
    every_run = Channel(
        type=examples_channel.type,
        producer_component_id=examples_channel.producer_component_id,
        output_key=examples_channel.output_key,
    )
    resolver = Resolver(strategy_class=LastSpansStrategy, config={"count": n}, examples=every_run)
    resolver.add_upstream_node(examples_channel.producer_component)
    return resolver.with_id("LastSpans"), resolver.outputs["examples"]
