"""Embeds Examples with a pretrained backbone, and reads the result for later steps."""

import json
import os
from dataclasses import replace
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from tfx.dsl.components.base.base_beam_component import BaseBeamComponent
from tfx.dsl.components.base.executor_spec import BeamExecutorSpec
from tfx.types import Channel
from tfx.types.experimental.simple_artifacts import File
from tfx.types.standard_artifacts import Examples

from imagerecords.api.run import embed_dataset
from imagerecords.checks.audit import Audit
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
from imagerecords.tfx.base import (
    Artifacts,
    OwnWorkersExecutor,
    Spec,
    channels,
    output_folder,
    source_name,
    strings,
)
from imagerecords.tfx.example_gen.options import decode_options, encode_options

REVIEW_FILE = "review.csv"
_VECTORS_FILE, _SUMMARY_FILE = "vectors.parquet", "summary.json"
_BACKBONE_KEY = b"imagerecords.backbone"
_ROWS_AT_ONCE = 65_536


class EmbeddingGenSpec(Spec):
    PARAMETERS = strings("options") | strings("digest", optional=True)
    INPUTS = channels(examples=Examples)
    OUTPUTS = channels(embeddings=File)


class EmbeddingGenExecutor(OwnWorkersExecutor):
    def Do(self, input_dict: Artifacts, output_dict: Artifacts, exec_properties: dict[str, Any]) -> None:
        (examples,), folder = input_dict["examples"], output_folder(*output_dict["embeddings"])
        options = self.with_beam_flags(decode_options(exec_properties["options"]))
        progress = current_progress.get() or TerminalProgress()  # A pod's log gets a line now and then.
        batch = embed_dataset(Batch.of_dataset(examples.uri), options, folder / "_scratch", progress)
        audit = Audit.of(batch)
        catalog.write_catalog(batch.catalog, folder)
        _write_vectors(batch, folder / _VECTORS_FILE)
        (folder / names.REPORT).write_bytes(render(audit, source=source_name(examples)).encode())
        (folder / REVIEW_FILE).write_bytes(review_table(audit))
        (folder / _SUMMARY_FILE).write_bytes(audit.info.to_json().encode())


class EmbeddingGen(BaseBeamComponent):  # type: ignore[misc]
    """Gives each image of ImageExampleGen a vector, and finds wrong labels, outliers and altered copies.

    Args:
        backbone: A model on Hugging Face, a KerasHub preset, or a folder that the step can read.
        cache_dir: Keeps the vectors for later runs. Without it they stay on the machine that ran the step.
        beam_arg: Beam's flags. If they name a runner, its workers embed the images.

    Inputs:
        examples: The output of an ImageExampleGen.

    Outputs:
        embeddings: A folder with vectors.parquet, report.html, review.csv and summary.json.
    """

    SPEC_CLASS = EmbeddingGenSpec
    EXECUTOR_SPEC = BeamExecutorSpec(EmbeddingGenExecutor)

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
        digest = local_digest(options.embedding.backbone)
        super().__init__(EmbeddingGenSpec(examples=examples, options=encode_options(options), digest=digest))


def read_summary(examples: str, artifact: str | None) -> DatasetInfo:
    """Returns the Examples' manifest, with the findings and warnings that EmbeddingGen added, if it ran."""
    if artifact is None:
        return manifest.info(examples)
    file = Location.of(artifact) / _SUMMARY_FILE
    return manifest.parse(file.read_bytes(), file)


def read_batch(examples: str, artifact: str | None) -> Batch:
    """Returns the Examples, with the vectors and findings of EmbeddingGen, if it ran."""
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
    return replace(batch, info=read_summary(examples, artifact), catalog=table, embeddings=embeddings)


def _write_vectors(batch: Batch, target: Location) -> None:
    embeddings = batch.embeddings
    assert embeddings is not None
    about = {_BACKBONE_KEY: json.dumps({"backbone": embeddings.backbone, "digest": embeddings.digest})}

    def part(rows: catalog.Rows) -> pa.Table:
        named = {name: batch.catalog[name].take(rows).cast(pa.string()) for name in ("path", "split")}
        return pa.table(
            {"row": rows, **named, "vector": as_column(embeddings.vectors[embeddings.places[rows]])},
            metadata=about,
        )

    rows = np.flatnonzero(embeddings.places >= 0)
    with target.open_output() as file, pq.ParquetWriter(file, part(rows[:0]).schema) as writer:
        for start in range(0, len(rows), _ROWS_AT_ONCE):
            writer.write_table(part(rows[start : start + _ROWS_AT_ONCE]))
