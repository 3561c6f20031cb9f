"""What time unwatched does to the count, and whether the cell is still the same one."""

import math

from cellpulse.estimate.capacity import age_capacity, best_capacity
from cellpulse.estimate.cell_model import depth_at
from cellpulse.estimate.gaps import LONG_STEP_S
from cellpulse.estimate.life_history import clear_history
from cellpulse.estimate.warnings import GAP
from cellpulse.jit import Record
from cellpulse.store.memory import Head

_SAME_V = 0.015
_MOVED_V, _MOVED_OHM = 0.05, 0.3  # more than relaxation and a change of load would explain
_HARMLESS_SHARE, _MEASURABLE_SHARE = 0.001, 0.01  # of capacity, flowing unseen
_SWAP_ERROR = 0.2  # of a capacity that may be another cell's
_ANOTHER_CELL = 0.1  # a capacity this far from the one before


def bridge(cell: Record, voltage_v: float, current_a: float, away_s: float) -> bool:
    """Keep the count, with a wider error, if little can have flowed. `away_s` may be NaN."""
    counter, size_ah = cell.counter, cell.limits.size_ah or 1.0
    current_a -= cell.offset.applied_a
    if not counter.started or math.isnan(current_a) or has_moved(cell, voltage_v, current_a):
        return False
    same_load = abs(current_a - counter.current_a) <= cell.limits.rest_a + 0.05 * abs(current_a)
    if away_s <= LONG_STEP_S:
        doubt_ah = max(abs(current_a), abs(counter.current_a)) * away_s / 3600
    elif same_load and abs(voltage_v - counter.voltage_v) <= _SAME_V and cell.model.tables:
        ends = [depth_at(cell.model, voltage_v + way * _SAME_V) for way in (-1, 1)]
        doubt_ah = 0.5 * (ends[0] - ends[1]) * cell.model.span_ah
    else:
        return False
    counter.error_ah += doubt_ah
    cell.discharge.start_slack_ah += doubt_ah
    cell.discharge.from_full &= doubt_ah < _MEASURABLE_SHARE * size_ah
    if doubt_ah > _HARMLESS_SHARE * size_ah:
        cell.warnings |= GAP
        cell.mark.known = cell.offset.closing = False
    if not away_s <= LONG_STEP_S:
        age_capacity(cell.capacity, 0.0, 0.0, True)
    return True


def has_moved(cell: Record, voltage_v: float, current_a: float) -> bool:
    """Whether the cell was charged or used elsewhere, or changed. Voltage cannot tell which."""
    before_v, before_a = cell.latest[1:3]
    loads_a = abs(before_a) + abs(current_a)
    by_load_v = 0.0 if math.isnan(loads_a) else _MOVED_OHM * loads_a / (cell.limits.size_ah or 1.0)
    recovering = cell.discharge.under_way and cell.discharge.emptied and before_v < voltage_v < 3.6
    return bool(abs(voltage_v - before_v) > _MOVED_V + by_load_v and not recovering)


def doubt_identity(cell: Record, head: Head) -> None:
    capacity = cell.capacity
    if math.isnan(head.doubted_ah) and (known_ah := best_capacity(capacity, 0.0)[0]) > 0:
        head.doubted_ah, head.doubted_cycle = known_ah, int(cell.discharge.cycles)
        head.doubted_cycle += int(cell.discharge.under_way and not cell.discharge.counted)
        capacity.measured_variance += _SWAP_ERROR**2
        capacity.estimated_variance += _SWAP_ERROR**2
        capacity.source_drift += _SWAP_ERROR**2
        capacity.at_least_ah, capacity.fresh = math.nan, False
        cell.discharge.from_full = False


def settle_identity(cell: Record, head: Head) -> bool:
    """Once a later cycle has given a capacity. Returns whether it showed another cell."""
    history = cell.history
    if not history.points or history.cycle[history.points - 1] <= head.doubted_cycle:
        return False
    before_ah, head.doubted_ah = head.doubted_ah, math.nan
    if abs(history.capacity_ah[history.points - 1] / before_ah - 1) < _ANOTHER_CELL:
        return False
    clear_history(history)
    cell.reference, cell.charge_reference = cell.type_reference, cell.type_charge_reference
    cell.reference_is_own = cell.charge_reference_is_own = False
    cell.discharge.cycles -= head.doubted_cycle
    cell.changes += 1
    return True
