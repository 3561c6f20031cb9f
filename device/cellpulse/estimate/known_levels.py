"""Capacity from the charge counted between two known levels: full, empty, or a long rest."""

import math

import numpy as np

from cellpulse.estimate.cell_model import circuit_at, depth_at, voltage_parts
from cellpulse.jit import Record, kernel, record_type

REST_S = 300.0
_LEAST_SPAN = 0.3  # of capacity
_UNSEEN_ERROR = 0.16  # for each share below the deeper level: much ageing shows only down there

# `used` is a share of the capacity, counted from full.
MARK = record_type(
    known=np.bool_,
    used=np.float64,
    error=np.float64,
    out_ah=np.float64,  # since then
    count_error_ah=np.float64,
    full_seen=np.bool_,  # and it has yet to become the mark
    next_rest_s=np.float64,
)


@kernel
def rest_level(model: Record, voltage_v: float, unsure_v: float) -> tuple[float, float]:
    """The depth of a resting cell, and its standard error."""
    depth = depth_at(model, voltage_v)
    hysteresis_v, slow_v = circuit_at(model, depth)[3], voltage_parts(model, depth)[2]
    voltage_v -= model.branch * hysteresis_v + slow_v
    error_v = math.sqrt(model.voltage_error_v**2 + unsure_v**2 + slow_v**2)
    # Twice the error each way, so that a plateau just out of reach is felt.
    fullest = depth_at(model, voltage_v + 2.0 * error_v)
    emptiest = depth_at(model, voltage_v - 2.0 * error_v)
    depth = depth_at(model, voltage_v)
    return depth, 0.01 + 0.5 * max(depth - fullest, emptiest - depth)


@kernel
def reach_level(mark: Record, used: float, error: float, size_ah: float) -> tuple[float, float]:
    """Capacity in Ah and its relative error, or NaN. The sharper level stays as the mark."""
    span, found = used - mark.used, (math.nan, math.nan)
    if mark.known and abs(span) >= _LEAST_SPAN and span * mark.out_ah > 0.02 * size_ah:
        unseen = _UNSEEN_ERROR * abs(1.0 - max(used, mark.used))
        variance = (mark.error**2 + error**2) / span**2 + (mark.count_error_ah / mark.out_ah) ** 2
        found = mark.out_ah / span, math.sqrt(variance + unseen**2 + 0.01**2)
    if not mark.known or error <= mark.error + mark.count_error_ah / size_ah:
        set_mark(mark, used, error)
    return found


@kernel
def set_mark(mark: Record, used: float, error: float) -> None:
    mark.known, mark.used, mark.error = True, used, error
    mark.out_ah = mark.count_error_ah = 0.0
