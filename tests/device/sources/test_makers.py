"""Layouts that makers' software writes, filled with the test cell's rows."""

import numpy as np
import pytest

from cellpulse import CellpulseError, read_log
from tests.helpers import Bench

STEPS = [(0, 60), (-2, 300), (0, 60), (1, 600), (-1, 300)]  # amperes and seconds


@pytest.fixture(scope="module")
def steps():
    cell, parts = Bench(depth=0.3), []
    for current_a, length_s in STEPS:
        before = len(cell.rows)
        parts.append(cell.hold(current_a, length_s).rows[before:])
    return parts


def clock(time_s):
    return f"{time_s // 3600:02.0f}:{time_s // 60 % 60:02.0f}:{time_s % 60:02.0f}"


def neware_layers(steps):
    yield "Cycle Index,Chg. Cap.(Ah),DChg. Cap.(Ah),Chg. Time"
    yield ",Step Index,Step Number,Step Type,Step Time,Capacity(Ah),Energy(Wh),End Voltage(V)"
    yield ",,DataPoint,Time,Total Time,Current(A),Voltage(V),T1(?)"
    yield "1,0.1,0.2,00:10:00,1,1,Rest,00:01:00,0,0,3.9"
    for number, rows in enumerate(steps):
        yield f",{number},{number},CC Chg,00:05:00,0.16,0.6,3.8"
        for k, (t, v, i, c) in enumerate(rows, 1):
            yield f",,{k},{clock(5 * k)},{clock(t)},{i},{v},{c}"


def neware_step_times(steps):
    yield "Cycle ID\tCap_Chg(mAh)\tCap_DChg(mAh)"
    yield "\tStep ID\tStep Type\tStep Time(H:M:S:ms)\tCap(mAh)\tEnd Vol(mV)"
    yield "\t\tRecord ID\tTime(H:M:S:ms)\tVol(mV)\tCur(mA)\tTemperature(?)"
    for number, rows in enumerate(steps):
        yield f"\t{number}\tCC_Chg\t0:05:00:000\t160\t3800"
        for k, (_, v, i, c) in enumerate(rows, 1):
            yield f"\t\t{k}\t{clock(5 * k)}:000\t{v * 1e3:.2f}\t{i * 1e3}\t{c}"


def maccor_unsigned(steps):
    yield "Today's Date:\t14 December 2020"
    yield "Rec#\tCyc#\tStep\tTestTime\tAmps\tVolts\tState\tES\tTemp 1\t"
    for number, rows in enumerate(steps):
        for t, v, i, c in rows:
            state = "RCD"[int(np.sign(i))]
            yield f"1\t0\t{number}\t  0d {clock(t)}\t{abs(i)}\t{v}\t{state}\t0\t{c}\t"


def zketech(steps, scale=1):
    yield "*Step,Mode,Capacity,Energy"
    for number, (current_a, length_s) in enumerate(STEPS):
        mode = ["Wait", "C-CV", "D-CC"][np.sign(current_a)]
        yield f"*1-{number},{mode},{scale * abs(current_a) * length_s / 3600:.3f},0"
    yield "Time(S),Cur(A),Vol(V),Temp(C)"
    yield from (f"{t},{abs(i)},{v},{c}" for rows in steps for t, v, i, c in rows)


@pytest.mark.parametrize("export", [neware_layers, neware_step_times, maccor_unsigned, zketech])
def test_an_export_gives_the_rows_that_went_into_it(tmp_path, steps, export):
    (tmp_path / "log").write_text("\n".join(export(steps)) + "\n")
    np.testing.assert_allclose(read_log(tmp_path / "log").arrays[:4], np.vstack(steps).T)


def test_a_table_of_steps_that_does_not_fit_the_rows_is_refused(tmp_path, steps):
    (tmp_path / "log").write_text("\n".join(zketech(steps, scale=0.6)) + "\n")
    with pytest.raises(CellpulseError, match="no step of 0.1 Ah"):
        read_log(tmp_path / "log")


def test_a_biologic_binary_gives_the_current_that_was_set(data):
    log = read_log(data / "li_symmetric/LiLi_TEGDME_01_GCPL_C05.mpr")
    assert np.median(log.current_a[log.current_a != 0]) == pytest.approx(0.4e-3, rel=0.01)


def test_the_columns_that_fastnda_declares_are_understood(tmp_path, steps, monkeypatch):
    """With no real file at hand, its parser is left out."""
    import polars
    from fastnda.dicts import DTYPE_MAP

    time_s, voltage_v, current_a, _ = np.vstack(steps).T
    known = {"total_time_s": time_s, "voltage_V": voltage_v, "current_mA": 1e3 * current_a}
    assert set(known) < set(DTYPE_MAP)
    frame = polars.DataFrame({name: known.get(name, 0 * time_s) for name in DTYPE_MAP})
    monkeypatch.setattr("fastnda.read", lambda *_, **__: frame)
    (tmp_path / "log.nda").touch()
    arrays = read_log(tmp_path / "log.nda").arrays
    np.testing.assert_allclose(arrays[:3], [time_s, voltage_v, current_a])
