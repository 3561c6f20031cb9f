"""What a discharge says of capacity: as it runs, and as it reaches the cut-off."""

import math

from cellpulse.estimate.capacity import (
    TEMPERATURE_TOLERANCE_C,
    Z90,
    departure,
    take_estimate,
    take_measurement,
)
from cellpulse.estimate.cell_model import untested_c
from cellpulse.estimate.curve import is_steady, sample_curve
from cellpulse.estimate.features import (
    FIRST_PROGRESS,
    LAST_PROGRESS,
    PROGRESS_STEP,
    integrate_reference,
)
from cellpulse.estimate.forest_evidence import CapacityModel, forest_estimate, is_alike
from cellpulse.estimate.level_filter import DEPTH, SHRINK, set_state
from cellpulse.jit import Record, kernel

_DEEP = 0.8  # from here on, the voltage tells how much is left


@kernel
def follow_discharge(cell: Record) -> bool:
    """Keep the lower bound current. True when it is time for `look_at_discharge`."""
    capacity, discharge = cell.capacity, cell.discharge
    if (
        not discharge.under_way
        or discharge.emptied
        or cell.counter.current_a >= -cell.limits.rest_a
    ):
        return False
    if capacity.watched_s != discharge.start_s:
        capacity.watched_s, capacity.next_look_ah = (
            discharge.start_s,
            FIRST_PROGRESS * _whole_ah(cell),
        )
        capacity.forest_spoke, capacity.gentle = False, True
        level = cell.level
        left = 1.0 - level.state[DEPTH] + 2.0 * math.sqrt(abs(level.covariance[DEPTH, DEPTH]))
        capacity.possible_ah = (1.5 * min(max(left, 0.0), 1.0) + 0.15) * (
            cell.limits.size_ah or math.inf
        )
    capacity.impossible |= discharge.out_ah > capacity.possible_ah
    if not capacity.gentle:
        capacity.at_least_ah = discharge.out_ah
    return bool(cell.curve.total_ah >= capacity.next_look_ah)


@kernel
def look_at_discharge(cell: Record, forest: CapacityModel) -> None:
    capacity, discharge, curve, reference = (
        cell.capacity,
        cell.discharge,
        cell.curve,
        cell.reference,
    )
    whole_ah = _whole_ah(cell)
    progress = math.floor(curve.total_ah / whole_ah / PROGRESS_STEP + 1e-9) * PROGRESS_STEP
    capacity.next_look_ah = (progress + PROGRESS_STEP) * whole_ah
    # A slower or warmer discharge than the reference can give more than the capacity.
    slow = curve.total_amp_ah / curve.total_ah * capacity.current_tolerance > capacity.reference_a
    capacity.gentle = slow or departure(capacity, discharge, curve)[1] > 1.0
    capacity.at_least_ah = math.nan if capacity.gentle else discharge.out_ah
    in_reach = reference.capacity_ah > 0.0 and progress <= LAST_PROGRESS + 1e-9
    if (
        discharge.from_full
        and in_reach
        and is_alike(discharge, curve, reference, progress * whole_ah)
    ):
        value_ah, width = forest_estimate(forest, curve, reference, progress)
        if value_ah > 0.0:
            if capacity.forest_spoke:  # its latest word has seen the most
                capacity.estimated_ah = math.nan
            take_estimate(capacity, value_ah, width / Z90)
            capacity.forest_spoke = True
    _estimate_by_depth(cell)


@kernel
def _whole_ah(cell: Record) -> float:
    """What progress is a share of."""
    return float(
        cell.reference.capacity_ah or cell.limits.size_ah or max(cell.curve.total_ah, 0.01)
    )


@kernel
def on_empty(cell: Record) -> None:
    """A discharge from full measures capacity if it was like the reference, or else weighs in."""
    capacity, discharge, curve = cell.capacity, cell.discharge, cell.curve
    if not discharge.from_full:
        return
    faster, warmer = departure(capacity, discharge, curve)
    capacity.off_reference = max(abs(faster), abs(warmer)) > 1.0 or not is_steady(curve)
    if capacity.off_reference:
        _estimate_by_depth(cell)
        return
    take_measurement(capacity, discharge, faster, warmer)
    capacity.impossible = discharge.to_cutoff_ah > capacity.possible_ah
    shrink = capacity.reference_ah / discharge.to_cutoff_ah
    set_state(cell.level, SHRINK, shrink, 0.03 * shrink)
    if not cell.reference_is_own:
        _adopt_reference(cell)


@kernel
def _estimate_by_depth(cell: Record) -> None:
    """Charge out over the share used. The more is left, the less sure. Cold is not ageing."""
    capacity, discharge = cell.capacity, cell.discharge
    used = cell.level.state[DEPTH] * cell.model.span_ah / capacity.reference_ah
    cold = discharge.start_c < capacity.reference_c - TEMPERATURE_TOLERANCE_C
    known = not cold and untested_c(cell.model) < 4 * TEMPERATURE_TOLERANCE_C
    if discharge.from_full and used > _DEEP and known and not capacity.forest_spoke:
        take_estimate(capacity, discharge.out_ah / used, 0.05 + 0.4 * abs(1.0 - used))


@kernel
def _adopt_reference(cell: Record) -> None:
    """The cell's own first full discharge tells the forest more than another cell's."""
    reference, curve, capacity_ah = cell.reference, cell.curve, cell.discharge.to_cutoff_ah
    sample_curve(curve, capacity_ah, reference.integral_v[1:])
    integrate_reference(reference)
    reference.capacity_ah, reference.temperature_c = capacity_ah, cell.discharge.start_c
    reference.current_a = curve.total_amp_ah / curve.total_ah
    cell.reference_is_own = True
