"""One pulse, cleaned and measured from its rest: what the network and the fit both read."""

import math
from typing import NamedTuple

import numpy as np

from cellpulse.circuit.detect import R10_SHORTEST_S, Pulse
from cellpulse.jit import kernel
from cellpulse.samples import Floats

_SMALLEST_RESPONSE_V = 0.0005
_SKEW_SAMPLES = 3


class Window(NamedTuple):
    step_s: Floats  # since the sample before; above 0 from `start` on
    current_a: Floats  # less the rest's, and 0 before `start`
    overpotential_v: Floats
    start: int
    stop: int
    level_a: float
    end_ohm: float  # overpotential over current, as the load ends
    r10_ohm: float  # NaN if the load is too short


def prepare(pulse: Pulse) -> Window | None:
    """None if the voltage does not answer the current as a cell's would."""
    time_s, voltage_v, current_a, _, flags = pulse.samples.arrays
    first = int(flags[: pulse.start].nonzero()[0].max(initial=-1)) + 1
    window = Window(
        *_prepare(
            time_s[first:],
            voltage_v[first:],
            current_a[first:],
            pulse.start - first,
            pulse.stop - first,
        )
    )
    return window if window.end_ohm * abs(window.level_a) >= _SMALLEST_RESPONSE_V else None


@kernel
def _level_at(time_s: Floats, values: Floats, at_s: float) -> float:
    """The trace's value at a time: a line through a half second of samples, or the nearest two."""
    after = 1
    while after < time_s.size - 1 and time_s[after] < at_s:
        after += 1
    count = sum_t = sum_tt = sum_y = sum_ty = 0.0
    for k in range(time_s.size):
        t = time_s[k] - at_s
        if abs(t) <= 0.25 or k == after or k == after - 1:
            count, sum_t, sum_tt = count + 1, sum_t + t, sum_tt + t * t
            sum_y, sum_ty = sum_y + values[k], sum_ty + t * values[k]
    return (sum_y * sum_tt - sum_t * sum_ty) / (count * sum_tt - sum_t * sum_t)


@kernel
def _voltage_edge(voltage_v: Floats, current_edge: int, response_v: float) -> int:
    """The sample at which the voltage jumps: the current's, unless one near it clearly is."""
    if current_edge + _SKEW_SAMPLES >= voltage_v.size:
        return voltage_v.size  # too few samples follow to tell, or to matter
    edge = current_edge
    largest = max(0.25, 2.0 * (voltage_v[edge] - voltage_v[edge - 1]) / response_v)
    for k in range(max(current_edge - _SKEW_SAMPLES, 1), current_edge + _SKEW_SAMPLES + 1):
        jump = (voltage_v[k] - voltage_v[k - 1]) / response_v
        if jump > largest:
            edge, largest = k, jump
    return edge


@kernel
def _prepare(
    raw_s: Floats, raw_v: Floats, raw_a: Floats, raw_start: int, raw_stop: int
) -> tuple[Floats, Floats, Floats, int, int, float, float, float]:
    size = raw_s.size
    time_s, voltage_v, current_a = np.empty(size), np.empty(size), np.empty(size)
    # Voltage and current are seldom read at one instant, so on an edge one may lead the other.
    # Such a sample is left out, and so are all but the last of those that share a time stamp.
    response_v = raw_v[raw_stop - 1] - raw_v[0]
    on, off = (
        _voltage_edge(raw_v, raw_start, response_v),
        _voltage_edge(raw_v, raw_stop, -response_v),
    )
    count = start = stop = 0
    for k in range(size):
        repeated = k + 1 < size and raw_s[k + 1] == raw_s[k] and k != min(on, raw_start) - 1
        if not repeated and (k >= on) == (k >= raw_start) and (k >= off) == (k >= raw_stop):
            time_s[count], voltage_v[count], current_a[count] = raw_s[k], raw_v[k], raw_a[k]
            count += 1
            start += k < raw_start
            stop += k < raw_stop
    step_s = np.zeros(count)
    if start < 1 or stop - start < 2:
        return step_s, step_s, step_s, 0, 0, 0.0, 0.0, 0.0

    rest_v = rest_a = level_a = 0.0
    for k in range(start):
        rest_v += voltage_v[k] / start
        rest_a += current_a[k] / start
    for k in range(count):
        voltage_v[k] -= rest_v
        current_a[k] = current_a[k] - rest_a if k >= start else 0.0
        if k >= start:
            step_s[k] = time_s[k] - time_s[k - 1]
    for k in range(start, stop):
        level_a += current_a[k] / (stop - start)
    load_s = time_s[stop - 1] - time_s[start]
    # Rests are often logged more sparsely than loads: the load did not begin with the last of one.
    next_step_s = step_s[start + 1]
    if not 0.0 < step_s[start] <= 2.0 * max(next_step_s, load_s / (stop - start)):
        step_s[start] = next_step_s

    loaded_s, loaded_v = time_s[start:stop], voltage_v[start:stop]
    end_ohm = _level_at(loaded_s, loaded_v, time_s[stop - 1]) / level_a
    r10_ohm = math.nan
    if load_s + step_s[start] >= R10_SHORTEST_S:
        at_s = min(time_s[start] - step_s[start] + 10.0, time_s[stop - 1])
        r10_ohm = _level_at(loaded_s, loaded_v, at_s)
        r10_ohm /= _level_at(loaded_s, current_a[start:stop], at_s)
    return step_s, current_a[:count], voltage_v[:count], start, stop, level_a, end_ohm, r10_ohm
