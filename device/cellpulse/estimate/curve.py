"""A discharge's voltage and current against its charge, in fixed memory whatever its size."""

import numpy as np

from cellpulse.estimate.profile import CURVE_POINTS
from cellpulse.jit import Record, kernel, record_type
from cellpulse.samples import Floats

_POINTS = 513
_FINEST_AH = 1e-5

# Running integrals over charge, at even steps of charge. When the rows fill up, the step doubles.
CURVE = record_type(
    volt_ah=(np.float64, (_POINTS,)),
    amp_ah=(np.float64, (_POINTS,)),
    lasting_amp_ah=(np.float64, (_POINTS,)),  # of the current over the last minutes
    points=np.int64,
    step_ah=np.float64,
    total_ah=np.float64,
    total_volt_ah=np.float64,
    total_amp_ah=np.float64,
    total_amp2_ah=np.float64,
    total_lasting_amp_ah=np.float64,
)


@kernel
def clear_curve(curve: Record) -> None:
    curve.points, curve.step_ah = 1, _FINEST_AH
    curve.total_ah = curve.total_volt_ah = curve.total_amp_ah = curve.total_amp2_ah = 0.0
    curve.total_lasting_amp_ah = 0.0


@kernel
def extend_curve(
    curve: Record, charge_ah: float, from_v: float, to_v: float, current_a: float, lasting_a: float
) -> None:
    """Add a stretch over which the voltage moved in a straight line."""
    end_ah = curve.total_ah + charge_ah
    while end_ah >= _POINTS * curve.step_ah:
        curve.points, curve.step_ah = (curve.points + 1) // 2, 2.0 * curve.step_ah
        for point in range(curve.points):
            curve.volt_ah[point] = curve.volt_ah[2 * point]
            curve.amp_ah[point] = curve.amp_ah[2 * point]
            curve.lasting_amp_ah[point] = curve.lasting_amp_ah[2 * point]
    while curve.points * curve.step_ah <= end_ah:
        part_ah = curve.points * curve.step_ah - curve.total_ah
        mean_v = from_v + 0.5 * (to_v - from_v) * part_ah / charge_ah
        curve.volt_ah[curve.points] = curve.total_volt_ah + mean_v * part_ah
        curve.amp_ah[curve.points] = curve.total_amp_ah + current_a * part_ah
        curve.lasting_amp_ah[curve.points] = curve.total_lasting_amp_ah + lasting_a * part_ah
        curve.points += 1
    curve.total_ah = end_ah
    curve.total_volt_ah += 0.5 * (from_v + to_v) * charge_ah
    curve.total_amp_ah += current_a * charge_ah
    curve.total_amp2_ah += current_a**2 * charge_ah
    curve.total_lasting_amp_ah += lasting_a * charge_ah


@kernel
def _integrals_at(curve: Record, charge_ah: float) -> tuple[float, float, float]:
    point = min(int(charge_ah / curve.step_ah), curve.points - 1)
    from_ah, to_ah = point * curve.step_ah, curve.total_ah
    after = curve.total_volt_ah, curve.total_amp_ah, curve.total_lasting_amp_ah
    if point + 1 < curve.points:
        to_ah = from_ah + curve.step_ah
        after = curve.volt_ah[point + 1], curve.amp_ah[point + 1], curve.lasting_amp_ah[point + 1]
    share = (charge_ah - from_ah) / max(to_ah - from_ah, 1e-15)
    return (
        curve.volt_ah[point] + share * (after[0] - curve.volt_ah[point]),
        curve.amp_ah[point] + share * (after[1] - curve.amp_ah[point]),
        curve.lasting_amp_ah[point] + share * (after[2] - curve.lasting_amp_ah[point]),
    )


@kernel
def mean_at_load(
    curve: Record,
    from_ah: float,
    to_ah: float,
    load_a: tuple[float, float],
    ohms: tuple[float, float],
) -> tuple[float, float]:
    """The mean voltage between two charges as another load would have it, and the shift to that.

    A load is its current and its lasting current, and `ohms` are the resistances that they see.
    """
    start, end, span_ah = (
        _integrals_at(curve, from_ah),
        _integrals_at(curve, to_ah),
        to_ah - from_ah,
    )
    shift_v = ohms[0] * (load_a[0] - (end[1] - start[1]) / span_ah)
    shift_v += ohms[1] * (load_a[1] - (end[2] - start[2]) / span_ah)
    return (end[0] - start[0]) / span_ah + shift_v, shift_v


@kernel
def sample_curve(
    curve: Record, capacity_ah: float, ohms: tuple[float, float], voltage_v: Floats
) -> tuple[float, float]:
    """A reference curve: each hundredth's mean voltage at the mean load, which it returns."""
    step_ah = capacity_ah / CURVE_POINTS
    load_a = curve.total_amp_ah / curve.total_ah, curve.total_lasting_amp_ah / curve.total_ah
    for point in range(CURVE_POINTS):
        from_ah = point * step_ah
        voltage_v[point] = mean_at_load(curve, from_ah, from_ah + step_ah, load_a, ohms)[0]
    return load_a


@kernel
def is_steady(curve: Record) -> bool:
    """Whether the loaded current's spread is within a fifth of its mean, as a resistor's is."""
    return bool(curve.total_amp2_ah * curve.total_ah <= (1.0 + 0.2**2) * curve.total_amp_ah**2)
