"""The rows of a cell's history. Each field is a column of the same name.

`time_s` is the cell's own clock, which runs on from one start to the next. `unix_s` is only a
label, and None in a replay. `cell_number` rises whenever another cell is found in the holder.
"""

from typing import NamedTuple


class CycleRow(NamedTuple):
    cell_number: int
    cycle: int
    time_s: float
    unix_s: float | None
    discharge_ah: float | None
    from_full: bool
    emptied: bool
    measured: bool  # this very discharge measured the capacity
    current_a: float | None
    temperature_c: float | None
    capacity_ah: float | None
    capacity_ah_low: float | None
    capacity_ah_high: float | None
    soh: float | None
    r10_ohm: float | None
    rul_cycles: float | None
    rul_cycles_low: float | None
    rul_cycles_high: float | None


class PulseRow(NamedTuple):
    cell_number: int
    time_s: float
    unix_s: float | None
    current_a: float
    rest_v: float
    temperature_c: float | None
    r10_ohm: float | None
    rmse_v: float
    fit: bytes  # a PulseFit by field name, in MessagePack, which unlike JSON has infinity


class TraceRow(NamedTuple):
    cell_number: int
    stretch: int  # rises at each gap
    time_s: float
    unix_s: float | None
    voltage_v: float | None
    current_a: float | None
    temperature_c: float | None


class LogRow(NamedTuple):
    """How much of a replayed log has been counted."""

    number: int
    first: bytes  # the digest of its first row
    rows: int
    digest: bytes  # of those


Row = CycleRow | PulseRow | TraceRow | LogRow
TABLES: dict[type[Row], str] = {
    CycleRow: "cycles",
    PulseRow: "pulses",
    TraceRow: "trace",
    LogRow: "logs",
}
