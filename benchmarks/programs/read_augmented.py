"""Times passes of augmented 224x224 batches from one dataset, by the usual `tf.data` recipe and by `load`."""

import sys
from collections.abc import Iterator
from typing import Any

import tensorflow as tf

import imagerecords
from benchmarks.programs.by_hand import BATCH, SIZE, examples
from benchmarks.programs.turns import take_turns

dataset, rounds = sys.argv[1:]
FEATURES = {
    "image/encoded": tf.io.FixedLenFeature([], tf.string),
    "image/class/label": tf.io.FixedLenFeature([], tf.int64),
}


def crop_and_flip(found: dict[str, tf.Tensor]) -> tuple[tf.Tensor, tf.Tensor]:
    jpeg = found["image/encoded"]
    start, extent, _ = tf.image.sample_distorted_bounding_box(
        tf.image.extract_jpeg_shape(jpeg),
        tf.zeros([1, 0, 4]),
        area_range=(0.35, 1),
        use_image_if_no_bounding_boxes=True,
    )
    pixels = tf.io.decode_and_crop_jpeg(jpeg, tf.concat([start[:2], extent[:2]], 0), channels=3)
    return tf.image.resize(tf.image.random_flip_left_right(pixels), SIZE), found["image/class/label"]


def recipe() -> Iterator[int]:
    batches = examples(dataset, FEATURES, crop_and_flip).batch(BATCH).prefetch(tf.data.AUTOTUNE)
    return (len(labels) for _, labels in batches)


def ours(**options: Any) -> Iterator[int]:
    batches = imagerecords.load(dataset, "train", batch_size=BATCH, size=SIZE, **options)
    return (len(labels) for _, labels in batches)


readers = {
    "`decode_and_crop_jpeg`, a flip and `tf.image.resize`": recipe,
    '`load`, with `augment=["crop", "flip"]`': lambda: ours(augment=["crop", "flip"]),
    'The same, with `filter="fast"`': lambda: ours(augment=["crop", "flip"], filter="fast"),
    "`load`, with `augment=True`, which changes colours too": lambda: ours(augment=True),
}
take_turns(readers, int(rounds))
