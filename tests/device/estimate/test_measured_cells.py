"""The monitor beside the cyclers' own counts."""

import numpy as np
import pytest

from benchmarks import accuracy, measured
from cellpulse import load_profile
from cellpulse_host.profiling.learn import learn_profile
from cellpulse_host.profiling.limits import Stated
from tests.helpers import readings

pytestmark = pytest.mark.usefixtures("data")


@pytest.mark.parametrize("cell", ["B0005", "CS2_35"])
def test_nine_in_ten_discharges_of_a_life_are_measured_within_one_percent(cell):
    errors = accuracy.measurement_errors(cell)
    assert len(errors) == len(measured.cycler_counts_ah(cell))
    assert (errors.abs() < 0.01).mean() > 0.9
    assert errors.abs().max() < 0.01  # the others are not measured, rather than wrongly


@pytest.mark.parametrize("cell", ["B0006", "B0026", "B0031", "B0036", "B0045", "CS2_36"])
def test_a_life_with_its_glitches_gives_no_false_alarm_or_impossible_value(cell):
    table = measured.aged(cell)
    found = accuracy.readings_table(
        readings(measured.samples(table), accuracy.first_cycles_profile(table), 60)
    )
    assert found.soc.between(found.soc_low, found.soc_high).mean() > 0.99
    assert found.capacity_ah.dropna().between(0.05, 2.5).all()
    assert found.cycles.max() == pytest.approx(len(measured.cycler_counts_ah(cell)), rel=0.02)


@pytest.mark.parametrize("start", [0.0, 0.3])
def test_a_drive_cycle_left_out_of_the_profile_gets_its_state_of_charge(start):
    logs = [measured.samples(measured.panasonic(test)) for test in ("C20", "HWFT", "LA92")]
    profile, table = learn_profile(logs, "", "", 2.9, Stated()), measured.panasonic("US06")
    found = accuracy.replay(table.iloc[int(start * len(table)) :], profile)
    found = found[found.time_s > found.time_s.iloc[0] + 300]
    truth = 1 + found.ah / 2.9974  # the tester's counter, over its count of the C/20 discharge
    assert (found.soc - truth).abs().mean() < 0.02
    assert truth.between(found.soc_low, found.soc_high).mean() > 0.9


def test_a_pulse_test_gives_a_circuit_for_each_pulse_and_notices_its_skipped_discharges():
    found = readings(measured.samples(measured.panasonic("HPPC")), load_profile("nca", 2.9))
    assert len({r.circuit for r in found} - {None}) >= 64  # three stop within seconds, at 2.5 V
    assert 0.03 < np.median([r.r10_ohm for r in found if r.r10_ohm]) < 0.05
    assert found[-1].soc < 0.15  # counting alone would say 0.55
    assert not any(r.capacity_source == "measured" for r in found)


def test_the_lfp_curve_is_near_the_pulsebat_rest_voltages():
    errors_v = accuracy.lfp_curve_errors_v()
    assert -0.03 < errors_v.mean() < 0  # those rests follow a charge, which leaves LFP high
    assert errors_v.std() < 0.01
