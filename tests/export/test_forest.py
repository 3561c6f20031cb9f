import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.ensemble import ExtraTreesRegressor, GradientBoostingRegressor, RandomForestRegressor
from sklearn.tree import DecisionTreeRegressor

from cellpulse import CellpulseError, Forest
from cellpulse_export import pack_forest

RNG = np.random.default_rng(0)
X = RNG.normal(size=(600, 5)) * [1e-3, 1, 1, 1e3, 1e6]
Y = np.sin(X[:, 1]) + 500 * X[:, 0] * X[:, 2] + RNG.normal(size=600)


def assert_same(model, x):
    # Leaves are float32, so each is within 6e-8 of its size.
    assert pack_forest(model).predict(x) == pytest.approx(
        model.predict(x), abs=6e-8 * np.abs(Y).max()
    )


@pytest.mark.parametrize("kind", [RandomForestRegressor, ExtraTreesRegressor])
def test_rows_on_and_beside_every_threshold_go_the_same_way(kind):
    model, rows = kind(8, random_state=0).fit(X, Y), []
    for estimator in model.estimators_:
        tree, paths = estimator.tree_, estimator.decision_path(X).tocsc()
        for node in np.flatnonzero(tree.children_left >= 0):
            near = np.float32(tree.threshold[node])
            for value in (
                tree.threshold[node],
                near,
                *np.nextafter(near, np.float32([-np.inf, np.inf])),
            ):
                rows.append(X[paths[:, node].indices[0]].copy())  # a row that reaches the node
                rows[-1][tree.feature[node]] = value
    assert_same(model, np.array(rows))


@given(trees=st.sampled_from([1, 3, 129]), depth=st.integers(1, 9), rows=st.integers(1, 300))
def test_any_number_of_trees_and_rows(trees, depth, rows):
    assert_same(
        ExtraTreesRegressor(trees, max_depth=depth, random_state=0).fit(X[:60], Y[:60]), X[-rows:]
    )


def test_a_lone_tree_a_stump_and_several_outputs():
    assert_same(DecisionTreeRegressor(random_state=0).fit(X, Y), X)
    assert_same(RandomForestRegressor(3).fit(X, np.ones(600)), X[:1])
    model = RandomForestRegressor(5, random_state=0).fit(X, np.c_[Y, -Y])
    assert_same(model, X)
    assert_same(model, X[:1])


def test_a_saved_forest_loads_and_a_damaged_one_does_not(tmp_path):
    model, path = RandomForestRegressor(3, random_state=0).fit(X, Y), tmp_path / "forest.npz"
    forest = pack_forest(model)
    path.write_bytes(forest.to_bytes())
    assert Forest.load(path).predict(X) == pytest.approx(model.predict(X), abs=1e-6)
    for field, value in (("left", 10**6), ("left", 0), ("feature", 5)):  # out of bounds, a loop
        damaged = pack_forest(model)
        damaged.nodes[field][1] = value
        path.write_bytes(damaged.to_bytes())
        with pytest.raises(CellpulseError, match="damaged"):
            Forest.load(path)


def test_what_cannot_be_packed_or_predicted_is_refused():
    for model in (GradientBoostingRegressor(n_estimators=2).fit(X, Y), RandomForestRegressor()):
        with pytest.raises(CellpulseError, match="fitted RandomForestRegressor"):
            pack_forest(model)
    forest = pack_forest(DecisionTreeRegressor().fit(X, Y))
    for x in (X[0], X[:, :4], np.full((1, 5), np.nan)):
        with pytest.raises(CellpulseError):
            forest.predict(x)
    assert forest.predict(X[:0]).shape == (0,)
