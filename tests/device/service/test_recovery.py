"""The faults of months in the field, on the real `edge-daemon`."""

import fcntl
import os
import random
import socket
import threading
import time
import urllib.request
from types import SimpleNamespace

import pytest

from benchmarks.service import kill_at_random
from benchmarks.stand_in import Daemon, StandIn
from cellpulse import read_log
from cellpulse.outputs.background import Background
from cellpulse.ports import BoardIdentity
from cellpulse.sources.protocol import ProtocolDecoder, encode_sample
from cellpulse.store.files import reading_cell
from cellpulse.store.rows import TraceRow
from tests.firmware.port import plugged_in
from tests.firmware.rig import set_up_rig
from tests.helpers import assert_one_clear_line, json_lines, one_cycle, run


def test_kills_lose_no_cycle_and_under_a_minute(tmp_path):
    """The benchmark does this 100 times."""
    lost_cycles, lost_s, cycles = kill_at_random(tmp_path, kills=3)
    assert lost_cycles == 0 and lost_s <= 60 and cycles >= 1


def test_a_replay_carries_on_where_the_last_one_stopped(tmp_path, profile_path):
    bench = one_cycle().charge().rest().discharge().rest()
    whole = bench.csv(tmp_path / "whole.csv")
    del bench.rows[len(bench.rows) * 9 // 10 :]
    words = ["--json", "--every", "1e5", "--cell", profile_path, "--replay"]
    expected = json_lines(run("edge-daemon", *words, whole).stdout)[-1]
    assert not os.listdir(os.environ["XDG_STATE_HOME"])
    for log in (bench.csv(tmp_path / "part.csv"), whole):
        result = run("edge-daemon", *words, log, "--state", tmp_path / "state")
    assert json_lines(result.stdout)[-1] == expected and expected["cycles"] == 2


def test_no_damaged_line_becomes_a_sample():
    rng, lines, truth = random.Random(1), [], {}
    for k in range(100_000):
        values = round(rng.uniform(3, 4), 4), round(rng.uniform(-2, 2), 3), 25.0
        truth[k / 100], line = values, bytearray(encode_sample(k, 10 * k, *values))
        for _ in range(rng.randint(1, 3) * (rng.random() < 0.05)):
            at = rng.randrange(len(line))
            noise = [b"", rng.randbytes(rng.randint(1, 4)), b"%d" % rng.randrange(10)]
            line[at : at + rng.randint(0, 3)] = rng.choice(noise)
        lines.append(line)
    decoder = ProtocolDecoder()
    block = decoder.feed(b"".join(lines))
    found = zip(*(column.tolist() for column in block.arrays[:4]), strict=True)
    assert all(truth[time_s] == tuple(values) for time_s, *values in found)
    assert len(block) > 94_000 and decoder.rejected > 4000


def test_readings_resume_after_a_replug_with_the_gap_marked(tmp_path):
    words = ["--cell", "nmc", "--rated-ah", "2", "--alert-silent-s", "1", "--record", tmp_path]
    with StandIn(tmp_path / "port") as board, Daemon("--port", board.port, *words) as daemon:
        daemon.reading()
        second = run("edge-daemon", "--port", board.port)
        board.unplug()
        daemon.until(lambda: "went away" in daemon.log and "ALERT silent" in daemon.log)
        board.values = (3.79, 0.0, 25.0)
        board.plug_in()
        after = daemon.reading(lambda reading: reading["voltage_v"] == 3.79)
        assert daemon.stop() == 0 and "silent has cleared" in daemon.log
    assert_one_clear_line(second, "Another daemon", "--cell-id")
    times_s = [reading["time_s"] for reading in daemon.readings]
    assert "gap" in after["warnings"] and times_s == sorted(times_s)
    assert read_log(tmp_path / "cell.0001.bdf.csv").time_s[-1] == times_s[-1]


def usb(device, serial_number, location):
    return SimpleNamespace(
        device=device, vid=1, pid=2, serial_number=serial_number, location=location
    )


@pytest.mark.parametrize(
    "before, after, found",
    [
        ([usb("/a", "S", "1")], [usb("/a", "T", "1"), usb("/b", "S", "2")], "/b"),
        ([usb("/a", "S", "1")], [usb("/a", "T", "1")], None),
        ([usb("/a", None, "1")], [usb("/a", None, "2"), usb("/b", None, "1")], "/b"),
        ([usb("/a", None, "1")], [usb("/a", None, "2")], None),
        ([usb("/a", "S", "1"), usb("/b", "S", "2")], [usb("/b", "S", "2")], None),
    ],
)
def test_a_renamed_board_is_found_and_no_other(monkeypatch, before, after, found):
    monkeypatch.setattr("serial.tools.list_ports.comports", lambda: before)
    identity = BoardIdentity("/a")
    monkeypatch.setattr("serial.tools.list_ports.comports", lambda: after)
    assert identity.find() == found


def test_a_replug_of_the_real_firmware_ends_a_test_for_good_but_not_the_pulses(tmp_path):
    port = tmp_path / "port"
    for words in (["--test", "capacity"], ["--pulse-every", "10", "--pulse-s", "1"]):
        rig = set_up_rig(report_hz=20)
        with plugged_in(rig) as name:
            port.symlink_to(name)
            daemon = Daemon("--port", port, *words)
            daemon.until(lambda r=rig, w=words: r.switchings and ("--test" in w or not r.gate))
            port.unlink()
        rig.cut_power()
        before = rig.switchings
        with daemon, plugged_in(rig) as name:
            port.symlink_to(name)
            if "--test" in words:
                assert daemon.wait(120) == 1 and rig.switchings == before and not rig.gate
            else:
                daemon.until(lambda rig=rig, before=before: rig.switchings > before)
                assert daemon.stop() == 0 and not rig.gate
            port.unlink()


@pytest.mark.parametrize("reader", ["stalled", "gone"])
def test_sampling_goes_on_without_a_reader(tmp_path, reader):
    def samples():
        with urllib.request.urlopen(f"{daemon.url()}metrics") as answer:
            lines = answer.read().decode().splitlines()
        return next(float(each.split()[1]) for each in lines if each.startswith("cellpulse_samp"))

    words = ["--http", "0", "--every", "0.01"]
    with (
        StandIn(tmp_path / "port", 100) as board,
        Daemon("--port", board.port, *words, reads=False) as daemon,
    ):
        fcntl.fcntl(daemon.stdout, fcntl.F_SETPIPE_SZ, 4096)
        if reader == "gone":
            daemon.stdout.close()
        first = daemon.until(samples)
        daemon.until(lambda: time.sleep(0.2) or samples() > first + 100)
        assert daemon.stop() == 0


def test_a_stalled_output_keeps_only_the_newest_readings():
    taken, gate = [], threading.Event()
    stalled = SimpleNamespace(write=lambda batch: gate.wait() and taken.extend(batch), close=list)
    output = Background(stalled, needed=True)
    for k in range(50_000):
        output.write([k])
    gate.set()
    output.close()
    assert taken[-10_000:] == list(range(40_000, 50_000)) and len(taken) <= 10_050


def test_with_nowhere_to_save_a_board_is_still_watched(tmp_path, monkeypatch):
    (tmp_path / "file").touch()
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path / "file"))
    with StandIn(tmp_path / "port") as board, Daemon("--port", board.port) as daemon:
        daemon.reading()
        assert daemon.stop() == 0 and daemon.log.count("ALERT not_saving") == 1
    assert_one_clear_line(run("edge-daemon", "--demo", "--state", tmp_path / "file"), "--state")


def test_under_systemd_it_is_ready_without_a_board_and_saves_as_it_stops(tmp_path):
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as systemd:
        systemd.bind("")  # an abstract address
        systemd.settimeout(300)
        address = f"@{systemd.getsockname()[1:].decode()}"
        env = os.environ | {"NOTIFY_SOCKET": address, "WATCHDOG_USEC": "1000000"}
        words = ["--port", tmp_path / "port", "--state", tmp_path]
        assert_one_clear_line(run("edge-daemon", *words, "--test", "capacity", env=env), "repeat")
        rig = set_up_rig(report_hz=20)
        with Daemon(*words, "--pulse-every", "30", env=env) as daemon, plugged_in(rig) as name:
            assert [systemd.recv(99) for _ in range(3)] == [b"READY=1", *[b"WATCHDOG=1"] * 2]
            (tmp_path / "port").symlink_to(name)
            first_s = daemon.reading()["time_s"]
            loaded = daemon.reading(lambda reading: reading["current_a"] < -0.5)
            assert loaded["time_s"] >= first_s + 30  # a restart brings no pulse forward
            assert daemon.stop() == 0 and not rig.gate
    with reading_cell(tmp_path, "cell") as database:
        assert list(database.rows(TraceRow))[-1].time_s > daemon.readings[-1]["time_s"] - 10
