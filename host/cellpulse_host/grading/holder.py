"""The cell holder on a board: watching it fill and empty, and running a load on what is in it."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field

import numpy as np

from cellpulse.board.dialogue import Known
from cellpulse.board.link import Link
from cellpulse.board_state import BoardState, explain
from cellpulse.errors import CellpulseError
from cellpulse.samples import Samples

_EMPTY_S = 1.0  # less may be a bounce of the contacts
_REST_S = 3.0
_PATIENCE_S = 30.0
_LEAST_LOAD_A = 0.01
PULSE_S = 10.0


@dataclass(slots=True)
class Load:
    """A pulse or a test, as far as it has got."""

    known: Known
    voltage_v: float = math.nan  # of the latest loaded sample
    _first: list[Samples] = field(default_factory=list)

    def take(self, samples: Samples, known: Known) -> None:
        self.known = known
        if loaded := samples[(samples.current_a < -_LEAST_LOAD_A) & (samples.flags == 0)]:
            self.voltage_v = float(loaded.voltage_v[-1])
            if not self._first or loaded.time_s[0] < self._first[0].time_s[0] + PULSE_S:
                self._first.append(loaded)

    def resistance(self, rest_v: float, from_s: float, to_s: float) -> tuple[float, float] | None:
        """Ohms and amperes, as means over a stretch, which averages out the converter's steps."""
        if not self._first:
            return None
        first = Samples.join(self._first)
        since_s = first.time_s - first.time_s[0]
        part = first[(since_s >= from_s) & (since_s <= to_s)]
        if not part or part.voltage_v.mean() >= rest_v:
            return None
        current_a = float(-part.current_a.mean())
        return (rest_v - float(part.voltage_v.mean())) / current_a, current_a


class Holder:
    def __init__(self, link: Link, say: Callable[[str], None]) -> None:
        self._link, self._say, self._alarm = link, say, ""

    @property
    def known(self) -> Known:
        return self._link.known

    def _heard(self) -> Iterator[tuple[Samples, BoardState, Known]]:
        for samples, known in self._link.heard(_PATIENCE_S):
            if known.state is not None:
                if known.state.alarm and known.state.alarm != self._alarm:
                    self._say(f"ALARM: {explain(known.state.alarm)}.")
                self._alarm = known.state.alarm or ""
                yield samples, known.state, known
        raise CellpulseError(f"The board on {self._link.name} stopped sending. Check the cable.")

    def wait_until_empty(self) -> None:
        since_s = math.inf
        for samples, state, _ in self._heard():
            since_s = min(since_s, samples.time_s[-1]) if state.refusal == "no_cell" else math.inf
            if samples.time_s[-1] - since_s >= _EMPTY_S:
                return

    def wait_for_cell(self) -> None:
        for _, state, _ in self._heard():
            if state.refusal not in ("no_cell", "settling"):
                return

    def rest(self) -> tuple[float, float | None, str | None]:
        """The voltage and temperature from now, and why the board would refuse the load."""
        samples = self._link.collect(_REST_S)
        late = samples[len(samples) // 2 :]
        temperature_c = float(np.median(late.temperature_c))
        state = self._link.introduced().state
        return (
            float(late.voltage_v.mean()),
            temperature_c if math.isfinite(temperature_c) else None,
            state.refusal if state else None,
        )

    def load(self, command: str, watch: Callable[[Load], None] = lambda _: None) -> Load:
        """Runs a `pulse` or a `test` to its end, unless the board raises `Refused`."""
        self._link.ask(command)
        load, asked_s, ended_s, began = Load(self.known), math.inf, math.inf, False
        for samples, state, known in self._heard():
            now_s = samples.time_s[-1]
            asked_s, began = min(asked_s, now_s), began or state.load != "off"
            load.take(samples, known)
            if state.load != "off":
                watch(load)
            elif began or state.latch or now_s - asked_s > _PATIENCE_S:
                ended_s = min(ended_s, now_s)
                if now_s - ended_s > 0.5:  # the board's result follows its state
                    break
        return load
