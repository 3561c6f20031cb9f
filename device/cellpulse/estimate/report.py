"""From the estimators' state to a row of numbers, and from such rows to readings."""

import math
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
_LEAST_LEVEL_ERROR = 0.01


@kernel
def _charge(
    counter: Record, level: Record, span_ah: float, reference_ah: float, capacity_ah: float
) -> tuple[float, float, float, float]:
    """Charge out since full and its error, then the same as shares of the capacity by voltage."""
    depth, shrink = level.state[DEPTH], level.state[SHRINK]
    depth_error = math.sqrt(max(level.covariance[DEPTH, DEPTH], 0.0) + _LEAST_LEVEL_ERROR**2)
    shrink_error = math.sqrt(max(level.covariance[SHRINK, SHRINK], 0.0)) / shrink
    own_span_ah = span_ah / shrink
    if not math.isnan(capacity_ah):
        own_span_ah, shrink_error = capacity_ah * span_ah / reference_ah, 0.02
    consumed_ah = depth * own_span_ah if shrink_error < 0.4 else math.nan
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
def fill_row(
    row: Floats,
    counter: Record,
    discharge: Record,
    level: Record,
    capacity: Record,
    span_ah: float,
    rated_ah: float,
    warnings: int,
) -> None:
    """All of a row but the sample itself."""
    for column in range(_ESTIMATES, _CYCLES):
        row[column] = math.nan
    row[_CYCLES], row[_SOURCE], row[_WARNINGS] = discharge.cycles, 0, warnings
    if warnings & REVERSED:
        return
    if discharge.cycles:
        row[_CYCLES - 1] = discharge.last_discharge_ah
    if not level.started or warnings & MISMATCH:
        return
    value_ah, low_ah, high_ah, measured = best_capacity(capacity)
    consumed_ah, error_ah, used, used_error = _charge(
        counter, level, span_ah, capacity.reference_ah, value_ah
    )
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


def to_readings(rows: Floats, r10_ohm: float | None, pulse: PulseFit | None) -> list[Reading]:
    numbers = rows[:, :_CYCLES].T.copy()
    numbers[_ESTIMATES:] = numbers[_ESTIMATES:].round(6)
    cycles, sources, warnings = rows[:, _CYCLES:].T.astype(np.int64)
    columns = [
        column.tolist() if not missing.any() else np.where(missing, None, column).tolist()  # type: ignore[call-overload]
        for column, missing in zip(numbers, ~np.isfinite(numbers), strict=True)
    ]
    return list(
        map(
            Reading,
            *columns,
            cycles.tolist(),
            _SOURCES[sources].tolist(),
            map(_warning_codes, warnings.tolist()),
            repeat(r10_ohm),
            repeat(pulse and pulse.circuit),
            repeat(pulse.undetermined if pulse else ()),
        )
    )


@cache
def _warning_codes(bits: int) -> tuple[str, ...]:
    return tuple(code for bit, code in enumerate(WARNINGS) if bits >> bit & 1)
