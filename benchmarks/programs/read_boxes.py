"""Times passes of 512x512 batches with boxes from one dataset, by a hand-written reader and by `load`."""

import sys
from collections.abc import Iterator
from typing import Any

import tensorflow as tf

import imagerecords
from benchmarks.programs.by_hand import examples
from benchmarks.programs.turns import take_turns

SIZE, BATCH = (512, 512), 16
dataset, rounds = sys.argv[1:]
EDGES = [f"image/object/bbox/{edge}" for edge in ("xmin", "ymin", "xmax", "ymax")]
FEATURES = {
    "image/encoded": tf.io.FixedLenFeature([], tf.string),
    "image/object/class/label": tf.io.RaggedFeature(tf.int64),
    **dict.fromkeys(EDGES, tf.io.RaggedFeature(tf.float32)),
}


def decode(found: dict[str, tf.Tensor]) -> tuple[tf.Tensor, dict[str, tf.Tensor]]:
    pixels = tf.image.resize(tf.io.decode_jpeg(found["image/encoded"], 3), SIZE)
    boxes = tf.stack([found[edge] for edge in EDGES], axis=1) * SIZE[0]
    return tf.cast(pixels, tf.uint8), {"boxes": boxes, "labels": found["image/object/class/label"]}


def counts(batches: tf.data.Dataset) -> Iterator[int]:
    return (len(pixels) for pixels, _ in batches)


def by_hand() -> Iterator[int]:
    return counts(examples(dataset, FEATURES, decode).padded_batch(BATCH).prefetch(tf.data.AUTOTUNE))


def ours(**options: Any) -> Iterator[int]:
    return counts(imagerecords.load(dataset, "train", batch_size=BATCH, size=SIZE, **options))


take_turns({"A hand-written reader of boxes": by_hand, "`load`, with boxes": ours}, int(rounds))
