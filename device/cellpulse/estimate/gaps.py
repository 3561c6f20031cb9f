"""What happened during a long step between samples.

Cyclers log sparsely while little changes, and not at all in some rests. So a long step is a gap,
whose charge is unknown, only if the voltage across it is unexplained.
"""

import math

from cellpulse.jit import Record, kernel

LONG_STEP_S = 120.0
GAP = -1.0
_NOISE_V = 0.012


@kernel
def load_continues(counter: Record, limits: Record, current_a: float) -> bool:
    before_a = counter.current_a
    return bool(before_a * current_a > 0.0 and min(abs(before_a), abs(current_a)) > limits.rest_a)


@kernel
def loaded_time_s(
    counter: Record,
    limits: Record,
    step_s: float,
    voltage_v: float,
    current_a: float,
    expected_change_v: float,
) -> float:
    """For how much of a long step the new current flowed, or GAP.

    `expected_change_v` is the model's, if the load went on or else the cell rested; or NaN.
    """
    change_v = voltage_v - counter.voltage_v
    modelled = not math.isnan(expected_change_v)
    expected_v = expected_change_v if modelled else 0.0
    slack_v = _NOISE_V + 0.6 * abs(expected_v)
    usual_pace = step_s <= 3.0 * counter.step_s and step_s <= 1800.0
    if load_continues(counter, limits, current_a):
        tapering = 0.0 < current_a < 0.95 * counter.current_a and abs(change_v) <= _NOISE_V
        if usual_pace or (tapering and step_s <= 3600.0):
            return step_s
        if modelled:
            possible = abs(current_a) * step_s / 3600 < 0.25 * limits.size_ah
            explained = possible and abs(change_v - expected_v) <= slack_v
        else:
            explained = step_s <= 900.0 and change_v * current_a > 0.0
        return step_s if explained else GAP

    loaded = abs(current_a) > limits.rest_a
    if loaded and usual_pace and step_s <= 600.0:
        return step_s
    # A resting cell goes on recovering from its last load, and sags a little over hours.
    recovery_v = 0.5 * (counter.voltage_v - counter.loaded_v)
    if abs(counter.current_a) > limits.rest_a:
        recovery_v = -math.copysign(0.1, counter.current_a)
    low_v = expected_v - slack_v + min(recovery_v, 0.0) - 0.005 * math.log1p(step_s / 600.0)
    high_v = expected_v + slack_v + max(recovery_v, 0.0)
    if loaded:
        reach_v = abs(expected_v) + 0.03 if modelled else 0.3
        low_v, high_v = low_v - reach_v * (current_a < 0.0), high_v + reach_v * (current_a > 0.0)
    return 0.0 if low_v <= change_v <= high_v else GAP
