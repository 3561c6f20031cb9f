"""What one cycle shows by itself: a charge, and the discharge after it."""

import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from cellpulse.estimate.counter import BROKEN, SKIPPED
from cellpulse.estimate.survey import survey
from cellpulse.jit import Record
from cellpulse.samples import Floats, Samples

_CURVE_POINTS = 200
_AT_LIMIT_V = 0.005
_TAPERED = 0.97  # of the constant current
_WINDOW_V = (0.3, 0.1)  # below the charger's limit
_FEWEST_SAMPLES = 5

Features = dict[str, float]
_Rows = NDArray[np.intp]

DISCHARGE_FEATURES = (
    *("discharge_ah", "discharge_wh", "discharge_time_s", "decrement_3v6_3v4_s", "max_discharge_v"),
    *("mean_v", "voltage_variance_v2", "mean_temperature_c", "temperature_variance_c2"),
    *("mean_power_w", "resistance_ohm"),
)
CHARGE_FEATURES = (
    *("charge_ah", "charge_wh", "charge_time_s", "min_charge_v", "constant_current_s"),
    *("time_to_4v15_s", "time_to_full_v_s", "time_to_peak_temperature_s", "charge_window_s"),
    *("rest_before_charge_s", "rest_after_charge_s"),
)


@dataclass(frozen=True, slots=True)
class Cycle:
    start_s: float  # of its discharge
    end_s: float
    is_over: bool  # nothing that follows can change it
    is_full: bool  # from full to the cut-off
    features: Features
    curve_ah: Floats  # charge out at even voltages from full to the cut-off


def cycles_in(log: Samples, limits: Record, starts_full: bool = False) -> Iterator[Cycle]:
    found, since = survey(log, limits, starts_full), 0
    good = found.events & SKIPPED == 0
    # A sample stands for the time since the last good one, if charge was counted over it.
    step_s = np.zeros(len(log))
    step_s[good] = np.diff(log.time_s[good], prepend=log.time_s[good][:1])
    step_s[found.out_ah == 0] = 0.0
    for discharge in found.discharges:
        state = discharge.state
        first = int(log.time_s.searchsorted(state.start_s))
        span, before = np.arange(first, discharge.stop), np.arange(since, first)
        out = span[good[span] & (log.current_a[span] < -limits.rest_a)]
        given_ah = float(state.to_cutoff_ah if state.emptied else state.out_ah)
        out_ah = np.cumsum(found.out_ah[span])[out - first]
        count = int(np.argmax(np.append(out_ah, np.inf) >= given_ah * (1 - 1e-9))) + 1
        out, out_ah = out[:count], out_ah[:count].clip(max=given_ah)
        into = before[good[before] & (log.current_a[before] > limits.rest_a)]
        features = _of_discharge(log, out, step_s[out], out_ah)
        features |= dict.fromkeys(CHARGE_FEATURES, math.nan)
        # A charge's times compare only if it follows a discharge, with nothing unseen since.
        if since and into.size and not (found.events[since : into[-1] + 1] & BROKEN).any():
            features |= _of_charge(log, into, step_s[into], -found.out_ah[into], limits)
            features["rest_before_charge_s"] = float(log.time_s[into[0]] - log.time_s[since - 1])
            features["rest_after_charge_s"] = float(state.start_s - log.time_s[into[-1]])
        features["coulombic_efficiency"] = features["discharge_ah"] / features["charge_ah"]
        features["energy_efficiency"] = features["discharge_wh"] / features["charge_wh"]
        falling_v = np.minimum.accumulate(log.voltage_v[out])
        grid_v = np.linspace(min(limits.full_v, 5.0), max(limits.cutoff_v, 0.0), _CURVE_POINTS)
        yield Cycle(
            float(state.start_s),
            float(log.time_s[out[-1]]),
            bool(state.emptied or discharge.stop < len(log)),
            discharge.is_full,
            features,
            np.interp(-grid_v, -falling_v, out_ah),
        )
        since = int(out[-1]) + 1


def _reaching_s(time_s: Floats, values: Floats, level: float) -> float:
    """When rising values first reach a level that they began below."""
    after = int(np.argmax(values >= level))
    if after == 0:
        return math.nan
    return float(np.interp(level, values[after - 1 : after + 1], time_s[after - 1 : after + 1]))


def _moments(values: Floats, step_s: Floats) -> tuple[float, float]:
    """Mean and variance over time, so that they do not depend on how often the log samples."""
    weights = step_s * np.isfinite(values)
    if not weights.any():
        return math.nan, math.nan
    mean = np.average(np.nan_to_num(values), weights=weights)
    return float(mean), float(np.average((np.nan_to_num(values) - mean) ** 2, weights=weights))


def _of_discharge(log: Samples, rows: _Rows, step_s: Floats, out_ah: Floats) -> Features:
    voltage_v, time_s = log.voltage_v[rows], step_s.cumsum()
    energy_wh = float(voltage_v @ np.diff(out_ah, prepend=0))
    rest, loaded = max(rows[0] - 1, 0), rows[0]
    step_a = log.current_a[loaded] - log.current_a[rest]
    rested = abs(log.current_a[rest]) < 0.05 * abs(step_a) and not log.flags[rest]
    resistance_ohm = (voltage_v[0] - log.voltage_v[rest]) / step_a if rested else math.nan
    values = (
        out_ah[-1],
        energy_wh,
        time_s[-1],
        _reaching_s(time_s, -voltage_v, -3.4) - _reaching_s(time_s, -voltage_v, -3.6),
        voltage_v.max(),
        *_moments(voltage_v, step_s),
        *_moments(log.temperature_c[rows], step_s),
        3600 * energy_wh / time_s[-1],
        resistance_ohm if resistance_ohm > 0 else math.nan,
    )
    return dict(zip(DISCHARGE_FEATURES, map(float, values), strict=True))


def _of_charge(
    log: Samples, rows: _Rows, step_s: Floats, in_ah: Floats, limits: Record
) -> Features:
    if rows.size < _FEWEST_SAMPLES or in_ah.sum() < 2 * limits.rest_a:  # 2 % of the cell
        return {}
    voltage_v, current_a, time_s = log.voltage_v[rows], log.current_a[rows], step_s.cumsum()
    full_s = _reaching_s(time_s, voltage_v, limits.full_v - _AT_LIMIT_V)
    steady = current_a >= _TAPERED * np.median(current_a[: max(time_s.searchsorted(full_s), 1)])
    ended = np.flatnonzero(~steady & (time_s >= full_s))
    low_s, high_s = (_reaching_s(time_s, voltage_v, limits.full_v - below) for below in _WINDOW_V)
    values = (
        in_ah.sum(),
        voltage_v @ in_ah,
        time_s[-1],
        voltage_v.min(),
        time_s[ended[0] - 1] if ended.size and ended[0] else time_s[-1] if full_s > 0 else math.nan,
        _reaching_s(time_s, voltage_v, 4.15),
        full_s,
        _peak_s(time_s, log.temperature_c[rows], full_s),
        high_s - low_s,
    )
    return dict(zip(CHARGE_FEATURES[:-2], map(float, values), strict=True))


def _peak_s(time_s: Floats, temperature_c: Floats, full_s: float) -> float:
    """The hump as constant current ends. A cell may begin hotter still, from its discharge."""
    known = np.isfinite(temperature_c)
    time_s, temperature_c = time_s[known], temperature_c[known]
    if not (time_s < full_s).any():
        return math.nan
    coolest = int(temperature_c[time_s < full_s].argmin())
    rise_c = temperature_c[coolest:] - temperature_c[coolest]
    top = (rise_c - 0.9 * rise_c.max()).clip(0)  # its middle is steadier than its hottest sample
    return float(np.average(time_s[coolest:], weights=top)) if top.any() else math.nan
