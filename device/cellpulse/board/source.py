"""A board as the daemon's source: its samples, its warnings, and the load that was asked for."""

import argparse
import logging
import threading
from collections.abc import Iterator
from typing import TYPE_CHECKING

from msgspec.structs import replace

from cellpulse.accuracy import Accuracy
from cellpulse.board.dialogue import Known
from cellpulse.board.link import Link
from cellpulse.board.schedule import CapacityTest, Pulses, check_rig
from cellpulse.board.settings import accuracy_of, warnings_of
from cellpulse.board_state import BOARD_WARNINGS, GUARDS, BoardState, explain
from cellpulse.errors import CellpulseError
from cellpulse.samples import Samples
from cellpulse.sources.plain_numbers import NumbersDecoder

if TYPE_CHECKING:
    from cellpulse.estimate.reading import Reading

_log = logging.getLogger(__name__)


class BoardSource:
    def __init__(
        self,
        options: argparse.Namespace,
        numbers: NumbersDecoder | None,
        cutoff_v: float | None,
        stop: threading.Event,
    ) -> None:
        """`cutoff_v` is the profile's. A test ends at the higher of that and the board's own."""
        self.accuracy = Accuracy()
        self.raised_cutoff_v: float | None = None
        self._known, self._warnings = Known(), tuple[str, ...]()
        self._schedule: Pulses | CapacityTest | None = None
        self._link = Link(options.port, int(options.baud), numbers, stop)
        if options.pulse_every or options.test:
            known = self._link.introduced()
            check_rig(known)
            stop_v = known.rig.stop_v if known.rig else 0.0
            if options.test and cutoff_v is not None and stop_v > cutoff_v:
                self.raised_cutoff_v = stop_v
                _log.info("The board stops at %.2f V, so capacity is counted to there.", stop_v)
            self._schedule = (
                CapacityTest(max(stop_v, cutoff_v or 0.0))
                if options.test
                else Pulses(options.pulse_every, options.pulse_s)
            )

    def close(self) -> None:
        self._link.close()

    def __iter__(self) -> Iterator[Samples]:
        for samples, known in self._link.heard():
            if known != self._known:
                self._take(known)
            yield samples
            if self._schedule and not self._schedule.step(self._link, samples.time_s[-1], known):
                return

    def annotate(self, readings: list["Reading"]) -> list["Reading"]:
        state = self._known.state
        if state is None:
            return readings
        return [replace(r, board=state, warnings=r.warnings + self._warnings) for r in readings]

    def _take(self, known: Known) -> None:
        before, self._known = self._known, known
        if known.settings and known.rig and known[:2] != before[:2]:
            if not known.rig.set_up:
                raise CellpulseError(f"On {self._link.name}, {GUARDS['not_set_up']}.")
            warnings = warnings_of(known.settings)
            for code in warnings if warnings != self._warnings else ():
                _log.warning("Note: %s.", BOARD_WARNINGS[code])
            self.accuracy, self._warnings = accuracy_of(known.settings, known.rig), warnings
        old, new = before.state or BoardState("off"), known.state or BoardState("off")
        if new.alarm and new.alarm != old.alarm:
            _log.warning("ALARM: %s.", explain(new.alarm))
        if new.latch not in (None, old.latch, new.alarm) and not isinstance(
            self._schedule, CapacityTest
        ):
            _log.warning("The load is latched off: %s.", explain(new.latch or ""))
