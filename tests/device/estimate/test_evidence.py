"""Capacity and life from less than a full discharge, and with imperfect sensors."""

import numpy as np
import pytest

from cellpulse import CellpulseError, Monitor, Samples, load_profile
from cellpulse.accuracy import Accuracy
from tests.helpers import Bench, one_cycle, readings


def last(bench, profile, **options):
    return readings(bench.samples, profile, 60, **options)[-1]


def assert_estimated(reading, truth_ah, within):
    assert reading.capacity_source == "estimated"
    assert reading.capacity_ah == pytest.approx(truth_ah, rel=within)
    assert reading.capacity_ah_low < truth_ah < reading.capacity_ah_high


def test_the_charge_between_two_rests_gives_capacity(profile):
    bench = Bench(1.6, depth=0.15).rest(1500).hold(-1.0, 4000).rest(1500)
    assert_estimated(last(bench, profile), 1.6, 0.04)


def test_a_charge_from_empty_to_full_gives_capacity(profile):
    bench = Bench(1.6, depth=0.7).discharge().rest(60).charge().rest(60)
    assert_estimated(last(bench, profile), 1.6, 0.015)


def test_two_rests_on_lfps_plateau_give_none():
    current_a = np.repeat([0.0, -1.0, 0.0], 500)
    voltage_v = np.linspace(3.3, 3.28, 1500) + 0.04 * current_a
    samples = Samples.of(5.0 * np.arange(1500), voltage_v, current_a)
    assert readings(samples, load_profile("lfp", 2.0))[-1].capacity_ah is None


@pytest.mark.parametrize(("current_a", "temperature_c", "ohm"), [(-11, 25, 0.05), (-2, -10, 0.35)])
def test_a_hard_or_cold_first_discharge_does_not_pass_for_ageing(
    profile, current_a, temperature_c, ohm
):
    bench = Bench(ohm=ohm, temperature_c=temperature_c).rest().discharge(current_a).rest(3000)
    assert bench.given_ah < 0.92 * 2.0
    for r in readings(bench.samples, profile, 60):
        assert r.capacity_ah is None or r.capacity_ah_high > 2.0


def test_a_resistors_falling_current_is_as_good_as_a_constant_one(profile):
    steady, falling = Bench(1.8).rest(), Bench(1.8).rest()
    steady.hold(-2.0, 1800)
    while falling.depth < steady.depth:
        falling.hold(-falling.rows[-1][1] / 1.8, 5)
    for bench in (steady, falling):
        assert_estimated(last(bench, profile), 1.8, 0.03)


def test_a_varying_load_gets_an_estimate_long_before_it_ends(profile):
    bench = Bench(1.7).rest()
    while bench.depth < 0.75:
        bench.hold(-3.5, 20).hold(0.5, 5).hold(-1.0, 20)
    reading = last(bench, profile)
    assert_estimated(reading, 1.7, 0.08)
    assert reading.soc_low < 1 - bench.depth < reading.soc_high


def with_offset(bench, offset_a):
    time_s, voltage_v, current_a, temperature_c, _ = bench.samples.arrays
    return Samples.of(time_s, voltage_v, current_a + offset_a, temperature_c)


@pytest.mark.parametrize("offset_a", [0.03, -0.03])
def test_an_offset_is_within_the_first_interval_and_then_taken_off(profile, offset_a):
    bench = Bench().rest().discharge().rest()
    first = readings(with_offset(bench, offset_a), profile, 60)[-1]
    assert first.capacity_ah_low < bench.given_ah < first.capacity_ah_high
    for _ in range(2):
        bench.charge().rest().discharge().rest()
    later = readings(with_offset(bench, offset_a), profile)[-1]
    assert later.capacity_ah == pytest.approx(bench.given_ah, rel=0.003)
    assert later.warnings == ("current_offset",)


@pytest.mark.parametrize("offset_a", [0.05, -0.05])
def test_an_offset_does_not_drag_a_cell_that_is_never_full(profile, offset_a):
    bench = Bench(depth=0.25)
    for _ in range(40):
        bench.hold(-2.0, 1500, 10).rest(600, 10).hold(1.0, 3000, 10).rest(600, 10)
    reading = readings(with_offset(bench, offset_a), profile, 600)[-1]
    assert reading.soc == pytest.approx(0.75, abs=0.03)  # counting alone would be 160 % off
    assert reading.soc_low < 0.75 < reading.soc_high


def test_a_standby_load_is_not_taken_for_an_offset(profile):
    bench = Bench(depth=0.5).charge()
    for _ in range(3):
        bench.hold(-2.0, 900).hold(-0.04, 36000, 30)
        drawn_ah = 2.0 * bench.depth
        bench.charge()
    found = readings(bench.samples, profile, 600)
    assert not any(r.warnings for r in found)
    assert max(r.consumed_ah for r in found[-30:]) == pytest.approx(drawn_ah, abs=0.04)


def with_accuracy(bench, profile, **errors):
    monitor = Monitor(profile, 60)
    monitor.set_accuracy(Accuracy(**errors))
    return (monitor.feed(bench.samples) + monitor.finish())[-1]


def test_a_shunts_tolerance_widens_a_measurement(profile):
    reading = with_accuracy(one_cycle(), profile, current_share=0.03)
    assert reading.capacity_source == "measured"
    assert reading.capacity_ah_high / reading.capacity_ah == pytest.approx(1.05, abs=0.01)
    assert reading.capacity_ah_low / reading.capacity_ah == pytest.approx(0.95, abs=0.01)


def test_a_voltages_tolerance_widens_the_level_or_withholds_it(profile):
    bench = Bench(depth=0.5).rest(1200)
    exact, loose = (with_accuracy(bench, profile, voltage_share=share) for share in (0, 0.008))
    assert loose.soc_high - loose.soc_low > exact.soc_high - exact.soc_low + 0.05
    rough = with_accuracy(one_cycle(), profile, voltage_share=0.06)
    assert rough.soc is rough.capacity_ah is rough.soh is None
    assert rough.warnings == ("rough_voltage",)
    assert rough.last_discharge_ah == pytest.approx(2.0, abs=0.01)


def test_a_rating_that_the_profile_contradicts_gives_no_health(profile_path):
    reading = last(one_cycle(), load_profile(profile_path, 20.0))
    assert "rating_mismatch" in reading.warnings
    assert reading.soh is reading.rul_cycles is None
    assert reading.capacity_ah == pytest.approx(2.0, abs=0.01)


def test_life_counts_down_to_the_limit(profile):
    bench = Bench()
    for cycle in range(1, 61):  # 1.6 Ah at the 50th
        bench.size_ah = 2.0 - 0.008 * cycle
        bench.rest(120).discharge(step_s=20).rest(120).charge(2.0, 0.1)
    found = {r.cycles: r for r in readings(bench.samples, profile, 600)}
    assert (found[2].rul_cycles, found[2].rul_needs_cycles) == (None, 8)
    for cycle in (20, 30, 40):
        assert found[cycle].rul_cycles_low <= 50 - cycle <= found[cycle].rul_cycles_high
        assert found[cycle].rul_cycles == pytest.approx(50 - cycle, rel=0.35)
        assert found[cycle].rul_needs_cycles is None
    assert found[48].rul_cycles > 0 == found[52].rul_cycles == found[52].rul_cycles_high
    assert last(bench, profile, end_soh=0.7).rul_cycles == pytest.approx(15, rel=0.35)


def test_a_cell_first_met_past_the_limit_has_no_life_left(profile):
    assert last(one_cycle(size_ah=1.4), profile).rul_cycles == 0


def test_a_limit_in_percent_is_refused(profile):
    with pytest.raises(CellpulseError, match="0.3 to 0.99"):
        Monitor(profile, end_soh=80)
