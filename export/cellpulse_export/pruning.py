"""Smaller forests, and inputs to judge them on, from nothing but the forest itself."""

from collections.abc import Callable

import numpy as np

from cellpulse.errors import CellpulseError
from cellpulse.inference.forest import Forest
from cellpulse_export.chain import Array


def levels(forest: Forest) -> list[Array]:
    """The nodes that split, a depth at a time."""
    left, found, at = forest.nodes["left"].astype(int), [], np.arange(forest.trees)
    while (at := at[left[at] != at]).size:
        found.append(at)
        at = np.concatenate([left[at], left[at] + 1])
    return found


def split_count(forest: Forest) -> int:
    return (forest.nodes.size - forest.trees) // 2


def _parents(forest: Forest) -> Array:
    parents = np.full(forest.nodes.size, -1)
    for splits in levels(forest):
        parents[forest.nodes["left"][splits]] = parents[forest.nodes["left"][splits] + 1] = splits
    return parents


def leaf_probes(forest: Forest, ranges: Array, count: int, on_thresholds: bool) -> Array:
    """Points inside random leaves: each held training rows, so they crowd where those did.

    With `on_thresholds`, each is moved onto its leaf's last threshold, or just beside it.
    """
    chance, nodes, parents = np.random.default_rng(0), forest.nodes, _parents(forest)
    at = leaves = chance.choice(np.flatnonzero(nodes["left"] == np.arange(nodes.size)), count)
    low, high = (np.tile(each, (count, 1)).astype(float) for each in ranges)
    rows = np.arange(count)
    while (going := parents[at] >= 0).any():
        rows, above, at = rows[going], parents[at[going]], at[going]
        place, threshold = (rows, nodes["feature"][above]), nodes["threshold"][above]
        is_left = nodes["left"][above] == at
        high[place] = np.where(is_left, np.minimum(high[place], threshold), high[place])
        low[place] = np.where(is_left, low[place], np.maximum(low[place], threshold))
        at = above
    x: Array = (low + (high - low) * chance.beta(2, 2, low.shape)).astype(np.float32)
    if on_thresholds:
        rows = np.flatnonzero(parents[leaves] >= 0)
        last = nodes[parents[leaves[rows]]]
        towards = np.choose(rows % 3, [-np.inf, last["threshold"], np.inf]).astype(np.float32)
        x[rows, last["feature"]] = np.nextafter(last["threshold"], towards)
    return x


def shrink(
    forest: Forest, size_of: Callable[[int, int], int], most_bytes: int, probes: Array
) -> Forest:
    """The trees and splits that fit, and stay closest to the whole. `size_of` takes counts."""
    if size_of(forest.trees, split_count(forest)) <= most_bytes:
        return forest
    means, worth, tree = _worth(forest)
    whole, found = forest.predict(probes), []
    for trees in sorted(
        {max(forest.trees * 2 // k, 1) for k in (2, 3, 4, 6, 8, 12, 16, 32, 64)} | {1}
    ):
        ranked = np.flatnonzero((tree < trees) & (worth > 0))
        ranked = ranked[np.argsort(-worth[ranked], kind="stable")]  # a parent before its children
        per_split = size_of(trees, 1) - size_of(trees, 0)
        if (room := (most_bytes - size_of(trees, 0)) // per_split) >= trees:
            found.append(_keep(forest, trees, ranked[:room], means))
    if not found:
        raise CellpulseError(f"No forest fits {most_bytes} bytes. Give at least {size_of(1, 1)}.")
    return min(found, key=lambda each: float(abs(each.predict(probes) - whole).mean()))


def _worth(forest: Forest) -> tuple[Array, Array, Array]:
    """Each node's mean over its leaves, the squared error that its split is worth, and its tree.

    A split is worth what it opens the way to, and no more than its parent.
    """
    left, by_depth = forest.nodes["left"].astype(int), levels(forest)
    means, counts = forest.values[:, 0].astype(float), np.ones(left.size)
    worth, tree = np.zeros(left.size), np.arange(left.size)
    for at in by_depth[::-1]:
        a, b = left[at], left[at] + 1
        counts[at] = counts[a] + counts[b]
        means[at] = (counts[a] * means[a] + counts[b] * means[b]) / counts[at]
        own = counts[a] * counts[b] / counts[at] * (means[a] - means[b]) ** 2
        worth[at] = np.maximum(own, (own + np.maximum(worth[a], worth[b])) / 2)
    for at in by_depth:
        for child in (left[at], left[at] + 1):
            worth[child], tree[child] = np.minimum(worth[child], worth[at]), tree[at]
    return means, worth, tree


def _keep(forest: Forest, trees: int, splits: Array, means: Array) -> Forest:
    splits, left = np.sort(splits), forest.nodes["left"].astype(int)
    kept = np.sort(np.concatenate([np.arange(trees), left[splits], left[splits] + 1]))
    nodes, splitting = forest.nodes[kept], np.isin(kept, splits)
    nodes["left"] = np.where(splitting, kept.searchsorted(left[kept]), np.arange(kept.size))
    nodes["threshold"][~splitting], nodes["feature"][~splitting] = np.inf, 0
    return Forest(nodes, means[kept, None].astype(np.float32), trees, forest.features)
