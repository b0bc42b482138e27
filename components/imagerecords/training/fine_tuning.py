"""`--fine-tune`: trains the backbone too, for as long as that helps on a held-out part of train."""

import math
import tempfile
from collections.abc import Callable, Mapping
from typing import Any

import keras
import tensorflow as tf

import imagerecords
from imagerecords.dataset import names
from imagerecords.embedding.weights import Weights
from imagerecords.storage import Location, local_cache
from imagerecords.storage.folders import copy_file, files_in
from imagerecords.training.data import FITTED, HELD_OUT, TrainingSet
from imagerecords.training.epochs import epoch_log, say
from imagerecords.training.heads import Head

_EPOCHS, _PATIENCE = 10, 3
_BATCH_A_DEVICE = 16
# A transformer forgets what it knew at a rate from which a convolutional network only starts to learn.
_RATE_FOR_CONVOLUTIONS, _RATE_FOR_ATTENTION = 2e-4, 1e-5
_WARM_UP = 0.1
_AUGMENT = {"crop": 0.5, "flip": True, "colour": True}
_BEST_FILE = "best.weights.h5"


def fine_tune(
    model: keras.Model,
    build: Callable[[], keras.Model],
    head: Head,
    data: TrainingSet,
    fn_args: Any,
    reading: Mapping[str, Any],
    weights: Weights,
) -> None:
    """Leaves `model` with the weights that did best on the held-out part, which may be those that it had."""
    config = fn_args.custom_config
    epochs, strategy = config["epochs"] or _EPOCHS, _strategy()
    roots = [folder.parent.uri for folder in data.selection.folders]
    reading = {
        **reading,
        "size": model.input_shape[1:3],
        "batch_size": _BATCH_A_DEVICE * strategy.num_replicas_in_sync,
        "label_encoding": "index" if data.class_names else None,
    }
    held_out = imagerecords.load(roots, HELD_OUT, shuffle=False, **reading)
    batches = imagerecords.load(roots, FITTED, augment=_AUGMENT, **reading)
    with strategy.scope():
        mirrored = build()  # Its variables are on each GPU, which those of an exported model must not be.
        head.compile(mirrored, _optimizer(mirrored, epochs * len(batches)))
        mirrored.optimizer.build(mirrored.trainable_variables)
    backup = _backup_folder(data, config, weights, epochs)
    # Keras writes only to a disk, and not atomically, so its files are copied to the backup after each epoch.
    with tempfile.TemporaryDirectory(prefix="imagerecords-") as scratch:
        local = Location.of(scratch)
        best = local / _BEST_FILE
        if backup.exists():
            say("Resuming after the last whole epoch.")
            _copy_files(backup, local)
        if best.exists():
            mirrored.load_weights(best.path)
        loss = mirrored.evaluate(held_out, verbose=0)[0]
        callbacks = [
            epoch_log(fn_args, "fine_tuning"),
            keras.callbacks.EarlyStopping(patience=_PATIENCE, baseline=loss),
            keras.callbacks.ModelCheckpoint(
                best.path, save_best_only=True, save_weights_only=True, initial_value_threshold=loss
            ),
            keras.callbacks.BackupAndRestore(scratch, delete_checkpoint=False),
            keras.callbacks.LambdaCallback(on_epoch_end=lambda *_: _copy_files(local, backup)),
        ]
        mirrored.fit(
            batches, validation_data=held_out, epochs=epochs, callbacks=callbacks, shuffle=False, verbose=0
        )
        if best.exists():
            mirrored.load_weights(best.path)
            model.set_weights(mirrored.get_weights())
        kept = "best epoch" if best.exists() else "frozen backbone"
        say(f"Kept the {kept}, by the loss on the held-out part.")
    backup.remove()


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


def _backup_folder(data: TrainingSet, config: Mapping[str, Any], weights: Weights, epochs: int) -> Location:
    """Returns the folder for this training. It lies outside the step's outputs, which a failure deletes."""
    key = local_cache.cache_key(
        [shard.checksum for shard in data.selection.shards], weights.digest, epochs, config["code_sha256"]
    )
    parent = (
        Location.of(config["cache_dir"]) if config["cache_dir"] else local_cache.local_folder("checkpoints")
    )
    return parent / names.cache_folder(local_cache.cache_key("checkpoints")) / key[:24]


def _copy_files(source: Location, target: Location) -> None:
    # By name, the weights come before the count of epochs. A stop between the two only repeats an epoch.
    for name in sorted(files_in(source)):
        copy_file(source / name, target / name)
