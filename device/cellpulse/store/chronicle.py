"""From the monitor's doings to the rows of a cell's history."""

import math
from collections import deque
from collections.abc import Iterator
from itertools import pairwise

import msgspec
import numpy as np

from cellpulse.circuit.pulses import FittedPulse
from cellpulse.estimate.gaps import LONG_STEP_S
from cellpulse.estimate.monitor import Monitor
from cellpulse.estimate.reading import Reading
from cellpulse.samples import AFTER_GAP, UNRELIABLE, Samples
from cellpulse.store.memory import Head, PulseCurve
from cellpulse.store.rows import CycleRow, PulseRow, Row, TraceRow

TRACE_STEP_S = 10.0
_LONGEST_PIECE_S = 1800.0
_MOST_WAITING = 200_000  # of each kind, while saves fail
_CURVE_POINTS = 150


def pieces(block: Samples, rest_a: float) -> Iterator[Samples]:
    """Cut wherever a discharge may begin, so that no piece holds the ends of two."""
    time_s = block.time_s
    if time_s[-1] - time_s[0] < LONG_STEP_S:
        yield block
        return
    loaded = block.current_a < -rest_a
    slot_s = LONG_STEP_S if np.isnan(block.current_a).any() else _LONGEST_PIECE_S
    cuts = (loaded[1:] & ~loaded[:-1]) | (np.diff(time_s // slot_s) > 0)
    cuts |= (np.diff(time_s) > LONG_STEP_S) | (block.flags[1:] & AFTER_GAP > 0)
    starts = np.flatnonzero(cuts) + 1
    starts = starts[np.diff(time_s[starts] // LONG_STEP_S, prepend=-math.inf) > 0]
    for start, stop in pairwise([0, *starts.tolist(), len(block)]):
        yield block[start:stop]


def curve_of(fitted: FittedPulse) -> PulseCurve:
    window = fitted.window
    kept = np.unique(np.linspace(0, window.time_s.size - 1, _CURVE_POINTS).astype(int))
    measured_v = window.rest_v + window.overpotential_v[kept]
    columns = window.time_s[kept], measured_v, measured_v - fitted.residual_v[kept]
    return PulseCurve(*(column.round(5).tolist() for column in columns))


def _as_measured(r: Reading, capacity_ah: float) -> Reading:
    """By the end of a piece, an estimate from the next charge may have moved the reading."""
    return msgspec.structs.replace(
        r,
        capacity_ah=capacity_ah,
        capacity_ah_low=min(r.capacity_ah_low or math.inf, capacity_ah),
        capacity_ah_high=max(r.capacity_ah_high or 0.0, capacity_ah),
        soh=r.soh and r.capacity_ah and round(r.soh * capacity_ah / r.capacity_ah, 6),
    )


class Chronicle:
    """Rows wait here until they are saved."""

    def __init__(self, monitor: Monitor, head: Head) -> None:
        self._monitor, self._head = monitor, head
        self.cycles: dict[tuple[int, int], CycleRow] = {}
        self.pulses: deque[PulseRow] = deque(maxlen=_MOST_WAITING)
        self.trace: deque[TraceRow] = deque(maxlen=_MOST_WAITING)
        self.epoch_s: float | None = None  # Unix time less the cell's, as of now
        self._noted = self._cycle_mark()

    @property
    def rows(self) -> list[Row]:
        return [*self.cycles.values(), *self.pulses, *self.trace]

    def clear(self) -> None:
        for waiting in (self.cycles, self.pulses, self.trace):
            waiting.clear()

    def _when(self, time_s: float) -> tuple[float, float | None]:
        return time_s, None if self.epoch_s is None else round(self.epoch_s + time_s, 1)

    def note_samples(self, block: Samples) -> None:
        """Call it while the head still has the time of the sample before."""
        head, gaps = self._head, block.flags & AFTER_GAP > 0
        if block.time_s[-1] // TRACE_STEP_S == head.time_s // TRACE_STEP_S and not gaps.any():
            return
        slots = np.floor(np.append(head.time_s, block.time_s) / TRACE_STEP_S)
        kept = ((np.diff(slots) > 0) | gaps) & (block.flags & UNRELIABLE == 0)
        stretches = head.stretch + gaps.cumsum()
        head.stretch = int(stretches[-1])
        columns = (column[kept].tolist() for column in (stretches, *block.arrays[:4]))
        self.trace.extend(
            TraceRow(head.cell_number, stretch, *self._when(time_s), *values)
            for stretch, time_s, *values in zip(*columns, strict=True)
        )

    def note_pulse(self, fitted: FittedPulse) -> None:
        fit, cell = fitted.fit, self._monitor.cell
        self.pulses.append(
            PulseRow(
                int(cell.changes),
                *self._when(fit.start_s),
                fit.current_a,
                fit.rest_v,
                float(cell.latest[3]),
                fit.r10_ohm,
                fit.rmse_v,
                msgspec.msgpack.encode(fit, enc_hook=float),
            )
        )

    def _cycle_mark(self) -> tuple[int, int, float, bool]:
        cell = self._monitor.cell
        discharge = cell["discharge"]
        emptied = bool(discharge["emptied"] or not discharge["counted"])
        given_ah = float(discharge["last_discharge_ah"])
        return int(cell["changes"]), int(discharge["cycles"]), given_ah, emptied

    def note_cycle(self) -> bool:
        """Whether a discharge has been counted, or has given more, since the last call."""
        before, self._noted = self._noted, self._cycle_mark()
        cell_number, cycle, *_ = self._noted
        cell = self._monitor.cell
        discharge, curve = cell["discharge"], cell["curve"]
        own = bool(discharge["counted"])  # or else the next has begun, and its record is gone
        if self._noted == before or not cycle or (self._noted[:3] == before[:3] and not own):
            return False
        r = self._monitor.peek()
        emptied = own and bool(discharge["emptied"])
        whole = emptied and discharge["from_full"] and not cell.capacity.off_reference
        taken = cell.capacity.measured_h == discharge["flowed_h"]
        if measured := bool(whole and taken and r.capacity_ah):
            r = _as_measured(r, round(float(cell.capacity.measured_ah), 6))
        self.cycles[cell_number, cycle] = CycleRow(
            cell_number,
            cycle,
            *self._when(r.time_s),
            r.last_discharge_ah,
            own and bool(discharge["from_full"]),
            emptied,
            measured,
            float(curve["total_amp_ah"] / curve["total_ah"]) if own and curve["total_ah"] else None,
            float(discharge["start_c"]) if own else None,
            *(r.capacity_ah, r.capacity_ah_low, r.capacity_ah_high, r.soh, r.r10_ohm),
            *(r.rul_cycles, r.rul_cycles_low, r.rul_cycles_high),
        )
        return True
