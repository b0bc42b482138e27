"""The baseline's schema: how it is made from an inferred one, and the step that brings it into a run."""

from pathlib import Path
from typing import Any, ClassVar

from google.protobuf import text_format
from tensorflow_metadata.proto.v0 import schema_pb2
from tfx.dsl.components.base.base_component import BaseComponent
from tfx.dsl.components.base.base_executor import BaseExecutor
from tfx.dsl.components.base.executor_spec import ExecutorClassSpec
from tfx.types import Channel, artifact_utils, standard_artifacts
from tfx.types.component_spec import ChannelParameter, ComponentSpec, ExecutionParameter
from tfx.utils import io_utils

from imagerecords import text
from imagerecords.checks import baseline
from imagerecords.dataset.manifest import DatasetInfo, info
from imagerecords.errors import DataError
from imagerecords.storage import Location
from imagerecords.tfx.base import Artifacts


def editable_schema(schema_artifact: str, dataset: DatasetInfo) -> bytes:
    """Returns the run's schema, less what was true of its sample only by chance."""
    stored = Path(schema_artifact, baseline.SCHEMA).read_bytes()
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


def checked_schema(folder: Location) -> str:
    try:
        content = text.decode(baseline.read_schema(folder)).text
        text_format.Parse(content, schema_pb2.Schema())
    except (text_format.ParseError, UnicodeError) as problem:
        raise DataError(
            f"{folder / baseline.SCHEMA} is not a valid schema, at {problem} Mend that line."
        ) from None
    return content if content.startswith("#") else "#\n" + content


def fitted_schema(content: str, dataset: DatasetInfo) -> str:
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


def checked_digest(folder: Location) -> str:
    """Returns the baseline's digest. It parses the schema too, so a bad edit shows before the conversion."""
    checked_schema(folder)
    return baseline.digest(folder)


class BaselineSchemaSpec(ComponentSpec):  # type: ignore[misc]
    PARAMETERS: ClassVar[dict[str, Any]] = {
        "baseline": ExecutionParameter(type=str),
        "digest": ExecutionParameter(type=str, optional=True),
    }
    INPUTS: ClassVar[dict[str, Any]] = {"examples": ChannelParameter(type=standard_artifacts.Examples)}
    OUTPUTS: ClassVar[dict[str, Any]] = {"schema": ChannelParameter(type=standard_artifacts.Schema)}


class Executor(BaseExecutor):  # type: ignore[misc]
    def Do(self, input_dict: Artifacts, output_dict: Artifacts, exec_properties: dict[str, Any]) -> None:
        target = f"{artifact_utils.get_single_uri(output_dict['schema'])}/{baseline.SCHEMA}"
        content = checked_schema(Location.of(exec_properties["baseline"]))
        if examples := input_dict.get("examples"):  # A spec that an earlier release compiled gives none.
            content = fitted_schema(content, info(artifact_utils.get_single_uri(examples)))
        io_utils.write_bytes_file(target, content.encode())


class BaselineSchema(BaseComponent):  # type: ignore[misc]
    """Imports a baseline's schema. TFX's ImportSchemaGen would miss an edit, and cannot read from S3."""

    SPEC_CLASS = BaselineSchemaSpec
    EXECUTOR_SPEC = ExecutorClassSpec(Executor)

    def __init__(self, examples: Channel, folder: Location, digest: str | None) -> None:
        # Without the baseline's digest, the step must not be cached.
        schema = Channel(type=standard_artifacts.Schema)
        super().__init__(
            spec=BaselineSchemaSpec(examples=examples, baseline=folder.uri, digest=digest, schema=schema)
        )
