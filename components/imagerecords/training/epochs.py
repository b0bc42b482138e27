"""Reports each epoch, in a line and in a log for TensorBoard."""

import os
import time
from typing import Any

import keras
import tensorflow as tf
from tensorflow.core.framework.summary_pb2 import SummaryMetadata

from imagerecords.runners.progress import TerminalProgress, current_progress

# Keras' own callback needs the package tensorboard, which TensorFlow no longer brings.
_SCALAR = SummaryMetadata(plugin_data={"plugin_name": "scalars"})
# A small set takes hundreds of quick epochs, whose lines would bury the rest.
_ALWAYS_PRINTED, _SECONDS_BETWEEN_LINES = 10, 5


def epoch_log(fn_args: Any, name: str = "train") -> keras.callbacks.Callback:
    """Returns a callback for Keras' `fit`, which prints the epochs' progress, past TFX's own logs.

    It also writes the figures for TensorBoard, in the folder `name` of the Trainer's `model_run`.
    """
    return _EpochLog(os.path.join(fn_args.model_run_dir, name), name.replace("_", "-").capitalize())


class _EpochLog(keras.callbacks.Callback):  # type: ignore[misc]
    def __init__(self, folder: str, title: str) -> None:
        super().__init__()
        self._writer, self._title = tf.summary.create_file_writer(folder), title
        self._printed_at = time.monotonic()

    def on_epoch_end(self, epoch: int, logs: dict[str, float] | None = None) -> None:
        figures = {name: float(value) for name, value in sorted((logs or {}).items())}
        with self._writer.as_default():
            for name, value in figures.items():
                tf.summary.write(name, value, epoch + 1, _SCALAR)
        self._writer.flush()
        is_due = time.monotonic() - self._printed_at >= _SECONDS_BETWEEN_LINES
        if not is_due and _ALWAYS_PRINTED < epoch + 1 < self.params["epochs"]:
            return
        self._printed_at = time.monotonic()
        said = ", ".join(
            f"{name.replace('val_', 'held-out ')} {value:.4g}" for name, value in figures.items()
        )
        say(f"{self._title}, epoch {epoch + 1} of {self.params['epochs']}: {said}")


def say(line: str) -> None:
    """Prints a line about the training, past TFX's own logs."""
    (current_progress.get() or TerminalProgress()).say(f"  {line}")
