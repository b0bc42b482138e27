"""Feeds TensorFlow the records of shards that stay in their store.

To the graph, a chunk of records is a pure function of its place. So the order is that of local files, and
an iterator can be checkpointed, which one over a Python generator cannot.
"""

import threading
from collections import deque
from collections.abc import Iterator, Sequence
from itertools import islice, pairwise

import numpy as np
import pyarrow as pa
import tensorflow as tf
from numpy.typing import NDArray

from imagerecords.dataset import tfrecord
from imagerecords.dataset.foreign.record_file import RecordFile
from imagerecords.reader.guards import WAY_OUT
from imagerecords.reader.selection import Shard
from imagerecords.storage import Location, prefetch

_CHUNK_BYTES = 4 << 20
_AHEAD_BYTES = 32 << 20
_AHEAD_RECORDS = 10_000

_Version = tuple[int | None, int | None]
_Place = tuple[Location, _Version, int]

# These are the shards that passes are in the middle of. Each holds a few megabytes, and one that has been
# dropped is read again from its start.
_paused: deque[tuple[_Place, Iterator[bytes]]] = deque(maxlen=64)
_lock = threading.Lock()


class StreamedShards:
    def __init__(self, shards: Sequence[Shard], record_bytes: int) -> None:
        self._shards = shards
        self._versions = prefetch.each(_version, [shard.location for shard in shards], remote=True)
        self._chunk_length = max(1, _CHUNK_BYTES // record_bytes)
        self._ahead = max(1, min(_AHEAD_BYTES // record_bytes, _AHEAD_RECORDS))

    def records(self, shard: tf.Tensor, start: tf.Tensor, stop: tf.Tensor) -> tf.data.Dataset:
        """Yields a shard's records, from the one numbered `start` up to `stop`."""

        def chunk(first: tf.Tensor) -> tf.data.Dataset:
            place = [shard, first, tf.minimum(first + self._chunk_length, stop)]
            found = tf.numpy_function(self._read, place, tf.string, stateful=False)
            return tf.data.Dataset.from_tensor_slices(tf.ensure_shape(found, [None]))

        firsts = tf.data.Dataset.range(start, stop, self._chunk_length)
        return firsts.flat_map(tf.autograph.experimental.do_not_convert(chunk))

    def read_ahead(self, records: tf.data.Dataset) -> tf.data.Dataset:
        """Lets the next chunk arrive while this one is decoded."""
        return records.prefetch(self._ahead)

    def _read(self, number: int, start: int, stop: int) -> NDArray[np.object_]:
        shard, version = self._shards[number], self._versions[number]
        is_indexed = shard.offsets is not None and shard.compression == "none"
        try:
            records = _by_range(shard, start, stop) if is_indexed else _in_order(shard, version, start, stop)
        finally:  # A replaced shard also looks damaged, and this is then the cause.
            if not is_indexed and _version(shard.location) != version:
                raise _replaced(shard)
        if len(records) != stop - start:
            raise _replaced(shard)
        return np.array(records, object)


def _version(location: Location) -> _Version:
    found = location.stat()
    return found.size, found.mtime_ns


def _replaced(shard: Shard) -> ValueError:
    """Makes the error that TensorFlow turns into an InvalidArgumentError."""
    return ValueError(f"The shard {shard.location} was replaced or removed while it was open. {WAY_OUT}")


def _in_order(shard: Shard, version: _Version, start: int, stop: int) -> list[bytes]:
    """Reads on from where the last chunk ended, or else from the start of the shard."""
    with _lock:
        paused = next((each for each in _paused if each[0] == (shard.location, version, start)), None)
        if paused:
            _paused.remove(paused)
    if paused:
        rest = paused[1]
    else:
        rest = islice(RecordFile(shard.location, shard.compression, shard.num_bytes).records(), start, None)
    records = list(islice(rest, stop - start))
    if stop < shard.span.stop:
        with _lock:
            _paused.append(((shard.location, version, stop), rest))
    return records


def _by_range(shard: Shard, start: int, stop: int) -> list[bytes]:
    """Reads foreign records by their offsets. Each is later checked against its fingerprint."""
    assert shard.offsets is not None
    bounds = [*shard.offsets[start : stop + 1].tolist(), shard.num_bytes][: stop - start + 1]
    file: pa.NativeFile = shard.location.open_ranges()
    try:
        data = file.read_at(bounds[-1] - bounds[0], bounds[0])
    finally:
        file.close()
    return [
        data[first - bounds[0] + tfrecord.HEADER_BYTES : end - bounds[0] - tfrecord.FOOTER_BYTES]
        for first, end in pairwise(bounds)
    ]
