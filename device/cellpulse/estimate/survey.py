"""A whole log through the daemon's own counting, for learning profiles and forests."""

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from cellpulse.estimate.counter import ENDED, SKIPPED, count, new_counter
from cellpulse.estimate.curve import CURVE, is_steady, sample_curve
from cellpulse.estimate.discharge import DISCHARGE, report_discharge
from cellpulse.estimate.limits import ROOM_C
from cellpulse.estimate.profile import CURVE_POINTS, Reference
from cellpulse.jit import Record, kernel, new_record
from cellpulse.samples import Floats, Samples


@dataclass(frozen=True, slots=True)
class Discharge:
    stop: int  # where in the log it was seen to be over
    state: Record  # a DISCHARGE
    curve: Record  # a CURVE

    @property
    def is_full(self) -> bool:
        return bool(self.state.from_full and self.state.emptied)

    @property
    def is_steady(self) -> bool:
        return is_steady(self.curve)

    def as_reference(self) -> Reference:
        voltage_v = np.empty(CURVE_POINTS)
        sample_curve(self.curve, self.state.to_cutoff_ah, voltage_v)
        return Reference(
            capacity_ah=round(float(self.state.to_cutoff_ah), 6),
            current_a=round(float(self.curve.total_amp_ah / self.curve.total_ah), 6),
            temperature_c=round(float(np.nan_to_num(self.state.start_c, nan=ROOM_C)), 1),
            voltage_v=voltage_v.round(5).tolist(),
        )


@dataclass(frozen=True, slots=True)
class Survey:
    events: NDArray[np.uint8]  # for each sample, the counter's bits
    out_ah: Floats  # for each sample, the charge that left since the one before
    discharges: list[Discharge]


def survey(log: Samples, limits: Record, starts_full: bool = False) -> Survey:
    counter, state, curve = new_counter(starts_full), new_record(DISCHARGE), new_record(CURVE)
    result = Survey(np.zeros(len(log), np.uint8), np.zeros(len(log)), [])
    stop = 0
    while stop < len(log):
        stop = _until_a_discharge_ends(
            counter, state, curve, limits, log.arrays, stop, result.events, result.out_ah
        )
        report_discharge(state, limits)
        if state.counted:
            result.discharges.append(Discharge(stop, state.copy(), curve.copy()))
            state.counted = False
    return result


@kernel
def _until_a_discharge_ends(
    counter: Record,
    discharge: Record,
    curve: Record,
    limits: Record,
    arrays: tuple[Floats, Floats, Floats, Floats, NDArray[np.uint8]],
    start: int,
    events: NDArray[np.uint8],
    out_ah: Floats,
) -> int:
    time_s, voltage_v, current_a, temperature_c, flags = arrays
    for k in range(start, time_s.size):
        sample = time_s[k], voltage_v[k], current_a[k], temperature_c[k], flags[k]
        events[k] = count(counter, discharge, curve, limits, sample, math.nan)
        out_ah[k] = 0.0 if events[k] & SKIPPED else counter.out_ah
        if events[k] & ENDED:
            return k + 1
    return time_s.size
