"""The impedance spectrum that a fitted pulse implies."""

import math

import numpy as np
from numpy.typing import NDArray

from cellpulse.circuit.pulses import PulseFit
from cellpulse.circuit.window import Window
from cellpulse.samples import Floats


def seen_band_hz(window: Window) -> tuple[float, float]:
    """The frequencies whose time constants lie between two samples and the load's length.

    Circuits that fit a pulse alike agree there, even if their parameters do not.
    """
    return 1 / (2 * math.pi * window.load_s), 1 / (4 * math.pi * window.usual_step_s)


def implied_ohm(fit: PulseFit, frequency_hz: Floats) -> NDArray[np.complex128]:
    """The circuit in series with the capacitor that a sloping open-circuit voltage is."""
    slope_ohm = fit.ocv_slope_v_per_ah / 3600 / (2j * math.pi * frequency_hz)
    return np.asarray(fit.circuit.impedance_ohm(frequency_hz) + slope_ohm, np.complex128)
