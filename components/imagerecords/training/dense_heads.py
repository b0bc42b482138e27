"""`--pretrained` for boxes and masks: a small convolutional head on a frozen backbone's feature maps."""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import islice
from typing import Any

import keras
import numpy as np
from keras import layers, ops
from numpy.typing import NDArray

import imagerecords
from imagerecords.embedding.backbone import feature_pyramid
from imagerecords.embedding.weights import Weights
from imagerecords.images.masks import IGNORE
from imagerecords.labels.types import LABEL_TYPES
from imagerecords.training.data import TrainingSet
from imagerecords.training.epochs import epoch_log
from imagerecords.training.export import save_model

_READING: dict[str, Any] = {"value_range": (0, 255)}
_LONGEST_SIDE, _COARSEST_STRIDE = 384, 32
_BATCH, _WIDTH, _RATE = 8, 64, 3e-3
_FEWEST_EPOCHS = 4
_CACHE_BYTES = 2 << 30
_MOST_BOXES, _LEAST_SCORE = 100, 0.01
# An object's peak has a standard deviation of this share of its sides.
_SPREAD = 0.09
_BOX_WEIGHT = 5

Array = NDArray[Any]


@dataclass(frozen=True)
class _Head:
    finest_stride: int
    steps: int
    """How many batches a small set needs."""
    finish: Callable[[Any], Any]
    """Adds the last layers to the merged feature map."""
    target: Callable[[Any, bool], Array]
    """Returns what the loss is given for one image's label, which may be mirrored."""
    loss: Callable[[Any, Any], Any]
    answers: Callable[[Any], Any]
    """Turns the head's output into what `export_model` takes."""


def train(data: TrainingSet, weights: Weights, fn_args: Any, to_colour: Callable[[Any], Any]) -> None:
    keras.utils.set_random_seed(0)
    size, classes = _input_size(data), len(data.class_names)
    images = keras.Input((*size, data.image.channels))
    pyramid = feature_pyramid(weights.folder(), weights.name, size)
    strides = [size[0] // each.shape[1] for each in pyramid.outputs]
    make_head = _detector if "xmin" in LABEL_TYPES[data.task].spatial_roles else _segmenter
    head = make_head(size, classes, strides)
    maps = keras.tree.flatten(pyramid(to_colour(images)))
    backbone = keras.Model(images, [m for m, s in zip(maps, strides, strict=True) if s >= head.finest_stride])
    inputs = [keras.Input(each.shape[1:], dtype="float32") for each in backbone.outputs]
    top = keras.Model(inputs, head.finish(_merge(inputs)))

    steps = math.ceil(data.num_examples / _BATCH)
    epochs = fn_args.custom_config["epochs"] or max(_FEWEST_EPOCHS, math.ceil(head.steps / steps))
    warm_up = max(1, epochs * steps // 20)
    rate = keras.optimizers.schedules.CosineDecay(
        0.0, max(1, epochs * steps - warm_up), warmup_target=_RATE, warmup_steps=warm_up
    )
    top.compile(keras.optimizers.AdamW(rate), head.loss)
    batches, log = _batches(fn_args.train_files, size, backbone, head), epoch_log(fn_args)
    top.fit(batches, epochs=epochs, steps_per_epoch=steps, shuffle=False, verbose=0, callbacks=[log])
    save_model(keras.Model(images, head.answers(top(backbone.outputs))), fn_args, _READING)


def _input_size(data: TrainingSet) -> tuple[int, int]:
    """Returns the stored size, shrunk to fit, in whole strides. Mixed sizes become a square."""
    height, width = data.image.height or _LONGEST_SIDE, data.image.width or _LONGEST_SIDE
    scale = min(1, _LONGEST_SIDE / math.sqrt(height * width)) / _COARSEST_STRIDE
    return max(2, round(height * scale)) * _COARSEST_STRIDE, max(2, round(width * scale)) * _COARSEST_STRIDE


def _merge(maps: Sequence[Any]) -> Any:
    """Adds each feature map to the next finer one, as a feature pyramid does."""
    merged = None
    for each in reversed(maps):
        level = layers.Conv2D(_WIDTH, 1)(layers.BatchNormalization(momentum=0.9)(each))
        merged = level if merged is None else _convolve(level + layers.UpSampling2D()(merged))
    return merged


def _convolve(features: Any) -> Any:
    features = layers.Conv2D(_WIDTH, 3, padding="same", use_bias=False)(features)
    return layers.ReLU()(layers.BatchNormalization(momentum=0.9)(features))


def _batches(
    files: Sequence[str], size: tuple[int, int], backbone: keras.Model, head: _Head
) -> Iterator[Any]:
    """Yields feature maps and targets for ever. The maps that fit are kept, and the others computed again."""
    kept: dict[tuple[bytes, bool], list[Array]] = {}
    random, room = np.random.default_rng(0), _CACHE_BYTES
    examples = imagerecords.input_fn(files, size=size, features=["filename"], **_READING).as_numpy_iterator()
    while True:
        features, labels = zip(*islice(examples, _BATCH), strict=True)
        mirrored = (random.random(_BATCH) < 0.5).tolist()
        keys = [(each["filename"], is_mirrored) for each, is_mirrored in zip(features, mirrored, strict=True)]
        images = (each["image"][:, :: -1 if key[1] else 1] for each, key in zip(features, keys, strict=True))
        maps = {key: kept[key] for key in keys if key in kept}
        if new := {key: image for key, image in zip(keys, images, strict=True) if key not in kept}:
            levels = keras.tree.flatten(backbone.predict_on_batch(np.array(list(new.values()))))
            for at, key in enumerate(new):
                maps[key] = [level[at].astype(np.float16) for level in levels]
                room -= sum(each.nbytes for each in maps[key])
                if room >= 0:
                    kept[key] = maps[key]
        inputs = tuple(np.stack(level) for level in zip(*map(maps.get, keys), strict=True))
        yield inputs, np.stack(list(map(head.target, labels, mirrored)))


def _segmenter(size: tuple[int, int], classes: int, strides: Sequence[int]) -> _Head:
    def finish(features: Any) -> Any:
        return layers.Resizing(*size)(layers.Conv2D(classes, 1)(features))

    def target(mask: Array, is_mirrored: bool) -> Array:
        return mask[:, :: -1 if is_mirrored else 1, 0]

    loss = keras.losses.SparseCategoricalCrossentropy(from_logits=True, ignore_class=IGNORE)
    # Thin structures are lost at a coarser stride.
    return _Head(min(max(strides), 4), 200, finish, target, loss, layers.Identity())


def _detector(size: tuple[int, int], classes: int, strides: Sequence[int]) -> _Head:
    """Each cell gives class scores, which peak at an object's centre, and its distances to four sides."""
    stride = min((each for each in strides if each >= 8), default=max(strides))
    rows, columns = np.mgrid[: size[0] // stride, : size[1] // stride].astype(np.float32)
    centres = (np.stack([columns, rows], axis=-1) + 0.5) * stride

    def finish(features: Any) -> Any:
        rare = keras.initializers.Constant([-4.0] * classes + [1.0] * 4)  # Few cells have an object.
        last = layers.Conv2D(classes + 4, 1, kernel_initializer="zeros", bias_initializer=rare)
        return last(_convolve(features))

    def boxes_of(output: Any) -> Any:
        distances = ops.exp(ops.minimum(output[..., classes:], 6)) * stride
        return ops.concatenate([centres - distances[..., :2], centres + distances[..., 2:]], axis=-1)

    def loss(target: Any, output: Any) -> Any:
        heat, boxes, weights = target[..., :classes], target[..., classes:-1], target[..., -1]
        logits, is_centre = output[..., :classes], ops.cast(heat >= 1, "float32")
        scores, objects = ops.sigmoid(logits), ops.maximum(ops.sum(is_centre), 1)
        missed = is_centre * (1 - scores) ** 2 * ops.softplus(-logits)
        invented = (1 - heat) ** 4 * scores**2 * ops.softplus(logits)
        # Without the logarithm, a box that is far too large would hardly shrink.
        misplaced = weights * -ops.log(_iou(boxes_of(output), boxes))
        return (ops.sum(missed + invented) + _BOX_WEIGHT * ops.sum(misplaced)) / objects

    def answers(output: Any) -> Mapping[str, Any]:
        scores = ops.sigmoid(output[..., :classes])
        peaks = ops.where(scores >= ops.max_pool(scores, 3, 1, "same"), scores, 0)
        cells = rows.size
        best, places = ops.top_k(ops.reshape(peaks, (-1, cells * classes)), min(_MOST_BOXES, cells * classes))
        boxes = ops.reshape(boxes_of(output), (-1, cells, 4))
        boxes = ops.take_along_axis(boxes, (places // classes)[..., None], 1)
        labels = ops.where(best >= _LEAST_SCORE, places % classes, -1)
        return {"boxes": boxes, "labels": labels, "scores": best}

    target = partial(_heat_maps, centres, stride, classes)
    return _Head(stride, 600, finish, target, loss, layers.Lambda(answers))


def _heat_maps(
    centres: Array, stride: int, classes: int, objects: Mapping[str, Array], is_mirrored: bool
) -> Array:
    """Returns each cell's heat for each class, the box that it should give, and the weight of that box."""
    target = np.zeros((*centres.shape[:2], classes + 5), np.float32)
    boxes, width = objects["boxes"], centres.shape[1] * stride
    boxes = boxes[:, [2, 1, 0, 3]] * [-1, 1, -1, 1] + [width, 0, width, 0] if is_mirrored else boxes
    sides = np.maximum(boxes[:, 2:] - boxes[:, :2], 1)
    for at in np.argsort(-sides.prod(axis=1)):  # A small object wins the cells that it shares.
        middle = (boxes[at, :2] + boxes[at, 2:]) / 2
        column, row = np.minimum(middle // stride, np.array(target.shape[1::-1]) - 1)
        offsets = (centres - centres[int(row), int(column)]) / np.maximum(sides[at] * _SPREAD, stride / 3)
        heat, label = np.exp(-np.square(offsets).sum(axis=-1) / 2), objects["labels"][at]
        target[..., label] = np.maximum(target[..., label], heat)
        is_near = heat > 0.05
        target[is_near, classes:-1], target[is_near, -1] = boxes[at], heat[is_near] / heat[is_near].sum()
    return target


def _iou(boxes: Any, others: Any) -> Any:
    """Adds a pixel to both areas, so that it is never 0."""

    def area(starts: Any, ends: Any) -> Any:
        sides = ops.relu(ends - starts)
        return sides[..., 0] * sides[..., 1]

    starts, ends = (boxes[..., :2], others[..., :2]), (boxes[..., 2:], others[..., 2:])
    shared = area(ops.maximum(*starts), ops.minimum(*ends))
    return (shared + 1) / (area(starts[0], ends[0]) + area(starts[1], ends[1]) - shared + 1)
