"""Dealing cells into parallel groups of equal capacity. The weakest group limits a pack."""

import math

import numpy as np
from numpy.typing import NDArray

from cellpulse.jit import kernel
from cellpulse.samples import Floats

_STARTS, _STEPS = 40, 100_000
_EVEN_ENOUGH = 1e-4  # of a group's capacity, and far below what a test can measure


def deal(capacity_ah: Floats, series: int, parallel: int) -> NDArray[np.intp]:
    """The usual way: the best cells, sorted and dealt back and forth. A row for each group."""
    best = np.argsort(-capacity_ah, kind="stable")[: series * parallel].reshape(parallel, series)
    best[1::2] = best[1::2, ::-1]
    return best.T.copy()


def balance(capacity_ah: Floats, series: int, parallel: int) -> NDArray[np.intp]:
    """Improves on `deal`, and never weakens its weakest group.

    Cells beyond the best are taken only if that halves the spread again.
    """
    groups = deal(capacity_ah, series, parallel)
    spares = np.argsort(-capacity_ah, kind="stable")[groups.size : 2 * groups.size + 8]
    for extra, gain in ((spares[:0], 1.0), (spares, 0.5)):
        sums_ah = capacity_ah[groups].sum(axis=1)
        if np.ptp(sums_ah) <= _EVEN_ENOUGH * sums_ah.mean() or (gain < 1 and not extra.size):
            break
        floor_ah = capacity_ah[deal(capacity_ah, series, parallel)].sum(axis=1).min()
        cells = np.r_[groups.ravel(), extra]
        cells = cells[_anneal(capacity_ah[cells], series, parallel, floor_ah - 1e-12)]
        found = cells[: groups.size].reshape(groups.shape)
        if np.ptp(capacity_ah[found].sum(axis=1)) < gain * np.ptp(sums_ah):
            groups = found
    return groups


@kernel
def _anneal(capacity_ah: Floats, series: int, parallel: int, floor_ah: float) -> NDArray[np.intp]:
    """Swaps pairs to lower the groups' variance. Places from series x parallel on are spare."""
    np.random.seed(0)
    used, count = series * parallel, capacity_ah.size
    best, best_ah = np.arange(count), math.inf
    starts = max(_STARTS * 20 // max(used, 20), 2)
    steps, hottest = _STARTS * _STEPS // starts, (capacity_ah.std() + 1e-9) ** 2
    cooling = 1e-7 ** (1 / steps)
    for _ in range(starts):
        order, heat, sums_ah = np.arange(count), hottest, np.zeros(series)
        for place in range(used):
            sums_ah[place // parallel] += capacity_ah[place]
        total_ah = sums_ah.sum()
        for step in range(steps):
            a, b = np.random.randint(used), np.random.randint(count)
            one, other = a // parallel, b // parallel
            move_ah = capacity_ah[order[b]] - capacity_ah[order[a]] if one != other else 0.0
            change = _cost(sums_ah[one] + move_ah, total_ah / series, floor_ah)
            change -= _cost(sums_ah[one], total_ah / series, floor_ah)
            if b < used:
                change += _cost(sums_ah[other] - move_ah, total_ah / series, floor_ah)
                change -= _cost(sums_ah[other], total_ah / series, floor_ah)
            else:
                change -= move_ah**2 / series  # the mean moves too
            heat *= cooling
            if step and change > -heat * math.log(1.0 - np.random.random()):
                continue
            if step and (move_ah or one != other):
                order[a], order[b] = order[b], order[a]
                sums_ah[one] += move_ah
                if b < used:
                    sums_ah[other] -= move_ah
                else:
                    total_ah += move_ah
            if abs(sums_ah[one] - total_ah / series) < best_ah:
                lowest_ah = sums_ah.min()
                if lowest_ah >= floor_ah and sums_ah.max() - lowest_ah < best_ah:
                    best, best_ah = order.copy(), sums_ah.max() - lowest_ah
    return best


@kernel
def _cost(sum_ah: float, mean_ah: float, floor_ah: float) -> float:
    return (sum_ah - mean_ah) ** 2 + 4 * max(floor_ah - sum_ah, 0.0) ** 2
