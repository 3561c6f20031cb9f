"""What a trace shows of its own sensor: noise, steps and drift."""

import math
from typing import NamedTuple

from cellpulse.jit import kernel
from cellpulse.samples import Floats


class Line(NamedTuple):
    """A least-squares line, as seen from time 0."""

    level: float
    slope: float
    level_variance: float  # for samples of unit variance
    slope_variance: float


@kernel
def fit_line(time_s: Floats, values: Floats, at_s: float) -> Line:
    """Samples at one time give their mean."""
    mean_s = mean = spread = moment = 0.0
    for k in range(values.size):
        mean_s += (time_s[k] - at_s) / values.size
        mean += values[k] / values.size
    for k in range(values.size):
        spread += (time_s[k] - at_s - mean_s) ** 2
        moment += (time_s[k] - at_s - mean_s) * (values[k] - mean)
    if spread < 1e-12:
        return Line(mean, 0.0, 1.0 / values.size, math.inf)
    slope = moment / spread
    return Line(mean - slope * mean_s, slope, 1.0 / values.size + mean_s**2 / spread, 1.0 / spread)


@kernel
def jitter(time_s: Floats, values: Floats, start: int, stop: int) -> float:
    """The standard deviation of white noise, from each sample's distance to its neighbours' chord.

    It reads the later half of the rest, the load and the relaxation, where the signal bends least.
    """
    total, count = 0.0, 0
    for first, end in ((0, start), (start, stop), (stop, values.size)):
        for k in range((first + end) // 2 + 1, end - 1):
            share = (time_s[k] - time_s[k - 1]) / max(time_s[k + 1] - time_s[k - 1], 1e-12)
            chord = (1.0 - share) * values[k - 1] + share * values[k + 1]
            total += (values[k] - chord) ** 2 / (1.0 + share**2 + (1.0 - share) ** 2)
            count += 1
    return math.sqrt(total / max(count, 1))


@kernel
def resolution(values: Floats) -> float:
    """The sensor's step. It shows only where readings repeat; otherwise it is 0."""
    smallest, repeats = math.inf, False
    for k in range(1, values.size):
        change = abs(values[k] - values[k - 1])
        repeats |= change == 0.0
        smallest = min(smallest, change) if change > 0.0 else smallest
    return smallest if repeats and smallest < math.inf else 0.0


@kernel
def rounding_error(step: float, noise: float) -> float:
    """What averaging leaves of a sensor's rounding: all of it, until noise spans half a step."""
    return step / math.sqrt(12.0) * max(1.0 - (2.0 * noise / step) ** 2, 0.0) if step else 0.0


@kernel
def scatter(time_s: Floats, values: Floats, line: Line) -> tuple[float, float]:
    """The standard deviation about a line, and what counts in its place for a mean of many samples.

    The second is larger if neighbours are alike, as behind a filter. Few samples give zeros.
    """
    if values.size < 20:
        return 0.0, 0.0
    squares = products = before = 0.0
    for k in range(values.size):
        away = values[k] - line.level - line.slope * time_s[k]
        squares, products, before = squares + away**2, products + away * before, away
    likeness = min(max(products / (squares + 1e-300), 0.0), 0.98)
    variance = squares / (values.size - 2)
    return math.sqrt(variance), math.sqrt(variance * (1.0 + likeness) / (1.0 - likeness))
