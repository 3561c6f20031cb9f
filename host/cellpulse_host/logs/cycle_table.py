"""Battery Archive's table of cycles, which holds counters and no samples."""

from pathlib import Path

import numpy as np

from cellpulse.errors import CellpulseError
from cellpulse.samples import Floats
from cellpulse.sources.columns import plain
from cellpulse.sources.tables.fields import numbers
from cellpulse.sources.tables.files import open_table
from cellpulse.sources.tables.table import Request

CYCLE, DISCHARGE_AH, LOWEST_V = (
    "Cycle Count / 1",
    "Cycle Discharging Capacity / Ah",
    "Min Voltage / V",
)
HIGHEST_V = "Max Voltage / V"
_LABELS = {
    "cycleindex": CYCLE,
    "testtimes": "Test Time / s",
    "chargecapacityah": "Cycle Charging Capacity / Ah",
    "dischargecapacityah": DISCHARGE_AH,
    "minvoltagev": LOWEST_V,
    "maxvoltagev": HIGHEST_V,
}


def read_cycle_table(path: Path) -> dict[str, Floats]:
    """Its columns, by labels in the manner of Battery Data Format."""
    with open_table(path, _is_header) as table:
        if table is None:
            raise CellpulseError("It is not Battery Archive's table of cycles. Drop --per-cycle.")
        places = [list(map(plain, table.top[0])).index(name) for name in _LABELS]
        batches = table.batches(Request(skip=1, numeric=places))
        values = np.hstack([[numbers(batch.column(k)) for k in places] for batch in batches])
        values = values[:, np.isfinite(values[0])]
        if np.isinf(values).any() or not values.size:
            raise CellpulseError("It has no cycles, or text among its numbers. Download it again.")
    return dict(zip(_LABELS.values(), values, strict=True))


def is_cycle_table(path: Path) -> bool:
    if not path.is_file():  # a pipe can be read only once
        return False
    with open_table(path, _is_header) as table:
        return table is not None


def _is_header(row: list[str]) -> bool:
    return set(_LABELS) <= set(map(plain, row))
