"""Carrying on after a restart. The answers are one unbroken run's, or the test cell's own."""

import sqlite3
from contextlib import closing
from pathlib import Path

import numpy as np
import pytest
from msgspec.structs import replace

from benchmarks import measured
from cellpulse import Monitor, Samples, load_profile, read_log
from cellpulse.store import database as database_module
from cellpulse.store.database import Database
from cellpulse.store.fields import CONFIGURED, learned, recall
from cellpulse.store.keeper import Keeper
from cellpulse.store.memory import Setup
from cellpulse.store.rows import CycleRow, PulseRow, TraceRow
from tests.helpers import Bench, one_cycle, readings

FIXTURE = Path(__file__).with_name("format-1.sql")


def ageing(cycles, size_ah=2.0, fade=0.01):
    """The cell, and what each of its discharges gave."""
    bench, given_ah = Bench(size_ah, depth=0.98).rest(60), []
    for _ in range(cycles):
        given_ah.append(bench.charge().rest().discharge().rest().given_ah)
        bench.size_ah *= 1 - fade
    return bench, given_ah


def kept(path, profile, samples, replay=True, block=1000, every_s=60.0, finish=True, **options):
    """The readings of one run of the daemon's."""
    with closing(Database(path)) as database:
        monitor = Monitor(profile, every_s, **options)
        keeper = Keeper(monitor, database, Setup.of(profile, (None, None), False))
        blocks = [samples[k : k + block] for k in range(0, len(samples), block)]
        found = [r for b in (keeper.unseen(blocks) if replay else blocks) for r in keeper.feed(b)]
        return found + (keeper.finish() if finish else [])


def rows(path, layout):
    with closing(Database(path, writes=False)) as database:
        return list(database.rows(layout))


def from_zero(samples):
    return Samples.of(samples.time_s - samples.time_s[0], *samples.arrays[1:4])


@pytest.fixture
def path(tmp_path):
    return tmp_path / "cell.sqlite"


@pytest.mark.parametrize("second", ["the rest", "the whole"])
def test_a_replay_split_anywhere_gives_the_readings_of_one_run(profile, tmp_path, second):
    log = ageing(3)[0].samples
    expected = readings(log, profile, 60.0)
    steps = np.flatnonzero(np.abs(np.diff(log.current_a)) > 0.5)
    for cut in [1, *(steps[1:3] + 1), *(steps[1:3] + 4), *range(300, len(log), 2300)]:
        path = tmp_path / f"{cut}.sqlite"
        kept(path, profile, log[:cut])
        found = kept(path, profile, log[cut:] if second == "the rest" else log, block=777)
        assert found == [r for r in expected if r.time_s >= log.time_s[cut]], cut
        assert [row.cycle for row in rows(path, CycleRow)] == [1, 2, 3]


def test_each_cycle_is_stored_however_seldom_readings_come(profile, path):
    bench, given_ah = ageing(6)
    kept(path, profile, bench.samples, block=10**6, every_s=1e9)
    cycles = rows(path, CycleRow)
    assert [row.capacity_ah for row in cycles] == pytest.approx(given_ah, rel=0.003)
    assert all(row.measured and row.current_a == pytest.approx(-2, rel=0.01) for row in cycles)
    assert sum(row.current_a < -1.9 for row in rows(path, PulseRow)) == 6


def test_a_log_counts_once_and_another_with_the_same_times_is_new(profile, path):
    first, other = one_cycle().samples, one_cycle(size_ah=1.96).samples
    kept(path, profile, first)
    [again] = kept(path, profile, first)
    assert (again.cycles, again.time_s) == (1, first.time_s[-1])
    found = kept(path, profile, other)
    assert (found[0].time_s, found[-1].time_s) == (other.time_s[0], other.time_s[-1])
    assert found[-1].cycles == 2 and found[-1].capacity_ah == pytest.approx(
        0.98 * again.capacity_ah, rel=0.003
    )
    assert kept(path, profile, first)[-1].cycles == 2
    changed = Samples.join([first])
    changed.voltage_v[-5] += 1e-5
    assert kept(path, profile, changed)[-1].cycles == 3


def test_a_brief_restart_keeps_the_count_and_marks_the_gap(profile, path):
    bench = Bench().rest().hold(-2, 1800)
    kept(path, profile, bench.samples, replay=False, block=3, finish=False)
    count = len(bench.rows)
    after = kept(path, profile, from_zero(bench.hold(-2, 600).samples[count:]), replay=False)
    assert after[0].time_s == 0
    assert after[0].consumed_ah == pytest.approx(1.0, abs=2 * 60 / 3600)
    assert after[-1].consumed_ah - after[0].consumed_ah == pytest.approx(2 * 595 / 3600, rel=0.01)
    assert len({row.stretch for row in rows(path, TraceRow)}) == 2


def test_charge_that_flowed_unseen_widens_the_interval_and_measures_nothing(profile, path):
    bench = Bench().rest().hold(-2, 1200)
    before = kept(path, profile, bench.samples)[-1]
    count = len(bench.hold(-2, 900).rows)
    bench.discharge().rest()
    after = kept(path, profile, from_zero(bench.samples[count:]))
    assert "gap" in after[0].warnings
    assert after[0].soc_high - after[0].soc_low > before.soc_high - before.soc_low
    assert after[-1].capacity_source != "measured"


@pytest.mark.parametrize("size_ah, cycles", [(1.95, 3), (1.4, 1)])
def test_a_cell_that_may_have_been_swapped_is_doubted_until_a_capacity_tells(
    profile, path, size_ah, cycles
):
    before = kept(path, profile, ageing(2)[0].samples, replay=False)[-1]
    bench = Bench(size_ah).rest().discharge().rest()
    first, *_, final = kept(path, profile, bench.samples, replay=False)
    assert "maybe_swapped" in first.warnings and first.capacity_source != "measured"
    assert first.capacity_ah_low < 0.75 * before.capacity_ah and first.soc > 0.95
    assert before.r10_ohm and first.r10_ohm is None
    assert "maybe_swapped" not in final.warnings and final.cycles == cycles
    assert final.capacity_ah == pytest.approx(bench.given_ah, rel=0.003)
    assert len(rows(path, CycleRow)) == 3


def test_the_same_cell_at_the_same_voltage_is_not_doubted(profile, path):
    bench = one_cycle()
    before = kept(path, profile, bench.samples, replay=False)[-1]
    count = len(bench.rows)
    after = kept(path, profile, from_zero(bench.rest().samples[count:]), replay=False)[-1]
    assert (after.capacity_ah, after.capacity_source) == (before.capacity_ah, "measured")
    assert (after.warnings, after.r10_ohm, after.cycles) == ((), before.r10_ohm, 1)


def test_options_come_from_the_start_and_a_wrong_one_loses_nothing(profile, path):
    bench = one_cycle()
    before = kept(path, profile, bench.samples)[-1]

    def rest_with(profile):
        count = len(bench.rows)
        return kept(path, profile, bench.rest().samples[count:])[-1]

    assert rest_with(replace(profile, rated_ah=2.5)).soh == pytest.approx(before.capacity_ah / 2.5)
    for other in (None, load_profile("nmc", 2.0, cutoff_v=3.3)):
        reading = rest_with(other)
        assert (reading.cycles, reading.capacity_ah) == (1, None)
    assert rest_with(profile).capacity_ah == before.capacity_ah


def test_all_that_the_options_set_is_named_as_configured(profile):
    """Or a stored value would silently override a new option."""
    other = replace(profile, rated_ah=2.5)
    ours, theirs = Monitor(profile), Monitor(other, 7.0, simulated=True, load_a=1.0, end_soh=0.7)
    recall(theirs.cell, learned(ours.cell))
    fresh = Monitor(other, 7.0, simulated=True, load_a=1.0, end_soh=0.7)
    assert theirs.cell.tobytes() == fresh.cell.tobytes()
    for name in CONFIGURED:
        part, _, field = name.partition(".")
        assert field in ours.cell.dtype[part].names if field else part in ours.cell.dtype.names


def test_fields_that_came_or_went_in_another_release_cost_only_themselves(profile):
    monitor, later = Monitor(profile), Monitor(profile)
    monitor.feed(one_cycle().samples)
    parts = learned(monitor.cell)
    parts["cell"]["level.bygone"] = 1.0
    del parts["cell"]["counter.run_v"]
    assert not recall(later.cell, parts)
    assert later.cell.capacity.measured_ah == monitor.cell.capacity.measured_ah
    assert later.cell.history.points == 1 and not later.cell.level.started


def test_format_1_opens_whole(path):
    """The fixture is a replay of `ageing(12)`. Users have such files, so never remake it."""
    with closing(sqlite3.connect(path)) as sql:
        sql.executescript(FIXTURE.read_text())
    bench, given_ah = ageing(12)
    profile, count = load_profile("nmc", 2.0, 2.8), len(bench.rows)
    assert [row.capacity_ah for row in rows(path, CycleRow)] == pytest.approx(given_ah, rel=0.003)
    resting = kept(path, profile, bench.rest().samples[count:])[-1]
    assert resting.cycles == 12 and resting.r10_ohm == pytest.approx(0.06, rel=0.3)
    assert resting.capacity_ah == pytest.approx(given_ah[-1], rel=0.003)
    count = len(bench.rows)
    final = kept(path, profile, bench.charge().rest().discharge().rest().samples[count:])[-1]
    unbroken = readings(bench.samples, profile, 1e9)[-1]
    assert final.cycles == 13 and final.rul_needs_cycles == unbroken.rul_needs_cycles
    assert final.rul_cycles == pytest.approx(unbroken.rul_cycles, rel=0.2)


def test_the_trace_stays_bounded_and_keeps_both_ends(profile, path, monkeypatch):
    monkeypatch.setattr(database_module, "MOST_TRACE_ROWS", 200)
    log = ageing(2)[0].samples
    kept(path, profile, log, replay=False, block=200)
    times_s = [row.time_s for row in rows(path, TraceRow)]
    assert 140 <= len(times_s) <= 200 and times_s == sorted(times_s)
    assert times_s[0] == log.time_s[0] and np.diff(times_s[-50:]).max() == 10


def test_a_full_disk_stops_no_reading_and_loses_no_cycle(profile, path, monkeypatch):
    monkeypatch.setattr("cellpulse.store.keeper._RETRY_S", 0.0)
    log = ageing(3)[0].samples
    with closing(Database(path)) as database:
        keeper = Keeper(Monitor(profile, 60.0), database, Setup.of(profile, (None, None), False))
        database._sql.execute("PRAGMA max_page_count = 1")  # SQLite's own "disk is full"
        found = keeper.feed(log[:-10])
        assert "full" in keeper.failure and rows(path, CycleRow) == []
        database._sql.execute("PRAGMA max_page_count = 1000000")
        found += keeper.feed(log[-10:])
        assert keeper.failure is None and len(rows(path, CycleRow)) == 3
        assert found + keeper.finish() == readings(log, profile, 60.0)


def test_a_jump_of_the_wall_clock_changes_only_labels(profile, path, monkeypatch):
    clock = iter(np.random.default_rng(0).uniform(0, 2e9, 10_000))
    monkeypatch.setattr("time.time", lambda: next(clock))
    log = one_cycle().samples
    assert kept(path, profile, log, replay=False, block=50) == readings(log, profile, 60.0)


def test_a_log_cut_in_an_unlogged_rest_goes_on_as_one_file_would(profile, path):
    bench = Bench().rest().hold(-2, 1200).rest(60).unlogged(lambda cell: cell.rest(3600))
    count = len(bench.rows)
    log = bench.rest(60).discharge().rest().samples
    kept(path, profile, log[:count])
    final = kept(path, profile, log[count:])[-1]
    assert final == readings(log, profile, 60.0)[-1] and final.capacity_source == "measured"


def test_a_measured_life_is_stored_as_its_cycler_counted_it(data, path):
    kept(
        path,
        load_profile("lco", 2.0, 2.7),
        read_log(measured.aged_path("B0005")),
        block=10**5,
        every_s=1e9,
    )
    cycles, counts_ah = rows(path, CycleRow), measured.cycler_counts_ah("B0005")
    assert len(cycles) == len(counts_ah) and sum(row.measured for row in cycles) >= 165
    for row, count_ah in zip(cycles, counts_ah, strict=True):
        assert not row.measured or row.capacity_ah == pytest.approx(count_ah, rel=0.01)
