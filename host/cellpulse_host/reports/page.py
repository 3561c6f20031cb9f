"""The findings as one HTML page that needs nothing else."""

from pathlib import Path

from cellpulse.circuit.model import PARAMETERS
from cellpulse.circuit.pulses import PulseFit
from cellpulse_host.reports import plots
from cellpulse_host.reports.findings import Findings, conditions, evenly, verdict
from cellpulse_host.reports.html import image, render_page

_PULSES_LISTED = 12


def render(findings: Findings) -> tuple[str, str]:
    """The verdict, and the page."""
    history, life = findings.history, findings.life()
    figures = {
        "capacity": plots.capacity(findings, life),
        "resistance": plots.resistance(history),
        "curves": plots.curves(history),
        "pulses": plots.pulses(findings),
        "trace": plots.trace(findings.samples),
    }
    sentence, fits = verdict(findings, life), findings.pulses
    first_s = findings.samples.time_s[0] if findings.samples else 0.0
    return sentence, render_page(
        Path(__file__).with_name("page.html"),
        name=findings.name,
        verdict=sentence,
        conditions=conditions(history),
        forecast=life is not None and life.high >= 1,
        resistance_s=history.resistance_s,
        images={name: figure and image(figure) for name, figure in figures.items()},
        pulse_count=len(fits),
        pulses=[_pulse_row(fits[k], first_s) for k in evenly(len(fits), _PULSES_LISTED)],
        notes=[*findings.notes, *filter(None, [history.quarrel]), *history.notes],
    )


def _pulse_row(fit: PulseFit, first_s: float) -> list[str]:
    def shown(name: str) -> str:
        value = getattr(fit.circuit, name) * (1e3 if name.endswith("_ohm") else 1)
        return "–" if name in fit.undetermined else f"{float(f'{value:.3g}'):g}"

    return [
        f"{(fit.start_s - first_s) / 3600:.2f}",
        f"{fit.current_a:.3g}",
        f"{1e3 * fit.r10_ohm:.1f}" if fit.r10_ohm else "–",
        *map(shown, PARAMETERS),
        f"{1e3 * fit.rmse_v:.2f}",
    ]
