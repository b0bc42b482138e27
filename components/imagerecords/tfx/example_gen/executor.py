"""Runs one conversion into the Examples artifact."""

from dataclasses import replace
from typing import Any

import msgspec
import pyarrow.compute as pc
from tfx.components.example_gen import utils
from tfx.components.util import examples_utils
from tfx.proto import example_gen_pb2
from tfx.types import artifact_utils

from imagerecords.api import conversion
from imagerecords.dataset.catalog import read_catalog
from imagerecords.dataset.manifest import DatasetInfo
from imagerecords.errors import DataError
from imagerecords.reasons import Status
from imagerecords.runners.progress import current_progress
from imagerecords.storage import Location
from imagerecords.tfx.base import SOURCE_NAME, Artifacts, OwnWorkersExecutor
from imagerecords.tfx.example_gen.arguments import ResolvedArguments, resolve_arguments
from imagerecords.wording import printable

# TFX's only name for TFRecords. Its readers tell plain from gzip by the file's suffix.
_FILE_FORMAT = "tfrecords_gzip"


class ExampleGenExecutor(OwnWorkersExecutor):
    """Converts the spans. Without a driver, it chooses them and describes the artifact by itself."""

    def Do(self, input_dict: Artifacts, output_dict: Artifacts, exec_properties: dict[str, Any]) -> None:
        self._log_startup(input_dict, output_dict, exec_properties)
        examples = artifact_utils.get_single_instance(output_dict["examples"])
        resolved = resolve_arguments(exec_properties)
        fingerprint = exec_properties.get(utils.FINGERPRINT_PROPERTY_NAME) or resolved.fingerprint()
        running = replace(resolved.options.run, workers=self._workers(exec_properties))
        options = self.with_beam_flags(replace(resolved.options, run=running))
        dataset = conversion.run(
            resolved.images, examples.uri, options, progress=current_progress.get(), for_training=True
        )
        conversion.log_warnings(dataset)
        _check_input_splits(resolved, dataset, Location.of(examples.uri))
        examples.split_names = artifact_utils.encode_split_names(list(dataset.splits))
        examples_utils.set_payload_format(examples, example_gen_pb2.FORMAT_TF_EXAMPLE)
        examples_utils.set_file_format(examples, _FILE_FORMAT)
        examples.set_string_custom_property(utils.FINGERPRINT_PROPERTY_NAME, fingerprint)
        source = Location.of(resolved.images) if isinstance(resolved.images, str) else resolved.images.root
        examples.set_string_custom_property(SOURCE_NAME, printable(source.name))
        examples.set_int_custom_property(utils.SPAN_PROPERTY_NAME, resolved.span.span)
        examples.set_string_custom_property("spans", msgspec.json.encode(resolved.record).decode())
        if resolved.span.version is not None:
            examples.set_int_custom_property(utils.VERSION_PROPERTY_NAME, resolved.span.version)

    def _workers(self, exec_properties: dict[str, Any]) -> int | None:
        """Returns the number of workers. The driver blanks it for the cache key, but the node has it."""
        node = self._context.pipeline_node if self._context else None
        if node and "workers" in node.parameters.parameters:
            return int(node.parameters.parameters["workers"].field_value.int_value)
        return int(exec_properties.get("workers") or 0) or None


def _check_input_splits(resolved: ResolvedArguments, dataset: DatasetInfo, root: Location) -> None:
    """Refuses an input split without images, which would otherwise vanish or be taken from train."""
    parts = () if isinstance(resolved.images, str) else resolved.images.parts
    if not (folders := [part.prefix for part in parts if part.prefix]):
        return
    if {folder[:-1] for folder in folders} <= set(dataset.class_names):
        raise DataError("A pinned class is named like an input split, so the splits became classes.")
    rows = read_catalog(root, ["path", "status"])
    paths = rows["path"].filter(pc.equal(rows["status"], Status.WRITTEN.value))
    # Among several inputs, each path starts with its input's name.
    has_several = resolved.is_range or len(dataset.inputs) > 1
    own = f"{dataset.inputs[len(resolved.record.held) - 1]}/" if has_several else ""
    for folder in folders:
        if not pc.any(pc.starts_with(paths, own + folder)).as_py():
            raise DataError(
                f"The input split {folder[:-1]!r} has no images in {resolved.span}. Check its pattern."
            )
