"""One page on a log's pulses: fits, residuals, the implied impedance, and each parameter."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.colors import Normalize
from matplotlib.figure import Figure

from cellpulse.circuit.pulses import FittedPulse, PulseFit
from cellpulse_host.pulse.findings import QUANTITIES, findings
from cellpulse_host.pulse.spectrum import implied_ohm, seen_band_hz

_MOST_TRACES = 6


def draw(pulses: list[FittedPulse], levels: list[float | None]) -> Figure:
    figure = Figure(figsize=(13, 10), layout="constrained")
    halves = figure.add_gridspec(2, 1, height_ratios=[1, 1.3])
    upper, lower = figure.add_subfigure(halves[0]), figure.add_subfigure(halves[1])
    top = upper.subplot_mosaic("FN;FN;RN", width_ratios=[3, 2])
    top["R"].sharex(top["F"])
    chosen = np.unique(np.linspace(0, len(pulses) - 1, _MOST_TRACES).round().astype(int))
    for number, index in enumerate(chosen):
        _trace(top["F"], top["R"], pulses[index], f"C{number}")
        _nyquist(top["N"], pulses[index], f"C{number}")
    title = f"Measured (dots) and fitted: {len(chosen)} of {len(pulses)} pulses"
    top["F"].set(title=title, ylabel="Voltage step / current (mΩ)")
    top["F"].legend(fontsize="small")
    top["R"].set(xlabel="Since the load began (s)", ylabel="Residual (mV)")
    top["N"].set(xlabel="Real part (mΩ)", ylabel="-Imaginary part (mΩ)")
    top["N"].set_title("Implied impedance, in the band that each pulse covers")
    top["N"].set_aspect("equal", adjustable="datalim")

    fits = [pulse.fit for pulse in pulses]
    places, label = [fit.rest_v for fit in fits], "Charge level, as rest voltage (V)"
    if None not in levels:
        places, label = [100 * (level or 0.0) for level in levels], "State of charge (%)"
    currents_a = [fit.current_a for fit in fits]
    colours = ScalarMappable(Normalize(min(*currents_a, 0), max(*currents_a, 0)), "viridis")
    grid = lower.subplots(2, 3, sharex=True)
    for axes, name in zip(grid.flat, QUANTITIES, strict=True):
        _against_level(axes, name, fits, places, colours)
    lower.supxlabel(f"{label}. Bars are one standard error.", fontsize="medium")
    lower.colorbar(colours, ax=grid, label="Current (A)")
    for axes in (*top.values(), *grid.flat):
        axes.grid(alpha=0.25)
    return figure


def _trace(fit_axes: Axes, residual_axes: Axes, pulse: FittedPulse, colour: str) -> None:
    fit, window, residual_v = pulse
    shown = window.time_s >= -0.2 * window.load_s
    time_s, measured_v = window.time_s[shown], window.overpotential_v[shown]
    label = f"{fit.start_s:.0f} s, {fit.current_a:.3g} A" + ", poor fit" * fit.poor_fit
    to_mohm = 1e3 / fit.current_a
    fit_axes.plot(time_s, measured_v * to_mohm, ".", color=colour, markersize=3, alpha=0.5)
    fitted_v = measured_v - residual_v[shown]
    fit_axes.plot(time_s, fitted_v * to_mohm, color=colour, linewidth=1, label=label)
    residual_axes.plot(time_s, 1e3 * residual_v[shown], color=colour, linewidth=0.8)


def _nyquist(axes: Axes, pulse: FittedPulse, colour: str) -> None:
    low_hz, high_hz = seen_band_hz(pulse.window)
    if pulse.fit.poor_fit or high_hz <= low_hz:
        return
    milliohms = 1e3 * implied_ohm(pulse.fit, np.geomspace(low_hz, high_hz, 60))
    if not axes.lines:
        for end, hertz in ((0, low_hz), (-1, high_hz)):
            place = milliohms[end].real, -milliohms[end].imag
            axes.annotate(f"{hertz:.2g} Hz", place, (4, 4), textcoords="offset points", size=8)
    axes.plot(milliohms.real, -milliohms.imag, color=colour)


def _against_level(
    axes: Axes, name: str, fits: list[PulseFit], places: list[float], colours: ScalarMappable
) -> None:
    label, factor = QUANTITIES[name]
    points = [
        (place, found[0] * factor, found[1] * factor, fit.current_a)
        for fit, place in zip(fits, places, strict=True)
        if (found := findings(fit)[name])
    ]
    axes.set(ylabel=label)
    axes.set_title(f"Known from {len(points)} of {len(fits)} pulses", fontsize="medium")
    if not points:
        axes.set_yticks([])
        return
    x, y, error, current_a = np.transpose(points)
    axes.errorbar(x, y, error, fmt="none", ecolor="grey", linewidth=1)
    axes.scatter(x, y, 16, colours.to_rgba(current_a), zorder=3)
    axes.ticklabel_format(useOffset=False)
