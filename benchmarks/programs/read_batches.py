"""Reads one shuffled pass of 224x224 batches, and prints the images per second."""

import sys
import time

import keras
import tensorflow as tf

import imagerecords


def antialiased(path: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
    """The floor for the default filter: TensorFlow's own decoding and resizing, and nothing else."""
    pixels = tf.io.decode_jpeg(tf.io.read_file(path), 3)
    return tf.image.resize(pixels, (224, 224), antialias=True), path


reader, path = sys.argv[1:]  # "keras", "floor", or else our filter.
if reader == "keras":
    batches = keras.utils.image_dataset_from_directory(
        path, image_size=(224, 224), batch_size=64, verbose=False
    )
elif reader == "floor":
    files = tf.data.Dataset.list_files(f"{path}/*/*")
    batches = files.map(antialiased, tf.data.AUTOTUNE).batch(64).prefetch(tf.data.AUTOTUNE)
else:
    batches = imagerecords.load(path, "train", batch_size=64, size=(224, 224), filter=reader)
count, started = 0, time.perf_counter()
for _, labels in batches:
    # Timed to the last batch: closing a pass may wait for tf.data's tuner, whichever the reader.
    count, seconds = count + len(labels), time.perf_counter() - started
print(count / seconds)
