"""The thresholds that give a cell's samples their meaning: rest, full, empty, impossible."""

import math

import numpy as np

from cellpulse.estimate.profile import Profile
from cellpulse.jit import Record, new_record, record_type
from cellpulse.samples import HIGHEST_CELL_V

TAPER_C_RATE = 0.12  # just above the C/10 at which many chargers stop
REST_C_RATE = 0.01
LEAST_OFFSET_C_RATE = 0.0005
LFP_BELOW_V = 3.8  # a charger's limit under this is for LFP
ROOM_C = 25.0  # assumed where no temperature is measured

LIMITS = record_type(
    size_ah=np.float64,  # 0 if unknown
    rest_a=np.float64,
    offset_error_a=np.float64,  # the standard error of the current sensor's zero
    highest_v=np.float64,
    full_v=np.float64,
    full_rest_v=np.float64,
    cutoff_v=np.float64,
)


def new_limits(
    size_ah: float = 0.0,
    full_v: float = math.inf,
    full_rest_v: float = math.inf,
    cutoff_v: float = -math.inf,
) -> Record:
    """By default, those of a cell of which nothing is known: it is never full or empty."""
    return new_record(
        LIMITS,
        size_ah=size_ah,
        rest_a=REST_C_RATE * (size_ah or 1.0),
        offset_error_a=LEAST_OFFSET_C_RATE * size_ah,
        highest_v=min(full_v + 0.15, HIGHEST_CELL_V),
        full_v=full_v,
        full_rest_v=full_rest_v,
        cutoff_v=cutoff_v,
    )


def limits_of(profile: Profile | None) -> Record:
    if profile is None:
        return new_limits()
    size_ah = 0.0 if profile.generic and profile.rated_ah is None else profile.span_ah
    return new_limits(size_ah, profile.full_v, profile.full_rest_v, profile.cutoff_v)
