"""`--pretrained` for whole images: a linear head on a frozen backbone, fitted to cached vectors.

`--fine-tune` then trains the backbone too, for as long as that helps on a held-out part of train.
"""

import math
import tempfile
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

import keras
import numpy as np
import tensorflow as tf
from numpy.typing import NDArray

import imagerecords
from imagerecords.dataset import names
from imagerecords.dataset.manifest import ImageInfo
from imagerecords.embedding.backbone import Backbone
from imagerecords.embedding.linear import centre_and_spread, sample_by_class
from imagerecords.embedding.weights import Weights
from imagerecords.errors import DataError, UsageError
from imagerecords.storage import Location, local_cache
from imagerecords.storage.folders import copy_file, files_in
from imagerecords.training import dense_heads
from imagerecords.training.data import (
    FITTED,
    HELD_OUT,
    TrainingSet,
    describe_training_set,
    training_rows,
    without_held_out,
)
from imagerecords.training.epochs import epoch_log, say
from imagerecords.training.export import save_model
from imagerecords.training.inference import embed_rows, head_signature
from imagerecords.training.model import Head, head_for
from imagerecords.training.scored import scorer_for
from imagerecords.training.settings import TrainOptions, backbone_for, check_trainable, is_spatial
from imagerecords.wording import count

# The reader does with these what `embed` does to an image.
_READING: dict[str, Any] = {"value_range": (0, 255), "filter": "bicubic"}

_FEWEST_TO_FINE_TUNE = 20
# scikit-learn holds a few numbers for each image and class, or each image and dimension: 1 GiB of each kind.
_MOST_CELLS = 1 << 27
_SPREAD_SAMPLE = 10_000

_FINE_TUNING_EPOCHS, _PATIENCE = 10, 3
_BATCH_A_DEVICE = 16
# A transformer forgets what it knew at a rate from which a convolutional network only starts to learn.
_RATE_FOR_CONVOLUTIONS, _RATE_FOR_ATTENTION = 2e-4, 1e-5
_WARM_UP = 0.1
_AUGMENT = {"crop": 0.5, "flip": True, "colour": True}
_BEST_FILE = "best.weights.h5"


def run_fn(fn_args: Any) -> None:
    data, config = describe_training_set(fn_args.train_files), fn_args.custom_config
    check_trainable(TrainOptions(train=True, pretrained=True, fine_tune=config["fine_tune"]), data.task)
    if data.image.value_range is None:
        raise UsageError(
            "A pretrained backbone needs to know black and white. Give write_arrays a value_range=."
        )
    weights = Weights.of(backbone_for(data.task, config["backbone"]))
    if is_spatial(data.task):
        dense_heads.train(data, weights, fn_args, partial(_as_colour, data.image))
        return
    if config["fine_tune"] and data.num_examples < _FEWEST_TO_FINE_TUNE:
        raise DataError(
            f"--fine-tune needs {_FEWEST_TO_FINE_TUNE} training images. Add some, or give --pretrained."
        )
    # The part that stops the fine-tuning must be new to the head too.
    fitted = without_held_out(data) if config["fine_tune"] else None
    head = head_for(fitted or data)
    keras.utils.set_random_seed(0)
    vectors, labels = _vectors_and_labels(fitted or data, weights, config["cache_dir"])
    centre, spread = centre_and_spread(vectors[:: math.ceil(len(vectors) / _SPREAD_SAMPLE)])
    strata = labels if labels.dtype.kind == "i" else np.zeros(len(labels), np.int64)
    rows = sample_by_class(strata, _MOST_CELLS // max(head.units, len(centre)))
    kernel_and_bias = head.fit((vectors[rows].astype(np.float32) - centre) / spread, labels[rows])
    say(f"Fitted the head to {count(len(rows), 'image')}.")

    def build() -> keras.Model:
        standardise, layers = keras.layers.Normalization(mean=centre, variance=spread**2), head.layers()
        top = keras.Sequential([keras.Input(centre.shape), standardise, *layers])
        layers[0].set_weights(kernel_and_bias)
        return _add_backbone(top, weights, data.image)

    model = build()
    if fitted:
        _fine_tune(model, build, head, data, fn_args, weights)
    elif config["fine_tune"]:
        say("Kept the frozen backbone, as train has too few groups to hold a part out.")
    heads = {} if fitted else {head_signature(weights.key): model.layers[-1]}
    save_model(model, fn_args, _READING, heads=heads)


def _add_backbone(top: keras.Model, weights: Weights, image: ImageInfo) -> keras.Model:
    backbone = Backbone(weights.folder(), weights.name)
    images = keras.Input((backbone.side, backbone.side, image.channels))
    return keras.Model(images, top(backbone.model(_as_colour(image, images))))


def _as_colour(image: ImageInfo, images: Any) -> Any:
    """The backbone sees what the report shows: the first three bands, or the first, laid over white."""
    colour = images[..., :3] if image.channels >= 3 else keras.ops.repeat(images[..., :1], 3, axis=-1)
    return (colour - 255) * (images[..., -1:] / 255) + 255 if image.alpha else colour


def _vectors_and_labels(
    data: TrainingSet, weights: Weights, cache_dir: str | None
) -> tuple[NDArray[np.float16], NDArray[Any]]:
    scorer, vectors, labels = scorer_for(data.task), [], []
    for span, rows in training_rows(data):
        if (found := embed_rows(span, rows, weights, cache_dir)) is None:
            raise DataError(
                f"The shards in {span.images.blobs.dataset} are damaged. Convert the images again."
            )
        vectors.append(found)
        labels.append(scorer.labels(span.catalog, rows, len(data.class_names)))
    return np.concatenate(vectors), np.concatenate(labels)


def _fine_tune(
    model: keras.Model,
    build: Callable[[], keras.Model],
    head: Head,
    data: TrainingSet,
    fn_args: Any,
    weights: Weights,
) -> None:
    """Leaves `model` with the weights that did best on the held-out part, which may be those that it had."""
    config = fn_args.custom_config
    epochs, strategy = config["epochs"] or _FINE_TUNING_EPOCHS, _strategy()
    roots = [folder.parent.uri for folder in data.selection.folders]
    reading: dict[str, Any] = _READING | {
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
