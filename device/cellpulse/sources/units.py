"""Units that a header leaves out or gets wrong: settled by the data, or asked for."""

import math

import numpy as np

from cellpulse.errors import CellpulseError
from cellpulse.samples import HIGHEST_CELL_V, Floats
from cellpulse.sources.columns import Layout, plain
from cellpulse.sources.direction import Sign, judge_sign
from cellpulse.sources.formats import CURRENT, STAMP, STAMPS, TEMPERATURE, TIME, UNITS, VOLTAGE
from cellpulse.sources.rows import Rows
from cellpulse.sources.tables.fields import DAY_S

_TIME_UNITS = ("s", "ms", "min", "h", "d", "us")
# The largest cells made are near these. A log beyond them is far more likely in mA or ms.
_MOST_A, _MOST_AH = 1000.0, 700.0


def remedy(layout: Layout, names: dict[int, str]) -> str:
    """The option that gives these quantities these names."""
    if not layout.headers:
        return f"{' and '.join(names.values())} in --columns"
    stated = {q: _name_of(layout, q) for q in sorted(layout.stated)}
    items = [f"{_typable(layout.headers[q])}={name}" for q, name in {**stated, **names}.items()]
    return "--columns " + ",".join(items + [f"every={layout.every_s}"] * bool(layout.every_s))


def _typable(header: str) -> str:
    return header if header.isascii() and header.isidentifier() else plain(header)


def _name_of(layout: Layout, quantity: int) -> str:
    return f"{layout.meanings[quantity].name}_{layout.meanings[quantity].unit}"


def current_name(per_unit: float) -> str:
    unit = {1.0: "a", 1e3: "ma", 1e6: "ua"}[abs(per_unit)]
    return f"current_{unit}" if per_unit > 0 else f"discharge_{unit}"


def settle_units(layout: Layout, early: Rows, timed: bool) -> list[str]:
    """Fill in the layout's units from the first rows. Returns what the user should be told.

    `timed` says that the time was written as dates or durations, which need no unit.
    """
    _settle_voltage(layout, early.columns[VOLTAGE])
    if timed:
        layout.per_unit[TIME] = 1
    notes = [None if timed else _settle_time(layout, early)]
    if math.isnan(layout.per_unit.get(TEMPERATURE, 1)):
        known = early.columns[TEMPERATURE][np.isfinite(early.columns[TEMPERATURE])]
        if known.size and known[0] < 50:  # in any other scale, far too cold for a bench
            layout.per_unit[TEMPERATURE] = 1
        elif known.size:
            option = remedy(layout, {TEMPERATURE: "temperature_c"})
            notes.append(f"Left out the temperature, which has no unit. If it is C, add {option}.")
    if any(math.isnan(layout.per_unit.get(quantity, 1)) for quantity in (TIME, CURRENT)):
        raise _ask(layout, early)
    return [note for note in notes if note]


def _settle_voltage(layout: Layout, values: Floats) -> None:
    some = values[:: values.size // 1000 + 1]
    usual = float(np.median(some[some != 0])) if some.any() else 0.0
    if math.isnan(layout.per_unit[VOLTAGE]):
        layout.per_unit[VOLTAGE] = 1e3 if usual > 100 * HIGHEST_CELL_V else 1
    usual_v = usual / layout.per_unit[VOLTAGE]
    if not -HIGHEST_CELL_V / 10 < usual_v <= HIGHEST_CELL_V:
        raise CellpulseError(
            f"Its voltages are near {usual_v:g} V, which is not one cell's. If they are "
            f"millivolts, use {remedy(layout, {VOLTAGE: 'voltage_mv'})}."
        )
    if (
        layout.per_unit[VOLTAGE] > 1
        and 1 < usual <= HIGHEST_CELL_V
        and VOLTAGE not in layout.stated
    ):
        raise CellpulseError(
            f"Its voltages are near {usual:g} mV, which look like volts. Say which they are with "
            f"{remedy(layout, {VOLTAGE: 'voltage_v'})}, or voltage_mv."
        )


def _settle_time(layout: Layout, early: Rows) -> str | None:
    if TIME not in layout.fields or TIME in layout.stated:
        return None
    values, given = early.columns[TIME], layout.per_unit[TIME]
    unit, basis = _unit_by_stamps(values, early.columns.get(STAMP)), "its dates and times show"
    if unit is None and math.isnan(given):
        dated = (each for each in ("s", "ms") if 1e9 < values[0] / UNITS[TIME][each] < 4e9)
        unit, basis = next(dated, None), "a Unix time of this size is"
        if layout.meanings[TIME].name in STAMPS and 36526 < values[0] < 73051 > values[-1]:
            if np.ptp(values) < 0.05 * values.size:  # 2000 to 2100, at under an hour a row
                unit, basis = "d", "a spreadsheet's date is"
    if unit is None or UNITS[TIME][unit] == given:
        return None
    layout.per_unit[TIME] = UNITS[TIME][unit]
    return f"Took {layout.headers[TIME]!r} to be in {unit}, as {basis}."


def _unit_by_stamps(values: Floats, of_day_s: Floats | None) -> str | None:
    """By the median pace of five stretches, since a test's own clock stops while it is paused."""
    if of_day_s is None:
        return None
    steps, steps_s = np.diff(values), np.diff(of_day_s) % DAY_S
    usable = (steps >= 0) & (steps_s < DAY_S / 2)
    stretches = zip(
        np.array_split(steps[usable], 5), np.array_split(steps_s[usable], 5), strict=True
    )
    paces = [own.sum() / wall_s.sum() for own, wall_s in stretches if wall_s.sum() >= 2]
    if len(paces) < 3:
        return None
    pace = float(np.median(paces))
    return next((unit for unit in _TIME_UNITS if 0.5 < pace / UNITS[TIME][unit] < 2), None)


def _ask(layout: Layout, early: Rows) -> CellpulseError:
    """Offer the likeliest reading, with what it implies, for the user to confirm."""
    names, implied = {}, []
    if math.isnan(layout.per_unit.get(TIME, 1)):
        steps = np.diff(early.columns[TIME])
        step = float(np.median(steps[steps > 0])) if (steps > 0).any() else 1.0
        unit = "ms" if step > 60 else "s" if step >= 0.005 else "h"
        names[TIME] = f"time_{unit}"
        implied.append(f"rows are {step / UNITS[TIME][unit]:.3g} s apart")
    if math.isnan(layout.per_unit.get(CURRENT, 1)):
        current = early.columns[CURRENT]
        sign = judge_sign(layout.scaled(VOLTAGE, early.columns[VOLTAGE]), current)
        per_unit = 1e3 if np.abs(current).max() > 50 else 1.0
        names[CURRENT] = current_name(-per_unit if sign is Sign.DISCHARGE else per_unit)
        way = "discharges" if sign is Sign.DISCHARGE else "charges"
        implied.append(f"the current reaches {np.abs(current).max() / per_unit:.3g} A")
        implied.append(f"a positive one {way} the cell")
    return CellpulseError(
        f"It gives no unit for {' or '.join(repr(layout.headers[each]) for each in names)}. "
        f"If {' and '.join(implied)}, add {remedy(layout, names)} . Otherwise change the names in "
        "that to time_s, time_ms, time_min, time_h, current_a, current_ma, discharge_a or "
        "discharge_ma."
    )


def check_size(layout: Layout, time_s: Floats, current_a: Floats, per_unit: float) -> None:
    """Refuse a current or a charge that no cell has, unless the user has stated the unit."""
    if CURRENT in layout.stated or not layout.headers:
        return
    steps_s = np.diff(time_s)
    usual_s = np.median(steps_s[:: steps_s.size // 1000 + 1]) if steps_s.size else 0.0
    # A long pause may hide anything, and a glitch is one row.
    flows_a = np.minimum(np.abs(current_a[1:]), np.abs(current_a[:-1]))
    moved = np.copysign(flows_a, current_a[1:]) * np.minimum(steps_s, 10 * usual_s)
    passed_ah = np.r_[0.0, np.cumsum(moved)] / 3600
    # From turn to turn, because a log of discharges alone adds up without end.
    turns = np.flatnonzero(np.diff(np.sign(moved)))
    swing_ah = np.abs(np.diff(passed_ah[np.r_[0, turns + 1, -1]])).max()
    peak_a = flows_a.max(initial=0.0)
    if peak_a > _MOST_A or swing_ah > _MOST_AH:
        in_ma = remedy(layout, {CURRENT: current_name(math.copysign(1e3, per_unit))})
        raise CellpulseError(
            f"By its header, {peak_a:.4g} A flow and {swing_ah:.4g} Ah pass, which is too much "
            f"for one cell. If the current is in mA, add {in_ma} ; if the time is in ms, call it "
            f"time_ms likewise; if the cell is that large, say {current_name(per_unit)}."
        )
