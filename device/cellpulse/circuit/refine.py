"""From a proposed circuit to the least-squares one.

    v = offset + slope * charge + R0 i + (1/W) warburg(i) + R1 arc(i; time constant, alpha)

is linear in all but the arc's shape. So each trial shape gets its best linear part outright, and
damped Gauss-Newton steps search the two shape parameters alone (variable projection).
"""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from cellpulse.circuit.gl import ELEMENT, WARBURG_ORDER, configure, respond
from cellpulse.circuit.model import PARAMETERS, Circuit
from cellpulse.circuit.window import Window
from cellpulse.jit import Record, kernel, vector_kernel
from cellpulse.samples import Floats

# Rows of the design matrix, and of the coefficients.
_OFFSET, _SLOPE, _R0, _WARBURG, _R1, _LOG_TIME, _ALPHA, _TARGET = range(8)
_LOWEST_ALPHA = 0.3
_NUDGE = 1e-6
_MOST_STEPS = 40


class Solution(NamedTuple):
    circuit: Circuit
    stderr: dict[str, float]
    rmse_v: float


def solve(window: Window, guess: Circuit, slope_v_per_ah: float | None, refine: bool) -> Solution:
    """Fit the circuit, or with `refine` off only judge the guess. A slope of None is fitted."""
    step_s, current_a, voltage_v, start, *_ = window
    rows = np.zeros((8, step_s.size))
    rows[_OFFSET] = 1.0
    rows[_SLOPE] = (current_a * step_s).cumsum() / 3600
    rows[_R0] = current_a
    rows[_TARGET] = voltage_v - (slope_v_per_ah or 0.0) * rows[_SLOPE]
    if slope_v_per_ah is not None:
        rows[_SLOPE] = 0.0
    shape = [math.log(guess.arc_time_s), guess.alpha]
    found = np.array([0.0, 0.0, guess.r0_ohm, 1 / guess.w, guess.r1_ohm, *shape])
    covariance = np.empty((7, 7))
    _search(np.empty(3, ELEMENT), rows, step_s, start, found, refine, covariance)

    residual_v = rows[_TARGET] - found[:_LOG_TIME] @ rows[:_LOG_TIME]
    square_sum = float(residual_v @ residual_v)
    # Neighbouring residuals that are alike carry less information than their count suggests.
    likeness = min(max(float(residual_v[1:] @ residual_v[:-1]) / (square_sum + 1e-300), 0), 0.99)
    noise_v2 = square_sum / max(step_s.size - 7, 1) * (1 + likeness) / (1 - likeness)

    _, _, r0_ohm, per_w, r1_ohm, log_time, alpha = found.tolist()
    least = 1e-6 * window.end_ohm  # stands for an element that the fit removed
    r0_ohm, per_w, r1_ohm = max(r0_ohm, least), max(per_w, least), max(r1_ohm, least)
    q1 = math.exp(alpha * log_time) / r1_ohm
    # The shape rows are those of a unit arc, so their coefficients are R1 times the change.
    q1_slopes = np.array([-1.0, alpha, log_time]) * q1 / r1_ohm
    variances = (
        covariance[_R0, _R0],
        covariance[_R1, _R1],
        q1_slopes @ covariance[_R1:, _R1:] @ q1_slopes,
        covariance[_ALPHA, _ALPHA] / r1_ohm**2,
        covariance[_WARBURG, _WARBURG] / per_w**4,
    )
    stderr = {n: math.sqrt(abs(v) * noise_v2) for n, v in zip(PARAMETERS, variances, strict=True)}
    circuit = Circuit(r0_ohm, r1_ohm, q1, alpha, 1 / per_w) if refine else guess
    return Solution(circuit, stderr, math.sqrt(square_sum / step_s.size))


@kernel
def _invert(gram: Floats, free: NDArray[np.bool_], damping: float, inverse: Floats) -> None:
    """Invert the free rows and columns by Gauss-Jordan, leaving zeros elsewhere.

    Numba's own linear algebra needs SciPy, which the device does not have.
    """
    for row in range(7):
        for column in range(7):
            inverse[row, column] = gram[row, column] if free[row] and free[column] else 0.0
        inverse[row, row] *= 1.0 + 1e-13 + (damping if row >= _LOG_TIME else 0.0)
    for pivot in range(7):
        if free[pivot] and gram[pivot, pivot] > 0.0:
            scale = 1.0 / max(inverse[pivot, pivot], 1e-14 * gram[pivot, pivot])
            inverse[pivot, pivot] = 1.0
            for column in range(7):
                inverse[pivot, column] *= scale
            for row in range(7):
                if row != pivot:
                    factor, inverse[row, pivot] = inverse[row, pivot], 0.0
                    for column in range(7):
                        inverse[row, column] -= factor * inverse[pivot, column]


@kernel
def _regress(
    gram: Floats, free: NDArray[np.bool_], damping: float, values: Floats, inverse: Floats
) -> float:
    """Set the free values by least squares, given the others. Returns the sum of squares."""
    _invert(gram, free, damping, inverse)
    for _ in range(2):  # the second pass removes the rounding of the first
        pull = np.empty(7)
        for row in range(7):
            pull[row] = gram[row, _TARGET]
            for column in range(7):
                pull[row] -= gram[row, column] * values[column]
        for row in range(7):
            for column in range(7):
                values[row] += inverse[row, column] * pull[column]
        if damping > 0.0:
            break
    total: float = gram[_TARGET, _TARGET]
    for row in range(7):
        total -= 2.0 * values[row] * gram[row, _TARGET]
        for column in range(7):
            total += values[row] * gram[row, column] * values[column]
    return total


@kernel
def _best_linear(gram: Floats, free: NDArray[np.bool_], values: Floats, inverse: Floats) -> float:
    """The best linear part with no negative element. Leaves in `free` the elements in use."""
    best, trial, trial_free = math.inf, np.empty(7), np.empty(7, np.bool_)
    for left_out in range(8):
        for row in range(7):
            trial[row] = 0.0
            trial_free[row] = row < _R0 or (row <= _R1 and not left_out >> (row - _R0) & 1)
        total = _regress(gram, trial_free, 0.0, trial, inverse)
        if total < best and min(trial[_R0], trial[_WARBURG], trial[_R1]) >= 0.0:
            best = total
            for row in range(7):
                values[row], free[row] = trial[row], trial_free[row]
            if left_out == 0:
                break
    return best


@vector_kernel
def _fill_gram(rows: Floats, gram: Floats) -> None:
    for row in range(8):
        for column in range(row + 1):
            total = 0.0
            for k in range(rows.shape[1]):
                total += rows[row, k] * rows[column, k]
            gram[row, column] = gram[column, row] = total


@kernel
def _search(
    elements: Record,
    rows: Floats,
    step_s: Floats,
    start: int,
    found: Floats,
    refine: bool,
    covariance: Floats,
) -> None:
    """Improve `found` in place, leaving `rows` and the unit-noise `covariance` at the optimum."""
    steps_s, current_a = step_s[start:], rows[_R0, start:]
    shortest_s, span_s = math.inf, 0.0
    for step in steps_s:
        shortest_s, span_s = min(shortest_s, step), span_s + step
    responses = np.empty((3, steps_s.size))
    configure(elements[0], WARBURG_ORDER, 0.0, shortest_s, span_s, False)
    respond(elements[:1], current_a, steps_s, responses)
    for k in range(steps_s.size):
        rows[_WARBURG, start + k] = responses[0, k]

    gram, values, free = np.empty((8, 8)), np.zeros(7), np.zeros(7, np.bool_)
    best_gram, best_free, best = gram.copy(), free.copy(), math.inf
    log_time, alpha, damping, finished = found[_LOG_TIME], found[_ALPHA], 1e-9, not refine
    soonest, latest = math.log(0.1 * span_s / steps_s.size), math.log(10.0 * span_s)
    for attempt in range(_MOST_STEPS + 1):
        # A unit arc, and two beside it for its derivatives.
        for row in range(3):
            order = alpha - _NUDGE * (row == 2)
            leak = math.exp(-order * (log_time + _NUDGE * (row == 1)))
            configure(elements[row], order, leak, shortest_s, span_s, False)
        respond(elements, current_a, steps_s, responses)
        for k in range(steps_s.size):
            arc = responses[0, k] * elements[0].leak
            rows[_R1, start + k] = arc
            rows[_LOG_TIME, start + k] = (responses[1, k] * elements[1].leak - arc) / _NUDGE
            rows[_ALPHA, start + k] = (arc - responses[2, k] * elements[2].leak) / _NUDGE
        _fill_gram(rows, gram)
        if not refine:
            free[_OFFSET] = free[_SLOPE] = True
            found[_LOG_TIME] = found[_ALPHA] = 0.0
            _regress(gram, free, 0.0, found, covariance)
            found[_LOG_TIME], found[_ALPHA] = log_time, alpha
            break
        total = _best_linear(gram, free, values, covariance)
        improved, gain = total < best or finished, best - total
        if improved:
            best, best_gram, best_free, damping = total, gram.copy(), free.copy(), damping / 10
            for row in range(_LOG_TIME):
                found[row] = values[row]
            found[_LOG_TIME], found[_ALPHA] = log_time, alpha
        else:
            damping = max(damping * 10, 1e-4)
        # A gain under one sample's share is a move within the standard errors.
        if finished or (improved and gain < total / steps_s.size):
            break

        r1_ohm = found[_R1]
        best_free[_LOG_TIME] = best_free[_ALPHA] = True
        for _ in range(3):  # again without a parameter that pushes against its limit
            for row in range(7):
                values[row] = found[row] if row < _LOG_TIME else 0.0
            _regress(best_gram, best_free, damping, values, covariance)
            moves = values[_LOG_TIME] / r1_ohm, values[_ALPHA] / r1_ohm
            shrink = 1.0 / max(1.0, abs(moves[0]), abs(moves[1]) / 0.2)
            log_time = min(max(found[_LOG_TIME] + shrink * moves[0], soonest), latest)
            alpha = min(max(found[_ALPHA] + shrink * moves[1], _LOWEST_ALPHA), 1.0)
            if best_free[_ALPHA] and alpha == found[_ALPHA]:
                best_free[_ALPHA] = False
            elif best_free[_LOG_TIME] and log_time == found[_LOG_TIME]:
                best_free[_LOG_TIME] = False
            else:
                break
        if r1_ohm <= 0.0:  # no arc of this shape helps, so there is no slope to follow
            log_time, alpha = soonest + (latest - soonest) * (attempt % 8) / 8, 0.9
        finished = attempt == _MOST_STEPS - 1 or (r1_ohm <= 0.0 and attempt >= 8)
        if abs(log_time - found[_LOG_TIME]) + abs(alpha - found[_ALPHA]) < 3e-7:
            if improved:
                break
            finished = True
        if finished:
            log_time, alpha = found[_LOG_TIME], found[_ALPHA]
    _invert(gram, np.ones(7, np.bool_), 0.0, covariance)
