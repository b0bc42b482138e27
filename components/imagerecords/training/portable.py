"""Converts a pushed model to ONNX or LiteRT, and checks that the result gives the same answers."""

import json
from collections.abc import Callable, Mapping
from dataclasses import asdict, dataclass
from typing import Any

import numpy as np
import tensorflow as tf
from numpy.typing import NDArray

from imagerecords import serving
from imagerecords.api.extraction import draft_of, refuse_if_filled
from imagerecords.errors import DataError, UsageError
from imagerecords.storage import Location, PathLike
from imagerecords.training.inference import load_model
from imagerecords.training.settings import PIXELS_SIGNATURE

_DESCRIPTION, _CLASSES = "model.json", "classes.txt"
_TRIALS = 3
# This is a share of an output's size, or of 1 if that is more.
_TOLERANCE = 1e-3
# A mask may differ at a few pixels, where two classes tie.
_SHARE_OF_IDS = 0.005

Outputs = Mapping[str, NDArray[Any]]
Runner = Callable[[NDArray[Any]], Outputs]


@dataclass(frozen=True)
class ConvertedModel:
    model: str
    files: list[str]
    largest_difference: float


def convert_model(model: PathLike, to: str, into: PathLike) -> ConvertedModel:
    """Writes the model, its classes and how to prepare an image into a new or empty folder."""
    version, target = serving.find_version(Location.of(model)), Location.of(into)
    facts = serving.read_facts(version)
    refuse_if_filled(target)
    if target.is_within(Location.of(model)):
        raise UsageError(
            f"{target} lies within {model}, which is only read. Give --into a folder outside it."
        )
    loaded = load_model(version)
    if not facts.to_input:
        raise UsageError(
            f"The model in {version} has no signature {PIXELS_SIGNATURE}. Train and push it again."
        )
    signature = loaded.signatures[PIXELS_SIGNATURE]
    spec = signature.structured_input_signature[1]["pixels"]
    name, convert = {"onnx": ("model.onnx", _to_onnx), "litert": ("model.tflite", _to_litert)}[to]
    try:
        data, run = convert(signature, spec)
        trials = [(each, run(each)) for each in _trial_images(spec)]
    except Exception as problem:  # The converters and their runtimes raise all kinds.
        cause = " ".join(str(problem).split())
        raise DataError(
            f"The model in {version} has a step that --to {to} cannot take ({cause:.300}). Serve it with "
            "TensorFlow."
        ) from None
    gap = max(_difference(signature(pixels=tf.constant(pixels)), found) for pixels, found in trials)
    if not gap <= _TOLERANCE:
        raise DataError(
            f"The converted model's answers differ by {gap:.2g} from those of {version}. Nothing was written."
        )
    files = {name: data, _DESCRIPTION: _describe(facts, spec, trials[0][1]).encode()}
    if facts.class_names:
        files[_CLASSES] = "".join(" ".join(each.splitlines()) + "\n" for each in facts.class_names).encode()
    with draft_of(target) as draft:
        for file, content in files.items():
            (draft / file).write_bytes(content)
    return ConvertedModel(str(version), list(files), gap)


def _to_onnx(signature: Any, spec: tf.TensorSpec) -> tuple[bytes, Runner]:
    from imagerecords.embedding.runtime import export_onnx, open_session

    session = open_session(graph := export_onnx(_frozen(signature, spec)))
    names = [each.name for each in session.get_outputs()]
    return graph, lambda pixels: dict(zip(names, session.run(names, {"pixels": pixels}), strict=True))


def _to_litert(signature: Any, spec: tf.TensorSpec) -> tuple[bytes, Runner]:
    # Phones take one image at a time, and their accelerators need fixed shapes.
    function = _frozen(signature, tf.TensorSpec((1, *spec.shape[1:]), spec.dtype, "pixels"))
    converter = tf.lite.TFLiteConverter.from_concrete_functions(
        [function.get_concrete_function()], tf.Module()
    )
    data = converter.convert()
    runner = tf.lite.Interpreter(model_content=data).get_signature_runner()
    return data, lambda pixels: runner(pixels=pixels)


def _frozen(signature: Any, spec: tf.TensorSpec) -> Any:
    """Returns the signature as a function whose weights are constants."""
    from tensorflow.python.framework.convert_to_constants import convert_variables_to_constants_v2

    frozen, names = convert_variables_to_constants_v2(signature), sorted(signature.structured_outputs)
    return tf.function(
        lambda pixels: dict(zip(names, frozen(pixels), strict=True)), input_signature=[spec], autograph=False
    )


def _trial_images(spec: tf.TensorSpec) -> list[NDArray[Any]]:
    """Returns smooth, random images, each as a batch of one. Noise would give every image the same answer."""
    coarse = np.random.default_rng(0).uniform(0, 255, (_TRIALS, 6, 6, spec.shape[3]))
    return list(tf.cast(tf.image.resize(coarse, spec.shape[1:3]), spec.dtype).numpy()[:, None])


def _difference(expected: Mapping[str, tf.Tensor], found: Outputs) -> float:
    gaps = [0.0]
    for name, tensor in expected.items():
        values, found_values = tensor.numpy(), found[name]
        if "boxes" in expected and name != "scores":  # Detections of nearly one score may swap places.
            scores = np.ravel(expected["scores"])
            is_apart = (np.abs(scores[:, None] - scores) < _TOLERANCE).sum(axis=1) == 1
            values, found_values = values[0, is_apart], found_values[0, is_apart]
        if not values.size:
            continue
        if values.dtype.kind == "f":
            gaps.append(np.abs(found_values - values).max() / max(1, np.abs(values).max()))
        else:
            gaps.append(float(np.mean(found_values != values) > _SHARE_OF_IDS))
    return float(np.max(gaps))


def _describe(facts: serving.ModelFacts, spec: tf.TensorSpec, outputs: Outputs) -> str:
    assert facts.to_input
    options, steps = facts.image, []
    if options.size:
        steps.append(serving.Resize(options.size, options.resize, options.filter, options.fill))
    if options.size != facts.to_input.size or options.resize == "shorter":
        steps.append(facts.to_input)
    decode: object = "Turn the image upright by its EXIF, and lay any transparency over the background."
    channels = {1: "grey", 3: "RGB", 4: "RGBA"}.get(spec.shape[3])
    if options.takes_values:
        decode = {"values": options.values, "bands": options.bands, "window": options.fixed_window}
        channels = spec.shape[3]
    description = {
        "task": facts.task,
        "class_names": facts.class_names,
        "input": {"name": "pixels", "shape": [1, *spec.shape[1:]], "dtype": spec.dtype.name},
        "outputs": {name: list(each.shape) for name, each in outputs.items()},
        "preparation": {
            "decode": decode,
            "channels": channels,
            "resize": list(map(asdict, steps)),
            "scale": "None. The model scales the values itself.",
        },
    }
    return json.dumps(description, indent=2, ensure_ascii=False) + "\n"
