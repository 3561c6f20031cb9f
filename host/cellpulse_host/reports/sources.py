"""Findings from a log, a table of cycles, or a cell that the daemon has stored."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from cellpulse.circuit.pulses import fit_pulses
from cellpulse.estimate.profile import Profile
from cellpulse.store.files import reading_cell
from cellpulse.store.memory import read_head
from cellpulse.store.rows import CycleRow, PulseRow, TraceRow
from cellpulse_host.logs import cycle_table
from cellpulse_host.logs.history import (
    NOT_EMPTY,
    NOT_FULL,
    Cycle,
    History,
    flaw_notes,
    history_of,
    spans_a_cell,
)
from cellpulse_host.logs.stored_cell import fit_of, samples_of, stored_history
from cellpulse_host.logs.whole_log import read_with_notes
from cellpulse_host.profiling.limits import Stated
from cellpulse_host.reports.findings import Findings

_NEAR_V = 0.05


def findings_of(
    path: Path,
    name: str,
    columns: str | None,
    stated: Stated,
    profile: Profile | None,
    rated_ah: float | None,
) -> Findings:
    if columns is None and cycle_table.is_cycle_table(path):
        findings = Findings(name, _history_of_table(path, stated))
    else:
        log, notes, quarrel = read_with_notes(path, columns)
        pulses = fit_pulses(log.time_s, log.voltage_v, log.current_a)
        history = history_of(log, stated, profile, quarrel)
        findings = Findings(name, history, None, log, pulses, notes)
    if rated_ah:
        findings.history.check_rating(rated_ah)
    return replace(findings, rated_ah=rated_ah)


def stored_findings(folder: Path, name: str, rated_ah: float | None) -> Findings:
    """Of the cell that was last in the holder."""
    with reading_cell(folder, name) as database:
        head, _ = read_head(database)
        history = stored_history(list(database.rows(CycleRow, head.cell_number)), head.setup)
        samples = samples_of(list(database.rows(TraceRow, head.cell_number)))
        pulses = list(map(fit_of, database.rows(PulseRow, head.cell_number)))
    notes = ["The daemon keeps a thinned trace, and no discharge's curve."]
    if head.doubted_ah > 0:
        notes.append("The cell may have been changed since its latest capacity.")
    if rated_ah := rated_ah or head.setup.rated_ah:
        history.check_rating(rated_ah)
    return Findings(name, history, rated_ah, samples, pulses, notes)


def _history_of_table(path: Path, stated: Stated) -> History:
    table = cycle_table.read_cycle_table(path)
    labels = (
        cycle_table.CYCLE,
        cycle_table.DISCHARGE_AH,
        cycle_table.LOWEST_V,
        cycle_table.HIGHEST_V,
    )
    rows = np.column_stack([table[label] for label in labels])
    rows = rows[np.isfinite(rows).all(axis=1) & (rows[:, 1] > 0)]
    if not rows.size:
        return History([], obstacle="The table lists no discharge.")
    cutoff_v, full_v = np.median(rows[:, 2:], axis=0).round(2).tolist()
    cycles = [
        Cycle(
            int(number),
            given_ah,
            NOT_FULL
            if high_v < full_v - _NEAR_V
            else NOT_EMPTY
            if low_v > cutoff_v + _NEAR_V
            else "",
        )
        for number, given_ah, low_v, high_v in rows.tolist()
    ]
    notes = ["Capacities are the cycler's own counts, at currents that cannot be checked here."]
    whole_range = spans_a_cell(full_v, cutoff_v, stated)
    return History(
        cycles, full_v, cutoff_v, whole_range=whole_range, notes=notes + flaw_notes(cycles)
    )
