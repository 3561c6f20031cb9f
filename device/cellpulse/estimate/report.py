"""From the estimators' state to a row of numbers, and from such rows to readings."""

import math
from collections.abc import Sequence
from itertools import repeat

import numpy as np

from cellpulse.circuit.pulses import PulseFit
from cellpulse.estimate.cell_model import open_circuit_v
from cellpulse.estimate.intervals import Z90
from cellpulse.estimate.life_history import life_left
from cellpulse.estimate.reading import Reading
from cellpulse.estimate.warnings import (
    MISMATCH,
    RATING_MISMATCH,
    REVERSED,
    ROUGH_VOLTAGE,
    warning_codes,
)
from cellpulse.jit import Record, kernel
from cellpulse.samples import Floats

# A row is Reading's fields up to `last_discharge_ah`, those of life, and then whole numbers.
_ESTIMATES, _LAST_DISCHARGE, _LIFE, _NEEDS, _CYCLES, _SOURCE, _WARNINGS = 4, 16, 17, 20, 21, 22, 23
ROW_WIDTH = 24
_USUAL_HEALTH = 0.8
_SOURCES = np.array([None, "estimated", "measured"], object)
_NEEDED = np.array([None, *range(1, 100)], object)


@kernel
def _by_voltage(cell: Record) -> tuple[float, float, float, float]:
    """The share of capacity used and its error, then the same in Ah."""
    level, model = cell.level, cell.model
    by_sensor = 0.0
    if cell.voltage_error_v > 0.0:
        depth = min(max(level.depth, 0.1), 0.8)
        fall_v = open_circuit_v(model, depth - 0.1) - open_circuit_v(model, depth + 0.1)
        by_sensor = 0.2 * cell.voltage_error_v / fall_v
    to_share, since_ah = model.span_ah / cell.capacity.reference_ah, level.window.out_ah
    return (
        (level.depth + level.shrink * since_ah / model.span_ah) * to_share,
        math.sqrt(level.depth_error**2 + by_sensor**2) * to_share,
        level.consumed_ah + since_ah,
        math.sqrt(level.consumed_error_ah**2 + (by_sensor * model.span_ah / level.shrink) ** 2),
    )


@kernel
def _charge(cell: Record, capacity_ah: float, spread: float) -> tuple[float, float, float]:
    """Charge out since full, and the share of capacity used with its error.

    `spread` is the capacity's relative standard error.
    """
    counter, known = cell.counter, not math.isnan(capacity_ah)
    used, used_error, consumed_ah, error_ah = _by_voltage(cell)
    own_ah = capacity_ah if known else cell.model.span_ah / cell.level.shrink
    if known and math.hypot(used_error, used * spread) * own_ah < error_ah:
        consumed_ah, error_ah = used * own_ah, math.hypot(used_error, used * spread) * own_ah
    # The count is far sharper, until it has drifted for long or the voltage plainly disagrees.
    count_error_ah = math.sqrt(counter.error_ah**2 + (counter.slack_ah / Z90) ** 2)
    disagrees = abs(counter.consumed_ah - consumed_ah) > 3.0 * error_ah + 0.1 * own_ah
    if counter.anchored and not (disagrees and (known or cell.limits.size_ah)):
        weight = 1.0 / (1.0 + (counter.error_ah / error_ah) ** 4)
        consumed_ah += weight * (counter.consumed_ah - consumed_ah)
        if known:
            used += weight * (counter.consumed_ah / own_ah - used)
            by_count = math.sqrt((count_error_ah / own_ah) ** 2 + (used * spread) ** 2)
            used_error += weight * (by_count - used_error)
        elif cell.model.generic and cell.limits.size_ah:
            # Another chemistry's curve may say that more is left than the rating makes likely.
            likely = consumed_ah / (_USUAL_HEALTH * cell.capacity.reference_ah)
            used_error = max(used_error, (min(likely, 1.0) - used) / Z90)
    elif not known and (cell.level.trust < 0.5 and cell.model.generic or not cell.limits.size_ah):
        consumed_ah = math.nan  # the cell's size is anyone's guess
    return 0.0 if consumed_ah < 0.0 else consumed_ah, used, used_error


@kernel
def fill_row(
    row: Floats, cell: Record, capacity: tuple[float, float, float, bool], warnings: int
) -> None:
    discharge, (value_ah, low_ah, high_ah, measured) = cell.discharge, capacity
    for column in range(_NEEDS):
        row[column] = cell.latest[column] if column < _ESTIMATES else math.nan
    if cell.load.sensorless:
        row[2] = math.nan
    row[_NEEDS], row[_CYCLES], row[_SOURCE], row[_WARNINGS] = 0, discharge.cycles, 0, warnings
    if warnings & REVERSED:
        return
    if discharge.cycles:
        row[_LAST_DISCHARGE] = discharge.last_discharge_ah
    if not cell.level.started or warnings & (MISMATCH | ROUGH_VOLTAGE):
        return
    consumed_ah, used, error = _charge(cell, value_ah, (high_ah - low_ah) / (2 * Z90 * value_ah))
    if cell.blind:
        consumed_ah = used = math.nan
    elif warnings & RATING_MISMATCH and cell.model.generic and math.isnan(value_ah):
        used = math.nan
    if value_ah > 0.0:
        row[_SOURCE] = 1 + (measured and not cell.load.sensorless)
    rated_ah = math.nan if warnings & RATING_MISMATCH else cell.rated_ah
    values = (
        consumed_ah,
        _share(1.0 - used) * value_ah,
        _share(1.0 - used),
        _share(1.0 - used - Z90 * error),
        _share(1.0 - used + Z90 * error),
        value_ah,
        low_ah,
        high_ah,
        cell.capacity.at_least_ah * (1.0 - Z90 * cell.current_share),
        value_ah / rated_ah,
        low_ah / rated_ah,
        high_ah / rated_ah,
    )
    for index, value in enumerate(values):
        row[_ESTIMATES + index] = value
    if rated_ah > 0.0:
        most_ah = value_ah if measured else high_ah
        row[_LIFE], row[_LIFE + 1], row[_LIFE + 2], row[_NEEDS] = life_left(
            cell.history, discharge.cycles, most_ah
        )


@kernel
def _share(value: float) -> float:
    """Within 0 to 1, and NaN if it was."""
    return 0.0 if value < 0.0 else 1.0 if value > 1.0 else value


def to_readings(
    rows: Floats, r10_ohm: Sequence[float | None], pulse: PulseFit | None
) -> list[Reading]:
    """`r10_ohm` is the value, and its interval's two ends."""
    numbers = rows[:, :_NEEDS].T.copy()
    numbers[_ESTIMATES:] = numbers[_ESTIMATES:].round(6)
    needs, cycles, sources, warnings = rows[:, _NEEDS:].T.astype(np.int64)
    columns = numbers.astype(object)
    columns[~np.isfinite(numbers)] = None
    return list(
        map(
            Reading,
            *columns[:_LIFE].tolist(),
            cycles.tolist(),
            _SOURCES[sources].tolist(),
            map(warning_codes, warnings.tolist()),
            *map(repeat, r10_ohm),
            repeat(pulse and pulse.circuit),
            repeat(pulse.undetermined if pulse else ()),
            *columns[_LIFE:].tolist(),
            _NEEDED[needs].tolist(),
        )
    )
