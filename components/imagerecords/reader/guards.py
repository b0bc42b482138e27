"""Stops a pass whose files were replaced after the call.

TensorFlow opens each shard by its name, whenever a pass reaches it. The checks are graph operations, since
a Python function would tie the dataset to this process.
"""

import re
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import tensorflow as tf
from numpy.typing import NDArray

from imagerecords.dataset import names
from imagerecords.reader.selection import SelectedShards, Shard
from imagerecords.storage import Location

WAY_OUT = "Call load or input_fn again, to read what is there now."


def fingerprints(strings: tf.Tensor | Sequence[bytes | str]) -> tf.Tensor:
    return tf.strings.to_hash_bucket_fast(strings, tf.int64.max)


def places_among(known: NDArray[np.int64], found: tf.Tensor, selection: SelectedShards) -> tf.Tensor:
    """Returns the place of each fingerprint among the sorted ones of the call, and fails on a new one."""
    table = tf.constant(known)
    places = tf.minimum(tf.searchsorted(table, found), len(known) - 1)
    message = f"The records in {selection} were replaced or changed while they were open. {WAY_OUT}"
    with tf.control_dependencies([tf.Assert(tf.reduce_all(tf.gather(table, places) == found), [message])]):
        return tf.identity(places)


def check_unchanged(serialized: tf.Tensor, selection: SelectedShards) -> tf.Tensor:
    """Passes on a batch of records. Foreign ones must be among those that the call saw."""
    if selection.fingerprints is None:
        return serialized
    with tf.control_dependencies([places_among(selection.fingerprints, fingerprints(serialized), selection)]):
        return tf.identity(serialized)


@dataclass(frozen=True)
class ManifestGuard:
    """Checks that a shard is still in its manifest, which a conversion removes before it touches one."""

    rows: list[tuple[str, str, str, str]]
    """For each shard: the manifest's path, that as a glob, a pattern for the shard's entry, and a message."""
    as_opened: list[int]
    """For each shard: its manifest's fingerprint, or -1 if it is read from a copy, which cannot change."""

    @classmethod
    def of(cls, shards: Sequence[Shard], read_at: Sequence[Location]) -> "ManifestGuard | None":
        manifests = [
            shard.manifest if shard.location == place else None
            for shard, place in zip(shards, read_at, strict=True)
        ]
        with tf.init_scope():
            known = {data: int(fingerprints([data])[0]) for data in set(manifests) if data}
        as_opened = [known[data] if data else -1 for data in manifests]
        return cls([_row(shard.location, shard.checksum) for shard in shards], as_opened) if known else None

    def around(self, records: tf.data.Dataset, shard: tf.Tensor) -> tf.data.Dataset:
        """Checks before the shard is opened, and again after it, since it may be overwritten in place."""
        check = tf.autograph.experimental.do_not_convert(self._check)
        nothing = tf.data.Dataset.from_tensors(shard).map(check).unbatch()
        return nothing.concatenate(records).concatenate(nothing)

    def _check(self, shard: tf.Tensor) -> tf.Tensor:
        """Returns an empty batch of records, or fails."""
        path, glob, entry, message = tf.unstack(tf.gather(self.rows, shard))
        as_opened = tf.gather(np.array(self.as_opened, np.int64), shard)

        def is_listed() -> tf.Tensor:
            text = tf.io.read_file(path)
            # A rerun may write another manifest, and keep this shard as it is.
            is_same = fingerprints(text) == as_opened
            return tf.cond(is_same, lambda: True, lambda: tf.strings.regex_full_match(text, entry))

        def is_there_and_listed() -> tf.Tensor:
            return tf.cond(tf.size(tf.io.matching_files(glob)) > 0, is_listed, lambda: False)

        is_sound = tf.cond(as_opened < 0, lambda: True, is_there_and_listed)
        with tf.control_dependencies([tf.Assert(is_sound, [message])]):
            return tf.fill(tf.zeros([1], tf.int64), message)


def _row(shard: Location, checksum: str | None) -> tuple[str, str, str, str]:
    root = shard.parent.parent
    manifest = str(root / names.MANIFEST)
    return (
        manifest,
        re.sub(r"[*?\[\\]", r"\\\g<0>", manifest),
        rf'(?s).*"{checksum}"[^{{}}]*"\Q{shard.parent.name}/{shard.name}\E".*',
        f"The dataset in {root} was replaced or removed while it was open. {WAY_OUT}",
    )
