"""`edge-daemon` as a user runs it."""

import os
import pty
import select
import signal
import subprocess
import time
import tty
from contextlib import contextmanager, suppress
from pathlib import Path

import pytest
import serial

from cellpulse.estimate.reading import KEEPER_WARNINGS, WARNINGS, Reading
from cellpulse.sources.protocol import encode, encode_sample
from tests.helpers import BIN, Bench, assert_one_clear_line, json_lines, run


@pytest.fixture(scope="module")
def bench():
    return Bench(size_ah=1.8).rest(10, 0.1).hold(-2, 10, 0.1).rest(50, 0.1).discharge().rest()


@pytest.fixture(scope="module")
def log(bench, tmp_path_factory):
    return bench.csv(tmp_path_factory.mktemp("log") / "log.csv")


@contextmanager
def terminal():
    """A pseudo-terminal's near end as a file, and its far end's name."""
    near, far = pty.openpty()
    tty.setraw(far)
    with open(near, "r+b", buffering=0) as file, open(far, "rb"):
        yield file, os.ttyname(far)


def wait_for(condition):
    deadline_s = time.monotonic() + 120
    while not condition():
        assert time.monotonic() < deadline_s
        time.sleep(0.05)


def has_open(process, port):
    with suppress(FileNotFoundError):  # a file was closed between the listing and the look
        return port in map(os.readlink, Path(f"/proc/{process.pid}/fd").iterdir())


@contextmanager
def daemon_on(port, output, *words):
    command = [BIN / "edge-daemon", "--port", port, "--json", *words]
    with (
        output.open("w") as file,
        subprocess.Popen(command, stdout=file, stderr=subprocess.PIPE, text=True) as daemon,
    ):
        try:
            wait_for(lambda: has_open(daemon, port))
            time.sleep(0.5)
            yield daemon
        finally:
            daemon.kill()


def drain(near, process):
    shown = b""
    while process.poll() is None or select.select([near], [], [], 0.2)[0]:
        if select.select([near], [], [], 0.2)[0]:
            shown += near.read(65536)
    return shown


@pytest.mark.parametrize("columns", [False, True])
def test_a_port_gives_the_readings_of_a_file(bench, log, profile_path, tmp_path, columns):
    options, output = ["--cell", profile_path], tmp_path / "out"
    expected = json_lines(run("edge-daemon", "--replay", log, "--json", *options).stdout)
    assert expected[-1]["capacity_source"] == "measured" and expected[-1]["circuit"]
    if columns:
        options += ["--columns", "time_s,voltage_v,current_a,temperature_c"]
        lines = log.read_bytes().splitlines(keepends=True)
    else:
        lines = [b"\xfe\x00boot noise", encode("HELLO board=test")]
        lines += [
            encode_sample(k, round(row[0] * 1000), *row[1:]) for k, row in enumerate(bench.rows)
        ]
    with terminal() as (near, port), daemon_on(port, output, *options) as daemon:
        near.writelines(lines)
        wait_for(lambda: output.read_text().count("\n") >= len(expected))
        daemon.send_signal(signal.SIGTERM)
        assert daemon.wait(60) == 0
    assert json_lines(output.read_text()) == expected


def test_a_pulled_cable_is_said_once_and_what_was_counted_holds(tmp_path):
    output = tmp_path / "out"
    with (
        terminal() as (near, port),
        daemon_on(port, output, "--columns", "voltage_v,current_a", "--every", "999") as daemon,
    ):
        near.write(b"3.7,0\n")
        wait_for(output.read_text)
        near.write(b"3.6,0\n")
        time.sleep(0.5)
        near.close()
        assert "went away" in daemon.stderr.readline()
        daemon.terminate()
        assert daemon.wait(60) == 0 and "went away" not in daemon.stderr.read()
    first, final = json_lines(output.read_text())
    assert (first["voltage_v"], final["voltage_v"]) == (3.7, 3.6)
    assert 0 < first["time_s"] < final["time_s"]


def test_a_port_that_talks_something_else_names_the_options(tmp_path):
    with terminal() as (near, port), daemon_on(port, tmp_path / "out") as daemon:
        near.write(b"3.7,0\n")
        assert daemon.wait(60) == 1
        [line] = daemon.stderr.readlines()
    assert "--columns" in line and "--baud" in line


def test_a_busy_port_is_named():
    with terminal() as (_, port), serial.Serial(port, exclusive=True):
        assert_one_clear_line(run("edge-daemon", "--port", port), "busy")


def test_a_pipe_a_dumb_terminal_and_a_second_port_get_the_same_lines(log, profile_path):
    words = ["--replay", log, "--cell", profile_path, "--every", "120"]
    piped = run("edge-daemon", *words).stdout.splitlines()
    assert len(piped) > 25 and "measured" in piped[-1]
    with terminal() as (near, name), open(name, "wb") as far:
        command = [BIN / "edge-daemon", *words]
        daemon = subprocess.Popen(command, stdout=far, env=os.environ | {"TERM": "dumb"})
        assert drain(near, daemon).decode("ascii").splitlines() == piped
        daemon = subprocess.Popen([*command, "--console", name], stdout=subprocess.DEVNULL)
        assert drain(near, daemon).decode("ascii").split("\r\n")[:-1] == piped
        daemon = subprocess.Popen(command, stdout=far, env=os.environ | {"TERM": "xterm"})
        assert "Capacity" in drain(near, daemon).decode()


def test_a_closed_pipe_ends_quietly(log):
    command = [BIN / "edge-daemon", "--replay", log, "--json"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as daemon:
        daemon.stdout.readline()
        daemon.stdout.close()
        assert (daemon.stderr.read(), daemon.wait(60)) == (b"", 0)


def test_the_demo_identifies_a_pulse_narrows_an_estimate_and_measures():
    result = run("edge-daemon", "--demo", "--json")
    found = json_lines(result.stdout)
    assert result.returncode == 0 and all("simulated" in each["warnings"] for each in found)
    estimates = [each for each in found if each["capacity_source"] == "estimated"]
    first, final = (
        each["capacity_ah_high"] - each["capacity_ah_low"] for each in (estimates[0], estimates[-1])
    )
    assert final < 0.6 * first
    assert estimates[0]["circuit"] and not estimates[0]["circuit_undetermined"]
    assert found[-1]["capacity_source"] == "measured"
    assert (
        estimates[-1]["capacity_ah_low"]
        < found[-1]["capacity_ah"]
        < estimates[-1]["capacity_ah_high"]
    )


BAD = {
    "": "required",
    "--demo --replay x": "not allowed",
    "--replay missing.csv": "No such file",
    "--replay .": "directory",
    "--replay empty": "is empty",
    "--replay noise": "no header",
    "--replay log.csv --cell nimh": "nmc, nca, lco, lfp",
    "--replay log.csv --cell empty": "not a valid profile",
    "--replay log.csv --cell nmc --rated-ah 2500": "2.5",
    "--replay log.csv --cell nmc --rated-ah nan": "above 0",
    "--replay log.csv --cell nmc --cutoff-v 4.1": "cut-off",
    "--replay log.csv --every 0": "above 0",
    "--replay log.csv --columns time_s,volts": "'volts'",
    "--replay log.csv --capacity-model .": "train capacity",
    "--replay log.csv --console missing": "no port",
    "--port missing": "no port",
    "--port log.csv": "not a serial port",
    "--port missing --columns current_a": "no voltage",
    "--demo --load-a 1 --load-ohm 4": "not allowed with",
}


@pytest.mark.parametrize("words", BAD)
def test_bad_input_gets_one_clear_line(log, words):
    (log.parent / "empty").write_bytes(b"")
    (log.parent / "noise").write_bytes(bytes(range(256)) * 9)
    assert_one_clear_line(run("edge-daemon", *words.split(), cwd=log.parent), BAD[words])


def test_the_manual_explains_every_key_and_warning():
    page = (Path(__file__).parents[2] / "docs/readout.md").read_text()
    names = {name.removesuffix("_low").removesuffix("_high") for name in Reading.__struct_fields__}
    assert [name for name in [*names, *WARNINGS, *KEEPER_WARNINGS] if f"`{name}`" not in page] == []
