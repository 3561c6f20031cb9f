"""The charge level by voltage: an extended Kalman filter around the cell model.

    voltage = ocv(depth) + resistance * fast + diffusion * slow + model's error * misfit + leftover

The model's error persists over many samples. Making it a state (`misfit`, of unit variance) is
what stops the intervals from shrinking to nothing. `leftover` is polarisation from before the
first sample, which fades.
"""

import math

import numpy as np

from cellpulse.estimate.cell_model import depth_at, open_circuit_v, untested_c
from cellpulse.jit import Record, kernel, record_type, vector_kernel

# SHRINK is the profile's span over this cell's, and the next two are this cell over the model.
DEPTH, SHRINK, RESISTANCE, DIFFUSION, _MISFIT, _LEFTOVER = range(6)
_STATES = 6
_MISFIT_DEPTH = 0.5  # the model's error is new after this much charge has moved
_NOISE_TIME_S = 10.0  # samples closer than this do not count as independent

LEVEL = record_type(
    state=(np.float64, (_STATES,)),
    covariance=(np.float64, (_STATES, _STATES)),
    work=(np.float64, (_STATES,)),
    started=np.bool_,
    least_shrink=np.float64,
)


@kernel
def set_state(level: Record, index: int, value: float, error: float) -> None:
    """Replace one state by outside knowledge."""
    for other in range(_STATES):
        level.covariance[index, other] = level.covariance[other, index] = 0.0
    level.state[index], level.covariance[index, index] = value, error * error


@kernel
def meet_cell(level: Record, model: Record, size_known: bool) -> None:
    """What can be assumed of a cell before its first sample."""
    level.started = False
    level.least_shrink = (0.85 if model.generic else 0.97) if size_known else 1e-3
    for index, value, error, error_unsized in (
        (SHRINK, 1.05, 0.4 if model.generic else 0.2, 3.0),
        (RESISTANCE, 1.5 if model.generic else 1.0, 1.5 if model.generic else 0.5, 5.0),
        (DIFFUSION, 1.0, 1.0 if model.generic else 0.5, 5.0),
    ):
        set_state(level, index, value, error if size_known else error_unsized)


@kernel
def find_level(level: Record, model: Record, voltage_v: float, current_a: float) -> None:
    """Start over from the voltage alone. On a flat curve that leaves the depth wide open."""
    drop_v = level.state[RESISTANCE] * model.fast_ohm * current_a
    error_v = 0.04 + abs(drop_v) * math.sqrt(level.covariance[RESISTANCE, RESISTANCE])
    fullest = depth_at(model, voltage_v - drop_v + error_v)
    emptiest = depth_at(model, voltage_v - drop_v - error_v)
    for index, value, error in (
        (DEPTH, 0.5 * (fullest + emptiest), max(0.5 * (emptiest - fullest), 0.1)),
        (_MISFIT, 0.0, 1.0),
        (_LEFTOVER, 0.0, 0.03 + abs(drop_v)),
    ):
        set_state(level, index, value, error)
    level.started = True


@vector_kernel
def move_level(level: Record, model: Record, step_s: float, out_ah: float) -> None:
    state, covariance = level.state, level.covariance
    moved = out_ah / model.span_ah
    state[DEPTH] += state[SHRINK] * moved
    for other in range(_STATES):
        covariance[DEPTH, other] += moved * covariance[SHRINK, other]
    for other in range(_STATES):
        covariance[other, DEPTH] += moved * covariance[other, SHRINK]
    travel = abs(moved) * state[SHRINK]
    misfit_kept = 1.0 / (1.0 + travel / _MISFIT_DEPTH)
    leftover_kept = 1.0 / (1.0 + step_s / max(model.diffusion_time_s, 300.0))
    for index, kept in ((_MISFIT, misfit_kept), (_LEFTOVER, leftover_kept)):
        state[index] *= kept
        for other in range(_STATES):
            covariance[index, other] *= kept
            covariance[other, index] *= kept
    covariance[_MISFIT, _MISFIT] += 1.0 - misfit_kept**2
    covariance[DEPTH, DEPTH] += 0.02**2 * travel + 0.01**2 * min(step_s / 3600, 10.0)
    covariance[SHRINK, SHRINK] += (0.015 * state[SHRINK]) ** 2 * travel
    covariance[RESISTANCE, RESISTANCE] += (0.2 * state[RESISTANCE]) ** 2 * travel
    covariance[DIFFUSION, DIFFUSION] += (0.2 * state[DIFFUSION]) ** 2 * travel


@vector_kernel
def correct_level(level: Record, model: Record, step_s: float, voltage_v: float) -> None:
    state, covariance, spread = level.state, level.covariance, level.work
    depth = state[DEPTH]
    fast_v, slow_v = state[RESISTANCE] * model.fast_v, state[DIFFUSION] * model.slow_v
    ocv_v = open_circuit_v(model, depth)
    # The flatter side counts: a steep stretch nearby must not make a flat one look informative.
    reach = max(math.sqrt(abs(covariance[DEPTH, DEPTH])), 0.02)
    fall_v = min(
        open_circuit_v(model, depth - reach) - ocv_v, ocv_v - open_circuit_v(model, depth + reach)
    )
    slope_v = -fall_v / reach
    unsure = 0.35 + 0.01 * untested_c(model)
    misfit_v = math.sqrt(model.voltage_error_v**2 + (0.015 * slope_v) ** 2 + (unsure * slow_v) ** 2)
    error_v = voltage_v - (ocv_v + fast_v + slow_v + misfit_v * state[_MISFIT] + state[_LEFTOVER])
    slopes = slope_v, 0.0, model.fast_v, model.slow_v, misfit_v, 1.0
    noise_v2 = misfit_v**2 + (0.15 * fast_v) ** 2 + 0.25 * error_v**2
    variance = noise_v2 * max(_NOISE_TIME_S / max(step_s, 1e-6), 1.0)
    for row in range(_STATES):
        spread[row] = 0.0
        for column in range(_STATES):
            spread[row] += covariance[row, column] * slopes[column]
        variance += slopes[row] * spread[row]
    for row in range(_STATES):
        gain = spread[row] * (1.0 / variance)
        state[row] += gain * error_v
        for column in range(row + 1):
            covariance[row, column] -= gain * spread[column]
            covariance[column, row] = covariance[row, column]
    state[DEPTH] = min(max(state[DEPTH], -0.02), 1.05)
    state[SHRINK] = min(max(state[SHRINK], level.least_shrink), 1e3)
    state[RESISTANCE] = min(max(state[RESISTANCE], 1e-3), 1e3)
    state[DIFFUSION] = min(max(state[DIFFUSION], 1e-3), 1e3)
    if abs(state[_LEFTOVER]) + covariance[_LEFTOVER, _LEFTOVER] < 1e-12:  # or it turns denormal
        set_state(level, _LEFTOVER, 0.0, 0.0)
