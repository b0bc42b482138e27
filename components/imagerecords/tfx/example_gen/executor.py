"""Runs one conversion into the Examples artifact."""

import copy
from dataclasses import replace
from typing import Any

import msgspec
import pyarrow.compute as pc
from tfx.components.example_gen import utils
from tfx.components.util import examples_utils
from tfx.dsl.components.base.base_beam_executor import BaseBeamExecutor
from tfx.proto import example_gen_pb2
from tfx.types import artifact_utils
from tfx.types.standard_component_specs import EXAMPLES_KEY

from imagerecords.api import conversion
from imagerecords.dataset.catalog import read_catalog
from imagerecords.dataset.manifest import DatasetInfo
from imagerecords.errors import DataError
from imagerecords.options import Options
from imagerecords.reasons import Status
from imagerecords.runners.progress import current_progress
from imagerecords.storage import Location
from imagerecords.tfx.base import SOURCE_NAME, Artifacts
from imagerecords.tfx.example_gen.arguments import ResolvedArguments, resolve_arguments
from imagerecords.tfx.example_gen.history import SPANS_PROPERTY_NAME
from imagerecords.tfx.example_gen.spec import WORKERS_KEY
from imagerecords.wording import printable

# TFX's only name for TFRecords. Its readers tell plain from gzip by the file's suffix.
_FILE_FORMAT = "tfrecords_gzip"


class OwnWorkersExecutor(BaseBeamExecutor):  # type: ignore[misc]
    """Hands the pipeline's Beam flags to our own driver, and keeps them from TFX."""

    def __init__(self, context: Any = None) -> None:
        # Given these flags, TFX would package itself for the workers, which need none of it.
        self._beam_flags = tuple(getattr(context, "beam_pipeline_args", None) or ())
        if self._beam_flags:
            context = copy.copy(context)
            context.beam_pipeline_args = []
        super().__init__(context)

    def with_beam_flags(self, options: Options) -> Options:
        return replace(options, run=replace(options.run, beam_arg=self._beam_flags + options.run.beam_arg))


class ExampleGenExecutor(OwnWorkersExecutor):
    """Converts the spans. Without a driver, it chooses them and describes the artifact by itself."""

    def Do(self, input_dict: Artifacts, output_dict: Artifacts, exec_properties: dict[str, Any]) -> None:
        self._log_startup(input_dict, output_dict, exec_properties)
        examples = artifact_utils.get_single_instance(output_dict[EXAMPLES_KEY])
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
        examples.set_string_custom_property(
            SPANS_PROPERTY_NAME, msgspec.json.encode(resolved.record).decode()
        )
        if resolved.span.version is not None:
            examples.set_int_custom_property(utils.VERSION_PROPERTY_NAME, resolved.span.version)

    def _workers(self, exec_properties: dict[str, Any]) -> int | None:
        """Returns the number of workers. The driver blanks it for the cache key, but the node has it."""
        node = self._context.pipeline_node if self._context else None
        if node and WORKERS_KEY in node.parameters.parameters:
            return int(node.parameters.parameters[WORKERS_KEY].field_value.int_value)
        return int(exec_properties.get(WORKERS_KEY) or 0) or None


def _check_input_splits(resolved: ResolvedArguments, dataset: DatasetInfo, root: Location) -> None:
    """Refuses an input split without images, which would otherwise vanish or be taken from train."""
    if not resolved.split_folders:
        return
    if {folder[:-1] for folder in resolved.split_folders} <= set(dataset.class_names):
        raise DataError("A pinned class is named like an input split, so the splits became classes.")
    rows = read_catalog(root, ["path", "status"])
    paths = rows["path"].filter(pc.equal(rows["status"], Status.WRITTEN.value))
    # Among several inputs, each path starts with its input's name.
    own = (
        f"{dataset.inputs[len(resolved.record.held) - 1]}/" if resolved.is_range or dataset.inputs[1:] else ""
    )
    for folder in resolved.split_folders:
        if not pc.any(pc.starts_with(paths, own + folder)).as_py():
            raise DataError(
                f"The input split {folder[:-1]!r} has no images in {resolved.span}. Check its pattern."
            )
