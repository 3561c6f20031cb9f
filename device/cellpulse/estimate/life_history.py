"""The live cell's capacity by cycle, in fixed memory, and the forecast made from it."""

import math

import numpy as np

from cellpulse.estimate.life import ENOUGH_CAPACITIES, forecast
from cellpulse.estimate.life_features import part_means, without_spikes
from cellpulse.inference.ranged_forest import RangedForest
from cellpulse.jit import Record, kernel, record_type

_POINTS = 512

HISTORY = record_type(
    cycle=(np.float64, (_POINTS,)),
    capacity_ah=(np.float64, (_POINTS,)),
    points=np.int64,
    end_ah=np.float64,  # NaN if the rating is unknown
    left=(np.float64, (3,)),  # value, low and high, in cycles after the latest point
)


@kernel
def clear_history(history: Record) -> None:
    history.points = 0
    history.left[0] = history.left[1] = history.left[2] = math.nan


@kernel
def note_capacity(history: Record, forest: RangedForest, cycle: int, capacity_ah: float) -> None:
    if history.points and history.cycle[history.points - 1] >= cycle:
        history.points -= 1
    if history.points == _POINTS:
        _thin(history)
    points = history.points = history.points + 1
    history.cycle[points - 1], history.capacity_ah[points - 1] = cycle, capacity_ah
    if history.end_ah > 0.0:
        cycles, capacities_ah = history.cycle[:points], history.capacity_ah[:points]
        found = forecast(forest, cycles, capacities_ah, history.end_ah)
        history.left[0], history.left[1], history.left[2] = found


@kernel
def _thin(history: Record) -> None:
    """Halve the history into evenly spaced means, keeping its first point."""
    parts, clean_ah = _POINTS // 2, without_spikes(history.capacity_ah[:_POINTS])
    means_ah = part_means(history.cycle[:_POINTS], clean_ah, parts)
    step = (history.cycle[_POINTS - 1] - history.cycle[0]) / parts
    history.capacity_ah[0], history.points = clean_ah[0], parts + 1
    for part in range(parts):
        history.cycle[part + 1] = history.cycle[0] + (part + 0.5) * step
        history.capacity_ah[part + 1] = means_ah[part]


@kernel
def life_left(history: Record, cycle: int, high_ah: float) -> tuple[float, float, float, float]:
    """Value, low and high in cycles; or else how many more cycles must give a capacity."""
    if math.isnan(history.left[0]):
        if high_ah < history.end_ah:
            return 0.0, 0.0, 0.0, 0.0
        return math.nan, math.nan, math.nan, float(max(ENOUGH_CAPACITIES - history.points, 0))
    since, left = cycle - history.cycle[history.points - 1], history.left
    if since > left[2] > 0.0:  # it has outlived the forecast, and no capacity says how it is
        return math.nan, math.nan, math.nan, 1.0
    least = 1.0 if left[0] > 0.0 else 0.0  # only a capacity past the limit makes it 0
    return (
        max(np.rint(left[0] - since), least),
        max(np.floor(left[1] - since), 0.0),
        max(np.ceil(left[2] - since), least),
        0.0,
    )
