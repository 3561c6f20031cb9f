"""The implicit Grünwald-Letnikov (GL) scheme, in constant time and memory for each step.

One element obeys  D^order v + leak * v = i.  A resistor beside a constant-phase element is that
with leak = 1 / (R Q), scaled by 1 / Q. A Warburg element has order 1/2 and no leak.

The GL sum is what replacing s by a backward difference makes of s^-order, and

    s^-order = sin(pi order) / pi * integral over r > 0 of r^-order / (s + r) dr.

So the trapezoid rule over log r turns the whole history into a few dozen decaying states, each
advanced by backward Euler. With even steps that is the GL sum to about 1e-7 of the response. The
rates r are in 1/s, so uneven steps and gaps need nothing more.
"""

import math

import numpy as np

from cellpulse.jit import Record, kernel, record_type, vector_kernel
from cellpulse.samples import Floats

WARBURG_ORDER = 0.5
_MOST_MODES = 64
_MODE_BATCH = 16  # what one pass of a vectorised loop handles
_MARGIN = 300.0  # how far the rates reach beyond the time scales to be resolved
_FLOOR_A = 1e-150  # a constant drive that keeps resting states from turning denormal, and slow

_ROW = (np.float64, (_MOST_MODES,))
ELEMENT = record_type(
    state=_ROW,  # each mode's value, already decayed over the coming step
    decay=_ROW,
    gain=_ROW,
    rate_per_s=_ROW,
    weight=_ROW,
    modes=np.uint64,
    leak=np.float64,
    history=np.float64,  # the sum of the states
    step_s=np.float64,  # the step that the states, decays and gains are prepared for
    total_gain=np.float64,
    feedback=np.float64,
    padding=(np.float64, (2,)),  # keeps the rows of an array of elements on vector boundaries
)


@kernel
def configure(
    element: Record, order: float, leak: float, step_s: float, span_s: float, bounded: bool
) -> None:
    """Put an element at rest, resolving steps down to `step_s` and a history of `span_s`.

    The end modes stand for the rule's two infinite tails, matching two moments of each. A bounded
    element instead has no mode slower than `span_s`, so its response saturates. That departs from
    the GL sum on purpose, so it also gets a coarser rule, good to 1e-4.
    """
    slowest = 1.0 / span_s if bounded else 1.0 / (_MARGIN * span_s)
    width = math.log(_MARGIN / (step_s * slowest))
    batches = math.ceil((width / (1.1 if bounded else 0.65) + 1) / _MODE_BATCH)
    modes = min(batches * _MODE_BATCH, _MOST_MODES)
    spacing = width / (modes - 1)
    excess = max(1.0 - order, 1e-14)  # at order 1 all weight is in the slow tail: an integrator
    rate, weight = slowest, spacing * math.sin(math.pi * excess) / math.pi * slowest**excess
    rate_ratio, weight_ratio = math.exp(spacing), math.exp(spacing * excess)
    for mode in range(modes):
        element.state[mode] = 0.0
        element.rate_per_s[mode] = rate
        element.weight[mode] = weight
        rate *= rate_ratio
        weight *= weight_ratio
    if not bounded:
        element.weight[0] /= -math.expm1(-spacing * excess)
        element.rate_per_s[0] *= math.expm1(-spacing * excess) / math.expm1(-spacing * (excess + 1))
    first, second = -math.expm1(-spacing * order), -math.expm1(-spacing * (order + 1))
    element.rate_per_s[modes - 1] *= second / first
    element.weight[modes - 1] *= second / first**2
    element.modes, element.leak, element.step_s = modes, leak, math.inf


@vector_kernel
def advance(element: Record, current_a: float, step_s: float) -> float:
    """The element's response after `current_a` has flowed for another `step_s`."""
    if abs(step_s - element.step_s) > 1e-7 * step_s:
        old_step_s = min(element.step_s, 1e100)
        history, total_gain = 0.0, 0.0
        for mode in range(element.modes):
            decay = 1.0 / (1.0 + element.rate_per_s[mode] * step_s)
            gain = decay * element.weight[mode] * step_s
            element.state[mode] *= decay * (1.0 + element.rate_per_s[mode] * old_step_s)
            element.decay[mode], element.gain[mode] = decay, decay * gain
            history += element.state[mode]
            total_gain += gain
        element.step_s, element.history, element.total_gain = step_s, history, total_gain
        element.feedback = 1.0 / (1.0 + element.leak * total_gain)
    drive = (current_a - element.leak * element.history) * element.feedback + _FLOOR_A
    response: float = element.history + element.total_gain * drive
    history = 0.0
    for mode in range(element.modes):
        state = element.decay[mode] * element.state[mode] + element.gain[mode] * drive
        element.state[mode] = state
        history += state
    element.history = history
    return 0.0 if abs(response) < 1e-100 else response


@kernel
def respond(elements: Record, current_a: Floats, step_s: Floats, responses: Floats) -> None:
    """Drive each of an array of elements with one current, filling a row of `responses` each.

    The elements advance side by side, so that the processor overlaps their feedback loops.
    """
    for sample in range(current_a.size):
        for row in range(elements.size):
            responses[row, sample] = advance(elements[row], current_a[sample], step_s[sample])
