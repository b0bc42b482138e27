"""Saves a Keras model with the signatures that clients and the Evaluator call."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any

import tensorflow as tf

from imagerecords import serving
from imagerecords.errors import UsageError
from imagerecords.labels.types import LABEL_TYPES, PRESENT
from imagerecords.reader import decoding
from imagerecords.reader.options import ReadOptions, resolve_options
from imagerecords.storage import Location
from imagerecords.training.data import TrainingSet, describe_training_set
from imagerecords.training.preparation import from_file, from_record, way_to_file, way_to_record
from imagerecords.training.settings import EXAMPLES_SIGNATURE, FILES_SIGNATURE, PIXELS_SIGNATURE

Scores = dict[str, tf.Tensor]
Step = Callable[[tf.Tensor, TrainingSet, ReadOptions], tf.Tensor]


def export_model(
    model: Any,
    fn_args: Any,
    *,
    value_range: tuple[float, float] | None,
    resize: str = "stretch",
    filter: str = "bilinear",
    background: str | Sequence[int] = "white",
    normalize: bool | tuple[Sequence[float], Sequence[float]] = False,
    from_logits: bool = False,
) -> None:
    """Saves `model` to `fn_args.serving_model_dir`, behind the steps that prepared its training images.

    Args:
        model: A `keras` or `tf_keras` model that takes images of one size. It gives a score for each class,
            or a number. A segmenter gives those scores for each pixel. A detector gives a dict of `boxes`
            (xyxy, in pixels of its input), `labels` (from 0, and -1 for no object) and `scores`.
        fn_args: What the Trainer passed to `run_fn`.
        value_range: As given to `input_fn`, and None if it was not. The same holds for the next four.
        resize: How an image of another shape meets the model's input size.
        filter: The filter for that.
        background: The colour that pads.
        normalize: The means and standard deviations to standardise by.
        from_logits: Whether the model's output still needs a softmax, or for multi-label a sigmoid.

    Raises:
        UsageError: The model's input or output does not fit the dataset.
    """
    given = {"resize": resize, "filter": filter, "background": background, "normalize": normalize}
    save_model(model, fn_args, given | {"value_range": value_range}, from_logits=from_logits)


def save_model(
    model: Any,
    fn_args: Any,
    given: Mapping[str, Any],
    *,
    from_logits: bool = False,
    heads: Mapping[str, Any] | None = None,
) -> None:
    """Does the work of `export_model`. `heads` are models from vectors to scores, by their signatures."""
    data = describe_training_set(fn_args.train_files)
    shape = _input_shape(model, data)
    outputs_of = _outputs_for(model, data, from_logits=from_logits)
    reading = resolve_options(data.selection, ReadOptions.checked(size=shape[:2], **given))

    def answer(batch: tf.Tensor) -> Scores:
        return outputs_of(model(batch, training=False))

    def answer_each(prepare: Step, locate: Step, items: tf.Tensor) -> Scores:
        def for_each(step: Step, result: Sequence[int]) -> tf.Tensor:
            # No Python control flow there depends on a tensor, so AutoGraph would only cost time.
            one = tf.autograph.experimental.do_not_convert(
                lambda item: tf.cast(step(item, data, reading), tf.float32)
            )
            return tf.map_fn(one, items, fn_output_signature=tf.TensorSpec(result, tf.float32))

        outputs = answer(for_each(prepare, shape))
        return _with_boxes_moved(outputs, for_each(locate, (3, 2))) if "boxes" in outputs else outputs

    def from_pixels(pixels: tf.Tensor) -> Scores:
        outputs = answer(tf.cast(decoding.rescale(pixels, data.image, reading), tf.float32))
        if "boxes" in outputs:
            outputs = _with_boxes_moved(outputs, tf.constant([[[1, 1], [0, 0], shape[:2]]], tf.float32))
        return {name: each for name, each in outputs.items() if each.dtype != tf.string}

    signatures = {
        FILES_SIGNATURE: _trace(partial(answer_each, from_file, way_to_file), "images"),
        EXAMPLES_SIGNATURE: _trace(partial(answer_each, from_record, way_to_record), "examples"),
        PIXELS_SIGNATURE: _trace(from_pixels, "pixels", (None, *shape), data.image.dtype),
    }
    for name, head in (heads or {}).items():
        signatures[name] = _trace(partial(_head_outputs, head), "vectors", head.input_shape, "float32")
    # Holding the variables, and not the model, works for both Keras 2 and 3 and leaves the optimizer out.
    holder = tf.Module()
    holder.weights = list(signatures[FILES_SIGNATURE].variables)
    tf.saved_model.save(holder, fn_args.serving_model_dir, signatures=signatures)
    to_input = serving.Resize((shape[0], shape[1]), reading.resize, reading.filter, reading.background)
    facts = serving.ModelFacts.of(data.class_names, data.options, data.task, data.image, to_input)
    facts.write(Location.of(fn_args.serving_model_dir))


def _head_outputs(head: Any, vectors: tf.Tensor) -> Scores:
    return {"scores": head(vectors)}


def _trace(
    function: Callable[[tf.Tensor], Scores],
    name: str,
    shape: Sequence[int | None] = (None,),
    dtype: str = "string",
) -> Any:
    return tf.function(function, input_signature=[tf.TensorSpec(shape, dtype, name)]).get_concrete_function()


def _input_shape(model: Any, data: TrainingSet) -> tuple[int, ...]:
    channels = data.image.channels
    shape = tuple(getattr(model, "input_shape", ()))[1:]
    if len(shape) != 3 or None in shape or shape[2] != channels:
        raise UsageError(
            f"The model must take images of one size. Start it with keras.Input((HEIGHT, WIDTH, {channels}))."
        )
    return shape


def _outputs_for(model: Any, data: TrainingSet, *, from_logits: bool) -> Callable[[Any], Scores]:
    """Checks the model's output against the task, and returns what makes a signature's outputs of it."""
    kind, classes = LABEL_TYPES[data.task], len(data.class_names)
    shapes = model.output_shape
    if "xmin" in kind.spatial_roles:
        named = getattr(model, "output", None)
        if not isinstance(named, Mapping) or not named.keys() >= {"boxes", "labels", "scores"}:
            raise UsageError(
                "A detector must give a dict of boxes, labels and scores. End the model with its decoding."
            )
        return partial(_detections, from_logits)
    if kind.spatial_roles:
        if not isinstance(shapes, tuple) or len(shapes) != 4 or shapes[3] != classes:
            raise UsageError(
                f"A segmenter must give {classes} scores for each pixel. End it with Conv2D({classes}, 1)."
            )
        return partial(_mask, model.input_shape[1:3])
    if not kind.activation:
        raise UsageError(
            "The images have no labels, so nothing says what the model gives. Save it with Keras itself."
        )
    if tuple(shapes)[1:] != (classes or 1,):
        expected = f"there are {classes:,} classes" if classes else "a label is one number"
        last = f'Dense({classes}, activation="{kind.activation}")' if classes else "Dense(1)"
        raise UsageError(f"The model's output has the shape {shapes}, and {expected}. End it with {last}.")
    return partial(_whole_image_outputs, kind.activation, from_logits, data.class_names)


def _detections(from_logits: bool, found: Mapping[str, tf.Tensor]) -> Scores:
    labels, scores = tf.cast(found["labels"], tf.int32), tf.cast(found["scores"], tf.float32)
    scores = tf.where(labels >= 0, tf.nn.sigmoid(scores) if from_logits else scores, 0.0)
    return {"boxes": tf.cast(found["boxes"], tf.float32), "labels": labels, "scores": scores}


def _with_boxes_moved(outputs: Scores, ways: tf.Tensor) -> Scores:
    """Moves each image's boxes by its scale and offset, and clips them to its size. All three are y first."""
    scale, offset, size = (tf.tile(each[:, None, ::-1], [1, 1, 2]) for each in tf.unstack(ways, axis=1))
    boxes = tf.minimum(tf.maximum(outputs["boxes"] * scale + offset, 0.0), size)
    return outputs | {"boxes": tf.where(outputs["labels"][..., None] >= 0, boxes, -1.0)}


def _mask(size: tuple[int, int], scores: tf.Tensor) -> Scores:
    scores = scores if tuple(scores.shape[1:3]) == tuple(size) else tf.image.resize(scores, size)
    return {"mask": tf.cast(tf.argmax(scores, axis=3, output_type=tf.int32), tf.uint8)}


def _whole_image_outputs(activation: str, from_logits: bool, names: list[str], found: tf.Tensor) -> Scores:
    scores = tf.cast(found, tf.float32)
    if activation == "linear":
        return {"value": scores[:, 0]}
    classes = tf.broadcast_to(names, tf.shape(scores))
    if activation == "softmax":
        scores = tf.nn.softmax(scores) if from_logits else scores
        chosen = tf.gather(names, tf.argmax(scores, axis=1))
    else:
        scores = tf.nn.sigmoid(scores) if from_logits else scores
        chosen = tf.strings.reduce_join(tf.ragged.boolean_mask(classes, scores >= PRESENT), 1, separator="|")
    return {
        "class_name": chosen,
        "score": tf.reduce_max(scores, axis=1),
        "classes": classes,
        "scores": scores,
    }
