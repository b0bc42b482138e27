"""`cache=True`: rewrites shards with their decoded and resized pixels, as raw ones among the local copies."""

import logging
from collections.abc import Iterator, Mapping
from dataclasses import replace
from itertools import compress, islice
from pathlib import Path

import numpy as np
import tensorflow as tf

from imagerecords import machine
from imagerecords.dataset.tfrecord import ShardWriter
from imagerecords.reader import shard_cache
from imagerecords.reader.decoding import decode_record, feature_spec
from imagerecords.reader.graph import plain
from imagerecords.reader.options import ReadOptions
from imagerecords.reader.selection import SelectedShards, Shard
from imagerecords.reader.stream import RecordStream, WorkerShare
from imagerecords.storage import Location
from imagerecords.storage.local_cache import cache_key
from imagerecords.version import __version__

# About what a record holds beside its image. With boxes or masks, the whole of its source is allowed for.
_FEATURE_BYTES = 512
_CHUNK_BYTES = 2 << 20


def cache_pixels(selection: SelectedShards, options: ReadOptions) -> SelectedShards:
    """Returns the same records with raw pixels of the wanted size, or as they are if those do not fit.

    Only the image changes. Boxes and masks stay on the stored image, and move when they are read.
    """
    image = selection.image
    height, width = options.size or selection.size or (0, 0)
    if (raw := replace(image, encoding="raw", height=height, width=width)) == image:
        return selection
    image_bytes = height * width * image.channels * np.dtype(image.dtype).itemsize
    recipe = (__version__, image, height, width, options.resize, options.filter, options.background)
    here, has_shapes = shard_cache.folder(), bool(selection.annotation_roles)

    def cached(shard: Shard) -> Shard:
        path = here / cache_key(shard.checksum, shard.places.tobytes(), recipe)[:32]
        size = shard.num_examples * (image_bytes + _FEATURE_BYTES) + has_shapes * shard.plain_bytes
        num_bytes = path.stat().st_size if path.exists() else size
        return Shard(Location.of(path), "none", num_bytes, num_examples=shard.num_examples, plain_bytes=size)

    copies = tuple(map(cached, selection.shards))
    is_mine = WorkerShare(selection, options).overlaps([shard.num_examples for shard in copies])
    mine = list(compress(zip(copies, selection.shards, strict=True), is_mine))
    sources = {here / copy.location.name: shard for copy, shard in mine}
    with shard_cache.unless_full():
        if shard_cache.reserve({copy.location.name: copy.num_bytes for copy, _ in mine}):
            with shard_cache.locked(here / "pixels.lock"), tf.init_scope():
                missing = {path: shard for path, shard in sources.items() if not path.exists()}
                _write(missing, selection, options, max(1, _CHUNK_BYTES // image_bytes))
            return replace(selection, shards=copies, image=raw)
    logging.getLogger(__name__).warning(
        f"The pixels of {selection} do not fit in {here}, so each pass decodes them. "
        "IMAGERECORDS_COPIES_LIMIT and IMAGERECORDS_LOCAL_DIR set the room."
    )
    return selection


def _write(
    sources: Mapping[Path, Shard], selection: SelectedShards, options: ReadOptions, chunk_length: int
) -> None:
    key = selection.features["image"].key
    # Nothing is read, or built, before the first record is asked for.
    records = _decoded(replace(selection, shards=tuple(sources.values())), options, chunk_length)
    for place, (path, shard) in enumerate(sources.items(), 1):
        with shard_cache.writing(path, is_locked=True) as file:
            writer = ShardWriter(file, key, "none", compressible=False)
            # The last shard reads to the end, where the stream checks that its source was not replaced.
            for record, pixels in islice(records, shard.num_examples if place < len(sources) else None):
                features = tf.train.Example.FromString(record).features
                del features.feature[key]
                writer.add(pixels, features.SerializeToString())
            writer.finish(path.name)


def _decoded(
    selection: SelectedShards, options: ReadOptions, chunk_length: int
) -> Iterator[tuple[bytes, bytes]]:
    """Yields each record, in the stored order, with the bytes of its resized pixels."""
    options = replace(options, shuffle=False, input_context=None, value_range=None, normalize=False)
    roles = {role: selection.features[role] for role in ("image", "height", "width")}

    def decode(record: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        found = tf.io.parse_single_example(record, {each.key: feature_spec(each) for each in roles.values()})
        parsed = {role: found[each.key] for role, each in roles.items()}
        return record, decode_record(parsed, selection.image, options)

    records = RecordStream(selection, options).one_pass(None)
    untuned = tf.data.Options()
    untuned.autotune.enabled = False  # The tuner would pause at the end.
    chunks = records.map(plain(decode), 2 * machine.available_cores()).batch(chunk_length).prefetch(2)
    for serialized, pixels in chunks.with_options(untuned).as_numpy_iterator():
        yield from zip(serialized, (each.tobytes() for each in pixels), strict=True)
