"""A forest as one ONNX operator."""

import numpy as np
import onnx
from onnx import helper

from cellpulse.inference.forest import Forest
from cellpulse_export.pruning import levels

OPSET, IR_VERSION = 13, 7


def forest_to_onnx(forest: Forest) -> onnx.ModelProto:
    """From x of [rows, features] to y of [rows, 1]."""
    nodes, tree = forest.nodes, np.arange(forest.nodes.size)
    for splits in levels(forest):
        tree[nodes["left"][splits]] = tree[nodes["left"][splits] + 1] = tree[splits]
    order, number = np.argsort(tree, kind="stable"), np.empty(nodes.size, int)
    number[order] = np.arange(nodes.size) - tree[order].searchsorted(tree[order])
    left = nodes["left"][order]
    is_leaf = left == order
    ensemble = helper.make_node(
        "TreeEnsembleRegressor",
        ["x"],
        ["y"],
        domain="ai.onnx.ml",
        aggregate_function="AVERAGE",
        n_targets=1,
        nodes_treeids=tree[order].tolist(),
        nodes_nodeids=number[order].tolist(),
        nodes_modes=np.where(is_leaf, "LEAF", "BRANCH_LEQ").tolist(),
        nodes_featureids=nodes["feature"][order].tolist(),
        nodes_values=np.where(is_leaf, 0, nodes["threshold"][order]).tolist(),
        nodes_truenodeids=np.where(is_leaf, 0, number[left]).tolist(),
        nodes_falsenodeids=np.where(is_leaf, 0, number[left + ~is_leaf]).tolist(),
        target_treeids=tree[order][is_leaf].tolist(),
        target_nodeids=number[order][is_leaf].tolist(),
        target_ids=[0] * int(is_leaf.sum()),
        target_weights=forest.values[order[is_leaf], 0].tolist(),
    )
    x, y = (
        helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, ["rows", width])
        for name, width in (("x", forest.features), ("y", 1))
    )
    return helper.make_model(
        helper.make_graph([ensemble], "forest", [x], [y]),
        opset_imports=[helper.make_opsetid("", OPSET), helper.make_opsetid("ai.onnx.ml", 1)],
        ir_version=IR_VERSION,
    )
