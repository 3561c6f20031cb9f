"""scikit-learn's linear models, SVR and perceptron, as plain arrays."""

from typing import Any

import numpy as np
from sklearn import linear_model, neural_network, svm

from cellpulse.inference.tables.members import Arrays, runner
from cellpulse.samples import Floats
from cellpulse_host.tables.learners import Fitted, Lesson
from cellpulse_host.tuning.swarm import swarm

_SWARM_STEPS, _SWARM_ROWS = 50, 1000


def _line(model: Any, lesson: Lesson) -> Fitted:
    model.fit(lesson.x, lesson.y)
    return "dense", {"weights": model.coef_, "bias": np.array(model.intercept_)}


def linear(lesson: Lesson) -> Fitted:
    return _line(linear_model.LinearRegression(), lesson)


def ridge(lesson: Lesson) -> Fitted:
    return _line(linear_model.RidgeCV(np.logspace(-6, 3, 19)), lesson)


def huber(lesson: Lesson, penalty: float) -> Fitted:
    return _line(linear_model.HuberRegressor(alpha=penalty * len(lesson.y)), lesson)


def elastic_net(lesson: Lesson, **settings: float) -> Fitted:
    return _line(linear_model.ElasticNet(**settings, precompute=True, max_iter=3000), lesson)


def svr(lesson: Lesson, c: float, epsilon: float, gamma: float) -> Fitted:
    """`gamma` is a multiple of scikit-learn's usual one."""
    inputs = lesson.x.shape[1]
    model = svm.SVR(C=c, epsilon=epsilon, gamma=gamma / inputs).fit(lesson.x, lesson.y)
    metric = np.eye(inputs) * np.sqrt(gamma / inputs)
    return "kernel", {
        "shape": np.array("gauss"),
        "metric": metric,
        "centres": model.support_vectors_ @ metric,
        "weights": model.dual_coef_[0],
        "bias": model.intercept_[0],
    }


def pso_bp(lesson: Lesson, hidden: int, alpha: float) -> Fitted:
    """A swarm picks the first weights, in -1 to 1, and back-propagation takes them from there."""
    inputs, some = lesson.x.shape[1], slice(None, None, len(lesson.y) // _SWARM_ROWS + 1)

    def network_at(place: Floats) -> Arrays:
        first, first_bias, last, bias = np.split(2 * place - 1, np.cumsum([inputs, 1, 1]) * hidden)
        first = first.reshape(inputs, hidden)
        return {"hidden": first, "hidden_bias": first_bias, "weights": last, "bias": bias}

    def losses(places: Floats) -> Floats:
        answers = [runner("dense", network_at(place))(lesson.windows[some]) for place in places]
        result: Floats = np.mean((np.array(answers) - lesson.y[some]) ** 2, 1)
        return result

    start = np.random.default_rng(lesson.seed).random((inputs + 2) * hidden + 1)
    best = network_at(swarm(losses, start, _SWARM_STEPS, lesson.seed))
    model = neural_network.MLPRegressor(
        hidden_layer_sizes=[hidden], activation="tanh", solver="lbfgs", alpha=alpha, max_iter=1
    )
    model.fit(lesson.x, lesson.y).set_params(warm_start=True, max_iter=500)
    model.coefs_ = [best["hidden"], best["weights"][:, None]]
    model.intercepts_ = [best["hidden_bias"], best["bias"]]
    model.fit(lesson.x, lesson.y)
    (first, last), (first_bias, bias) = model.coefs_, model.intercepts_
    return "dense", {
        "hidden": first,
        "hidden_bias": first_bias,
        "weights": last[:, 0],
        "bias": bias,
    }
