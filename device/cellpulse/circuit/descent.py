"""Least squares for the circuit, from one starting shape of its arc.

    v = offset + slope * charge + R0 i + (1/W) warburg(i) + R1 arc(i; time constant, alpha)

is linear in all but the arc's shape. So each trial shape gets its best linear part outright, and
Gauss-Newton steps in a trust region search the two shape parameters alone (variable projection).
"""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from cellpulse.circuit.gl import WARBURG_ORDER, configure, respond
from cellpulse.jit import Record, kernel, vector_kernel
from cellpulse.samples import Floats

# Rows of the design matrix, and of the coefficients.
OFFSET, SLOPE, R0, WARBURG, R1, LOG_TIME, ALPHA, TARGET = range(8)
LOWEST_ALPHA = 0.3
_NUDGE = 1e-6
_ALPHA_STRIDE = 0.2  # as long a move as 1 in log time


class Problem(NamedTuple):
    rows: Floats  # [8, samples], each sample times its weight, which the OFFSET row so holds
    steps_s: Floats  # to simulate, from the load's start
    currents_a: Floats
    positions: NDArray[np.int64]  # of the samples after the lead, among the steps
    shortest_s: float  # the range of times that the elements resolve
    span_s: float
    unseen_v2: float  # a part of the sum of squares that the rows leave out


@kernel
def log_time_range(problem: Problem) -> tuple[float, float]:
    """Beyond these, an arc is a resistor or a constant-phase element for all that the data show."""
    return math.log(0.1 * problem.shortest_s), math.log(10.0 * problem.span_s)


@kernel
def fill_fixed_rows(problem: Problem, elements: Record, responses: Floats) -> None:
    """The rows that no shape changes: charge in Ah, current, and a unit Warburg element."""
    rows, start = problem.rows, problem.rows.shape[1] - problem.positions.size
    configure(elements[0], WARBURG_ORDER, 0.0, problem.shortest_s, problem.span_s, False)
    respond(elements[:1], problem.currents_a, problem.steps_s, responses)
    charge_ah, step = 0.0, 0
    for k, at in enumerate(problem.positions):
        while step <= at:
            charge_ah += problem.currents_a[step] * problem.steps_s[step] / 3600.0
            step += 1
        weight = rows[OFFSET, start + k]
        rows[SLOPE, start + k] = weight * charge_ah
        rows[R0, start + k] = weight * problem.currents_a[at]
        rows[WARBURG, start + k] = weight * responses[0, at]


@kernel
def fill_arc_rows(
    problem: Problem, elements: Record, responses: Floats, log_time: float, alpha: float
) -> None:
    """A unit arc, and its derivatives from two arcs beside it."""
    rows, start = problem.rows, problem.rows.shape[1] - problem.positions.size
    for row in range(3):
        order = alpha - _NUDGE * (row == 2)
        leak = math.exp(-order * (log_time + _NUDGE * (row == 1)))
        configure(elements[row], order, leak, problem.shortest_s, problem.span_s, False)
    respond(elements, problem.currents_a, problem.steps_s, responses)
    for k, at in enumerate(problem.positions):
        weight, arc = rows[OFFSET, start + k], responses[0, at] * elements[0].leak
        rows[R1, start + k] = weight * arc
        rows[LOG_TIME, start + k] = weight / _NUDGE * (responses[1, at] * elements[1].leak - arc)
        rows[ALPHA, start + k] = weight / _NUDGE * (arc - responses[2, at] * elements[2].leak)


@vector_kernel
def fill_gram(rows: Floats, gram: Floats) -> None:
    for row in range(8):
        for column in range(row + 1):
            total = 0.0
            for k in range(rows.shape[1]):
                total += rows[row, k] * rows[column, k]
            gram[row, column] = gram[column, row] = total


@kernel
def sweep(table: Floats, gram: Floats, pivot: int) -> None:
    """Take one more coefficient into the regression, by a Gauss-Jordan step on a copy of `gram`.

    The swept rows then hold their inverse, and their coefficients in the TARGET column. The others
    hold the products of what is left unexplained. (Numba's own linear algebra needs SciPy.)
    """
    size = max(table[pivot, pivot], 1e-14 * gram[pivot, pivot])
    scale = 1.0 / size if size > 0.0 else 0.0  # a row of zeros gets a coefficient of 0
    table[pivot, pivot] = 1.0
    for column in range(8):
        table[pivot, column] *= scale
    for row in range(8):
        if row != pivot:
            factor, table[row, pivot] = table[row, pivot], 0.0
            for column in range(8):
                table[row, column] -= factor * table[pivot, column]


@kernel
def copy(source: Floats, target: Floats) -> None:
    """Numba compiles this far sooner than an assignment to a slice."""
    for row in range(source.shape[0]):
        for column in range(source.shape[1]):
            target[row, column] = source[row, column]


@kernel
def _best_linear(gram: Floats, base: Floats, trial: Floats, table: Floats) -> None:
    """Leave in `table` the best regression with no negative element, trying each left out."""
    copy(gram, base)
    for row in range(R0):
        sweep(base, gram, row)
    table[TARGET, TARGET] = math.inf
    for left_out in range(8):
        copy(base, trial)
        for row in range(R0, LOG_TIME):
            if not left_out >> (row - R0) & 1:
                sweep(trial, gram, row)
        allowed = optimal = True
        for row in range(R0, LOG_TIME):
            if left_out >> (row - R0) & 1:
                optimal &= trial[row, TARGET] <= 0.0  # more of it would not help
                trial[row, TARGET] = 0.0
            allowed &= trial[row, TARGET] >= 0.0
        if allowed and trial[TARGET, TARGET] < table[TARGET, TARGET]:
            copy(trial, table)
            if optimal:
                return


@kernel
def _step(
    table: Floats, shape: tuple[float, float], limits: tuple[float, float], radius: float
) -> tuple[float, float, float]:
    """The next log time and alpha, within their limits, and the gain that they promise."""
    (log_time, alpha), scales = shape, (table[R1, TARGET], table[R1, TARGET] * _ALPHA_STRIDE)
    pull_t, pull_a = scales[0] * table[LOG_TIME, TARGET], scales[1] * table[ALPHA, TARGET]
    tt = scales[0] ** 2 * max(table[LOG_TIME, LOG_TIME], 0.0)
    aa = scales[1] ** 2 * max(table[ALPHA, ALPHA], 0.0)
    ta = scales[0] * scales[1] * table[LOG_TIME, ALPHA]
    if not tt + aa > 0.0:  # no arc of this shape helps, so there is no slope to follow
        return log_time, alpha, 0.0
    low_t, high_t = max(limits[0] - log_time, -radius), min(limits[1] - log_time, radius)
    low_a = max((LOWEST_ALPHA - alpha) / _ALPHA_STRIDE, -radius)
    high_a = min((1.0 - alpha) / _ALPHA_STRIDE, radius)
    # The best move is inside this box or on one of its four sides.
    best = 0.0, 0.0, 0.0
    for side in range(5):
        move_a = (pull_a * tt - pull_t * ta) / max(tt * aa - ta * ta, 1e-14 * tt * aa + 1e-300)
        if side < 3:
            move_a = min(max((move_a, low_a, high_a)[side], low_a), high_a)
            move_t = min(max((pull_t - ta * move_a) / (tt + 1e-300), low_t), high_t)
        else:
            move_t = low_t if side == 3 else high_t
            move_a = min(max((pull_a - ta * move_t) / (aa + 1e-300), low_a), high_a)
        gain = move_t * (2.0 * (pull_t - ta * move_a) - tt * move_t)
        gain += move_a * (2.0 * pull_a - aa * move_a)
        if gain > best[2]:
            best = move_t, move_a, gain
    next_alpha = min(max(alpha + _ALPHA_STRIDE * best[1], LOWEST_ALPHA), 1.0)
    return log_time + best[0], next_alpha, best[2]


@kernel
def descend(
    problem: Problem, elements: Record, responses: Floats, found: Floats, tries: float, share: float
) -> float:
    """Improve `found` from its shape, until a step promises under `share` of the sum of squares.

    Returns that sum. The arc's rows are left as they are at `found`.
    """
    tables, limits = np.empty((5, 8, 8)), log_time_range(problem)
    gram, table, best_table = tables[0], tables[1], tables[2]
    log_time, alpha = min(max(found[LOG_TIME], limits[0]), limits[1]), found[ALPHA]
    best, radius, improved = math.inf, 1.0, True
    for _ in range(int(tries)):
        fill_arc_rows(problem, elements, responses, log_time, alpha)
        fill_gram(problem.rows, gram)
        _best_linear(gram, tables[3], tables[4], table)
        total = table[TARGET, TARGET] + problem.unseen_v2
        improved = total < best
        if improved:
            copy(table, best_table)
            for row in range(LOG_TIME):
                found[row] = table[row, TARGET]
            best, found[LOG_TIME], found[ALPHA] = total, log_time, alpha
            radius = min(2.0 * radius, 1.5)
        else:
            moves = abs(log_time - found[LOG_TIME]), abs(alpha - found[ALPHA]) / _ALPHA_STRIDE
            radius = 0.3 * max(moves)
        log_time, alpha, gain = _step(best_table, (found[LOG_TIME], found[ALPHA]), limits, radius)
        if gain <= share * best + 1e-15 * gram[TARGET, TARGET]:
            break
    if not improved:
        fill_arc_rows(problem, elements, responses, found[LOG_TIME], found[ALPHA])
    return best
