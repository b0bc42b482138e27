"""Reads the component's arguments, stock ExampleGen's protos among them, from TFX's execution properties."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import msgspec
from google.protobuf import json_format
from tfx.components.example_gen.utils import SPAN_PROPERTY_NAME, VERSION_PROPERTY_NAME
from tfx.proto import example_gen_pb2, range_config_pb2
from tfx.types.standard_component_specs import (
    INPUT_BASE_KEY,
    INPUT_CONFIG_KEY,
    OUTPUT_CONFIG_KEY,
    RANGE_CONFIG_KEY,
)

from imagerecords.embedding.weights import local_digest
from imagerecords.errors import UsageError
from imagerecords.labels.types import LABEL_TYPES, SingleClass
from imagerecords.options import Options, split_names
from imagerecords.options.records import META_KEY_PREFIX
from imagerecords.sources.opening import Selection
from imagerecords.stages.fingerprint import fingerprint
from imagerecords.storage import Location
from imagerecords.tfx.example_gen.history import History, SpanRecord
from imagerecords.tfx.example_gen.options import decode_options
from imagerecords.tfx.example_gen.spans import Pattern, SpanId, SpanRange, choose_earlier_spans, choose_span
from imagerecords.tfx.example_gen.spec import (
    ASKED_SPAN_KEY,
    BASELINE_KEY,
    EARLIER_CLASSES_KEY,
    HISTORY_KEY,
    LAST_SPANS_KEY,
    OPTIONS_KEY,
    READY_FILE_KEY,
)

_BASELINE_FILE = "baseline.json"


@dataclass(frozen=True, kw_only=True)
class Arguments:
    patterns: dict[str, Pattern]
    """The pattern of each split. There is none without `input_config`."""
    spans: SpanRange | None
    """The spans that are asked for, if any are."""
    ready_file: str | None
    options: Options
    """The options, with what `output_config` adds to them."""

    @property
    def has_spans(self) -> bool:
        return any(pattern.placeholders for pattern in self.patterns.values())


def check_arguments(properties: Mapping[str, Any]) -> None:
    """Refuses what is wrong already, leaving out the runtime parameters and what depends on them."""
    known = {key: value for key, value in properties.items() if isinstance(value, str | None)}
    arguments = _read_arguments(known)
    if INPUT_CONFIG_KEY in known and arguments.spans:
        _require_spans(arguments)


def check_ids_pinned(properties: Mapping[str, Any]) -> None:
    """Refuses spans that would each number their own classes, as they do where no driver runs."""
    # A runtime parameter is judged by its default.
    config = getattr(properties.get(INPUT_CONFIG_KEY), "default", properties.get(INPUT_CONFIG_KEY))
    arguments = _read_arguments({OPTIONS_KEY: properties[OPTIONS_KEY], INPUT_CONFIG_KEY: config})
    labels = arguments.options.labels
    roles = LABEL_TYPES.get(labels.asked_task or "", SingleClass()).features(0, one_hot=False)
    is_pinned = labels.classes or labels.mask_values or properties.get(BASELINE_KEY)
    if (
        (arguments.has_spans or properties.get(RANGE_CONFIG_KEY))
        and roles.keys() & {"label", "mask"}
        and not is_pinned
    ):
        raise UsageError(
            "On a cluster, a span does not inherit the class ids of the one before it, so a new or missing "
            "class would shift the others. Pin them with --classes or --baseline, which in Python are "
            "classes= and baseline=. If the labels are not classes, give --task."
        )


def _require_spans(arguments: Arguments) -> None:
    if not arguments.has_spans:
        raise UsageError(
            "--span, --last-spans and range_config pick spans, so --input-pattern or input_config needs a "
            "pattern with {SPAN} or a date."
        )


def _read_arguments(properties: Mapping[str, Any]) -> Arguments:
    options = decode_options(properties[OPTIONS_KEY])
    patterns = _patterns(_proto(properties, INPUT_CONFIG_KEY, example_gen_pb2.Input))
    if len(patterns) > 1 and options.labels.layout == "classes":
        raise UsageError("layout='classes' would make classes of the input splits. Give classes= instead.")
    if (output := _proto(properties, OUTPUT_CONFIG_KEY, example_gen_pb2.Output)) is not None:
        options = _with_output(options, output.split_config, list(patterns))
    return Arguments(
        patterns=patterns,
        spans=_span_range(properties),
        ready_file=properties.get(READY_FILE_KEY) or None,
        options=options,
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
    span = _whole_number("span", properties.get(ASKED_SPAN_KEY), least=0)
    count = _whole_number("last_spans", properties.get(LAST_SPANS_KEY), least=1)
    config = _proto(properties, RANGE_CONFIG_KEY, range_config_pb2.RangeConfig)
    if config is None:
        return None if span is None and count is None else SpanRange(last=span, count=count or 1)
    if span is not None:
        raise UsageError("span is short for range_config. Give one of them.")
    first, last = config.static_range.start_span_number, config.static_range.end_span_number
    rolling = config.rolling_range
    if config.HasField("static_range") and 0 <= first == last:
        return SpanRange(last=last, count=count or 1)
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


@dataclass(frozen=True, kw_only=True)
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

    @property
    def split_folders(self) -> list[str]:
        """The folders in which the input splits appear, if `input_config` gives several."""
        parts = self.images.parts if isinstance(self.images, Selection) else ()
        return [part.prefix for part in parts if part.prefix]

    def fingerprint(self) -> str:
        inputs, embedding = fingerprint(self.images, self.options), self.options.embedding
        weights = local_digest(embedding.backbone) if embedding.embed else None
        return f"{inputs}-{weights}" if weights else inputs


def resolve_arguments(properties: Mapping[str, Any]) -> ResolvedArguments:
    """Finds the images and classes of a run. It keeps to a driver's span, even if a newer has arrived."""
    arguments = _read_arguments(properties)
    span, images = _span_and_images(properties, arguments)
    baseline = properties.get(BASELINE_KEY)
    earlier = _baseline_file(baseline) if baseline else properties.get(EARLIER_CLASSES_KEY)
    options = arguments.options.starting_from(earlier) if earlier else arguments.options
    record = SpanRecord((span.span,))
    if arguments.has_spans and isinstance(images, Selection):
        images, record = _add_earlier_spans(images, span.span, properties, arguments)
    return ResolvedArguments(images=images, span=span, record=record, options=options)


def _add_earlier_spans(
    newest: Selection, span: int, properties: Mapping[str, Any], arguments: Arguments
) -> tuple[Selection, SpanRecord]:
    if not arguments.spans or arguments.spans.count == 1:
        return newest, SpanRecord((span,))
    base = Location.of(properties[INPUT_BASE_KEY])
    history = msgspec.json.decode(properties.get(HISTORY_KEY) or "{}", type=History)
    earlier, skipped = choose_earlier_spans(
        base, arguments.patterns, arguments.ready_file, arguments.spans, span, history.failed
    )
    unchecked = [each.span for number, each in earlier.items() if number not in history.passed]
    record = SpanRecord((*earlier, span), (*unchecked, newest.span), tuple(skipped))
    return replace(newest, earlier=tuple(earlier.values())), record


def _span_and_images(properties: Mapping[str, Any], arguments: Arguments) -> tuple[SpanId, str | Selection]:
    base = Location.of(properties[INPUT_BASE_KEY])
    # Kubeflow hands every number over as a float.
    span, version = (
        None if properties.get(key) is None else int(properties[key])
        for key in (SPAN_PROPERTY_NAME, VERSION_PROPERTY_NAME)
    )
    if arguments.has_spans:
        asked = arguments.spans or SpanRange()
        # A range may end in a gap, but a span that is named must be there.
        is_open = span is None and (asked.first or asked.last is None or asked.count is None)
        last, first = asked.last if span is None else span, asked.first if is_open else None
        return choose_span(base, arguments.patterns, arguments.ready_file, last, version, first)
    if span is None and arguments.spans:
        _require_spans(arguments)
    # TFX's own driver, where it runs, fills in the placeholders and names the span apart.
    named = SpanId(span or 0, version)
    if not arguments.patterns and not arguments.ready_file:
        return named, base.uri
    return named, choose_span(base, arguments.patterns or {"": Pattern("*")}, arguments.ready_file)[1]


def _baseline_file(folder: str) -> str:
    file = Location.of(folder) / _BASELINE_FILE
    if not file.exists():
        raise UsageError(
            f"There is no baseline in {folder}: it has no {_BASELINE_FILE}. Save one with "
            "`imagerecords run --save-baseline DIR`."
        )
    return file.uri
