"""From the estimators' state to a row of numbers, and from such rows to readings."""

import math
from collections.abc import Sequence
from functools import cache
from itertools import repeat

import numpy as np

from cellpulse.circuit.pulses import PulseFit
from cellpulse.estimate.capacity import Z90, best_capacity
from cellpulse.estimate.level_filter import DEPTH, SHRINK
from cellpulse.estimate.reading import WARNINGS, Reading
from cellpulse.jit import Record, kernel
from cellpulse.samples import Floats

# A row is Reading's fields up to `cycles`, then the capacity's source and the warnings as codes.
_ESTIMATES, _CYCLES, _SOURCE, _WARNINGS = 4, 17, 18, 19
ROW_WIDTH = 20
_SOURCES = np.array([None, "estimated", "measured"], object)
(SIMULATED, NO_PROFILE, NO_RATING, GAP, BAD_SAMPLE, OFF_REFERENCE, REVERSED, MISMATCH) = (
    1 << bit for bit in range(len(WARNINGS))
)


@kernel
def _charge(cell: Record, capacity_ah: float) -> tuple[float, float, float, float]:
    """Charge out since full and its error; then, by voltage, the share used and its error."""
    counter, level, model = cell.counter, cell.level, cell.model
    span_ah, reference_ah = model.span_ah, cell.capacity.reference_ah
    depth, shrink = level.state[DEPTH], level.state[SHRINK]
    # What the filter cannot see: the curve's shape changes with make, age and cold.
    shape_error = (0.08 if model.generic else 0.04) + 0.003 * max(15.0 - model.temperature_c, 0.0)
    depth_error = math.sqrt(
        abs(level.covariance[DEPTH, DEPTH]) + 0.01**2 + (shape_error * depth) ** 2
    )
    shrink_error = math.sqrt(max(level.covariance[SHRINK, SHRINK], 0.0)) / shrink
    own_span_ah = span_ah / shrink
    if not math.isnan(capacity_ah):
        own_span_ah, shrink_error = capacity_ah * span_ah / reference_ah, 0.02
    consumed_ah = depth * own_span_ah if shrink_error < 0.5 else math.nan
    error_ah = own_span_ah * math.hypot(depth_error, depth * shrink_error)
    # The count is far sharper, until it has drifted for long or the voltage plainly disagrees.
    count_error_ah = math.hypot(counter.error_ah, counter.slack_ah / Z90)
    drifted = count_error_ah > error_ah + 0.03 * own_span_ah
    disagrees = abs(counter.consumed_ah - consumed_ah) > 3.0 * error_ah + 0.1 * own_span_ah
    if counter.anchored and not (drifted or disagrees):
        consumed_ah, error_ah = counter.consumed_ah, count_error_ah
    to_share = span_ah / reference_ah
    return max(consumed_ah, 0.0), error_ah, depth * to_share, depth_error * to_share


@kernel
def fill_row(row: Floats, cell: Record, warnings: int) -> None:
    discharge, capacity, rated_ah = cell.discharge, cell.capacity, cell.rated_ah
    for column in range(_ESTIMATES):
        row[column] = cell.latest[column]
    for column in range(_ESTIMATES, _CYCLES):
        row[column] = math.nan
    row[_CYCLES], row[_SOURCE], row[_WARNINGS] = discharge.cycles, 0, warnings
    if warnings & REVERSED:
        return
    if discharge.cycles:
        row[_CYCLES - 1] = discharge.last_discharge_ah
    if not cell.level.started or warnings & MISMATCH:
        return
    value_ah, low_ah, high_ah, measured = best_capacity(capacity)
    consumed_ah, error_ah, used, used_error = _charge(cell, value_ah)
    least_used, most_used = used - Z90 * used_error, used + Z90 * used_error
    if not math.isnan(value_ah):
        row[_SOURCE] = 1 + measured
        used = consumed_ah / value_ah
        least_used = used - math.hypot(Z90 * error_ah / value_ah, used - consumed_ah / high_ah)
        most_used = used + math.hypot(Z90 * error_ah / value_ah, consumed_ah / low_ah - used)
    soc = min(max(1.0 - used, 0.0), 1.0)
    values = (
        consumed_ah,
        soc * value_ah,
        soc,
        min(max(1.0 - most_used, 0.0), 1.0),
        min(max(1.0 - least_used, 0.0), 1.0),
        value_ah,
        low_ah,
        high_ah,
        capacity.at_least_ah,
        value_ah / rated_ah,
        low_ah / rated_ah,
        high_ah / rated_ah,
    )
    for index, value in enumerate(values):
        row[_ESTIMATES + index] = value


def to_readings(
    rows: Floats, r10_ohm: Sequence[float | None], pulse: PulseFit | None
) -> list[Reading]:
    """`r10_ohm` is the value, and its interval's two ends."""
    numbers = rows[:, :_CYCLES].T.copy()
    numbers[_ESTIMATES:] = numbers[_ESTIMATES:].round(6)
    cycles, sources, warnings = rows[:, _CYCLES:].T.astype(np.int64)
    columns = numbers.astype(object)
    columns[~np.isfinite(numbers)] = None
    return list(
        map(
            Reading,
            *columns.tolist(),
            cycles.tolist(),
            _SOURCES[sources].tolist(),
            map(_warning_codes, warnings.tolist()),
            *map(repeat, r10_ohm),
            repeat(pulse and pulse.circuit),
            repeat(pulse.undetermined if pulse else ()),
        )
    )


@cache
def _warning_codes(bits: int) -> tuple[str, ...]:
    return tuple(code for bit, code in enumerate(WARNINGS) if bits >> bit & 1)
