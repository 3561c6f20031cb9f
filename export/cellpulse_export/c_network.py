"""A chain in C, and for a pulse network the preparation of its input."""

from cellpulse.circuit.encoding import LOAD_EDGES, RELAXATION_EDGES
from cellpulse_export.c_text import Files, library
from cellpulse_export.chain import Chain


def network_to_c(chain: Chain, name: str, is_pulse: bool, outputs: list[str]) -> Files:
    channels, steps = chain.mean.shape
    shapes = [(channels, steps)]
    for layer in chain.convolutions:
        count, _, size = layer.weights.values.shape
        shapes.append((count, (shapes[-1][1] + 2 * layer.padding - size) // layer.stride + 1))
    layers = [*chain.convolutions, *chain.gru, *chain.dense]
    # Both buffers also hold the GRU's gates and the dense layers.
    sizes = [a * b for a, b in shapes] + [2 * layer.bias.size for layer in chain.gru + chain.dense]
    return library(
        name,
        "network",
        chain=chain,
        layers=layers,
        shapes=shapes,
        buffer=max(sizes),
        widest=max(layer.weights.values[0].size for layer in layers),
        hidden=chain.gru[1].bias.size // 3,
        int8=layers[0].weights.scales is not None,
        is_pulse=is_pulse,
        edges=(LOAD_EDGES, RELAXATION_EDGES),
        outputs=outputs,
    )
