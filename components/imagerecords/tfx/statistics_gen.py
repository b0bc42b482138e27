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
from tfx.types import Artifact, Channel, artifact_utils, standard_artifacts
from tfx.types.standard_component_specs import StatisticsGenSpec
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
        (examples,), (statistics,) = input_dict["examples"], output_dict["statistics"]
        (of_images,) = output_dict["picture_statistics"]
        dataset = Dataset.open(examples.uri)
        splits = list(dataset.info.splits)
        for artifact in (statistics, of_images):
            artifact.split_names, artifact.span = artifact_utils.encode_split_names(splits), examples.span
        with self._make_beam_pipeline() as pipeline:
            for name in splits:
                read = beam.FlatMap(_record_batches, dataset).with_output_types(pa.RecordBatch)
                _ = (
                    pipeline
                    | f"Shards[{name}]" >> beam.Create(dataset.shards(name))
                    | f"Read[{name}]" >> read
                    | f"Measure[{name}]" >> tfdv.GenerateStatistics(_stats_options(dataset.info))
                    | f"Write[{name}]" >> tfdv.WriteStatisticsToBinaryFile(_file(statistics, name).uri)
                )
        batch, by_split = Batch.of_dataset(dataset.root), {}
        for name in splits:
            frame = batch.measured(name).to_pandas().add_prefix("picture/")
            measured = tfdv.generate_statistics_from_dataframe(frame.dropna(axis=1, how="all"))
            _file(of_images, name).parent.make_folder()
            _file(of_images, name).write_bytes(measured.SerializeToString())
            by_split[name] = tfdv.load_stats_binary(_file(statistics, name).uri)
            by_split[name].datasets.extend(measured.datasets)
        page = render(by_split, source=source_name(examples))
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


def _file(statistics: Artifact, split: str) -> Location:
    return Location.of(statistics.uri) / names.split_folder(split) / str(DEFAULT_FILE_NAME)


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
