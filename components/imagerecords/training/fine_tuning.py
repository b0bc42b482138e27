"""`--fine-tune`: trains the backbone too, for as long as that helps on a held-out part of train."""

import hashlib
import io
import math
from collections.abc import Callable, Mapping
from typing import Any

import keras
import numpy as np
import tensorflow as tf

import imagerecords
from imagerecords.dataset import names
from imagerecords.embedding.weights import Weights
from imagerecords.runners.progress import TerminalProgress, current_progress
from imagerecords.storage import Location, local_cache
from imagerecords.training.data import FITTED, HELD_OUT, TrainingSet
from imagerecords.training.epochs import epoch_log
from imagerecords.training.heads import Head

_EPOCHS, _PATIENCE = 10, 3
_BATCH_A_DEVICE = 16
# A transformer forgets what it knew at a rate from which a convolutional network only starts to learn.
_RATE_FOR_CONVOLUTIONS, _RATE_FOR_ATTENTION = 2e-4, 1e-5
_WARM_UP = 0.1
_AUGMENT = {"crop": 0.5, "flip": True, "colour": True}


def fine_tune(
    model: keras.Model,
    twin_of_it: Callable[[], keras.Model],
    head: Head,
    data: TrainingSet,
    fn_args: Any,
    reading: Mapping[str, Any],
    weights: Weights,
) -> None:
    """Leaves `model` with the weights that did best on the held-out part, which may be those that it had."""
    config, say = fn_args.custom_config, (current_progress.get() or TerminalProgress()).say
    epochs, strategy = config["epochs"] or _EPOCHS, _strategy()
    roots = [folder.parent.uri for folder in data.selection.folders]
    reading = {
        **reading,
        "size": model.input_shape[1:3],
        "batch_size": _BATCH_A_DEVICE * strategy.num_replicas_in_sync,
        "label_encoding": "index" if data.class_names else None,
    }
    held_out = imagerecords.load(roots, HELD_OUT, shuffle=False, **reading)
    with strategy.scope():
        twin = twin_of_it()
        twin.set_weights(model.get_weights())
        head.compile(twin, _optimizer(twin, epochs * len(imagerecords.load(roots, FITTED, **reading))))
        twin.optimizer.build(twin.trainable_variables)
    # `model` holds the best weights so far, and the twin the latest.
    variables = [*model.weights, *twin.weights, *twin.optimizer.variables]
    checkpoint = _checkpoint(data, config, weights, epochs)
    if checkpoint.exists():
        losses = _restore(checkpoint, variables)
        say(f"  Resuming after epoch {len(losses) - 1}")
    else:
        losses = [twin.evaluate(held_out, verbose=0)[0]]
    log = epoch_log(fn_args, "fine_tuning")
    log.epochs = epochs
    while (done := len(losses) - 1) < epochs and done - np.nanargmin(losses) < _PATIENCE:
        batches = imagerecords.load(roots, FITTED, augment=_AUGMENT, seed=done, **reading)
        one_epoch = {"initial_epoch": done, "epochs": done + 1, "shuffle": False, "verbose": 0}
        fitted = twin.fit(batches, validation_data=held_out, callbacks=[log], **one_epoch)
        losses.append(fitted.history["val_loss"][-1])
        if np.nanargmin(losses) == done + 1:
            model.set_weights(twin.get_weights())
        _save(checkpoint, variables, losses)
    best = np.nanargmin(losses)
    say(
        f"  Kept epoch {best}, the best on the held-out part."
        if best
        else "  Kept the frozen backbone, which did best."
    )
    checkpoint.remove()


def _strategy() -> tf.distribute.Strategy:
    has_several = len(tf.config.list_logical_devices("GPU")) > 1
    return tf.distribute.MirroredStrategy() if has_several else tf.distribute.get_strategy()


def _optimizer(model: keras.Model, steps: int) -> keras.Optimizer:
    """Also freezes batch normalisation, whose statistics would be lost to a few small batches."""
    norms = [each for each in _layers(model) if isinstance(each, keras.layers.BatchNormalization)]
    for norm in norms:
        norm.trainable = False
    warm_up = math.ceil(_WARM_UP * steps)
    rate = _RATE_FOR_CONVOLUTIONS if norms else _RATE_FOR_ATTENTION
    schedule = keras.optimizers.schedules.CosineDecay(
        0.0, max(1, steps - warm_up), warmup_target=rate, warmup_steps=warm_up
    )
    return keras.optimizers.Adam(schedule)


def _layers(layer: keras.Layer) -> list[keras.Layer]:
    return [each for inner in getattr(layer, "layers", ()) for each in (inner, *_layers(inner))]


def _checkpoint(data: TrainingSet, config: Mapping[str, Any], weights: Weights, epochs: int) -> Location:
    """Returns the file for this training. It lies outside the step's outputs, which a failure deletes."""
    key = ([shard.checksum for shard in data.selection.shards], weights.digest, epochs, config["code_sha256"])
    parent = (
        Location.of(config["cache_dir"]) if config["cache_dir"] else local_cache.local_folder("checkpoints")
    )
    folder = parent / names.cache_folder(hashlib.sha256(b"checkpoints").hexdigest())
    folder.make_folder()
    return folder / f"{hashlib.sha256(repr(key).encode()).hexdigest()[:24]}.npz"


def _save(file: Location, variables: list[Any], losses: list[float]) -> None:
    np.savez(content := io.BytesIO(), *(variable.numpy() for variable in variables), losses=losses)
    file.write_bytes(content.getvalue())


def _restore(file: Location, variables: list[Any]) -> list[float]:
    saved = np.load(io.BytesIO(file.read_bytes()))
    for place, variable in enumerate(variables):
        variable.assign(saved[f"arr_{place}"])
    return list(saved["losses"])
