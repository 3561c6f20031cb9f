"""Each stored form gives what its library's own model does."""

import numpy as np
import pytest
from catboost import CatBoostRegressor
from lightgbm import LGBMRegressor
from sklearn import ensemble, kernel_ridge, neighbors, svm
from sklearn.gaussian_process.kernels import Matern
from sklearn.tree import DecisionTreeRegressor
from xgboost import XGBRegressor

from cellpulse.inference.bundle import Manifest
from cellpulse.inference.tables.members import runner
from cellpulse.inference.tables.model import TableModel
from cellpulse_export.bundle import write_bundle
from cellpulse_host.tables.learners import LEARNERS, Lesson
from cellpulse_host.tables.problem import Problem
from cellpulse_host.tables.training import Plan, train
from cellpulse_host.tuning.workers import Workers
from tests.host.tables.cells import cells

BOOSTING = {"learning_rate": 0.1, "n_estimators": 30, "max_depth": 4}
QUIET = {"verbose": False, "allow_writing_files": False, "thread_count": 1}
PEERS = {
    "bagging": (ensemble.BaggingRegressor, {"n_estimators": 9, "max_features": 0.6}, {}),
    "gradient-boosting": (ensemble.GradientBoostingRegressor, BOOSTING, {}),
    "xgboost": (XGBRegressor, BOOSTING, {"n_jobs": 1}),
    "lightgbm": (LGBMRegressor, BOOSTING, {"n_jobs": 1, "verbose": -1}),
    "catboost": (CatBoostRegressor, BOOSTING, QUIET),
}


@pytest.fixture(scope="module")
def lesson():
    """On a coarse grid, so that many rows lie exactly on a threshold."""
    x = np.random.default_rng(0).normal(size=(500, 5)).round(1).astype(np.float32).astype(float)
    return Lesson(x[:, None], np.sin(x[:, 0]) + x[:, 1] * x[:, 3] + 0.5, np.arange(500), 3)


def assert_agree(name, settings, peer, lesson, tolerance=1e-5):
    run = runner(*LEARNERS[name].fit(lesson, settings))
    x = lesson.x.astype(np.float32)
    probes = np.vstack([x, x + np.float32(0.05), np.nextafter(x, -9), np.nextafter(x, 9)])
    expected = peer.fit(x, lesson.y).predict(probes)
    assert np.ptp(expected) > 1
    assert abs(run(probes[:, None].astype(float)) - expected).max() < tolerance * np.ptp(expected)


@pytest.mark.parametrize("name", PEERS)
def test_ensembles_on_the_forest_kernel(name, lesson):
    kind, settings, more = PEERS[name]
    assert_agree(name, settings, kind(**settings, **more, random_state=3), lesson)


def test_adaboosts_weighted_median(lesson):
    peer = ensemble.AdaBoostRegressor(DecisionTreeRegressor(max_depth=4), random_state=3)
    assert_agree("adaboost", {"max_depth": 4}, peer, lesson)


def test_kernels_and_neighbours(lesson):
    settings = {"c": 3.0, "epsilon": 0.1, "gamma": 2.0}
    assert_agree("svr", settings, svm.SVR(C=3, gamma=2 / 5), lesson, 1e-3)
    length = 2 * np.sqrt(2 * lesson.x.var(0).sum()) * 3**0.5
    peer = kernel_ridge.KernelRidge(0.01, kernel=Matern(length, nu=1.5))
    assert_agree("kernel", {"width": 2.0, "penalty": 0.01, "whitening": 0.0}, peer, lesson, 1e-3)
    untied = lesson._replace(windows=np.random.default_rng(1).normal(size=(500, 1, 5)))
    peer = neighbors.KNeighborsRegressor(4, weights=lambda apart: 1 / (apart + 1e-6) ** 2)
    assert_agree("neighbours", {"count": 4, "whitening": 0.0}, peer, untied, 1e-3)


@pytest.mark.parametrize("name", LEARNERS)
def test_every_model_learns_and_comes_back_from_its_bundle(name, tmp_path):
    def arrays(frame):
        groups = frame.groupby("cell").ngroup().to_numpy()
        return frame[["charge_s", "ohm"]].to_numpy(), groups, frame["cycle"].to_numpy(float)

    old, new = cells(10, 16), cells(3, 16, seed=1)
    values, groups, order = arrays(old)
    problem = Problem(
        inputs=["charge_s", "ohm"],
        values=values,
        target=old["soh"].to_numpy(),
        groups=groups,
        order=order,
        order_name="cycle",
    )
    model = train(problem, Plan(model=name, engineered=False, folds=2), Workers()).model
    manifest = Manifest(kind="table", inputs=[], outputs=[], scores={}, credit="", command="")
    write_bundle(tmp_path, manifest, "members.npz", model.to_bytes())
    found = TableModel.load(tmp_path).predict(*arrays(new)).value
    assert (found == model.predict(*arrays(new)).value).all()
    assert np.std(found - new["soh"]) < 0.5 * new["soh"].std()
