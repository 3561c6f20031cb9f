"""The monitor beside the cyclers' own counts."""

import numpy as np
import pytest

from benchmarks import accuracy_capacity, accuracy_charge, accuracy_life, measured
from benchmarks.replays import last_reading, replay
from cellpulse import load_profile
from tests.helpers import readings

pytestmark = pytest.mark.usefixtures("data")


@pytest.mark.parametrize("cell", ["B0005", "CS2_35"])
def test_nine_in_ten_discharges_of_a_life_are_measured_within_one_percent(cell):
    errors = accuracy_capacity.measurement_errors(cell)
    assert len(errors) == len(measured.cycler_counts_ah(cell))
    assert (errors.abs() < 0.01).mean() > 0.9
    assert errors.abs().max() < 0.01  # the others are not measured, rather than wrongly


@pytest.mark.parametrize("cell", ["B0006", "B0026", "B0031", "B0036", "B0046", "CS2_36"])
def test_a_life_with_its_glitches_gives_no_false_alarm_or_impossible_value(cell):
    found = accuracy_life.whole_life(cell)
    assert not accuracy_life.impossible(found).any()
    assert found.soc.notna().mean() > 0.999
    assert not {"current_offset", "rating_mismatch"} & set(found.warnings.explode())
    assert found.cycles.max() == pytest.approx(len(measured.cycler_counts_ah(cell)), rel=0.02)


@pytest.mark.parametrize(("name", "most"), [("HWFET", 0.5), ("LA92", 0.5), ("US06 0 C", 1.5)])
def test_a_drive_cycle_left_out_gets_its_charge_from_a_cold_start_with_an_offset(name, most):
    table = measured.panasonic(*accuracy_charge.DRIVES[name])
    scores = accuracy_charge.drive_scores(table, accuracy_charge.profile_without(name), 0.3, 0.05)
    assert scores["consumed error %"] < most
    assert scores["covered %"] > 85


def test_an_offset_that_cancels_a_vehicles_idling_is_not_taken_for_zero():
    table, profile = measured.panasonic("LA92"), accuracy_charge.profile_without("LA92")
    assert accuracy_charge.drive_scores(table, profile, 0.0, 0.05)["consumed error %"] < 1


@pytest.mark.parametrize("offset_a", [0.05, -0.05])
def test_an_offset_is_learned_within_two_cycles(offset_a):
    errors = accuracy_charge.offset_errors("B0005", offset_a, cycles=25)
    assert errors.loc[4:].mean().max() < 0.3  # uncorrected, a discharge alone gathers 2.3 %


@pytest.mark.parametrize("profile", ["lco", "nmc"])
def test_a_discharge_with_no_current_column_gives_its_capacity(profile):
    found = accuracy_capacity.voltage_only_estimates("B0005", load_profile(profile, 2.0), every=20)
    assert (found.value / found.truth - 1).abs().max(skipna=False) < 0.03
    assert found.truth.between(found.low, found.high).all()


def test_a_partial_discharge_and_the_charge_after_it_give_capacity():
    table = measured.aged("CS2_35").query("cycle in (300, 301)")
    load = table[(table.cycle == 300) & (table.step == 7)]
    log = table.loc[load.index[-20] :].query("cycle == 300 or step < 7")
    found = last_reading(measured.samples(log), load_profile("lco", 1.1))
    truth_ah = measured.cycler_counts_ah("CS2_35")[301]
    assert found.capacity_ah == pytest.approx(truth_ah, rel=0.015)
    assert found.capacity_source == "estimated"


@pytest.mark.parametrize(
    ("cell", "rated_ah", "sign", "code"),
    [
        ("lfp", 2.0, 1, "profile_mismatch"),
        ("lco", 0.7, 1, "mismatch"),
        ("lco", 8.0, 1, "rating_mismatch"),
        ("lco", 2.0, -1, "current_reversed"),
    ],
)
def test_a_profile_that_does_not_fit_is_named_and_gives_no_wrong_number(cell, rated_ah, sign, code):
    table = measured.aged("B0005").query("cycle == 20 and op_type == 'discharge'")[2:-12]
    found = replay(table.assign(current_a=sign * table.current_a), load_profile(cell, rated_ah))
    assert code in " ".join(found.warnings.iloc[-1])
    assert found.soh.isna().all()
    truth = np.linspace(1, 0, len(found))
    given = found.soc.notna()
    assert (
        given & ((truth < found.soc_low - 0.02) | (truth > found.soc_high + 0.02))
    ).mean() < 0.15


def test_a_pulse_test_gives_a_circuit_for_each_pulse_and_notices_its_skipped_discharges():
    found = readings(measured.samples(measured.panasonic("HPPC")), load_profile("nca", 2.9))
    assert len({r.circuit for r in found} - {None}) >= 64  # three stop within seconds, at 2.5 V
    assert 0.03 < np.median([r.r10_ohm for r in found if r.r10_ohm]) < 0.05
    assert found[-1].soc < 0.15  # counting alone would say 0.55
    assert not any(r.capacity_source == "measured" for r in found)


def test_the_lfp_curve_is_near_the_pulsebat_rest_voltages():
    errors_v = accuracy_charge.lfp_curve_errors_v()
    assert -0.03 < errors_v.mean() < 0  # those rests follow a charge, which leaves LFP high
    assert errors_v.std() < 0.01
