"""Joins the steps into one `tf.data` pipeline: records, parse, decode, batch, repeat."""

import math
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import tensorflow as tf

from imagerecords import machine, wording
from imagerecords.dataset.features import Feature
from imagerecords.dataset.foreign.layout import TFDS_BOXES, TFDS_EDGES
from imagerecords.errors import UsageError
from imagerecords.labels.types import LABEL_TYPES
from imagerecords.reader import augmenting
from imagerecords.reader.decoding import decode_raw, decode_record, rescale
from imagerecords.reader.guards import check_unchanged
from imagerecords.reader.labels import PARSERS, follow_image, padded_batches, spatial_roles
from imagerecords.reader.options import ReadOptions, extra_features
from imagerecords.reader.pixel_cache import cache_pixels
from imagerecords.reader.selection import SelectedShards
from imagerecords.reader.stream import RecordStream, WorkerShare, random_seeds, shuffle_by_seed

# This much is parsed at once, where images are then decoded one by one.
_PARSE_RECORDS = 64
_PARSE_BYTES = 4 << 20
# The tuner stops at one call a core, which leaves each core waiting between two images.
_CALLS_A_CORE = 4

_DTYPES = {"bytes": tf.string, "int64": tf.int64, "float": tf.float32}

# In balancing, repeats of a record lie near each other, so beyond this many the records are read again.
_MOST_REPEATS = 4
# That costs reading, though no decoding, so it has a limit too.
_MOST_ROUNDS = 8


def read(selection: SelectedShards, options: ReadOptions) -> tf.data.Dataset:
    if options.graph_only is None:
        options = replace(options, graph_only=_may_run_elsewhere())
    share = WorkerShare.of(selection, options)
    lengths, batch_size = share.lengths[: options.epochs], options.batch_size or 1
    if options.drop_remainder and (least := share.total // share.workers) < batch_size:
        each = " a worker" if share.workers > 1 else ""
        raise UsageError(
            f"{selection} has {wording.count(least, 'example')}{each}, so "
            f"drop_remainder=True leaves no batch of {options.batch_size}. Give a smaller batch_size."
        )
    # Where no batch is short, saying so drops nothing and makes the batch dimension static too. But given
    # static shapes, tf.distribute drops a last step that has no batch for some replica.
    is_even = not options.input_context and not share.total % batch_size
    full = options.drop_remainder or is_even
    batches = [length // batch_size if full else math.ceil(length / batch_size) for length in lengths]
    if options.cache:
        selection = cache_pixels(selection, options, share)
    stream = RecordStream(selection, options, share)

    def one_pass(epoch: tf.Tensor | None = None) -> tf.data.Dataset:
        records = stream.one_pass(epoch)
        if options.balance:
            start, stop = share.bounds(0 if epoch is None else epoch)
            records = _balance(records, random_seeds(options, share, epoch, 0), selection).take(stop - start)
            length = max(2, min(selection.buffer_length, max(share.lengths)))
            records = shuffle_by_seed(records, length, options.seed, epoch)
        seeds = random_seeds(options, share, epoch, 1) if options.augment else None
        return _elements(records, seeds, selection, options, drop_remainder=full)

    if options.epochs == 1 or not any(batches):
        dataset, steps = one_pass(), batches[0]
    else:
        # Epochs are counted, since a restored `repeat` loses its place in the sequence of orders.
        epochs = tf.data.Dataset.range(options.epochs or tf.int64.max)
        dataset = epochs.flat_map(tf.autograph.experimental.do_not_convert(one_pass))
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


def _in_chunks(records: tf.data.Dataset, selection: SelectedShards) -> tf.data.Dataset:
    return records.batch(max(1, min(_PARSE_RECORDS, _PARSE_BYTES // selection.record_bytes)))


def _elements(
    stream: tf.data.Dataset,
    seeds: tf.data.Dataset | None,
    selection: SelectedShards,
    options: ReadOptions,
    *,
    drop_remainder: bool,
) -> tf.data.Dataset:
    image = selection.image
    if options.batch_size is None:
        return _one_by_one(stream, seeds, selection, options)
    if "xmin" in spatial_roles(selection):
        examples = _one_by_one(stream, seeds, selection, options)
        return padded_batches(examples, options.batch_size, drop_remainder)
    as_stored = image.height and image.width and options.size in (None, (image.height, image.width))
    if image.encoding == "raw" and as_stored and not (selection.annotation_roles or options.augment):
        return _whole_batches(stream.batch(options.batch_size, drop_remainder), selection, options)
    if any(feature.length is None for feature in extra_features(selection, options).values()):
        return _one_by_one(stream, seeds, selection, options).ragged_batch(options.batch_size, drop_remainder)
    # tf.data fuses this map and batch. Calls beyond one a core stay within a batch, to bound the memory.
    cores = machine.available_cores()
    calls = max(cores, min(options.batch_size, _CALLS_A_CORE * cores))
    return _one_by_one(stream, seeds, selection, options, calls).batch(options.batch_size, drop_remainder)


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


def _whole_batches(
    batches: tf.data.Dataset, selection: SelectedShards, options: ReadOptions
) -> tf.data.Dataset:
    image = selection.image

    def batch(serialized: tf.Tensor) -> Any:
        parsed = parse(serialized, selection, options)
        pixels = decode_raw(
            parsed["image"], image.height, image.width, image, channels_first=selection.channels_first
        )
        if "label" in parsed:
            parsed["label"].set_shape([serialized.shape[0], *parsed["label"].shape[1:]])
        return _element(rescale(pixels, image, options), parsed)

    return _map(batches, batch)


def _one_by_one(
    stream: tf.data.Dataset,
    seeds: tf.data.Dataset | None,
    selection: SelectedShards,
    options: ReadOptions,
    calls: int = tf.data.AUTOTUNE,
) -> tf.data.Dataset:
    def with_random_numbers(chunk: tf.Tensor, seed: tf.Tensor) -> dict[str, Any]:
        randoms = tf.random.stateless_uniform((tf.size(chunk), augmenting.RANDOM_NUMBERS), seed)
        return parse(chunk, selection, options) | {"randoms": randoms}

    chunks = _in_chunks(stream, selection)
    if seeds is None:
        parsed = _map(chunks, lambda chunk: parse(chunk, selection, options))
    else:
        parsed = _map(tf.data.Dataset.zip((chunks, seeds)), with_random_numbers)
    return _map(parsed.unbatch(), lambda record: _example(record, selection, options), calls)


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
        parsed = follow_image(parsed, pixels, selection, options, crop, flips)
    return _element(rescale(pixels, image, options), parsed)


def parse(serialized: tf.Tensor, selection: SelectedShards, options: ReadOptions) -> dict[str, Any]:
    """Returns the image's bytes, the finished label, the `extras`, and the size of raw images that vary.

    A record that lacks one of them is an error, unless the caller gave a default.
    """
    image = selection.image
    features = {"image": selection.features["image"]}
    if image.encoding == "raw" and not (image.height and image.width):
        if selection.shape:
            features["shape"] = selection.shape.feature
        else:
            features |= {role: selection.features[role] for role in ("height", "width")}
    if label := selection.label:
        features["label"] = selection.features["text"] if selection.by_name else label
    features |= {role: selection.features[role] for role in spatial_roles(selection)}
    extras = extra_features(selection, options)
    specs = {each.key: _spec(each, options.features[name]) for name, each in extras.items()}
    serialized = check_unchanged(serialized, selection)
    found = tf.io.parse_example(serialized, specs | {each.key: _spec(each) for each in features.values()})

    parsed = {role: found[each.key] for role, each in features.items()}
    if features.get("xmin") == TFDS_BOXES:
        parsed |= {edge: parsed[edge][:, place::4] for place, edge in enumerate(TFDS_EDGES)}
    if selection.shape and "shape" in parsed:
        parsed["height"], parsed["width"], _ = selection.shape.sides(tf.unstack(parsed.pop("shape"), axis=1))
    if selection.labelled:
        parse_labels = PARSERS[type(LABEL_TYPES[selection.task])]
        parsed["label"] = parse_labels(parsed["label"], selection, options.label_encoding)
    return parsed | {"extras": {name: found[each.key] for name, each in extras.items()}}


def _spec(feature: Feature, default: Any = None) -> tf.io.FixedLenFeature | tf.io.RaggedFeature:
    dtype = _DTYPES[feature.type]
    if feature.length is None:
        return tf.io.RaggedFeature(dtype, row_splits_dtype=tf.int64)
    return tf.io.FixedLenFeature([] if feature.length == 1 else [feature.length], dtype, default)


def _element(pixels: tf.Tensor, parsed: dict[str, Any]) -> Any:
    # Extras go beside the image, since Keras would take a third item for sample weights.
    inputs = {"image": pixels, **parsed["extras"]} if parsed["extras"] else pixels
    return (inputs, parsed["label"]) if "label" in parsed else inputs


def _map(
    dataset: tf.data.Dataset, step: Callable[..., Any], calls: int = tf.data.AUTOTUNE
) -> tf.data.Dataset:
    # No Python control flow here depends on a tensor, so AutoGraph would only cost time.
    plain = tf.autograph.experimental.do_not_convert(step)
    return dataset.map(plain, num_parallel_calls=calls, deterministic=True)


def _balance(records: tf.data.Dataset, seeds: tf.data.Dataset, selection: SelectedShards) -> tf.data.Dataset:
    """Yields each record a random number of times, by how rare its class is, and goes round without end."""
    counts = np.array([selection.class_counts[name] for name in selection.class_names], np.float64)
    rates = np.divide(
        selection.num_examples / max(1, np.count_nonzero(counts)),
        counts,
        np.zeros_like(counts),
        where=counts > 0,
    )
    rates /= min(math.ceil(max(rates.max(), 1) / _MOST_REPEATS), _MOST_ROUNDS)

    def repeat(chunk: tf.Tensor, seed: tf.Tensor) -> tf.data.Dataset:
        table = tf.constant(rates, tf.float32)
        labels = parse(chunk, selection, ReadOptions(label_encoding="one-hot"))["label"]
        # An image goes by its rarest class, and one with none as the commonest does.
        wanted = tf.maximum(tf.reduce_max(labels * table, axis=1), min(rates[rates > 0], default=1))
        times = tf.cast(wanted + tf.random.stateless_uniform(tf.shape(wanted), seed), tf.int64)
        # Copying only places keeps a record that comes a thousand times from taking that much room.
        places = tf.data.Dataset.from_tensor_slices(tf.repeat(tf.range(tf.size(times)), times))
        return places.map(tf.autograph.experimental.do_not_convert(lambda place: chunk[place]))

    endless = tf.data.Dataset.zip((_in_chunks(records, selection).repeat(), seeds))
    return endless.flat_map(tf.autograph.experimental.do_not_convert(repeat))
