"""The compiled loop that takes every sample through the counter, the model and the estimators."""

import math

import numpy as np
from numpy.typing import NDArray

from cellpulse.estimate.capacity import (
    CAPACITY,
    age_capacity,
    forget_capacity,
)
from cellpulse.estimate.cell_model import MODEL, advance_model, open_circuit_v
from cellpulse.estimate.counter import BROKEN, COUNTER, EMPTIED, FULL, NEW_CELL, SKIPPED, count
from cellpulse.estimate.curve import CURVE
from cellpulse.estimate.discharge import DISCHARGE, report_discharge
from cellpulse.estimate.evidence import follow_discharge, look_at_discharge, on_empty
from cellpulse.estimate.features import REFERENCE
from cellpulse.estimate.forest_evidence import CapacityModel
from cellpulse.estimate.gaps import LONG_STEP_S, load_continues
from cellpulse.estimate.level_filter import (
    DEPTH,
    DIFFUSION,
    LEVEL,
    RESISTANCE,
    SHRINK,
    correct_level,
    find_level,
    meet_cell,
    move_level,
    set_state,
)
from cellpulse.estimate.limits import LIMITS
from cellpulse.estimate.report import BAD_SAMPLE, GAP, MISMATCH, OFF_REFERENCE, REVERSED, fill_row
from cellpulse.jit import Record, kernel, record_type
from cellpulse.samples import HIGHEST_CELL_V, Floats

_WARNING_S = 60.0  # how long a passing fault stays in the readings
_MISMATCH_SAMPLES = 10  # in a row above the profile's voltage

CELL = record_type(
    limits=LIMITS,
    counter=COUNTER,
    discharge=DISCHARGE,
    curve=CURVE,
    model=MODEL,
    level=LEVEL,
    capacity=CAPACITY,
    reference=REFERENCE,
    type_reference=REFERENCE,  # the profile's
    reference_is_own=np.bool_,
    rated_ah=np.float64,
    every_s=np.float64,
    due_s=np.float64,
    latest=(np.float64, (4,)),  # the latest sample, good or not
    unread=np.bool_,  # something has happened since the latest reading
    warnings=np.int64,
    bad_sample_s=np.float64,
    too_high_samples=np.int64,
    changes=np.int64,
)
"""All that is known of one cell. It holds no pointer, so its bytes are the monitor's state."""


@kernel
def run(
    cell: Record,
    forest: CapacityModel,
    arrays: tuple[Floats, Floats, Floats, Floats, NDArray[np.uint8]],
    last: bool,
    rows: Floats,
) -> tuple[int, int, int]:
    """Take samples, filling a row whenever a reading is due, and once more after the `last`.

    Stops early when `rows` is full, and after a change of cell. Returns the samples and rows used,
    and how often the cell has been changed.
    """
    time_s, voltage_v, current_a, temperature_c, flags = arrays
    filled = 0
    for k in range(time_s.size):
        if filled == rows.shape[0]:
            return k, filled, cell.changes
        sample = time_s[k], voltage_v[k], current_a[k], temperature_c[k], flags[k]
        for column, value in enumerate((time_s[k], voltage_v[k], current_a[k], temperature_c[k])):
            cell.latest[column] = value
        if _take(cell, sample) & NEW_CELL:  # its reading waits for the caller to forget too
            cell.unread = True
            return k + 1, filled, cell.changes
        if cell.model.tables and follow_discharge(cell):
            look_at_discharge(cell, forest)
        if math.isnan(cell.due_s):
            cell.due_s = time_s[k]
        late_s = time_s[k] - cell.due_s + 1e-4 * min(cell.every_s, 1.0)
        cell.unread = late_s < 0.0
        if not cell.unread:
            cell.due_s += cell.every_s * (np.floor(late_s / cell.every_s) + 1.0)
            _read(cell, rows[filled])
            filled += 1
    if last:
        before = cell.discharge.unreported
        if report_discharge(cell.discharge, cell.limits):
            on_empty(cell)
        if cell.unread or before != cell.discharge.unreported:
            _read(cell, rows[filled])
            filled, cell.unread = filled + 1, False
    return time_s.size, filled, cell.changes


@kernel
def _take(cell: Record, sample: tuple[float, float, float, float, np.uint8]) -> int:
    """Returns the counter's events."""
    time_s, voltage_v, current_a, temperature_c, _ = sample
    counter, model, level = cell.counter, cell.model, cell.level
    expected_v = math.nan
    if level.started and time_s - counter.time_s > LONG_STEP_S:
        expected_v = _expected_change_v(cell, time_s - counter.time_s, current_a)
    events = count(counter, cell.discharge, cell.curve, cell.limits, sample, expected_v)
    if events & SKIPPED:
        cell.warnings |= BAD_SAMPLE
        cell.bad_sample_s = time_s
        cell.too_high_samples += cell.limits.highest_v < voltage_v <= HIGHEST_CELL_V
        return events
    # A charger that stops where the profile says clears an earlier overcharge.
    if cell.too_high_samples < _MISMATCH_SAMPLES or (events & FULL and counter.charging_s > 0.0):
        cell.too_high_samples = 0
    if events & BROKEN and model.tables:
        cell.warnings |= GAP
    if events & FULL:
        cell.warnings &= ~GAP
    if events & NEW_CELL:
        _on_new_cell(cell)
    elif events & EMPTIED:
        on_empty(cell)
    if not model.tables:
        return events

    gap, step_s, out_ah = events & BROKEN != 0, counter.step_s, counter.out_ah
    if step_s > LONG_STEP_S and out_ah == 0.0:  # the cell rested, whatever its current now
        advance_model(model, level.state[DEPTH], step_s, 0.0, temperature_c)
        step_s = 1.0
    advance_model(model, level.state[DEPTH], step_s, current_a, temperature_c)
    if gap or not level.started:
        find_level(level, model, voltage_v, current_a)
        step_s = 1.0
    else:
        move_level(level, model, counter.step_s, out_ah)
    if events & FULL or (counter.anchored and counter.error_ah == 0.0):
        set_state(level, DEPTH, 0.0, 0.003 + 0.5 * counter.slack_ah / model.span_ah)
    else:
        correct_level(level, model, step_s, voltage_v)

    share = max(out_ah, 0.0) * level.state[SHRINK] / model.span_ah
    age_capacity(cell.capacity, share, counter.step_s, gap)
    return events


@kernel
def _expected_change_v(cell: Record, step_s: float, current_a: float) -> float:
    """Across a long step: if the load went on, or else if the cell rested until now."""
    model, state = cell.model, cell.level.state
    if load_continues(cell.counter, cell.limits, current_a):
        moved = state[SHRINK] * current_a * step_s / 3600 / model.span_ah
        return open_circuit_v(model, state[DEPTH] - moved) - open_circuit_v(model, state[DEPTH])
    fast_v = state[RESISTANCE] * (model.fast_ohm * current_a - model.fast_v)
    return float(fast_v - state[DIFFUSION] * model.slow_v)


@kernel
def _on_new_cell(cell: Record) -> None:
    """The holder was empty for a while, so nothing learned can be assumed of this cell."""
    forget_capacity(cell.capacity)
    meet_cell(cell.level, cell.model, cell.limits.size_ah > 0.0)
    cell.discharge.cycles = cell.too_high_samples = 0
    cell.counter.ohm_sign = 0.0
    cell.changes += 1
    for element in range(3):
        cell.model.own_factor[element] = 1.0
    cell.reference, cell.reference_is_own = cell.type_reference, False


@kernel
def _read(cell: Record, row: Floats) -> None:
    warnings = cell.warnings | (OFF_REFERENCE if cell.capacity.off_reference else 0)
    if cell.counter.ohm_sign < 0.0:
        warnings |= REVERSED
    if cell.capacity.impossible or cell.too_high_samples >= _MISMATCH_SAMPLES:
        warnings |= MISMATCH
    fill_row(row, cell, warnings)
    if cell.latest[0] - cell.bad_sample_s >= _WARNING_S:
        cell.warnings &= ~BAD_SAMPLE
