"""`cellpulse history`, and `cellpulse report` of a stored cell."""

import csv

import pytest

from tests.device.store.test_keeper import ageing
from tests.helpers import assert_one_clear_line, run

NAME = "<b>=1+1/a"


@pytest.fixture(scope="module")
def stored(tmp_path_factory, profile_path):
    folder, (bench, given_ah) = tmp_path_factory.mktemp("stored"), ageing(4)
    words = ["--state", folder, "--cell-id", NAME]
    run("edge-daemon", "--replay", bench.csv(folder / "log.csv"), "--cell", profile_path, *words)
    return words, given_ah


def test_it_lists_and_exports_what_the_cell_gave(stored, tmp_path):
    words, given_ah = stored
    assert run("cellpulse", "history", *words[:2]).stdout.startswith(f"{NAME}: discharges 4, ")
    cycles = csv.DictReader(run("cellpulse", "history", "cycles", *words).stdout.splitlines())
    assert [float(row["capacity_ah"]) for row in cycles] == pytest.approx(given_ah, rel=0.003)
    for table, column, value in (("pulses", "current_a", -2.0), ("trace", "voltage_v", 2.8)):
        run("cellpulse", "history", table, *words, "-o", tmp_path / "out.csv")
        rows = csv.DictReader((tmp_path / "out.csv").read_text().splitlines())
        assert min(float(row[column]) for row in rows) == pytest.approx(value, abs=0.05)


def test_a_stored_cell_gets_a_report(stored, tmp_path):
    words, given_ah = stored
    result = run("cellpulse", "report", *words, cwd=tmp_path)
    assert float(result.stdout.split()[3]) == pytest.approx(given_ah[-1], rel=0.003), result.stderr
    assert "of its rated 2 Ah" in result.stdout
    [page] = (path.read_text() for path in tmp_path.iterdir())
    assert "&lt;b&gt;=1+1/a" in page and NAME not in page


def test_mistakes_get_one_clear_line_and_lose_nothing(stored):
    words, _ = stored
    [database] = words[1].glob("*.sqlite")
    assert_one_clear_line(run("cellpulse", "history", "cycles", *words[:2]), repr(NAME))
    assert_one_clear_line(run("cellpulse", "history", *words, "-o", database), "-o")
    assert_one_clear_line(run("cellpulse", "history"), "No cell is stored")
    assert_one_clear_line(run("cellpulse", "report"), "either a log")
