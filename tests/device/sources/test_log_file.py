import gzip

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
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
    "milli": "time_ms,voltage_mv,discharge_ma,temperature_c\n"
    "0,4125,0,25.5\n1500,4000,1250,25.5\n3000,3875,1250,26",
}


def read(tmp_path, text, **options):
    (tmp_path / "log.csv").write_bytes(text.encode())
    return [array.tolist() for array in read_log(tmp_path / "log.csv", **options).arrays[:4]]


@pytest.mark.parametrize("name", SAME)
def test_a_file_as_people_save_it_reads_as_the_clean_one(tmp_path, name):
    assert read(tmp_path, SAME[name]) == EXPECTED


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


def test_dates_count_as_seconds(tmp_path):
    text = HEADER + "2027-01-01 23:59:59,4,0,25\n2027-01-02T00:00:01.500,4,0,25\n"
    assert np.diff(read(tmp_path, text)[0]) == [2.5]


def test_gzip_and_parquet(tmp_path):
    (tmp_path / "log.bdf.gz").write_bytes(gzip.compress(CLEAN.encode()))
    pd.read_csv(tmp_path / "log.bdf.gz").to_parquet(tmp_path / "log.parquet")
    for name in ("log.bdf.gz", "log.parquet"):
        assert [array.tolist() for array in read_log(tmp_path / name).arrays[:4]] == EXPECTED


REFUSED = {
    "": "is empty",
    HEADER: "No row",
    "hello\nworld\n": "no header",
    "time,voltage,current\n1,2,3\n": "known unit.*--columns",
    "time_s,voltage_v\n1,2\n": "no current",
    "time_s,voltage_v,voltage_v,current_a\n1,2,3,4\n": "two columns",
    "time_s,voltage_v,Current (µA)\n1,3,3\n": "no current in a known unit",
    "time_s\tvoltage_v\tcurrent_ma\n1\t3.7\t-1,250\n": "thousands",
    HEADER + "0,-3.7,0,25\n": "not one cell's",
    HEADER + "0,4125,0,25\n": "voltage_mv",
    HEADER + "0,4,125,0,25,5\n": "Line 2 has 6 fields",
    CLEAN + "4,3.8\n5,3.8,-1,25,7,8\n": "Line 6 has 6 fields",
    CLEAN + "4,3.8.1,-1,25\n": "Line 5 has '3.8.1'",
    HEADER + "01/02/2027 10:00,4,0,25\n": "dates as",
    CLEAN + "0,4,0,25\n1,4,0,25\n2,4,0,25\n": "falls from 3 s.*line 7",
    CLEAN + "1" * 2_000_000: "line of over",
}


@pytest.mark.parametrize("text", REFUSED, ids=REFUSED.values())
def test_what_is_wrong_or_ambiguous_is_named(tmp_path, text):
    with pytest.raises(CellpulseError, match=REFUSED[text]):
        read(tmp_path, text)


@pytest.mark.parametrize("extra", [None, "text", "empty"])
def test_a_log_of_many_chunks_reads_exactly(tmp_path, extra):
    rng = np.random.default_rng(0)
    values = [rng.random(40_000).cumsum(), rng.uniform(3, 4, 40_000), rng.normal(size=40_000) ** 9]
    table = pd.DataFrame(dict(zip(measured.COLUMNS, values, strict=False)))
    table["temperature_c"] = np.nan if extra == "empty" else 25.0
    table.assign(**({"mode": "rest"} if extra == "text" else {})).to_csv(
        tmp_path / "a.csv", index=False
    )
    np.testing.assert_array_equal(read_log(tmp_path / "a.csv").arrays[:4], table.to_numpy().T)


@given(
    st.text('0123456789.,;-e\n\t "[]{}\0nulé', max_size=80), st.sampled_from(["", HEADER, CLEAN])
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
