"""The start of a hand-written `tf.data` reader of a dataset's shards, as TensorFlow's guides have it."""

from collections.abc import Callable
from typing import Any

import tensorflow as tf

SIZE, BATCH = (224, 224), 64


def examples(dataset: str, features: dict[str, Any], decode: Callable[..., Any]) -> tf.data.Dataset:
    files = tf.data.Dataset.list_files(f"{dataset}/Split-train/*")
    records = tf.data.TFRecordDataset(files, num_parallel_reads=tf.data.AUTOTUNE).shuffle(512)
    return records.map(lambda record: decode(tf.io.parse_single_example(record, features)), tf.data.AUTOTUNE)
