"""Reads the component's arguments, stock ExampleGen's protos among them, and finds what a run converts."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import msgspec
from google.protobuf import json_format
from ml_metadata.proto.metadata_store_pb2 import Artifact
from tfx.proto import example_gen_pb2, range_config_pb2
from tfx.types.standard_artifacts import Examples

from imagerecords.checks import baseline
from imagerecords.embedding.weights import local_digest
from imagerecords.errors import UsageError
from imagerecords.labels.types import LABEL_TYPES, SingleClass
from imagerecords.options import META_KEY_PREFIX, Options, split_names
from imagerecords.sources.opening import Selection
from imagerecords.stages.fingerprint import fingerprint
from imagerecords.storage import Location
from imagerecords.tfx.example_gen.options import decode_options
from imagerecords.tfx.example_gen.spans import Pattern, SpanId, SpanRange, Spans


class Arguments:
    """The arguments in TFX's execution properties, parsed and checked. It opens nothing.

    Attributes:
        options: The options, with what `output_config` adds to them.
        patterns: The pattern of each split. There is none without `input_config`.
        asked: The spans that are asked for, if any are.
    """

    def __init__(self, properties: Mapping[str, Any]) -> None:
        self.options = decode_options(properties["options"])
        self.patterns = _patterns(_proto(properties, "input_config", example_gen_pb2.Input))
        self.has_spans = any(pattern.placeholders for pattern in self.patterns.values())
        if len(self.patterns) > 1 and self.options.labels.layout == "classes":
            raise UsageError(
                "layout='classes' would make classes of the input splits. Give classes= instead."
            )
        if (output := _proto(properties, "output_config", example_gen_pb2.Output)) is not None:
            self.options = _with_output(self.options, output.split_config, list(self.patterns))
        self.asked = _span_range(properties)

    def check_range(self) -> None:
        if self.asked and not self.has_spans:
            raise UsageError(
                "--span, --last-spans and range_config pick spans, so --input-pattern or input_config needs "
                "a pattern with {SPAN} or a date."
            )


def check_ids_pinned(properties: Mapping[str, Any]) -> None:
    """Refuses spans that would each number their own classes, as they do where no driver runs."""
    # A runtime parameter is judged by its default.
    config = getattr(properties.get("input_config"), "default", properties.get("input_config"))
    arguments = Arguments({"options": properties["options"], "input_config": config})
    labels = arguments.options.labels
    roles = LABEL_TYPES.get(labels.asked_task or "", SingleClass()).features(0, one_hot=False)
    has_spans = arguments.has_spans or properties.get("range_config")
    is_pinned = labels.classes or labels.mask_values or properties.get("baseline")
    if has_spans and roles.keys() & {"label", "mask"} and not is_pinned:
        raise UsageError(
            "On a cluster, a span does not inherit the class ids of the one before it, so a new or missing "
            "class would shift the others. Pin them with --classes or --baseline, which in Python are "
            "classes= and baseline=. If the labels are not classes, give --task."
        )


def _proto(properties: Mapping[str, Any], key: str, kind: Any) -> Any:
    if not properties.get(key):
        return None
    try:
        return json_format.Parse(properties[key], kind())
    except json_format.ParseError as problem:
        raise UsageError(f"{key} is not the JSON of a {kind.__name__} proto: {problem}") from None


def _patterns(config: example_gen_pb2.Input | None) -> dict[str, Pattern]:
    if config is None:
        return {}
    if not config.splits:
        raise UsageError("input_config has no splits. Give one, with a name and a pattern, or leave it out.")
    patterns = {
        split_names.well_known(each.name) or each.name: Pattern(each.pattern) for each in config.splits
    }
    if len(patterns) < len(config.splits):
        raise UsageError("Two names in input_config mean the same split. Give each split once.")
    if len({pattern.placeholders for pattern in patterns.values()}) > 1:
        raise UsageError("The patterns of input_config differ in their placeholders. Give each the same.")
    if len(patterns) > 1 and (others := [name for name in patterns if not split_names.well_known(name)]):
        raise UsageError(
            f"Several input splits must be called train, eval and test, not {others[0]!r}. For other "
            "names, give one pattern, and take the splits from split_from= or path_pattern=."
        )
    return patterns


def _span_range(properties: Mapping[str, Any]) -> SpanRange | None:
    span = _whole_number("span", properties.get("asked_span"), least=0)
    count = _whole_number("last_spans", properties.get("last_spans"), least=1)
    config = _proto(properties, "range_config", range_config_pb2.RangeConfig)
    if config is None:
        is_asked = span is not None or count is not None
        return SpanRange(last=span, count=count or 1, needs_last=True) if is_asked else None
    if span is not None:
        raise UsageError("span is short for range_config. Give one of them.")
    first, last = config.static_range.start_span_number, config.static_range.end_span_number
    rolling = config.rolling_range
    if config.HasField("static_range") and 0 <= first == last:
        return SpanRange(last=last, count=count or 1, needs_last=True)
    if config.HasField("static_range") and 0 <= first < last:
        return SpanRange(first=first, last=last, count=count)
    if rolling.num_spans < 1:
        raise UsageError(
            "range_config takes no span. Give it a static_range whose start is not after its end, or a "
            "rolling_range with num_spans from 1."
        )
    return SpanRange(first=max(rolling.start_span_number, 0), count=count or rolling.num_spans)


def _whole_number(name: str, value: object, least: int) -> int | None:
    if value is None or value == "":
        return None
    text = str(value).removesuffix(".0")  # Kubeflow hands every number over as a float.
    if not text.isdecimal() or int(text) < least:
        raise UsageError(f"{name} cannot be {value!r}: give a whole number from {least}.")
    return int(text)


def _with_output(options: Options, config: example_gen_pb2.SplitConfig, inputs: list[str]) -> Options:
    added: dict[str, Any] = {}
    if config.splits:
        if len(inputs) > 1:
            raise UsageError("input_config gives the splits, so output_config cannot assign them. Drop one.")
        added["split"] = {split.name: split.hash_buckets for split in config.splits}
        if len(added["split"]) < len(config.splits):
            raise UsageError("output_config names a split twice. Give each split once.")
    elif len(inputs) == 1:
        added["split"] = {inputs[0]: 1}
    if feature := config.partition_feature_name:
        if not feature.startswith(META_KEY_PREFIX):
            raise UsageError(
                f"partition_feature_name cannot be {feature!r}: splits are assigned before records exist. "
                f"Give group_by= a column of the labels, or name that column as {META_KEY_PREFIX}COLUMN."
            )
        added["group_by"] = feature.removeprefix(META_KEY_PREFIX)
    given = options.to_mapping()
    if twice := sorted(added.keys() & given.keys()):
        raise UsageError(f"output_config and {twice[0]}= both say how to split. Drop one.")
    try:
        return Options.from_mapping(given | added)
    except UsageError as problem:
        raise UsageError(f"output_config cannot be used: {problem}") from None


@dataclass(frozen=True)
class History:
    """What the gate made of the spans of earlier runs. Where no driver runs, none is known."""

    passed: tuple[int, ...] = ()
    failed: tuple[int, ...] = ()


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
        if "spans" not in examples.custom_properties:
            return cls((span_of(examples),))
        # On a cluster, TFX wraps each custom property in JSON, and its own class unwraps it.
        wrapper = Examples()
        wrapper.set_mlmd_artifact(examples)
        return msgspec.json.decode(wrapper.get_string_custom_property("spans"), type=cls)


def span_of(examples: Artifact) -> int:
    return int(examples.custom_properties["span"].int_value) if "span" in examples.custom_properties else 0


@dataclass(frozen=True)
class ResolvedArguments:
    """What one run converts. The driver and the executor work it out in the same way."""

    images: str | Selection
    span: SpanId
    """The newest that is taken."""
    record: SpanRecord
    options: Options

    @property
    def is_range(self) -> bool:
        """Whether several spans were asked for, though there may be only one yet."""
        return isinstance(self.images, Selection) and self.images.earlier is not None

    def fingerprint(self) -> str:
        inputs, embedding = fingerprint(self.images, self.options), self.options.embedding
        weights = local_digest(embedding.backbone) if embedding.embed else None
        return f"{inputs}-{weights}" if weights else inputs


def resolve_arguments(properties: Mapping[str, Any]) -> ResolvedArguments:
    """Finds the images and classes of a run.

    A driver adds the properties `span` and `version`, which are kept to even if a newer span has arrived.
    Ours also adds `history`, and `earlier_classes`, the dataset.json whose class ids this span keeps.
    """
    arguments = Arguments(properties)
    options, asked = arguments.options, arguments.asked or SpanRange()
    if folder := properties.get("baseline"):
        options = options.starting_from(baseline.find(Location.of(folder), baseline.PROFILE).uri)
    elif earlier_classes := properties.get("earlier_classes"):
        options = options.starting_from(earlier_classes)
    base, ready_file = Location.of(properties["input_base"]), properties.get("ready_file")
    number, version = (_whole_number(key, properties.get(key), least=0) for key in ("span", "version"))
    if number is None:
        arguments.check_range()
    if not arguments.has_spans:
        # TFX's own driver, where it runs, fills in the placeholders and names the span apart.
        span = SpanId(number or 0, version)
        if not arguments.patterns and not ready_file:
            return ResolvedArguments(base.uri, span, SpanRecord((span.span,)), options)
        whole = Spans(base, arguments.patterns or {"": Pattern("*")}, ready_file)
        images = whole.selection(whole.newest(SpanRange()))
        return ResolvedArguments(images, span, SpanRecord((span.span,)), options)
    spans = Spans(base, arguments.patterns, ready_file)
    span = spans.newest(asked if number is None else SpanRange(last=number, needs_last=True), version)
    newest = spans.selection(span)
    if asked.count == 1:
        return ResolvedArguments(newest, span, SpanRecord((span.span,)), options)
    history = msgspec.json.decode(properties.get("history") or "{}", type=History)
    earlier, skipped = spans.before(span.span, asked, history.failed)
    unchecked = [each.span for number, each in earlier.items() if number not in history.passed]
    record = SpanRecord((*earlier, span.span), (*unchecked, newest.span), tuple(skipped))
    return ResolvedArguments(replace(newest, earlier=tuple(earlier.values())), span, record, options)
