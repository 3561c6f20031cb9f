"""The current sensor's offset: how large it can be, and taking it off once it is known.

A small, steady current after a load is switched off is either the offset or a standby load. Zero
settles that at once. Otherwise it takes a second witness: the count from one full charge to the
next, which should come to nothing, or the level filter, which sees the voltage.
"""

import math

import numpy as np

from cellpulse.estimate.limits import LEAST_OFFSET_C_RATE, REST_C_RATE
from cellpulse.jit import Record, kernel, record_type

USUAL_OFFSET_C_RATE = 0.015  # a standard error, until the sensor has shown its own
_LARGEST_C_RATE = 0.035
_STEP_C_RATE = 0.02
_NEGLIGIBLE_C_RATE = 0.002
_EXACT_C_RATE = 0.0003
_FIRST_LOOK_S, _LOOK_S = 10.0, 90.0
_STALE_S = 86400.0
_LOST_SHARE = 0.01  # of a charge: side reactions, and a sensor's unequal gains

OFFSET = record_type(
    applied_a=np.float64,  # taken off every sample
    quiet_a=np.float64,  # the steady reading nearest to that, or NaN
    quiet_age_s=np.float64,
    rested=np.bool_,  # it lasted, so it was more than a pause in a load
    standby=np.bool_,  # that reading has turned out to be a real current
    news=np.bool_,
    previous_a=np.float64,  # NaN before the first sample
    in_spell=np.bool_,  # of small current
    spell_s=np.float64,
    spell_as=np.float64,
    peak_a=np.float64,
    look_s=np.float64,
    closing=np.bool_,  # the next four have run without a gap since a full charge
    net_in_ah=np.float64,  # as the sensor read it
    out_ah=np.float64,
    flowed_h=np.float64,
    slack_ah=np.float64,
    closure_a=np.float64,  # the offset that the cycle before suggested
)


@kernel
def watch_quiet(
    offset: Record, limits: Record, step_s: float, voltage_v: float, read_a: float, full: bool
) -> None:
    """Take a sample as the sensor read it, before it is counted."""
    size_ah, first = limits.size_ah, math.isnan(offset.previous_a)
    stepped = abs(read_a - offset.previous_a) > _STEP_C_RATE * size_ah
    offset.previous_a, offset.quiet_age_s = read_a, offset.quiet_age_s + step_s
    # A log that is said to start full may do so under a light load.
    if not abs(read_a) < (REST_C_RATE if first and full else _LARGEST_C_RATE) * size_ah:
        offset.in_spell = False
    elif first or stepped:
        offset.in_spell, offset.look_s = True, _FIRST_LOOK_S
        offset.spell_s = offset.spell_as = offset.peak_a = 0.0
        if first:
            exact = abs(read_a) < _EXACT_C_RATE * size_ah
            _take_quiet(offset, limits, read_a, exact or voltage_v >= limits.full_rest_v)
    elif offset.in_spell:
        offset.spell_s += min(step_s, 60.0)
        offset.spell_as += min(step_s, 60.0) * read_a
        offset.peak_a = max(offset.peak_a, abs(read_a))
        if offset.spell_s >= offset.look_s:
            # A vehicle that idles for a minute draws a little, which an offset can cancel.
            rested = offset.look_s > _FIRST_LOOK_S or offset.peak_a < _EXACT_C_RATE * size_ah
            _take_quiet(offset, limits, offset.spell_as / offset.spell_s, rested)
            offset.look_s, offset.spell_s, offset.spell_as = _LOOK_S, 0.0, 0.0


@kernel
def _take_quiet(offset: Record, limits: Record, quiet_a: float, rested: bool) -> None:
    near_a = _NEGLIGIBLE_C_RATE * limits.size_ah
    if rested and abs(quiet_a) < near_a:
        offset.applied_a = 0.0
    left_a = abs(quiet_a - offset.applied_a)
    if offset.rested and offset.quiet_age_s < _STALE_S:
        if not rested or left_a > abs(offset.quiet_a - offset.applied_a) + near_a:
            return
    offset.standby &= abs(quiet_a - offset.quiet_a) < near_a
    offset.quiet_a, offset.quiet_age_s, offset.rested = quiet_a, 0.0, rested
    if offset.standby:
        return
    if rested:
        if offset.applied_a != 0.0 and left_a < near_a:
            offset.applied_a, left_a = quiet_a, 0.0
        # Near zero it is the offset. Further off, a standby load may hide a larger one.
        usual_a = USUAL_OFFSET_C_RATE * limits.size_ah
        _settle(offset, limits, max(min(left_a * (1.0 + left_a / near_a), usual_a), left_a))
    rest_a = REST_C_RATE * limits.size_ah  # and meanwhile a rest must not pass for a load
    limits.rest_a = rest_a + (left_a if left_a > 0.5 * rest_a else 0.0)


@kernel
def _settle(offset: Record, limits: Record, error_a: float) -> None:
    limits.offset_error_a = max(error_a, LEAST_OFFSET_C_RATE * limits.size_ah)
    limits.rest_a, offset.news = REST_C_RATE * limits.size_ah, True


@kernel
def watch_closure(
    offset: Record, limits: Record, counter: Record, full: bool, broken: bool
) -> None:
    """Take a sample once it is counted."""
    hours = counter.flowed_s / 3600
    offset.closing &= not broken
    offset.net_in_ah += offset.applied_a * hours - counter.out_ah
    offset.out_ah += max(counter.out_ah, 0.0)
    offset.flowed_h += hours
    if not full or (offset.closing and offset.out_ah < 0.2 * limits.size_ah):
        return
    # Each charge is closed where it is first seen full, so that what they all lack cancels.
    lack_ah = counter.slack_ah
    if offset.closing and counter.charging_s > 0.0:
        error_ah = math.hypot(
            _LOST_SHARE * offset.out_ah, 0.3 * lack_ah + abs(lack_ah - offset.slack_ah)
        )
        found_a = (offset.net_in_ah + lack_ah - offset.slack_ah) / offset.flowed_h
        error_a = error_ah / offset.flowed_h
        repeated = abs(found_a - offset.closure_a) < 2.0 * error_a
        take_witness(offset, limits, found_a, error_a, repeated)
        offset.closure_a = found_a
    offset.closing, offset.slack_ah = True, lack_ah
    offset.net_in_ah = offset.out_ah = offset.flowed_h = 0.0


@kernel
def take_witness(
    offset: Record, limits: Record, offset_a: float, error_a: float, trusted_alone: bool
) -> None:
    """An estimate of the offset confirms the quiet reading or, if `trusted_alone`, overrules it."""
    left_a = abs(offset.quiet_a - offset.applied_a)
    settled = offset.rested and left_a < _NEGLIGIBLE_C_RATE * limits.size_ah
    if settled or abs(offset_a) > 0.1 * limits.size_ah:
        return
    from_quiet, from_applied = abs(offset_a - offset.quiet_a), abs(offset_a - offset.applied_a)
    nearer = from_applied**2 - from_quiet**2 > 8.0 * error_a**2
    if nearer and from_quiet < 0.5 * left_a + error_a and (offset.rested or trusted_alone):
        offset.applied_a, offset.standby = offset.quiet_a, False
        _settle(offset, limits, 0.0)
    elif trusted_alone and (from_quiet > 3.0 * error_a or math.isnan(left_a)):
        offset.standby = True
        if from_applied > 3.0 * error_a:
            offset.applied_a, from_applied = offset_a, 0.0
        _settle(offset, limits, max(error_a, from_applied))
