"""Calls an exported model, and keeps what the Evaluator has of a split: its answers, and any vectors."""

import functools
import os
import tempfile
from collections.abc import Container, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
import tensorflow as tf
from numpy.typing import NDArray

from imagerecords.checks.batch import Batch
from imagerecords.dataset import catalog, names
from imagerecords.dataset.catalog import Rows
from imagerecords.dataset.manifest import DatasetInfo, ShardInfo
from imagerecords.dataset.opening import Dataset
from imagerecords.dataset.tfrecord import RecordFile
from imagerecords.dataset.vectors import Vectors, as_column, as_vectors
from imagerecords.embedding.vectors import embed
from imagerecords.embedding.weights import Weights
from imagerecords.errors import DataError
from imagerecords.runners.driver import Driver
from imagerecords.runners.progress import TerminalProgress, current_progress
from imagerecords.serving import SAVED_MODEL, read_facts
from imagerecords.storage import Location
from imagerecords.storage.folders import copy_file, file_pairs
from imagerecords.streams import diverted_output
from imagerecords.training.scored import Scored, scorer_for
from imagerecords.training.scoring import Values
from imagerecords.training.settings import EXAMPLES_SIGNATURE, FILES_SIGNATURE

LABEL_KEY, SCORES_KEY, PATH_KEY = "label", "scores", "path"

_BATCH_SIZE = 16
_VECTORS_FILE = "vectors.parquet"
_PROOFS = 8
# This is a share of the scores' range. Vectors are computed in int8, and the SavedModel in float32.
_TOLERANCE = 0.1


class LoadedModel:
    def __init__(self, folder: Location) -> None:
        with tempfile.TemporaryDirectory(prefix="imagerecords-") as temporary:
            if folder.is_remote:
                for source, target in file_pairs(folder, Location.of(temporary)):
                    copy_file(source, target)
            try:
                self._model = tf.saved_model.load(temporary if folder.is_remote else folder.path)
            except Exception as problem:  # TensorFlow and protobuf each raise their own kinds.
                raise DataError(
                    f"The model in {folder} is damaged ({problem!s:.200}). Push it again."
                ) from None
        self.signatures: Mapping[str, Any] = dict(self._model.signatures)

    def on_files(self, images: Sequence[bytes]) -> Values:
        """Returns for each JPEG or PNG its scores, its number, its mask, or a row for each of its objects."""
        return _answers(self.signatures[FILES_SIGNATURE](images=tf.constant(images)))

    def on_stream(self, images: Iterable[bytes]) -> Iterator[Values]:
        """Yields the answer about each of any number of files."""
        for files in _in_batches(images):
            with diverted_output(Path(os.devnull)):  # TensorFlow reports on each optimisation that it skips.
                answers = self.on_files(files)
            yield from answers

    def on_records(self, records: Sequence[bytes]) -> Values:
        signature = self.signatures[EXAMPLES_SIGNATURE]
        (name,) = signature.structured_input_signature[1]
        return _answers(signature(**{name: tf.constant(records)}))

    @property
    def takes_vectors(self) -> bool:
        return any(name.startswith(head_signature("")) for name in self.signatures)

    def on_vectors(self, key: str, vectors: Vectors) -> NDArray[np.float32]:
        return _answers(self.signatures[head_signature(key)](vectors=tf.constant(vectors, tf.float32)))


def head_signature(key: str) -> str:
    """Names the signature of a head on the frozen backbone whose weights have this key."""
    return f"from_vectors_{key[:16]}"


def load_model(folder: Location) -> LoadedModel:
    """Returns the model, which is loaded once in a process."""
    return _load_cached(folder, (folder / SAVED_MODEL).stat().mtime_ns)


@dataclass(frozen=True)
class KeptVectors:
    """The vectors of the scored images, in the Evaluator's folder. They spare a model its backbone."""

    key: str
    by_path: Mapping[str, Vectors]

    @classmethod
    @functools.lru_cache(maxsize=1)
    def read(cls, evaluation: Location) -> "KeptVectors | None":
        if not (evaluation / _VECTORS_FILE).exists():
            return None
        table = pq.read_table(pa.BufferReader((evaluation / _VECTORS_FILE).read_bytes()))
        by_path = dict(zip(table["path"].to_pylist(), as_vectors(table["vector"]), strict=True))
        return cls(table.schema.metadata[b"key"].decode(), by_path)

    def write(self, evaluation: Location) -> None:
        columns = {"path": list(self.by_path), "vector": as_column(np.array(list(self.by_path.values())))}
        with (evaluation / _VECTORS_FILE).open_atomic() as file:
            pq.write_table(pa.table(columns, metadata={"key": self.key}), file)

    def scores(self, model: LoadedModel, paths: Iterable[str]) -> NDArray[np.float32]:
        return model.on_vectors(self.key, np.array([self.by_path[path] for path in paths]))

    def proven_scores(self, model: LoadedModel, batch: Batch, rows: Rows) -> NDArray[np.float32] | None:
        """Returns the head's scores for these rows, if the whole model gives the same for a few of them."""
        if head_signature(self.key) not in model.signatures:
            return None
        scores = self.scores(model, catalog.cells(batch.catalog, "path", rows))
        few = np.unique(np.linspace(0, len(rows) - 1, _PROOFS, dtype=int))
        gaps = np.abs(model.on_files(list(batch.files(rows[few]))) - scores[few])
        return scores if gaps.max() <= _TOLERANCE * np.ptp(scores) else None


def embed_rows(batch: Batch, rows: Rows, weights: Weights, cache_dir: str | None) -> Vectors | None:
    """Returns the backbone's vector of each of these images, or None if any is damaged."""
    progress = current_progress.get() or TerminalProgress()
    found = embed(batch.catalog, rows, batch.images, weights, cache_dir, Driver(), progress)
    progress.finish()
    return None if (found.places[rows] < 0).any() else found.vectors[found.places[rows]]


def _in_batches(items: Iterable[Any]) -> Iterator[list[Any]]:
    stream = iter(items)
    return iter(lambda: list(islice(stream, _BATCH_SIZE)), [])


def predict_shard(
    model: Location,
    opened: Dataset,
    keys: Sequence[str],
    left_out: Container[str],
    evaluation: Location,
    shard: ShardInfo,
) -> Iterator[bytes]:
    """Yields for each record one with its path, its label, the model's scores, and the features in `keys`.

    It passes over the records whose paths are in `left_out`.
    """
    dataset = opened.info
    scorer, loaded, kept = scorer_for(dataset.task), load_model(model), KeptVectors.read(evaluation)
    facts = read_facts(model) if scorer.needs_export else None
    for records in _in_batches(opened.records(shard)):
        examples = [tf.train.Example.FromString(record).features.feature for record in records]
        paths = [_values(stored, dataset, "filename")[0].decode() for stored in examples]
        found = kept.scores(loaded, paths) if kept else loaded.on_records(records)
        for stored, path, scores in zip(examples, paths, found, strict=True):
            if path in left_out:
                continue
            answer = tf.train.Example()
            features = answer.features.feature
            record = functools.partial(_values, stored, dataset)
            features[LABEL_KEY].float_list.value[:] = scorer.label_of_record(record, dataset)
            features[SCORES_KEY].float_list.value[:] = scorer.summarise(scores, record, facts).tolist()
            features[PATH_KEY].bytes_list.value.append(path.encode())
            for key in (key for key in keys if key in stored):
                features[key].CopyFrom(stored[key])
            yield answer.SerializeToString()


def answers_folder(evaluation: Location, split: str) -> Location:
    return evaluation / "predictions" / names.split_folder(split)


def read_answers(evaluation: Location, split: str, batch: Batch, model: Location) -> Scored:
    """Returns what the Evaluator kept of a split, in the order of the catalog."""
    table, paths, scores = batch.catalog, [], []
    for file in answers_folder(evaluation, split).children():
        for record in RecordFile(file, "none", file.stat().size).records():
            features = tf.train.Example.FromString(record).features.feature
            paths.append(features[PATH_KEY].bytes_list.value[0].decode())
            scores.append(np.array(features[SCORES_KEY].float_list.value, np.float32))
    places = pc.index_in(pa.array(paths, table["path"].type), table["path"].combine_chunks())
    rows = np.asarray(places, np.int64)
    order = np.argsort(rows)
    return Scored.of(batch, split, rows[order], [scores[at] for at in order], model=model)


@functools.lru_cache(maxsize=1)
def _load_cached(folder: Location, version: int | None) -> LoadedModel:
    return LoadedModel(folder)


def _values(stored: Mapping[str, Any], dataset: DatasetInfo, role: str) -> list[Any]:
    feature = dataset.features[role]
    return list(getattr(stored[feature.key], f"{feature.type}_list").value)


def _answers(outputs: Mapping[str, tf.Tensor]) -> Values:
    """Takes the answers from the outputs. A model that was saved by other means may have only scores."""
    if {"boxes", "labels"} <= outputs.keys():
        return np.dstack([outputs[name] for name in ("boxes", "labels", SCORES_KEY)])
    if "mask" in outputs and SCORES_KEY not in outputs:
        return np.asarray(outputs["mask"])
    name = next((each for each in (SCORES_KEY, "value") if each in outputs), next(iter(outputs)))
    values = np.asarray(outputs[name], np.float32)
    return values.reshape(len(values), -1)
