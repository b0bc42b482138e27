"""What steps of a `tf.data` pipeline share: tracing, assertions, and calls of Python."""

import atexit
import threading
import time
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import tensorflow as tf
from numpy.typing import NDArray

from imagerecords.reader.selection import SelectedShards

plain = tf.autograph.experimental.do_not_convert
"""Has a step traced as it is. No `if` or `for` here depends on a tensor, so AutoGraph only costs time."""

WAY_OUT = "Call load or input_fn again, to read what is there now."

_QUIET_SECONDS = 0.25
_MOST_SECONDS = 30

_running: set[int] = set()
_called = threading.Event()


def checked(value: tf.Tensor, is_sound: tf.Tensor, *message: str | tf.Tensor) -> tf.Tensor:
    """Returns the value, or fails with the message unless all of `is_sound` is true."""
    with tf.control_dependencies([tf.Assert(tf.reduce_all(is_sound), list(message))]):
        return tf.identity(value)


def fingerprints(strings: tf.Tensor | Sequence[bytes | str]) -> tf.Tensor:
    return tf.strings.to_hash_bucket_fast(strings, tf.int64.max)


def places_among(known: NDArray[np.int64], found: tf.Tensor, selection: SelectedShards) -> tf.Tensor:
    """Returns the place of each fingerprint among the sorted ones of the call, and fails on a new one."""
    table = tf.constant(known)
    places = tf.minimum(tf.searchsorted(table, found), len(known) - 1)
    message = f"The records in {selection} were replaced or changed while they were open. {WAY_OUT}"
    return checked(places, tf.gather(table, places) == found, message)


def call_python(function: Callable[..., Any], inputs: Sequence[Any], dtype: tf.DType, name: str) -> tf.Tensor:
    """Adds a pure function of arrays to the graph. Being stateless, it does not hinder a checkpoint."""

    def watched(*arrays: Any) -> Any:
        _running.add(thread := threading.get_ident())
        try:
            return function(*arrays)
        finally:
            _called.set()
            _running.discard(thread)

    return tf.numpy_function(watched, inputs, dtype, stateful=False, name=name)


@atexit.register
def _wait_for_full_buffers() -> None:
    """Waits until the calls stop. Python's exit ends a thread within one, and its iterator then hangs."""
    deadline = time.monotonic() + _MOST_SECONDS
    while (_running or _called.is_set()) and time.monotonic() < deadline:
        _called.clear()
        time.sleep(_QUIET_SECONDS)
