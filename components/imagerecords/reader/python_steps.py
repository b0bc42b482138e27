"""Calls Python from a `tf.data` pipeline, and lets the process end while such a pipeline reads ahead."""

import atexit
import threading
import time
from collections.abc import Callable, Sequence
from typing import Any

import tensorflow as tf

_QUIET_SECONDS = 0.25
_MOST_SECONDS = 30

_running: set[int] = set()
_called = threading.Event()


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
