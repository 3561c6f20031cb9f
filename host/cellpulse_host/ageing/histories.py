"""Cells' capacities by cycle: reading them from tables, and when each reached a limit."""

from pathlib import Path
from typing import NamedTuple

import numpy as np
import pyarrow
import pyarrow.csv
import pyarrow.parquet

from cellpulse.errors import CellpulseError
from cellpulse.estimate.life import usable_history
from cellpulse.estimate.life_features import without_spikes
from cellpulse.samples import Floats

_CYCLE_NAMES = ("cycle", "row")
_CAPACITY_NAMES = ("capacity_ah", "discharge_ah")
_HELP = "Give a CSV or Parquet table with the columns cell, cycle and capacity_ah."


class History(NamedTuple):
    lab: str  # cells of one table are taken to be of one kind
    cell: str
    cycle: Floats
    capacity_ah: Floats

    @property
    def first_ah(self) -> float:
        """The median of the first ten cycles."""
        return float(np.median(self.capacity_ah[self.cycle < self.cycle[0] + 10]))

    def decline(self) -> tuple[Floats, Floats]:
        """From the peak on: the cycles, and the lowest that the smoothed capacity has been."""
        smooth_ah = without_spikes(self.capacity_ah)
        windows = np.lib.stride_tricks.sliding_window_view(np.pad(smooth_ah, 2, "edge"), 5)
        smooth_ah = np.median(windows, axis=1)
        peak = int(smooth_ah.argmax())
        return self.cycle[peak:], np.minimum.accumulate(smooth_ah[peak:])

    def life(self, end_ah: float) -> float:
        """The cycle at which capacity fell to `end_ah`, or NaN if it never did."""
        cycle, lowest_ah = self.decline()
        return float(np.interp(-end_ah, -lowest_ah, cycle, right=np.nan))


def read_histories(path: Path) -> list[History]:
    """A table without a `cell` column is one cell's."""
    try:
        if path.suffix.lower() in (".parquet", ".pq"):
            table = pyarrow.parquet.read_table(path)
        else:
            table = pyarrow.csv.read_csv(path)
        table = table.rename_columns([name.strip().lower() for name in table.column_names])
        cycle, capacity_ah = (_numbers(table, names) for names in (_CYCLE_NAMES, _CAPACITY_NAMES))
        named = "cell" in table.column_names
        cells = np.array(table["cell"].to_pylist() if named else [path.stem] * cycle.size, str)
    except (pyarrow.ArrowException, OSError, UnicodeError, KeyError, CellpulseError) as error:
        raise CellpulseError(f"Cannot read {path}: {str(error)[:200]}. {_HELP}") from None
    histories = []
    for cell in np.unique(cells):
        rows = cells == cell
        if (np.diff(cycle[rows]) < 0).sum() and np.unique(cycle[rows]).size < 0.7 * rows.sum():
            raise CellpulseError(f"The cycles of {cell} in {path} start over. {_HELP}")
        usable = usable_history(cycle[rows], capacity_ah[rows])
        histories.append(History(str(path) if named else "", str(cell), *usable))
    return histories


def _numbers(table: pyarrow.Table, names: tuple[str, ...]) -> Floats:
    for name in names:
        if name in table.column_names:
            return np.array(table[name].cast("float64").to_numpy())
    raise CellpulseError(f"it has no column {names[0]}")
