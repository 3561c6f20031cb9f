"""Tree ensembles, trained by their own libraries and stored for the forest kernel."""

from collections.abc import Callable
from typing import Any

import numpy as np
from sklearn import ensemble
from sklearn.tree import DecisionTreeRegressor

from cellpulse.inference.forest import Forest
from cellpulse_export import ensembles, pack_forest
from cellpulse_host.tables.learners import Fitted, Lesson


def _fit(model: Any, lesson: Lesson, pack: Callable[[Any], Forest]) -> Fitted:
    model.set_params(random_state=lesson.seed).fit(lesson.x.astype(np.float32), lesson.y)
    forest = pack(model)
    shape = np.array([forest.trees, forest.features])
    return "forest", {"nodes": forest.nodes, "values": forest.values, "shape": shape}


def tree(lesson: Lesson, **settings: float) -> Fitted:
    return _fit(DecisionTreeRegressor(**settings), lesson, pack_forest)


def bagging(lesson: Lesson, **settings: float) -> Fitted:
    return _fit(ensemble.BaggingRegressor(**settings), lesson, ensembles.pack_bagging)


def random_forest(lesson: Lesson, **settings: float) -> Fitted:
    return _fit(ensemble.RandomForestRegressor(**settings), lesson, pack_forest)


def extra_trees(lesson: Lesson, **settings: float) -> Fitted:
    return _fit(ensemble.ExtraTreesRegressor(**settings), lesson, pack_forest)


def gradient_boosting(lesson: Lesson, **settings: float) -> Fitted:
    model = ensemble.GradientBoostingRegressor(**settings)
    return _fit(model, lesson, ensembles.pack_gradient_boosting)


def adaboost(lesson: Lesson, max_depth: int, **settings: float) -> Fitted:
    model = ensemble.AdaBoostRegressor(DecisionTreeRegressor(max_depth=max_depth), **settings)
    form, arrays = _fit(model, lesson, ensembles.pack_adaboost)
    return form, arrays | {"votes": model.estimator_weights_[: len(model.estimators_)]}


def xgboost(lesson: Lesson, **settings: Any) -> Fitted:
    from xgboost import XGBRegressor

    return _fit(XGBRegressor(**settings, n_jobs=1), lesson, ensembles.pack_xgboost)


def lightgbm(lesson: Lesson, **settings: Any) -> Fitted:
    from lightgbm import LGBMRegressor

    leaf_rows = int(np.clip(len(lesson.y) // 20, 2, 20))  # its own 20 leaves small tables unsplit
    model = LGBMRegressor(**settings, min_child_samples=leaf_rows, n_jobs=1, verbose=-1)
    return _fit(model, lesson, ensembles.pack_lightgbm)


def catboost(lesson: Lesson, **settings: Any) -> Fitted:
    from catboost import CatBoostRegressor

    model = CatBoostRegressor(**settings, thread_count=1, verbose=False, allow_writing_files=False)
    return _fit(model, lesson, ensembles.pack_catboost)
