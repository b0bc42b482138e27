"""Turns stored labels into those that `load` gives: parsed by their type, and moved with their image."""

from collections.abc import Callable
from typing import Any

import tensorflow as tf

from imagerecords.dataset.features import EDGES
from imagerecords.dataset.foreign.sample import DETECTION_PREFIXES
from imagerecords.dataset.layout import TFDS_BOXES
from imagerecords.images.masks import IGNORE
from imagerecords.labels import types
from imagerecords.reader.augmenting import flip
from imagerecords.reader.graph import checked, fingerprints, places_among
from imagerecords.reader.options import ReadOptions, extra_features
from imagerecords.reader.resizing import GraphGeometry
from imagerecords.reader.selection import SelectedShards


def _single_class(stored: Any, selection: SelectedShards, encoding: str | None) -> tf.Tensor:
    classes = selection.num_classes
    if classes is None:
        return stored
    if selection.by_name:
        ids = _ids(stored, selection)
    elif selection.label_encoding != "one-hot":
        ids = _within(stored, classes) if selection.foreign else stored
    elif encoding == "index":
        rows = _stored_rows(stored, classes)
        is_one_hot = tf.math.count_nonzero(rows, axis=1) == 1
        ids = checked(tf.argmax(rows, axis=1), is_one_hot, "A label is not one-hot.")
    else:
        return _stored_rows(stored, classes)
    return tf.one_hot(ids, classes) if (encoding or selection.label_encoding) == "one-hot" else ids


def _multi_class(stored: Any, selection: SelectedShards, encoding: str | None) -> tf.Tensor:
    classes = selection.num_classes
    assert classes is not None  # `options.check` has asked for it.
    if selection.by_name:
        stored = stored.with_values(_ids(stored.values, selection))
    elif selection.label_encoding == "one-hot":
        return _stored_rows(stored, classes)
    places = tf.stack([stored.value_rowids(), _within(stored.values, classes)], axis=1)
    counts = tf.scatter_nd(places, tf.ones_like(stored.values, tf.float32), (stored.nrows(), classes))
    return tf.ensure_shape(tf.minimum(counts, 1), (None, classes))


def _object_classes(stored: Any, selection: SelectedShards, encoding: str | None) -> tf.RaggedTensor:
    if selection.by_name:
        return stored.with_values(_ids(stored.values, selection))
    return stored - selection.first_object_id


PARSERS: dict[type[types.LabelType], Callable[[Any, SelectedShards, str | None], Any]] = {
    types.SingleClass: _single_class,
    types.MultiLabel: _multi_class,
    types.Target: lambda stored, selection, encoding: stored,
    types.NoLabel: lambda stored, selection, encoding: None,
    types.Boxes: _object_classes,
    types.Instances: _object_classes,
    types.Segmentation: lambda stored, selection, encoding: stored,
}


def _ids(names: tf.Tensor, selection: SelectedShards) -> tf.Tensor:
    """Returns each name's place among the classes. A lookup table would tie the graph to this process."""
    with tf.init_scope():
        known = fingerprints(selection.class_names).numpy()
    order = known.argsort()
    return tf.gather(order, places_among(known[order], fingerprints(names), selection))


def _stored_rows(stored: Any, classes: int) -> tf.Tensor:
    return tf.cast(tf.reshape(stored, (-1, classes)), tf.float32)


def _within(ids: tf.Tensor, classes: int) -> tf.Tensor:
    """Fails on an id that is out of range, which tf.one_hot would turn into zeros without a word."""
    message = f"A label is outside 0 to {classes - 1}. Give a larger num_classes."
    return checked(ids, (ids >= 0) & (ids < classes), message, ids)


def spatial_roles(selection: SelectedShards) -> list[str]:
    """Returns what must be parsed of a record, beside its image and its label."""
    wanted = types.LABEL_TYPES[selection.task].spatial_roles if selection.labelled else ()
    return [role for role in wanted if not (selection.foreign and role in ("height", "width"))]


def follow_image(
    parsed: dict[str, Any],
    pixels: tf.Tensor,
    selection: SelectedShards,
    options: ReadOptions,
    crop: GraphGeometry | None,
    flips: tf.Tensor | None,
) -> dict[str, Any]:
    """Returns the record's label and extras on these pixels. Objects that are cropped away are dropped.

    `crop` and `flips` are those of an augmentation.
    """

    def turn(values: tf.Tensor, first_axis: int = 0) -> tf.Tensor:
        return values if flips is None else flip(values, flips, first_axis)

    canvas = tf.shape(pixels)[:2]
    geometry = crop or _geometry(parsed, canvas, selection, options)
    if not selection.has_boxes:
        mask = geometry.mask(tf.io.decode_png(parsed["label"], 1), canvas, IGNORE)
        return {"label": tf.ensure_shape(turn(mask), (*pixels.shape[:2], 1))}
    boxes = geometry.boxes(tf.stack([parsed[edge] for edge in EDGES], axis=1), canvas)
    if flips is not None:
        boxes = tf.where(tf.tile(flips[::-1], [2]), 1 - tf.roll(boxes, 2, axis=1), boxes)
    is_left = tf.reduce_all(boxes[:, 2:] > boxes[:, :2], axis=1)

    def keep(values: tf.Tensor) -> tf.Tensor:
        return tf.boolean_mask(values, is_left) if crop or options.resize == "crop" else values

    label = {"boxes": _in_format(keep(boxes), canvas, options.box_format), "labels": keep(parsed["label"])}
    if "mask" in parsed:

        def moved(png: tf.Tensor) -> tf.Tensor:
            return tf.minimum(geometry.mask(tf.io.decode_png(png, 1), canvas, 0)[..., 0], 1)

        pngs = keep(parsed["mask"])
        masks = tf.cond(  # Where the size varies, TensorFlow cannot stack an empty list.
            tf.size(pngs) > 0,
            lambda: tf.map_fn(moved, pngs, fn_output_signature=tf.uint8, infer_shape=False),
            lambda: tf.zeros([0], tf.uint8),
        )
        masks = turn(tf.reshape(masks, tf.concat([[-1], canvas], 0)), 1)
        label["masks"] = tf.ensure_shape(masks, (None, *pixels.shape[:2]))
    extras = dict(parsed["extras"])
    for name, feature in extra_features(selection, options).items():
        if feature.key.startswith(DETECTION_PREFIXES) and feature != TFDS_BOXES:
            extras[name] = keep(extras[name])
    return {"label": label, "extras": extras}


def padded_batches(examples: tf.data.Dataset, batch_size: int, drop_remainder: bool) -> tf.data.Dataset:
    def padding(spec: tf.TensorSpec) -> Any:
        is_signed = spec.dtype in (tf.int64, tf.float32)
        return tf.constant(-1, spec.dtype) if is_signed else tf.zeros((), spec.dtype)

    values = tf.nest.map_structure(padding, examples.element_spec)
    return examples.padded_batch(batch_size, padding_values=values, drop_remainder=drop_remainder)


def _geometry(
    parsed: dict[str, Any], canvas: tf.Tensor, selection: SelectedShards, options: ReadOptions
) -> GraphGeometry:
    """Returns how the record's image was resized."""
    if options.resize == "stretch":  # Any size then gives the same fractions.
        size = canvas
    elif "height" in parsed:
        size = tf.stack([parsed["height"], parsed["width"]])
    else:  # The sizes that foreign records state are often not those of their images.
        size = selection.size or tf.cond(
            tf.io.is_jpeg(data := parsed["image"]),
            lambda: tf.image.extract_jpeg_shape(data)[:2],
            lambda: tf.shape(tf.io.decode_image(data, expand_animations=False))[:2],
        )
    return GraphGeometry.plan(size, options.size, options.resize)


def _in_format(boxes: tf.Tensor, canvas: tf.Tensor, box_format: str) -> tf.Tensor:
    """Converts from fractions, x first, to one of Keras' formats."""
    if not box_format.startswith("rel_"):
        boxes *= tf.cast(tf.tile(canvas[::-1], [2]), boxes.dtype)
    start, end = tf.split(boxes, 2, axis=1)
    if box_format.endswith(("yxyx", "yxhw")):
        start, end = start[:, ::-1], end[:, ::-1]
    if box_format.endswith(("wh", "hw")):
        start, end = (start + end) / 2 if "center" in box_format else start, end - start
    return tf.ensure_shape(tf.cast(tf.concat([start, end], axis=1), tf.float32), (None, 4))
