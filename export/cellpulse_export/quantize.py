"""A network's ONNX graph with its weights in fp16 or int8."""

import numpy as np
import onnx
import onnxruntime
from numpy.lib.stride_tricks import sliding_window_view
from onnx import helper, numpy_helper

from cellpulse_export.chain import Array, attributes, constants

_DAMPING = 0.01


def to_fp16(model: onnx.ModelProto) -> onnx.ModelProto:
    """It still takes and gives float32."""
    from onnxruntime.transformers.float16 import convert_float_to_float16
    from onnxruntime.transformers.onnx_model import OnnxModel

    converted = OnnxModel(convert_float_to_float16(_copy(model), keep_io_types=True))
    converted.topological_sort()
    result: onnx.ModelProto = converted.model
    return result


def to_int8(model: onnx.ModelProto, examples: Array) -> onnx.ModelProto:
    """Weights in int8 with a scale for each output, and arithmetic in float32.

    Rounding activations too saves neither space nor time here, and costs accuracy.
    """
    model, known = _copy(model), constants(model)
    uses = [
        (node, slot)
        for node in model.graph.node
        for slot in {"Conv": [1], "Gemm": [1], "GRU": [1, 2], "LSTM": [1, 2], "RNN": [1, 2]}.get(
            node.op_type, []
        )
    ]
    sources = [node.input[0] if slot == 1 else node.output[0] for node, slot in uses]
    seen = _activations(model, sources, examples)
    for (node, slot), values in zip(uses, seen, strict=True):
        name, weights = node.input[slot], known[node.input[slot]]
        axis = int(
            node.op_type not in ("Conv", "Gemm")
        )  # a recurrent layer's first is its direction
        if node.op_type == "Conv":
            padded = np.pad(values, [(0, 0), (0, 0), attributes(node)["pads"]])
            values = sliding_window_view(padded, weights.shape[2], 2).swapaxes(1, 2)
        scales = (
            abs(np.moveaxis(weights, axis, 0)).reshape(weights.shape[axis], -1).max(1) / 127 + 1e-30
        )
        rows = weights.reshape(-1, scales.size, weights[0].size if not axis else weights.shape[2])
        inputs = values.reshape(-1, rows.shape[2]).astype(float)
        codes = np.array([_round(each / scales[:, None], inputs) for each in rows]).reshape(
            weights.shape
        )
        parts = {f"{name}_int8": codes, f"{name}_scale": scales.astype(np.float32)}
        parts[f"{name}_zero"] = np.zeros(scales.size, np.int8)
        model.graph.initializer.remove(next(t for t in model.graph.initializer if t.name == name))
        model.graph.initializer.extend(numpy_helper.from_array(a, n) for n, a in parts.items())
        model.graph.node.insert(
            0, helper.make_node("DequantizeLinear", list(parts), [name], axis=axis)
        )
    return model


def _round(weights: Array, inputs: Array) -> Array:
    """One column at a time, moving each rounding error onto the columns still to come, as far as
    the inputs seen let those make up for it (the method of GPTQ).
    """
    gram = inputs.T @ inputs
    gram += (_DAMPING * gram.diagonal().mean() + 1e-12) * np.eye(len(gram))
    spreading, left = np.linalg.cholesky(np.linalg.inv(gram)).T, weights.astype(float)
    codes = np.empty(weights.shape, np.int8)
    for k in range(len(gram)):
        codes[:, k] = left[:, k].round().clip(-127, 127)
        left[:, k:] -= np.outer(left[:, k] - codes[:, k], spreading[k, k:] / spreading[k, k])
    return codes


def _activations(model: onnx.ModelProto, names: list[str], examples: Array) -> list[Array]:
    tapped = _copy(model)
    tapped.graph.output.extend(onnx.ValueInfoProto(name=name) for name in set(names))
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(
        tapped.SerializeToString(), options, ["CPUExecutionProvider"]
    )
    runs = [session.run(names, {"x": example[None]}) for example in examples]
    return [np.concatenate(each) for each in zip(*runs, strict=True)]


def _copy(model: onnx.ModelProto) -> onnx.ModelProto:
    return onnx.load_from_string(model.SerializeToString())
