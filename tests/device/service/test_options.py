"""The file of options, the alerts, and the unit."""

import shutil
import subprocess

import numpy as np
import pytest
from msgspec.structs import replace

from cellpulse import Samples
from cellpulse.daemon import main
from cellpulse.service.alerts import Alerts, Thresholds
from cellpulse.service.status import Status
from cellpulse_host.commands.service import unit
from tests.firmware.rig import need
from tests.helpers import BIN, one_cycle, readings


@pytest.fixture
def parse(tmp_path, monkeypatch):
    found = []
    monkeypatch.setattr("cellpulse.daemon._monitor", found.append)
    monkeypatch.setattr("gc.disable", lambda: None)

    def options_of(text, *words):
        (tmp_path / "a.toml").write_bytes(text if isinstance(text, bytes) else text.encode())
        main(["--config", str(tmp_path / "a.toml"), *words])
        return found[-1]

    return options_of


def test_the_file_holds_options_and_the_command_line_wins(parse, tmp_path):
    text = '\ufeffport = "auto"\r\nrated-ah = 2.5\npulse_every = 60\njson = true\nrecord = true\n'
    text += 'http = 8080\nstate = "kept"\ncell_id = "--demo"\nstarts_full = false\n'
    o = parse(text)
    assert (o.port, o.rated_ah, o.pulse_every, o.json, o.record) == ("auto", 2.5, 60, True, True)
    assert (o.http, o.state, o.cell_id) == (("127.0.0.1", 8080), tmp_path / "kept", "--demo")
    o = parse(text, "--rated-ah", "3", "--test", "capacity")
    assert (o.rated_ah, o.pulse_every, o.test, o.starts_full) == (3, None, "capacity", False)
    assert parse('port = "auto"', "--demo").port is None


@pytest.mark.parametrize(
    "text, phrase",
    [
        ("demo = true\nrated_a = 2", "'rated_a'; is it rated_ah?"),
        ("demo = true\n[mqtt]\nhost = 'x'", "one number or string"),
        ("demo = true\nstate = ''", "is empty"),
        ("demo = 'no'", "true or false"),
        ("demo = true\nevery = true", "one number or string"),
        ("demo = true\nevery = -1", "above 0"),
        ("demo = true\nport = 'x'", "not allowed"),
        ("demo = true\nconfig = 'a.toml'", "unknown key"),
        ("demo = true\nalert_soh = 80", "such as 0.8"),
        ("demo = true\nhttp = 99999", "[HOST:]PORT"),
        ('demo = true\ncell_id = "a\\nb"', "printable"),
        ("port = auto", "not valid TOML"),
        (b"\xff\xfe", "UTF-8"),
        pytest.param("a = " + "[" * 50_000, "not valid TOML", id="deep"),
        pytest.param("#" * 200_000, "over 100000 bytes", id="huge"),
    ],
)
def test_a_bad_file_gets_one_clear_line(parse, capsys, text, phrase):
    with pytest.raises(SystemExit, match="2"):
        parse(text)
    [line] = capsys.readouterr().err.splitlines()
    assert phrase in line


@pytest.fixture
def alerts():
    return Alerts(Thresholds(2.7, 4.25, 50.0, 0.8, 1.5, 10.0))


@pytest.mark.parametrize(
    "code, values",
    [
        ("low_voltage", (2.6, -1, 25)),
        ("high_voltage", (4.3, 1, 25)),
        ("hot", (3.7, 0, 55)),
        ("cold_charge", (3.7, 1, -5)),
    ],
)
def test_an_alert_needs_more_than_a_glitch_and_is_logged_once(alerts, caplog, code, values):
    now_s = [0]

    def hold(values, length_s):
        time_s = now_s[0] + np.arange(10 * length_s) / 10
        alerts.watch_samples(Samples.of(time_s, *(np.full(time_s.size, v) for v in values)))
        now_s[0] += length_s
        return list(alerts.active)

    usual = (3.7, -1, -5)
    assert hold(values, 1) == hold(usual, 5) == []
    assert hold(values, 5) == hold(usual, 5) == hold(values, 5) == [code]
    assert hold(usual, 40) == [] and caplog.text.count("ALERT") == 1


def test_health_alerts_only_when_it_is_surely_low(alerts, profile):
    reading = readings(one_cycle().samples, profile, 1e9)[-1]
    for soh, high, rise, expected in [
        (0.78, 0.9, np.nan, []),
        (0.75, 0.79, 1.4, ["low_health"]),
        (0.78, 0.9, 1.6, ["low_health", "resistance_rise"]),
        (None, None, np.nan, []),
    ]:
        alerts.watch_reading(replace(reading, soh=soh, soh_high=high), rise)
        assert list(alerts.active) == expected


def test_systemd_accepts_the_unit_wherever_the_daemon_is(tmp_path):
    need("systemd-analyze")
    folder = tmp_path / "my 100% $bin"
    folder.mkdir()
    shutil.copy(BIN / "edge-daemon", folder)
    (tmp_path / "cellpulse@.service").write_text(unit(folder))
    command = ["systemd-analyze", "verify", tmp_path / "cellpulse@shed.service"]
    result = subprocess.run(command, capture_output=True, text=True)
    assert result.returncode == 0 and "cellpulse@" not in result.stderr, result.stderr


def test_a_sketch_that_prints_seldom_is_not_taken_for_silent(alerts):
    status = Status("cell", alerts, None)
    for time_s in (0, 60, 120):
        status.take_samples(Samples.of([time_s], [3.7], [0]))
    status.sampled_s -= 65
    assert 5 <= status.overdue_s < 60
