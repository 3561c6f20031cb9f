import pytest
from msgspec.structs import replace

from cellpulse import load_profile
from cellpulse.estimate.reading import WARNINGS
from cellpulse.outputs.panel import Panel
from cellpulse.outputs.plain import plain_line
from tests.helpers import Bench, one_cycle, readings


def test_a_line_gives_the_numbers_or_what_would_make_them_known(profile):
    bench = one_cycle()
    assert f"cap {bench.given_ah:.3f}"[:8] in plain_line(readings(bench.samples, profile)[-1])
    assert "measured soh 100%" in plain_line(readings(bench.samples, profile)[-1])
    resting = Bench().rest().samples
    assert plain_line(readings(resting, None)[-1]) == "300s 4.190V +0.000A soc,cap ? needs --cell"
    assert plain_line(readings(resting, profile)[-1]).endswith("cap ? discharge from full")
    unrated = load_profile("nmc", cutoff_v=2.8)
    assert "soh needs --rated-ah" in plain_line(readings(bench.samples, unrated)[-1])


@pytest.mark.parametrize(
    "change", [{}, {"time_s": 1.8e9, "warnings": tuple(WARNINGS)}, {"voltage_v": None}]
)
def test_lines_are_ascii_within_80_columns(profile, change):
    for reading in readings(one_cycle().samples, profile, 60):
        line = plain_line(replace(reading, **change))
        assert line.isascii() and line.isprintable() and len(line) < 80


def test_the_panel_shows_a_files_name_as_text(profile, capsys):
    panel = Panel("[red]log[/x].csv", None)
    panel.write(readings(one_cycle().samples, profile))
    panel.close()
    shown = capsys.readouterr().out
    assert "[red]log[/x].csv" in shown and "measured" in shown
