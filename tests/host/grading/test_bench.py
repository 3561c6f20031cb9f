"""The real `cellpulse grade` and the real image in simavr, with a person who swaps the cells."""

import math
import signal
import subprocess
import time
from contextlib import contextmanager

import pytest

from cellpulse_host.grading.ledger import Ledger
from tests.firmware.port import plugged_in
from tests.firmware.rig import OPEN, set_up_rig
from tests.helpers import BIN, assert_one_clear_line, run

TINY = "--cell", "nmc", "--rated-ah", "0.014", "--max-c-rate", "60"  # empty in about a minute


@contextmanager
def grading(port, ledger, *words):
    command = [BIN / "cellpulse", "grade", "--port", port, "--ledger", ledger, *words]
    pipes = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
    with subprocess.Popen(command, text=True, **pipes) as process:
        try:
            yield process
        finally:
            process.kill()


def serve(process, rig, cells, until=None):
    """Do as told, and return all that was said."""
    cells, said = iter(cells), ""
    for line in process.stdout:
        said += line
        if "Take the cell out" in line or "lift it out" in line:
            rig.polarity = 0
        elif line.startswith("Insert"):
            rig.set(**{"polarity": 1, **next(cells)})
        if until and until in line:
            break
    return said


def wait_until(condition):
    end_s = time.monotonic() + 120
    while not condition():
        assert time.monotonic() < end_s
        time.sleep(0.01)


def test_a_box_of_cells_is_screened_and_pulsed(tmp_path):
    rig, ledger = set_up_rig(world={"polarity": 0}, report_hz=10, lead_ohm=0.0), tmp_path / "l.csv"
    cells = [
        {"depth": 0.4},
        {"polarity": -1},
        {"forced_v": 1.4},
        {"forced_v": 4.45},
        {"forced_v": math.nan, "r0_ohm": 0.3},
        {"r0_ohm": 0.04, "mosfet": OPEN},
    ]
    with (
        plugged_in(rig) as port,
        grading(port, ledger, "--cell", "nmc", "--rated-ah", "2.5") as process,
    ):
        said = serve(process, rig, cells)
        assert process.wait() == 1 and "[no_current]" in said and "[reversed_cell]" in said, said
    sound, flat, overcharged, stiff, untested = Ledger(ledger).records
    assert sound.r10_ohm == pytest.approx(0.06, rel=0.04) and sound.soh is None  # R0 and R1
    assert [each.grade for each in (sound, flat, overcharged, stiff, untested)] == [
        "unknown",
        "reject",
        "reject",
        "reject",
        "unknown",
    ]
    assert "over-discharged" in flat.reason and "resistance" in stiff.reason
    assert untested.id == "cell-0005" and rig.switchings == 3 and not rig.gate


def test_a_batch_of_full_tests_goes_on_after_a_kill_and_after_ctrl_c(tmp_path):
    rig, ledger = set_up_rig(world={"polarity": 0}, report_hz=10, lead_ohm=0.0), tmp_path / "l.csv"
    words = [*TINY, "--test", "full", "--id", "=1+1", "--id", "<b>", "--id", "half"]
    good, worn = ({"capacity_ah": size, "depth": 0} for size in (0.0135, 0.0105))
    with plugged_in(rig) as port:
        with grading(port, ledger, *words) as process:
            serve(process, rig, [good], until="discharging")
            wait_until(lambda: rig.depth > 0.6)
        wait_until(lambda: not rig.gate)
        with grading(port, ledger, *words) as process:
            serve(process, rig, [{}, worn], until="<b>: discharging")
            wait_until(lambda: rig.depth > 0.3)
            process.send_signal(signal.SIGINT)
            assert process.wait() == 130 and not rig.gate
        with grading(port, ledger, *words) as process:
            said = serve(process, rig, [{"depth": 0.5}])
            assert process.wait() == 0, said
    first, second, half = Ledger(ledger).records
    assert [(each.id, each.grade) for each in (first, second)] == [("=1+1", "A"), ("<b>", "C")]
    assert [first.capacity_ah, second.capacity_ah] == pytest.approx([0.0135, 0.0105], rel=0.01)
    assert "not full" in half.reason and rig.switchings == 4
    assert list(tmp_path.iterdir()) == [ledger]


def test_another_cell_does_not_inherit_an_interrupted_count(tmp_path):
    rig = set_up_rig(world={"capacity_ah": 0.014}, report_hz=10, lead_ohm=0.0)
    words = tmp_path / "l.csv", *TINY, "--test", "full"
    with plugged_in(rig) as port:
        with grading(port, *words) as process:
            serve(process, rig, [{}], until="discharging")
            wait_until(lambda: rig.depth > 0.1)
            process.send_signal(signal.SIGINT)
            process.wait()
        rig.depth = 0
        with grading(port, *words) as process:
            serve(process, rig, [{}], until="cell-0002: discharging")
    record = Ledger(words[0]).of("cell-0001")[-1]
    assert record.capacity_ah is None and "interrupted" in record.reason


def test_a_load_that_does_not_suit_the_cells_is_never_switched_on(tmp_path):
    rig = set_up_rig()
    with plugged_in(rig) as port:
        for cell, rated_ah, phrase in (("nmc", 0.2, "--max-c-rate"), ("lfp", 2, "cellpulse setup")):
            words = "--port", port, "--cell", cell, "--rated-ah", rated_ah
            assert_one_clear_line(run("cellpulse", "grade", *words, cwd=tmp_path), phrase)
    assert rig.switchings == 0
