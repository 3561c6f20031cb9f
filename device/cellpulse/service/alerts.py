"""What a person should be told of. Values in, alerts out; no clock of its own."""

import logging
import math
from dataclasses import dataclass

from cellpulse.board_state import explain
from cellpulse.estimate.reading import Reading
from cellpulse.samples import LOWEST_CELL_V, UNRELIABLE, Samples

ALERTS = {
    "low_voltage": "Low voltage",
    "high_voltage": "High voltage",
    "hot": "Too hot",
    "cold_charge": "Charging below freezing",
    "low_health": "Low health",
    "resistance_rise": "Resistance has risen",
    "board_alarm": "Board alarm",
    "silent": "Board silent",
    "not_saving": "Not saving",
}
_DWELL_S = 2.0  # of the cell's time, so that one glitch raises nothing
_CALM_S = 30.0  # before it clears, so that a value on the limit does not flood the log
_CHARGING_A = 0.02
_log = logging.getLogger(__name__)


@dataclass(frozen=True, slots=True)
class Thresholds:
    low_v: float
    high_v: float
    hot_c: float
    soh: float
    resistance_rise: float
    silent_s: float


class Alerts:
    def __init__(self, thresholds: Thresholds) -> None:
        self._limits = thresholds
        self.active: dict[str, str] = {}  # replaced, never changed: other threads read it
        self._since_s: dict[str, float] = {}  # since when the samples have disagreed with that

    def set(self, code: str, message: str | None) -> None:
        if message and code not in self.active:
            _log.warning("ALERT %s: %s.", code, message)
            self.active = {**self.active, code: message}
        elif not message and code in self.active:
            _log.info("Alert %s has cleared.", code)
            self.active = {key: text for key, text in self.active.items() if key != code}

    def watch_samples(self, block: Samples) -> None:
        """About one a second, however seldom readings are made."""
        limits, last = self._limits, len(block) - 1
        within = limits.low_v <= block.voltage_v.min() and block.voltage_v.max() <= limits.high_v
        if within and not (self.active or self._since_s):
            if not ((block.temperature_c > limits.hot_c) | (block.temperature_c < 0)).any():
                return
        stride = max(int(last / max(block.time_s[last] - block.time_s[0], 1.0)), 1)
        columns = (column[last % stride :: stride].tolist() for column in block.arrays)
        for time_s, volts, amps, celsius, flags in zip(*columns, strict=True):
            if flags & UNRELIABLE:
                continue
            low, cold = LOWEST_CELL_V <= volts < limits.low_v, celsius < 0 and amps > _CHARGING_A
            for code, holds, form, values in (
                ("low_voltage", low, "{:.3f} V is under {:g} V", (volts, limits.low_v)),
                (
                    "high_voltage",
                    volts > limits.high_v,
                    "{:.3f} V is over {:g} V",
                    (volts, limits.high_v),
                ),
                ("hot", celsius > limits.hot_c, "{:.1f} C is over {:g} C", (celsius, limits.hot_c)),
                ("cold_charge", cold, "it is being charged at {:.1f} C", (celsius,)),
            ):
                if holds == (code in self.active):
                    self._since_s.pop(code, None)
                elif time_s - self._since_s.setdefault(code, time_s) >= (
                    _DWELL_S if holds else _CALM_S
                ):
                    del self._since_s[code]
                    self.set(code, form.format(*values) if holds else None)

    def watch_reading(self, r: Reading, rise: float) -> None:
        """Health alerts once its whole interval is low, and clears once its value is not."""
        limits = self._limits
        if r.soh is None or r.soh >= limits.soh:
            self.set("low_health", None)
        elif (r.soh_high or math.inf) < limits.soh:
            self.set("low_health", f"health is {r.soh:.0%}, under {limits.soh:.0%}")
        if rise > limits.resistance_rise:
            self.set("resistance_rise", f"resistance is {rise:.2f} times that of the first pulses")
        elif not rise > 1 + 0.9 * (limits.resistance_rise - 1):
            self.set("resistance_rise", None)
        self.set("board_alarm", explain(r.board.alarm) if r.board and r.board.alarm else None)

    def watch_silence(self, quiet_s: float) -> None:
        message = f"no sample for over {self._limits.silent_s:g} s; check the cable"
        self.set("silent", message if quiet_s > self._limits.silent_s else None)
