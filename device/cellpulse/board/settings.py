"""What the board stores, and what it says of its rig and its latest test."""

import enum
import math

import msgspec

from cellpulse.accuracy import Accuracy

_CLOCK_TOLERANCE = 0.005  # an Uno's ceramic resonator, which times every count of charge
_MOST_LEAD_OHM = 0.15  # a spring holder with thin wires


class Sensor(enum.IntEnum):
    A0 = 0
    ADS1115 = 1
    INA226 = 2
    INA219 = 3


class Settings(msgspec.Struct, frozen=True, kw_only=True):
    """As in the sketch's settings.h, which also holds each one's range."""

    sensor: Sensor
    address: int
    divider: float
    shunt_ohm: float  # 0: no current sensor
    load_ohm: float  # 0: no switch
    load_w: float
    drain_sense: bool
    charger: bool
    thermistor_beta: float  # 0: no thermistor
    cutoff_v: float
    full_rest_v: float
    full_v: float
    max_a: float
    max_c: float
    max_hours: float
    report_hz: int
    voltage_gain: float
    voltage_offset_v: float
    voltage_tolerance: float  # this and the next are shares, at worst
    current_tolerance: float
    current_gain: float  # negative for a shunt wired the other way round
    current_offset_a: float
    lead_ohm: float
    lead_error_ohm: float  # a standard error; 0 until the leads are measured


class Rig(msgspec.Struct, frozen=True):
    """What the board works out from its settings."""

    firmware: int
    set_up: bool
    step_v: float
    range_a: float  # 0 without a shunt
    limit_a: float
    stop_v: float  # the cut-off, raised by the voltage's tolerance
    unfit: str | None = None  # the guard that would refuse the load to a full cell


class Result(msgspec.Struct, frozen=True):
    """The board's own count of its latest test."""

    end: str  # a guard's name
    charge_ah: float
    energy_wh: float
    duration_s: float
    start_v: float
    r10_ohm: float  # 0 if it ended within 10 s


def accuracy_of(settings: Settings, rig: Rig) -> Accuracy:
    """A part is taken to lie anywhere within its tolerance, with equal chance."""
    voltage, current, clock = (
        tolerance / math.sqrt(3)
        for tolerance in (settings.voltage_tolerance, settings.current_tolerance, _CLOCK_TOLERANCE)
    )
    # With no shunt, current is voltage over the load's resistance, and shares the voltage's error.
    both = math.hypot(voltage, current)
    return Accuracy(
        voltage_share=voltage,
        current_share=math.hypot(current if settings.shunt_ohm else both, clock),
        resistance_share=both if settings.shunt_ohm else current,
        voltage_step_v=rig.step_v,
        lead_error_ohm=settings.lead_error_ohm,
        most_lead_ohm=0.0 if settings.lead_error_ohm else _MOST_LEAD_OHM,
    )


def warnings_of(settings: Settings) -> tuple[str, ...]:
    """Keys of BOARD_WARNINGS."""
    switched = settings.load_ohm > 0
    holds = {
        "no_switch": not switched,
        "no_temperature_guard": switched and not settings.thermistor_beta,
        "switch_unwatched": switched and not (settings.shunt_ohm or settings.drain_sense),
        "uncalibrated": settings.voltage_tolerance > 0.02
        or (switched and not settings.lead_error_ohm),
    }
    return tuple(code for code, held in holds.items() if held)
