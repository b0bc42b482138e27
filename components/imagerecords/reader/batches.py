"""Joins the steps into one `tf.data` pipeline: records, parse, decode, batch, repeat."""

import math
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import tensorflow as tf

from imagerecords import machine
from imagerecords.dataset.layout import TFDS_BOXES, TFDS_EDGES
from imagerecords.labels.types import LABEL_TYPES
from imagerecords.reader import augmenting
from imagerecords.reader.decoding import decode_raw, decode_record, feature_spec, rescale
from imagerecords.reader.graph import fingerprints, places_among, plain
from imagerecords.reader.labels import PARSERS, follow_image, padded_batches, spatial_roles
from imagerecords.reader.options import ReadOptions, extra_features
from imagerecords.reader.pixel_cache import cache_pixels
from imagerecords.reader.selection import SelectedShards
from imagerecords.reader.stream import RecordStream

# This much is parsed at once, where images are then decoded one by one.
_PARSE_RECORDS = 64
_PARSE_BYTES = 4 << 20
# The tuner stops at one call a core, which leaves each core waiting between two images.
_CALLS_A_CORE = 4

# In balancing, repeats of a record lie near each other, so beyond this many the records are read again.
_MOST_REPEATS = 4
# That costs reading, though no decoding, so it has a limit too.
_MOST_ROUNDS = 8


def read(selection: SelectedShards, options: ReadOptions) -> tf.data.Dataset:
    if options.graph_only is None:
        options = replace(options, graph_only=_may_run_elsewhere())
    # Where no batch is short, saying so drops nothing and makes the batch dimension static too. But given
    # static shapes, tf.distribute drops a last step that has no batch for some replica.
    if options.batch_size and not options.input_context and not selection.num_examples % options.batch_size:
        options = replace(options, drop_remainder=True)
    if options.cache:
        selection = cache_pixels(selection, options)
    stream = RecordStream(selection, options)

    def one_pass(epoch: tf.Tensor | None = None) -> tf.data.Dataset:
        records = stream.one_pass(epoch)
        if options.balance:
            start, stop = stream.share.bounds(epoch)
            records = _balance(records, stream.random_seeds(epoch, 0), selection).take(stop - start)
            records = stream.shuffled(records, epoch)
        seeds = stream.random_seeds(epoch, 1) if options.augment else None
        return _elements(records, seeds, selection, options)

    whole = math.floor if options.drop_remainder else math.ceil
    batches = [whole(length / (options.batch_size or 1)) for length in stream.share.lengths[: options.epochs]]
    if options.epochs == 1 or not any(batches):
        dataset, steps = one_pass(), batches[0]
    else:
        # Epochs are counted, since a restored `repeat` loses its place in the sequence of orders.
        dataset = tf.data.Dataset.range(options.epochs or tf.int64.max).flat_map(plain(one_pass))
        steps = tf.data.INFINITE_CARDINALITY
        if options.epochs:
            rounds, rest = divmod(options.epochs, len(batches))
            steps = rounds * sum(batches) + sum(batches[:rest])
    dataset = dataset.apply(tf.data.experimental.assert_cardinality(steps))
    return dataset.prefetch(tf.data.AUTOTUNE).with_options(_settings(options))


def _may_run_elsewhere() -> bool:
    """Tells whether a strategy may send the pipeline to a TPU's host or a remote worker, away from Python."""
    devices = [tf.DeviceSpec.from_string(each.name) for each in tf.config.list_logical_devices()]
    return any(each.device_type == "TPU" or each.job != devices[0].job for each in devices)


def _settings(options: ReadOptions) -> tf.data.Options:
    # TensorFlow's first choice, to shard by file, fails where there are fewer files than workers.
    policy = tf.data.experimental.AutoShardPolicy
    chosen = tf.data.Options()
    chosen.experimental_distribute.auto_shard_policy = policy.OFF if options.input_context else policy.DATA
    # TensorFlow would size its threads and buffers by the node, whatever the container's limits.
    if cores := machine.cpu_quota():
        chosen.autotune.cpu_budget = chosen.threading.private_threadpool_size = cores
    if machine.container_memory():
        chosen.autotune.ram_budget = machine.default_memory()
    return chosen


def _elements(
    records: tf.data.Dataset, seeds: tf.data.Dataset | None, selection: SelectedShards, options: ReadOptions
) -> tf.data.Dataset:
    """Turns one pass over the records into the examples or batches that `load` gives."""
    batch_size, drop_remainder = options.batch_size, options.drop_remainder
    keeps_size = selection.size is not None and options.size in (None, selection.size)
    is_as_stored = selection.image.encoding == "raw" and keeps_size and not options.augment
    if batch_size and is_as_stored and not selection.annotation_roles:
        batches = records.batch(batch_size, drop_remainder)
        return _map(batches, lambda batch: _raw_batch(batch, selection, options))

    def parse_chunk(chunk: tf.Tensor, seed: tf.Tensor | None = None) -> dict[str, Any]:
        parsed = _parse(chunk, selection, options)
        if seed is not None:
            parsed["randoms"] = tf.random.stateless_uniform((tf.size(chunk), augmenting.RANDOM_NUMBERS), seed)
        return parsed

    def examples(calls: int = tf.data.AUTOTUNE) -> tf.data.Dataset:
        chunks = _in_chunks(records, selection)
        parsed = _map(chunks if seeds is None else tf.data.Dataset.zip((chunks, seeds)), parse_chunk)
        return _map(parsed.unbatch(), lambda record: _example(record, selection, options), calls)

    if batch_size is None:
        return examples()
    if selection.has_boxes:
        return padded_batches(examples(), batch_size, drop_remainder)
    if any(feature.length is None for feature in extra_features(selection, options).values()):
        return examples().ragged_batch(batch_size, drop_remainder)
    # tf.data fuses this map and batch. Calls beyond one a core stay within a batch, to bound the memory.
    cores = machine.available_cores()
    calls = max(cores, min(batch_size, _CALLS_A_CORE * cores))
    return examples(calls).batch(batch_size, drop_remainder)


def _in_chunks(records: tf.data.Dataset, selection: SelectedShards) -> tf.data.Dataset:
    return records.batch(max(1, min(_PARSE_RECORDS, _PARSE_BYTES // selection.record_bytes)))


def _map(
    dataset: tf.data.Dataset, step: Callable[..., Any], calls: int = tf.data.AUTOTUNE
) -> tf.data.Dataset:
    return dataset.map(plain(step), num_parallel_calls=calls, deterministic=True)


def _raw_batch(serialized: tf.Tensor, selection: SelectedShards, options: ReadOptions) -> Any:
    """Decodes a whole batch in one step, where raw pixels keep the size that they all have."""
    parsed = _parse(serialized, selection, options)
    if "label" in parsed:
        parsed["label"].set_shape([serialized.shape[0], *parsed["label"].shape[1:]])
    return _element(decode_raw(parsed, selection.image, selection.channels_first), parsed, selection, options)


def _example(parsed: dict[str, Any], selection: SelectedShards, options: ReadOptions) -> Any:
    image, augment, randoms = selection.image, options.augment, parsed.get("randoms")
    crop = flips = None
    decode = partial(
        decode_record, parsed, image, ours=not selection.foreign, channels_first=selection.channels_first
    )
    if "crop" not in augment:  # Values are rescaled last, since colour changes work on the stored ones.
        pixels = decode(replace(options, value_range=None, normalize=False))
    elif selection.foreign or image.holds_values or image.channels not in (1, 3):
        pixels, crop = augmenting.crop(decode(ReadOptions()), randoms, image, options)
    else:
        pixels, crop = augmenting.decode_crop(parsed["image"], randoms, image, options)
    if augment.keys() & {"flip", "flip_vertical"}:
        pixels = augmenting.flip(pixels, flips := augmenting.sample_flips(randoms, options))
    if "colour" in augment:
        pixels = augmenting.recolour(pixels, randoms, image, augment["colour"])
    if selection.annotation_roles:
        parsed |= follow_image(parsed, pixels, selection, options, crop, flips)
    return _element(pixels, parsed, selection, options)


def _parse(serialized: tf.Tensor, selection: SelectedShards, options: ReadOptions) -> dict[str, Any]:
    """Returns the image's bytes, the finished label, the `extras`, and the size of raw images that vary.

    A record that lacks one of them is an error, unless the caller gave a default.
    """
    features = {"image": selection.features["image"]}
    if selection.image.encoding == "raw" and not selection.size:
        if selection.shape:
            features["shape"] = selection.shape.feature
        else:
            features |= {role: selection.features[role] for role in ("height", "width")}
    if label := selection.label:
        features["label"] = selection.features["text"] if selection.by_name else label
    features |= {role: selection.features[role] for role in spatial_roles(selection)}
    extras = extra_features(selection, options)
    specs = {each.key: feature_spec(each, options.features[name]) for name, each in extras.items()}
    specs |= {each.key: feature_spec(each) for each in features.values()}
    if (known := selection.fingerprints) is not None:  # Foreign records must be among those of the call.
        with tf.control_dependencies([places_among(known, fingerprints(serialized), selection)]):
            serialized = tf.identity(serialized)
    found = tf.io.parse_example(serialized, specs)

    parsed = {role: found[each.key] for role, each in features.items()}
    if features.get("xmin") == TFDS_BOXES:
        parsed |= {edge: parsed[edge][:, place::4] for place, edge in enumerate(TFDS_EDGES)}
    if selection.shape and "shape" in parsed:
        parsed["height"], parsed["width"], _ = selection.shape.sides(tf.unstack(parsed.pop("shape"), axis=1))
    if selection.labelled:
        parse_labels = PARSERS[type(LABEL_TYPES[selection.task])]
        parsed["label"] = parse_labels(parsed["label"], selection, options.label_encoding)
    return parsed | {"extras": {name: found[each.key] for name, each in extras.items()}}


def _element(
    pixels: tf.Tensor, parsed: dict[str, Any], selection: SelectedShards, options: ReadOptions
) -> Any:
    pixels = rescale(pixels, selection.image, options)
    # Extras go beside the image, since Keras would take a third item for sample weights.
    inputs = {"image": pixels, **parsed["extras"]} if parsed["extras"] else pixels
    return (inputs, parsed["label"]) if "label" in parsed else inputs


def _balance(records: tf.data.Dataset, seeds: tf.data.Dataset, selection: SelectedShards) -> tf.data.Dataset:
    """Yields each record a random number of times, by how rare its class is, and goes round without end."""
    counts = np.array([selection.class_counts[name] for name in selection.class_names], np.float64)
    fair_count = selection.num_examples / max(1, np.count_nonzero(counts))
    rates = np.divide(fair_count, counts, np.zeros_like(counts), where=counts > 0)
    rates /= min(math.ceil(max(rates.max(), 1) / _MOST_REPEATS), _MOST_ROUNDS)

    def repeat(chunk: tf.Tensor, seed: tf.Tensor) -> tf.data.Dataset:
        table = tf.constant(rates, tf.float32)
        labels = _parse(chunk, selection, ReadOptions(label_encoding="one-hot"))["label"]
        # An image goes by its rarest class, and one with none as the commonest does.
        wanted = tf.maximum(tf.reduce_max(labels * table, axis=1), min(rates[rates > 0], default=1))
        times = tf.cast(wanted + tf.random.stateless_uniform(tf.shape(wanted), seed), tf.int64)
        # Copying only places keeps a record that comes a thousand times from taking that much room.
        places = tf.data.Dataset.from_tensor_slices(tf.repeat(tf.range(tf.size(times)), times))
        return places.map(plain(lambda place: chunk[place]))

    endless = tf.data.Dataset.zip((_in_chunks(records, selection).repeat(), seeds))
    return endless.flat_map(plain(repeat))
