"""A chain as TFLite's builtin operators, with its GRU unrolled.

Dense layers are convolutions of size 1, for which every runtime takes a scale for each output.
"""

import numpy as np

from cellpulse_export.chain import Array, Chain, Layer, Weights
from cellpulse_export.tflite_graph import Graph

_NO_PADDING = 1  # the schema's VALID


def to_tflite(chain: Chain) -> Graph:
    """The input is [1, channels, steps]. Each output is a tensor of its own, since an integer
    tensor has one scale, which would be too coarse for the output of least range.
    """
    channels, steps = chain.mean.shape
    graph = Graph((1, channels, steps))
    x = graph.apply("SUB", 0, graph.constant(chain.mean[None]))
    x = graph.apply("MUL", x, graph.constant(1 / chain.spread[None]))
    if chain.whitener is not None:
        whitening = Layer(Weights(chain.whitener.T), np.zeros(chain.mean.size))
        x = _layer(graph, _reshape(graph, x, 1, 1, 1, chain.mean.size), whitening)
    x, axes = _reshape(graph, x, 1, 1, channels, steps), graph.constant([0, 1, 3, 2])
    x = graph.apply("TRANSPOSE", x, axes, shape=(1, 1, steps, channels))
    for layer in chain.convolutions:
        x = _layer(graph, x, layer)
    x = _gru(graph, x, *chain.gru)
    *hidden, last = chain.dense
    for layer in hidden:
        x = _layer(graph, x, layer)
    for k, (scale, offset) in enumerate(zip(chain.output_scale, chain.output_offset, strict=True)):
        values, scales = _rows(last.weights, slice(k, k + 1))
        weights = Weights(values * scale) if scales is None else Weights(values, scales * scale)
        graph.outputs.append(_layer(graph, x, Layer(weights, last.bias[[k]] * scale + offset)))
    return graph


def _reshape(graph: Graph, x: int, *shape: int) -> int:
    return graph.apply("RESHAPE", x, graph.constant(list(shape)), shape=shape)


def _part(graph: Graph, x: int, step: int, start: int, size: int) -> int:
    corner, shape = graph.constant([0, 0, step, start]), (1, 1, 1, size)
    return graph.apply("SLICE", x, corner, graph.constant(list(shape)), shape=shape)


def _rows(weights: Weights, rows: slice) -> Weights:
    return Weights(weights.values[rows], None if weights.scales is None else weights.scales[rows])


def _kernel(graph: Graph, weights: Weights) -> int:
    return graph.weights(
        weights._replace(values=np.atleast_3d(weights.values).swapaxes(1, 2)[:, None])
    )


def _convolve(graph: Graph, x: int, kernel: int, bias: Array, stride: int = 1) -> int:
    outputs, _, size, _ = graph.shape(kernel)
    shape = 1, 1, (graph.shape(x)[2] - size) // stride + 1, outputs
    options = {"padding": _NO_PADDING, "strideW": stride, "strideH": 1}
    return graph.apply("CONV_2D", x, kernel, graph.constant(bias), shape=shape, **options)


def _layer(graph: Graph, x: int, layer: Layer) -> int:
    if layer.padding:
        _, _, steps, channels = graph.shape(x)
        edges = graph.constant([[0, 0], [0, 0], [layer.padding] * 2, [0, 0]])
        x = graph.apply("PAD", x, edges, shape=(1, 1, steps + 2 * layer.padding, channels))
    x = _convolve(graph, x, _kernel(graph, layer.weights), layer.bias, layer.stride)
    return graph.apply(layer.activation.upper(), x) if layer.activation else x


def _gru(graph: Graph, x: int, on_input: Layer, on_state: Layer) -> int:
    """h <- n + z (h - n), where n = tanh(Wx + r (Rh + b))."""
    size = on_state.bias.size // 3
    drives, kernel = _layer(graph, x, on_input), _kernel(graph, on_state.weights)
    state = graph.constant(np.zeros((1, 1, 1, size)))
    recalled = graph.constant(on_state.bias[None, None, None])
    for step in range(graph.shape(x)[2]):
        if step:
            recalled = _convolve(graph, state, kernel, on_state.bias)
        gates = graph.apply(
            "ADD", _part(graph, drives, step, 0, 2 * size), _part(graph, recalled, 0, 0, 2 * size)
        )
        gates = graph.apply("LOGISTIC", gates)
        keep, reset = _part(graph, gates, 0, 0, size), _part(graph, gates, 0, size, size)
        new = graph.apply("MUL", reset, _part(graph, recalled, 0, 2 * size, size))
        new = graph.apply(
            "TANH", graph.apply("ADD", _part(graph, drives, step, 2 * size, size), new)
        )
        state = graph.apply("ADD", new, graph.apply("MUL", keep, graph.apply("SUB", state, new)))
    return state
