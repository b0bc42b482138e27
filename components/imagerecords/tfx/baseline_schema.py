"""The baseline's schema: how it is made from an inferred one, and the step that brings it into a run."""

from typing import Any

from google.protobuf import text_format
from tensorflow_metadata.proto.v0 import schema_pb2
from tfx.dsl.components.base.base_component import BaseComponent
from tfx.dsl.components.base.base_executor import BaseExecutor
from tfx.dsl.components.base.executor_spec import ExecutorClassSpec
from tfx.types import Channel
from tfx.types.standard_artifacts import Examples, Schema

from imagerecords import text
from imagerecords.checks import baseline
from imagerecords.dataset.manifest import DatasetInfo, info
from imagerecords.errors import DataError
from imagerecords.storage import Location
from imagerecords.tfx.base import Artifacts, Spec, channels, folders, strings


def editable_schema(artifact: Location, dataset: DatasetInfo) -> bytes:
    """Returns the run's schema for a baseline, without the value lists and shapes that may vary."""
    stored = (artifact / baseline.SCHEMA).read_bytes()
    if stored.startswith(b"#"):  # Only a baseline's has comments. Its edits are passed on as they are.
        return stored
    schema = text_format.Parse(stored, schema_pb2.Schema())
    # Lists of the values seen would make an anomaly of the first PNG, or of each new patient.
    del schema.string_domain[:]
    schema.ClearField("tensor_representation_group")  # It would repeat each shape, and miss any edit.
    varying = {feature.key for feature in dataset.features.values() if feature.length is None}
    for feature in schema.feature:
        feature.ClearField("domain_info")
        if feature.name in varying:
            feature.ClearField("shape_type")
    return (baseline.SCHEMA_PREFACE + str(text_format.MessageToString(schema, as_utf8=True))).encode()


def _read_schema(folder: Location) -> str:
    try:
        content = text.decode(baseline.read_schema(folder)).text
        text_format.Parse(content, schema_pb2.Schema())
    except (text_format.ParseError, UnicodeError) as problem:
        raise DataError(
            f"{folder / baseline.SCHEMA} is not a valid schema, at {problem} Mend that line."
        ) from None
    return content if content.startswith("#") else "#\n" + content


def _resize_one_hot_label(content: str, dataset: DatasetInfo) -> str:
    """Gives a one-hot label the length that it now has. The gate's own checks judge the classes."""
    if dataset.label_encoding != "one-hot":
        return content
    label, schema = dataset.features["label"], text_format.Parse(content, schema_pb2.Schema())
    for feature in schema.feature:
        is_one_hot = feature.name == label.key and feature.type == schema_pb2.FLOAT
        if is_one_hot and len(feature.shape.dim) == 1 and feature.shape.dim[0].size != label.length:
            feature.shape.dim[0].size = label.length
            return baseline.SCHEMA_PREFACE + str(text_format.MessageToString(schema, as_utf8=True))
    return content


def baseline_digest(folder: Location) -> str:
    """Returns the baseline's digest. It parses the schema too, so a bad edit shows before the conversion."""
    _read_schema(folder)
    return baseline.digest(folder)


class BaselineSchemaSpec(Spec):
    PARAMETERS = strings("baseline") | strings("digest", optional=True)
    INPUTS = channels(examples=Examples)
    OUTPUTS = channels(schema=Schema)


class BaselineSchemaExecutor(BaseExecutor):  # type: ignore[misc]
    def Do(self, input_dict: Artifacts, output_dict: Artifacts, exec_properties: dict[str, Any]) -> None:
        folder = folders(input_dict, output_dict)
        content = _resize_one_hot_label(
            _read_schema(Location.of(exec_properties["baseline"])), info(folder["examples"])
        )
        (folder["schema"] / baseline.SCHEMA).write_bytes(content.encode())


class BaselineSchema(BaseComponent):  # type: ignore[misc]
    """Imports a baseline's schema. TFX's ImportSchemaGen would miss an edit, and cannot read from S3.

    Without the baseline's `digest`, it must not be cached.

    Inputs:
        examples: The output of an ImageExampleGen, which gives a one-hot label its length.

    Outputs:
        schema: The baseline's schema.
    """

    SPEC_CLASS = BaselineSchemaSpec
    EXECUTOR_SPEC = ExecutorClassSpec(BaselineSchemaExecutor)

    def __init__(self, examples: Channel, folder: Location, digest: str | None) -> None:
        super().__init__(BaselineSchemaSpec(examples=examples, baseline=folder.uri, digest=digest))
