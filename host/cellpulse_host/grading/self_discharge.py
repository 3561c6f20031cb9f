"""Whether a resting cell loses charge too fast, from two voltages days apart."""

from collections.abc import Sequence
from datetime import timedelta

import numpy as np

from cellpulse.estimate.profile import Profile
from cellpulse_host.grading.ledger import Record

LEAST_WAIT = timedelta(days=3)
_SETTLING_SHARE = 0.03  # a cell fresh from a charger seems to lose this much
_MOST_DAILY_SHARE = 0.003
_RECHARGED_V = 0.02


def check_self_discharge(
    earlier: Sequence[Record], now: Record, profile: Profile, error_v: float
) -> tuple[bool | None, str]:
    """Whether it passed, or None; and the finding. `error_v` is the readings' repeatability."""
    first = _first_reading(earlier, now)
    if first is None or not (first.time and now.time and first.voltage_v and now.voltage_v):
        return None, ""
    days = (now.time - first.time) / timedelta(days=1)
    depths = np.linspace(1, 0, len(profile.ocv_v))

    def lost_share(slack_v: float) -> float:
        volts = np.array([first.voltage_v, now.voltage_v]) + [slack_v, -slack_v]
        return float(np.diff(np.interp(volts, profile.ocv_v[::-1], depths))[0])

    drop = f"fell {1e3 * (first.voltage_v - now.voltage_v):.0f} mV in {days:.0f} days"
    most_share = _SETTLING_SHARE + _MOST_DAILY_SHARE * days
    if lost_share(-error_v / 2) > most_share:
        return False, drop
    # Near empty, and on LFP's plateau, the voltage says too little about charge.
    if lost_share(error_v / 2) > most_share or now.voltage_v < np.quantile(profile.ocv_v, 0.3):
        return (
            None,
            f"{drop}, which does not tell at this voltage: charge it and read it twice again",
        )
    return True, drop


def _first_reading(earlier: Sequence[Record], now: Record) -> Record | None:
    """The latest that is old enough, by the same instrument, with no charge or discharge since."""
    later_v = now.voltage_v
    for record in reversed(earlier):
        if record.test in ("full", "log"):
            return None
        if record.voltage_v and later_v and (record.test == "meter") == (now.test == "meter"):
            if later_v > record.voltage_v + _RECHARGED_V:
                return None
            if record.time and now.time and now.time - record.time >= LEAST_WAIT:
                return record
            later_v = record.voltage_v
    return None
