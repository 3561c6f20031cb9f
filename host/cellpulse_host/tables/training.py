"""From a problem to a model, and to a score on rows that took no part in any choice."""

import hashlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import islice
from pathlib import Path
from typing import NamedTuple

import numpy as np
from scipy.stats import spearmanr

from cellpulse.errors import CellpulseError
from cellpulse.inference.tables.history import Indices
from cellpulse.inference.tables.model import Layout, Member, TableModel
from cellpulse.samples import Floats
from cellpulse_host.tables.blend import blend_weights, loss
from cellpulse_host.tables.candidates import Candidate, automatic, fitting, testing
from cellpulse_host.tables.learners import LEARNERS
from cellpulse_host.tables.problem import FOLDS, Fold, Problem
from cellpulse_host.tuning.search import Settings, search
from cellpulse_host.tuning.workers import Workers

_TUNING_FOLDS = 3
_ROWS_PER_BAND, _MOST_BANDS = 500, 5


class Tuning(NamedTuple):
    method: str
    trials: int
    folder: Path  # keeps the journal
    folds: int = _TUNING_FOLDS


@dataclass(frozen=True, slots=True, kw_only=True)
class Plan:
    model: str = "auto"
    engineered: bool = True
    tuning: Tuning | None = None
    folds: int = FOLDS
    seed: int = 0


@dataclass(frozen=True, slots=True)
class Trained:
    model: TableModel
    candidates: list[Candidate]
    weights: Floats  # of the candidates
    folds: list[Fold]
    answers: list[Floats]  # for each fold, [candidates, test rows]
    blended: list[Floats]  # for each fold, with weights from the other folds
    untouched: int  # how many of the first folds took no part in any choice
    untuned: int | None  # the candidate that tuning began from; the last is its result


def train(problem: Problem, plan: Plan, workers: Workers) -> Trained:
    folds = problem.folds(problem.labelled, plan.folds, plan.seed)
    candidates = [Candidate(plan.model, "history" if plan.engineered else "plain")]
    if plan.model == "auto":
        candidates = automatic(problem, plan.engineered)
    answers = _validate(problem, candidates, folds, plan.seed, workers)
    untuned = None
    if plan.tuning:
        errors, _ = _errors(problem, folds[1:], answers[1:])
        tunable = [bool(LEARNERS[each.model].space) for each in candidates]
        if not any(tunable):
            raise CellpulseError(f"{plan.model} has no settings to tune. Leave out --tune.")
        untuned = int(np.where(tunable, loss(errors), np.inf).argmin())
        tuned = tune(problem, candidates[untuned], folds[0].train, plan.tuning, plan.seed, workers)
        more = _validate(problem, [tuned], folds, plan.seed, workers)
        answers = [np.vstack(pair) for pair in zip(answers, more, strict=True)]
        candidates.append(tuned)

    def weights_without(left_out: int | None) -> Floats:
        if plan.model != "auto":
            return np.append(np.zeros(len(candidates) - 1), 1.0)
        kept = [k for k in range(len(folds)) if k != left_out]
        found = _errors(problem, [folds[k] for k in kept], [answers[k] for k in kept])
        return blend_weights(*found, plan.seed)

    weights = weights_without(None)
    blended = [weights_without(k) @ answers[k] for k in range(len(folds))]
    chosen = np.flatnonzero(weights).tolist()
    jobs = (fitting(problem, candidates[k], problem.labelled, plan.seed + k) for k in chosen)
    members = list(workers.run(jobs, len(chosen), "Training"))
    layout = _layout(problem, members, weights[chosen], folds, np.concatenate(blended))
    untouched = 1 if plan.tuning or problem.group_count(problem.labelled) == 1 else len(folds)
    model = TableModel(layout, members)
    return Trained(model, candidates, weights, folds, answers, blended, untouched, untuned)


def _validate(
    problem: Problem,
    candidates: Sequence[Candidate],
    folds: list[Fold],
    seed: int,
    workers: Workers,
) -> list[Floats]:
    jobs = (testing(problem, c, fold, seed + k) for fold in folds for k, c in enumerate(candidates))
    results = list(workers.run(jobs, len(folds) * len(candidates), "Validating"))
    count = len(candidates)
    return [np.array(results[k : k + count]) for k in range(0, len(results), count)]


def _errors(problem: Problem, folds: list[Fold], answers: list[Floats]) -> tuple[Floats, Indices]:
    """With the groups to resample them by: cells, or a single cell's stretches of time."""
    rows = np.concatenate([fold.test for fold in folds])
    stretches = np.repeat(np.arange(len(folds)), [fold.test.size for fold in folds])
    return np.hstack(answers) - problem.target[rows], problem.groups[rows] * len(folds) + stretches


def tune(
    problem: Problem, start: Candidate, rows: Indices, tuning: Tuning, seed: int, workers: Workers
) -> Candidate:
    """By validation within `rows` alone."""
    if rows.size < 6:
        raise CellpulseError("There are too few rows to tune on. Leave out --tune.")
    folds = problem.folds(rows, max(tuning.folds, _TUNING_FOLDS), seed)[: tuning.folds]
    truth = np.concatenate([problem.target[fold.test] for fold in folds])

    def candidate(settings: Settings) -> Candidate:
        return replace(start, settings=start.settings | settings)

    def losses(batch: list[Settings]) -> Iterator[float]:
        jobs = (testing(problem, candidate(each), fold, seed) for each in batch for fold in folds)
        results = workers.run(jobs, len(batch) * len(folds), "Tuning")
        while answers := list(islice(results, len(folds))):
            yield float(loss(np.concatenate(answers) - truth))

    digest = hashlib.sha256(repr((start, seed, len(folds), problem.with_health_index)).encode())
    for array in (problem.table.wide, problem.target, problem.groups, rows):
        digest.update(array.tobytes())
    journal = tuning.folder / f"tuning-1-{digest.hexdigest()[:12]}.jsonl"
    space = {
        name: each._replace(usual=start.settings.get(name, each.usual))
        for name, each in LEARNERS[start.model].space.items()
    }
    return candidate(search(space, losses, tuning.method, tuning.trials, seed, journal))


def _layout(
    problem: Problem, members: list[Member], weights: Floats, folds: list[Fold], blended: Floats
) -> Layout:
    rows = problem.labelled
    errors = problem.target[np.concatenate([fold.test for fold in folds])] - blended
    cells = problem.group_count(rows)
    # The next cell can be worse than any of a few, and a single cell's future than its past.
    allowance = 1 + 2 / cells if cells > 1 else 1.5
    bands = np.array_split(
        np.argsort(blended),
        int(np.clip(min(errors.size // _ROWS_PER_BAND, cells // 4), 1, _MOST_BANDS)),
    )
    bounds = []
    for band in bands:
        low, high = np.quantile(errors[band], [0.05, 0.95])
        least = np.quantile(abs(errors[band]), 0.75)  # a one-sided bias may not last
        at = float(np.median(blended[band]))
        bounds.append(
            (at, allowance * float(min(low, -least)), allowance * float(max(high, least)))
        )
    return Layout(
        target=problem.target_name,
        group=problem.group_name,
        order=problem.order_name,
        inputs=problem.inputs,
        usual=[_usual(column[np.isfinite(column)]) for column in problem.values.T],
        target_spread=float(problem.target[rows].std()),
        missing_errors=[_missing_error(x, problem.target[rows]) for x in problem.values[rows].T],
        least=0.0 if problem.target[rows].min() >= 0 else None,
        errors=bounds,
        weights=weights.tolist(),
        forms=[member.form for member in members],
        targets=[member.target for member in members],
    )


def _missing_error(values: Floats, target: Floats) -> float:
    """As if all that an input says of the target were lost, unless validation often lacked it."""
    known = np.isfinite(values)
    if known.mean() < 0.9 or not np.ptp(values[known]) or not np.ptp(target[known]):
        return 0.0
    likeness = abs(spearmanr(values[known], target[known]).statistic)
    return float(max(likeness, 0.3) * np.quantile(abs(target - np.median(target)), 0.95))


def _usual(values: Floats) -> tuple[float, float]:
    """All of the range, but for values far out from the bulk."""
    if not values.size:
        return 0.0, 0.0
    low, high = np.quantile(values, [0.05, 0.95])
    reach = 0.5 * (high - low) or np.inf
    return float(max(values.min(), low - reach)), float(min(values.max(), high + reach))
