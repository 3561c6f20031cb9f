"""Counting charge, and noticing what anchors or breaks the count. No model is needed here."""

import math

import numpy as np

from cellpulse.estimate.discharge import (
    begin_discharge,
    follow_load,
    follow_pause,
    report_discharge,
)
from cellpulse.estimate.gaps import GAP, LONG_STEP_S, loaded_time_s
from cellpulse.estimate.limits import TAPER_C_RATE
from cellpulse.jit import Record, kernel, new_record, record_type
from cellpulse.samples import AFTER_GAP, LOWEST_CELL_V, UNRELIABLE

# What `count` reports of a sample, as bits.
SKIPPED, BROKEN, NEW_CELL, FULL, EMPTIED, ENDED = 1, 2, 4, 8, 16, 32

_TOP_V = 0.04  # below the charger's limit
_TAPER_DWELL_S = 30.0
_REST_DWELL_S = 60.0
_TAPER_TAIL_H = 0.25  # a charge stopped at some current lacks about this long of it
_CHARGE_S = 120.0  # a charge this long ends a discharge; braking in a drive cycle does not
_SETTLED_S = 600.0
_SETTLED_DRIFT_V = 0.15
_SAG_V = 0.08
_GAIN_ERROR = 0.003

COUNTER = record_type(
    started=np.bool_,
    anchored=np.bool_,  # consumed_ah is an unbroken count from full
    drawn_on=np.bool_,  # discharged since then
    was_loaded=np.bool_,  # since the start, or a gap
    flagged=np.bool_,  # a skipped sample came after a gap
    consumed_ah=np.float64,
    error_ah=np.float64,  # the count's standard error
    slack_ah=np.float64,  # what the cell may have lacked when it was taken for full
    time_s=np.float64,  # this and the next six are of the latest good sample
    voltage_v=np.float64,
    current_a=np.float64,
    step_s=np.float64,
    flowed_s=np.float64,  # the part of the step that was counted
    out_ah=np.float64,
    added_error_ah=np.float64,
    loaded_v=np.float64,  # at the latest load
    settled_v=np.float64,
    moved_s=np.float64,
    peak_charge_a=np.float64,
    taper_s=np.float64,
    rest_s=np.float64,
    charging_s=np.float64,
    absent_samples=np.int64,
    skipped_samples=np.int64,
    ohm_sign=np.float64,  # a fading vote on whether voltage steps follow current steps
    run_a=np.float64,  # a steady current, with its charge so far and its first voltage
    run_ah=np.float64,
    run_v=np.float64,
)


def new_counter(starts_full: bool = False) -> Record:
    return new_record(COUNTER, anchored=starts_full)


@kernel
def count(
    counter: Record,
    discharge: Record,
    curve: Record,
    limits: Record,
    sample: tuple[float, float, float, float, np.uint8],
    expected_change_v: float,
) -> int:
    """Take a sample (time, voltage, current, temperature, flags) and say what happened."""
    time_s, voltage_v, current_a, temperature_c, flags = sample
    counter.flagged |= flags & AFTER_GAP != 0
    possible = LOWEST_CELL_V <= voltage_v <= limits.highest_v and abs(current_a) < 1e5
    if flags & UNRELIABLE or not possible:
        counter.skipped_samples += 1
        counter.absent_samples += voltage_v < LOWEST_CELL_V
        return SKIPPED

    events, step_s, flowed_s = 0, 0.0, 0.0
    if counter.started:
        step_s = flowed_s = time_s - counter.time_s
        if step_s > LONG_STEP_S:
            flowed_s = loaded_time_s(
                counter, limits, step_s, voltage_v, current_a, expected_change_v
            )
        if counter.absent_samples >= 5 and step_s >= 2.0:
            events = NEW_CELL
        unseen = counter.skipped_samples >= 5 and step_s >= 2.0
        bypassed = _moved_at_rest(counter, discharge, limits, step_s, voltage_v, current_a)
        if counter.flagged or flowed_s == GAP or unseen or bypassed:
            events |= BROKEN | _end_discharge(discharge, limits)
            counter.anchored = counter.was_loaded = False
            counter.rest_s = counter.moved_s = counter.taper_s = counter.charging_s = flowed_s = 0.0
        elif step_s <= LONG_STEP_S:
            _vote_on_steps(counter, limits, voltage_v, current_a)
    if not counter.started or events & BROKEN:
        counter.loaded_v = voltage_v

    # A current that drifts is taken at its mean. One that stepped has flowed since the last sample.
    mean_a = current_a
    if 0.4 < current_a / counter.current_a < 1.25:
        mean_a = 0.5 * (current_a + counter.current_a)
    out_ah = -mean_a * flowed_s / 3600
    counter.consumed_ah += out_ah
    counter.added_error_ah = _GAIN_ERROR * abs(out_ah) + limits.offset_error_a * flowed_s / 3600
    counter.error_ah += counter.added_error_ah
    counter.started, counter.flagged = True, False
    counter.skipped_samples = counter.absent_samples = 0
    counter.time_s, counter.voltage_v, counter.current_a = time_s, voltage_v, current_a
    counter.step_s, counter.flowed_s, counter.out_ah = step_s, flowed_s, out_ah
    _vote_on_trend(counter, limits, temperature_c, events & BROKEN != 0)

    if _is_full(counter, limits, step_s if flowed_s > 0.0 else 0.0):
        counter.anchored, counter.drawn_on = True, False
        counter.consumed_ah = counter.error_ah = 0.0
        return events | FULL | _end_discharge(discharge, limits)
    if events & ENDED:  # the caller has yet to read it, so the next discharge waits a sample
        return events
    if current_a < -limits.rest_a:
        if not discharge.under_way:
            before_ah = counter.consumed_ah - out_ah
            from_full = counter.anchored and before_ah < 0.01 * max(limits.size_ah, 1e-3)
            slack_ah = counter.slack_ah + max(before_ah, 0.0)
            begin_discharge(discharge, curve, from_full, slack_ah, time_s, voltage_v, temperature_c)
        if follow_load(discharge, curve, limits, flowed_s, out_ah, voltage_v, current_a):
            events |= EMPTIED
        counter.drawn_on |= counter.consumed_ah > 0.1 * limits.rest_a
    elif discharge.under_way:
        if follow_pause(discharge, limits, step_s, flowed_s, out_ah, current_a):
            events |= EMPTIED
        if counter.charging_s >= _CHARGE_S:
            events |= _end_discharge(discharge, limits)
    return events


@kernel
def _moved_at_rest(
    counter: Record,
    discharge: Record,
    limits: Record,
    step_s: float,
    voltage_v: float,
    current_a: float,
) -> bool:
    """Whether the voltage shows charge flowing past the current sensor, or another cell."""
    moved = False
    if abs(current_a) <= limits.rest_a:
        if counter.anchored and not counter.drawn_on:
            moved = voltage_v < limits.full_rest_v - _SAG_V
        elif counter.rest_s > _SETTLED_S and not (discharge.under_way and discharge.emptied):
            moved = abs(voltage_v - counter.settled_v) > _SETTLED_DRIFT_V
    # Not on one sample's word: at the edge of a load, the voltage may be read after the current.
    counter.moved_s = counter.moved_s + min(step_s, 1.0) if moved else 0.0
    return bool(counter.moved_s > 2.5)


@kernel
def _end_discharge(discharge: Record, limits: Record) -> int:
    if not discharge.under_way:
        return 0
    discharge.under_way = False
    return ENDED | (EMPTIED if report_discharge(discharge, limits) else 0)


@kernel
def _is_full(counter: Record, limits: Record, step_s: float) -> bool:
    """At the end of a charge (voltage, taper and dwell together), or at rest near the top."""
    voltage_v, current_a = counter.voltage_v, counter.current_a
    if abs(current_a) > limits.rest_a:
        counter.rest_s, counter.was_loaded, counter.loaded_v = 0.0, True, voltage_v
    else:
        if counter.rest_s <= _SETTLED_S:
            counter.settled_v = voltage_v
        counter.rest_s += counter.step_s
    charging = current_a > limits.rest_a
    counter.charging_s = counter.charging_s + step_s if charging else 0.0
    if charging:
        counter.peak_charge_a = max(counter.peak_charge_a, current_a)
    taper_a = TAPER_C_RATE * (limits.size_ah or counter.peak_charge_a)
    at_top = voltage_v >= limits.full_v - _TOP_V
    tapered = at_top and -limits.rest_a <= current_a <= taper_a
    counter.taper_s = counter.taper_s + step_s if tapered else 0.0
    if charging and counter.taper_s >= _TAPER_DWELL_S:
        counter.slack_ah = _TAPER_TAIL_H * current_a
        return True
    if abs(current_a) > limits.rest_a or voltage_v < limits.full_rest_v:
        return False
    # After a small discharge the voltage climbs back this high, but then the count knows better.
    little_ah = 0.08 * (limits.size_ah or 1.0)
    if counter.anchored and counter.drawn_on and 0.0 < counter.consumed_ah < little_ah:
        return False
    if counter.was_loaded and counter.rest_s < _REST_DWELL_S:
        return False
    lack = (limits.full_v - voltage_v) / max(limits.full_v - limits.full_rest_v, 1e-3)
    counter.slack_ah = 0.04 * limits.size_ah * max(lack, 0.0) ** 2
    return True


@kernel
def _vote_on_steps(counter: Record, limits: Record, voltage_v: float, current_a: float) -> None:
    change_a, change_v = current_a - counter.current_a, voltage_v - counter.voltage_v
    if abs(change_a) > 10.0 * limits.rest_a and abs(change_v) > 0.015:
        vote = math.copysign(1.0, change_a * change_v)
        counter.ohm_sign += (vote - counter.ohm_sign) / (1.0 if counter.ohm_sign == 0.0 else 8.0)


@kernel
def _vote_on_trend(counter: Record, limits: Record, temperature_c: float, broken: bool) -> None:
    """Where no step has shown the sign, a steady current must still move the voltage its way."""
    if counter.ohm_sign != 0.0:
        return
    if broken or not abs(counter.current_a - counter.run_a) < 0.15 * abs(counter.run_a):
        counter.run_a, counter.run_ah, counter.run_v = counter.current_a, 0.0, counter.voltage_v
    counter.run_ah += abs(counter.out_ah)
    against_v = (counter.run_v - counter.voltage_v) * math.copysign(1.0, counter.run_a)
    warming = counter.run_a < 0.0 and temperature_c < 15.0  # which lifts a cold cell's voltage
    if counter.run_ah > 0.04 * limits.size_ah > 0.0 and abs(counter.run_a) > 10.0 * limits.rest_a:
        if against_v < -0.03 or (against_v > 0.05 and not warming):
            counter.ohm_sign = -math.copysign(0.1, against_v)
