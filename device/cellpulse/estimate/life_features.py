"""What the life forest reads of a capacity history. Training imports this code.

The history is cleaned of spikes and averaged over equal parts of its span. Capacities are shares
of the first and cycles count from the first, so a cell's size and unknown past do not matter.
"""

import math

import numpy as np
from numpy.typing import NDArray

from cellpulse.estimate.intervals import median
from cellpulse.jit import kernel
from cellpulse.samples import Floats

_PARTS = 64
_WINDOWS = (64, 32, 16, 8, 4)  # the latest parts, through which lines are fitted
_MARKS = (2, 4, 8, 16, 24, 32, 48)  # parts at which the level is read
_EARLY_CYCLES = (2.0, 5.0, 10.0, 20.0, 40.0)
LIFE_FEATURES = {
    "log_span": "log cycles",
    "log_headroom": "log share",  # from the level now down to the end of life
    "end": "share",
    "fade": "share",
    "fade_from_peak": "share",
    "log_roughness": "log share",
    "log_scatter": "log share",
    "log_fade_per_cycle": "log share",
    "log_fade_per_root_cycle": "log share",
    "log_headroom_over_fade": "1",
    "log_bent_reach": "log spans",  # to the end of life, if the fall goes on speeding up
    "log_bent_cycles": "log cycles",
    "log_speedup_early": "1",
    "log_speedup_late": "1",
    **{
        f"{name}_{window}": unit
        for window in _WINDOWS
        for name, unit in (
            ("fall", "share per span"),
            ("log_fall_per_cycle", "log share"),
            ("log_reach", "log spans"),
            ("log_cycles", "log cycles"),
            ("log_speedup", "1"),
        )
    },
    **{
        f"{name}_{mark}": unit
        for mark in _MARKS
        for name, unit in (("fade_at", "share"), ("part_of_fade_at", "1"))
    },
    **{f"fall_to_cycle_{cycles:.0f}": "share" for cycles in _EARLY_CYCLES},
}
_NEIGHBOURS = 9
_SLOWEST_FALL = 0.004  # for each span; a history that is level or rising counts as this


@kernel
def without_spikes(capacity_ah: Floats) -> Floats:
    """A Hampel filter: a value far from the median of its neighbours becomes that median."""
    size = capacity_ah.size
    clean_ah, near = np.empty(size), np.empty(min(_NEIGHBOURS, size))
    for k in range(size):
        first = min(max(k - _NEIGHBOURS // 2, 0), size - near.size)
        for other in range(near.size):
            near[other] = capacity_ah[first + other]
        middle_ah = median(near)
        for other in range(near.size):
            near[other] = abs(near[other] - middle_ah)
        stray = abs(capacity_ah[k] - middle_ah) > 4.0 * median(near) + 0.002 * middle_ah
        clean_ah[k] = middle_ah if stray else capacity_ah[k]
    return clean_ah


@kernel
def part_means(cycle: Floats, capacity_ah: Floats, parts: int) -> Floats:
    """Means over equal parts of the span, of the straight lines that join the points."""
    means_ah, step = np.zeros(parts), (cycle[-1] - cycle[0]) / parts
    for k in range(1, cycle.size):
        start, stop = (cycle[k - 1] - cycle[0]) / step, (cycle[k] - cycle[0]) / step
        for part in range(int(start), min(int(stop) + 1, parts)):
            left, right = max(start, part), min(stop, part + 1.0)
            if right > left:
                along = (0.5 * (left + right) - start) / (stop - start)
                middle_ah = capacity_ah[k - 1] + along * (capacity_ah[k] - capacity_ah[k - 1])
                means_ah[part] += (right - left) * middle_ah
    return means_ah


@kernel
def _line(levels: Floats, start: int, stop: int) -> tuple[float, float]:
    """The least-squares line through some parts: its value at their end, and its fall per span."""
    count, mean, moment = stop - start, 0.0, 0.0
    for part in range(count):
        mean += levels[start + part] / count
        moment += levels[start + part] * (part - 0.5 * (count - 1))
    slope = 12.0 * moment / (count * (count * count - 1.0))
    return mean + 0.5 * count * slope, -slope * _PARTS


@kernel
def _log_fall(levels: Floats, start: int, stop: int) -> float:
    fall = _line(levels, start, stop)[1]
    return math.log(0.5 * (fall + math.sqrt(fall * fall + 4.0 * _SLOWEST_FALL**2)) + 1e-3)


@kernel
def fill_life_features(
    cycle: Floats, capacity_ah: Floats, end_ah: float, features: NDArray[np.float32]
) -> tuple[float, float]:
    """Describe a history of rising cycles. Returns a first guess and the way gone, 0 to 1.

    cycles left = the guess * exp(the forest's answer). Past the end of life the guess is 0.
    """
    clean_ah, span = without_spikes(capacity_ah), cycle[-1] - cycle[0]
    levels = part_means(cycle, clean_ah, _PARTS)
    first_ah, peak, roughness, scatter = levels[0], 1.0, 0.0, 0.0
    for part in range(_PARTS):
        levels[part] /= first_ah
        peak = max(peak, levels[part])
        if part > 1:
            roughness += abs(levels[part] - 2.0 * levels[part - 1] + levels[part - 2]) / _PARTS
    for k in range(2, cycle.size):
        scatter += abs(clean_ah[k] - 2.0 * clean_ah[k - 1] + clean_ah[k - 2]) / cycle.size
    now, end = _line(levels, _PARTS - _WINDOWS[-1], _PARTS)[0], end_ah / first_ah
    if now <= end:
        return 0.0, 1.0
    log_headroom = math.log(now - end + 1e-4)

    log_span, log_fade = math.log(span), math.log(max(peak - now, 0.0) + 2e-3)
    latest = _log_fall(levels, 48, _PARTS)
    growth = max(4.0 * (latest - _log_fall(levels, 32, 48)), 1e-3)  # of the fall, for each span
    log_bent = math.log(math.log1p(growth * math.exp(log_headroom - latest)) / growth)
    overall = (
        log_span,
        log_headroom,
        end,
        1.0 - now,
        peak - now,
        math.log(roughness + 1e-4),
        math.log(scatter / first_ah + 1e-4),
        log_fade - log_span,
        log_fade - 0.5 * log_span,
        log_headroom - log_fade,
        log_bent,
        log_bent + log_span,
        _log_fall(levels, 16, 32) - _log_fall(levels, 0, 16),
        latest - _log_fall(levels, 16, 32),
    )
    at = 0
    for value in overall:
        features[at], at = value, at + 1
    for window in _WINDOWS:
        start = _PARTS - window
        log_fall = _log_fall(levels, start, _PARTS)
        before = _log_fall(levels, max(start - window, 0), max(start, _PARTS // 8))
        fall, reach = _line(levels, start, _PARTS)[1], log_headroom - log_fall
        for value in (fall, log_fall - log_span, reach, reach + log_span, log_fall - before):
            features[at], at = value, at + 1
    for mark in _MARKS:
        features[at] = 1.0 - levels[mark]
        features[at + 1] = (peak - levels[mark]) / (peak - min(now, levels[mark]) + 2e-3)
        at += 2
    k, before_ah = 0, clean_ah[0]
    for cycles in _EARLY_CYCLES:
        while k + 1 < cycle.size and cycle[k + 1] <= cycle[0] + cycles:
            k += 1
        features[at], before_ah, at = (before_ah - clean_ah[k]) / first_ah, clean_ah[k], at + 1
    log_straight = log_headroom - 0.5 * (latest + _log_fall(levels, 32, _PARTS))
    return span * math.exp(0.35 * (log_bent + log_straight)), (peak - now) / (peak - end)
