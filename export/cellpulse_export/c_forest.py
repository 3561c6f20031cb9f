"""A forest in C: exact tables in fp32, or in int8 code that compares bytes."""

from collections.abc import Iterator, Sequence

import numpy as np

from cellpulse.inference.bundle import Input
from cellpulse.inference.forest import Forest
from cellpulse_export.c_text import Files, library
from cellpulse_export.chain import Array
from cellpulse_export.pruning import split_count

_STEPS = 252
_LEAST_SPAN = 1e-3  # of the thresholds' size, which a float can still cut into steps


def flash_bytes(precision: str, features: int, trees: int, splits: int) -> int:
    """At most this much on an AVR or a Cortex-M at -Os, without libm and the float routines."""
    if precision == "int8":
        return 700 + 48 * features + 20 * trees + 14 * splits
    return (
        600 + 8 * features + 8 * trees + (13 if splits < 30_000 and features < 256 else 18) * splits
    )


def forest_to_c(
    forest: Forest, name: str, inputs: Sequence[Input], output: str, precision: str
) -> Files:
    ends = np.array([(each.low, each.high) for each in inputs])
    margin = 0.15 * (ends[:, 1:] - ends[:, :1]) * [-1, 1]
    parts = _code(forest) if precision == "int8" else _tables(forest)
    return library(
        name,
        "forest",
        inputs=inputs,
        output=output,
        ranges=ends + margin,
        middle=ends.mean(1),
        trees=forest.trees,
        as_code=precision == "int8",
        **parts,
    )


def _tables(forest: Forest) -> dict[str, object]:
    """Splits are numbered first and leaves after them, so one comparison tells which a child is."""
    nodes = forest.nodes
    splitting = nodes["left"] != np.arange(nodes.size)
    number = (
        np.where(splitting, splitting.cumsum(), split_count(forest) + (~splitting).cumsum()) - 1
    )
    left = nodes["left"][splitting]
    return {
        "splits": split_count(forest),
        "index_bits": 16 if nodes.size < 2**16 else 32,
        "feature_bits": 8 if forest.features < 256 else 16,
        "roots": number[: forest.trees],
        "features": nodes["feature"][splitting],
        "thresholds": nodes["threshold"][splitting],
        "children": np.column_stack([number[left], number[left + 1]]),
        "leaves": forest.values[~splitting, 0],
    }


def _code(forest: Forest) -> dict[str, object]:
    """Each input is cut into even steps over the span of its thresholds, and so are the leaves."""
    nodes, values = forest.nodes, forest.values[:, 0]
    splitting = nodes["left"] != np.arange(nodes.size)
    scaled, codings = np.zeros(nodes.size), []
    for feature in np.unique(nodes["feature"][splitting]):
        at = splitting & (nodes["feature"] == feature)
        own = nodes["threshold"][at].astype(float)
        span = max(np.ptp(own), _LEAST_SPAN * abs(own).max()) or 1.0
        scale = float(np.float32(_STEPS / span))
        bias = float(np.float32(2 - own.min() * scale))
        scaled[at] = own * scale + bias - 1  # the last code that lies below it
        codings.append((feature, scale, bias))
    least, step = values[~splitting].min(), np.ptp(values[~splitting]) / 255 or 1.0
    codes: Array = np.where(splitting, scaled, (values - least) / step).round().astype(int)

    def lines(root: int) -> Iterator[str]:
        waiting: list[int | str] = [root]
        while waiting:
            at = waiting.pop()
            if isinstance(at, str):
                yield at
            elif splitting[at]:
                yield f"if (q[{nodes['feature'][at]}] <= {codes[at]}) {{"
                waiting += [int(nodes["left"][at]) + 1, "}", int(nodes["left"][at])]
            else:
                yield f"return sum + {codes[at]};"

    return {
        "codings": codings,
        "bodies": ["\n".join(lines(root)) for root in range(forest.trees)],
        "least": least,
        "step": step / forest.trees,
    }
