"""The component that looks at Examples with a pretrained backbone, and what later steps read of it."""

import json
import os
from dataclasses import replace
from typing import Any, ClassVar

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from tfx.dsl.components.base.base_beam_component import BaseBeamComponent
from tfx.dsl.components.base.executor_spec import BeamExecutorSpec
from tfx.types import Channel, artifact_utils, standard_artifacts
from tfx.types.component_spec import ChannelParameter, ComponentSpec, ExecutionParameter
from tfx.types.experimental import simple_artifacts

from imagerecords.api.check import looked_at, survey_of
from imagerecords.checks.batch import Batch
from imagerecords.dataset import catalog, manifest, names
from imagerecords.dataset.manifest import DatasetInfo
from imagerecords.dataset.vectors import Embeddings, as_column, as_vectors
from imagerecords.embedding.weights import local_digest
from imagerecords.options import Options
from imagerecords.report.page import render
from imagerecords.report.review import review_table
from imagerecords.runners.progress import TerminalProgress, current_progress
from imagerecords.storage import Location
from imagerecords.tfx.base import Artifacts
from imagerecords.tfx.example_gen.executor import OwnWorkersExecutor
from imagerecords.tfx.example_gen.options import decode_options, encode_options
from imagerecords.tfx.example_gen.spec import OPTIONS_KEY

EMBEDDINGS_KEY = "embeddings"
REVIEW_FILE = "review.csv"
_VECTORS_FILE, _SUMMARY_FILE = "vectors.parquet", "summary.json"
_BACKBONE_KEY = b"imagerecords.backbone"
_ROWS_AT_ONCE = 65_536


class EmbeddingGenSpec(ComponentSpec):  # type: ignore[misc]
    PARAMETERS: ClassVar[dict[str, Any]] = {
        OPTIONS_KEY: ExecutionParameter(type=str),
        "digest": ExecutionParameter(type=str, optional=True),
    }
    INPUTS: ClassVar[dict[str, Any]] = {"examples": ChannelParameter(type=standard_artifacts.Examples)}
    OUTPUTS: ClassVar[dict[str, Any]] = {EMBEDDINGS_KEY: ChannelParameter(type=simple_artifacts.File)}


class Executor(OwnWorkersExecutor):
    def Do(self, input_dict: Artifacts, output_dict: Artifacts, exec_properties: dict[str, Any]) -> None:
        folder = Location.of(artifact_utils.get_single_uri(output_dict[EMBEDDINGS_KEY]))
        folder.make_folder()
        options = self.with_beam_flags(decode_options(exec_properties[OPTIONS_KEY]))
        batch = Batch.of_dataset(artifact_utils.get_single_uri(input_dict["examples"]))
        # A pod's log gets a line now and then, with the time that is left.
        batch = looked_at(batch, options, folder / "_scratch", current_progress.get() or TerminalProgress())
        survey = survey_of(batch)
        catalog.write_catalog(batch.catalog, folder)
        _write_vectors(batch, folder / _VECTORS_FILE)
        (folder / names.REPORT).write_bytes(render(survey).encode())
        (folder / REVIEW_FILE).write_bytes(review_table(survey))
        (folder / _SUMMARY_FILE).write_bytes(survey.info.to_json().encode())


class EmbeddingGen(BaseBeamComponent):  # type: ignore[misc]
    """Gives each image of ImageExampleGen a vector, and finds wrong labels, outliers and altered copies.

    Args:
        examples: The output of an ImageExampleGen.
        backbone: A model on Hugging Face, a KerasHub preset, or a folder that the step can read.
        cache_dir: Keeps the vectors for later runs. Without it they stay on the machine that ran the step.
        beam_arg: Beam's flags. If they name a runner, its workers embed the images.

    Outputs:
        embeddings: A folder with vectors.parquet, report.html, review.csv and summary.json.
    """

    SPEC_CLASS = EmbeddingGenSpec
    EXECUTOR_SPEC = BeamExecutorSpec(Executor)

    def __init__(
        self,
        examples: Channel,
        *,
        backbone: str | os.PathLike[str] | None = None,
        cache_dir: str | os.PathLike[str] | None = None,
        beam_arg: tuple[str, ...] = (),
    ) -> None:
        given = {"embed": True, "backbone": backbone, "cache_dir": cache_dir, "beam_arg": beam_arg}
        options = Options.from_mapping(given)
        spec = EmbeddingGenSpec(
            examples=examples,
            options=encode_options(options),
            digest=local_digest(options.embedding.backbone),
            embeddings=Channel(type=simple_artifacts.File),
        )
        super().__init__(spec=spec)


def read_summary(artifact: str) -> DatasetInfo:
    """Returns the dataset's manifest, with the findings and warnings that the backbone added."""
    file = Location.of(artifact) / _SUMMARY_FILE
    return manifest.parse(file.read_bytes(), file)


def read_batch(examples: str, artifact: str | None) -> Batch:
    """Returns the Examples, as EmbeddingGen saw them if it ran."""
    batch = Batch.of_dataset(examples)
    if artifact is None:
        return batch
    with (Location.of(artifact) / _VECTORS_FILE).open_input() as file:
        stored = pq.read_table(file, columns=["row", "vector"])
    places = np.full(len(batch.catalog), -1)
    places[stored["row"].to_numpy()] = np.arange(len(stored))
    backbone = json.loads(stored.schema.metadata[_BACKBONE_KEY])
    embeddings = Embeddings(**backbone, vectors=as_vectors(stored["vector"]), places=places)
    table = catalog.read_catalog(Location.of(artifact))
    return replace(batch, info=read_summary(artifact), catalog=table, embeddings=embeddings)


def _write_vectors(batch: Batch, target: Location) -> None:
    seen = batch.embeddings
    assert seen is not None
    about = {_BACKBONE_KEY: json.dumps({"backbone": seen.backbone, "digest": seen.digest})}

    def part(rows: catalog.Rows) -> pa.Table:
        named = {name: batch.catalog[name].take(rows).cast(pa.string()) for name in ("path", "split")}
        return pa.table(
            {"row": rows, **named, "vector": as_column(seen.vectors[seen.places[rows]])}, metadata=about
        )

    rows = np.flatnonzero(seen.places >= 0)
    with target.open_output() as file, pq.ParquetWriter(file, part(rows[:0]).schema) as writer:
        for start in range(0, len(rows), _ROWS_AT_ONCE):
            writer.write_table(part(rows[start : start + _ROWS_AT_ONCE]))
