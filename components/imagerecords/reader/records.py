"""The stream of serialized records, in stored or in seeded order."""

import functools
from typing import Any

import tensorflow as tf

from imagerecords.reader.remote import readable
from imagerecords.reader.selection import Selection

_COMPRESSION_TYPES = {"none": "", "gzip": "GZIP", "zlib": "ZLIB"}

# The writer has mixed the classes already, so the buffer only has to make epochs differ. It holds encoded
# records and is capped in bytes, whatever the size of the pictures.
_SHUFFLE_BYTES = 64 << 20
_SHUFFLE_RECORDS = 10_000

# Fixed, and not tuned to the machine, because it decides the order.
_SHARDS_AT_ONCE = 8

# For records this large a read buffer saves no calls, and costs a copy.
_UNBUFFERED_BYTES = 128 << 10


def records(
    selection: Selection, share: range, *, shuffle: bool, seed: int, epoch: tf.Tensor | None
) -> tf.data.Dataset:
    """Each record once, of those whose places in stored order are in `share`.

    Shuffled, the order depends only on the seed and the epoch. Without an epoch, each pass is the next.
    """
    files, kinds, skips, takes = [], [], [], []
    first = 0
    for shard in selection.shards:
        start, stop = max(share.start - first, 0), min(share.stop - first, shard.num_examples)
        if start < stop:
            files.append(shard)
            kinds.append(_COMPRESSION_TYPES[shard.compression])
            skips.append(start)
            takes.append(stop - start)
        first += shard.num_examples
    paths = [str(location) for location in readable(files)]
    texts = (tf.constant(column, tf.string) for column in (paths, kinds))
    numbers = (tf.constant(column, tf.int64) for column in (skips, takes))
    shards = tf.data.Dataset.from_tensor_slices((*texts, *numbers))
    open_shard = _opener(selection.record_bytes)
    if not shuffle or not share:
        return shards.flat_map(open_shard)
    mixed = _shuffled(shards, len(paths), seed, epoch).interleave(
        open_shard,
        cycle_length=min(len(paths), _SHARDS_AT_ONCE),
        num_parallel_calls=tf.data.AUTOTUNE,
        deterministic=True,
    )
    buffer_length = min(_SHUFFLE_BYTES // selection.record_bytes, _SHUFFLE_RECORDS, len(share))
    return _shuffled(mixed, max(2, buffer_length), seed, epoch)


def _shuffled(
    dataset: tf.data.Dataset, buffer_length: int, seed: int, epoch: tf.Tensor | None
) -> tf.data.Dataset:
    """`Dataset.shuffle` would mix in the global seed, on which workers need not agree."""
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


def _opener(record_bytes: int) -> Any:
    buffer_size = 0 if record_bytes >= _UNBUFFERED_BYTES else None

    def open_shard(path: tf.Tensor, kind: tf.Tensor, skip: tf.Tensor, take: tf.Tensor) -> tf.data.Dataset:
        return tf.data.TFRecordDataset(path, kind, buffer_size).skip(skip).take(take)

    return tf.autograph.experimental.do_not_convert(open_shard)
