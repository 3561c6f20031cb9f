"""From the parts on the bench to the board's settings."""

from dataclasses import dataclass, fields
from typing import Any, NamedTuple

from msgspec.structs import asdict

from cellpulse.board.settings import Sensor, Settings
from cellpulse.errors import CellpulseError
from cellpulse.estimate.profile import load_profile


class Kind(NamedTuple):
    sensor: Sensor
    address: int
    divider: float


KINDS = {
    "a0": Kind(Sensor.A0, 0x40, 1.0),
    "25v": Kind(Sensor.A0, 0x40, 5.0),
    "ads1115": Kind(Sensor.ADS1115, 0x48, 1.0),
    "ina226": Kind(Sensor.INA226, 0x40, 1.0),
    "ina219": Kind(Sensor.INA219, 0x40, 1.0),
}
# Gain and offset at worst, near the cut-off, with the drawing's series resistors.
_VOLTAGE_TOLERANCES = {
    Sensor.A0: 0.11,
    Sensor.ADS1115: 0.003,
    Sensor.INA226: 0.005,
    Sensor.INA219: 0.012,
}
_DIVIDER_TOLERANCE = 0.02
_SHUNT_TOLERANCE, LOAD_TOLERANCE = 0.02, 0.05
_LOAD_PATH_OHM = 0.2  # of fuse, MOSFETs and wires, at most
_LOWEST_CUTOFF_V = 2.8  # for a cell of unknown make; pouch cells allow no less
_HEADROOM = 1.25
_UNTOLD = {
    "shunt_ohm": 0.0,
    "load_ohm": 0.0,
    "load_w": 0.0,
    "drain_sense": False,
    "charger": False,
    "thermistor_beta": 0.0,
    "max_c": 45.0,
    "max_hours": 12.0,
    "report_hz": 100,
}


@dataclass(frozen=True, slots=True)
class Parts:
    """What a person states. None keeps what the board has, or else takes the default."""

    sensor: str | None = None
    address: int | None = None
    divider: float | None = None
    shunt_ohm: float | None = None
    load_ohm: float | None = None
    load_w: float | None = None
    tolerance_percent: float | None = None
    drain_sense: bool | None = None
    charger: bool | None = None
    thermistor_beta: float | None = None
    lead_ohm: float | None = None
    cell: str | None = None
    cutoff_v: float | None = None
    max_a: float | None = None
    max_c: float | None = None
    max_hours: float | None = None
    report_hz: int | None = None


def kind_of(settings: Settings) -> str:
    alike = [name for name, kind in KINDS.items() if kind.sensor == settings.sensor]
    return min(alike, key=lambda name: KINDS[name].divider != settings.divider)


def voltage_tolerance(sensor: Sensor, divider: float) -> float:
    """Before calibration."""
    return _VOLTAGE_TOLERANCES[sensor] + (_DIVIDER_TOLERANCE if divider != 1 else 0.0)


def settings_for(parts: Parts, old: Settings | None) -> Settings:
    """A calibration is kept unless the part that it corrects has changed."""
    if old is None and not (parts.sensor and parts.cell):
        raise CellpulseError(
            "A new board needs --sensor and --cell; or give no option, to be asked."
        )
    before: dict[str, Any] = asdict(old) if old else {}
    new: dict[str, Any] = _UNTOLD | before
    if parts.sensor and not (old and parts.sensor == kind_of(old)):
        new |= KINDS[parts.sensor]._asdict() | {"shunt_ohm": 0.0}
    if parts.cell:
        profile = load_profile(parts.cell)
        raised = profile.generic and profile.full_v > 4.0
        cutoff_v = max(profile.cutoff_v, _LOWEST_CUTOFF_V if raised else 0.0)
        new |= {"cutoff_v": cutoff_v, "full_rest_v": profile.full_rest_v, "full_v": profile.full_v}
    stated = {field.name: getattr(parts, field.name) for field in fields(parts)[1:]}
    new |= {
        name: value
        for name, value in stated.items()
        if value is not None and name in Settings.__struct_fields__
    }

    def changed(*names: str) -> bool:
        return any(before.get(name) != new[name] for name in names)

    if changed("load_ohm") and new["load_ohm"] and not parts.load_w:
        raise CellpulseError("Give the load's rating with --load-w, such as 10 for 10 W.")
    if changed("load_ohm", "full_v") and parts.max_a is None:
        expected_a = _HEADROOM * new["full_v"] / new["load_ohm"] if new["load_ohm"] else 0.0
        lowered_a = before["max_a"] if not changed("load_ohm") else 10.0
        new["max_a"] = round(min(expected_a, lowered_a), 4)
    if changed("sensor", "divider"):
        tolerance = voltage_tolerance(new["sensor"], new["divider"])
        new |= {"voltage_gain": 1.0, "voltage_offset_v": 0.0, "voltage_tolerance": tolerance}
        new |= {"lead_ohm": 0.0, "lead_error_ohm": 0.0}
    if parts.lead_ohm is not None:
        new |= {"lead_ohm": parts.lead_ohm, "lead_error_ohm": 0.0002 + 0.05 * parts.lead_ohm}
    if changed("sensor", "shunt_ohm") or (changed("load_ohm") and not new["shunt_ohm"]):
        new |= {"current_gain": 1.0, "current_offset_a": 0.0}
        new["current_tolerance"] = _current_tolerance(new, parts.tolerance_percent)
    elif parts.tolerance_percent is not None:
        new["current_tolerance"] = _current_tolerance(new, parts.tolerance_percent)
    settings = Settings(**new)
    _check(settings)
    return settings


def _current_tolerance(new: dict[str, Any], percent: float | None) -> float:
    if new["shunt_ohm"] or not new["load_ohm"]:
        return percent / 100 if percent else _SHUNT_TOLERANCE
    path_share: float = _LOAD_PATH_OHM / new["load_ohm"]
    return min((percent / 100 if percent else LOAD_TOLERANCE) + path_share, 0.25)


def _check(s: Settings) -> None:
    """What the board would refuse without saying why."""
    has_own_shunt = s.sensor in (Sensor.INA226, Sensor.INA219)
    problems = {
        "This sensor needs --shunt-ohm: a module marked R100 has 0.1, and R010 0.01.": (
            has_own_shunt and not s.shunt_ohm
        ),
        "A0 cannot read a shunt. Leave out --shunt-ohm.": s.sensor == Sensor.A0 and s.shunt_ohm,
        "This sensor takes no divider. Leave out --divider.": has_own_shunt and s.divider != 1,
        f"The cut-off must be below a full cell's {s.full_rest_v:g} V.": s.cutoff_v
        >= s.full_rest_v,
        "A thermistor's beta is 2500 to 5000, such as 3950; give 0 for none.": (
            0 < s.thermistor_beta < 2500
        ),
        f"Leads of {s.lead_ohm:g} ohm would drop over 0.3 V at this load. Fit a better holder.": (
            s.load_ohm and s.lead_ohm * s.full_v > 0.3 * s.load_ohm
        ),
    }
    for problem, holds in problems.items():
        if holds:
            raise CellpulseError(problem)
