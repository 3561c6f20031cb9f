"""The kind of forest that both capacity and life use."""

import numpy as np
from numpy.typing import NDArray
from sklearn.ensemble import ExtraTreesRegressor

from cellpulse.inference.forest import Forest
from cellpulse.samples import Floats
from cellpulse_export import pack_forest


def fit_trees(
    features: NDArray[np.float32], target: Floats, seed: int, trees: int, leaves: int
) -> Forest:
    """Extremely randomised trees: far from their examples they disagree, which shows as doubt."""
    model = ExtraTreesRegressor(
        trees,
        min_samples_leaf=3,
        max_leaf_nodes=leaves,
        max_features=0.4,
        n_jobs=-1,
        random_state=seed,
    )
    forest = pack_forest(model.fit(features, target))
    forest.values[:] = forest.values.astype(np.float16)  # shorter numbers compress better
    return forest
