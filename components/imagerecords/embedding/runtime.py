"""Runs a backbone: by Keras on a GPU, and on a CPU by ONNX Runtime, for which it exports the graph."""

import functools
import os
import sys
import tempfile
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import xxhash
from filelock import FileLock
from numpy.typing import NDArray
from PIL import Image

from imagerecords.dataset.vectors import Vectors
from imagerecords.embedding.weights import Weights
from imagerecords.machine import available_cores, default_memory
from imagerecords.storage import local_cache

# ONNX Runtime reads this when it is imported, and would otherwise report its use to Microsoft.
os.environ["ORT_DISABLE_TELEMETRY"] = "1"
# Without this, tf2onnx copies all the weights before each step of its optimiser.
os.environ.setdefault("TF2ONNX_CATCH_ERRORS", "FALSE")

import onnxruntime

if TYPE_CHECKING:
    from imagerecords.embedding.backbone import Backbone

# Those of NVIDIA's driver, of AMD's, and of Windows' for Linux.
_GPU_DEVICES = ("/dev/nvidiactl", "/dev/kfd", "/dev/dxg")
# An export holds the weights twenty times over, and a graph cannot be larger than 2 GB.
_EXPORT_BYTES_A_PARAMETER, _MOST_PARAMETERS = 80, 500_000_000
_LEAST_COSINE = 0.98
_CHECKSUM_BYTES = 16
_OPSET = 17
_ERRORS_ONLY = 3


class OnnxBackbone:
    """A backbone's exported graph, which needs no TensorFlow."""

    def __init__(self, graph: bytes) -> None:
        self._session = open_session(graph)
        (self._input,) = self._session.get_inputs()
        self.side: int = self._input.shape[1]

    def vectors(self, images: Sequence[NDArray[np.uint8]]) -> Vectors:
        """Runs each image by itself, as int8 takes its scales from all that it is given at once."""

        def run(image: NDArray[np.uint8]) -> NDArray[np.float32]:
            return np.asarray(self._session.run(None, {self._input.name: image[None].astype(np.float32)})[0])

        with ThreadPoolExecutor(available_cores()) as threads:
            return np.concatenate(list(threads.map(run, images)), dtype=np.float16)


def stretch(image: Image.Image, side: int) -> NDArray[np.uint8]:
    """Returns the whole image as a square, since a crop could cut off what it is of."""
    return np.asarray(image.resize((side, side), Image.Resampling.BICUBIC))


@functools.lru_cache(maxsize=1)
def load_backbone(weights: Weights) -> "Backbone | OnnxBackbone":
    """Returns the backbone, ready to run. Its graph is exported once, and kept in the local folder."""
    if _has_gpu():
        return _load_keras(weights)
    file, stored = local_cache.local_folder("graphs") / f"{weights.key}.graph", b""
    with FileLock(f"{file.path}.lock"):  # Of a machine's workers, one exports and the others wait.
        with suppress(OSError):
            stored = file.read_bytes()
        if stored[:_CHECKSUM_BYTES] != xxhash.xxh3_128_digest(graph := stored[_CHECKSUM_BYTES:]):
            backbone = _load_keras(weights)
            if not (graph := _export(backbone)):
                return backbone
            with suppress(OSError):  # A full disk costs only another export.
                file.write_bytes(xxhash.xxh3_128_digest(graph) + graph)
    return OnnxBackbone(graph)


def _has_gpu() -> bool:
    """Asks TensorFlow only where there may be one, as its import takes seconds."""
    if sys.platform == "linux" and not any(map(os.path.exists, _GPU_DEVICES)):
        return False
    import tensorflow as tf

    return bool(tf.config.list_physical_devices("GPU"))


def _load_keras(weights: Weights) -> "Backbone":
    from imagerecords.embedding.backbone import Backbone

    return Backbone(weights.folder(), weights.name)


def _export(backbone: "Backbone") -> bytes:
    """Returns the fastest graph that gives Keras' vectors for two photos, or nothing if none does."""
    from sklearn.datasets import load_sample_images

    if backbone.model.count_params() > min(default_memory() // _EXPORT_BYTES_A_PARAMETER, _MOST_PARAMETERS):
        return b""
    photos = [stretch(Image.fromarray(each), backbone.side) for each in load_sample_images().images]
    expected = backbone.vectors(photos).astype(np.float32)
    with suppress(Exception):  # Keras has operations that ONNX lacks, and each library raises its own kinds.
        exact = export_onnx(backbone.as_function())
        for graph in (quantise(exact), exact):
            if (OnnxBackbone(graph).vectors(photos) * expected).sum(axis=1).min() >= _LEAST_COSINE:
                return graph
    return b""


def export_onnx(function: Any) -> bytes:
    """Returns a `tf.function` that has an input signature as an ONNX graph, with its weights."""
    import tf2onnx
    from onnx import numpy_helper

    model, _ = tf2onnx.convert.from_function(function, function.input_signature, opset=_OPSET)
    # tf2onnx takes the tensors that the function closes over, such as a ViT's positions, for inputs.
    captured = {inner.name: value for value, inner in function.get_concrete_function().graph.captures}
    for each in [each for each in model.graph.input if each.name in captured]:
        model.graph.input.remove(each)
        model.graph.initializer.append(numpy_helper.from_array(captured[each.name].numpy(), each.name))
    return bytes(model.SerializeToString())


def quantise(graph: bytes) -> bytes:
    """Returns the graph with its dense layers in int8, and its convolutions as they are."""
    import onnx
    from onnxruntime.quantization import quant_utils, quantize_dynamic

    model = onnx.load_from_string(graph)
    quant_utils.add_pre_process_metadata(model)  # tf2onnx has optimised it. Unmarked, it draws a warning.
    with tempfile.TemporaryDirectory(prefix="imagerecords-") as folder:
        file = Path(folder, "int8.onnx")
        # With the full range, sums overflow on CPUs that lack VNNI.
        quantize_dynamic(model, file, ["MatMul"], per_channel=True, reduce_range=True)
        return file.read_bytes()


def open_session(graph: bytes) -> Any:
    """Returns a session that runs each call on the caller's thread."""
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = 1, _ERRORS_ONLY
    return onnxruntime.InferenceSession(graph, options, ["CPUExecutionProvider"])
