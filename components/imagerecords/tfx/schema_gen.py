"""Fits TFX's schema to image records."""

import json
import os
from typing import Any

import tensorflow_data_validation as tfdv
from tensorflow_metadata.proto.v0 import schema_pb2
from tfx import components
from tfx.components.schema_gen import executor
from tfx.components.statistics_gen import stats_artifact_utils
from tfx.dsl.components.base.executor_spec import ExecutorClassSpec
from tfx.types import Artifact, artifact_utils
from tfx.types.standard_component_specs import EXCLUDE_SPLITS_KEY, SCHEMA_KEY, STATISTICS_KEY
from tfx_bsl.tfxio import tensor_representation_util

from imagerecords.dataset.features import OBJECT_PREFIX
from imagerecords.tfx.base import Artifacts

_DEFAULTS = {
    schema_pb2.INT: ("int_value", -1),
    schema_pb2.FLOAT: ("float_value", -1),
    schema_pb2.BYTES: ("bytes_value", b""),
}


class SchemaExecutor(executor.Executor):  # type: ignore[misc]
    def Do(self, input_dict: Artifacts, output_dict: Artifacts, exec_properties: dict[str, Any]) -> None:
        features = _features_by_split(artifact_utils.get_single_instance(input_dict[STATISTICS_KEY]))
        # With the splits that lack labels, TFDV would mark those as deprecated.
        skipped = [split for split, own in features.items() if len(own) < max(map(len, features.values()))]
        super().Do(input_dict, output_dict, exec_properties | {EXCLUDE_SPLITS_KEY: json.dumps(skipped)})
        folder = artifact_utils.get_single_uri(output_dict[SCHEMA_KEY])
        path = os.path.join(folder, executor.DEFAULT_FILE_NAME)
        schema = tfdv.load_schema_text(path)
        for feature in schema.feature:
            feature.ClearField("bool_domain")
            if feature.name.startswith(OBJECT_PREFIX):  # The next image may have any number of objects.
                feature.ClearField("shape_type")
        if skipped:
            _give_defaults(schema, set.intersection(*features.values()))
        tfdv.write_schema_text(schema, path)


def _features_by_split(statistics: Artifact) -> dict[str, set[str]]:
    return {
        split: {
            each.path.step[0]
            for each in stats_artifact_utils.load_statistics(statistics, split).proto().datasets[0].features
        }
        for split in artifact_utils.decode_split_names(statistics.split_names)
    }


def _give_defaults(schema: Any, in_every_split: set[str]) -> None:
    """Lets whatever parses by the schema read an unlabelled record, with -1 or "" for a label."""
    representations = tensor_representation_util.InferTensorRepresentationsFromSchema(schema)
    for feature in schema.feature:
        if feature.name not in in_every_split and representations[feature.name].HasField("dense_tensor"):
            field, value = _DEFAULTS[feature.type]
            setattr(representations[feature.name].dense_tensor.default_value, field, value)
    tensor_representation_util.SetTensorRepresentationsInSchema(schema, representations)


class SchemaGen(components.SchemaGen):  # type: ignore[misc]
    """TFX's SchemaGen, except that no integer is taken for a boolean, and a split may lack its labels.

    Inputs:
        statistics: The output of a StatisticsGen.

    Outputs:
        schema: The schema that fits them.
    """

    EXECUTOR_SPEC = ExecutorClassSpec(SchemaExecutor)
