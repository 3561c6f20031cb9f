"""Every model behind one interface: scaled inputs and targets in, a stored form out."""

from collections.abc import Callable
from importlib import import_module
from typing import Any, NamedTuple

import numpy as np

from cellpulse.inference.tables.history import Indices
from cellpulse.inference.tables.members import Arrays
from cellpulse.samples import Floats
from cellpulse_host.tuning.search import Range, Settings


class Lesson(NamedTuple):
    windows: Floats  # [rows, steps, inputs], each input of about unit spread
    y: Floats  # of mean 0 and spread 1
    groups: Indices
    seed: int

    @property
    def x(self) -> Floats:
        return self.windows[:, -1]


Fitted = tuple[str, Arrays]


class Learner(NamedTuple):
    fit: Callable[[Lesson, Settings], Fitted]
    space: dict[str, Range]
    most_rows: int = 200_000  # it learns from a sample of any more
    steps: int = 1


def _ours(module: str, function: str, **fixed: Any) -> Callable[[Lesson, Settings], Fitted]:
    """Imported when it is used, since torch and the boosting libraries are slow to load."""

    def fit(lesson: Lesson, settings: Settings) -> Fitted:
        run = getattr(import_module(f"cellpulse_host.tables.{module}"), function)
        fitted: Fitted = run(lesson, **(fixed | settings))
        return fitted

    return fit


_SHARE, _LEAF = Range(0.1, 1.0, 1.0), Range(1, 1, 30)
_FOREST = {"n_estimators": Range(30, 100, 300), "max_features": _SHARE, "min_samples_leaf": _LEAF}
_RECURRENT = {
    "hidden": Range(16, 128, 256),
    "learning_rate": Range(3e-4, 1e-3, 2e-2),
    "epochs": Range(5, 20, 50),
}


def _boosting(rate: float, trees: int, depth: int, deepest: int = 10) -> dict[str, Range]:
    return {
        "learning_rate": Range(0.01, rate, 0.3),
        "n_estimators": Range(trees // 2, trees, max(2 * trees, 500)),
        "max_depth": Range(2, depth, deepest),
    }


# The nine-model paper's models start from its own settings.
LEARNERS = {
    "linear": Learner(_ours("smooth", "linear"), {}),
    "ridge": Learner(_ours("smooth", "ridge"), {}),
    "huber": Learner(_ours("smooth", "huber"), {"penalty": Range(1e-6, 1e-3, 1.0)}, 5000),
    "elastic-net": Learner(
        _ours("smooth", "elastic_net"),
        {"alpha": Range(1e-5, 3e-3, 1.0), "l1_ratio": Range(0.02, 0.5, 1.0)},
    ),
    "tree": Learner(_ours("trees", "tree"), {"min_samples_leaf": _LEAF, "max_features": _SHARE}),
    "bagging": Learner(
        _ours("trees", "bagging"),
        {"n_estimators": Range(10, 50, 200), "max_features": _SHARE},
        30_000,
    ),
    "random-forest": Learner(_ours("trees", "random_forest"), _FOREST, 30_000),
    "extra-trees": Learner(_ours("trees", "extra_trees"), _FOREST, 30_000),
    "gradient-boosting": Learner(
        _ours("trees", "gradient_boosting"), _boosting(0.05, 100, 5, 7), 30_000
    ),
    "adaboost": Learner(
        _ours("trees", "adaboost"),
        {
            "learning_rate": Range(0.05, 1.0, 2.0),
            "n_estimators": Range(20, 50, 100),
            "max_depth": Range(2, 3, 8),
        },
        30_000,
    ),
    "xgboost": Learner(_ours("trees", "xgboost"), _boosting(0.1, 100, 6)),
    "lightgbm": Learner(_ours("trees", "lightgbm"), _boosting(0.01, 120, 7)),
    "catboost": Learner(_ours("trees", "catboost"), _boosting(0.03, 1000, 6, 7)),
    "svr": Learner(
        _ours("smooth", "svr"),
        {
            "c": Range(0.1, 1.0, 100.0),
            "epsilon": Range(0.005, 0.1, 0.3),
            "gamma": Range(0.05, 1.0, 10.0),
        },
        6000,
    ),
    "kernel": Learner(
        _ours("kernels", "kernel_ridge"),
        {
            "width": Range(0.3, 2.0, 10.0),
            "penalty": Range(1e-5, 1e-3, 1.0),
            "whitening": Range(0.01, 0.01, 0.5),
        },
        8000,
    ),
    "neighbours": Learner(
        _ours("kernels", "neighbours"),
        {"count": Range(1, 4, 30), "whitening": Range(0.01, 0.15, 0.5)},
        15_000,
    ),
    "mlp": Learner(
        _ours("neural", "perceptron"),
        {
            "hidden": Range(16, 96, 256),
            "learning_rate": Range(1e-3, 6e-3, 2e-2),
            "weight_decay": Range(0.01, 1.0, 3.0),
        },
        40_000,
    ),
    "rnn": Learner(_ours("neural", "recurrent", cell="rnn"), _RECURRENT, 30_000, 8),
    "lstm": Learner(_ours("neural", "recurrent", cell="lstm"), _RECURRENT, 30_000, 8),
    "pso-bp": Learner(
        _ours("smooth", "pso_bp"),
        {"hidden": Range(2, 5, 30), "alpha": Range(1e-4, 0.03, 10.0)},
        10_000,
    ),
}


def sample(rows: Indices, most: int, seed: int) -> Indices:
    return (
        rows if rows.size <= most else np.sort(np.random.default_rng(seed).permutation(rows)[:most])
    )
