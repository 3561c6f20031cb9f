"""A steady charge's count as its voltage passes fixed levels, and what the forest reads of that.

The levels hang below the charger's limit, so a charge need not start empty or end full.
Training imports this code.
"""

import math

import numpy as np
from numpy.typing import NDArray

from cellpulse.estimate.profile import CHARGE_LEVELS, Reference
from cellpulse.jit import Record, kernel, new_record, record_type

_LEVEL_STEP_V, _TOP_LEVEL_V = 0.025, 0.015
_SETTLING_SHARE = 0.08  # of capacity, before the voltage shows the curve and not the switching on
_CURRENT_TOLERANCE = 0.1
_SMOOTHING_S = 15.0
FEWEST_STEPS = 4
CHARGE_FEATURES = {
    "lowest_level": "V",  # below the charger's limit
    "highest_level": "V",
    "log_ratio": "1",  # of the charge between them, to the reference's
    **{f"log_ratio_{quarter}": "1" for quarter in (1, 2, 3, 4)},
    "log_ratio_lower_half": "1",
    "log_ratio_upper_half": "1",
    "tilt": "1",
    "difference": "1",  # as a share of the reference's capacity
    "reference_share_per_v": "1/V",
}

# A charge's count at each level, lowest first, and NaN where it was not seen to pass.
PASSAGE = record_type(
    at_ah=(np.float64, (CHARGE_LEVELS,)),
    current_a=np.float64,  # 0 if there is no such charge
    temperature_c=np.float64,
    capacity_ah=np.float64,  # that the cell then had; only a reference knows it
)
CHARGE = record_type(
    now=PASSAGE,
    latest=PASSAGE,  # the latest to pass enough levels
    in_ah=np.float64,
    smooth_v=np.float64,
    next_level=np.int64,
    passed=np.int64,
)


def new_passage(reference: Reference | None) -> Record:
    if reference is None or not reference.charge_at_ah:
        return new_record(PASSAGE)
    return new_record(
        PASSAGE,
        at_ah=np.array(reference.charge_at_ah, float),
        current_a=reference.charge_a,
        temperature_c=reference.temperature_c,
        capacity_ah=reference.capacity_ah,
    )


@kernel
def _level_v(limits: Record, level: int) -> float:
    return float(limits.full_v - _TOP_LEVEL_V - (CHARGE_LEVELS - 1 - level) * _LEVEL_STEP_V)


@kernel
def follow_charge(
    charge: Record, limits: Record, counter: Record, temperature_c: float, broken: bool
) -> bool:
    """Take a counted sample. True as it passes a level."""
    now, current_a = charge.now, counter.current_a
    if current_a < 0.1 * limits.size_ah or limits.size_ah == 0.0 or broken:
        now.current_a = 0.0
        return False
    if not abs(current_a - now.current_a) < _CURRENT_TOLERANCE * now.current_a:
        now.current_a, now.temperature_c = current_a, temperature_c
        charge.in_ah, charge.smooth_v, charge.next_level, charge.passed = (
            0.0,
            counter.voltage_v,
            0,
            0,
        )
        for level in range(CHARGE_LEVELS):
            now.at_ah[level] = math.nan
        return False
    before_v, passed = charge.smooth_v, charge.passed
    charge.in_ah -= counter.out_ah
    charge.smooth_v += (counter.voltage_v - before_v) * min(counter.step_s / _SMOOTHING_S, 1.0)
    now.current_a += (current_a - now.current_a) * -counter.out_ah / (charge.in_ah + 1e-12)
    while charge.next_level < CHARGE_LEVELS:
        beyond_v = charge.smooth_v - _level_v(limits, charge.next_level)
        if beyond_v < 0.0:
            break
        if charge.in_ah > _SETTLING_SHARE * limits.size_ah:
            back = min(beyond_v / (charge.smooth_v - before_v + 1e-12), 1.0)
            now.at_ah[charge.next_level] = charge.in_ah + back * counter.out_ah
            now.temperature_c, charge.passed = temperature_c, charge.passed + 1
        charge.next_level += 1
    if charge.passed > max(passed, FEWEST_STEPS):
        charge.latest = now
        return True
    return False


@kernel
def shared_levels(passage: Record, reference: Record) -> tuple[int, int]:
    """The lowest and highest level that both passed, or (0, 0) if they were charged unalike."""
    lowest = highest = 0
    near = abs(passage.current_a - reference.current_a) < _CURRENT_TOLERANCE * reference.current_a
    if near and not abs(passage.temperature_c - reference.temperature_c) > 10.0:
        for level in range(CHARGE_LEVELS - 1, -1, -1):
            if not math.isnan(passage.at_ah[level] + reference.at_ah[level]):
                lowest, highest = level, max(highest, level)
    return lowest, highest


@kernel
def _between_ah(passage: Record, start: float, stop: float) -> float:
    total_ah = 1e-9
    for level in range(int(start), math.ceil(stop)):
        part = min(stop, level + 1.0) - max(start, float(level))
        total_ah += part * (passage.at_ah[level + 1] - passage.at_ah[level])
    return total_ah


@kernel
def fill_charge_features(
    passage: Record, reference: Record, lowest: int, highest: int, features: NDArray[np.float32]
) -> None:
    """Describe a charge between two levels."""
    quarter = 0.25 * (highest - lowest)
    features[0] = _TOP_LEVEL_V + (CHARGE_LEVELS - 1 - lowest) * _LEVEL_STEP_V
    features[1] = _TOP_LEVEL_V + (CHARGE_LEVELS - 1 - highest) * _LEVEL_STEP_V
    for index, (first, last) in enumerate(((0, 4), (0, 1), (1, 2), (2, 3), (3, 4), (0, 2), (2, 4))):
        start, stop = lowest + first * quarter, lowest + last * quarter
        ratio = _between_ah(passage, start, stop) / _between_ah(reference, start, stop)
        features[2 + index] = math.log(ratio)
    share = _between_ah(reference, float(lowest), float(highest)) / reference.capacity_ah
    features[9] = features[8] - features[7]
    features[10] = share * math.expm1(features[2])
    features[11] = share / (features[0] - features[1])
