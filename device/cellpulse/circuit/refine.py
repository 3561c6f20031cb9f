"""From a proposed circuit to the least-squares one.

A real cell is not exactly the circuit, so its sum of squares often has several minima. Descents
from other starts look for a deeper one, on a coarse copy of the pulse that makes them cheap.
"""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from cellpulse.circuit import descent
from cellpulse.circuit.descent import (
    ALPHA,
    LOG_TIME,
    OFFSET,
    R0,
    R1,
    SLOPE,
    TARGET,
    WARBURG,
    Problem,
)
from cellpulse.circuit.gl import ELEMENT
from cellpulse.circuit.model import Circuit
from cellpulse.circuit.window import Window
from cellpulse.jit import Record, kernel
from cellpulse.samples import Floats

_FINE_SHARE = 0.05  # of the time since the load's last edge: the longest step to simulate
_COARSE_SHARE = 0.3  # the same, for the coarse copy
_OTHER_STARTS = 5
_MOST_TRIES = 30.0  # not an integer, for each of which numba would compile the descent again


class Solution(NamedTuple):
    circuit: Circuit
    slope_v_per_ah: float
    residual_v: Floats  # measured less fitted
    problem: Problem  # its first 7 rows are the Jacobian
    influence: Floats  # [coefficients, samples]: how each sample's voltage moves each
    chain: Floats  # [PARAMETERS, coefficients]: how each coefficient moves each parameter
    rivals: Floats  # [starts, 8]: the coefficients at other minima, and their excess sum of squares


def solve(window: Window, guess: Circuit, slope_v_per_ah: float | None, refine: bool) -> Solution:
    """Fit the circuit, or with `refine` off only judge the guess. A slope of None is fitted."""
    shape = [math.log(guess.arc_time_s), guess.alpha]
    slope = math.nan if slope_v_per_ah is None else float(slope_v_per_ah)
    found = np.array([0.0, 0.0, guess.r0_ohm, 1 / guess.w, guess.r1_ohm, *shape])
    problem, residual_v, inverse, rivals = _solve(
        np.empty(3, ELEMENT), *window[:5], window.usual_step_s, slope, refine, found
    )
    circuit = circuit_of(found.tolist(), window) if refine else guess
    q1, r1_ohm = circuit.q1, circuit.r1_ohm
    # The shape rows are those of a unit arc, so their coefficients are R1 times the change.
    chain = np.zeros((5, 7))
    chain[0, R0], chain[1, R1], chain[3, ALPHA] = 1.0, 1.0, 1 / r1_ohm
    chain[2, R1:] = -q1 / r1_ohm, circuit.alpha * q1 / r1_ohm, found[LOG_TIME] * q1 / r1_ohm
    chain[4, WARBURG] = -(circuit.w**2)
    slope = float(found[SLOPE]) if slope_v_per_ah is None else slope
    influence = inverse[:TARGET, :TARGET] @ problem.rows[:TARGET]
    return Solution(circuit, slope, residual_v, problem, influence, chain, rivals)


def circuit_of(coefficients: list[float], window: Window) -> Circuit:
    _, _, r0_ohm, per_w, r1_ohm, log_time, alpha, *_ = coefficients
    least = 1e-6 * window.end_ohm  # stands for an element that the fit removed
    r0_ohm, per_w, r1_ohm = max(r0_ohm, least), max(per_w, least), max(r1_ohm, least)
    return Circuit(r0_ohm, r1_ohm, math.exp(alpha * log_time) / r1_ohm, alpha, 1 / per_w)


@kernel
def _subdivide(
    step_s: Floats, current_a: Floats, stop: int, usual_step_s: float
) -> tuple[Floats, Floats, NDArray[np.int64], float]:
    """The steps and currents to simulate, each sample's position among them, and their span.

    The scheme's error grows with its step. So a long step soon after an edge, where a sample is
    missing or a cycler logs its rest sparsely, is taken in parts.
    """
    positions, count, since_s = np.empty(step_s.size, np.int64), 0, 0.0
    for k in range(step_s.size):
        since_s = 0.0 if k == stop else since_s
        parts = step_s[k] / max(usual_step_s, _FINE_SHARE * since_s)
        count += max(int(min(parts, 100.0) + 0.5), 1)
        positions[k], since_s = count - 1, since_s + step_s[k]
    steps_s, currents_a, first, span_s = np.empty(count), np.empty(count), 0, 0.0
    for k in range(step_s.size):
        for part in range(first, positions[k] + 1):
            steps_s[part], currents_a[part] = step_s[k] / (positions[k] + 1 - first), current_a[k]
        first, span_s = positions[k] + 1, span_s + step_s[k]
    return steps_s, currents_a, positions, span_s


@kernel
def _coarsen(fine: Problem, step_s: Floats, stop: int, residual_v: Floats) -> Problem:
    """Samples far from an edge are pooled, and the lead is one. The target is their residual."""
    size, start = step_s.size, step_s.size - fine.positions.size
    ends, count, since_s, pooled_s = np.empty(size, np.int64), 1, 0.0, 0.0
    ends[0] = start
    for k in range(start, size):
        since_s = step_s[k] + (0.0 if k == stop else since_s)
        pooled_s += step_s[k]
        if k + 1 in (stop, size) or pooled_s + step_s[k + 1] > _COARSE_SHARE * since_s:
            ends[count], count, pooled_s = k + 1, count + 1, 0.0
    rows, steps_s, currents_a = np.zeros((8, count)), np.zeros(count), np.zeros(count)
    positions, first, unseen_v2 = np.empty(count, np.int64), 0, 0.0
    for pool in range(count):
        rows[OFFSET, pool], positions[pool] = math.sqrt(ends[pool] - first), pool - 1
        for k in range(first, ends[pool]):
            rows[TARGET, pool] += residual_v[k] / rows[OFFSET, pool]
            steps_s[pool] += step_s[k]
            currents_a[pool] += fine.rows[R0, k] / (ends[pool] - first)
            unseen_v2 += residual_v[k] ** 2
        first, unseen_v2 = ends[pool], unseen_v2 - rows[TARGET, pool] ** 2
    return Problem(
        rows, steps_s[1:], currents_a[1:], positions[1:], fine.shortest_s, fine.span_s, unseen_v2
    )


@kernel
def _add_model(rows: Floats, found: Floats, sign: float, total_v: Floats) -> None:
    for row in range(LOG_TIME):
        for k in range(total_v.size):
            total_v[k] += sign * found[row] * rows[row, k]


@kernel
def _prepare_rows(problem: Problem, elements: Record, responses: Floats, slope: float) -> None:
    """A slope that is given leaves the regression, and the target if that is a voltage."""
    descent.fill_fixed_rows(problem, elements, responses)
    for k in range(0 if math.isnan(slope) else problem.rows.shape[1]):
        problem.rows[TARGET, k] -= slope * problem.rows[SLOPE, k]
        problem.rows[SLOPE, k] = 0.0


@kernel
def _explore(
    coarse: Problem, elements: Record, responses: Floats, found: Floats, share: float
) -> tuple[Floats, float]:
    """Move `found` to the deepest minimum from several starts. Returns them all, and its depth.

    The coarse scheme errs alike for all circuits that nearly fit one pulse. So that error cancels,
    if the target is the coarse response of `found` plus its true residual.
    """
    descent.fill_arc_rows(coarse, elements, responses, found[LOG_TIME], found[ALPHA])
    _add_model(coarse.rows, found, 1.0, coarse.rows[TARGET])
    soonest, latest = descent.log_time_range(coarse)
    minima, best = np.empty((_OTHER_STARTS + 1, 8)), 0
    for number in range(len(minima)):
        minimum = minima[number]  # iterating would give a strided type, and a second compilation
        minimum[LOG_TIME], minimum[ALPHA] = found[LOG_TIME], found[ALPHA]
        if number:
            minimum[LOG_TIME] = soonest + (latest - soonest) * (number - 0.7) / (
                _OTHER_STARTS - 0.4
            )
            minimum[ALPHA] = 0.95
        minimum[TARGET] = descent.descend(coarse, elements, responses, minimum, _MOST_TRIES, share)
        if minimum[TARGET] < (1.0 - 2.0 * share) * minima[best, TARGET]:
            best = number
    found[LOG_TIME], found[ALPHA], least = minima[best, LOG_TIME:]
    for minimum in minima:
        minimum[TARGET] -= least
    return minima, least


@kernel
def _solve(
    elements: Record,
    step_s: Floats,
    current_a: Floats,
    voltage_v: Floats,
    start: int,
    stop: int,
    usual_step_s: float,
    slope: float,
    refine: bool,
    found: Floats,
) -> tuple[Problem, Floats, Floats, Floats]:
    """Improve `found`. Returns the problem there, the residual, its inverse Gram, and rivals."""
    rows, rivals, table = np.zeros((8, step_s.size)), np.empty((0, 8)), np.empty((8, 8))
    for k in range(step_s.size):
        rows[OFFSET, k], rows[TARGET, k] = 1.0, voltage_v[k]
    steps_s, currents_a, positions, span_s = _subdivide(
        step_s[start:], current_a[start:], stop - start, usual_step_s
    )
    shortest_s = min(usual_step_s, 10.0 * step_s[start])
    fine = Problem(rows, steps_s, currents_a, positions, shortest_s, span_s, 0.0)
    responses = np.empty((3, steps_s.size))
    _prepare_rows(fine, elements, responses, slope)
    if refine:
        share = min(0.3 / step_s.size, 1e-3)  # a smaller gain is a move of half a standard error
        descent.descend(fine, elements, responses, found, 1.0, share)
        coarse = _coarsen(fine, step_s, stop, _residual_v(rows, found))
        _prepare_rows(coarse, elements, responses, 0.0 * slope)
        rivals, least = _explore(coarse, elements, responses, found, share)
        if least < (1.0 + 2.0 * coarse.steps_s.size / step_s.size) * coarse.unseen_v2:
            # Pooling left only white noise. Standard errors are then small, so go well within them.
            share /= 30.0
        descent.descend(fine, elements, responses, found, _MOST_TRIES, share)
    else:
        descent.fill_arc_rows(fine, elements, responses, found[LOG_TIME], found[ALPHA])
    gram = np.empty((8, 8))
    descent.fill_gram(rows, gram)
    descent.copy(gram, table)
    for pivot in range(TARGET):
        if pivot == R0 and not refine:  # the guess has no offset or slope, so they are fitted
            for row in range(R0):
                found[row] = table[row, TARGET]
                for element in range(R0, LOG_TIME):
                    found[row] -= table[row, element] * found[element]
        descent.sweep(table, gram, pivot)
    return fine, _residual_v(rows, found), table, rivals


@kernel
def _residual_v(rows: Floats, found: Floats) -> Floats:
    residual_v: Floats = rows[TARGET].copy()
    _add_model(rows, found, -1.0, residual_v)
    return residual_v
