import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import erfcx

from benchmarks.references import PAPER_CURRENT_A, direct_sum
from cellpulse import CellpulseError, Circuit, simulate


@pytest.mark.parametrize("alpha", [0.5, 0.6, 0.75, 0.9, 0.999, 1.0])
def test_the_papers_pulse_matches_the_direct_sum(alpha):
    parameters = (0.02, 0.01, 100.0, alpha, 300.0)
    exact_v = direct_sum(parameters, PAPER_CURRENT_A, 0.01)
    got_v = simulate(Circuit(*parameters), PAPER_CURRENT_A, 0.01)
    assert np.abs(got_v - exact_v).max() < 1e-8
    assert not got_v[:1000].any()


@given(
    alpha=st.floats(0.5, 1),
    log_r1=st.floats(-3, -0.5),
    log_q1=st.floats(0, 4),
    log_dt=st.floats(-3, 1),
    count=st.integers(1, 2000),
)
def test_any_circuit_and_current_is_within_a_microvolt(alpha, log_r1, log_q1, log_dt, count):
    parameters = (0.02, 10**log_r1, 10**log_q1, alpha, 300.0)
    current_a = np.random.default_rng(count).normal(1, 2, count)
    exact_v = direct_sum(parameters, current_a, 10**log_dt)
    assert np.abs(simulate(Circuit(*parameters), current_a, 10**log_dt) - exact_v).max() < 1e-6


def test_a_long_history_is_within_a_microvolt():
    parameters = (0.02, 0.01, 100.0, 0.7, 300.0)
    current_a = np.random.default_rng(0).normal(2, 3, 100_000)
    exact_v = direct_sum(parameters, current_a, 0.01)
    assert np.abs(simulate(Circuit(*parameters), current_a, 0.01) - exact_v).max() < 1e-6


STEP_RESPONSES = {
    "warburg": (Circuit(0, 0, 1, 1, 300), lambda t: 2 * np.sqrt(t / math.pi) / 300),
    "rc pair": (Circuit(0.02, 0.01, 100, 1, math.inf), lambda t: 0.02 - 0.01 * np.expm1(-t)),
    "half order": (Circuit(0, 0.01, 100, 0.5, math.inf), lambda t: 0.01 * (1 - erfcx(t**0.5))),
    "bare cpe": (
        Circuit(0, math.inf, 500, 0.6, math.inf),
        lambda t: t**0.6 / 500 / math.gamma(1.6),
    ),
}


@pytest.mark.parametrize("name", STEP_RESPONSES)
@pytest.mark.parametrize("uneven", [False, True])
def test_a_step_follows_the_closed_form(name, uneven):
    circuit, exact_v = STEP_RESPONSES[name]
    step_s = np.random.default_rng(0).uniform(0, 2e-3, 10_000) if uneven else np.full(10_000, 1e-3)
    got_v = simulate(circuit, np.ones(step_s.size), step_s)
    # The scheme is of first order: its error is under step / time, so 0.1 % from 1 s on.
    assert got_v[1000:] == pytest.approx(exact_v(step_s.cumsum())[1000:], rel=1e-3)


def test_one_long_step_of_rest_relaxes_the_circuit():
    step_s = np.r_[np.full(1000, 0.01), 1e5]
    got_v = simulate(Circuit(0.02, 0.01, 100, 1, math.inf), np.r_[np.ones(1000), 0], step_s)
    assert 0 <= got_v[-1] < 1e-6 < got_v[-2]


@pytest.mark.parametrize(
    ("current_a", "dt_s"),
    [([1, 1], 0), ([1, 1], -1), ([1, 1], math.nan), ([math.nan, 1], 1), ([[1]], 1), (["x"], 1)],
)
def test_nonsense_is_refused(current_a, dt_s):
    with pytest.raises(CellpulseError):
        simulate(Circuit(0.02, 0.01, 100, 0.8, 300), current_a, dt_s)


@pytest.mark.parametrize(
    "values", [(-1, 1, 1, 1, 1), (1, 1, 0, 1, 1), (1, 1, 1, 1.1, 1), (1, 1, 1, 1, math.nan)]
)
def test_an_impossible_circuit_is_refused(values):
    with pytest.raises(CellpulseError, match="not a circuit"):
        Circuit(*values)
