"""A candidate is a model, a view of the table and settings. Here they are listed and fitted."""

import warnings
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial

import numpy as np
from scipy.stats import skew

from cellpulse.inference.tables.history import Indices
from cellpulse.inference.tables.members import scaled
from cellpulse.inference.tables.model import Member
from cellpulse.samples import Floats
from cellpulse_host.tables.learners import LEARNERS, Lesson, sample
from cellpulse_host.tables.problem import Fold, Problem
from cellpulse_host.tables.views import View, columns_of, fit_view
from cellpulse_host.tuning.search import Settings

_SHORT_TABLE = 1500
_MOST_PAIRED = 24  # columns
_TREE_VALUES = 800_000  # rows times columns, which is what a forest's time goes by


@dataclass(frozen=True, slots=True)
class Candidate:
    model: str
    view: View
    settings: Settings = field(default_factory=dict)  # where they differ from the usual
    most_rows: int | None = None

    def __str__(self) -> str:
        settings = ", ".join(f"{name} {value:g}" for name, value in self.settings.items())
        return f"{self.model} on {self.view}" + f" ({settings})" * bool(settings)


def automatic(problem: Problem, engineered: bool) -> list[Candidate]:
    """What `auto` chooses from. Sizes depend on the table alone, and never on the clock."""
    inputs, rows = len(problem.inputs), problem.labelled.size
    views: list[View] = ["row"] if problem.order is None else ["row", "smooth", "history"]
    views = views if engineered else ["plain"]
    ends = dict.fromkeys([views[0], views[-1]])
    found = [Candidate(model, view, {}, 10_000) for view in views for model in ("ridge", "huber")]

    def forest(view: View, width: int) -> Candidate:
        settings = {"n_estimators": 200 if rows < _SHORT_TABLE else 70, "max_features": 0.4}
        return Candidate("extra-trees", view, settings, min(_TREE_VALUES // width, 15_000))

    found += [forest(view, columns_of(problem, view).size) for view in views]
    if engineered and problem.order is None and 1 < inputs <= _MOST_PAIRED:
        found += [forest("pairs", inputs * (inputs + 1) // 2), Candidate("neighbours", "ranks")]
    if rows < _SHORT_TABLE:
        return found + [
            Candidate("kernel", view, {"whitening": whitening, "width": width, "penalty": penalty})
            for view in ends
            for whitening, width in ((0.01, 2.0), (0.15, 3.0), (0.3, 1.0), (0.5, 2.0))
            for penalty in (1e-5, 1e-4, 1e-3, 1e-2)
        ]
    found += [Candidate("kernel", view, {"rough": True}) for view in ends]
    found += [Candidate("kernel", views[-1], {"rough": True, "whitening": 0.2})]
    boosting = {"learning_rate": 0.06, "n_estimators": 300, "colsample_bytree": 0.3}
    found += [Candidate("lightgbm", views[-1], boosting | {"extra_trees": True}, 15_000)]
    rates = (0.006, 0.01, 0.015)
    return found + [Candidate("mlp", views[-1], {"learning_rate": rate}) for rate in rates]


def fitting(
    problem: Problem, candidate: Candidate, rows: Indices, seed: int
) -> Callable[[], Member]:
    """A job that holds only the data that it needs, so that it can be sent to a worker."""
    learner, columns = LEARNERS[candidate.model], columns_of(problem, candidate.view)
    rows = sample(rows, candidate.most_rows or learner.most_rows, seed)
    windows = problem.table.windows(rows, columns, _steps(problem, candidate))
    lesson = Lesson(windows, problem.target[rows], problem.groups[rows], seed)
    return partial(_fit, candidate, lesson, columns, problem.inputs * problem.with_health_index)


def testing(problem: Problem, candidate: Candidate, fold: Fold, seed: int) -> Callable[[], Floats]:
    """A job that gives the predictions for a fold's test rows."""
    columns, steps = columns_of(problem, candidate.view), _steps(problem, candidate)
    fit = fitting(problem, candidate, fold.train, seed)
    return partial(_test, fit, problem.table.windows(fold.test, columns, steps))


def _steps(problem: Problem, candidate: Candidate) -> int:
    return 1 if problem.order is None else LEARNERS[candidate.model].steps


def _test(fit: Callable[[], Member], windows: Floats) -> Floats:
    return fit().predict(windows)


def _fit(candidate: Candidate, raw: Lesson, columns: Indices, index_names: list[str]) -> Member:
    learner, y = LEARNERS[candidate.model], raw.y
    view = fit_view(candidate.view, raw.x, index_names)
    view |= {"columns": columns, "steps": np.array(raw.windows.shape[1])}
    # Such as a cycle life, whose errors grow with it.
    spread_out = candidate.view != "plain" and 0 < 2 * y.min() < y.max()
    logarithm = bool(spread_out and abs(skew(np.log(y))) < abs(skew(y)))
    y = np.log(y) if logarithm else y
    target, windows = (float(y.mean()), float(y.std()), logarithm), scaled(view, raw.windows)
    if (
        np.ptp(y) == 0 or not np.ptp(windows[:, -1], 0).any()
    ):  # a small fold may have nothing to learn
        return Member(
            "dense", view, {"weights": np.zeros(windows.shape[2]), "bias": np.zeros(1)}, target
        )
    lesson = raw._replace(windows=windows, y=(y - y.mean()) / y.std())
    usual = {name: each.usual for name, each in learner.space.items()}
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # validation judges a fit that has not quite converged
        form, arrays = learner.fit(lesson, usual | candidate.settings)
    return Member(form, view, arrays, target)
