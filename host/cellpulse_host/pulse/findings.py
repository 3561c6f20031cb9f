"""What a log's pulses show. A parameter that is no finding is None here, for every output."""

import logging
from typing import NamedTuple

from cellpulse.circuit.detect import find_pulses
from cellpulse.circuit.model import PARAMETERS
from cellpulse.circuit.pulses import FittedPulse, PulseFit, fit_with_trace, load_pulse_network
from cellpulse.errors import CellpulseError
from cellpulse.estimate.monitor import Monitor
from cellpulse.estimate.profile import Profile
from cellpulse.samples import Samples
from cellpulse_host.progress import track

_READING_EVERY_S = 10.0
_log = logging.getLogger("cellpulse.pulse")


class Quantity(NamedTuple):
    label: str
    factor: float  # from the SI unit to the label's


QUANTITIES = {
    "r10_ohm": Quantity("R10 mΩ", 1e3),
    "r0_ohm": Quantity("R0 mΩ", 1e3),
    "r1_ohm": Quantity("R1 mΩ", 1e3),
    "q1": Quantity("Q1", 1.0),
    "alpha": Quantity("alpha", 1.0),
    "w": Quantity("W", 1.0),
}


def findings(fit: PulseFit) -> dict[str, tuple[float, float] | None]:
    """Each of `QUANTITIES`, with its standard error."""
    r10 = None if fit.r10_ohm is None else (fit.r10_ohm, fit.r10_stderr_ohm or 0.0)
    return {"r10_ohm": r10} | {
        name: None if name in fit.undetermined else (getattr(fit.circuit, name), fit.stderr[name])
        for name in PARAMETERS
    }


def fit_log(log: Samples, model: str, ocv_slope_v_per_ah: float | None) -> list[FittedPulse]:
    network, pulses = load_pulse_network(model), list(find_pulses([log]))
    if not pulses:
        raise CellpulseError(
            "The log holds no pulse. Record a rest of 5 s or more and then a steady current, "
            "best for 10 s at 10 Hz or faster."
        )
    tried = [
        fit_with_trace(pulse, network, ocv_slope_v_per_ah=ocv_slope_v_per_ah)
        for pulse in track(pulses, "Fitting pulses")
    ]
    fitted = [each for each in tried if each is not None]
    if not fitted:
        raise CellpulseError(
            f"The voltage does not follow any current step ({len(pulses)} found) as a cell's "
            "would. Check that charging is positive, and that the step stands out from the noise."
        )
    if len(fitted) < len(pulses):
        _log.warning("left out %d steps that the voltage did not follow", tried.count(None))
    return fitted


def charge_levels(
    log: Samples, fits: list[PulseFit], profile: Profile | None, starts_full: bool
) -> list[float | None]:
    """The monitor's state of charge just before each pulse."""
    if profile is None:
        return [None] * len(fits)
    monitor = Monitor(profile, _READING_EVERY_S, starts_full=starts_full)
    levels, level, done = [], None, 0
    for fit in track(fits, "Following the charge"):
        start = int(log.time_s.searchsorted(fit.start_s))
        for reading in monitor.feed(log[done:start])[-1:]:
            level = reading.soc
        levels.append(level)
        done = start
    return levels
