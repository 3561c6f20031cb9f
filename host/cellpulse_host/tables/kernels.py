"""Models that go by likeness to training rows, under a measure of distance fitted to the table."""

import numpy as np
from scipy.linalg import cho_factor, cho_solve

from cellpulse.inference.tables.members import KERNELS, distances
from cellpulse.samples import Floats
from cellpulse_host.tables.learners import Fitted, Lesson, sample

_MOST_CENTRES = 800
_ROBUST_PASSES = 4


def _metric(x: Floats, whitening: float) -> Floats:
    """Columns that move together, such as a pulse's voltages, tell most where they part.

    At a whitening of 0.5 every direction counts alike, and at 0 each counts by its spread.
    """
    variances, axes = np.linalg.eigh(np.atleast_2d(np.cov(x.T)))
    metric: Floats = axes * (variances.clip(0) + 3e-6) ** -whitening @ axes.T
    return metric


def neighbours(lesson: Lesson, count: int, whitening: float) -> Fitted:
    metric = _metric(lesson.x, whitening)
    arrays = {"metric": metric, "centres": lesson.x @ metric, "targets": lesson.y}
    return "neighbours", arrays | {"count": np.array(min(count, len(lesson.y)))}


def kernel_ridge(
    lesson: Lesson, width: float, penalty: float, whitening: float, rough: bool = False
) -> Fitted:
    """On at most 800 centres (Nystrom). `rough` suits long tables of noisy cycles: it has a
    sharper kernel, weighs each column by how much the first fit leaned on it, and resists spikes.
    """
    x, y, shape = lesson.x, lesson.y, "laplace" if rough else "matern"
    metric, chosen = _metric(x, whitening), sample(np.arange(len(y)), _MOST_CENTRES, lesson.seed)
    for last in (False, True)[not rough :]:
        metric = metric / (width * np.sqrt(2 * (x @ metric).var(0).sum()) + 1e-12)
        points = x @ metric
        likeness = KERNELS[shape](apart := distances(points, points[chosen]))
        if chosen.size == len(y):
            design, gram = np.eye(len(y)), likeness + penalty * np.eye(len(y))
        else:
            design, gram = likeness.T, likeness.T @ likeness + penalty * likeness[chosen]
        factor = cho_factor(gram + 1e-12 * np.trace(gram) * np.eye(chosen.size))
        weights = cho_solve(factor, design @ y)
        for _ in range(_ROBUST_PASSES * rough):
            errors = y - likeness @ weights
            limit = 2 * np.median(abs(errors))
            weights = cho_solve(factor, design @ (y - errors + errors.clip(-limit, limit)))
        if not last:
            pulls = np.where(apart > 1e-3, likeness / apart.clip(1e-3), 0) * weights
            slopes = pulls @ points[chosen] - pulls.sum(1)[:, None] * points
            metric = metric * (np.sqrt((slopes**2).mean(0)) + 1e-12)
    arrays = {"shape": np.array(shape), "metric": metric, "centres": points[chosen]}
    return "kernel", arrays | {"weights": weights, "bias": np.array(0.0)}
