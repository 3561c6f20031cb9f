"""A stored cell's rows, in the forms that the host's reports take."""

import math
from collections.abc import Sequence

import msgspec
import numpy as np

from cellpulse.circuit.pulses import PulseFit
from cellpulse.samples import Samples
from cellpulse.store.memory import Setup
from cellpulse.store.rows import CycleRow, PulseRow, TraceRow
from cellpulse_host.logs.history import (
    HIGHEST_CUTOFF_V,
    NOT_EMPTY,
    NOT_FULL,
    UNLIKE,
    Cycle,
    History,
    flaw_notes,
)


def fit_of(row: PulseRow) -> PulseFit:
    return msgspec.msgpack.decode(row.fit, type=PulseFit)


def samples_of(trace: Sequence[TraceRow]) -> Samples | None:
    columns = [(row.time_s, row.voltage_v, row.current_a, row.temperature_c) for row in trace]
    return Samples.of(*np.array(columns, float).T, needs_current=False) if len(trace) > 1 else None


def stored_history(rows: Sequence[CycleRow], setup: Setup) -> History:
    cycles = [_cycle(row) for row in rows if row.discharge_ah]
    notes = flaw_notes(cycles) + ["The cell is a simulated one."] * setup.simulated
    obstacle = "" if setup.profile_name else "The daemon needs --cell to tell full from empty."
    whole_range = not setup.cutoff_v > HIGHEST_CUTOFF_V
    return History(cycles, setup.full_v, setup.cutoff_v, 10.0, whole_range, obstacle, notes)


def _cycle(row: CycleRow) -> Cycle:
    flaw = UNLIKE if row.from_full and row.emptied else NOT_EMPTY if row.from_full else NOT_FULL
    given_ah = row.capacity_ah if row.measured else row.discharge_ah
    values = (given_ah, row.current_a, row.temperature_c, row.r10_ohm)
    given_ah, current_a, temperature_c, r10_ohm = (math.nan if v is None else v for v in values)
    return Cycle(
        row.cycle, given_ah, "" if row.measured else flaw, current_a, temperature_c, r10_ohm
    )
