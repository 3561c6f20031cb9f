"""Reading the board's settings, changing them, and saying what they amount to."""

import math

from msgspec.structs import asdict

from cellpulse.board.link import Link
from cellpulse.board.settings import Rig, Settings, warnings_of
from cellpulse.board_state import BOARD_WARNINGS, GUARDS, explain
from cellpulse.errors import CellpulseError
from cellpulse_host.board.parts import kind_of


def stored(link: Link) -> tuple[Settings, Rig]:
    settings, rig, *_ = link.introduced()
    assert settings is not None and rig is not None
    return settings, rig


def stored_if_set_up(link: Link) -> tuple[Settings, Rig]:
    settings, rig = stored(link)
    if not rig.set_up:
        raise CellpulseError(f"On {link.name}, {GUARDS['not_set_up']}.")
    return settings, rig


def store(link: Link, settings: Settings) -> tuple[Settings, Rig]:
    """Nothing changes unless all of it is accepted. Returns what the board then says."""
    wanted = asdict(settings)
    for name, value in wanted.items():
        link.ask(f"set {name} {float(value):.7g}")
    link.ask("save")
    found, rig = stored(link)
    for name, value in asdict(found).items():
        if not math.isclose(value, wanted[name], rel_tol=1e-5, abs_tol=1e-6):
            raise CellpulseError(f"The board kept {name} = {value:g}. Check the cable, and repeat.")
    return found, rig


def summary(s: Settings, rig: Rig) -> list[str]:
    lines = [
        f"Sensor {kind_of(s)}: {rig.step_v * 1000:.3g} mV steps, within {s.voltage_tolerance:.1%}"
        + (
            f"; the {s.shunt_ohm:g} ohm shunt reads up to {rig.range_a:.3g} A"
            if s.shunt_ohm
            else ""
        ),
        f"Cell: {rig.stop_v:.2f} V to {s.full_v:.2f} V"
        + (f", under {s.max_c:g} C" if s.thermistor_beta else ""),
    ]
    if s.load_ohm:
        load_a = s.full_v / s.load_ohm
        lines.append(
            f"Load: {load_a:.2f} A and {load_a * s.full_v:.1f} W at most, so use it on cells of "
            f"{load_a:.2g} Ah or more; limits {rig.limit_a:.2f} A and {s.max_hours:g} h"
        )
    return lines


def cautions(s: Settings) -> list[str]:
    found = [BOARD_WARNINGS[code] for code in warnings_of(s)]
    if s.load_ohm and s.load_w < 2 * (power_w := s.full_v**2 / s.load_ohm):
        found.append(f"the resistor will run very hot; fit one for {2 * power_w:.0f} W or more")
    return found


def objection(rig: Rig) -> str | None:
    """Why a rig that has a switch could not load a full cell."""
    if rig.unfit in (None, "no_switch"):
        return None
    return f"a full cell will be refused: {explain(rig.unfit or '')}"
