"""Weighing candidates by their errors on unseen cells."""

import numpy as np

from cellpulse.inference.tables.history import Indices
from cellpulse.samples import Floats
from cellpulse_host.tables.learners import sample

_BAGS, _PICKS, _MOST_ROWS = 20, 6, 4000
_LEAST_WEIGHT = 0.04


def loss(errors: Floats, weights: Floats | None = None) -> Floats:
    """Along the last axis: the mean error, with some weight on the large ones."""
    typical, squared = (np.average(each, -1, weights) for each in (abs(errors), errors**2))
    result: Floats = typical + 0.3 * np.sqrt(squared)
    return result


def blend_weights(errors: Floats, groups: Indices, seed: int) -> Floats:
    """For errors of [candidates, rows]: greedy picks, averaged over resamplings of the cells.

    With few cells the best single candidate is mostly luck, which the resampling evens out.
    """
    rows = sample(np.arange(groups.size), _MOST_ROWS, seed)
    errors, (names, members) = errors[:, rows], np.unique(groups[rows], return_inverse=True)
    chance, picks = np.random.default_rng(seed), np.zeros(len(errors))
    for _ in range(_BAGS):
        weights, total = chance.exponential(size=names.size)[members], np.zeros(rows.size)
        for count in range(1, _PICKS + 1):
            best = loss((total + errors) / count, weights).argmin()
            total += errors[best]
            picks[best] += 1
    picks[picks < min(_LEAST_WEIGHT * picks.sum(), picks.max())] = 0
    shares: Floats = picks / picks.sum()
    return shares
