"""Times shuffled passes of 224x224 batches, from a folder with Keras and from datasets with `load`."""

import os
import sys
import tempfile
from collections.abc import Iterator
from typing import Any

import keras
import tensorflow as tf

import imagerecords
from benchmarks.programs.turns import take_turns

SIZE, BATCH, EPOCHS = (224, 224), 64, 10
images, datasets, rounds = sys.argv[1:]


def counts(batches: tf.data.Dataset) -> Iterator[int]:
    for _, labels in batches:
        yield len(labels)


def folder(batch_size: int | None = BATCH) -> tf.data.Dataset:
    return keras.utils.image_dataset_from_directory(
        images, image_size=SIZE, batch_size=batch_size, verbose=False
    )


def ours(name: str, **options: Any) -> Iterator[int]:
    return counts(imagerecords.load(f"{datasets}/{name}", "train", batch_size=BATCH, size=SIZE, **options))


def folder_cached() -> Iterator[int]:
    """Caches bytes in a file, as `load` does. The order is then fixed, so a buffer mixes it."""
    with tempfile.TemporaryDirectory(dir=datasets) as empty:
        pixels = folder(None).map(lambda image, label: (tf.cast(image, tf.uint8), label), tf.data.AUTOTUNE)
        batches = pixels.cache(f"{empty}/cache").shuffle(448).batch(BATCH).repeat(EPOCHS)
        yield from counts(batches.prefetch(tf.data.AUTOTUNE))


def ours_cached() -> Iterator[int]:
    """Calls `load` within the timed part, since the call writes the cache."""
    with tempfile.TemporaryDirectory(dir=datasets) as empty:
        os.environ["IMAGERECORDS_LOCAL_DIR"] = empty
        yield from ours("originals", cache=True, epochs=EPOCHS)


readers = {
    "Keras' folder loader": lambda: counts(folder()),
    "`load`, from originals": lambda: ours("originals"),
    "The same, with `graph_only=True`": lambda: ours("originals", graph_only=True),
    'The same, with `filter="fast"`': lambda: ours("originals", filter="fast"),
    "`load`, from JPEGs of 224×224": lambda: ours("224"),
    "`load`, from raw records": lambda: ours("raw"),
    "Ten epochs of `load`, from originals, with `cache=True`": ours_cached,
    "Ten epochs of Keras' folder loader, with `Dataset.cache`": folder_cached,
}
take_turns(readers, int(rounds))
