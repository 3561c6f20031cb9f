"""`cellpulse history`"""

import argparse
import csv
import io
import sys
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any

from cellpulse.errors import CellpulseError
from cellpulse.store.places import (
    DEFAULT_ID,
    add_store_options,
    database_path,
    state_folder,
    stored_cells,
)
from cellpulse_host.commands.logs import check_output

if TYPE_CHECKING:
    from cellpulse.store.database import Database


def register(add_parser: Callable[..., argparse.ArgumentParser]) -> None:
    parser = add_parser("history", help="list the stored cells, or export one's history as CSV")
    parser.add_argument("table", nargs="?", choices=["cycles", "pulses", "trace"])
    add_store_options(parser)
    parser.add_argument("-o", "--output", type=Path, metavar="CSV", help="(standard output)")
    parser.set_defaults(run=_run)


def _run(options: argparse.Namespace) -> None:
    from cellpulse.store.files import reading_cell
    from cellpulse.stored import replacing

    folder, name = state_folder(options.state), options.cell_id or DEFAULT_ID
    if options.table is None and options.output is None:
        if not (names := [options.cell_id] if options.cell_id else stored_cells(folder)):
            raise CellpulseError(f"No cell is stored in {folder}. Give the daemon's --state.")
        print("\n".join(_summary(folder, each, alone=len(names) == 1) for each in names))
        return
    with reading_cell(folder, name) as database:
        rows = _table(database, options.table or "cycles")
        if options.output is None:
            csv.writer(sys.stdout, lineterminator="\n").writerows(rows)
            return
        check_output(options.output, folder.glob("*.sqlite*"))
        with replacing(options.output) as file:
            text = io.TextIOWrapper(file, "ascii", newline="")
            csv.writer(text, lineterminator="\n").writerows(rows)
            text.detach()


def _summary(folder: Path, name: str, alone: bool) -> str:
    from cellpulse.store.files import reading_cell
    from cellpulse.store.memory import read_head
    from cellpulse.store.rows import CycleRow, PulseRow, TraceRow

    try:
        with reading_cell(folder, name) as database:
            number = read_head(database)[0].cell_number
            cycles = list(database.rows(CycleRow, number))
            pulses = sum(1 for _ in database.rows(PulseRow, number))
            seen = [row.unix_s for row in database.rows(TraceRow, number) if row.unix_s][-1:]
    except CellpulseError as error:
        if alone:
            raise
        return f"{name}: {error}"
    parts = [f"discharges {cycles[-1].cycle if cycles else 0}", f"pulses {pulses}"]
    parts += [f"capacity {c.capacity_ah:.3f} Ah" for c in cycles[-1:] if c.capacity_ah]
    parts += [f"health {c.soh:.1%}" for c in cycles[-1:] if c.soh]
    parts += [time.strftime("last seen %Y-%m-%d %H:%M", time.localtime(s)) for s in seen]
    parts += [f"earlier cells {number}"] * bool(number)
    return f"{name}: {', '.join(parts)} ({database_path(folder, name).name})"


def _table(database: "Database", table: str) -> Iterator[tuple[Any, ...]]:
    """Numbers only. A parameter that its pulse did not resolve is left empty."""
    from cellpulse.circuit.model import PARAMETERS
    from cellpulse.store.rows import CycleRow, PulseRow, TraceRow
    from cellpulse_host.logs.stored_cell import fit_of

    if table == "pulses":
        yield *PulseRow._fields[:-1], *PARAMETERS
        for row in database.rows(PulseRow):
            fit = fit_of(row)
            values = (
                None if p in fit.undetermined else getattr(fit.circuit, p) for p in PARAMETERS
            )
            yield *row[:-1], *values
    elif table == "trace":
        yield TraceRow._fields
        yield from database.rows(TraceRow)
    else:
        yield CycleRow._fields
        yield from database.rows(CycleRow)
