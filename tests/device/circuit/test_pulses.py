from dataclasses import astuple

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from benchmarks import measured
from benchmarks.references import PAPER_CURRENT_A, PAPER_TIME_S, direct_sum, paper_test_set
from cellpulse import CellpulseError, fit_pulses

TRUTH = np.array([0.02, 0.01, 100.0, 0.8, 300.0])
VOLTAGE_V = 3.7 + direct_sum(TRUTH, PAPER_CURRENT_A, 0.01)


def test_the_papers_test_set_is_recovered_to_a_thousandth_of_a_percent():
    truth, voltages_v = paper_test_set()
    found = [astuple(fit_pulses(PAPER_TIME_S, v, PAPER_CURRENT_A)[0].circuit) for v in voltages_v]
    assert np.abs(found / truth - 1).mean() < 1e-5


def test_the_shipped_network_alone_beats_the_middle_of_the_papers_ranges():
    truth, voltages_v = paper_test_set(100)
    fits = [fit_pulses(PAPER_TIME_S, v, PAPER_CURRENT_A, refine=False)[0] for v in voltages_v]
    error = np.abs([astuple(fit.circuit) for fit in fits] / truth - 1).mean()
    assert 1e-4 < error < 0.5 * np.abs(truth.mean(0) / truth - 1).mean()


@given(
    log_size=st.floats(-1.5, 1.3), amps=st.sampled_from([-2.0, -0.5, 1.0]), slope=st.floats(0, 0.5)
)
def test_size_direction_and_a_sloping_curve_do_not_matter(log_size, amps, slope):
    size = 10**log_size
    truth = TRUTH * [1 / size, 1 / size, size, 1, size]
    current_a = amps * size * PAPER_CURRENT_A
    voltage_v = (
        3.7 + direct_sum(truth, current_a, 0.01) + slope / size * current_a.cumsum() / 360_000
    )
    for given_slope in (None, slope / size):
        [fit] = fit_pulses(PAPER_TIME_S, voltage_v, current_a, ocv_slope_v_per_ah=given_slope)
        assert astuple(fit.circuit) == pytest.approx(truth, rel=1e-4)
        assert fit.start_s == 10.0


def test_r10_is_read_off_the_trace_and_needs_a_long_enough_load():
    [fit] = fit_pulses(PAPER_TIME_S, VOLTAGE_V, PAPER_CURRENT_A)
    assert fit.r10_ohm == pytest.approx(VOLTAGE_V[1999] - 3.7, rel=1e-4)
    short_a = np.where(PAPER_TIME_S < 19, PAPER_CURRENT_A, 0)
    assert (
        fit_pulses(PAPER_TIME_S, 3.7 + direct_sum(TRUTH, short_a, 0.01), short_a)[0].r10_ohm is None
    )


def test_standard_errors_match_the_scatter_of_noisy_fits():
    noise_v = np.random.default_rng(0).normal(0, 1e-4, (200, 3001))
    fits = [fit_pulses(PAPER_TIME_S, VOLTAGE_V + each, PAPER_CURRENT_A)[0] for each in noise_v]
    scatter = np.std([astuple(fit.circuit) for fit in fits], axis=0)
    claimed = np.mean([list(fit.stderr.values()) for fit in fits], axis=0)
    assert claimed == pytest.approx(scatter, rel=0.2)  # 200 fits know the scatter to 5 %
    assert np.mean([fit.rmse_v for fit in fits]) == pytest.approx(1e-4, rel=0.02)


def test_what_a_coarse_sensor_cannot_resolve_is_marked():
    noisy_v = VOLTAGE_V + np.random.default_rng(0).normal(0, 0.007, 3001)
    assert "q1" in fit_pulses(PAPER_TIME_S, noisy_v, PAPER_CURRENT_A)[0].undetermined
    assert fit_pulses(PAPER_TIME_S, VOLTAGE_V, PAPER_CURRENT_A)[0].undetermined == ()


@pytest.mark.parametrize("skew", [-1, 1])
def test_a_voltage_read_a_sample_off_the_current_leaves_no_outlier(skew):
    [fit] = fit_pulses(PAPER_TIME_S, np.roll(VOLTAGE_V, skew)[:3001], PAPER_CURRENT_A)
    assert fit.r10_ohm == pytest.approx(VOLTAGE_V[1999] - 3.7, rel=0.01)
    assert fit.rmse_v < 2e-4


def test_noise_a_flat_voltage_and_a_reversed_sign_are_no_pulses():
    rng = np.random.default_rng(0)
    assert fit_pulses(PAPER_TIME_S, rng.normal(3.7, 1e-3, 3001), rng.normal(0, 0.02, 3001)) == []
    assert fit_pulses(PAPER_TIME_S, np.full(3001, 3.7), PAPER_CURRENT_A) == []
    assert fit_pulses(PAPER_TIME_S, VOLTAGE_V, -PAPER_CURRENT_A) == []
    assert fit_pulses([], [], []) == []


@given(seed=st.integers(0, 10**6))
def test_ragged_input_gives_finite_circuits_or_none(seed):
    rng = np.random.default_rng(seed)
    time_s = rng.choice([0, 0.01, 0.1, 1, 50], 400, p=[0.1, 0.2, 0.5, 0.19, 0.01]).cumsum()
    current_a = np.repeat(rng.choice([0, 0, 0, 1, -3], 20), 20)
    voltage_v = 3.7 + 0.03 * current_a + rng.normal(0, 10 ** rng.uniform(-6, -1), 400)
    voltage_v[rng.integers(400)] = np.nan
    for fit in fit_pulses(time_s, voltage_v, current_a):
        assert np.isfinite([*astuple(fit.circuit), fit.rmse_v]).all()


def test_bad_arguments_are_named():
    with pytest.raises(CellpulseError, match="one length"):
        fit_pulses([0, 1], [3.7], [0, 0])
    with pytest.raises(CellpulseError, match="in order"):
        fit_pulses([1, 0], [3.7, 3.7], [0, 0])
    with pytest.raises(CellpulseError, match="train pulse"):
        fit_pulses([0], [3.7], [0], model="capacity")


def test_every_panasonic_pulse_is_found_with_the_resistance_on_its_trace(data):
    table = measured.panasonic("HPPC")
    fits = fit_pulses(table.time_s, table.voltage_v, table.current_a)
    assert len(fits) == 67  # the data set's own count
    loaded = table.current_a < -0.5
    starts, ends = (
        table.index[loaded & ~loaded.shift(1, fill_value=False)],
        table.index[loaded & ~loaded.shift(-1, fill_value=False)],
    )
    for fit, start, end in zip(fits, starts, ends, strict=True):
        if table.time_s[end] - table.time_s[start] > 9.8:
            trace_ohm = (table.voltage_v[end] - table.voltage_v[start - 1]) / table.current_a[end]
            assert fit.r10_ohm == pytest.approx(trace_ohm, rel=0.015)  # 0.6 mV steps in 60 mV
    assert np.median([fit.rmse_v for fit in fits if fit.current_a > -3]) < 6e-4


def test_lg_pulses_are_fitted_despite_the_loaded_row_that_reads_no_current(data):
    pulses = pd.read_parquet(data / "lg_m50/pulses.parquet").query("soc_level > 1")
    for _, rows in pulses.groupby(["cell", "soc_level"]):
        [fit] = fit_pulses(rows.time_s, rows.voltage_v, rows.current_a)
        last = rows[rows.current_a < -1].iloc[-1]
        trace_ohm = (last.voltage_v - rows.voltage_v.iloc[0]) / last.current_a
        assert fit.r10_ohm == pytest.approx(trace_ohm, rel=0.02)
