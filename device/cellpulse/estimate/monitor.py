"""Samples in, readings out. The monitor owns no port, file or clock."""

import math
from collections.abc import Iterator
from os import PathLike

import numpy as np

from cellpulse.accuracy import Accuracy
from cellpulse.circuit.detect import Pulse, PulseFinder
from cellpulse.circuit.pulses import PulseFit, fit_pulse, load_pulse_network
from cellpulse.errors import CellpulseError
from cellpulse.estimate.capacity import new_capacity
from cellpulse.estimate.cell_model import adopt_circuit, new_model
from cellpulse.estimate.counter import new_counter
from cellpulse.estimate.features import new_reference
from cellpulse.estimate.forest_evidence import load_capacity_model
from cellpulse.estimate.level_filter import DEPTH, DIFFUSION, RESISTANCE, meet_cell, set_state
from cellpulse.estimate.limits import limits_of
from cellpulse.estimate.loop import CELL, run
from cellpulse.estimate.profile import Profile
from cellpulse.estimate.reading import Reading
from cellpulse.estimate.report import NO_PROFILE, NO_RATING, ROW_WIDTH, SIMULATED, to_readings
from cellpulse.jit import new_record
from cellpulse.samples import Samples

_NO_SAMPLES = Samples.of([], [], [])
_NO_RESISTANCE = (None, None, None)


class Monitor:
    """One cell's state. Its readings do not depend on where the blocks are cut."""

    def __init__(
        self,
        profile: Profile | None = None,
        every_s: float = 1.0,
        *,
        starts_full: bool = False,
        simulated: bool = False,
        pulse_model: str | PathLike[str] = "pulse",
        capacity_model: str | PathLike[str] = "capacity",
    ) -> None:
        """A reading is made at the first sample, and then every `every_s` of the cell's time."""
        if not 1e-6 <= every_s < math.inf:
            raise CellpulseError(f"Readings cannot be {every_s:g} s apart. Give a time above 0.")
        rated_ah = profile and profile.rated_ah
        missing = NO_PROFILE if profile is None else 0 if rated_ah else NO_RATING
        # A built-in profile's curve is of another make of cell, which would mislead the forest.
        reference = None if profile is None or profile.generic else profile.reference
        self._cell = cell = new_record(
            CELL,
            limits=limits_of(profile),
            counter=new_counter(starts_full),
            model=new_model(profile),
            capacity=new_capacity(profile),
            reference=new_reference(reference),
            type_reference=new_reference(reference),
            rated_ah=rated_ah or math.nan,
            every_s=every_s,
            due_s=math.nan,
            warnings=missing | (SIMULATED if simulated else 0),
        )
        meet_cell(cell.level, cell.model, bool(cell.limits.size_ah))
        self._forest = load_capacity_model(capacity_model)
        self._network = load_pulse_network(pulse_model)
        self._finder = PulseFinder()
        self._pulse: PulseFit | None = None
        self._r10_ohm: tuple[float | None, ...] = _NO_RESISTANCE
        self._accuracy = Accuracy()
        self._rows = np.empty((4096, ROW_WIDTH))
        self._latest_s = -math.inf
        self._cell_number = 0

    def set_accuracy(self, accuracy: Accuracy) -> None:
        """Allow for the sensors' errors in the intervals from here on."""
        self._accuracy = accuracy

    def feed(self, block: Samples) -> list[Reading]:
        """The readings that fall due within a block."""
        if not len(block):
            return []
        if block.time_s[0] < self._latest_s:
            raise CellpulseError(
                f"Time falls from {self._latest_s:g} s to {block.time_s[0]:g} s. "
                "Feed blocks in order, and give each log a monitor of its own."
            )
        self._latest_s = block.time_s[-1]
        readings: list[Reading] = []
        done = 0
        for pulse in self._finder.feed(block):
            readings += self._run(block[done : pulse.known_at])
            self._take_pulse(pulse)
            done = pulse.known_at
        return readings + list(self._run(block[done:] if done else block))

    def finish(self) -> list[Reading]:
        """The reading as the samples end, unless the latest one already says it all."""
        if self._latest_s == -math.inf:
            return []
        for pulse in self._finder.finish():
            self._take_pulse(pulse)
            self._cell.unread = True
        return list(self._run(_NO_SAMPLES, last=True))

    def _run(self, block: Samples, last: bool = False) -> Iterator[Reading]:
        while True:
            used, filled, cell_number = run(
                self._cell, self._forest, block.arrays, last, self._rows
            )
            if filled:
                yield from to_readings(self._rows[:filled], self._r10_ohm, self._pulse)
            if cell_number != self._cell_number:
                self._cell_number, self._r10_ohm, self._pulse = cell_number, _NO_RESISTANCE, None
            if used == len(block):
                return
            block = block[used:]

    def _take_pulse(self, pulse: Pulse) -> None:
        fit = fit_pulse(pulse, self._network)
        if fit is None or (fit.r10_ohm is None and len(fit.undetermined) == len(fit.stderr)):
            return
        self._pulse = fit
        if fit.r10_ohm is not None:
            current_a = abs(fit.current_a)
            ends = self._accuracy.resistance_interval(
                fit.r10_ohm, fit.rmse_v / current_a, current_a
            )
            self._r10_ohm = (fit.r10_ohm, *ends)
        cell = self._cell
        if not fit.undetermined and cell.level.started:
            adopt_circuit(cell.model, cell.level.state[DEPTH], fit.circuit, cell.counter.current_a)
            for factor in (RESISTANCE, DIFFUSION):
                set_state(cell.level, factor, 1.0, 0.4)
