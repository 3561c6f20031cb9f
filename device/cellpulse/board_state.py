"""What the board's guards are doing, and what a person can do about it (docs/board.md)."""

import msgspec

GUARDS = {
    "not_set_up": "the board has not been set up; run `cellpulse setup`",
    "no_switch": "this rig has no load switch; if it has, run `cellpulse setup --load-ohm`",
    "latched": "an earlier trip or test is latched; change the cell, or run `cellpulse clear`",
    "busy": "the load is already on",
    "settling": "the cell has not yet rested for 2 s",
    "no_cell": "there is no cell, or its contact or protection circuit has opened",
    "sensor_failed": "the sensor does not answer; check its supply, SDA, SCL and address",
    "thermistor_failed": "the thermistor is open or shorted; check A1",
    "clipped": "a reading is beyond the sensor's range; look for a short, or a wrong divider",
    "low_voltage": "the cell is at or below the cut-off; disconnect it from any load",
    "high_voltage": "the cell is above its chemistry's limit; stop any charger, and check the "
    "chemistry and the calibration",
    "hot": "the cell is too hot; move it somewhere safe, and let it cool",
    "shunt_range": "the load would exceed the shunt's range; fit a larger load resistance",
    "load_rating": "the load would exceed the resistor's rating; fit one for more watts",
    "current_limit": "the load would exceed the current limit, which is 1.1 A at most without a "
    "thermistor; fit a larger load resistance",
    "high_current": "the current passed its limit; look for a short, or a wrong --load-ohm",
    "no_current": "the load was on but drew nothing; check the fuse, the MOSFET and the shunt",
    "current_reversed": "the load's current read as a charge; run `cellpulse calibrate`",
    "stray_current": "current flows with the load off (a shorted MOSFET?); remove the cell",
    "reversed_cell": "the cell is the wrong way round; remove the cell",
    "time_limit": "the test reached its time limit; raise it with `cellpulse setup --max-hours`",
    "silent_host": "the program that started the load stopped answering",
    "hang": "the sketch hung with the load on, and restarted",
    "interrupted": "the board was reset or lost power with the load on",
    "stopped": "the test was stopped",
    "finished": "the test reached the cut-off",
}

BOARD_WARNINGS = {
    "uncalibrated": "readings rest on the parts' tolerances, and resistance includes the leads; "
    "run `cellpulse calibrate`",
    "no_temperature_guard": "no temperature guard: there is no thermistor, so current is capped",
    "no_switch": "nothing can disconnect the load: this rig has no switch, so stay with it",
    "switch_unwatched": "current is assumed from the load, so a failed MOSFET goes unseen",
}


class BoardState(msgspec.Struct, frozen=True):
    """Each field but `load` is one of GUARDS, or None."""

    load: str  # off, pulse or test
    latch: str | None = None  # what ended the last load, until a person clears it
    alarm: str | None = None  # what is wrong now, and beyond the switch's reach
    refusal: str | None = None  # why the load would be refused now


def explain(guard: str) -> str:
    return f"{GUARDS.get(guard, 'see the firmware')} [{guard}]"
