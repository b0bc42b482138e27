"""The built-in model: a small convolutional network, trained from scratch."""

import math
from typing import Any

import keras

import imagerecords
from imagerecords.training.data import describe_training_set
from imagerecords.training.epochs import epoch_log
from imagerecords.training.export import export_model
from imagerecords.training.heads import head_for
from imagerecords.training.settings import TrainOptions, check_trainable

BATCH_SIZE = 32
VALUE_RANGE = (-1, 1)
LONGEST_SIDE = 64
# A small set needs more passes than a large one to make enough steps.
LEAST_EPOCHS, MOST_EPOCHS, ENOUGH_STEPS = 10, 25, 900


def run_fn(fn_args: Any) -> None:
    data = describe_training_set(fn_args.train_files)
    check_trainable(TrainOptions(train=True), data.task)
    head, size = head_for(data), input_size(data.image.height, data.image.width)
    steps = math.ceil(data.num_examples / BATCH_SIZE)
    epochs = fn_args.custom_config["epochs"] or min(max(ENOUGH_STEPS // steps, LEAST_EPOCHS), MOST_EPOCHS)
    batches = imagerecords.input_fn(
        fn_args.train_files,
        batch_size=BATCH_SIZE,
        size=size,
        value_range=VALUE_RANGE,
        label_encoding="index" if data.class_names else None,
    )

    keras.utils.set_random_seed(0)
    model = keras.Sequential([*feature_layers((*size, data.image.channels)), *head.layers()])
    head.compile(model, keras.optimizers.Adam(keras.optimizers.schedules.CosineDecay(2e-3, epochs * steps)))
    log = epoch_log(fn_args)
    model.fit(batches, epochs=epochs, steps_per_epoch=steps, shuffle=False, verbose=0, callbacks=[log])
    export_model(model, fn_args, value_range=VALUE_RANGE)


def feature_layers(shape: tuple[int, int, int]) -> list[keras.Layer]:
    """Returns a network that halves the image until it is at most 4 pixels across."""
    side = max(shape[:2])
    stride = 2 if side > 32 else 1  # This saves three quarters of the work on larger images.
    layers = [keras.Input(shape), keras.layers.Conv2D(16, 3, stride, padding="same", activation="relu")]
    for block in range(max(1, math.ceil(math.log2(side / stride / 4)))):
        layers += [
            keras.layers.Conv2D(min(32 << block, 64), 3, padding="same", activation="relu"),
            keras.layers.MaxPooling2D(padding="same"),
        ]
    return [*layers, keras.layers.Flatten(), keras.layers.Dropout(0.3), keras.layers.Dense(128, "relu")]


def input_size(height: int | None, width: int | None) -> tuple[int, int]:
    """Returns the stored size, shrunk to LONGEST_SIDE. Mixed sizes become a square."""
    if height is None or width is None:
        return LONGEST_SIDE, LONGEST_SIDE
    scale = min(1, LONGEST_SIDE / max(height, width))
    return max(1, round(height * scale)), max(1, round(width * scale))
