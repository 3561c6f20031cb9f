"""What a training's report says: scores, baselines, comparisons and warnings."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from scipy import stats

from cellpulse.inference.tables.history import Indices
from cellpulse.samples import Floats
from cellpulse_host.tables.candidates import testing
from cellpulse_host.tables.learners import sample
from cellpulse_host.tables.problem import Fold, Problem
from cellpulse_host.tables.scores import scores
from cellpulse_host.tables.training import Trained
from cellpulse_host.tuning.workers import Workers

_GIVES_AWAY = 0.997  # as a correlation
_MOST_ROWS, _PROBED_ROWS, _MOST_PROBED = 5000, 300, 40
_SHARES = (0.25, 0.5, 0.75, 1.0)

Scores = dict[str, float]


class Influence(NamedTuple):
    name: str
    pearson: float
    spearman: float
    kendall: float
    down: float  # the prediction's mean change when this input is 5 % lower
    up: float


@dataclass(frozen=True, slots=True)
class Findings:
    problem: Problem
    trained: Trained
    rows: Indices  # those of the headline score
    prediction: Floats
    overall: dict[str, Scores]
    by_fold: list[Scores]
    by_candidate: list[Scores]
    leader: str  # the candidate of most weight, on which the next two are measured
    comparisons: dict[str, Scores]
    learning: list[tuple[int, float]]  # training rows, and the RMSE that they give
    influences: list[Influence]
    warnings: list[str]

    @property
    def unseen(self) -> str:
        single = self.problem.group_count(self.problem.labelled) == 1
        return (
            "later rows of the one cell"
            if single
            else f"{self.problem.group_count(self.rows)} unseen cells"
        )

    @property
    def headline(self) -> str:
        ours, baseline = self.overall["test"], self.overall["baseline"]
        return (
            f"On {self.unseen}, {self.problem.target_name} has RMSE {ours['RMSE']:.4g} and MAPE "
            f"{ours['MAPE']:.3g} %. The training mean scores {baseline['RMSE']:.4g} and "
            f"{baseline['MAPE']:.3g} %."
        )


def examine(problem: Problem, trained: Trained, seed: int, workers: Workers) -> Findings:
    target, folds = problem.target, trained.folds[: trained.untouched]
    rows = np.concatenate([fold.test for fold in folds])
    prediction = np.concatenate(trained.blended[: trained.untouched])
    means = np.concatenate([np.full(f.test.size, target[f.train].mean()) for f in folds])
    seen = sample(problem.labelled, _MOST_ROWS, seed)
    overall = {
        "test": scores(target[rows], prediction),
        "baseline": scores(target[rows], means),
        "training": scores(target[seen], trained.model.blend(problem.table, seen)),
    }
    answers = np.hstack(trained.answers[: trained.untouched])
    influences = _influences(problem, trained, seen, seed)
    warnings = [
        f"{each.name} alone nearly gives {problem.target_name} away (correlation {r:.4f}). If it "
        "is a counter, or comes from the answer, the scores flatter the model: see --drop."
        for each in influences
        if abs(r := max(each.pearson, each.spearman, key=abs)) >= _GIVES_AWAY
    ]
    if overall["test"]["RMSE"] >= 0.95 * overall["baseline"]["RMSE"] or (
        overall["test"]["R2"] <= 0 and problem.group_count(rows) > 1
    ):
        warnings.append("The model is no better than a constant. Do not rely on it.")
    pairs = zip(trained.folds, trained.blended, strict=True)
    return Findings(
        problem,
        trained,
        rows,
        prediction,
        overall,
        [scores(target[fold.test], blended) for fold, blended in pairs],
        [scores(target[rows], each) for each in answers],
        *_experiments(problem, trained, seed, workers),
        influences,
        warnings,
    )


def _experiments(
    problem: Problem, trained: Trained, seed: int, workers: Workers
) -> tuple[str, dict[str, Scores], list[tuple[int, float]]]:
    """On the first fold, which tuning never saw."""
    best, fold = int(trained.weights.argmax()), trained.folds[0]
    leader, truth = trained.candidates[best], problem.target[fold.test]
    was_plain = leader.view == "plain"
    other = replace(leader, view="history" if was_plain else "plain")
    # Whole cells are added in turn; for a single cell, rows from further back.
    ranks = np.random.default_rng(seed).permutation(problem.groups.max() + 1)[problem.groups]
    ranked = fold.train[::-1][np.argsort(ranks[fold.train[::-1]], kind="stable")]
    sizes = [max(round(share * ranked.size), 2) for share in _SHARES[:-1]]
    trials = [(other, fold), *((leader, Fold(np.sort(ranked[:n]), fold.test)) for n in sizes)]
    jobs = (testing(problem, *trial, seed + best) for trial in trials)
    changed, *smaller = (
        scores(truth, each) for each in workers.run(jobs, len(trials), "Comparing")
    )
    same = scores(truth, trained.answers[0][best])
    comparisons = {
        "with engineered features": changed if was_plain else same,
        "without engineered features": same if was_plain else changed,
    }
    if trained.untuned is not None:
        name = trained.candidates[-1].model
        comparisons[f"{name}, tuned"] = scores(truth, trained.answers[0][-1])
        comparisons[f"{name}, not tuned"] = scores(truth, trained.answers[0][trained.untuned])
    errors = [each["RMSE"] for each in (*smaller, same)]
    return str(leader), comparisons, list(zip([*sizes, ranked.size], errors, strict=True))


def _influences(problem: Problem, trained: Trained, seen: Indices, seed: int) -> list[Influence]:
    """The strongest first. An input is scaled in its past too, as a gain error would."""
    found = []
    for name, column in zip(problem.inputs, problem.values[seen].T, strict=True):
        x, y = column[np.isfinite(column)], problem.target[seen][np.isfinite(column)]
        tests = (stats.pearsonr, stats.spearmanr, stats.kendalltau)
        varies = x.size > 2 and np.ptp(x) > 1e-12 * abs(x).max() and np.ptp(y) > 0
        pearson, spearman, kendall = (float(test(x, y)[0]) if varies else 0.0 for test in tests)
        found.append(Influence(name, pearson, spearman, kendall, np.nan, np.nan))
    found.sort(key=lambda each: -abs(each.spearman))
    model, rows = trained.model, sample(seen, _PROBED_ROWS, seed)
    windows = [member.windows(problem.table, rows) for member in model.members]

    def mean_with(name: str, factor: float) -> float:
        means = []
        for member, seen_by_it in zip(model.members, windows, strict=True):
            own = member.view["columns"] % len(problem.inputs) == problem.inputs.index(name)
            means.append(member.predict(seen_by_it * np.where(own, factor, 1)).mean())
        return float(np.dot(means, model.layout.weights))

    before = mean_with(problem.inputs[0], 1.0)
    for k, each in enumerate(found[:_MOST_PROBED]):
        down, up = (mean_with(each.name, factor) - before for factor in (0.95, 1.05))
        found[k] = each._replace(down=down, up=up)
    return found
