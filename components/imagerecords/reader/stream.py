"""The serialized records of one pass: which of them a worker reads, and in what order."""

import functools
import threading
from collections import deque
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import islice, pairwise

import numpy as np
import pyarrow as pa
import tensorflow as tf
from numpy.typing import NDArray

from imagerecords.dataset import tfrecord
from imagerecords.dataset.foreign.record_file import RecordFile
from imagerecords.reader.guards import WAY_OUT, ManifestGuard
from imagerecords.reader.options import ReadOptions
from imagerecords.reader.python_steps import call_python
from imagerecords.reader.selection import SelectedShards, Shard
from imagerecords.reader.shard_cache import fetch_copies
from imagerecords.storage import Location, prefetch

_COMPRESSION_TYPES = {"none": "", "gzip": "GZIP", "zlib": "ZLIB"}

# This decides the order, so it is not tuned to the machine.
_RUNS_AT_ONCE = 8
# Scattered runs are short enough for the shuffle buffer to hold this many.
_RUNS_IN_THE_BUFFER = 1024

# For records this large a read buffer saves no calls, and costs a copy.
_UNBUFFERED_BYTES = 128 << 10

_CHUNK_BYTES = 4 << 20
_AHEAD_BYTES = 32 << 20
_AHEAD_RECORDS = 10_000

_Version = tuple[int | None, int | None]
_Place = tuple[Location, _Version, int]

# These are the shards that passes are in the middle of. Each holds a few megabytes, and one that has been
# dropped is read again from its start.
_paused: deque[tuple[_Place, Iterator[bytes]]] = deque(maxlen=64)
_lock = threading.Lock()


@dataclass(frozen=True)
class WorkerShare:
    """One worker's records. Shares differ by one at most, whatever the shards."""

    total: int
    worker: int
    workers: int

    @classmethod
    def of(cls, selection: SelectedShards, options: ReadOptions) -> "WorkerShare":
        context = options.input_context
        place = (context.input_pipeline_id, context.num_input_pipelines) if context else (0, 1)
        return cls(selection.num_examples, *place)

    def bounds(self, epoch: tf.Tensor | int) -> tuple[tf.Tensor | int, tf.Tensor | int]:
        """Returns where the share starts and stops.

        The workers have the longer shares in turn. One that always had a shorter one would get ahead of
        the others, and so read its own records more often.
        """
        start = self.total * self.worker + epoch % self.workers
        return start // self.workers, (start + self.total) // self.workers

    def overlaps(self, counts: NDArray[np.int64], epochs: int | None) -> NDArray[np.bool_]:
        """Tells which of the runs of these lengths, laid end to end, the worker ever reads from."""
        ends = np.cumsum(counts)
        start, stop = self.bounds(0)[0], self.bounds(0 if epochs == 1 else self.workers - 1)[1]
        return np.asarray(np.maximum(ends - counts, start) < np.minimum(ends, stop))

    @property
    def lengths(self) -> list[int]:
        """The length in each epoch, up to where they repeat."""
        return [stop - start for start, stop in map(self.bounds, range(self.workers))]


@dataclass(frozen=True, eq=False)
class _Runs:
    """Runs of adjacent records, which make up the selection when laid end to end."""

    shards: NDArray[np.int64]
    offsets: NDArray[np.int64]
    """The byte of its shard at which each starts."""
    starts: NDArray[np.int64]
    """The record of its shard at which each starts."""
    counts: NDArray[np.int64]

    @classmethod
    def whole_shards(cls, selection: SelectedShards) -> "_Runs":
        counts = np.array([shard.num_examples for shard in selection.shards], np.int64)
        starts = np.array([shard.span.start for shard in selection.shards], np.int64)
        return cls(np.arange(len(counts)), np.zeros_like(counts), starts, counts)

    @classmethod
    def scattered(cls, selection: SelectedShards) -> "_Runs":
        """Cuts the shards into short runs, in a mixed order on which all workers agree."""
        length = max(1, min(selection.buffer_length, selection.num_examples) // _RUNS_IN_THE_BUFFER)
        parts = []
        for number, shard in enumerate(selection.shards):
            assert shard.offsets is not None
            firsts = np.arange(0, shard.num_examples, length)
            counts = np.minimum(length, shard.num_examples - firsts)
            columns = [np.full_like(firsts, number), shard.offsets[firsts], firsts, counts]
            parts.append(np.stack(columns, axis=1))
        return cls(*np.random.RandomState(0).permutation(np.concatenate(parts)).T)


class RecordStream:
    """Opens a worker's share of the shards, pass after pass."""

    def __init__(self, selection: SelectedShards, options: ReadOptions, share: WorkerShare) -> None:
        self._selection, self._share, self._seed = selection, share, options.seed
        self._shuffle = selection.shuffles(options.shuffle)
        runs = _Runs.scattered(selection) if selection.scatter else _Runs.whole_shards(selection)
        firsts = np.cumsum(runs.counts) - runs.counts
        mine = share.overlaps(runs.counts, options.epochs)
        used, places = np.unique(runs.shards[mine], return_inverse=True)
        columns = [places, runs.offsets[mine], runs.starts[mine], firsts[mine], runs.counts[mine]]
        self._runs = np.stack(columns, axis=1)
        shards = [selection.shards[number] for number in used]
        self._picked = self._picked_starts = None
        if any(len(shard.span) > shard.num_examples for shard in shards):
            picked = [each.records for each in shards]
            self._picked = tf.constant(np.concatenate(picked), tf.int64)
            self._picked_starts = np.cumsum([0, *map(len, picked)])
        locations = fetch_copies(shards)
        self._files = [
            (str(location), _COMPRESSION_TYPES[shard.compression])
            for location, shard in zip(locations, shards, strict=True)
        ]
        is_streamed = any(location.is_remote for location in locations)
        self._streamed = StreamedShards(shards, selection.record_bytes) if is_streamed else None
        self._guard = None if is_streamed else ManifestGuard.of(shards, locations)

    def one_pass(self, epoch: tf.Tensor | None) -> tf.data.Dataset:
        """Yields the records. Shuffled, the order depends only on the seed and the epoch.

        Without an epoch, each pass is the next.
        """
        records = self._records(epoch)
        return self._streamed.read_ahead(records) if self._streamed else records

    def _records(self, epoch: tf.Tensor | None) -> tf.data.Dataset:
        runs = len(self._runs)
        if not runs:
            return tf.data.Dataset.from_tensor_slices(tf.constant([], tf.string))
        bounds = self._share.bounds(0 if epoch is None else epoch)
        opened = tf.autograph.experimental.do_not_convert(lambda number: self._open(number, *bounds))
        numbers = tf.data.Dataset.range(runs)
        if not self._shuffle:
            return numbers.flat_map(opened)
        mixed = shuffle_by_seed(numbers, runs, self._seed, epoch).interleave(
            opened,
            cycle_length=min(runs, _RUNS_AT_ONCE),
            num_parallel_calls=tf.data.AUTOTUNE,
            deterministic=True,
        )
        buffer_length = min(self._selection.buffer_length, max(self._share.lengths))
        return shuffle_by_seed(mixed, max(2, buffer_length), self._seed, epoch)

    def _open(self, number: tf.Tensor, start: tf.Tensor | int, stop: tf.Tensor | int) -> tf.data.Dataset:
        shard, offset, record, first, count = tf.unstack(tf.gather(self._runs, number))
        skip, end = (tf.clip_by_value(bound - first, 0, count) for bound in (start, stop))
        if self._picked is None:
            return self._read(shard, offset, record, skip, end)
        # The slice leaves gaps, where it passes over the members of groups that lie outside it.
        at = tf.gather(self._picked_starts, shard)
        places = self._picked[at + skip : at + end] - record
        stop = tf.reduce_max(tf.concat([places + 1, [0]], 0))
        start = tf.reduce_min(tf.concat([places, [stop]], 0))
        is_picked = tf.scatter_nd(places[:, None] - start, tf.ones_like(places), [stop - start]) > 0
        records = self._read(shard, offset, record, start, stop)
        marked = tf.data.Dataset.zip((records, tf.data.Dataset.from_tensor_slices(is_picked)))
        keep, first_of = map(tf.autograph.experimental.do_not_convert, (lambda _, m: m, lambda r, _: r))
        return marked.filter(keep).map(first_of)

    def _read(
        self, shard: tf.Tensor, offset: tf.Tensor, record: tf.Tensor, skip: tf.Tensor, end: tf.Tensor
    ) -> tf.data.Dataset:
        """Yields a run's records from `skip` up to `end`. The run starts at this byte, and this record."""
        if self._streamed:
            return self._streamed.records(shard, record + skip, record + end)
        path, compression = tf.unstack(tf.gather(self._files, shard))
        if self._selection.scatter:
            # Only the raw operation can start in the middle of a file.
            variant = tf.raw_ops.TFRecordDatasetV2(
                filenames=path, compression_type=compression, buffer_size=0, byte_offsets=offset
            )
            stored = tf.data.experimental.from_variant(variant, tf.TensorSpec([], tf.string))
        else:
            buffer_size = 0 if self._selection.record_bytes >= _UNBUFFERED_BYTES else None
            stored = tf.data.TFRecordDataset(path, compression, buffer_size)
            skip, end = record + skip, record + end
        records = stored.skip(skip).take(end - skip)
        return self._guard.around(records, shard) if self._guard else records


def shuffle_by_seed(
    dataset: tf.data.Dataset, buffer_length: int, seed: int, epoch: tf.Tensor | None
) -> tf.data.Dataset:
    """Shuffles by this seed alone. `Dataset.shuffle` mixes in the global one, on which workers may differ."""
    specs = tf.nest.flatten(dataset.element_spec)
    if epoch is None:
        # The generator counts passes, even where tf.distribute rebuilds the pipeline for each.
        shuffle = functools.partial(
            tf.raw_ops.ShuffleDatasetV3, seed_generator=tf.raw_ops.DummySeedGenerator()
        )
    else:
        shuffle = tf.raw_ops.ShuffleDataset  # A generator made within flat_map could not be checkpointed.
    variant = shuffle(
        input_dataset=tf.data.experimental.to_variant(dataset),
        buffer_size=buffer_length,
        seed=seed,
        seed2=1 if epoch is None else epoch + 1,  # Two zeros would mean no seed.
        reshuffle_each_iteration=epoch is None,
        output_types=[spec.dtype for spec in specs],
        output_shapes=[spec.shape for spec in specs],
    )
    return tf.data.experimental.from_variant(variant, dataset.element_spec)


def random_seeds(
    options: ReadOptions, share: WorkerShare, epoch: tf.Tensor | None, purpose: int
) -> tf.data.Dataset:
    """Yields seeds for stateless sampling without end. They differ by pass, worker and purpose."""
    seed = int(np.random.SeedSequence([options.seed, share.worker, purpose]).generate_state(1)[0]) + 1
    types = {"output_types": [tf.int64], "output_shapes": [tf.TensorShape([])]}
    if epoch is None:
        generator = tf.raw_ops.DummySeedGenerator()
        variant = tf.raw_ops.RandomDatasetV2(
            seed=seed, seed2=1, seed_generator=generator, rerandomize_each_iteration=True, **types
        )
    else:
        variant = tf.raw_ops.RandomDataset(seed=seed, seed2=epoch + 1, **types)
    return tf.data.experimental.from_variant(variant, tf.TensorSpec([], tf.int64)).batch(2, True)


class StreamedShards:
    """Feeds TensorFlow the records of shards that stay in their store.

    To the graph, a chunk of records is a pure function of its place. So the order is that of local files, and
    an iterator can be checkpointed, which one over a Python generator cannot.
    """

    def __init__(self, shards: Sequence[Shard], record_bytes: int) -> None:
        self._shards = shards
        self._versions = prefetch.each(_version, [shard.location for shard in shards], remote=True)
        self._chunk_length = max(1, _CHUNK_BYTES // record_bytes)
        self._ahead = max(1, min(_AHEAD_BYTES // record_bytes, _AHEAD_RECORDS))

    def records(self, shard: tf.Tensor, start: tf.Tensor, stop: tf.Tensor) -> tf.data.Dataset:
        """Yields a shard's records, from the one numbered `start` up to `stop`."""

        def chunk(first: tf.Tensor) -> tf.data.Dataset:
            place = [shard, first, tf.minimum(first + self._chunk_length, stop)]
            found = call_python(self._read, place, tf.string, "stream_from_the_store")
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
