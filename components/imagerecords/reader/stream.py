"""The serialized records of one pass: which of them a worker reads, and in what order."""

import re
import threading
from collections import deque
from collections.abc import Iterator, Sequence
from contextlib import closing
from dataclasses import replace
from functools import partial
from itertools import islice, pairwise

import numpy as np
import tensorflow as tf
from numpy.typing import ArrayLike, NDArray

from imagerecords.dataset import names, tfrecord
from imagerecords.reader.graph import WAY_OUT, call_python, fingerprints, plain
from imagerecords.reader.options import ReadOptions
from imagerecords.reader.selection import SelectedShards, Shard
from imagerecords.reader.shard_cache import fetch_copies
from imagerecords.storage import Location, prefetch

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


class WorkerShare:
    """One worker's records. Shares differ by one at most, whatever the shards."""

    def __init__(self, selection: SelectedShards, options: ReadOptions) -> None:
        self.total, self._epochs = selection.num_examples, options.epochs
        self.worker, self.workers = options.worker_place
        # The share's length in each epoch, up to where they repeat.
        self.lengths = [stop - start for start, stop in map(self.bounds, range(self.workers))]

    def bounds(self, epoch: tf.Tensor | int | None) -> tuple[tf.Tensor | int, tf.Tensor | int]:
        """Returns where the share starts and stops.

        The workers have the longer shares in turn. One that always had a shorter one would get ahead of
        the others, and so read its own records more often.
        """
        start = self.total * self.worker + (0 if epoch is None else epoch % self.workers)
        return start // self.workers, (start + self.total) // self.workers

    def overlaps(self, counts: ArrayLike) -> NDArray[np.bool_]:
        """Tells which of the runs of these lengths, laid end to end, the worker ever reads from."""
        ends = np.cumsum(counts)
        start, stop = self.bounds(0)[0], self.bounds(0 if self._epochs == 1 else self.workers - 1)[1]
        return np.asarray(np.maximum(ends - counts, start) < np.minimum(ends, stop))


def _runs(selection: SelectedShards) -> NDArray[np.int64]:
    """Returns runs of adjacent records, which make up the selection when laid end to end.

    Each has its shard's number, the byte and the record of that shard at which it starts, and its length.
    They are whole shards or, to scatter them, short ones in a mixed order on which all workers agree.
    """
    shards = enumerate(selection.shards)
    if not selection.scatter:
        rows = [(number, 0, shard.span.start, shard.num_examples) for number, shard in shards]
        return np.array(rows, np.int64).reshape(-1, 4)
    length = max(1, min(selection.buffer_length, selection.num_examples) // _RUNS_IN_THE_BUFFER)
    parts = []
    for number, shard in shards:
        assert shard.offsets is not None
        firsts = np.arange(0, shard.num_examples, length)
        counts = np.minimum(length, shard.num_examples - firsts)
        parts.append(np.column_stack([np.full_like(firsts, number), shard.offsets[firsts], firsts, counts]))
    return np.random.RandomState(0).permutation(np.concatenate(parts))


class RecordStream:
    """Opens a worker's share of the shards, pass after pass.

    What is random depends only on the seed and the epoch. Without an epoch, each pass is the next.
    """

    def __init__(self, selection: SelectedShards, options: ReadOptions) -> None:
        self._selection, self._seed = selection, options.seed
        self._shuffle = selection.shuffles(options.shuffle)
        self.share = WorkerShare(selection, options)
        numbers, offsets, starts, counts = _runs(selection).T
        mine = self.share.overlaps(counts)
        firsts = np.cumsum(counts) - counts  # Where each run starts in the whole selection.
        used, renumbered = np.unique(numbers[mine], return_inverse=True)
        self._runs = np.column_stack([renumbered, offsets[mine], starts[mine], firsts[mine], counts[mine]])
        shards = [selection.shards[number] for number in used]
        self._picked = None
        if any(len(shard.span) > shard.num_examples for shard in shards):
            self._picked = tf.constant(np.concatenate([each.places for each in selection.shards]), tf.int64)
        shards = [  # A copy cannot change, so it needs no manifest.
            shard if place == shard.location else replace(shard, location=place, manifest=None)
            for shard, place in zip(shards, fetch_copies(shards), strict=True)
        ]
        self._files = [(str(shard.location), shard.compression_type) for shard in shards]
        self._guard = ManifestGuard(shards)
        is_streamed = any(shard.location.is_remote for shard in shards)
        self._streamed = StreamedShards(shards, selection.record_bytes) if is_streamed else None

    def one_pass(self, epoch: tf.Tensor | None) -> tf.data.Dataset:
        if not (runs := len(self._runs)):
            return tf.data.Dataset.from_tensor_slices(tf.constant([], tf.string))
        bounds = self.share.bounds(epoch)
        opened = plain(lambda number: self._open(number, *bounds))
        numbers = tf.data.Dataset.range(runs)
        if self._shuffle:
            mixed = self.shuffled(numbers, epoch, runs).interleave(
                opened, min(runs, _RUNS_AT_ONCE), num_parallel_calls=tf.data.AUTOTUNE, deterministic=True
            )
            records = self.shuffled(mixed, epoch)
        else:
            records = numbers.flat_map(opened)
        # The next chunk arrives from the store while this one is decoded.
        return records.prefetch(self._streamed.ahead) if self._streamed else records

    def shuffled(
        self, dataset: tf.data.Dataset, epoch: tf.Tensor | None, buffer_length: int | None = None
    ) -> tf.data.Dataset:
        """Shuffles scalars. `Dataset.shuffle` mixes in the global seed, on which workers may differ."""
        spec = dataset.element_spec
        if epoch is None:
            # The generator counts passes, even where tf.distribute rebuilds the pipeline for each.
            shuffle = partial(tf.raw_ops.ShuffleDatasetV3, seed_generator=tf.raw_ops.DummySeedGenerator())
        else:
            shuffle = tf.raw_ops.ShuffleDataset  # A generator made within flat_map could not be checkpointed.
        variant = shuffle(
            input_dataset=tf.data.experimental.to_variant(dataset),
            buffer_size=buffer_length or max(2, min(self._selection.buffer_length, max(self.share.lengths))),
            seed=self._seed,
            seed2=1 if epoch is None else epoch + 1,  # Two zeros would mean no seed.
            reshuffle_each_iteration=epoch is None,
            output_types=[spec.dtype],
            output_shapes=[spec.shape],
        )
        return tf.data.experimental.from_variant(variant, spec)

    def random_seeds(self, epoch: tf.Tensor | None, purpose: int) -> tf.data.Dataset:
        """Yields seeds for stateless sampling without end. They differ by pass, worker and purpose."""
        seed = int(np.random.SeedSequence([self._seed, self.share.worker, purpose]).generate_state(1)[0]) + 1
        types = {"output_types": [tf.int64], "output_shapes": [tf.TensorShape([])]}
        if epoch is None:
            generator = tf.raw_ops.DummySeedGenerator()
            variant = tf.raw_ops.RandomDatasetV2(
                seed=seed, seed2=1, seed_generator=generator, rerandomize_each_iteration=True, **types
            )
        else:
            variant = tf.raw_ops.RandomDataset(seed=seed, seed2=epoch + 1, **types)
        return tf.data.experimental.from_variant(variant, tf.TensorSpec([], tf.int64)).batch(2, True)

    def _open(self, number: tf.Tensor, start: tf.Tensor | int, stop: tf.Tensor | int) -> tf.data.Dataset:
        """Yields those of a run's records that lie between these places of the whole selection."""
        shard, offset, record, first, count = tf.unstack(tf.gather(self._runs, number))
        skip, end = (tf.clip_by_value(bound - first, 0, count) for bound in (start, stop))
        if self._picked is None:
            return self._read(shard, offset, record, skip, end)
        # The slice leaves gaps, where it passes over the members of groups that lie outside it.
        places = self._picked[first + skip : first + end] - record
        stop = tf.reduce_max(tf.concat([places + 1, [0]], 0))
        start = tf.reduce_min(tf.concat([places, [stop]], 0))
        is_picked = tf.scatter_nd(places[:, None] - start, tf.ones_like(places), [stop - start]) > 0
        records = self._read(shard, offset, record, start, stop)
        marked = tf.data.Dataset.zip((records, tf.data.Dataset.from_tensor_slices(is_picked)))
        return marked.filter(plain(lambda _, mark: mark)).map(plain(lambda record, _: record))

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
            stored = tf.data.experimental.from_variant(variant, tf.TensorSpec([], tf.string)).skip(skip)
        else:
            buffer_size = 0 if self._selection.record_bytes >= _UNBUFFERED_BYTES else None
            stored = tf.data.TFRecordDataset(path, compression, buffer_size).skip(record + skip)
        return self._guard.around(stored.take(end - skip), shard)


class StreamedShards:
    """Feeds TensorFlow the records of shards that stay in their store.

    To the graph, a chunk of records is a pure function of its place. So the order is that of local files, and
    an iterator can be checkpointed, which one over a Python generator cannot.
    """

    def __init__(self, shards: Sequence[Shard], record_bytes: int) -> None:
        self._shards = shards
        self._versions = prefetch.each(_version, [shard.location for shard in shards], remote=True)
        self._chunk_length = max(1, _CHUNK_BYTES // record_bytes)
        self.ahead = max(1, min(_AHEAD_BYTES // record_bytes, _AHEAD_RECORDS))

    def records(self, shard: tf.Tensor, start: tf.Tensor, stop: tf.Tensor) -> tf.data.Dataset:
        """Yields a shard's records, from the one numbered `start` up to `stop`."""

        def chunk(first: tf.Tensor) -> tf.data.Dataset:
            place = [shard, first, tf.minimum(first + self._chunk_length, stop)]
            found = call_python(self._read, place, tf.string, "stream_from_the_store")
            return tf.data.Dataset.from_tensor_slices(tf.ensure_shape(found, [None]))

        return tf.data.Dataset.range(start, stop, self._chunk_length).flat_map(plain(chunk))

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
    rest = paused[1] if paused else islice(shard.records(), start, None)
    records = list(islice(rest, stop - start))
    if stop < shard.span.stop:
        with _lock:
            _paused.append(((shard.location, version, stop), rest))
    return records


def _by_range(shard: Shard, start: int, stop: int) -> list[bytes]:
    """Reads foreign records by their offsets. Each is later checked against its fingerprint."""
    assert shard.offsets is not None
    bounds = [*shard.offsets[start : stop + 1].tolist(), shard.num_bytes][: stop - start + 1]
    with closing(shard.location.open_ranges()) as file:
        data = file.read_at(bounds[-1] - bounds[0], bounds[0])
    return [
        data[first - bounds[0] + tfrecord.HEADER_BYTES : end - bounds[0] - tfrecord.FOOTER_BYTES]
        for first, end in pairwise(bounds)
    ]


class ManifestGuard:
    """Checks that a shard is still in its manifest, which a conversion removes before it touches one.

    TensorFlow opens each shard by its name, whenever a pass reaches it. The checks are graph operations,
    since a Python function would tie the dataset to this process.
    """

    def __init__(self, shards: Sequence[Shard]) -> None:
        with tf.init_scope():
            known = {data: int(fingerprints([data])[0]) for data in {s.manifest for s in shards} if data}
        self._as_opened = np.array([known[s.manifest] if s.manifest else -1 for s in shards], np.int64)
        self._rows = list(map(_guard_row, shards))

    def around(self, records: tf.data.Dataset, shard: tf.Tensor) -> tf.data.Dataset:
        """Checks before the shard is opened, and again after it, since it may be overwritten in place."""
        if (self._as_opened < 0).all():
            return records
        nothing = tf.data.Dataset.from_tensors(shard).map(plain(self._check)).unbatch()
        return nothing.concatenate(records).concatenate(nothing)

    def _check(self, shard: tf.Tensor) -> tf.Tensor:
        """Returns an empty batch of records, or fails. A shard without a manifest passes."""
        path, glob, entry, message = tf.unstack(tf.gather(self._rows, shard))
        as_opened = tf.gather(self._as_opened, shard)

        def is_listed() -> tf.Tensor:
            text = tf.io.read_file(path)
            # A rerun may write another manifest, and keep this shard as it is.
            is_same = fingerprints(text) == as_opened
            return tf.cond(is_same, lambda: True, lambda: tf.strings.regex_full_match(text, entry))

        def is_there_and_listed() -> tf.Tensor:
            return tf.cond(tf.size(tf.io.matching_files(glob)) > 0, is_listed, lambda: False)

        is_sound = tf.cond(as_opened < 0, lambda: True, is_there_and_listed)
        with tf.control_dependencies([tf.Assert(is_sound, [message])]):
            return tf.fill(tf.zeros([1], tf.int64), message)


def _guard_row(shard: Shard) -> tuple[str, str, str, str]:
    """Returns the manifest's path, that as a glob, a pattern for the shard's entry in it, and a message."""
    folder = shard.location.parent
    manifest = str(folder.parent / names.MANIFEST)
    return (
        manifest,
        re.sub(r"[*?\[\\]", r"\\\g<0>", manifest),
        rf'(?s).*"{shard.checksum}"[^{{}}]*"\Q{folder.name}/{shard.location.name}\E".*',
        f"The dataset in {folder.parent} was replaced or removed while it was open. {WAY_OUT}",
    )
