"""Pulses as people record them. The answers are closed forms, the direct sum, and SciPy's."""

from dataclasses import astuple

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.optimize import nnls

from benchmarks import pulse_data, pulses
from benchmarks.pulse_peers import Grid, many_start_rmse_v
from benchmarks.references import direct_sum
from cellpulse import Circuit, fit_pulses
from cellpulse.circuit import descent
from cellpulse.circuit.model import PARAMETERS

TRUTH = np.array([0.02, 0.01, 100.0, 0.8, 300.0])


def exact_v(time_s, load_s, arc_time_s):
    """1 A from time 0 through 20 mOhm, an RC pair of 10 mOhm, and W = 300, in continuous time."""

    def step_v(since_s):
        since_s = np.maximum(since_s, 0)
        arc_v = -0.01 * np.expm1(-since_s / arc_time_s)
        return 0.02 * (since_s > 0) + arc_v + 2 * np.sqrt(since_s / np.pi) / 300

    return 3.7 + step_v(time_s) - step_v(time_s - load_s)


@pytest.mark.parametrize(("load_s", "rate_hz"), [(1, 100), (10, 10), (60, 1), (60, 100)])
@pytest.mark.parametrize(("relaxes", "jitter"), [(True, 0.3), (False, 0.3), (False, 0.0)])
def test_uneven_and_repeated_stamps_of_any_length_and_rate(load_s, rate_hz, relaxes, jitter):
    rng, count = np.random.default_rng(0), load_s * rate_hz
    ticks = np.arange(-10, count * (3 if relaxes else 1) + 1)
    time_s = (ticks + rng.uniform(-jitter, jitter, ticks.size) * (ticks % count > 0)) / rate_hz
    time_s = np.repeat(time_s, rng.choice([1, 1, 1, 2], ticks.size))
    current_a = 1.0 * ((time_s > 0) & (time_s <= load_s))
    [fit] = fit_pulses(time_s, exact_v(time_s, load_s, load_s / 6), current_a)
    truth = dict(zip(PARAMETERS, [0.02, 0.01, load_s / 0.06, 1, 300], strict=True))
    # The scheme errs by half a step over the arc's time, here up to 5 %. Without the relaxation
    # the fit magnifies that, so a parameter may be unknown, or off by up to an eighth.
    assert fit.undetermined == () or not (relaxes or count > 1000)
    for name in set(PARAMETERS) - set(fit.undetermined):
        assert getattr(fit.circuit, name) == pytest.approx(
            truth[name], rel=0.1 if relaxes else 0.15
        )
    assert fit.load_s == pytest.approx(load_s) and not fit.poor_fit
    r10_ohm = pytest.approx(exact_v(10.0, load_s, load_s / 6) - 3.7, rel=1e-3)
    assert fit.r10_ohm == (r10_ohm if load_s >= 10 else None)


@pytest.mark.parametrize("dt_s", [0.01, 0.1])
def test_a_resistor_load_whose_edge_samples_are_missing(dt_s):
    count = round(10 / dt_s)
    loaded, voltage_v = np.repeat([0, 1, 0], count), 3.7
    for _ in range(4):  # the current falls with the voltage
        current_a = -loaded * voltage_v / 3.9
        voltage_v = 3.7 + direct_sum(TRUTH, current_a, dt_s)
    rows = np.c_[np.arange(3 * count) * dt_s, voltage_v, current_a]
    [fit] = fit_pulses(*np.delete(rows, [count, 2 * count], axis=0).T)
    assert astuple(fit.circuit) == pytest.approx(TRUTH, rel=0.005)
    assert fit.undetermined == ()


def test_a_relaxation_logged_ten_times_more_sparsely():
    current_a = np.repeat([0.0, 1.0, 0.0], [10, 100, 200])
    rows = np.c_[np.arange(310) * 0.1, 3.7 + direct_sum(TRUTH, current_a, 0.1), current_a]
    [fit] = fit_pulses(*np.r_[rows[:110], rows[119::10]].T)
    assert astuple(fit.circuit) == pytest.approx(TRUTH, rel=0.01)


def test_a_glitch_is_no_pulse_but_one_sample_at_1_hz_is_one_that_determines_nothing():
    current_a = np.repeat([0.0, 1.0, 0.0], [20, 1, 200])
    for dt_s, expected in ((0.1, []), (1.0, [5])):
        voltage_v = 3.7 + direct_sum(TRUTH, current_a, dt_s)
        fits = fit_pulses(np.arange(221) * dt_s, voltage_v, current_a)
        assert [len(fit.undetermined) for fit in fits] == expected


def test_a_step_that_another_current_ends_still_has_its_r10():
    current_a = np.repeat([0.0, 1.0, -2.0], [10, 10, 10])
    voltage_v = 3.7 + direct_sum(TRUTH, current_a, 1.0)
    [fit] = fit_pulses(np.arange(30.0), voltage_v, current_a)
    assert fit.r10_ohm == pytest.approx(voltage_v[19] - 3.7)


def test_the_impedance_is_the_fourier_transform_of_the_direct_sums_response():
    time_s = np.arange(12_000) * 0.005
    voltage_v = direct_sum(TRUTH, np.cos(2 * np.pi * 0.2 * time_s), 0.005)
    expected = 2 * np.mean((voltage_v * np.exp(-2j * np.pi * 0.2 * time_s))[-2000:])
    assert Circuit(*TRUTH).impedance_ohm(0.2) == pytest.approx(expected, rel=1e-3)


@given(seed=st.integers(0, 10**6))
def test_the_linear_part_is_scipys_non_negative_regression(seed):
    rows = np.random.default_rng(seed).normal(size=(8, 20))
    tables = np.empty((3, 8, 8))
    descent._best_linear(rows @ rows.T, *tables)
    values, norm = nnls(np.r_[rows[:5], -rows[:2]].T, rows[7])
    values[:2] -= values[5:]
    assert tables[2, :5, 7] == pytest.approx(values[:5], abs=1e-9)
    assert tables[2, 7, 7] == pytest.approx(norm**2)


@pytest.fixture(scope="module")
def measured_pulses(data):
    return [pulse for _, each in pulses.fitted_logs() for pulse in each]


def test_every_measured_pulse_is_found_and_nothing_else(measured_pulses):
    assert len(measured_pulses) == 204 + 162 + 40 and None not in measured_pulses
    for log, each in pulses.fitted_logs()[: len(pulse_data.PANASONIC)]:
        table = log.table
        assert len(fit_pulses(table.time_s, table.voltage_v, table.current_a)) == len(each)


def test_measured_fits_are_as_close_as_scipys_from_many_starts(measured_pulses):
    # A single descent ends 10 to 30 % higher on the last four.
    for index in (*range(3, 406, 100), 167, 222, 233, 368):
        fit, window, _ = measured_pulses[index]
        assert fit.rmse_v < 1.05 * many_start_rmse_v(Grid.of(window))


def test_the_implied_impedance_is_near_the_measured_spectra(data):
    seen = [row["ours"] for row in pulses.spectrum_errors("25degC") if row["band"] == "seen"]
    assert len(seen) == 14 and np.median(seen) < 12  # the cell aged for seven weeks in between
