"""Exports TensorFlow functions to ONNX, and runs such graphs on the CPU."""

import os
import tempfile
from pathlib import Path
from typing import Any

# ONNX Runtime reads this when it is imported, and would otherwise report its use to Microsoft.
os.environ["ORT_DISABLE_TELEMETRY"] = "1"
# Without this, tf2onnx copies all the weights before each step of its optimiser.
os.environ.setdefault("TF2ONNX_CATCH_ERRORS", "FALSE")

import onnxruntime

_OPSET = 17
_ERRORS_ONLY = 3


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
