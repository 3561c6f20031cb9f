"""scikit-learn's trees as the device's flat arrays."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from cellpulse.errors import CellpulseError
from cellpulse.inference.forest import NODE, Forest


def pack_forest(model: Any) -> Forest:
    """Pack a fitted random forest, extra trees or decision tree regressor."""
    from sklearn.ensemble import ExtraTreesRegressor, RandomForestRegressor
    from sklearn.tree import DecisionTreeRegressor

    supported = RandomForestRegressor | ExtraTreesRegressor | DecisionTreeRegressor
    if not isinstance(model, supported) or not hasattr(model, "n_outputs_"):
        raise CellpulseError(
            f"Cannot pack this {type(model).__name__}. Give a fitted RandomForestRegressor, "
            "ExtraTreesRegressor or DecisionTreeRegressor."
        )
    trees = [estimator.tree_ for estimator in getattr(model, "estimators_", [model])]
    return pack_trees(trees, model.n_features_in_)


def pack_trees(trees: Sequence[Any], features: int) -> Forest:
    """Each has the arrays of scikit-learn's `tree_`, with every parent before its children."""
    nodes = np.zeros(sum(tree.node_count for tree in trees), NODE)
    values = np.zeros((nodes.size, trees[0].value.shape[1]), np.float32)
    free = len(trees)
    for root, tree in enumerate(trees):
        split = tree.children_left >= 0
        place = np.full(tree.node_count, root)
        place[tree.children_left[split]] = free + 2 * np.arange(split.sum())
        place[tree.children_right[split]] = place[tree.children_left[split]] + 1
        free += tree.node_count - 1
        # scikit-learn compares a float32 with a float64. Rounding down keeps every outcome.
        nearest = tree.threshold.astype(np.float32)
        below = np.where(nearest > tree.threshold, np.nextafter(nearest, -np.inf), nearest)
        nodes["threshold"][place] = np.where(split, below, np.inf)
        nodes["feature"][place] = np.where(split, tree.feature, 0)
        nodes["left"][place] = np.where(split, place[tree.children_left], place)
        values[place[~split]] = tree.value[~split, :, 0]
    return Forest(nodes, values, len(trees), features)
