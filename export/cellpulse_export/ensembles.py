"""Bagged and boosted trees of four libraries, as the device's forest, which takes their mean."""

import json
import tempfile
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from cellpulse.inference.forest import Forest
from cellpulse_export.forest import pack_trees


class _Tree(NamedTuple):
    children_left: NDArray[Any]  # -1 at a leaf
    children_right: NDArray[Any]
    feature: NDArray[Any]
    threshold: NDArray[Any]  # a row goes left if its feature is at most this
    value: NDArray[Any]  # [nodes, outputs, 1]

    @property
    def node_count(self) -> int:
        return len(self.feature)


_Split = tuple[int, float, Any, Any]  # feature, threshold, left, right


def _grow(root: Any, read: Callable[[Any], _Split | float]) -> _Tree:
    """`read` gives a node's split, or a leaf's value."""
    nodes, rows = [root], []
    for node in nodes:
        found = read(node)
        if isinstance(found, tuple):
            rows.append((len(nodes), len(nodes) + 1, *found[:2], 0.0))
            nodes += found[2:]
        else:
            rows.append((-1, -1, 0, 0.0, found))
    left, right, feature, threshold, value = map(np.array, zip(*rows, strict=True))
    return _Tree(left, right, feature, threshold, value[:, None, None])


def _of_sklearn(estimator: Any) -> _Tree:
    return _Tree(*(getattr(estimator.tree_, name) for name in _Tree._fields))


def _summed(trees: Sequence[_Tree], features: int, scale: float, bias: float) -> Forest:
    factor = scale * len(trees)
    return pack_trees([t._replace(value=t.value * factor + bias) for t in trees], features)


def pack_bagging(model: Any) -> Forest:
    pairs = zip(map(_of_sklearn, model.estimators_), model.estimators_features_, strict=True)
    trees = [tree._replace(feature=seen[tree.feature.clip(0)]) for tree, seen in pairs]
    return pack_trees(trees, model.n_features_in_)


def pack_gradient_boosting(model: Any) -> Forest:
    trees, bias = list(map(_of_sklearn, model.estimators_[:, 0])), model.init_.constant_.item()
    return _summed(trees, model.n_features_in_, model.learning_rate, bias)


def pack_adaboost(model: Any) -> Forest:
    """With one output for each tree, since AdaBoost takes their weighted median."""
    trees = list(map(_of_sklearn, model.estimators_))
    own = len(trees) * np.eye(len(trees))[:, :, None]
    trees = [tree._replace(value=tree.value * own[k]) for k, tree in enumerate(trees)]
    return pack_trees(trees, model.n_features_in_)


def pack_xgboost(model: Any) -> Forest:
    """XGBoost goes left on "below", in float32."""
    learner = json.loads(model.get_booster().save_raw("json"))["learner"]

    def tree_of(t: dict[str, Any]) -> _Tree:
        def read(k: int) -> _Split | float:
            if t["left_children"][k] < 0:
                return float(t["split_conditions"][k])
            below = np.nextafter(np.float32(t["split_conditions"][k]), np.float32(-np.inf))
            return (
                t["split_indices"][k],
                float(below),
                t["left_children"][k],
                t["right_children"][k],
            )

        return _grow(0, read)

    trees = list(map(tree_of, learner["gradient_booster"]["model"]["trees"]))
    bias = float(learner["learner_model_param"]["base_score"].strip("[]"))
    return _summed(trees, model.n_features_in_, 1.0, bias)


def pack_lightgbm(model: Any) -> Forest:
    def read(n: dict[str, Any]) -> _Split | float:
        if "leaf_value" in n:
            return float(n["leaf_value"])
        return n["split_feature"], n["threshold"], n["left_child"], n["right_child"]

    trees = [_grow(t["tree_structure"], read) for t in model.booster_.dump_model()["tree_info"]]
    return _summed(trees, model.n_features_in_, 1.0, 0.0)


def pack_catboost(model: Any) -> Forest:
    """Each level of a tree asks one question, whose answer is one bit of the leaf's number."""
    with tempfile.TemporaryDirectory() as folder:
        model.save_model(str(path := Path(folder, "model.json")), format="json")
        dump = json.loads(path.read_text())

    def tree_of(t: dict[str, Any]) -> _Tree:
        def read(node: tuple[int, int]) -> _Split | float:
            level, leaf = node
            if level == len(t["splits"] or ()):
                return float(t["leaf_values"][leaf])
            split, right = t["splits"][level], (level + 1, leaf | 1 << level)
            border = float(np.float32(split["border"]))
            return split["float_feature_index"], border, (level + 1, leaf), right

        return _grow((0, 0), read)

    scale, [bias] = dump["scale_and_bias"]
    return _summed(list(map(tree_of, dump["oblivious_trees"])), model.n_features_in_, scale, bias)
