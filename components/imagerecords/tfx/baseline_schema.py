"""The baseline's schema: how it is made from an inferred one, and the step that brings it into a run."""

from google.protobuf import text_format
from tensorflow_metadata.proto.v0 import schema_pb2
from tfx.dsl.component.experimental.annotations import InputArtifact, OutputArtifact, Parameter
from tfx.dsl.component.experimental.decorators import component
from tfx.types.standard_artifacts import Examples, Schema

from imagerecords import text
from imagerecords.checks import baseline
from imagerecords.dataset.manifest import DatasetInfo, info
from imagerecords.errors import DataError
from imagerecords.storage import Location
from imagerecords.tfx.base import output_folder


@component  # type: ignore[untyped-decorator]
def BaselineSchema(
    examples: InputArtifact[Examples],
    schema: OutputArtifact[Schema],
    folder: Parameter[str],
    digest: Parameter[str] = None,
) -> None:
    """Imports a baseline's schema. TFX's ImportSchemaGen would miss an edit, and cannot read from S3.

    Args:
        examples: The output of an ImageExampleGen, which gives a one-hot label its length.
        schema: Gets the schema of the baseline in `folder`.
        digest: The baseline's, for the cache key. Without it, the step must not be cached.
    """
    content, parsed = _read_schema(Location.of(folder))
    dataset = info(examples.uri)
    if dataset.label_encoding == "one-hot":  # The gate's own checks judge a change of the classes.
        label = dataset.features["label"]
        for feature in parsed.feature:
            is_one_hot = feature.name == label.key and feature.type == schema_pb2.FLOAT
            if is_one_hot and len(feature.shape.dim) == 1 and feature.shape.dim[0].size != label.length:
                feature.shape.dim[0].size = label.length
                content = _as_text(parsed)
    (output_folder(schema) / baseline.SCHEMA).write_bytes(content.encode())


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
    return _as_text(schema).encode()


def baseline_digest(folder: Location) -> str:
    """Returns the baseline's digest. It parses the schema too, so a bad edit shows before the conversion."""
    _read_schema(folder)
    return baseline.digest(folder)


def _read_schema(folder: Location) -> tuple[str, schema_pb2.Schema]:
    """Returns the text of a baseline's schema, which starts with a comment, and what it says."""
    try:
        content = text.decode(baseline.read_schema(folder)).text
        schema = text_format.Parse(content, schema_pb2.Schema())
    except (text_format.ParseError, UnicodeError) as problem:
        raise DataError(
            f"{folder / baseline.SCHEMA} is not a valid schema, at {problem} Mend that line."
        ) from None
    return content if content.startswith("#") else "#\n" + content, schema


def _as_text(schema: schema_pb2.Schema) -> str:
    return baseline.SCHEMA_PREFACE + str(text_format.MessageToString(schema, as_utf8=True))
