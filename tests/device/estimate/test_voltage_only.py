"""A rig with no current sensor, whose converter has steps of 24 mV."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from cellpulse import CellpulseError, Monitor, Samples, load_profile
from tests.helpers import Bench, json_lines, readings, run


def seen(bench, noise_v=0.008):
    time_s, voltage_v = bench.samples.arrays[:2]
    voltage_v = voltage_v + np.random.default_rng(0).normal(0, noise_v, time_s.size)
    no_current = np.full(time_s.size, np.nan)
    return Samples.of(time_s, (voltage_v / 0.024).round() * 0.024, no_current, needs_current=False)


def through_resistor(bench, ohm, to_v=2.8, step_s=2.0):
    start = bench.depth
    while bench.rows[-1][1] > to_v:
        bench.hold(-bench.rows[-1][1] / ohm, step_s, step_s)
    bench.given_ah = (bench.depth - start) * bench.size_ah
    return bench


@pytest.mark.parametrize("depth", [0.2, 0.5, 0.8])
def test_at_rest_it_gives_the_level(profile, depth):
    found = readings(seen(Bench(depth=depth).rest(1800, 0.1)), profile, 30)
    assert found[-1].soc == pytest.approx(1 - depth, abs=0.03)
    assert all(r.soc_low < 1 - depth < r.soc_high for r in found)
    assert {(r.current_a, r.capacity_ah, r.warnings) for r in found} == {
        (None, None, ("no_current",))
    }


@pytest.mark.parametrize("step_s", [0.1, 2.0, 10.0])
@pytest.mark.parametrize("load", [{"load_a": 2.0}, {"load_ohm": 1.8}])
def test_a_stated_load_gives_capacity_health_and_resistance(profile, load, step_s):
    bench = Bench(1.7).rest(200, step_s)
    if "load_a" in load:
        bench.discharge(step_s=step_s)
    else:
        through_resistor(bench, 1.8, step_s=step_s)
    reading = readings(seen(bench.rest(200, step_s)), profile, 60, **load)[-1]
    assert reading.capacity_ah == pytest.approx(bench.given_ah, rel=0.01)
    assert reading.soh == pytest.approx(bench.given_ah / 2, rel=0.01)
    assert (reading.capacity_source, reading.warnings) == ("estimated", ("assumed_current",))
    assert reading.capacity_ah_high > 1.04 * reading.capacity_ah
    if step_s < 10:
        assert reading.r10_ohm_low < 0.0575 < reading.r10_ohm_high < 0.09


def test_a_load_switched_by_hand_is_counted_only_while_it_is_on(profile):
    bench = Bench().rest(60, 1)
    for length_s in (300, 45, 900):
        bench.hold(-2.0, length_s, 1).rest(400, 1)
    reading = readings(seen(bench), profile, load_a=2.0)[-1]
    assert reading.consumed_ah == pytest.approx(2.0 * bench.depth, rel=0.01)


def test_a_motors_inrush_and_a_glitch_do_not_switch_the_load(profile):
    bench = Bench().rest(20, 0.05).hold(-8.0, 0.2, 0.05).hold(-2.0, 600, 0.05).rest(20, 0.05)
    bench.rows[100][1], bench.rows[5000][1], bench.rows[7000][1] = 4.4, 3.2, 4.3
    reading = readings(seen(bench), profile, load_a=2.0)[-1]
    assert reading.consumed_ah == pytest.approx(2.0 * bench.depth, rel=0.01)


def test_an_unstated_load_hides_the_level_until_it_is_off(profile):
    bench = Bench().rest().hold(-2.0, 1800).rest(900)
    found = readings(seen(bench), profile, 60)
    assert all(r.soc is None and "current_unknown" in r.warnings for r in found[6:34])
    assert found[-1].soc == pytest.approx(0.5, abs=0.04)
    assert found[-1].capacity_ah is None


def test_a_load_that_was_on_from_the_start_is_noticed(profile):
    bench = Bench(depth=0.1).discharge().rest()
    reading = readings(seen(bench), profile, 60, load_a=2.0)[-1]
    assert 0.85 * bench.given_ah < reading.last_discharge_ah < bench.given_ah
    assert reading.capacity_ah is None or reading.capacity_ah_high > 2.0


def test_a_charge_between_discharges_is_not_counted_as_one(profile):
    bench = Bench().rest().discharge().rest(900).charge().rest()
    bench.size_ah = 1.8
    found = readings(seen(bench.discharge().rest()), profile, 60, load_a=2.0)
    assert (found[-1].cycles, found[-1].capacity_ah) == (2, pytest.approx(1.8, rel=0.01))
    assert sum(r.soc is None for r in found) > 80  # minutes of a charge of over 120


@settings(max_examples=10)
@given(cuts=st.lists(st.integers(0, 800), max_size=20))
def test_edges_do_not_depend_on_where_blocks_are_cut(profile, cuts):
    samples = seen(Bench().rest().hold(-2, 600).rest().discharge().rest())
    monitor, edges = Monitor(profile, 7.0, load_a=2.0), [0, *sorted(cuts), len(samples)]
    found = [r for a, b in zip(edges, edges[1:], strict=False) for r in monitor.feed(samples[a:b])]
    assert found + monitor.finish() == readings(samples, profile, 7.0, load_a=2.0)


def test_a_stated_load_beside_a_measured_current_is_refused(profile):
    with pytest.raises(CellpulseError, match="measured current"):
        readings(Bench().rest().samples, profile, load_a=2.0)


@pytest.mark.parametrize("loaded_v", [3.9, 3.8])
def test_the_papers_cases_through_the_daemon(tmp_path, loaded_v):
    rows = [f"{second},{4.0 if second < 600 else loaded_v}" for second in range(700)]
    (tmp_path / "motor.csv").write_text("\n".join(["time_s,voltage_v", *rows]))
    words = "--replay motor.csv --cell nmc --rated-ah 2.6 --load-a 0.92 --json".split()
    found = json_lines(run("edge-daemon", *words, cwd=tmp_path).stdout)
    ocv_v = load_profile("nmc").ocv_v
    level = np.interp(4.0, ocv_v[::-1], np.linspace(0, 1, len(ocv_v)))
    assert found[599]["soc"] == pytest.approx(level, abs=0.02)
    assert found[-1]["soc"] == pytest.approx(level - 0.01, abs=0.04)
    assert found[-1]["r10_ohm"] == pytest.approx((4.0 - loaded_v) / 0.92, rel=0.01)
    assert found[-1]["warnings"] == ["assumed_current"]
    assert found[-1]["capacity_ah"] is None
