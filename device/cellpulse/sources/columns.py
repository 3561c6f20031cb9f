"""Which column holds which quantity, in which unit."""

import re
from dataclasses import dataclass

import numpy as np

from cellpulse.errors import CellpulseError
from cellpulse.samples import Floats

TIME, VOLTAGE, CURRENT, TEMPERATURE = range(4)
_QUANTITIES = ("time", "voltage", "current", "temperature")

# Name: quantity, and how many of its unit make one of ours. For a quantity, earlier names win.
_NAMES: dict[str, tuple[int, float]] = {
    name.replace("_", ""): (quantity, per_unit)
    for quantity, per_unit, names in (
        (TIME, 1, "test_time_s test_time_second time_s"),
        (TIME, 1e3, "test_time_ms test_time_millisecond time_ms"),
        (TIME, 1 / 60, "time_min"),
        (TIME, 1 / 3600, "time_h"),
        (TIME, 1, "unix_time_s unix_time_second"),
        (VOLTAGE, 1, "voltage_v voltage_volt"),
        (VOLTAGE, 1e3, "voltage_mv"),
        (CURRENT, 1, "current_a current_ampere"),
        (CURRENT, 1e3, "current_ma"),
        (CURRENT, -1, "discharge_a"),
        (CURRENT, -1e3, "discharge_ma"),
        (TEMPERATURE, 1, "temperature_c temperature_degc battery_temp_degc"),
        (
            TEMPERATURE,
            1,
            "surface_temperature_degc surface_temperature_celsius surface_temperature_c",
        ),
        (TEMPERATURE, 1, "surface_temperature_t1_degc temperature_t1_degc temperature_t1_celsius"),
        (
            TEMPERATURE,
            1,
            "ambient_temperature_degc ambient_temperature_celsius ambient_temperature_c",
        ),
    )
    for name in names.split()
}
# The Panasonic 18650PF set gives no units, but its other columns give it away.
_PANASONIC_MARKS = {"ah", "batterytempdegc", "chambertempdegc"}
_PANASONIC_NAMES = {"time": "times", "voltage": "voltagev", "current": "currenta"}
_HELP = (
    "Name them in order with --columns, from time_s, time_ms, voltage_v, voltage_mv, current_a, "
    "current_ma, discharge_a, discharge_ma, temperature_c and skip"
)


@dataclass(frozen=True, slots=True)
class Layout:
    width: int  # fields in a row
    fields: dict[int, int]  # quantity: position in the row
    per_unit: dict[int, float]

    def convert(self, table: Floats) -> list[Floats]:
        """From one column for each of `fields` to all four quantities, NaN where absent."""
        columns = [np.full(len(table), np.nan) for _ in _QUANTITIES]
        for column, quantity in enumerate(self.fields):
            np.divide(table[:, column], self.per_unit[quantity], out=columns[quantity])
        return columns


def layout_of_option(text: str, needs_time: bool, needs_current: bool = True) -> Layout:
    typed = text.split(",")
    wanted = [name for name in typed if _plain(name) not in ("", "skip")]
    unknown = [name for name in wanted if _plain(name) not in _NAMES]
    if unknown:
        raise CellpulseError(f"There is no column called {unknown[0]!r}. {_HELP}.")
    layout = _layout([_plain(name) for name in typed])
    if len(layout.fields) < len(wanted):
        raise CellpulseError(f"--columns {text} names one quantity twice. Call one of them skip.")
    if missing := _missing(layout, needs_time, needs_current):
        raise CellpulseError(f"--columns {text} has no {missing}. {_HELP}.")
    return layout


def layout_of_header(header: list[str], needs_current: bool = True) -> Layout | None:
    """None if the row is not a header. An error if it is one, but not enough to go by."""
    names = [_plain(name) for name in header]
    if _PANASONIC_MARKS.intersection(names):
        names = [_PANASONIC_NAMES.get(name, name) for name in names]
    layout = _layout(names)
    needs_current |= any("current" in name for name in names)  # never pass over one
    missing = _missing(layout, True, needs_current)
    if not missing:
        for position in layout.fields.values():
            if names.count(names[position]) > 1:
                raise CellpulseError(f"It has two columns called {header[position]!r}. {_HELP}.")
        return layout
    if sum(any(word in name for word in _QUANTITIES) for name in names) >= 2:
        shown = ", ".join(header)[:100]
        raise CellpulseError(f"Its header ({shown}) has no {missing} in a known unit. {_HELP}.")
    return None


def no_header() -> CellpulseError:
    return CellpulseError(
        f"It has no header naming time, voltage and current, or is not UTF-8 CSV. {_HELP}."
    )


def _plain(name: str) -> str:
    """`Test Time / s`, `TEST_TIME_S` and `TestTime(s)` are one name. `Current (µA)` is not amps."""
    return re.sub("[^a-z0-9]", "", name.lower().replace("µ", "u").replace("μ", "u"))


def _layout(names: list[str]) -> Layout:
    layout = Layout(len(names), {}, {})
    for name, (quantity, per_unit) in _NAMES.items():
        if name in names and quantity not in layout.fields:
            layout.fields[quantity], layout.per_unit[quantity] = names.index(name), per_unit
    return layout


def _missing(layout: Layout, needs_time: bool, needs_current: bool) -> str:
    needed = [TIME] * needs_time + [VOLTAGE] + [CURRENT] * needs_current
    return " or ".join(_QUANTITIES[item] for item in needed if item not in layout.fields)
