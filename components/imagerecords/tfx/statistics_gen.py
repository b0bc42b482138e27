"""StatisticsGen for image records, in memory that does not grow with them.

The stock executor reads through a Flatten, at which Beam's local runner keeps every record in memory.
"""

from collections.abc import Iterator
from typing import Any

import apache_beam as beam
import pyarrow as pa
import tensorflow_data_validation as tfdv
from tensorflow_metadata.proto.v0 import schema_pb2
from tfx import components
from tfx.components.statistics_gen.executor import DEFAULT_FILE_NAME
from tfx.dsl.components.base.base_beam_component import BaseBeamComponent
from tfx.dsl.components.base.executor_spec import BeamExecutorSpec
from tfx.types import Channel, artifact_utils, standard_artifacts
from tfx.types.standard_component_specs import EXAMPLES_KEY, STATISTICS_KEY, StatisticsGenSpec
from tfx_bsl.coders.example_coder import ExamplesToRecordBatchDecoder

from imagerecords.checks.batch import Batch
from imagerecords.dataset import names
from imagerecords.dataset.manifest import DatasetInfo, ShardInfo
from imagerecords.dataset.opening import Dataset
from imagerecords.report.statistics import PAGE_FILE, render
from imagerecords.storage import Location
from imagerecords.tfx.base import Artifacts, ShippingExecutor, Spec, channels, source_name

_BATCH_RECORDS = 1000
_BATCH_BYTES = 8 << 20


class StatisticsGenExecutor(ShippingExecutor):
    def Do(self, input_dict: Artifacts, output_dict: Artifacts, exec_properties: dict[str, Any]) -> None:
        examples = artifact_utils.get_single_instance(input_dict[EXAMPLES_KEY])
        statistics = artifact_utils.get_single_instance(output_dict[STATISTICS_KEY])
        dataset = Dataset.open(examples.uri)
        splits = list(dataset.info.splits)
        statistics.split_names = artifact_utils.encode_split_names(splits)
        statistics.span = examples.span
        targets = {n: f"{artifact_utils.get_split_uri([statistics], n)}/{DEFAULT_FILE_NAME}" for n in splits}
        with self._make_beam_pipeline() as pipeline:
            for name in splits:
                _ = (
                    pipeline
                    | f"Shards[{name}]" >> beam.Create(dataset.shards(name))
                    | f"Read[{name}]"
                    >> beam.FlatMap(_record_batches, dataset).with_output_types(pa.RecordBatch)
                    | f"Measure[{name}]" >> tfdv.GenerateStatistics(_stats_options(dataset.info))
                    | f"Write[{name}]" >> tfdv.WriteStatisticsToBinaryFile(targets[name])
                )
        (of_images,) = output_dict["picture_statistics"]
        of_images.split_names, of_images.span = statistics.split_names, statistics.span
        batch, by_split = Batch.of_dataset(dataset.root), {}
        for name in splits:
            measured = _image_statistics(batch.measured(name))
            folder = Location.of(of_images.uri) / names.split_folder(name)
            folder.make_folder()
            (folder / DEFAULT_FILE_NAME).write_bytes(measured.SerializeToString())
            by_split[name] = tfdv.load_stats_binary(targets[name])
            by_split[name].datasets.extend(measured.datasets)
        page = render(by_split, source=source_name(input_dict))
        (Location.of(statistics.uri) / PAGE_FILE).write_bytes(page.encode())


class ImageStatisticsGenSpec(Spec, StatisticsGenSpec):  # type: ignore[misc]
    OUTPUTS = StatisticsGenSpec.OUTPUTS | channels(picture_statistics=standard_artifacts.ExampleStatistics)


class StatisticsGen(components.StatisticsGen):  # type: ignore[misc]
    """Writes TFX's statistics, and a page to view them.

    Inputs:
        examples: The output of an ImageExampleGen, and of no other ExampleGen.

    Outputs:
        statistics: Those of the records' features, as the stock component's.
        picture_statistics: Those of brightness, sharpness, colour, size and format, in the same form. They
            are apart, so that a schema inferred from the first has only what the records hold.
    """

    SPEC_CLASS = ImageStatisticsGenSpec
    EXECUTOR_SPEC = BeamExecutorSpec(StatisticsGenExecutor)

    def __init__(self, examples: Channel) -> None:
        # The stock constructor would build the stock spec.
        BaseBeamComponent.__init__(self, ImageStatisticsGenSpec(examples=examples, exclude_splits="[]"))


def _image_statistics(measured: pa.Table) -> Any:
    frame = measured.to_pandas().add_prefix("picture/")
    return tfdv.generate_statistics_from_dataframe(frame.dropna(axis=1, how="all"))


def _record_batches(shard: ShardInfo, dataset: Dataset) -> Iterator[pa.RecordBatch]:
    decoder = ExamplesToRecordBatchDecoder()
    records, size = [], 0
    for record in dataset.records(shard):
        records.append(record)
        size += len(record)
        if size >= _BATCH_BYTES or len(records) == _BATCH_RECORDS:
            yield decoder.DecodeBatch(records)
            records, size = [], 0
    if records:
        yield decoder.DecodeBatch(records)


def _stats_options(dataset: DatasetInfo) -> tfdv.StatsOptions:
    """Returns options under which images, masks, names and ids are measured, but their values not kept.

    TFDV would hold whole images as "top values", and SchemaGen would turn a small set's file names
    into the list of allowed ones. An image domain is TFDV's only switch for plain bytes.
    """
    hints = schema_pb2.Schema()
    for role in filter(dataset.features.__contains__, ("image", "filename", "mask", "source_id")):
        hints.feature.add(name=dataset.features[role].key, type=schema_pb2.BYTES).image_domain.SetInParent()
    return tfdv.StatsOptions(schema=hints)
