"""Locks, damage and recordings. None of it needs a monitor."""

import sqlite3
from collections import namedtuple
from contextlib import closing

import numpy as np
import pytest

from cellpulse import Samples, read_log
from cellpulse.errors import CellpulseError
from cellpulse.store.files import CellFiles, reading_cell
from cellpulse.store.places import stored_cells
from cellpulse.store.recording import Recording
from cellpulse.store.rows import PulseRow, TraceRow
from tests.helpers import one_cycle

TRACE = [TraceRow(0, 0, float(k), None, 3.7, -1.0, None) for k in range(2000)]


def store(folder, name="cell", spare=False):
    with closing(CellFiles(folder, name)) as files, closing(files.open()) as database:
        database.save({("a", "cell"): {"x": list(range(300))}}, TRACE)
        if spare:
            files.keep_spare(database)
    return files.path


def flip_memory(content):
    at = content.index(b"acellx\x9c") + 40
    return content[:at] + bytes([content[at] ^ 1]) + content[at + 1 :]


DAMAGE = {
    "noise": lambda content: bytes(range(256)) * 40,
    "cut": lambda content: content[: len(content) // 2],
    "zeroed page": lambda content: content[:20480] + bytes(1024) + content[21504:],
    "one bit of memory": flip_memory,
    "schema": lambda content: content.replace(b"stretch", b"strotch"),
    "empty": lambda content: b"",
}


@pytest.mark.parametrize("kind", DAMAGE)
@pytest.mark.parametrize("spare", [False, True])
def test_damage_is_set_aside_as_it_was_and_the_spare_takes_over(tmp_path, caplog, kind, spare):
    path = store(tmp_path, spare=spare)
    for number in (1, 2):
        path.write_bytes(damaged := DAMAGE[kind](store(tmp_path / str(number)).read_bytes()))
        with closing(CellFiles(tmp_path, "cell")) as files, closing(files.open()) as database:
            assert list(database.rows(TraceRow)) == (TRACE if spare else [])
        if damaged or spare:
            assert (tmp_path / f"cell.sqlite.damaged-{number}").read_bytes() == damaged
            assert "damaged" in caplog.text


def test_a_later_format_is_refused_and_left_alone(tmp_path):
    path = store(tmp_path)
    with closing(sqlite3.connect(path)) as sql:
        sql.execute("PRAGMA user_version = 2")
    content = path.read_bytes()
    with (
        closing(CellFiles(tmp_path, "cell")) as files,
        pytest.raises(CellpulseError, match="Upgrade"),
    ):
        files.open()
    assert path.read_bytes() == content


def test_a_cell_has_one_writer_and_any_number_of_readers(tmp_path):
    with closing(CellFiles(tmp_path, "a")) as files, closing(files.open()) as database:
        database.save({}, TRACE)
        with pytest.raises(CellpulseError, match="its own --cell-id"):
            CellFiles(tmp_path, "a")
        CellFiles(tmp_path, "b").close()
        with reading_cell(tmp_path, "a") as reader:
            assert list(reader.rows(TraceRow)) == TRACE
    CellFiles(tmp_path, "a").close()


def test_any_name_stays_in_the_folder(tmp_path):
    names = ["../up", "a?mode=memory#b", "<b>'é%41", ".", "x.y"]
    assert {store(tmp_path / "state", name).parent for name in names} == {tmp_path / "state"}
    assert stored_cells(tmp_path / "state") == sorted(names)


def test_resistance_is_compared_only_with_pulses_of_its_kind(tmp_path):
    def pulse(k, rest_v, celsius, ohm):
        return PulseRow(0, float(k), None, -1.0, rest_v, celsius, ohm, 0.0, b"")

    first = [pulse(k, 3.9, 25.0, 0.05) for k in range(5)]
    unlike = [pulse(5, 3.3, 25.0, 0.2), pulse(6, 3.9, 0.0, 0.2)]
    worn = [pulse(k, 3.91, 26.0, 0.08) for k in range(7, 12)]
    with closing(CellFiles(tmp_path, "a")) as files, closing(files.open()) as database:
        database.save({}, first + unlike)
        assert all(np.isnan(database.resistance_rise(each)) for each in unlike)
        database.save({}, worn)
        assert database.resistance_rise(worn[-1]) == pytest.approx(1.6)


def test_a_recording_reads_back_exactly_and_never_replaces_another(tmp_path):
    log = one_cycle().samples
    for _ in range(2):
        with closing(Recording(tmp_path, "cell")) as recording:
            for start in range(0, len(log), 100):
                recording.add(log[start : start + 100])
    assert len(list(tmp_path.iterdir())) == 2
    assert recording.path.read_text().startswith("Test Time / s,Voltage / V,Current / A,")
    assert np.array_equal(read_log(recording.path).arrays, log.arrays)


def test_a_recording_leaves_room_on_the_disk_and_goes_on_later(tmp_path, monkeypatch):
    log = Samples.of(np.arange(30_000), np.full(30_000, 3.7), np.zeros(30_000))
    with closing(Recording(tmp_path, "cell")) as recording:
        recording.add(log[:10_000])
        with monkeypatch.context() as patch:
            patch.setattr("shutil.disk_usage", lambda _: namedtuple("Usage", "free")(5e7))
            recording.add(log[10_000:20_000])
        assert "full" in recording.failure
        recording.add(log[20_000:])
        assert recording.failure is None
    assert len(read_log(recording.path)) == 20_000
