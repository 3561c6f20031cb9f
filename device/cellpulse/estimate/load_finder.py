"""The current where no sensor gives it: a stated load, whose edges are found in the voltage.

With no load stated, a rest is still a current of 0, and anything else is unknown (NaN).
"""

import math

import numpy as np
from numpy.typing import NDArray

from cellpulse.errors import CellpulseError
from cellpulse.estimate.limits import LFP_BELOW_V
from cellpulse.jit import Record, kernel, new_record, record_type
from cellpulse.samples import AFTER_GAP, HIGHEST_CELL_V, LOWEST_CELL_V, UNRELIABLE, Floats

ASSUMED_SHARE = 0.03  # the standard error of a stated load
_RESTING, _LOADED, _CHARGING = range(3)
_COARSEST_STEP_V = 0.025  # a 5:1 divider on a 10-bit converter
_SMALLEST_EDGE_V = 0.015
_LOW_V = 3.0  # this near empty a loaded voltage only falls, so a smaller rise tells
_INRUSH_S = 2.0
_SETTLED_S = 300.0
_DRIFT_S = 1800.0

LOAD = record_type(
    load_a=np.float64,  # drawn from the cell; 0 if not stated, as is the next
    load_ohm=np.float64,
    starts_full=np.bool_,
    sensorless=np.bool_,  # a sample has come with no current
    phase=np.int64,
    started=np.bool_,
    seen_edge=np.bool_,
    after_charge=np.bool_,
    absent_samples=np.int64,
    time_s=np.float64,
    phase_s=np.float64,
    recent_v=(np.float64, (3,)),
    base_v=np.float64,  # their median, a little smoothed
    slow_v=np.float64,  # and smoothed over seconds
    step_v=np.float64,  # the converter's, as far as it has shown
    noise_v=np.float64,
    samples=np.int64,  # that it is the mean of
    before_v=np.float64,  # at rest before the latest load, or NaN
    drop_v=np.float64,  # that the load caused
    loaded_v=np.float64,  # just before it went off
    doubted_samples=np.int64,  # for which that may yet prove to be noise
    start_v=np.float64,  # as this phase began
    settled_v=np.float64,
    mark_v=np.float64,  # the lowest under load, and otherwise the highest of late
    mark_s=np.float64,
)


def new_load(load_a: float | None, load_ohm: float | None, starts_full: bool) -> Record:
    stated = [value for value in (load_a, load_ohm) if value is not None]
    if len(stated) > 1 or not all(0 < value < 1e5 for value in stated):
        raise CellpulseError("State the load once, in amps or in ohms, as a number above 0.")
    return new_record(
        LOAD,
        load_a=load_a or 0.0,
        load_ohm=load_ohm or 0.0,
        starts_full=starts_full,
        step_v=_COARSEST_STEP_V,
        noise_v=0.35 * _COARSEST_STEP_V,
    )


@kernel
def fill_current(
    load: Record,
    limits: Record,
    time_s: Floats,
    voltage_v: Floats,
    current_a: Floats,
    flags: NDArray[np.uint8],
) -> None:
    """Replace each current that is missing, and flag where charge may have flowed unseen."""
    for k in range(time_s.size):
        if not math.isnan(current_a[k]) or flags[k] & UNRELIABLE:
            continue
        load.sensorless, current_a[k] = True, 0.0
        if not LOWEST_CELL_V <= voltage_v[k] <= HIGHEST_CELL_V:
            load.absent_samples += 1
            load.started &= load.absent_samples < 5
            continue
        load.absent_samples = 0
        if not load.started:
            _start(load, limits, time_s[k], voltage_v[k])
        elif _follow(load, limits, time_s[k], voltage_v[k]):
            flags[k] |= AFTER_GAP
        if load.phase != _RESTING:
            drawn_a = _drawn_a(load, voltage_v[k])
            current_a[k] = -drawn_a if load.phase == _LOADED and drawn_a > 0.0 else math.nan


@kernel
def _drawn_a(load: Record, voltage_v: float) -> float:
    return float(voltage_v / load.load_ohm if load.load_ohm else load.load_a)


@kernel
def _start(load: Record, limits: Record, time_s: float, voltage_v: float) -> None:
    stated = _drawn_a(load, voltage_v) > 0.0
    loaded = load.starts_full and stated and voltage_v < limits.full_rest_v
    load.started, load.starts_full, load.seen_edge, load.after_charge = True, False, loaded, False
    load.time_s, load.before_v, load.drop_v, load.doubted_samples = time_s, math.nan, 0.0, 0
    _enter(load, _LOADED if loaded else _RESTING, voltage_v)


@kernel
def _enter(load: Record, phase: int, voltage_v: float) -> None:
    load.phase, load.phase_s, load.mark_s = phase, 0.0, 0.0
    load.base_v = load.slow_v = load.start_v = load.settled_v = load.mark_v = voltage_v
    load.recent_v[0] = load.recent_v[1] = load.recent_v[2] = voltage_v


@kernel
def _follow(load: Record, limits: Record, time_s: float, voltage_v: float) -> bool:
    """True if it turns out that the phase changed some time ago."""
    step_s = time_s - load.time_s
    load.time_s, load.phase_s, load.mark_s = time_s, load.phase_s + step_s, load.mark_s + step_s
    if abs(voltage_v - load.recent_v[2]) > 1e-4:
        load.step_v = min(load.step_v, abs(voltage_v - load.recent_v[2]))
    least_v = max(_SMALLEST_EDGE_V, 1.5 * load.step_v, 6.0 * load.noise_v)
    load.doubted_samples = max(load.doubted_samples - 1, 0)
    if load.doubted_samples and voltage_v < load.loaded_v + 0.5 * least_v:
        _enter(load, _LOADED, load.loaded_v)  # that was noise, and the load never went off
        load.phase_s, load.settled_v = _SETTLED_S, load.before_v - load.drop_v
        load.doubted_samples = 0
        return False
    phase, late = _by_edge(load, voltage_v, step_s, least_v), False
    if phase == load.phase:
        _smooth(load, voltage_v, step_s, least_v)
        phase = _by_trend(load, limits, max(0.04, 2.5 * load.step_v))
        late = phase != load.phase
    if phase == load.phase:
        return False
    if phase == _LOADED:
        load.before_v, load.doubted_samples = math.nan if late else load.slow_v, 0
    elif load.phase == _LOADED and load.phase_s > 60.0 and not late:
        load.drop_v = load.before_v - load.settled_v if load.before_v > 0.0 else 0.0
        load.loaded_v = load.slow_v if step_s < 0.5 else min(load.slow_v, load.recent_v[2])
        load.doubted_samples = 4
    elif phase == _CHARGING and not (load.seen_edge or late):
        phase, late = _RESTING, True  # more likely, the load was on from the start
    load.seen_edge, load.after_charge = True, load.phase == _CHARGING
    _enter(load, phase, voltage_v)
    return late


@kernel
def _by_edge(load: Record, voltage_v: float, step_s: float, least_v: float) -> int:
    """The phase, by one sample beside those before or, in fast and noisy ones, by their mean."""
    recent_v, rise_v = load.recent_v, voltage_v - load.base_v
    creep_v = load.base_v - load.slow_v if step_s < 0.5 else 0.0
    least_creep_v = max(_SMALLEST_EDGE_V, 1.3 * load.step_v, 2.5 * load.noise_v)
    if load.phase == _LOADED:
        clear_v = 0.3 * (load.before_v - load.settled_v) if load.before_v > 0.0 else 0.0
        if step_s >= 0.5 and recent_v[0] - recent_v[1] > load.step_v + load.noise_v:
            rise_v = max(rise_v, voltage_v - recent_v[2])  # in the plunge, the base lags
        if step_s >= 0.5 and max(recent_v[2], load.base_v - 0.1) < _LOW_V:
            rise_v, least_v = voltage_v - recent_v[2], max(1.5 * load.step_v, 0.5 * least_v)
        off = max(rise_v, load.slow_v - load.mark_v) > max(least_v, clear_v)
        off |= creep_v > max(least_creep_v, clear_v)
        # A motor's inrush dips the voltage and lets it back up, though not to where it was.
        back = load.phase_s < _INRUSH_S + 4.0 * step_s and voltage_v > load.before_v - load.noise_v
        back |= load.slow_v > load.before_v - 0.5 * least_creep_v
        return _RESTING if back or (off and load.phase_s > _INRUSH_S) else _LOADED
    edge_v = max(least_v, 0.4 * load.drop_v)
    if rise_v < -edge_v or creep_v < -max(least_creep_v, 0.3 * load.drop_v):
        return _RESTING if load.phase == _CHARGING else _LOADED  # a charger stops, or a load starts
    twice_v = min(voltage_v, recent_v[2]) - load.base_v  # a glitch lasts one sample
    settled = load.phase_s > _SETTLED_S and step_s < 120.0
    return _CHARGING if twice_v > edge_v and (settled or not load.seen_edge) else int(load.phase)


@kernel
def _smooth(load: Record, voltage_v: float, step_s: float, least_v: float) -> None:
    recent_v = load.recent_v
    bend_v = 0.6 * abs(voltage_v - 2.0 * recent_v[2] + recent_v[1])
    load.samples = min(load.samples + 1, 200)
    load.noise_v += (min(bend_v, 0.5 * least_v) - load.noise_v) / (load.samples + 4)
    recent_v[0], recent_v[1], recent_v[2] = recent_v[1], recent_v[2], voltage_v
    low_v, high_v = min(recent_v[0], recent_v[1]), max(recent_v[0], recent_v[1])
    load.base_v += (min(max(voltage_v, low_v), high_v) - load.base_v) * min(step_s / 0.3, 1.0)
    follows = 1.0 if load.phase_s <= _INRUSH_S else min(step_s / 2.0, 1.0)
    load.slow_v += (load.base_v - load.slow_v) * follows


@kernel
def _by_trend(load: Record, limits: Record, drift_v: float) -> int:
    """The phase, given that under load the voltage must fall, and at rest it must settle."""
    base_v = load.slow_v
    if load.phase == _LOADED:
        if load.phase_s <= 10.0 + _INRUSH_S:
            load.settled_v = load.mark_v = base_v
        if base_v < load.mark_v - 0.5 * load.step_v:
            load.mark_v, load.mark_s = base_v, 0.0
        flat_ah = limits.size_ah * (1.0 if limits.full_v < LFP_BELOW_V else 0.4)  # a long plateau
        drawn_a = _drawn_a(load, base_v)
        longest_s = 3600 * flat_ah / drawn_a if flat_ah * drawn_a > 0.0 else 4 * 3600.0
        return _RESTING if load.mark_s > longest_s else _LOADED
    if load.phase == _CHARGING:
        if base_v > load.mark_v + 0.003 + load.noise_v:
            load.mark_v, load.mark_s = base_v, 0.0
        flat_s = _SETTLED_S if base_v > limits.full_v - 0.04 else _DRIFT_S
        return _RESTING if load.mark_s > flat_s else _CHARGING
    relaxing = base_v > limits.full_rest_v - 0.05 or (load.after_charge and load.phase_s < _DRIFT_S)
    if base_v > load.mark_v or load.mark_s > _DRIFT_S or relaxing:
        load.mark_v, load.mark_s = base_v, 0.0
    if load.phase_s <= 3.0 * _SETTLED_S:
        load.settled_v = base_v
    recovery_v = min(max(0.5 * (load.settled_v - load.start_v), 0.0), 0.15)
    if base_v > load.settled_v + drift_v + recovery_v or base_v > load.before_v + drift_v:
        load.before_v = math.nan
        return _CHARGING
    return _LOADED if base_v < load.mark_v - drift_v else _RESTING
