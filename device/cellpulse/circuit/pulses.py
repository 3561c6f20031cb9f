"""A circuit for each pulse in a log: the CNN-GRU proposes it, and least squares refines it."""

import math
from dataclasses import dataclass
from os import PathLike

from numpy.typing import ArrayLike

from cellpulse.circuit.detect import Pulse, PulseFinder
from cellpulse.circuit.encoding import INPUTS, decode_circuit, encode_pulse
from cellpulse.circuit.model import PARAMETERS, Circuit
from cellpulse.circuit.refine import solve
from cellpulse.circuit.window import prepare
from cellpulse.errors import CellpulseError
from cellpulse.inference.network import Network, load_network
from cellpulse.samples import Samples

_LARGEST_RELATIVE_ERROR = 0.25


@dataclass(frozen=True, slots=True)
class PulseFit:
    start_s: float  # the first loaded sample
    current_a: float
    circuit: Circuit
    stderr: dict[str, float]  # by parameter name, in the parameter's unit
    rmse_v: float
    r10_ohm: float | None  # read off the trace at 10 s; None if the load is under 9.5 s

    @property
    def undetermined(self) -> tuple[str, ...]:
        """The parameters that are no finding: their standard error is over a quarter of them.

        The arc takes up whatever R0 leaves, so without R0 it is not determined either.
        """
        loose = {
            name
            for name, error in self.stderr.items()
            if not error <= _LARGEST_RELATIVE_ERROR * getattr(self.circuit, name)
        }
        if "r0_ohm" in loose:
            loose |= {"r1_ohm", "q1", "alpha"}
        return tuple(name for name in PARAMETERS if name in loose)


def load_pulse_network(model: str | PathLike[str]) -> Network:
    return load_network(model, "pulse", INPUTS)


def fit_pulse(
    pulse: Pulse, network: Network, refine: bool = True, ocv_slope_v_per_ah: float | None = None
) -> PulseFit | None:
    """None if the voltage's answer to the step is lost in its noise."""
    window = prepare(pulse)
    if window is None:
        return None
    guess = decode_circuit(network(encode_pulse(window)), window)
    solution = solve(window, guess, ocv_slope_v_per_ah, refine)
    if refine and solution.rmse_v > 0.5 * window.end_ohm * abs(window.level_a):
        return None
    r10_ohm = window.r10_ohm if window.r10_ohm > 0 else None
    return PulseFit(float(pulse.samples.time_s[pulse.start]), window.level_a, *solution, r10_ohm)


def fit_pulses(
    time_s: ArrayLike,
    voltage_v: ArrayLike,
    current_a: ArrayLike,
    model: str | PathLike[str] = "pulse",
    refine: bool = True,
    ocv_slope_v_per_ah: float | None = None,
) -> list[PulseFit]:
    """Find each current step from rest, and fit the circuit to it.

    `model` is a shipped bundle's name or a bundle's path. The slope of the open-circuit voltage
    is fitted too, unless it is given.
    """
    if ocv_slope_v_per_ah is not None and not math.isfinite(ocv_slope_v_per_ah):
        raise CellpulseError(f"ocv_slope_v_per_ah is {ocv_slope_v_per_ah}. Give a number or None.")
    network, finder = load_pulse_network(model), PulseFinder()
    pulses = finder.feed(Samples.of(time_s, voltage_v, current_a)) + finder.finish()
    fits = (fit_pulse(pulse, network, refine, ocv_slope_v_per_ah) for pulse in pulses)
    return [fit for fit in fits if fit is not None]
