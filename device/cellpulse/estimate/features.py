"""What the capacity forest reads of a partial discharge. Training imports this code.

The discharge so far is cut into tenths, and each is compared with a reference discharge at the
same charge. Everything is a voltage or a share, so that cells of any size look alike.
"""

import math

import numpy as np
from numpy.typing import NDArray

from cellpulse.estimate.curve import mean_at_load
from cellpulse.estimate.profile import CURVE_POINTS, Reference
from cellpulse.jit import Record, kernel, new_record, record_type

FEATURES = {
    "progress": "1",  # charge out, as a share of the reference's capacity
    **{f"difference_{tenth}": "V" for tenth in (1, 2, 4, 6, 8, 10)},
    "difference_mean": "V",
    **{f"growth_{a}_to_{b}": "V" for a, b in ((1, 10), (3, 10), (6, 10), (9, 10), (1, 6))},
    "growth_over_fall": "1",
    "growth_over_progress": "V",
    "mean_over_progress": "V",
    "stretch": "1",  # of the reference, to match the shape whatever the offset
    "stretch_offset": "V",
    "plain_stretch": "1",  # with no offset allowed
    "reference_1": "V",
    "reference_10": "V",
    "reference_fall_over_progress": "V",
    "fall_3_to_6_over_progress": "V",
    "fall_7_to_10_over_progress": "V",
}
FIRST_PROGRESS, LAST_PROGRESS, PROGRESS_STEP = 0.08, 0.94, 0.02
_PARTS = 10

REFERENCE = record_type(
    capacity_ah=np.float64,  # 0 if there is no reference curve
    current_a=np.float64,
    lasting_a=np.float64,
    temperature_c=np.float64,
    integral_v=(np.float64, (CURVE_POINTS + 1,)),  # of voltage over the share of capacity
    tenths_v=(np.float64, (3, _PARTS)),  # room to work in
)


def new_reference(reference: Reference | None) -> Record:
    if reference is None or not reference.voltage_v:
        return new_record(REFERENCE)
    record = new_record(
        REFERENCE,
        capacity_ah=reference.capacity_ah,
        current_a=reference.current_a,
        lasting_a=reference.current_a * reference.duty,
        temperature_c=reference.temperature_c,
        integral_v=[0.0, *reference.voltage_v],
    )
    integrate_reference(record)
    return record


@kernel
def integrate_reference(reference: Record) -> None:
    """Turn a reference curve, laid in `integral_v` after its leading 0, into its integral."""
    total_v = 0.0
    for point in range(1, CURVE_POINTS + 1):
        total_v += reference.integral_v[point]
        reference.integral_v[point] = total_v / CURVE_POINTS


@kernel
def reference_tenth_v(reference: Record, share: float, tenth: int) -> float:
    """The reference's mean voltage over one tenth of its first `share`."""
    total_v = 0.0
    for edge, sign in ((tenth, -1.0), (tenth + 1, 1.0)):
        position = min(share * edge / _PARTS, 1.0) * CURVE_POINTS
        point = min(int(position), CURVE_POINTS - 1)
        before, after = reference.integral_v[point], reference.integral_v[point + 1]
        total_v += sign * (before + (position - point) * (after - before))
    return total_v * _PARTS / share


@kernel
def _mismatch(reference: Record, share: float) -> tuple[float, float]:
    """Mean and mean square of the curve less the reference up to `share`, but for tenth one."""
    mean = square = 0.0
    for tenth in range(1, _PARTS):
        error_v = reference.tenths_v[0, tenth] - reference_tenth_v(reference, share, tenth)
        mean += error_v / (_PARTS - 1)
        square += error_v**2 / (_PARTS - 1)
    return mean, square


@kernel
def _best_stretch(reference: Record, progress: float, offset_weight: float) -> float:
    lowest, best, least = max(progress, 0.1), 1.0, math.inf
    start, stop = lowest, 1.3
    for step in (0.08, 0.02, 0.005):
        stretch = start
        while stretch <= stop:
            mean, square = _mismatch(reference, progress / stretch)
            if square - offset_weight * mean**2 < least:
                best, least = stretch, square - offset_weight * mean**2
            stretch += step
        start, stop = max(best - 0.75 * step, lowest), min(best + 0.76 * step, 1.3)
    return best


@kernel
def fill_features(
    curve: Record,
    reference: Record,
    progress: float,
    ohms: tuple[float, float],
    features: NDArray[np.float32],
) -> float:
    """Describe the curve up to `progress`, shifted by `ohms` to the reference's load.

    Returns the size of that shift. capacity = the reference's * exp(the forest's answer).
    """
    own_v, reference_v, difference_v = (
        reference.tenths_v[0],
        reference.tenths_v[1],
        reference.tenths_v[2],
    )
    step_ah, mean_v = progress * reference.capacity_ah / _PARTS, 0.0
    load_a, shift_v2 = (reference.current_a, reference.lasting_a), 0.0
    for tenth in range(_PARTS):
        from_ah = tenth * step_ah
        own_v[tenth], shift_v = mean_at_load(curve, from_ah, from_ah + step_ah, load_a, ohms)
        shift_v2 += shift_v**2 / _PARTS
        reference_v[tenth] = reference_tenth_v(reference, progress, tenth)
        difference_v[tenth] = own_v[tenth] - reference_v[tenth]
        mean_v += difference_v[tenth] / _PARTS
    last_v, fall_v = difference_v[9], max(reference_v[1] - reference_v[9], 1e-3)
    stretch = _best_stretch(reference, progress, 1.0)
    values = (
        progress,
        difference_v[0],
        difference_v[1],
        difference_v[3],
        difference_v[5],
        difference_v[7],
        last_v,
        mean_v,
        last_v - difference_v[0],
        last_v - difference_v[2],
        last_v - difference_v[5],
        last_v - difference_v[8],
        difference_v[5] - difference_v[0],
        (last_v - difference_v[1]) / fall_v,
        (last_v - difference_v[0]) / progress,
        mean_v / progress,
        stretch,
        _mismatch(reference, progress / stretch)[0],
        _best_stretch(reference, progress, 0.0),
        reference_v[0],
        reference_v[9],
        fall_v / progress,
        (own_v[2] - own_v[5]) / progress,
        (own_v[6] - own_v[9]) / progress,
    )
    for index, value in enumerate(values):
        features[index] = value
    return math.sqrt(shift_v2)
