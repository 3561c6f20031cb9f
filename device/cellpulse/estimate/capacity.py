"""Capacity: the latest measurement, growing stale, weighed against the best estimate since."""

import math

import numpy as np

from cellpulse.estimate.profile import Profile
from cellpulse.jit import Record, kernel, new_record, record_type

Z90 = 1.645
TEMPERATURE_TOLERANCE_C = 8.0
_COUNTING_ERROR = 0.004
_DRIFT_PER_DISCHARGE = 0.012
_DRIFT_PER_DAY = 0.003
_DRIFT_PER_GAP = 0.02
_STILL_MEASURED = 0.01  # an estimate that moves the figure less than this leaves it alone
_STALE = 0.025
_WIDEST_ESTIMATE = 0.2

# Variances are relative. A capacity of NaN is one that is not known.
CAPACITY = record_type(
    reference_ah=np.float64,
    reference_a=np.float64,  # 0 if the cell's size is unknown
    reference_c_rate=np.float64,
    reference_c=np.float64,
    current_tolerance=np.float64,  # a factor either way
    measured_ah=np.float64,
    measured_variance=np.float64,
    measured_slack_ah=np.float64,
    estimated_ah=np.float64,
    estimated_variance=np.float64,
    at_least_ah=np.float64,
    watched_s=np.float64,  # the start of the discharge that the next four belong to
    next_look_ah=np.float64,
    forest_spoke=np.bool_,
    gentle=np.bool_,
    possible_ah=np.float64,  # the most that the profile lets it give
    impossible=np.bool_,  # one gave more, and no measurement has borne the profile out since
    off_reference=np.bool_,
)


def new_capacity(profile: Profile | None) -> Record:
    capacity = new_record(CAPACITY)
    forget_capacity(capacity)
    if profile is not None:
        reference, size_unknown = profile.reference, profile.generic and profile.rated_ah is None
        capacity.reference_ah = reference.capacity_ah
        capacity.reference_a = 0.0 if size_unknown else reference.current_a
        capacity.reference_c_rate = reference.current_a / reference.capacity_ah
        capacity.reference_c = reference.temperature_c
        capacity.current_tolerance = 2.8 if profile.generic else 1.5
    return capacity


@kernel
def forget_capacity(capacity: Record) -> None:
    capacity.measured_ah = capacity.estimated_ah = capacity.at_least_ah = math.nan
    capacity.off_reference = capacity.impossible = False
    capacity.watched_s = math.nan


@kernel
def age_capacity(capacity: Record, discharged_share: float, step_s: float, gap: bool) -> None:
    drift = _DRIFT_PER_DISCHARGE**2 * discharged_share + _DRIFT_PER_DAY**2 * step_s / 86400
    drift += _DRIFT_PER_GAP**2 * gap
    capacity.measured_variance += drift
    capacity.estimated_variance += drift


@kernel
def departure(capacity: Record, discharge: Record, curve: Record) -> tuple[float, float]:
    """How much faster, and how much warmer, than the reference a discharge is; 1 is the limit."""
    reference_a = capacity.reference_a or capacity.reference_c_rate * discharge.out_ah
    limit = math.log(capacity.current_tolerance)
    mean = math.log(curve.total_amp_ah / curve.total_ah / reference_a) / limit
    last = math.log(discharge.last_a / reference_a) / (limit + 0.3)  # a resistor's has fallen
    warmer = (discharge.start_c - capacity.reference_c) / TEMPERATURE_TOLERANCE_C
    return mean if abs(mean) > abs(last) else last, 0.0 if math.isnan(warmer) else warmer


@kernel
def take_measurement(capacity: Record, discharge: Record, faster: float, warmer: float) -> None:
    capacity.measured_ah = capacity.at_least_ah = discharge.to_cutoff_ah
    capacity.measured_slack_ah = discharge.start_slack_ah
    rate_error = 0.03 * faster * math.log(capacity.current_tolerance)
    capacity.measured_variance = _COUNTING_ERROR**2 + rate_error**2 + (0.02 * warmer) ** 2
    capacity.estimated_ah = math.nan


@kernel
def take_estimate(capacity: Record, value_ah: float, error: float) -> None:
    """Estimates share their errors, so a better one replaces the last rather than adding to it."""
    if not error <= _WIDEST_ESTIMATE:
        return
    apart = math.log(value_ah / capacity.estimated_ah) ** 2
    if not (error**2 > capacity.estimated_variance and apart < 4 * error**2):
        capacity.estimated_ah, capacity.estimated_variance = value_ah, error**2


@kernel
def best_capacity(capacity: Record) -> tuple[float, float, float, bool]:
    """Value, low and high in Ah, and whether the value is a measurement."""
    value_ah, variance = capacity.measured_ah, capacity.measured_variance
    if math.isnan(value_ah):
        value_ah, variance = capacity.estimated_ah, capacity.estimated_variance
    elif not math.isnan(capacity.estimated_ah):
        apart = math.log(capacity.estimated_ah / value_ah)
        # The further apart they are, the likelier it is that the cell has changed.
        variance = max(variance, 0.25 * apart**2 - capacity.estimated_variance)
        weight = variance / (variance + capacity.estimated_variance)
        if abs(weight * apart) > _STILL_MEASURED or variance > _STALE**2:
            value_ah, variance = value_ah * math.exp(weight * apart), variance * (1.0 - weight)
    if math.isnan(value_ah):
        return math.nan, math.nan, math.nan, False
    spread = math.exp(Z90 * math.sqrt(variance))
    low_ah = value_ah / spread
    if value_ah != capacity.measured_ah and capacity.at_least_ah > low_ah:
        low_ah = capacity.at_least_ah
    if capacity.at_least_ah > value_ah:
        value_ah = low_ah = capacity.at_least_ah
    measured = value_ah == capacity.measured_ah and variance <= _STALE**2
    slack_ah = 0.0 if math.isnan(capacity.measured_ah) else capacity.measured_slack_ah
    return value_ah, low_ah, value_ah * spread + slack_ah, measured
