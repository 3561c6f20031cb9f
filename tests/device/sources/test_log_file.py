import gzip
import io
import time
import zipfile
from unittest import mock

import numpy as np
import openpyxl
import pandas as pd
import pyarrow
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from benchmarks import measured
from cellpulse import CellpulseError, read_log
from cellpulse.sources.replay import replay_blocks

HEADER = "time_s,voltage_v,current_a,temperature_c\n"
ROWS = "0,4.125,0,25.5\n1.5,4.0,-1.25,25.5\n3,3.875,-1.25,26\n"
EXPECTED = [[0, 1.5, 3], [4.125, 4.0, 3.875], [0, -1.25, -1.25], [25.5, 25.5, 26]]
CLEAN = HEADER + ROWS

SAME = {
    "clean": CLEAN,
    "bdf labels": "Test Time / s,Voltage / V,Current / A,Surface Temperature / degC\n" + ROWS,
    "bdf names": "test_time_second,voltage_volt,current_ampere,temperature_t1_celsius\n" + ROWS,
    "panasonic": "Time,Voltage,Current,Battery_Temp_degC\n" + ROWS,
    "brackets": "Time(s),Voltage (V),Current [A],Temperature (°C)\n" + ROWS,
    "upper case": CLEAN.upper(),
    "bom and crlf": "\ufeff" + CLEAN.replace("\n", "\r\n"),
    "decimal commas": CLEAN.replace(",", ";").replace(".", ","),
    "tabs": CLEAN.replace(",", "\t"),
    "spaces": CLEAN.replace(",", " , "),
    "quotes": '"' + CLEAN.replace(",", '","').replace("\n", '"\n"')[:-1],
    "line breaks in quotes": "time_s,voltage_v,note,current_a,temperature_c\n"
    '0,4.125,,0,25.5\n1.5,4.0,"load on,\n\nfan off",-1.25,25.5\n3,3.875,"a\nb",-1.25,26\n',
    "title": "Voltage over time, current test\n\n" + CLEAN,
    "empty rows": CLEAN.replace("\n", "\n\n,,,\n"),
    "units row": HEADER + "s,V,A,C\n" + ROWS,
    "trailing separators": HEADER + ROWS.replace("\n", ",\n"),
    "no last newline": CLEAN[:-1],
    "cut-off last line": CLEAN + "4.5,3.8,-1",
    "a row with a value missing": CLEAN + "4,,-1,26\n5,3.8,#DIV/0!,26\n",
    "a stray time": CLEAN.replace("3,3.875", "0,3.9,-1.25,26\n3,3.875"),
    "camel case": "TestTime(s),Voltage(V),Current(A),AmbientTemperature(DegC)\n" + ROWS,
    "typeset minus": CLEAN.replace("-", "\N{MINUS SIGN}"),
    "text column": "mode," + HEADER + "".join(f"CC 1,{row}\n" for row in ROWS.split()),
    "cut within its last number": CLEAN + "4.5,3.8,-1,2",
    "a title that reads like a header": "Time, voltage, current\nvoltage time current\n" + CLEAN,
    "spaces alone": CLEAN.replace(",", "  "),
    "index column": "," + HEADER + "".join(f"{k},{row}\n" for k, row in enumerate(ROWS.split())),
    "units in their own row": "Time,Voltage,Current,Temp\n[s],[V],[A],[°C]\n" + ROWS,
    "short names": "t (s),U (V),I (A),T (°C)\n" + ROWS,
    "quoted decimal commas": HEADER
    + '0,"4,125",0,"25,5"\n"1,5",4,"-1,25","25,5"\n3,"3,875","-1,25",26',
    "fahrenheit": "time_s,voltage_v,current_a,Temperature (°F)\n"
    + ROWS.replace("25.5", "77.9").replace("26", "78.8"),
    "discharge is positive": "Time (s),Voltage (V),Current (A),Temp (C)\n" + ROWS.replace("-", ""),
    "direction in a column": "State,"
    + HEADER
    + "".join(f"{m},{row.replace('-', '')}\n" for m, row in zip("RDD", ROWS.split(), strict=True)),
    "milli": "time_ms,voltage_mv,discharge_ma,temperature_c\n"
    "0,4125,0,25.5\n1500,4000,1250,25.5\n3000,3875,1250,26",
}


def read(tmp_path, text, **options):
    (tmp_path / "log.csv").write_bytes(text.encode())
    return [array.tolist() for array in read_log(tmp_path / "log.csv", **options).arrays[:4]]


@pytest.mark.parametrize("name", SAME)
def test_a_file_as_people_save_it_reads_as_the_clean_one(tmp_path, name):
    np.testing.assert_allclose(read(tmp_path, SAME[name]), EXPECTED, rtol=1e-12)


def test_a_quoted_line_break_survives_the_end_of_any_chunk(tmp_path):
    for characters in range(50, 100):
        with mock.patch("cellpulse.sources.tables.text._CHUNK_CHARACTERS", characters):
            assert read(tmp_path, SAME["line breaks in quotes"]) == EXPECTED


def test_columns_name_a_file_with_any_header_or_none(tmp_path):
    for header in ("", "t,u,i,T\n"):
        assert read(tmp_path, header + ROWS, columns=HEADER.strip()) == EXPECTED


def test_a_log_without_current_is_read_only_where_none_is_needed(tmp_path):
    (tmp_path / "log.csv").write_text("time_s,voltage_v\n0,4.1\n1,4\n")
    for columns in (None, "time_s,voltage_v"):
        replayed = replay_blocks(str(tmp_path / "log.csv"), columns, needs_current=False)
        whole = read_log(tmp_path / "log.csv", columns, needs_current=False)
        for log in (whole, *replayed):
            assert log.voltage_v.tolist() == [4.1, 4]
            assert np.isnan(log.current_a).all() and not log.flags.any()
    assert read(tmp_path, CLEAN + "4,3.8,,26\n", needs_current=False) == EXPECTED


def test_columns_settle_what_a_header_leaves_open(tmp_path):
    text = "t,voltage,I,temperature_c\n0,4125,0,25.5\n1500,4000,1250,25.5\n3000,3875,1250,26\n"
    assert read(tmp_path, text, columns="t=time_ms,i=discharge_ma") == EXPECTED
    assert (
        read(tmp_path, text, columns="skip,voltage_mv,discharge_ma,temperature_c,every=1.5")
        == EXPECTED
    )
    with pytest.raises(CellpulseError, match="no column called clock"):
        read(tmp_path, CLEAN, columns="clock=time_ms")


TIMES = [  # each 2.5 s and then 60 s apart
    ("2027-01-01 23:59:59", "2027-01-02T00:00:01.500", "2027-01-02T00:01:01.5Z"),
    ("2027-03-28T01:59:59+01:00", "2027-03-28T03:00:01.5+02:00", "2027-03-28T01:01:01.5Z"),
    ("01/02/2027 23:59:59", "02/02/2027 00:00:01.5", "02/02/2027 00:01:01.5"),
    ("1/2/27 11:59:59 PM", "1/3/27 12:00:01.5 AM", "1/3/27 12:01:01.5 AM"),
    ("31.12.2026 23:59:59", "01.01.2027 00:00:01.5", "01.01.2027 00:01:01.5"),
    ("23-Nov-23 3:56:11 PM", "23-Nov-23 3:56:13.5 PM", "23-Nov-23 3:57:13.5 PM"),
    tuple(46421 + seconds / 86400 for seconds in (0, 2.5, 62.5)),
    ("23:59:59", "24:00:01.5", "24:01:01:500"),
    ("  0d 23:59:59", "  1d 00:00:1.5", "1.00:01:01.5"),
]


@pytest.mark.parametrize("times", TIMES, ids=lambda times: str(times[0]))
def test_dates_and_durations_count_as_seconds(tmp_path, times):
    text = "Timestamp,voltage_v,current_a\n" + "".join(f"{each},4,0\n" for each in times)
    assert np.diff(read(tmp_path, text)[0]) == pytest.approx([2.5, 60], abs=1e-5)


def test_a_time_of_day_passes_midnight_with_or_without_its_date(tmp_path):
    moments = pd.date_range("2027-01-31 23:59:58", periods=6, freq="s")
    for header, form in (("Time", "%H:%M:%S"), ("Date,Time", "%d/%m/%Y,%H:%M:%S")):
        rows = "".join(f"{moment:{form}},4,0\n" for moment in moments)
        assert np.diff(read(tmp_path, f"{header},Volts,Amps\n{rows}")[0]).tolist() == [1] * 5


def test_a_vague_header_is_not_taken_for_the_time(tmp_path):
    rows = "".join(f"2027-01-01 10:00:0{k},25,40,3,4,0\n" for k in range(3))
    assert read(tmp_path, "Timestamp,T,H,Min,Volts,Amps\n" + rows)[0] == [0, 1, 2]


def test_a_header_with_the_wrong_unit_of_time_yields_to_the_dates(tmp_path, caplog):
    rows = "".join(f"{k},2027-01-01 10:{k:02}:00,4,0\n" for k in range(30))
    assert read(tmp_path, "time_s,Date Time,voltage_v,current_a\n" + rows)[0][-1] == 29 * 60
    assert "in min" in caplog.text


@settings(max_examples=25)
@given(st.lists(st.integers(4, 30), min_size=2, max_size=8), st.integers(40, 400), st.booleans())
def test_restarts_and_strays_are_mended_wherever_chunks_are_cut(
    tmp_path_factory, lengths, size, stray
):
    lines, total_s = ["time_s,voltage_v,current_a"], 0
    for step, length in enumerate(lengths):
        lines += [f"{k},4,{step % 2}" for k in range(1, length + 1)]
        total_s += length
    if stray:
        lines.insert(3, "0,4,0")
    with mock.patch("cellpulse.sources.tables.text._CHUNK_CHARACTERS", size):
        time_s = read(tmp_path_factory.getbasetemp(), "\n".join(lines) + "\n")[0]
    assert time_s == list(range(1, total_s + 1))


@pytest.mark.parametrize("ending", ["gz", "bz2", "xz", "zst", "parquet", "xlsx"])
def test_other_containers(tmp_path, ending):
    table, path = pd.read_csv(io.StringIO(CLEAN)), tmp_path / f"log.bdf.{ending}"
    if ending == "zst":
        path.write_bytes(pyarrow.compress(CLEAN.encode(), "zstd", asbytes=True))
    else:
        {"parquet": table.to_parquet, "xlsx": table.to_excel}.get(ending, table.to_csv)(path)
    assert [array.tolist() for array in read_log(path).arrays[:4]] == EXPECTED
    path.write_bytes(path.read_bytes()[:-30])
    with pytest.raises(CellpulseError, match="Cannot read"):
        read_log(path)


def test_sheets_that_continue_a_log_are_joined_and_another_cell_is_not(tmp_path):
    table = pd.DataFrame({"time_s": range(12), "voltage_v": 4, "current_a": [0] * 6 + [1] * 6})
    for name, second in (("one", table[6:]), ("two", table[6:].assign(time_s=range(6)))):
        with pd.ExcelWriter(tmp_path / f"{name}.xlsx") as book:
            table[:2].assign(cycle=1).to_excel(book, sheet_name="Statistics", index=False)
            table[:6].to_excel(book, sheet_name="Channel_1", index=False)
            second.to_excel(book, sheet_name="Channel_1_1", index=False)
    assert read_log(tmp_path / "one.xlsx").time_s.tolist() == list(range(12))
    with pytest.raises(CellpulseError, match="Several of its sheets"):
        read_log(tmp_path / "two.xlsx")


def test_bombs_are_refused_before_they_are_unpacked(tmp_path):
    for name, unit in (("rows", b"1,4,0,25\n"), ("blank", b"\n"), ("line", b"1")):
        member = gzip.compress(unit * (10_000_000 // len(unit)))
        (tmp_path / f"{name}.gz").write_bytes(gzip.compress(HEADER.encode()) + member * 1000)
    book = openpyxl.Workbook()
    book.active["A1"] = book.active["XFD1000000"] = 1
    book.save(tmp_path / "sparse.xlsx")
    with zipfile.ZipFile(tmp_path / "packed.xlsx", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("xl/sharedStrings.xml", " " * 20_000_000)
    for path in tmp_path.iterdir():
        started_s = time.process_time()
        with pytest.raises(CellpulseError, match="unpacks to|line of over|far outside"):
            read_log(path)
        assert time.process_time() - started_s < 5  # the .gz files hold 10 GB


REFUSED = {
    "": "is empty",
    HEADER: "No row",
    "hello\nworld\n": "no header",
    "time,voltage,current\n1,2,3\n": "no unit for 'time' or 'current'.*time=time_s,current=",
    "time_s,voltage_v\n1,2\n": "no current",
    "time_s,voltage_v,voltage_v,current_a\n1,2,3,4\n": "two columns",
    "time_s,voltage_v,Current (kA)\n1,3,3\n": "no current in a known unit",
    "time_s\tvoltage_v\tcurrent_ma\n1\t3.7\t-1,250\n": "thousands",
    HEADER + "0,-3.7,0,25\n": "not one cell's",
    HEADER + "0,4125,0,25\n": "voltage_mv",
    HEADER + "0,4,125,0,25,5\n": "Line 2 has 6 fields",
    CLEAN + "4,3.8\n5,3.8,-1,25,7,8\n": "Line 6 has 6 fields",
    CLEAN + "4,3.8.1,-1,25\n": "Line 5 has '3.8.1'",
    HEADER + "01/02/2027 10:00,4,0,25\n05/02/2027 10:00,4,0,25\n": "day cannot be told",
    HEADER + "10:00,4,0,25\n10:01,4,0,25\n": "Line 2 has '10:00'",
    "time_s,voltage_mv,current_a\n0,3.7,0\n": "look like volts",
    "time_s,voltage_v,current_a\n0,4,-1500\n9,3.9,-1500\n": "too much.*current_ma",
    "time_s,voltage_v,current_a\n0,4,-2\n1800000,3.7,-2\n3600000,3,-2\n": "too much.*time_ms",
    "Time (s),Voltage (V),Current (A)\n0,3.3,1\n1,3.3,1\n": "which way.*currenta=current_a",
    "Time (s),Volts,Amps\n0,3,1\n1,4,1\n2,4,0\n3,3.9,1\n4,3,1\n": "one sign.*mode",
    "time_s,voltage_v,charge_a,discharge_a\n0,4,1,0\n": "no current",
    "4.1 250\n4.0 250\n": "no header.*every=",
    CLEAN + "0,4,-1,25\n1,4,-1,25\n2,4,-1,25\n": "falls from 3 s.*line 5",
    CLEAN + "1" * 300_000: "line of over",
}


@pytest.mark.parametrize("text", REFUSED, ids=REFUSED.values())
def test_what_is_wrong_or_ambiguous_is_named(tmp_path, text):
    with pytest.raises(CellpulseError, match=REFUSED[text]):
        read(tmp_path, text)


@pytest.mark.parametrize("extra", [None, "text", "empty"])
def test_a_log_of_many_chunks_reads_exactly(tmp_path, extra):
    rng = np.random.default_rng(0)
    values = [rng.random(60_000).cumsum(), rng.uniform(3, 4, 60_000), rng.normal(size=60_000) ** 3]
    table = pd.DataFrame(dict(zip(measured.COLUMNS, values, strict=False)))
    table["temperature_c"] = np.nan if extra == "empty" else 25.0
    table.assign(**({"mode": "rest"} if extra == "text" else {})).to_csv(
        tmp_path / "a.csv", index=False
    )
    np.testing.assert_array_equal(read_log(tmp_path / "a.csv").arrays[:4], table.to_numpy().T)


@given(
    st.text('0123456789.,;-e:/=\n\t "[]{}\0nulé', max_size=80), st.sampled_from(["", HEADER, CLEAN])
)
def test_any_text_gives_ordered_samples_or_a_clear_error(tmp_path_factory, text, start):
    try:
        time_s, voltage_v, current_a, _ = read(tmp_path_factory.getbasetemp(), start + text)
    except CellpulseError as error:
        assert "log.csv" in str(error)
    else:
        assert time_s == sorted(time_s) and np.isfinite([time_s, voltage_v, current_a]).all()


def test_published_files_read_as_pandas_reads_them(data):
    leaf = next(data.glob("nissan_leaf/*25C*.csv"))
    assert read_log(leaf).current_a.tolist() == pd.read_csv(leaf)["Current(A)"].tolist()
    bdf = next(data.glob("exports/bdf/*.csv"))
    assert len(read_log(bdf)) == len(pd.read_csv(bdf)) - 19  # the rows whose time drops to 0
