"""Calls an exported model, and keeps its answers about a split as records."""

import functools
import tempfile
from collections.abc import Container, Iterable, Iterator, Mapping, Sequence
from itertools import islice
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import tensorflow as tf
from numpy.typing import NDArray

from imagerecords.dataset import names
from imagerecords.dataset.catalog import Rows
from imagerecords.dataset.foreign.record_file import RecordFile
from imagerecords.dataset.manifest import DatasetInfo, ShardInfo
from imagerecords.dataset.opening import Dataset
from imagerecords.errors import DataError
from imagerecords.labels.types import LABEL_TYPES
from imagerecords.serving import SAVED_MODEL
from imagerecords.storage import Location
from imagerecords.storage.folders import copy_file, file_pairs
from imagerecords.training.settings import EXAMPLES_SIGNATURE, FILES_SIGNATURE

LABEL_KEY, SCORES_KEY, PATH_KEY = "label", "scores", "path"

_BATCH_SIZE = 16


class LoadedModel:
    def __init__(self, folder: Location) -> None:
        with tempfile.TemporaryDirectory(prefix="imagerecords-") as temporary:
            local = Location.of(temporary) if folder.is_remote else folder
            for source, target in file_pairs(folder, local) if folder.is_remote else ():
                copy_file(source, target)
            try:
                self._model = tf.saved_model.load(local.path)
            except Exception as problem:  # TensorFlow and protobuf each raise their own kinds.
                raise DataError(
                    f"The model in {folder} is damaged ({problem!s:.200}). Push it again."
                ) from None

    def on_files(self, images: Sequence[bytes]) -> NDArray[np.float32]:
        """Returns the scores, or the number, for each JPEG or PNG."""
        return _scores(self._model.signatures[FILES_SIGNATURE](images=tf.constant(images)))

    def on_records(self, records: Sequence[bytes]) -> NDArray[np.float32]:
        signature = self._model.signatures[EXAMPLES_SIGNATURE]
        (name,) = signature.structured_input_signature[1]
        return _scores(signature(**{name: tf.constant(records)}))


def in_batches(items: Iterable[Any]) -> Iterator[list[Any]]:
    stream = iter(items)
    return iter(lambda: list(islice(stream, _BATCH_SIZE)), [])


def predict_shard(
    shard: ShardInfo, model: Location, opened: Dataset, keys: Sequence[str], left_out: Container[str]
) -> Iterator[bytes]:
    """Yields for each record one with its path, its label, the model's scores, and the features in `keys`.

    It passes over the records whose paths are in `left_out`.
    """
    dataset = opened.info
    kind, loaded = LABEL_TYPES[dataset.task], _load_cached(model, (model / SAVED_MODEL).stat().mtime_ns)
    for records in in_batches(opened.records(shard)):
        for record, scores in zip(records, loaded.on_records(records), strict=True):
            stored, answer = tf.train.Example.FromString(record).features.feature, tf.train.Example()
            features, path = answer.features.feature, stored[dataset.features["filename"].key]
            if path.bytes_list.value[0].decode() in left_out:
                continue
            label = kind.decode(functools.partial(_values, stored, dataset), dataset)
            features[LABEL_KEY].float_list.value[:] = kind.true_scores(label)
            features[SCORES_KEY].float_list.value[:] = scores.tolist()
            features[PATH_KEY].CopyFrom(path)
            for key in (key for key in keys if key in stored):
                features[key].CopyFrom(stored[key])
            yield answer.SerializeToString()


class Answers(NamedTuple):
    rows: Rows
    """The images' rows in the dataset's catalog."""
    scores: NDArray[np.float32]


def answers_folder(evaluation: Location, split: str) -> Location:
    return evaluation / "predictions" / names.split_folder(split)


def read_answers(evaluation: Location, split: str, table: pa.Table) -> Answers:
    """Returns what the Evaluator kept of a split, in the order of the catalog."""
    paths, scores = [], []
    for file in answers_folder(evaluation, split).children():
        for record in RecordFile(file, "none", file.stat().size).records():
            features = tf.train.Example.FromString(record).features.feature
            paths.append(features[PATH_KEY].bytes_list.value[0].decode())
            scores.append(np.array(features[SCORES_KEY].float_list.value, np.float32))
    rows = np.asarray(
        pc.index_in(pa.array(paths, table["path"].type), table["path"].combine_chunks()), np.int64
    )
    order = np.argsort(rows)
    return Answers(rows[order], np.array(scores)[order])


@functools.lru_cache(maxsize=1)
def _load_cached(folder: Location, version: int | None) -> LoadedModel:
    return LoadedModel(folder)


def _values(stored: Mapping[str, Any], dataset: DatasetInfo, role: str) -> list[Any]:
    feature = dataset.features[role]
    return list(getattr(stored[feature.key], f"{feature.type}_list").value)


def _scores(outputs: Mapping[str, tf.Tensor]) -> NDArray[np.float32]:
    """Takes the scores from the outputs. A model that was saved by other means may have only those."""
    name = next((each for each in (SCORES_KEY, "value") if each in outputs), next(iter(outputs)))
    values = np.asarray(outputs[name], np.float32)
    return values.reshape(len(values), -1)
