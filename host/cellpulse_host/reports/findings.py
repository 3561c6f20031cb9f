"""What a report says, whether it comes from a log or from results that were kept."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from cellpulse.circuit.pulses import PulseFit
from cellpulse.estimate.intervals import Estimate
from cellpulse.estimate.life import forecast_life
from cellpulse.samples import Samples
from cellpulse_host.logs.history import History

END_SHARE = 0.8


@dataclass(frozen=True, slots=True)
class Findings:
    name: str
    history: History
    rated_ah: float | None = None
    samples: Samples | None = None
    pulses: Sequence[PulseFit] = ()
    notes: Sequence[str] = field(default_factory=list)  # on the file, beside the history's own

    @property
    def shows_health(self) -> bool:
        return self.rated_ah is not None and self.history.whole_range

    @property
    def yardstick_ah(self) -> float | None:
        """What 100 % is: the rating, or failing that the early capacity."""
        if self.shows_health:
            return self.rated_ah
        return self.history.early_ah if len(self.history.measured) > 1 else None

    def life(self) -> Estimate | None:
        """In discharges after the last one seen."""
        cycles = self.history.cycles
        if not (self.yardstick_ah and self.history.measured):
            return None
        capacities_ah = [math.nan if cycle.flaw else cycle.given_ah for cycle in cycles]
        numbers = [cycle.number for cycle in cycles]
        return forecast_life(numbers, capacities_ah, END_SHARE * self.yardstick_ah)


def verdict(findings: Findings, life: Estimate | None) -> str:
    sentence = _state(findings, life)
    if findings.history.quarrel and findings.history.cycles:
        doubt = "If the rows are right and the file's counters wrong"
        return f"{doubt}, {sentence[0].lower()}{sentence[1:]}"
    return sentence


def _state(findings: Findings, life: Estimate | None) -> str:
    history, yardstick_ah = findings.history, findings.yardstick_ah
    if not history.measured:
        if not history.cycles:
            return "Capacity and health are unknown, because no whole cell's discharge was seen."
        last_ah = max(cycle.given_ah for cycle in history.cycles[-3:])
        return (
            "Capacity and health are unknown, because no steady discharge ran from full to empty; "
            f"the cell gave at least {last_ah:.3g} Ah."
        )
    latest = history.latest
    stale = history.cycles[-1].number - latest.number > 3
    opening = f"At discharge {latest.number} the cell gave" if stale else "The cell gives"
    gives = f"{opening} {latest.given_ah:.4g} Ah" + " over part of its range" * (
        not history.whole_range
    )
    if yardstick_ah is None:
        lack = "its rating (--rated-ah)" if history.whole_range else "a discharge over all of it"
        return f"{gives}; its health is unknown without {lack}."
    share = latest.given_ah / yardstick_ah
    basis = "rated" if findings.shows_health else "early"
    state = f"{gives}, {100 * share:.1f} % of its {basis} {yardstick_ah:.4g} Ah"
    end = f"{100 * END_SHARE:.0f} %"
    if share <= END_SHARE:
        return f"{state}, so it is below the {end} that usually ends a cell's first life."
    if life is None:
        return f"{state}; its history does not yet support a forecast of life."
    if life.high < 1:
        return f"{state}, and has about reached the {end} that usually ends a cell's first life."
    return (
        f"{state}, and should fall to {end} in about {_rough(life.value)} more cycles "
        f"({_rough(life.low)} to {_rough(life.high)})."
    )


def _rough(cycles: float) -> str:
    return f"{float(f'{cycles:.2g}'):,.0f}"


def conditions(history: History) -> str:
    """Under which capacity was measured, or what kept it from being."""
    if not history.measured:
        return history.obstacle
    latest = history.latest
    parts = [
        f"from {history.full_v:g} V to {history.cutoff_v:g} V" * math.isfinite(history.full_v),
        f"at {-latest.current_a:.3g} A" * math.isfinite(latest.current_a),
        f"starting at {latest.temperature_c:.0f} °C" * math.isfinite(latest.temperature_c),
    ]
    return (
        f"Capacity is that of discharge {latest.number} of {history.cycles[-1].number}, "
        f"{', '.join(filter(None, parts))}. Discharges are counted from the start of the record, "
        "which need not be the start of the cell's life."
    )


def evenly(count: int, most: int) -> list[int]:
    """Up to `most` positions, with the first and the last."""
    return sorted(set(np.linspace(0, count - 1, min(most, count)).round().astype(int).tolist()))
