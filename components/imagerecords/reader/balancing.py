"""`balance=True`: makes a pass in which every class comes about as often as any other."""

import math
from collections.abc import Callable

import numpy as np
import tensorflow as tf

from imagerecords.labels.types import LABEL_TYPES
from imagerecords.reader.selection import SelectedShards

# Repeats of a record lie near each other, so beyond this many it is better to go through the records again.
_MOST_REPEATS = 4
# That costs reading, though no decoding, so it has a limit too.
_MOST_ROUNDS = 8


def balance(
    chunks: tf.data.Dataset,
    seeds: tf.data.Dataset,
    labels_of: Callable[[tf.Tensor], tf.Tensor],
    selection: SelectedShards,
) -> tf.data.Dataset:
    """Yields each record a random number of times, by how rare its class is, and goes round without end."""
    counts = np.array([selection.class_counts[name] for name in selection.class_names], np.float64)
    rates = np.divide(
        selection.num_examples / max(1, np.count_nonzero(counts)),
        counts,
        np.zeros_like(counts),
        where=counts > 0,
    )
    rates /= min(math.ceil(max(rates.max(), 1) / _MOST_REPEATS), _MOST_ROUNDS)
    takes_several = LABEL_TYPES[selection.task].takes_several

    def repeated(chunk: tf.Tensor, seed: tf.Tensor) -> tf.data.Dataset:
        table, labels = tf.constant(rates, tf.float32), labels_of(chunk)
        if takes_several:  # An image goes by its rarest class, and one with none as the commonest does.
            wanted = tf.maximum(tf.reduce_max(labels * table, axis=1), min(rates[rates > 0], default=1))
        else:
            wanted = tf.gather(table, labels)
        times = tf.cast(wanted + tf.random.stateless_uniform(tf.shape(wanted), seed), tf.int64)
        # Copying only places keeps a record that comes a thousand times from taking that much room.
        places = tf.data.Dataset.from_tensor_slices(tf.repeat(tf.range(tf.size(times)), times))
        return places.map(tf.autograph.experimental.do_not_convert(lambda place: chunk[place]))

    endless = tf.data.Dataset.zip((chunks.repeat(), seeds))
    return endless.flat_map(tf.autograph.experimental.do_not_convert(repeated))
