"""The shipped image in simavr: its build, its stream, its console and its EEPROM."""

import random
import re
import struct
import subprocess
from pathlib import Path

import numpy as np
import pytest
from msgspec.structs import astuple

from cellpulse.board_state import GUARDS
from cellpulse.sources.protocol import encode
from cellpulse_firmware import FIRMWARE_VERSION, IMAGE, SKETCH
from cellpulse_firmware.build import build
from cellpulse_host.board.parts import settings_for
from tests.firmware.rig import (
    KITS,
    OPEN,
    RAM,
    SHORTED,
    Rig,
    Session,
    need,
    parts_of,
    rested,
    set_up_rig,
)

NANO_FLASH_BYTES, RAM_BYTES = 30720, 2048


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    need("arduino-builder")
    folder = tmp_path_factory.mktemp("build")
    return folder, build(folder)


@pytest.fixture(scope="module")
def symbols(built):
    """Addresses in RAM."""
    listing = subprocess.check_output(["avr-nm", built[0] / "cellpulse.ino.elf"], text=True)
    rows = map(str.split, listing.splitlines())
    return {row[2]: int(row[0], 16) & 0xFFFF for row in rows if len(row) == 3}


def test_the_shipped_image_is_what_the_source_builds_for_either_board(built, tmp_path):
    build(tmp_path, board="arduino:avr:uno")
    for folder in (built[0], tmp_path):
        same = (folder / "cellpulse.ino.hex").read_text() == IMAGE.read_text()
        assert same, "run `make firmware`, on Debian 12"


def test_the_sketchs_own_files_compile_without_warnings(built):
    warnings = [line for line in built[1].splitlines() if "warning:" in line]
    assert warnings, "the Arduino core has some, so none at all means that they are switched off"
    assert [line for line in warnings if not line.startswith("/usr/share/arduino/")] == []


def test_a_tenth_of_the_flash_and_a_quarter_of_the_ram_stay_free(built, symbols):
    flash_bytes = int(re.search(r"Sketch uses (\d+)", built[1])[1])
    board = Session(set_up_rig("ads1115"))
    spare = slice(symbols["_end"], RAM.stop)
    board.rig.memory("ram")[spare] = b"\xa5" * (spare.stop - spare.start)
    board.run(0.3).store(settings_for(parts_of("ads1115"), None))
    assert board.run(2.2).ask("test 0") == "OK"
    board.run(0.5).rig.bus = SHORTED
    board.run(0.5).rig.bus = 0
    for line in ("", "clear", "test", "yes", "status", "stop", "status"):
        board.type(line + "\n", 2.2 if len(line) in (0, 5) else 0.4)
    assert board.rig.switchings == 2
    stack = bytes(board.rig.memory("ram")[spare])
    untouched = len(stack) - len(stack.lstrip(b"\xa5"))
    print(f"\nflash {flash_bytes} B; RAM with the deepest stack seen {RAM_BYTES - untouched} B")
    assert flash_bytes <= 0.9 * NANO_FLASH_BYTES and untouched >= RAM_BYTES / 4


def test_ten_minutes_lose_no_sample_while_the_clock_wraps(symbols):
    board = Session(set_up_rig("ads1115", {"capacity_ah": 1.0}))  # the slowest to read
    rig = board.rig
    rig.advance(0.005)
    struct.pack_into("<I", rig.memory("ram"), symbols["now_ms"], 2**32 - 300_003)
    board.dialogue.hear("HELLO")
    assert board.run(2.2).ask("test 0") == "OK"
    greeting_lines = board.decoder.rejected  # meant for a person, before the host spoke
    for _ in range(10):
        rig.write(encode("hello"))  # the longest answer, and at ten minutes a write to EEPROM
        board.run(60.1)
    samples = board.samples
    assert len(samples) > 60_000 and not samples.flags.any()
    assert board.decoder.lost == 0 and board.decoder.rejected == greeting_lines
    assert samples.time_s[0] < 2**32 / 1000 < samples.time_s[-1]
    assert np.abs(np.diff(samples.time_s) - 0.01).max() < 1e-6
    assert samples.time_s[-1] - samples.time_s[0] == pytest.approx(rig.time_s, abs=0.2)
    assert rig.gate and rig.switchings == 1
    print(f"\n{len(samples)} samples; the chip slept for {rig.asleep_s / rig.time_s:.0%}")
    rig.cut_power()  # what was counted up to the last ten minutes outlives that
    result = board.run(0.5).known.result
    assert result.end == "interrupted" and 599 <= result.duration_s <= 600  # in whole seconds
    assert result.charge_ah == pytest.approx(rig.drawn_ah, rel=0.003)


def test_a_pulse_is_timed_across_the_wrap(symbols):
    board = Session(set_up_rig())
    board.rig.advance(0.005)
    struct.pack_into("<I", board.rig.memory("ram"), symbols["now_ms"], 2**32 - 2_700)
    board.dialogue.hear("HELLO")
    assert board.run(2.2).ask("pulse 1") == "OK"
    assert board.run(2).rig.off_s - board.rig.on_s == pytest.approx(1, abs=0.002)
    assert board.state.latch is None


@pytest.mark.parametrize("seed", range(3))
def test_random_bytes_never_switch_the_load_on(seed):
    board, chance = rested(), random.Random(seed)
    board.talks = False
    commands = [encode("pulse 5"), encode("test 0")]
    for _ in range(100):
        damaged = bytearray(chance.choice(commands))
        damaged[chance.randrange(len(damaged) - 1)] ^= 1 << chance.randrange(5)
        noise = [
            chance.randbytes(1000),
            bytes(chance.choices(b"CP1 testyspul*0123456789ABCDEF\n\r", k=1000)),
            (bytes(damaged) + b"\n") * 20,
        ][seed]
        board.rig.write(noise)
        board.run(0.1)
    assert board.rig.switchings == board.rig.resets == board.rig.eeprom_writes == 0
    assert board.decoder.lost == 0
    board.talks = True
    board.rig.write(b"\n")
    assert board.run(0.1).ask("pulse 1") == "OK"


@pytest.mark.parametrize("kit", KITS)
def test_readings_follow_the_cell_and_not_the_supply(kit):
    board = rested(kit, {"supply_v": 4.6, "temperature_c": 38, "depth": 0.4})
    assert board.known.rig.firmware == FIRMWARE_VERSION
    assert board.ask("pulse 2") == "OK"
    samples = board.run(1).samples[-20:]
    step_v = board.known.rig.step_v
    assert samples.voltage_v.mean() == pytest.approx(board.rig.cell_v, abs=step_v / 2 + 0.0005)
    assert samples.current_a.mean() == pytest.approx(-board.rig.drawn_a, rel=0.003)
    assert samples.temperature_c.mean() == pytest.approx(38, abs=0.1)


def test_slower_reports_are_means_that_never_span_an_edge():
    board = rested(report_hz=2)
    assert board.run(0.13).ask("pulse 1.23") == "OK"
    samples = board.run(3).samples
    assert np.median(np.diff(samples.time_s)) == pytest.approx(0.5)
    assert not ((0.01 < -samples.current_a) & (-samples.current_a < 0.7)).any()
    counted_ah = -(samples.current_a[1:] * np.diff(samples.time_s)).sum() / 3600
    assert counted_ah == pytest.approx(board.rig.drawn_ah, rel=0.002)


@pytest.mark.parametrize(
    "kit, fault",
    [("ina226", {"outside_a": 0.9}), ("a0", {"supply_v": 4.1}), ("ina219", {"bus": OPEN})],
)
def test_clipped_and_failed_readings_are_flagged_and_the_sensor_recovers(kit, fault):
    board = rested(kit)
    before = {name: getattr(board.rig, name) for name in fault}
    board.rig.set(**fault)
    samples = board.run(0.3).samples[-20:]
    assert samples.flags.all() and (samples.voltage_v > 3).all()  # 0 V would mean another cell
    board.rig.set(**before)
    assert not board.run(0.3).samples[-20:].flags.any()


def test_a_spike_does_not_trip_but_a_flicker_does():
    board = rested()
    assert board.ask("pulse 10") == "OK"
    for pause_s, gate in ((0.2, 1), (0.01, 0)):
        for _ in range(8):
            board.run(pause_s).rig.forced_v = 2.5
            board.run(0.01).rig.forced_v = 4.0
        assert board.rig.gate == gate


def test_pulses_do_not_wear_the_eeprom():
    board = rested()
    for _ in range(2):
        assert board.ask("pulse 0.5") == "OK"
        board.run(2.7)
    assert (board.rig.switchings, board.rig.eeprom_writes) == (2, 0)


def test_a_rig_with_no_switch_is_told_at_the_start_and_sends_no_current():
    board = Session(set_up_rig("25v", load_ohm=0.0))
    assert "nothing can disconnect the load" in board.type("", 2)
    board.rig.forced_v = 3.0
    assert "ALARM" in board.type("", 0.5) and "[low_voltage]" in board.text
    board.talks = True
    samples = board.run(1.5).samples
    assert len(samples) and np.isnan(samples.current_a).all() and not samples.flags.any()


@pytest.mark.parametrize("ending", ["\n", "\r", "\r\n", ""])
def test_typed_commands_work_in_any_serial_monitor(ending):
    board = Session(set_up_rig(thermistor_beta=0.0))
    assert "no temperature guard" in board.type("", 2.2)
    assert re.search(r"4\.19\d V +-?0\.000 A +load off", board.type(f" Stax\btus{ending}", 0.5))
    assert "Type yes" in board.type(f"TEST{ending}", 0.5)
    board.type(f"yes{ending}", 0.6)
    assert board.rig.gate
    board.type(f"stop{ending}", 0.4)
    assert not board.rig.gate


def test_a_typed_test_needs_no_host_and_its_result_outlives_the_power():
    board = Session(set_up_rig(world={"capacity_ah": 0.003}))
    rig = board.rig
    board.type("", 2.2)
    board.type("test\n")
    live = board.type("yes\n", 12).splitlines()[-1]
    pattern = r"[\d.]+ V +-[\d.]+ A +25\.\d C +[\d.]+ mAh +[\d.]+ Wh +\d+\+-\d+ mOhm +0:00:1\d"
    assert re.fullmatch(pattern, live)
    assert "Latched off: the test reached the cut-off" in board.type("", 6)
    rig.cut_power()
    shown = re.search(r"Capacity ([\d.]+) mAh +([\d.]+) Wh", board.type("", 2.2))
    assert float(shown[1]) == pytest.approx(rig.drawn_ah * 1000, abs=0.06)
    assert float(shown[2]) == pytest.approx(rig.drawn_wh, abs=0.0006)
    assert "Refused" in board.type("test\n")
    rig.depth = 0.5
    board.type("clear\n", 2.2)
    board.type("test\n")
    assert "at least" in board.type("yes\n", 10)


def test_the_consoles_resistance_is_right_within_its_error():
    board = Session(set_up_rig("ads1115", {"lead_ohm": 0.03, "forced_v": 4.0}, lead_ohm=0.03))
    board.type("", 2.2)
    board.type("test\n")
    shown = re.search(r"(\d+)\+-(\d+) mOhm", board.type("yes\n", 12))
    assert abs(int(shown[1]) - 60) <= 1 <= int(shown[2]) <= 6


def test_losing_power_at_any_point_of_a_save_leaves_the_old_settings_or_the_new():
    seen = set()
    for cut_s in np.arange(0.0, 0.14, 0.0067):
        board = Session(set_up_rig()).run(0.4)
        for command in ("set max_c 41.3", "set cutoff_v 3.1", "set lead_ohm 0.0123"):
            assert board.ask(command) == "OK"
        board.rig.write(encode("save"))
        board.run(cut_s).rig.cut_power()
        known = board.run(0.4).known
        seen.add((known.rig.set_up, known.settings.cutoff_v, known.settings.lead_ohm))
    assert seen == {(True, 2.8, 0.0), (True, 3.1, 0.0123)}


def test_what_another_sketch_left_in_eeprom_is_not_taken_for_settings():
    board = Session(Rig())
    board.rig.memory("eeprom")[:] = b"\x01" + random.Random(0).randbytes(1023)
    assert board.run(0.4).state.refusal == "not_set_up" and board.state.latch is None


def test_the_board_refuses_absurd_settings_whatever_the_host():
    board = rested()
    for command in ("cutoff_v 1.5", "cutoff_v nan", "max_c 90", "max_a -1", "full_v 4,2", "x 1"):
        assert board.ask(f"set {command}") not in ("OK", None)
    assert board.ask("set lead_ohm 0.5") == "OK" and board.ask("save") == "inconsistent"
    assert board.ask("pulse 61") is None and board.ask("test nan") is None
    assert board.ask("pulse 5") == "OK" and board.ask("save") == "busy"


def test_format_1_of_the_eeprom_opens_whole():
    board = Session(Rig(**KITS["ina226"][0]))
    stored = (Path(__file__).parents[1] / "fixtures/eeprom_1.txt").read_text()
    board.rig.memory("eeprom")[:] = bytes.fromhex(stored)
    known = board.run(0.4).known
    assert astuple(known.settings) == (
        *(2, 0x40, 1, 0.1, 5.6, 10, False, False, 3950, 2.8, 4.14, 4.2, 0.9375, 45, 12, 100),
        *(1, 0, 0.005, 0.02, 1, 0, 0.03, 0.0017),
    )
    assert (known.state.latch, known.result.end) == ("finished", "finished")
    assert known.result.charge_ah == pytest.approx(0.003, rel=0.01)


def test_the_host_and_the_manual_know_every_guard_and_setting():
    names = {
        name: re.findall(r"^  X\((\w+),", (SKETCH / name).read_text(), re.MULTILINE)
        for name in ("guards.h", "settings.h")
    }
    assert set(names["guards.h"]) - {"none", "running"} == set(GUARDS)
    page = (Path(__file__).parents[2] / "docs/board.md").read_text()
    assert [name for name in [*GUARDS, *names["settings.h"]] if f"`{name}`" not in page] == []
